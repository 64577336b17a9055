//! A parsed formula: flat postfix code, so that nothing recurses on its depth.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::error::Span;
use crate::graph::{Course, Node, Notation};
use crate::operation::Op;

/// The position of a name in [`Code::names`].
pub(super) type Symbol = u32;

/// One step of a machine with a stack of values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    /// Pushes the literal at this position in [`Code::literals`].
    Literal(u32),
    Read {
        symbol: Symbol,
        quoted: bool,
    },
    Assign(Symbol),
    Apply(Op),
    /// A comparison that leaves its right operand on the stack, for the next link of a chain.
    Link(Op),
    /// The call at this position in [`Code::calls`].
    Call(u32),
    /// Pops as many operands as the notation has.
    Notation(Notation),
    /// Pops so many items, and pushes a tuple of them.
    Tuple(u32),
    /// The same for an array of them.
    List(u32),
    /// Pops so many indices and the array under them.
    Index(u32),
    /// Pops a tuple, and pushes its items, of which there must be so many.
    Unpack(u32),
    /// Pops the bounds and opens the loop at this position in [`Code::loops`].
    Loop(u32),
    /// Pops the condition of the innermost loop.
    While,
    /// Opens the loop at this position in [`Code::loops`] as a scan.
    Scan(u32, Course),
    /// Pops so many values, which the steps of the innermost scan need.
    Needs(u32),
    EndLoop,
    /// Skips the body of a function.
    Jump(u32),
    Return,
}

/// What stands before a function's name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Module {
    NumPy,
    Math,
}

impl Module {
    pub fn named(name: &str) -> Option<Module> {
        match name {
            "np" | "numpy" => Some(Module::NumPy),
            "math" => Some(Module::Math),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Call {
    pub name: Symbol,
    pub module: Option<Module>,
    /// The number of positional arguments.
    pub count: u32,
    /// Whether the last of them is a bare name.
    pub ends_in_name: bool,
    /// How many options follow those, and where their names begin in [`Code::options`].
    pub options: u32,
    pub first_option: u32,
}

impl Call {
    pub fn new(name: Symbol, module: Option<Module>, count: u32) -> Call {
        Call { name, module, count, ends_in_name: false, options: 0, first_option: 0 }
    }
}

pub(super) struct Loop {
    /// A scan has none.
    pub index: Option<Symbol>,
    /// The steps of its condition and body.
    pub steps: Range<u32>,
}

pub(super) struct Definition {
    pub parameters: Vec<Symbol>,
    /// The first step of its body.
    pub start: u32,
}

pub(super) struct Name<'a> {
    pub text: Cow<'a, str>,
    /// The position in [`Code::definitions`] of the function with this name.
    pub definition: Option<u32>,
    /// Whether some `diff` differentiates by this name.
    pub is_differentiated: bool,
}

#[derive(Default)]
pub(super) struct Code<'a> {
    pub steps: Vec<(Step, Span)>,
    /// How many of the steps are operations or calls.
    pub operations: usize,
    pub literals: Vec<Node>,
    pub calls: Vec<Call>,
    /// The names of the options of all the calls.
    options: Vec<Symbol>,
    pub loops: Vec<Loop>,
    pub definitions: Vec<Definition>,
    pub names: Vec<Name<'a>>,
    /// Each assignment inside a loop, as its name and its step, in that order.
    pub loop_assignments: Vec<(Symbol, u32)>,
    /// The names in the `input` statement, if there is one.
    pub declared: Option<Vec<(Symbol, Span)>>,
    /// For each value that the code leaves on the stack, the variable that it is.
    pub outputs: Vec<Option<Symbol>>,
    symbols: HashTable<(u64, Symbol)>,
    hasher: RandomState,
}

impl<'a> Code<'a> {
    /// Empty code with room for what a text of this length usually needs.
    pub fn for_text(bytes: usize) -> Self {
        let expected = |bytes_each: usize, least: usize| least + (bytes / bytes_each).min(1 << 16);
        Code {
            steps: Vec::with_capacity(expected(4, 64)),
            literals: Vec::with_capacity(expected(64, 16)),
            names: Vec::with_capacity(expected(18, 12)),
            symbols: HashTable::with_capacity(expected(18, 12)),
            ..Code::default()
        }
    }

    /// The position of the next step.
    #[inline]
    pub fn here(&self) -> u32 {
        self.steps.len() as u32
    }

    #[inline]
    pub fn push(&mut self, step: Step, span: Span) {
        self.operations += usize::from(matches!(step, Step::Apply(_) | Step::Link(_) | Step::Call(_) | Step::Loop(_)));
        self.steps.push((step, span));
    }

    pub fn push_literal(&mut self, literal: Node, span: Span) {
        self.push(Step::Literal(self.literals.len() as u32), span);
        self.literals.push(literal);
    }

    pub fn push_call(&mut self, call: Call, options: impl Iterator<Item = Symbol>, span: Span) {
        self.push(Step::Call(self.calls.len() as u32), span);
        self.calls.push(Call { first_option: self.options.len() as u32, ..call });
        self.options.extend(options);
    }

    /// Calls the built-in function with this name on the last `count` values, whatever the user has defined.
    pub fn push_built_in(&mut self, name: &'static str, count: u32, span: Span) {
        let call = Call::new(self.intern(name.into()), Some(Module::NumPy), count);
        self.push_call(call, std::iter::empty(), span);
    }

    /// The names of a call's options.
    pub fn options_of(&self, call: &Call) -> impl Iterator<Item = &str> {
        self.options[call.first_option as usize..][..call.options as usize].iter().map(|&name| self.text(name))
    }

    /// The name that the steps in `range` read, if that is all they do.
    #[inline]
    pub fn bare_name(&self, range: Range<u32>) -> Option<Symbol> {
        match self.steps[range.start as usize..range.end as usize] {
            [(Step::Read { symbol, .. }, _)] => Some(symbol),
            _ => None,
        }
    }

    /// The symbol of a name, or else the key to file it under.
    #[inline(always)]
    fn find(&self, text: &str) -> Result<Symbol, u64> {
        // A short name is its own key, so that most look-ups compare no text.
        let is_short = text.len() < 8;
        let key = match is_short {
            true => text.bytes().fold(1, |key, byte| key << 8 | u64::from(byte)),
            false => self.hasher.hash_one(text) | 1 << 63,
        };
        let same = |&(known, symbol): &(u64, Symbol)| known == key && (is_short || self.text(symbol) == text);
        self.symbols.find(self.hasher.hash_one(key), same).map(|&(_, symbol)| symbol).ok_or(key)
    }

    /// Whether this name has appeared.
    pub fn knows(&self, text: &str) -> bool {
        self.find(text).is_ok()
    }

    /// The symbol of a name, which is added if it is new.
    #[inline(always)]
    pub fn intern(&mut self, text: Cow<'a, str>) -> Symbol {
        self.find(&text).unwrap_or_else(|key| {
            let Code { names, symbols, hasher, .. } = self;
            let symbol = names.len() as Symbol;
            symbols.insert_unique(hasher.hash_one(key), (key, symbol), |&(key, _)| hasher.hash_one(key));
            names.push(Name { text, definition: None, is_differentiated: false });
            symbol
        })
    }

    #[inline]
    pub fn text(&self, symbol: Symbol) -> &str {
        &self.names[symbol as usize].text
    }

    /// Whether one of `steps` assigns to `symbol`.
    pub fn assigns(&self, symbol: Symbol, steps: &Range<u32>) -> bool {
        let first = self.loop_assignments.partition_point(|&assignment| assignment < (symbol, steps.start));
        self.loop_assignments.get(first).is_some_and(|&assignment| assignment < (symbol, steps.end))
    }
}
