//! The `NAME=VALUE` arguments.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use pointfuse::prelude::*;
use pointfuse::{Arg, Call, Cpu, DType, Function, Range, Scalar, View};

use crate::args::count;
use crate::failure::{Failure, Result, fail, quoted};
use crate::format::Column;
use crate::format::npy::Npy;
use crate::table::cells;

pub struct Binding {
    pub name: String,
    pub value: Value,
}

pub enum Value {
    Number(Scalar),
    /// A range and its axis, counted from the last.
    Range(Range, u8),
    File(Npy),
    /// A whole column of a table, as the bits of its values.
    Column(DType, Vec<u64>),
    /// Which cells of such a column are empty.
    Mask(Vec<bool>),
    /// Only a type: of an array for `explain`, or of a table's column.
    Type(DType),
}

/// A box of consecutive points within a larger shape.
#[derive(Default)]
pub struct Piece {
    pub origin: Vec<usize>,
    pub shape: Vec<usize>,
    /// The row-major positions of its points.
    pub points: std::ops::Range<usize>,
}

/// As many axes as NumPy allows.
pub const MOST_AXES: usize = 64;

/// Reads the arguments and opens their files. The names of `types` are allowed as values.
pub fn parse(arguments: &[OsString], types: &[DType]) -> Result<Vec<Binding>> {
    let (mut bindings, mut axes) = (Vec::<Binding>::new(), 0..MOST_AXES as u8);
    for argument in arguments {
        let (name, given) = split(argument)?;
        if bindings.iter().any(|earlier| earlier.name == name) {
            fail!(Call, "{} is given twice", quoted(&name));
        }
        let (text, path) = (given.to_string_lossy(), Path::new(given));
        let wrong = |why: &str| Failure::Call(format!("{}: {why}", quoted(&argument.to_string_lossy())));
        let is_npy = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"));
        let value = if let Some(dtype) = DType::from_name(&text).filter(|dtype| types.contains(dtype)) {
            Value::Type(dtype)
        } else if let Some(number) = number(&text) {
            Value::Number(number)
        } else if is_npy || path.exists() {
            Value::File(Npy::open(path)?)
        } else if text.contains(':') {
            let axis = axes.next().ok_or_else(|| wrong(&format!("at most {MOST_AXES} ranges can be given")))?;
            Value::Range(range(&text).map_err(wrong)?.along(axis), axis)
        } else if !types.is_empty() {
            let names: Vec<&str> = types.iter().map(|dtype| dtype.name()).collect();
            return Err(wrong(&format!(
                "expected a number, a range, a file that exists or a type: {}",
                names.join(", ")
            )));
        } else {
            return Err(wrong("the value is not a number, a range LO:HI:COUNT or a file that exists"));
        };
        bindings.push(Binding { name, value });
    }
    Ok(bindings)
}

/// The name, which may be in backticks, and the value.
fn split(argument: &OsStr) -> Result<(String, &OsStr)> {
    let bytes = argument.as_encoded_bytes();
    let closed = if bytes.starts_with(b"`") { memchr::memmem::find(bytes, b"`=").unwrap_or(0) } else { 0 };
    let Some(at) = memchr::memchr(b'=', &bytes[closed..]).map(|at| closed + at).filter(|&at| at > 0) else {
        let argument = quoted(&argument.to_string_lossy());
        fail!(Call, "{argument} is not of the form NAME=VALUE; if it is a part of the formula, put that in quotes");
    };
    let name = String::from_utf8_lossy(&bytes[..at]);
    let name = if closed > 0 { name[1..name.len() - 1].replace("``", "`") } else { name.trim().into() };
    // SAFETY: the bytes are those of an `OsStr`, split just after an ASCII character.
    Ok((name, unsafe { OsStr::from_encoded_bytes_unchecked(&bytes[at + 1..]) }))
}

/// A literal, or a formula without inputs such as `2*pi` or `-0.8+0.156i`.
fn number(text: &str) -> Option<Scalar> {
    let is_whole = text.trim_start_matches(['+', '-']).bytes().all(|byte| byte.is_ascii_digit());
    let plain = (text.parse().map(Scalar::Int).ok())
        .or_else(|| text.parse().map(Scalar::UInt).ok())
        .or_else(|| text.parse().map(if is_whole { Scalar::RoundedInt } else { Scalar::Float }).ok());
    plain.or_else(|| {
        let function = text.parse::<Function>().ok()?;
        let is_constant = function.inputs().is_empty() && function.outputs().len() == 1 && !function.is_random();
        let Ok(program) = Cpu.create_program(is_constant.then_some(&function)?);
        Column::from(&program.run(&Call::new()).ok()?[0]).get(0)
    })
}

fn range(text: &str) -> Result<Range, &'static str> {
    let [lo, hi, points] = text.split(':').collect::<Vec<_>>()[..] else { return Err("a range is LO:HI:COUNT") };
    let end = |text: &str| match number(text) {
        Some(Scalar::Int(value)) => Ok(value as f64),
        Some(Scalar::UInt(value)) => Ok(value as f64),
        Some(Scalar::Float(value) | Scalar::RoundedInt(value)) if value.is_finite() => Ok(value),
        _ => Err("the ends of a range are finite real numbers"),
    };
    let points = count(points).map_err(|_| "the last part of LO:HI:COUNT is the number of values, not a step")?;
    Ok(Range::linspace(end(lo)?, end(hi)?, points))
}

impl Value {
    /// The value as an argument: all of it, or what a piece of the run reads.
    pub fn arg(&self, piece: Option<&Piece>) -> Result<Arg<'_>> {
        // The positions in the piece, along an axis that is counted from the last and has this extent.
        let along = |axis: usize, extent: usize| match piece {
            Some(Piece { origin, shape, .. }) if extent != 1 => {
                let at = shape.len() - 1 - axis;
                origin[at]..origin[at] + shape[at]
            }
            _ => 0..extent,
        };
        Ok(match self {
            Value::Number(number) => (*number).into(),
            Value::Range(range, axis) => range.slice(along((*axis).into(), range.len())).into(),
            Value::File(file) => file.view(along)?.into(),
            Value::Column(dtype, words) => cells::view(*dtype, &words[along(0, words.len())]).into(),
            Value::Mask(mask) => View::from(&mask[along(0, mask.len())]).into(),
            Value::Type(_) => unreachable!("`explain` runs nothing, and a table gives its columns values"),
        })
    }
}

/// Adds the bindings to a call: all of each, or what a piece of the run reads.
pub fn bind<'a>(call: Call<'a>, bindings: &'a [Binding], piece: Option<&Piece>) -> Result<Call<'a>> {
    bindings.iter().try_fold(call, |call, Binding { name, value }| Ok(call.bind(name, value.arg(piece)?)))
}

/// The files among the bindings.
pub fn files(bindings: &[Binding]) -> impl Iterator<Item = &Npy> {
    bindings.iter().filter_map(|binding| if let Value::File(file) = &binding.value { Some(file) } else { None })
}
