//! Writes a result as a PNG picture, a few rows at a time.

use std::io::{self, Write};

use png::{BitDepth, ColorType};
use pointfuse::{DType, Scalar};

use super::colour::{Gradient, Light, Palette};
use super::photo::reorder_pairs;
use super::{Column, real_part};
use crate::failure::{Failure, Result, fail, listed};
use crate::output::Output;
use crate::results::Results;

/// The most pixels along either side. It keeps a row small, and is more than viewers open.
const LONGEST_SIDE: usize = 1 << 20;
/// A result up to this size is kept while its range is found. A larger one is computed twice.
const HELD_BYTES: usize = 64 << 20;

/// Writes a PNG whose pixels `draw` hands over, row by row from the top.
pub fn encode(
    [width, height]: [usize; 2],
    (colour, depth): (ColorType, BitDepth),
    output: &mut Output,
    draw: impl FnOnce(&mut (dyn FnMut(&[u8]) -> Result<()> + Send)) -> Result<()>,
) -> Result<()> {
    if ![width, height].iter().all(|side| (1..=LONGEST_SIDE).contains(side)) {
        fail!(Call, "a picture has from 1 to {LONGEST_SIDE} pixels a side, not {width} by {height}");
    }
    let name = output.name().to_owned();
    let failure = |error: io::Error| Failure::writing(&name, error);
    let mut encoder = png::Encoder::new(output, width as u32, height as u32);
    encoder.set_color(colour);
    encoder.set_depth(depth);
    encoder.set_compression(png::Compression::Fast);
    let mut writer = encoder.write_header().map_err(|error| failure(error.into()))?;
    let mut rows = writer.stream_writer_with_size(1 << 18).map_err(|error| failure(error.into()))?;
    draw(&mut |pixels| rows.write_all(pixels).map_err(failure))?;
    rows.finish().and_then(|()| writer.finish()).map_err(|error| failure(error.into()))
}

/// How many times [`write`] computes the result.
pub fn passes(results: &Results, range: Option<[f64; 2]>) -> u64 {
    let has_palette = results.layouts[0].shape.len() == 2 && !results.layouts[0].dtype.is_complex();
    1 + u64::from(range.is_none() && has_palette && results.bytes() > HELD_BYTES)
}

pub fn write(results: &mut Results, palette: Palette, range: Option<[f64; 2]>, output: &mut Output) -> Result<()> {
    let [layout] = &results.layouts[..] else {
        let names: Vec<&str> = results.layouts.iter().map(|layout| layout.name.as_str()).collect();
        fail!(Call, "a picture shows one result, and the formula has {}", listed(&names));
    };
    if let [height, width, channels] = layout.shape[..] {
        return match (layout.dtype, channels, range) {
            (_, ..=1 | 5.., _) => fail!(
                Call,
                "a colour picture has its 2, 3 or 4 channels last, and the result has the shape {:?}: write `stack([r, g, b], axis=-1)` or `transpose(x, (1, 2, 0))`",
                layout.shape
            ),
            (_, _, Some(_)) => fail!(Call, "`--range` is for a palette, and the result has channels of its own"),
            (DType::U8 | DType::U16, ..) => write_channels(results, [height, width, channels], output),
            (other, ..) => {
                fail!(Call, "a colour picture is u8 or u16, and the result is {other}: cast it, as in `u8(255*x)`")
            }
        };
    }
    let [height, width] = layout.shape[..] else {
        let axes = layout.shape.len();
        fail!(Call, "a picture needs a result with two axes, such as two ranges give, and this one has {axes}");
    };
    let is_complex = layout.dtype.is_complex();
    if is_complex && range.is_some() {
        fail!(Call, "`--range` is for real values, and the result is complex: draw its `abs`, `real` or `imag`");
    }
    encode([width, height], (ColorType::Rgba, BitDepth::Eight), output, |put| {
        let [lo, hi] = match range {
            None if !is_complex => finite_range(results)?,
            given => given.unwrap_or_default(),
        };
        let (gradient, light) = (Gradient::new(palette), Light::new());
        // A range whose width would overflow is halved, and the values with it.
        let scale = if (hi - lo).is_finite() { 1.0 } else { 0.5 };
        let (start, width) = (lo * scale, hi * scale - lo * scale);
        let colour = |value: Scalar| match value {
            Scalar::Complex(z) => (!z.is_nan()).then(|| light.domain(z)),
            value if real_part(value).is_nan() => None,
            value if real_part(value) == lo && lo == hi => Some(gradient.at(0.5)),
            value => Some(gradient.at(((real_part(value) * scale - start) / width) as f32)),
        };
        let paint = |columns: &[Column], out: &mut Vec<u8>| {
            let pixels = (0..columns[0].len()).map(|at| columns[0].get(at).and_then(colour));
            out.extend(pixels.flat_map(|pixel| pixel.map_or([0; 4], |[r, g, b]| [r, g, b, 255])));
        };
        results.stream(Some(&paint), |_, pixels| put(pixels))
    })
}

/// Writes u8 or u16 samples as they are. A pixel that has a missing one is transparent.
fn write_channels(results: &mut Results, [height, width, channels]: [usize; 3], output: &mut Output) -> Result<()> {
    let (size, has_holes) = (results.layouts[0].dtype.size(), results.masks().any_can_be_missing());
    let adds_alpha = has_holes && channels == 3;
    let colour = [ColorType::GrayscaleAlpha, ColorType::Rgb, ColorType::Rgba][channels + usize::from(adds_alpha) - 2];
    let paint = |columns: &[Column], out: &mut Vec<u8>| {
        let Column { bytes, mask, .. } = columns[0];
        match mask {
            None => out.extend_from_slice(bytes),
            Some(mask) => {
                for (pixel, holes) in bytes.chunks(channels * size).zip(mask.chunks(channels)) {
                    out.extend(pixel.iter().chain(&[u8::MAX; 2][..size * usize::from(adds_alpha)]));
                    let alpha = out.len() - size;
                    out[alpha..].iter_mut().filter(|_| holes.iter().any(|&hole| hole != 0)).for_each(|byte| *byte = 0);
                }
            }
        }
        if size == 2 {
            *out = reorder_pairs(out).collect();
        }
    };
    let depth = if size == 2 { BitDepth::Sixteen } else { BitDepth::Eight };
    encode([width, height], (colour, depth), output, |put| results.stream(Some(&paint), |_, pixels| put(pixels)))
}

/// The least and the greatest finite value; 0 and 1 for truth values, and where none is finite.
fn finite_range(results: &mut Results) -> Result<[f64; 2]> {
    if results.bytes() <= HELD_BYTES {
        results.hold()?;
    }
    let (mut lo, mut hi) = (f64::INFINITY, f64::NEG_INFINITY);
    results.stream(None, |columns, _| {
        let values =
            (0..columns[0].len()).filter_map(|at| columns[0].get(at)).map(real_part).filter(|value| value.is_finite());
        (lo, hi) = values.fold((lo, hi), |(lo, hi), value| (lo.min(value), hi.max(value)));
        Ok(())
    })?;
    Ok(if lo > hi || results.layouts[0].dtype == DType::Bool { [0.0, 1.0] } else { [lo, hi] })
}
