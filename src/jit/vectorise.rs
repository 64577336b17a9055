//! Chooses how many points one step of the compiled loop computes, and how many of those side by side.

use pointfuse_dyn::ir::{Inst, Kernel, Op, Ty};

use super::inst::VectorUnit;
use super::select::ShortLanes;
use crate::array::CACHE_LINE;
use crate::batch::{BatchLayout, CpuOptions, LONGEST_STEP, Scanning};

/// The masks that a loop keeps beside its numbers: which lanes still run, and the two comparisons that decide that.
const MASKS_IN_A_LOOP: usize = 3;

// The lengths of kernels, in instructions.
/// From here on a kernel has chains that are too long for the processor to overlap one step with the next.
const SHORTEST_CHAINED: usize = 64;
/// Beyond this, the code for many vectors would outgrow the processor's cache of decoded instructions.
const LONGEST_CACHED: usize = 2000;
/// Beyond this, phases cost time to compile and save none.
const LONGEST_CUT: usize = 5000;
/// Beyond this, code is held up by being fetched and not by latency, so nothing is interleaved.
const LONGEST_INTERLEAVED: usize = 50_000;

/// How a kernel's points are spread over vectors.
#[derive(Clone, Copy, Debug)]
pub struct Vectorised {
    pub unit: VectorUnit,
    /// The bits of a narrow lane: 32, or 8 in code with short lanes. A wide lane has twice as many.
    pub narrow_bits: usize,
    /// The points of one round of the compiled loop.
    pub step: usize,
    /// The kernel is written out once for each so many of them. It is more than a step only at a single point.
    pub interleaved: usize,
    /// Whether allocation may cut a step into phases.
    pub may_cut: bool,
}

impl Vectorised {
    /// Whether a step is a single point, whose values are then the same in every lane.
    pub fn is_one_point(self) -> bool {
        self.step == 1
    }
}

pub fn vectorise(kernel: &Kernel, layout: &BatchLayout, unit: VectorUnit, options: CpuOptions) -> Vectorised {
    if ShortLanes::of(kernel, layout).is_some() {
        let most = (2 * unit.bytes()).max(CACHE_LINE);
        // Groups give one vector of results a step.
        let step = if layout.groups.is_some() { layout.unit(unit.bits / 32) } else { most };
        return Vectorised { unit, narrow_bits: 8, step, interleaved: step.min(most), may_cut: false };
    }
    let has_plain_steps = options == CpuOptions::Arrays && layout.scanning.is_none() && layout.longest_step.is_none();
    let may_cut = unit.timing.is_some() && has_plain_steps && kernel.insts().len() <= LONGEST_CUT;
    let shape = |step, interleaved| Vectorised { unit, narrow_bits: 32, step, interleaved, may_cut };
    let (least, best) = interleaving(kernel, unit, options, may_cut);
    let shortest = layout.unit(least);
    if options == CpuOptions::OnePoint {
        return shape(1, least);
    }
    if let Some(Scanning { most_series, rows, .. }) = layout.scanning {
        // A step waits for the one before it, so only more series fill the pipes.
        let interleaved = (2 * best).min(most_series).min(LONGEST_STEP).max(least) / least * least;
        // A round of rows fills whole vectors, and whole cache lines with wide numbers.
        let steps = if rows == 0 { 1 } else { least.max(8) };
        return shape(if most_series == 1 { 1 } else { steps * interleaved }, interleaved);
    }
    if layout.groups.as_ref().is_some_and(|groups| groups.row.is_some()) {
        // The last part overlaps the one before it, so smaller parts waste less.
        return shape(shortest, least * (shortest / least / 8).clamp(1, best / least));
    }
    if let Some(longest) = layout.longest_step {
        let step = (1 << best.ilog2()).min(longest).max(least);
        return shape(step, step);
    }
    let step = shortest * (best / shortest).max(1);
    let candidates = (1..=(3 * best / 2).min(LONGEST_STEP) / least).map(|vectors| vectors * least);
    shape(step, candidates.rev().find(|&part| step.is_multiple_of(part)).unwrap_or(least))
}

/// The fewest points that fill the kernel's vectors, and the best number to interleave.
fn interleaving(kernel: &Kernel, unit: VectorUnit, options: CpuOptions, may_cut: bool) -> (usize, usize) {
    let numbers = || kernel.insts().iter().filter(|inst| inst.ty.is_int() || inst.ty.is_float());
    let narrow_arrays = kernel.inputs().iter().chain(kernel.outputs()).any(|&dtype| !Ty::of(dtype).is_wide());
    let gathers_truth = |inst: &Inst| matches!(inst.op, Op::Gather { .. }) && inst.ty == Ty::Bool;
    let has_narrow =
        narrow_arrays || numbers().any(|inst| !inst.ty.is_wide()) || kernel.insts().iter().any(gathers_truth);
    let least = unit.bits / if has_narrow { 32 } else { 64 };
    let length = kernel.insts().len();
    if options != CpuOptions::Arrays || length > LONGEST_INTERLEAVED {
        return (least, least);
    }
    let registers = unit.vector_registers;
    let pressure = pressure(kernel, has_narrow).max(1);
    let mostly_wide = has_narrow && 2 * numbers().filter(|inst| inst.ty.is_wide()).count() > numbers().count();
    let (has_loop, is_cached) = (kernel.has_loop(), length <= LONGEST_CACHED);
    if is_cached && !mostly_wide && !has_loop {
        // With phases, what waits for long is in the frame anyway. Integers have too little latency to gain by that.
        if may_cut && 2 * numbers().filter(|inst| inst.ty.is_float()).count() > numbers().count() {
            return (least, least * (2 * registers / pressure).clamp(2, 4));
        }
        // Without them, long chains with little beside them wait on latency. Where constants must be in registers too,
        // fewer vectors fit.
        if !may_cut && length >= SHORTEST_CHAINED && 4 * pressure < registers {
            return (least, least * if has_narrow && unit.reads_memory { 8 } else { 6 });
        }
    }
    let vectors = match has_loop && !unit.reads_memory {
        // Each round would load again what has no register.
        true => registers / (pressure + MASKS_IN_A_LOOP),
        // Spills cost less than idle pipes, so the registers may be overbooked.
        false => (3 * registers / 2) / pressure,
    };
    let most = if mostly_wide || !is_cached { 2 } else { 4 };
    (least, least * vectors.clamp(if has_narrow { 1 } else { 2 }, most))
}

/// The mean number of vector registers that the fewest points need.
fn pressure(kernel: &Kernel, has_narrow: bool) -> usize {
    let mut last_use: Vec<u32> = (0..kernel.insts().len() as u32).collect();
    for (at, inst) in kernel.insts().iter().enumerate() {
        inst.operands().iter().for_each(|arg| last_use[arg.index()] = at as u32);
    }
    let span = |(at, inst): (usize, &Inst)| match (inst.op, inst.ty) {
        (Op::Const(_) | Op::Param(_), _) | (_, Ty::Bool | Ty::Unit) => 0,
        (_, ty) => (last_use[at] as usize - at) << usize::from(has_narrow && ty.is_wide()),
    };
    kernel.insts().iter().enumerate().map(span).sum::<usize>().div_ceil(last_use.len().max(1))
}
