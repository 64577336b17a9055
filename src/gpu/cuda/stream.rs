//! A stream of work, and a way to learn of a short kernel's end sooner than the driver tells.

use std::any::Any;
use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use cudarc::driver::sys::{CU_MEMHOSTALLOC_DEVICEMAP, CUdeviceptr, CUresult};

use super::api::{Context, Handle, Status, check, cu};
use super::module::CudaModule;
use crate::Result;
use crate::gpu::run::{Address, Command, Owned, Pinned, RawQueue};

/// A launch of more groups would spend longer on counting them than its signal saves.
const MOST_SIGNALLING: usize = 1024;
/// How long the host watches for a signal before it asks the driver, which knows of a kernel that has failed, and
/// may be holding work back. After `WATCHES` times it waits in the driver's way.
const WATCH: Duration = Duration::from_micros(50);
const WATCHES: usize = 20;

fn pointer(address: Address) -> CUdeviceptr {
    address.offset as CUdeviceptr
}

fn address(pointer: CUdeviceptr) -> Address {
    Address { buffer: 0, offset: pointer as isize }
}

pub(super) fn allocate(context: Context, bytes: usize) -> Result<Owned<Address>> {
    // SAFETY: the call writes one device pointer, whose owner frees it once.
    context.enter(|| unsafe {
        Ok(context.own(address(cu!(new cuMemAlloc_v2(bytes))?), |block| cu!(cuMemFree_v2(pointer(block)))))
    })
}

/// What lets a kernel tell the host that its results are written.
struct Signal {
    flag: Pinned,
    /// The count of groups that have ended, which is 0 between launches.
    arrivals: Owned<Address>,
}

pub(super) struct CudaStream {
    context: Context,
    stream: Owned<Handle>,
    /// It is made when a kernel first needs it.
    signal: Option<Signal>,
    /// Whether a kernel that signals has been queued since the last wait. Only one may be, since they share the flag.
    is_armed: bool,
    /// Whether that kernel was the last work to be queued.
    ends_with_signal: bool,
}

impl CudaStream {
    pub fn new(context: Context) -> Result<CudaStream> {
        // SAFETY: the call writes one handle, whose owner destroys it once. With no flags, it waits for the legacy default stream.
        let stream = context.enter(|| unsafe {
            Ok(context.own(cu!(new cuStreamCreate(0))?, |stream| cu!(cuStreamDestroy_v2(stream))))
        })?;
        Ok(CudaStream { context, stream, signal: None, is_armed: false, ends_with_signal: false })
    }

    /// Watches for the signal for a while.
    fn is_signalled(&self) -> bool {
        let Some(signal) = self.signal.as_ref().filter(|_| self.ends_with_signal) else { return false };
        for _ in 0..WATCHES {
            let started = Instant::now();
            while started.elapsed() < WATCH {
                if signal.flag.word(0).load(Acquire) != 0 {
                    return true;
                }
            }
            if self.status(false).ok() != Some(CUresult::CUDA_ERROR_NOT_READY as Status) {
                break;
            }
        }
        false
    }

    /// How the stream's work stands: now, or once it has ended if this `waits`.
    fn status(&self, waits: bool) -> Result<Status> {
        let stream = *self.stream;
        // SAFETY: the stream is alive.
        self.context.enter(|| unsafe {
            Ok(if waits { cu!(status cuStreamSynchronize(stream)) } else { cu!(status cuStreamQuery(stream)) })
        })
    }
}

impl RawQueue for CudaStream {
    fn pin(&self, bytes: usize) -> Result<Pinned> {
        // SAFETY: the driver gives so many bytes, aligned to a page, until their owner frees them.
        self.context.enter(|| unsafe {
            let host: *mut u8 = cu!(new cuMemHostAlloc(bytes, CU_MEMHOSTALLOC_DEVICEMAP))?;
            let owner = self
                .context
                .own(host.expose_provenance(), |host| cu!(cuMemFreeHost(with_exposed_provenance_mut(host))));
            Ok(Pinned::new(owner, bytes, Some(address(cu!(new cuMemHostGetDevicePointer_v2(host, 0))?))))
        })
    }

    unsafe fn submit(&mut self, command: Command) -> Result<()> {
        let (context, stream) = (self.context, *self.stream);
        self.ends_with_signal = false;
        // SAFETY: the caller vouches for the command. A kernel has two arguments: its words, and the signal that this keeps.
        context.enter(|| unsafe {
            match command {
                Command::Upload { from, to, bytes } => cu!(cuMemcpyHtoDAsync_v2(pointer(to), from, bytes, stream)),
                Command::Download { from, to, bytes } => cu!(cuMemcpyDtoHAsync_v2(to, pointer(from), bytes, stream)),
                Command::Copy { from, to, bytes } => {
                    cu!(cuMemcpyDtoDAsync_v2(pointer(to), pointer(from), bytes, stream))
                }
                Command::Zero { at, bytes } => cu!(cuMemsetD8Async(pointer(at), 0, bytes, stream)),
                Command::Launch { module, mut grid, words, .. } => {
                    let module: &CudaModule = (module as &dyn Any).downcast_ref().expect("the module is this driver's");
                    grid.awaited &= grid.groups <= MOST_SIGNALLING && !self.is_armed;
                    if grid.awaited && self.signal.is_none() {
                        let signal = Signal { flag: self.pin(4)?, arrivals: allocate(context, 4)? };
                        cu!(cuMemsetD8Async(pointer(*signal.arrivals), 0, 4, stream))?;
                        self.signal = Some(signal);
                    }
                    let mut addresses = [0; 2];
                    if let Some(Signal { flag, arrivals }) = self.signal.as_ref().filter(|_| grid.awaited) {
                        flag.word(0).store(0, Relaxed);
                        addresses = [**arrivals, flag.mapped.expect("CUDA maps what it pins")].map(pointer);
                        self.is_armed = true;
                    }
                    module.launch(stream, grid, words, addresses)?;
                    self.ends_with_signal = grid.awaited;
                    Ok(())
                }
            }
        })
    }

    fn wait(&mut self) -> Result<()> {
        // A stream works in order, so all that came before the kernel that signals has ended.
        if !self.is_signalled() {
            check(self.status(true)?, "cuStreamSynchronize")?;
        }
        (self.is_armed, self.ends_with_signal) = (false, false);
        Ok(())
    }
}
