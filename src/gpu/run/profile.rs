//! What a kernel costs: as counted, and for one with loops, as measured.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use foldhash::fast::FixedState;
use pointfuse_dyn::ir::{self, Cost, Op};

use super::Specs;
use crate::array::nest::Nest;
use crate::gpu::code::count_of;
use crate::lock::lock;

/// How long one launch should take: far less than a display's watchdog allows, or a user waits for a cancel.
pub(super) const LAUNCH_TIME: Duration = Duration::from_millis(25);
/// A launch is at most this many times as large as the one before, whose time may have been mostly overhead.
const MOST_GROWTH: f64 = 16.0;
/// The most points in a piece, so that a kernel's indices stay below 2^31.
const MOST_POINTS: usize = 1 << 29;
/// A kernel of up to this many operations is little more than its loads and stores.
const LIGHT: usize = 16;
/// The code for a batch of points with up to this many still fits the registers and the instruction cache.
const SHORT: usize = 600;
/// Batches pay only in a pass that fills the device this many times.
const FILLS_FOR_BATCHES: usize = 8;
/// The loop schedules are compared again after this many times as long as comparing took, which so costs 2%.
const RUNS_PER_TRIAL: u32 = 50;

/// What is known of one kernel on one device.
pub(super) struct Profile {
    pub cost: Cost,
    pub can_raise: bool,
    /// The threads in a group: fewer than the device's if the driver has said that the kernel needs that.
    pub group: AtomicU32,
    /// The [`outline`] of the last pass, or 0.
    last: AtomicU64,
    /// The bounds on the points in a piece, which are powers of two.
    least: usize,
    most: usize,
    measured: Mutex<Measured>,
}

#[derive(Default)]
struct Measured {
    /// A hash of the shape and parameters of the last pass, and how many of its points make a launch.
    pace: Option<(u64, usize)>,
    persistent: bool,
    /// The time spent in launches since the schedules were last compared, and what comparing them took.
    spent: Duration,
    trial: Duration,
}

impl Profile {
    pub fn new(specs: &Specs, kernel: &ir::Kernel) -> Profile {
        let (cost, least) = (kernel.cost(), floor_power(specs.threads));
        let most = floor_power((LAUNCH_TIME.as_secs_f64() / specs.seconds(cost)) as usize).clamp(least, MOST_POINTS);
        let (last, measured) = Default::default();
        Profile { cost, can_raise: kernel.can_raise(), group: specs.group.into(), last, least, most, measured }
    }

    pub fn is_light(&self) -> bool {
        !self.cost.has_loop && self.cost.operations <= LIGHT
    }

    pub fn is_short(&self) -> bool {
        !self.cost.has_loop && self.cost.operations <= SHORT
    }

    pub fn record_run(&self, nest: &Nest) {
        self.last.store(outline(nest), Relaxed);
    }

    /// Whether the last pass was like this one, so that its code is there.
    pub fn has_run(&self, nest: &Nest) -> bool {
        self.last.load(Relaxed) == outline(nest)
    }

    /// Whether the threads of a pass should take batches, whose code is about four times as long. The pass must repay
    /// compiling that by itself or, if it `counts_on_more` passes, be a repeat.
    pub fn batches(&self, specs: &Specs, points: usize, counts_on_more: bool) -> bool {
        let is_repeat = || counts_on_more && self.last.load(Relaxed) != 0;
        let repays = || points as f64 * specs.seconds(self.cost) > (specs.compiling)(4.0 * self.cost.operations as f64);
        points >= FILLS_FOR_BATCHES * specs.threads && (self.is_light() || self.is_short() && (is_repeat() || repays()))
    }

    /// The points in a pass's first piece. A loop may take any time, so it starts small unless the same pass ran before.
    pub fn first_limit(&self, params: &[u64], nest: &Nest) -> usize {
        if !self.cost.has_loop {
            return self.most;
        }
        let pace = lock(&self.measured).pace.filter(|&(known, _)| known == fingerprint(params, nest));
        pace.map_or(self.least, |(_, limit)| limit)
    }

    /// The share of what one launch may take that so many points of a kernel without a loop are.
    pub fn share_of_launch(&self, points: usize) -> f64 {
        points as f64 / self.most as f64
    }

    /// The points in the next piece, given that one of `points` has just taken `time`.
    pub fn next_limit(&self, params: &[u64], nest: &Nest, limit: usize, points: usize, time: Duration) -> usize {
        if !self.cost.has_loop {
            return limit;
        }
        let fitting = floor_power((points as f64 * growth(time)) as usize);
        let limit = if time > LAUNCH_TIME { fitting } else { fitting.max(limit) }.clamp(self.least, self.most);
        let mut measured = lock(&self.measured);
        measured.pace = Some((fingerprint(params, nest), limit));
        measured.spent += time;
        limit
    }

    /// Whether the persistent schedule was faster when they were last compared.
    pub fn prefers_persistent(&self) -> bool {
        lock(&self.measured).persistent
    }

    /// Whether the kernel has run long enough to repay compiling the other schedule, or timing both again.
    pub fn trial_is_due(&self, specs: &Specs) -> bool {
        let measured = lock(&self.measured);
        match measured.trial {
            Duration::ZERO => measured.spent.as_secs_f64() > (specs.compiling)(self.cost.operations as f64),
            trial => measured.spent > LAUNCH_TIME.max(RUNS_PER_TRIAL * trial),
        }
    }

    pub fn record_trial(&self, fixed: Duration, persistent: Duration) {
        let mut measured = lock(&self.measured);
        (measured.persistent, measured.spent, measured.trial) =
            (persistent < fixed, Duration::ZERO, fixed + persistent);
    }
}

/// How many times as much work the next launch should do as one that took `time`.
pub(super) fn growth(time: Duration) -> f64 {
    LAUNCH_TIME.div_duration_f64(time).min(MOST_GROWTH)
}

/// What is known before a pass of how long a point's loops may take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Looping {
    /// So many seconds for each point, if every loop takes all its steps.
    AtMost(f64),
    /// Each point works out its own bounds.
    Varies,
}

impl Looping {
    pub fn of(specs: &Specs, kernel: &ir::Kernel, params: &[u64]) -> Looping {
        let known = |value: ir::Value| {
            let bits =
                if let Op::Param(slot) = kernel[value].op { params[slot as usize] } else { kernel.constant(value)? };
            Some(if kernel[value].ty.is_wide() { i128::from(bits as i64) } else { i128::from(bits as i32) })
        };
        // How often the body of the open loop at each depth runs.
        let (mut runs, mut seconds, mut varies) = (Vec::new(), 0.0, false);
        for frame in kernel.loops() {
            let Some([first, bound]) = count_of(kernel, frame) else { return Looping::AtMost(f64::INFINITY) };
            let steps = known(bound).zip(known(first)).map(|(bound, first)| (bound - first).max(0) as f64);
            varies |= steps.is_none();
            runs.truncate(frame.depth);
            let own = runs.last().unwrap_or(&1.0) * (steps.unwrap_or(0.0) + 1.0);
            runs.push(own);
            seconds += own * specs.seconds(Cost::of(&kernel.insts()[frame.states.end..frame.updates.start]));
        }
        if varies { Looping::Varies } else { Looping::AtMost(seconds) }
    }
}

/// A hash of what in a pass's arrays chooses its code: which strides are zero, and from where they leave no gaps.
fn outline(nest: &Nest) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    for operand in &nest.operands {
        operand.packed_from(&nest.shape).hash(&mut hasher);
        operand.strides.iter().for_each(|&stride| (stride == 0).hash(&mut hasher));
    }
    hasher.finish() | 1
}

fn fingerprint(params: &[u64], nest: &Nest) -> u64 {
    FixedState::default().hash_one((params, &nest.shape))
}

/// The greatest power of two that is at most `number`, or 1.
pub(super) fn floor_power(number: usize) -> usize {
    1 << number.max(1).ilog2()
}
