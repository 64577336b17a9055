//! Finds and opens the devices of NVIDIA's driver, which is loaded at run time.

use std::ffi::CStr;
use std::ptr::{null_mut, with_exposed_provenance_mut, without_provenance_mut};

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::sys::CUjit_option::*;
use cudarc::driver::sys::*;
use cudarc::driver::{DriverError, result};
use pointfuse_dyn::ir;

use super::PtxCompiler;
use super::context::{Context, cu, describe, pointer};
use super::module::{CudaModule, Home};
use super::queue::CudaQueue;
use crate::gpu::run::{Address, Driver, Emit, Entry, Module, Queue, Specs};
use crate::{Error, Result};

pub(super) fn is_installed() -> bool {
    // SAFETY: it loads the driver's library, whose initialisers are sound to run.
    unsafe { is_culib_present() }
}

pub(super) fn find() -> Result<Vec<Entry>, String> {
    // Every other call would panic without the library.
    if !is_installed() {
        return Err("NVIDIA's driver (libcuda) is not installed".into());
    }
    let reason = |DriverError(status)| describe(status);
    result::init().map_err(reason)?;
    // SAFETY: it writes one integer.
    let version: i32 = unsafe { cu!(new cuDriverGetVersion()) }.map_err(|error| error.to_string())?;
    if version < 11_000 {
        return Err("NVIDIA's driver is older than CUDA 11".into());
    }
    let entry = |ordinal| {
        let device = result::device::get(ordinal)?;
        let open = move || Ok(Box::new(CudaDriver::open(device, version)?) as Box<dyn Driver>);
        Ok(Entry::new("cuda", result::device::get_name(device)?, true, Box::new(open)))
    };
    (0..result::device::get_count().map_err(reason)?).map(entry).collect::<Result<_, _>>().map_err(reason)
}

pub(super) struct CudaDriver {
    device: Home,
    compiler: PtxCompiler,
    specs: Specs,
}

impl CudaDriver {
    fn open(device: CUdevice, version: i32) -> Result<CudaDriver> {
        // SAFETY: the driver gave the device, and the call writes one integer.
        let attribute = |name| unsafe { cu!(new cuDeviceGetAttribute(name, device)).map(|value: i32| value as usize) };
        let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        if major < 5 {
            let reason = format!("the device has compute capability {major}.{minor}, and 5.0 is needed");
            return Err(Error::Unavailable { backend: "cuda", reason });
        }
        let units = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        // SAFETY: the driver gave the device, and each call writes one value of the type that it is given.
        let (memory, context) =
            unsafe { (cu!(new cuDeviceTotalMem_v2(device))?, cu!(new cuDevicePrimaryCtxRetain(device))?) };
        let specs = Specs {
            version: format!("{version} sm_{major}{minor}"),
            memory,
            group: 128,
            staging: 2 << 20,
            threads: units * attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
            speed: (units * 128) as f64 * 1e3 * attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)? as f64,
            double_cost: attribute(CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO)? as f64,
            compiling: |operations| 0.03 + 1e-4 * operations,
        };
        let device =
            Home { context: Context(CUcontext::expose_provenance(context)), units, has_graphs: version >= 12_000 };
        Ok(CudaDriver { device, compiler: PtxCompiler::for_capability(major as u32), specs })
    }

    /// # Safety
    ///
    /// The stream is a special one, or alive in this context.
    pub unsafe fn wait_for_stream(&self, stream: usize) -> Result<()> {
        // SAFETY: the caller vouches for it.
        self.device.context.enter(|| unsafe { cu!(cuStreamSynchronize(with_exposed_provenance_mut(stream))) })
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
        let built = self.device.context.enter(|| unsafe {
            let (mut linker, mut cubin, mut size) = (null_mut(), null_mut(), 0);
            cu!(cuLinkCreate_v2(3, options.as_mut_ptr(), values.as_mut_ptr(), &mut linker))?;
            let (kind, text, name) = (CUjitInputType::CU_JIT_INPUT_PTX, ptx.as_mut_ptr().cast(), c"kernel".as_ptr());
            let binary = cu!(cuLinkAddData_v2(linker, kind, text, ptx.len(), name, 0, null_mut(), null_mut()))
                .and_then(|()| cu!(cuLinkComplete(linker, &mut cubin, &mut size)))
                .map(|()| std::slice::from_raw_parts(cubin.cast::<u8>(), size).to_vec());
            cuLinkDestroy(linker);
            binary
        });
        built.map_err(|error| match (error, CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy()) {
            (Error::Device { backend, message }, log) => {
                Error::Device { backend, message: format!("a kernel did not build ({message}):\n{log}") }
            }
            (other, _) => other,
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

    fn build(&self, source: &str, _: &ir::Kernel) -> Result<Box<dyn Module>> {
        let binary = self.assemble(source)?;
        let mut module = CudaModule::load(self.device, &binary)?;
        module.binary = Some(binary);
        Ok(Box::new(module))
    }

    fn restore(&self, binary: &[u8], _: &ir::Kernel) -> Result<Box<dyn Module>> {
        Ok(Box::new(CudaModule::load(self.device, binary)?))
    }

    fn allocate(&self, bytes: usize) -> Result<Address> {
        // SAFETY: it writes one device pointer.
        let address: CUdeviceptr = self.device.context.enter(|| unsafe { cu!(new cuMemAlloc_v2(bytes)) })?;
        Ok(Address { buffer: 0, offset: address as isize })
    }

    unsafe fn free(&self, address: Address) {
        // SAFETY: the caller vouches for it. It fails only if the context is lost, and the memory with it.
        let _ = self.device.context.enter(|| unsafe { cu!(cuMemFree_v2(pointer(address))) });
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(CudaQueue::new(self.device.context)?))
    }
}
