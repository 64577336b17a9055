//! Reads and writes the batch's arrays and tables.

use super::*;

impl Encoder<'_> {
    /// A load for each lane serves every type of element. On Zen 3 it takes three quarters of the time of a gather
    /// instruction, and half of what it would if the offsets went through memory. A lone number of 32 bits or more goes to
    /// every lane.
    pub(super) fn gather(&mut self, gather: Gather, inst: &Allocated) {
        let Gather { table, dtype, imaginary, offsets, first_lane, lanes } = gather;
        let (base, start) = match table {
            TableAt::Pool(offset) => (self.bases.pool, offset as i32 - POOL_BIAS),
            TableAt::Batch(table) => {
                if self.addressed_table.replace(table) != Some(table) {
                    self.asm.mov(RSI, Address::word(TABLES, table_field(table, offset_of!(HostTable, first))));
                }
                (RSI, 0)
            }
        };
        let (result, size) = (inst.result, dtype.part().size() as u8);
        let (start, scale) = (start + if imaginary { size.into() } else { 0 }, dtype.size().ilog2().min(3) as u8);
        if size < 4 {
            self.asm.vector(PXOR[0], result, result, result);
        }
        for lane in 0..lanes {
            let (offset, asm) = (self.take_offset(offsets, inst, first_lane + lane, lane == 0), &mut self.asm);
            if dtype == DType::C128 {
                // An address cannot scale by 16.
                asm.add(offset, offset);
            }
            let number = Address { index: Some((offset, scale)), ..Address::new(base, start, size) };
            if lanes == 1 && size >= 4 {
                asm.vector(BROADCAST[usize::from(size == 8)], result, 0, number);
            } else if lane == 0 && size >= 4 {
                asm.vector(LOAD_LOW[usize::from(size == 8)], result, 0, number);
            } else {
                let place = (lane + 1) * size.max(4) / size - 1;
                asm.compute(PINSR[size.ilog2() as usize].imm(place), result, result, number.into(), NO_REGISTER);
            }
        }
    }

    /// Puts the offset in this lane into a general register. Unless it `is_first`, `RDX` holds what was read for the last.
    fn take_offset(&mut self, offsets: Offsets, inst: &Allocated, lane: u8, is_first: bool) -> Gpr {
        let Operand::Register(last) = inst.last else { unreachable!("offsets are not in the frame") };
        let mut take_word = |word: u8| {
            let source = if word < 2 { inst.first } else { last };
            self.asm.compute(WORD_TO_GPR[usize::from(word % 2)], source, 0, RDX.into(), NO_REGISTER);
        };
        match offsets {
            Offsets::Lanes { wide: true } => take_word(lane),
            Offsets::Lanes { wide: false } if lane % 2 == 1 => self.asm.shr(RDX, 32),
            Offsets::Lanes { wide: false } => {
                take_word(lane / 2);
                self.asm.mov_low(RCX, RDX);
                return RCX;
            }
            Offsets::Bytes { array, offset } => {
                if is_first {
                    let bytes = self.element(array, offset.into(), 4);
                    self.asm.mov_low(RDX, bytes);
                }
                if lane == 2 {
                    self.asm.shr(RDX, 16);
                }
                self.asm.mov_byte(RCX, RDX, lane % 2 == 1);
                return RCX;
            }
        }
        RDX
    }

    /// The address of some bytes of the current step of an array.
    pub(super) fn element(&mut self, array: u32, offset: i32, bytes: u8) -> Address {
        let start = Address::word(ARRAYS, 8 * array as i32);
        match self.pitches.get(array as usize) {
            _ if self.addressed.replace(array) == Some(array) => {}
            Some(&pitch) if pitch != 0 => {
                self.asm.imul(RAX, STEPS_DONE, pitch);
                self.asm.add(RAX, start);
            }
            _ => self.asm.mov(RAX, start),
        }
        Address::new(RAX, offset, bytes)
    }

    pub(super) fn load(&mut self, to: Register, array: u32, offset: i32, dtype: DType) {
        let op = match dtype {
            DType::I8 => PMOVSXBD,
            DType::I16 => PMOVSXWD,
            DType::U8 | DType::Bool => PMOVZXBD,
            DType::U16 => PMOVZXWD,
            DType::F16 => CVTPH2PS,
            _ => LOAD,
        };
        let address = self.element(array, offset, self.asm.unit.bytes_of(dtype) as u8);
        self.asm.vector(op, to, 0, address);
        // Short rows are in the cache, and loads are what their code waits for.
        let comes_from_afar = !self.takes_rows && self.pitches.get(array as usize).is_some_and(|&pitch| pitch != 0);
        if comes_from_afar && self.prefetched.replace((array, offset >> 6)) != Some((array, offset >> 6)) {
            self.asm.prefetch(Address { index: Some((LOOKAHEAD, 0)), ..address });
        }
    }

    /// Neighbouring stores share one test of whether to stream them, since each jump to a twin takes several cycles.
    pub(super) fn store(&mut self, op: Opcode, source: Register, address: Address, may_stream: bool) {
        let (asm, may_stream) = (&mut self.asm, may_stream && op == STORE);
        let follows_store =
            matches!(self.cold_paths.last(), Some((_, ColdPath::Stream { resume, .. })) if *resume == asm.here());
        if may_stream && !follows_store {
            asm.test(STREAMING, STREAMING);
            self.cold_paths.push((asm.jump_if(When::NotZero), ColdPath::Stream { stores: Vec::new(), resume: 0 }));
        }
        asm.compute(op, source, 0, address.into(), NO_REGISTER);
        if may_stream && let Some((_, ColdPath::Stream { stores, resume })) = self.cold_paths.last_mut() {
            stores.push((source, address));
            *resume = asm.here();
        }
    }
}
