//! The instructions that the stages hand on, and the machine that they are for.

use pointfuse_dyn::ir::Routine;

use super::target::Operation;
use crate::DType;

/// What the stages must know of a target's vectors.
#[derive(Clone, Copy, Debug)]
pub struct VectorUnit {
    pub bits: usize,
    pub vector_registers: usize,
    /// A bit for each mask register that may be used. With none, a mask is a vector whose lanes are all ones or zeros.
    pub mask_registers: u8,
    /// Whether an instruction that computes may have an operand in memory.
    pub reads_memory: bool,
    /// Whether an operand in memory may be one element that goes to every lane.
    pub has_splats: bool,
    /// How long its instructions take, if it has so few registers that long steps are to be cut into phases.
    pub timing: Option<fn(Action) -> Timing>,
}

impl VectorUnit {
    pub const fn bytes(self) -> usize {
        self.bits / 8
    }

    /// The bytes of an array of `dtype` that one vector stands for. No lane is narrower than 32 bits.
    pub fn bytes_of(self, dtype: DType) -> usize {
        self.bytes() * dtype.size().min(4) / 4
    }
}

/// How long an instruction takes, in fractions of a cycle.
#[derive(Clone, Copy)]
pub struct Timing {
    /// Until the next can start.
    pub issue: u32,
    /// Until its result can be used.
    pub latency: u32,
    /// Until the divider can take another, if it needs that.
    pub divider: u32,
}

impl Timing {
    pub const CYCLE: u32 = 4;
}

/// In code that is cut into phases, the steps that go through each phase together.
#[derive(Clone, Copy)]
#[cfg_attr(target_arch = "aarch64", expect(dead_code, reason = "NEON has registers enough to need no phases"))]
pub struct Bundle {
    pub steps: usize,
    /// The part of the frame that each step has for its spills.
    pub spill_bytes: usize,
}

/// One of the machine's registers: the vectors from 0, and the mask registers from `FIRST_MASK`.
pub type Register = u8;
pub const FIRST_MASK: Register = 32;
pub const REGISTERS: usize = 40;
/// Its low bits are zero, which is how an operand that is not there is encoded.
pub const NO_REGISTER: Register = 64;

/// The *frame* is the code's scratch memory. It starts with a slot where each register is saved while a routine runs.
pub const fn save_slot(register: Register) -> u32 {
    64 * register as u32
}

/// The offset in the frame of the slots for spills, which follow those.
pub const FIRST_SPILL: u32 = save_slot(REGISTERS as Register);

/// A virtual register, written once. They are numbered in the order of their definitions.
pub type Virtual = u32;
pub const NONE: Virtual = 0;

/// The positions of an instruction's sources. Only `LAST` may be in memory, the result overwrites `TIED`, and `MASK`
/// chooses among lanes.
pub const FIRST: usize = 0;
pub const LAST: usize = 1;
pub const TIED: usize = 2;
pub const MASK: usize = 3;

/// Where a value can be read from memory.
#[derive(Clone, Copy, Debug)]
pub enum Memory {
    /// A whole vector or a mask at this offset in the frame.
    Frame(u32),
    /// A whole vector at this offset in the *pool*, which holds the constants.
    Pool(u32),
    /// One element at this offset in the pool.
    Splat { offset: u32, wide: bool },
    /// One element, the run-time parameter with this number.
    Param { index: u32, wide: bool },
    /// One element, the greatest offset that lies in the batch's table with this number.
    LastOffset { table: u32, wide: bool },
}

/// Fills the first lanes of a vector from a table, one at a time. The target extends narrower numbers afterwards.
#[derive(Clone, Copy, Debug)]
pub struct Gather {
    pub table: TableAt,
    pub dtype: DType,
    pub imaginary: bool,
    pub offsets: Offsets,
    /// Which of those is the first that it takes, and how many it takes.
    pub first_lane: u8,
    pub lanes: u8,
}

#[derive(Clone, Copy, Debug)]
pub enum Offsets {
    /// The lanes of the first 128 bits of `FIRST`, and then those of `LAST`.
    Lanes { wide: bool },
    /// Four bytes of an array, so many past where the current step begins.
    Bytes { array: u32, offset: u16 },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TableAt {
    /// At this offset in the pool.
    Pool(u32),
    /// Where the batch's table with this number is.
    Batch(u32),
}

#[derive(Clone, Copy, Debug)]
#[cfg_attr(target_arch = "aarch64", expect(dead_code, reason = "NEON needs only some of the actions and fields"))]
pub enum Action {
    Compute(Operation),
    /// The product of two sources plus the one at the position `addend`. Allocation may reorder the three.
    MultiplyAdd {
        operation: Operation,
        addend: u8,
    },
    /// Computes on `FIRST` and one of the `rows` that begin at this offset in the pool. The offset of that row among
    /// them is in a wide lane of `LAST`, which is read from the frame.
    WithRow {
        operation: Operation,
        rows: u32,
        lane: u8,
    },
    /// Reads a table at offsets that lie within it.
    Gather(Gather),
    /// Reads a vector's worth of elements, `offset` bytes past where the current step begins in an array.
    Load {
        array: u32,
        offset: i32,
        dtype: DType,
    },
    /// Fills a vector with copies of so many bytes of an array, which are likewise `offset` bytes on.
    Splat {
        array: u32,
        offset: u8,
        bytes: u8,
    },
    /// Writes so many bytes from `FIRST`, where a load would read them.
    Store {
        operation: Operation,
        array: u32,
        offset: i32,
        bytes: u8,
    },
    /// The result is its one source.
    Copy,
    /// Writes `FIRST` to the frame. Only allocation makes these.
    Spill,
    /// Loads a constant or a parameter that keeps its register. Allocation puts these first, and they run only once.
    Resident,
    /// Ends a phase. No register keeps its value. Only allocation makes these.
    Cut,

    // A loop is its `Variable`s, `Begin`, instructions, `Exit`, its `Keep`s, instructions, `Next`s, `End`.
    /// A variable of the loop, which starts as `TIED`.
    Variable,
    Begin,
    /// Leaves the loop if the masks `FIRST` and `LAST` are both empty.
    Exit,
    /// Leaves it if the batch has no step left. Such a loop has a `NextStep` before its `End`.
    ExitAfterLastStep,
    NextStep,
    /// Adds the lanes of the mask `FIRST` to a tally.
    Tally {
        wide: bool,
        is_first: bool,
    },
    /// An exit for a tally of running lanes out of `lanes`. It leaves if there are none, or once the idle lanes have
    /// missed more than so many rounds for each of them, and for [`LANES_FOR_LEAVING`] more.
    Suspend {
        lanes: u8,
        rounds: u32,
    },
    /// After the loop, the result is what `FIRST` was at the exit.
    Keep,
    /// This variable takes the value `FIRST`, which nothing else reads.
    Next(Virtual),
    End {
        first_variable: Virtual,
    },

    /// Returns from the kernel with this fault, unless the masks `FIRST` and `LAST` are both empty.
    Raise(u32),
    /// Runs the [`Patch`] with this number on the same condition.
    Patch(u32),
    /// Does that, and then returns with what the patch has reported.
    Report(u32),
    /// Follows either: `FIRST` is the next of its masks and arguments.
    Pass(u32),
    /// Follows those: `FIRST` is the next of its results, which it changes in place.
    Receive(u32),
}

/// Leaving a loop early counts as moving so many more lanes than are still running.
pub const LANES_FOR_LEAVING: i32 = 4;

/// An instruction on virtual registers.
#[derive(Clone, Copy, Debug)]
pub struct Inst {
    pub action: Action,
    pub result: Virtual,
    pub sources: [Virtual; 4],
}

impl Inst {
    pub fn new(action: Action, first: Virtual, last: Virtual) -> Inst {
        Inst { action, result: NONE, sources: [first, last, NONE, NONE] }
    }

    pub fn compute(operation: Operation, first: Virtual, last: Virtual) -> Inst {
        Inst::new(Action::Compute(operation), first, last)
    }

    /// One whose result is `source`.
    pub fn copy(action: Action, source: Virtual) -> Inst {
        Inst::new(action, NONE, NONE).with(TIED, source)
    }

    pub fn with(mut self, position: usize, source: Virtual) -> Inst {
        self.sources[position] = source;
        self
    }
}

/// An instruction on the machine's registers. What was `TIED` is in `result` when it starts.
#[derive(Clone, Copy)]
pub struct Allocated {
    pub action: Action,
    pub result: Register,
    pub first: Register,
    pub last: Operand,
    pub mask: Register,
}

#[derive(Clone, Copy)]
pub enum Operand {
    Register(Register),
    Memory(Memory),
}

/// Work that machine code leaves to Rust, for the lanes of a mask.
#[derive(Debug)]
pub struct Patch {
    pub task: Task,
    /// Allocation lists where in the frame the vectors of the mask will be, then those of each argument and result.
    pub slots: Vec<u32>,
}

#[derive(Debug)]
pub enum Task {
    /// Calls a routine, of which these outputs are used.
    Call {
        routine: &'static Routine,
        outputs: Vec<u8>,
    },
    Report(Report),
}

/// Notes the fault and the detail that the first lane of the mask has.
#[derive(Clone, Copy, Debug)]
pub struct Report {
    pub has_wide_mask: bool,
    pub fault_and_detail: [Reported; 2],
}

#[derive(Clone, Copy, Debug)]
pub enum Reported {
    Constant(i64),
    /// It is the next argument.
    Passed {
        wide: bool,
    },
}
