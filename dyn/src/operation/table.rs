//! The table of operations. The parser, the printer, the types, `diff` and the lowering all read it.

use super::Domain::*;
use super::Operation;
use super::Rule::*;
use crate::DType;
use crate::lower::call::{Call, Lowered, both, real};
use crate::lower::{arithmetic, cast, choice, division, logic, power};
use crate::plan::Fold;

/// Each row is: `Op names (arity, Domain) -> Rule, lowering, [derivative], help;`
macro_rules! operations {
    ($($op:ident $name:literal $($alias:literal)* ($arity:literal, $domain:ident) -> $rule:expr, $lower:expr,
        $derivative:expr, $help:literal;)*) => {
        /// The position of a row.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Op { $($op),* }

        impl Op {
            pub fn by_name(name: &str) -> Option<Op> {
                match name {
                    $($name $(| $alias)* => Some(Op::$op),)*
                    _ => None,
                }
            }

            #[inline]
            pub const fn arity(self) -> usize {
                const ARITIES: &[u8] = &[$($arity),*];
                ARITIES[self as usize] as usize
            }
        }

        pub(super) static TABLE: &[Operation] = &[$(Operation {
            op: Op::$op,
            name: $name,
            aliases: &[$($alias),*],
            arity: $arity,
            domain: $domain,
            rule: $rule,
            lower: $lower,
            derivative: &$derivative,
            help: $help,
        }),*];
    };
}

/// Stands for the lowering of an operation that is not element-wise.
fn elsewhere(_: &Call) -> Lowered {
    unreachable!("reductions, draws and derivatives are not applied as operations")
}

const POWER: [&str; 2] = ["where(y == 0, 0, y * like(r, x)**(y - 1)) * d", "where(r == 0, 0, r * log(like(r, x))) * d"];
const SMALLER: [&str; 2] = ["where(x <= y, like(r, d), 0)", "where(x <= y, 0, like(r, d))"];
const LARGER: [&str; 2] = ["where(x >= y, like(r, d), 0)", "where(x >= y, 0, like(r, d))"];
const CHOSEN: [&str; 2] = ["where(r == x, like(r, d), 0)", "where(r == x, 0, like(r, d))"];

operations! {
    Add "add" (2, Any) -> Widened, arithmetic::add, ["d", "d"], "`x + y`";
    Sub "subtract" (2, Any) -> Widened, arithmetic::subtract, ["d", "-d"], "`x - y`";
    Mul "multiply" (2, Any) -> Widened, arithmetic::multiply, ["d * y", "x * d"], "`x * y`";
    Div "divide" "true_divide" (2, Any) -> Inexact, arithmetic::divide, ["d / y", "-(r / y) * d"], "`x / y`";
    FloorDiv "floor_divide" (2, Real) -> Widened, division::floor_divide, [], "`x // y`, the quotient rounded down";
    Mod "mod" "remainder" (2, Real) -> Widened, division::modulo, ["d", "-(x // y * d)"],
        "`x % y`, the remainder with the sign of `y`";
    Pow "pow" "power" (2, Any) -> Power, power::power, POWER, "`x ** y`";
    Neg "negative" (1, Any) -> Widened, arithmetic::negative, ["-d"], "`-x`";
    Less "less" (2, Real) -> Truth, logic::less, [], "`x < y`";
    LessEqual "less_equal" (2, Real) -> Truth, logic::less_equal, [], "`x <= y`";
    Greater "greater" (2, Real) -> Truth, logic::greater, [], "`x > y`";
    GreaterEqual "greater_equal" (2, Real) -> Truth, logic::greater_equal, [], "`x >= y`";
    Equal "equal" (2, Any) -> Truth, logic::equal, [], "`x == y`";
    NotEqual "not_equal" (2, Any) -> Truth, logic::not_equal, [], "`x != y`";
    And "logical_and" (2, Any) -> Truth, logic::and, [], "`x and y`: whether neither is zero";
    Or "logical_or" (2, Any) -> Truth, logic::or, [], "`x or y`: whether either is not zero";
    Not "logical_not" (1, Any) -> Truth, logic::not, [], "`not x`: whether `x` is zero";
    LogicalXor "logical_xor" (2, Any) -> Truth, logic::xor, [], "Whether exactly one of `x` and `y` is zero";
    BitAnd "bitwise_and" (2, Whole) -> Common, logic::bit_and, [], "`x & y`";
    BitOr "bitwise_or" (2, Whole) -> Common, logic::bit_or, [], "`x | y`";
    Xor "xor" "bitwise_xor" (2, Whole) -> Common, logic::bit_xor, [], "The exclusive or of each bit";
    Invert "invert" "bitwise_not" "bitwise_invert" (1, Whole) -> Same, logic::invert, [], "`~x`";
    Shl "left_shift" "bitwise_left_shift" (2, Whole) -> Widened, logic::shift_left, [], "`x << y`";
    Shr "right_shift" "bitwise_right_shift" (2, Whole) -> Widened, logic::shift_right, [], "`x >> y`";

    Abs "abs" "absolute" "fabs" (1, Any) -> Magnitude, arithmetic::abs, ["real(conj(sign(x)) * d)"], "The magnitude";
    Sign "sign" (1, Any) -> Widened, arithmetic::sign, ["where(x == 0, 0, (d - r * real(conj(r) * d)) / abs(x))"],
        "-1, 0 or 1; for a complex number, `x / abs(x)`";
    Copysign "copysign" (2, Real) -> Inexact, real!(copysign(x, y)), ["sign(x) * sign(r) * d"],
        "The magnitude of `x` with the sign of `y`";
    Signbit "signbit" (1, Real) -> Truth, logic::signbit, [], "Whether `x` is negative or -0";
    Min "min" "minimum" (2, Real) -> Common, choice::min, SMALLER, "The smallest of two or more; NaN if any is";
    Max "max" "maximum" (2, Real) -> Common, choice::max, LARGER, "The largest of two or more; NaN if any is";
    Fmin "fmin" (2, Real) -> Common, choice::fmin, CHOSEN, "The smaller of two, ignoring a NaN";
    Fmax "fmax" (2, Real) -> Common, choice::fmax, CHOSEN, "The larger of two, ignoring a NaN";
    Clip "clip" (3, Real) -> Common, choice::clip,
        [CHOSEN[0], "where(r != x and r == y, like(r, d), 0)", "where(r != x and r != y, like(r, d), 0)"],
        "`min(max(x, y), z)`";
    Where "where" (3, Any) -> Choice, choice::select,
        ["", "where(x, like(real(r), d), 0)", "where(x, 0, like(real(r), d))"], "`y` where `x` is true, else `z`";
    Floor "floor" (1, Real) -> Same, arithmetic::floor, [], "Rounds down";
    Ceil "ceil" (1, Real) -> Same, arithmetic::ceil, [], "Rounds up";
    Trunc "trunc" "fix" (1, Real) -> Same, arithmetic::trunc, [], "Rounds towards zero";
    Round "round" "rint" "around" (1, Any) -> Same, arithmetic::round, [], "Rounds to the nearest, ties to even";
    Fmod "fmod" (2, Real) -> Widened, division::fmod, ["d", "-round((x - r) / y) * d"],
        "The remainder with the sign of `x`";
    Fma "fma" (3, Real) -> Widened, arithmetic::fma, ["d * y", "x * d", "d"], "`x * y + z`, rounded once";
    Sqrt "sqrt" (1, Any) -> Inexact, power::sqrt, ["d / (2 * r)"], "The square root";
    Square "square" (1, Any) -> Widened, arithmetic::square, ["2 * (x * d)"], "`x * x`";
    IsNan "isnan" (1, Any) -> Truth, logic::isnan, [], "Whether `x`, or a part of it, is NaN";
    IsInf "isinf" (1, Any) -> Truth, logic::isinf, [], "Whether `x`, or a part of it, is infinite";
    IsFinite "isfinite" (1, Any) -> Truth, logic::isfinite, [], "Whether `x` is neither infinite nor NaN";
    Radians "radians" "deg2rad" (1, Real) -> Inexact, arithmetic::radians, ["radians(d)"], "`x * (pi / 180)`";
    Degrees "degrees" "rad2deg" (1, Real) -> Inexact, arithmetic::degrees, ["degrees(d)"], "`x * (180 / pi)`";

    Exp "exp" (1, Any) -> Inexact, power::exp, ["r * d"], "e to the power `x`";
    Exp2 "exp2" (1, Real) -> Inexact, real!(exp2(x)), ["r * 0.6931471805599453 * d"], "2 to the power `x`";
    Expm1 "expm1" (1, Real) -> Inexact, real!(expm1(x)), ["exp(x) * d"], "`exp(x) - 1`, accurate near 0";
    Log "log" "ln" (1, Any) -> Inexact, both!(log), ["d / x"], "The natural logarithm";
    Log2 "log2" (1, Real) -> Inexact, real!(log2(x)), ["d / x * 1.4426950408889634"], "The logarithm to base 2";
    Log10 "log10" (1, Any) -> Inexact, both!(log10), ["d / x * 0.4342944819032518"], "The logarithm to base 10";
    Log1p "log1p" (1, Real) -> Inexact, real!(log1p(x)), ["d / (1 + x)"], "`log(1 + x)`, accurate near 0";
    Cbrt "cbrt" (1, Real) -> Inexact, real!(cbrt(x)), ["d / (3 * (r * r))"], "The cube root";
    Hypot "hypot" (2, Real) -> Inexact, real!(hypot(x, y)), ["x / r * d", "y / r * d"],
        "`sqrt(x*x + y*y)`, without early overflow";
    Sin "sin" (1, Any) -> Inexact, both!(sin), ["cos(x) * d"], "The sine";
    Cos "cos" (1, Any) -> Inexact, both!(cos), ["-sin(x) * d"], "The cosine";
    Tan "tan" (1, Any) -> Inexact, both!(tan), ["(1 + r * r) * d"], "The tangent";
    Asin "asin" "arcsin" (1, Any) -> Inexact, both!(asin), ["d / sqrt((1 - x) * (1 + x))"], "The inverse sine";
    Acos "acos" "arccos" (1, Any) -> Inexact, both!(acos), ["-d / sqrt((1 - x) * (1 + x))"], "The inverse cosine";
    Atan "atan" "arctan" (1, Any) -> Inexact, both!(atan), ["d / (1 + square(like(r, x)))"], "The inverse tangent";
    Atan2 "atan2" "arctan2" (2, Real) -> Inexact, real!(atan2(x, y)),
        ["y / hypot(x, y) / hypot(x, y) * d", "-(x / hypot(x, y) / hypot(x, y)) * d"],
        "The angle of the point `y` across and `x` up";
    Sinh "sinh" (1, Any) -> Inexact, both!(sinh), ["cosh(x) * d"], "The hyperbolic sine";
    Cosh "cosh" (1, Any) -> Inexact, both!(cosh), ["sinh(x) * d"], "The hyperbolic cosine";
    Tanh "tanh" (1, Any) -> Inexact, both!(tanh), ["square(1 / cosh(x)) * d"], "The hyperbolic tangent";
    Asinh "asinh" "arcsinh" (1, Any) -> Inexact, both!(asinh), ["d / cosh(r)"], "The inverse hyperbolic sine";
    Acosh "acosh" "arccosh" (1, Any) -> Inexact, both!(acosh), ["d / (sqrt(x - 1) * sqrt(x + 1))"],
        "The inverse hyperbolic cosine";
    Atanh "atanh" "arctanh" (1, Any) -> Inexact, both!(atanh), ["d / ((1 - x) * (1 + x))"],
        "The inverse hyperbolic tangent";
    Erf "erf" (1, Real) -> Inexact, real!(erf(x)), ["exp(-square(like(r, x))) * 1.1283791670955126 * d"],
        "The error function";
    Erfc "erfc" (1, Real) -> Inexact, real!(erfc(x)), ["exp(-square(like(r, x))) * -1.1283791670955126 * d"],
        "`1 - erf(x)`, accurate for large `x`";
    Erfinv "erfinv" (1, Real) -> Inexact, real!(erfinv(x)), ["exp(r * r) * 0.886226925452758 * d"],
        "The inverse of `erf`";
    Ndtr "ndtr" (1, Real) -> Inexact, real!(ndtr(x)), ["exp(square(like(r, x)) * -0.5) * 0.3989422804014327 * d"],
        "The standard normal distribution function";
    Ndtri "ndtri" (1, Real) -> Inexact, real!(ndtri(x)), ["exp(r * r * 0.5) * 2.5066282746310007 * d"],
        "The inverse of `ndtr`";
    Gamma "gamma" "tgamma" (1, Real) -> Inexact, real!(gamma(x)), ["r * polygamma(0, x) * d"], "The gamma function";
    Lgamma "lgamma" "gammaln" (1, Real) -> Inexact, real!(lgamma(x)), ["polygamma(0, x) * d"], "`log(abs(gamma(x)))`";
    Polygamma "polygamma" (2, Real) -> Inexact, power::polygamma, ["", "polygamma(x + 1, y) * d"],
        "Derivative number `x + 1` of `lgamma`, at `y`; `x` is a literal";

    Complex "complex" (2, Real) -> Pair, cast::complex, ["d", "complex(0, d)"], "`x + y*1i`, from its exact parts";
    Re "real" (1, Any) -> Part, cast::real, ["real(d)"], "The real part";
    Im "imag" (1, Any) -> Part, cast::imag, ["imag(d)"], "The imaginary part";
    Conj "conj" "conjugate" (1, Any) -> Same, cast::conj, ["conj(d)"], "The complex conjugate";
    Abs2 "abs2" (1, Any) -> Magnitude, arithmetic::abs2, ["2 * real(conj(x) * d)"], "The squared magnitude";
    Arg "arg" "angle" (1, Any) -> Angle, power::arg, ["imag(d / x)"], "The angle from the positive real axis";

    Bool "bool" "bool_" (1, Any) -> Cast(DType::Bool), cast::cast, [], "Whether `x` is not zero";
    I8 "i8" "int8" (1, Real) -> Cast(DType::I8), cast::cast, [], "Truncates and saturates to `i8`";
    I16 "i16" "int16" (1, Real) -> Cast(DType::I16), cast::cast, [], "Truncates and saturates to `i16`";
    I32 "i32" "int32" (1, Real) -> Cast(DType::I32), cast::cast, [], "Truncates and saturates to `i32`";
    I64 "i64" "int64" "int" (1, Real) -> Cast(DType::I64), cast::cast, [], "Truncates and saturates to `i64`";
    U8 "u8" "uint8" (1, Real) -> Cast(DType::U8), cast::cast, [], "Truncates and saturates to `u8`";
    U16 "u16" "uint16" (1, Real) -> Cast(DType::U16), cast::cast, [], "Truncates and saturates to `u16`";
    U32 "u32" "uint32" (1, Real) -> Cast(DType::U32), cast::cast, [], "Truncates and saturates to `u32`";
    U64 "u64" "uint64" (1, Real) -> Cast(DType::U64), cast::cast, [], "Truncates and saturates to `u64`";
    F32 "f32" "float32" (1, Real) -> Cast(DType::F32), cast::cast, ["f32(d)"], "Rounds to `f32`";
    F64 "f64" "float64" (1, Real) -> Cast(DType::F64), cast::cast, ["f64(d)"], "Rounds to `f64`";
    C64 "c64" "complex64" (1, Any) -> Cast(DType::C64), cast::cast, ["c64(d)"], "Rounds to `c64`";
    C128 "c128" "complex128" (1, Any) -> Cast(DType::C128), cast::cast, ["c128(d)"], "Rounds to `c128`";
    Like "like" (2, Any) -> Like, cast::second, ["", "like(x, d)"],
        "`y` as a float or complex number with the precision of `x`, broadcast against it";

    Sum "sum" (1, Any) -> Folded(Fold::Sum), elsewhere, ["sum(d)"], "The sum of the elements";
    Prod "prod" (1, Any) -> Folded(Fold::Prod), elsewhere,
        ["rest = prod(where(x == 0, 1, like(x, x))); zeros = sum(x == 0)
          where(zeros == 0, rest * sum(d / where(x == 0, 1, x)), where(zeros == 1, rest * sum(where(x == 0, d, 0)), 0))"],
        "The product of the elements";
    Mean "mean" (1, Any) -> Folded(Fold::Sum), elsewhere, ["mean(d)"], "The mean of the elements";
    Amin "amin" (1, Real) -> Folded(Fold::Min), elsewhere,
        ["at = x == amin(x, keepdims=true); sum(where(at, d, 0)) / like(r, sum(at))"], "The smallest element; NaN if any is";
    Amax "amax" (1, Real) -> Folded(Fold::Max), elsewhere,
        ["at = x == amax(x, keepdims=true); sum(where(at, d, 0)) / like(r, sum(at))"], "The largest element; NaN if any is";
    Any "any" (1, Any) -> Folded(Fold::Any), elsewhere, [], "Whether any element is not zero";
    All "all" (1, Any) -> Folded(Fold::All), elsewhere, [], "Whether no element is zero";

    Diff "diff" (2, Any) -> Like, elsewhere, [], "The exact derivative of `x` by the variable `y`";
    Uniform "uniform" (0, Any) -> Drawn, elsewhere, [], "A random `f64` from 0 up to, but not including, 1";
    Normal "normal" (0, Any) -> Drawn, elsewhere, [], "A random `f64` from the standard normal distribution";

    // The rows from here on are not listed: other operations leave them in a graph.
    Caret "^" (2, Any) -> Power, power::power, POWER, "`x ** y`, unless it may mean `xor(x, y)`";
    ByScalar "by_scalar" (2, Any) -> Second, cast::second, ["", "by_scalar(x, d)"], "`y`, provided that `x` is a scalar";
}
