//! Writes instructions as words, with as many more as an offset, a constant or a jump needs that does not fit one.

use super::opcodes::*;

/// A general register, by its number.
pub type Gpr = u8;

/// The assembler's own register, for what does not fit an instruction.
const OVERFLOW: Gpr = 16;

#[derive(Clone, Copy)]
pub struct Address {
    pub base: Gpr,
    pub offset: i32,
}

/// The condition of a jump: the instruction that jumps if it holds, and the one that jumps if it does not.
#[derive(Clone, Copy)]
pub struct When([Opcode; 2]);

impl When {
    pub const BELOW: When = When(IF_BELOW);
    pub const GREATER: When = When(IF_GREATER);

    pub fn zero(gpr: Gpr) -> When {
        When(IF_ZERO.map(|op| op.with(RD, gpr.into())))
    }

    pub fn opposite(self) -> When {
        When([self.0[1], self.0[0]])
    }
}

/// A jump whose target may not be set yet.
#[derive(Clone, Copy)]
pub struct Jump {
    pub position: usize,
    field: Field,
}

/// A load or a store of a whole vector, and the position after it.
#[derive(Clone, Copy)]
struct Transfer {
    is_store: bool,
    register: u8,
    address: Address,
    end: usize,
}

pub struct Assembler {
    pub words: Vec<u32>,
    /// Whether the code is too long for a jump with a condition to cross it.
    is_long: bool,
    /// The last transfer, unless something may jump to just after it.
    transfer: Option<Transfer>,
}

impl Assembler {
    pub fn new(capacity: usize, is_long: bool) -> Assembler {
        Assembler { words: Vec::with_capacity(capacity), is_long, transfer: None }
    }

    /// The position of the next instruction, as the target of a jump.
    pub fn label(&mut self) -> usize {
        self.transfer = None;
        self.words.len()
    }

    /// An instruction with these as its registers `D`, `N` and `M`, as far as it has them.
    #[inline]
    pub fn put<const COUNT: usize>(&mut self, op: Opcode, registers: [u8; COUNT]) {
        let op = [RD, RN, RM].into_iter().zip(registers).fold(op, |op, (field, number)| op.with(field, number.into()));
        self.words.push(op.0);
    }

    pub fn mov_constant(&mut self, to: Gpr, value: i64) {
        debug_assert!((i32::MIN.into()..=u32::MAX.into()).contains(&value));
        let (op, low, rest) = if value < 0 { (MOVN, !value, -1) } else { (MOVZ, value, 0) };
        self.put(op.with(HALF_WORD, low as i32), [to]);
        if value >> 16 != rest {
            self.put(MOVK.with(HALF_WORD, (value >> 16) as i32), [to]);
        }
    }

    pub fn add_constant(&mut self, to: Gpr, from: Gpr, value: i32) {
        if value == 0 && to == from {
            return;
        }
        if UNSIGNED.can_hold(value) {
            self.put(ADD_SMALL.with(UNSIGNED, value), [to, from]);
        } else if UNSIGNED.can_hold(-value) {
            self.put(SUB_SMALL.with(UNSIGNED, -value), [to, from]);
        } else if UNSIGNED.can_hold(value >> 12) {
            self.put(ADD_PAGES.with(UNSIGNED, value >> 12), [to, from]);
            self.add_constant(to, to, value & 0xfff);
        } else {
            self.mov_constant(OVERFLOW, value.into());
            self.put(ADD_SCALED, [to, from, OVERFLOW]);
        }
    }

    /// `to = from + count * factor`.
    pub fn add_multiple(&mut self, to: Gpr, from: Gpr, count: Gpr, factor: i32) {
        if factor.count_ones() == 1 {
            self.put(ADD_SCALED.with(SCALE, factor.ilog2() as i32), [to, from, count]);
        } else {
            self.mov_constant(OVERFLOW, factor.into());
            self.put(MADD.with(RA, from.into()), [to, count, OVERFLOW]);
        }
    }

    pub fn compare(&mut self, left: Gpr, right: Gpr) {
        self.put(CMP, [0, left, right]);
    }

    /// A load or a store whose offset counts in units of so many bytes.
    pub fn access(&mut self, op: Opcode, bytes: u8, register: u8, Address { base, offset }: Address) {
        let bytes = i32::from(bytes);
        if offset % bytes == 0 && UNSIGNED.can_hold(offset / bytes) {
            return self.put(op.with(UNSIGNED, offset / bytes), [register, base]);
        }
        let within_page = if offset > 0 && offset % bytes == 0 { offset & 0xfff } else { 0 };
        self.add_constant(OVERFLOW, base, offset - within_page);
        self.put(op.with(UNSIGNED, within_page / bytes), [register, OVERFLOW]);
    }

    pub fn load_word(&mut self, to: Gpr, from: Address) {
        self.access(LOAD_WORD, 8, to, from);
    }

    pub fn store_word(&mut self, from: Gpr, to: Address) {
        self.access(STORE_WORD, 8, from, to);
    }

    /// Reads so many bytes into the start of a vector, and clears the rest of it.
    pub fn load(&mut self, to: u8, bytes: u8, from: Address) {
        self.load_or_store(false, to, bytes, from);
    }

    pub fn store(&mut self, from: u8, bytes: u8, to: Address) {
        self.load_or_store(true, from, bytes, to);
    }

    /// Fills a vector with copies of so many bytes.
    pub fn load_copies(&mut self, to: u8, bytes: u8, Address { mut base, offset }: Address) {
        if offset != 0 {
            self.add_constant(OVERFLOW, base, offset);
            base = OVERFLOW;
        }
        self.put(LOAD_COPIES[bytes.ilog2() as usize], [to, base]);
    }

    fn load_or_store(&mut self, is_store: bool, register: u8, bytes: u8, address: Address) {
        let (ops, unaligned) = if is_store { (STORE, STUR) } else { (LOAD, LDUR) };
        let (is_whole, offset) = (bytes == 16, address.offset);
        let transfer = Transfer { is_store, register, address, end: self.words.len() + 1 };
        if is_whole && self.join_with_last(transfer) {
            return;
        }
        if is_whole && (offset < 0 || offset % 16 != 0) && SIGNED.can_hold(offset) {
            self.put(unaligned.with(SIGNED, offset), [register, address.base]);
        } else {
            self.access(ops[bytes.ilog2() as usize], bytes, register, address);
        }
        self.transfer = (is_whole && transfer.end == self.words.len()).then_some(transfer);
    }

    /// Makes the last instruction do this transfer too, if it does the same with the neighbouring vector.
    fn join_with_last(&mut self, next: Transfer) -> bool {
        let Some(last) = self.transfer.take().filter(|last| last.end == self.words.len()) else { return false };
        let (low, high) = if last.address.offset < next.address.offset { (last, next) } else { (next, last) };
        let Address { base, offset } = low.address;
        let is_alike = low.is_store == high.is_store && (low.is_store || low.register != high.register);
        let is_beside = high.address.base == base && high.address.offset == offset + 16;
        let can_join = is_alike && is_beside && offset % 16 == 0 && PAIR_OFFSET.can_hold(offset / 16);
        if can_join {
            let op = if low.is_store { STP } else { LDP };
            self.words.pop();
            self.put(op.with(RA, high.register.into()).with(PAIR_OFFSET, offset / 16), [low.register, base]);
        }
        can_join
    }

    pub fn jump_if(&mut self, When([holds, fails]): When) -> Jump {
        if self.is_long {
            self.put(fails.with(NEAR, 2), []);
            return self.jump();
        }
        self.branch(holds, NEAR)
    }

    pub fn jump(&mut self) -> Jump {
        self.branch(B, FAR)
    }

    pub fn jump_back_if(&mut self, when: When, target: usize) {
        let jump = self.jump_if(when);
        self.aim(jump, target);
    }

    pub fn jump_back(&mut self, target: usize) {
        let jump = self.jump();
        self.aim(jump, target);
    }

    pub fn call_back(&mut self, target: usize) {
        let call = self.branch(BL, FAR);
        self.aim(call, target);
    }

    /// Makes `jump` go to the next instruction written.
    pub fn land(&mut self, jump: Jump) {
        let here = self.label();
        self.aim(jump, here);
    }

    fn branch(&mut self, op: Opcode, field: Field) -> Jump {
        self.put(op, []);
        Jump { position: self.words.len() - 1, field }
    }

    fn aim(&mut self, Jump { position, field }: Jump, target: usize) {
        self.words[position] = Opcode(self.words[position]).with(field, target as i32 - position as i32).0;
    }
}
