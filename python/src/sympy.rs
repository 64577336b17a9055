//! Walks SymPy expressions as objects, with a stack of its own.

use foldhash::HashMap;
use pointfuse::{Complex64, Expr, Function, Operation, Scalar};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple, PyType};

use crate::error::{Raised, Result};
use crate::function::{Compiled, Options, with_inputs};
use crate::kept::intern;
use crate::memory;
use crate::stages::inexact;

/// SymPy's classes that are one of the language's operations under another name, or a formula of them.
/// The arguments are `x`, `y` and `z`, and a class is listed once for each number of them that it takes.
const FORMULAS: &[(&str, &str)] = &[
    ("Abs", "abs(x)"),
    ("ceiling", "ceil(x)"),
    ("frac", "x - floor(x)"),
    ("Mod", "x % y"),
    ("re", "real(x)"),
    ("im", "imag(x)"),
    ("Sqrt", "sqrt(x)"),
    ("Cbrt", "cbrt(x)"),
    ("sec", "1 / cos(x)"),
    ("csc", "1 / sin(x)"),
    ("cot", "1 / tan(x)"),
    ("asec", "acos(1 / x)"),
    ("acsc", "asin(1 / x)"),
    ("acot", "atan(1 / x)"),
    ("sech", "1 / cosh(x)"),
    ("csch", "1 / sinh(x)"),
    ("coth", "1 / tanh(x)"),
    ("asech", "acosh(1 / x)"),
    ("acsch", "asinh(1 / x)"),
    ("acoth", "atanh(1 / x)"),
    ("sinc", "where(x == 0, 1, sin(x) / x)"),
    ("log", "log(x)"),
    ("log", "log(x) / log(y)"),
    ("loggamma", "lgamma(x)"),
    ("factorial", "gamma(x + 1)"),
    ("erf2", "erf(y) - erf(x)"),
    ("erfcinv", "-ndtri(x / 2) * sqrt(0.5)"),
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
enum Class {
    Input,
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
    Chain(&'static Operation),
    Operation(&'static Operation),
    Formula(Vec<Function>),
}

/// An expression's value, in a form that lets sums subtract and products divide.
#[derive(Clone, Copy)]
struct Term {
    negative: bool,
    /// Either is 1 if it is absent.
    above: Option<Expr>,
    below: Option<Expr>,
    /// The value, if it is a ratio of small integers.
    ratio: Option<(i64, i64)>,
}

impl From<Expr> for Term {
    fn from(value: Expr) -> Term {
        Term { negative: false, above: Some(value), below: None, ratio: None }
    }
}

impl Term {
    fn ratio(p: i64, q: i64) -> Term {
        let (above, below) = match (p.abs(), q) {
            (1, 1) => (None, None),
            (p, 1) => (Some(p.into()), None),
            // The quotient is exact, and a product is cheaper than a division.
            (p, q) if q.count_ones() == 1 => (Some((p as f64 / q as f64).into()), None),
            (p, q) => ((p != 1).then(|| p.into()), Some(q.into())),
        };
        Term { negative: p < 0, above, below, ratio: Some((p, q)) }
    }

    fn magnitude(self) -> Expr {
        let above = self.above.unwrap_or_else(|| 1.into());
        self.below.map_or(above, |below| above / below)
    }

    fn value(self) -> Expr {
        match self.ratio {
            Some((p, 1)) => p.into(),
            Some((p, q)) => (p as f64 / q as f64).into(),
            None if self.negative => -self.magnitude(),
            None => self.magnitude(),
        }
    }

    fn times(self, other: Term) -> Term {
        let product = |a: Option<Expr>, b: Option<Expr>| a.zip(b).map(|(a, b)| a * b).or(a).or(b);
        let (above, below) = (product(self.above, other.above), product(self.below, other.below));
        Term { negative: self.negative != other.negative, above, below, ratio: None }
    }

    fn plus(self, other: Term) -> Term {
        match (self.negative, other.negative) {
            (true, false) => other.value() - self.magnitude(),
            (_, true) => self.value() - other.magnitude(),
            (false, false) => self.value() + other.value(),
        }
        .into()
    }

    fn power(self, exponent: Term) -> Term {
        let base = self.value();
        let Some((p, q)) = exponent.ratio else { return base.pow(exponent.value()).into() };
        let whole = |n: i64| if n == 1 { base } else { base.pow(n) };
        let power = match (p.abs(), q) {
            (n, 1) => whole(n),
            // Derivatives of a square root give these, and the language makes the whole part a product.
            (n @ 3..=9, 2) => whole(n / 2) * base.sqrt(),
            (n, _) => base.pow(Term::ratio(n, q).value()),
        };
        match p {
            0.. => power.into(),
            // `x/y` and `x/sqrt(y)` round once. A higher power stays the factor that SymPy holds it as, which the
            // many terms of a derivative then share.
            _ if -p <= q => Term { negative: false, above: None, below: Some(power), ratio: None },
            _ => (1 / power).into(),
        }
    }
}

struct Walk<'py> {
    /// Gives the name of the input that an object stands for.
    namer: Bound<'py, PyAny>,
    /// By address. Both keep their objects, so that no address is used again.
    classes: HashMap<usize, (Class, Bound<'py, PyType>)>,
    terms: HashMap<usize, (Term, Bound<'py, PyAny>)>,
}

fn classify(class: &Bound<PyType>) -> Result<Class> {
    for ancestor in class.mro() {
        let ancestor = ancestor.cast_into::<PyType>().map_err(PyErr::from)?;
        // An undefined function has no module.
        if !ancestor.module().is_ok_and(|module| module.to_string_lossy().starts_with("sympy.")) {
            continue;
        }
        let name = ancestor.name()?;
        let name = name.to_str()?;
        let formulas = FORMULAS.iter().filter(|row| row.0 == name).map(|row| row.1.parse());
        let formulas = formulas.collect::<std::result::Result<Vec<Function>, _>>()?;
        let chain = CHAINS.iter().find(|row| row.0 == name).and_then(|row| Operation::by_name(row.1));
        let namesake = Operation::by_name(name).filter(|_| ancestor.is(class));
        return Ok(match name {
            "Symbol" | "AppliedUndef" | "Derivative" | "Indexed" | "MatrixElement" => Class::Input,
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
            "MatrixExpr" => break,
            _ if !formulas.is_empty() => Class::Formula(formulas),
            _ => match chain.map(Class::Chain).or(namesake.map(Class::Operation)) {
                Some(class) => class,
                None => continue,
            },
        });
    }
    let hint = "formulas have nothing like it; `.doit()` or `.rewrite()` may turn it into what they have";
    Err(PyTypeError::new_err(format!("`{}` cannot be compiled: {hint}", class.name()?)).into())
}

impl<'py> Walk<'py> {
    fn class(&mut self, object: &Bound<'py, PyAny>) -> Result<Class> {
        let class = object.get_type();
        if let Some((known, _)) = self.classes.get(&class.as_ptr().addr()) {
            return Ok(known.clone());
        }
        let found = classify(&class)?;
        self.classes.insert(class.as_ptr().addr(), (found.clone(), class));
        Ok(found)
    }

    fn term(&self, object: &Bound<PyAny>) -> Term {
        self.terms[&object.as_ptr().addr()].0
    }

    fn value(&mut self, root: Bound<'py, PyAny>) -> Result<Expr> {
        if let Some(number) = memory::scalar(&root)? {
            return Ok(number.into());
        }
        // An object comes up twice: first alone, and then with its arguments, once they are done.
        let mut pending: Vec<(_, Option<Bound<PyTuple>>)> = vec![(root.clone(), None)];
        while let Some((object, arguments)) = pending.pop() {
            if self.terms.contains_key(&object.as_ptr().addr()) {
                continue;
            }
            let class = self.class(&object)?;
            let term = match (self.leaf(&object, &class)?, arguments) {
                (Some(term), _) => term,
                (None, Some(arguments)) => self.combine(&object, &class, &arguments)?,
                (None, None) => {
                    let arguments = arguments_of(&object)?;
                    pending.push((object, Some(arguments.clone())));
                    pending.extend(arguments.iter().rev().map(|argument| (argument, None)));
                    continue;
                }
            };
            self.terms.insert(object.as_ptr().addr(), (term, object));
            if self.terms.len().is_multiple_of(1 << 12) {
                root.py().check_signals()?;
                term.value().check()?;
            }
        }
        Ok(self.term(&root).value().check()?)
    }

    fn leaf(&self, object: &Bound<PyAny>, class: &Class) -> PyResult<Option<Term>> {
        let py = object.py();
        Ok(Some(match class {
            Class::Input => Expr::input(self.namer.call1((object,))?.cast::<PyString>()?.to_str()?).into(),
            Class::Integer | Class::Rational => {
                let (p, q) = (object.getattr(intern!(py, "p"))?, object.getattr(intern!(py, "q"))?);
                let small =
                    |part: &Bound<PyAny>| part.extract::<i64>().ok().filter(|part| part.unsigned_abs() < 1 << 53);
                match (small(&p).zip(small(&q)), class, p.extract::<i64>()) {
                    (Some((p, q)), ..) => Term::ratio(p, q),
                    (None, Class::Integer, Ok(whole)) => Expr::from(whole).into(),
                    _ => Expr::from(object.extract::<f64>()?).into(),
                }
            }
            Class::Real => {
                let value: f64 = object.extract()?;
                Term { negative: value < 0.0, ..Expr::from(value.abs()).into() }
            }
            &Class::Constant(value) => Expr::from(value).into(),
            _ => return Ok(None),
        }))
    }

    fn combine(&self, object: &Bound<PyAny>, class: &Class, arguments: &Bound<PyTuple>) -> Result<Term> {
        let terms = arguments.iter().map(|argument| self.term(&argument));
        let values = || terms_of(self, arguments);
        let term = match class {
            Class::Add => terms.reduce(Term::plus),
            Class::Mul => terms.reduce(Term::times),
            Class::Pow => terms.reduce(Term::power),
            Class::Piece => terms.last(),
            Class::Piecewise => {
                let mut rest = None;
                for piece in arguments.iter().rev() {
                    let parts = arguments_of(&piece)?;
                    let [value, condition] = terms_of(self, &parts)[..] else { continue };
                    let is_default = parts.get_item(1)?.get_type().name()? == "BooleanTrue";
                    rest =
                        Some(if is_default { value } else { condition.select(value, rest.unwrap_or(f64::NAN.into())) });
                }
                rest.map(Term::from)
            }
            Class::Chain(operation) => {
                let values = values();
                let step = |left, &right| operation.call(&[left, right]);
                values
                    .split_first()
                    .map(|(&first, rest)| rest.iter().try_fold(first, step))
                    .transpose()?
                    .map(Term::from)
            }
            Class::Operation(operation) => Some(operation.call(&values())?.into()),
            Class::Formula(formulas) => match formulas.iter().find(|formula| formula.inputs().len() == arguments.len())
            {
                Some(formula) => {
                    let values = values();
                    let argument = |name: &String| values[usize::from(name.as_bytes()[0] - b'x')];
                    Some(formula.apply(&formula.inputs().iter().map(argument).collect::<Vec<_>>())?[0].into())
                }
                None => None,
            },
            _ => None,
        };
        let refusal = || format!("{} cannot be compiled with {} arguments", object.get_type(), arguments.len());
        Ok(term.ok_or_else(|| PyTypeError::new_err(refusal()))?)
    }
}

fn arguments_of<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyTuple>> {
    Ok(object.getattr(intern!(object.py(), "args"))?.cast_into()?)
}

fn terms_of(walk: &Walk, arguments: &Bound<PyTuple>) -> Vec<Expr> {
    arguments.iter().map(|argument| walk.term(&argument).value()).collect()
}

/// Compiles expressions, each with whether it is an entry of a matrix. `namer` names the input that an
/// object stands for, and `order` turns the list of the names that were met into the list of inputs.
#[pyfunction]
pub fn from_sympy<'py>(
    expressions: Vec<(Bound<'py, PyAny>, bool)>,
    namer: Bound<'py, PyAny>,
    order: &Bound<'py, PyAny>,
    options: Options,
) -> Result<Compiled> {
    let mut walk = Walk { namer, classes: HashMap::default(), terms: HashMap::default() };
    let found = Function::build_with(options.limits()?, || {
        let output = |(expression, in_matrix)| {
            let value = walk.value(expression)?;
            if in_matrix { inexact(value) } else { Ok::<_, Raised>(value) }
        };
        expressions.into_iter().map(output).collect::<Result<Vec<_>>>()
    })?;
    let names: Vec<String> = order.call1((found.inputs(),))?.extract()?;
    Compiled::new(order.py(), with_inputs(&found, &names)?, options)
}
