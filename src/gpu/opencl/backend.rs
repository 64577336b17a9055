//! The public face of the OpenCL back end.

use crate::gpu::run::Catalog;
use crate::{Gpu, Result};

pub(crate) static DEVICES: Catalog = Catalog::new("opencl", || true, super::driver::find);

/// Runs functions on an OpenCL device. It dereferences to that [`Gpu`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OpenCl(Gpu);

impl OpenCl {
    /// Opens the first GPU of any platform, or the first device if there is no GPU.
    pub fn new() -> Result<OpenCl> {
        DEVICES.open(None).map(OpenCl)
    }

    /// Opens the device that has this number in [`devices`](crate::devices), or this text in its name.
    pub fn select(selector: &str) -> Result<OpenCl> {
        DEVICES.open(Some(selector)).map(OpenCl)
    }
}

impl std::ops::Deref for OpenCl {
    type Target = Gpu;

    fn deref(&self) -> &Gpu {
        &self.0
    }
}
