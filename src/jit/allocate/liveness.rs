//! When each virtual register is next needed.

use crate::jit::inst::{Action, NONE, Virtual};
use crate::jit::select::Selected;

/// The position of a use that never comes.
pub const NEVER: u32 = u32::MAX;

/// For one instruction, the position of the next use of its result and of each of its sources.
#[derive(Clone, Copy)]
pub struct NextUses {
    pub result: u32,
    pub sources: [u32; 4],
}

/// What must be known of a loop when it begins.
pub struct Span {
    pub end: u32,
    /// The registers from outside whose last use is inside. They live until the end, for the next round.
    pub expiring: Vec<Virtual>,
    first_variable: Virtual,
}

pub struct Liveness {
    /// One for each instruction; `None` if it has no effect.
    pub uses: Vec<Option<NextUses>>,
    /// The loops, from the last to begin to the first.
    pub spans: Vec<Span>,
}

pub fn analyse(selected: &Selected) -> Liveness {
    let mut next = vec![NEVER; selected.virtuals.len()];
    let mut liveness = Liveness { uses: vec![None; selected.insts.len()], spans: Vec::new() };
    let mut open: Vec<Span> = Vec::new();
    for (at, inst) in selected.insts.iter().enumerate().rev() {
        match inst.action {
            Action::End { first_variable } => open.push(Span { end: at as u32, expiring: Vec::new(), first_variable }),
            Action::Begin => liveness.spans.extend(open.pop()),
            Action::Variable => {}
            _ if inst.result != NONE && next[inst.result as usize] == NEVER => continue,
            _ => {}
        }
        if !open.is_empty() {
            for source in inst.sources {
                let is_temporary = source != NONE && selected.virtuals[source as usize].memory.is_none();
                if is_temporary && next[source as usize] == NEVER {
                    let outermost = open.partition_point(|span| span.first_variable <= source);
                    if let Some(span) = open.get_mut(outermost) {
                        next[source as usize] = span.end;
                        span.expiring.push(source);
                    }
                }
            }
        }
        liveness.uses[at] = Some(NextUses {
            result: next[inst.result as usize],
            sources: inst.sources.map(|source| next[source as usize]),
        });
        inst.sources.iter().for_each(|&source| next[source as usize] = at as u32);
    }
    liveness
}
