//! One piece's trip: to the device, through its kernels and back.

use std::time::{Duration, Instant};

use super::array::identity;
use super::gpu::Shared;
use super::pieces::Run;
use super::planner::Launch;
use super::profile::Profile;
use super::slot::Slot;
use super::staging::{self, Packing};
use super::{Address, Gpu, LoopSchedule};
use crate::Result;
use crate::data::nest::{Nest, Operand};
use crate::data::{Space, Strided, shape};
use crate::gpu::layout::MOST_BUFFERS;
use crate::monitor::Control;
use crate::run::{Pass, Variant};

/// What the pieces of one pass have in common.
#[derive(Clone, Copy)]
pub(super) struct Route<'a> {
    pub gpu: &'a Gpu,
    pub pass: &'a Pass<'a>,
    pub profile: &'a Profile,
}

/// A piece whose work is queued.
pub(super) struct Flight {
    slot: Slot,
    /// Each host output, after its copy in pinned memory.
    landings: Vec<[Operand; 2]>,
    started: Instant,
}

/// The kernel that folds the partial results of another.
struct Refold(Variant);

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

    /// Queues a piece. If it is `alone` on the device, it may be used to time the schedules of a loop.
    ///
    /// # Safety
    ///
    /// The elements of `piece` are in host memory or on this device, and stay valid while the flight lives.
    pub unsafe fn start(&self, piece: &Nest, run: Option<Run>, alone: bool) -> Result<Flight> {
        let mut flight = Flight { slot: Slot::take(self.device())?, landings: Vec::new(), started: Instant::now() };
        let (inputs, mut nest) = (self.pass.inputs().len(), piece.clone());
        let slot = &mut flight.slot;
        if let Some(monitor) = self.pass.control.monitor.filter(|_| self.profile.cost.has_loop) {
            // SAFETY: the pass borrows the monitor, and a flight ends before its pass does.
            unsafe { slot.watch(monitor)? };
        }
        let mut end = 0;
        let packed_inputs = staging::pack(piece, 0..inputs, &mut end);
        let split = end;
        let packed_outputs = staging::pack(piece, inputs..piece.operands.len(), &mut end);
        let mut downloads = Vec::new();
        if end > 0 {
            let (pinned, mirror) = slot.staging(end)?;
            let (on_device, mirror) = (mirror.at(0), mirror.address);
            let in_pinned = |packing: &Packing| packing.within(piece, (Space::Host, pinned as isize));
            for packing in &packed_inputs {
                // SAFETY: the caller vouches for the operand, and its packing lies within the idle pinned memory.
                unsafe { staging::copy(&piece.operands[packing.operand], &in_pinned(packing), &piece.shape) };
            }
            let landing = |packing: &Packing| [in_pinned(packing), piece.operands[packing.operand].clone()];
            flight.landings = packed_outputs.iter().map(landing).collect();
            if split > 0 {
                // SAFETY: the slot owns both blocks, which hold at least `end` bytes.
                unsafe { slot.queue.upload(pinned, mirror, split)? };
            }
            let download = |out: &Packing| (mirror.plus(out.offset), pinned.wrapping_add(out.offset), out.bytes);
            downloads = packed_outputs.iter().map(download).collect();
            for packing in packed_inputs.iter().chain(&packed_outputs) {
                nest.operands[packing.operand] = packing.within(piece, on_device);
            }
        }
        // SAFETY: every operand is now on the device, in the caller's memory or the slot's.
        unsafe {
            let returns = if is_crowded(piece) { self.pool(slot, piece, &mut nest)? } else { Vec::new() };
            flight.started = match run {
                None => self.map(slot, &nest, alone)?,
                Some(run) => self.fold(slot, nest, run)?,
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
            let Operand { space, origin, dtype, swapped, strides } = operand.clone();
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
    unsafe fn map(&self, slot: &mut Slot, nest: &Nest, alone: bool) -> Result<Instant> {
        let Route { pass, profile, .. } = *self;
        let specs = &self.device().specs;
        let plan = |persistent: bool| match persistent {
            true => Launch::persistent(specs, nest),
            false => Launch::fixed(specs, profile, &pass.nest.shape, nest),
        };
        // SAFETY: each launch is planned for this nest, which the caller vouches for.
        let launch =
            |slot: &mut Slot, persistent| unsafe { slot.launch(pass.variant, pass.params, nest, plan(persistent)) };
        let persistent = match self.gpu.loops {
            _ if !profile.cost.has_loop => false,
            LoopSchedule::Fixed => false,
            LoopSchedule::Persistent => true,
            LoopSchedule::Measured if nest.points() < 2 * specs.threads => false,
            LoopSchedule::Measured => {
                if alone && profile.trial_is_due() && !pass.in_place {
                    // A kernel's first launch may also load or compile it, so each runs twice.
                    let mut time = |persistent: bool| {
                        launch(slot, persistent)?;
                        slot.wait(pass.control)?;
                        launch(slot, persistent)?;
                        let started = Instant::now();
                        slot.wait(pass.control).map(|()| started.elapsed())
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
    unsafe fn fold(&self, slot: &mut Slot, mut nest: Nest, run: Run) -> Result<Instant> {
        let pass = self.pass;
        let kept = nest.shape.len() - pass.reduced_axes;
        let outputs = nest.operands[pass.inputs().len()..].to_vec();
        let (mut refold, mut leaves) = (None, (run.skipped, run.leaves));
        loop {
            let mut partial = None;
            let launch = Launch::fold(&self.device().specs, pass.folds, (&mut nest, kept), leaves, |nest, parts| {
                let shape: shape::Dims<usize> = nest.shape[..kept].iter().copied().chain([parts]).collect();
                let targets = if parts == 1 { outputs.clone() } else { partials(slot, &outputs, &shape)? };
                let (first, rank) = (nest.operands.len() - targets.len(), nest.shape.len());
                for (operand, target) in nest.operands[first..].iter_mut().zip(&targets) {
                    let strides = (0..rank).map(|axis| if axis < kept { target.strides[axis] } else { 0 }).collect();
                    *operand = Operand { strides, ..*target };
                }
                partial = (parts > 1).then_some((shape, targets));
                crate::Result::<()>::Ok(())
            })?;
            let (variant, params) = refold.as_deref().map_or((pass.variant, pass.params), |Refold(again)| (again, &[]));
            // SAFETY: it is planned for this nest, whose operands are the caller's or the slot's.
            unsafe { slot.launch(variant, params, &nest, launch)? };
            let Some((shape, targets)) = partial else { return Ok(Instant::now()) };
            leaves = (0, shape[kept]);
            nest = Nest { shape, operands: targets.iter().chain(&targets).cloned().collect() };
            let make = || Ok(Refold(Variant::new(identity(pass.variant.kernel.outputs()))));
            refold = Some(pass.variant.made(|_| true, make)?);
        }
    }
}

/// A row-major array in scratch memory for each of the outputs.
fn partials(slot: &mut Slot, outputs: &[Operand], shape: &[usize]) -> Result<Vec<Operand>> {
    let bytes = |output: &Operand| (shape.iter().product::<usize>() * output.dtype.size()).next_multiple_of(128);
    let (scratch, mut end) = (slot.scratch(outputs.iter().map(bytes).sum())?, 0);
    let place = |output: &Operand| {
        let (space, origin) = scratch.at(end);
        end += bytes(output);
        Operand::new(&Strided::packed(space, origin, output.dtype, shape), shape.len())
    };
    Ok(outputs.iter().map(place).collect())
}

impl Flight {
    /// Waits for the piece and gives how long it took. Its host outputs are written only if all went well.
    pub fn land(mut self, shape: &[usize], control: Control) -> Result<Duration> {
        self.slot.wait(control)?;
        let time = self.started.elapsed();
        for [pinned, output] in &self.landings {
            // SAFETY: the download has ended, and whoever started the flight vouched for the output.
            unsafe { staging::copy(pinned, output, shape) };
        }
        self.slot.release();
        Ok(time)
    }
}
