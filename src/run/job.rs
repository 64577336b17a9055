//! One run of a function, checked and with its shapes worked out.

use std::borrow::Cow;
use std::sync::Arc;

use pointfuse_dyn::plan::ShapeRule;
use smallvec::SmallVec;

use super::bind::{Bindings, bind, specialise};
use super::plans::Specialised;
use super::{Runner, stages};
use crate::array::shape::{self, Dims, Shown, dims};
use crate::array::{Space, Strided};
use crate::float_mode::StandardFloats;
use crate::{Call, DType, Error, Result, ViewMut};

/// A checked call, which knows its outputs' types and shapes and has not run yet.
pub struct Job<'a> {
    pub(super) runner: Runner<'a>,
    pub(super) call: &'a Call<'a>,
    pub(super) bindings: Bindings<'a>,
    pub(super) specialised: Cow<'a, Arc<Specialised>>,
    /// One for each rule of the plan.
    pub(super) shapes: SmallVec<[Dims<usize>; 2]>,
}

impl<'a> Job<'a> {
    pub(super) fn new(runner: Runner<'a>, call: &'a Call, types: &[DType], outs: &[ViewMut]) -> Result<Job<'a>> {
        let _floats = StandardFloats::enter();
        let function = runner.function;
        if !types.is_empty() {
            check_count(function.outputs().len(), types.len())?;
        }
        let bindings = bind(function, call, outs)?;
        let specialised = specialise(runner, call, &bindings, types)?;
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
                shape = dims(&self.call.shape);
                for (bound, name) in self.bindings.iter().zip(self.runner.function.inputs()) {
                    shape::broadcast(&mut shape, bound.shape())
                        .map_err(|error| Error::Shape(format!("`{name}` does not fit the other inputs: {error}")))?;
                }
            }
            ShapeRule::Input(index) => shape = dims(self.bindings[index].shape()),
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
            if dtype != out.dtype() || shape.iter().ne(out.shape()) {
                let (wanted, given) = (Shown(shape), Shown(out.shape()));
                let message = format!(
                    "the result is {dtype} of shape {wanted}, but the output is {} of shape {given}",
                    out.dtype()
                );
                return Err(Error::Shape(message));
            }
        }
        stages::run(self, outs)
    }

    /// The row-major position of each point of the run in the whole that it is a shard of.
    pub(super) fn positions(&self) -> Result<Strided> {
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

pub(super) fn reduced_axes(shape: &[usize], axis: Option<i32>) -> Result<std::ops::Range<usize>> {
    let Some(axis) = axis else { return Ok(0..shape.len()) };
    match usize::try_from(if axis < 0 { i64::from(axis) + shape.len() as i64 } else { axis.into() }) {
        Ok(at) if at < shape.len() => Ok(at..at + 1),
        _ => Err(Error::Shape(format!("there is no axis {axis} to reduce in the shape {}", Shown(shape)))),
    }
}
