//! Values of any element type, compared by their bits.

use std::fmt;

use pointfuse::{Arg, Array, Complex64, DType, Element, Scalar, View};

use crate::halves;

/// A list of elements, or one plain number.
#[derive(Clone, PartialEq)]
pub struct Column {
    pub dtype: DType,
    pub bytes: Vec<u8>,
    pub is_plain: bool,
}

impl Column {
    pub fn of<T: Element>(values: &[T]) -> Column {
        Column { dtype: T::DTYPE, bytes: bytemuck::cast_slice(values).to_vec(), is_plain: false }
    }

    /// Reads a type's name and values, such as `u8 10 30` or `c128 -9,-0`. After `plain` it is a plain number.
    pub fn parse(text: &str) -> Column {
        let mut words = text.split_whitespace().peekable();
        let is_plain = words.next_if_eq(&"plain").is_some();
        let dtype = words.next().and_then(DType::from_name).unwrap_or_else(|| panic!("no type in `{text}`"));
        let bits = |word: &str| match dtype.part() {
            DType::F32 => word.parse::<f32>().unwrap().to_bits().into(),
            DType::F64 => word.parse::<f64>().unwrap().to_bits(),
            half if half.is_half() => halves::nearest(half, word.parse().unwrap()).into(),
            _ => word.parse::<i128>().unwrap() as u64,
        };
        let parts = words.flat_map(|word| word.split(',')).map(bits);
        Column { is_plain, ..Column::from_parts(dtype, parts) }
    }

    /// The column with these low bits in each element, or in each part of a complex one.
    pub fn from_parts(dtype: DType, parts: impl IntoIterator<Item = u64>) -> Column {
        let bytes = parts.into_iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(dtype.part().size()));
        Column { dtype, bytes: bytes.collect(), is_plain: false }
    }

    pub fn len(&self) -> usize {
        self.bytes.len() / self.dtype.size()
    }

    /// The bits of the parts of an element. The elements repeat without end.
    pub fn bits(&self, at: usize) -> [u64; 2] {
        bits(self.dtype, &self.bytes, at % self.len())
    }

    pub fn value(&self, at: usize) -> Scalar {
        let ([first, second], unused) = (self.bits(at), 64 - 8 * self.dtype.part().size());
        match self.dtype {
            DType::Bool => Scalar::Bool(first != 0),
            _ if self.dtype.is_float() => Scalar::Float(float(self.dtype, first)),
            DType::C64 | DType::C128 => Complex64::new(float(self.dtype, first), float(self.dtype, second)).into(),
            _ if self.dtype.is_signed() => Scalar::Int((first << unused) as i64 >> unused),
            _ => Scalar::UInt(first),
        }
    }

    /// An element that is not complex, as a float.
    pub fn real(&self, at: usize) -> f64 {
        match self.value(at) {
            Scalar::Bool(value) => value.into(),
            Scalar::Int(value) => value as f64,
            Scalar::UInt(value) => value as f64,
            Scalar::Float(value) => value,
            other => panic!("{other:?} is not real"),
        }
    }

    /// The elements at these positions.
    pub fn pick(&self, positions: impl Iterator<Item = usize>) -> Column {
        let parts = 1 + usize::from(self.dtype.is_complex());
        let parts = positions.flat_map(|at| self.bits(at).into_iter().take(parts));
        Column { is_plain: self.is_plain, ..Column::from_parts(self.dtype, parts) }
    }

    pub fn repeated(&self, length: usize) -> Column {
        let length = if self.is_plain { 1 } else { length };
        let mut bytes = self.bytes.repeat(length.div_ceil(self.len()));
        bytes.truncate(length * self.dtype.size());
        Column { bytes, ..*self }
    }

    pub fn arg(&self) -> Arg<'_> {
        if self.is_plain {
            return self.value(0).into();
        }
        View::from_bytes(&self.bytes, self.dtype, 0, &[self.len()], &[self.dtype.size() as isize]).unwrap().into()
    }

    /// Checks that `actual` repeats these elements. Any NaN stands for any other, but -0 is not 0.
    #[track_caller]
    pub fn check(&self, actual: &Array, context: impl Fn(usize) -> String) {
        assert_eq!(actual.dtype(), self.dtype, "{}", context(0));
        let is_nan = |bits| self.dtype.part().is_float() && float(self.dtype, bits).is_nan();
        let same = |(a, b)| a == b || is_nan(a) && is_nan(b);
        let first = &actual.bytes()[..actual.bytes().len().min(self.bytes.len())];
        for (number, period) in actual.bytes().chunks(self.bytes.len()).enumerate() {
            if number > 0 && first.starts_with(period) {
                continue;
            }
            for at in 0..period.len() / self.dtype.size() {
                if !std::iter::zip(self.bits(at), bits(self.dtype, period, at)).all(same) {
                    let (actual, at) = (Column::from(actual), number * self.len() + at);
                    let (got, wanted) = (actual.value(at), self.value(at));
                    panic!("{}\nelement {at} of {} is {got:?}, not {wanted:?}", context(at), actual.len());
                }
            }
        }
    }
}

fn bits(dtype: DType, bytes: &[u8], at: usize) -> [u64; 2] {
    let mut parts = bytes[at * dtype.size()..][..dtype.size()].chunks(dtype.part().size());
    [(); 2]
        .map(|()| parts.next().map_or(0, |part| part.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))))
}

fn float(dtype: DType, bits: u64) -> f64 {
    match dtype.part() {
        DType::F32 => f32::from_bits(bits as u32).into(),
        DType::F64 => f64::from_bits(bits),
        half => halves::value(half, bits as u16),
    }
}

impl From<&Array> for Column {
    fn from(array: &Array) -> Column {
        Column { dtype: array.dtype(), bytes: array.bytes().to_vec(), is_plain: false }
    }
}

impl fmt::Debug for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.dtype)?;
        f.debug_list().entries((0..self.len().min(20)).map(|at| self.value(at))).finish()
    }
}

/// Checks the shape and the bits of an output.
#[track_caller]
pub fn assert_holds<T: Element>(actual: &Array, shape: &[usize], expected: &[T]) {
    assert_eq!((actual.shape(), shape.iter().product()), (shape, expected.len()));
    if !expected.is_empty() {
        Column::of(expected).check(actual, |_| format!("in the shape {shape:?}"));
    }
}

/// Checks that `f64` values are within a relative `tolerance` of `expected`.
#[track_caller]
pub fn assert_near(actual: &Array, expected: &[f64], tolerance: f64) {
    let actual: &[f64] = actual.as_slice().unwrap();
    assert_eq!(actual.len(), expected.len());
    for (at, (got, wanted)) in actual.iter().zip(expected).enumerate() {
        assert!((got - wanted).abs() <= tolerance * wanted.abs(), "element {at} is {got}, not {wanted}");
    }
}
