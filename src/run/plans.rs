//! What a program remembers between runs, so that a repeated call compiles and hashes nothing.

use std::any::Any;
use std::sync::{Arc, PoisonError, RwLock};

use pointfuse_dyn::ir::{self, Hoisted};
use pointfuse_dyn::plan::{Fold, Plan, Signature, Sink};

use crate::render::Wrapped;
use crate::{Function, Result};

/// A short list of things made earlier. When it is full, the oldest goes.
pub(crate) struct Memo<T: ?Sized>(RwLock<Vec<Arc<T>>>);

impl<T: ?Sized> Default for Memo<T> {
    fn default() -> Self {
        Memo(RwLock::default())
    }
}

impl<T: ?Sized> Memo<T> {
    const ROOM: usize = 64;

    pub fn find_or_make(&self, fits: impl Fn(&T) -> bool, make: impl FnOnce() -> Result<Arc<T>>) -> Result<Arc<T>> {
        if let Some(found) = self.0.read().unwrap_or_else(PoisonError::into_inner).iter().find(|entry| fits(entry)) {
            return Ok(found.clone());
        }
        let made = make()?;
        let mut entries = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if entries.len() == Self::ROOM {
            entries.remove(0);
        }
        entries.push(made.clone());
        Ok(made)
    }
}

/// The plans of one function, by signature.
#[derive(Default)]
pub(crate) struct Plans {
    by_signature: Memo<Specialised>,
    /// The loops that rendering has put around the function.
    pub renders: Memo<Wrapped>,
}

impl Plans {
    pub(super) fn get(&self, function: &Function, signature: &Signature) -> Result<Arc<Specialised>> {
        self.by_signature.find_or_make(
            |entry| same(&entry.signature, signature),
            || {
                let plan = function.specialize(signature)?;
                let stages = plan.stages.iter().map(|stage| {
                    let folds = match &stage.sink {
                        Sink::Store(_) => Vec::new(),
                        Sink::Fold { folds, .. } => folds.iter().map(|&(fold, _)| fold).collect(),
                    };
                    (Variant::new(stage.kernel.clone()), folds)
                });
                Ok(Arc::new(Specialised { signature: signature.clone(), stages: stages.collect(), plan }))
            },
        )
    }
}

/// `==`, without its `memcmp` of empty vectors, whose dangling pointers cost some CPUs 100 ns.
fn same(a: &Signature, b: &Signature) -> bool {
    let Signature { args, outputs, same_shape, contract, capped } = a;
    (*contract, *capped) == (b.contract, b.capped)
        && (args, outputs) == (&b.args, &b.outputs)
        && same_shape.iter().eq(&b.same_shape)
}

impl std::fmt::Debug for Plans {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Plans")
    }
}

pub(super) struct Specialised {
    signature: Signature,
    pub plan: Plan,
    /// Each stage's kernel, and its folds if it is a reduction.
    pub stages: Vec<(Variant, Vec<Fold>)>,
}

/// A kernel, with all that has been made from it.
pub(crate) struct Variant {
    pub kernel: Arc<ir::Kernel>,
    splits: Memo<Split>,
    made: Memo<dyn Any + Send + Sync>,
}

/// A kernel whose uniform work is hoisted.
pub(crate) struct Split {
    uniform: Vec<bool>,
    pub hoisted: Hoisted,
    pub body: Variant,
}

impl Variant {
    pub fn new(kernel: Arc<ir::Kernel>) -> Variant {
        Variant { kernel, splits: Memo::default(), made: Memo::default() }
    }

    /// The kernel split for these uniform inputs.
    pub fn split(&self, uniform: &[bool]) -> Result<Arc<Split>> {
        self.splits.find_or_make(
            |split| split.uniform == uniform,
            || {
                let hoisted = self.kernel.hoist(uniform);
                Ok(Arc::new(Split { uniform: uniform.to_vec(), body: Variant::new(hoisted.body.clone()), hoisted }))
            },
        )
    }

    /// What a back end made of the kernel earlier, if one `fits`; otherwise what it will `make` now.
    pub fn made<T: Any + Send + Sync>(
        &self,
        fits: impl Fn(&T) -> bool,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let found = self.made.find_or_make(|any| any.downcast_ref().is_some_and(&fits), || Ok(Arc::new(make()?)))?;
        Ok(found.downcast().expect("an entry fits only if it has this type"))
    }
}
