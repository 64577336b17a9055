//! Matches the arguments of a call to the inputs of a function or a closure.

use smallvec::SmallVec;

use super::call::Kind;
use super::{Arg, ArgRef, Call};
use crate::array::{Start, Strided, StridedRef};
use crate::{Error, Range, Result, Scalar, ViewMut};

/// The value of one input.
#[derive(Clone, Copy)]
pub(crate) enum Value<'a> {
    Array(StridedRef<'a>),
    Range(&'a Range),
    Scalar(Scalar),
}

/// The value of each input, in order.
pub(crate) type Values<'a> = SmallVec<[ArgRef<'a>; 6]>;

impl Value<'_> {
    /// The array that a pass reads for it, if there is one. For a range that is a counter.
    pub fn array(&self) -> Result<Option<Strided>> {
        match self {
            Value::Array(array) => array.checked().map(Some),
            Value::Range(range) => Ok(Some(range.counter())),
            Value::Scalar(_) => Ok(None),
        }
    }

    /// Where that array starts.
    #[inline]
    pub fn start(&self) -> Start {
        match self {
            Value::Array(array) => array.start(),
            Value::Range(range) => Start { buffer: 0, position: range.first as isize },
            Value::Scalar(_) => Start::default(),
        }
    }
}

/// All that a plan may know of a [`Value`]. `S` is what it knows of a plain number.
pub(crate) enum ValueLayout<S> {
    Array(Strided),
    Range(Range),
    Scalar(S),
}

impl<S: PartialEq> ValueLayout<S> {
    pub fn of(value: &Value, classify: impl FnOnce(Scalar) -> S) -> Result<Self> {
        Ok(match *value {
            Value::Array(array) => ValueLayout::Array(array.checked()?),
            Value::Range(range) => ValueLayout::Range(*range),
            Value::Scalar(number) => ValueLayout::Scalar(classify(number)),
        })
    }

    /// Whether `value` has this layout.
    #[inline]
    pub fn fits(&self, value: &Value, classify: impl FnOnce(Scalar) -> S) -> bool {
        match (self, value) {
            (ValueLayout::Array(known), Value::Array(array)) => known.has_layout_of(array),
            (ValueLayout::Range(known), Value::Range(range)) => known.has_layout_of(range),
            (ValueLayout::Scalar(known), &Value::Scalar(number)) => *known == classify(number),
            _ => false,
        }
    }
}

/// Adds the value of each of `args` to `values`, in their order. `outs` are the run's outputs, if they are known.
/// If `slices_must_match`, they must have equal lengths.
#[inline]
pub(crate) fn in_given_order<'a>(
    args: impl Iterator<Item = &'a (Option<&'a str>, Arg<'a>)>,
    outs: &'a [ViewMut],
    slices_must_match: bool,
    values: &mut Values<'a>,
) -> Result<()> {
    let mut slice_length = None;
    for (_, arg) in args {
        values.push(ArgRef(match &arg.0 {
            Kind::Slice(view) => match (view.shape()[0], *slice_length.get_or_insert(view.shape()[0])) {
                (own, first) if own != first && slices_must_match => {
                    return Err(Error::Shape(format!("the slices have different lengths: {first} and {own}")));
                }
                _ => Value::Array(view.0.borrowed()),
            },
            Kind::View(view) => Value::Array(view.0.borrowed()),
            Kind::Range(range) => Value::Range(range),
            &Kind::Scalar(number) => Value::Scalar(number),
            &Kind::Output(index) => match outs.get(index) {
                Some(out) => Value::Array(out.0.borrowed()),
                None => return Err(Error::Argument(format!("an argument reads output {index}, which is not given"))),
            },
        }));
    }
    Ok(())
}

/// The same, in the order of the inputs of `function`.
#[cfg(feature = "function")]
#[inline]
pub(crate) fn in_input_order<'a>(
    function: &crate::Function,
    call: &'a Call,
    outs: &'a [ViewMut],
    values: &mut Values<'a>,
) -> Result<()> {
    let inputs = function.inputs();
    let is_spare = |name: &str| call.has_spare_names && !inputs.iter().any(|input| input == name);
    let args = || call.args.iter().filter(|(name, _)| !name.is_some_and(is_spare));
    let names = || args().map(|&(name, _)| name);
    in_given_order(args(), outs, !function.has_moves(), values)?;
    let positional = names().filter(Option::is_none).count();
    if positional > inputs.len() {
        return Err(Error::Argument(format!("too many arguments: {positional} given, but {}", list(inputs))));
    }
    if positional > 0 {
        function.check_positional()?;
    }
    let is_in_place = |(name, input): (Option<&str>, &String)| name == Some(input);
    if values.len() != inputs.len() || !names().zip(inputs).skip(positional).all(is_in_place) {
        *values = reordered(inputs, names(), values)?;
    }
    Ok(())
}

#[cfg(feature = "function")]
fn reordered<'a>(
    inputs: &[String],
    names: impl Iterator<Item = Option<&'a str>>,
    given: &[ArgRef<'a>],
) -> Result<Values<'a>> {
    let mut ordered: SmallVec<[Option<ArgRef>; 8]> = smallvec::smallvec![None; inputs.len()];
    let mut next_position = 0..;
    for (name, &value) in names.zip(given) {
        let index = match name {
            None => next_position.next().unwrap_or_default(),
            Some(name) => (inputs.iter().position(|input| input == name))
                .ok_or_else(|| Error::Argument(format!("`{name}` is not an input: {}", list(inputs))))?,
        };
        if ordered[index].replace(value).is_some() {
            return Err(Error::Argument(format!("`{}` is given twice", inputs[index])));
        }
    }
    let missing = |name| Error::Argument(format!("no value is given for the input `{name}`"));
    std::iter::zip(ordered, inputs).map(|(value, name)| value.ok_or_else(|| missing(name))).collect()
}

#[cfg(feature = "function")]
fn list(inputs: &[String]) -> String {
    match inputs {
        [] => "the formula has no inputs".into(),
        [only] => format!("the formula's only input is `{only}`"),
        _ if inputs.len() > 20 => format!("the formula has {} inputs", inputs.len()),
        _ => format!("the formula's inputs are `{}`", inputs.join("`, `")),
    }
}
