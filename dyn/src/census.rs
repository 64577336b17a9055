//! What a function is made of, for callers that decide how to run it.

use crate::Function;
use crate::graph::{Edge, Id, Move, Node, Notation};
use crate::operation::Op;

impl Function {
    /// The number of distinct values in its graph: inputs, literals and the results of operations.
    pub fn size(&self) -> usize {
        self.parts().nodes.len()
    }

    /// The most times that any value is computed at one point: 1 without loops, and `usize::MAX` if the
    /// bounds of a loop are not literals.
    ///
    /// ```
    /// # use pointfuse_dyn::Function;
    /// let nested: Function = "for i in 0..3 { for j in 1..5 { x = x*x + i } }; x".parse()?;
    /// assert_eq!(nested.most_repeats(), 12);
    /// # Ok::<(), pointfuse_dyn::FormulaError>(())
    /// ```
    pub fn most_repeats(&self) -> usize {
        let nodes = &self.parts().nodes;
        let mut repeats = foldhash::HashMap::<usize, usize>::default();
        for (index, &node) in nodes.iter().enumerate() {
            let Node::Loop { lo, hi, parent } = node else { continue };
            let Some((lo, hi)) = nodes[lo.index()].as_int().zip(nodes[hi.index()].as_int()) else { return usize::MAX };
            let steps = usize::try_from((hi - lo).max(1)).unwrap_or(usize::MAX);
            repeats.insert(index, parent.header().map_or(1, |outer| repeats[&outer.index()]).saturating_mul(steps));
        }
        repeats.into_values().max().unwrap_or(1)
    }

    /// The positions of the inputs that must each be a single number, because a derivative through a reduction or a
    /// move is taken by them.
    pub fn single_inputs(&self) -> Vec<usize> {
        self.inputs_reaching(|node| {
            if let Node::Apply(Op::ByScalar, [variable, ..]) = node { vec![variable] } else { Vec::new() }
        })
    }

    /// The positions of the inputs that a slice, a shape or a shift is computed from. Those must be plain integers, or
    /// are quicker if they are.
    pub fn shaping_inputs(&self) -> Vec<usize> {
        self.inputs_reaching(|node| match node {
            Node::Notation(Notation::Slice, bounds) => bounds.into(),
            Node::Move(Move::Arange | Move::BinCount, [count, ..]) => vec![count],
            Node::Move(
                Move::Transpose | Move::Reshape | Move::Broadcast | Move::Shift { .. } | Move::Extent | Move::Keys,
                [_, second, _],
            ) => vec![second],
            Node::Loop { lo, hi, .. } if self.has_moves() => vec![lo, hi],
            _ => Vec::new(),
        })
    }

    /// For arguments of one axis, the greatest distance between a result and an element that it depends on. It is 2
    /// for `x - shift(x, 2)`.
    ///
    /// It is known if the function is element-wise, but for shifts by literals that do not wrap. Such a function can
    /// be computed in pieces, each with a margin of so many elements on both sides.
    pub fn margin(&self) -> Option<usize> {
        if self.is_element_wise() {
            return Some(0);
        }
        let (nodes, mut margins) = (&self.parts().nodes, Vec::<usize>::new());
        for &node in nodes {
            let own = match node {
                Node::Move(Move::Shift { axis: -1 | 0, edge }, [_, offset, _]) if edge != Edge::Wrap => {
                    nodes[offset.index()].as_int()?.unsigned_abs().try_into().ok()?
                }
                Node::Move(..) | Node::Reduce { .. } | Node::Loop { .. } | Node::Draw { .. } => return None,
                _ => 0,
            };
            let widest = node.operands().iter().map(|operand| margins[operand.index()]).max().unwrap_or(0);
            margins.push(widest.checked_add(own)?);
        }
        margins.into_iter().max()
    }

    /// The inputs whose values reach, through element-wise work, the operands that `chosen` gives of any node.
    fn inputs_reaching(&self, chosen: impl Fn(Node) -> Vec<Id>) -> Vec<usize> {
        let nodes = &self.parts().nodes;
        let (mut pending, mut seen, mut inputs) =
            (Vec::from_iter(nodes.iter().copied().flat_map(chosen)), vec![false; nodes.len()], Vec::new());
        while let Some(id) = pending.pop() {
            match nodes[id.index()] {
                _ if std::mem::replace(&mut seen[id.index()], true) => {}
                Node::Input(input) => inputs.push(input as usize),
                Node::Reduce { .. } | Node::Move(..) | Node::Notation(Notation::ShapeOf, _) => {}
                node => pending.extend(node.operands()),
            }
        }
        inputs.sort_unstable();
        inputs
    }
}
