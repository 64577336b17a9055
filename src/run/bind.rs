//! Matches a call's arguments to a function's inputs.

use std::borrow::Cow;
use std::sync::Arc;

use pointfuse_dyn::plan::{ArgType, Signature};
use smallvec::SmallVec;

use super::Runner;
use super::plans::{Key, Specialised};
use crate::array::{Kind, Strided, shape};
use crate::{Call, DType, Error, Function, Range, Result, Scalar, ViewMut};

/// The value of one input.
pub(super) enum Bound<'a> {
    Array(Cow<'a, Strided>),
    /// A range of floats, and its indices.
    Range(&'a Range, Strided),
    Scalar(Scalar),
}

impl Bound<'_> {
    pub fn array(&self) -> Option<&Strided> {
        match self {
            Bound::Array(array) => Some(array),
            Bound::Range(_, indices) => Some(indices),
            Bound::Scalar(_) => None,
        }
    }

    pub fn shape(&self) -> &[usize] {
        self.array().map_or(&[], |array| &array.shape)
    }
}

pub(super) type Bindings<'a> = SmallVec<[Bound<'a>; 4]>;

/// The value of each input, in the function's order.
pub(super) fn bind<'a>(function: &Function, call: &'a Call, outs: &[ViewMut]) -> Result<Bindings<'a>> {
    call.check_lengths()?;
    let names = function.inputs();
    let mut given: SmallVec<[Option<&Kind>; 8]> = smallvec::smallvec![None; names.len()];
    let positional = call.args.iter().filter(|(name, _)| name.is_none()).count();
    if positional > names.len() {
        return Err(Error::Argument(format!("too many arguments: {positional} given, but {}", list(names))));
    }
    if positional > 0 {
        function.check_positional()?;
    }
    let mut next = 0..;
    for (at, (name, arg)) in call.args.iter().enumerate() {
        let index = match *name {
            None => next.next().unwrap_or_default(),
            Some(name) if names.get(at).is_some_and(|input| input == name) => at,
            Some(name) => (names.iter().position(|input| input == name))
                .ok_or_else(|| Error::Argument(format!("`{name}` is not an input: {}", list(names))))?,
        };
        if given[index].replace(&arg.0).is_some() {
            return Err(Error::Argument(format!("`{}` is given twice", names[index])));
        }
    }
    let mut bindings = Bindings::new();
    for (&kind, name) in given.iter().zip(names) {
        bindings.push(match kind {
            None => return Err(Error::Argument(format!("no value is given for the input `{name}`"))),
            Some(Kind::Slice(view) | Kind::View(view)) => Bound::Array(Cow::Borrowed(&view.0)),
            Some(Kind::Range(range)) if range.dtype.is_float() => Bound::Range(range, range.counter()),
            Some(Kind::Range(range)) => Bound::Array(Cow::Owned(range.counter())),
            Some(&Kind::Scalar(value)) => Bound::Scalar(value),
            Some(&Kind::Output(index)) => match outs.get(index) {
                Some(out) => Bound::Array(Cow::Owned(out.0.clone())),
                None => return Err(Error::Argument(format!("`{name}` reads output {index}, which is not given"))),
            },
        });
    }
    Ok(bindings)
}

fn list(names: &[String]) -> String {
    match names {
        [] => "the formula has no inputs".into(),
        [only] => format!("the formula's only input is `{only}`"),
        _ if names.len() > 20 => format!("the formula has {} inputs", names.len()),
        _ => format!("the formula's inputs are `{}`", names.join("`, `")),
    }
}

/// The plan for these bindings.
pub(super) fn specialise<'a>(
    runner: Runner<'a>,
    call: &Call,
    bindings: &[Bound],
    outputs: &[DType],
) -> Result<Cow<'a, Arc<Specialised>>> {
    let arg_type = |(index, bound): (usize, &Bound)| match bound {
        Bound::Array(array) => ArgType::Array(array.dtype),
        Bound::Range(range, _) => ArgType::Range(range.dtype),
        Bound::Scalar(value) => runner.function.scalar_type(index, *value),
    };
    let mut same_shape = SmallVec::<[u32; 8]>::new();
    if runner.function.has_reductions() {
        let unlike_before =
            |bound: &Bound| bindings.iter().take_while(|other| other.shape().iter().ne(bound.shape())).count();
        same_shape.extend(bindings.iter().map(|bound| unlike_before(bound) as u32));
    }
    let short_reductions = runner.function.has_reductions() && is_short(call, bindings);
    let (args, contract, capped) = (bindings.iter().enumerate().map(arg_type), call.contract, call.step_cap.is_some());
    runner
        .plans
        .get(runner.function, &Key { args, outputs, same_shape: &same_shape, contract, capped, short_reductions })
}

/// Whether no reduction in a run can be over more than [`Signature::SHORT`] values.
fn is_short(call: &Call, bindings: &[Bound]) -> bool {
    let mut whole = shape::dims(&call.shape);
    // An input may be long although another one leaves the run empty.
    let times = |points: u64, &extent: &usize| points.saturating_mul(extent.max(1) as u64);
    bindings.iter().all(|bound| shape::broadcast(&mut whole, bound.shape()).is_ok())
        && whole.iter().fold(1, times) <= Signature::SHORT
}
