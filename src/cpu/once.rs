//! A function that is evaluated at one point, once, so that compiling it would take longer than all else.

use pointfuse_dyn::ir::Ty;
use pointfuse_dyn::plan::{Signature, Source};
use smallvec::SmallVec;

use super::Cpu;
use crate::array::{element_of_lanes, scalar_lanes};
use crate::float_mode::StandardFloats;
use crate::run::bind::{self, Value, Values};
use crate::run::{ArgRef, fault_error};
use crate::{Backend, Call, DType, Element, Function, Program, Result, Scalar, fork};

impl Cpu {
    /// The one number that `function` gives for these inputs. It is what a program's [`map`](Program::map) would
    /// give, but for plain numbers and a short formula it is there in a few microseconds.
    ///
    /// ```
    /// let area: f64 = pointfuse::Cpu.eval(&"base * height / 2".parse()?, (5, 3))?;
    /// assert_eq!(area, 7.5);
    /// # Ok::<(), pointfuse::Error>(())
    /// ```
    pub fn eval<'a, O: Element>(&self, function: &Function, inputs: impl Into<Call<'a>>) -> Result<O> {
        let (call, mut result) = (inputs.into(), [O::zero()]);
        if let Some(result) = without_a_program(function, &call)? {
            return Ok(result);
        }
        self.create_program(function)?.map_into(call, &mut result)?;
        Ok(result[0])
    }
}

/// The result, if the call is one short pass over plain numbers.
fn without_a_program<O: Element>(function: &Function, call: &Call) -> Result<Option<O>> {
    let has_settings = !call.shape.is_empty() || call.step_cap.is_some() || call.control.monitor.is_some();
    if has_settings || !function.is_element_wise() || function.is_random() || function.outputs().len() != 1 {
        return Ok(None);
    }
    let mut values = Values::new();
    bind::in_input_order(function, call, &[], &mut values)?;
    let number = |ArgRef(value): &ArgRef| if let Value::Scalar(number) = *value { Some(number) } else { None };
    let Some(numbers) = values.iter().map(number).collect::<Option<SmallVec<[_; 8]>>>() else { return Ok(None) };

    let _floats = StandardFloats::enter();
    let bits = match of_doubles(function, &numbers) {
        Some(result) if matches!(O::DTYPE, DType::F32 | DType::F64) && !call.contract => {
            Some([Ty::of(O::DTYPE).bits_of(result), 0])
        }
        _ => by_kernel(function, &numbers, O::DTYPE, call.contract)?,
    };
    Ok(bits.map(element_of_lanes))
}

/// The result, if the numbers are all floats and the function needs no kernel.
fn of_doubles(function: &Function, numbers: &[Scalar]) -> Option<f64> {
    let double = |number: &Scalar| if let Scalar::Float(value) = *number { Some(value) } else { None };
    function.eval_doubles(&numbers.iter().map(double).collect::<Option<SmallVec<[_; 8]>>>()?)
}

/// The lanes of the result, unless its kernel has loops or look-ups.
fn by_kernel(function: &Function, numbers: &[Scalar], stored: DType, contract: bool) -> Result<Option<[u64; 2]>> {
    let lanes = |source: Source| match source {
        Source::Input(position) => scalar_lanes(numbers[position]),
        _ => unreachable!("the arguments are all plain numbers"),
    };
    // Evaluating may record routines, which takes locks.
    fork::postpone(|| {
        let plan = function.specialize(&Signature {
            args: numbers.iter().enumerate().map(|(input, &number)| function.scalar_type(input, number)).collect(),
            outputs: vec![stored],
            contract,
            // Each maths function is then a routine, which the process lowers only once.
            outlined: true,
            ..Signature::default()
        })?;
        let (stage, mut outputs) = (&plan.stages[0], [[0; 2]]);
        if stage.kernel.has_loop() || stage.kernel.tables() > 0 {
            return Ok(None);
        }
        let inputs: SmallVec<[_; 8]> = stage.reads.iter().copied().map(lanes).collect();
        if let Some(raised) = stage.kernel.eval(&inputs, &[], &mut outputs) {
            return Err(fault_error(&plan.faults, raised, |source| lanes(source)[0]));
        }
        Ok(Some(outputs[0]))
    })
}
