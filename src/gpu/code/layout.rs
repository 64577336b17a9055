//! What a GPU kernel is specialised for besides its IR, and the numbers that each launch gives it.

use std::num::NonZeroU8;

use pointfuse_dyn::ir;
use pointfuse_dyn::plan::{Reduction, Tally};
use smallvec::SmallVec;

/// The most buffers that a kernel's operands lie in, and its tables. With its other buffers and [`INLINE_WORDS`], they
/// fit the 1,024 bytes of arguments that every OpenCL device allows.
pub(crate) const MOST_BUFFERS: usize = 24;
pub(crate) const MOST_TABLE_BUFFERS: usize = 8;
/// The most words that are passed by value. More are read from a buffer, whose position is the only word.
pub(crate) const INLINE_WORDS: usize = 91;
/// A thread of a reduction folds at most two to this power batches of points by itself.
pub(crate) const LEAF_LEVELS: u32 = 5;
/// A point's index is never divided by the extent of the first axis. So that axis's [words](Word::Extent) hold what a
/// schedule divides by: the tiles of a row, or in a reduction the parts of a row, the rows, or the lines.
pub(crate) const OF_SCHEDULE: usize = 0;
/// The offsets of two `u32`s in a launch's [status](OwnBuffer::Status), which start at zero. A thread that raises sets
/// the first to one more than the number of its fault. One that is suspended sets the second to 1.
pub(crate) const RAISED: usize = 0;
pub(crate) const UNFINISHED: usize = 4;
/// The offset there of the `i64` that is the detail of that fault.
pub(crate) const DETAIL: usize = 8;
/// The number of the fault with which a point of a guarded kernel gives up. No formula has so many faults.
pub(crate) const TOO_LONG: u32 = 1 << 30;

/// The options of the GPU compilers: how a kernel finds its elements and shares points among threads.
///
/// The default is for contiguous arrays, with one point to a thread. Back ends choose others as they launch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GpuLayout {
    /// The threads in a group: a power of two.
    pub(crate) group: u32,
    /// The axes of the nest.
    pub(crate) rank: usize,
    /// One for each input and output, or none if all are contiguous.
    pub(crate) accesses: SmallVec<[Access; 4]>,
    pub(crate) schedule: Schedule,
    pub(crate) batch: Batch,
    /// Whether a point counts the steps of each loop as it comes to it, and gives up if they are too many.
    pub(crate) guarded: bool,
}

/// How a kernel finds an operand's element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    /// Which of the kernel's buffers holds it. A counter has none: its element is its position.
    pub buffer: Option<u8>,
    /// A bit for each axis that has a stride, or nothing if the elements follow the points' order.
    pub axes: Option<u64>,
    /// Whether the elements of a run of points adjoin and are aligned to their total size, so that they move at once.
    pub vector: bool,
    /// The bytes from one element of a run to the next, if they are few. The run then shares one address.
    pub step: Option<NonZeroU8>,
    /// Whether its strides all fit `u32`, so that one instruction multiplies by each.
    pub short_strides: bool,
}

/// The points that a thread computes side by side: `rounds` runs of `width` neighbours along the last axis,
/// whose extent is a multiple of the width. Both are powers of two, but for the rounds of a team that
/// has a whole row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Batch {
    pub width: u32,
    pub rounds: u32,
}

impl Batch {
    pub const SINGLE: Batch = Batch { width: 1, rounds: 1 };

    pub fn points(self) -> usize {
        (self.width * self.rounds) as usize
    }
}

/// Which thread computes which points.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(not(feature = "gpu"), allow(dead_code))]
pub(crate) enum Schedule {
    /// Each thread takes one batch. In each round, a group's runs adjoin.
    Fixed,
    /// The same, but a group takes a tile of the last axis's rows, with this many threads to a row.
    Tiled { across: u32 },
    /// The groups stay resident, and a thread whose loop has ended draws another point from a queue.
    Persistent,
    /// The same, but a thread [suspends](super::suspend) its loops after a while, for the next launch to resume.
    Resumable,
    /// Each thread [folds](super::fold) a part of a row: some batches that adjoin.
    Fold { reductions: SmallVec<[&'static Reduction; 4]>, neighbours: Neighbours },
    /// A team of so many threads folds such a part, each with one batch. Neighbouring teams take neighbouring parts of
    /// a row or, if `rows_first`, the same part of neighbouring rows.
    TeamFold { reductions: SmallVec<[&'static Reduction; 4]>, team: u32, rows_first: bool },
    /// A team of so many threads takes [a whole row](super::rows), each with one batch. The kernel's first outputs are
    /// the terms of the `reductions`, and its first inputs are their results. None of those is an operand.
    WholeRows { reductions: SmallVec<[&'static Reduction; 4]>, team: u32 },
    /// Each thread takes the steps of one series along the last axis, a batch at a time.
    Scan { states: usize, staging: Option<Staging> },
    /// The groups stay resident, and [tally](super::tally) the kernel's outputs, none of which is an operand. Each
    /// tally has a cache, and one of the tables from `first_table` on.
    Tally { first_table: usize, caches: Vec<Cache> },
}

/// What a group of threads keeps in local memory of the table of a [tally](super::tally).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cache {
    pub tally: Tally,
    /// How many of an entry's low 32-bit digits it holds.
    pub digits: u32,
    /// One for each slot, unless there are tags. Then it is a power of two, or 0 if there is no room.
    pub lines: u32,
    /// How many entries each line has, for different threads: a power of two, which is 1 if there are tags.
    pub copies: u32,
    /// Whether the table has more slots than that has lines.
    pub is_tagged: bool,
}

impl Cache {
    pub fn bytes(self) -> usize {
        (4 * self.lines * (self.digits * self.copies + u32::from(self.is_tagged))).next_multiple_of(8) as usize
    }
}

/// How the arrays of a scan go [through local memory](super::scan).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Staging {
    /// A bit for each operand that does.
    pub operands: u32,
    /// The series that a group takes, and the steps of each that it holds at once. Both are powers of two, and together
    /// they give each thread a whole number of runs.
    pub series: u32,
    pub steps: u32,
}

impl Staging {
    pub fn has(self, operand: usize) -> bool {
        self.operands.checked_shr(operand as u32).is_some_and(|bits| bits & 1 == 1)
    }
}

/// What neighbouring threads of a reduction take if they have no team, so that they read neighbouring memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(not(feature = "gpu"), allow(dead_code))]
pub(crate) enum Neighbours {
    /// Neighbouring rows.
    Rows,
    /// The same, where a row is the last axis, and each input either belongs to a row or is shared by all of them.
    /// A thread loads what belongs to its row once.
    Pairs,
    /// Parts of the only row that start in neighbouring lines, which run along the last axis.
    Lines,
}

/// Memory that a kernel uses besides its operands'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum OwnBuffer {
    /// Where it tells the host how it went.
    Status,
    /// A `u32` that starts at zero and counts the threads that have a fault with a detail. Only the first tells the host.
    Reports,
    /// The table with this number. Those past the [last buffer](MOST_TABLE_BUFFERS) lie in that.
    Table(usize),
    /// What suspended threads keep for the next launch.
    Saved,
    /// The words, if they are too many to pass by value.
    Words,
}

/// A number that a launch gives to its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Word {
    /// The points to compute, the parts to fold, the whole rows, or the series of a scan. It is below 2^31.
    Count,
    /// The position at which one of the kernel's own buffers starts.
    Start(OwnBuffer),
    /// Whether a resumable launch goes on from an earlier one.
    Resumes,
    /// About how many instructions each of its threads may run. In a guarded kernel, how many steps a loop may take,
    /// with those inside it.
    Fuel,
    Param(usize),
    /// The offset of the last element of this table.
    LastOffset(usize),
    /// The position of this operand's first element.
    Origin(usize),
    /// The stride of an operand along an axis.
    Stride(usize, usize),
    /// The extent of an axis, or the divisor [of the schedule](OF_SCHEDULE).
    Extent(usize),
    /// Dividing by an `Extent` is multiplying by this,
    Multiplier(usize),
    /// and shifting right by this.
    Shift(usize),
    /// The points in each row of a reduction, of a tiled pass or of a scan.
    RowLength,
    /// How many of them come before the first to fold.
    Skipped,
    /// How many are folded.
    Leaves,
    /// The base-two logarithm of how many each part has.
    LeafLevels,
    /// How many elements apart the results of one row go.
    PartStride,
}

impl Default for GpuLayout {
    fn default() -> Self {
        let (schedule, batch) = (Schedule::Fixed, Batch::SINGLE);
        GpuLayout { group: 256, rank: 1, accesses: SmallVec::new(), schedule, batch, guarded: false }
    }
}

impl GpuLayout {
    /// The access to each input and output of `kernel`.
    pub(crate) fn accesses(&self, kernel: &ir::Kernel) -> Vec<Access> {
        if !self.accesses.is_empty() {
            return self.accesses.to_vec();
        }
        let outputs = if matches!(self.schedule, Schedule::Tally { .. }) { &[] } else { kernel.outputs() };
        let count = kernel.inputs().len() + outputs.len();
        let buffer = |operand: usize| if count <= MOST_BUFFERS { operand as u8 } else { 0 };
        (0..count)
            .map(|operand| Access {
                buffer: Some(buffer(operand)),
                axes: None,
                vector: true,
                step: None,
                short_strides: true,
            })
            .collect()
    }

    /// Whether a launch may be so short that the kernel should signal its end to the host.
    pub(crate) fn may_signal(&self, kernel: &ir::Kernel) -> bool {
        // With these schedules, only a large pass takes batches.
        let is_large = self.batch != Batch::SINGLE
            && matches!(self.schedule, Schedule::Fixed | Schedule::Tiled { .. } | Schedule::Tally { .. });
        !kernel.has_loop() && !is_large
    }

    /// The words that a launch gives, in order.
    pub(crate) fn words(&self, kernel: &ir::Kernel) -> Vec<Word> {
        let mut words = vec![Word::Count];
        let is_resumable = self.schedule == Schedule::Resumable;
        words.extend((is_resumable || self.guarded || kernel.can_raise()).then_some(Word::Start(OwnBuffer::Status)));
        words.extend(has_details(kernel).then_some(Word::Start(OwnBuffer::Reports)));
        words.extend(self.guarded.then_some(Word::Fuel));
        if is_resumable {
            words.extend([Word::Start(OwnBuffer::Saved), Word::Resumes, Word::Fuel]);
        }
        words.extend((0..kernel.params().len()).map(Word::Param));
        let tables = match &self.schedule {
            Schedule::Tally { first_table, caches } => first_table + caches.len(),
            _ => kernel.tables(),
        };
        words.extend((0..tables).flat_map(|table| [Word::Start(OwnBuffer::Table(table)), Word::LastOffset(table)]));
        let accesses = self.accesses(kernel);
        for (operand, access) in accesses.iter().enumerate() {
            words.push(Word::Origin(operand));
            words.extend(access.strided_axes().map(|axis| Word::Stride(operand, axis)));
        }
        let own: &[Word] = match self.schedule {
            Schedule::Fixed | Schedule::Persistent | Schedule::Resumable | Schedule::Tally { .. } => &[],
            Schedule::Tiled { .. } | Schedule::WholeRows { .. } | Schedule::Scan { .. } => &[Word::RowLength],
            Schedule::TeamFold { .. } => &[Word::RowLength, Word::Skipped, Word::Leaves, Word::PartStride],
            Schedule::Fold { .. } => {
                &[Word::RowLength, Word::Skipped, Word::Leaves, Word::PartStride, Word::LeafLevels]
            }
        };
        let strided = accesses.iter().any(|access| access.axes.is_some());
        for axis in usize::from(own.is_empty())..if strided { self.rank } else { 1 } {
            words.extend([Word::Extent(axis), Word::Multiplier(axis), Word::Shift(axis)]);
        }
        words.extend(own);
        words
    }
}

/// The own buffers of a kernel that takes these words. They follow its operands' buffers, in this order.
pub(crate) fn own_buffers(words: &[Word]) -> impl Iterator<Item = OwnBuffer> {
    let named = words.iter().filter_map(|word| if let Word::Start(own) = word { Some(*own) } else { None });
    named.filter(|&own| own == own.holder()).chain((words.len() > INLINE_WORDS).then_some(OwnBuffer::Words))
}

/// Whether a kernel's faults come with details.
pub(crate) fn has_details(kernel: &ir::Kernel) -> bool {
    kernel.insts().iter().any(|inst| inst.op == ir::Op::Report)
}

impl OwnBuffer {
    /// The buffer in which it lies.
    pub fn holder(self) -> OwnBuffer {
        if let OwnBuffer::Table(table) = self { OwnBuffer::Table(table.min(MOST_TABLE_BUFFERS - 1)) } else { self }
    }
}

impl Access {
    /// The axes whose strides the kernel reads.
    pub fn strided_axes(self) -> impl Iterator<Item = usize> {
        let axes = self.axes.unwrap_or(0);
        (0..(u64::BITS - axes.leading_zeros()) as usize).filter(move |axis| axes >> axis & 1 == 1)
    }
}
