//! Notation: tuples, slices, `None` and the like, which stand where a value could but are not values.
//!
//! They are nodes, so a name can hold one and a function can return one. Only moves and options read them.

use super::{Graph, Id, Move, Node, padded};
use crate::error::{FormulaError, Result};
use crate::message::quoted;

/// The kinds of notation, each with its operands.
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

impl Graph {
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
