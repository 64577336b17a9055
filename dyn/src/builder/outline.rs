//! A function's graph as a list of steps, for a front end that must see how the function moves and combines elements.

use super::{Expr, make, with_build};
use crate::Function;
use crate::error::{FormulaError, Result};
use crate::graph::{Axes, Axis, Id, Import, Node, header_of};

/// One value in the [outline](Function::outline) of a function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// What sort of thing it does.
    pub kind: StepKind,
    /// The name of its operation, as the language has it. The other names are `input`, `literal`, `draw`, and for the
    /// parts of a loop `for` (the index), `state` (a variable), `while` and `final` (a variable afterwards).
    pub name: &'static str,
    /// The steps that it reads. All come before it, except the last of a `state`, which is its next value.
    pub operands: Vec<usize>,
    /// The position of an input, or the value of an integer literal.
    pub number: Option<i128>,
    /// The axis that it works along, if it has one.
    pub axes: Axes,
    /// The `for` step of the innermost loop that it changes in.
    pub within: Option<usize>,
}

/// The sorts of [`Step`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StepKind {
    /// Each of its elements comes from those at the same position in its operands, if it has any.
    ElementWise,
    /// It combines the elements along an axis, or all of them.
    Reduction,
    /// It is a view, a look-up, a shift or a size, or a reduction over a tuple of axes.
    Move,
    /// It is a part of an index or of an option, and has no value.
    Notation,
}

impl Function {
    /// Its steps in order, and the step that gives each output.
    ///
    /// ```
    /// # use pointfuse_dyn::Function;
    /// let (steps, outputs) = "sum(2*x)".parse::<Function>()?.outline();
    /// let total = &steps[outputs[0]];
    /// assert_eq!((total.name, steps[total.operands[0]].name), ("sum", "multiply"));
    /// # Ok::<(), pointfuse_dyn::FormulaError>(())
    /// ```
    pub fn outline(&self) -> (Vec<Step>, Vec<usize>) {
        let parts = self.parts();
        let mut steps: Vec<Step> = Vec::with_capacity(parts.nodes.len());
        for (at, &node) in parts.nodes.iter().enumerate() {
            let operands: Vec<usize> = node.operands().into_iter().map(Id::index).collect();
            let within = match node {
                Node::Loop { .. } => Some(at),
                Node::Final { test, .. } => {
                    let header = &steps[header_of(&parts.nodes, test).index()];
                    header.operands.iter().filter_map(|&outer| steps[outer].within).max()
                }
                _ => operands.iter().filter_map(|&operand| steps.get(operand)?.within).max(),
            };
            let number = if let Node::Input(position) = node { Some(position.into()) } else { node.as_int() };
            let (kind, name, axes) = described(node);
            steps.push(Step { kind, name, operands, number, axes, within });
        }
        (steps, parts.results.iter().map(|result| result.index()).collect())
    }

    /// [`apply`](Self::apply), giving the value of every step of the [outline](Self::outline).
    ///
    /// `replace` is called with the number of each step that is neither an input nor a part of a loop, and with the
    /// values of all the steps before it. If it gives a value, that stands for the step.
    pub fn apply_by_steps<E: From<FormulaError>>(
        &self,
        arguments: &[Expr],
        mut replace: impl FnMut(usize, &[Expr]) -> Result<Option<Expr>, E>,
    ) -> Result<Vec<Expr>, E> {
        let parts = self.parts();
        if arguments.len() != parts.inputs.len() {
            return Err(parts.wrong_count(arguments.len()).into());
        }
        let arguments = with_build(|build| build.ids(arguments))?;
        let mut import = with_build(|build| Ok(Import::new(&mut build.graph, &parts.nodes, &arguments)))?;
        let mut values = Vec::with_capacity(parts.nodes.len());
        for (at, node) in parts.nodes.iter().enumerate() {
            let is_fixed = matches!(node, Node::Input(_) | Node::Loop { .. } | Node::State { .. } | Node::While { .. });
            let replacement = if is_fixed { None } else { replace(at, &values)? };
            values.push(make(|build| {
                match replacement {
                    Some(value) => import.replace(build.id(value)?),
                    None => import.step(&mut build.graph)?,
                }
                Ok(import[Id(at as u32)])
            })?);
        }
        with_build(|build| {
            import.link(&mut build.graph);
            Ok(())
        })?;
        Ok(values)
    }
}

fn described(node: Node) -> (StepKind, &'static str, Axes) {
    let name = match node {
        Node::Reduce { op, axis, keepdims, .. } => {
            let kind = if let Axis::Several(_) = axis { StepKind::Move } else { StepKind::Reduction };
            return (
                kind,
                op.row().name(),
                Axes { axis: if let Axis::One(axis) = axis { Some(axis) } else { None }, keepdims },
            );
        }
        Node::Move(..) => return (StepKind::Move, "move", Axes::default()),
        Node::Notation(..) => return (StepKind::Notation, "notation", Axes::default()),
        Node::Apply(op, _) => op.row().name(),
        Node::Input(_) => "input",
        Node::Draw { .. } => "draw",
        Node::Loop { .. } => "for",
        Node::State { .. } => "state",
        Node::While { .. } => "while",
        Node::Final { .. } => "final",
        _ => "literal",
    };
    (StepKind::ElementWise, name, Axes::default())
}
