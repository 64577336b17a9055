//! A loaded kernel, and the two ways of launching it.

use std::ffi::{CString, c_void};
use std::ptr::{null, null_mut, with_exposed_provenance_mut};
use std::sync::Mutex;

use cudarc::driver::sys::CUDA_KERNEL_NODE_PARAMS;

use super::api::{Context, Handle, cu};
use super::driver::CudaDriver;
use crate::Result;
use crate::gpu::code::ENTRY;
use crate::gpu::run::{Grid, Module, Owned};

/// After this many awaited launches, a kernel gets a graph. Launching that saves some microseconds each time.
const LAUNCHES_BEFORE_GRAPH: u32 = 16;
/// The first version of the driver that has the calls for graphs as they are used here.
const GRAPHS_VERSION: i32 = 12_000;

pub(super) struct CudaModule {
    context: Context,
    function: Handle,
    resident_threads: usize,
    pub binary: Option<Vec<u8>>,
    /// Nothing, if the driver has no graphs. It is dropped before the code.
    replay: Option<Mutex<Replay>>,
    _code: Owned<Handle>,
}

/// The awaited launches so far, until there is a graph.
#[derive(Default)]
struct Replay {
    launches: u32,
    graph: Option<Graph>,
}

/// A graph of one launch.
struct Graph {
    node: Handle,
    /// What the node was last given. A call that is repeated need not give it again.
    groups: u32,
    words: Vec<u64>,
    signal: [u64; 2],
    executable: Owned<Handle>,
    _graph: Owned<Handle>,
}

impl CudaModule {
    /// Loads a whole image that this driver built, for groups of so many threads.
    pub fn load(driver: &CudaDriver, binary: &[u8], group: u32) -> Result<CudaModule> {
        let (context, entry) = (driver.context, CString::new(ENTRY).expect("it has no NUL"));
        // SAFETY: the binary is such an image, and the name ends with NUL. A queue keeps the modules that it runs.
        context.enter(|| unsafe {
            let code = context.own(cu!(new cuModuleLoadData(binary.as_ptr()))?, |code| cu!(cuModuleUnload(code)));
            let function = cu!(new cuModuleGetFunction(*code, entry.as_ptr()))?;
            let groups: i32 = cu!(new cuOccupancyMaxActiveBlocksPerMultiprocessor(function, group as i32, 0))?;
            let resident_threads = groups.max(1) as usize * driver.units * group as usize;
            let replay = (driver.version >= GRAPHS_VERSION).then(Mutex::default);
            Ok(CudaModule { context, function, resident_threads, binary: None, replay, _code: code })
        })
    }

    /// Queues the kernel on a stream. Its two arguments are copied at once.
    ///
    /// # Safety
    ///
    /// The module's context is current and has the stream, the arguments are the kernel's, and all that it touches is valid.
    pub unsafe fn launch(&self, stream: Handle, grid: Grid, words: &[u64], signal: [u64; 2]) -> Result<()> {
        let mut arguments = [words.as_ptr(), signal.as_ptr()].map(|first| first.cast_mut().cast::<c_void>());
        let (function, groups, arguments) = (self.function, grid.groups as u32, arguments.as_mut_ptr());
        let launch = CUDA_KERNEL_NODE_PARAMS {
            func: with_exposed_provenance_mut(function),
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
        let mut replay = self.replay.as_ref().filter(|_| grid.awaited).and_then(|replay| replay.try_lock().ok());
        // SAFETY: as the caller promises. Changing a graph's node leaves its earlier launches as they were.
        unsafe {
            let make_graph = || -> Result<Graph> {
                let graph = self.context.own(cu!(new cuGraphCreate(0))?, |graph| cu!(cuGraphDestroy(graph)));
                let node = cu!(new cuGraphAddKernelNode_v2(*graph, null(), 0, &launch))?;
                let executable = cu!(new cuGraphInstantiateWithFlags(*graph, 0))?;
                let executable = self.context.own(executable, |executable| cu!(cuGraphExecDestroy(executable)));
                Ok(Graph { node, groups, words: words.into(), signal, executable, _graph: graph })
            };
            match replay.as_deref_mut() {
                Some(Replay { graph: Some(graph), .. }) => {
                    if (graph.groups, &graph.words[..], graph.signal) != (groups, words, signal) {
                        cu!(cuGraphExecKernelNodeSetParams_v2(*graph.executable, graph.node, &launch))?;
                        (graph.groups, graph.signal) = (groups, signal);
                        graph.words.copy_from_slice(words);
                    }
                    return cu!(cuGraphLaunch(*graph.executable, stream));
                }
                Some(Replay { launches, graph }) => {
                    if *launches == LAUNCHES_BEFORE_GRAPH {
                        *graph = make_graph().ok();
                    }
                    *launches = launches.saturating_add(1);
                }
                None => {}
            }
            cu!(cuLaunchKernel(function, groups, 1, 1, grid.group, 1, 1, 0, stream, arguments, null_mut()))
        }
    }
}

impl Module for CudaModule {
    fn binary(&mut self) -> Option<Vec<u8>> {
        self.binary.take()
    }

    fn resident_threads(&self) -> Option<usize> {
        Some(self.resident_threads)
    }
}
