//! A page of a mapped file is *lost* if the file was cut short or its disk failed. Touching it ends the process.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

static MAPPINGS: Mutex<Vec<Guarded>> = Mutex::new(Vec::new());

struct Guarded {
    addresses: Range<usize>,
    /// What to print if one of its pages is lost.
    message: String,
}

fn mappings() -> MutexGuard<'static, Vec<Guarded>> {
    MAPPINGS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// While this lives, a lost page of its mapping ends the command like any failed job: with a message and the status 1.
pub struct MappingGuard {
    start: usize,
}

impl MappingGuard {
    pub fn new(map: &[u8], message: &str) -> MappingGuard {
        let start = map.as_ptr().addr();
        mappings().push(Guarded { addresses: start..start + map.len(), message: format!("error: {message}\n") });
        super::native::catch_lost_pages();
        MappingGuard { start }
    }
}

impl Drop for MappingGuard {
    fn drop(&mut self) {
        mappings().retain(|mapping| mapping.addresses.start != self.start);
    }
}

/// If a guard covers this address, passes its message to `print_and_exit`.
pub(super) fn explain(address: usize, print_and_exit: fn(&str) -> !) {
    // No thread touches a mapped file while it holds this lock, so the one that faulted cannot wait for
    // itself. The lock is kept to the end, so that only one thread prints.
    if let Some(mapping) = mappings().iter().find(|mapping| mapping.addresses.contains(&address)) {
        print_and_exit(&mapping.message);
    }
}
