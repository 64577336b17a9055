//! A small cache whose first entries are found without a lock.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use crate::{Result, fork};

/// A short list of things that were made earlier. The first few stay for good. Of the rest, the oldest goes when it is full.
pub(crate) struct Memo<T> {
    first: [OnceLock<Arc<T>>; 4],
    rest: RwLock<Vec<Arc<T>>>,
}

/// An entry of a [`Memo`]. One of the first few is borrowed, which spares it the counting of references.
pub(crate) type Found<'a, T> = Cow<'a, Arc<T>>;

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Memo::new()
    }
}

impl<T> Memo<T> {
    /// The most entries besides the first few.
    const ROOM: usize = 32;

    pub const fn new() -> Self {
        Memo { first: [const { OnceLock::new() }; 4], rest: RwLock::new(Vec::new()) }
    }

    /// An entry that `fits`, or else the one that `make` gives, which is kept.
    #[inline]
    pub fn find_or_make(&self, fits: impl Fn(&T) -> bool, make: impl FnOnce() -> Result<T>) -> Result<Found<'_, T>> {
        match self.first.iter().map_while(OnceLock::get).find(|entry| fits(entry)) {
            Some(found) => Ok(Cow::Borrowed(found)),
            None => fork::postpone(|| self.find_later_or_make(fits, make)),
        }
    }

    #[inline(never)]
    fn find_later_or_make(&self, fits: impl Fn(&T) -> bool, make: impl FnOnce() -> Result<T>) -> Result<Found<'_, T>> {
        if let Some(found) = self.rest.read().unwrap_or_else(PoisonError::into_inner).iter().rfind(|entry| fits(entry))
        {
            return Ok(Cow::Owned(found.clone()));
        }
        let made = Arc::new(make()?);
        // Another thread may have made the same meanwhile.
        let mut first = self.first.iter().map(|slot| slot.get_or_init(|| made.clone()));
        if let Some(kept) = first.find(|entry| Arc::ptr_eq(entry, &made) || fits(entry)) {
            return Ok(Cow::Borrowed(kept));
        }
        let mut rest = self.rest.write().unwrap_or_else(PoisonError::into_inner);
        let oldest = (rest.len() == Self::ROOM).then(|| rest.remove(0));
        rest.push(made.clone());
        drop((rest, oldest));
        Ok(Cow::Owned(made))
    }
}

impl<T> std::fmt::Debug for Memo<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Memo")
    }
}
