//! Where each function leaves the ordinary chain rule.
//!
//! - At a *cusp* a function is finite and its slope is not: `sqrt` at 0.
//! - At a *pole* it is infinite: `1/x` and `log` at 0.
//! - In a *tail* it has settled at a limit, as far as floats can tell: `exp` at -800.
//!
//! A tail's slope is 0 even if its operand has overflowed. But the operand may be infinite because of a pole, and
//! then the answer depends on which is the stronger: at 0 the slope of `exp(-1/x)` is 0, and that of `exp(log(x))` is 1.

use super::rule;
use crate::Function;
use crate::operation::Op;

/// How quickly a value grows on the way to a pole, quickest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rise {
    Exponential,
    Power,
    Logarithm,
    Slower,
}

/// What lies between the variable and a value. Guards are added only against what is here.
#[derive(Clone, Copy, Default)]
pub(super) struct Hazards {
    /// A corner, such as that of `abs` or a tie of `max`.
    pub corner: bool,
    pub cusp: bool,
    pub tail: bool,
    /// Something that may overflow for operands of an ordinary size.
    pub steep: bool,
    /// The slowest pole.
    pub pole: Option<Rise>,
}

impl Hazards {
    pub fn union(self, other: Hazards) -> Hazards {
        Hazards {
            corner: self.corner || other.corner,
            cusp: self.cusp || other.cusp,
            tail: self.tail || other.tail,
            steep: self.steep || other.steep,
            pole: self.pole.max(other.pole),
        }
    }

    /// Whether there may be a pole that rises no more quickly than `rise`.
    pub fn has_pole_as_slow_as(self, rise: Rise) -> bool {
        self.pole >= Some(rise)
    }
}

pub(super) struct Pole {
    pub rise: Rise,
    /// The condition for being at it.
    pub at: &'static Function,
}

pub(super) struct Tail {
    /// The quickest pole that the tail does not flatten.
    pub outrun_by: Rise,
    /// The condition for the function's own slope to be 0.
    pub level: &'static Function,
    /// The condition for its value to have stopped changing, which may come earlier.
    pub settled: &'static Function,
}

/// An operation as a function of one of its operands.
#[derive(Clone, Copy)]
pub(super) struct Partial {
    pub op: Op,
    pub position: usize,
    /// The value of the last operand, if it is a literal.
    pub literal: Option<f64>,
    /// Whether no other operand changes with the variable.
    pub is_alone: bool,
}

impl Partial {
    /// Whether this is a power whose exponent may be one that `accepts` takes.
    fn is_power(self, accepts: impl Fn(f64) -> bool) -> bool {
        matches!(self.op, Op::Pow | Op::Caret) && self.literal.is_none_or(accepts)
    }

    pub fn has_cusp(self) -> bool {
        use Op::*;
        matches!(self.op, Sqrt | Cbrt | Asin | Acos | Acosh | Atan2 | Arg | Lambertw | Lambertwm1 | Ellipe)
            || matches!(self.op, Gammainc | Gammaincc | Betainc | Xlogy | Xlog1py | Jv | Iv)
            || self.is_power(|y| 0.0 < y && y < 1.0)
    }

    pub fn pole(self) -> Option<Pole> {
        use Op::*;
        let (rise, at) = match (self.op, self.position) {
            (Div, 1) => (Rise::Power, rule!("y == 0")),
            (_, 0) if self.is_power(|y| y < 0.0) => (Rise::Power, rule!("x == 0 and r != 0")),
            (Cot | Csc | Polygamma | Digamma | Beta | Zeta | HurwitzZeta, _) => (Rise::Power, rule!("isinf(r)")),
            (Gamma, _) => (Rise::Power, rule!("real(x) <= 0 and isinf(r)")),
            (Log | Log2 | Log10, _) => (Rise::Logarithm, rule!("x == 0")),
            (Y0 | K0 | K0e, _) => (Rise::Logarithm, rule!("x == 0")),
            (Y1 | K1 | K1e, _) => (Rise::Power, rule!("x == 0")),
            // At the order 0 the rise is a logarithm's, and no other is slower.
            (Jv | Yv | Iv | Kv, 1) => (Rise::Logarithm, rule!("y == 0 and isinf(r)")),
            (Log1p, _) => (Rise::Logarithm, rule!("x == -1")),
            (Expi | Exp1 | Cosint | Lambertwm1, _) => (Rise::Logarithm, rule!("x == 0")),
            (Atanh | Logit | Ellipk | Betaln, _) | (Xlogy | Xlog1py, 1) => (Rise::Logarithm, rule!("isinf(r)")),
            (Lgamma, _) => (Rise::Logarithm, rule!("x <= 0 and isinf(r)")),
            (Erfinv | Ndtri, _) => (Rise::Slower, rule!("isinf(r)")),
            _ => return None,
        };
        Some(Pole { rise, at })
    }

    pub fn tail(self) -> Option<Tail> {
        use Op::*;
        let both = |condition| (condition, condition);
        let bell = || rule!("exp(-square(like(r, x))) == 0");
        let (outrun_by, (level, settled)) = match (self.op, self.position) {
            (Div, 1) => (Rise::Power, (rule!("r == 0"), rule!("r == 0 and isinf(y)"))),
            _ if self.is_power(|y| y < 0.0) => (Rise::Power, both(rule!("r == 0 and x != 0"))),
            (Atan | Arg, _) => (Rise::Power, both(rule!("isinf(x)"))),
            (Atan2, _) => (Rise::Power, both(rule!("isinf(x) != isinf(y)"))),
            (Exp | Exp2 | K0 | K1 | Kv, _) => (Rise::Logarithm, both(rule!("r == 0"))),
            (Airyai | Airyaiprime, _) => (Rise::Logarithm, both(rule!("r == 0 and x > 0"))),
            (Expm1, _) => (Rise::Logarithm, (rule!("exp(x) == 0"), rule!("r == -1"))),
            (Tanh, _) => (Rise::Logarithm, (rule!("1 / cosh(x) == 0"), rule!("r * r == 1"))),
            (Expit, _) => (Rise::Logarithm, (rule!("r * expit(-like(r, x)) == 0"), rule!("r == 0 or r == 1"))),
            (Exp1, _) => (Rise::Logarithm, both(rule!("r == 0"))),
            (Expi, _) => (Rise::Logarithm, both(rule!("r == 0 and x < 0"))),
            (Gammainc | Gammaincc, 1) => {
                (Rise::Logarithm, (rule!("gamma_density(x, y) == 0 and y > x"), rule!("(r == 0 or r == 1) and y > x")))
            }
            (Logaddexp, 0) => (Rise::Logarithm, (rule!("expit(like(r, x) - y) == 0"), rule!("r == y and x < y"))),
            (Logaddexp, 1) => (Rise::Logarithm, (rule!("expit(like(r, y) - x) == 0"), rule!("r == x and y < x"))),
            (Erfcx | Dawsn | VoigtProfile, 0) => (Rise::Power, both(rule!("r == 0 and isinf(x)"))),
            (LogNdtr, _) => (Rise::Slower, both(rule!("r == 0"))),
            (Erf, _) => (Rise::Slower, (bell(), rule!("r * r == 1"))),
            (Erfc, _) => (Rise::Slower, (bell(), rule!("r == 0 or r == 2"))),
            (Ndtr, _) => (Rise::Slower, (rule!("exp(square(like(r, x)) * -0.5) == 0"), rule!("r == 0 or r == 1"))),
            _ => return None,
        };
        Some(Tail { outrun_by, level, settled })
    }

    /// The condition for a choice to pass over this operand.
    pub fn passed_over(self) -> Option<&'static Function> {
        use Op::*;
        Some(match (self.op, self.position) {
            (Min, 0) | (Max, 1) => rule!("y < x"),
            (Min, 1) | (Max, 0) => rule!("x < y"),
            (NanToNum, 0) => rule!("r != x"),
            (Fmin | Fmax, 0) => rule!("isnan(x) or r != x"),
            (Fmin | Fmax, 1) => rule!("isnan(y) or r != y"),
            (Coalesce, 0) => rule!("isnull(x)"),
            (Coalesce, 1) => rule!("not isnull(x)"),
            (Where, 1) => rule!("not x"),
            (Where, 2) => rule!("bool(x)"),
            (Sign, _) => rule!("imag(r) == 0 and imag(d) == 0 and x != 0"),
            _ => return None,
        })
    }

    /// The condition for this operand to decide the result alone, as a factor of zero does.
    pub fn absorbs(self) -> Option<&'static Function> {
        use Op::*;
        Some(match (self.op, self.position) {
            (Mul | Div | Xlogy | Xlog1py, 0) => rule!("x == 0"),
            (Mul | Pow | Caret, 1) => rule!("y == 0"),
            (Pow | Caret, 0) if self.literal.is_none() => rule!("x == 1 or x == 0 and r == 0"),
            _ => return None,
        })
    }

    /// The hazards of the result, given those of this operand.
    pub fn hazards(self, operand: Hazards) -> Hazards {
        use Op::*;
        let is_exponential = matches!(
            self.op,
            Exp | Exp2 | Expm1 | Sinh | Cosh | Erfi | Erfcx | Expi | I0 | I1 | Iv | Airybi | Airybiprime
        );
        let is_logarithmic = matches!(self.op, Log | Log2 | Log10 | Log1p | Asinh | Acosh);
        let is_root = matches!(self.op, Sqrt | Cbrt) || self.is_power(|y| y.abs() < 1.0);
        let pole = operand.pole.map(|rise| match rise {
            Rise::Power if is_exponential => Rise::Exponential,
            Rise::Exponential | Rise::Power if is_logarithmic => Rise::Logarithm,
            Rise::Logarithm if is_logarithmic || is_root => Rise::Slower,
            _ => rise,
        });
        let may_divide_by_zero = self.is_alone && (self.op, self.position, self.literal) == (Div, 0, None);
        Hazards { pole, ..operand }.union(Hazards {
            corner: matches!(self.op, Abs | Hypot | Min | Max | Fmin | Fmax | Clip),
            cusp: self.has_cusp(),
            tail: self.tail().is_some(),
            steep: is_exponential || self.op == Gamma || self.is_power(|y| y.abs() > 2.0) || may_divide_by_zero,
            pole: self.pole().map(|pole| pole.rise),
        })
    }
}
