//! Machine instructions on virtual registers: what selection hands to allocation.

use pointfuse_dyn::ir::Routine;

use super::opcodes::Opcode;

/// A virtual register, written once. They are numbered in the order of their definitions.
pub(super) type Reg = u32;

/// No register.
pub(super) const NONE: Reg = 0;

/// The positions of an instruction's sources: in `vvvv`, in `r/m`, the one that the result
/// overwrites, and the write mask.
pub(super) const FIRST: usize = 0;
pub(super) const LAST: usize = 1;
pub(super) const TIED: usize = 2;
pub(super) const MASK: usize = 3;

/// Where a virtual register's value can be read from memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Home {
    /// Nowhere yet.
    None,
    /// A whole vector or a mask at this offset in the frame.
    Frame(u32),
    /// A whole vector at this offset in the pool.
    Pool(u32),
    /// One element at this offset in the pool.
    Splat { offset: u32, wide: bool },
    /// One element, the run-time parameter with this number.
    Param { index: u32, wide: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// The sources are at their positions.
    Plain,
    /// The same, and the lanes outside the write mask become zero.
    Zeroing,
    /// A shift of `LAST` by a constant, with this opcode extension.
    Shift(u8),
    /// The result is in `r/m` and `FIRST` in `reg`.
    Extract,
    /// A blend of `FIRST` and `LAST` by `MASK`, which is a vector.
    Blend,
    /// `FIRST * LAST + TIED`, in whichever of its three forms suits.
    Fma,
    /// The result is `TIED`.
    Copy,
    /// Reads the entries that `FIRST` indexes from the table at the pool offset `Inst::extra`.
    Gather,
    /// Accesses `bytes` of the array `Inst::extra`, `offset` bytes past where the current step begins in it.
    Load {
        bytes: u8,
        offset: i32,
    },
    /// The same, to write `FIRST`.
    Store {
        bytes: u8,
        offset: i32,
    },

    // A loop is its `Phi`s, `Begin`, instructions, `Exit`, its `Keep`s, instructions, `Next`s, `End`.
    /// A variable of the loop, which starts as `TIED`.
    Phi,
    Begin,
    /// Leaves the loop if the masks `FIRST` and `LAST` are both empty.
    Exit,
    /// Adds the lanes of the mask `FIRST` to a tally, which starts here if `Inst::extra` is 0.
    Tally,
    /// An exit for a tally of running lanes out of `step`. It leaves if there are none, or once the idle
    /// lanes have missed more than `Inst::extra` rounds for each of them.
    Suspend {
        step: u8,
    },
    /// After the loop, the result is what `FIRST` was at the exit.
    Keep,
    /// The variable `Inst::extra` takes the value `FIRST`, which nothing else reads.
    Next,
    /// `Inst::extra` is the loop's first register.
    End,

    /// Returns from the kernel with the fault `Inst::extra`, unless the masks `FIRST` and `LAST` are both empty.
    Raise,
    /// Runs the next of `Selected::sites` unless the masks `FIRST` and `LAST` are both empty.
    Patch,
    /// Follows a `Patch`: `FIRST` is the next of its masks and arguments.
    Pass,
    /// Follows those: `FIRST` is the next of its results, which it changes in place.
    Receive,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Inst {
    pub form: Form,
    pub op: Opcode,
    pub imm: Option<u8>,
    pub dst: Reg,
    pub src: [Reg; 4],
    pub extra: u32,
}

impl Inst {
    #[inline]
    pub fn new(form: Form, op: Opcode, first: Reg, last: Reg) -> Inst {
        Inst { form, op, imm: None, dst: NONE, src: [first, last, NONE, NONE], extra: 0 }
    }

    /// An instruction that has no opcode of its own.
    #[inline]
    pub fn pseudo(form: Form, first: Reg, last: Reg) -> Inst {
        Inst::new(form, Opcode::default(), first, last)
    }

    /// One whose result is `source`.
    #[inline]
    pub fn copy(form: Form, source: Reg) -> Inst {
        Inst::pseudo(form, NONE, NONE).with(TIED, source)
    }

    #[inline]
    pub fn with(mut self, position: usize, reg: Reg) -> Inst {
        self.src[position] = reg;
        self
    }

    #[inline]
    pub fn imm(self, imm: u8) -> Inst {
        Inst { imm: Some(imm), ..self }
    }
}

/// A call of a routine for the rare lanes.
#[derive(Debug)]
pub(super) struct Site {
    pub routine: &'static Routine,
    /// The outputs of the routine that are used.
    pub outputs: Vec<u8>,
    /// The frame offsets of the vectors of the mask, then of each argument, then of each result.
    pub places: Vec<u32>,
}

/// What is known of a virtual register.
#[derive(Clone, Copy, Debug)]
pub(super) struct Virtual {
    pub home: Home,
    /// Whether it needs a mask register.
    pub is_mask: bool,
    /// The position of the instruction that defines it.
    pub def: u32,
}

/// One step of a kernel's loop over its points.
#[derive(Debug)]
pub(super) struct Selected {
    pub insts: Vec<Inst>,
    pub regs: Vec<Virtual>,
    pub pool: Vec<u8>,
    pub sites: Vec<Site>,
}
