//! The Rust types that arrays hold.

use std::any::TypeId;

use num_complex::{Complex32, Complex64};

use crate::{DType, Scalar};

/// A type that arrays hold: `bool`, the integers up to 64 bits, `f32`, `f64` and their complex numbers.
/// The feature `half` adds that crate's `f16` and `bf16`.
pub trait Element: Copy + Send + Sync + Into<Scalar> + bytemuck::NoUninit + sealed::Stored + 'static {
    /// Its name at run time.
    const DTYPE: DType;
}

pub(crate) mod sealed {
    /// How an element lies in memory that others may have written.
    pub trait Stored: Sized {
        /// A type of the same size for which every bit pattern is valid.
        type Raw: bytemuck::Pod;

        fn from_raw(raw: Self::Raw) -> Self;

        #[inline(always)]
        fn zero() -> Self {
            Self::from_raw(bytemuck::Zeroable::zeroed())
        }
    }
}

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl sealed::Stored for bool {
    type Raw = u8;

    #[inline(always)]
    fn from_raw(raw: u8) -> bool {
        raw != 0
    }
}

macro_rules! elements {
    ($($t:ty: $dtype:ident),*) => {$(
        impl Element for $t {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::Stored for $t {
            type Raw = $t;

            #[inline(always)]
            fn from_raw(raw: $t) -> $t {
                raw
            }
        }
    )*};
}

elements!(i8: I8, i16: I16, i32: I32, i64: I64, u8: U8, u16: U16, u32: U32, u64: U64);
elements!(f32: F32, f64: F64, Complex32: C64, Complex64: C128);
#[cfg(feature = "half")]
elements!(half::f16: F16, half::bf16: BF16);

/// The name of `T` at run time, if it is an [`Element`].
#[inline(always)]
pub(crate) fn dtype_of<T: 'static>() -> Option<DType> {
    macro_rules! among {
        ($($t:ty),*) => { None$(.or((TypeId::of::<T>() == TypeId::of::<$t>()).then_some(<$t>::DTYPE)))* };
    }
    #[cfg(feature = "half")]
    if let Some(half) = among!(half::f16, half::bf16) {
        return Some(half);
    }
    among!(bool, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, Complex32, Complex64)
}

/// An element's bytes as the IR's lanes: the bits of its value, and of its imaginary part if it has one.
#[cfg(feature = "function")]
#[inline]
pub(crate) fn lane_bits(dtype: DType, bytes: &[u8], swapped: bool) -> [u64; 2] {
    let size = dtype.part().size();
    let mut lanes = [0; 2];
    for (lane, part) in lanes.iter_mut().zip(bytes.chunks(size)) {
        let mut word = [0; 8];
        word[..size].copy_from_slice(part);
        if swapped != cfg!(target_endian = "big") {
            word[..size].reverse();
        }
        let bits = u64::from_le_bytes(word);
        *lane = match dtype {
            DType::Bool => (bits != 0).into(),
            DType::I8 => (bits as i8 as u32).into(),
            DType::I16 => (bits as i16 as u32).into(),
            _ => bits,
        };
    }
    lanes
}

/// Writes an element that is given as the IR's lanes to `bytes`, which have its size.
#[inline]
pub fn store_lanes(dtype: DType, lanes: [u64; 2], bytes: &mut [u8]) {
    for (lane, part) in lanes.iter().zip(bytes.chunks_mut(dtype.part().size())) {
        part.copy_from_slice(&lane.to_le_bytes()[..part.len()]);
        if cfg!(target_endian = "big") {
            part.reverse();
        }
    }
}

/// The element that has these lanes.
#[cfg(feature = "dyn_cpu_backend")]
#[inline(always)]
pub(crate) fn element_of_lanes<T: Element>(lanes: [u64; 2]) -> T {
    let mut raw: T::Raw = bytemuck::Zeroable::zeroed();
    store_lanes(T::DTYPE, lanes, bytemuck::bytes_of_mut(&mut raw));
    T::from_raw(raw)
}

/// The element in `bytes` as the IR's lanes, which is how [`Kernel::eval`](crate::ir::Kernel::eval) takes it.
#[cfg(feature = "function")]
#[inline]
pub fn load_lanes(dtype: DType, bytes: &[u8]) -> [u64; 2] {
    lane_bits(dtype, bytes, false)
}

/// A plain number as the lanes of its own type: `bool`, `i64`, `u64`, `f64` or `c128`.
#[inline]
pub(crate) fn scalar_lanes(value: Scalar) -> [u64; 2] {
    match value {
        Scalar::Bool(value) => [value.into(), 0],
        Scalar::Int(value) => [value as u64, 0],
        Scalar::UInt(value) => [value, 0],
        Scalar::Float(value) | Scalar::RoundedInt(value) => [value.to_bits(), 0],
        Scalar::Complex(value) => [value.re.to_bits(), value.im.to_bits()],
    }
}
