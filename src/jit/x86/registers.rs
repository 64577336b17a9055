//! Keeps virtual registers in real ones, evicting the one whose next use is furthest away.

use super::Width;
use super::abi::{self, FRAME, PARAMS, POOL};
use super::encode::{Address, Encoder, Rm};
use super::inst::{Home, NONE, Reg, Virtual};
use super::liveness::NEVER;
use super::opcodes::{BROADCAST, KMOV, KSTORE, LOAD, MEMORY, MOVE, Opcode, STORE, W};

/// A real register: the vectors from 0, and the mask registers from `FIRST_MASK`.
pub(super) type Real = u8;

pub(super) const FIRST_MASK: Real = 32;
pub(super) const REALS: usize = 40;

/// A constant or spilled value that is needed again within this many instructions is worth a register.
const SOON: u32 = 32;

#[derive(Clone, Copy)]
pub(super) struct Status {
    pub home: Home,
    pub real: Option<Real>,
    pub is_mask: bool,
    /// Whether its home holds its value.
    pub saved: bool,
    /// Whether its place in the frame outlives it, as that of a loop's variable does.
    pub keeps_home: bool,
}

pub(super) struct Registers {
    pub code: Encoder,
    pub status: Vec<Status>,
    pub owner: [Reg; REALS],
    /// The next use of each real register's owner.
    pub next: [u32; REALS],
    free: u64,
    /// The real registers that the current instruction needs.
    locked: u64,
    /// The position of the current instruction.
    at: u32,
    free_slots: Vec<u32>,
    pub frame_bytes: u32,
}

impl Registers {
    pub fn new(code: Encoder, regs: &[Virtual]) -> Registers {
        let status = |&Virtual { home, is_mask, .. }| Status {
            home,
            real: None,
            is_mask,
            saved: home != Home::None,
            keeps_home: false,
        };
        Registers {
            code,
            status: regs.iter().map(status).collect(),
            owner: [NONE; REALS],
            next: [NEVER; REALS],
            free: u64::MAX,
            locked: 0,
            at: 0,
            free_slots: Vec::new(),
            frame_bytes: abi::SAVE_AREA,
        }
    }

    /// Moves on to the instruction at `at`.
    #[inline]
    pub fn start(&mut self, at: u32) {
        (self.at, self.locked) = (at, 0);
    }

    #[inline]
    pub fn real(&self, reg: Reg) -> Option<Real> {
        self.status[reg as usize].real
    }

    #[inline]
    pub fn is_uniform(&self, reg: Reg) -> bool {
        !matches!(self.status[reg as usize].home, Home::None | Home::Frame(_))
    }

    /// Whether the value's real register can be given up after this use, given the next.
    #[inline]
    pub fn is_done(&self, reg: Reg, next: u32) -> bool {
        next == NEVER || self.is_uniform(reg) && next - self.at > SOON
    }

    #[inline]
    pub fn lock(&mut self, reg: Reg) {
        self.locked |= self.real(reg).map_or(0, |real| 1 << real);
    }

    #[inline]
    fn class(&self, is_mask: bool) -> u64 {
        match (is_mask, self.code.width) {
            (true, _) => 0xfe << FIRST_MASK,
            (false, Width::Avx512) => 0xffff_ffff,
            (false, Width::Avx2) => 0xffff,
        }
    }

    /// A real register that holds nothing, locked for the current instruction.
    #[inline]
    pub fn vacant(&mut self, is_mask: bool) -> Real {
        let usable = self.class(is_mask) & !self.locked;
        let real = match self.free & usable {
            0 => self.evict(usable),
            free => free.trailing_zeros() as Real,
        };
        self.locked |= 1 << real;
        real
    }

    fn evict(&mut self, mut usable: u64) -> Real {
        let mut furthest = (0, 0);
        while usable != 0 {
            let real = usable.trailing_zeros() as usize;
            usable &= usable - 1;
            // One that is saved already costs no store, so it counts as further away.
            let weight = 1 + u64::from(self.status[self.owner[real] as usize].saved);
            furthest = furthest.max((u64::from(self.next[real] - self.at) * weight, real as Real));
        }
        let reg = self.owner[usize::from(furthest.1)];
        self.save(reg);
        self.unassign(reg);
        furthest.1
    }

    #[inline]
    pub fn assign(&mut self, reg: Reg, real: Real, next: u32) {
        self.status[reg as usize].real = Some(real);
        (self.owner[usize::from(real)], self.next[usize::from(real)]) = (reg, next);
        self.free &= !(1 << real);
    }

    #[inline]
    pub fn unassign(&mut self, reg: Reg) {
        if let Some(real) = self.status[reg as usize].real.take() {
            self.owner[usize::from(real)] = NONE;
            self.free |= 1 << real;
        }
    }

    /// Notes that a source has been read, and when it is next needed.
    #[inline]
    pub fn used(&mut self, reg: Reg, next: u32) {
        if self.is_done(reg, next) {
            self.release(reg);
        } else if let Some(real) = self.real(reg) {
            self.next[usize::from(real)] = next;
        }
    }

    /// Frees all that a value holds. A uniform one can still be read from its home.
    #[inline]
    pub fn release(&mut self, reg: Reg) {
        self.unassign(reg);
        let status = &mut self.status[reg as usize];
        if let (Home::Frame(slot), false) = (status.home, status.keeps_home) {
            self.free_slots.push(slot);
            status.home = Home::None;
        }
    }

    /// The value's place in the frame, which it is given if it has none.
    pub fn slot(&mut self, reg: Reg) -> u32 {
        if let Home::Frame(slot) = self.status[reg as usize].home {
            return slot;
        }
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.frame_bytes += self.code.width.bytes() as u32;
            self.frame_bytes - self.code.width.bytes() as u32
        });
        self.status[reg as usize].home = Home::Frame(slot);
        slot
    }

    /// Makes sure that the value's home holds it.
    pub fn save(&mut self, reg: Reg) {
        if let Status { real: Some(real), saved: false, .. } = self.status[reg as usize] {
            let slot = self.slot(reg);
            self.store(real, slot);
            self.status[reg as usize].saved = true;
        }
    }

    pub fn store(&mut self, real: Real, slot: u32) {
        let op = if real < FIRST_MASK { STORE } else { KSTORE };
        self.code.vector(op, real, 0, Rm::Mem(self.address(Home::Frame(slot))));
    }

    pub fn load(&mut self, real: Real, home: Home) {
        let op = match home {
            Home::Splat { wide, .. } | Home::Param { wide, .. } => BROADCAST[usize::from(wide)],
            _ if real < FIRST_MASK => LOAD,
            _ => KMOV[0],
        };
        self.code.vector(op, real, 0, Rm::Mem(Address { broadcast: false, ..self.address(home) }));
    }

    /// Copies a value to a real register, from wherever it is.
    pub fn copy(&mut self, to: Real, reg: Reg) {
        match self.status[reg as usize] {
            Status { real: Some(from), .. } if from == to => {}
            Status { real: Some(from), .. } => {
                self.code.vector(if to < FIRST_MASK { MOVE } else { KMOV[0] }, to, 0, Rm::Reg(from));
            }
            Status { home, .. } => self.load(to, home),
        }
    }

    #[inline]
    fn address(&self, home: Home) -> Address {
        let whole = self.code.width.bytes() as u8;
        let element =
            |base, offset, wide| Address { broadcast: true, ..Address::new(base, offset, 4 << u8::from(wide)) };
        match home {
            Home::Frame(slot) => Address::new(FRAME, slot as i32 - abi::frame_bias(self.code.width), whole),
            Home::Pool(offset) => Address::new(POOL, offset as i32 - abi::POOL_BIAS, whole),
            Home::Splat { offset, wide } => element(POOL, offset as i32 - abi::POOL_BIAS, wide),
            Home::Param { index, wide } => element(PARAMS, 8 * index as i32, wide),
            Home::None => unreachable!("a value is read before it is defined"),
        }
    }

    /// The value in a real register, locked for the current instruction.
    #[inline]
    pub fn fetch(&mut self, reg: Reg) -> Real {
        let Status { real, home, is_mask, .. } = self.status[reg as usize];
        if let Some(real) = real {
            self.locked |= 1 << real;
            return real;
        }
        let real = self.vacant(is_mask);
        self.load(real, home);
        self.assign(reg, real, self.at);
        real
    }

    /// The value as the last source of `op`, which may be in memory, given its next use.
    #[inline]
    pub fn operand(&mut self, op: Opcode, reg: Reg, next: u32) -> Rm {
        let Status { real, home, .. } = self.status[reg as usize];
        let readable = match home {
            Home::Splat { wide, .. } | Home::Param { wide, .. } => {
                self.code.width == Width::Avx512 && wide == op.has(W)
            }
            _ => true,
        };
        let has_room = || (self.free & self.class(false) & !self.locked).count_ones() > 2;
        if real.is_some() || !readable || !op.has(MEMORY) || next - self.at <= SOON && has_room() {
            return Rm::Reg(self.fetch(reg));
        }
        Rm::Mem(self.address(home))
    }

    /// A real register that holds the value and may be overwritten, given the value's next use.
    #[inline]
    pub fn overwritable(&mut self, reg: Reg, next: u32) -> Real {
        if let Some(real) = self.real(reg).filter(|_| self.is_done(reg, next)) {
            return real;
        }
        let real = self.vacant(self.status[reg as usize].is_mask);
        self.copy(real, reg);
        real
    }
}
