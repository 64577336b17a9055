//! A real device, made small and unreliable.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use pointfuse_dyn::ir;

use crate::gpu::CATALOGS;
use crate::gpu::code::tests::available;
use crate::gpu::run::disk::Disk;
use crate::gpu::run::{Address, Command, Driver, Emit, Gpu, Image, Module, Owned, Pinned, RawQueue, Specs};
use crate::{Error, Result};

/// What a rig claims to have. Half of it is the most that it gives in one block.
pub const MEMORY: usize = 1 << 20;

const SMALL_GROUP: usize = 24;

#[derive(Default)]
pub struct Faults {
    /// Whether it claims to be so slow that every loop is suspended at once.
    pub is_slow: bool,
    pub builds: AtomicUsize,
    pub launches: AtomicUsize,
    pub waits: AtomicUsize,
    /// The launch, counted from 1, after which waiting fails.
    pub fatal_launch: AtomicUsize,
    pub spoils_source: AtomicBool,
    /// Whether kernels need groups of at most [`SMALL_GROUP`] threads.
    pub needs_small_groups: bool,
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
        self.rig_with(Faults::default(), disk)
    }

    pub fn rig_with(&self, faults: Faults, disk: Option<Disk>) -> (Gpu, Arc<Faults>) {
        let faults = Arc::new(faults);
        (Gpu::new(self.0, "rig", Box::new(Rigged((self.1.open)().unwrap(), faults.clone())), disk), faults)
    }
}

impl Driver for Rigged<dyn Driver> {
    fn specs(&self) -> Specs {
        Specs {
            memory: MEMORY,
            largest_buffer: MEMORY / 2,
            threads: 1024,
            speed: if self.1.is_slow { 1.0 } else { 1e14 },
            ..self.0.specs()
        }
    }

    fn compiler(&self) -> &dyn Emit {
        self.0.compiler()
    }

    fn load(&self, image: Image, kernel: &ir::Kernel) -> Result<Box<dyn Module>> {
        let Image::Source(source) = image else {
            return Ok(Box::new(Rigged(self.0.load(image, kernel)?, self.1.clone())));
        };
        self.1.builds.fetch_add(1, Relaxed);
        let ending = if self.1.spoils_source.load(Relaxed) { "\nnonsense here;" } else { "" };
        Ok(Box::new(Rigged(self.0.load(Image::Source(&format!("{source}{ending}")), kernel)?, self.1.clone())))
    }

    fn allocate(&self, bytes: usize) -> Result<Owned<Address>> {
        if bytes > MEMORY / 2 { Err(Error::OutOfMemory(String::new())) } else { self.0.allocate(bytes) }
    }

    fn queue(&self) -> Result<Box<dyn RawQueue>> {
        Ok(Box::new(Rigged(self.0.queue()?, self.1.clone())))
    }
}

impl Module for Rigged<dyn Module> {
    fn binary(&mut self) -> Option<Vec<u8>> {
        self.0.binary()
    }

    fn largest_group(&self) -> usize {
        if self.1.needs_small_groups { SMALL_GROUP } else { self.0.largest_group() }
    }
}

impl RawQueue for Rigged<dyn RawQueue> {
    fn pin(&self, bytes: usize) -> Result<Pinned> {
        self.0.pin(bytes)
    }

    unsafe fn submit(&mut self, mut command: Command) -> Result<()> {
        if let Command::Launch { module, grid, .. } = &mut command {
            self.1.launches.fetch_add(1, Relaxed);
            assert!(grid.group as usize <= module.largest_group());
            *module = &*(*module as &dyn Any).downcast_ref::<Rigged<dyn Module>>().unwrap().0;
        }
        // SAFETY: as the caller promises, and the module is the real driver's again.
        unsafe { self.0.submit(command) }
    }

    fn wait(&mut self) -> Result<()> {
        self.0.wait()?;
        self.1.waits.fetch_add(1, Relaxed);
        match self.1.fatal_launch.load(Relaxed) {
            fatal @ 1.. if fatal <= self.1.launches.load(Relaxed) => {
                Err(Error::Device { backend: "rig", message: "it fell off the bus".into() })
            }
            _ => Ok(()),
        }
    }
}
