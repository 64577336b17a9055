//! Roughly how long instructions take with AVX2, as measured on Zen 3.

use super::opcodes::*;
use crate::jit::inst::{Action, Timing};

pub fn timing(action: Action) -> Timing {
    // Four instructions can start in a cycle, but only two multiply-adds. The divider works beside the other pipes.
    let (quarters, cycles) = match action {
        Action::MultiplyAdd { .. } => (2, 4),
        Action::Compute(op) if op.is_one_of(DIV) => (1, if op.has(W) { 13 } else { 10 }),
        Action::Compute(op) if op.is_one_of(SQRT) => (1, if op.has(W) { 20 } else { 14 }),
        Action::Compute(op) if op.is_one_of(PERM) => (4, 8),
        Action::Compute(op) if [ADD, SUB, MUL, PMULUDQ, PMULL].into_iter().any(|ops| op.is_one_of(ops)) => (1, 3),
        Action::Gather(_) => (12, 12),
        Action::Pass(_) | Action::Receive(_) | Action::Copy => (0, 0),
        _ => (1, 1),
    };
    let quarters_dividing = match action {
        Action::Compute(op) if op.is_one_of(DIV) => [12, 18][usize::from(op.has(W))],
        Action::Compute(op) if op.is_one_of(SQRT) => [20, 34][usize::from(op.has(W))],
        _ => 0,
    };
    let [issue, divider] = [quarters, quarters_dividing].map(|quarters| quarters * Timing::CYCLE / 4);
    Timing { issue, latency: cycles * Timing::CYCLE, divider }
}
