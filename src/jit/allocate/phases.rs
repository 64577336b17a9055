//! Cuts a long step into *phases*, so that more vectors overlap than there are registers for.
//!
//! A maths function is a chain of operations, each of which waits for the one before. Sixteen registers take four
//! vectors down that chain side by side, which leaves pipes idle, and the next step is too far ahead for the processor
//! to start on. So the code runs one short phase for a *bundle* of steps, which do overlap, and only then the next phase.
//! The values that cross a cut wait in the frame, which has a part for each step of the bundle.

use super::liveness::{Liveness, NEVER};
use super::{Allocator, NOTHING};
use crate::jit::inst::{Action, Bundle, FIRST_SPILL, Inst, NO_REGISTER, NONE, Timing};

// A phase's *lag* is the longest that one of its results comes after its instruction's turn, through waiting for
// operands. These limits were chosen on random formulas, on Zen 3.
/// A phase ends before its lag passes this,
const MOST_LAG: u32 = 28 * Timing::CYCLE;
/// where the fewest values cross once it has reached this.
const LEAST_LAG: u32 = 19 * Timing::CYCLE;
/// A last phase with less lag than this is not worth its cut.
const LEAST_LAST_LAG: u32 = 15 * Timing::CYCLE;

/// The steps of a bundle. With half as many the speed is still the same.
const MOST_STEPS: usize = 16;
const FEWEST_STEPS: usize = 4;
/// Between those, their spills take at most so many bytes, which leaves most of the first cache to the arrays.
const MOST_BYTES: usize = 12 << 10;

/// The part of a phase that has been looked at.
#[derive(Default)]
struct Phase {
    start: usize,
    /// The turn of its latest instruction: when that would start if none had to wait.
    now: u32,
    /// How long its instructions so far keep the divider busy. The others can wait for as long at no cost.
    dividing: u32,
    lag: u32,
    /// How many of its results are still needed.
    crossing: u32,
    /// The best place so far for a cut, and how many values cross it.
    cut: Option<(usize, u32)>,
}

/// The positions of the instructions that begin a new phase, in order.
pub fn cuts(insts: &[Inst], liveness: &Liveness, registers: usize, timing: fn(Action) -> Timing) -> Vec<usize> {
    // With a cut after a store, one step could overwrite what an earlier one has yet to read. Loops are left whole too.
    let end = insts.iter().position(|inst| matches!(inst.action, Action::Store { .. } | Action::Variable)).unwrap_or(0);
    // For each register, the position after its instruction, and when its value is ready. Zero stands for a constant.
    let mut results = vec![(0, 0); registers];
    let (mut cuts, mut phase, mut at) = (Vec::new(), Phase::default(), 0);
    while at < end {
        let (inst, uses) = (&insts[at], &liveness.uses[at]);
        at += 1;
        let Some(uses) = uses else { continue };
        let Timing { issue, latency, divider } = timing(inst.action);
        (phase.now, phase.dividing) = (phase.now + issue, phase.dividing + divider);
        let mut begins = phase.now;
        for (position, &source) in inst.sources.iter().enumerate() {
            let (defined, ready) = results[source as usize];
            if defined > phase.start && !inst.sources[..position].contains(&source) {
                begins = begins.max(ready);
                phase.crossing -= u32::from(uses.sources[position] == NEVER);
            }
        }
        if inst.result != NONE {
            results[inst.result as usize] = (at, begins + latency);
            phase.crossing += 1;
        }
        phase.lag = phase.lag.max((begins + latency).saturating_sub(phase.now.max(phase.dividing)));

        let is_inside_patch = matches!(insts[at].action, Action::Pass(_) | Action::Receive(_));
        match phase.cut {
            Some((cut, _)) if phase.lag > MOST_LAG => {
                cuts.push(cut);
                (phase, at) = (Phase { start: cut, ..Phase::default() }, cut);
            }
            Some((_, fewest)) if fewest < phase.crossing => {}
            _ if phase.lag < LEAST_LAG || is_inside_patch => {}
            _ => phase.cut = Some((at, phase.crossing)),
        }
    }
    if phase.lag < LEAST_LAST_LAG {
        cuts.pop();
    }
    cuts
}

impl Allocator {
    /// Ends a phase, with every value in the frame.
    pub fn cut(&mut self) {
        for value in self.owner {
            self.save(value);
            self.unassign(value);
        }
        self.emit(Action::Cut, NO_REGISTER, NO_REGISTER, NOTHING);
    }

    /// Gives the frame room for the spills of a whole bundle, once those of one step are known.
    pub fn make_bundle(&mut self) {
        let spill_bytes = self.out.frame_bytes - FIRST_SPILL as usize;
        let steps = (MOST_BYTES / spill_bytes.max(1)).clamp(FEWEST_STEPS, MOST_STEPS);
        self.out.frame_bytes += (steps - 1) * spill_bytes;
        self.out.bundle = Some(Bundle { steps, spill_bytes });
    }
}
