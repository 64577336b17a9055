//! A small cache whose first entries are found without a lock.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use crate::{Result, fork};

/// A short list of things that were made earlier. The first few stay for good. Of the rest, the oldest goes when it is full.
pub(crate) struct Memo<T> {
    first: [OnceLock<Arc<T>>; 4],
    /// Each with its [key](Self::find_by_key_or_make).
    rest: RwLock<Vec<(usize, Arc<T>)>>,
    /// The most entries besides the first few.
    room: usize,
}

/// An entry of a [`Memo`]. One of the first few is borrowed, which spares it the counting of references.
pub(crate) type Found<'a, T> = Cow<'a, Arc<T>>;

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Memo::new()
    }
}

/// The room of a memo, unless it is given more.
pub(crate) const USUAL_ROOM: usize = 32;

impl<T> Memo<T> {
    pub const fn new() -> Self {
        Memo::with_room(USUAL_ROOM)
    }

    pub const fn with_room(room: usize) -> Self {
        Memo { first: [const { OnceLock::new() }; 4], rest: RwLock::new(Vec::new()), room }
    }

    /// An entry that `fits`, or else the one that `make` gives, which is kept.
    #[inline]
    pub fn find_or_make(&self, fits: impl Fn(&T) -> bool, make: impl FnOnce() -> Result<T>) -> Result<Found<'_, T>> {
        self.find_by_key_or_make(|| 0, fits, make)
    }

    /// The same for a long list. Past the first few, it tries only the entries that were made with the same `key`.
    #[inline]
    pub fn find_by_key_or_make(
        &self,
        key: impl FnOnce() -> usize,
        fits: impl Fn(&T) -> bool,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Found<'_, T>> {
        match self.first.iter().map_while(OnceLock::get).find(|entry| fits(entry)) {
            Some(found) => Ok(Cow::Borrowed(found)),
            None => fork::postpone(|| self.find_later_or_make(key(), fits, make)),
        }
    }

    #[inline(never)]
    fn find_later_or_make(
        &self,
        key: usize,
        fits: impl Fn(&T) -> bool,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Found<'_, T>> {
        let is_wanted = |(own, entry): &&(usize, Arc<T>)| *own == key && fits(entry);
        if let Some((_, found)) = self.rest.read().unwrap_or_else(PoisonError::into_inner).iter().rfind(is_wanted) {
            return Ok(Cow::Owned(found.clone()));
        }
        let made = Arc::new(make()?);
        // Another thread may have made the same meanwhile.
        let mut first = self.first.iter().map(|slot| slot.get_or_init(|| made.clone()));
        if let Some(kept) = first.find(|entry| Arc::ptr_eq(entry, &made) || fits(entry)) {
            return Ok(Cow::Borrowed(kept));
        }
        let mut rest = self.rest.write().unwrap_or_else(PoisonError::into_inner);
        let oldest = (rest.len() == self.room).then(|| rest.remove(0));
        rest.push((key, made.clone()));
        drop((rest, oldest));
        Ok(Cow::Owned(made))
    }
}

impl<T> std::fmt::Debug for Memo<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Memo")
    }
}
