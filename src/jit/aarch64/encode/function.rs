//! What stands around a step: the entry, the loop over the batch, the return, and the calls of Rust.

use super::*;
use crate::jit::inst::save_slot;
use crate::jit::load::REPORTED;

/// The address to return to, and the caller's frame pointer, which is never changed.
const LINK: [Gpr; 2] = [29, 30];

/// Two registers that go on the stack together.
#[derive(Clone, Copy)]
struct Pair {
    is_vectors: bool,
    registers: [u8; 2],
}

impl Pair {
    fn general(registers: [Gpr; 2]) -> Pair {
        Pair { is_vectors: false, registers }
    }

    fn write(self, asm: &mut Assembler, ops: [Opcode; 2]) {
        asm.put(ops[usize::from(self.is_vectors)].with(RA, self.registers[1].into()), [self.registers[0]]);
    }
}

impl Encoder<'_> {
    pub(super) fn function(
        mut self,
        insts: &[Allocated],
        step: usize,
        row_starts: Option<usize>,
        mode: ExecutionMode,
    ) -> Vec<u32> {
        let saved = self.callers_registers();
        self.prologue(&saved, mode);
        row_starts.into_iter().for_each(|offset| self.first_row(offset));
        let (residents, body) = insts.split_at(insts.partition_point(|inst| matches!(inst.action, Action::Resident)));
        self.instructions(residents);

        let top = self.label();
        self.instructions(body);
        if row_starts.is_some() {
            self.next_in_rows(top, step);
        } else if !self.pitches.is_empty() {
            self.advance();
            self.asm.compare(STEPS_DONE, STEPS);
            self.asm.jump_back_if(When::BELOW, top);
        }
        self.epilogue(&saved);
        self.asm.words
    }

    /// The registers that the code changes, and that its caller counts on.
    fn callers_registers(&self) -> Vec<Pair> {
        let spare = if self.needs.has_gather { &SPARE } else { self.pointers };
        let general = (19..29).step_by(2).filter(|low| spare.contains(low)).map(|low| [low, low + 1]);
        let is_written = |low: &u8| self.written().any(|register| vector(register) & !1 == *low);
        let vectors = (8..16).step_by(2).filter(is_written);
        let vectors = vectors.map(|low| Pair { is_vectors: true, registers: [low, low + 1] });
        self.needs.has_patch.then_some(LINK).into_iter().chain(general).map(Pair::general).chain(vectors).collect()
    }

    fn written(&self) -> impl Iterator<Item = Register> + use<> {
        let bits = self.needs.registers;
        (0..32).filter(move |register| bits >> register & 1 == 1)
    }

    fn prologue(&mut self, saved: &[Pair], mode: ExecutionMode) {
        let asm = &mut self.asm;
        asm.put(LANDING, []);
        saved.iter().for_each(|pair| pair.write(asm, PUSH));
        asm.load_word(ARRAYS, field!(arrays));
        asm.load_word(PARAMS, field!(params));
        asm.load_word(POOL, field!(pool));
        asm.load_word(FRAME, field!(frame));
        if self.needs.has_loop {
            asm.load_word(CANCELLED, field!(cancelled));
        }
        if !self.pitches.is_empty() || mode == ExecutionMode::Checked {
            asm.load_word(STEPS, field!(steps));
            asm.mov_constant(STEPS_DONE, 0);
        }
        if mode == ExecutionMode::Checked {
            self.returns.push(asm.jump_if(When::zero(STEPS)));
        }
        self.pointers.iter().enumerate().for_each(|(array, &pointer)| asm.load_word(pointer, start_of(array)));
    }

    /// Moves `ARRAYS` to a copy at this offset in the frame, which can then go on from row to row.
    fn first_row(&mut self, offset: usize) {
        let asm = &mut self.asm;
        for array in 0..self.pitches.len() {
            asm.load_word(SCRATCH, start_of(array));
            asm.store_word(SCRATCH, in_frame((offset + 8 * array) as u32));
        }
        asm.add_constant(ARRAYS, FRAME, offset as i32);
        asm.load_word(STEPS, field!(last_step));
        asm.mov_constant(ROWS_DONE, 0);
    }

    /// Goes back to `top` for the next step of a row, and then for the first of the next row.
    fn next_in_rows(&mut self, top: usize, step: usize) {
        let asm = &mut self.asm;
        asm.add_constant(SCRATCH, STEPS_DONE, 0);
        asm.add_constant(STEPS_DONE, STEPS_DONE, step as i32);
        asm.compare(STEPS_DONE, STEPS);
        asm.put(CSEL_LO, [STEPS_DONE, STEPS_DONE, STEPS]);
        asm.compare(SCRATCH, STEPS);
        asm.jump_back_if(When::BELOW, top);

        // The next step sets these two afresh.
        let (strides, row) = (TABLE, STEP);
        asm.load_word(strides, field!(row_strides));
        for start in (0..self.pitches.len()).map(start_of) {
            asm.load_word(row, start);
            asm.load_word(SCRATCH, Address { base: strides, ..start });
            asm.put(ADD_SCALED, [row, row, SCRATCH]);
            asm.store_word(row, start);
        }
        asm.mov_constant(STEPS_DONE, 0);
        asm.add_constant(ROWS_DONE, ROWS_DONE, 1);
        asm.load_word(SCRATCH, field!(rows));
        asm.compare(ROWS_DONE, SCRATCH);
        asm.jump_back_if(When::BELOW, top);
    }

    fn epilogue(&mut self, saved: &[Pair]) {
        const RETURNED: Gpr = 0;
        let asm = &mut self.asm;
        self.returns.iter().for_each(|&jump| asm.land(jump));
        asm.mov_constant(RETURNED, 0);
        let exit = asm.label();
        saved.iter().rev().for_each(|pair| pair.write(asm, POP));
        asm.put(RET, []);

        let call_out = asm.label();
        if self.needs.has_patch {
            self.call_out();
        }
        let asm = &mut self.asm;
        for &(jump, ref path) in &self.cold_paths {
            asm.land(jump);
            if let ColdPath::Patch(patch) | ColdPath::Report(patch) = *path {
                asm.mov_constant(SCRATCH, patch.into());
                asm.call_back(call_out);
            }
            match *path {
                ColdPath::Patch(_) => {}
                ColdPath::Raise(fault) => asm.mov_constant(RETURNED, (fault + 1).into()),
                ColdPath::Report(_) => asm.mov_constant(RETURNED, REPORTED.into()),
            }
            asm.jump_back(if matches!(path, ColdPath::Patch(_)) { jump.position + 1 } else { exit });
        }
    }

    /// A subroutine that calls `Context::run_patch` for the patch in `SCRATCH`, with every vector in its save slot.
    fn call_out(&mut self) {
        let general = || (0..16).step_by(2).map(|low| [low, low + 1]).chain([LINK]).map(Pair::general);
        self.written().for_each(|register| self.asm.store(vector(register), 16, in_frame(save_slot(register))));
        general().for_each(|pair| pair.write(&mut self.asm, PUSH));
        // `CONTEXT` is the first argument already.
        self.asm.add_constant(1, SCRATCH, 0);
        self.asm.load_word(SCRATCH, field!(run_patch));
        self.asm.put(BLR, [0, SCRATCH]);
        Vec::from_iter(general()).iter().rev().for_each(|pair| pair.write(&mut self.asm, POP));
        self.written().for_each(|register| self.asm.load(vector(register), 16, in_frame(save_slot(register))));
        self.asm.put(RET, []);
    }
}
