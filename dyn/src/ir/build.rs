//! Builds a kernel, sharing equal instructions and lifting each out of the loops it does not need.

use arrayvec::ArrayVec;

use super::{Inst, Kernel, Op, Ty, Value};
use crate::DType;
use crate::index::Index;

/// A kernel under construction.
pub struct Builder {
    pub(super) insts: Vec<Inst>,
    /// For each instruction, how many loops enclose it.
    depths: Vec<u32>,
    /// The instructions of the top level, then of each open loop, in order. A closed loop stands in
    /// its parent as its `Loop` instruction.
    open: Vec<Vec<Value>>,
    /// The instructions of each closed loop, which start with its `Loop`.
    closed: Vec<Vec<Value>>,
    /// For each instruction, the first whose newest operand it is, or the default if there is none.
    /// Most equal instructions are found or ruled out here; only the rest are in `known`.
    first_users: Vec<Value>,
    known: Index,
    inputs: Vec<DType>,
    params: Vec<Ty>,
    outputs: Vec<DType>,
}

impl Default for Builder {
    fn default() -> Self {
        Builder::with_capacity(256)
    }
}

impl Builder {
    /// An empty kernel with room for `insts` instructions.
    pub fn with_capacity(insts: usize) -> Builder {
        Builder {
            insts: Vec::with_capacity(insts),
            depths: Vec::with_capacity(insts),
            open: vec![Vec::with_capacity(insts)],
            closed: Vec::new(),
            first_users: Vec::with_capacity(insts),
            known: Index::with_capacity(insts / 2),
            inputs: Vec::new(),
            params: Vec::new(),
            outputs: Vec::new(),
        }
    }

    /// The instruction that defines `value`.
    #[inline]
    pub fn inst(&self, value: Value) -> &Inst {
        &self.insts[value.index()]
    }

    /// The number of instructions so far, dead ones included.
    pub fn size(&self) -> usize {
        self.insts.len()
    }

    /// Declares the next input, and gives the number that `Load` names it by.
    pub fn input(&mut self, dtype: DType) -> u32 {
        self.inputs.push(dtype.in_kernels());
        self.inputs.len() as u32 - 1
    }

    /// The element of an input, or its real part.
    pub fn load(&mut self, input: u32) -> Value {
        self.emit(Op::Load(input), Ty::of(self.inputs[input as usize]), &[])
    }

    /// Declares the next input and gives its element: one value or, if it is complex, two.
    pub fn load_new(&mut self, dtype: DType) -> ArrayVec<Value, 2> {
        let input = self.input(dtype);
        self.load_parts(input)
    }

    /// The element of an input, likewise.
    pub fn load_parts(&mut self, input: u32) -> ArrayVec<Value, 2> {
        let dtype = self.inputs[input as usize];
        let parts = [Op::Load(input), Op::LoadIm(input)];
        parts[..dtype.parts()].iter().map(|&op| self.emit(op, Ty::of(dtype), &[])).collect()
    }

    /// The element at `offset` in a table: one value or, if it is complex, two.
    pub fn gather(&mut self, table: u32, dtype: DType, offset: Value) -> ArrayVec<Value, 2> {
        let dtype = dtype.in_kernels();
        let part = |part| self.emit(Op::Gather { table, dtype, imaginary: part == 1 }, Ty::of(dtype), &[offset]);
        (0..dtype.parts()).map(part).collect()
    }

    /// Declares the next run-time parameter.
    pub(super) fn param(&mut self, ty: Ty) -> Value {
        self.params.push(ty);
        self.emit(Op::Param(self.params.len() as u32 - 1), ty, &[])
    }

    /// Declares the next output and writes it, from one value or, if it is complex, from two.
    pub fn store(&mut self, dtype: DType, parts: &[Value]) {
        let slot = self.outputs.len() as u32;
        self.outputs.push(dtype.in_kernels());
        let op = if dtype.is_complex() { Op::StorePair(slot) } else { Op::Store(slot) };
        self.pin(Inst::new(op, Ty::Unit, parts));
    }

    /// Raises the fault with this number where `condition` is true. No loop may be open.
    pub fn raise(&mut self, fault: u32, condition: Value) {
        if self.bits(condition) != Some(0) {
            self.pin(Inst::new(Op::Raise(fault), Ty::Unit, &[condition]));
        }
    }

    /// The same for a fault whose number is a value, and which has a detail.
    pub fn report(&mut self, condition: Value, fault: Value, detail: Value) {
        if self.bits(condition) != Some(0) {
            let [fault, detail] = [fault, detail].map(|value| self.given(condition, value));
            self.pin(Inst::new(Op::Report, Ty::Unit, &[condition, fault, detail]));
        }
    }

    /// The value with these bits.
    #[inline]
    pub fn constant(&mut self, ty: Ty, bits: u64) -> Value {
        self.intern(Inst::new(Op::Const(bits & ty.ones()), ty, &[]))
    }

    /// The result of a primitive that is not [pinned](Op::is_pinned).
    #[inline]
    pub fn emit(&mut self, op: Op, ty: Ty, operands: &[Value]) -> Value {
        self.simplified(Inst::new(op, ty, operands))
    }

    /// Opens a loop whose variables start at `first`, and gives those variables.
    pub fn begin_loop(&mut self, first: &[Value]) -> Vec<Value> {
        self.open.push(Vec::new());
        self.pin(Inst::new(Op::Loop, Ty::Unit, &[]));
        let state = |&value: &Value| self.pin(Inst::new(Op::State, self.inst(value).ty, &[value]));
        first.iter().map(state).collect()
    }

    /// Lets a lane go on in the innermost loop only where `going` is true. Call it once in each loop.
    pub fn loop_while(&mut self, going: Value) {
        self.pin(Inst::new(Op::While, Ty::Unit, &[going]));
    }

    /// Closes the innermost loop, giving each variable its `next` value, and gives their last values.
    pub fn end_loop(&mut self, states: &[Value], next: &[Value]) -> Vec<Value> {
        for (&state, &value) in states.iter().zip(next) {
            self.pin(Inst::new(Op::Next, Ty::Unit, &[state, value]));
        }
        self.pin(Inst::new(Op::End, Ty::Unit, &[]));
        self.close();
        let last = |&state: &Value| self.pin(Inst::new(Op::Final, self.inst(state).ty, &[state]));
        states.iter().map(last).collect()
    }

    /// Copies an instruction of another kernel, whose operands are already values of this one.
    /// Stores are not copied this way, and loads only from inputs that have the same numbers here.
    pub(super) fn copy(&mut self, inst: Inst) -> Value {
        if !inst.op.is_pinned() {
            return self.simplified(inst);
        }
        if inst.op == Op::Loop {
            self.open.push(Vec::new());
        }
        let value = self.pin(inst);
        if inst.op == Op::End {
            self.close();
        }
        value
    }

    /// Declares outputs that [`copy`](Self::copy) will store.
    pub(super) fn copy_outputs(&mut self, from: &Kernel) {
        self.outputs.extend(&from.outputs);
    }

    fn close(&mut self) {
        let body = self.open.pop().expect("a loop is open");
        self.open.last_mut().expect("a loop was open").push(body[0]);
        self.closed.push(body);
    }

    fn pin(&mut self, inst: Inst) -> Value {
        self.push(inst, self.open.len() as u32 - 1)
    }

    #[inline]
    fn push(&mut self, inst: Inst, depth: u32) -> Value {
        let value = Value(self.insts.len() as u32);
        self.insts.push(inst);
        self.depths.push(depth);
        self.first_users.push(Value::default());
        self.open[depth as usize].push(value);
        value
    }

    /// The value of an equal instruction, which is added if there is none.
    #[inline]
    pub(super) fn intern(&mut self, inst: Inst) -> Value {
        let Builder { insts, first_users, known, .. } = self;
        let (new, same) = (Value(insts.len() as u32), |value: &Value| insts[value.index()] == inst);
        let newest = inst.args[0].max(inst.args[1]).max(inst.args[2]);
        match first_users.get_mut(newest.index()).filter(|_| inst.op.arity() > 0) {
            Some(first @ &mut Value(0)) => *first = new,
            Some(first) if same(first) => return *first,
            _ => {
                if let Some(equal) = known.find_or_add(inst, |at| insts[at] == inst, insts.len()) {
                    return Value(equal);
                }
            }
        }
        let depth = match self.open.len() {
            1 => 0,
            _ => inst.operands().iter().fold(0, |depth, arg| depth.max(self.depths[arg.index()])),
        };
        self.push(inst, depth)
    }

    /// Puts the instructions in order, without those that no output needs.
    pub fn finish(mut self) -> Kernel {
        assert_eq!(self.open.len(), 1, "a loop is still open");
        self.closed.sort_unstable_by_key(|body| body[0]);
        let live = self.liveness();
        // The tables that found equal instructions have served, so one can hold the new names.
        let mut renamed = std::mem::take(&mut self.first_users);
        (self.known, self.depths) = Default::default();
        let mut count = 0;
        let mut rename = |value: usize, inst: Inst| {
            (renamed[value], count) = (Value(count), count + 1);
            inst.map(|arg| renamed[arg.index()])
        };
        let mut insts = Vec::new();
        if self.closed.is_empty() {
            // Without loops they are in order already, and need no second copy.
            let mut values = 0..;
            insts = self.insts;
            insts.retain_mut(|inst| {
                values.next().filter(|&value| live[value]).map(|value| *inst = rename(value, *inst)).is_some()
            });
        } else {
            insts.reserve(self.insts.len());
            let mut pending = vec![self.open[0].iter()];
            while let Some(scope) = pending.last_mut() {
                let Some(&value) = scope.next() else {
                    pending.pop();
                    continue;
                };
                if live[value.index()] {
                    if self.inst(value).op == Op::Loop {
                        pending.push(self.body(value)[1..].iter());
                    }
                    insts.push(rename(value.index(), *self.inst(value)));
                }
            }
        }
        insts.shrink_to_fit();
        let Builder { inputs, params, outputs, .. } = self;
        let kernel = Kernel::new(insts, inputs, params, outputs);
        debug_assert_eq!(kernel.verify(), Ok(()), "\n{kernel}");
        kernel
    }

    fn body(&self, header: Value) -> &[Value] {
        &self.closed[self.closed.partition_point(|body| body[0] < header)]
    }

    fn liveness(&self) -> Vec<bool> {
        // What an instruction keeps alive besides its operands: a state its `Next`, that `Next` the
        // loop's `End`, that its `While`, and that its `Loop`.
        let mut keeps = vec![None; if self.closed.is_empty() { 0 } else { self.insts.len() }];
        for body in &self.closed {
            let end = body[body.len() - 1];
            for &value in body {
                let inst = self.inst(value);
                let (owner, kept) = match inst.op {
                    Op::Next => {
                        keeps[inst.args[0].index()] = Some(value);
                        (value, end)
                    }
                    Op::While => {
                        keeps[end.index()] = Some(value);
                        (value, body[0])
                    }
                    _ => continue,
                };
                keeps[owner.index()] = Some(kept);
            }
        }
        // One backward sweep settles everything but what a loop's back edge reaches.
        let mut live = vec![false; self.insts.len()];
        let mut late = Vec::new();
        for (index, inst) in self.insts.iter().enumerate().rev() {
            if live[index] || inst.op.has_effect() {
                live[index] = true;
                inst.operands().iter().for_each(|arg| live[arg.index()] = true);
                late.extend(keeps.get(index).copied().flatten());
            }
        }
        while let Some(value) = late.pop() {
            if !std::mem::replace(&mut live[value.index()], true) {
                late.extend(self.inst(value).operands());
                late.extend(keeps[value.index()]);
            }
        }
        live
    }
}
