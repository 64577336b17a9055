//! A real device, made small and unreliable.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use pointfuse_dyn::ir;

use crate::gpu::code::tests::available;
use crate::gpu::run::disk::Disk;
use crate::gpu::run::{Address, Driver, Emit, Gpu, Grid, Module, Queue, Specs};
use crate::{CATALOGS, Error, Result};

/// What a rig claims to have. It refuses any block that is larger.
pub const MEMORY: usize = 1 << 20;

#[derive(Default)]
pub struct Faults {
    pub builds: AtomicUsize,
    pub launches: AtomicUsize,
    /// The launch, counted from 1, after which waiting fails.
    pub fatal_launch: AtomicUsize,
    pub spoils_source: AtomicBool,
}

struct Rigged<T: ?Sized>(Box<T>, Arc<Faults>);

/// Opens the first device of one back end anew, as often as it is asked.
pub struct Bench(pub &'static str, &'static crate::gpu::run::Entry);

/// One for each back end that is there.
pub fn benches() -> impl Iterator<Item = Bench> {
    CATALOGS
        .iter()
        .filter_map(|catalog| Some(Bench(catalog.backend, &available(catalog.backend, catalog.entries())?[0])))
}

impl Bench {
    pub fn rig(&self, disk: Option<Disk>) -> (Gpu, Arc<Faults>) {
        let faults = Arc::new(Faults::default());
        (Gpu::new(self.0, "rig", Box::new(Rigged((self.1.open)().unwrap(), faults.clone())), disk), faults)
    }
}

impl Driver for Rigged<dyn Driver> {
    fn specs(&self) -> Specs {
        Specs { memory: MEMORY, threads: 1024, speed: 1e14, ..self.0.specs() }
    }

    fn compiler(&self) -> &dyn Emit {
        self.0.compiler()
    }

    fn build(&self, source: &str, kernel: &ir::Kernel) -> Result<Box<dyn Module>> {
        self.1.builds.fetch_add(1, Relaxed);
        let spoilt = self.1.spoils_source.load(Relaxed).then(|| format!("{source}\nnonsense here;"));
        self.0.build(spoilt.as_deref().unwrap_or(source), kernel)
    }

    fn restore(&self, binary: &[u8], kernel: &ir::Kernel) -> Result<Box<dyn Module>> {
        self.0.restore(binary, kernel)
    }

    fn allocate(&self, bytes: usize) -> Result<Address> {
        if bytes > MEMORY { Err(Error::OutOfMemory(String::new())) } else { self.0.allocate(bytes) }
    }

    unsafe fn free(&self, address: Address) {
        // SAFETY: as the caller promises.
        unsafe { self.0.free(address) }
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(Rigged(self.0.queue()?, self.1.clone())))
    }
}

macro_rules! forward {
    ($($method:ident($($name:ident: $ty:ty),*);)*) => {$(
        unsafe fn $method(&mut self, $($name: $ty),*) -> Result<()> {
            // SAFETY: as the caller promises.
            unsafe { self.0.$method($($name),*) }
        }
    )*};
}

impl Queue for Rigged<dyn Queue> {
    fn pin(&mut self, bytes: usize) -> Result<*mut u8> {
        self.0.pin(bytes)
    }

    forward! {
        upload(from: *const u8, to: Address, bytes: usize);
        download(from: Address, to: *mut u8, bytes: usize);
        copy(from: Address, to: Address, bytes: usize);
        zero(at: Address, bytes: usize);
    }

    unsafe fn launch(&mut self, module: &dyn Module, grid: Grid, words: &[u64], buffers: &[usize]) -> Result<()> {
        self.1.launches.fetch_add(1, Relaxed);
        // SAFETY: as the caller promises.
        unsafe { self.0.launch(module, grid, words, buffers) }
    }

    fn wait(&mut self) -> Result<()> {
        self.0.wait()?;
        match self.1.fatal_launch.load(Relaxed) {
            fatal @ 1.. if fatal <= self.1.launches.load(Relaxed) => {
                Err(Error::Device { backend: "rig", message: "it fell off the bus".into() })
            }
            _ => Ok(()),
        }
    }
}
