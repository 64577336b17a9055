//! What each of SymPy's classes means in the language.

use std::sync::OnceLock;

use pointfuse::{Complex64, Expr, Function, Operation, Scalar};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::error::Result;

/// Functions for the formulas below. On a branch cut, the language takes the side that the sign of a zero points to.
/// SymPy has no signed zero and takes a fixed side, so these set that sign. For a real number they compile to nothing.
const SIDES: &str = "
    fn above(w) = where(imag(w) == 0, real(w), w)
    fn below(w) = where(imag(w) == 0, conj(above(w)), w)
    fn below_right_above_left(w) = where(imag(w) == 0 and real(w) > 0, below(w), above(w))
    fn right_above_left_below(w) {
        w = like(w, w); right = w + zeros_like(w)
        where(imag(w) != 0 and real(w) == 0, where(imag(w) < 0, -conj(right), right), w)
    }
";

/// SymPy's classes that are one of the language's operations under another name, or a formula of them.
/// The arguments are `x`, `y`, `z` and `w`, and a class is listed once for each number of them that it takes.
const FORMULAS: &[(&str, &str)] = &[
    ("Abs", "abs(x)"),
    ("ceiling", "ceil(x)"),
    ("frac", "x - floor(x)"),
    ("Mod", "x % y"),
    ("re", "real(x)"),
    // A real argument outside a function's real domain gives NaN, whose imaginary part must not read as 0.
    ("im", "where(isnan(x), like(real(x), nan), imag(x))"),
    ("arg", "arg(above(x))"),
    ("Sqrt", "sqrt(above(x))"),
    ("Cbrt", "cbrt(x)"),
    ("asin", "asin(below_right_above_left(x))"),
    ("acos", "acos(below_right_above_left(x))"),
    ("atan", "atan(right_above_left_below(x))"),
    ("atan2", "atan2(where(x == 0, zeros_like(x), x), y)"),
    ("asec", "acos(below_right_above_left(1 / x))"),
    ("acsc", "asin(below_right_above_left(1 / x))"),
    ("acot", "where(x == 0, pi / 2, atan(right_above_left_below(1 / x)))"),
    ("sech", "1 / cosh(x)"),
    ("csch", "1 / sinh(x)"),
    ("coth", "1 / tanh(x)"),
    ("asinh", "asinh(right_above_left_below(x))"),
    ("acosh", "acosh(above(x))"),
    ("atanh", "atanh(below_right_above_left(x))"),
    ("asech", "acosh(above(1 / x))"),
    ("acsch", "asinh(right_above_left_below(1 / x))"),
    ("acoth", "atanh(below_right_above_left(where(x == 0, -inf, 1 / x)))"),
    ("sinc", "where(x == 0, 1, sin(x) / x)"),
    ("log", "log(above(x))"),
    ("log", "log(above(x)) / log(above(y))"),
    ("log2", "log2(above(x))"),
    ("log10", "log10(above(x))"),
    ("log1p", "log1p(above(x))"),
    // Below 0 it is complex, and `lgamma` is only its real part.
    ("loggamma", "where(x < 0, nan, lgamma(x))"),
    ("factorial", "gamma(like(x, x) + 1)"),
    ("erf2", "side = sign(x); where(min(side*x, side*y) > 1, side * (erfc(side*x) - erfc(side*y)), erf(y) - erf(x))"),
    ("erfcinv", "-ndtri(x / 2) * sqrt(0.5)"),
    (
        "binomial",
        "x < 0 and x == floor(x) and y == floor(y) ? (y < 0 ? 0 : (1 - 2 * (y % 2)) * binom(y - x - 1, y)) : binom(x, y)",
    ),
    ("harmonic", "digamma(like(x, x) + 1) + 0.5772156649015329"),
    ("lowergamma", "gammainc(x, y) * gamma(x)"),
    ("uppergamma", "gammaincc(x, y) * gamma(x)"),
    ("betainc", "beta(x, y) * (betainc(x, y, w) - betainc(x, y, z))"),
    ("betainc_regularized", "betainc(x, y, w) - betainc(x, y, z)"),
    ("LambertW", "lambertw(x)"),
    ("LambertW", "lambertw(x, y)"),
    ("Ei", "expi(x)"),
    ("li", "expi(log(x))"),
    ("Si", "sinint(x)"),
    ("Ci", "where(x < 0, nan, cosint(x))"),
    ("elliptic_k", "ellipk(x)"),
    ("elliptic_e", "ellipe(x)"),
    ("legendre", "eval_legendre(x, y)"),
    ("chebyshevt", "eval_chebyt(x, y)"),
    ("hermite", "eval_hermite(x, y)"),
    ("laguerre", "eval_laguerre(x, y)"),
    // Of a literal order, only the function that is chosen is compiled.
    ("besselj", "where(x == 0, j0(y), where(x == 1, j1(y), jv(x, y)))"),
    ("bessely", "where(x == 0, y0(y), where(x == 1, y1(y), yv(x, y)))"),
    ("besseli", "where(x == 0, i0(y), where(x == 1, i1(y), iv(x, y)))"),
    ("besselk", "where(x == 0, k0(y), where(x == 1, k1(y), kv(x, y)))"),
    ("hankel1", "complex(jv(x, y), yv(x, y))"),
    ("hankel2", "complex(jv(x, y), -yv(x, y))"),
    ("Heaviside", "where(x == 0, y, max(sign(x), 0))"),
    ("KroneckerDelta", "where(x == y, 1, 0) + 0"),
    ("UnevaluatedExpr", "x"),
    ("Equality", "x == y"),
    ("Unequality", "x != y"),
    ("StrictLessThan", "x < y"),
    ("LessThan", "x <= y"),
    ("StrictGreaterThan", "x > y"),
    ("GreaterThan", "x >= y"),
    ("Not", "not x"),
    ("Implies", "not x or y"),
    ("ITE", "where(x, y, z)"),
];

/// SymPy's classes of any number of arguments, and the operation that combines two.
const CHAINS: &[(&str, &str)] =
    &[("Min", "min"), ("Max", "max"), ("And", "logical_and"), ("Or", "logical_or"), ("Xor", "logical_xor")];

/// What the objects of one class mean.
#[derive(Clone)]
pub enum Class {
    Input,
    /// An element of an array, such as `A[i, j]`.
    Element,
    Sum,
    Product,
    Integer,
    Rational,
    Real,
    Constant(Scalar),
    Add,
    Mul,
    Pow,
    Piecewise,
    /// A piece of a `Piecewise`, which reads its parts itself.
    Piece,
    /// `expint`, which is what `E1` makes.
    ExponentialIntegral,
    Chain(&'static Operation),
    Operation(&'static Operation),
    Formula(Vec<Function>),
}

/// The function for one of the formulas above.
fn parse(formula: &str) -> Result<Function> {
    Ok(format!("{SIDES}{formula}").parse()?)
}

/// The value, on the side of the negative real axis where SymPy takes powers.
pub fn above_cut(value: Expr) -> Result<Expr> {
    // It is used only with the GIL, so no fork finds it locked.
    static ABOVE: OnceLock<Function> = OnceLock::new();
    Ok(ABOVE.get_or_init(|| parse("above(x)").ok().expect("the formula is valid")).apply(&[value])?[0])
}

pub fn classify(class: &Bound<PyType>) -> Result<Class> {
    for ancestor in class.mro() {
        let ancestor = ancestor.cast_into::<PyType>().map_err(PyErr::from)?;
        // An undefined function has no module.
        if !ancestor.module().is_ok_and(|module| module.to_string_lossy().starts_with("sympy.")) {
            continue;
        }
        let name = ancestor.name()?;
        let name = name.to_str()?;
        let formulas = FORMULAS.iter().filter(|row| row.0 == name).map(|row| parse(row.1));
        let formulas = formulas.collect::<Result<Vec<_>>>()?;
        let chain = CHAINS.iter().find(|row| row.0 == name).and_then(|row| Operation::by_name(row.1));
        let namesake = Operation::by_name(name).filter(|_| ancestor.is(class));
        return Ok(match name {
            "Symbol" | "AppliedUndef" | "Derivative" | "Idx" => Class::Input,
            "Indexed" | "MatrixElement" => Class::Element,
            "Sum" => Class::Sum,
            "Product" => Class::Product,
            "Integer" => Class::Integer,
            "Rational" => Class::Rational,
            "Number" | "NumberSymbol" => Class::Real,
            "ImaginaryUnit" => Class::Constant(Complex64::I.into()),
            "ComplexInfinity" => Class::Constant(f64::NAN.into()),
            "BooleanTrue" | "BooleanFalse" => Class::Constant((name == "BooleanTrue").into()),
            "Add" => Class::Add,
            "Mul" => Class::Mul,
            "Pow" => Class::Pow,
            "Piecewise" => Class::Piecewise,
            "ExprCondPair" => Class::Piece,
            "expint" => Class::ExponentialIntegral,
            "MatrixExpr" => break,
            _ if !formulas.is_empty() => Class::Formula(formulas),
            _ => match chain.map(Class::Chain).or(namesake.map(Class::Operation)) {
                Some(class) => class,
                None => continue,
            },
        });
    }
    let is_pending = class.hasattr("limits")?;
    let hint = if is_pending { "work it out with `.doit()`" } else { "formulas have nothing like it" };
    Err(PyTypeError::new_err(format!("`{}` cannot be compiled: {hint}", class.name()?)).into())
}
