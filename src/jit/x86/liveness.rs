//! When each virtual register is next needed.

use super::inst::{Form, Home, NONE, Reg, Selected};

/// The position of a use that never comes.
pub(super) const NEVER: u32 = u32::MAX;

/// For one instruction, the position of the next use of its result and of each of its sources.
#[derive(Clone, Copy)]
pub(super) struct NextUses {
    pub dst: u32,
    pub src: [u32; 4],
}

/// What must be known of a loop when it begins.
#[derive(Default)]
pub(super) struct Span {
    pub end: u32,
    /// The registers from outside whose last use is inside. They live until the end, for the next round.
    pub expiring: Vec<Reg>,
    first_reg: Reg,
}

pub(super) struct Liveness {
    /// One for each instruction; `None` if it has no effect.
    pub uses: Vec<Option<NextUses>>,
    /// The loops, from the last to begin to the first.
    pub spans: Vec<Span>,
}

pub(super) fn analyse(selected: &Selected) -> Liveness {
    let mut next = vec![NEVER; selected.regs.len()];
    let mut liveness = Liveness { uses: vec![None; selected.insts.len()], spans: Vec::new() };
    let mut open: Vec<Span> = Vec::new();
    for (at, inst) in selected.insts.iter().enumerate().rev() {
        match inst.form {
            Form::End => open.push(Span { end: at as u32, expiring: Vec::new(), first_reg: inst.extra }),
            Form::Begin => liveness.spans.extend(open.pop()),
            Form::Phi => {}
            _ if inst.dst != NONE && next[inst.dst as usize] == NEVER => continue,
            _ => {}
        }
        if !open.is_empty() {
            for reg in inst.src {
                let is_temporary = reg != NONE && selected.regs[reg as usize].home == Home::None;
                if is_temporary && next[reg as usize] == NEVER {
                    let outermost = open.partition_point(|span| span.first_reg <= reg);
                    if let Some(span) = open.get_mut(outermost) {
                        next[reg as usize] = span.end;
                        span.expiring.push(reg);
                    }
                }
            }
        }
        liveness.uses[at] =
            Some(NextUses { dst: next[inst.dst as usize], src: inst.src.map(|reg| next[reg as usize]) });
        inst.src.iter().for_each(|&reg| next[reg as usize] = at as u32);
    }
    liveness
}
