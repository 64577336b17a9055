//! A file that is mapped into memory.
//!
//! Its pages can be *released* at any time. They then stay in the system's cache, from which they come back if they are
//! needed again, but no longer count as this process's memory. Windows never counts them as a process's own, so
//! nothing is done there.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use memmap2::{MmapOptions, MmapRaw};

use crate::input::Input;
use crate::system::MappingGuard;

/// A file of up to this size may be in memory whole.
const SMALL_FILE: usize = 16 << 20;
/// In this time the threads touch some tens of megabytes at most.
const RELEASE_INTERVAL: Duration = Duration::from_millis(1);

pub struct Mapping {
    _guard: MappingGuard,
    map: Arc<MmapRaw>,
}

impl Mapping {
    pub fn of(input: &Input) -> io::Result<Mapping> {
        let message =
            format!("cannot read {}: it was cut short during the run, or its disk failed", input.path.display());
        Ok(Mapping::new(MmapOptions::new().map_raw_read_only(input.file())?, &message))
    }

    fn new(map: MmapRaw, lost_page: &str) -> Mapping {
        Mapping { _guard: MappingGuard::new(bytes_of(&map), lost_page), map: map.into() }
    }

    pub fn bytes(&self) -> &[u8] {
        bytes_of(&self.map)
    }

    pub fn release(&self, bytes: Range<usize>) {
        release(&self.map, bytes);
    }

    /// Starts a thread that releases all of it at short intervals. That is for work that does not say which pages it read.
    pub fn keep_releasing(&self) {
        let map = Arc::downgrade(&self.map);
        let work = move || {
            while map.upgrade().inspect(|map| release(map, 0..map.len())).is_some() {
                std::thread::sleep(RELEASE_INTERVAL);
            }
        };
        if cfg!(unix) && self.map.len() > SMALL_FILE && Arc::weak_count(&self.map) == 1 {
            // Without the thread the job only takes more memory.
            drop(std::thread::Builder::new().spawn(work));
        }
    }
}

/// Room for arrays that are too large to hold in memory: a temporary file, which starts as zeros.
pub struct Scratch(Mapping);

impl Scratch {
    /// A job on rasters holds arrays of more bytes than this in temporary files.
    pub const LEAST_BYTES: usize = 64 << 20;

    /// Room for the arrays that a run keeps between its passes, if they are large and there is a temporary folder.
    pub fn workspace(bytes: usize) -> Option<Box<dyn AsMut<[u8]>>> {
        (bytes > Scratch::LEAST_BYTES).then(|| Some(Box::new(Scratch::new(bytes).ok()?) as _))?
    }

    pub fn new(bytes: usize) -> io::Result<Scratch> {
        let file = tempfile::tempfile()?;
        file.set_len(bytes as u64)?;
        let message =
            format!("cannot hold the results in {}: the disk is full, or failed", std::env::temp_dir().display());
        let mapping = Mapping::new(MmapRaw::map_raw(&file)?, &message);
        mapping.keep_releasing();
        Ok(Scratch(mapping))
    }

    pub fn bytes(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl AsMut<[u8]> for Scratch {
    fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: the map is writable, no other process knows of its file, and only `self` lends its bytes.
        unsafe { std::slice::from_raw_parts_mut(self.0.map.as_mut_ptr(), self.0.map.len()) }
    }
}

fn bytes_of(map: &MmapRaw) -> &[u8] {
    // SAFETY: this process never writes to an input: an output of the same name replaces it by rename. If another
    // process does, the input's stamp or the guard on the mapping makes the job fail.
    unsafe { std::slice::from_raw_parts(map.as_ptr(), map.len()) }
}

#[cfg_attr(not(unix), expect(unused_variables))]
fn release(map: &MmapRaw, bytes: Range<usize>) {
    #[cfg(unix)]
    // SAFETY: the map is a shared one of a file, so its pages read the same if they are needed again.
    let _ = unsafe { map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, bytes.start, bytes.len()) };
}
