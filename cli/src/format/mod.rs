//! The formats of files.

pub mod arrays;
pub mod colour;
pub mod npy;
pub mod npz;
pub mod photo;
pub mod picture;
pub mod signature;
pub mod text;
pub mod tiff;
mod zip;

use std::ops::Range;
use std::path::Path;

use pointfuse::math::half;
use pointfuse::{Array, Complex32, Complex64, DType, Scalar};

use crate::failure::{Result, fail, quoted};
use crate::results::Layout;

/// Returns early with the reason why a file cannot be read.
macro_rules! refuse {
    ($($why:tt)*) => {
        return Err(std::io::Error::other(format!($($why)*)))
    };
}

use refuse;

/// The formats that an array is read from.
#[derive(Clone, Copy)]
pub enum ArrayFormat {
    Npy,
    Npz,
    Tiff,
    Png,
    Jpeg,
}

impl ArrayFormat {
    pub const EXTENSIONS: [&str; 7] = ["npy", "npz", "tif", "tiff", "png", "jpg", "jpeg"];

    /// The format of a file which starts with these bytes.
    pub fn of(start: &[u8]) -> Option<ArrayFormat> {
        use ArrayFormat::*;
        let others = [(npy::MAGIC, Npy), (b"PK", Npz), (signature::PNG, Png), (signature::JPEG, Jpeg)];
        let mut signatures = tiff::SIGNATURES.into_iter().map(|signature| (signature, Tiff)).chain(others);
        signatures.find(|(signature, _)| start.starts_with(signature)).map(|(_, format)| format)
    }
}

/// The formats that results are written in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Npy,
    Npz,
    Png,
    Tiff,
    Csv,
    Tsv,
    /// As on standard output.
    Text,
}

impl Format {
    /// The format that an output's name asks for.
    pub fn of(path: Option<&Path>) -> Result<Format> {
        let extension = path.and_then(Path::extension).unwrap_or_default().to_string_lossy();
        Ok(match extension.to_lowercase().as_str() {
            "npy" => Format::Npy,
            "npz" => Format::Npz,
            "png" => Format::Png,
            "tif" | "tiff" => Format::Tiff,
            "csv" => Format::Csv,
            "tsv" | "tab" => Format::Tsv,
            "txt" | "" => Format::Text,
            _ => fail!(Call, "cannot write a .{extension} file: use .npy, .npz, .csv, .tsv, .txt, .tif or .png"),
        })
    }

    /// Whether it holds arrays as they are in memory.
    pub fn is_binary(self) -> bool {
        matches!(self, Format::Npy | Format::Npz)
    }
}

/// Refuses a result of `bf16` for a kind of `file` that would be read back as something else.
fn refuse_bf16(layouts: &[Layout], file: &str) -> Result<()> {
    if let Some(layout) = layouts.iter().find(|layout| layout.dtype == DType::BF16) {
        let name = quoted(&layout.name);
        fail!(Call, "{name} is bf16, which {file} cannot hold: cast it, as in `f32(bf16(x))`, which keeps its values");
    }
    Ok(())
}

/// A number as `f64`, without any imaginary part.
#[inline]
pub fn real_part(number: Scalar) -> f64 {
    match number {
        Scalar::Bool(value) => value.into(),
        Scalar::Int(value) => value as f64,
        Scalar::UInt(value) => value as f64,
        Scalar::Float(value) | Scalar::RoundedInt(value) => value,
        Scalar::Complex(z) => z.re,
    }
}

/// Consecutive values of one result.
#[derive(Clone, Copy)]
pub struct Column<'a> {
    pub dtype: DType,
    pub bytes: &'a [u8],
    /// If the values can be missing, a byte for each, which is not zero for a missing one.
    pub mask: Option<&'a [u8]>,
}

impl<'a> From<&'a Array> for Column<'a> {
    fn from(array: &'a Array) -> Self {
        Column { dtype: array.dtype(), bytes: array.bytes(), mask: None }
    }
}

impl Column<'_> {
    pub fn len(&self) -> usize {
        self.bytes.len() / self.dtype.size()
    }

    /// The values at these positions. A single value stands for itself at all of them.
    pub fn part(self, positions: Range<usize>) -> Self {
        let size = self.dtype.size();
        if self.len() == 1 {
            return self;
        }
        let bytes = &self.bytes[positions.start * size..positions.end * size];
        Column { bytes, mask: self.mask.map(|mask| &mask[positions]), ..self }
    }

    /// The value at a position, unless it is missing. A single value is at every position.
    #[inline]
    pub fn get(&self, position: usize) -> Option<Scalar> {
        if self.mask.is_some_and(|mask| mask[if mask.len() == 1 { 0 } else { position }] != 0) {
            return None;
        }
        macro_rules! read {
            ($($dtype:ident $type:ty),*) => {
                Some(match self.dtype {
                    DType::Bool => Scalar::Bool(self.read::<u8>(position) != 0),
                    DType::F16 | DType::BF16 => half::value_of(self.read(position), self.dtype).into(),
                    $(DType::$dtype => self.read::<$type>(position).into(),)*
                })
            };
        }
        read!(I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F32 f32, F64 f64, C64 Complex32, C128 Complex64)
    }

    #[inline]
    fn read<T: bytemuck::Pod>(&self, position: usize) -> T {
        let start = if self.bytes.len() == size_of::<T>() { 0 } else { position * size_of::<T>() };
        bytemuck::pod_read_unaligned(&self.bytes[start..start + size_of::<T>()])
    }
}
