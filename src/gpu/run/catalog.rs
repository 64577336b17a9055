//! The devices that one API offers. Each is opened at most once in a process.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, OnceLock};

use super::disk::Disk;
use super::{Driver, Gpu};
use crate::lock::lock;
use crate::{Error, Result};

type Open = Box<dyn Fn() -> Result<Box<dyn Driver>> + Send + Sync>;

/// A device that may not be open yet.
pub(crate) struct Entry {
    backend: &'static str,
    pub name: String,
    /// Whether it is a processor of its own, rather than the host's.
    pub is_gpu: bool,
    pub(super) open: Open,
    opened: Mutex<Option<Gpu>>,
}

impl Entry {
    pub fn new(backend: &'static str, name: String, is_gpu: bool, open: Open) -> Entry {
        Entry { backend, name, is_gpu, open, opened: Mutex::new(None) }
    }

    pub fn open(&self) -> Result<Gpu> {
        let mut opened = lock(&self.opened);
        match *opened {
            Some(gpu) => Ok(gpu),
            None => Ok(*opened.insert(Gpu::new(self.backend, &self.name, (self.open)()?, Disk::of_user()))),
        }
    }

    /// The device, if it is open already.
    pub fn opened(&self) -> Option<Gpu> {
        *lock(&self.opened)
    }
}

/// The error for using a driver in a forked child, which has none of its threads.
pub(super) fn forked(backend: &'static str) -> Error {
    let reason = "this process was forked after its parent started the driver, which does not survive that; start the \
                  process afresh (in Python, with the `spawn` or `forkserver` method), or use the CPU";
    Error::Unavailable { backend, reason: reason.into() }
}

/// The devices of one back end.
pub(crate) struct Catalog {
    pub backend: &'static str,
    /// A quick test, which wakes no device, of whether there may be any.
    installed: fn() -> bool,
    /// Lists the devices, or says why there are none.
    find: fn() -> Result<Vec<Entry>, String>,
    /// The process that started the driver, or 0.
    starter: AtomicU32,
    found: OnceLock<Result<Vec<Entry>, String>>,
}

impl Catalog {
    pub const fn new(backend: &'static str, installed: fn() -> bool, find: fn() -> Result<Vec<Entry>, String>) -> Self {
        Catalog { backend, installed, find, starter: AtomicU32::new(0), found: OnceLock::new() }
    }

    fn unavailable(&self, reason: String) -> Error {
        Error::Unavailable { backend: self.backend, reason }
    }

    /// Whether this process was forked from one that had started a driver with devices, or was starting one.
    fn is_inherited(&self) -> bool {
        ![0, std::process::id()].contains(&self.starter.load(SeqCst)) && !matches!(self.found.get(), Some(Err(_)))
    }

    /// The devices, of which there is at least one. The first call starts the driver.
    pub fn entries(&self) -> Result<&[Entry]> {
        if self.is_inherited() {
            return Err(forked(self.backend));
        }
        self.starter.store(std::process::id(), SeqCst);
        match crate::fork::once(&self.found, self.find) {
            Ok(entries) if entries.is_empty() => Err(self.unavailable("its driver lists no device".into())),
            Ok(entries) => Ok(entries),
            Err(reason) => Err(self.unavailable(reason.clone())),
        }
    }

    /// Whether there may be a GPU, as far as is known without starting the driver.
    pub fn may_have_gpu(&self) -> bool {
        match self.found.get() {
            _ if self.is_inherited() => false,
            Some(found) => found.iter().flatten().any(|entry| entry.is_gpu),
            None => (self.installed)(),
        }
    }

    /// A GPU that is open already.
    pub fn awake(&self) -> Option<Gpu> {
        self.found
            .get()
            .filter(|_| !self.is_inherited())?
            .iter()
            .flatten()
            .filter(|entry| entry.is_gpu)
            .find_map(Entry::opened)
    }

    /// Opens the device with this number, or the first with this text in its name; without a selector,
    /// the first GPU, or failing that the first device.
    pub fn open(&self, selector: Option<&str>) -> Result<Gpu> {
        let entries = self.entries()?;
        let Some(selector) = selector else {
            return entries.iter().find(|entry| entry.is_gpu).unwrap_or(&entries[0]).open();
        };
        let numbered = selector.parse().ok().and_then(|index: usize| entries.get(index));
        // A short number is never part of a name: device 1 must not mean an H100.
        let is_index = selector.parse::<u8>().is_ok_and(|index| index < 64);
        let named = || entries.iter().find(|entry| entry.name.to_lowercase().contains(&selector.to_lowercase()));
        if let Some(entry) = numbered.or_else(|| named().filter(|_| !is_index)) {
            return entry.open();
        }
        let known: Vec<String> =
            entries.iter().enumerate().map(|(at, entry)| format!("{at} ({})", entry.name)).collect();
        Err(self.unavailable(format!("no device matches `{selector}`; there is {}", known.join(", "))))
    }
}
