//! How to read a formula: its limits, and the names that the caller gives it.

use std::collections::BTreeMap;

use crate::error::{FormulaError, Result};
use crate::ir::Closure;
use crate::message::quoted;
use crate::{Expr, Function, Limits, Outputs, Scalar, syntax};

/// How to read a formula.
///
/// ```
/// # use pointfuse_dyn::{Function, ParseOptions};
/// let options = ParseOptions::default()
///     .with_inputs(["t", "height", "spare"])
///     .with_constant("g", 9.81)?
///     .with_function("half", "x / 2".parse()?)?;
/// let function = Function::parse_with("height - half(g * t^2)", &options)?;
/// assert_eq!(function, "input t, height, spare; height - 9.81 * t^2 / 2".parse()?);
/// # Ok::<(), pointfuse_dyn::FormulaError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ParseOptions {
    /// How large it may be.
    pub limits: Limits,
    /// Names that the caller gives values to. If a constant such as `pi`, `e` or `null` is among them it is an input
    /// instead, and one like `N·m` is not a product. A name that the formula does not read is ignored.
    pub bound: Vec<String>,
    /// If it is given, the function has just these inputs, in this order. The formula need not read them all.
    pub inputs: Option<Vec<String>>,
    /// The caller's own constants and functions.
    pub definitions: Definitions,
}

/// The constants and functions that the `with_` methods of [`ParseOptions`] define.
///
/// They take the place of built-in ones with the same names, and give way to a formula's own inputs, variables and functions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Definitions {
    /// Each is a function without inputs.
    pub(crate) constants: BTreeMap<String, Function>,
    pub(crate) functions: BTreeMap<String, Function>,
}

impl ParseOptions {
    /// Sets [`inputs`](Self::inputs).
    #[must_use]
    pub fn with_inputs(self, names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        ParseOptions { inputs: Some(names.into_iter().map(|name| name.as_ref().into()).collect()), ..self }
    }

    /// Defines a constant, which is like a number that is written in the formula.
    pub fn with_constant(mut self, name: &str, value: impl Into<Scalar>) -> Result<Self> {
        self.definitions.constants.insert(definable(name)?, Function::build(|| Expr::from(value))?);
        Ok(self)
    }

    /// Defines a function, whose arguments are its inputs in order. If it has several outputs, a call gives a tuple.
    pub fn with_function(mut self, name: &str, function: Function) -> Result<Self> {
        function.check_positional()?;
        self.definitions.functions.insert(definable(name)?, function);
        Ok(self)
    }

    /// Defines a function by [tracing](Function::trace) one in Rust that is generic over [`Number`](crate::Number).
    pub fn with_generic<const N: usize, O: Outputs>(
        self,
        name: &str,
        rust: impl FnOnce([Expr; N]) -> O,
    ) -> Result<Self> {
        let inputs: [String; N] = std::array::from_fn(|position| format!("x{position}"));
        self.with_function(name, Function::trace(inputs.each_ref().map(String::as_str), rust)?)
    }

    /// Defines a function of one to four numbers that calls any Rust code. Only the CPU back ends can run it, `diff`
    /// cannot go through it, and a formula that calls it cannot be stored.
    ///
    /// Its result must depend on its arguments alone. It may be called on any thread, more or less often than the formula
    /// says, and for values whose results are not used, as in the other branch of a `where`. If it panics, so does the
    /// call that ran it. It is dropped with the last options, function or program that has it.
    pub fn with_closure<const N: usize>(
        self,
        name: &str,
        closure: impl Fn([f64; N]) -> f64 + Send + Sync + 'static,
    ) -> Result<Self> {
        const { assert!(0 < N && N <= Closure::MOST_ARGUMENTS, "a closure has one to four arguments") };
        let closure = Closure::new(name, N, move |arguments| closure(std::array::from_fn(|at| arguments[at])));
        self.with_function(name, Function::calling(&closure)?)
    }
}

fn definable(name: &str) -> Result<String> {
    if syntax::is_reserved(name) {
        return Err(FormulaError::new(format!("{} cannot be redefined", quoted(name))));
    }
    syntax::check_name(name).map(|()| name.into())
}
