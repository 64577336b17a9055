//! A call that is bound, planned and compiled once, and then run many times.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use pointfuse_dyn::arrange::{Argument, Arrangement, Geometry, Request};
use pointfuse_dyn::ir;
use pointfuse_dyn::plan::{ArgType, Buffer, Signature};

use super::alias::Aliasing;
use super::bind::{self, Value, ValueLayout, Values};
use super::job::Held;
use super::look_up::Measurement;
use super::schedule::{OutLayout, Schedule};
use super::specialise::Specialised;
use super::{ArgRef, Evaluate, Evaluator, Job, Target};
use crate::array::shape::{self, Dims, dims};
use crate::array::{Space, Strided};
use crate::float_mode::StandardFloats;
use crate::memo::Memo;
use crate::{Array, Call, DType, Error, Function, Result, Scalar, ViewMut, fork};

/// A call of fewer points than this spends less time on checks for overflow than it would on planning without them.
const LEAST_POINTS_FOR_SMALL_INTEGERS: usize = 1 << 15;

/// A call that has been planned and compiled, and can be run many times.
///
/// It holds all that follows from the arguments' types, shapes and strides: the outputs' types and shapes, the passes,
/// and their code. A later call may have other values, and another seed, monitor or pool. A number that decides a shape
/// must stay the same, such as the bound of a slice, or the largest key of a reduction that has `by` but not `groups`.
///
/// A program makes these by itself, and keeps from a few dozen to a few hundred. Hold one only to be sure that a loop never plans again.
///
/// ```
/// # #[cfg(feature = "dyn_cpu_backend")] {
/// use pointfuse::{Arg, Call, Cpu, Function, Prepared, prelude::*};
///
/// let program = Cpu.create_program(&"input x, dt; x - dt*x".parse::<Function>()?)?;
/// let mut x = [8.0, 16.0];
/// let step = Prepared::new(&program, &(&x, 0.0).into(), &[])?;
/// for dt in [0.5, 0.25] {
///     step.run_into(&Call::new().arg(Arg::output(0)).arg(dt), &mut [x.as_mut_slice().into()])?;
/// }
/// assert_eq!(x, [3.0, 6.0]);
/// # }
/// # Ok::<(), pointfuse::Error>(())
/// ```
pub struct Prepared {
    pub(super) function: Function,
    pub(super) target: Target,
    pub(super) specialised: Arc<Specialised>,
    /// What a call must have in common with the first: its arguments' layouts, and the shapes among its settings.
    layouts: Vec<ValueLayout<ArgType>>,
    least_shape: Dims<usize>,
    whole_shape: Option<Dims<usize>>,
    /// Whether a large argument holds integers of 8 or 16 bits.
    has_small_integers: bool,
    /// The array that is read for each input, unless it is a plain number.
    pub(super) arrays: Vec<Option<Strided>>,
    pub(super) geometry: Geometry,
    /// The value of each of the geometry's shaping inputs.
    shaping_values: Vec<Option<i128>>,
    /// The numbers that its shapes depend on, and that only its data could give.
    pub(super) measurements: Vec<Measurement>,
    /// The points of the largest pass.
    pub(super) points: usize,
    /// A schedule for each way that the outputs have been laid out.
    pub(super) schedules: Memo<Schedule>,
    /// The same call with a plan that assumes small integers or similar floats, and whether a run has found others.
    quicker: OnceLock<Option<Box<Prepared>>>,
    pub(super) has_met_others: AtomicBool,
}

/// One pass of a [`Prepared`] call, for people to read.
#[derive(Debug)]
#[non_exhaustive]
pub struct ExplainedPass {
    /// Whether its outputs are reduced.
    pub reduces: bool,
    /// Whether they are results of the function, rather than values that are kept for later passes.
    pub gives_results: bool,
    /// Whether it runs on a few rows at a time, together with the pass before it.
    pub is_chained: bool,
    /// The work on plain numbers, which is done once and gives the parameters of `kernel`.
    pub setup: Option<String>,
    /// The work at each point.
    pub kernel: Arc<ir::Kernel>,
    /// The code that the back end runs for it, if the back end can show that.
    pub code: Option<String>,
}

impl Prepared {
    /// Checks a call of `program` and plans it, without running it.
    ///
    /// `types` are those to store the outputs in. If it is empty, each result keeps its own.
    pub fn new(program: &(impl Evaluate + ?Sized), call: &Call, types: &[DType]) -> Result<Arc<Prepared>> {
        let (evaluator, mut values) = (program.evaluator(), Values::new());
        bind::in_input_order(&evaluator.function, call, &[], &mut values)?;
        Prepared::for_args(evaluator, &values, call, types)
    }

    /// The same for arguments that are given as [`job`](Self::job) takes them.
    pub fn for_args(evaluator: &Evaluator, args: &[ArgRef], settings: &Call, types: &[DType]) -> Result<Arc<Prepared>> {
        Ok(evaluator.prepared_for(args, settings, types)?.0.into_owned())
    }

    pub(super) fn plan(
        evaluator: &Evaluator,
        values: &[ArgRef],
        call: &Call,
        types: &[DType],
        measurements: &[Measurement],
    ) -> Result<Prepared> {
        let _floats = StandardFloats::enter();
        let function = &evaluator.function;
        let (inputs, given) = (function.inputs().len(), values.len());
        if inputs != given {
            return Err(Error::Argument(format!("the function has {inputs} inputs, not {given}")));
        }
        if !types.is_empty() {
            check_count(function.outputs().len(), types.len())?;
        }
        let arrays: Vec<_> = values.iter().map(|value| value.0.array()).collect::<Result<_>>()?;
        let has_small_integers = arrays.iter().flatten().any(|array| {
            let is_small = array.dtype.size() <= 2 && (array.dtype.is_signed() || array.dtype.is_unsigned());
            is_small && array.shape.iter().product::<usize>() >= LEAST_POINTS_FOR_SMALL_INTEGERS
        });
        let layout = |(input, ArgRef(value)): (usize, &ArgRef)| {
            ValueLayout::of(value, |number| function.scalar_type_beside(input, number, has_small_integers))
        };
        let layouts: Vec<_> = values.iter().enumerate().map(layout).collect::<Result<_>>()?;
        let signature = Signature {
            args: layouts.iter().map(arg_type).collect(),
            outputs: types.into(),
            contract: call.contract,
            capped: call.step_cap.is_some(),
            outlined: false,
            structure: None,
        };
        let arguments = arrays.iter().zip(values).map(|(array, value)| Argument {
            shape: array.as_ref().map_or(&[], |array| &array.shape),
            strides: array.as_ref().filter(|_| !function.is_element_wise()).and_then(Strided::element_strides),
            is_turned: array.as_ref().is_some_and(is_turned),
            integer: integer(value),
        });
        let is_on_gpu = evaluator.target.is_gpu || arrays.iter().flatten().any(|array| array.space.device().is_some());
        let measured = &Vec::from_iter(measurements.iter().map(|measurement| measurement.value));
        let can_select = evaluator.target.can_select && !is_on_gpu;
        let request = Request {
            arguments: arguments.collect(),
            least_shape: &call.shape,
            is_on_gpu,
            measured,
            can_select,
            ..Request::default()
        };
        let arranged = |request: &Request| -> Result<Prepared> {
            let mut signature = signature.clone();
            let Arrangement { structure, geometry } = function.arrange(&signature, request)?;
            signature.structure = structure;
            if geometry.is_measuring {
                signature.outputs.clear();
            }
            // The table of a tally has a pass that clears it, and may be larger than any domain.
            let passes = geometry.domains.iter().map(|domain| &domain.shape).chain(&geometry.shapes);
            Ok(Prepared {
                function: function.clone(),
                target: evaluator.target.clone(),
                specialised: evaluator.specialised(signature)?,
                layouts: Vec::new(),
                least_shape: dims(&call.shape),
                whole_shape: call.shard.map(|(_, whole)| dims(whole)),
                has_small_integers,
                arrays: arrays.clone(),
                shaping_values: geometry.shaping_inputs.iter().map(|&input| integer(&values[input])).collect(),
                measurements: measurements.into(),
                points: passes.map(|shape| shape.iter().product()).max().unwrap_or(0),
                geometry,
                schedules: Memo::default(),
                quicker: OnceLock::new(),
                has_met_others: AtomicBool::new(false),
            })
        };
        let mut general = Prepared { layouts, ..arranged(&request)? };
        if general.geometry.could_assume_similar_floats && !general.geometry.is_measuring {
            general.quicker = Some(Box::new(arranged(&Request { assumes_similar_floats: true, ..request })?)).into();
        }
        Ok(general)
    }

    /// The call to try first: one that assumes similar floats, or else small integers, which need no checks for overflow.
    #[inline]
    pub(super) fn quicker(&self) -> Option<&Prepared> {
        let may_have_one = self.points >= LEAST_POINTS_FOR_SMALL_INTEGERS || self.geometry.could_assume_similar_floats;
        if !may_have_one || self.has_met_others.load(Relaxed) {
            return None;
        }
        // The two plans have the same shapes and outputs.
        let with_plan = |specialised| Prepared {
            specialised,
            function: self.function.clone(),
            target: self.target.clone(),
            layouts: Vec::new(),
            least_shape: self.least_shape.clone(),
            whole_shape: self.whole_shape.clone(),
            arrays: self.arrays.clone(),
            geometry: self.geometry.clone(),
            shaping_values: Vec::new(),
            measurements: Vec::new(),
            schedules: Memo::default(),
            quicker: OnceLock::from(None),
            has_met_others: AtomicBool::new(false),
            ..*self
        };
        let make = || self.specialised.for_small_integers(&self.function).map(with_plan).map(Box::new);
        fork::once(&self.quicker, make).as_deref()
    }

    /// The shape of the whole that the run is a shard of, if it is one.
    pub(super) fn whole_shape(&self) -> Option<&[usize]> {
        self.whole_shape.as_deref()
    }

    /// Whether it was prepared for a call like this one, with these types of output and these measurements.
    #[inline]
    pub(super) fn fits(&self, call: &Call, values: &[ArgRef], types: &[DType], measurements: &[Measurement]) -> bool {
        (shape::same(&self.specialised.signature.outputs, types) || self.geometry.is_measuring)
            && shape::same(&self.measurements, measurements)
            && self.fits_call(call, values)
    }

    #[inline(always)]
    fn fits_call(&self, call: &Call, values: &[ArgRef]) -> bool {
        let Signature { contract, capped, .. } = self.specialised.signature;
        let mut pairs = self.layouts.iter().zip(values).enumerate();
        self.layouts.len() == values.len()
            && pairs.all(|(input, (layout, ArgRef(value)))| {
                layout.fits(value, |number| self.function.scalar_type_beside(input, number, self.has_small_integers))
            })
            && std::iter::zip(&self.geometry.shaping_inputs, &self.shaping_values)
                .all(|(&input, &known)| integer(&values[input]) == known)
            && (contract, capped) == (call.contract, call.step_cap.is_some())
            && shape::same(&self.least_shape, &call.shape)
            && self.whole_shape() == call.shard.map(|(_, whole)| whole)
    }

    /// The type and shape of each output.
    #[inline]
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = (DType, &[usize])> {
        self.specialised.plan.outputs.iter().map(|output| self.describe(output))
    }

    #[inline]
    pub(super) fn describe(&self, output: &Buffer) -> (DType, &[usize]) {
        (output.dtype, &self.geometry.shapes[output.shape])
    }

    /// Pairs it with `args`, which are in the order of the function's inputs, and with the settings of `settings`,
    /// whose own arguments are ignored. It refuses a call that it was not prepared for.
    #[inline]
    pub fn job<'a>(&'a self, args: &'a [ArgRef<'a>], settings: &'a Call) -> Result<Job<'a>> {
        if !self.fits_call(settings, args) {
            let differs = "the call differs from the prepared one in a type, a shape, a stride or a setting";
            return Err(Error::Argument(differs.into()));
        }
        Ok(Job {
            seed: if self.measurements.is_empty() { None } else { Some(self.check_measurements(args, settings)?) },
            prepared: Held::Borrowed(self),
            call: settings,
            args: Held::Borrowed(args),
            control: settings.control,
        })
    }

    /// Runs `call`, and gives every output.
    pub fn run(&self, call: &Call) -> Result<Vec<Array>> {
        let mut args = Values::new();
        bind::in_input_order(&self.function, call, &[], &mut args)?;
        self.job(&args, call)?.run()
    }

    /// Runs `call`, writing each output to a view of exactly its type and shape.
    pub fn run_into(&self, call: &Call, outs: &mut [ViewMut]) -> Result<()> {
        let mut args = Values::new();
        bind::in_input_order(&self.function, call, outs, &mut args)?;
        self.job(&args, call)?.write_views(outs)
    }

    /// Its passes, as they run into new arrays on the host. A long call is shown as it runs on small integers.
    pub fn explain(&self) -> Result<Vec<ExplainedPass>> {
        let _floats = StandardFloats::enter();
        let new_array = |(dtype, shape)| OutLayout { array: Strided::packed(Space::Host, 0, dtype, shape), stacked: 0 };
        let outs = self.outputs().map(new_array);
        Schedule::new(self.quicker().unwrap_or(self), outs.collect(), Aliasing::default())?
            .explain(self.arrays.len() + self.outputs().len())
    }
}

impl std::fmt::Debug for Prepared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Prepared").field("outputs", &self.outputs().collect::<Vec<_>>()).finish_non_exhaustive()
    }
}

fn arg_type(layout: &ValueLayout<ArgType>) -> ArgType {
    match layout {
        ValueLayout::Array(array) => ArgType::Array(array.dtype),
        ValueLayout::Range(range) if range.dtype.is_float() => ArgType::Range(range.dtype),
        ValueLayout::Range(range) => ArgType::Array(range.dtype),
        ValueLayout::Scalar(class) => *class,
    }
}

/// Whether its elements lie apart along its last axis that has several, as those of a transposed matrix do.
fn is_turned(array: &Strided) -> bool {
    let last_long_axis = std::iter::zip(&array.shape, &array.strides).rfind(|&(&extent, _)| extent > 1);
    last_long_axis.is_some_and(|(_, stride)| stride.unsigned_abs() > array.dtype.size())
}

/// The value of an argument, if it is a plain integer.
#[inline]
fn integer(ArgRef(value): &ArgRef) -> Option<i128> {
    match *value {
        Value::Scalar(Scalar::Int(integer)) => Some(integer.into()),
        Value::Scalar(Scalar::UInt(integer)) => Some(integer.into()),
        _ => None,
    }
}

pub(super) fn check_count(outputs: usize, given: usize) -> Result<()> {
    if outputs == given {
        return Ok(());
    }
    Err(Error::Argument(format!("the function has {outputs} outputs, but {given} were given")))
}
