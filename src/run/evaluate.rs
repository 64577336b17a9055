//! The calls that every program of a [`Function`] offers.

use std::sync::Arc;

use pointfuse_dyn::plan::Signature;
use smallvec::SmallVec;

use super::specialise::Specialised;
use super::{Device, Job, Prepared};
use crate::array::Start;
use crate::memo::Memo;
use crate::{Array, Call, DType, Element, Error, Function, Program, Result, ViewMut};

/// A function on a [`Device`], with all that its calls have prepared. Every back end's program is one, or holds one.
///
/// To write a back end, implement [`Device`] and make this the program of your [`Backend`](crate::Backend), as
/// `examples/custom_backend.rs` does.
pub struct Evaluator {
    pub(super) function: Function,
    pub(super) target: Target,
    specialised: Memo<Specialised>,
    pub(super) prepared: Memo<Prepared>,
    derived: Memo<Derived>,
}

struct Derived {
    purpose: String,
    evaluator: Arc<Evaluator>,
}

/// A device, and what may be expected of it.
#[derive(Clone)]
pub(crate) struct Target {
    pub device: Arc<dyn Device>,
    /// Whether a pass that succeeds is sure to have written all of its outputs, so that new arrays need no zeroing.
    pub writes_every_element: bool,
    /// Makes a row-major array in the memory of the GPU with this number.
    pub allocate_resident: Option<fn(u64, DType, &[usize]) -> Result<Resident>>,
}

/// An array on a GPU, and what keeps it alive.
pub(crate) struct Resident {
    pub start: Start,
    pub _owner: Box<dyn Send>,
}

impl Target {
    /// One of this crate's own devices.
    pub fn built_in(device: impl Device + 'static) -> Target {
        Target { device: Arc::new(device), writes_every_element: true, allocate_resident: None }
    }
}

impl Evaluator {
    /// The program that runs `function` on `device`.
    pub fn new(function: &Function, device: impl Device + 'static) -> Evaluator {
        Evaluator::on(function, Target { writes_every_element: false, ..Target::built_in(device) })
    }

    pub(crate) fn on(function: &Function, target: Target) -> Evaluator {
        let (specialised, prepared, derived) = Default::default();
        Evaluator { function: function.clone(), target, specialised, prepared, derived }
    }

    /// The program, on the same device, of a function that `derive` makes from this one. It is kept, so `derive` is
    /// called only the first time for each `purpose`. Rendering puts its loop around a map in this way.
    pub fn derived(&self, purpose: &str, derive: impl FnOnce(&Function) -> Result<Function>) -> Result<Arc<Evaluator>> {
        let make = || {
            let evaluator = Arc::new(Evaluator::on(&derive(&self.function)?, self.target.clone()));
            Ok(Derived { purpose: purpose.into(), evaluator })
        };
        Ok(self.derived.find_or_make(|known| known.purpose == purpose, make)?.evaluator.clone())
    }

    pub(super) fn specialised(&self, signature: Signature) -> Result<Arc<Specialised>> {
        let make = || Specialised::new(&self.function, signature.clone());
        Ok(self.specialised.find_or_make(|known| known.signature == signature, make)?.into_owned())
    }

    /// The job for a call of a function that has one output.
    #[inline]
    fn single_job<'a>(&'a self, call: &'a Call, dtype: DType) -> Result<Job<'a>> {
        match self.function.outputs().len() {
            1 => Job::new(self, call, &[dtype], &[]),
            outputs => Err(Error::Argument(format!("the function has {outputs} outputs: use `run` or `run_into`"))),
        }
    }
}

impl std::fmt::Debug for Evaluator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Evaluator").field("function", &self.function).finish_non_exhaustive()
    }
}

/// Runs a [`Function`] with any number of outputs, whose types and shapes may be known only at run time.
///
/// It is implemented by the program of every back end, and can be used as a trait object.
pub trait Evaluate: Send + Sync {
    /// What does the work.
    fn evaluator(&self) -> &Evaluator;

    /// The function that it runs.
    fn function(&self) -> &Function {
        &self.evaluator().function
    }

    /// Checks a call and makes or finds its [`Prepared`], without running it.
    ///
    /// `types` are those to store the outputs in. If it is empty, each result keeps its own.
    #[inline]
    fn prepare<'a>(&'a self, call: &'a Call<'a>, types: &[DType]) -> Result<Job<'a>> {
        Job::new(self.evaluator(), call, types, &[])
    }

    /// Every output, each in its own type.
    fn run(&self, call: &Call) -> Result<Vec<Array>> {
        self.prepare(call, &[])?.run()
    }

    /// Writes every output to a view of its shape. A view whose type could lose values is refused,
    /// except a narrower float.
    fn run_into(&self, call: &Call, outs: &mut [ViewMut]) -> Result<()> {
        // An empty view can claim any number of results, so no more are listed than it takes to refuse them.
        let types = outs.iter().flat_map(|out| std::iter::repeat_n(out.dtype(), out.results()));
        let types: SmallVec<[DType; 8]> = types.take(self.function().outputs().len() + outs.len()).collect();
        Job::new(self.evaluator(), call, &types, outs)?.write(outs)
    }
}

impl Evaluate for Evaluator {
    fn evaluator(&self) -> &Evaluator {
        self
    }
}

impl<'a, P: Evaluate + ?Sized, I: Into<Call<'a>>, O: Element> Program<I, O> for P {
    fn map(&self, inputs: I) -> Result<Vec<O>> {
        self.evaluator().single_job(&inputs.into(), O::DTYPE)?.map()
    }

    fn map_into(&self, inputs: I, out: &mut [O]) -> Result<()> {
        self.evaluator().single_job(&inputs.into(), O::DTYPE)?.map_into(out)
    }
}
