//! A loaded kernel, and the two ways of launching it.

use std::ffi::{CString, c_void};
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex, OnceLock};

use cudarc::driver::sys::*;

use super::context::{Context, cu};
use crate::Result;
use crate::gpu::code::ENTRY;
use crate::gpu::run::{Grid, Module};

/// After this many awaited launches, a kernel gets a graph. Launching that saves some microseconds each time.
const LAUNCHES_BEFORE_GRAPH: u32 = 16;

/// What a module needs to know of its device.
#[derive(Clone, Copy)]
pub(super) struct Home {
    pub context: Context,
    /// Its multiprocessors.
    pub units: usize,
    /// Whether the driver has the calls for graphs, as they are from CUDA 12.
    pub has_graphs: bool,
}

pub(super) struct CudaModule {
    home: Home,
    pub image: Arc<Image>,
    pub binary: Option<Vec<u8>>,
    /// How many of its groups one multiprocessor holds.
    groups: OnceLock<Option<i32>>,
}

/// The code on the device. Whoever launches it keeps it until the launch has ended.
pub(super) struct Image {
    context: Context,
    module: CUmodule,
    function: CUfunction,
    /// The awaited launches so far, until there is a graph.
    replay: Mutex<(u32, Option<Graph>)>,
}

// SAFETY: the driver's handles may be used from any thread; at the same time too, except the graph's, which are locked.
unsafe impl Send for Image {}
// SAFETY: likewise.
unsafe impl Sync for Image {}

/// A graph of one launch. It is made and dropped with its context current.
struct Graph {
    graph: CUgraph,
    node: CUgraphNode,
    executable: CUgraphExec,
}

impl CudaModule {
    /// Loads a whole image that this driver built.
    pub fn load(home: Home, binary: &[u8]) -> Result<CudaModule> {
        let (context, entry) = (home.context, CString::new(ENTRY).expect("it has no NUL"));
        // SAFETY: the binary is such an image, and the name ends with NUL.
        let image = context.enter(|| unsafe {
            let module = cu!(new cuModuleLoadData(binary.as_ptr().cast()))?;
            let mut image = Image { context, module, function: null_mut(), replay: Mutex::default() };
            image.function = cu!(new cuModuleGetFunction(module, entry.as_ptr()))?;
            Ok(Arc::new(image))
        })?;
        Ok(CudaModule { home, image, binary: None, groups: OnceLock::new() })
    }

    /// Queues the kernel on a stream. Its arguments are copied at once.
    ///
    /// # Safety
    ///
    /// The stream is of the module's context, the arguments are the kernel's, and all that it touches is valid.
    pub unsafe fn launch(&self, stream: CUstream, grid: Grid, arguments: &mut [*mut c_void]) -> Result<()> {
        let (function, groups, arguments) = (self.image.function, grid.groups as u32, arguments.as_mut_ptr());
        let node = CUDA_KERNEL_NODE_PARAMS {
            func: function,
            gridDimX: groups,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: grid.group,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: 0,
            kernelParams: arguments,
            extra: null_mut(),
            kern: null_mut(),
            ctx: null_mut(),
        };
        // Launches of one graph run one after another, which is no loss only if they are short.
        let replays = grid.awaited && self.home.has_graphs;
        let mut replay = if replays { self.image.replay.try_lock().ok() } else { None };
        // SAFETY: as the caller promises. Changing a graph's node leaves its earlier launches as they were.
        self.home.context.enter(|| unsafe {
            match replay.as_deref_mut() {
                Some((_, Some(graph))) => {
                    cu!(cuGraphExecKernelNodeSetParams_v2(graph.executable, graph.node, &node))?;
                    return cu!(cuGraphLaunch(graph.executable, stream));
                }
                Some((LAUNCHES_BEFORE_GRAPH, graph)) if let Ok(made) = Graph::new(&node) => *graph = Some(made),
                Some((launches, _)) => *launches = launches.saturating_add(1),
                None => {}
            }
            cu!(cuLaunchKernel(function, groups, 1, 1, grid.group, 1, 1, 0, stream, arguments, null_mut()))
        })
    }
}

impl Module for CudaModule {
    fn binary(&mut self) -> Option<Vec<u8>> {
        self.binary.take()
    }

    fn resident_threads(&self, group: u32) -> Option<usize> {
        let function = self.image.function;
        // SAFETY: the function is loaded, and the call writes one integer.
        let ask = || unsafe { cu!(new cuOccupancyMaxActiveBlocksPerMultiprocessor(function, group as i32, 0)) };
        let groups = (*self.groups.get_or_init(|| self.home.context.enter(ask).ok()))?;
        Some(groups.max(1) as usize * self.home.units * group as usize)
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        let _ = self.context.enter(|| {
            self.replay = Mutex::default();
            // SAFETY: no launch of it is left.
            unsafe { cu!(cuModuleUnload(self.module)) }
        });
    }
}

impl Graph {
    /// # Safety
    ///
    /// `node` describes a launch in the current context.
    unsafe fn new(node: &CUDA_KERNEL_NODE_PARAMS) -> Result<Graph> {
        // SAFETY: as the caller promises, and each call writes one handle.
        unsafe {
            let mut made = Graph { graph: cu!(new cuGraphCreate(0))?, node: null_mut(), executable: null_mut() };
            made.node = cu!(new cuGraphAddKernelNode_v2(made.graph, null(), 0, node))?;
            made.executable = cu!(new cuGraphInstantiateWithFlags(made.graph, 0))?;
            Ok(made)
        }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: these are its own handles.
        unsafe {
            if !self.executable.is_null() {
                cuGraphExecDestroy(self.executable);
            }
            cuGraphDestroy(self.graph);
        }
    }
}
