//! Has the device plan each pass of a call, and gives the run's own arrays their memory.

use std::sync::Arc;

use pointfuse_dyn::ir;

use super::alias::Aliasing;
use super::chain::{self, ChainLaunch};
use super::draft::{self, Draft, Uniform};
use super::memory::{Memory, OwnArray};
use super::specialise::StageKernel;
use super::{ExplainedPass, Launch, PassLayout, Prepared};
use crate::array::{Space, Strided};
use crate::{OutRef, Result};

/// The passes of a [`Prepared`] call, in order, for one layout of its outputs.
pub(super) struct Schedule {
    outs: Vec<OutLayout>,
    aliasing: Aliasing,
    /// The arrays that the run makes for itself.
    pub own_arrays: Vec<OwnArray>,
    /// The bytes of those that are on the host, which share one block.
    pub host_bytes: usize,
    pub steps: Vec<Step>,
    /// The points of all the passes.
    pub points: usize,
}

/// The layout of a view that is written.
pub(super) struct OutLayout {
    pub array: Strided,
    /// How many of its axes are [stacked](OutRef::stacked).
    pub stacked: usize,
}

pub(super) enum Step {
    Pass(Setup, Launch),
    /// Several passes, which the device runs together.
    Chain(Vec<Setup>, ChainLaunch),
}

impl Step {
    fn setups(&self) -> &[Setup] {
        match self {
            Step::Pass(only, _) => std::slice::from_ref(only),
            Step::Chain(links, _) => links,
        }
    }

    /// The GPU that holds some of its arrays, if any does.
    pub fn device(&self) -> Option<u64> {
        self.setups().iter().flat_map(|setup| setup.layout.spaces()).find_map(Space::device)
    }
}

/// What the host needs of a pass to launch it.
pub(super) struct Setup {
    pub layout: Arc<PassLayout>,
    /// Where each of the kernel's uniform inputs comes from.
    pub uniforms: Vec<Uniform>,
    /// The kernel, unless the pass only copies or fills an array.
    pub kernel: Option<Arc<StageKernel>>,
}

impl Setup {
    fn of(Draft { layout, reduced, uniforms, kernel, .. }: Draft) -> Setup {
        Setup { layout: Arc::new(Draft::simplified(layout, &reduced, 0)), uniforms, kernel }
    }
}

impl Schedule {
    pub fn new(prepared: &Prepared, outs: Vec<OutLayout>, aliasing: Aliasing) -> Result<Schedule> {
        let (drafts, own_arrays) = draft::draft(prepared, &outs, &aliasing)?;
        let first_own = prepared.arrays.len() + outs.len();
        let own = |draft: &Draft| draft.arrays().filter_map(|array| array.checked_sub(first_own)).collect::<Vec<_>>();
        // For each own array, the first pass that uses it and the last.
        let mut lives = vec![(usize::MAX, 0); own_arrays.len()];
        for (pass, draft) in drafts.iter().enumerate() {
            own(draft).into_iter().for_each(|array| lives[array] = (lives[array].0.min(pass), pass));
        }
        let points = drafts.iter().map(|draft| draft.layout.points()).fold(0, usize::saturating_add);
        let (mut memory, mut steps, mut drafts, mut done) =
            (Memory::new(own_arrays), Vec::new(), drafts.into_iter(), 0);
        while !drafts.as_slice().is_empty() {
            let mut chained = None;
            if let Some(plan_chain) = &prepared.target.plan_chain
                && let Some(mut chain) =
                    chain::find(drafts.as_slice(), if aliasing.in_place { prepared.arrays.len() } else { 0 })
            {
                let is_inner = |&array: &usize| lives[array].0 >= done && lives[array].1 < done + chain.links.len();
                let written = chain.links.iter().flat_map(|link| link.layout.outputs());
                let inner = written.filter_map(|out| out.array.checked_sub(first_own)).filter(is_inner);
                chain.inner = inner.map(|array| first_own + array).collect();
                chain.inner.sort_unstable();
                chain.inner.dedup();
                chained = plan_chain(&chain)?.map(|launch| (chain, launch));
            }
            let count = chained.as_ref().map_or(1, |(chain, _)| chain.links.len());
            let mut used: Vec<usize> = drafts.as_slice()[..count].iter().flat_map(own).collect();
            used.retain(|array| chained.as_ref().is_none_or(|(chain, _)| !chain.inner.contains(&(first_own + array))));
            used.iter().for_each(|&array| memory.take(array));
            done += count;
            used.into_iter().filter(|&array| lives[array].1 < done).for_each(|array| memory.release(array));
            steps.push(match chained {
                Some((_, launch)) => Step::Chain(drafts.by_ref().take(count).map(Setup::of).collect(), launch),
                None => {
                    let draft = drafts.next().expect("there is one left");
                    let (loaded, setup) = (draft.loaded.clone(), Setup::of(draft));
                    let launch = loaded.plan(&setup.layout)?;
                    Step::Pass(setup, launch)
                }
            });
        }
        Ok(Schedule { outs, aliasing, own_arrays: memory.arrays, host_bytes: memory.host_bytes, steps, points })
    }

    /// Whether it was made for outputs like these, which share memory with the arguments in this way.
    #[inline]
    pub fn fits(&self, outs: &[OutRef], aliasing: &Aliasing) -> bool {
        let is_alike =
            |(known, out): (&OutLayout, &OutRef)| known.array.has_layout_of(&out.array) && known.stacked == out.stacked;
        self.outs.len() == outs.len() && self.outs.iter().zip(outs).all(is_alike) && self.aliasing.same_as(aliasing)
    }

    /// The arrays from `first_own` on are the run's own.
    pub fn explain(&self, first_own: usize) -> Result<Vec<ExplainedPass>> {
        let mut passes: Vec<ExplainedPass> = Vec::new();
        for step in &self.steps {
            for (link, Setup { layout, kernel, .. }) in step.setups().iter().enumerate() {
                // The parts of a rim share a kernel, which is shown once.
                let is_new = |kernel: &&Arc<StageKernel>| {
                    passes.last().is_none_or(|last| !Arc::ptr_eq(&last.kernel, &kernel.body))
                };
                let Some(kernel) = kernel.as_ref().filter(is_new) else { continue };
                let setup = kernel.hoisted.as_ref().map(|hoisted| &hoisted.setup);
                passes.push(ExplainedPass {
                    reduces: !layout.reductions.is_empty() || !layout.tallies.is_empty(),
                    gives_results: layout.outputs().iter().any(|out| out.array < first_own),
                    is_chained: link > 0,
                    setup: setup.filter(|setup| !setup.outputs().is_empty()).map(ir::Kernel::to_string),
                    kernel: kernel.body.clone(),
                    code: kernel.loaded.clone().listing(layout)?,
                });
            }
        }
        Ok(passes)
    }
}
