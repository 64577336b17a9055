//! Checks the arguments of a problem, and lays each out with the axes of the fits first and those of the observations last.

use std::sync::Arc;

use super::Problem;
use crate::array::Strided;
use crate::array::shape::{Dims, Shown};
use crate::run::Kind;
use crate::run::bind::Value;
use crate::{Arg, ArgRef, Array, Call, DType, Error, Evaluate, Evaluator, Expr, Function, Limits, Result, Scalar};

/// The code for a fit grows as the cube of its parameters. With this many it takes some seconds to compile.
const MOST_PARAMETERS: usize = 100;

/// The value of one argument. An array borrows from the problem, the call or the [`Data`].
#[derive(Clone)]
pub(super) enum Datum {
    Number(Scalar),
    /// It has an axis for each of the fits' and then for each of the observations', unless it is a start or a bound.
    /// Where it does not vary, the extent is 1.
    Aligned(Strided),
    /// An array that a model which is not element-wise sees whole.
    Whole(Strided),
}

impl Datum {
    pub fn arg(&self) -> ArgRef<'_> {
        ArgRef(match self {
            &Datum::Number(number) => Value::Scalar(number),
            Datum::Aligned(array) | Datum::Whole(array) => Value::Array(array.borrowed()),
        })
    }

    /// Whether it holds floats, which can be NaN.
    pub fn is_float(&self) -> bool {
        match self {
            Datum::Number(number) => matches!(number, Scalar::Float(_)),
            Datum::Aligned(array) | Datum::Whole(array) => array.dtype.is_float(),
        }
    }

    fn shape(&self) -> &[usize] {
        match self {
            Datum::Number(_) => &[],
            Datum::Aligned(array) | Datum::Whole(array) => &array.shape,
        }
    }
}

/// Something for each argument that a trip over the observations reads.
#[derive(Debug)]
pub(super) struct Observations<T> {
    pub observed: T,
    pub sigma: Option<T>,
    pub validity: Option<T>,
    /// The inputs of the model that are not parameters, in order.
    pub variables: Vec<T>,
}

impl<T> Observations<T> {
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        [&self.observed].into_iter().chain(&self.sigma).chain(&self.validity).chain(&self.variables)
    }

    /// Visits the arguments in the order of [`iter`](Self::iter).
    pub fn map<'a, U>(&'a self, mut change: impl FnMut(&'a T) -> U) -> Observations<U> {
        Observations {
            observed: change(&self.observed),
            sigma: self.sigma.as_ref().map(&mut change),
            validity: self.validity.as_ref().map(&mut change),
            variables: self.variables.iter().map(change).collect(),
        }
    }
}

/// Something for the start of a parameter, and for each bound that it has.
#[derive(Debug)]
pub(super) struct Parameter<T> {
    /// Its position among the inputs of the model.
    pub input: usize,
    pub start: T,
    pub lower: Option<T>,
    pub upper: Option<T>,
}

impl<T> Parameter<T> {
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        [&self.start].into_iter().chain(&self.lower).chain(&self.upper)
    }

    /// Visits the values in the order of [`iter`](Self::iter).
    pub fn map<'a, U>(&'a self, mut change: impl FnMut(&'a T) -> U) -> Parameter<U> {
        let (input, start) = (self.input, change(&self.start));
        Parameter { input, start, lower: self.lower.as_ref().map(&mut change), upper: self.upper.as_ref().map(change) }
    }
}

/// The arguments of a problem, checked against its model.
pub(super) struct Data {
    /// The shape of the fits, and that of the observations of each.
    pub fits: Dims<usize>,
    pub extents: Dims<usize>,
    pub observations: Observations<Datum>,
    pub parameters: Vec<Parameter<Datum>>,
    pub is_sigma_absolute: bool,
    pub max_iterations: u32,
    _ranges: Vec<Array>,
}

impl Data {
    pub fn new(model: &Evaluator, problem: &Problem, call: &Call) -> Result<Data> {
        check_names(model.function(), problem, call)?;
        let (shape, axes) = problem.shape_and_axes()?;
        let fit_axes: Dims<usize> = (0..shape.len()).filter(|axis| !axes.contains(axis)).collect();
        let [fits, extents] = [&fit_axes, &axes].map(|axes| axes.iter().map(|&axis| shape[axis]).collect());
        let mut aligner = Aligner { model, shape, fit_axes, axes, ranges: Vec::new() };

        let mut observations = Observations {
            observed: aligner.observed(&problem.observed)?,
            sigma: problem.sigma.as_ref().map(|sigma| aligner.real_beside("sigma", sigma)).transpose()?,
            validity: problem.validity.as_ref().map(|valid| aligner.real_beside("validity", valid)).transpose()?,
            variables: Vec::new(),
        };
        for input in model.function().inputs() {
            if let Some((_, value)) = call.args.iter().find(|(name, _)| *name == Some(input)) {
                observations.variables.push(aligner.variable(input, value)?);
            }
        }
        let parameters = problem.starts.iter().map(|(name, start)| aligner.parameter(problem, name, start));
        let parameters = parameters.collect::<Result<_>>()?;
        let Problem { is_sigma_absolute, max_iterations, .. } = *problem;
        Ok(Data { fits, extents, observations, parameters, is_sigma_absolute, max_iterations, _ranges: aligner.ranges })
    }

    /// The program of a function that `build` makes of the model. It is kept, so `purpose` must tell apart all else that
    /// `build` looks at.
    pub fn program(
        &self,
        model: &Evaluator,
        purpose: std::fmt::Arguments,
        build: impl FnOnce(&Function, &mut NewInputs) -> Result<Vec<Expr>>,
    ) -> Result<Arc<Evaluator>> {
        model.derived(&format!("fit {purpose}"), |model| {
            Function::build_with(room_for_fits(model.limits(), self.parameters.len()), || {
                Ok(Vec::from_iter(build(model, &mut NewInputs(0))?.into_iter().map(|output| output.cast(DType::F64))))
            })
        })
    }
}

/// Adds inputs to the function that is being built.
pub(super) struct NewInputs(usize);

impl NewInputs {
    pub fn any(&mut self) -> Expr {
        self.0 += 1;
        Expr::input(&format!("argument {}", self.0))
    }

    pub fn real(&mut self) -> Expr {
        self.any().cast(DType::F64)
    }
}

/// Limits for a model together with its derivatives and the algebra of so many parameters.
pub(super) fn room_for_fits(model: Limits, parameters: usize) -> Limits {
    let algebra = 16 * (parameters + 8).pow(3);
    let room = |limit: usize| limit.saturating_mul(4 * (parameters + 1)).saturating_add(algebra);
    let Limits { operations, nesting, inputs, instructions, .. } = model;
    let [operations, nesting, inputs, instructions] = [operations, nesting, inputs, instructions].map(room);
    Limits { operations, nesting, inputs, instructions, ..model }
}

fn refuse<T>(message: String) -> Result<T> {
    Err(Error::Argument(message))
}

/// Checks that the model can be fitted, and that each of its inputs is either a parameter or a variable.
fn check_names(model: &Function, problem: &Problem, call: &Call) -> Result<()> {
    if model.outputs().len() != 1 || model.is_random() {
        return refuse("a model to fit has one result, and draws no random numbers".into());
    }
    if !(1..=MOST_PARAMETERS).contains(&problem.starts.len()) {
        let count = problem.starts.len();
        return refuse(format!(
            "a fit has from 1 to {MOST_PARAMETERS} parameters, but {count} have been given a start"
        ));
    }
    let Some(variables) = call.names().collect::<Option<Vec<_>>>() else {
        return refuse("the variables of a fit are bound by name".into());
    };
    let given = problem.names().chain(variables);
    if let Some(name) = given.clone().find(|name| !model.inputs().iter().any(|input| input == name)) {
        return refuse(format!("`{name}` is given a value, but the model has no such input"));
    }
    for input in model.inputs() {
        match given.clone().filter(|name| name == input).count() {
            0 => return refuse(format!("`{input}` has no value: give it a start to fit it, or else give it as data")),
            1 => {}
            _ => return refuse(format!("`{input}` is given twice among the starts and the variables")),
        }
    }
    for (at, (name, _)) in problem.bounds.iter().enumerate() {
        if !problem.names().any(|parameter| parameter == *name) {
            return refuse(format!("`{name}` has bounds, but no start"));
        }
        if problem.bounds[..at].iter().any(|(earlier, _)| earlier == name) {
            return refuse(format!("the bounds of `{name}` are given twice"));
        }
    }
    Ok(())
}

/// Lays arguments out beside observations of one shape.
struct Aligner<'a> {
    model: &'a Evaluator,
    shape: Dims<usize>,
    /// The axes of that shape that run over the fits, and those that run over the observations of one.
    fit_axes: Dims<usize>,
    axes: Dims<usize>,
    /// The values of the arguments that are ranges.
    ranges: Vec<Array>,
}

impl Aligner<'_> {
    /// An argument as it is.
    fn whole(&mut self, name: &str, arg: &Arg) -> Result<Datum> {
        Ok(match &arg.0 {
            Kind::Slice(view) | Kind::View(view) => Datum::Whole(view.0.clone()),
            &Kind::Scalar(number) => Datum::Number(number),
            &Kind::Range(range) => {
                let copy = self.model.derived("copy", |_| Ok("x".parse()?))?;
                self.ranges.extend(copy.run(&range.into())?);
                Datum::Whole(self.ranges[self.ranges.len() - 1].view().0)
            }
            Kind::Output(_) => return refuse(format!("`{name}` reads an output, which a fit cannot do")),
        })
    }

    /// The same for one that may not be complex. A plain number becomes a float.
    fn real(&mut self, name: &str, arg: &Arg) -> Result<Datum> {
        let number = match self.whole(name, arg)? {
            Datum::Number(Scalar::Bool(truth)) => truth.into(),
            Datum::Number(Scalar::Int(number)) => number as f64,
            Datum::Number(Scalar::UInt(number)) => number as f64,
            Datum::Number(Scalar::Float(number) | Scalar::RoundedInt(number)) => number,
            Datum::Whole(array) if !array.dtype.is_complex() => return Ok(Datum::Whole(array)),
            _ => return refuse(format!("`{name}` is complex, and a fit is of real numbers")),
        };
        Ok(Datum::Number(number.into()))
    }

    fn observed(&mut self, arg: &Arg) -> Result<Datum> {
        let Datum::Whole(array) = self.real("y", arg)? else { unreachable!("the observations have an axis") };
        Ok(Datum::Aligned(array.with_axes(self.order())))
    }

    fn variable(&mut self, name: &str, arg: &Arg) -> Result<Datum> {
        let datum = self.whole(name, arg)?;
        if self.model.function().is_element_wise() {
            return self.beside(name, datum);
        }
        // The model may index or reduce it, so it must keep its axes. Only those of the fits can be taken off.
        let is_for_each_fit = datum.shape().len() == self.shape.len();
        let is_shared = datum.shape().iter().eq(self.axes.iter().map(|&axis| &self.shape[axis]));
        match datum {
            Datum::Whole(array) if is_shared => Ok(Datum::Aligned(array.with_rank(self.shape.len()))),
            Datum::Whole(array) if is_for_each_fit && broadcasts(&array.shape, &self.shape) => {
                Ok(Datum::Aligned(array.with_axes(self.order())))
            }
            other => Ok(other),
        }
    }

    fn real_beside(&mut self, name: &str, arg: &Arg) -> Result<Datum> {
        self.real(name, arg).and_then(|datum| self.beside(name, datum))
    }

    /// A value for each observation.
    fn beside(&self, name: &str, datum: Datum) -> Result<Datum> {
        let Datum::Whole(array) = datum else { return Ok(datum) };
        let aligned = match (&array.shape[..], &self.axes[..]) {
            (&[length], &[axis]) if length == self.shape[axis] => array.with_rank(self.shape.len()),
            (shape, _) if broadcasts(shape, &self.shape) => array.with_rank(self.shape.len()).with_axes(self.order()),
            (shape, _) => {
                let (own, all) = (Shown(shape), Shown(&self.shape));
                return Err(Error::Shape(format!(
                    "`{name}` has the shape {own}, which does not fit observations of shape {all}"
                )));
            }
        };
        Ok(Datum::Aligned(aligned.without_repeats()))
    }

    /// A value for each fit. It may have kept the axes of the observations, with a length of 1.
    fn for_each_fit(&mut self, name: &str, arg: &Arg) -> Result<Datum> {
        let mut array = match self.real(name, arg)? {
            Datum::Whole(array) => array,
            number => return Ok(number),
        };
        if array.shape.len() == self.shape.len() && self.axes.iter().all(|&axis| array.shape[axis] == 1) {
            array = array.with_axes(self.fit_axes.iter().copied());
        }
        let fits: Dims<usize> = self.fit_axes.iter().map(|&axis| self.shape[axis]).collect();
        if !broadcasts(&array.shape, &fits) {
            let (own, fits) = (Shown(&array.shape), Shown(&fits));
            return Err(Error::Shape(format!(
                "a start or a bound of `{name}` has the shape {own}, but the fits have {fits}"
            )));
        }
        Ok(Datum::Aligned(array.with_rank(fits.len())))
    }

    fn parameter(&mut self, problem: &Problem, name: &str, start: &Arg) -> Result<Parameter<Datum>> {
        let input = self.model.function().inputs().iter().position(|input| input == name).expect("it was checked");
        let (start, mut lower, mut upper) = (self.for_each_fit(name, start)?, None, None);
        if let Some((_, [least, most])) = problem.bounds.iter().find(|(bounded, _)| *bounded == name) {
            lower = Some(self.for_each_fit(name, least)?).filter(|bound| number(bound) != Some(f64::NEG_INFINITY));
            upper = Some(self.for_each_fit(name, most)?).filter(|bound| number(bound) != Some(f64::INFINITY));
        }
        let least = lower.as_ref().and_then(number).unwrap_or(f64::NEG_INFINITY);
        let most = upper.as_ref().and_then(number).unwrap_or(f64::INFINITY);
        if least.partial_cmp(&most).is_none_or(|order| order.is_ge()) {
            return refuse(format!(
                "the lower bound of `{name}` must be below the upper, but they are {least} and {most}"
            ));
        }
        if let Some(start) = number(&start).filter(|&start| start < least || start > most) {
            return refuse(format!("`{name}` starts at {start}, outside its bounds of {least} and {most}"));
        }
        Ok(Parameter { input, start, lower, upper })
    }

    fn order(&self) -> impl Iterator<Item = usize> {
        self.fit_axes.iter().chain(&self.axes).copied()
    }
}

fn number(datum: &Datum) -> Option<f64> {
    if let &Datum::Number(Scalar::Float(number)) = datum { Some(number) } else { None }
}

fn broadcasts(shape: &[usize], to: &[usize]) -> bool {
    shape.len() <= to.len() && shape.iter().rev().zip(to.iter().rev()).all(|(own, to)| own == to || *own == 1)
}
