//! Finds the built-in function that a name stands for, and calls it with its options.

use smallvec::SmallVec;

use crate::error::{FormulaError, Result};
use crate::graph::{ArrayFunction, Axis, Graph, Id, Node, Over};
use crate::message::quoted;
use crate::operation::{Op, Operation, TupleFunction, wrong_count};

/// A built-in function.
#[derive(Clone, Copy)]
pub(crate) enum Callee {
    Operation(&'static Operation),
    Tuple(&'static TupleFunction),
    Array(&'static ArrayFunction),
}

pub(super) fn no_option(function: &str, option: &str) -> FormulaError {
    FormulaError::new(format!("{} has no option {}", quoted(function), quoted(option)))
}

impl Callee {
    /// The one with this name. `defined` are the user's own functions, for the hint if there is none.
    pub fn built_in<'a>(name: &str, defined: impl Iterator<Item = &'a str>) -> Result<Callee> {
        let of_arrays = ArrayFunction::all().iter().map(ArrayFunction::name);
        let others = of_arrays.chain(TupleFunction::all().iter().map(TupleFunction::name));
        (Operation::by_name(name).map(Callee::Operation))
            .or_else(|| TupleFunction::by_name(name).map(Callee::Tuple))
            .or_else(|| ArrayFunction::by_name(name).map(Callee::Array))
            .ok_or_else(|| Operation::unknown(name, others, defined))
    }

    /// Checks the form of a call that has so many arguments by position, and these options.
    pub fn check<'a>(self, count: usize, mut options: impl Iterator<Item = &'a str>) -> Result<()> {
        let row = match self {
            Callee::Operation(row) => row,
            Callee::Tuple(function) => {
                return match options.next() {
                    Some(option) => Err(no_option(function.name(), option)),
                    None if count != function.arity() => Err(wrong_count(function.name(), function.arity(), count)),
                    None => Ok(()),
                };
            }
            Callee::Array(function) => return function.positions(count, options).map(drop),
        };
        row.check_arity(count)?;
        // The branch of `lambertw` is given by position or by name, and not both.
        let allowed = if row.op == Op::Lambertw && count > 1 { &[] } else { row.options() };
        options.find(|option| !allowed.contains(option)).map_or(Ok(()), |option| {
            let hint = match allowed {
                [others @ .., last] if row.is_reduction() => format!("it takes `{}` and `{last}`", others.join("`, `")),
                _ => "to compare write `==`".into(),
            };
            Err(no_option(row.name(), option).with_hint(hint))
        })
    }

    pub fn call(self, graph: &mut Graph, operands: &[Id], options: &[(&str, Id)]) -> Result<Id> {
        let row = match self {
            Callee::Operation(row) => row,
            Callee::Tuple(function) => {
                self.check(operands.len(), options.iter().map(|&(name, _)| name))?;
                let results: Result<Vec<Id>> = function.results().map(|row| graph.apply(row.op, operands)).collect();
                return graph.tuple(&results?);
            }
            Callee::Array(function) => return function.call(graph, operands, options),
        };
        if !options.is_empty() {
            self.check(operands.len(), options.iter().map(|&(name, _)| name))?;
        }
        let (mut axes, mut operands, mut ddof) = (Over::default(), SmallVec::<[Id; 3]>::from(operands), None);
        let (mut mask, mut keys, mut groups) = (None, None, None);
        for &(name, value) in options {
            let wrong = |wanted: &str| FormulaError::new(format!("`{name}` must be {wanted}"));
            match (name, graph[value]) {
                ("call", number) => {
                    let number = number.as_int().and_then(|number| number.try_into().ok());
                    return graph.draw(row.op, number.ok_or_else(|| wrong("a draw's number"))?, graph.scope());
                }
                ("k", _) => operands.push(graph.value(value)?),
                ("where", _) => {
                    operands[0] = graph.selected_terms(row.op, operands[0], *mask.insert(graph.value(value)?))?
                }
                ("by", _) => keys = Some(value).filter(|&keys| !graph.is_nothing(keys)),
                ("groups", _) => groups = Some(value).filter(|&count| !graph.is_nothing(count)),
                ("ddof", _) => ddof = Some(graph.value(value)?),
                ("keepdims", Node::Bool(keepdims)) => axes.keepdims = keepdims,
                ("keepdims", _) => return Err(wrong("`true` or `false`")),
                _ if graph.is_nothing(value) => axes.axis = Axis::All,
                _ => {
                    let listed = graph.listed_items(value)?.unwrap_or_else(|| vec![value]);
                    let numbers: Option<Vec<i32>> =
                        listed.iter().map(|&axis| graph[axis].as_int()?.try_into().ok()).collect();
                    axes.axis = Axis::of(&numbers.ok_or_else(|| wrong("an axis's number"))?)?;
                }
            }
        }
        match keys {
            Some(keys) => axes.axis = graph.by_keys(keys, groups, mask, axes.axis)?,
            None if groups.is_some() => return Err(FormulaError::new("`groups` needs keys: give them with `by=`")),
            None => {}
        }
        match ddof {
            Some(ddof) => Ok(graph.statistic(row.op, &[operands[0], ddof], axes)?.expect("it is a variance")),
            None => graph.call(row.op, &operands, axes),
        }
    }
}
