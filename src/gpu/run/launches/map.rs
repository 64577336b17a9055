//! The launches of a piece that has no reduction: element-wise work, tallies or a scan.

use std::time::{Duration, Instant};

use super::{Limit, QueuedPiece};
use crate::Result;
use crate::gpu::code::saved_bytes;
use crate::gpu::run::LoopSchedule;
use crate::gpu::run::planner::reordering;
use crate::gpu::run::profile::{LAUNCH_TIME, growth};

/// The most instructions that a resumable thread is given, so that its count of them cannot overflow.
const MOST_FUEL: f64 = (1 << 30) as f64;

impl QueuedPiece<'_> {
    /// Queues an element-wise kernel.
    pub(super) fn map(&mut self, is_alone: bool, awaited: bool) -> Result<()> {
        let (pass, points) = (self.pass(), self.nest.points());
        if self.must_suspend() {
            return self.run_resumable();
        }
        let (kernel, mut line) = (pass.kernel, self.nest.shape.len() - 1);
        if let Some(order) = pass.batches.then(|| reordering(&self.nest)).flatten() {
            self.nest.permute(&order);
            line = order[line];
        }
        let (line, all_points) = (pass.nest().shape[line], pass.layout.points());
        let launch = |own: &mut Self, persistent: bool| {
            let ready = own.compile(kernel, |own, planner| {
                Ok(if persistent { planner.persistent(&own.nest) } else { planner.fixed(&own.nest, line, all_points) })
            })?;
            own.launch(&ready, awaited)
        };
        let persistent = match kernel.gpu.loops {
            _ if !kernel.profile.cost.has_loop => false,
            LoopSchedule::Fixed => false,
            LoopSchedule::Persistent => true,
            // With so few points, no thread would draw a second.
            LoopSchedule::Measured if points < 2 * pass.specs().threads => false,
            LoopSchedule::Measured => {
                if is_alone && kernel.profile.trial_is_due(pass.specs()) && !pass.layout.in_place {
                    // A kernel's first launch may also load or compile it, so each runs twice.
                    let mut time = |persistent: bool| -> Result<Duration> {
                        (0..2).try_for_each(|_| launch(self, persistent).and_then(|()| self.wait()).map(drop))?;
                        Ok(self.started.elapsed())
                    };
                    kernel.profile.record_trial(time(false)?, time(true)?);
                }
                kernel.profile.prefers_persistent()
            }
        };
        launch(self, persistent)?;
        if self.gave_up()? { self.run_resumable() } else { Ok(()) }
    }

    /// Queues the one launch of a kernel whose outputs are tallied.
    pub(super) fn tally(&mut self, awaited: bool) -> Result<()> {
        let pass = self.pass();
        let ready = self.compile(pass.kernel, |own, planner| Ok(planner.tally(pass.layout, &own.nest)))?;
        self.launch(&ready, awaited)
    }

    /// Queues a piece of a scan. If it is one step, that is element-wise work, whose loops can be suspended.
    pub(super) fn scan(&mut self, awaited: bool) -> Result<()> {
        let pass = self.pass();
        if pass.most_steps() == 1 {
            return self.map(false, awaited);
        }
        let ready = self.compile(pass.kernel, |own, planner| Ok(planner.scan(pass.layout, &own.nest)))?;
        self.launch(&ready, awaited)
    }

    /// Runs an element-wise kernel to its end, in launches that each stop after a while and resume the one before.
    pub(super) fn run_resumable(&mut self) -> Result<()> {
        let (pass, specs) = (self.pass(), self.pass().specs());
        let (saved_bytes, cost) = (saved_bytes(&pass.kernel.ir), pass.kernel.profile.cost);
        let ready = self.compile(pass.kernel, |own, planner| {
            Ok(planner.resumable(&own.nest, specs.most_scratch() / saved_bytes))
        })?;
        let saved = self.queue.scratch(ready.groups * ready.plan.group as usize * saved_bytes)?;
        // At first, as much as fits a launch if every thread of the device has work.
        let fuel = cost.operations as f64 * LAUNCH_TIME.as_secs_f64() / (specs.seconds(cost) * specs.threads as f64);
        let started = Instant::now();
        self.limit = Limit { fuel, saved, ..Limit::default() };
        loop {
            self.limit.fuel = self.limit.fuel.clamp(1.0, MOST_FUEL);
            self.launch(&ready, false)?;
            if !self.wait()?.unfinished {
                self.started = started;
                return Ok(());
            }
            pass.control.check()?;
            (self.limit.resumes, self.limit.fuel) = (true, self.limit.fuel * growth(self.started.elapsed()));
        }
    }
}
