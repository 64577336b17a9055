//! Compiled kernels that programs share.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::KernelId;
use crate::Result;
use crate::lock::lock;

/// A bounded map from identity to loaded code. What was not used for longest goes first.
pub(crate) struct Cache<V> {
    /// The most that the entries may weigh together, besides the last one added.
    budget: usize,
    generations: Mutex<Generations<V>>,
}

/// When the young entries fill half of the budget they become the old ones, and those are dropped.
struct Generations<V> {
    young: HashMap<KernelId, (Arc<V>, usize)>,
    old: HashMap<KernelId, (Arc<V>, usize)>,
    young_weight: usize,
}

impl<V> Cache<V> {
    pub fn new(budget: usize) -> Self {
        let generations = Generations { young: HashMap::default(), old: HashMap::default(), young_weight: 0 };
        Cache { budget, generations: Mutex::new(generations) }
    }

    /// The entry for `id`. If there is none, `make` gives it and its weight, with no lock held.
    pub fn get_or_make(&self, id: KernelId, make: impl FnOnce() -> Result<(V, usize)>) -> Result<Arc<V>> {
        let aged = {
            let mut generations = lock(&self.generations);
            if let Some((value, _)) = generations.young.get(&id) {
                return Ok(value.clone());
            }
            generations.old.remove(&id)
        };
        let (value, weight) = match aged {
            Some(entry) => entry,
            None => make().map(|(value, weight)| (Arc::new(value), weight))?,
        };
        // Declared first, so that it is dropped after the lock is released.
        let mut _evicted = HashMap::default();
        let mut generations = lock(&self.generations);
        if generations.young_weight + weight > self.budget / 2 {
            let young = std::mem::take(&mut generations.young);
            _evicted = std::mem::replace(&mut generations.old, young);
            generations.young_weight = 0;
        }
        generations.young_weight += weight;
        generations.young.insert(id, (value.clone(), weight));
        Ok(value)
    }
}
