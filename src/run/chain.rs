//! Finds passes that can share one trip to memory.
//!
//! A *chain* is a few consecutive passes over the same rows, in which each row depends on no other. Softmax is one:
//! the maximum of each row, a sum along it, and a quotient. A device may run all the passes on a few rows before it
//! goes on to the next, so that those rows are still in its cache.

use std::sync::Arc;

use pointfuse_dyn::ir;
use smallvec::SmallVec;

use super::backlog::Backlog;
use super::draft::{Draft, span};
use super::{DeviceKernel, Faults, PassLayout};
use crate::Result;
use crate::array::Start;
use crate::array::nest::Operand;
use crate::monitor::Control;

/// The most passes in a chain.
const MOST_LINKS: usize = 16;
/// A pass over fewer bytes than this leaves them in the cache anyway.
const LEAST_BYTES: usize = 512 << 10;

/// In each link, the first axis is the rows. What one link writes, the chain touches only within the same row, and
/// never as a table.
pub(crate) struct Chain {
    pub rows: usize,
    pub links: Vec<Link>,
    /// The arrays of the run that only the chain uses. If a device takes the chain, it finds their memory itself.
    pub inner: Vec<usize>,
}

pub(crate) struct Link {
    pub kernel: Arc<ir::Kernel>,
    pub loaded: Arc<dyn DeviceKernel>,
    pub layout: PassLayout,
}

/// The parameters of one kernel.
pub(crate) type Params = SmallVec<[u64; 8]>;

/// One run of a chain. Like a [`Pass`](super::Pass), it is proof that the elements of its links are valid, apart from
/// those of the inner arrays.
pub(crate) struct ChainRun<'a> {
    pub starts: &'a [Start],
    /// Those of each link.
    pub params: &'a [Params],
    pub control: Control<'a>,
    pub faults: &'a Faults<'a>,
    #[cfg_attr(not(feature = "gpu"), expect(dead_code))]
    pub backlog: &'a Backlog,
    _vouched: (),
}

impl<'a> ChainRun<'a> {
    /// # Safety
    ///
    /// As for [`Pass::new`](super::Pass::new) and [`Pass::with_backlog`](super::Pass::with_backlog), for each link.
    pub(super) unsafe fn new(
        starts: &'a [Start],
        params: &'a [Params],
        control: Control<'a>,
        faults: &'a Faults<'a>,
        backlog: &'a Backlog,
    ) -> Self {
        ChainRun { starts, params, control, faults, backlog, _vouched: () }
    }
}

pub(crate) type ChainLaunch = Box<dyn Fn(&ChainRun) -> Result<()> + Send + Sync>;

/// Decides how a device runs a chain, unless it had better run the passes one by one.
pub(crate) type PlanChain = Arc<dyn Fn(&Chain) -> Result<Option<ChainLaunch>> + Send + Sync>;

/// The longest chain that `drafts` start with, if there is one. Its inner arrays are not listed.
///
/// If outputs overwrite arguments, `overwritten` is the number of those.
pub(super) fn find(drafts: &[Draft], overwritten: usize) -> Option<Chain> {
    let first = drafts.first().filter(|first| drafts.len() > 1 && first.layout.nest.bytes() >= LEAST_BYTES)?;
    let kept =
        first.layout.nest.shape.iter().zip(&first.reduced).take_while(|&(&extent, &reduced)| !reduced || extent == 1);
    let row_counts = kept.scan(1, |rows, (extent, _)| {
        *rows *= extent;
        Some(*rows)
    });
    let chains = row_counts.filter(|&rows| rows > 1).map(|rows| longest(drafts, rows, overwritten));
    chains.max_by_key(|chain| chain.links.len()).filter(|chain| chain.links.len() > 1)
}

fn longest(drafts: &[Draft], rows: usize, overwritten: usize) -> Chain {
    let mut links: Vec<Link> = Vec::new();
    // The copy of an argument must be whole before an output overwrites any of it.
    for draft in drafts.iter().take(MOST_LINKS).take_while(|draft| draft.kernel.is_some() && draft.layout.states == 0) {
        let Some(layout) = in_rows(draft, rows) else { break };
        let written = || links.iter().flat_map(|link| link.layout.outputs());
        let keeps_to_its_row =
            |operand: &Operand| match written().chain(layout.outputs()).find(|out| out.array == operand.array) {
                Some(out) => operand.strides[0] == out.strides[0] && lies_in_one_row(operand, &layout),
                // Every row would read such an argument, and one of them overwrite it.
                None => operand.array >= overwritten || operand.strides[0] != 0,
            };
        let is_written = |array: usize| written().any(|out| out.array == array);
        let shares_an_array = |link: &Link| {
            link.layout.nest.operands.iter().any(|known| draft.arrays().any(|array| array == known.array))
        };
        let is_related = links.is_empty() || links.iter().any(shares_an_array);
        if !is_related || !layout.nest.operands.iter().all(keeps_to_its_row) || draft.other_reads().any(is_written) {
            break;
        }
        links.push(Link { kernel: draft.body.clone(), loaded: draft.loaded.clone(), layout });
    }
    Chain { rows, links, inner: Vec::new() }
}

/// The layout of a draft with its first axes merged into one of so many rows, if they can be.
fn in_rows(draft: &Draft, rows: usize) -> Option<PassLayout> {
    let mut layout = draft.layout.clone();
    let axes =
        (1..=layout.nest.shape.len()).find(|&axes| layout.nest.shape[..axes].iter().product::<usize>() == rows)?;
    let is_kept = (0..axes).all(|axis| !draft.reduced[axis] || layout.nest.shape[axis] == 1);
    let reduced = [&[false], &draft.reduced[axes..]].concat();
    (is_kept && layout.nest.merge(0..axes) == 1).then(|| Draft::simplified(layout, &reduced, 1))
}

/// Whether an operand's elements for the first row lie in the first row of its array.
fn lies_in_one_row(operand: &Operand, layout: &PassLayout) -> bool {
    let [low, high] = span(operand.origin, &operand.strides[1..], &layout.nest.shape[1..]);
    0 <= low && high < operand.strides[0] as i128
}
