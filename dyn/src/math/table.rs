//! The table of maths functions.
//!
//! A row and a definition give a function to formulas and to `diff`, to [`math`](super) for closures,
//! to the [`Number`](crate::Number) traits and to the builder.

/// Invokes a macro with the given tokens and then each row, which is
/// `Op name(operands) "alias"...: Domain, [derivative], help;`.
///
/// The function of that name in `math::real` defines it, and for the domain `Any` so does the one in
/// `math::complex`. `Operation::derivative` says how derivatives are written, and
/// `graph/diff/edges.rs` lists the functions whose slope is somewhere infinite or fades to zero.
macro_rules! with_maths {
    ($macro:ident! { $($given:tt)* }) => {$macro! {
        $($given)*
        Exp exp(x): Any, ["r * d"], "e to the power `x`";
        Exp2 exp2(x): Real, ["r * 0.6931471805599453 * d"], "2 to the power `x`";
        Expm1 expm1(x): Any, ["exp(x) * d"], "`exp(x) - 1`, accurate near 0";
        Log log(x) "ln": Any, ["d / x"], "The natural logarithm";
        Log2 log2(x): Any, ["d / x * 1.4426950408889634"], "The logarithm to base 2";
        Log10 log10(x): Any, ["d / x * 0.4342944819032518"], "The logarithm to base 10";
        Log1p log1p(x): Any, ["d / (1 + x)"], "`log(1 + x)`, accurate near 0";
        Cbrt cbrt(x): Real, ["d / (3 * (r * r))"], "The cube root";
        Hypot hypot(x, y): Real, ["where(r == 0, 0, x / r) * d", "where(r == 0, 0, y / r) * d"],
            "`sqrt(x*x + y*y)`, without early overflow";
        Nextafter nextafter(x, y): Real, ["d"], "The number of the same type that follows `x` on the way to `y`";
        Sin sin(x): Any, ["cos(x) * d"], "The sine";
        Cos cos(x): Any, ["-sin(x) * d"], "The cosine";
        Tan tan(x): Any, ["(1 + r * r) * d"], "The tangent";
        Cot cot(x): Any, ["-(1 + r * r) * d"], "The cotangent, `1 / tan(x)`";
        Sec sec(x): Any, ["r * tan(x) * d"], "The secant, `1 / cos(x)`";
        Csc csc(x): Any, ["-(r * cot(x)) * d"], "The cosecant, `1 / sin(x)`";
        Asin asin(x) "arcsin": Any, ["d / sqrt((1 - x) * (1 + x))"], "The inverse sine";
        Acos acos(x) "arccos": Any, ["-d / sqrt((1 - x) * (1 + x))"], "The inverse cosine";
        Atan atan(x) "arctan": Any, ["d / (1 + square(like(r, x)))"], "The inverse tangent";
        Atan2 atan2(x, y) "arctan2": Real, ["y / hypot(x, y) / hypot(x, y) * d", "-(x / hypot(x, y) / hypot(x, y)) * d"],
            "The angle of the point `y` across and `x` up";
        Sinh sinh(x): Any, ["cosh(x) * d"], "The hyperbolic sine";
        Cosh cosh(x): Any, ["sinh(x) * d"], "The hyperbolic cosine";
        Tanh tanh(x): Any, ["square(1 / cosh(x)) * d"], "The hyperbolic tangent";
        Asinh asinh(x) "arcsinh": Any, ["d / cosh(r)"], "The inverse hyperbolic sine";
        Acosh acosh(x) "arccosh": Any, ["d / (sqrt(x - 1) * sqrt(x + 1))"], "The inverse hyperbolic cosine";
        Atanh atanh(x) "arctanh": Any, ["d / ((1 - x) * (1 + x))"], "The inverse hyperbolic tangent";
        Erf erf(x): Real, ["exp(-square(like(r, x))) * 1.1283791670955126 * d"], "The error function";
        Erfc erfc(x): Real, ["exp(-square(like(r, x))) * -1.1283791670955126 * d"],
            "`1 - erf(x)`, accurate for large `x`";
        Erfinv erfinv(x): Real, ["exp(r * r) * 0.886226925452758 * d"], "The inverse of `erf`";
        Ndtr ndtr(x): Real, ["exp(square(like(r, x)) * -0.5) * 0.3989422804014327 * d"],
            "The standard normal distribution function";
        Ndtri ndtri(x): Real, ["exp(r * r * 0.5) * 2.5066282746310007 * d"], "The inverse of `ndtr`";
        Gamma gamma(x) "tgamma": Real, ["r * polygamma(0, x) * d"], "The gamma function";
        Lgamma lgamma(x) "gammaln": Real, ["polygamma(0, x) * d"], "`log(abs(gamma(x)))`";
        Airyai airyai(x): Real, ["airyaiprime(x) * d"], "The Airy function Ai";
        Airyaiprime airyaiprime(x): Real, ["x * airyai(x) * d"], "The derivative of Ai";
        Airybi airybi(x): Real, ["airybiprime(x) * d"], "The Airy function Bi";
        Airybiprime airybiprime(x): Real, ["x * airybi(x) * d"], "The derivative of Bi";
    }};
}

/// Invokes a macro with each function of several results, as `name(operands) -> [Op, ...], help;`.
///
/// Each result is a row above. The function of that name in `math::real` gives them all, as an array.
macro_rules! with_tuples {
    ($macro:ident) => {
        $macro! {
            airy(x) -> [Airyai, Airyaiprime, Airybi, Airybiprime], "The Airy functions Ai, Ai', Bi and Bi'";
        }
    };
}

/// Invokes a macro with `name(operands) help;` for each function of this domain.
macro_rules! with_domain {
    ($wanted:ident, $macro:ident) => {
        with_maths!(with_domain! { @rows $wanted $macro });
    };
    (@rows $wanted:ident $macro:ident
        $($op:ident $name:ident $operands:tt $($alias:literal)*: $domain:ident, $derivative:tt, $help:literal;)*) => {
        $(with_domain!(@row $wanted $domain $macro! { $name $operands $help; });)*
    };
    (@row Any Any $($invocation:tt)*) => { $($invocation)* };
    (@row Real Real $($invocation:tt)*) => { $($invocation)* };
    (@row $($other:tt)*) => {};
}
