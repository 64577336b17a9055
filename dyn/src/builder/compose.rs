//! Loops, and functions applied to graph values.

use super::{Expr, deferred, make, with_build};
use crate::error::{FormulaError, Result};
use crate::graph::{Axes, Axis, Course, Id, Import, Node, Over};
use crate::message::counted;
use crate::operation::Op;
use crate::{Function, Operation};

impl Expr {
    /// The loop `for index in lo..hi while condition { variables = step }`.
    ///
    /// `first` is an array or a vector of the variables' first values, and both closures get the
    /// index and the variables. Gives the first index not run and the variables' last values.
    /// To [`diff`](Self::diff), the variables are independent of each other.
    ///
    /// ```
    /// # use pointfuse_dyn::{Expr, Function};
    /// let built = Function::build(|| {
    ///     let (c, limit) = (Expr::input("c"), Expr::input("limit"));
    ///     let (n, _) = Expr::for_loop(0, limit, [0.into()], |_, [z]| z.abs2().le(4), |_, [z]| [z * z + c]);
    ///     ("n", n)
    /// })?;
    /// assert_eq!(built, "input c, limit; z = 0; for n in 0..limit while abs2(z) <= 4 { z = z*z + c }; n".parse()?);
    /// # Ok::<(), pointfuse_dyn::FormulaError>(())
    /// ```
    pub fn for_loop<S: AsMut<[Expr]> + Clone>(
        lo: impl Into<Expr>,
        hi: impl Into<Expr>,
        first: S,
        condition: impl FnOnce(Expr, S) -> Expr,
        step: impl FnOnce(Expr, S) -> S,
    ) -> (Expr, S) {
        let (lo, hi) = (lo.into(), hi.into());
        let index = deferred(make(|build| build.graph.begin_loop(build.id(lo)?, build.id(hi)?)));
        index.close_loop(first, |variables| (condition(index, variables.clone()), step(index, variables)))
    }

    /// The block `scan(axis, reverse) { variables = step }`.
    ///
    /// `first` is an array or a vector of the variables' first values. In `step`, any other array stands for its
    /// element at that step. Gives the array of each variable's values after each step.
    ///
    /// ```
    /// # use pointfuse_dyn::{Expr, Function};
    /// let built = Function::build(|| {
    ///     let x = Expr::input("x");
    ///     let [level] = Expr::scan(-1, false, [0.into()], |[level]| [0.9 * level + 0.1 * x]);
    ///     ("level", level)
    /// })?;
    /// assert_eq!(built, "level = 0; scan { level = 0.9*level + 0.1*x }; level".parse()?);
    /// # Ok::<(), pointfuse_dyn::FormulaError>(())
    /// ```
    pub fn scan<S: AsMut<[Expr]> + Clone>(axis: i8, reverse: bool, first: S, step: impl FnOnce(S) -> S) -> S {
        let header = deferred(make(|build| build.graph.begin_scan(Course { axis, reverse })));
        let condition_and_step = |variables| {
            let mut next = step(variables);
            (deferred(make(|build| build.graph.needing(&build.ids(next.as_mut())?))), next)
        };
        header.close_loop(first, condition_and_step).1
    }

    /// Gives the open loop that has this header its variables, and ends it. `body` gets the variables, and gives the
    /// loop's condition and their next values.
    fn close_loop<S: AsMut<[Expr]> + Clone>(self, mut variables: S, body: impl FnOnce(S) -> (Expr, S)) -> (Expr, S) {
        let index = self;
        for variable in variables.as_mut() {
            *variable = deferred(make(|build| {
                let first = build.graph.variable(build.id(*variable)?);
                build.graph.state(build.id(index)?, first)
            }));
        }
        let (condition, mut next) = body(variables.clone());
        let (states, next) = (variables.as_mut(), next.as_mut());
        let test = deferred(make(|build| {
            if states.len() != next.len() {
                let message =
                    format!("a loop has {}, but its step gives {}", counted(states.len(), "variable"), next.len());
                return Err(FormulaError::new(message));
            }
            for (&state, &next) in states.iter().zip(&*next) {
                let next = build.graph.variable(build.id(next)?);
                build.graph.set_next(build.id(state)?, next);
            }
            build.id(index)?;
            build.graph.end_loop(build.id(condition)?)
        }));
        let last = |variable: Expr| match test.build {
            0 => test,
            _ => deferred(make(|build| Ok(build.graph.last(test.id, variable.id)))),
        };
        states.iter_mut().for_each(|state| *state = last(*state));
        (last(index), variables)
    }
}

impl Function {
    /// The outputs of this function for these arguments, in the function that is being built.
    pub fn apply(&self, arguments: &[Expr]) -> Result<Vec<Expr>> {
        self.apply_reducing(arguments, |op, operand, over| {
            make(|build| build.graph.call(op, &[build.id(operand)?], over))
        })
    }

    /// [`apply`](Self::apply), with each reduction replaced by what `reduce` makes of its operation,
    /// operand and axes. Reductions come in the same order at every call, each after those it needs.
    /// One over a tuple of axes is refused.
    pub fn apply_with<E: From<FormulaError>>(
        &self,
        arguments: &[Expr],
        mut reduce: impl FnMut(&'static Operation, Expr, Axes) -> Result<Expr, E>,
    ) -> Result<Vec<Expr>, E> {
        self.apply_reducing(arguments, |op, operand, Over { axis, keepdims }| match axis {
            Axis::All => reduce(op.row(), operand, Axes { axis: None, keepdims }),
            Axis::One(axis) => reduce(op.row(), operand, Axes { axis: Some(axis), keepdims }),
            Axis::By(_) => Err(FormulaError::new("a reduction by groups cannot be taken apart").into()),
            Axis::Several(_) => Err(FormulaError::new("a reduction over a tuple of axes cannot be taken apart")
                .with_hint("reduce one axis at a time")
                .into()),
        })
    }

    /// The node of each argument, of which there must be one for each input.
    pub(super) fn nodes_of(&self, arguments: &[Expr]) -> Result<smallvec::SmallVec<[Id; 4]>> {
        if arguments.len() != self.inputs().len() {
            return Err(self.parts().wrong_count(arguments.len()));
        }
        with_build(|build| build.ids(arguments))
    }

    fn apply_reducing<E: From<FormulaError>>(
        &self,
        arguments: &[Expr],
        mut reduce: impl FnMut(Op, Expr, Over) -> Result<Expr, E>,
    ) -> Result<Vec<Expr>, E> {
        let (parts, arguments) = (self.parts(), self.nodes_of(arguments)?);
        let mut import = with_build(|build| Ok(Import::new(&mut build.graph, &parts.nodes, &arguments)))?;
        for &node in &parts.nodes {
            if let Node::Reduce { op, operand, axis, keepdims } = node {
                let over = Over { axis: axis.map(|keys| import[keys]), keepdims };
                let replacement = reduce(op, make(|_| Ok(import[operand]))?, over)?;
                import.replace(with_build(|build| build.id(replacement))?);
            } else {
                with_build(|build| import.step(&mut build.graph))?;
            }
        }
        Ok(with_build(|build| {
            import.link(&mut build.graph);
            Ok(parts.results.iter().map(|&result| build.expr(import[result])).collect())
        })?)
    }
}
