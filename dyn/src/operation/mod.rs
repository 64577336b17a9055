//! The operations that formulas are made of. Each is one row of [`table`].

mod hints;
mod slopes;
mod table;
mod tuples;

pub(crate) use table::Op;
pub use tuples::TupleFunction;

use crate::DType;
use crate::error::{FormulaError, Result};
use crate::lower::call::{Call, Lowered};
use crate::message::{counted, quoted};
use crate::plan::Fold;

/// An operator or built-in function.
pub struct Operation {
    pub(crate) op: Op,
    name: &'static str,
    aliases: &'static [&'static str],
    arity: usize,
    pub(crate) domain: Domain,
    pub(crate) rule: Rule,
    /// Emits its primitives, if it is element-wise.
    pub(crate) lower: fn(&Call) -> Lowered,
    /// For each operand, the formula of its share of the derivative, or nothing if it has none. The
    /// operands are `x`, `y` and `z`, the result is `r`, and the operand's own derivative is `d`.
    /// Where the formula is the word `unknown`, `diff` refuses an operand that changes.
    pub(crate) derivative: &'static [&'static str],
    help: &'static str,
}

/// The operands that an operation accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Domain {
    Any,
    /// All but complex numbers.
    Real,
    /// Booleans and integers.
    Whole,
}

/// How the type of a result follows from the types of the operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    /// The promoted type; for integers, 64 bits.
    Widened,
    /// The promoted type; for integers, `f64`.
    Inexact,
    /// The narrowest type that holds every operand.
    Common,
    /// `Common`, of all operands but the first.
    Choice,
    /// `bool`.
    Truth,
    /// The operand's type.
    Same,
    /// The type of the operand's real part.
    Part,
    /// The real part of `Widened`.
    Magnitude,
    /// The real part of `Inexact`.
    Angle,
    /// The complex type whose parts are `Inexact`.
    Pair,
    /// `Inexact`, but `Widened` for a square.
    Power,
    /// `Inexact`, of the first operand; complex if the second is.
    Like,
    /// The type of the second operand.
    Second,
    /// That of the last operand in every respect, since only its validity changes.
    Marked,
    Cast(DType),
    /// For a float, the signed integer of its width, and the other way round.
    Recast,
    /// A position along an axis or a count, which is `i64`.
    Position,
    /// A reduction that a graph holds, and that this fold computes.
    Folded(Fold),
    /// A reduction that is written over others. A graph holds only those, so it has their types, derivatives, missing
    /// values and groups.
    Composite(Recipe),
    /// A random draw. Those that a graph holds are `f64`, and the others are written over them.
    Drawn,
}

/// How a [composite](Rule::Composite) reduction is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Recipe {
    /// A formula in `x`, whose reductions run over the caller's axes.
    Formula(&'static str),
    /// This other reduction, of the elements that are not NaN.
    SkippingNan(Op),
    /// A variance or its root, which has the option `ddof`.
    Spread,
    /// A quantile or a percentile, whose second operand is a level or a list of them.
    AtLevels,
}

/// The hint for a call of `diff` that may mean NumPy's function of that name.
pub(crate) const DIFF_HINT: &str =
    "to subtract neighbours write `x[1:] - x[:-1]` or `x - shift(x, 1)`; for a derivative, `diff(value, name)`";

impl Operation {
    /// Every operation, operators first.
    pub fn all() -> &'static [Operation] {
        &table::TABLE[..Op::FIRST_UNLISTED as usize]
    }

    /// The operation with this name or alias.
    pub fn by_name(name: &str) -> Option<&'static Operation> {
        Op::by_name(name).filter(|&op| (op as usize) < Op::FIRST_INTERNAL as usize).map(Op::row)
    }

    /// The same among those that [`all`](Self::all) lists.
    pub(crate) fn listed(name: &str) -> Option<&'static Operation> {
        Self::all().get(Op::by_name(name)? as usize)
    }

    /// The name that a printed formula uses.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its other names.
    pub fn aliases(&self) -> &'static [&'static str] {
        self.aliases
    }

    /// The number of operands. `min`, `max` and `coalesce` also take more, and `round`, `zeta` and `lambertw` a second.
    pub fn arity(&self) -> usize {
        self.arity
    }

    /// The options that a call may give by name, such as `axis`.
    pub fn options(&self) -> &'static [&'static str] {
        match self.op {
            Op::Uniform | Op::Normal => &["call"],
            Op::Lambertw => &["k"],
            op if op.keeping_nan().row().rule == Rule::Composite(Recipe::Spread) => {
                &["axis", "keepdims", "where", "by", "groups", "ddof"]
            }
            op if op.takes_keys() => &["axis", "keepdims", "where", "by", "groups"],
            _ if self.is_reduction() => &["axis", "keepdims", "where"],
            _ => &[],
        }
    }

    /// What it computes, in one line.
    pub fn help(&self) -> &'static str {
        self.help
    }

    /// Whether it combines the elements of an array, as `sum` does.
    pub fn is_reduction(&self) -> bool {
        matches!(self.rule, Rule::Folded(_) | Rule::Composite(_))
    }

    /// If it is a reduction that an [outline](crate::Function::outline) can have, the fold that combines its terms.
    /// That of `mean` is a sum. A reduction that is written over others, as `var` is, has none.
    pub fn fold(&self) -> Option<Fold> {
        if let Rule::Folded(fold) = self.rule { Some(fold) } else { None }
    }

    /// Whether it draws a random number.
    pub fn is_random(&self) -> bool {
        self.rule == Rule::Drawn
    }

    /// Every name and alias.
    fn names() -> impl Iterator<Item = &'static str> {
        Self::all().iter().flat_map(|row| std::iter::once(&row.name).chain(row.aliases)).copied()
    }

    pub(crate) fn check_arity(&self, count: usize) -> Result<()> {
        let also_fits = match self.op {
            Op::Min | Op::Max => count > self.arity,
            Op::Coalesce => count > 0,
            Op::Round | Op::Zeta | Op::Lambertw => count == 2,
            _ => false,
        };
        if count == self.arity || also_fits {
            return Ok(());
        }
        if matches!(self.op, Op::Min | Op::Max) {
            return Err(self.ambiguous_extreme(format!("`{}` takes two or more arguments", self.name)));
        }
        let error = wrong_count(self.name, self.arity, count);
        Err(match self.op {
            Op::Log if count == 2 => error.with_hint("for another base write `log(x) / log(base)`"),
            Op::Diff if count == 1 => error.with_hint(DIFF_HINT),
            Op::Atan if count == 2 => error.with_hint("for the angle of a point write `atan2(y, x)`"),
            Op::Uniform => error.with_hint("scale and shift the draw: `low + (high - low) * uniform()`"),
            Op::Normal => error.with_hint("scale and shift the draw: `mu + sigma * normal()`"),
            Op::Exponential => {
                error.with_hint("scale the draw: `mean * exponential()`; for e to a power write `exp(x)`")
            }
            Op::StandardGamma if count == 2 => error.with_hint("scale the draw: `scale * standard_gamma(shape)`"),
            Op::Integers if count == 1 => error.with_hint("give both bounds: `integers(0, n)`"),
            _ if self.is_reduction() && count > self.arity => error.with_hint(
                "it reduces one array: name an axis, as in `axis=0` for the first, or join values with operators",
            ),
            _ => error,
        })
    }

    /// The error for a `min` or `max` that may mean a reduction.
    pub(crate) fn ambiguous_extreme(&self, message: String) -> FormulaError {
        let name = self.name;
        FormulaError::new(message)
            .with_hint(format!("write `a{name}(x)` to reduce an array, or `{name}imum(a, b)` to compare elements"))
    }
}

pub(crate) fn wrong_count(name: &str, wanted: usize, given: usize) -> FormulaError {
    FormulaError::new(format!("{} takes {}, not {given}", quoted(name), counted(wanted, "argument")))
}

pub(crate) fn no_option(function: &str, option: &str) -> FormulaError {
    FormulaError::new(format!("{} has no option {}", quoted(function), quoted(option)))
}

pub(crate) fn given_twice(option: &str) -> FormulaError {
    FormulaError::new(format!("`{option}` is given twice"))
}

impl Op {
    #[inline]
    pub fn row(self) -> &'static Operation {
        &table::TABLE[self as usize]
    }

    /// The reduction that this is the `nan` form of, or else this one.
    pub fn keeping_nan(self) -> Op {
        if let Rule::Composite(Recipe::SkippingNan(plain)) = self.row().rule { plain } else { self }
    }

    /// The fold of a reduction that a graph holds.
    pub fn fold(self) -> Fold {
        self.row().fold().expect("a graph holds only reductions that fold")
    }

    /// The cast to a type.
    pub fn cast_to(dtype: DType) -> Op {
        Op::by_name(dtype.name()).expect("each type names a cast")
    }

    /// For "and" and "or" in any spelling, the truth value with which one operand makes the other pointless.
    pub fn deciding_value(self, result: DType) -> Option<bool> {
        match self {
            _ if result != DType::Bool => None,
            Op::And | Op::BitAnd | Op::Mul => Some(false),
            Op::Or | Op::BitOr => Some(true),
            _ => None,
        }
    }
}

impl PartialEq for Operation {
    fn eq(&self, other: &Self) -> bool {
        self.op == other.op
    }
}

impl Eq for Operation {}

impl std::fmt::Debug for Operation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}
