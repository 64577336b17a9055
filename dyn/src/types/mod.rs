//! Gives each node of a function its type, for arguments of given types.

mod check;
mod halves;
mod moves;
mod range;
mod reading;
mod rules;
mod scalars;
mod scans;
mod selection;
mod small;
mod totals;

use std::fmt;

pub(crate) use halves::{halves_of_outputs, of_outputs};
pub(crate) use range::Range;
pub(crate) use reading::Reading;
pub(crate) use rules::{index_type, is_count, promoted};
pub(crate) use scalars::{inputs_that_size_results, integer_class};
pub(crate) use scans::may_overflow;
pub(crate) use selection::{Extent, only_index, selections};
pub(crate) use small::for_small_integers;

use crate::DType;
use crate::error::{FormulaError, Result};
use crate::function::Parts;
use crate::graph::{Id, Node, header_of, is_scan, settle};
use crate::plan::ArgType;

/// How much a value's type counts beside another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Strength {
    /// Made of literals and plain numbers. Only its kind counts, and an integer's range.
    Weak,
    /// Weak integers among which the elements of an array choose, as in `where(x > 0, 1, -1)`.
    /// If one is negative, it counts as a signed array beside a `u64`.
    Chosen,
    /// Weak, but changing in a loop. Such an integer counts as `i64` among integers.
    Counting,
    /// Made of arrays or by a cast.
    Strong,
}

/// What a value is made of, where its type alone would mislead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Ordinary,
    /// An integer made of booleans alone, such as `p + q`, which a reader of NumPy takes for a boolean.
    Booleans,
    /// Made of integers alone, but a `u64` or a float because `i64` cannot hold one of them.
    /// Nobody asked for such a `u64`, so it does not wrap.
    LargeIntegers,
    /// An `f32` that is an element of an array of this half, or has been cast to it.
    Half(DType),
}

/// How the true value of an integer may differ from what its lanes hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Overflow {
    /// Whether it may be too small for its type. The lanes then hold its low 64 bits.
    pub below: bool,
    /// Whether it may be too large.
    pub above: bool,
    /// Whether the lanes may not even hold its low bits, as when a power is a fraction.
    pub loses_bits: bool,
    /// Whether it may overflow although every operand fits its own type.
    pub starts_here: bool,
}

impl Overflow {
    const NEVER: Overflow = Overflow { below: false, above: false, loses_bits: false, starts_here: false };

    #[inline]
    pub fn is_possible(self) -> bool {
        self.below | self.above | self.loses_bits
    }

    /// That of a value which is one of two, unchanged.
    fn either(self, other: Overflow) -> Overflow {
        Overflow {
            below: self.below | other.below,
            above: self.above | other.above,
            loses_bits: self.loses_bits | other.loses_bits,
            starts_here: false,
        }
    }
}

/// What is known of a value before it is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Type {
    pub dtype: DType,
    pub strength: Strength,
    /// Whether it is an imaginary literal or a real multiple of one, and so has no real part.
    pub imaginary: bool,
    pub origin: Origin,
    /// The values that a boolean or an integer can take, unless it has overflowed.
    pub range: Range,
    pub overflow: Overflow,
}

impl Type {
    /// The type with every value of `dtype`.
    #[inline]
    pub const fn new(dtype: DType, strength: Strength) -> Type {
        let (origin, overflow) = (Origin::Ordinary, Overflow::NEVER);
        Type { dtype, strength, imaginary: false, origin, range: Range::of(dtype), overflow }
    }

    /// That of the elements of an array.
    #[inline]
    pub const fn of_elements(dtype: DType) -> Type {
        match dtype.is_half() {
            true => Type { origin: Origin::Half(dtype), ..Type::new(DType::F32, Strength::Strong) },
            false => Type::new(dtype, Strength::Strong),
        }
    }

    /// The type of an array that holds such values unchanged, and gives them back with the same meaning.
    pub fn unrounded(&self) -> DType {
        if let Origin::Half(half) = self.origin { half } else { self.dtype }
    }

    /// Whether this is a boolean or an integer.
    #[inline]
    pub fn is_whole(&self) -> bool {
        self.dtype < DType::F32
    }

    /// Whether this is a `u64` whose arithmetic is modulo 2^64.
    #[inline]
    pub fn wraps(&self) -> bool {
        self.dtype == DType::U64 && self.origin != Origin::LargeIntegers
    }

    /// The true values that an integer can take, overflowed ones included.
    pub fn true_range(&self) -> Range {
        let lo = if self.overflow.below { Range::UNBOUNDED.lo } else { self.range.lo };
        Range { lo, hi: if self.overflow.above { Range::UNBOUNDED.hi } else { self.range.hi } }
    }

    /// Whether this is an integer, or a float only because no integer type holds it.
    fn is_of_integers(&self) -> bool {
        self.is_whole() || self.origin == Origin::LargeIntegers
    }

    /// Whether this is a boolean, or is made of booleans alone.
    fn is_of_booleans(&self) -> bool {
        self.dtype == DType::Bool || self.origin == Origin::Booleans
    }

    /// The weak type of the integers in `range`; `f64` if no integer type holds them.
    fn weak_integer(range: Range) -> Type {
        let large = |dtype| Type { origin: Origin::LargeIntegers, ..Type::new(dtype, Strength::Weak) };
        if range.fits(DType::I64) {
            Type { range, ..Type::new(DType::I64, Strength::Weak) }
        } else if range.fits(DType::U64) {
            Type { range, ..large(DType::U64) }
        } else {
            large(DType::F64)
        }
    }

    pub fn of_literal(literal: Node) -> Type {
        match literal {
            Node::Int { .. } => Type::weak_integer(Range::only(literal.as_int().unwrap_or_default())),
            // An integer literal that is too long to keep exactly has become such a float.
            Node::Float(bits) if (Node::INT_LIMIT as f64..f64::INFINITY).contains(&f64::from_bits(bits).abs()) => {
                Type::weak_integer(Range::UNBOUNDED)
            }
            Node::Float(_) => Type::new(DType::F64, Strength::Weak),
            _ => Type::new(DType::Bool, Strength::Weak),
        }
    }

    pub fn of_argument(argument: ArgType) -> Type {
        match argument {
            ArgType::Array(dtype) | ArgType::Range(dtype) => Type::of_elements(dtype),
            ArgType::Natural(dtype) => Type::weak_integer(Range { lo: 0, ..Range::of(dtype) }),
            ArgType::Negative(dtype) => Type::weak_integer(Range { hi: -1, ..Range::of(dtype) }),
            ArgType::Rounded => Type { origin: Origin::LargeIntegers, ..Type::new(DType::F64, Strength::Weak) },
            ArgType::Weak(DType::Bool) => Type::new(DType::Bool, Strength::Weak),
            ArgType::Weak(float) if float.is_float() => Type::new(DType::F64, Strength::Weak),
            ArgType::Weak(DType::C64 | DType::C128) => Type::new(DType::C128, Strength::Weak),
            ArgType::Weak(integer) => Type::weak_integer(Range::of(integer)),
        }
    }

    /// Checks that storing this as `dtype` loses no value, or only rounds a float.
    pub fn check_stored_as(&self, dtype: DType) -> Result<()> {
        let keeps = match dtype.part() {
            _ if self.dtype.is_complex() => dtype.is_complex(),
            DType::F64 => true,
            DType::F32 => !self.is_whole() || self.range.is_within(1 << f32::MANTISSA_DIGITS),
            DType::F16 => !self.is_whole() || self.range.is_within(1 << 11),
            DType::BF16 => !self.is_whole() || self.range.is_within(1 << 8),
            DType::Bool => self.dtype == DType::Bool,
            _ => self.is_whole() && self.range.fits(dtype),
        };
        if keeps {
            return Ok(());
        }
        let hint = match self.dtype.is_complex() {
            true => "take `real`, `imag` or `abs` of it, or store it as a complex type".into(),
            false => format!("store it as {}, or convert it with `{dtype}(...)` in the formula", self.dtype),
        };
        let message = format!("the result is {}, and storing it as {dtype} could lose values", self.dtype);
        Err(FormulaError::new(message).with_hint(hint))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.strength == Strength::Strong { "" } else { "weak " }, self.dtype)?;
        if let Origin::Half(half) = self.origin {
            write!(f, ", from {half}")?;
        }
        if self.is_whole() && self.range != Range::of(self.dtype) {
            write!(f, ", {} to {}", self.range.lo, self.range.hi)?;
        }
        if self.overflow.starts_here { f.write_str(", may overflow") } else { Ok(()) }
    }
}

/// The type of every node.
pub(crate) fn infer(parts: &Parts, arguments: &[ArgType]) -> Result<Vec<Type>> {
    infer_for_sizes(parts, arguments, crate::shape::MOST_ELEMENTS as u64)
}

/// The same, where no extent or size is more than `largest_size`.
pub(crate) fn infer_for_sizes(parts: &Parts, arguments: &[ArgType], largest_size: u64) -> Result<Vec<Type>> {
    infer_assuming(parts, arguments, largest_size, None)
}

/// The same, for integers that are assumed to be small if `small` is given.
fn infer_assuming(
    parts: &Parts,
    arguments: &[ArgType],
    largest_size: u64,
    small: Option<small::Assumption>,
) -> Result<Vec<Type>> {
    if arguments.len() != parts.inputs.len() {
        return Err(parts.wrong_count(arguments.len()));
    }
    let nodes = &parts.nodes[..];
    let mut inference = Inference {
        nodes,
        arguments,
        largest_size,
        small,
        types: Vec::with_capacity(nodes.len()),
        growths: Default::default(),
        needs_check: false,
    };
    settle(parts, |id| Ok(inference.update(id)))?;
    if inference.needs_check {
        for (index, &span) in parts.spans.iter().enumerate() {
            check::check(index, nodes, &inference.types).map_err(|error| error.at(span))?;
        }
        selections(parts, &inference.types)?;
    }
    Ok(inference.types)
}

struct Inference<'a> {
    nodes: &'a [Node],
    arguments: &'a [ArgType],
    largest_size: u64,
    small: Option<small::Assumption>,
    /// The types of the nodes that have been visited at least once.
    types: Vec<Type>,
    /// How often the range of each state has grown.
    growths: foldhash::HashMap<Id, u8>,
    /// Whether there is anything but the arithmetic of floats, which cannot be wrong.
    needs_check: bool,
}

impl Inference<'_> {
    /// Works out the type of a node again, and says whether it changed.
    #[inline]
    fn update(&mut self, id: Id) -> bool {
        let mut new = self.type_of(id);
        if let Some(small) = self.small {
            small.narrow(self.nodes[id.index()], &self.types, &mut new);
        }
        match self.types.get_mut(id.index()) {
            Some(old) => std::mem::replace(old, new) != new,
            None => {
                self.types.push(new);
                true
            }
        }
    }

    #[inline]
    fn type_of(&mut self, id: Id) -> Type {
        let (node, of) = (self.nodes[id.index()], |id: Id| &self.types[id.index()]);
        if let Node::Apply(op, [a, b, c]) = node
            && let Some(float) = rules::among_floats(op, [of(a), of(b), of(c)])
        {
            return float;
        }
        self.needs_check |= !node.is_literal() && !matches!(node, Node::Input(_));
        match node {
            Node::Input(position) => Type::of_argument(self.arguments[position as usize]),
            Node::Bool(_) | Node::Int { .. } | Node::Float(_) => Type::of_literal(node),
            Node::While { .. } => Type::new(DType::Bool, Strength::Weak),
            Node::Apply(op, args) => {
                let (types, nodes) = (args.map(of), args.map(|arg| &self.nodes[arg.index()]));
                rules::apply(op, &types[..op.arity()], &nodes[..op.arity()])
            }
            Node::Reduce { op, operand, .. } => rules::reduce(op, of(operand), self.largest_size),
            Node::Move(kind, operands) => moves::result(kind, operands, self.nodes, &self.types, self.largest_size),
            // Nothing reads this type.
            Node::Notation(..) => Type::new(DType::Bool, Strength::Weak),
            Node::Draw { .. } => Type::new(DType::F64, Strength::Strong),
            Node::Loop { lo, hi, .. } => index_type(of(lo), of(hi), false),
            Node::State { .. } => self.state(id),
            Node::Final { test, variable } => match self.nodes[header_of(self.nodes, test).index()] {
                Node::Loop { lo, hi, .. } if variable == header_of(self.nodes, test) => {
                    index_type(of(lo), of(hi), true)
                }
                // Taking the next value in now lets it leave any depth of loops in one sweep.
                _ => self.state(variable),
            },
            Node::Variable(operand) => *of(operand),
            Node::Planned(..) => unreachable!("a function has no such node"),
        }
    }

    /// The widest type that a state is known to take so far.
    fn state(&mut self, id: Id) -> Type {
        let Node::State { header, first, next } = self.nodes[id.index()] else { unreachable!("this is a state") };
        let (first, Some(&old)) = (self.types[first.index()], self.types.get(id.index())) else {
            return self.types[first.index()];
        };
        let mut next_type = self.types[next.index()];
        if let Some(total) = totals::running_total(self.nodes, &self.types, id)
            && total.fits(next_type.dtype)
        {
            (next_type.range, next_type.overflow.below, next_type.overflow.above) = (total, false, false);
        }
        let mut new = rules::widest(&rules::widest(&old, &first), &next_type);
        if is_scan(self.nodes, header) {
            // A variable of a scan that overflows fails the run at once.
            new.overflow = Overflow::NEVER;
        }
        if new.is_whole() && new.range != old.range {
            let growths = self.growths.entry(id).or_default();
            if *growths >= 3 {
                new.range = new.range.widened(old.range, new.dtype);
            }
            *growths = growths.saturating_add(1);
        }
        new
    }
}
