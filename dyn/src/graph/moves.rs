//! Moves. Some of their operands are [notation](super::notation).
//!
//! A *move* computes nothing. It chooses which elements of an array are seen, and where: a slice, a look-up or a
//! shift. The few operations that ask about a shape are among them, since they too need shapes to be known.

use super::{Course, Cumulative, Graph, Id, Node, Notation, Word, items_of};
use crate::error::{FormulaError, Result};

/// The kinds of move, each with its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Move {
    /// An array, and a tuple of what stands between the square brackets.
    Index,
    /// An array, and a tuple of axes or `None`.
    Transpose,
    /// An array, and a tuple of extents or a [`Notation::ShapeOf`].
    Reshape,
    /// The same operands as `Reshape`.
    Broadcast,
    /// A tuple of arrays. `axis` is the new one.
    Stack { axis: i8 },
    /// An array, an offset, and the value outside it or `None`.
    Shift { axis: i8, edge: Edge },
    /// An array, and indices whose axes take the place of `axis`.
    Take { axis: i8 },
    /// An array, and indices of its own rank.
    TakeAlong { axis: i8 },
    /// A sorted array, and the values whose places in it are wanted.
    Search { after_equal: bool },
    /// The integers from 0 up to its operand.
    Arange,
    /// An array, and the number of the axis whose length is wanted.
    Extent,
    /// The number of an array's elements.
    Size,
    /// The number of its axes.
    Rank,
    /// The number of a [scan](super::scans)'s steps. It has no operand.
    Steps(Course),
    /// An array, of which it gives a cumulative function. It is the one move that computes.
    Cumulate { function: Cumulative, axis: Option<i8> },
    /// A look-up, and a value that has the shape of its indices. It gives that value with new axes, so that it lines up
    /// with the look-up's result. Splitting uses it to make `x[i, :]` missing wherever `i` is.
    AlongIndices,
    /// Keys, the number of groups, and a tuple of the axes that are reduced or `None`. Only reductions read it.
    Keys,
    /// One more than the largest of some keys.
    GroupCount,
    /// What a `GroupCount` becomes when missing values are split. Its operands are the largest key, and the keys.
    Measured,
    /// The number of a histogram's bins, given that number or their edges.
    BinCount,
}

/// What a shift finds outside its array. All but the first are modes of `numpy.pad`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Edge {
    Filled,
    Nearest,
    Reflect,
    Symmetric,
    Wrap,
}

impl Edge {
    /// The modes that have a name.
    pub const NAMED: [(Word, Edge); 4] = [
        (Word::Edge, Edge::Nearest),
        (Word::Reflect, Edge::Reflect),
        (Word::Symmetric, Edge::Symmetric),
        (Word::Wrap, Edge::Wrap),
    ];
}

impl Move {
    pub fn arity(self) -> usize {
        match self {
            Move::Steps(_) => 0,
            Move::Cumulate { .. } => 1,
            Move::Stack { .. } | Move::Arange | Move::Size | Move::Rank | Move::GroupCount | Move::BinCount => 1,
            Move::Shift { .. } | Move::Keys => 3,
            _ => 2,
        }
    }

    /// The values whose elements make up its result, given its operands among `nodes`.
    pub fn moved_values(self, [first, _, fill]: [Id; 3], nodes: &[Node]) -> Vec<Id> {
        match self {
            Move::Stack { .. } => items_of(nodes, first).expect("a stack has a tuple"),
            Move::Shift { .. } if !matches!(nodes[fill.index()], Node::Notation(..)) => vec![first, fill],
            Move::Search { .. } | Move::Arange | Move::Extent | Move::Size | Move::Rank | Move::AlongIndices => {
                Vec::new()
            }
            Move::Keys | Move::GroupCount | Move::Measured | Move::BinCount | Move::Steps(_) => Vec::new(),
            _ => vec![first],
        }
    }
}

/// `operands`, and the default for the slots that are left.
pub(crate) fn padded(operands: &[Id]) -> [Id; 3] {
    std::array::from_fn(|slot| operands.get(slot).copied().unwrap_or_default())
}

impl Graph {
    /// Adds a move or some notation, which changes in the innermost loop that any of its operands does.
    pub(super) fn add_structure(&mut self, node: Node) -> Result<Id> {
        self.count_operation()?;
        self.has_notation = true;
        let scope = self.scope_of(&node.operands());
        // Each scan has its own, so that a front end can give each another axis.
        let is_distinct = matches!(node, Node::Move(Move::Steps(_), _));
        Ok(if is_distinct { self.push(node, scope) } else { self.intern(node, scope) })
    }

    /// A move whose operands have the form that [`Move`] gives.
    pub fn moved(&mut self, kind: Move, operands: &[Id]) -> Result<Id> {
        self.add_structure(Node::Move(kind, padded(operands)))
    }

    /// An array of these values, one after another along a new axis.
    pub fn stack(&mut self, items: &[Id], axis: i8) -> Result<Id> {
        if items.is_empty() {
            return Err(FormulaError::new("a list needs at least one item"));
        }
        items.iter().try_for_each(|&item| self.value(item).map(drop))?;
        let items = self.tuple(items)?;
        self.moved(Move::Stack { axis }, &[items])
    }

    /// `array[indices]`. Of a tuple or a shape, it is one item.
    pub fn index(&mut self, array: Id, indices: &[Id]) -> Result<Id> {
        if let &[only] = indices {
            if let Node::Notation(Notation::ShapeOf, [of, ..]) = self[array] {
                return self.moved(Move::Extent, &[of, self.value(only)?]);
            }
            if let Some(items) = self.tuple_items(only)? {
                return self.index_array(array, &items);
            }
            if let (Some(items), Some(position)) = (self.tuple_items(array)?, self[only].as_int()) {
                let position = usize::try_from(if position < 0 { position + items.len() as i128 } else { position });
                let item = position.ok().and_then(|position| items.get(position));
                return item.copied().ok_or_else(|| FormulaError::new("the tuple has no such item"));
            }
        }
        self.index_array(array, indices)
    }

    fn index_array(&mut self, array: Id, indices: &[Id]) -> Result<Id> {
        let mut ellipses = 0;
        for &index in indices {
            match self[index] {
                Node::Notation(Notation::Ellipsis, _) => ellipses += 1,
                Node::Notation(Notation::Slice, parts) => {
                    for part in parts.into_iter().filter(|&part| !self.is_nothing(part)) {
                        self.value(part)?;
                    }
                }
                Node::Notation(Notation::Nothing, _) => {}
                _ => _ = self.value(index)?,
            }
        }
        if ellipses > 1 {
            return Err(FormulaError::new("an index can have only one `...`"));
        }
        let indices = self.tuple(indices)?;
        self.moved(Move::Index, &[self.value(array)?, indices])
    }
}
