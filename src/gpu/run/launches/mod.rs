//! Queues all the work of one piece: its host inputs' way to the device, its launches, and its host outputs' way back.

mod crowd;
mod fold;
mod map;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

pub(super) use self::crowd::is_crowded;
use super::kernel::Loaded;
use super::pieces::{GpuPass, Piece, Precaution};
use super::planner::{LaunchPlan, Planner};
use super::profile::floor_power;
use super::queue::{Direction, Queue, STATUS_BYTES, Status};
use super::staging::{self, Packing};
use super::tree::Partials;
use super::{Address, GpuKernel, Grid};
use crate::Result;
use crate::array::nest::{Nest, Operand};
use crate::gpu::code::layout::{OwnBuffer, Word, own_buffers};

/// Host outputs of up to this many bytes are written across the link by the kernel, which is sooner than by a copy.
const MOST_MAPPED: usize = 4096;

/// A piece whose work is queued.
pub(super) struct QueuedPiece<'a> {
    /// It comes first, so that it has waited before anything else is dropped.
    queue: Queue,
    piece: Piece<'a>,
    /// The operands of the next launch. Each is one of the piece's, or lies in memory that the queue keeps.
    nest: Nest,
    /// The host outputs, with their places in staging memory.
    outputs: Vec<Packing>,
    /// What stands for the outputs if the piece folds only a part of its rows.
    partials: Option<Partials>,
    /// What bounds the next launch.
    limit: Limit,
    /// When its last kernel was queued.
    started: Instant,
}

/// What else the device is given while it works on a piece.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Company {
    /// Nothing: the host waits for it next. So it may be used to time the schedules of a loop.
    Alone,
    /// Other pieces of its pass, or the next pass.
    Followed,
}

/// A launch of compiled code, on the piece's present operands.
struct Ready {
    loaded: Arc<Loaded>,
    plan: LaunchPlan,
    buffers: SmallVec<[usize; 8]>,
    groups: usize,
}

/// What a launch is told in order to keep it short. See [`Word`].
#[derive(Clone, Copy, Default)]
struct Limit {
    guarded: bool,
    fuel: f64,
    resumes: bool,
    saved: Address,
}

impl<'a> QueuedPiece<'a> {
    /// Adds a piece to a queue.
    pub fn start(piece: Piece<'a>, queue: Queue, company: Company) -> Result<Self> {
        let (pass, nest) = (piece.pass(), piece.nest().clone());
        let is_part = piece.subtree().is_some_and(|subtree| subtree.leaves < pass.layout.terms());
        let partials = is_part.then(|| Partials::new(&piece));
        let mut own = QueuedPiece {
            queue,
            piece,
            nest,
            outputs: Vec::new(),
            partials,
            limit: Limit::default(),
            started: Instant::now(),
        };
        if let Some(partials) = &mut own.partials {
            own.nest.operands.truncate(pass.layout.inputs);
            own.nest.operands.extend(partials.arrays().map(|array| Operand::new(&array, array.shape.len())));
        }
        let is_crowded = is_crowded(&own.nest);
        let pooled = if is_crowded { own.pool_resident()? } else { Vec::new() };
        let download = own.stage()?;
        let awaited = company == Company::Alone && !is_crowded && download.is_empty();
        match (pass.kernel.chained_operations, own.piece.subtree()) {
            (Some(operations), _) => own.whole_rows(operations, awaited)?,
            _ if !pass.layout.tallies.is_empty() => own.tally(awaited)?,
            _ if pass.layout.states > 0 => own.scan(awaited)?,
            (_, Some(subtree)) => own.fold(subtree, awaited)?,
            (_, None) => own.map(company == Company::Alone, awaited)?,
        }
        own.copy_pooled(&pooled, Direction::Out)?;
        if !download.is_empty() {
            own.queue.transfer(download, Direction::Out)?;
        }
        own.queue.flush().map(|()| own)
    }

    pub fn piece(&self) -> &Piece<'a> {
        &self.piece
    }

    /// Waits for the piece, and gives how long it took and any partial results. Its host outputs are written only if
    /// all went well.
    pub fn finish(mut self) -> Result<(Piece<'a>, Duration, Option<Partials>)> {
        self.wait()?;
        let time = self.started.elapsed();
        self.copy_staged(&self.outputs, Direction::Out);
        self.queue.release();
        Ok((self.piece, time, self.partials))
    }

    /// Gives up the queue without waiting. The kernel must have nothing to report.
    pub fn into_queue(self) -> Queue {
        assert!(self.outputs.is_empty(), "the host has nothing left to do for the piece");
        self.queue
    }

    fn pass(&self) -> &'a GpuPass<'a> {
        self.piece.pass()
    }

    /// Waits for the launches so far. It fails if a point raised.
    fn wait(&mut self) -> Result<Status> {
        let status = self.queue.wait()?;
        status.raised.map_or(Ok(status), |raised| Err((self.pass().faults)(raised)))
    }

    /// Takes the precaution that the piece needs, and says whether that is to suspend its loops.
    fn must_suspend(&mut self) -> bool {
        let precaution = self.pass().precaution(self.nest.points());
        if let Precaution::Guard { steps } = precaution {
            self.limit = Limit { guarded: true, fuel: steps, ..Limit::default() };
        }
        precaution == Precaution::Suspend
    }

    /// Whether a point of the last launch gave up, which takes a wait if it was guarded. The next one is not.
    fn gave_up(&mut self) -> Result<bool> {
        Ok(std::mem::take(&mut self.limit).guarded && self.wait()?.unfinished)
    }

    /// Moves the host operands to staging memory, and gives the bytes of it that must come back.
    fn stage(&mut self) -> Result<std::ops::Range<usize>> {
        let (gpu, inputs, mut end) = (self.pass().kernel.gpu, self.pass().layout.inputs, STATUS_BYTES);
        let packed_inputs = staging::pack(&self.nest, 0..inputs, &mut end);
        let split = end;
        self.outputs = staging::pack(&self.nest, inputs..self.nest.operands.len(), &mut end);
        if end == STATUS_BYTES {
            return Ok(0..0);
        }
        self.queue.reserve(end)?;
        let (staged, mapped) = (self.queue.staged(), self.queue.pinned().mapped.filter(|_| end - split <= MOST_MAPPED));
        self.copy_staged(&packed_inputs, Direction::In);
        for input in &packed_inputs {
            self.nest.operands[input.operand] = input.within(gpu, staged);
        }
        if !packed_inputs.is_empty() {
            self.queue.transfer(STATUS_BYTES..split, Direction::In)?;
        }
        for output in &self.outputs {
            self.nest.operands[output.operand] = output.within(gpu, mapped.unwrap_or(staged));
        }
        Ok(if mapped.is_some() { 0..0 } else { split..end })
    }

    /// Copies host operands that [`stage`](Self::stage) has placed. It is called before the first launch is queued, and
    /// once the last has ended.
    fn copy_staged(&self, operands: &[Packing], direction: Direction) {
        // SAFETY: these are the piece's operands or the partial results that stand for them, and no work uses their places.
        operands.iter().for_each(|operand| unsafe { operand.copy(self.queue.pinned(), direction) });
    }

    /// Finds the code for what `plan` gives. If the driver cannot run it in groups of that size, it plans again.
    fn compile(
        &mut self,
        kernel: &GpuKernel,
        mut plan: impl FnMut(&mut Self, Planner) -> Result<LaunchPlan>,
    ) -> Result<Ready> {
        let (specs, batches, profile) = (self.pass().specs(), self.pass().batches, &kernel.profile);
        loop {
            let plan = plan(self, Planner { specs, profile, group: profile.group.load(Relaxed), batches })?;
            let (layout, buffers) = plan.layout(&self.nest, self.limit.guarded);
            let loaded = kernel.form(&layout, plan.mode)?.loaded.clone();
            let largest = loaded.module.largest_group().max(1);
            if plan.group as usize <= largest {
                let groups = plan.groups(loaded.module.resident_threads().unwrap_or(specs.threads));
                return Ok(Ready { loaded, plan, buffers, groups });
            }
            profile.group.fetch_min(floor_power(largest) as u32, Relaxed);
        }
    }

    /// Queues a kernel. It is `awaited` if the next call is to wait.
    fn launch(&mut self, ready: &Ready, awaited: bool) -> Result<()> {
        let Ready { loaded, plan, .. } = ready;
        let (pass, mut buffers) = (self.pass(), ready.buffers.clone());
        let has_status = loaded.words.contains(&Word::Start(OwnBuffer::Status));
        let status = if has_status { self.queue.status()? } else { Address::default() };
        let start = |own: OwnBuffer| match own {
            OwnBuffer::Status => status,
            OwnBuffer::Reports => self.queue.reports(),
            OwnBuffer::Table(table) => pass.tables.starts[table],
            OwnBuffer::Saved => self.limit.saved,
            OwnBuffer::Words => unreachable!("the queue places the words"),
        };
        buffers.extend(own_buffers(&loaded.words).filter(|&own| own != OwnBuffer::Words).map(|own| start(own).buffer));
        let value = |&word: &Word| match word {
            Word::Start(own) => start(own).offset as u64,
            Word::LastOffset(table) => pass.layout.tables[table].count as u64 - 1,
            Word::Resumes => self.limit.resumes.into(),
            Word::Fuel => self.limit.fuel as u64,
            Word::Param(index) => pass.params[index],
            _ => plan.word(word, &self.nest),
        };
        let words: SmallVec<[u64; 32]> = loaded.words.iter().map(value).collect();
        let grid = Grid { groups: ready.groups, group: plan.group, awaited: awaited && loaded.may_signal };
        // SAFETY: the code was made for this nest, so it touches only those elements, the tables and the queue's own
        // memory. The pass vouches for the piece's operands and the tables until the queue has waited, even in a backlog.
        unsafe { self.queue.launch(loaded, grid, &words, &buffers)? };
        self.started = Instant::now();
        Ok(())
    }
}
