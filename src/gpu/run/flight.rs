//! One piece's trip: to the device, through its kernels and back.

use std::time::{Duration, Instant};

use super::gpu::Shared;
use super::pieces::Run;
use super::planner::{Parts, Planner, reordering};
use super::profile::{Cost, Profile};
use super::slot::{STATUS_BYTES, Slot};
use super::staging::{self, Packing};
use super::task::{GpuKernel as Variant, Task as Pass};
use super::{Address, Gpu, LoopSchedule};
use crate::Result;
use crate::array::nest::{Nest, Operand};
use crate::array::{Space, Strided, shape};
use crate::gpu::layout::MOST_BUFFERS;

/// Host outputs of up to this many bytes are written across the link by the kernel, which is sooner than by a copy.
const MOST_MAPPED: usize = 4096;

/// What the pieces of one pass have in common.
#[derive(Clone, Copy)]
pub(super) struct Route<'a> {
    pub gpu: &'a Gpu,
    pub pass: &'a Pass<'a>,
    pub profile: &'a Profile,
    /// Whether threads take batches of points.
    pub batches: bool,
}

/// A piece whose work is queued.
pub(super) struct Flight {
    slot: Slot,
    /// The host outputs, and the pinned memory that they arrive in.
    landings: Vec<Packing>,
    pinned: *mut u8,
    started: Instant,
}

/// Whether the operands lie in more buffers than a kernel takes, with staging and scratch memory.
pub(super) fn is_crowded(nest: &Nest) -> bool {
    if nest.operands.len() <= MOST_BUFFERS {
        return false;
    }
    let buffers: foldhash::HashSet<usize> = nest.operands.iter().filter_map(address).map(|at| at.buffer).collect();
    buffers.len() + 2 > MOST_BUFFERS
}

fn address(operand: &Operand) -> Option<Address> {
    let Space::Device { buffer, .. } = operand.space else { return None };
    Some(Address { buffer, offset: operand.origin })
}

impl Route<'_> {
    fn device(&self) -> &'static Shared {
        self.gpu.shared
    }

    fn planner(&self) -> Planner<'_> {
        let (specs, whole) = (&self.device().specs, &self.pass.nest.shape);
        Planner { specs, cost: self.profile.cost, whole, batches: self.batches }
    }

    /// Runs a whole element-wise pass as one launch of single points.
    ///
    /// # Safety
    ///
    /// Its elements are on this device, in few enough buffers.
    pub unsafe fn run_at_once(&self) -> Result<()> {
        let (Pass { variant, params, nest, .. }, mut slot) = (self.pass, Slot::take(self.device())?);
        // SAFETY: it is planned for this nest, which the caller vouches for.
        unsafe { slot.launch(variant, params, nest, self.planner().fixed(nest), true)? };
        slot.finish(self.pass)?;
        slot.release();
        Ok(())
    }

    /// Queues a piece. If it is `alone` on the device, it may be used to time the schedules of a loop.
    ///
    /// # Safety
    ///
    /// The elements of `piece` are in host memory or on this device, and stay valid while the flight lives.
    pub unsafe fn start(&self, piece: &Nest, run: Option<Run>, alone: bool) -> Result<Flight> {
        let (slot, pinned) = (Slot::take(self.device())?, std::ptr::null_mut());
        let mut flight = Flight { slot, landings: Vec::new(), pinned, started: Instant::now() };
        let (inputs, mut nest) = (self.pass.inputs().len(), piece.clone());
        let slot = &mut flight.slot;
        if let Some(monitor) = self.pass.control.monitor.filter(|_| self.profile.cost.has_loop) {
            // SAFETY: the pass borrows the monitor, and a flight ends before its pass does.
            unsafe { slot.watch(monitor)? };
        }
        let mut end = STATUS_BYTES;
        let packed_inputs = staging::pack(piece, 0..inputs, &mut end);
        let split = end;
        let packed_outputs = staging::pack(piece, inputs..piece.operands.len(), &mut end);
        let mut downloads = Vec::new();
        if end > STATUS_BYTES {
            let (pinned, mirror) = slot.staging(end)?;
            let (on_device, mirror) = (mirror.at(0), mirror.address);
            for packing in &packed_inputs {
                // SAFETY: the caller vouches for the operand, and its packing lies within the idle pinned memory.
                unsafe { packing.fill(pinned) };
                nest.operands[packing.operand] = packing.within(on_device);
            }
            if split > STATUS_BYTES {
                // SAFETY: the slot owns both blocks, which hold at least `end` bytes.
                unsafe {
                    slot.queue.upload(pinned.add(STATUS_BYTES), mirror.plus(STATUS_BYTES), split - STATUS_BYTES)?
                };
            }
            let mapped = slot.queue.mapped().filter(|_| end - split <= MOST_MAPPED);
            for out in &packed_outputs {
                nest.operands[out.operand] = out.within(mapped.map_or(on_device, |at| self.device().place(at)));
                if mapped.is_none() {
                    downloads.push((mirror.plus(out.offset), pinned.wrapping_add(out.offset), out.bytes));
                }
            }
            (flight.landings, flight.pinned) = (packed_outputs, pinned);
        }
        // SAFETY: every operand is now on the device, in the caller's memory or the slot's.
        unsafe {
            let returns = if is_crowded(piece) { self.pool(slot, piece, &mut nest)? } else { Vec::new() };
            let awaited = alone && returns.is_empty() && downloads.is_empty();
            flight.started = match run {
                None => self.map(slot, nest, alone, awaited)?,
                Some(run) => self.fold(slot, nest, run, awaited)?,
            };
            returns.into_iter().try_for_each(|(from, to, bytes)| slot.queue.copy(from, to, bytes))?;
            downloads.into_iter().try_for_each(|(from, to, bytes)| slot.queue.download(from, to, bytes))?;
        }
        slot.queue.flush()?;
        Ok(flight)
    }

    /// Moves the resident operands into one buffer, and gives the copies that put the outputs back.
    unsafe fn pool(&self, slot: &mut Slot, piece: &Nest, nest: &mut Nest) -> Result<Vec<(Address, Address, usize)>> {
        let (mut blocks, mut end) = (Vec::new(), 0);
        for (index, operand) in piece.operands.iter().enumerate() {
            let Some(Address { buffer, .. }) = address(operand) else { continue };
            let Operand { space, origin, dtype, swapped, strides, .. } = operand.clone();
            let extent = Strided { space, origin, dtype, swapped, strides, shape: piece.shape.clone() }.extent();
            let bytes = (extent.end - extent.start) as usize;
            blocks.push((index, Address { buffer, offset: extent.start as isize }, end, bytes));
            end += bytes.next_multiple_of(128);
        }
        let pool = slot.scratch(end)?;
        let (space, pool) = (pool.at(0).0, pool.address);
        let mut returns = Vec::new();
        for (index, home, offset, bytes) in blocks {
            // SAFETY: an operand's extent lies in its buffer, and the pool has room for it here.
            unsafe { slot.queue.copy(home, pool.plus(offset), bytes)? };
            let operand = &mut nest.operands[index];
            (operand.space, operand.origin) = (space, pool.plus(offset).offset + (operand.origin - home.offset));
            returns.extend((index >= self.pass.inputs().len()).then_some((pool.plus(offset), home, bytes)));
        }
        Ok(returns)
    }

    /// Queues an element-wise kernel, and gives the time when it did.
    unsafe fn map(&self, slot: &mut Slot, mut nest: Nest, alone: bool, awaited: bool) -> Result<Instant> {
        let Route { pass, profile, .. } = *self;
        let (mut planner, mut whole) = (self.planner(), pass.nest.shape.clone());
        if let Some(order) = nest.operands.last().filter(|_| self.batches).and_then(|out| reordering(&nest, out)) {
            nest.permute(&order);
            whole = order.iter().map(|&axis| whole[axis]).collect();
        }
        planner.whole = &whole;
        let specs = planner.specs;
        let launch = |slot: &mut Slot, persistent: bool| {
            let launch = if persistent { planner.persistent(&nest) } else { planner.fixed(&nest) };
            // SAFETY: it is planned for this nest, which the caller vouches for.
            unsafe { slot.launch(pass.variant, pass.params, &nest, launch, awaited) }
        };
        let persistent = match self.gpu.loops {
            _ if !profile.cost.has_loop => false,
            LoopSchedule::Fixed => false,
            LoopSchedule::Persistent => true,
            LoopSchedule::Measured if nest.points() < 2 * specs.threads => false,
            LoopSchedule::Measured => {
                if alone && profile.trial_is_due(specs) && !pass.in_place {
                    // A kernel's first launch may also load or compile it, so each runs twice.
                    let mut time = |persistent: bool| {
                        launch(slot, persistent)?;
                        slot.finish(pass)?;
                        launch(slot, persistent)?;
                        let started = Instant::now();
                        slot.finish(pass).map(|()| started.elapsed())
                    };
                    profile.record_trial(time(false)?, time(true)?);
                }
                profile.prefers_persistent()
            }
        };
        launch(slot, persistent)?;
        Ok(Instant::now())
    }

    /// Queues the launches that fold a run of each row to one value, and gives the time of the last.
    unsafe fn fold(&self, slot: &mut Slot, mut nest: Nest, run: Run, awaited: bool) -> Result<Instant> {
        let pass = self.pass;
        let kept = nest.shape.len() - pass.reduced_axes;
        let outputs = nest.operands[pass.inputs().len()..].to_vec();
        let (mut refold, mut leaves) = (None, (run.skipped, run.leaves));
        loop {
            let mut partial = None;
            let (mut planner, whole) = (self.planner(), nest.shape.clone());
            if refold.is_some() {
                planner = Planner { cost: Cost::default(), whole: &whole, ..planner };
            }
            let launch = planner.fold(pass.reductions, (&mut nest, kept), leaves, |nest, parts| {
                let shape: shape::Dims<usize> = nest.shape[..kept].iter().copied().chain([parts.count]).collect();
                let targets = if parts.count == 1 { outputs.clone() } else { partials(slot, &outputs, &shape, parts)? };
                let (first, rank) = (nest.operands.len() - targets.len(), nest.shape.len());
                for (operand, target) in nest.operands[first..].iter_mut().zip(&targets) {
                    let strides = (0..rank).map(|axis| if axis < kept { target.strides[axis] } else { 0 }).collect();
                    *operand = Operand { strides, ..*target };
                }
                partial = (parts.count > 1).then_some((shape, targets));
                crate::Result::<()>::Ok(())
            })?;
            let (variant, params) = refold.map_or((pass.variant, pass.params), |again: &Variant| (again, &[]));
            // SAFETY: it is planned for this nest, whose operands are the caller's or the slot's.
            unsafe { slot.launch(variant, params, &nest, launch, awaited && partial.is_none())? };
            let Some((shape, targets)) = partial else { return Ok(Instant::now()) };
            if refold.is_none() && self.profile.cost.can_raise {
                // The partial results of a launch that raised must not reach the outputs.
                slot.finish(pass)?;
            }
            leaves = (0, shape[kept]);
            nest = Nest { shape, operands: targets.iter().chain(&targets).cloned().collect() };
            refold = Some(pass.variant.for_partial_results());
        }
    }
}

/// An array in scratch memory for each of the outputs, whose last axis runs over the parts.
fn partials(slot: &mut Slot, outputs: &[Operand], shape: &[usize], parts: Parts) -> Result<Vec<Operand>> {
    let bytes = |output: &Operand| (shape.iter().product::<usize>() * output.dtype.size()).next_multiple_of(128);
    let (scratch, mut end) = (slot.scratch(outputs.iter().map(bytes).sum())?, 0);
    let place = |output: &Operand| {
        let (space, origin) = scratch.at(end);
        end += bytes(output);
        let (mut stored, turn) = (shape::Dims::from(shape), usize::from(parts.by_rows));
        stored.rotate_right(turn);
        let mut array = Operand::new(&Strided::packed(space, origin, output.dtype, &stored), shape.len());
        array.strides.rotate_left(turn);
        array
    };
    Ok(outputs.iter().map(place).collect())
}

impl Flight {
    /// Waits for the piece and gives how long it took. Its host outputs are written only if all went well.
    pub fn land(mut self, pass: &Pass) -> Result<Duration> {
        self.slot.finish(pass)?;
        let time = self.started.elapsed();
        for output in &self.landings {
            // SAFETY: the download has ended, and whoever started the flight vouched for the output.
            unsafe { output.drain(self.pinned) };
        }
        self.slot.release();
        Ok(time)
    }
}
