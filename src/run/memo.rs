//! Small caches whose first entries are found without a lock.

use std::any::Any;
use std::borrow::Cow;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use crate::{Result, fork};

/// A short list of things made earlier. The first few stay for good; of the rest, the oldest goes when it is full.
pub(crate) struct Memo<T: ?Sized> {
    first: [OnceLock<Arc<T>>; 4],
    rest: RwLock<Vec<Arc<T>>>,
}

impl<T: ?Sized> Default for Memo<T> {
    fn default() -> Self {
        Memo { first: Default::default(), rest: RwLock::default() }
    }
}

impl<T: ?Sized> Memo<T> {
    const ROOM: usize = 64;

    /// An entry that `fits` among the first few.
    #[inline]
    pub fn at_hand(&self, fits: impl Fn(&T) -> bool) -> Option<&Arc<T>> {
        self.first.iter().map_while(OnceLock::get).find(|entry| fits(entry))
    }

    #[inline]
    pub fn find_or_make(
        &self,
        fits: impl Fn(&T) -> bool,
        make: impl FnOnce() -> Result<Arc<T>>,
    ) -> Result<Cow<'_, Arc<T>>> {
        match self.at_hand(&fits) {
            Some(found) => Ok(Cow::Borrowed(found)),
            None => fork::postpone(|| self.search_or_make(fits, make)),
        }
    }

    fn search_or_make(
        &self,
        fits: impl Fn(&T) -> bool,
        make: impl FnOnce() -> Result<Arc<T>>,
    ) -> Result<Cow<'_, Arc<T>>> {
        if let Some(found) = self.rest.read().unwrap_or_else(PoisonError::into_inner).iter().find(|entry| fits(entry)) {
            return Ok(Cow::Owned(found.clone()));
        }
        let made = make()?;
        // Another thread may have made the same meanwhile.
        let mut first = self.first.iter().map(|slot| slot.get_or_init(|| made.clone()));
        if let Some(kept) = first.find(|entry| Arc::ptr_eq(entry, &made) || fits(entry)) {
            return Ok(Cow::Borrowed(kept));
        }
        let mut rest = self.rest.write().unwrap_or_else(PoisonError::into_inner);
        if rest.len() == Self::ROOM {
            rest.remove(0);
        }
        rest.push(made.clone());
        Ok(Cow::Owned(made))
    }
}

/// At most one value of each type.
#[derive(Default)]
pub(crate) struct ByType(OnceLock<Box<(Box<dyn Any + Send + Sync>, ByType)>>);

impl ByType {
    #[inline]
    pub fn get_or_make<T: Any + Send + Sync>(&self, make: impl Fn() -> T) -> &T {
        let mut list = self;
        loop {
            let (value, rest) = &**fork::once(&list.0, || Box::new((Box::new(make()), ByType::default())));
            match value.downcast_ref() {
                Some(found) => return found,
                None => list = rest,
            }
        }
    }
}
