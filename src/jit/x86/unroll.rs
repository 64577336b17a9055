//! Chooses how many vectors of points one step of the loop interleaves.

use pointfuse_dyn::ir::{Kernel, Op, Ty};

use super::Width;
use crate::batch::CpuOptions;
use crate::batch::{BatchLayout, LONGEST_STEP};

/// One round of the compiled loop.
#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub points: usize,
    /// The kernel is written out once for each so many of them.
    pub interleaved: usize,
}

pub(super) fn step(kernel: &Kernel, layout: &BatchLayout, width: Width, options: &CpuOptions) -> Step {
    let (least, best) = interleaving(kernel, width, options);
    if *options == CpuOptions::OnePoint {
        return Step { points: 1, interleaved: least };
    }
    let unit = layout.unit(least);
    if layout.groups.as_ref().is_some_and(|groups| groups.row.is_some()) {
        // The last part overlaps the one before it, so smaller parts waste less.
        return Step { points: unit, interleaved: least * (unit / least / 8).clamp(1, best / least) };
    }
    let points = unit * (best / unit).max(1);
    let interleaved = (1..=(3 * best / 2).min(LONGEST_STEP) / least)
        .rev()
        .map(|vectors| vectors * least)
        .find(|&part| points.is_multiple_of(part));
    Step { points, interleaved: interleaved.unwrap_or(least) }
}

/// The fewest points that fill the kernel's vectors, and the best number to interleave.
fn interleaving(kernel: &Kernel, width: Width, options: &CpuOptions) -> (usize, usize) {
    let numbers = || kernel.insts().iter().filter(|inst| inst.ty.is_int() || inst.ty.is_float());
    let narrow_arrays = kernel.inputs().iter().chain(kernel.outputs()).any(|&dtype| !Ty::of(dtype).is_wide());
    let has_narrow = narrow_arrays || numbers().any(|inst| !inst.ty.is_wide());
    let least = width.bytes() / if has_narrow { 4 } else { 8 };
    // Code that outgrows the caches is held up by fetching it, not by latency.
    if *options != CpuOptions::Arrays || kernel.insts().len() > 50_000 {
        return (least, least);
    }
    // Spills cost less than idle pipes, so the registers may be overbooked.
    let registers = 16 << width as usize;
    let pressure = pressure(kernel, has_narrow).max(1);
    let vectors = (3 * registers / 2) / pressure;
    let mostly_wide = has_narrow && 2 * numbers().filter(|inst| inst.ty.is_wide()).count() > numbers().count();
    // Long chains with little beside them wait on latency however much the CPU reorders.
    if (64..=2000).contains(&kernel.insts().len()) && 4 * pressure < registers && !mostly_wide && !kernel.has_loop() {
        return (least, least * if has_narrow { 8 } else { 6 });
    }
    let most = if mostly_wide || kernel.insts().len() > 2000 { 2 } else { 4 };
    (least, least * vectors.clamp(if has_narrow { 1 } else { 2 }, most))
}

/// The mean number of vector registers that the fewest points need.
fn pressure(kernel: &Kernel, has_narrow: bool) -> usize {
    let mut last_use: Vec<u32> = (0..kernel.insts().len() as u32).collect();
    for (at, inst) in kernel.insts().iter().enumerate() {
        inst.operands().iter().for_each(|arg| last_use[arg.index()] = at as u32);
    }
    let span = |(at, inst): (usize, &pointfuse_dyn::ir::Inst)| match (inst.op, inst.ty) {
        (Op::Const(_) | Op::Param(_), _) | (_, Ty::Bool | Ty::Unit) => 0,
        (_, ty) => (last_use[at] as usize - at) << usize::from(has_narrow && ty.is_wide()),
    };
    kernel.insts().iter().enumerate().map(span).sum::<usize>().div_ceil(last_use.len().max(1))
}
