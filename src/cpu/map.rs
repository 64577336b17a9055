//! Runs an element-wise pass.

use std::ops::Range;

use smallvec::SmallVec;

use super::body::{Batch, NEVER_CANCELLED};
use super::copy::{index_of, position};
use super::device::{Bodies, Choice, traffic};
use super::parallel::Queue;
use super::scratch::Scratch;
use super::walk::{Route, points_to_line};
use crate::Result;
use crate::data::nest::Operand;
use crate::float_mode::StandardFloats;
use crate::run::{Pass, Split};

/// A pass that moves more bytes than this would only flush the cache with its outputs.
const STREAMING_BYTES: usize = 24 << 20;

pub(super) fn run(pass: &Pass, choice: Choice) -> Result<()> {
    let (shape, points) = (&pass.nest.shape[..], pass.nest.points());
    let by_row = RowWork::find(pass)?;
    let (variant, operands) = match &by_row {
        Some(by_row) => (&by_row.split.body, &by_row.varying[..]),
        None => (pass.variant, &pass.nest.operands[..]),
    };
    let (kernel, bodies) = (&variant.kernel, Bodies::of(variant)?);
    let (body, cost) = bodies.pick(kernel, choice, points);
    let inputs = kernel.inputs().len();
    let route = Route::new(shape, operands, inputs, body.step());
    let align = route.is_direct(operands.len() - 1);
    let streams = points >= 4096 && align && would_stream(pass) && (inputs..operands.len()).all(|at| route.is_direct(at));
    let row = shape[shape.len() - 1];
    let (grain, phase) = match shape {
        [_] if align => (body.step(), points_to_line(&operands[operands.len() - 1], &[0])),
        [_, _, ..] if route.by_rows && cost * (row as f64) < 200_000.0 => (row, 0),
        _ => (body.step(), 0),
    };
    let queue = Queue::new(0..points, cost + traffic(kernel), grain, phase, pass.control);
    let cancelled = pass.control.monitor.map_or(&NEVER_CANCELLED, |monitor| &monitor.cancelled);
    queue.share(&|| {
        let _floats = StandardFloats::enter();
        let memory = Scratch::take(route.bytes + body.scratch());
        let (mut walker, scratch) = (route.walker(memory.start()), memory.start().wrapping_add(route.bytes));
        // SAFETY: the pass vouches for its operands, and each point is claimed by one thread. The
        // walker gives an array of `padded` elements for each of the kernel's inputs and outputs.
        let mut compute = |points: Range<usize>, params: &[u64]| unsafe {
            walker.walk(points, align, |arrays, stretch| {
                let streaming = streams && stretch.in_place && arrays[inputs..].iter().all(|array| array.addr() % 64 == 0);
                body.run(&Batch { arrays, params, points: stretch.padded, scratch, streaming, cancelled });
            });
        };
        while let Some(claim) = queue.claim() {
            match &by_row {
                None => compute(claim.clone(), pass.params),
                Some(by_row) => {
                    for start in (claim.start / row * row..claim.end).step_by(row) {
                        compute(start.max(claim.start)..claim.end.min(start + row), &by_row.params(pass, start));
                    }
                }
            }
            pass.control.advance(claim.len());
        }
        #[cfg(target_arch = "x86_64")]
        if streams {
            // SAFETY: every x86-64 CPU has it. It orders the streaming stores before the thread's next ones.
            unsafe { std::arch::x86_64::_mm_sfence() };
        }
    })
}

/// Whether the pass is larger than the cache, and its outputs are not in it already as inputs.
fn would_stream(pass: &Pass) -> bool {
    let bytes = |operand: &Operand| {
        let moving = std::iter::zip(&pass.nest.shape, &operand.strides).filter(|&(_, &stride)| stride != 0);
        moving.map(|(extent, _)| extent).product::<usize>() * operand.dtype.size()
    };
    let in_place = pass.inputs().iter().any(|input| input.origin == pass.outputs()[0].origin);
    !in_place && pass.nest.operands.iter().map(bytes).fold(0, usize::saturating_add) > STREAMING_BYTES
}

/// A pass split into the work that is the same along each row, and the rest.
struct RowWork {
    split: std::sync::Arc<Split>,
    uniform: Vec<Operand>,
    varying: Vec<Operand>,
}

impl RowWork {
    /// One point costs the plain evaluator about as much as this many cost the JIT.
    const LONG_ROW: usize = 512;

    fn find(pass: &Pass) -> Result<Option<RowWork>> {
        let last = pass.nest.shape.len() - 1;
        let is_uniform = |operand: &Operand| operand.strides[last] == 0;
        if pass.nest.shape[last] < Self::LONG_ROW || !pass.inputs().iter().any(is_uniform) {
            return Ok(None);
        }
        let split = pass.variant.split(&pass.inputs().iter().map(is_uniform).collect::<Vec<_>>())?;
        let (uniform, mut varying): (Vec<_>, Vec<_>) = pass.inputs().iter().cloned().partition(is_uniform);
        varying.extend_from_slice(pass.outputs());
        Ok(Some(RowWork { split, uniform, varying }))
    }

    /// The body's parameters for the row that starts at this point.
    fn params(&self, pass: &Pass, start: usize) -> SmallVec<[u64; 8]> {
        let index = index_of(&pass.nest.shape, start);
        // SAFETY: the index is that of a point of the pass, whose operands are on the host or counters.
        let read = |operand: &Operand| unsafe { operand.lane_bits(position(operand, &index)) };
        self.split.hoisted.params(&self.uniform.iter().map(read).collect::<SmallVec<[_; 4]>>(), pass.params)
    }
}
