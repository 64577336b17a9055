//! Plain scalar evaluation: a plan's primitives at one point after another, with no back end.

use pointfuse::ir::Ty;
use pointfuse::plan::{ArgType, Array, Signature, Sink, Source};
use pointfuse::{Call, FormulaError, Function, Scalar};

use crate::column::Column;
use crate::subject::{Subject, Task};

/// The seed of every plain evaluation.
pub const SEED: u64 = 0x0123_4567_89ab_cdef;

/// The outputs of an element-wise function at its first `points` points.
pub fn evaluate(
    function: &Function,
    arguments: &[Column],
    points: usize,
    contract: bool,
) -> Result<Vec<Column>, FormulaError> {
    let (outputs, fails) = evaluate_past_faults(function, arguments, points, contract)?;
    assert!(!fails.contains(&true), "{function} fails for {arguments:?}");
    Ok(outputs)
}

/// The arguments, with each point at which the function fails replaced by one at which it does not.
/// `None` if there is no such point, or if the types are refused.
pub fn without_faults(function: &Function, arguments: &[Column]) -> Option<Vec<Column>> {
    let points = arguments.iter().map(Column::len).max().unwrap_or(1);
    let (_, fails) = evaluate_past_faults(function, arguments, points, false).ok()?;
    let stand_in = fails.iter().position(|fails| !fails)?;
    let replaced = |column: &Column| column.pick((0..column.len()).map(|at| if fails[at] { stand_in } else { at }));
    Some(arguments.iter().map(replaced).collect())
}

/// The outputs, and for each point whether it raised a fault.
fn evaluate_past_faults(
    function: &Function,
    arguments: &[Column],
    points: usize,
    contract: bool,
) -> Result<(Vec<Column>, Vec<bool>), FormulaError> {
    let arg_type = |(input, column): (usize, &Column)| match column.is_plain {
        true => function.scalar_type(input, column.value(0)),
        false => ArgType::Array(column.dtype),
    };
    let args = arguments.iter().enumerate().map(arg_type).collect();
    let plan = function.specialize(&Signature { args, contract, ..Signature::default() })?;
    let stage = &plan.stages[0];
    let (kernel, Sink::Store(order)) = (&stage.kernel, &stage.sink) else { panic!("{function} has a reduction") };
    let mut parts = vec![Vec::new(); order.len()];
    let mut results = vec![[0; 2]; order.len()];
    let mut fails = Vec::new();
    for at in 0..points {
        let read = |(source, &dtype)| match source {
            &Source::Input(input) => match arguments[input].value(at) {
                Scalar::Int(value) => [value as u64 & Ty::of(dtype).ones(), 0],
                _ => arguments[input].bits(at),
            },
            Source::Seed => [SEED, 0],
            Source::Element => [at as u64, 0],
            other => panic!("{function} reads {other:?}"),
        };
        let inputs: Vec<_> = stage.reads.iter().zip(kernel.inputs()).map(read).collect();
        fails.push(kernel.eval(&inputs, &[], &mut results).is_some());
        for ((parts, result), dtype) in parts.iter_mut().zip(&results).zip(kernel.outputs()) {
            parts.extend(&result[..1 + usize::from(dtype.is_complex())]);
        }
    }
    let mut outputs: Vec<_> = order.iter().zip(parts).collect();
    outputs.sort_by_key(
        |(destination, _)| if let Array::Output(position) = destination.array { position } else { unreachable!() },
    );
    Ok((
        outputs
            .into_iter()
            .zip(&plan.outputs)
            .map(|((_, parts), output)| Column::from_parts(output.dtype, parts))
            .collect(),
        fails,
    ))
}

/// Checks tasks against plain evaluation, leaving out refused types and points that overflow, and says how many
/// tasks were left. The arrays of each must be equally long.
pub fn compare(subject: &Subject, tasks: Vec<Task>, lengths: &[usize], contract: bool) -> usize {
    let accepted = |(function, arguments): Task| {
        let arguments = without_faults(&function, &arguments)?;
        let task = (function, arguments);
        let points = task.1.iter().map(Column::len).max().unwrap_or(1);
        evaluate(&task.0, &task.1, points, contract).ok().map(|expected| (task, expected))
    };
    let (tasks, expected): (Vec<Task>, Vec<_>) = tasks.into_iter().filter_map(accepted).unzip();
    subject.run_each(&tasks, lengths, &Call::new().contract(contract), |position, outputs| {
        let (function, arguments) = &tasks[position];
        let point =
            |at| arguments.iter().map(|column| format!("{} {:?}", column.dtype, column.value(at))).collect::<Vec<_>>();
        for (output, (expected, actual)) in expected[position].iter().zip(outputs).enumerate() {
            expected.check(actual, |at| format!("output {output} of\n{function}\nat {:?}", point(at)));
        }
    });
    tasks.len()
}
