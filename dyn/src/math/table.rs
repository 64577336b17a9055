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
///
/// The rows here are those of the special functions. The others are in `with_elementary!`.
macro_rules! with_maths {
    ($macro:ident! { $($given:tt)* }) => {with_elementary! {
        $macro! { $($given)* }
        Erf erf(x): Any, ["exp(-square(like(r, x))) * 1.1283791670955126 * d"], "The error function";
        Erfc erfc(x): Real, ["exp(-square(like(r, x))) * -1.1283791670955126 * d"],
            "`1 - erf(x)`, accurate for large `x`";
        Erfinv erfinv(x): Real, ["exp(r * r) * 0.886226925452758 * d"], "The inverse of `erf`";
        Ndtr ndtr(x): Real, ["exp(square(like(r, x)) * -0.5) * 0.3989422804014327 * d"],
            "The standard normal distribution function";
        Ndtri ndtri(x): Real, ["exp(r * r * 0.5) * 2.5066282746310007 * d"], "The inverse of `ndtr`";
        Gamma gamma(x) "tgamma": Any, ["r * polygamma(0, x) * d"], "The gamma function";
        Lgamma lgamma(x) "gammaln": Real, ["polygamma(0, x) * d"], "`log(abs(gamma(x)))`";
        Digamma digamma(x) "psi": Real, ["polygamma(1, x) * d"], "The derivative of `lgamma`";
        Beta beta(x, y): Real,
            ["r * like(r, digamma(f64(x)) - digamma(f64(x) + y)) * d", "r * like(r, digamma(f64(y)) - digamma(f64(x) + y)) * d"],
            "`gamma(x) * gamma(y) / gamma(x + y)`";
        Betaln betaln(x, y): Real,
            ["like(r, digamma(f64(x)) - digamma(f64(x) + y)) * d", "like(r, digamma(f64(y)) - digamma(f64(x) + y)) * d"],
            "`log(abs(beta(x, y)))`";
        Binom binom(x, y): Real, [slopes::BINOM_BY_N, slopes::BINOM_BY_K], "The binomial coefficient: `x` choose `y`";
        Gammainc gammainc(x, y): Real, ["gammainc_slope(x, y) * d", "gamma_density(x, y) * d"],
            "The share of the gamma distribution of shape `x` that is below `y`";
        Gammaincc gammaincc(x, y): Real, ["-gammainc_slope(x, y) * d", "-gamma_density(x, y) * d"],
            "`1 - gammainc(x, y)`, accurate where it is small";
        Betainc betainc(x, y, z): Real, ["unknown", "unknown", "beta_density(x, y, z) * d"],
            "The share of the beta distribution with the parameters `x` and `y` that is below `z`";
        Erfcx erfcx(x): Real, [slopes::ERFCX], "`exp(x*x) * erfc(x)`, without overflow or underflow";
        Erfi erfi(x): Real, ["exp(square(like(r, x))) * 1.1283791670955126 * d"], "The imaginary error function";
        Dawsn dawsn(x): Real, [slopes::DAWSN], "Dawson's integral";
        VoigtProfile voigt_profile(x, y, z): Real, [slopes::VOIGT_BY_X, slopes::VOIGT_BY_SIGMA, slopes::VOIGT_BY_GAMMA],
            "At `x`, a normal density of standard deviation `y` convolved with a Cauchy one of half width `z`";
        LogNdtr log_ndtr(x): Real, ["0.7978845608028654 / erfcx(like(r, x) * -0.7071067811865476) * d"],
            "`log(ndtr(x))`, accurate in both tails";
        Expit expit(x): Real, ["r * expit(-like(r, x)) * d"], "The logistic function, `1 / (1 + exp(-x))`";
        Logit logit(x): Real, ["d / (x * (1 - like(r, x)))"], "The inverse of `expit`";
        Logaddexp logaddexp(x, y): Real,
            ["expit(where(x == y, 0, like(r, x) - y)) * d", "expit(where(x == y, 0, like(r, y) - x)) * d"],
            "`log(exp(x) + exp(y))`, without overflow";
        Xlogy xlogy(x, y): Any, ["log(like(r, y)) * d", "zero_where(like(r, x) / y, x == 0 and y == 0) * d"],
            "`x * log(y)`, and 0 where `x` is 0";
        Xlog1py xlog1py(x, y): Any, ["log1p(like(r, y)) * d", "zero_where(x / (1 + like(r, y)), x == 0 and y == -1) * d"],
            "`x * log1p(y)`, and 0 where `x` is 0";
        Sinc sinc(x): Any, [slopes::SINC], "`sin(pi*x) / (pi*x)`, and 1 at 0";
        Lambertw lambertw(x): Real, ["exp(-r) / (1 + r) * d"],
            "The `w` from -1 up for which `w * exp(w)` is `x`; `lambertw(x, -1)` is `lambertwm1(x)`";
        Lambertwm1 lambertwm1(x): Real, ["r / (1 + r) / x * d"], "The `w` from -1 down for which `w * exp(w)` is `x`";
        Ellipk ellipk(x): Real, [slopes::ELLIPK], "The complete elliptic integral of the first kind, of the parameter m";
        Ellipe ellipe(x): Real, [slopes::ELLIPE], "The complete elliptic integral of the second kind, of the parameter m";
        Expi expi(x): Real, ["exp(x) / x * d"], "The exponential integral Ei";
        Exp1 exp1(x): Real, ["-exp(-like(r, x)) / x * d"], "The exponential integral E1";
        Sinint sinint(x): Real, ["where(abs(like(r, x)) < 1, sinc(x / pi), sin(x) / x) * d"], "The sine integral";
        Cosint cosint(x): Real, ["cos(x) / x * d"], "The cosine integral of `abs(x)`";
        Zeta zeta(x): Real, ["zeta_slope(x) * d"], "Riemann's zeta function; `zeta(x, y)` is `hurwitz_zeta(x, y)`";
        HurwitzZeta hurwitz_zeta(x, y): Real,
            ["hurwitz_zeta_slope(x, y) * d", "-like(r, x) * hurwitz_zeta(like(r, x) + 1, y) * d"],
            "The sum of `(y + k)^-x` over all whole `k` from 0";
        EvalLegendre eval_legendre(x, y): Real, ["", "gegenbauer(abs(like(r, x) + 0.5) - 1.5, 1.5, y) * d"],
            "Legendre's polynomial of degree `x`, at `y`";
        EvalChebyt eval_chebyt(x, y): Real, ["", "abs(like(r, x)) * gegenbauer(abs(like(r, x)) - 1, 1, y) * d"],
            "Chebyshev's polynomial of the first kind and degree `x`, at `y`";
        EvalHermite eval_hermite(x, y): Real, ["", "2 * like(r, x) * eval_hermite(max(like(r, x) - 1, 0), y) * d"],
            "The physicists' Hermite polynomial of degree `x`, at `y`";
        EvalLaguerre eval_laguerre(x, y): Real, ["", "-generalised_laguerre(like(r, x) - 1, 1, y) * d"],
            "Laguerre's polynomial of degree `x`, at `y`";
        J0 j0(x): Real, ["-j1(x) * d"], "The Bessel function of the first kind and order 0";
        J1 j1(x): Real, [slopes::J1], "The Bessel function of the first kind and order 1";
        Y0 y0(x): Real, ["-y1(x) * d"], "The Bessel function of the second kind and order 0";
        Y1 y1(x): Real, ["(y0(x) - r / x) * d"], "The Bessel function of the second kind and order 1";
        I0 i0(x): Real, ["i1(x) * d"], "The modified Bessel function of the first kind and order 0";
        I1 i1(x): Real, [slopes::I1], "The modified Bessel function of the first kind and order 1";
        K0 k0(x): Real, ["-k1(x) * d"], "The modified Bessel function of the second kind and order 0";
        K1 k1(x): Real, ["-(k0(x) + r / x) * d"], "The modified Bessel function of the second kind and order 1";
        I0e i0e(x): Real, [slopes::I0E], "`i0(x) * exp(-abs(x))`, without overflow";
        I1e i1e(x): Real, [slopes::I1E], "`i1(x) * exp(-abs(x))`, without overflow";
        K0e k0e(x): Real, [slopes::K0E], "`k0(x) * exp(x)`, without underflow";
        K1e k1e(x): Real, [slopes::K1E], "`k1(x) * exp(x)`, without underflow";
        Jv jv(x, y): Real, ["unknown", "(jv(like(r, x) - 1, y) - jv(like(r, x) + 1, y)) * 0.5 * d"],
            "The Bessel function of the first kind and order `x`, at `y`";
        Yv yv(x, y): Real, ["unknown", "(yv(like(r, x) - 1, y) - yv(like(r, x) + 1, y)) * 0.5 * d"],
            "The Bessel function of the second kind and order `x`, at `y`";
        Iv iv(x, y): Real, ["unknown", "(iv(like(r, x) - 1, y) + iv(like(r, x) + 1, y)) * 0.5 * d"],
            "The modified Bessel function of the first kind and order `x`, at `y`";
        Kv kv(x, y): Real, ["unknown", "(kv(like(r, x) - 1, y) + kv(like(r, x) + 1, y)) * -0.5 * d"],
            "The modified Bessel function of the second kind and order `x`, at `y`";
        Airyai airyai(x): Real, ["airyaiprime(x) * d"], "The Airy function Ai";
        Airyaiprime airyaiprime(x): Real, ["x * airyai(x) * d"], "The derivative of Ai";
        Airybi airybi(x): Real, ["airybiprime(x) * d"], "The Airy function Bi";
        Airybiprime airybiprime(x): Real, ["x * airybi(x) * d"], "The derivative of Bi";
    }};
}

/// The same for the rows of the elementary functions, which come first. Any further rows follow those.
macro_rules! with_elementary {
    ($macro:ident! { $($given:tt)* } $($further:tt)*) => {$macro! {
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
        $($further)*
    }};
}

/// Invokes a macro with each function of several results, as `name(operands) -> [Op, ...], help;`.
///
/// Each result is a row above. The function of that name in `math::real` gives them all, as an array.
macro_rules! with_tuples {
    ($macro:ident) => {
        $macro! {
            airy(x) -> [Airyai, Airyaiprime, Airybi, Airybiprime], "The Airy functions Ai, Ai', Bi and Bi'";
            sici(x) -> [Sinint, Cosint], "The sine integral and the cosine integral";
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
