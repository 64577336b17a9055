//! The functions that have several results. Their rows come from `math/table.rs`.

use super::{Op, Operation};

/// A built-in element-wise function that gives a tuple, as `airy` does.
///
/// Each of its results is an [`Operation`] of its own. The work that they have in common is done once.
#[derive(Debug)]
pub struct TupleFunction {
    name: &'static str,
    results: &'static [Op],
    help: &'static str,
}

macro_rules! rows {
    ($($name:ident $operands:tt -> [$($result:ident),*], $help:literal;)*) => {
        &[$(TupleFunction { name: stringify!($name), results: &[$(Op::$result),*], help: $help }),*]
    };
}

static TABLE: &[TupleFunction] = with_tuples!(rows);

impl TupleFunction {
    /// All of them.
    pub fn all() -> &'static [TupleFunction] {
        TABLE
    }

    /// The one with this name.
    pub fn by_name(name: &str) -> Option<&'static TupleFunction> {
        TABLE.iter().find(|row| row.name == name)
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The number of operands.
    pub fn arity(&self) -> usize {
        self.results[0].arity()
    }

    /// The operation that gives each result, from the same operands.
    pub fn results(&self) -> impl Iterator<Item = &'static Operation> {
        self.results.iter().map(|op| op.row())
    }

    /// What it gives, in one line.
    pub fn help(&self) -> &'static str {
        self.help
    }
}
