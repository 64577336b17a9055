//! What to say of a function that does not exist.
//!
//! The names of different functions are often one letter apart, as `cot` and `cos` or `median` and `mean` are.
//! So a built-in function is never suggested for being near: it would run, and give another value.

use super::{Op, Operation, Rule};
use crate::error::FormulaError;
use crate::message::quoted;

/// Names from other languages, in lower case, and a call or a formula with the same value.
const EQUIVALENTS: &[(&str, &str)] = &[
    ("sine sinf dsin", "sin"),
    ("cosine cosf dcos", "cos"),
    ("tangent tanf dtan tg", "tan"),
    ("cotan ctg", "cot"),
    ("cosec", "csc"),
    ("arctg atn datan", "atan"),
    ("arsinh", "asinh"),
    ("arcosh", "acosh"),
    ("artanh", "atanh"),
    ("expf dexp", "exp"),
    ("sqrtf dsqrt", "sqrt"),
    ("powf", "pow"),
    ("fabsf dabs cabs", "abs"),
    ("sgn", "sign"),
    ("ceiling", "ceil"),
    ("aint", "trunc"),
    ("clamp", "clip"),
    ("pmin", "minimum"),
    ("pmax", "maximum"),
    ("avg average", "mean"),
    ("product", "prod"),
    ("re creal", "real"),
    ("im cimag aimag", "imag"),
    ("conjg", "conj"),
    ("phase carg", "arg"),
    ("pnorm normcdf normsdist", "ndtr"),
    ("qnorm norminv normsinv", "ndtri"),
    ("if iif ifelse if_else", "where(condition, a, b)"),
    ("merge", "where(mask, tsource, fsource)"),
    ("rand random runif", "uniform()"),
    ("randn rnorm", "normal()"),
    ("rexp", "exponential()"),
    ("rpois", "poisson"),
    ("choose nchoosek", "binom"),
    ("lbeta", "betaln"),
    ("dawson", "dawsn"),
    ("faddeeva", "wofz"),
    ("productlog", "lambertw"),
    ("trigamma", "polygamma(1, x)"),
    ("factorial fact", "gamma(x + 1)"),
    ("sigmoid logistic plogis", "expit"),
    ("qlogis", "logit"),
    ("relu", "max(x, 0)"),
    ("softplus", "logaddexp(x, 0)"),
    ("exp10", "10**x"),
    ("rsqrt", "1 / sqrt(x)"),
    ("coth", "1 / tanh(x)"),
    ("sech", "1 / cosh(x)"),
    ("csch", "1 / sinh(x)"),
    ("asec arcsec", "acos(1 / x)"),
    ("acsc arccsc", "asin(1 / x)"),
    ("sind", "sin(radians(x))"),
    ("cosd", "cos(radians(x))"),
    ("tand", "tan(radians(x))"),
    ("rem", "fmod(x, y)"),
    ("modulo", "x % y"),
    ("isna is_null ismissing is_missing", "isnull"),
    ("notna notnull is_not_null", "not isnull(x)"),
    ("fillna fill_null ifnull nvl", "coalesce"),
];

/// Names that mean different things in different languages, in lower case, and how to choose.
const CHOICES: &[(&str, &str)] = &[
    ("log lg", "name the base: `ln(x)`, `log10(x)` or `log2(x)`"),
    ("sqr", "did you mean `sqrt`? Pascal's is the square, `x**2`"),
    ("atan2", "the angle of the point (x, y) is `atan2(y, x)`; a spreadsheet has x first"),
    ("mod", "the remainder with the sign of y is `x % y`, and with the sign of x it is `fmod(x, y)`"),
    ("int", "to round down write `floor(x)`, and towards zero `trunc(x)`"),
    ("round nint anint", "to round halves away from zero write `trunc(x) + trunc(2 * fmod(x, 1))`"),
    ("sinc", "`sinc(x)` is `sin(pi*x) / (pi*x)`; for `sin(x) / x` write `sinc(x / pi)`"),
    ("zeta", "Riemann's function is `zeta(s)`, and Hurwitz's is `zeta(s, q)`"),
    ("poisson", "`poisson(mean)` is a random draw; the chance of at most k events is `gammaincc(k + 1, mean)`"),
    ("select", "to choose between values write `where(condition, if_true, if_false)`"),
    ("var variance", "a population's is `var(x)`, and a sample's is `var(x, ddof=1)`"),
    ("std stddev", "a population's is `std(x)`, and a sample's is `std(x, ddof=1)`"),
];

fn look_up(table: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    table.iter().find(|(names, _)| names.split(' ').any(|known| known == name)).map(|&(_, answer)| answer)
}

/// Whether `typed` is `name` with two neighbouring letters swapped, or one doubled. The first letter must be right,
/// since a prefix often makes another function.
fn is_slip(typed: &[u8], name: &[u8]) -> bool {
    let same = typed.iter().zip(name).take_while(|(a, b)| a == b).count();
    match (&typed[same..], &name[same..]) {
        _ if same == 0 || typed.len() < 4 => false,
        ([a, b, typed_rest @ ..], [c, d, rest @ ..]) if (a, b) == (d, c) && typed_rest == rest => true,
        ([extra, typed_rest @ ..], rest) => {
            same > 1 && extra.is_ascii_alphabetic() && *extra == name[same - 1] && typed_rest == rest
        }
        _ => false,
    }
}

impl Operation {
    /// The error for a function that does not exist, given the names of the other built-in ones and the user's own.
    pub(crate) fn unknown<'a>(
        name: &str,
        others: impl Iterator<Item = &'static str> + Clone,
        defined: impl Iterator<Item = &'a str>,
    ) -> FormulaError {
        let error = FormulaError::new(format!("there is no function {}", quoted(name)));
        let lower_case = name.to_lowercase();
        if let Some(choice) = look_up(CHOICES, &lower_case) {
            return error.with_hint(choice);
        }
        let meant = look_up(EQUIVALENTS, &lower_case)
            .or_else(|| Self::by_name(&lower_case).filter(|row| row.means_the_same_everywhere()).map(Self::name))
            .or_else(|| Self::names().chain(others.clone()).find(|known| is_slip(name.as_bytes(), known.as_bytes())));
        match meant {
            Some(function) if Self::names().chain(others).any(|known| known == function) => {
                error.with_hint(format!("did you mean `{function}`?"))
            }
            Some(formula) => error.with_hint(format!("write `{formula}`")),
            None => error.suggest(name, defined),
        }
    }

    /// Whether languages that spell its name in capitals agree on its value, apart from those in [`CHOICES`].
    fn means_the_same_everywhere(&self) -> bool {
        use Op::*;
        matches!(self.rule, Rule::Inexact | Rule::Power | Rule::Magnitude | Rule::Truth)
            || matches!(self.op, Min | Max | Clip | Where | Floor | Ceil | Trunc | Sign | Conj | Sum | Prod | Mean)
    }
}
