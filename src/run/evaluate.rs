//! The calls that every program of a [`Function`] offers.

use smallvec::SmallVec;

use super::flat::flatten;
use super::{Device, Job, Plans};
use crate::array::{Strided, reserve, shape};
use crate::program::check_room;
use crate::{Array, Call, DType, Element, Error, Function, Program, Result, ViewMut};

/// A program's parts, which only this crate can put together.
#[derive(Clone, Copy)]
pub struct Runner<'a> {
    pub(crate) function: &'a Function,
    pub(crate) plans: &'a Plans,
    pub(crate) device: &'a dyn Device,
}

/// Runs a [`Function`] with any number of outputs, whose types and shapes may be known only at run time.
///
/// It is implemented by the program of every back end, and can be used as a trait object.
pub trait Evaluate: Send + Sync {
    #[doc(hidden)]
    fn runner(&self) -> Runner<'_>;

    /// The function that it runs.
    fn function(&self) -> &Function {
        self.runner().function
    }

    /// Checks a call and works out its outputs' types and shapes, without running it.
    ///
    /// `types` are those to store the outputs in; if it is empty, each result keeps its own.
    fn prepare<'a>(&'a self, call: &'a Call<'a>, types: &[DType]) -> Result<Job<'a>> {
        Job::new(self.runner(), call, types, &[])
    }

    /// Every output, each in its own type.
    fn run(&self, call: &Call) -> Result<Vec<Array>> {
        let job = self.prepare(call, &[])?;
        let mut arrays: Vec<Array> =
            job.outputs().map(|(dtype, shape)| Array::unwritten(dtype, shape)).collect::<Result<_>>()?;
        job.run_into(&mut arrays.iter_mut().map(Array::view_mut).collect::<Vec<_>>())?;
        // SAFETY: the run succeeded, so it wrote every element.
        arrays.iter_mut().for_each(|array| unsafe { array.assume_written() });
        Ok(arrays)
    }

    /// Writes every output to a view of its shape. A view whose type could lose values is refused,
    /// except a narrower float.
    fn run_into(&self, call: &Call, outs: &mut [ViewMut]) -> Result<()> {
        let types: SmallVec<[DType; 8]> = outs.iter().map(ViewMut::dtype).collect();
        Job::new(self.runner(), call, &types, outs)?.run_into(outs)
    }
}

impl<'a, P: Evaluate + ?Sized, I: Into<Call<'a>>, O: Element> Program<I, O> for P {
    fn map(&self, inputs: I) -> Result<Vec<O>> {
        let mut out: Vec<O> = Vec::new();
        let points = run_single(self.runner(), &inputs.into(), O::DTYPE, &mut |points| {
            out = reserve(points)?;
            Ok(out.as_mut_ptr().cast())
        })?;
        // SAFETY: the run succeeded, so it wrote a valid `O` to each of the reserved elements.
        unsafe { out.set_len(points) };
        Ok(out)
    }

    fn map_into(&self, inputs: I, out: &mut [O]) -> Result<()> {
        let mut room = |points| check_room(out.len(), points).map(|()| out.as_mut_ptr().cast());
        run_single(self.runner(), &inputs.into(), O::DTYPE, &mut room).map(drop)
    }
}

/// Runs a function of one output into the memory that `room` gives for its number of points.
fn run_single(
    runner: Runner,
    call: &Call,
    dtype: DType,
    room: &mut dyn FnMut(usize) -> Result<*mut u8>,
) -> Result<usize> {
    let outputs = runner.function.outputs().len();
    if outputs != 1 {
        return Err(Error::Argument(format!("the function has {outputs} outputs: use `run` or `run_into`")));
    }
    let mut args = SmallVec::new();
    if let Some(points) = flatten(runner, call, &mut args)
        && let Some(flat) = runner.flat(&args, &[dtype], points, call.contract)
        // SAFETY: the call borrows its arrays, and `room` gives one of this type and length.
        && unsafe { flat.run(&[room(points)?]) }
    {
        return Ok(points);
    }
    let job = Job::new(runner, call, &[dtype], &[])?;
    let (_, shape) = job.outputs().next().expect("there is one output");
    let points = shape::count(shape)?;
    job.run_into(&mut [ViewMut::wrap(Strided::host(room(points)?, dtype, shape))])?;
    Ok(points)
}
