//! What a program remembers between runs, so that a repeated call compiles and hashes nothing.

use std::any::Any;
use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use pointfuse_dyn::ir::{self, Hoisted};
use pointfuse_dyn::plan::{ArgType, Fold, Folded, Plan, Signature, Sink};

use super::Prompt;
use super::memo::{ByType, Memo};
use crate::render::Wrapped;
use crate::{DType, Function, Result};

/// The plans of one function, by signature.
#[derive(Default)]
pub(crate) struct Plans {
    by_signature: Memo<Specialised>,
    /// The loops that rendering has put around the function.
    pub renders: Memo<Wrapped>,
}

/// A [`Signature`] that allocates nothing.
pub(super) struct Key<'a, Args> {
    pub args: Args,
    pub outputs: &'a [DType],
    pub same_shape: &'a [u32],
    pub contract: bool,
    pub capped: bool,
    pub short_reductions: bool,
}

impl<Args: Iterator<Item = ArgType> + Clone> Key<'_, Args> {
    /// Slices are not compared with `==`, whose `memcmp` of dangling pointers costs some CPUs 100 ns.
    #[inline]
    fn fits(&self, entry: &Specialised) -> bool {
        let Signature { args, outputs, same_shape, contract, capped, short_reductions } = &entry.signature;
        (self.contract, self.capped, self.short_reductions) == (*contract, *capped, *short_reductions)
            && self.outputs.iter().eq(outputs)
            && self.args.clone().eq(args.iter().copied())
            && self.same_shape.iter().eq(same_shape)
    }
}

impl Plans {
    /// The plan for a signature, if it is among the first that were made.
    #[inline]
    pub(super) fn at_hand(&self, key: &Key<impl Iterator<Item = ArgType> + Clone>) -> Option<&Specialised> {
        self.by_signature.at_hand(|entry| key.fits(entry)).map(Arc::as_ref)
    }

    pub(super) fn get(
        &self,
        function: &Function,
        key: &Key<impl Iterator<Item = ArgType> + Clone>,
    ) -> Result<Cow<'_, Arc<Specialised>>> {
        let make = || {
            let Key { contract, capped, short_reductions, .. } = *key;
            let (args, outputs, same_shape) = (key.args.clone().collect(), key.outputs.into(), key.same_shape.into());
            let signature = Signature { args, outputs, same_shape, contract, capped, short_reductions };
            let plan = function.specialize(&signature)?;
            let stages = plan.stages.iter().map(|stage| {
                let folds = match &stage.sink {
                    Sink::Store(_) => Vec::new(),
                    Sink::Fold { folds, .. } => {
                        let fields = |&Folded { reduction, .. }| reduction.fields().iter().map(|_| reduction.fold());
                        folds.iter().flat_map(fields).collect()
                    }
                };
                (Variant::new(stage.kernel.clone()), folds)
            });
            Ok(Arc::new(Specialised { signature, stages: stages.collect(), plan }))
        };
        self.by_signature.find_or_make(|entry| key.fits(entry), make)
    }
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
    made_once: ByType,
    pub prompt: OnceLock<Box<dyn Prompt>>,
}

/// A kernel whose uniform work is hoisted.
pub(crate) struct Split {
    uniform: Vec<bool>,
    pub hoisted: Hoisted,
    pub body: Variant,
}

impl Variant {
    pub fn new(kernel: Arc<ir::Kernel>) -> Variant {
        Variant {
            kernel,
            splits: Memo::default(),
            made: Memo::default(),
            made_once: ByType::default(),
            prompt: OnceLock::new(),
        }
    }

    /// The kernel whose outputs are its inputs.
    pub fn identity(types: &[crate::DType]) -> Variant {
        let mut builder = ir::Builder::default();
        for &dtype in types {
            let input = builder.input(dtype);
            let mut parts = vec![builder.load(input)];
            parts.extend(dtype.is_complex().then(|| builder.emit(ir::Op::LoadIm(input), ir::Ty::of(dtype), &[])));
            builder.store(dtype, &parts);
        }
        Variant::new(Arc::new(builder.finish()))
    }

    /// The kernel split for these uniform inputs.
    pub fn split(&self, uniform: &[bool]) -> Result<Cow<'_, Arc<Split>>> {
        self.splits.find_or_make(
            |split| split.uniform == uniform,
            || {
                let hoisted = self.kernel.hoist(uniform);
                Ok(Arc::new(Split { uniform: uniform.to_vec(), body: Variant::new(hoisted.body.clone()), hoisted }))
            },
        )
    }

    /// The same, if it is among the first that were made.
    #[inline]
    pub fn split_at_hand(&self, uniform: impl Iterator<Item = bool> + Clone) -> Option<&Split> {
        self.splits.at_hand(|split| uniform.clone().eq(split.uniform.iter().copied())).map(Arc::as_ref)
    }

    /// The only thing of its type that is made of the kernel.
    #[inline]
    pub fn once<T: Any + Send + Sync>(&self, make: impl Fn() -> T) -> &T {
        self.made_once.get_or_make(make)
    }

    /// What a back end made of the kernel earlier, if one `fits`; otherwise what it will `make` now.
    pub fn made<T: Any + Send + Sync>(
        &self,
        fits: impl Fn(&T) -> bool,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let found = self.made.find_or_make(|any| any.downcast_ref().is_some_and(&fits), || Ok(Arc::new(make()?)))?;
        Ok(found.into_owned().downcast().expect("an entry fits only if it has this type"))
    }
}
