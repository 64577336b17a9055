//! A hint for a function that does not exist never leads to another value.

use pointfuse_dyn::{ArrayFunction, Function, Operation, TupleFunction};

use crate::{parse, value};

/// Functions of other languages that no built-in one equals. Many are a letter or two from one.
const OTHER_FUNCTIONS: [&str; 7] = [
    // NumPy
    "median argmax argmin nanmax nanmin nansum nanmean nanprod cumsum cumprod cummax cummin ptp sinc i0 isin isnat \
     isreal isclose isneginf isposinf logaddexp logaddexp2 modf frexp ldexp divmod gcd lcm sort argsort roll flip \
     inner outer dot cross cov corrcoef trace trapz interp unwrap unique ediff1d gradient float16 float128 int128 \
     float_power positive reciprocal heaviside spacing ones zeros full_like empty_like pad tile norm inv det fft \
     real_if_close bitwise_count array arange linspace logspace copyto hanning fmaxnan lag lead shift rank",
    // SciPy
    "erfi erfcx erfcinv gammainc gammaincc gammasgn rgamma loggamma multigammaln beta betaln binom comb perm zeta \
     exp1 expi expn exprel cosm1 log_ndtr ndtri_exp log_expit xlogy xlog1py entr sici shichi sindg cosdg tandg cotdg \
     j0 j1 y0 k0 jv iv airy ellipk dawsn wofz logsumexp softmax powm1 radian chdtr fdtr gdtr pdtr stdtr stdtri expm logm",
    // Excel
    "MEDIAN MODE MAXA MINA MAXIFS SUMIF SUMSQ SUMPRODUCT COUNT COUNTA STDEV VARP ROUNDUP ROUNDDOWN MROUND EVEN ODD \
     ACOT ACOTH SQRTPI GAMMADIST GAMMAINV GEOMEAN HARMEAN IFS IFNA IFERROR ISODD ISERR XOR BITXOR QUOTIENT \
     IMLOG2 IMEXP IMABS PMT FV NPV IRR RATE SLOPE LEN N T LARGE SMALL COMBIN FACTDOUBLE",
    // MATLAB
    "asind acosd atand atan2d cotd secd cscd acot acoth asech acsch sinpi cospi nthroot pow2 nextpow2 reallog realpow \
     mode movmean movmax mink maxk bounds rms cummean randi mldivide ldivide times nnz numel sqrtm del2 idivide",
    // R
    "sd mad cor rev rle rep seq range which signif lchoose lfactorial dnorm dgamma pgamma qgamma \
     psigamma pexp qexp rowSums rowMeans nchar tabulate diffinv embed scale",
    // C
    "logb ilogb lround llround roundf lrint llrint remquo fdim scalbn nexttoward isnormal isgreater div ldiv clog \
     cproj exp2m1 log2p1 log10p1 fmodl modff rootn tanpi ffs fls min3 clz",
    // Fortran
    "DIM DPROD AMOD ISIGN DSIGN IAND IOR IEOR ISHFT INT2 INT8 MAXLOC MINLOC MAXVAL SPACING FRACTION EXPONENT SCALE \
     NEAREST HUGE TINY NORM2 CSHIFT ERFC_SCALED ALOG IDINT IFIX DIFF",
];

/// The hint for a call of `name`, which must not be a function.
#[track_caller]
fn hint(name: &str) -> Option<String> {
    let error = format!("{name}(x)").parse::<Function>().unwrap_err();
    assert!(error.message().starts_with("there is no function"), "{name}: {error}");
    error.hint().map(Into::into)
}

/// What stands in backticks in the hint for `name`.
fn advice(name: &str) -> Vec<String> {
    hint(name).unwrap_or_default().split('`').skip(1).step_by(2).map(Into::into).collect()
}

#[test]
fn no_function_is_suggested_for_being_near() {
    let names = OTHER_FUNCTIONS.iter().flat_map(|names| names.split_whitespace());
    let names = names.filter(|name| TupleFunction::by_name(name).is_none());
    for name in names.filter(|name| Operation::by_name(name).is_none() && ArrayFunction::by_name(name).is_none()) {
        assert_eq!(hint(name), None, "{name}");
    }
}

#[test]
fn a_suggestion_has_the_value_of_the_name() {
    let x = 0.3_f64;
    for (names, expected) in [
        ("sine SIN sinf DSIN sinn", x.sin()),
        ("cosine Cos", x.cos()),
        ("tangent tg", x.tan()),
        ("cotan COT", 1.0 / x.tan()),
        ("cosec", 1.0 / x.sin()),
        ("ATN arctg ArcTan", x.atan()),
        ("arsinh", x.asinh()),
        ("artanh", x.atanh()),
        ("SQRT sqtr DSQRT", x.sqrt()),
        ("EXP expf", x.exp()),
        ("LN", x.ln()),
        ("LOG10", x.log10()),
        ("CEILING sgn", 1.0),
        ("AINT flooor Im", 0.0),
        ("relu ABS Re", x),
        ("sigmoid logistic", 0.574442516811659),
        ("qlogis", -0.8472978603872037),
        ("softplus", x.exp().ln_1p()),
        ("exp10", 10_f64.powf(x)),
        ("rsqrt", x.powf(-0.5)),
        ("coth", x.cosh() / x.sinh()),
        ("sech", x.cosh().recip()),
        ("csch", x.sinh().recip()),
        ("sind", x.to_radians().sin()),
        ("cosd", x.to_radians().cos()),
        ("tand", x.to_radians().tan()),
        ("dawson", 0.2826316650213119),
        ("productlog", 0.2367553107885593),
        ("trigamma", 12.245364546107734),
        ("factorial", 0.8974706963062772),
        ("pnorm NORMSDIST", 0.6179114221889526),
        ("qnorm norminv", -0.5244005127080409),
    ] {
        for name in names.split(' ') {
            let [advice] = &advice(name)[..] else { panic!("{name} has the hint {:?}", hint(name)) };
            let formula = if Operation::by_name(advice).is_some() { format!("{advice}(x)") } else { advice.clone() };
            assert!((value(&formula, &[x]) - expected).abs() <= 1e-14 * expected.abs(), "{name} is not {formula}");
        }
    }
    assert_eq!((advice("avg"), advice("IF")), (vec!["mean".into()], vec!["where(condition, a, b)".into()]));
}

#[test]
fn a_name_with_several_meanings_is_given_each() {
    for name in ["LOG", "Log", "lg", "sqr", "MOD", "INT"] {
        assert!(advice(name).len() > 1, "{name}");
        advice(name).iter().for_each(|formula| drop(parse(formula)));
    }
    assert!(hint("ATAN2").unwrap().contains("x first"));
    for (x, away_from_zero) in [(2.5, 3.0), (-0.5, -1.0), (0.49999999999999994, 0.0), (-1.25, -1.0)] {
        assert_eq!(value(&advice("ROUND")[0], &[x]), away_from_zero);
    }
}
