//! Builds a function with operators on graph values, instead of from text.

mod arrays;
mod compose;
mod operators;
mod outline;

use std::cell::RefCell;
use std::sync::atomic::{AtomicU32, Ordering};

pub use arrays::Operand;
use foldhash::HashMap;
pub use outline::{Step, StepKind};

use crate::error::{FormulaError, Result};
use crate::graph::{Axes, Graph, Id, Interface, Over};
use crate::message::quoted;
use crate::operation::Op;
use crate::syntax::{Callee, check_name};
use crate::{Function, Limits, Operation, Scalar};

/// A value in the function that [`Function::build`] is building on this thread.
///
/// It has the operators and functions of the formula language, with plain numbers allowed on either
/// side. A mistake, such as using it in another build, is reported when the build ends.
#[derive(Clone, Copy, Debug)]
pub struct Expr {
    /// The build that it belongs to; 0 if making it failed.
    build: u32,
    id: Id,
}

/// A function in the making.
struct Build {
    serial: u32,
    graph: Graph,
    inputs: Vec<(String, Id)>,
    by_name: HashMap<String, Id>,
    /// The first mistake of an operator, which has no way to return it.
    error: Option<FormulaError>,
    /// In a trace, the input whose type the constants take.
    precision: Option<Id>,
    /// Whether a step of another function is being replaced. The loops around that step are not open.
    is_replacing: bool,
}

thread_local! {
    /// The builds in progress, innermost last.
    static BUILDS: RefCell<Vec<Build>> = const { RefCell::new(Vec::new()) };
}

/// Uses the innermost build. `work` must not compute with an [`Expr`].
fn with_build<T>(work: impl FnOnce(&mut Build) -> Result<T>) -> Result<T> {
    BUILDS.with_borrow_mut(|builds| match builds.last_mut() {
        Some(build) => work(build),
        None => Err(FormulaError::new("a graph value is used outside the building of a function")),
    })
}

/// Adds a value to the innermost build.
fn make(work: impl FnOnce(&mut Build) -> Result<Id>) -> Result<Expr> {
    with_build(|build| work(build).map(|id| build.expr(id)))
}

/// The value, or a stand-in for it that makes the build fail.
fn deferred(result: Result<Expr>) -> Expr {
    result.unwrap_or_else(|error| {
        BUILDS.with_borrow_mut(|builds| {
            if let Some(build) = builds.last_mut() {
                build.error.get_or_insert(error);
            }
        });
        Expr { build: 0, id: Id::default() }
    })
}

impl Build {
    fn expr(&self, id: Id) -> Expr {
        Expr { build: self.serial, id }
    }

    /// The node of a value, which must be usable here.
    fn id(&self, value: Expr) -> Result<Id> {
        if value.build != self.serial {
            let foreign = || FormulaError::new("a graph value is used outside the function that it was made for");
            return Err(self.error.clone().unwrap_or_else(foreign));
        }
        if !self.is_replacing && !self.graph.is_in_scope(value.id) {
            let error = FormulaError::new("a value that changes inside a loop is used after the loop");
            return Err(error.with_hint("make it one of the loop's variables"));
        }
        Ok(value.id)
    }

    fn ids(&self, values: &[Expr]) -> Result<smallvec::SmallVec<[Id; 4]>> {
        values.iter().map(|&value| self.id(value)).collect()
    }
}

/// What the closure of [`Function::build`] returns: an [`Expr`], a name and an `Expr`, or an array
/// or vector of either.
pub trait Outputs {
    /// Appends each output's name, if it has one, and value.
    fn append_to(self, outputs: &mut Vec<(Option<String>, Expr)>);
}

impl Outputs for Expr {
    fn append_to(self, outputs: &mut Vec<(Option<String>, Expr)>) {
        outputs.push((None, self));
    }
}

impl<S: AsRef<str>> Outputs for (S, Expr) {
    fn append_to(self, outputs: &mut Vec<(Option<String>, Expr)>) {
        outputs.push((Some(self.0.as_ref().to_owned()), self.1));
    }
}

impl<T: Outputs, const N: usize> Outputs for [T; N] {
    fn append_to(self, outputs: &mut Vec<(Option<String>, Expr)>) {
        Vec::from(self).append_to(outputs);
    }
}

impl<T: Outputs> Outputs for Vec<T> {
    fn append_to(self, outputs: &mut Vec<(Option<String>, Expr)>) {
        self.into_iter().for_each(|output| output.append_to(outputs));
    }
}

impl Function {
    /// Builds the function that `outputs` computes. Its inputs are in the order that
    /// [`Expr::input`] first names them.
    ///
    /// ```
    /// # use pointfuse_dyn::{Expr, Function};
    /// let built = Function::build(|| {
    ///     let (x, a) = (Expr::input("x"), Expr::input("a"));
    ///     let wave = (a * x).sin() + 1.0;
    ///     [("wave", wave), ("slope", wave.diff(x))]
    /// })?;
    /// assert_eq!(built, "input x, a; wave = sin(a*x) + 1.0; slope = diff(wave, x); (wave, slope)".parse()?);
    /// # Ok::<(), pointfuse_dyn::FormulaError>(())
    /// ```
    pub fn build<O: Outputs>(outputs: impl FnOnce() -> O) -> Result<Function> {
        Function::build_with(Limits::default(), || Ok(outputs()))
    }

    /// [`build`](Self::build), with limits of the caller's choice and a closure that can fail.
    pub fn build_with<O: Outputs, E: From<FormulaError>>(
        limits: Limits,
        outputs: impl FnOnce() -> Result<O, E>,
    ) -> Result<Function, E> {
        /// Ends the build even if the closure panics.
        struct Ending(usize);
        impl Drop for Ending {
            fn drop(&mut self) {
                BUILDS.with_borrow_mut(|builds| builds.truncate(self.0));
            }
        }
        static BEGUN: AtomicU32 = AtomicU32::new(0);
        let serial = BEGUN.fetch_add(1, Ordering::Relaxed) % u32::MAX + 1;
        let (graph, by_name) = (Graph::new(limits, 64), HashMap::default());
        let _ending = Ending(BUILDS.with_borrow(Vec::len));
        let build =
            Build { serial, graph, inputs: Vec::new(), by_name, error: None, precision: None, is_replacing: false };
        BUILDS.with_borrow_mut(|builds| builds.push(build));
        let mut named = Vec::new();
        outputs()?.append_to(&mut named);
        Ok(BUILDS.with_borrow_mut(Vec::pop).expect("the build was put there above").finish(named)?)
    }

    /// Traces a Rust function that is generic over [`Number`](crate::Number), with these names for
    /// its arguments. For arguments of one type, it gives the same bits as the Rust function.
    ///
    /// ```
    /// # use pointfuse_dyn::{Function, Number};
    /// fn damped<T: Number>(t: T, rate: T) -> T {
    ///     (-rate * t).exp() * (t * T::constant(3.0)).cos()
    /// }
    /// assert_eq!(damped(0.0_f32, 0.5), 1.0);
    /// let function = Function::trace(["t", "rate"], |[t, rate]| damped(t, rate))?;
    /// assert_eq!(function.inputs(), ["t", "rate"]);
    /// # Ok::<(), pointfuse_dyn::FormulaError>(())
    /// ```
    pub fn trace<const N: usize, O: Outputs>(names: [&str; N], rust: impl FnOnce([Expr; N]) -> O) -> Result<Function> {
        Function::build_with(Limits::default(), || {
            let inputs = names.map(Expr::input);
            with_build(|build| {
                build.precision = build.inputs.first().map(|&(_, id)| id);
                Ok(())
            })?;
            Ok(rust(inputs))
        })
    }
}

impl Build {
    fn finish(self, named: Vec<(Option<String>, Expr)>) -> Result<Function> {
        if let Some(error) = self.error {
            return Err(error);
        }

        let output = |(name, value): (Option<String>, Expr)| {
            name.as_deref().map_or(Ok(()), check_name)?;
            Ok((name, self.id(value)?))
        };
        let outputs = named.into_iter().map(output).collect::<Result<_>>()?;
        self.graph.finish(Interface { inputs: self.inputs, ordered: true, outputs })
    }
}

impl Expr {
    /// The input with this name, which is added if it is new.
    pub fn input(name: &str) -> Expr {
        deferred(make(|build| {
            if let Some(&id) = build.by_name.get(name) {
                return Ok(id);
            }
            check_name(name)?;
            let id = build.graph.input(build.inputs.len())?;
            build.inputs.push((name.to_owned(), id));
            build.by_name.insert(name.to_owned(), id);
            Ok(id)
        }))
    }

    /// The result of the operation with this name or alias. A reduction runs over every axis.
    pub fn call(name: &str, operands: &[Expr]) -> Result<Expr> {
        let callee = Callee::built_in(name, std::iter::empty())?;
        make(|build| {
            let operands = build.ids(operands)?;
            let result = callee.call(&mut build.graph, &operands, &[])?;
            build.graph.value(result)
        })
    }

    /// This value as a variable that [`diff`](Self::diff) can differentiate by. Inputs and the
    /// variables of loops are such already.
    pub fn variable(self) -> Expr {
        deferred(make(|build| Ok(build.graph.variable(build.id(self)?))))
    }

    /// The names of the inputs that this value is computed from, other than through a reduction.
    pub fn inputs(self) -> Result<Vec<String>> {
        with_build(|build| {
            let reached = build.graph.inputs_of(build.id(self)?);
            let inputs = build.inputs.iter().filter(|(_, id)| reached.binary_search(id).is_ok());
            Ok(inputs.map(|(name, _)| name.clone()).collect())
        })
    }

    /// Fails if making this value did, or if it cannot be used here.
    pub fn check(self) -> Result<Expr> {
        make(|build| build.id(self))
    }

    fn apply(op: Op, operands: &[Expr]) -> Expr {
        deferred(op.row().call(operands))
    }

    /// A constant of a traced function, which has the type of the first input.
    pub(crate) fn traced_constant(value: f64) -> Expr {
        let constant = Expr::from(value);
        deferred(make(|build| {
            let id = build.id(constant)?;
            build.precision.map_or(Ok(id), |input| build.graph.apply(Op::Like, &[input, id]))
        }))
    }
}

/// A literal. Like one in a formula's text it is weak: `f32` data stays `f32` beside it.
impl<T: Into<Scalar>> From<T> for Expr {
    fn from(value: T) -> Expr {
        let value = value.into();
        deferred(make(|build| build.graph.scalar(value)))
    }
}

impl Operation {
    /// Applies this operation in the function that is being built. A reduction runs over every axis.
    pub fn call(&self, operands: &[Expr]) -> Result<Expr> {
        make(|build| build.graph.call(self.op, &build.ids(operands)?, Over::default()))
    }

    /// Applies this reduction in the function that is being built.
    pub fn reduce(&self, operand: Expr, axes: Axes) -> Result<Expr> {
        if !self.is_reduction() {
            return Err(FormulaError::new(format!("{} is not a reduction", quoted(self.name()))));
        }
        make(|build| build.graph.call(self.op, &[build.id(operand)?], axes.into()))
    }
}
