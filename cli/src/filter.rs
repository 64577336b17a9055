//! `--where`: a second formula, which says which rows of a table are kept.

use pointfuse::{Expr, Function, ParseOptions};

use crate::failure::{Failure, Result, fail, quoted};

/// The name of the output that is true for the rows to keep. No argument of a command can hold a zero byte, so no
/// result has this name.
pub const KEPT: &str = "\0kept";

/// `formula` with one more output, [`KEPT`]. The `condition` may read its results, its inputs and further ones.
/// `bound` are the names that have been given values.
pub fn with_condition(formula: &Function, condition: &str, mut bound: Vec<String>) -> Result<Function> {
    bound.extend(formula.inputs().iter().chain(formula.outputs()).cloned());
    let condition =
        Function::parse_with(condition, &ParseOptions { bound, limits: formula.limits(), ..ParseOptions::default() })
            .map_err(|error| Failure::Call(format!("`--where` is not a formula: {error}")))?;
    match condition.outputs() {
        [name] if name == "result" || condition.inputs().contains(name) => {}
        [name] => fail!(Call, "`--where` assigns to {}; to compare write `==`", quoted(name)),
        _ => fail!(Call, "`--where` takes one condition; join several with `and`"),
    }
    Function::build_with(formula.limits(), || {
        let inputs = Vec::from_iter(formula.inputs().iter().map(|name| Expr::input(name)));
        let mut outputs = Vec::from_iter(formula.outputs().iter().map(String::as_str).zip(formula.apply(&inputs)?));
        let value = |name: &String| match outputs.iter().find(|(output, _)| output == name) {
            Some(&(_, result)) => result,
            None => Expr::input(name),
        };
        let holds = condition.apply(&Vec::from_iter(condition.inputs().iter().map(value)))?[0];
        // As in SQL, a row for which the condition is missing is left out.
        outputs.push((KEPT, holds.isnan().select(false, holds.not_equal(0))));
        Ok(outputs)
    })
}
