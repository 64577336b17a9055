//! What docs/language.md says is so.

use pointfuse::plan::ArgType;
use pointfuse::prelude::*;
use pointfuse::{ArrayFunction, Call, Cpu, DType, Function, Operation, Scalar, TupleFunction};

use crate::column::Column;
use crate::subject::{Subject, parse};
use crate::{missing, plain};

const PAGE: &str = include_str!("../../docs/language.md");

/// The cells of the table whose heading starts with `first`, without backticks around them.
fn table(first: &str) -> Vec<Vec<String>> {
    let lines = PAGE.lines().skip_while(|line| !line.starts_with(&format!("| {first} |"))).skip(2);
    let cell = |cell: &str| cell.trim().replace('¦', "|").replace('`', "");
    let cells = |line: &str| line.replace("\\|", "¦").trim_matches('|').split('|').map(cell).collect();
    let rows: Vec<_> = lines.take_while(|line| line.starts_with('|')).map(cells).collect();
    assert!(!rows.is_empty(), "there is no table of {first}");
    rows
}

fn result_type(text: &str, types: &str) -> Result<DType, pointfuse::FormulaError> {
    let function: Function = text.parse()?;
    let arrays = types.split(' ').map(|name| ArgType::Array(DType::from_name(name).unwrap()));
    Ok(function.output_types(&arrays.cycle().take(function.inputs().len()).collect::<Vec<_>>())?[0])
}

#[test]
fn the_examples_give_what_they_say() {
    let examples: Vec<&str> =
        PAGE.split("```pointfuse\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(examples.len() >= 5);
    for example in examples {
        let (bindings, results) = example.lines().last().unwrap()["# ".len()..].split_once(" gives ").unwrap();
        let bindings = bindings.split(", ").map(|binding| binding.split_once(" = ").unwrap());
        let bindings: Vec<(&str, Vec<f64>)> = bindings
            .map(|(name, values)| (name, values.split(' ').map(|value| value.parse().unwrap()).collect()))
            .collect();
        let call = bindings.iter().fold(Call::new().seed(1), |call, (name, values)| match values[..] {
            [count] if *name == "points" => call.shape(&[count as usize]),
            [whole] if whole.fract() == 0.0 => call.bind(name, whole as i64),
            _ => call.bind(name, values),
        });
        let program = Cpu.create_program(&parse(example)).unwrap();
        let mut values = vec![[0.0f64]; program.function().outputs().len()];
        let job = program.prepare(&call, &vec![DType::F64; values.len()]).unwrap();
        let views = values
            .iter_mut()
            .zip(job.outputs())
            .map(|(value, (_, shape))| pointfuse::ViewMut::new(value, shape).unwrap());
        job.run_into(&mut views.collect::<Vec<_>>()).unwrap();
        let decimals = results.rsplit_once('.').map_or(0, |(_, digits)| digits.len());
        assert_eq!(values.iter().map(|[value]| format!("{value:.decimals$}")).collect::<Vec<_>>().join(", "), results);
    }
}

#[test]
fn the_functions_are_those_of_the_table() {
    let row = |operation: &Operation| {
        let call = format!("{}({})", operation.name(), ["x", "y", "z"][..operation.arity()].join(", "));
        vec![call, operation.aliases().join(" "), operation.help().replace('`', "")]
    };
    let listed = table("Function");
    assert_eq!(listed.len(), Operation::all().len());
    listed.iter().zip(Operation::all()).for_each(|(listed, operation)| assert_eq!(*listed, row(operation)));
}

#[test]
fn the_functions_of_several_results_are_those_of_their_table() {
    let row = |function: &TupleFunction| {
        let operands = ["x", "y", "z"][..function.arity()].join(", ");
        let results: Vec<_> = function.results().map(|result| format!("{}({operands})", result.name())).collect();
        let row = vec![format!("{}({operands})", function.name()), format!("({})", results.join(", "))];
        assert_eq!(parse(&row[0]), parse(&row[1]));
        row
    };
    assert_eq!(table("Function of several results"), TupleFunction::all().iter().map(row).collect::<Vec<_>>());
}

#[test]
fn the_functions_of_arrays_are_those_of_their_table() {
    let row = |function: &ArrayFunction| {
        vec![format!("{}({})", function.name(), function.parameters().join(", ")), function.help().replace('`', "")]
    };
    assert_eq!(table("Function of arrays"), ArrayFunction::all().iter().map(row).collect::<Vec<_>>());
}

#[test]
fn the_other_spellings_mean_what_is_listed() {
    for row in table("From") {
        assert_eq!(parse(&row[1]), parse(&row[2]), "{row:?}");
    }
}

#[test]
fn the_derivatives_are_as_listed() {
    for row in table("At such a point") {
        let x = Column::parse(&format!("f64 {}", row[2]));
        let slope = plain::evaluate(&parse(&format!("diff({}, x)", row[1])), &[x], 1, false).unwrap()[0].value(0);
        assert!(matches!(slope, Scalar::Float(slope) if (slope + 0.0).to_string() == row[3]), "{row:?}: {slope:?}");
    }
}

#[test]
fn missing_values_are_as_listed() {
    let subject = Subject::new(Cpu, false);
    for row in table("What happens") {
        let (names, values): (Vec<_>, Vec<_>) =
            row[2].split("; ").map(|input| input.split_once(" = ").unwrap()).unzip();
        let columns = Vec::from_iter(values.iter().map(|values| missing::with_holes(&format!("i64 {values}"))));
        let result =
            missing::run(&subject, &format!("input {}; {}", names.join(", "), row[1]), &columns).unwrap().remove(0);
        let values = Column::from(&result.values);
        let shown = |at| if result.is_present(at) { values.real(at).to_string() } else { "--".into() };
        assert_eq!(Vec::from_iter((0..values.len()).map(shown)).join(" "), row[3], "{row:?}");
    }
}

#[test]
fn the_refusals_and_types_are_as_listed() {
    for row in table("Refused") {
        assert!(result_type(&row[0], "i32").is_err() && result_type(&row[1], "i32").is_ok(), "{row:?}");
    }
    for row in table("Rule") {
        assert_eq!(result_type(&row[1], &row[2]).unwrap().name(), row[3], "{row:?}");
    }
}
