//! Finds an equal item among those of an arena.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

/// The positions of items that are kept elsewhere. Each has its hash beside it, so that neither growing
/// nor a miss reads the items: in a large arena each such read would miss the cache.
#[derive(Default)]
pub(crate) struct Index {
    table: HashTable<(u32, u32)>,
    hasher: RandomState,
}

impl Index {
    pub fn with_capacity(items: usize) -> Index {
        Index { table: HashTable::with_capacity(items), hasher: RandomState::default() }
    }

    /// The position of the item with this key that `is_equal`. If there is none, it is noted to be at `new`.
    #[inline(always)]
    pub fn find_or_add(&mut self, key: impl Hash, is_equal: impl Fn(usize) -> bool, new: usize) -> Option<u32> {
        // The table takes a bucket from the low bits of a hash and a tag from the high ones, so both halves get these 32.
        let (hash, spread) = (self.hasher.hash_one(key) as u32, |hash: u32| u64::from(hash) * 0x1_0000_0001);
        let same = |&(known, at): &(u32, u32)| known == hash && is_equal(at as usize);
        match self.table.entry(spread(hash), same, |&(hash, _)| spread(hash)) {
            Entry::Occupied(entry) => Some(entry.get().1),
            Entry::Vacant(entry) => {
                entry.insert((hash, new as u32));
                None
            }
        }
    }
}
