//! Converts between a row of a chunk as it is stored, and the elements of one band.
//!
//! A *sample* is one band's number at one pixel. A *predictor* makes a row compress better, by storing differences.

use bytemuck::{Pod, pod_read_unaligned};
use pointfuse::DType;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Predictor {
    None = 1,
    /// Each sample less the one to its left, as integers.
    Samples = 2,
    /// The highest byte of every sample comes first, then the next, and so on. Each byte is less the one to its left.
    Bytes = 3,
}

/// An unsigned integer that holds the bits of an element.
pub trait Word: Pod + Eq {
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn byte(self, significance: usize) -> u8;
    /// Shifts it up by a byte, and puts this one at the low end.
    fn with_byte(self, byte: u8) -> Self;
}

macro_rules! words {
    ($($word:ty),*) => {$(
        impl Word for $word {
            #[inline]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            #[inline]
            fn minus(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }

            #[inline]
            fn byte(self, significance: usize) -> u8 {
                (self >> (8 * significance)) as u8
            }

            #[inline]
            fn with_byte(self, byte: u8) -> Self {
                self.unbounded_shl(8) | Self::from(byte)
            }
        }
    )*};
}

words!(u8, u16, u32, u64, u128);

/// Calls a function that is generic over a [`Word`] with the word of this type's size.
macro_rules! by_size {
    ($dtype:expr, $function:ident($($argument:expr),*)) => {
        match $dtype.size() {
            1 => $function::<u8>($($argument),*),
            2 => $function::<u16>($($argument),*),
            4 => $function::<u32>($($argument),*),
            8 => $function::<u64>($($argument),*),
            _ => $function::<u128>($($argument),*),
        }
    };
}

pub(super) use by_size;

#[inline]
pub fn words<W: Word>(bytes: &[u8]) -> impl Iterator<Item = W> {
    bytes.chunks_exact(size_of::<W>()).map(pod_read_unaligned)
}

#[inline]
fn store<W: Word>(words: impl Iterator<Item = W>, out: &mut [u8]) {
    let places = out.chunks_exact_mut(size_of::<W>());
    places.zip(words).for_each(|(place, word)| place.copy_from_slice(bytemuck::bytes_of(&word)));
}

/// How the rows of an image's chunks are stored.
#[derive(Clone, Copy)]
pub struct RowFormat {
    pub dtype: DType,
    /// The bits of a sample. If there are fewer than the type has, samples are packed from each byte's highest bit.
    pub bits: usize,
    /// How many bands lie side by side at each pixel.
    pub interleaved: usize,
    pub predictor: Predictor,
    pub is_swapped: bool,
}

impl RowFormat {
    pub fn bytes(&self, pixels: usize) -> usize {
        (pixels * self.interleaved * self.bits).div_ceil(8)
    }

    pub fn is_packed(&self) -> bool {
        self.bits != 8 * self.dtype.size()
    }

    /// Does the work on a row that all its bands share.
    pub fn restore(&self, row: &mut [u8]) {
        match self.dtype.part().size() {
            _ if self.predictor == Predictor::Bytes && self.interleaved == 1 => accumulate(row),
            _ if self.predictor == Predictor::Bytes => {
                (self.interleaved..row.len()).for_each(|at| row[at] = row[at].plus(row[at - self.interleaved]));
            }
            _ if !self.is_swapped || self.is_packed() => {}
            2 => row.as_chunks_mut::<2>().0.iter_mut().for_each(|sample| sample.reverse()),
            4 => row.as_chunks_mut::<4>().0.iter_mut().for_each(|sample| sample.reverse()),
            8 => row.as_chunks_mut::<8>().0.iter_mut().for_each(|sample| sample.reverse()),
            _ => {}
        }
    }

    /// Fills `out` with the first elements of one band of a row that has been [restored](Self::restore).
    pub fn extract(&self, row: &[u8], band: usize, out: &mut [u8]) {
        by_size!(self.dtype, extract(self, row, band, out));
    }
}

/// Replaces each byte by the sum of all up to it.
fn accumulate(bytes: &mut [u8]) {
    let mut sum = 0;
    for byte in bytes {
        sum = sum.plus(*byte);
        *byte = sum;
    }
}

fn extract<W: Word>(format: &RowFormat, row: &[u8], band: usize, out: &mut [u8]) {
    let (size, stride) = (size_of::<W>(), format.interleaved);
    let samples =
        || row.chunks_exact(size * stride).map(|pixel| pod_read_unaligned::<W>(&pixel[band * size..][..size]));
    let sum = |sum: &mut W, sample: W| {
        *sum = sum.plus(sample);
        Some(*sum)
    };
    match format.predictor {
        _ if format.is_packed() => {
            let sample = |pixel: usize| {
                let first = (pixel * stride + band) * format.bits;
                let around = (0..4).fold(0, |bits: u32, at| bits.with_byte(*row.get(first / 8 + at).unwrap_or(&0)));
                let bits = around << (first % 8) >> (32 - format.bits);
                W::zeroed().with_byte(bits.byte(1)).with_byte(bits.byte(0))
            };
            store((0..).map(sample), out);
        }
        Predictor::None if stride == 1 => out.copy_from_slice(&row[..out.len()]),
        Predictor::None => store(samples(), out),
        Predictor::Samples if stride == 1 => store(words(row).scan(W::zeroed(), sum), out),
        Predictor::Samples => store(samples().scan(W::zeroed(), sum), out),
        Predictor::Bytes if stride == 1 => join_planes::<W>(row, out),
        Predictor::Bytes => {
            let (plane, count) = (row.len() / size, out.len() / size);
            let joined = |at: usize| (0..size).fold(W::zeroed(), |word, byte| word.with_byte(row[byte * plane + at]));
            store((0..count).map(|pixel| joined(pixel * stride + band)), out);
        }
    }
}

/// Puts floats together from planes of their bytes, in a form that the compiler vectorises.
fn join_planes<W: Word>(row: &[u8], out: &mut [u8]) {
    let (size, count) = (size_of::<W>(), out.len() / size_of::<W>());
    let planes: [&[u8]; 8] = std::array::from_fn(|byte| &row[byte % size * (row.len() / size)..][..count]);
    store(
        (0..count).map(|at| planes.iter().take(size).fold(W::zeroed(), |word, plane| word.with_byte(plane[at]))),
        out,
    );
}

/// Writes a row of one band as `predictor` stores it. The two slices have one length.
pub fn predict(predictor: Predictor, dtype: DType, row: &[u8], out: &mut [u8]) {
    by_size!(dtype, differences(predictor, row, out));
}

fn differences<W: Word>(predictor: Predictor, row: &[u8], out: &mut [u8]) {
    let size = size_of::<W>();
    let pairs = || words::<W>(&row[size..]).zip(words::<W>(row));
    match predictor {
        Predictor::None => out.copy_from_slice(row),
        Predictor::Samples => {
            out[..size].copy_from_slice(&row[..size]);
            store(pairs().map(|(sample, left)| sample.minus(left)), &mut out[size..]);
        }
        Predictor::Bytes => {
            let [first, last] = [0, row.len() - size].map(|at| pod_read_unaligned::<W>(&row[at..][..size]));
            let mut before = 0;
            for (significance, plane) in (0..size).rev().zip(out.chunks_exact_mut(row.len() / size)) {
                plane[0] = first.byte(significance).minus(before);
                store(
                    pairs().map(|(sample, left)| sample.byte(significance).minus(left.byte(significance))),
                    &mut plane[1..],
                );
                before = last.byte(significance);
            }
        }
    }
}
