//! The public face of the CUDA back end.

use super::api::{cu, library};
use super::driver::{self, CudaDriver};
use crate::array::Strided;
use crate::gpu::run::Catalog;
use crate::{DType, DeviceArray, Error, Gpu, Result, View, ViewMut};

pub(crate) static DEVICES: Catalog = Catalog::new("cuda", || library().is_some(), driver::find);

/// Runs functions on an NVIDIA GPU, through its driver alone. It dereferences to that [`Gpu`].
///
/// It works in the device's primary context, which CUDA's runtime and so CuPy and PyTorch use too. Its
/// work waits for the legacy default stream, and has ended when a call returns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cuda(Gpu);

impl Cuda {
    /// Opens device 0.
    pub fn new() -> Result<Cuda> {
        DEVICES.open(None).map(Cuda)
    }

    /// Opens the device that has this ordinal, or this text in its name.
    pub fn select(selector: &str) -> Result<Cuda> {
        DEVICES.open(Some(selector)).map(Cuda)
    }

    /// The device pointer to the first element of an array, or nothing if it is on another device.
    pub fn address(&self, array: &DeviceArray) -> Option<u64> {
        (array.gpu() == self.0).then(|| array.view().0.origin as u64)
    }

    /// Waits for the work that is queued on a caller's stream. As in DLPack, 1 is the legacy default
    /// stream and 2 is the thread's.
    ///
    /// # Safety
    ///
    /// Any other value must be a live `CUstream` of the device's primary context.
    pub unsafe fn wait_for_stream(&self, stream: usize) -> Result<()> {
        // SAFETY: the caller vouches for the stream.
        self.0.driver::<CudaDriver>()?.context.enter(|| unsafe { cu!(cuStreamSynchronize(stream)) })
    }

    /// A view of device memory that something else owns, with strides counted in bytes.
    ///
    /// # Safety
    ///
    /// Every element must be readable in the device's primary context for `'a`, and written meanwhile only
    /// as an output of the same run.
    pub unsafe fn view<'a>(&self, first: u64, dtype: DType, shape: &[usize], strides: &[isize]) -> Result<View<'a>> {
        self.strided(first, dtype, shape, strides).map(View::wrap)
    }

    /// An output in device memory that something else owns, with strides counted in bytes.
    ///
    /// # Safety
    ///
    /// Every element must be writable in the device's primary context for `'a`, and used meanwhile only as
    /// an input of the same run.
    pub unsafe fn view_mut<'a>(
        &self,
        first: u64,
        dtype: DType,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<ViewMut<'a>> {
        self.strided(first, dtype, shape, strides)?.writable().map(ViewMut::wrap)
    }

    fn strided(&self, first: u64, dtype: DType, shape: &[usize], strides: &[isize]) -> Result<Strided> {
        let array = Strided::raw(std::ptr::without_provenance(first as usize), dtype, shape, strides)?;
        let moving = strides.iter().zip(shape).filter(|&(_, &extent)| extent > 1);
        let offsets = moving.fold(first as usize, |bits, (&stride, _)| bits | stride as usize);
        if !offsets.is_multiple_of(dtype.size()) && !shape.contains(&0) {
            return Err(Error::Argument(format!("{dtype} elements on a device must be aligned to their size")));
        }
        Ok(Strided { space: self.0.space(0), ..array })
    }
}

impl std::ops::Deref for Cuda {
    type Target = Gpu;

    fn deref(&self) -> &Gpu {
        &self.0
    }
}
