//! Runs a [`Chain`] a *band* at a time: so few rows that they stay in one core's cache from each pass to the next.

use std::sync::Arc;

use smallvec::SmallVec;

use super::threads::{Cost, Work};
use crate::array::copy::stream::{self, Fence};
use crate::array::nest::Operand;
use crate::array::{CACHE_LINE, Scratch, Start};
use crate::monitor::Control;
use crate::run::{Band, Chain, ChainLaunch, ChainRun, Launch, Link, Pass, PassLayout};
use crate::{Result, Tier};

/// A row of more bytes than this leaves the second-level cache anyway.
const LONGEST_ROW: usize = 1 << 20;
/// With fewer bands than this, threads would be uneven.
const FEWEST_BANDS: usize = 16;
/// The nanoseconds that an operation takes at one point, roughly.
const PACE: f64 = 0.016;

/// The bytes of all the arrays in a band: half of the second-level cache, which is larger on CPUs that have AVX-512.
fn band_bytes() -> usize {
    if Tier::Avx512.is_supported() { 512 << 10 } else { 256 << 10 }
}

/// Where an operand's part for a band begins.
#[derive(Clone, Copy)]
enum Anchor {
    /// In one of the run's arrays, so many bytes further on for each row.
    Array { array: usize, row: isize },
    /// So many bytes into the thread's scratch memory.
    Inner(usize),
}

/// One link, over the rows of a band. Each operand and each table is an array of its own.
struct BandPass {
    layout: Arc<PassLayout>,
    launch: Launch,
    anchors: Vec<Anchor>,
}

struct Bands {
    rows: usize,
    band_rows: usize,
    /// The passes of a whole band, and of the last one if it is shorter.
    whole: Vec<BandPass>,
    last: Vec<BandPass>,
    scratch_bytes: usize,
    cost: Cost,
}

pub(crate) fn plan_bands(chain: &Chain) -> Result<Option<ChainLaunch>> {
    let mut operands: Vec<&Operand> = chain.links.iter().flat_map(|link| &link.layout.nest.operands).collect();
    if operands.iter().any(|operand| operand.space.device().is_some()) {
        return Ok(None);
    }
    operands.sort_by_key(|operand| (operand.array, std::cmp::Reverse(operand.strides[0].unsigned_abs())));
    operands.dedup_by_key(|operand| operand.array);
    let row_bytes: usize = operands.iter().map(|operand| operand.strides[0].unsigned_abs()).sum();
    // If the rows of an array are interleaved, a band has only a part of each cache line.
    let has_own_rows = |link: &Link| {
        let is_apart = |operand: &Operand| {
            operand.strides[0] == 0
                || operand.bytes(&link.layout.nest.shape) / chain.rows <= operand.strides[0].unsigned_abs()
        };
        link.layout.nest.operands.iter().filter(|operand| operand.is_native()).all(is_apart)
    };
    if row_bytes > LONGEST_ROW || chain.rows < FEWEST_BANDS || !chain.links.iter().all(has_own_rows) {
        return Ok(None);
    }
    let band_rows = match (band_bytes() / row_bytes.max(1)).clamp(1, chain.rows / FEWEST_BANDS) {
        // Whole vectors of short rows leave no remainders.
        many @ 64.. => many / 64 * 64,
        few => few,
    };
    let (mut offsets, mut scratch_bytes) = (Vec::new(), 0);
    for inner in operands.iter().filter(|operand| chain.inner.contains(&operand.array)) {
        offsets.push((inner.array, scratch_bytes));
        scratch_bytes += (band_rows * inner.strides[0].unsigned_abs()).next_multiple_of(CACHE_LINE);
    }
    let bands = uses_of_the_cache(chain, band_rows, row_bytes);
    let passes = |rows: usize| {
        let links = chain.links.iter().zip(&bands).filter(|_| rows > 0);
        links.map(|(link, &band)| BandPass::new(link, rows, band, &offsets)).collect::<Result<_>>()
    };

    let nanoseconds =
        PACE * chain.links.iter().map(|link| work(link) as f64).sum::<f64>() * band_rows as f64 / chain.rows as f64;
    let cost = Cost { nanoseconds, is_guess: chain.links.iter().any(|link| link.kernel.has_loop()) };
    let bands = Bands {
        rows: chain.rows,
        band_rows,
        whole: passes(band_rows)?,
        last: passes(chain.rows % band_rows)?,
        scratch_bytes,
        cost,
    };
    Ok(Some(Box::new(move |run| bands.run(run))))
}

/// Results that no later link reads bypass the cache. Memory is to be busy all the time, so of the other links, the one
/// that works longest on an array from outside the chain prefetches the next band of it.
fn uses_of_the_cache(chain: &Chain, band_rows: usize, row_bytes: usize) -> Vec<Band> {
    let is_large = stream::pays(chain.rows.saturating_mul(row_bytes));
    let streams = |at: usize| {
        let mut read_later = chain.links[at + 1..].iter().flat_map(|later| later.layout.inputs());
        is_large
            && !read_later
                .any(|input| chain.links[at].layout.outputs().iter().any(|output| output.array == input.array))
    };
    let row_from_outside = |at: usize| {
        let outer = chain.links[at].layout.inputs().iter().filter(|input| !chain.inner.contains(&input.array));
        outer.map(|input| input.strides[0].max(0) as usize).max().unwrap_or(0)
    };
    let links = 0..chain.links.len();
    let candidates = links.clone().filter(|&at| !streams(at) && row_from_outside(at) > 0);
    let prefetcher = candidates.max_by_key(|&at| work(&chain.links[at]));
    let lookahead = |at: usize| if prefetcher == Some(at) { band_rows * row_from_outside(at) } else { 0 };
    links.map(|at| Band { streams: streams(at), lookahead: lookahead(at) }).collect()
}

/// The operations of a link, over all its rows.
fn work(link: &Link) -> usize {
    link.kernel.cost().vector_work().saturating_mul(link.layout.points())
}

impl BandPass {
    /// `offsets` gives the place of each inner array in scratch memory.
    fn new(link: &Link, rows: usize, band: Band, offsets: &[(usize, usize)]) -> Result<BandPass> {
        let (mut layout, mut anchors) = (PassLayout { band: Some(band), ..link.layout.clone() }, Vec::new());
        for operand in &mut layout.nest.operands {
            let inner = offsets.iter().find(|&&(array, _)| array == operand.array);
            anchors.push(
                inner.map_or(Anchor::Array { array: operand.array, row: operand.strides[0] }, |&(_, at)| {
                    Anchor::Inner(at)
                }),
            );
            operand.array = anchors.len() - 1;
        }
        for table in &mut layout.tables {
            anchors.push(Anchor::Array { array: table.array, row: 0 });
            table.array = anchors.len() - 1;
        }
        layout.nest.shape[0] = rows;
        let kept = layout.kept_axes();
        layout.nest.merge(0..kept);
        let layout = Arc::new(layout);
        Ok(BandPass { launch: link.loaded.clone().plan(&layout)?, layout, anchors })
    }
}

impl Bands {
    fn run(&self, run: &ChainRun) -> Result<()> {
        // Telling a monitor waits for all streamed stores, so it is done once a claim. Only a loop must watch for a cancel.
        let control =
            Control { is_alone: true, monitor: run.control.monitor.filter(|_| self.cost.is_guess), ..run.control };
        Work::new(self.rows.div_ceil(self.band_rows), self.cost, run.control).share(|claims| {
            let (_floats, mut scratch) = (claims.standard_floats(), Scratch::fresh(self.scratch_bytes)?);
            let (_fence, scratch) = (Fence, scratch.bytes().as_mut_ptr());
            for claim in claims {
                let mut points = 0;
                for first in claim.map(|band| band * self.band_rows) {
                    let passes = if first + self.band_rows <= self.rows { &self.whole } else { &self.last };
                    for (pass, params) in passes.iter().zip(run.params) {
                        let start = |&anchor: &Anchor| match anchor {
                            Anchor::Array { array, row } => Start {
                                position: run.starts[array].position.wrapping_add(row.wrapping_mul(first as isize)),
                                ..run.starts[array]
                            },
                            Anchor::Inner(offset) => Start::on_host(scratch.wrapping_add(offset)),
                        };
                        let starts: SmallVec<[Start; 8]> = pass.anchors.iter().map(start).collect();
                        // SAFETY: the run vouches for the rows of its arrays, and only this thread has claimed these. The
                        // scratch memory has room for as many rows of each inner array, which an earlier link has written.
                        (pass.launch)(&unsafe { Pass::new(&pass.layout, &starts, params, control, run.faults) })?;
                        points += pass.layout.points();
                    }
                }
                if control.monitor.is_none() {
                    run.control.advance(points);
                }
            }
            Ok(())
        })
    }
}
