//! Runs an element-wise pass.

mod picked;
mod rows;
mod small;
mod tiles;

use std::ops::Range;
use std::sync::Arc;

pub(super) use self::picked::Picked;
pub(super) use self::rows::Rows;
pub(super) use self::small::Small;
use super::device::SharedPass;
use super::threads::{Claims, Cost, Work};
use super::tiering::{CodePicker, CpuKernel};
use super::walk::{Edges, Fed, Route, RouteOptions, Walker};
use crate::Result;
use crate::array::access::{Access, LONG_RUN};
use crate::array::copy::stream::{self, Fence};
use crate::array::nest::{Nest, Operand};
use crate::array::{CACHE_LINE, Scratch};
use crate::batch::{Batch, BatchLayout, HostTable, byte_tables, largest_short_param};
use crate::run::{Pass, PassLayout};

/// The plan of an element-wise pass: a sweep over all its points, or over its tiles and their margins.
pub(super) struct Map {
    layout: Arc<PassLayout>,
    sweeps: Vec<Sweep>,
}

impl Map {
    pub fn new(kernel: &CpuKernel, layout: &Arc<PassLayout>, picker: &mut CodePicker) -> Result<Map> {
        let sweep = |nest| Sweep::new(kernel, nest, layout, picker);
        Ok(Map { layout: layout.clone(), sweeps: tiles::cut(layout).into_iter().map(sweep).collect::<Result<_>>()? })
    }

    /// The quicker plan of the same pass, if it is small and needs no buffers.
    pub fn as_small(&self) -> Option<Small> {
        match &self.sweeps[..] {
            [sweep] if sweep.cost.is_small(sweep.points) && sweep.largest_param.is_none() => {
                Small::new(sweep.shaped.as_ref().unwrap_or(&sweep.plain), &self.layout)
            }
            _ => None,
        }
    }

    pub fn run(&self, pass: &Pass) -> Result<()> {
        pass.assert_layout(&self.layout);
        let tables = HostTable::all_of(pass);
        let run = SharedPass::new(pass, &tables);
        self.sweeps.iter().try_for_each(|sweep| sweep.work(run).share(|claims| sweep.run(&run, claims)))
    }
}

/// Fewer points than this are done sooner by a [`Small`] plan, in ordinary lanes.
const LEAST_IN_SHORT_LANES: usize = 4096;
/// About how many times as quick short lanes are.
const GAIN_OF_SHORT_LANES: f64 = 2.0;

/// Whether every operand has elements of at most 16 bits, which lie side by side in long rows.
fn has_long_runs_of_short_elements(nest: &Nest) -> bool {
    let last = nest.shape.len() - 1;
    let suits = |operand: &Operand| {
        operand.dtype.size() <= 2 && operand.is_native() && operand.strides[last] == operand.dtype.size() as isize
    };
    nest.points() >= LEAST_IN_SHORT_LANES && nest.shape[last] >= 2 * LONG_RUN && nest.operands.iter().all(suits)
}

/// The walk over one nest, which is the pass's own or a part of it.
struct Sweep {
    points: usize,
    cost: Cost,
    /// The code that can compute any of the points.
    plain: Fed,
    /// Code that reads strided inputs, or bytes that index a table, where they are, or that has short lanes. It computes all
    /// but the ends of each run.
    shaped: Option<Fed>,
    /// If that code has short lanes, the largest parameter that it takes.
    largest_param: Option<u64>,
    edges: Edges,
    /// The operands that bypass the cache.
    streamed: Vec<usize>,
    is_in_band: bool,
    /// Whether a thread had better claim whole tiles of the route than whole steps.
    claims_tiles: bool,
    /// The bytes of scratch memory that the code needs.
    code_bytes: usize,
}

impl Sweep {
    /// A tile that takes more nanoseconds than this, or is one of fewer than so many, would leave threads uneven.
    const LONGEST_TILE: f64 = 200_000.0;
    const FEWEST_TILES: usize = 32;

    fn new(kernel: &CpuKernel, nest: Nest, pass: &PassLayout, picker: &mut CodePicker) -> Result<Sweep> {
        let points = nest.points();
        let inputs = kernel.kernel.inputs().len();
        let is_streamable = |&output: &usize| stream::takes(nest.operands[output].dtype);
        let mut streamable: Vec<usize> = (inputs..nest.operands.len()).filter(is_streamable).collect();
        let streams_only_some = (1..nest.operands.len() - inputs).contains(&streamable.len());

        let accesses: Vec<_> = nest.operands[..inputs].iter().map(|input| Access::of(input, &nest.shape)).collect();
        let single = |&access: &Access| if access == Access::Single { access } else { Access::Packed };
        let mut singles = BatchLayout { inputs: accesses.iter().map(single).collect(), ..BatchLayout::default() };
        let byte_tables = byte_tables(&kernel.kernel, &pass.tables);
        let has_short_lanes = byte_tables.is_empty() && has_long_runs_of_short_elements(&nest);
        let layout = BatchLayout { inputs: accesses, byte_tables, has_short_lanes, ..BatchLayout::default() };
        let shaped = if layout != singles { picker.shaped(kernel, &layout, points)? } else { None }.map(|code| {
            let options = RouteOptions { accesses: &layout.inputs, ..RouteOptions::default() };
            (Route::new(nest.clone(), inputs, code.step(), options), code)
        });
        let has_short_lanes = has_short_lanes && shaped.is_some();
        if has_short_lanes {
            streamable = (inputs..nest.operands.len()).collect();
        }
        let reads_singles = shaped.is_none() && singles.inputs.contains(&Access::Single);
        let (code, cost) = match if reads_singles { picker.shaped(kernel, &singles, points)? } else { None } {
            Some(code) => (code, kernel.compiled_cost()),
            None => {
                singles.inputs.clear();
                picker.plain(kernel, points)?
            }
        };
        let gain = if has_short_lanes { GAIN_OF_SHORT_LANES } else { 1.0 };
        let cost = Cost { nanoseconds: cost.nanoseconds / gain, ..cost };
        let options = RouteOptions { accesses: &singles.inputs, panels: shaped.is_none(), ..RouteOptions::default() };
        let route = Route::new(nest, inputs, code.step(), options);

        let streams = pass.streams() && streamable.iter().all(|&output| route.is_direct(output));
        // Where streaming is all that a pass waits for, more than a little help hinders the hardware's own prefetching.
        let furthest = match streams {
            // With masks, `a*b + 1` takes a tenth less time at this distance than at the next.
            true if streams_only_some => 16 * CACHE_LINE,
            true if cost.nanoseconds < 0.5 => 4 * CACHE_LINE,
            true => 4096,
            false => usize::MAX,
        };
        let fed = |(route, code): (Route, _)| {
            let lookahead = pass.band.map_or(route.lookahead().min(furthest), |band| band.lookahead);
            Fed { code, lookahead, streams: 1, route }
        };
        let tile = route.tile();
        Ok(Sweep {
            points,
            cost,
            // A step that overlapped streamed ones would fetch their cache lines back. A large stencil loses a tenth so.
            edges: Edges { align: route.can_align(), overlap: !pass.in_place && !streams },
            is_in_band: pass.band.is_some(),
            streamed: if streams { streamable } else { Vec::new() },
            claims_tiles: cost.nanoseconds * (tile as f64) < Self::LONGEST_TILE && points / tile >= Self::FEWEST_TILES,
            code_bytes: shaped.iter().map(|(_, code)| code.scratch()).fold(code.scratch(), usize::max),
            shaped: shaped.map(fed),
            largest_param: has_short_lanes.then(|| largest_short_param(&kernel.kernel)),
            plain: fed((route, code)),
        })
    }

    /// Its points as work for threads, whose claims should end where tiles or aligned steps do.
    #[inline]
    fn work<'a>(&self, run: SharedPass<'a>) -> Work<'a> {
        let work = Work::new(self.points, self.cost, run.control);
        match &self.shaped {
            _ if work.is_small() => work,
            _ if self.claims_tiles => work.in_grains(self.plain.route.tile(), 0),
            shaped => {
                let Fed { code, route, .. } = shaped.as_ref().unwrap_or(&self.plain);
                work.in_grains(code.step(), route.bulk(run.starts, 0..self.points, self.edges.align).start)
            }
        }
    }

    /// Computes one thread's claims.
    fn run(&self, run: &SharedPass, claims: &mut Claims) -> Result<()> {
        let streams = !self.streamed.is_empty();
        let (_floats, _fence) = (claims.standard_floats(), (streams && !self.is_in_band).then(|| Fence));
        let shaped_bytes = self.shaped.as_ref().map_or(0, |shaped| shaped.route.buffer_bytes());
        let mut memory = Scratch::take(self.plain.route.buffer_bytes() + shaped_bytes + self.code_bytes)?;
        let (plain_buffers, rest) = memory.bytes().split_at_mut(self.plain.route.buffer_bytes());
        let (shaped_buffers, scratch) = rest.split_at_mut(shaped_bytes);
        let mut plain = self.plain.route.walker(run.starts, plain_buffers);
        let takes_params =
            |_: &&Fed| self.largest_param.is_none_or(|most| run.params.iter().all(|&param| param <= most));
        let mut shaped =
            self.shaped.as_ref().filter(takes_params).map(|fed| (fed, fed.route.walker(run.starts, shaped_buffers)));

        let scratch = scratch.as_mut_ptr();
        let walk = |fed: &Fed, walker: &mut Walker, points: Range<usize>, edges: Edges| {
            // SAFETY: the nest is a part of the pass, which vouches for it, and only this thread has claimed these
            // points. The walker gives an array of `padded` points for each of the kernel's inputs and outputs.
            unsafe {
                walker.walk(points, edges, |arrays, batch| {
                    let is_aligned = |&output: &usize| arrays[output].addr().is_multiple_of(CACHE_LINE);
                    let streaming = streams && batch.is_direct && self.streamed.iter().all(is_aligned);
                    let batch =
                        Batch { streaming, lookahead: fed.lookahead, ..run.batch(arrays, batch.padded, scratch) };
                    fed.code.run(&batch).map_err(|stop| stop.into_error(run.faults))
                })
            }
        };
        let mut compute = |mut points: Range<usize>| {
            while let Some((fed, walker)) = shaped.as_mut().filter(|_| !points.is_empty()) {
                let bulk = fed.route.bulk(run.starts, points.clone(), self.edges.align);
                walk(&self.plain, &mut plain, points.start..bulk.start, self.edges)?;
                points.start = bulk.end;
                walk(fed, walker, bulk, Edges::default())?;
            }
            walk(&self.plain, &mut plain, points, self.edges)
        };
        for claim in claims {
            compute(claim.clone())?;
            run.control.advance(claim.len());
        }
        Ok(())
    }
}
