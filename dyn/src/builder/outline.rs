//! A function's graph as a list of steps, for a front end that must see how the function moves and combines elements.

use super::{Expr, make, with_build};
use crate::Function;
use crate::error::{FormulaError, Result};
use crate::graph::{Axis, Course, Edge, Id, Import, Move, Node, Notation, axes_of_keys, header_of};

/// One value in the [outline](Function::outline) of a function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// What sort of thing it does.
    pub kind: StepKind,
    /// The name of its function in the language, or else one of these:
    ///
    /// - `input`, `literal` or `draw`.
    /// - For the parts of a loop, `for` (the index), `state` (a variable), `while`, and `final` (a variable afterwards).
    /// - A scan is a loop whose upper bound is the step `scan`, and whose condition is made of `truth_like` steps.
    /// - `index` for `x[...]`, and `extent` for `x.shape[axis]`.
    /// - `keys`, whose operands are the keys, the number of groups, and a tuple of axes or `None`. It is the second
    ///   operand of a reduction by groups, and may be given as the option `by` of another.
    /// - For notation, `None`, `...`, `slice`, `shape`, `()`, and `tuple`, which adds an item to a shorter tuple.
    pub name: &'static str,
    /// The steps that it reads. All come before it, except the last of a `state`, which is its next value.
    pub operands: Vec<usize>,
    /// The position of an input, or the value of an integer literal.
    pub number: Option<i128>,
    /// The axes that it works along, unless it has none, or is a reduction over all.
    pub axes: Option<Vec<i32>>,
    /// Whether it is a reduction whose axes stay, with length 1.
    pub keepdims: bool,
    /// The `edge` of a shift or the `side` of a search, if that is a word, or `reverse` for such a scan.
    pub word: Option<&'static str>,
    /// The `for` step of the innermost loop that it changes in.
    pub within: Option<usize>,
}

/// The sorts of [`Step`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepKind {
    /// Each of its elements comes from those at the same position in its operands, if it has any.
    ElementWise,
    /// It combines the elements along some axes, or all of them.
    Reduction,
    /// It is a view, a look-up, a shift or a size.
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
            let ((kind, name), (axes, word)) = (kind_and_name(node), axes_and_word(&parts.nodes, node));
            let keepdims = matches!(node, Node::Reduce { keepdims: true, .. });
            steps.push(Step { kind, name, operands, number, axes, keepdims, word, within });
        }
        (steps, parts.results.iter().map(|result| result.index()).collect())
    }

    /// [`apply`](Self::apply), giving the value of every step of the [outline](Self::outline).
    ///
    /// `replace` is called with the number of each step that is not an input, a `for` or a `while`, and with the
    /// values of all the steps before it. If it gives a value, that stands for the step, or for a `state` its first value.
    pub fn apply_by_steps<E: From<FormulaError>>(
        &self,
        arguments: &[Expr],
        mut replace: impl FnMut(usize, &[Expr]) -> Result<Option<Expr>, E>,
    ) -> Result<Vec<Expr>, E> {
        let (parts, arguments) = (self.parts(), self.nodes_of(arguments)?);
        let mut import = with_build(|build| Ok(Import::new(&mut build.graph, &parts.nodes, &arguments)))?;
        let mut values = Vec::with_capacity(parts.nodes.len());
        for (at, node) in parts.nodes.iter().enumerate() {
            let is_fixed = matches!(node, Node::Input(_) | Node::Loop { .. } | Node::While { .. });
            let replacement = if is_fixed { None } else { replacing(|| replace(at, &values))? };
            values.push(make(|build| {
                match (replacement, *node) {
                    (Some(first), Node::State { header, .. }) => {
                        import.replace(build.graph.state(import[header], first)?)
                    }
                    (Some(value), _) => import.replace(value),
                    (None, _) => import.step(&mut build.graph)?,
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

impl Expr {
    /// What may stand for a `scan` step in [`Function::apply_by_steps`], so that the scan takes another way.
    pub fn scan_step(axis: i8, reverse: bool) -> Result<Expr> {
        make(|build| build.graph.moved(Move::Steps(Course { axis, reverse }), &[]))
    }
}

/// The node that `replace` makes, if any. It may use values that change inside the loops that are being copied.
fn replacing<E: From<FormulaError>>(replace: impl FnOnce() -> Result<Option<Expr>, E>) -> Result<Option<Id>, E> {
    let was_replacing = with_build(|build| Ok(std::mem::replace(&mut build.is_replacing, true)))?;
    let made = replace().and_then(|made| Ok(made.map(|value| with_build(|build| build.id(value))).transpose()?));
    with_build(|build| {
        build.is_replacing = was_replacing;
        Ok(())
    })?;
    made
}

fn kind_and_name(node: Node) -> (StepKind, &'static str) {
    let name = match node {
        Node::Reduce { op, .. } => return (StepKind::Reduction, op.row().name()),
        Node::Move(kind, _) => return (StepKind::Move, name_of_move(kind)),
        Node::Notation(notation, _) => return (StepKind::Notation, name_of_notation(notation)),
        Node::Apply(op, _) => op.row().name(),
        Node::Input(_) => "input",
        Node::Bool(_) | Node::Int { .. } | Node::Float(_) => "literal",
        Node::Draw { .. } => "draw",
        Node::Loop { .. } => "for",
        Node::State { .. } => "state",
        Node::While { .. } => "while",
        Node::Final { .. } => "final",
        Node::Variable(_) | Node::Planned(..) => unreachable!("no function has such a node"),
    };
    (StepKind::ElementWise, name)
}

fn name_of_move(kind: Move) -> &'static str {
    match kind {
        Move::Index => "index",
        Move::Transpose => "transpose",
        Move::Reshape => "reshape",
        Move::Broadcast => "broadcast_to",
        Move::Stack { .. } => "stack",
        Move::Shift { .. } => "shift",
        Move::Take { .. } => "take",
        Move::TakeAlong { .. } => "take_along_axis",
        Move::Search { .. } => "searchsorted",
        Move::Arange => "arange",
        Move::Extent => "extent",
        Move::Size => "size",
        Move::Rank => "ndim",
        Move::Steps(_) => "scan",
        Move::Cumulate { function, .. } => function.name(),
        Move::Keys => "keys",
        Move::BinCount => "bin_count",
        Move::GroupCount => "group_count",
        Move::AlongIndices | Move::Measured => unreachable!("no function has such a node"),
    }
}

fn name_of_notation(notation: Notation) -> &'static str {
    match notation {
        Notation::Nothing => "None",
        Notation::Ellipsis => "...",
        Notation::Slice => "slice",
        Notation::EmptyTuple => "()",
        Notation::Tuple => "tuple",
        Notation::ShapeOf => "shape",
        Notation::Word(word) => word.text(),
    }
}

fn axes_and_word(nodes: &[Node], node: Node) -> (Option<Vec<i32>>, Option<&'static str>) {
    match node {
        Node::Reduce { axis: Axis::By(keys), .. } => (axes_of_keys(nodes, keys), None),
        Node::Reduce { axis, .. } => (axis.listed(), None),
        Node::Move(Move::Stack { axis } | Move::Take { axis } | Move::TakeAlong { axis }, _) => {
            (Some(vec![axis.into()]), None)
        }
        Node::Move(Move::Shift { axis, edge }, _) => {
            let word = Edge::NAMED.into_iter().find(|&(_, named)| named == edge).map(|(word, _)| word.text());
            (Some(vec![axis.into()]), word)
        }
        Node::Move(Move::Steps(course), _) => (Some(vec![course.axis.into()]), course.reverse.then_some("reverse")),
        Node::Move(Move::Cumulate { axis, .. }, _) => (axis.map(|axis| vec![axis.into()]), None),
        Node::Move(Move::Search { after_equal }, _) => (None, Some(if after_equal { "right" } else { "left" })),
        _ => (None, None),
    }
}
