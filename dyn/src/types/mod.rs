//! The types of values: all that is known of one before it is computed. [`infer()`] finds them.

mod check;
mod counters;
mod halves;
mod infer;
mod moves;
mod range;
mod reading;
mod rules;
mod scalars;
mod scans;
mod selection;
mod small;

use std::fmt;

pub(crate) use halves::{halves_of_outputs, of_outputs};
pub(crate) use infer::{infer, infer_for_sizes};
pub(crate) use range::Range;
pub(crate) use reading::Reading;
pub(crate) use rules::{index_type, is_count, promoted};
pub(crate) use scalars::{inputs_that_size_results, integer_class};
pub(crate) use scans::may_overflow;
pub(crate) use selection::{Extent, only_index, selections};
pub(crate) use small::for_small_integers;

use crate::DType;
use crate::error::{FormulaError, Result};
use crate::graph::Node;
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
