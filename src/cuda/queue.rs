//! A stream, with the host memory that its work reads and writes.

use std::any::Any;
use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use cudarc::driver::sys::*;

use super::context::{Context, cu, pointer};
use super::module::{CudaModule, Image};
use crate::Result;
use crate::gpu::run::{Address, Grid, Module, Queue};

/// A launch of more groups would spend longer on counting them than its signal saves.
const MOST_SIGNALLING: usize = 1024;
/// How long the host watches for a signal before it asks the driver, which knows of a kernel that has failed, and
/// may be holding work back. After `WATCHES` times it waits in the driver's way.
const WATCH: Duration = Duration::from_micros(50);
const WATCHES: usize = 20;

/// Page-locked memory that the device can address too. No work may be using it when it is dropped.
struct Pinned {
    context: Context,
    host: *mut c_void,
    device: CUdeviceptr,
}

impl Pinned {
    fn new(context: Context, bytes: usize) -> Result<Pinned> {
        // SAFETY: each call writes one pointer. The memory is cached, which downloads need.
        context.enter(|| unsafe {
            let host = cu!(new cuMemHostAlloc(bytes, CU_MEMHOSTALLOC_DEVICEMAP))?;
            let mut pinned = Pinned { context, host, device: 0 };
            pinned.device = cu!(new cuMemHostGetDevicePointer_v2(host, 0))?;
            Ok(pinned)
        })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the driver allocated it, and nothing uses it.
        let _ = self.context.enter(|| unsafe { cu!(cuMemFreeHost(self.host)) });
    }
}

/// What lets a kernel tell the host that its results are written, sooner than the driver would.
struct Signal {
    flag: Pinned,
    /// The groups that have ended, which is 0 between launches.
    arrivals: CUdeviceptr,
}

impl Signal {
    fn new(context: Context, stream: CUstream) -> Result<Signal> {
        let flag = Pinned::new(context, 4)?;
        // SAFETY: the first call writes one pointer, to the four bytes that the second clears before any launch.
        context.enter(|| unsafe {
            let signal = Signal { flag, arrivals: cu!(new cuMemAlloc_v2(4))? };
            cu!(cuMemsetD8Async(signal.arrivals, 0, 4, stream)).map(|()| signal)
        })
    }

    fn flag(&self) -> &AtomicU32 {
        // SAFETY: the four bytes are aligned and live as long as `self`, and the device writes them at once.
        unsafe { AtomicU32::from_ptr(self.flag.host.cast()) }
    }

    fn comes_soon(&self) -> bool {
        let started = Instant::now();
        while self.flag().load(Acquire) == 0 {
            if started.elapsed() > WATCH {
                return false;
            }
        }
        true
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        // SAFETY: the driver allocated it, and the queue is idle.
        let _ = self.flag.context.enter(|| unsafe { cu!(cuMemFree_v2(self.arrivals)) });
    }
}

pub(super) struct CudaQueue {
    context: Context,
    stream: CUstream,
    staging: Option<Pinned>,
    /// Each of these is made when a kernel first needs it.
    stop: Option<Pinned>,
    signal: Option<Signal>,
    /// The kernel that is going to signal, if it was the last work to be queued,
    signalling: Option<Arc<Image>>,
    /// and whether any has been queued since the last wait. Only one may be, since they share the flag.
    is_armed: bool,
    /// The kernel whose signal ended the last wait. It has done all but return.
    ending: Option<Arc<Image>>,
}

// SAFETY: the driver's handles and pinned memory may be used from any thread.
unsafe impl Send for CudaQueue {}

impl CudaQueue {
    pub fn new(context: Context) -> Result<CudaQueue> {
        // SAFETY: it writes one handle. With no flags, the stream waits for the legacy default stream.
        let stream = context.enter(|| unsafe { cu!(new cuStreamCreate(0)) })?;
        let (staging, stop, signal, signalling, ending) = Default::default();
        Ok(CudaQueue { context, stream, staging, stop, signal, signalling, is_armed: false, ending })
    }

    /// Queues work that gives no signal.
    fn push(&mut self, work: impl FnOnce(CUstream) -> Result<()>) -> Result<()> {
        self.signalling = None;
        self.context.enter(|| work(self.stream))
    }

    /// Watches for the signal for a while.
    fn is_signalled(&self) -> bool {
        // SAFETY: the stream is alive.
        let ask = || self.context.enter(|| Ok(unsafe { cuStreamQuery(self.stream) }));
        for _ in 0..WATCHES {
            if self.signal.as_ref().is_some_and(Signal::comes_soon) {
                return true;
            }
            if !matches!(ask(), Ok(CUresult::CUDA_ERROR_NOT_READY)) {
                break;
            }
        }
        false
    }

    fn synchronise(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        self.context.enter(|| unsafe { cu!(cuStreamSynchronize(self.stream)) })
    }
}

impl Drop for CudaQueue {
    fn drop(&mut self) {
        let _ = self.synchronise();
        // SAFETY: the queue made the stream.
        let _ = self.context.enter(|| unsafe { cu!(cuStreamDestroy_v2(self.stream)) });
    }
}

impl Queue for CudaQueue {
    fn pin(&mut self, bytes: usize) -> Result<*mut u8> {
        self.staging = None;
        Ok(self.staging.insert(Pinned::new(self.context, bytes)?).host.cast())
    }

    fn mapped(&self) -> Option<Address> {
        self.staging.as_ref().map(|pinned| Address { buffer: 0, offset: pinned.device as isize })
    }

    unsafe fn upload(&mut self, from: *const u8, to: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for both ends.
        self.push(|stream| unsafe { cu!(cuMemcpyHtoDAsync_v2(pointer(to), from.cast(), bytes, stream)) })
    }

    unsafe fn download(&mut self, from: Address, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for both ends.
        self.push(|stream| unsafe { cu!(cuMemcpyDtoHAsync_v2(to.cast(), pointer(from), bytes, stream)) })
    }

    unsafe fn copy(&mut self, from: Address, to: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for both ends.
        self.push(|stream| unsafe { cu!(cuMemcpyDtoDAsync_v2(pointer(to), pointer(from), bytes, stream)) })
    }

    unsafe fn zero(&mut self, at: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the memory.
        self.push(|stream| unsafe { cu!(cuMemsetD8Async(pointer(at), 0, bytes, stream)) })
    }

    unsafe fn launch(&mut self, module: &dyn Module, mut grid: Grid, words: &[u64], _: &[usize]) -> Result<()> {
        let module: &CudaModule = (module as &dyn Any).downcast_ref().expect("the module is this driver's");
        grid.awaited &= grid.groups <= MOST_SIGNALLING && !self.is_armed;
        let mut addresses = [0; 2];
        if grid.awaited {
            let signal = match &mut self.signal {
                Some(signal) => signal,
                none => none.insert(Signal::new(self.context, self.stream)?),
            };
            signal.flag().store(0, Relaxed);
            (addresses, self.is_armed) = ([signal.arrivals, signal.flag.device], true);
        }
        self.signalling = None;
        let mut arguments = [words.as_ptr().cast_mut().cast(), addresses.as_mut_ptr().cast()];
        // SAFETY: these are the kernel's two arguments, and the queue keeps its signal. The caller vouches for the rest.
        unsafe { module.launch(self.stream, grid, &mut arguments)? };
        self.signalling = grid.awaited.then(|| module.image.clone());
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        // A stream works in order, so all that came before the kernel that signals has ended.
        let signalled = self.signalling.take().filter(|_| self.is_signalled());
        if signalled.is_none() {
            self.synchronise()?;
        }
        (self.ending, self.is_armed) = (signalled, false);
        Ok(())
    }

    fn stop_flag(&mut self) -> Result<Option<(*mut u32, u64)>> {
        let stop = match &mut self.stop {
            Some(stop) => stop,
            none => none.insert(Pinned::new(self.context, 4)?),
        };
        Ok(Some((stop.host.cast(), stop.device)))
    }
}
