//! Notices that an input was changed while the command read it.

use std::fs::File;
use std::io;
use std::time::SystemTime;

use crate::system;

/// An open file, with the size and the time of change that it had at first.
pub struct Stamp {
    pub file: File,
    pub size: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    pub fn new(file: File) -> io::Result<Stamp> {
        let (size, modified) = system::regular(&file)?.map_or((0, None), |about| (about.len(), about.modified().ok()));
        Ok(Stamp { file, size, modified })
    }

    /// Fails if the file has changed. `may_grow` allows additions at its end, as to a log.
    pub fn check(&self, may_grow: bool) -> io::Result<()> {
        // Pipes and the files under /proc have no size to compare with.
        if self.size == 0 {
            return Ok(());
        }
        let now = self.file.metadata()?;
        let is_unchanged = now.len() == self.size && now.modified().ok() == self.modified;
        if is_unchanged || may_grow && now.len() > self.size {
            Ok(())
        } else if now.len() < self.size {
            Err(io::Error::other("it was cut short during the run"))
        } else {
            Err(io::Error::other("it was changed during the run"))
        }
    }
}
