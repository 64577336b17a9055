//! One run of a function: its shapes, then its passes.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use pointfuse_dyn::ir::{self, Op, Ty};
use pointfuse_dyn::plan::{Fold, ShapeRule, Sink, Source, Stage};
use smallvec::SmallVec;

use super::bind::{Bindings, Bound, bind, signature};
use super::plans::Specialised;
use super::{Held, Pass, Runner, Variant};
use crate::data::nest::{Nest, Operand};
use crate::data::shape::{self, Dims, Shown};
use crate::data::{Space, Strided};
use crate::float_mode::StandardFloats;
use crate::{Call, DType, Error, Result, Scalar, ViewMut};

/// A checked call, which knows its outputs' types and shapes and has not run yet.
pub struct Job<'a> {
    runner: Runner<'a>,
    call: &'a Call<'a>,
    bindings: Bindings<'a>,
    specialised: Arc<Specialised>,
    /// One for each rule of the plan.
    shapes: SmallVec<[Dims<usize>; 2]>,
}

/// What a kernel's input reads.
enum Read<'a> {
    /// One value, as [`ir::Kernel::eval`] takes it.
    Uniform([u64; 2]),
    Array(Cow<'a, Strided>),
}

/// What the stages of one run share.
struct Shared {
    seed: u64,
    /// Each reduction's result so far, and how many values went into each of its elements.
    temporaries: Vec<Option<(Held, usize)>>,
    /// Stand-ins for the arguments that an output would overwrite before they are read.
    copies: Vec<(usize, Held)>,
}

impl<'a> Job<'a> {
    pub(super) fn new(runner: Runner<'a>, call: &'a Call, types: &[DType], outs: &[ViewMut]) -> Result<Job<'a>> {
        let _floats = StandardFloats::enter();
        let function = runner.function;
        if !types.is_empty() {
            check_count(function.outputs().len(), types.len())?;
        }
        let bindings = bind(function, call, outs)?;
        let specialised = runner.plans.get(function, &signature(function, call, &bindings, types))?;
        let is_array = |input: &&usize| bindings[**input].shape().iter().any(|&extent| extent != 1);
        if let Some(&input) = specialised.plan.scalars.iter().find(is_array) {
            return Err(crate::FormulaError::by_array(&format!("`{}`", function.inputs()[input])).into());
        }
        let mut job = Job { runner, call, bindings, specialised, shapes: SmallVec::new() };
        for rule in &job.specialised.plan.shapes {
            let shape = job.shape(rule)?;
            shape::count(&shape)?;
            job.shapes.push(shape);
        }
        Ok(job)
    }

    fn shape(&self, rule: &ShapeRule) -> Result<Dims<usize>> {
        let mut shape = Dims::new();
        match *rule {
            ShapeRule::Run => {
                shape.extend_from_slice(&self.call.shape);
                for (bound, name) in self.bindings.iter().zip(self.runner.function.inputs()) {
                    shape::broadcast(&mut shape, bound.shape())
                        .map_err(|error| Error::Shape(format!("`{name}` does not fit the other inputs: {error}")))?;
                }
            }
            ShapeRule::Input(index) => shape.extend_from_slice(self.bindings[index].shape()),
            ShapeRule::Broadcast(ref parts) => {
                parts.iter().try_for_each(|&part| shape::broadcast(&mut shape, &self.shapes[part]))?;
            }
            ShapeRule::Reduced { of, axis, keepdims } => {
                let reduced = reduced_axes(&self.shapes[of], axis)?;
                let extent = |(at, &extent)| if reduced.contains(&at) { keepdims.then_some(1) } else { Some(extent) };
                shape.extend(self.shapes[of].iter().enumerate().filter_map(extent));
            }
        }
        Ok(shape)
    }

    /// The type and shape of each output.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = (DType, &[usize])> {
        self.specialised.plan.outputs.iter().map(|output| (output.dtype, &self.shapes[output.shape][..]))
    }

    /// Runs, writing each output to a view of exactly its type and shape.
    pub fn run_into(&self, outs: &mut [ViewMut]) -> Result<()> {
        let _floats = StandardFloats::enter();
        let plan = &self.specialised.plan;
        check_count(plan.outputs.len(), outs.len())?;
        for ((dtype, shape), out) in self.outputs().zip(&*outs) {
            if (dtype, shape) != (out.dtype(), out.shape()) {
                let (wanted, given) = (Shown(shape), Shown(out.shape()));
                let message = format!(
                    "the result is {dtype} of shape {wanted}, but the output is {} of shape {given}",
                    out.dtype()
                );
                return Err(Error::Shape(message));
            }
        }
        let control = self.call.control;
        control.check()?;
        plan.stages.iter().for_each(|stage| control.expect(self.shapes[stage.shape].iter().product()));
        let fresh = || if self.runner.function.is_random() { RandomState::new().hash_one(0) } else { 0 };
        let mut shared = Shared {
            seed: self.call.seed.unwrap_or_else(fresh),
            temporaries: plan.temporaries.iter().map(|_| None).collect(),
            copies: self.copy_overlapping(outs)?,
        };
        for (stage, (variant, folds)) in plan.stages.iter().zip(&self.specialised.stages) {
            self.run_stage(stage, variant, folds, outs, &mut shared)?;
        }
        Ok(())
    }

    fn run_stage(
        &self,
        stage: &Stage,
        variant: &Variant,
        folds: &[Fold],
        outs: &[ViewMut],
        shared: &mut Shared,
    ) -> Result<()> {
        let shape = &self.shapes[stage.shape];
        let mut nest = Nest { shape: shape.clone(), operands: SmallVec::new() };
        let mut is_uniform: SmallVec<[bool; 16]> = SmallVec::new();
        let mut uniforms: SmallVec<[[u64; 2]; 8]> = SmallVec::new();
        for &source in &stage.reads {
            let read = self.read(source, shape, shared)?;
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
                let mut kept = shape.clone();
                kept[axes.clone()].fill(1);
                for &(fold, index) in folds {
                    let count = shape[axes.clone()].iter().product();
                    let held = self.temporary(index, fold, count)?;
                    let Strided { space, origin, dtype, .. } = held.array;
                    nest.operands.push(Operand::new(&Strided::packed(space, origin, dtype, &kept), shape.len()));
                    shared.temporaries[index] = Some((held, count));
                }
            }
        }
        if uniforms.is_empty() {
            self.launch(variant, &[], nest, folds, reduced)?;
        } else {
            let split = variant.split(&is_uniform)?;
            self.launch(&split.body, &split.hoisted.params(&uniforms, &[]), nest, folds, reduced)?;
        }
        for &index in &self.specialised.plan.overruns {
            if let Some((held, _)) = &shared.temporaries[index]
                && only_element(&held.array) != Some([0, 0])
            {
                return Err(Error::StepCap(self.call.step_cap.unwrap_or_default()));
            }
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
            let order: Dims<usize> = (0..axes.start).chain(axes.end..kept).chain(axes.clone()).collect();
            nest.permute(&order);
            kept -= axes.len();
            reduced_axes = nest.merge(kept..order.len());
        }
        if kept != 1 {
            nest.sort(kept);
            nest.merge(0..kept);
        }
        self.runner.device.launch(&Pass { variant, params, nest, folds, reduced_axes, control: self.call.control })
    }

    /// The array for a reduction of `count` values to each element. If there are none, it holds the result.
    fn temporary(&self, index: usize, fold: Fold, count: usize) -> Result<Held> {
        let buffer = self.specialised.plan.temporaries[index];
        let (dtype, shape) = (buffer.dtype, &self.shapes[buffer.shape]);
        let elements: usize = shape.iter().product();
        if count > 0 {
            // One number is better on the host, where later stages hoist the work that uses it.
            let resident = self.bindings.iter().filter_map(Bound::array).find_map(|array| array.space.device());
            return self.runner.device.temporary(dtype, shape, resident.filter(|_| elements > 1));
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
        self.run_aside(builder, &[&held.array])?;
        Ok(held)
    }

    /// Runs a kernel that is not one of the plan's, over arrays of one shape.
    fn run_aside(&self, builder: ir::Builder, arrays: &[&Strided]) -> Result<()> {
        let shape = arrays[0].shape.clone();
        let operands = arrays.iter().map(|array| Operand::new(array, shape.len())).collect();
        self.call.control.expect(shape.iter().product());
        self.launch(&Variant::new(Arc::new(builder.finish())), &[], Nest { shape, operands }, &[], None)
    }

    /// Copies each argument that shares memory with an output, unless it is simply updated in place.
    fn copy_overlapping(&self, outs: &[ViewMut]) -> Result<Vec<(usize, Held)>> {
        let mut copies = Vec::new();
        let all = outs.iter().map(|out| out.0.extent()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let all = all.unwrap_or_default();
        for (index, bound) in self.bindings.iter().enumerate() {
            let Bound::Array(array) = bound else { continue };
            let extent = array.extent();
            if extent.end <= all.start || all.end <= extent.start {
                continue;
            }
            let clashes = |out: &ViewMut| {
                let other = out.0.extent();
                let shares = array.space == out.0.space && extent.start < other.end && other.start < extent.end;
                shares && !(outs.len() == 1 && same_elements(array, &out.0))
            };
            if outs.iter().any(clashes) {
                let copy = self.runner.device.temporary(array.dtype, &array.shape, array.space.device())?;
                let mut builder = ir::Builder::default();
                let input = builder.input(array.dtype);
                let mut parts = vec![builder.load(input)];
                if array.dtype.is_complex() {
                    parts.push(builder.emit(Op::LoadIm(input), Ty::of(array.dtype), &[]));
                }
                builder.store(array.dtype, &parts);
                self.run_aside(builder, &[array, &copy.array])?;
                copies.push((index, copy));
            }
        }
        Ok(copies)
    }

    fn read<'s>(&'s self, source: Source, shape: &[usize], shared: &'s Shared) -> Result<Read<'s>> {
        let word = |bits: u64| Read::Uniform([bits, 0]);
        let array = |array: &'s Strided| only_element(array).map_or(Read::Array(Cow::Borrowed(array)), Read::Uniform);
        let temporary = |index: usize| shared.temporaries[index].as_ref().expect("a reduction runs before its readers");
        let range = |index: usize| match self.bindings[index] {
            Bound::Range(range, _) => range,
            _ => unreachable!("the plan reads a range only where the signature has one"),
        };
        Ok(match source {
            Source::Input(index) => match (&self.bindings[index], shared.copies.iter().find(|copy| copy.0 == index)) {
                (_, Some((_, copy))) => array(&copy.array),
                (Bound::Array(given), _) => array(given),
                (Bound::Range(_, indices), _) => array(indices),
                (&Bound::Scalar(value), _) => Read::Uniform(scalar_bits(value)),
            },
            Source::RangeStart(index) => word(range(index).start.to_bits()),
            Source::RangeStep(index) => word(range(index).step.to_bits()),
            Source::RangeEnd(index) => word(range(index).end.to_bits()),
            Source::RangeLast(index) => word(range(index).last as u64),
            Source::Temporary(index) => array(&temporary(index).0.array),
            Source::Count(index) => word(temporary(index).1 as u64),
            Source::Seed => word(shared.seed),
            Source::StepCap => word(self.call.step_cap.unwrap_or_default().min(i64::MAX as u64)),
            Source::Element => {
                let positions = self.positions()?;
                debug_assert!(positions.shape.len() <= shape.len());
                Read::Array(Cow::Owned(positions))
            }
        })
    }

    /// The row-major position of each point of the run in the whole that it is a shard of.
    fn positions(&self) -> Result<Strided> {
        let shape = self.shape(&ShapeRule::Run)?;
        let Some((origin, whole)) = self.call.shard else {
            return Ok(Strided::packed(Space::Counter, 0, DType::I64, &shape));
        };
        let within = |axis: usize| origin[axis].checked_add(shape[axis]).is_some_and(|end| end <= whole[axis]);
        if origin.len() != shape.len() || whole.len() != shape.len() || !(0..shape.len()).all(within) {
            let (shape, origin, whole) = (Shown(&shape), Shown(origin), Shown(whole));
            return Err(Error::Shape(format!("a shard of shape {shape} at {origin} does not lie within {whole}")));
        }
        shape::count(whole)?;
        let all = Strided::packed(Space::Counter, 0, DType::I64, whole);
        let origin = origin.iter().zip(&all.strides).map(|(&index, &stride)| index as isize * stride).sum();
        Ok(Strided { origin, shape, ..all })
    }
}

fn check_count(outputs: usize, given: usize) -> Result<()> {
    if outputs == given {
        return Ok(());
    }
    Err(Error::Argument(format!("the function has {outputs} outputs, but {given} were given")))
}

fn reduced_axes(shape: &[usize], axis: Option<i32>) -> Result<std::ops::Range<usize>> {
    let Some(axis) = axis else { return Ok(0..shape.len()) };
    match usize::try_from(if axis < 0 { i64::from(axis) + shape.len() as i64 } else { axis.into() }) {
        Ok(at) if at < shape.len() => Ok(at..at + 1),
        _ => Err(Error::Shape(format!("there is no axis {axis} to reduce in the shape {}", Shown(shape)))),
    }
}

fn same_elements(input: &Strided, out: &Strided) -> bool {
    let strides = |array| Operand::new(array, out.shape.len()).strides;
    (input.origin, input.dtype.size()) == (out.origin, out.dtype.size()) && strides(input) == strides(out)
}

fn scalar_bits(value: Scalar) -> [u64; 2] {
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
