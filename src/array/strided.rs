//! Where the elements of an array lie. This is only geometry: a view is what vouches for the memory.

use super::shape::{self, Dims, Shown, dims};
use super::{Element, View};
use crate::{DType, Error, Result};

/// Where an array's elements are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    /// In this process's memory; a position is an address.
    Host,
    /// In a bitmap of booleans in this process's memory, whose first byte is at `address`; a position is a count of
    /// bits from there, least significant first.
    Bits { address: usize },
    /// Nowhere: each element is an `i32` or `i64` that equals its position.
    Counter,
    /// In a buffer of a device; a position is a count of bytes from the buffer's start.
    #[cfg_attr(not(feature = "gpu"), allow(dead_code))]
    Device { device: u64, buffer: usize },
}

impl Space {
    /// The device, if it is one's memory.
    #[inline]
    pub fn device(self) -> Option<u64> {
        if let Space::Device { device, .. } = self { Some(device) } else { None }
    }

    /// Whether it is this process's memory.
    #[cfg(any(feature = "dyn_cpu_backend", feature = "gpu"))]
    #[inline]
    pub fn is_host_memory(self) -> bool {
        matches!(self, Space::Host | Space::Bits { .. })
    }

    /// Whether both are the host's memory, or bitmaps, or counters, or buffers of one device.
    #[inline]
    pub fn is_like(self, other: Space) -> bool {
        std::mem::discriminant(&self) == std::mem::discriminant(&other) && self.device() == other.device()
    }

    /// The same device's buffer with this number, or the bitmap at this address. Other spaces stay as they are.
    #[inline]
    pub fn with_buffer(self, buffer: usize) -> Space {
        match self {
            Space::Device { device, .. } => Space::Device { device, buffer },
            Space::Bits { .. } => Space::Bits { address: buffer },
            Space::Host | Space::Counter => self,
        }
    }
}

/// Where an array's first element is. Of all that describes an array, only this may change between two runs of one plan.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Start {
    /// The buffer of an array on a device, or the address of a bitmap.
    pub buffer: usize,
    pub position: isize,
}

impl Start {
    pub fn on_host<T>(first: *const T) -> Start {
        Start { buffer: 0, position: first.expose_provenance() as isize }
    }
}

/// An array whose element `i` is at the position `origin + Σ i[k] * strides[k]`.
#[derive(Clone, Debug)]
pub(crate) struct Strided {
    pub space: Space,
    pub origin: isize,
    pub dtype: DType,
    /// Whether the bytes of each number are in the reverse of the host's order.
    pub swapped: bool,
    pub shape: Dims<usize>,
    pub strides: Dims<isize>,
}

impl Strided {
    /// A row-major array whose shape has passed [`shape::count`].
    #[inline]
    pub fn packed(space: Space, origin: isize, dtype: DType, shape: &[usize]) -> Strided {
        let strides = shape::row_major(shape, if space == Space::Counter { 1 } else { dtype.size() });
        Strided { space, origin, dtype, swapped: false, shape: dims(shape), strides }
    }

    /// A row-major array in host memory.
    pub fn host<T>(data: *const T, dtype: DType, shape: &[usize]) -> Strided {
        Strided::packed(Space::Host, data.expose_provenance() as isize, dtype, shape)
    }

    /// The same array with its shape and strides borrowed.
    #[inline]
    pub fn borrowed(&self) -> StridedRef<'_> {
        let Strided { space, origin, dtype, swapped, ref shape, ref strides } = *self;
        StridedRef { space, origin, dtype, swapped, shape, strides }
    }

    /// The positions from the lowest byte to just past the highest.
    pub fn extent(&self) -> std::ops::Range<i128> {
        self.borrowed().extent()
    }

    /// Where its first element is.
    #[cfg(feature = "gpu")]
    pub fn start(&self) -> Start {
        self.borrowed().start()
    }

    /// Whether both have the same type, shape and strides, in the same kind of memory. They may start anywhere in it.
    #[inline]
    pub fn has_layout_of(&self, other: &StridedRef) -> bool {
        (self.dtype, self.swapped) == (other.dtype, other.swapped)
            && self.space.is_like(other.space)
            && shape::same(&self.shape, other.shape)
            && shape::same(&self.strides, other.strides)
    }

    /// The array with a length of 1 along each axis that only repeats its elements.
    pub fn without_repeats(mut self) -> Strided {
        for (extent, _) in self.shape.iter_mut().zip(&self.strides).filter(|&(_, &stride)| stride == 0) {
            *extent = (*extent).min(1);
        }
        self
    }

    /// Its strides in elements, if compiled code can look elements up in it: they are in the host's byte order, a whole
    /// number of elements apart, and do not overlap unless they coincide.
    pub fn element_strides(&self) -> Option<Dims<isize>> {
        let size = self.dtype.size() as isize;
        let is_plain = !self.swapped
            && (self.space == Space::Host || self.space.device().is_some())
            && self.clone().without_repeats().writable().is_ok();
        let in_elements = |(&extent, &stride): (&usize, &isize)| {
            (is_plain && (extent == 1 || stride % size == 0)).then_some(stride / size)
        };
        std::iter::zip(&self.shape, &self.strides).map(in_elements).collect()
    }

    /// An array within `bytes`, whose first element is `offset` bytes in.
    pub(super) fn within(
        bytes: *const [u8],
        dtype: DType,
        offset: usize,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Strided> {
        let mut array = Strided::raw(bytes.cast(), dtype, shape, strides)?;
        let start = array.origin as i128;
        array.origin = array.origin.wrapping_add_unsigned(offset);
        let extent = array.extent();
        if !extent.is_empty() && (extent.start < start || extent.end > start + bytes.len() as i128) {
            let (shape, size) = (Shown(shape), bytes.len());
            return Err(Error::Shape(format!("a {dtype} view of shape {shape} reaches outside its {size} bytes")));
        }
        Ok(array)
    }

    /// A host array whose first element is at `first`.
    #[inline]
    pub fn raw(first: *const u8, dtype: DType, shape: &[usize], strides: &[isize]) -> Result<Strided> {
        StridedRef {
            space: Space::Host,
            origin: first.expose_provenance() as isize,
            dtype,
            swapped: false,
            shape,
            strides,
        }
        .checked()
    }

    /// A row-major array of booleans within `bitmap`, the first of which is `offset` bits in.
    pub(super) fn bits(bitmap: *const [u8], offset: usize, shape: &[usize]) -> Result<Strided> {
        shape::count(shape)?;
        StridedRef::bits(bitmap, offset, shape, &shape::row_major(shape, 1))?.checked()
    }

    /// A row-major array of all of `data`.
    pub(super) fn shaped<T: Element>(data: *const [T], shape: &[usize]) -> Result<Strided> {
        if shape::count(shape)? != data.len() {
            return Err(Error::Shape(format!("{} elements do not have the shape {}", data.len(), Shown(shape))));
        }
        Ok(Strided::host(data.cast::<T>(), T::DTYPE, shape))
    }

    /// Refuses a layout in which two elements might share a byte.
    pub fn writable(self) -> Result<Strided> {
        let mut axes = Dims::new();
        for (stride, &extent) in self.strides.iter().zip(&self.shape).rev().filter(|&(_, &extent)| extent > 1) {
            axes.push((stride.unsigned_abs(), extent));
        }
        axes.sort_unstable();
        let mut span = self.dtype.size();
        for (stride, extent) in axes {
            if stride < span && !self.shape.contains(&0) {
                return Err(Error::Argument("the elements of an output overlap one another".into()));
            }
            span = span.saturating_add(stride.saturating_mul(extent - 1));
        }
        Ok(self)
    }
}

/// Other views of the same elements.
#[cfg(any(feature = "dyn_cpu_backend", feature = "gpu"))]
impl Strided {
    /// The array with these of its axes, in this order. Along any other, it is taken at the first position.
    pub fn with_axes(&self, axes: impl Iterator<Item = usize>) -> Strided {
        let (shape, strides) = axes.map(|axis| (self.shape[axis], self.strides[axis])).unzip();
        Strided { shape, strides, ..*self }
    }

    /// The part at some position along its first axes. Along one of length 1, every position is the first.
    pub fn at(&self, position: &[usize]) -> Strided {
        let offset =
            |(axis, &at): (usize, &usize)| if self.shape[axis] == 1 { 0 } else { at as isize * self.strides[axis] };
        let origin = self.origin + position.iter().enumerate().map(offset).sum::<isize>();
        Strided { origin, ..self.with_axes(position.len()..self.shape.len()) }
    }

    /// The array with new first axes of length 1, so that it has `rank` in all.
    pub fn with_rank(&self, rank: usize) -> Strided {
        let own = std::iter::zip(self.shape.iter().copied(), self.strides.iter().copied());
        let (shape, strides) = std::iter::repeat_n((1, 0), rank - self.shape.len()).chain(own).unzip();
        Strided { shape, strides, ..*self }
    }
}

/// A [`Strided`] that borrows its shape and strides. They may not have been [`checked`](Self::checked).
#[derive(Clone, Copy)]
pub(crate) struct StridedRef<'a> {
    pub space: Space,
    pub origin: isize,
    pub dtype: DType,
    pub swapped: bool,
    pub shape: &'a [usize],
    pub strides: &'a [isize],
}

impl<'a> StridedRef<'a> {
    /// Booleans within `bitmap`, the first of which is `offset` bits in. The strides count bits too.
    pub fn bits(bitmap: *const [u8], offset: usize, shape: &'a [usize], strides: &'a [isize]) -> Result<Self> {
        let (space, origin) = (Space::Bits { address: bitmap.cast::<u8>().expose_provenance() }, offset as isize);
        let array = StridedRef { space, origin, dtype: DType::Bool, swapped: false, shape, strides };
        let (extent, bits) = (array.checked()?.extent(), (8 * bitmap.len() as i128).min(isize::MAX as i128));
        if !extent.is_empty() && (extent.start < 0 || extent.end > bits) {
            let shape = Shown(shape);
            return Err(Error::Shape(format!(
                "a view of shape {shape} at bit {offset} reaches outside its {bits} bits"
            )));
        }
        Ok(array)
    }

    /// The same array, unless it has too many elements or lacks a stride for each axis.
    #[inline]
    pub fn checked(self) -> Result<Strided> {
        let StridedRef { space, origin, dtype, swapped, shape, strides } = self;
        shape::count(shape)?;
        if strides.len() != shape.len() {
            return Err(Error::Shape(format!("{} strides were given for {} axes", strides.len(), shape.len())));
        }
        Ok(Strided { space, origin, dtype, swapped, shape: dims(shape), strides: dims(strides) })
    }

    /// Where its first element is.
    #[inline]
    pub fn start(&self) -> Start {
        let buffer = match self.space {
            Space::Device { buffer, .. } | Space::Bits { address: buffer } => buffer,
            Space::Host | Space::Counter => 0,
        };
        Start { buffer, position: self.origin }
    }

    /// The positions from the lowest byte to just past the highest.
    #[inline]
    pub fn extent(&self) -> std::ops::Range<i128> {
        let (origin, reach) = (self.origin as i128, View::reach(self.dtype, self.shape, self.strides));
        origin.wrapping_add(reach.start)..origin.wrapping_add(reach.end)
    }
}
