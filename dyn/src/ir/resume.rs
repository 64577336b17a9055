//! Lets a back end suspend a loop whose lanes stop at different times, and resume the slow ones together.

use std::sync::Arc;

use super::{Builder, Inst, Kernel, Op, Ty, Value};

/// A kernel whose last loop may be left early.
///
/// Both parts have the kernel's parameters. Their outputs are the kernel's, then whether the lane is
/// unfinished, then the inputs of `resume`. An unfinished lane has no valid results yet.
#[derive(Debug)]
#[doc(hidden)]
pub struct Resumable {
    /// Runs on the kernel's inputs.
    pub start: Arc<Kernel>,
    /// Goes on from where a lane was suspended.
    pub resume: Arc<Kernel>,
}

impl Kernel {
    /// The kernel in two parts, if its last loop can take more steps in one lane than in another.
    #[doc(hidden)]
    pub fn resumable(&self) -> Option<Resumable> {
        let span = self.last_loop()?;
        self.diverges(&span).then(|| {
            let live = self.live_into(span.start);
            let [start, resume] = [false, true].map(|resumes| Arc::new(self.suspending(&span, &live, resumes)));
            Resumable { start, resume }
        })
    }

    /// The positions from the `Loop` to the `End` of the last loop at the top level.
    fn last_loop(&self) -> Option<std::ops::Range<usize>> {
        let end = self.insts.iter().rposition(|inst| inst.op == Op::End)?;
        let mut depth = 0;
        let opens = |inst: &Inst| {
            depth += i32::from(inst.op == Op::End) - i32::from(inst.op == Op::Loop);
            depth == 0
        };
        Some(self.insts[..=end].iter().rposition(opens)?..end)
    }

    /// Whether the loop's test may depend on an input.
    fn diverges(&self, span: &std::ops::Range<usize>) -> bool {
        let (mut depth, mut pending) = (0, Vec::new());
        let mut next_of = vec![None; self.insts.len()];
        for (at, inst) in self.insts.iter().enumerate() {
            depth += i32::from(inst.op == Op::Loop) - i32::from(inst.op == Op::End);
            match inst.op {
                Op::Next => next_of[inst.args[0].index()] = Some(inst.args[1]),
                Op::While if depth == 1 && span.contains(&at) => pending.push(inst.args[0]),
                _ => {}
            }
        }
        let mut seen = vec![false; self.insts.len()];
        while let Some(value) = pending.pop() {
            if is_load(&self[value]) || self[value].op == Op::Final {
                return true;
            }
            if !std::mem::replace(&mut seen[value.index()], true) {
                pending.extend(self[value].operands().iter().chain(&next_of[value.index()]));
            }
        }
        false
    }

    /// The varying values from before `header` that are needed after it. Loads count as coming
    /// first, and stores as coming last.
    fn live_into(&self, header: usize) -> Vec<Value> {
        let first_values = header + self.insts[header + 1..].iter().take_while(|inst| inst.op == Op::State).count();
        let is_later = |&(at, inst): &(usize, &Inst)| match inst.op {
            Op::Store(_) | Op::StorePair(_) => true,
            _ => at > first_values,
        };
        let operands = self.insts.iter().enumerate().filter(is_later).flat_map(|(_, inst)| inst.operands());
        let mut live: Vec<Value> = (operands.filter(|arg| arg.index() < header).flat_map(|&arg| self.unpack(arg)))
            .filter(|&arg| !matches!(self[arg].op, Op::Const(_) | Op::Param(_)))
            .collect();
        live.extend(self.values_from(Value(header as u32)).filter(|(_, inst)| is_load(inst)).map(|(value, _)| value));
        live.sort_unstable();
        live.dedup();
        live
    }

    fn suspending(&self, span: &std::ops::Range<usize>, live: &[Value], resumes: bool) -> Kernel {
        let mut builder = Builder::with_capacity(self.insts.len() + 16);
        builder.copy_outputs(self);
        for &ty in &self.params {
            builder.param(ty);
        }
        let header = Value(span.start as u32);
        let states: Vec<Value> =
            self.values_from(header).skip(1).take_while(|(_, inst)| inst.op == Op::State).map(|(at, _)| at).collect();
        // For a state, this is its first value until the state itself is copied.
        let mut copies = vec![None; self.insts.len()];
        if resumes {
            for &value in live.iter().chain(&states) {
                let input = builder.input(self[value].ty.dtype());
                copies[value.index()] = Some(builder.load(input));
            }
        } else {
            for &dtype in &self.inputs {
                builder.input(dtype);
            }
        }
        let (mut carried, mut stores) = (Vec::new(), Vec::new());
        for (value, &inst) in self.values() {
            if matches!(inst.op, Op::Store(_) | Op::StorePair(_)) {
                stores.push(inst);
                continue;
            }
            let is_done =
                value < header && !matches!(inst.op, Op::Const(_) | Op::Param(_) | Op::Pack) || is_load(&inst);
            let first = copies[value.index()];
            if resumes && is_done
                || inst.op == Op::Pack && inst.operands().iter().any(|arg| copies[arg.index()].is_none())
            {
                continue;
            }
            let copy = builder.copy(inst.map(|arg| first.or(copies[arg.index()]).expect("an operand comes first")));
            copies[value.index()] = Some(copy);
            if value.index() == span.end {
                carried.push(builder.copy(Inst::new(Op::Unfinished, Ty::Bool, &[])));
                let states = states.iter().filter_map(|state| copies[state.index()]);
                carried.extend(
                    states.map(|state| builder.copy(Inst::new(Op::Suspended, builder.inst(state).ty, &[state]))),
                );
            }
        }
        let copied = |value: Value| copies[value.index()].expect("it is live");
        for store in stores {
            builder.copy(store.map(copied));
        }
        carried.splice(1..1, live.iter().copied().map(copied));
        for value in carried {
            builder.store(builder.inst(value).ty.dtype(), &[value]);
        }
        builder.finish()
    }
}

fn is_load(inst: &Inst) -> bool {
    matches!(inst.op, Op::Load(_) | Op::LoadIm(_))
}
