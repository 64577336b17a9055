//! Rewrites a function of columns so that it can be run on one piece of them after another.
//!
//! All that looks back along a column is first written as a scan. Then each variable of a scan is *carried*: its last
//! value in one piece is an output, which the caller gives back as an argument for the next.

use super::import::begin_copy;
use super::template::template;
use super::{Cumulative, Edge, Graph, Id, Import, Move, Node, Notation, is_scan, items_of, settle};
use crate::error::Result;
use crate::function::Parts;
use crate::operation::Op;
use crate::plan::{ArgType, CUMULATIVE_BLOCK, CUMULATIVE_LEVELS, Signature};
use crate::types::{self, Strength, Type};
use crate::{DType, Function};

/// The furthest shift that is carried. It takes a variable for each place.
const FURTHEST_SHIFT: i128 = 64;

/// What a move does to a column, if it can be done in pieces.
enum Piecewise {
    /// `ravel`, which leaves a column as it is.
    Nothing,
    /// The steps of a scan that runs forwards.
    Steps,
    /// `x[0]`, which is carried from the first piece to all the others.
    FirstElement,
    Cumulate(Cumulative),
    /// A shift that looks back.
    Delay {
        places: i128,
        fill: Option<Id>,
    },
}

fn piecewise(nodes: &[Node], kind: Move, [_, second, fill]: [Id; 3]) -> Option<Piecewise> {
    let integers = || -> Option<Vec<i128>> {
        let is_item = |item: &Id| !matches!(nodes[item.index()], Node::Notation(Notation::Ellipsis, _));
        items_of(nodes, second)?.into_iter().filter(is_item).map(|item| nodes[item.index()].as_int()).collect()
    };
    Some(match kind {
        Move::Steps(course) if !course.reverse && matches!(course.axis, -1 | 0) => Piecewise::Steps,
        Move::Cumulate { function, axis: None | Some(-1 | 0) } => Piecewise::Cumulate(function),
        Move::Reshape if integers()? == [-1] => Piecewise::Nothing,
        Move::Index if integers()? == [0] => Piecewise::FirstElement,
        Move::Shift { axis: -1 | 0, edge: Edge::Filled } => Piecewise::Delay {
            places: nodes[second.index()].as_int().filter(|places| (1..=FURTHEST_SHIFT).contains(places))?,
            fill: (!matches!(nodes[fill.index()], Node::Notation(..))).then_some(fill),
        },
        _ => return None,
    })
}

impl Function {
    /// Whether it has a scan or a cumulative function, and [`in_pieces`](Self::in_pieces) can rewrite it. The inputs for
    /// which `is_column` holds have one axis, and the others are single numbers.
    ///
    /// Its scans must run forwards, outside any loop. Besides those it may have only element-wise work, short shifts
    /// that look back, and `x[0]`.
    pub fn scans_in_pieces(&self, is_column: impl Fn(usize) -> bool) -> bool {
        let Parts { nodes, results, .. } = self.parts();
        let has_scan = nodes.iter().any(|node| matches!(node, Node::Move(Move::Steps(_) | Move::Cumulate { .. }, _)));
        has_scan && self.columns(is_column).is_ok_and(|are_columns| results.iter().any(|id| are_columns[id.index()]))
    }

    /// For each node, whether it is a column. It is an error if one of them cannot be computed in pieces.
    pub(super) fn columns(&self, is_column: impl Fn(usize) -> bool) -> Result<Vec<bool>> {
        let (parts, nodes) = (self.parts(), &self.parts().nodes[..]);
        let mut are_columns = vec![false; nodes.len()];
        settle(parts, |id| {
            let new = match nodes[id.index()] {
                Node::Input(position) => is_column(position as usize),
                Node::Draw { .. } => true,
                Node::Move(Move::Index, _) => false,
                node => node.operands().iter().any(|operand| are_columns[operand.index()]),
            };
            Ok(std::mem::replace(&mut are_columns[id.index()], new) != new)
        })?;
        let (mut open_loops, is_column) = (Vec::new(), |id: Id| are_columns[id.index()]);
        for (id, &node) in (0..).map(Id).zip(nodes) {
            let is_allowed = match node {
                Node::Loop { .. } => {
                    open_loops.push(id);
                    !is_scan(nodes, id) || open_loops.len() == 1
                }
                Node::State { header, first, .. } => !is_scan(nodes, header) || !is_column(first),
                Node::Final { test, .. } => {
                    open_loops.pop_if(|header| *header == super::header_of(nodes, test));
                    true
                }
                Node::Move(kind, operands) => match piecewise(nodes, kind, operands) {
                    Some(Piecewise::Steps) => true,
                    Some(Piecewise::Delay { fill: Some(fill), .. }) if is_column(fill) => false,
                    Some(_) => open_loops.is_empty() && is_column(operands[0]),
                    None => false,
                },
                _ => !matches!(node, Node::Reduce { .. }),
            };
            if !is_allowed {
                let hint = format!(
                    "only element-wise work, forward scans that start from single numbers, cumulative functions, \
                     `x[0]` and shifts by 1 to {FURTHEST_SHIFT} places can"
                );
                let error = crate::FormulaError::new("this cannot be computed a few elements at a time");
                return Err(error.with_hint(hint).at(parts.spans[id.index()]));
            }
        }
        Ok(are_columns)
    }

    /// For arguments of these types, the function that gives the same results a piece at a time. It must be one that
    /// [`scans_in_pieces`](Self::scans_in_pieces), and no piece may be empty.
    ///
    /// Its inputs are those of this function, then whether the piece is the first, and then the *carried* values, as
    /// plain numbers. Its outputs are those of this function, and then the carried values for the next piece. The first
    /// piece ignores those that it is given. It is only for running, and does not print as text that parses.
    pub fn in_pieces(&self, args: &[ArgType], is_column: impl Fn(usize) -> bool) -> Result<Function> {
        if !self.scans_in_pieces(is_column) {
            return Err(crate::FormulaError::new("the function cannot be run in pieces"));
        }
        let signature = Signature { args: args.into(), ..Signature::default() };
        let scans = self.with_plain_parts(&signature, |parts| with_only_scans(parts, args))?;
        with_carries(scans.parts(), args, &self.output_types(args)?)
    }
}

/// The same function, with a scan for each shift and each cumulative function.
pub(super) fn with_only_scans(parts: &Parts, args: &[ArgType]) -> Result<Function> {
    let (types, (mut graph, inputs)) = (types::infer(parts, args)?, begin_copy(parts)?);
    let mut import = Import::new(&mut graph, &parts.nodes, &inputs);
    for ((&node, &span), ty) in parts.nodes.iter().zip(&parts.spans).zip(&types) {
        graph.span = span;
        let Node::Move(kind, operands @ [x, ..]) = node else {
            import.step(&mut graph)?;
            continue;
        };
        match piecewise(&parts.nodes, kind, operands) {
            Some(Piecewise::Nothing) => import.replace(import[x]),
            Some(Piecewise::Cumulate(function)) => {
                let running = graph.one_by_one(function, import[x], ty)?;
                import.replace(graph.keeping_half(running, ty)?);
            }
            Some(Piecewise::Delay { places, fill }) => {
                let fill = fill.map_or_else(|| graph.literal(Node::float(f64::NAN)), |fill| import[fill]);
                let delay = template!("input x, last; scan { delayed = last; last = x }; delayed");
                let delayed = (0..places).try_fold(import[x], |x, _| graph.fill(delay, &[x, fill]))?;
                import.replace(graph.keeping_half(delayed, ty)?);
            }
            _ => import.step(&mut graph)?,
        }
    }
    import.link(&mut graph);
    graph.finish(import.interface(parts))
}

/// The same function, with the further inputs and outputs that [`Function::in_pieces`] describes. Its own
/// outputs are `stored` in these types.
fn with_carries(parts: &Parts, args: &[ArgType], stored: &[DType]) -> Result<Function> {
    let (nodes, types, (mut graph, inputs)) = (&parts.nodes[..], types::infer(parts, args)?, begin_copy(parts)?);
    let (is_first, mut carried) = (graph.input(inputs.len())?, Vec::new());
    // Gives the value to use for one that is `fresh` in the first piece. Its output comes from the node `id`.
    let mut carry = |graph: &mut Graph, id: Id, fresh: Id| {
        let given = graph.input(inputs.len() + 1 + carried.len())?;
        carried.push((given, id));
        let given = graph.in_type_of(given, &types[id.index()])?;
        graph.apply(Op::Where, &[is_first, fresh, given])
    };
    let mut import = Import::new(&mut graph, nodes, &inputs);
    let mut tests = foldhash::HashMap::default();
    for ((id, &node), &span) in (0..).map(Id).zip(nodes).zip(&parts.spans) {
        graph.span = span;
        match node {
            Node::State { header, first, .. } if is_scan(nodes, header) => {
                let first = carry(&mut graph, id, import[first])?;
                import.replace(graph.state(import[header], first)?);
            }
            Node::Move(kind @ Move::Index, [x, index, _]) => {
                let fresh = graph.moved(kind, &[import[x], import[index]])?;
                import.replace(carry(&mut graph, id, fresh)?);
            }
            _ => import.step(&mut graph)?,
        }
        if let Node::While { header, .. } = node {
            tests.insert(header, import[id]);
        }
    }
    import.link(&mut graph);

    let mut interface = import.interface(parts);
    // What is carried is an `f32`, beside which a result would no longer be a half.
    for ((_, result), &half) in interface.outputs.iter_mut().zip(stored).filter(|(_, dtype)| dtype.is_half()) {
        *result = graph.apply(Op::cast_to(half), &[*result])?;
    }
    // No name that a user can write has a zero byte.
    interface.inputs.push(("\0first".into(), is_first));
    for (number, (given, id)) in carried.into_iter().enumerate() {
        let mut last = import[id];
        if let Node::State { header, .. } = nodes[id.index()] {
            let (values, end) = (graph.last(tests[&header], last), graph.literal(Node::int(-1)));
            last = graph.index(values, &[end])?;
        }
        if types[id.index()].dtype == DType::F32 {
            last = graph.apply(Op::F32, &[last])?;
        }
        interface.inputs.push((format!("\0carried {number}"), given));
        interface.outputs.push((Some(format!("\0carried {number}")), last));
    }
    graph.finish(interface)
}

impl Graph {
    /// A plain number in the type `ty`. If that is weak, the number is so already.
    fn in_type_of(&mut self, number: Id, ty: &Type) -> Result<Id> {
        if ty.strength == Strength::Strong { self.apply(Op::cast_to(ty.unrounded()), &[number]) } else { Ok(number) }
    }

    /// Takes a `value` that replaces one of the type `ty`. If that was an element of an `f16` or a `bf16`, it casts
    /// `value` to the same, so that the outputs keep their types.
    pub(super) fn keeping_half(&mut self, value: Id, ty: &Type) -> Result<Id> {
        if ty.unrounded().is_half() { self.in_type_of(value, ty) } else { Ok(value) }
    }

    /// A cumulative function of the column `x`, whose result has the type `ty`, as a scan that gives the same bits.
    fn one_by_one(&mut self, function: Cumulative, x: Id, ty: &Type) -> Result<Id> {
        const { assert!(CUMULATIVE_LEVELS == 3, "the formula below has a variable for each level") };
        let identity = self.literal(function.identity(ty.dtype));
        let none = self.in_type_of(identity, ty)?;
        if !function.rounds_in_blocks(ty.dtype) {
            return self.as_scan(function, x, -1, none);
        }
        let block = self.literal(Node::int(CUMULATIVE_BLOCK as i128));
        let sums_in_blocks = template!(
            "input x, none, block; at = 0; own = none; near = none; far = none
            scan {
                near, own = where(at % block == 0, near + own, near), where(at % block == 0, none, own)
                is_far = at % (block * block) == 0
                far, near = where(is_far, far + near, far), where(is_far, none, near)
                at += 1; own = own + x; total = far + (near + own)
            }
            total"
        );
        self.fill(sums_in_blocks, &[x, none, block])
    }
}
