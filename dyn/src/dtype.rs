//! The types of array elements and of plain numbers.

use std::fmt;

use num_complex::{Complex32, Complex64};

/// The type of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum DType {
    /// One byte; any value but zero reads as true.
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
    /// A real and an imaginary `f32`, interleaved.
    C64,
    /// A real and an imaginary `f64`, interleaved.
    C128,
    /// IEEE 754's float of 16 bits. Formulas read it as an `f32`, and round results to it.
    F16,
    /// The high 16 bits of an `f32`, likewise.
    BF16,
}

impl DType {
    /// Every type.
    pub const ALL: [DType; 15] = {
        use DType::*;
        [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64, C64, C128, F16, BF16]
    };

    /// The name that formulas use for the type, such as `u16`.
    pub const fn name(self) -> &'static str {
        ["bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f32", "f64", "c64", "c128", "f16", "bf16"]
            [self as usize]
    }

    /// The type with this [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<DType> {
        Self::ALL.into_iter().find(|dtype| dtype.name() == name)
    }

    /// Bytes in one element.
    #[inline]
    pub const fn size(self) -> usize {
        [1, 1, 2, 4, 8, 1, 2, 4, 8, 4, 8, 8, 16, 2, 2][self as usize]
    }

    /// Whether this is `i8` to `i64`.
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Whether this is `u8` to `u64`.
    pub const fn is_unsigned(self) -> bool {
        matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// Whether this is `f16`, `bf16`, `f32` or `f64`.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64) || self.is_half()
    }

    /// Whether this is a *half*: `f16` or `bf16`.
    #[inline]
    pub const fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// The type that kernels and back ends see. For a half that is `u16`, whose bits the kernel itself converts.
    #[inline]
    pub const fn in_kernels(self) -> DType {
        if self.is_half() { Self::U16 } else { self }
    }

    /// Whether this is `c64` or `c128`.
    #[inline]
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::C64 | Self::C128)
    }

    /// The type of each part of a complex number; any other type is its own.
    #[inline]
    pub const fn part(self) -> DType {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            other => other,
        }
    }

    /// The numbers in an element: two if it is complex, and otherwise one.
    #[inline]
    pub const fn parts(self) -> usize {
        1 + self.is_complex() as usize
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A plain number given as an argument. It is weak, as in NumPy 2: `f32` data stays `f32` beside it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Scalar {
    Bool(bool),
    Int(i64),
    /// An integer; one that fits `i64` means the same as [`Scalar::Int`].
    UInt(u64),
    /// An integer that neither of those holds, rounded. It acts as a float, except that its remainders are refused.
    RoundedInt(f64),
    Float(f64),
    Complex(Complex64),
}

macro_rules! scalar_from {
    ($variant:ident: $($from:ty),*) => {$(
        impl From<$from> for Scalar {
            fn from(value: $from) -> Self {
                Scalar::$variant(value.into())
            }
        }
    )*};
}

scalar_from!(Bool: bool);
scalar_from!(Int: i8, i16, i32, i64, u8, u16, u32);
scalar_from!(UInt: u64);
scalar_from!(Float: f32, f64);
#[cfg(feature = "half")]
scalar_from!(Float: half::f16, half::bf16);
scalar_from!(Complex: Complex64);

impl From<Complex32> for Scalar {
    fn from(value: Complex32) -> Self {
        Scalar::Complex(Complex64::new(value.re.into(), value.im.into()))
    }
}
