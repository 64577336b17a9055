//! Makes all that a block will ever need: its code, with the rare cases, and its errors.

use std::sync::Arc;

use pointfuse_dyn::ir::Kernel;
use pointfuse_dyn::message::{counted, quoted};
use pointfuse_dyn::plan::{ArgType, Fault, Signature, Source, Stepwise};

use crate::batch::{BatchCode, BatchLayout, CpuOptions, Scanning};
use crate::cpu::point::{PointCode, prepare_for_real_time};
use crate::cpu::tiering::Policy;
use crate::run::fault_error;
use crate::{DType, Error, Function, Result};

/// The samples that are computed at once. The buffers of a dozen signals then stay in the first-level cache.
const LONGEST_PART: usize = 256;

/// What the clones of a block share.
pub(super) struct Compiled {
    pub function: Function,
    pub signals: usize,
    pub controls: usize,
    pub states: usize,
    /// Takes the controls, whether the sample is the first, and the seed. It gives the parameters of the body.
    pub setup: PointCode,
    pub params: Vec<DType>,
    /// Takes the states, the signals and the sample's position. It gives the next states, and then the outputs.
    pub body: Arc<dyn BatchCode>,
    pub longest_part: usize,
    /// The error for each fault that the body may raise.
    pub faults: Vec<Arc<Error>>,
    pub wrong_counts: Arc<Error>,
    pub unequal_lengths: Arc<Error>,
}

impl Compiled {
    pub fn new(
        function: &Function,
        sample: DType,
        signals: &[&str],
        controls: &[&str],
        policy: Policy,
    ) -> Result<Self> {
        let Step { kernel, states, faults } = Step::new(function, sample, signals, controls)?;
        let varying = states + signals.len() + 1;
        let is_uniform: Vec<bool> = (0..kernel.inputs().len()).map(|input| input >= varying).collect();
        let hoisted = Arc::new(kernel).hoist(&is_uniform);

        // Machine code keeps the states in registers. The interpreter needs a call for each sample, whose lanes are all alike.
        let scanning = Some(Scanning { states, most_series: 1, rows: 0, reverse: false });
        let layout = BatchLayout { scanning, ..BatchLayout::default() };
        let in_registers = if states > 0 { policy.compile(&hoisted.body, CpuOptions::Arrays, &layout)? } else { None };
        let (body, longest_part) = match in_registers {
            Some(code) => (code, LONGEST_PART),
            // Code for long arrays would queue the lanes of a loop, in memory that it allocates.
            None => (policy.code(&hoisted.body, CpuOptions::FewPoints)?, if states > 0 { 1 } else { LONGEST_PART }),
        };
        prepare_for_real_time(&*body);

        let error = |fault: u32| fault_error(&faults, fault.into(), |_| unreachable!("a block has no look-up or cap"));
        let counts = [(signals.len(), "signal"), (controls.len(), "control"), (function.outputs().len(), "output")];
        let [some_signals, some_controls, some_outputs] = counts.map(|(count, what)| counted(count, what));
        Ok(Compiled {
            function: function.clone(),
            signals: signals.len(),
            controls: controls.len(),
            states,
            setup: PointCode::new(&hoisted.setup, policy)?,
            params: hoisted.setup.outputs().into(),
            body,
            longest_part,
            faults: (0..faults.len() as u32).map(error).map(Arc::new).collect(),
            wrong_counts: Error::Argument(format!("the block has {some_signals}, {some_controls} and {some_outputs}"))
                .into(),
            unequal_lengths: Error::Shape("the signals and outputs of a block must have equal lengths".into()).into(),
        })
    }
}

/// The work for one sample.
struct Step {
    /// Its inputs are those of [`Compiled::body`] and then those of [`Compiled::setup`]. Its outputs are the body's.
    kernel: Kernel,
    states: usize,
    faults: Vec<Fault>,
}

impl Step {
    fn new(function: &Function, sample: DType, signals: &[&str], controls: &[&str]) -> Result<Step> {
        let places = places_among(function, &[signals, controls].concat())?;
        let arg_type =
            |&place: &usize| if place < signals.len() { ArgType::Array(sample) } else { ArgType::Weak(DType::F64) };
        let args: Vec<ArgType> = places.iter().map(arg_type).collect();
        let Stepwise { step, states } = function.in_steps(&args)?;
        let dtype = |state: &ArgType| match *state {
            ArgType::Array(dtype) | ArgType::Weak(dtype) => dtype,
            _ => unreachable!("a state has the range of its type"),
        };
        let (of_states, outputs) = (Vec::from_iter(states.iter().map(dtype)), function.outputs().len());
        let plan = step.specialize(&Signature {
            args: [&args[..], &[ArgType::Weak(DType::Bool)], &states].concat(),
            outputs: [&vec![sample; outputs][..], &of_states].concat(),
            ..Signature::default()
        })?;
        let stage = &plan.stages[0];
        if stage.kernel.tables() > 0 || plan.faults.iter().any(|fault| matches!(fault, Fault::Index(_))) {
            return Err(Error::Argument("a function with look-ups runs over arrays: use `map`".into()));
        }

        let mut inputs = of_states;
        inputs.extend(signals.iter().map(|_| sample));
        let position_at = inputs.len();
        inputs.push(DType::I64);
        inputs.extend(controls.iter().map(|_| DType::F64));
        let is_first_at = inputs.len();
        inputs.extend([DType::Bool, DType::U64]);
        let input_for = |source: &Source| match *source {
            Source::Input(input) => match places.get(input) {
                Some(&signal) if signal < signals.len() => states.len() + signal,
                Some(&control) => position_at + 1 + (control - signals.len()),
                None if input == places.len() => is_first_at,
                None => input - (places.len() + 1),
            },
            Source::Element => position_at,
            Source::Seed => is_first_at + 1,
            _ => unreachable!("a step reads nothing else"),
        };
        let (reads, mut order) = (Vec::from_iter(stage.reads.iter().map(input_for)), plan.kernel_outputs());
        order.rotate_left(outputs);
        Ok(Step { kernel: stage.kernel.rewired(&inputs, &reads, &order), states: states.len(), faults: plan.faults })
    }
}

/// The position among `names` of each input of `function`.
fn places_among(function: &Function, names: &[&str]) -> Result<Vec<usize>> {
    let place = |input: &String| {
        let mut places = (0..names.len()).filter(|&at| names[at] == input);
        match (places.next(), places.next()) {
            (Some(place), None) => Ok(place),
            (None, _) => Err(Error::Argument(format!("{} is neither a signal nor a control", quoted(input)))),
            _ => Err(Error::Argument(format!("{} is listed twice", quoted(input)))),
        }
    };
    function.inputs().iter().map(place).collect()
}
