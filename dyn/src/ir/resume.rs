//! Lets a back end suspend a loop whose lanes stop at different times, and resume the slow ones together.

use std::sync::Arc;

use super::{Builder, Inst, Kernel, LoopExtent, Op, Ty, Value};

/// A kernel whose last loop may be left early.
///
/// Both parts have the kernel's parameters. Their outputs are the kernel's, then whether the lane is
/// unfinished, then the inputs of `resume`. An unfinished lane has no valid results yet.
#[derive(Debug)]
pub struct Resumable {
    /// Runs on the kernel's inputs.
    pub start: Arc<Kernel>,
    /// Goes on from where a lane was suspended.
    pub resume: Arc<Kernel>,
}

impl Kernel {
    /// The kernel in two parts, if its last loop can take more steps in one lane than in another.
    pub fn resumable(&self) -> Option<Resumable> {
        let last = self.loops().iter().rfind(|extent| extent.depth == 0)?;
        self.diverges(last).then(|| {
            let live = self.live_into(last);
            let [start, resume] = [false, true].map(|resumes| Arc::new(self.suspending(last, &live, resumes)));
            Resumable { start, resume }
        })
    }

    /// Whether the loop's test may depend on an input.
    fn diverges(&self, extent: &LoopExtent) -> bool {
        let mut next_of = vec![None; self.insts.len()];
        for update in self.loops().iter().flat_map(|extent| &self.insts[extent.updates.clone()]) {
            next_of[update.args[0].index()] = Some(update.args[1]);
        }
        let mut pending = vec![self.insts[extent.test].args[0]];
        let mut seen = vec![false; self.insts.len()];
        while let Some(value) = pending.pop() {
            if self[value].op.is_load() || self[value].op == Op::Final {
                return true;
            }
            if !std::mem::replace(&mut seen[value.index()], true) {
                pending.extend(self[value].operands().iter().chain(&next_of[value.index()]));
            }
        }
        false
    }

    /// The varying values from before the loop that are needed once it has begun. Loads count as coming
    /// first, and stores as coming last.
    fn live_into(&self, extent: &LoopExtent) -> Vec<Value> {
        let header = extent.header;
        let is_later = |&(at, inst): &(usize, &Inst)| inst.op.is_store() || at >= extent.states.end;
        let operands = self.insts.iter().enumerate().filter(is_later).flat_map(|(_, inst)| inst.operands());
        let mut live: Vec<Value> = (operands.filter(|arg| arg.index() < header).flat_map(|&arg| self.unpack(arg)))
            .filter(|&arg| !matches!(self[arg].op, Op::Const(_) | Op::Param(_)))
            .collect();
        live.extend(
            self.values_from(Value(header as u32)).filter(|(_, inst)| inst.op.is_load()).map(|(value, _)| value),
        );
        live.sort_unstable();
        live.dedup();
        live
    }

    fn suspending(&self, extent: &LoopExtent, live: &[Value], resumes: bool) -> Kernel {
        let mut builder = Builder::with_capacity(self.insts.len() + 16);
        builder.copy_outputs(self);
        for &ty in &self.params {
            builder.param(ty);
        }
        let header = Value(extent.header as u32);
        let states: Vec<Value> = self.values_in(extent.states.clone()).map(|(state, _)| state).collect();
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
            if inst.op.is_store() {
                stores.push(inst);
                continue;
            }
            let is_done =
                value < header && !matches!(inst.op, Op::Const(_) | Op::Param(_) | Op::Pack) || inst.op.is_load();
            let first = copies[value.index()];
            if resumes && is_done
                || inst.op == Op::Pack && inst.operands().iter().any(|arg| copies[arg.index()].is_none())
            {
                continue;
            }
            let mut inst = inst.map(|arg| first.or(copies[arg.index()]).expect("an operand comes first"));
            if let Some(&unfinished) = carried.first().filter(|_| inst.op.raises()) {
                // An unfinished lane's values mean nothing yet.
                let finished = builder.emit(Op::Not, Ty::Bool, &[unfinished]);
                inst.args[0] = builder.emit(Op::And, Ty::Bool, &[inst.args[0], finished]);
            }
            let copy = builder.copy(inst);
            copies[value.index()] = Some(copy);
            if value.index() == extent.end {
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
