//! Finds and opens the devices of NVIDIA's driver, which is loaded at run time.

use std::ffi::CStr;
use std::ptr::{null_mut, without_provenance_mut};

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::sys::CUjit_option::*;
use cudarc::driver::sys::*;
use pointfuse_dyn::ir;

use super::PtxCompiler;
use super::api::{Context, cu, library};
use super::module::CudaModule;
use super::stream::{CudaStream, allocate};
use crate::gpu::run::{Address, Driver, Emit, Entry, Image, Module, Owned, RawQueue, Specs};
use crate::{Error, Result};

/// The oldest version of the driver that knows the PTX that is printed: CUDA 11.
const OLDEST_VERSION: i32 = 11_000;
/// The threads in a group. A kernel has registers for so many however large it is.
const GROUP: u32 = 128;

pub(super) fn find() -> Result<Vec<Entry>, String> {
    library().ok_or("NVIDIA's driver (libcuda) is not installed")?;
    let list = || {
        cu!(cuInit(0))?;
        let (version, mut entries): (i32, _) = (cu!(new cuDriverGetVersion())?, Vec::new());
        if version < OLDEST_VERSION {
            return Ok(None);
        }
        for ordinal in 0..cu!(new cuDeviceGetCount())? {
            let (device, mut name) = (cu!(new cuDeviceGet(ordinal))?, [0; 256]);
            // SAFETY: the call writes at most the length that it is given.
            unsafe { cu!(cuDeviceGetName(name.as_mut_ptr(), name.len() as i32, device))? };
            let open = move || Ok(Box::new(CudaDriver::open(device, version)?) as Box<dyn Driver>);
            entries.push(Entry::new("cuda", text(&name), true, Box::new(open)));
        }
        Ok(Some(entries))
    };
    list().map_err(message)?.ok_or_else(|| "NVIDIA's driver is older than CUDA 11".into())
}

fn text(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().into()
}

/// What an error says after the back end's name.
fn message(error: Error) -> String {
    if let Error::Device { message, .. } = error { message } else { error.to_string() }
}

pub(super) struct CudaDriver {
    pub context: Context,
    /// The device's multiprocessors.
    pub units: usize,
    pub version: i32,
    compiler: PtxCompiler,
    specs: Specs,
}

impl CudaDriver {
    fn open(device: CUdevice, version: i32) -> Result<CudaDriver> {
        let attribute = |name| cu!(new cuDeviceGetAttribute(name, device)).map(|value: i32| value as usize);
        let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        if major < 5 {
            let reason = format!("the device has compute capability {major}.{minor}, and 5.0 is needed");
            return Err(Error::Unavailable { backend: "cuda", reason });
        }
        let units = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        let (memory, context) = (cu!(new cuDeviceTotalMem_v2(device))?, cu!(new cuDevicePrimaryCtxRetain(device))?);
        let specs = Specs {
            version: format!("{version} sm_{major}{minor}"),
            memory,
            largest_buffer: memory,
            group: GROUP,
            largest_group: 1024,
            local_bytes: 48 << 10,
            staging: 2 << 20,
            threads: units * attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
            speed: (units * 128) as f64 * 1e3 * attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)? as f64,
            double_cost: attribute(CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO)? as f64,
            compiling: |operations| 0.03 + 1e-4 * operations,
        };
        Ok(CudaDriver {
            context: Context(context),
            units,
            version,
            compiler: PtxCompiler::for_capability(major as u32),
            specs,
        })
    }

    /// Compiles PTX with the driver's linker, which unlike its loader gives the machine code back.
    fn assemble(&self, source: &str) -> Result<Vec<u8>> {
        let (mut ptx, mut log) = ([source.as_bytes(), &[0]].concat(), vec![0_u8; 16 << 10]);
        // The optimiser's time grows with the square of a kernel, to minutes at 100,000 operations.
        let level = match source.lines().count() {
            ..15_000 => 4,
            15_000..150_000 => 1,
            _ => 0,
        };
        let mut options = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, CU_JIT_OPTIMIZATION_LEVEL];
        let mut values =
            [log.as_mut_ptr().cast(), without_provenance_mut(log.len() - 1), without_provenance_mut(level)];
        // SAFETY: the options and the log outlive the linker, and its result is copied before it is destroyed.
        let built = self.context.enter(|| unsafe {
            let (mut linker, mut cubin, mut size) = (0, null_mut(), 0);
            cu!(cuLinkCreate_v2(3, options.as_mut_ptr(), values.as_mut_ptr(), &mut linker))?;
            let (kind, text, name) = (CUjitInputType::CU_JIT_INPUT_PTX, ptx.as_mut_ptr(), c"kernel".as_ptr());
            let binary = cu!(cuLinkAddData_v2(linker, kind, text, ptx.len(), name, 0, null_mut(), null_mut()))
                .and_then(|()| cu!(cuLinkComplete(linker, &mut cubin, &mut size)))
                .map(|()| std::slice::from_raw_parts(cubin, size).to_vec());
            cu!(cuLinkDestroy(linker)).and(binary)
        });
        built.map_err(|error| match error {
            Error::Device { backend, message } => {
                Error::Device { backend, message: format!("a kernel did not build ({message}):\n{}", text(&log)) }
            }
            other => other,
        })
    }
}

impl Driver for CudaDriver {
    fn specs(&self) -> Specs {
        self.specs.clone()
    }

    fn compiler(&self) -> &dyn Emit {
        &self.compiler
    }

    fn load(&self, image: Image, _: &ir::Kernel) -> Result<Box<dyn Module>> {
        let binary = match image {
            Image::Source(source) => self.assemble(source)?,
            Image::Binary(binary) => return Ok(Box::new(CudaModule::load(self, binary, GROUP)?)),
        };
        let mut module = CudaModule::load(self, &binary, GROUP)?;
        module.binary = Some(binary);
        Ok(Box::new(module))
    }

    fn allocate(&self, bytes: usize) -> Result<Owned<Address>> {
        allocate(self.context, bytes)
    }

    fn queue(&self) -> Result<Box<dyn RawQueue>> {
        Ok(Box::new(CudaStream::new(self.context)?))
    }
}
