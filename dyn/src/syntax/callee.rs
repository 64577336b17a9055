//! Finds the built-in function that a name stands for, and calls it with its options.

use smallvec::SmallVec;

use crate::error::{FormulaError, Result};
use crate::graph::{ArrayFunction, Axis, Graph, Id, Node, Over};
use crate::operation::{Op, Operation, TupleFunction, given_twice, no_option, wrong_count};

/// A built-in function.
#[derive(Clone, Copy)]
pub(crate) enum Callee {
    Operation(&'static Operation),
    Tuple(&'static TupleFunction),
    Array(&'static ArrayFunction),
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
    pub fn check<'a>(self, count: usize, options: impl Iterator<Item = &'a str>) -> Result<()> {
        match self {
            Callee::Operation(row) => row.check_arity(count).and_then(|()| check_options(row, count, options)),
            Callee::Tuple(function) => check_plain_call(function.name(), function.arity(), count, options),
            Callee::Array(function) => function.positions(count, options).map(drop),
        }
    }

    pub fn call(self, graph: &mut Graph, operands: &[Id], options: &[(&str, Id)]) -> Result<Id> {
        let check = || self.check(operands.len(), options.iter().map(|&(name, _)| name));
        match self {
            Callee::Operation(row) if options.is_empty() => graph.call(row.op, operands, Over::default()),
            Callee::Operation(row) => check().and_then(|()| call_with_options(graph, row.op, operands, options)),
            Callee::Tuple(function) => {
                check()?;
                let results: Result<Vec<Id>> = function.results().map(|row| graph.apply(row.op, operands)).collect();
                graph.tuple(&results?)
            }
            Callee::Array(function) => function.call(graph, operands, options),
        }
    }
}

/// Checks a call of a function that takes `wanted` arguments and no options.
pub(super) fn check_plain_call<'a>(
    name: &str,
    wanted: usize,
    count: usize,
    mut options: impl Iterator<Item = &'a str>,
) -> Result<()> {
    match options.next() {
        Some(option) => Err(no_option(name, option)),
        None if count != wanted => Err(wrong_count(name, wanted, count)),
        None => Ok(()),
    }
}

/// Checks the options of a call that has `count` arguments by position.
fn check_options<'a>(row: &Operation, count: usize, options: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut given = SmallVec::<[&str; 6]>::new();
    if row.op == Op::Lambertw && count == 2 {
        given.push("k");
    }
    for option in options {
        if !row.options().contains(&option) {
            let hint = match row.options() {
                [only] if !row.is_random() => format!("it takes `{only}`"),
                [others @ .., last] if !row.is_random() => format!("it takes `{}` and `{last}`", others.join("`, `")),
                _ => "to compare write `==`".into(),
            };
            return Err(no_option(row.name(), option).with_hint(hint));
        }
        if given.contains(&option) {
            return Err(given_twice(option));
        }
        given.push(option);
    }
    Ok(())
}

/// The result of `op`, whose options have been checked.
fn call_with_options(graph: &mut Graph, op: Op, operands: &[Id], options: &[(&str, Id)]) -> Result<Id> {
    let (mut axes, mut operands, mut ddof) = (Over::default(), SmallVec::<[Id; 3]>::from(operands), None);
    let (mut mask, mut keys, mut groups) = (None, None, None);
    for &(name, value) in options {
        let wrong = |wanted: &str| FormulaError::new(format!("`{name}` must be {wanted}"));
        match (name, graph[value]) {
            ("call", number) => {
                let number = number.as_int().and_then(|number| number.try_into().ok());
                return graph.draw(op, number.ok_or_else(|| wrong("a draw's number"))?, graph.scope());
            }
            ("k", _) => operands.push(graph.value(value)?),
            ("where", _) => operands[0] = graph.selected_terms(op, operands[0], *mask.insert(graph.value(value)?))?,
            ("by", _) => keys = Some(value).filter(|&keys| !graph.is_nothing(keys)),
            ("groups", _) => groups = Some(value).filter(|&count| !graph.is_nothing(count)),
            ("ddof", _) => ddof = Some(graph.value(value)?),
            ("keepdims", Node::Bool(keepdims)) => axes.keepdims = keepdims,
            ("keepdims", _) => return Err(wrong("`true` or `false`")),
            ("axis", _) if graph.is_nothing(value) => {}
            ("axis", _) => {
                let listed = graph.listed_items(value)?.unwrap_or_else(|| vec![value]);
                let numbers: Option<Vec<i32>> =
                    listed.iter().map(|&axis| graph[axis].as_int()?.try_into().ok()).collect();
                axes.axis = Axis::of(&numbers.ok_or_else(|| wrong("an axis's number"))?)?;
            }
            _ => unreachable!("no operation has the option `{name}`"),
        }
    }
    match keys {
        Some(keys) => axes.axis = graph.by_keys(keys, groups, mask, axes.axis)?,
        None if groups.is_some() => return Err(FormulaError::new("`groups` needs keys: give them with `by=`")),
        None => {}
    }
    match ddof {
        Some(_) => graph.call_reduction(op, operands[0], ddof, axes),
        None => graph.call(op, &operands, axes),
    }
}
