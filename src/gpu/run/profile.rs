//! What a kernel costs: as counted, and for one with loops, as measured.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pointfuse_dyn::ir;

use super::gpu::Shared;
use super::task::{GpuKernel as Variant, Task as Pass};
use super::{Specs, lock};
use crate::Result;

/// How long one launch should take: far less than a display's watchdog allows, or a user waits for a cancel.
const LAUNCH_TIME: Duration = Duration::from_millis(25);
/// The most points in a piece, so that a kernel's indices stay below 2^31.
const MOST_POINTS: usize = 1 << 29;

/// The work at one point, counting each loop's body once.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    doubles: usize,
    others: usize,
    pub has_loop: bool,
    pub can_raise: bool,
}

impl Cost {
    pub(super) fn count(kernel: &ir::Kernel) -> Cost {
        let ir::Cost { operations, doubles, has_loop, .. } = kernel.cost();
        Cost { doubles, others: operations - doubles, has_loop, can_raise: kernel.can_raise() }
    }

    pub fn operations(&self) -> usize {
        self.doubles + self.others
    }

    /// Whether it is little more than its loads and stores.
    pub(super) fn is_brief(&self) -> bool {
        !self.has_loop && self.operations() <= 16
    }

    /// Whether the code for a few points at once would still fit the registers and the instruction cache.
    pub(super) fn is_short(&self) -> bool {
        !self.has_loop && self.operations() <= 600
    }

    /// The seconds that each point adds on a device.
    pub fn seconds(&self, specs: &Specs) -> f64 {
        (self.others as f64 + self.doubles as f64 * specs.double_cost) / specs.speed
    }
}

/// What is known of one kernel on one device.
pub(super) struct Profile {
    device: u64,
    pub cost: Cost,
    /// The [`outline`] of the last pass that went a piece at a time, or 0.
    last: AtomicU64,
    /// The bounds on the points in a piece, which are powers of two.
    least: usize,
    most: usize,
    learnt: Mutex<Learnt>,
}

#[derive(Default)]
struct Learnt {
    /// A hash of the shape and parameters of the last pass, and how many of its points make a launch.
    pace: Option<(u64, usize)>,
    persistent: bool,
    /// The time spent in launches since the schedules were last compared, and what comparing them took.
    spent: Duration,
    trial: Duration,
}

impl Profile {
    pub fn of(device: &Shared, variant: &Variant) -> Result<Arc<Profile>> {
        let make = || {
            let cost = variant.cost();
            let least = floor_power(device.specs.threads);
            let most = floor_power((LAUNCH_TIME.as_secs_f64() / cost.seconds(&device.specs)) as usize);
            let most = most.clamp(least, MOST_POINTS);
            Ok(Profile { device: device.id, cost, last: AtomicU64::new(0), least, most, learnt: Mutex::default() })
        };
        Ok(variant.profiles.find_or_make(|known| known.device == device.id, make)?.into_owned())
    }

    pub fn record_run(&self, pass: &Pass) {
        self.last.store(outline(pass), Relaxed);
    }

    /// Whether a pass like this one has run, so that its code is there.
    pub fn is_compiled(&self, pass: &Pass) -> bool {
        self.last.load(Relaxed) == outline(pass)
    }

    /// Whether the threads of this pass should take batches. That pays only on a job that fills the device many
    /// times, and is long or, unless it is `wary` of compiling, comes again.
    pub fn batches(&self, specs: &Specs, pass: &Pass, wary: bool) -> bool {
        let (cost, points) = (&self.cost, pass.nest.points());
        let comes_again = || !wary && self.last.load(Relaxed) != 0;
        let is_long = || points as f64 * cost.seconds(specs) > (specs.compiling)(4.0 * cost.operations() as f64);
        points >= 8 * specs.threads && (cost.is_brief() || cost.is_short() && (comes_again() || is_long()))
    }

    /// The points in a pass's first piece. A loop may take any time, so it starts small unless the same pass ran before.
    pub fn first_limit(&self, pass: &Pass) -> usize {
        if !self.cost.has_loop {
            return self.most;
        }
        let pace = lock(&self.learnt).pace.filter(|&(known, _)| known == fingerprint(pass));
        pace.map_or(self.least, |(_, limit)| limit)
    }

    /// The points in the next piece, given that one of `points` has just taken `time`.
    pub fn next_limit(&self, pass: &Pass, limit: usize, points: usize, time: Duration) -> usize {
        if !self.cost.has_loop {
            return limit;
        }
        let fitting = floor_power((points as f64 * LAUNCH_TIME.div_duration_f64(time).min(16.0)) as usize);
        let limit = if time > LAUNCH_TIME { fitting } else { fitting.max(limit) }.clamp(self.least, self.most);
        let mut learnt = lock(&self.learnt);
        learnt.pace = Some((fingerprint(pass), limit));
        learnt.spent += time;
        limit
    }

    /// Whether the persistent schedule was faster when they were last compared.
    pub fn prefers_persistent(&self) -> bool {
        lock(&self.learnt).persistent
    }

    /// Whether the kernel has run long enough to repay compiling the other schedule, or timing both again.
    pub fn trial_is_due(&self, specs: &Specs) -> bool {
        let learnt = lock(&self.learnt);
        match learnt.trial {
            Duration::ZERO => learnt.spent.as_secs_f64() > (specs.compiling)(self.cost.operations() as f64),
            trial => learnt.spent > LAUNCH_TIME.max(50 * trial),
        }
    }

    pub fn record_trial(&self, fixed: Duration, persistent: Duration) {
        let mut learnt = lock(&self.learnt);
        (learnt.persistent, learnt.spent, learnt.trial) = (persistent < fixed, Duration::ZERO, fixed + persistent);
    }
}

/// A hash of what in a pass's arrays chooses its code: which strides are zero, and from where they leave no gaps.
fn outline(pass: &Pass) -> u64 {
    let mut hasher = foldhash::fast::FixedState::default().build_hasher();
    for operand in &pass.nest.operands {
        operand.packed_from(&pass.nest.shape).hash(&mut hasher);
        operand.strides.iter().for_each(|&stride| (stride == 0).hash(&mut hasher));
    }
    hasher.finish() | 1
}

fn fingerprint(pass: &Pass) -> u64 {
    foldhash::fast::FixedState::default().hash_one((pass.params, &pass.nest.shape))
}

/// The greatest power of two that is at most `number`, or 1.
pub(super) fn floor_power(number: usize) -> usize {
    1 << number.max(1).ilog2()
}
