//! The table of operations. The parser, the printer, the types, `diff` and the lowering all read it.
//!
//! The rows of the maths functions come from `math/table.rs`.

use super::Domain::*;
use super::Recipe::*;
use super::Rule::*;
use super::{Operation, slopes};
use crate::DType;
use crate::graph::{LOG_SUM_EXP, MEDIAN};
use crate::lower::call::{Call, Lowered, any, real};
use crate::lower::{
    arithmetic, cast, choice, closure, division, float_sums, logic, ordering, power, same_type, sampling,
    similar_floats, tallies,
};
use crate::plan::Fold;

/// Each row is: `Op [names] (arity, Domain) -> Rule, lowering, [derivative], help;`
macro_rules! operations {
    ({ $($before:tt)* } { $($after:tt)* }
        $($op:ident $name:ident($($operand:ident),*) $($alias:literal)*: $domain:ident, $derivative:tt, $help:literal;)*) => {
        operations! {
            $($before)*
            $($op [stringify!($name) $(, $alias)*] ([$(stringify!($operand)),*].len(), $domain) -> Inexact,
                operations!(@lowering $domain $name($($operand),*)), $derivative, $help;)*
            $($after)*
        }
    };
    (@lowering Any $($function:tt)*) => { any!($($function)*) };
    (@lowering Real $($function:tt)*) => { real!($($function)*) };
    ($($op:ident [$name:expr $(, $alias:literal)*] ($arity:expr, $domain:ident) -> $rule:expr, $lower:expr,
        $derivative:expr, $help:literal;)*) => {
        /// The position of a row.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Op { $($op),* }

        impl Op {
            pub const COUNT: usize = [$(Op::$op),*].len();

            pub fn by_name(name: &str) -> Option<Op> {
                match name {
                    $($name $(| $alias)* => Some(Op::$op),)*
                    _ => None,
                }
            }

            #[inline]
            pub const fn arity(self) -> usize {
                const ARITIES: &[u8] = &[$($arity as u8),*];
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

impl Op {
    /// The rows from this one on are not listed for users. Other operations leave them in a graph, so a printed
    /// formula may call them.
    pub const FIRST_UNLISTED: Op = Op::Caret;
    /// No formula can call the rows from this one on.
    pub const FIRST_INTERNAL: Op = Op::TruthLike;
}

/// Stands for the lowering of an operation that is not element-wise, or that is rewritten before it is lowered.
fn elsewhere(_: &Call) -> Lowered {
    unreachable!("this operation has no lowering of its own")
}

const POWER: [&str; 2] = [
    "zero_where(y * like(r, x)**(y - 1), y == 0) * d",
    // At 0 any negative number can stand for the logarithm in a slope by `x`, unless the exponent is 1.
    "zero_where(r * log(where(x == 0 and r == 0 and y != 1, 0.5, like(r, x))), r == 0) * d",
];
const SMALLER: [&str; 2] = [
    "where(y < x, 0, where(x == y, like(r, 0.5), 1) * like(r, d))",
    "where(x < y, 0, where(x == y, like(r, 0.5), 1) * like(r, d))",
];
const LARGER: [&str; 2] = [SMALLER[1], SMALLER[0]];
/// `isnan` is true of a missing operand too, of which a comparison would be missing.
const CHOSEN: [&str; 2] = [
    "where(isnan(x) or r != x, 0, where(isnan(y) or x != y, 1, like(r, 0.5)) * like(r, d))",
    "where(isnan(y) or r != y, 0, where(isnan(x) or x != y, 1, like(r, 0.5)) * like(r, d))",
];
/// Stands for the rules of an operation that `diff` takes apart into two others.
const TAKEN_APART: [&str; 3] = ["taken apart"; 3];

/// The slope of a product is the product times the sum of `d / x`. That fails for a factor of zero, and loses digits
/// for a tiny one, so the one or two `small` factors that would dominate the sum are differentiated on their own.
/// The others are lifted by powers of two, so that their product does not underflow before its slope does.
const PRODUCT: &str = "
    x = like(x, x); inverse = 1 / abs(x); total = sum(inverse, keepdims=true)
    small = 2.9 * inverse >= total
    lift = where(small or isinf(total), 0, trunc(inverse / total * log2(total)))
    lifted = prod(where(small, 1, x * exp2(lift))); back = exp2(-sum(lift))
    others = lifted * back; slope_of_others = lifted * (sum(where(small, 0, d / x)) * back)

    count = sum(small); sum_x = sum(where(small, x, 0)); sum_d = sum(where(small, d, 0))
    # With three zeros the slope is 0 and so is the next. Those after it are not known here, and come to NaN.
    nothing = where(sum_x == 0, sum_x, 0)
    slope_of_two = sum_d * sum_x - sum(where(small, d * x, 0))
    slope_of_small = count < 2 ? sum_d : count == 2 ? slope_of_two : nothing * sqrt(nothing)
    others * slope_of_small + zero_where(slope_of_others * prod(where(small, x, 1)), slope_of_others == 0)";

with_maths!(operations! {{
    Add ["add"] (2, Any) -> Widened, arithmetic::add, ["d", "d"], "`x + y`";
    Sub ["subtract"] (2, Any) -> Widened, arithmetic::subtract, ["d", "-d"], "`x - y`";
    Mul ["multiply"] (2, Any) -> Widened, arithmetic::multiply, ["d * y", "x * d"], "`x * y`";
    Div ["divide", "true_divide"] (2, Any) -> Inexact, arithmetic::divide, ["d / y", "-(r * (d / y))"], "`x / y`";
    FloorDiv ["floor_divide"] (2, Real) -> Widened, division::floor_divide, [], "`x // y`, the quotient rounded down";
    Mod ["mod", "remainder"] (2, Real) -> Widened, division::modulo, ["d", "-(x // y * d)"],
        "`x % y`, the remainder with the sign of `y`";
    Pow ["pow", "power"] (2, Any) -> Power, power::power, POWER, "`x ** y`";
    Neg ["negative"] (1, Any) -> Widened, arithmetic::negative, ["-d"], "`-x`";
    Less ["less"] (2, Real) -> Truth, logic::less, [], "`x < y`";
    LessEqual ["less_equal"] (2, Real) -> Truth, logic::less_equal, [], "`x <= y`";
    Greater ["greater"] (2, Real) -> Truth, logic::greater, [], "`x > y`";
    GreaterEqual ["greater_equal"] (2, Real) -> Truth, logic::greater_equal, [], "`x >= y`";
    Equal ["equal"] (2, Any) -> Truth, logic::equal, [], "`x == y`";
    NotEqual ["not_equal"] (2, Any) -> Truth, logic::not_equal, [], "`x != y`";
    And ["logical_and"] (2, Any) -> Truth, logic::and, [], "`x and y`: whether neither is zero";
    Or ["logical_or"] (2, Any) -> Truth, logic::or, [], "`x or y`: whether either is not zero";
    Not ["logical_not"] (1, Any) -> Truth, logic::not, [], "`not x`: whether `x` is zero";
    LogicalXor ["logical_xor"] (2, Any) -> Truth, logic::xor, [], "Whether exactly one of `x` and `y` is zero";
    BitAnd ["bitwise_and"] (2, Whole) -> Common, logic::bit_and, [], "`x & y`";
    BitOr ["bitwise_or"] (2, Whole) -> Common, logic::bit_or, [], "`x | y`";
    Xor ["xor", "bitwise_xor"] (2, Whole) -> Common, logic::bit_xor, [], "The exclusive or of each bit";
    Invert ["invert", "bitwise_not", "bitwise_invert"] (1, Whole) -> Same, logic::invert, [], "`~x`";
    Shl ["left_shift", "bitwise_left_shift"] (2, Whole) -> Widened, logic::shift_left, [], "`x << y`";
    Shr ["right_shift", "bitwise_right_shift"] (2, Whole) -> Widened, logic::shift_right, [], "`x >> y`";

    Abs ["abs", "absolute", "fabs"] (1, Any) -> Magnitude, arithmetic::abs, ["real(conj(sign(x)) * d)"], "The magnitude";
    Sign ["sign"] (1, Any) -> Widened, arithmetic::sign,
        ["zero_where(where(x == 0, 0, (d - r * real(conj(r) * d)) / abs(x)), imag(r) == 0 and imag(d) == 0)"],
        "-1, 0 or 1; for a complex number, `x / abs(x)`";
    Copysign ["copysign"] (2, Real) -> Inexact, real!(copysign(x, y)), ["sign(x) * sign(r) * d"],
        "The magnitude of `x` with the sign of `y`";
    Signbit ["signbit"] (1, Real) -> Truth, logic::signbit, [], "Whether `x` is negative or -0";
    Min ["min", "minimum"] (2, Real) -> Common, choice::min, SMALLER, "The smallest of two or more; NaN if any is";
    Max ["max", "maximum"] (2, Real) -> Common, choice::max, LARGER, "The largest of two or more; NaN if any is";
    Fmin ["fmin"] (2, Real) -> Common, choice::fmin, CHOSEN, "The smaller of two, ignoring a NaN or a missing one";
    Fmax ["fmax"] (2, Real) -> Common, choice::fmax, CHOSEN, "The larger of two, ignoring a NaN or a missing one";
    Clip ["clip"] (3, Real) -> Common, choice::clip, TAKEN_APART, "`min(max(x, y), z)`";
    Where ["where"] (3, Any) -> Choice, choice::select,
        ["", "where(x, like(real(r), d), 0)", "where(x, 0, like(real(r), d))"], "`y` where `x` is true, else `z`";
    Floor ["floor"] (1, Real) -> Same, arithmetic::floor, [], "Rounds down";
    Ceil ["ceil"] (1, Real) -> Same, arithmetic::ceil, [], "Rounds up";
    Trunc ["trunc", "fix"] (1, Real) -> Same, arithmetic::trunc, [], "Rounds towards zero";
    Round ["round", "rint", "around"] (1, Any) -> Same, arithmetic::round, [],
        "Rounds to the nearest, ties to even; `round(x, 2)` keeps two decimals";
    Fmod ["fmod"] (2, Real) -> Widened, division::fmod, ["d", "-round((x - r) / y) * d"],
        "The remainder with the sign of `x`";
    Fma ["fma"] (3, Real) -> Widened, arithmetic::fma, TAKEN_APART, "`x * y + z`, rounded once";
    Sqrt ["sqrt"] (1, Any) -> Inexact, power::sqrt, ["d / (2 * r)"], "The square root";
    Square ["square"] (1, Any) -> Widened, arithmetic::square, ["2 * (x * d)"], "`x * x`";
    IsNan ["isnan"] (1, Any) -> Truth, logic::isnan, [], "Whether `x` is missing, or it or a part of it is NaN";
    IsNull ["isnull"] (1, Any) -> Truth, elsewhere, [], "Whether `x` is missing";
    Coalesce ["coalesce"] (2, Any) -> Common, elsewhere,
        ["where(isnull(x), 0, like(real(r), d))", "where(isnull(x), like(real(r), d), 0)"],
        "The first of any number of operands that is not missing";
    IsInf ["isinf"] (1, Any) -> Truth, logic::isinf, [], "Whether `x`, or a part of it, is infinite";
    IsFinite ["isfinite"] (1, Any) -> Truth, logic::isfinite, [], "Whether `x` is neither infinite nor NaN";
    NanToNum ["nan_to_num"] (1, Any) -> Same, same_type::nan_to_num, ["where(r == x, like(real(r), d), 0)"],
        "`x`, with 0 for NaN and the nearest finite number for an infinity";
    Copy ["copy"] (1, Any) -> Same, elsewhere, [], "`x` itself";
    ZerosLike ["zeros_like"] (1, Any) -> Same, same_type::zeros_like, [], "0, with the type and shape of `x`";
    OnesLike ["ones_like"] (1, Any) -> Same, same_type::ones_like, [], "1, with the type and shape of `x`";
    Radians ["radians", "deg2rad"] (1, Real) -> Inexact, arithmetic::radians, ["radians(d)"], "`x * (pi / 180)`";
    Degrees ["degrees", "rad2deg"] (1, Real) -> Inexact, arithmetic::degrees, ["degrees(d)"], "`x * (180 / pi)`";
} {
    Polygamma ["polygamma"] (2, Any) -> Inexact, power::polygamma, ["", "polygamma(x + 1, y) * d"],
        "Derivative number `x + 1` of `lgamma`, at `y`; `x` is a literal";
    Wofz ["wofz"] (1, Any) -> Pair, power::wofz, [slopes::WOFZ], "Faddeeva's function, `exp(-x*x) * erfc(-1i*x)`, which is complex";

    Complex ["complex"] (2, Real) -> Pair, cast::complex, ["d", "complex(0, d)"], "`x + y*1i`, from its exact parts";
    Re ["real"] (1, Any) -> Part, cast::real, ["real(d)"], "The real part";
    Im ["imag"] (1, Any) -> Part, cast::imag, ["imag(d)"], "The imaginary part";
    Conj ["conj", "conjugate"] (1, Any) -> Same, cast::conj, ["conj(d)"], "The complex conjugate";
    Abs2 ["abs2"] (1, Any) -> Magnitude, arithmetic::abs2, ["2 * real(conj(x) * d)"], "The squared magnitude";
    Arg ["arg", "angle"] (1, Any) -> Angle, power::arg, ["imag(d / x)"], "The angle from the positive real axis";

    Bool ["bool", "bool_"] (1, Any) -> Cast(DType::Bool), cast::cast, [], "Whether `x` is not zero";
    I8 ["i8", "int8"] (1, Real) -> Cast(DType::I8), cast::cast, [], "Truncates and saturates to `i8`";
    I16 ["i16", "int16"] (1, Real) -> Cast(DType::I16), cast::cast, [], "Truncates and saturates to `i16`";
    I32 ["i32", "int32"] (1, Real) -> Cast(DType::I32), cast::cast, [], "Truncates and saturates to `i32`";
    I64 ["i64", "int64", "int"] (1, Real) -> Cast(DType::I64), cast::cast, [], "Truncates and saturates to `i64`";
    U8 ["u8", "uint8"] (1, Real) -> Cast(DType::U8), cast::cast, [], "Truncates and saturates to `u8`";
    U16 ["u16", "uint16"] (1, Real) -> Cast(DType::U16), cast::cast, [], "Truncates and saturates to `u16`";
    U32 ["u32", "uint32"] (1, Real) -> Cast(DType::U32), cast::cast, [], "Truncates and saturates to `u32`";
    U64 ["u64", "uint64"] (1, Real) -> Cast(DType::U64), cast::cast, [], "Truncates and saturates to `u64`";
    F16 ["f16", "float16"] (1, Real) -> Cast(DType::F16), cast::cast, ["f16(d)"], "Rounds to `f16`";
    BF16 ["bf16", "bfloat16"] (1, Real) -> Cast(DType::BF16), cast::cast, ["bf16(d)"], "Rounds to `bf16`";
    F32 ["f32", "float32", "single"] (1, Real) -> Cast(DType::F32), cast::cast, ["f32(d)"], "Rounds to `f32`";
    F64 ["f64", "float64", "float", "double"] (1, Real) -> Cast(DType::F64), cast::cast, ["f64(d)"], "Rounds to `f64`";
    C64 ["c64", "complex64"] (1, Any) -> Cast(DType::C64), cast::cast, ["c64(d)"], "Rounds to `c64`";
    C128 ["c128", "complex128"] (1, Any) -> Cast(DType::C128), cast::cast, ["c128(d)"], "Rounds to `c128`";
    Like ["like"] (2, Any) -> Like, cast::second, ["", "like(x, d)"],
        "`y` as a float or complex number with the precision of `x`, broadcast against it";

    Sum ["sum"] (1, Any) -> Folded(Fold::Sum), elsewhere, ["sum(d)"], "The sum of the elements";
    Prod ["prod"] (1, Any) -> Folded(Fold::Prod), elsewhere, [PRODUCT], "The product of the elements";
    Mean ["mean"] (1, Any) -> Folded(Fold::Sum), elsewhere, ["mean(d)"], "The mean of the elements";
    Amin ["amin"] (1, Real) -> Folded(Fold::Min), elsewhere,
        ["at = x == amin(x, keepdims=true); sum(where(at, d, 0)) / like(r, sum(at))"], "The smallest element; NaN if any is";
    Amax ["amax"] (1, Real) -> Folded(Fold::Max), elsewhere,
        ["at = x == amax(x, keepdims=true); sum(where(at, d, 0)) / like(r, sum(at))"], "The largest element; NaN if any is";
    Any ["any"] (1, Any) -> Folded(Fold::Any), elsewhere, [], "Whether any element is not zero";
    All ["all"] (1, Any) -> Folded(Fold::All), elsewhere, [], "Whether no element is zero";
    Count ["count"] (1, Any) -> Composite(Formula("sum(not isnull(x))")), elsewhere, [], "The number of elements that are not missing";
    LogSumExp ["logsumexp"] (1, Real) -> Composite(Formula(LOG_SUM_EXP)), elsewhere, [], "`log(sum(exp(x)))`, without overflow";
    CountNonzero ["count_nonzero"] (1, Any) -> Composite(Formula("sum(bool(x))")), elsewhere, [], "The number of elements that are not zero";
    Argmin ["argmin"] (1, Real) -> Folded(Fold::Argmin), elsewhere, [], "The position of the first NaN, or else of the first smallest element";
    Argmax ["argmax"] (1, Real) -> Folded(Fold::Argmax), elsewhere, [], "The position of the first NaN, or else of the first largest element";
    Var ["var"] (1, Any) -> Composite(Spread), elsewhere, [], "The variance; `ddof=1` gives that of a sample";
    Std ["std"] (1, Any) -> Composite(Spread), elsewhere, [], "The standard deviation; `ddof=1` gives that of a sample";
    Median ["median"] (1, Real) -> Composite(Formula(MEDIAN)), elsewhere, [], "The middle element, or the mean of the two; NaN if any is";
    Quantile ["quantile"] (2, Real) -> Composite(AtLevels), elsewhere, [], "The value that is the fraction `y` of the way through the sorted elements";
    Percentile ["percentile"] (2, Real) -> Composite(AtLevels), elsewhere, [], "`quantile(x, y / 100)`";
    NanSum ["nansum"] (1, Any) -> Composite(SkippingNan(Op::Sum)), elsewhere, [], "`sum`, skipping NaN";
    NanProd ["nanprod"] (1, Any) -> Composite(SkippingNan(Op::Prod)), elsewhere, [], "`prod`, skipping NaN";
    NanMean ["nanmean"] (1, Any) -> Composite(SkippingNan(Op::Mean)), elsewhere, [], "`mean`, skipping NaN";
    NanMin ["nanmin"] (1, Real) -> Composite(SkippingNan(Op::Amin)), elsewhere, [], "`amin`, skipping NaN";
    NanMax ["nanmax"] (1, Real) -> Composite(SkippingNan(Op::Amax)), elsewhere, [], "`amax`, skipping NaN";
    NanArgmin ["nanargmin"] (1, Real) -> Composite(SkippingNan(Op::Argmin)), elsewhere, [], "`argmin`, skipping NaN";
    NanArgmax ["nanargmax"] (1, Real) -> Composite(SkippingNan(Op::Argmax)), elsewhere, [], "`argmax`, skipping NaN";
    NanVar ["nanvar"] (1, Any) -> Composite(SkippingNan(Op::Var)), elsewhere, [], "`var`, skipping NaN";
    NanStd ["nanstd"] (1, Any) -> Composite(SkippingNan(Op::Std)), elsewhere, [], "`std`, skipping NaN";
    NanMedian ["nanmedian"] (1, Real) -> Composite(SkippingNan(Op::Median)), elsewhere, [], "`median`, skipping NaN";
    NanQuantile ["nanquantile"] (2, Real) -> Composite(SkippingNan(Op::Quantile)), elsewhere, [], "`quantile`, skipping NaN";
    NanPercentile ["nanpercentile"] (2, Real) -> Composite(SkippingNan(Op::Percentile)), elsewhere, [], "`percentile`, skipping NaN";

    Diff ["diff"] (2, Any) -> Like, elsewhere, [], "The exact derivative of `x` by the variable `y`";
    Uniform ["uniform"] (0, Any) -> Drawn, elsewhere, [], "A random `f64` from 0 up to, but not including, 1";
    Normal ["normal"] (0, Any) -> Drawn, elsewhere, [], "A random `f64` from the standard normal distribution";
    Exponential ["exponential"] (0, Any) -> Drawn, elsewhere, [], "A random `f64` from the exponential distribution of mean 1";
    StandardGamma ["standard_gamma"] (1, Real) -> Drawn, elsewhere, [], "A random `f64` from the gamma distribution of shape `x` and scale 1";
    Poisson ["poisson"] (1, Real) -> Drawn, elsewhere, [], "A random `i64` from the Poisson distribution of mean `x`";
    Integers ["integers"] (2, Whole) -> Drawn, elsewhere, [], "A random `i64` from `x` up to, but not including, `y`";

    // `FIRST_UNLISTED`.
    Caret ["^"] (2, Any) -> Power, power::power, POWER, "`x ** y`, unless it may mean `xor(x, y)`";
    RoundScaled ["round_scaled"] (2, Any) -> Same, same_type::round_scaled, [], "`round(x * y) / y`, in the type of `x`";
    ZeroWhere ["zero_where"] (2, Any) -> Like, same_type::zero_where, ["d"], "`x`, but 0 where `y` is true; `diff` sees only `x`";
    CheckedIndex ["checked_index"] (2, Whole) -> Position, elsewhere, [],
        "The position of the index `x` among `y` elements, where a negative one counts from the end; an error if there is none";
    ByScalar ["by_scalar"] (2, Any) -> Second, cast::second, ["", "by_scalar(x, d)"], "`y`, provided that `x` is a scalar";
    ValidWhere ["valid_where"] (2, Any) -> Marked, elsewhere, ["", "d"], "`y`, but missing where `x` is false";
    OnlyWhere ["only_where"] (2, Any) -> Marked, elsewhere, ["", "d"], "`y`, which a reduction skips where `x` is false";
    SkipNan ["skip_nan"] (1, Any) -> Marked, elsewhere, ["d"], "`x`, which a reduction skips where it is NaN";
    WithRank ["with_rank"] (2, Any) -> Marked, elsewhere, ["", "d"], "`y`, of which `order_statistic` finds element number `x`";
    OrderStatistic ["order_statistic"] (1, Real) -> Folded(Fold::Select), elsewhere,
        ["at = x == order_statistic(x, keepdims=true); sum(where(at, d, 0)) / like(r, sum(at))"],
        "The element that has the given rank among the sorted ones; NaN if any is";
    ProdFraction ["prod_fraction"] (1, Any) -> Folded(Fold::Prod), elsewhere, [], "A product of floats, but for a power of two";
    ProdExponent ["prod_exponent"] (1, Any) -> Folded(Fold::Prod), elsewhere, [], "The exponent of that power";
    TimesPowerOfTwo ["times_power_of_two"] (2, Any) -> Like, same_type::times_power_of_two, [], "`x * 2**trunc(y)`, rounded once";
    CheckedLevel ["checked_level"] (1, Real) -> Cast(DType::F64), elsewhere, ["d"], "`x`, which must be one number from 0 to 1";
    KeyOrLast ["key_or_last"] (2, Real) -> Position, tallies::key_or_last, [], "`i32(x)` if `x` is from +0 to below `y`, and otherwise the last of `y` keys";
    CheckedEdges ["checked_edges"] (1, Any) -> Truth, elsewhere, [], "`x`, which must be true: whether a histogram's edges are sound";
    DrawnGamma ["drawn_gamma"] (2, Real) -> Inexact, sampling::gamma,
        ["", "where(r == 0, 0, -gammainc_slope(y, r) / gamma_density(y, r)) * d"], "`standard_gamma(y)`, from the uniform draw `x`";
    DrawnPoisson ["drawn_poisson"] (2, Real) -> Position, sampling::poisson, [], "`poisson(y)`, from the uniform draw `x`";
    DrawnInteger ["drawn_integer"] (3, Any) -> Position, sampling::integer, [], "`integers(y, z)`, from the uniform draws that are the parts of `x`";
    GammaDensity ["gamma_density"] (2, Real) -> Inexact, real!(gamma_density(x, y)),
        ["where(r == 0, 0, r * (log(like(r, y)) - digamma(like(r, x)))) * d", "(where(x == 1, 0, r * (like(r, x) - 1) / y) - r) * d"],
        "The derivative of `gammainc(x, y)` by `y`";
    GammaincSlope ["gammainc_slope"] (2, Real) -> Inexact, real!(gammainc_slope(x, y)),
        ["unknown", "gamma_density(x, y) * (log(like(r, y)) - digamma(like(r, x))) * d"], "The derivative of `gammainc(x, y)` by `x`";
    BetaDensity ["beta_density"] (3, Real) -> Inexact, real!(beta_density(x, y, z)),
        ["r * (log(like(r, z)) - digamma(like(r, x)) + digamma(like(r, x) + y)) * d",
            "r * (log1p(-like(r, z)) - digamma(like(r, y)) + digamma(like(r, x) + y)) * d",
            "r * ((like(r, x) - 1) / z - (y - 1) / (1 - like(r, z))) * d"],
        "The derivative of `betainc(x, y, z)` by `z`";
    ZetaSlope ["zeta_slope"] (1, Real) -> Inexact, real!(zeta_slope(x)), ["unknown"], "The derivative of `zeta(x)`";
    HurwitzZetaSlope ["hurwitz_zeta_slope"] (2, Real) -> Inexact, real!(hurwitz_zeta_slope(x, y)),
        ["unknown", "-(hurwitz_zeta(like(r, x) + 1, y) + x * hurwitz_zeta_slope(like(r, x) + 1, y)) * d"],
        "The derivative of `hurwitz_zeta(x, y)` by `x`";
    Gegenbauer ["gegenbauer"] (3, Real) -> Inexact, real!(gegenbauer(x, y, z)), ["", "unknown", "2 * y * gegenbauer(x - 1, y + 1, z) * d"],
        "Gegenbauer's polynomial of degree `x` and parameter `y`, at `z`";
    GeneralisedLaguerre ["generalised_laguerre"] (3, Real) -> Inexact, real!(generalised_laguerre(x, y, z)),
        ["", "unknown", "-generalised_laguerre(x - 1, y + 1, z) * d"], "Laguerre's polynomial of degree `x` and parameter `y`, at `z`";

    // `FIRST_INTERNAL`. These appear when missing values are split, just before lowering.
    TruthLike ["truth_like"] (2, Any) -> Truth, cast::second, [], "The boolean `y`, as weak as `x` and broadcast against it";
    AminOfAny ["amin_of_any"] (1, Real) -> Folded(Fold::Min), elsewhere, [], "`amin`, which of no elements gives any value";
    AmaxOfAny ["amax_of_any"] (1, Real) -> Folded(Fold::Max), elsewhere, [], "`amax`, which of no elements gives any value";
    FirstTrue ["first_true"] (1, Any) -> Folded(Fold::Argmax), elsewhere, [], "The position of the first true element, if there is one";
    WithField ["with_field"] (2, Any) -> Second, cast::second, [], "`y`, with `x` as the second field of the fold around it";
    FloatKey ["float_key"] (1, Real) -> Recast, ordering::float_key, [], "An integer of the same width that sorts as the float `x` does";
    KeyFloat ["key_float"] (1, Whole) -> Recast, ordering::key_float, [], "The float whose key is `x`";
    CheckedKey ["checked_key"] (2, Whole) -> Position, elsewhere, [], "The key `x`, which must be that of one of `y` groups";
    Required ["required"] (2, Any) -> Second, cast::second, [], "The output `y`, which fails the run where `x` is false";

    // These two are a call of the embedder's closure, as `graph/closures.rs` describes.
    Arguments ["closure"] (2, Real) -> Cast(DType::C128), closure::arguments, ["d", "complex(0, d)"], "`x` and `y` as the parts of a `c128`";
    Closure ["call of a closure"] (3, Any) -> Cast(DType::F64), closure::call, ["", "unknown", "unknown"], "Closure number `x` of the parts of `y` and `z`";

    // The planner makes the rows from here on of reductions by groups, and gives their types. `Inexact` marks the dear ones.
    Entry ["entry"] (2, Any) -> Same, tallies::entry, [], "The slot `x` and the amount `y` of a tally";
    Rank ["rank"] (2, Real) -> Same, tallies::rank, [], "An unsigned integer that grows with `x`, or shrinks if `y`";
    OfRank ["of_rank"] (2, Whole) -> Same, tallies::of_rank, [], "The number whose rank is `x`";
    Widened ["widened"] (1, Whole) -> Same, tallies::widen, [], "`x` with 128 bits";
    Narrowed ["sum by groups"] (1, Any) -> Same, elsewhere, [], "`x`, which has 128 bits, with 64";
    FloatClass ["float_class"] (1, Real) -> Same, float_sums::class, [], "The class of a float";
    FloatMagnitude ["float_magnitude"] (1, Real) -> Same, float_sums::magnitude, [], "The magnitude of a float";
    ClassIfUsed ["class_if_used"] (2, Any) -> Same, float_sums::class_if_used, [], "The class `y`, unless the magnitude `x` is 0";
    HighPart ["high_part"] (3, Any) -> Inexact, float_sums::high_part, [], "The high part of a magnitude of a class under a top";
    LowPart ["low_part"] (3, Any) -> Inexact, float_sums::low_part, [], "Its low part";
    RoundedParts ["rounded_parts"] (3, Any) -> Inexact, float_sums::rounded, [], "The float of a high part, a low part and a top";
    SimilarBand ["similar_band"] (2, Real) -> Same, elsewhere, [], "The band of `x`, which is assumed to be similar to `y`";
    SimilarDigits ["similar_digits"] (2, Real) -> Same, similar_floats::digits, [], "Its two digits in that band";
    WithCarry ["with_carry"] (2, Any) -> Same, similar_floats::with_carry, [], "The total `x` of a band, with the carry of `y`, which is that of the band below";
    Remainders ["remainders"] (3, Any) -> Same, similar_floats::remainders, [], "What the totals of three bands have left after their carries";
    RoundedBands ["rounded_bands"] (3, Any) -> Inexact, similar_floats::rounded, [], "The float of the highest total `x` and the remainders `y`, for terms that are similar to `z`";
}});
