//! Runs an element-wise pass.

use std::ops::Range;

use super::body::{Batch, NEVER_CANCELLED};
use super::device::Choice;
use super::hoist::RowWork;
use crate::Result;
use crate::cpu::parallel::Work;
use crate::cpu::scratch::Scratch;
use crate::cpu::walk::{Edges, Route, points_to_line};
use crate::data::nest::Nest;
use crate::float_mode::StandardFloats;
use crate::run::Pass;

/// A pass that moves more bytes than this would only flush the cache with its outputs.
const STREAMING_BYTES: usize = 24 << 20;

pub(super) fn run(pass: &Pass, choice: Choice) -> Result<()> {
    let (shape, points) = (&pass.nest.shape[..], pass.nest.points());
    let by_row = RowWork::find(pass)?;
    let (variant, operands) = match &by_row {
        Some(by_row) => (&by_row.split.body, &by_row.varying[..]),
        None => (pass.variant, &pass.nest.operands[..]),
    };
    let ((body, cost), inputs) = (choice.pick(variant, points), variant.kernel.inputs().len());
    let route = Route::new(shape, operands, inputs, body.step());
    let align = route.is_direct(operands.len() - 1);
    let streams = points >= 4096 && !pass.in_place && footprint(&pass.nest) > STREAMING_BYTES;
    let streams = streams && (inputs..operands.len()).all(|at| route.is_direct(at));
    let edges = Edges { align, overlap: !pass.in_place };
    // Beside streaming stores, the hardware's own prefetching is hindered by more than a little help.
    let lookahead = if streams { route.lookahead().min(512) } else { route.lookahead() };
    let row = shape[shape.len() - 1];
    let (grain, phase) = match shape {
        [_] if align => (body.step(), points_to_line(&operands[operands.len() - 1], &[0])),
        [_, _, ..] if route.by_rows && cost.nanoseconds * (row as f64) < 200_000.0 && points / row >= 64 => (row, 0),
        _ => (body.step(), 0),
    };
    let cancelled = pass.control.monitor.map_or(&NEVER_CANCELLED, |monitor| &monitor.cancelled);
    Work::new(points, cost, pass.control).in_grains(grain, phase).share(&|claims| {
        let _floats = StandardFloats::enter();
        let memory = Scratch::take(route.bytes + body.scratch());
        let (mut walker, scratch) = (route.walker(memory.start()), memory.start().wrapping_add(route.bytes));
        // SAFETY: the pass vouches for its operands, and each point is claimed by one thread. The
        // walker gives an array of `padded` elements for each of the kernel's inputs and outputs.
        let mut compute = |points: Range<usize>, params: &[u64]| unsafe {
            walker.walk(points, edges, |arrays, stretch| {
                let streaming =
                    streams && stretch.in_place && arrays[inputs..].iter().all(|array| array.addr() % 64 == 0);
                body.run(&Batch { arrays, params, points: stretch.padded, scratch, streaming, lookahead, cancelled });
            });
        };
        for claim in claims {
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

/// The bytes of all the operands' elements.
fn footprint(nest: &Nest) -> usize {
    nest.operands.iter().map(|operand| operand.bytes(&nest.shape)).fold(0, usize::saturating_add)
}
