//! The primitives and what each one means.

use std::hash::{Hash, Hasher};

use super::Routine;
use crate::DType;
use crate::math::lane::Table;

/// The type of a lane. Where a value is given by its bits, they are zero-extended to `u64`, and a
/// truth value is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Ty {
    Bool,
    I32,
    I64,
    F32,
    F64,
    /// The type of an instruction that gives no number.
    Unit,
}

impl Ty {
    /// The lane that holds an element of `dtype`, or one part of it if it is complex.
    pub const fn of(dtype: DType) -> Ty {
        match dtype {
            DType::Bool => Ty::Bool,
            DType::I64 | DType::U64 => Ty::I64,
            DType::F32 | DType::C64 => Ty::F32,
            DType::F64 | DType::C128 => Ty::F64,
            _ => Ty::I32,
        }
    }

    /// The element type that stores this lane whole.
    pub const fn dtype(self) -> DType {
        match self {
            Ty::Bool | Ty::Unit => DType::Bool,
            Ty::I32 => DType::I32,
            Ty::I64 => DType::I64,
            Ty::F32 => DType::F32,
            Ty::F64 => DType::F64,
        }
    }

    /// Whether this is `F32` or `F64`.
    pub const fn is_float(self) -> bool {
        matches!(self, Ty::F32 | Ty::F64)
    }

    /// Whether this is `I32` or `I64`.
    pub const fn is_int(self) -> bool {
        matches!(self, Ty::I32 | Ty::I64)
    }

    /// Whether this is `I64` or `F64`.
    pub const fn is_wide(self) -> bool {
        matches!(self, Ty::I64 | Ty::F64)
    }

    /// The value of this type with every bit set.
    pub const fn ones(self) -> u64 {
        match self {
            Ty::Bool | Ty::Unit => 1,
            Ty::I32 | Ty::F32 => u32::MAX as u64,
            Ty::I64 | Ty::F64 => u64::MAX,
        }
    }

    /// The highest bit of this type.
    pub const fn sign_bit(self) -> u64 {
        self.ones() / 2 + 1
    }

    /// The bits of `value`, converted to this type.
    pub fn bits_of(self, value: f64) -> u64 {
        match self {
            Ty::F32 => (value as f32).to_bits().into(),
            Ty::F64 => value.to_bits(),
            _ => value as i64 as u64 & self.ones(),
        }
    }
}

/// The result of an instruction, named by its position in the kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub(super) u32);

impl Value {
    /// The position of the instruction.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// A primitive. [`Kernel::eval`](super::Kernel::eval) defines them, and the source of `math::lane`
/// describes each one that computes. Operands have the result's type unless noted.
///
/// A loop is `Loop`, its `State`s, instructions, one `While`, instructions, its `Next`s, `End`, and
/// then `Final`s. Nothing else defined inside it is used after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Op {
    /// These bits in every lane.
    Const(u64),
    /// This run-time parameter in every lane.
    Param(u32),
    /// The element of this input. Narrow integers are extended by their own signedness, and a `u32`
    /// keeps its bits. For a complex input, the real part.
    Load(u32),
    /// The imaginary part of the element of this complex input.
    LoadIm(u32),
    /// The element of one of the pass's *tables*, or its real or `imaginary` part, as `Load` would give it. The
    /// operand is an `I32` or an `I64` that counts elements. It is taken as unsigned, and past the table's end it
    /// stands for the last element, so that nothing outside is ever read.
    Gather {
        table: u32,
        dtype: DType,
        imaginary: bool,
    },
    /// Writes the operand to this output. Narrow integers keep the low bits.
    Store(u32),
    /// Writes a real and an imaginary part to this complex output.
    StorePair(u32),
    /// If the operand is true, the point *raises* the fault with this number: no later store of that point
    /// happens, and the run fails. It stands outside every loop.
    Raise(u32),
    /// Like `Raise`, with two more operands, both integers: the number of the fault, and a *detail* that the
    /// error is to give, such as an index that is out of range.
    Report,

    // Floats and integers.
    Add,
    Sub,
    Mul,
    Neg,
    Abs,
    Min,
    Max,

    // Floats.
    Div,
    Fma,
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    Round,

    // Integers and truth values.
    And,
    Or,
    Xor,
    Not,

    // Integers.
    Shl,
    Shr,
    Sar,
    MulWide,
    Lookup(&'static Table),

    // Comparisons of two numbers of one type. `Below` is unsigned.
    Eq,
    Ne,
    Lt,
    Le,
    Below,

    /// A truth value, then the value if it is true, then the value if it is false. For numbers.
    Select,
    /// The operand's value in another number type, taking integers as signed. Narrowing an integer
    /// keeps its low bits. A float truncates; out of the integer's range the result is not
    /// specified and must be discarded.
    Convert,
    /// An `I32` zero-extended to `I64`.
    Widen,
    /// The same bits as a number of the other kind.
    Bitcast,
    /// The `F32` that has the value of an `f16`, whose bits are the operand: an `I32` below 2^16.
    FromHalf,
    /// Those bits for the `f16` that is nearest to an `F32`, with ties to even.
    ToHalf,

    /// A list of arguments for `Patch`: the earlier ones (one value or a `Pack`), then the last.
    Pack,
    /// A truth value, a usual value and arguments (one value or a `Pack`). Where the first is true,
    /// gives this output of the routine; elsewhere, the usual value.
    Patch(&'static Routine, u8),

    Loop,
    /// A variable of the loop, with its first value, which is defined before the loop.
    State,
    /// The lanes where the operand is false leave the loop, and their state freezes.
    While,
    /// A `State` and its next value. All `Next`s of a loop take effect at once.
    Next,
    End,
    /// The value that a `State` had when the lane left the loop.
    Final,
    /// Stands among the `Final`s of a resumable loop, and lets a back end leave it
    /// at its `While` with lanes still running. It is true in those.
    Unfinished,
    /// Like `Final`, but specified only in the unfinished lanes.
    Suspended,
}

impl Op {
    /// The number of operands.
    #[inline]
    pub const fn arity(self) -> usize {
        use Op::*;
        match self {
            Const(_) | Param(_) | Load(_) | LoadIm(_) | Loop | End | Unfinished => 0,
            Store(_)
            | Raise(_)
            | Neg
            | Abs
            | Sqrt
            | Floor
            | Ceil
            | Trunc
            | Round
            | Not
            | Lookup(_)
            | Convert
            | Widen
            | Bitcast
            | FromHalf
            | ToHalf
            | State
            | While
            | Final
            | Suspended
            | Gather { .. } => 1,
            Fma | Select | Patch(..) | Report => 3,
            _ => 2,
        }
    }

    /// Whether the first two operands can change places.
    #[inline]
    pub const fn commutes(self) -> bool {
        use Op::*;
        matches!(self, Add | Mul | Min | Max | Fma | And | Or | Xor | MulWide | Eq | Ne)
    }

    /// Whether this reads an input.
    #[inline]
    pub const fn is_load(self) -> bool {
        matches!(self, Op::Load(_) | Op::LoadIm(_))
    }

    /// Whether this writes an output.
    #[inline]
    pub const fn is_store(self) -> bool {
        matches!(self, Op::Store(_) | Op::StorePair(_))
    }

    /// Whether this may raise a fault.
    #[inline]
    pub const fn raises(self) -> bool {
        matches!(self, Op::Raise(_) | Op::Report)
    }

    /// Whether this is wanted for what it does, rather than for a value.
    #[inline]
    pub const fn has_effect(self) -> bool {
        self.is_store() || self.raises()
    }

    /// Whether this is part of a loop's frame or has an effect, and so stays where it was put.
    #[inline]
    pub const fn is_pinned(self) -> bool {
        use Op::*;
        self.has_effect() || matches!(self, Loop | State | While | Next | End | Final | Unfinished | Suspended)
    }
}

/// What a point has raised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Raised {
    /// The number of the fault.
    pub fault: u32,
    /// The detail of a [`Report`](Op::Report), taken as signed. For a `Raise` it means nothing.
    pub detail: i64,
}

impl From<u32> for Raised {
    fn from(fault: u32) -> Raised {
        Raised { fault, detail: 0 }
    }
}

impl PartialEq for Table {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Table {}

impl Hash for Table {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// One primitive with its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inst {
    /// What it does.
    pub op: Op,
    /// The type of its result.
    pub ty: Ty,
    /// Its operands; those past the arity are the default value.
    pub args: [Value; 3],
}

impl Inst {
    #[inline]
    pub(super) fn new(op: Op, ty: Ty, operands: &[Value]) -> Inst {
        debug_assert_eq!(operands.len(), op.arity(), "operands of {op:?}");
        let args = std::array::from_fn(|i| operands.get(i).copied().unwrap_or_default());
        Inst { op, ty, args }
    }

    /// The operands that are in use.
    #[inline]
    pub fn operands(&self) -> &[Value] {
        &self.args[..self.op.arity()]
    }

    /// The same instruction with each operand replaced.
    #[inline]
    pub(super) fn map(mut self, mut replace: impl FnMut(Value) -> Value) -> Inst {
        for arg in &mut self.args[..self.op.arity()] {
            *arg = replace(*arg);
        }
        self
    }
}

impl Hash for Inst {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let [a, b, c] = self.args.map(|arg| u64::from(arg.0));
        state.write_u64(a << 32 | b);
        state.write_u64(c << 32 | self.ty as u64);
        self.op.hash(state);
    }
}
