//! What surrounds the instructions of a step: the entry, the loops over steps, rows and phases, the exit and the cold paths.

use super::*;

impl Encoder<'_> {
    pub(super) fn prologue(&mut self, mode: ExecutionMode) {
        let asm = &mut self.asm;
        SAVED.into_iter().for_each(|gpr| asm.push(gpr));
        asm.mov(CONTEXT, RDI);
        asm.mov(ARRAYS, field!(RDI, arrays));
        asm.mov(PARAMS, field!(RDI, params));
        asm.mov(POOL, field!(RDI, pool));
        asm.lea(POOL, Address::word(POOL, POOL_BIAS));
        asm.xor(STEPS_DONE, STEPS_DONE);
        self.load_frame();
        self.load_volatile();
        if mode == ExecutionMode::Checked {
            self.asm.cmp(STEPS_DONE, field!(CONTEXT, steps));
            self.returns.push(self.asm.jump_if(When::Zero));
        }
    }

    /// Moves `ARRAYS` to a copy at this offset in the frame, which can then go on from row to row.
    pub(super) fn first_row(&mut self, offset: usize) {
        let (asm, copy) = (&mut self.asm, offset as i32 - self.frame_bias);
        for at in (0..self.pitches.len() as i32).map(|array| 8 * array) {
            asm.mov(RAX, Address::word(ARRAYS, at));
            asm.store(Address::word(FRAME, copy + at), RAX);
        }
        asm.lea(ARRAYS, Address::word(FRAME, copy));
        asm.xor(ROWS_DONE, ROWS_DONE);
    }

    fn load_frame(&mut self) {
        self.asm.mov(FRAME, field!(CONTEXT, frame));
        self.asm.lea(FRAME, Address::word(FRAME, self.frame_bias));
    }

    fn load_volatile(&mut self) {
        if !self.pitches.is_empty() {
            self.asm.mov(LOOKAHEAD, field!(CONTEXT, lookahead));
            self.asm.mov(STREAMING, field!(CONTEXT, streaming));
        }
        self.asm.mov(CANCELLED, field!(CONTEXT, cancelled));
        if self.has_tables {
            self.asm.mov(TABLES, field!(CONTEXT, tables));
        }
    }

    /// Goes back to `top` for the next step of a row, and then for the first of the next row.
    pub(super) fn next_in_rows(&mut self, top: usize, step: usize) {
        let asm = &mut self.asm;
        asm.mov(RCX, field!(CONTEXT, last_step));
        asm.mov(RDX, STEPS_DONE);
        asm.lea(STEPS_DONE, Address::word(STEPS_DONE, step as i32));
        asm.cmp(STEPS_DONE, RCX);
        asm.cmova(STEPS_DONE, RCX);
        asm.cmp(RDX, RCX);
        asm.jump_back_if(When::Below, top);

        asm.mov(RDX, field!(CONTEXT, row_strides));
        for at in (0..self.pitches.len() as i32).map(|array| 8 * array) {
            asm.mov(RAX, Address::word(ARRAYS, at));
            asm.add(RAX, Address::word(RDX, at));
            asm.store(Address::word(ARRAYS, at), RAX);
        }
        asm.xor(STEPS_DONE, STEPS_DONE);
        asm.lea(ROWS_DONE, Address::word(ROWS_DONE, 1));
        asm.cmp(ROWS_DONE, field!(CONTEXT, rows));
        asm.jump_back_if(When::Below, top);
    }

    /// Goes back to `top` for the same step of the next stream, and then for the next step of the first.
    pub(super) fn next_step(&mut self, top: usize) {
        let asm = &mut self.asm;
        asm.add(STEPS_DONE, field!(CONTEXT, stream_steps));
        asm.cmp(STEPS_DONE, field!(CONTEXT, steps));
        asm.jump_back_if(When::Below, top);
        asm.mov(STEPS_DONE, field!(CONTEXT, step_in_stream));
        asm.lea(STEPS_DONE, Address::word(STEPS_DONE, 1));
        asm.store(field!(CONTEXT, step_in_stream), STEPS_DONE);
        asm.cmp(STEPS_DONE, field!(CONTEXT, stream_steps));
        asm.jump_back_if(When::Below, top);
    }

    /// Starts the first phase, for a whole bundle or for the steps that are left.
    pub(super) fn begin_bundle(&mut self, bundle: Bundle) {
        let asm = &mut self.asm;
        asm.store(field!(CONTEXT, bundle_start), STEPS_DONE);
        asm.lea(RAX, Address::word(STEPS_DONE, bundle.steps as i32));
        asm.cmp(RAX, field!(CONTEXT, steps));
        asm.cmova(RAX, field!(CONTEXT, steps));
        asm.store(field!(CONTEXT, bundle_end), RAX);
        self.phase = asm.here();
    }

    /// Repeats the current phase for the rest of the bundle.
    pub(super) fn finish_phase(&mut self) {
        let (asm, bundle) = (&mut self.asm, self.bundle.expect("code with a cut has a bundle"));
        asm.lea(FRAME, Address::word(FRAME, bundle.spill_bytes as i32));
        asm.lea(STEPS_DONE, Address::word(STEPS_DONE, 1));
        asm.cmp(STEPS_DONE, field!(CONTEXT, bundle_end));
        asm.jump_back_if(When::Below, self.phase);
        self.load_frame();
    }

    pub(super) fn next_bundle(&mut self, top: usize) {
        self.finish_phase();
        self.asm.cmp(STEPS_DONE, field!(CONTEXT, steps));
        self.asm.jump_back_if(When::Below, top);
    }

    pub(super) fn epilogue(&mut self) {
        let asm = &mut self.asm;
        self.returns.iter().for_each(|&jump| asm.land(jump));
        asm.xor(RAX, RAX);
        let exit = asm.here();
        asm.vzeroupper();
        SAVED.into_iter().rev().for_each(|gpr| asm.pop(gpr));
        asm.ret();

        let call_out = asm.here();
        if self.cold_paths.iter().any(|(_, path)| matches!(path, ColdPath::Patch(_) | ColdPath::Report(_))) {
            self.call_out();
        }
        let asm = &mut self.asm;
        for &(jump, ref path) in &self.cold_paths {
            asm.land(jump);
            match *path {
                ColdPath::Raise(fault) => {
                    asm.mov_constant(RAX, fault + 1);
                    asm.jump_back(exit);
                }
                ColdPath::Patch(patch) => {
                    asm.mov_constant(RSI, patch);
                    asm.call_back(call_out);
                    asm.jump_back(jump.end);
                }
                ColdPath::Report(patch) => {
                    asm.mov_constant(RSI, patch);
                    asm.call_back(call_out);
                    asm.mov_constant(RAX, REPORTED);
                    asm.jump_back(exit);
                }
                ColdPath::Stream { ref stores, resume } => {
                    stores.iter().for_each(|&(source, address)| asm.vector(STREAM, source, 0, address));
                    asm.jump_back(resume);
                }
            }
        }
    }

    /// A subroutine that calls `Context::run_patch` with every register in its save slot.
    fn call_out(&mut self) {
        let count = if has_evex(self.asm.unit) { REGISTERS } else { self.asm.unit.vector_registers };
        let saves =
            (0..count as Register).map(|register| (register, Operand::Memory(Memory::Frame(save_slot(register)))));
        if self.bundle.is_some() {
            // All the steps of a bundle share the save slots.
            self.asm.mov(RAX, FRAME);
            self.load_frame();
            self.asm.sub(RAX, FRAME);
            self.asm.store(field!(CONTEXT, spill_shift), RAX);
        }
        saves.clone().for_each(|(register, slot)| self.spill(register, slot));
        self.asm.vzeroupper();
        // Pushing it twice keeps the stack aligned.
        self.asm.push(MISSED);
        self.asm.push(MISSED);
        self.asm.mov(RDI, CONTEXT);
        self.asm.call(field!(CONTEXT, run_patch));
        self.asm.pop(MISSED);
        self.asm.pop(MISSED);
        saves.for_each(|(register, slot)| self.copy(register, slot));
        if self.bundle.is_some() {
            self.asm.add(FRAME, field!(CONTEXT, spill_shift));
        }
        self.load_volatile();
        self.asm.ret();
    }
}
