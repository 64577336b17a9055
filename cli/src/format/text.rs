//! Writes values as text, each in the shortest form that reads back exactly.

use pointfuse::math::half;
use pointfuse::{DType, Scalar};

use super::{Column, Format};
use crate::failure::{Result, fail, quoted};
use crate::output::Output;
use crate::results::Results;

/// How the cells of a row are written.
#[derive(Clone, Copy)]
pub struct Style {
    pub delimiter: u8,
    pub decimal: u8,
    /// Whether NaN is an empty cell.
    pub blank_nan: bool,
}

impl Style {
    /// Appends a column's name, so that a spreadsheet reads it as text.
    pub fn name(&self, name: &str, out: &mut Vec<u8>) {
        let guard = if name.starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" };
        self.cell(format!("{guard}{name}").as_bytes(), out);
    }

    /// Appends a cell, in quotes if it needs them.
    pub fn cell(&self, text: &[u8], out: &mut Vec<u8>) {
        if !text.iter().any(|&byte| byte == self.delimiter || b"\"\r\n".contains(&byte)) {
            return out.extend_from_slice(text);
        }
        out.push(b'"');
        text.iter().for_each(|&byte| out.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == b'"'))));
        out.push(b'"');
    }

    /// Appends the value at one position of a column. A missing one is an empty cell.
    #[inline]
    pub fn value(&self, column: &Column, position: usize, out: &mut Vec<u8>) {
        let (start, single) = (out.len(), column.dtype.part() == DType::F32);
        let Some(value) = column.get(position) else { return };
        match value {
            Scalar::Bool(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
            Scalar::Int(value) => out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
            Scalar::UInt(value) => out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
            Scalar::Float(value) if self.blank_nan && value.is_nan() => {}
            Scalar::Float(value) if column.dtype.is_half() => float(shortest(value, column.dtype), true, out),
            Scalar::Float(value) | Scalar::RoundedInt(value) => float(value, single, out),
            Scalar::Complex(value) if self.blank_nan && value.re.is_nan() && value.im.is_nan() => {}
            Scalar::Complex(value) => {
                float(value.re, single, out);
                out.push(if value.im.is_sign_negative() && !value.im.is_nan() { b'-' } else { b'+' });
                float(value.im.abs(), single, out);
                out.push(b'j');
            }
        }
        if self.decimal != b'.' {
            out[start..].iter_mut().filter(|byte| **byte == b'.').for_each(|byte| *byte = self.decimal);
            if self.decimal == self.delimiter {
                let text = out.split_off(start);
                self.cell(&text, out);
            }
        }
    }
}

#[inline]
fn float(value: f64, single: bool, out: &mut Vec<u8>) {
    let mut buffer = zmij::Buffer::new();
    let text = match value.is_nan() {
        true => "nan",
        false if single => buffer.format(value as f32),
        false => buffer.format(value),
    };
    out.extend_from_slice(text.as_bytes());
}

/// The decimal with the fewest digits that reads back as this `f16` or `bf16`. If there are two, it is the nearer one.
fn shortest(value: f64, dtype: DType) -> f64 {
    /// No half needs more.
    const MOST_DIGITS: i32 = 5;
    if value == 0.0 || !value.is_finite() {
        return value;
    }
    let (bits, first_place) = (half::nearest(value, dtype), value.abs().log10().floor() as i32);
    let ending_at = |place: i32| {
        // Only the positive powers of ten are exact.
        let [unit, parts] = [place, -place].map(|exponent| 10_f64.powi(exponent.max(0)));
        let digits = value * parts / unit;
        // Above a power of two the halves are further apart, so there the farther decimal may do alone.
        let candidates = [digits.round_ties_even(), digits.abs().ceil().copysign(value)];
        candidates.into_iter().map(move |digits| digits * unit / parts)
    };
    let mut decimals = (0..MOST_DIGITS).flat_map(|more| ending_at(first_place - more));
    decimals.find(|&decimal| half::nearest(decimal, dtype) == bits).unwrap_or(value)
}

/// Writes one element a line. Several results, and any in a CSV or TSV file, are columns under their names.
pub fn write(results: &mut Results, format: Format, output: &mut Output) -> Result<()> {
    let mut arrays = results.layouts.iter().filter(|layout| layout.points() != 1);
    let first = arrays.next();
    if let Some((a, b)) = first.zip(arrays.find(|other| first.is_some_and(|first| first.shape != other.shape))) {
        let (a, b) = (quoted(&a.name), quoted(&b.name));
        fail!(Call, "{a} and {b} have different shapes, so they cannot be columns: write a .npz file");
    }
    let rows = first.map_or(1, |layout| layout.points());
    let style = Style { delimiter: if format == Format::Tsv { b'\t' } else { b',' }, decimal: b'.', blank_nan: false };
    let mut header = Vec::new();
    if results.layouts.len() > 1 || format != Format::Text {
        line(&results.layouts, style, &mut header, |layout, out| style.name(&layout.name, out));
    }
    let encode = |columns: &[Column], out: &mut Vec<u8>| {
        for row in 0..columns.iter().map(Column::len).max().unwrap_or(0) {
            match columns {
                // Most readers of tables skip a blank line.
                [only] if format != Format::Text && only.get(row).is_none() => out.extend_from_slice(b"\"\"\n"),
                _ => line(columns, style, out, |column, out| style.value(column, row, out)),
            }
        }
    };
    // The header waits for the first values, so that a job that fails prints nothing.
    results
        .stream(Some(&encode), |_, text| output.put(&std::mem::take(&mut header)).and_then(|()| output.put(text)))?;
    if rows == 0 { output.put(&header) } else { Ok(()) }
}

fn line<T>(cells: &[T], style: Style, out: &mut Vec<u8>, write: impl Fn(&T, &mut Vec<u8>)) {
    for (at, cell) in (1..).zip(cells) {
        write(cell, out);
        out.push(if at < cells.len() { style.delimiter } else { b'\n' });
    }
}
