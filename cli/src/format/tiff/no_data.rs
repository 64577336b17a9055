//! No-data values: numbers that stand for missing pixels.

use std::ops::RangeInclusive;

use pointfuse::math::half;
use pointfuse::{DType, Scalar};

use super::samples::{Word, by_size, words};
use crate::failure::{Result, fail};
use crate::format::real_part;

/// Many readers hold a no-data value as an `f64`, so none is chosen beyond the integers that it has.
const LARGEST_CHOSEN: i128 = 1 << 53;

pub fn parse(text: &str) -> Option<Scalar> {
    // Old programs for Windows wrote the last three.
    let text =
        text.trim().replace(',', ".").replace("1.#INF", "inf").replace("1.#QNAN", "nan").replace("1.#IND", "nan");
    (text.parse().map(Scalar::Int).or_else(|_| text.parse().map(Scalar::UInt)).ok())
        .or(text.parse().map(Scalar::Float).ok())
}

fn whole(number: Scalar) -> Option<i128> {
    match number {
        Scalar::Int(value) => Some(value.into()),
        Scalar::UInt(value) => Some(value.into()),
        Scalar::Float(value) if value.fract() == 0.0 => Some(value as i128),
        _ => None,
    }
}

fn integer(value: i128) -> Scalar {
    i64::try_from(value).map_or(Scalar::UInt(value as u64), Scalar::Int)
}

fn range_of(integers: DType) -> RangeInclusive<i128> {
    let count = 1 << (8 * integers.size());
    if integers.is_signed() { -count / 2..=count / 2 - 1 } else { 0..=count - 1 }
}

/// The number as an element of this type, unless it is an integer type that does not hold it.
pub fn in_type(number: Scalar, dtype: DType) -> Option<Scalar> {
    match dtype.part() {
        DType::F16 => Some(half::value_of(half::nearest(real_part(number), dtype), dtype).into()),
        DType::F32 => Some((real_part(number) as f32).into()),
        DType::F64 => Some(real_part(number).into()),
        _ => whole(number).filter(|value| range_of(dtype).contains(value)).map(integer),
    }
}

/// The bytes of an element that the type holds, followed by zeros.
pub fn bytes_of(number: Scalar, dtype: DType) -> [u8; 16] {
    let bits = match dtype.part() {
        DType::F16 => half::nearest(real_part(number), dtype).into(),
        DType::F32 => (real_part(number) as f32).to_bits().into(),
        DType::F64 => real_part(number).to_bits(),
        _ => whole(number).unwrap_or(0) as u64,
    };
    let (mut bytes, size) = ([0; 16], dtype.part().size());
    let unused = if cfg!(target_endian = "big") { 8 - size } else { 0 };
    bytes[..size].copy_from_slice(&bits.to_ne_bytes()[unused..][..size]);
    bytes
}

/// The no-data value of an output.
#[derive(Clone, Copy)]
pub struct NoData {
    value: Scalar,
    dtype: DType,
    /// Whether the user chose it, so that a result may equal it.
    is_given: bool,
}

impl NoData {
    pub fn given(text: &str, dtype: DType) -> Result<NoData> {
        let Some(number) = parse(text) else { fail!(Call, "`--nodata` takes a number") };
        let stays_finite = |value: &Scalar| real_part(*value).is_finite() == real_part(number).is_finite();
        let Some(value) = in_type(number, dtype).filter(|value| stays_finite(value) && !dtype.is_complex()) else {
            fail!(Call, "the result is {dtype}, which cannot have `--nodata {text}`");
        };
        Ok(NoData { value, dtype, is_given: !real_part(value).is_nan() })
    }

    pub fn nan(dtype: DType) -> NoData {
        NoData { value: f64::NAN.into(), dtype, is_given: false }
    }

    /// An integer that is in none of the `ranges`, if the type has one. It tries the inputs' own no-data values, then the
    /// ends of the type's range, then the numbers beside each range.
    pub fn outside(ranges: &[RangeInclusive<i128>], dtype: DType, of_inputs: &[Scalar]) -> Option<NoData> {
        let (lowest, highest) = range_of(dtype).into_inner();
        let ends = [lowest.max(i32::MIN.into()), highest.min(u32::MAX.into())];
        let ends = if dtype.is_signed() { ends } else { [ends[1], ends[0]] };
        let beside = ranges.iter().flat_map(|range| [range.start() - 1, range.end() + 1]);
        let is_free = |value: &i128| {
            (lowest..=highest).contains(value)
                && value.abs() <= LARGEST_CHOSEN
                && !ranges.iter().any(|range| range.contains(value))
        };
        let value = of_inputs.iter().copied().filter_map(whole).chain(ends).chain(beside).find(is_free)?;
        Some(NoData { value: integer(value), dtype, is_given: false })
    }

    pub fn text(&self) -> String {
        match self.value {
            Scalar::Float(value) if value.is_nan() => "nan".into(),
            Scalar::Float(value) => format!("{value:?}"),
            other => whole(other).unwrap_or(0).to_string(),
        }
    }

    /// Puts it in the place of the elements that are NaN, or that `mask` says are missing. If another element would be
    /// taken for it, gives that one's position instead.
    pub fn fill(&self, elements: &mut [u8], mask: Option<&[u8]>) -> Result<(), usize> {
        let bytes = &bytes_of(self.value, self.dtype)[..self.dtype.size()];
        if !self.dtype.is_float() {
            return by_size!(self.dtype, fill_integers(elements, mask, bytes, self.is_given));
        }
        let mark = real_part(self.value);
        for (position, element) in elements.chunks_exact_mut(bytes.len()).enumerate().take_while(|_| self.is_given) {
            let value = match self.dtype {
                DType::F16 => half::value_of(bytemuck::pod_read_unaligned(element), self.dtype).into(),
                DType::F32 => bytemuck::pod_read_unaligned::<f32>(element).into(),
                _ => bytemuck::pod_read_unaligned::<f64>(element),
            };
            // GDAL takes a float for the no-data value if it is this close.
            if value == mark || (value - mark).abs() < 2.0 * f64::from(f32::EPSILON) * (value + mark).abs() {
                return Err(position);
            } else if value.is_nan() {
                element.copy_from_slice(bytes);
            }
        }
        Ok(())
    }
}

fn fill_integers<W: Word>(elements: &mut [u8], mask: Option<&[u8]>, mark: &[u8], may_clash: bool) -> Result<(), usize> {
    let mark: W = bytemuck::pod_read_unaligned(mark);
    let clashes = |(at, word): (usize, W)| word == mark && mask.is_none_or(|mask| mask[at] == 0);
    if let Some(position) = words(elements).enumerate().take_while(|_| may_clash).position(clashes) {
        return Err(position);
    }
    for (element, &is_missing) in elements.chunks_exact_mut(size_of::<W>()).zip(mask.unwrap_or_default()) {
        let word = if is_missing != 0 { mark } else { bytemuck::pod_read_unaligned(element) };
        element.copy_from_slice(bytemuck::bytes_of(&word));
    }
    Ok(())
}
