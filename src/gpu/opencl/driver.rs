//! Finds and opens OpenCL's devices, and builds kernels for them.

use std::ffi::CString;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use ocl::core::{DeviceId, DeviceType, PlatformId, get_device_ids, get_device_info_raw as info};
use ocl::ffi::*;
use pointfuse_dyn::ir;

use super::OpenClCompiler;
use super::api::{Object, cl, number, query, raw, text};
use super::queue::OpenClQueue;
use crate::gpu::code::{ENTRY, Tables};
use crate::gpu::run::{Address, Driver, Emit, Entry, Image, Module, Owned, RawQueue, Specs};
use crate::{Error, Result};

/// More platforms than any machine has.
const MOST_PLATFORMS: usize = 64;
/// The threads in a group, where the device allows so many.
const GROUP: usize = 256;

/// Lists the devices of every platform.
pub(super) fn find() -> Result<Vec<Entry>, String> {
    let (mut platforms, mut count) = ([null_mut(); MOST_PLATFORMS], 0);
    // SAFETY: there is room for as many platforms as the call is told, and only those that it gives are used.
    let platforms: Vec<PlatformId> = unsafe {
        let status = clGetPlatformIDs(MOST_PLATFORMS as cl_uint, platforms.as_mut_ptr(), &mut count);
        let given = platforms.into_iter().take(if status == CL_SUCCESS { count as usize } else { 0 });
        given.map(|platform| PlatformId::from_raw(platform)).collect()
    };
    if platforms.is_empty() {
        return Err("there is no platform; install your GPU's OpenCL driver, or PoCL (pocl-opencl-icd)".into());
    }
    let mut entries = Vec::new();
    for platform in platforms {
        for device in get_device_ids(platform, Some(DeviceType::ALL), None).unwrap_or_default() {
            let is_gpu = number::<cl_device_type, _>(info(device, CL_DEVICE_TYPE)) & CL_DEVICE_TYPE_CPU == 0;
            let open = move || Ok(Box::new(OpenClDriver::open(platform, device, is_gpu)?) as Box<dyn Driver>);
            entries.push(Entry::new("opencl", text(info(device, CL_DEVICE_NAME)), is_gpu, Box::new(open)));
        }
    }
    Ok(entries)
}

struct OpenClDriver {
    device: DeviceId,
    context: Arc<Object>,
    compiler: OpenClCompiler,
    is_gpu: bool,
}

impl OpenClDriver {
    fn open(platform: PlatformId, device: DeviceId, is_gpu: bool) -> Result<OpenClDriver> {
        let needs = [
            (CL_DEVICE_AVAILABLE, "the driver marks the device as unavailable"),
            (CL_DEVICE_COMPILER_AVAILABLE, "the device has no compiler"),
            (CL_DEVICE_ENDIAN_LITTLE, "the device is big-endian"),
        ];
        if let Some((_, reason)) =
            needs.into_iter().find(|&(name, _)| number::<cl_bool, _>(info(device, name)) == CL_FALSE)
        {
            return Err(Error::Unavailable { backend: "opencl", reason: reason.into() });
        }
        let [single, double]: [cl_device_fp_config; 2] =
            [CL_DEVICE_SINGLE_FP_CONFIG, CL_DEVICE_DOUBLE_FP_CONFIG].map(|name| number(info(device, name)));
        let compiler = OpenClCompiler {
            doubles: double != 0,
            subnormals: single & CL_FP_DENORM != 0,
            exact_division: single & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0,
        };
        let properties = [CL_CONTEXT_PLATFORM as cl_context_properties, platform.as_ptr() as cl_context_properties, 0];
        // SAFETY: the properties end with zero, and there is one device.
        let context = unsafe {
            cl!(new clCreateContext(properties.as_ptr(), 1, &device.as_raw(), None, null_mut()), release clReleaseContext)?
        };
        Ok(OpenClDriver { device, context: Arc::new(context), compiler, is_gpu })
    }
}

impl Driver for OpenClDriver {
    fn specs(&self) -> Specs {
        let ask = |name| info(self.device, name);
        let [units, megahertz]: [cl_uint; 2] =
            [CL_DEVICE_MAX_COMPUTE_UNITS, CL_DEVICE_MAX_CLOCK_FREQUENCY].map(ask).map(number);
        let [memory, largest_buffer]: [cl_ulong; 2] =
            [CL_DEVICE_GLOBAL_MEM_SIZE, CL_DEVICE_MAX_MEM_ALLOC_SIZE].map(ask).map(number);
        let [in_group, along_axis]: [usize; 2] =
            [CL_DEVICE_MAX_WORK_GROUP_SIZE, CL_DEVICE_MAX_WORK_ITEM_SIZES].map(ask).map(number);
        // OpenCL does not say how wide a unit is, or how slow in f64, so these are cautious guesses.
        let (lanes, double_cost) = if self.is_gpu { (64.0, 16.0) } else { (1.0, 1.0) };
        let group = 1 << in_group.min(along_axis).clamp(1, GROUP).ilog2();
        Specs {
            version: [CL_DRIVER_VERSION, CL_DEVICE_VERSION].map(ask).map(text).join(" "),
            memory: memory as usize,
            largest_buffer: largest_buffer as usize,
            group,
            largest_group: group,
            // The least that the standard allows.
            local_bytes: 32 << 10,
            // NVIDIA's OpenCL takes a lock around each call, so it needs larger pieces than CUDA.
            staging: if self.is_gpu { 8 << 20 } else { 2 << 20 },
            threads: 2048 * units.max(1) as usize,
            speed: f64::from(units.max(1)) * lanes * 1e6 * f64::from(megahertz.max(500)),
            double_cost,
            // NVIDIA's compiler and PoCL both slow down with the square of a kernel's branches.
            compiling: |operations| 0.1 + operations * (5e-4 + 4e-7 * operations),
        }
    }

    fn compiler(&self) -> &dyn Emit {
        &self.compiler
    }

    fn load(&self, image: Image, kernel: &ir::Kernel) -> Result<Box<dyn Module>> {
        let (context, device) = (raw(**self.context), self.device.as_raw());
        let options = if self.compiler.exact_division { c"-w -cl-fp32-correctly-rounded-divide-sqrt" } else { c"-w" };
        let (entry, mut tables) = (CString::new(ENTRY).expect("it has no NUL"), Tables::of(kernel).words);
        tables.resize(tables.len().max(1), 0);
        // SAFETY: the objects are alive, the strings end with NUL, each list has one item, and sizes are those of what
        // is pointed at. A binary is one that this driver built.
        unsafe {
            let program = match image {
                Image::Source(text) => {
                    cl!(new clCreateProgramWithSource(context, 1, &text.as_ptr().cast(), &text.len()), release clReleaseProgram)
                }
                Image::Binary(bytes) => {
                    cl!(new clCreateProgramWithBinary(context, 1, &device, &bytes.len(), &bytes.as_ptr(), null_mut()), release clReleaseProgram)
                }
            }?;
            if let Err(error) = cl!(clBuildProgram(raw(*program), 1, &device, options.as_ptr(), None, null_mut())) {
                let log = query(|size, to, needed| {
                    cl!(clGetProgramBuildInfo(raw(*program), device, CL_PROGRAM_BUILD_LOG, size, to, needed))
                });
                let message = format!("a kernel did not build ({error}):\n{}", text(log));
                return Err(Error::Device { backend: "opencl", message });
            }
            let kernel = cl!(new clCreateKernel(raw(*program), entry.as_ptr()), release clReleaseKernel)?;
            let largest_group = number(Ok::<_, Error>(query(|size, to, needed| {
                cl!(clGetKernelWorkGroupInfo(raw(*kernel), device, CL_KERNEL_WORK_GROUP_SIZE, size, to, needed))
            })?));
            let (flags, bytes, words) =
                (CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, 8 * tables.len(), tables.as_mut_ptr());
            let tables = cl!(new clCreateBuffer(context, flags, bytes, words.cast()), release clReleaseMemObject)?;
            Ok(Box::new(OpenClModule {
                kernel: Mutex::new(kernel),
                program,
                tables,
                largest_group,
                is_gpu: self.is_gpu,
            }))
        }
    }

    fn allocate(&self, bytes: usize) -> Result<Owned<Address>> {
        // SAFETY: no host memory is given, and the buffer's owner releases it once.
        unsafe {
            let buffer = cl!(new clCreateBuffer(raw(**self.context), CL_MEM_READ_WRITE, bytes, null_mut()))?;
            Ok(Owned::new(Address { buffer, offset: 0 }, |block| _ = clReleaseMemObject(raw(block.buffer))))
        }
    }

    fn queue(&self) -> Result<Box<dyn RawQueue>> {
        Ok(Box::new(OpenClQueue::new(self.context.clone(), self.device)?))
    }
}

pub(super) struct OpenClModule {
    pub kernel: Mutex<Object>,
    pub tables: Object,
    program: Object,
    largest_group: usize,
    is_gpu: bool,
}

impl Module for OpenClModule {
    fn binary(&mut self) -> Option<Vec<u8>> {
        // To give a binary, PoCL compiles the kernel a second time, and it keeps a cache of its own.
        if !self.is_gpu && !cfg!(test) {
            return None;
        }
        // SAFETY: `query` gives room for `size` bytes, and the program has one device, so one binary.
        let info =
            |name, size, to, needed| unsafe { cl!(clGetProgramInfo(raw(*self.program), name, size, to, needed)) };
        let mut binary = vec![0_u8; number(query(|size, to, needed| info(CL_PROGRAM_BINARY_SIZES, size, to, needed)))];
        let mut start = binary.first_mut().is_some().then_some(binary.as_mut_ptr())?;
        info(CL_PROGRAM_BINARIES, size_of_val(&start), (&raw mut start).cast(), null_mut()).ok().map(|()| binary)
    }

    fn largest_group(&self) -> usize {
        self.largest_group
    }
}
