//! The short way through a run: a brief element-wise job on packed host arrays of one shape, whose
//! code an earlier run has left ready. Planning such a job would take longer than doing it.

use pointfuse_dyn::plan::{ArgType, Sink, Source};
use smallvec::SmallVec;

use super::plans::{Key, Specialised};
use super::stages::scalar_bits;
use super::{Runner, Split};
use crate::array::{Kind, Space};
use crate::float_mode::StandardFloats;
use crate::{Call, DType, Scalar};

/// A kernel's code for packed arrays, which a device may leave with a [`Variant`](super::Variant).
pub(crate) trait Prompt: Send + Sync {
    /// The most points that are done soonest this way.
    fn most_points(&self) -> usize;

    /// # Safety
    ///
    /// There must be an array of `points` elements for each of the kernel's inputs and outputs, and a value for
    /// each parameter. Only if the job is `in_place` may the output be an input too.
    unsafe fn run(&self, arrays: &mut [*mut u8], params: &[u64], points: usize, in_place: bool);
}

/// An argument of a [`Flat`] job.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub enum FlatArg {
    /// The first of packed elements in the host's byte order.
    Array(DType, *const u8),
    Scalar(Scalar),
}

/// A job that can take the short way.
#[doc(hidden)]
pub struct Flat<'a> {
    args: &'a [FlatArg],
    points: usize,
    specialised: &'a Specialised,
    split: Option<&'a Split>,
    code: &'a dyn Prompt,
}

impl<'a> Runner<'a> {
    /// The job of so many points on these arguments, in the function's order, if it can take the short way.
    /// `outputs` are as for [`Evaluate::prepare`](crate::Evaluate::prepare).
    #[inline]
    pub fn flat(self, args: &'a [FlatArg], outputs: &[DType], points: usize, contract: bool) -> Option<Flat<'a>> {
        let arg_type = |(index, arg): (usize, &FlatArg)| match *arg {
            FlatArg::Array(dtype, _) => ArgType::Array(dtype),
            FlatArg::Scalar(value) => self.function.scalar_type(index, value),
        };
        if args.len() != self.function.inputs().len() || self.function.has_reductions() {
            return None;
        }
        let types = args.iter().enumerate().map(arg_type);
        let key = Key { args: types, outputs, same_shape: &[], contract, capped: false, short_reductions: false };
        let specialised = self.plans.at_hand(&key).filter(|specialised| specialised.plan.faults.is_empty())?;
        let ([stage], [(variant, _)]) = (&specialised.plan.stages[..], &specialised.stages[..]) else { return None };
        let is_uniform = |source: &Source| match *source {
            Source::Input(index) => Some(matches!(args[index], FlatArg::Scalar(_))),
            _ => None,
        };
        let split = match stage.reads.iter().try_fold(false, |any, source| Some(any | is_uniform(source)?))? {
            true => Some(variant.split_at_hand(stage.reads.iter().filter_map(is_uniform))?),
            false => None,
        };
        let code = &**split.map_or(variant, |split| &split.body).prompt.get()?;
        (1..=code.most_points()).contains(&points).then_some(Flat { args, points, specialised, split, code })
    }
}

impl Flat<'_> {
    /// The type of each output.
    #[inline]
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = DType> {
        self.specialised.plan.outputs.iter().map(|output| output.dtype)
    }

    /// Runs, unless the outputs overlap the inputs in a way that needs a plan.
    ///
    /// # Safety
    ///
    /// The arguments' elements must be readable. Each output must be writable, packed and apart from the others.
    #[inline]
    #[must_use]
    pub unsafe fn run(&self, outs: &[*mut u8]) -> bool {
        let stage = &self.specialised.plan.stages[0];
        let Sink::Store(order) = &stage.sink else { unreachable!("the function has no reduction") };
        let (mut arrays, mut uniforms) = (SmallVec::<[*mut u8; 16]>::new(), SmallVec::<[[u64; 2]; 8]>::new());
        let mut in_place = false;
        for source in &stage.reads {
            let Source::Input(index) = *source else { unreachable!("a flat job reads only its arguments") };
            match self.args[index] {
                FlatArg::Scalar(value) => uniforms.push(scalar_bits(value)),
                FlatArg::Array(dtype, first) => {
                    for (&out, stored) in outs.iter().zip(self.outputs()) {
                        let end = |first: *const u8, dtype: DType| first.addr() + self.points * dtype.size();
                        if out.addr() < end(first, dtype) && first.addr() < end(out, stored) {
                            in_place = true;
                            if outs.len() > 1 || (out.addr(), stored.size()) != (first.addr(), dtype.size()) {
                                return false;
                            }
                        }
                    }
                    arrays.push(first.cast_mut());
                }
            }
        }
        order.iter().for_each(|&output| arrays.push(outs[output]));
        let _floats = StandardFloats::enter();
        // SAFETY: as the caller promises, in the kernel's order.
        unsafe {
            match self.split {
                Some(split) => self.code.run(&mut arrays, &split.hoisted.params(&uniforms, &[]), self.points, in_place),
                None => self.code.run(&mut arrays, &[], self.points, in_place),
            }
        }
        true
    }
}

/// Puts a call's arguments in `args` and gives its points, if they are numbers and packed rows of one length,
/// in the function's order.
#[inline]
pub(super) fn flatten(runner: Runner, call: &Call, args: &mut SmallVec<[FlatArg; 8]>) -> Option<usize> {
    let is_plain = call.shape.is_empty() && call.step_cap.is_none() && call.control.monitor.is_none();
    let (mut length, mut positional) = (None, 0);
    for ((name, arg), input) in call.args.iter().zip(runner.function.inputs()) {
        // A positional argument after a named one would count from the first input.
        if name.map_or(positional != args.len(), |name| name != input) {
            return None;
        }
        positional += usize::from(name.is_none());
        args.push(match &arg.0 {
            Kind::Scalar(value) => FlatArg::Scalar(*value),
            Kind::Slice(view) | Kind::View(view) => {
                let (array, size) = (&view.0, view.dtype().size() as isize);
                let ([points], [stride]) = (&array.shape[..], &array.strides[..]) else { return None };
                if array.space != Space::Host
                    || array.swapped
                    || *stride != size
                    || length.get_or_insert(points) != &points
                {
                    return None;
                }
                FlatArg::Array(array.dtype, std::ptr::with_exposed_provenance(array.origin as usize))
            }
            Kind::Range(_) | Kind::Output(_) => return None,
        });
    }
    let is_bound = call.args.len() == args.len() && (positional == 0 || runner.function.check_positional().is_ok());
    length.copied().filter(|_| is_plain && is_bound)
}
