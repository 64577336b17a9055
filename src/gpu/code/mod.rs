//! A whole GPU kernel, with its addressing and schedule, in a form that prints as OpenCL C or as PTX.

mod fold;
pub(crate) mod layout;
mod loops;
mod operands;
mod rows;
mod scan;
mod schedule;
mod suspend;
mod tables;
mod tally;
mod team;
#[cfg(test)]
pub(crate) mod tests;
mod translate;
mod writer;

use std::fmt;

use arrayvec::ArrayVec;
use pointfuse_dyn::ir::{self, Op, Ty};

use self::layout::{GpuLayout, INLINE_WORDS, Schedule, has_details, own_buffers};
use self::operands::Operands;
pub(crate) use self::tables::Tables;
use self::writer::Writer;
#[cfg(feature = "gpu")]
pub(crate) use self::{loops::count_of, suspend::saved_bytes, team::local_bytes};
use crate::{DType, ExecutionMode};

/// The name of every kernel's entry point.
pub(crate) const ENTRY: &str = "pointfuse";
/// The most bytes that one instruction moves for a thread.
pub(crate) const VECTOR_BYTES: usize = 16;

/// What a statement reads or assigns: a variable or a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Term {
    /// A variable, numbered among those of its type. It may be assigned many times.
    Var(Ty, u32),
    /// A number with these bits. Truth values are always variables.
    Const(Ty, u64),
}

impl Term {
    pub fn ty(self) -> Ty {
        let (Term::Var(ty, _) | Term::Const(ty, _)) = self;
        ty
    }
}

/// The numbers of one access to memory, or of one call.
pub(crate) type Terms = ArrayVec<Term, 4>;

/// Somewhere in memory.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Location {
    /// An `I64` count of bytes into this buffer. Where memory is flat, buffers all start at address 0.
    Global(u8, Term),
    /// An `I32` count of bytes into the memory that the group shares.
    Local(Term),
}

/// What the hardware tells a thread, as an `I32`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Id {
    /// Its number within its group.
    Thread,
    Group,
    /// How many groups there are.
    Groups,
    /// How many threads each has.
    Threads,
}

/// How an integer is combined with one in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Atomic {
    Add,
    Max,
    /// It is stored if the one there is 0.
    Claim,
}

/// One line of a kernel. A variable that it assigns comes first.
#[derive(Clone, Debug)]
pub(crate) enum Statement {
    /// A computing primitive of the IR.
    Compute(Term, Op, ArrayVec<Term, 3>),
    Copy(Term, Term),
    /// The low bits of this word of the launch.
    Word(Term, usize),
    Id(Term, Id),
    /// One, two or four neighbouring numbers of a real type, aligned to their total size.
    Load(Terms, DType, Location),
    Store(Location, DType, Terms),
    /// Atomically increments an `I32`, and gives its value before.
    Draw(Term, Location),
    /// Atomically combines an unsigned integer with the one in memory, and gives the value before.
    Atomic(Term, Atomic, Location, Term),
    /// Calls the routine with this number.
    Call(Vec<Term>, usize, Terms),
    If(Term),
    Else,
    EndIf,
    Loop,
    /// Leaves the innermost loop unless the operand is true.
    While(Term),
    EndLoop,
    /// Waits for the whole group, and for its writes to local memory.
    Barrier,
}

/// The entry point or a routine.
#[derive(Debug, Default)]
pub(crate) struct Procedure {
    /// How many variables there are of each of [`TYPES`].
    pub variables: [u32; 5],
    pub inputs: Vec<Term>,
    pub outputs: Vec<Term>,
    pub statements: Vec<Statement>,
}

/// The types of variables, each with the letter that starts their names.
pub(crate) const TYPES: [(Ty, char); 5] =
    [(Ty::Bool, 'p'), (Ty::I32, 'i'), (Ty::I64, 'l'), (Ty::F32, 'f'), (Ty::F64, 'd')];

/// All that a printer needs.
#[derive(Debug)]
pub(crate) struct Code {
    pub entry: Procedure,
    /// Each comes after those that it calls.
    pub routines: Vec<(&'static str, Procedure)>,
    pub tables: Tables,
    /// The threads in a group.
    pub group: u32,
    pub buffers: usize,
    /// The words that are passed by value.
    pub words: usize,
    pub local_bytes: usize,
}

impl Code {
    /// Refuses a kernel that calls the embedder's closures.
    pub fn check_portable(kernel: &ir::Kernel) -> crate::Result<()> {
        kernel.closures().first().map_or(Ok(()), |closure| Err(closure.not_portable().into()))
    }

    pub fn new(kernel: &ir::Kernel, layout: &GpuLayout, mode: ExecutionMode) -> Code {
        // A replay loads its inputs again, which an output in place must not have overwritten.
        let reordered = (layout.schedule == Schedule::Resumable).then(|| kernel.storing_last());
        let kernel = reordered.as_ref().unwrap_or(kernel);
        let routines = kernel.routines();
        let operands = Operands::new(kernel, layout);
        let words = layout.words(kernel);
        let mut writer = Writer::new(&routines, &words, operands.buffers());
        if kernel.can_raise() || layout.guarded {
            writer.track_faults(layout.guarded, has_details(kernel));
        }
        let local_bytes = match layout.schedule {
            Schedule::Fixed => schedule::fixed(&mut writer, &operands, mode),
            Schedule::Tiled { across } => schedule::tiled(&mut writer, &operands, across),
            Schedule::Persistent | Schedule::Resumable => schedule::persistent(&mut writer, &operands),
            Schedule::Fold { ref reductions, neighbours } => {
                fold::alone(&mut writer, &operands, reductions, neighbours);
                0
            }
            Schedule::TeamFold { ref reductions, team, rows_first } => {
                fold::in_teams(&mut writer, &operands, reductions, team, rows_first)
            }
            Schedule::Tally { first_table, ref caches } => tally::tally(&mut writer, &operands, first_table, caches),
            Schedule::Scan { states, staging } => scan::walk(&mut writer, &operands, states, staging),
            Schedule::WholeRows { ref reductions, team } => rows::whole(&mut writer, &operands, reductions, team),
        };
        let write = |routine: &&'static ir::Routine| {
            let mut writer = Writer::new(&routines, &[], 0);
            let inputs: Vec<Term> = routine.kernel().inputs().iter().map(|&dtype| writer.var(Ty::of(dtype))).collect();
            let elements: Vec<_> = inputs.iter().map(|&input| Terms::from_iter([input])).collect();
            let outputs = translate::inline(&mut writer, routine.kernel(), &elements).into_iter().flatten().collect();
            (routine.name(), Procedure { inputs, outputs, ..writer.finish() })
        };
        Code {
            entry: writer.finish(),
            routines: routines.iter().map(write).collect(),
            tables: Tables::of(kernel),
            group: layout.group,
            buffers: operands.buffers() + own_buffers(&words).count(),
            words: if words.len() > INLINE_WORDS { 1 } else { words.len() },
            local_bytes,
        }
    }
}

/// Prints items with commas between them.
pub(crate) struct List<I>(pub I);

impl<I: Iterator<Item: fmt::Display> + Clone> fmt::Display for List<I> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.clone().enumerate().try_for_each(|(at, item)| write!(f, "{}{item}", if at > 0 { ", " } else { "" }))
    }
}
