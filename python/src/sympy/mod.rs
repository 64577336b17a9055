//! Walks SymPy expressions as objects, with a stack of its own.

mod arrays;
mod class;
mod term;

use foldhash::{HashMap, HashSet};
use pointfuse::{Complex64, Expr, Function};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple, PyType};

use self::class::{Class, classify};
use self::term::Term;
use crate::compile::{Options, with_inputs};
use crate::error::{Raised, Result};
use crate::function::Compiled;
use crate::kept::intern;
use crate::memory;

struct Walk<'py> {
    /// Gives the name of the input that an object stands for.
    namer: Bound<'py, PyAny>,
    /// By address. Both keep their objects, so that no address is used again.
    classes: HashMap<usize, (Class, Bound<'py, PyType>)>,
    terms: HashMap<usize, (Term, Bound<'py, PyAny>)>,
    /// The addresses of those among `terms` that read no input.
    constants: HashSet<usize>,
    /// The variable of each sum or product that the walk is inside, the innermost last.
    indices: Vec<(Bound<'py, PyAny>, Expr)>,
    /// The inputs that are listed. An element of an array may be one itself.
    listed: Bound<'py, PyAny>,
    has_arrays: bool,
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
            let class = match self.class(&object) {
                Ok(class) => class,
                Err(refusal) => {
                    let term = self.equivalent(&object)?.ok_or(refusal)?;
                    self.terms.insert(object.as_ptr().addr(), (term, object));
                    continue;
                }
            };
            let term = match (self.leaf(&object, &class)?, arguments) {
                (Some(term), _) => {
                    let is_number =
                        matches!(class, Class::Integer | Class::Rational | Class::Real | Class::Constant(_));
                    self.constants.extend(is_number.then(|| object.as_ptr().addr()));
                    term
                }
                (None, Some(arguments)) => match self.constant(&object, &arguments)? {
                    Some(term) => term,
                    None => self.combine(&object, &class, &arguments)?,
                },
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

    /// The value of an object that `pointfuse._sympy` can write in other terms: a constant, or a function of a matrix.
    fn equivalent(&mut self, object: &Bound<'py, PyAny>) -> Result<Option<Term>> {
        let other = object.py().import("pointfuse._sympy")?.call_method1("equivalent", (object,))?;
        if memory::is_scalar(&other) {
            self.constants.insert(object.as_ptr().addr());
        }
        Ok(if other.is_none() { None } else { Some(self.value(other)?.into()) })
    }

    fn input(&self, object: &Bound<PyAny>) -> PyResult<Expr> {
        for (variable, index) in self.indices.iter().rev() {
            if variable.eq(object)? {
                return Ok(*index);
            }
        }
        Ok(Expr::input(self.namer.call1((object,))?.cast::<PyString>()?.to_str()?))
    }

    /// The value of an object that is not made from its arguments' values alone.
    fn leaf(&mut self, object: &Bound<'py, PyAny>, class: &Class) -> Result<Option<Term>> {
        let py = object.py();
        Ok(Some(match class {
            Class::Input => self.input(object)?.into(),
            Class::Element => self.element(object)?.into(),
            Class::Sum | Class::Product => match self.equivalent(object)? {
                Some(constant) => constant,
                None => self.series(object, matches!(class, Class::Product))?.into(),
            },
            Class::Integer | Class::Rational => {
                let (p, q) = (object.getattr(intern!(py, "p"))?, object.getattr(intern!(py, "q"))?);
                let small =
                    |part: &Bound<PyAny>| part.extract::<i64>().ok().filter(|part| part.unsigned_abs() < 1 << 53);
                match (small(&p).zip(small(&q)), class, p.extract::<i64>()) {
                    (Some((p, q)), ..) => Term::ratio(p, q),
                    (None, Class::Integer, Ok(whole)) => Expr::from(whole).into(),
                    _ => object.extract::<f64>()?.into(),
                }
            }
            Class::Real => object.extract::<f64>()?.into(),
            &Class::Constant(value) => Expr::from(value).into(),
            _ => return Ok(None),
        }))
    }

    /// SymPy's own value for a function of constants. The language's would be NaN for `(-1)**(1/3)`, which is complex.
    fn constant(&mut self, object: &Bound<PyAny>, arguments: &Bound<PyTuple>) -> PyResult<Option<Term>> {
        let py = object.py();
        if !arguments.iter().all(|argument| self.constants.contains(&argument.as_ptr().addr())) {
            return Ok(None);
        }
        self.constants.insert(object.as_ptr().addr());
        let value: Option<Complex64> = py.import("pointfuse._sympy")?.call_method1("value_of", (object,))?.extract()?;
        Ok(value.map(|value| if value.im == 0.0 { value.re.into() } else { Expr::from(value).into() }))
    }

    fn combine(&self, object: &Bound<PyAny>, class: &Class, arguments: &Bound<PyTuple>) -> Result<Term> {
        let mut terms = arguments.iter().map(|argument| self.term(&argument));
        let values = || terms_of(self, arguments);
        let term = match class {
            Class::Add => terms.reduce(Term::plus),
            Class::Mul => Term::product(&terms.collect::<Vec<_>>()),
            Class::Pow => terms.next().zip(terms.next()).map(|(base, exponent)| base.power(exponent)).transpose()?,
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
            Class::ExponentialIntegral if arguments.get_item(0)?.eq(1)? => Some(values()[1].exp1().into()),
            Class::ExponentialIntegral => {
                return Err(PyTypeError::new_err("`expint` can be compiled only for the order 1").into());
            }
            Class::Formula(formulas) => match formulas.iter().find(|formula| formula.inputs().len() == arguments.len())
            {
                Some(formula) => {
                    let values = values();
                    let argument = |name: &String| values["xyzw".find(name).expect("a formula has these inputs")];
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
    listed: Bound<'py, PyAny>,
    order: &Bound<'py, PyAny>,
    options: Options,
) -> Result<Compiled> {
    let (classes, terms, constants) = Default::default();
    let mut walk = Walk { namer, classes, terms, constants, indices: Vec::new(), listed, has_arrays: false };
    let found = Function::build_with(options.limits()?, || {
        let output = |(expression, in_matrix)| {
            let value = walk.value(expression)?;
            if in_matrix { term::inexact(value) } else { Ok::<_, Raised>(value) }
        };
        let outputs = expressions.into_iter().map(output).collect::<Result<Vec<_>>>()?;
        if walk.has_arrays { arrays::broadcast_together(outputs) } else { Ok(outputs) }
    })?;
    let names: Vec<String> = order.call1((found.inputs(),))?.extract()?;
    Compiled::new(order.py(), with_inputs(&found, &names)?, options)
}
