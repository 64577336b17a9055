//! Runs an element-wise pass.

use std::ops::Range;

use super::body::{Batch, Body, Layout, cancel_flag};
use super::device::Choice;
use super::hoist::RowWork;
use crate::Result;
use crate::cpu::parallel::Work;
use crate::cpu::scratch::Scratch;
use crate::cpu::stream::{self, Fence};
use crate::cpu::walk::{Access, Edges, Route, Walker, points_to_line};
use crate::float_mode::StandardFloats;
use crate::run::Pass;

pub(super) fn run(pass: &Pass, choice: Choice) -> Result<()> {
    let (shape, points) = (&pass.nest.shape[..], pass.nest.points());
    let by_row = RowWork::find(pass)?;
    let (variant, operands) = match &by_row {
        Some(by_row) => (&by_row.split.body, &by_row.varying[..]),
        None => (pass.variant, &pass.nest.operands[..]),
    };
    let ((body, cost), inputs) = (choice.pick(variant, points), variant.kernel.inputs().len());
    let route = Route::new(shape, operands, inputs, body.step(), &[]);
    let accesses = || operands[..inputs].iter().map(|operand| Access::of(operand, shape));
    let layout = || Layout { inputs: accesses().collect(), groups: None };
    let shaped = choice.shaped(variant, points, || accesses().any(|access| access != Access::Packed).then(layout));
    let shaped = (shaped.as_ref())
        .map(|(body, layout)| (&**body, Route::new(shape, operands, inputs, body.step(), &layout.inputs)));

    let route = if shaped.is_some() { route.without_panels() } else { route };
    let align = route.is_direct(operands.len() - 1);
    let streams = points >= 4096 && !pass.in_place && stream::pays(pass.nest.bytes());
    let streams = streams && (inputs..operands.len()).all(|at| route.is_direct(at));
    let row = shape[shape.len() - 1];
    let (grain, phase) = match (shape, &shaped) {
        _ if cost.nanoseconds * (route.tile as f64) < 200_000.0 && points / route.tile >= 32 => (route.tile, 0),
        (_, Some((body, route))) => (body.step(), route.bulk(0..points, align).start),
        ([_], None) if align => (body.step(), points_to_line(&operands[operands.len() - 1], &[0])),
        _ => (body.step(), 0),
    };
    let scratch_bytes = shaped.iter().fold(body.scratch(), |bytes, (body, _)| bytes.max(body.scratch()));
    let buffer_bytes = route.bytes + shaped.as_ref().map_or(0, |(_, route)| route.bytes);
    // Where streaming is all that a pass waits for, more than a little help hinders the hardware's own prefetching.
    let furthest = match streams {
        true if cost.nanoseconds < 0.5 => 256,
        true => 4096,
        false => usize::MAX,
    };
    let cancelled = cancel_flag(pass.control);
    Work::new(points, cost, pass.control).in_grains(grain, phase).share(&|claims| {
        let (_floats, _fence) = (StandardFloats::enter(), streams.then_some(Fence));
        let memory = Scratch::take(buffer_bytes + scratch_bytes);
        let (mut walker, scratch) = (route.walker(memory.start()), memory.start().wrapping_add(buffer_bytes));
        let mut shaped =
            shaped.as_ref().map(|(body, own)| (*body, own.walker(memory.start().wrapping_add(route.bytes))));
        let walk = |body: &dyn Body, walker: &mut Walker, points: Range<usize>, edges: Edges, params: &[u64]| {
            let lookahead = walker.route.lookahead().min(furthest);
            // SAFETY: the pass vouches for its operands, and each point is claimed by one thread. The
            // walker gives an array of `padded` points for each of the kernel's inputs and outputs.
            unsafe {
                walker.walk(points, edges, |arrays, stretch| {
                    let streaming =
                        streams && stretch.in_place && arrays[inputs..].iter().all(|array| array.addr() % 64 == 0);
                    body.run(&Batch {
                        arrays,
                        params,
                        points: stretch.padded,
                        scratch,
                        streaming,
                        lookahead,
                        cancelled,
                        raised: pass.flag,
                    });
                });
            }
        };
        let mut compute = |mut points: Range<usize>, params: &[u64]| {
            let edges = Edges { align, overlap: !pass.in_place };
            while let Some((shaped_body, shaped_walker)) = shaped.as_mut().filter(|_| !points.is_empty()) {
                let bulk = shaped_walker.route.bulk(points.clone(), align);
                walk(body, &mut walker, points.start..bulk.start, edges, params);
                points.start = bulk.end;
                walk(*shaped_body, shaped_walker, bulk, Edges::default(), params);
            }
            walk(body, &mut walker, points, edges, params);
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
    })
}
