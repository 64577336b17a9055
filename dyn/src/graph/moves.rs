//! Moves, and the notation that their operands are written in.
//!
//! A *move* computes nothing. It chooses which elements of an array are seen, and where: a slice, a look-up or a
//! shift. The few operations that ask about a shape are among them, since they too need shapes to be known.

use super::{Course, Cumulative, Graph, Id, Node};
use crate::error::{FormulaError, Result};
use crate::message::quoted;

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
    /// An array. It is the one move that computes, and is among them since it too keeps a place for each element.
    Cumulate { function: Cumulative, axis: Option<i8> },
    /// A look-up, and a value that broadcasts with its indices. It gives that value with the axes of the look-up's
    /// result. Only the splitting of missing values makes it.
    AlongIndices,
    /// Keys, the number of groups, and a tuple of the axes that are reduced or `None`. Only reductions read it.
    Keys,
    /// One more than the largest of some keys.
    GroupCount,
    /// What splitting makes of that: the largest key, and the keys.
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

/// Something that stands where a value could, but is not one. Only moves and options read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Notation {
    /// `None`: a new axis, or a part that is left out.
    Nothing,
    Ellipsis,
    /// A start, a stop and a step.
    Slice,
    EmptyTuple,
    /// A shorter tuple, and one more item.
    Tuple,
    /// The shape of its operand.
    ShapeOf,
    Word(Word),
}

impl Notation {
    pub fn arity(self) -> usize {
        match self {
            Notation::Slice => 3,
            Notation::Tuple => 2,
            Notation::ShapeOf => 1,
            _ => 0,
        }
    }

    /// The error for finding it where a value is needed.
    pub(crate) fn misplaced(self) -> FormulaError {
        match self {
            Notation::Tuple | Notation::EmptyTuple => FormulaError::new("a tuple is not a value")
                .with_hint("give each of its items a name; for an array, write square brackets"),
            Notation::ShapeOf => {
                FormulaError::new("a shape is not a value").with_hint("take one extent of it, as in `x.shape[0]`")
            }
            Notation::Word(word) => FormulaError::new(format!("\"{}\" is not a value here", word.text())),
            _ => FormulaError::new("`None`, `...` and slices are not values").with_hint("they go in `x[...]`"),
        }
    }
}

/// The value of an option that is written in quotes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Word {
    Edge,
    Reflect,
    Symmetric,
    Wrap,
    Clip,
    Raise,
    Left,
    Right,
}

impl Word {
    const ALL: [Word; 8] =
        [Word::Edge, Word::Reflect, Word::Symmetric, Word::Wrap, Word::Clip, Word::Raise, Word::Left, Word::Right];

    pub fn text(self) -> &'static str {
        ["edge", "reflect", "symmetric", "wrap", "clip", "raise", "left", "right"][self as usize]
    }

    pub fn named(text: &str) -> Result<Word> {
        Word::ALL.into_iter().find(|word| word.text() == text).ok_or_else(|| {
            FormulaError::new(format!("no option takes the word {}", quoted(text)))
                .with_hint("there is no other text in a formula; a name with spaces goes in backticks")
                .suggest(text, Word::ALL.into_iter().map(Word::text))
        })
    }
}

/// The items of a tuple, in order, if the node is one.
pub(crate) fn items_of(nodes: &[Node], mut id: Id) -> Option<Vec<Id>> {
    let mut items = Vec::new();
    while let Node::Notation(Notation::Tuple, [shorter, item, _]) = nodes[id.index()] {
        items.push(item);
        id = shorter;
    }
    items.reverse();
    matches!(nodes[id.index()], Node::Notation(Notation::EmptyTuple, _)).then_some(items)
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

    pub fn notation(&mut self, notation: Notation, operands: &[Id]) -> Result<Id> {
        self.add_structure(Node::Notation(notation, padded(operands)))
    }

    pub fn nothing(&mut self) -> Result<Id> {
        self.notation(Notation::Nothing, &[])
    }

    pub fn is_nothing(&self, id: Id) -> bool {
        matches!(self[id], Node::Notation(Notation::Nothing, _))
    }

    pub fn tuple(&mut self, items: &[Id]) -> Result<Id> {
        let empty = self.notation(Notation::EmptyTuple, &[])?;
        items.iter().try_fold(empty, |shorter, &item| self.notation(Notation::Tuple, &[shorter, item]))
    }

    /// The items of a tuple, if the node is one.
    pub fn tuple_items(&mut self, id: Id) -> Result<Option<Vec<Id>>> {
        let items = items_of(&self.nodes, id);
        self.count_steps(items.as_ref().map_or(0, Vec::len))?;
        Ok(items)
    }

    /// The same, for a list in square brackets too.
    pub fn listed_items(&mut self, id: Id) -> Result<Option<Vec<Id>>> {
        match self[id] {
            Node::Move(Move::Stack { axis: 0 }, [items, ..]) => self.tuple_items(items),
            _ => self.tuple_items(id),
        }
    }

    /// Refuses notation.
    pub fn value(&self, id: Id) -> Result<Id> {
        if let Node::Notation(notation, _) = self[id] { Err(notation.misplaced()) } else { Ok(id) }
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

    /// The `count` values that `a, b = value` assigns.
    pub fn unpack(&mut self, value: Id, count: usize) -> Result<Vec<Id>> {
        if let Node::Notation(Notation::ShapeOf, _) = self[value] {
            let extent = |axis: usize| {
                let axis = self.literal(Node::int(axis as i128));
                self.index(value, &[axis])
            };
            return (0..count).map(extent).collect();
        }
        let items = self.listed_items(value)?.unwrap_or_else(|| vec![value]);
        if items.len() == count { Ok(items) } else { Err(crate::syntax::unequal_sides(count, items.len())) }
    }

    /// Refuses notation that an operation, a loop or an output takes for a value. Moves check their own operands.
    pub(super) fn check_notation(&self, outputs: impl Iterator<Item = Id>) -> Result<()> {
        for (node, &span) in self.nodes.iter().zip(&self.spans) {
            if !matches!(node, Node::Move(..) | Node::Notation(..)) {
                for operand in node.operands() {
                    self.value(operand).map_err(|error| error.at(span))?;
                }
            }
        }
        outputs
            .into_iter()
            .try_for_each(|id| self.value(id).map(drop).map_err(|error| error.at(self.spans[id.index()])))
    }
}
