//! The `NAME=VALUE` arguments.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::Arc;

use pointfuse::plan::ArgType;
use pointfuse::prelude::*;
use pointfuse::{Arg, Array, Call, Cpu, DType, Function, Range, Scalar, View};

use crate::args::count;
use crate::failure::{Failure, Result, fail, quoted};
use crate::format::npy::Npy;
use crate::format::tiff::GeoTiff;
use crate::format::{ArrayFormat, Column, npz, photo, real_part};
use crate::input::Input;
use crate::piece::{Window, window_of};
use crate::raster::{self, Raster};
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
    Raster(Raster),
    /// The result of a reduction, which has been worked out beforehand.
    Array(Array),
    /// A whole column of a table, as the bits of its values.
    Column(DType, Vec<u64>),
    /// Which cells of such a column are empty.
    Mask(Vec<bool>),
    /// Only a type: of an array for `explain`, or of a table's column.
    Type(DType),
}

/// As many axes as NumPy allows.
pub const MOST_AXES: usize = 64;

/// Reads the arguments and opens their files. The names of `types` are allowed as values.
pub fn parse(arguments: &[OsString], types: &[DType]) -> Result<Vec<Binding>> {
    let (mut bindings, mut axes) = (Vec::<Binding>::new(), 0..MOST_AXES as u8);
    for argument in arguments {
        let (name, given) = split(argument)?;
        if find(&bindings, &name).is_some() {
            fail!(Call, "{} is given twice", quoted(&name));
        }
        let text = given.to_string_lossy();
        let wrong = |why: &str| Failure::Call(format!("{}: {why}", quoted(&argument.to_string_lossy())));
        let value = if let Some(dtype) = DType::from_name(&text).filter(|dtype| types.contains(dtype)) {
            Value::Type(dtype)
        } else if let Some(number) = number(&text) {
            Value::Number(number)
        } else if let Some((path, part)) = file_and_part(given) {
            open(path, part, &bindings)?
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

/// The file that a value names, if any, and the band or the array that follows a colon.
fn file_and_part(value: &OsStr) -> Option<(&Path, Option<&str>)> {
    let has_extension = |path: &Path| {
        path.extension().is_some_and(|own| ArrayFormat::EXTENSIONS.iter().any(|known| own.eq_ignore_ascii_case(known)))
    };
    let (whole, text) = (Path::new(value), value.to_str().unwrap_or_default());
    let splits = text.rmatch_indices(':').map(|(at, _)| (Path::new(&text[..at]), Some(&text[at + 1..])));
    // A range stays one even if a file has the name of its first number.
    let mut readings = std::iter::once((whole, None)).chain(splits.filter(|_| range(text).is_err()));
    readings.clone().find(|(path, _)| path.exists()).or_else(|| readings.find(|(path, _)| has_extension(path)))
}

/// The array in a file. Bands of one raster share what is decoded, so it looks among the `earlier` bindings first.
fn open(path: &Path, part: Option<&str>, earlier: &[Binding]) -> Result<Value> {
    if let Some((_, known)) = raster::among(earlier).find(|(_, raster)| raster.image.input.path == path) {
        return Raster::new(known.file.clone(), part).map(Value::Raster);
    }
    let failure = |error| Failure::reading(path.display(), error);
    let input = Input::open(path).map_err(failure)?;
    let array = match (ArrayFormat::of(&input.start().map_err(failure)?), part) {
        (Some(ArrayFormat::Tiff), _) => {
            return Raster::new(Arc::new(GeoTiff::open(input).map_err(failure)?), part).map(Value::Raster);
        }
        (Some(ArrayFormat::Npz), _) => {
            let (input, bytes) = npz::member(input, part).map_err(failure)?;
            return Npy::within(input, bytes).map(Value::File);
        }
        (Some(_), Some(part)) => {
            let (path, part) = (path.display(), quoted(&format!(":{part}")));
            fail!(Call, "{path} holds one array, so it takes no {part}: index it in the formula, as in `p[..., 0]`")
        }
        (Some(ArrayFormat::Png), None) => input.converted(|file| photo::png_to_npy(&input, file)).map_err(failure)?,
        (Some(ArrayFormat::Jpeg), None) => input.converted(|file| photo::jpeg_to_npy(&input, file)).map_err(failure)?,
        (Some(ArrayFormat::Npy) | None, _) => input,
    };
    Npy::new(array).map(Value::File)
}

/// The name, which may be in backticks, and the value.
fn split(argument: &OsStr) -> Result<(String, &OsStr)> {
    let bytes = argument.as_encoded_bytes();
    let closed = if bytes.starts_with(b"`") { memchr::memmem::find(bytes, b"`=").unwrap_or(0) } else { 0 };
    let Some(at) = memchr::memchr(b'=', &bytes[closed..]).map(|at| closed + at).filter(|&at| at > 0) else {
        let advice = match Path::new(argument).is_file() {
            true => "put `--table` before a table, or the name of an input and `=` before an array",
            false => "if it is a part of the formula, put that in quotes",
        };
        fail!(Call, "{} is not of the form NAME=VALUE; {advice}", quoted(&argument.to_string_lossy()));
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
        Some(end) if !matches!(end, Scalar::Bool(_) | Scalar::Complex(_)) && real_part(end).is_finite() => {
            Ok(real_part(end))
        }
        _ => Err("the ends of a range are finite real numbers"),
    };
    let points = count(points).map_err(|_| "the last part of LO:HI:COUNT is the number of values, not a step")?;
    Ok(Range::linspace(end(lo)?, end(hi)?, points))
}

impl Value {
    pub fn raster(&self) -> Option<&Raster> {
        if let Value::Raster(raster) = self { Some(raster) } else { None }
    }

    pub fn shape(&self) -> Vec<usize> {
        match self {
            Value::Number(_) | Value::Type(_) => Vec::new(),
            Value::Range(range, axis) => [vec![range.len()], vec![1; usize::from(*axis)]].concat(),
            Value::File(file) => file.shape().into(),
            Value::Raster(raster) => raster.shape(),
            Value::Array(array) => array.shape().into(),
            Value::Column(_, words) => vec![words.len()],
            Value::Mask(mask) => vec![mask.len()],
        }
    }

    /// The window that covers all of it.
    pub fn whole(&self) -> Window {
        self.shape().into_iter().map(|extent| 0..extent).collect()
    }

    /// A window of it as an argument. A raster gives only a stand-in, since [`Sources`](crate::sources::Sources) reads those.
    pub fn arg(&self, window: &[std::ops::Range<usize>]) -> Result<Arg<'_>> {
        Ok(match self {
            Value::Number(number) => (*number).into(),
            Value::Range(range, _) => range.slice(window[0].clone()).into(),
            Value::File(file) => file.view(window)?.into(),
            Value::Raster(raster) => raster.stand_in(window)?.into(),
            Value::Array(array) => window_of(array.bytes(), array.dtype(), array.shape(), window)?.into(),
            Value::Column(dtype, words) => cells::view(*dtype, &words[window[0].clone()]).into(),
            Value::Mask(mask) => View::from(&mask[window[0].clone()]).into(),
            Value::Type(_) => unreachable!("`explain` runs nothing, and a table gives its columns values"),
        })
    }
}

/// The value that a name has been given, if any.
pub fn find<'a>(bindings: &'a [Binding], name: &str) -> Option<&'a Value> {
    bindings.iter().find(|binding| binding.name == name).map(|binding| &binding.value)
}

/// What an input is bound to. Without a binding, it is an array of `f64`.
pub fn value_of<'a>(bindings: &'a [Binding], name: &str) -> &'a Value {
    find(bindings, name).unwrap_or(&Value::Type(DType::F64))
}

/// The type of each of a function's inputs.
pub fn types(function: &Function, bindings: &[Binding]) -> Vec<ArgType> {
    let arg_type = |(index, name): (usize, &String)| match value_of(bindings, name) {
        &Value::Number(number) => function.scalar_type(index, number),
        Value::Range(..) => ArgType::Range(DType::F64),
        Value::File(file) => ArgType::Array(file.dtype()),
        Value::Raster(raster) => ArgType::Array(raster.image.dtype),
        Value::Array(array) => ArgType::Array(array.dtype()),
        &(Value::Type(dtype) | Value::Column(dtype, _)) => ArgType::Array(dtype),
        Value::Mask(_) => ArgType::Array(DType::Bool),
    };
    function.inputs().iter().enumerate().map(arg_type).collect()
}

/// Adds a window of each binding to a call. Without `windows`, it adds the whole of each.
pub fn bind<'a>(call: Call<'a>, bindings: &'a [Binding], windows: Option<&[Window]>) -> Result<Call<'a>> {
    bindings.iter().enumerate().try_fold(call, |call, (at, Binding { name, value })| {
        Ok(call.bind(name, windows.map_or_else(|| value.arg(&value.whole()), |windows| value.arg(&windows[at]))?))
    })
}

/// The files that the bindings are read from.
pub fn inputs(bindings: &[Binding]) -> impl Iterator<Item = &Input> {
    bindings.iter().filter_map(|binding| match &binding.value {
        Value::File(file) => Some(&file.input),
        Value::Raster(raster) => Some(&*raster.image.input),
        _ => None,
    })
}

pub fn npy_files(bindings: &[Binding]) -> impl Iterator<Item = &Npy> {
    bindings.iter().filter_map(|binding| if let Value::File(file) = &binding.value { Some(file) } else { None })
}
