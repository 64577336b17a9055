//! Runs the stages of a job, each as one pass on its device.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use pointfuse_dyn::ir::{self, Op, Ty};
use pointfuse_dyn::plan::{Fault, Fold, Folded, Sink, Source, Stage};
use smallvec::SmallVec;

use super::bind::Bound;
use super::job::reduced_axes;
use super::{Held, Job, Pass, Variant};
use crate::array::Strided;
use crate::array::nest::{Nest, Operand};
use crate::array::shape::{Dims, dims};
use crate::{Error, Result, Scalar, ViewMut};

/// What a kernel's input reads.
enum Read<'a> {
    /// One value, as [`ir::Kernel::eval`] takes it.
    Uniform([u64; 2]),
    Array(Cow<'a, Strided>),
}

/// A stage's kernel, reordered so that its outputs can overwrite its inputs.
struct StoringLast(Variant);

/// A job in progress.
struct Running<'j, 'a> {
    job: &'j Job<'a>,
    seed: u64,
    /// Each reduction's result so far, and how many values went into each of its elements.
    temporaries: Vec<Option<(Held, usize)>>,
    /// Stand-ins for the arguments that an output would overwrite before they are read.
    copies: Vec<(usize, Held)>,
    /// Whether an output overwrites an argument element by element.
    in_place: bool,
    /// The temporaries that are outputs themselves, with those.
    direct: Vec<(usize, Strided)>,
}

/// Runs a job into outputs that fit it.
pub(super) fn run(job: &Job, outs: &[ViewMut]) -> Result<()> {
    let (plan, control) = (&job.specialised.plan, job.call.control);
    control.check()?;
    let fresh = || if job.runner.function.is_random() { RandomState::new().hash_one(0) } else { 0 };
    let (seed, temporaries) = (job.call.seed.unwrap_or_else(fresh), plan.temporaries.iter().map(|_| None).collect());
    let mut running = Running { job, seed, temporaries, copies: Vec::new(), in_place: false, direct: Vec::new() };
    running.copy_overlapping(outs)?;
    running.direct = running.direct_outputs(outs);
    let stages = &plan.stages[..plan.stages.len() - usize::from(!running.direct.is_empty())];
    stages.iter().for_each(|stage| control.expect(job.shapes[stage.shape].iter().product()));
    std::iter::zip(stages, &job.specialised.stages)
        .try_for_each(|(stage, (variant, folds))| running.run_stage(stage, variant, folds, outs))
}

impl Running<'_, '_> {
    fn run_stage(&mut self, stage: &Stage, variant: &Variant, folds: &[Fold], outs: &[ViewMut]) -> Result<()> {
        let shape = &self.job.shapes[stage.shape];
        let mut nest = Nest { shape: dims(shape), operands: SmallVec::new() };
        let mut is_uniform: SmallVec<[bool; 16]> = SmallVec::new();
        let mut uniforms: SmallVec<[[u64; 2]; 8]> = SmallVec::new();
        for &source in &stage.reads {
            let read = self.read(source, shape)?;
            is_uniform.push(matches!(read, Read::Uniform(_)));
            match read {
                Read::Uniform(value) => uniforms.push(value),
                Read::Array(array) => nest.operands.push(Operand::new(&array, shape.len())),
            }
        }
        let mut reduced = None;
        match &stage.sink {
            Sink::Store(outputs) => {
                nest.operands.extend(outputs.iter().map(|&output| Operand::new(&outs[output].0, shape.len())));
            }
            Sink::Fold { axis, folds } => {
                let axes = reduced.insert(reduced_axes(shape, *axis)?);
                let mut kept = dims(shape);
                kept[axes.clone()].fill(1);
                let fields = |&Folded { reduction, temporary }| {
                    (temporary..temporary + reduction.fields().len()).map(|index| (reduction.fold(), index))
                };
                for (fold, index) in folds.iter().flat_map(fields) {
                    let count = shape[axes.clone()].iter().product();
                    let held = self.temporary(index, fold, count)?;
                    let Strided { space, origin, dtype, .. } = held.array;
                    nest.operands.push(Operand::new(&Strided::packed(space, origin, dtype, &kept), shape.len()));
                    self.temporaries[index] = Some((held, count));
                }
            }
        }
        let variant = match self.in_place && folds.is_empty() && variant.kernel.outputs().len() > 1 {
            true => &variant.once(|| StoringLast(Variant::new(Arc::new(variant.kernel.storing_last())))).0,
            false => variant,
        };
        if uniforms.is_empty() {
            self.launch(variant, &[], nest, folds, reduced)?;
        } else {
            let split = variant.split(&is_uniform)?;
            self.launch(&split.body, &split.hoisted.params(&uniforms, &[]), nest, folds, reduced)?;
        }
        Ok(())
    }

    fn launch(
        &self,
        variant: &Variant,
        params: &[u64],
        mut nest: Nest,
        folds: &[Fold],
        reduced: Option<std::ops::Range<usize>>,
    ) -> Result<()> {
        if nest.shape.contains(&0) {
            return Ok(());
        }
        let (mut kept, mut reduced_axes) = (nest.shape.len(), 0);
        if let Some(axes) = reduced {
            let outputs = &nest.operands[nest.operands.len() - folds.len()..];
            let rounds =
                |(fold, out): (&Fold, &Operand)| matches!(fold, Fold::Sum | Fold::Prod) && out.dtype.part().is_float();
            // Where no order changes the result, memory's own is the quickest.
            if axes.len() == kept && !folds.iter().zip(outputs).any(rounds) {
                nest.sort(kept);
            }
            if axes.end < kept {
                nest.permute(&(0..axes.start).chain(axes.end..kept).chain(axes.clone()).collect::<Dims<_>>());
            }
            kept -= axes.len();
            reduced_axes = nest.merge(kept..kept + axes.len());
        }
        if kept != 1 {
            nest.sort(kept);
            nest.merge(0..kept);
        }
        let (in_place, control) = (self.in_place, self.job.call.control);
        let (faults, step_cap) = (&self.job.specialised.plan.faults, self.job.call.step_cap.unwrap_or_default());
        let raised = &|number: u32| match &faults[number as usize] {
            Fault::StepCap => Error::StepCap(step_cap),
            Fault::Overflow(overflow) => Error::Overflow(overflow.error()),
        };
        let (mut reductions, mut field) = (SmallVec::<[_; 4]>::new(), 0);
        while field < folds.len() {
            let reduction = folds[field].over(variant.kernel.outputs()[field]);
            field += reduction.fields().len();
            reductions.push(reduction);
        }
        self.job.runner.device.launch(&Pass {
            reductions: &reductions,
            variant,
            params,
            nest,
            folds,
            reduced_axes,
            in_place,
            control,
            raised,
            flag: &u32::MAX.into(),
        })
    }

    /// The array for a reduction of `count` values to each element. If there are none, it holds the result.
    fn temporary(&self, index: usize, fold: Fold, count: usize) -> Result<Held> {
        let buffer = self.job.specialised.plan.temporaries[index];
        let (dtype, shape) = (buffer.dtype, &self.job.shapes[buffer.shape]);
        let elements: usize = shape.iter().product();
        if let Some((_, out)) = self.direct.iter().find(|direct| direct.0 == index) {
            return Ok(Held { array: out.clone(), _owner: Box::new(()) });
        }
        if count > 0 {
            // One number is better on the host, where later stages hoist the work that uses it.
            let resident = self.job.bindings.iter().filter_map(Bound::array).find_map(|array| array.space.device());
            return self.job.runner.device.temporary(dtype, shape, resident.filter(|_| elements > 1));
        }
        let identity = match fold {
            Fold::Sum | Fold::Any => 0.0,
            Fold::Prod | Fold::All => 1.0,
            Fold::Min | Fold::Max => {
                let name = if fold == Fold::Min { "amin" } else { "amax" };
                return Err(Error::Shape(format!("`{name}` of no elements has no value")));
            }
        };
        let held = Held::host(dtype, shape)?;
        let mut builder = ir::Builder::default();
        let parts = [identity, 0.0].map(|part| builder.constant(Ty::of(dtype), Ty::of(dtype).bits_of(part)));
        builder.store(dtype, &parts[..1 + usize::from(dtype.is_complex())]);
        self.run_aside(&Variant::new(Arc::new(builder.finish())), &[&held.array])?;
        Ok(held)
    }

    /// If a plan is one reduction whose results are merely copied out, the output of each temporary.
    fn direct_outputs(&self, outs: &[ViewMut]) -> Vec<(usize, Strided)> {
        let plan = &self.job.specialised.plan;
        let [folding, Stage { kernel, reads, sink: Sink::Store(outputs), .. }] = &plan.stages[..] else {
            return Vec::new();
        };
        let is_empty = self.job.shapes[folding.shape].contains(&0);
        if self.in_place || is_empty || !plan.faults.is_empty() || reads.len() != outputs.len() {
            return Vec::new();
        }
        let copied = |inst: &ir::Inst| {
            let Op::Store(slot) = inst.op else { return None };
            let Op::Load(input) = kernel[inst.args[0]].op else { return None };
            let Source::Temporary(index) = reads[input as usize] else { return None };
            let (out, buffer) = (&outs[outputs[slot as usize]].0, plan.temporaries[index]);
            let is_plain = !out.swapped && (out.origin as usize).is_multiple_of(out.dtype.size());
            let is_same = out.dtype == buffer.dtype && out.shape.iter().eq(&self.job.shapes[buffer.shape]);
            let is_packed = Operand::new(out, out.shape.len()).packed_from(&out.shape) == 0;
            (is_plain && is_same && is_packed).then(|| (index, out.clone()))
        };
        let direct: Vec<_> = kernel.insts().iter().filter_map(copied).collect();
        // With a load and a store for each output and nothing else, no two share a temporary.
        let is_whole = direct.len() == outputs.len() && kernel.insts().len() == 2 * outputs.len();
        if is_whole && outputs.len() == outs.len() { direct } else { Vec::new() }
    }

    /// Runs a kernel that is not one of the plan's, over arrays of one shape.
    fn run_aside(&self, variant: &Variant, arrays: &[&Strided]) -> Result<()> {
        let shape = arrays[0].shape.clone();
        let operands = arrays.iter().map(|array| Operand::new(array, shape.len())).collect();
        self.job.call.control.expect(shape.iter().product());
        self.launch(variant, &[], Nest { shape, operands }, &[], None)
    }

    /// Copies each argument that shares memory with an output, unless it is simply updated in place.
    fn copy_overlapping(&mut self, outs: &[ViewMut]) -> Result<()> {
        let all = outs.iter().map(|out| out.0.extent()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let all = all.unwrap_or_default();
        let stores = |stage: &&Stage| matches!(stage.sink, Sink::Store(_));
        let one_pass = self.job.specialised.plan.stages.iter().filter(stores).count() == 1;
        for (index, bound) in self.job.bindings.iter().enumerate() {
            let Bound::Array(array) = bound else { continue };
            let extent = array.extent();
            if extent.end <= all.start || all.end <= extent.start {
                continue;
            }
            let shares = |out: &ViewMut| {
                let other = out.0.extent();
                array.space == out.0.space && extent.start < other.end && other.start < extent.end
            };
            if outs.iter().any(|out| shares(out) && !(one_pass && same_elements(array, &out.0))) {
                let copy = self.job.runner.device.temporary(array.dtype, &array.shape, array.space.device())?;
                self.run_aside(&Variant::identity(&[array.dtype]), &[array, &copy.array])?;
                self.copies.push((index, copy));
            } else {
                self.in_place |= outs.iter().any(shares);
            }
        }
        Ok(())
    }

    fn read<'s>(&'s self, source: Source, shape: &[usize]) -> Result<Read<'s>> {
        let word = |bits: u64| Read::Uniform([bits, 0]);
        let array = |array: &'s Strided| only_element(array).map_or(Read::Array(Cow::Borrowed(array)), Read::Uniform);
        let temporary = |index: usize| self.temporaries[index].as_ref().expect("a reduction runs before its readers");
        let range = |index: usize| match self.job.bindings[index] {
            Bound::Range(range, _) => range,
            _ => unreachable!("the plan reads a range only where the signature has one"),
        };
        Ok(match source {
            Source::Input(index) => {
                match (&self.job.bindings[index], self.copies.iter().find(|copy| copy.0 == index)) {
                    (_, Some((_, copy))) => array(&copy.array),
                    // With one point there is nothing to hoist.
                    (Bound::Array(given), _) if shape.iter().all(|&extent| extent == 1) => {
                        Read::Array(Cow::Borrowed(given))
                    }
                    (Bound::Array(given), _) => array(given),
                    (Bound::Range(_, indices), _) => array(indices),
                    (&Bound::Scalar(value), _) => Read::Uniform(scalar_bits(value)),
                }
            }
            Source::RangeStart(index) => word(range(index).start.to_bits()),
            Source::RangeStep(index) => word(range(index).step.to_bits()),
            Source::RangeScale(index) => word(range(index).scale.to_bits()),
            Source::RangeEnd(index) => word(range(index).end.to_bits()),
            Source::RangeLast(index) => word(range(index).last as u64),
            Source::Temporary(index) => array(&temporary(index).0.array),
            Source::Count(index) => word(temporary(index).1 as u64),
            Source::Seed => word(self.seed),
            Source::StepCap => word(self.job.call.step_cap.unwrap_or_default().min(i64::MAX as u64)),
            Source::Element => {
                let positions = self.job.positions()?;
                debug_assert!(positions.shape.len() <= shape.len());
                Read::Array(Cow::Owned(positions))
            }
        })
    }
}

fn same_elements(input: &Strided, out: &Strided) -> bool {
    let strides = |array| Operand::new(array, out.shape.len()).strides;
    (input.origin, input.dtype.size()) == (out.origin, out.dtype.size()) && strides(input) == strides(out)
}

pub(super) fn scalar_bits(value: Scalar) -> [u64; 2] {
    match value {
        Scalar::Bool(value) => [value.into(), 0],
        Scalar::Int(value) => [value as u64, 0],
        Scalar::UInt(value) => [value, 0],
        Scalar::Float(value) => [value.to_bits(), 0],
        Scalar::Complex(value) => [value.re.to_bits(), value.im.to_bits()],
    }
}

/// The element of an array that has just one and is not on a device.
fn only_element(array: &Strided) -> Option<[u64; 2]> {
    if array.shape.iter().any(|&extent| extent != 1) || array.space.device().is_some() {
        return None;
    }
    // SAFETY: an array's elements are readable while the job lives, and this one has an element.
    Some(unsafe { Operand::new(array, 0).lane_bits(array.origin) })
}
