//! The calls that every program of a [`Function`] offers.

use std::sync::Arc;

use pointfuse_dyn::plan::Signature;
use smallvec::SmallVec;

use super::bind::{self, Values};
use super::job::Held;
use super::specialise::Specialised;
use super::{ArgRef, Device, Job, NullableArray, PlanChain, Prepared};
use crate::array::Start;
use crate::memo::{Memo, USUAL_ROOM};
use crate::{Array, Call, DType, Element, Error, Function, Program, Result, View, ViewMut};

/// The most calls that a small function keeps prepared. Planning takes ten times as long as running on a thousand
/// points, and the groups of a table have some hundreds of different lengths.
const MOST_PREPARED: usize = 512;
/// A larger function keeps fewer, so that they have about this many nodes of its graph between them.
const PREPARED_NODES: usize = 1 << 15;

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
    pub allocate_resident: Option<AllocateResident>,
    /// Whether every pass runs on a GPU, even one over the host's arrays.
    pub is_gpu: bool,
    /// Whether it runs the reductions that [select](pointfuse_dyn::plan::Reduction::selects), over the host's arrays.
    pub can_select: bool,
    /// Whether it runs the embedder's closures.
    pub calls_closures: bool,
    pub plan_chain: Option<PlanChain>,
}

type AllocateResident = fn(device: u64, DType, shape: &[usize]) -> Result<Resident>;

/// An array on a GPU, and what keeps it alive.
pub(crate) struct Resident {
    pub start: Start,
    pub _owner: Box<dyn Send>,
}

impl Target {
    /// One of this crate's own devices.
    pub fn built_in(device: impl Device + 'static) -> Target {
        Target {
            device: Arc::new(device),
            writes_every_element: true,
            allocate_resident: None,
            is_gpu: false,
            can_select: false,
            calls_closures: false,
            plan_chain: None,
        }
    }
}

impl Evaluator {
    /// The program that runs `function` on `device`.
    pub fn new(function: &Function, device: impl Device + 'static) -> Evaluator {
        Evaluator::on(function, Target { writes_every_element: false, ..Target::built_in(device) })
    }

    pub(crate) fn on(function: &Function, target: Target) -> Evaluator {
        let (specialised, derived) = Default::default();
        let prepared = Memo::with_room((PREPARED_NODES / function.size().max(1)).clamp(USUAL_ROOM, MOST_PREPARED));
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
        if !self.target.calls_closures {
            self.function.check_portable()?;
        }
        let make = || Specialised::new(&self.function, signature.clone());
        Ok(self.specialised.find_or_make(|known| known.signature == signature, make)?.into_owned())
    }

    /// The same as [`Evaluate::prepare`], for `args` that borrow their shapes and are in the order of the function's
    /// inputs. Of `settings`, only the settings count.
    #[inline]
    pub fn job<'a>(&'a self, args: &'a [ArgRef<'a>], settings: &'a Call, types: &[DType]) -> Result<Job<'a>> {
        Job::new(self, Held::Borrowed(args), settings, types)
    }

    /// Does `work` with the job for a call of a function that has one output.
    #[inline]
    fn with_single<T>(&self, call: &Call, dtype: DType, work: impl FnOnce(&Job) -> Result<T>) -> Result<T> {
        let (outputs, mut args) = (self.function.outputs().len(), Values::new());
        if outputs != 1 {
            return Err(Error::Argument(format!("the function has {outputs} outputs: use `run` or `run_into`")));
        }
        bind::in_input_order(&self.function, call, &[], &mut args)?;
        work(&self.job(&args, call, &[dtype])?)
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
        let mut args = Values::new();
        bind::in_input_order(self.function(), call, &[], &mut args)?;
        Job::new(self.evaluator(), Held::Shared(args[..].into()), call, types)
    }

    /// Every output, each in its own type.
    fn run(&self, call: &Call) -> Result<Vec<Array>> {
        self.prepare(call, &[])?.run()
    }

    /// Every output with its validity bitmap, for inputs that have missing elements.
    ///
    /// `validities` names those inputs, each with booleans that are true where it is present, such as a
    /// [bitmap](View::bits). For other markers, or to write into arrays of your own, see [`Function::with_missing`].
    fn run_nullable(&self, call: &Call, validities: &[(&str, View)]) -> Result<Vec<NullableArray>> {
        self.evaluator().with_validities(call, validities)
    }

    /// Writes every output to a view of its shape. A view whose type could lose values is refused,
    /// except a narrower float.
    fn run_into(&self, call: &Call, outs: &mut [ViewMut]) -> Result<()> {
        let (types, mut args) = (outs.iter().map(ViewMut::dtype).collect::<SmallVec<[_; 8]>>(), Values::new());
        bind::in_input_order(self.function(), call, outs, &mut args)?;
        self.evaluator().job(&args, call, &types)?.write_views(outs)
    }
}

impl Evaluate for Evaluator {
    fn evaluator(&self) -> &Evaluator {
        self
    }
}

impl<'a, P: Evaluate + ?Sized, I: Into<Call<'a>>, O: Element> Program<I, O> for P {
    fn map(&self, inputs: I) -> Result<Vec<O>> {
        self.evaluator().with_single(&inputs.into(), O::DTYPE, |job| job.map())
    }

    fn map_into(&self, inputs: I, out: &mut [O]) -> Result<()> {
        self.evaluator().with_single(&inputs.into(), O::DTYPE, |job| job.map_into(out))
    }
}
