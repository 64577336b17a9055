//! Batches whose arrays are not all packed, with an element for each point. Code for one is called *shaped*.

use pointfuse_dyn::ir::{Inst, Kernel, Op, Value};
use pointfuse_dyn::plan::Reduction;

use crate::DType;
use crate::array::access::{Access, steps_for_whole_rows};
use crate::run::PassTable;

/// How the arrays of a batch lie.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct BatchLayout {
    /// For each input; empty if all are packed.
    pub inputs: Vec<Access>,
    /// If it is given, the outputs get the first levels of a reduction, not a value for each point.
    pub groups: Option<Groups>,
    /// The tables that are indexed by an input of bytes, and have an element for every byte. Code need not clamp those
    /// offsets, so it can take them straight from the input.
    pub byte_tables: Vec<u32>,
    /// If it is given, a batch has several short *rows*, and a step is no longer than this unless one vector is.
    pub longest_step: Option<usize>,
    /// If it is given, the points are the steps of a scan, one after another, each of a few series.
    pub scanning: Option<Scanning>,
    /// Whether the code computes in lanes of 8 or 16 bits. No parameter may then be above [`largest_short_param`].
    pub has_short_lanes: bool,
}

/// The first inputs, and as many of the first outputs, are the `states` of a scan. Their arrays hold one step: the
/// inputs are read before the first, and the outputs are written after the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Scanning {
    pub states: usize,
    /// The code takes no more series than this power of two, unless that is above 1 and one vector has more lanes.
    pub most_series: usize,
    /// A bit for each input, and then for each output, that has a *row* for each series. The batch gives those as
    /// further arrays. With any, a step of the code is several steps of the scan, and otherwise it is one.
    pub rows: u64,
    /// Whether the rows run backwards. Each is then given by its lowest element for the code's first step.
    pub reverse: bool,
}

impl Scanning {
    /// The most steps of the scan in one step of code for rows.
    pub const LONGEST_ROUND: usize = 16;

    pub fn has_rows(self, operand: usize) -> bool {
        self.rows.checked_shr(operand as u32).is_some_and(|bits| bits & 1 == 1)
    }

    /// The number of the array that is an operand's first row, if it has rows, in code that takes so many series.
    pub fn first_row(self, kernel: &Kernel, operand: usize, series: usize) -> Option<usize> {
        let earlier = || (self.rows & ((1 << operand) - 1)).count_ones() as usize;
        self.has_rows(operand).then(|| kernel.inputs().len() + kernel.outputs().len() + earlier() * series)
    }
}

/// The points come as *groups* of `length` rows of `width`, and the outputs get each group combined into one row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Groups {
    pub reductions: Vec<&'static Reduction>,
    pub length: usize,
    pub width: usize,
    /// If it is given, a step has just so many points, and is padded with the identity to [`Groups::PER_ROW`] groups.
    pub row: Option<usize>,
    /// Whether neighbouring groups of one column, as many as a vector has lanes, always go into the same result. Where
    /// order does not matter, their terms may then be shared out among them in any way.
    pub share_results: bool,
}

impl Groups {
    pub const PER_ROW: usize = 16;
}

impl BatchLayout {
    /// That of inputs with these accesses, whose terms are combined in these groups.
    pub fn grouped(inputs: Vec<Access>, groups: Groups) -> BatchLayout {
        BatchLayout { inputs, groups: Some(groups), ..BatchLayout::default() }
    }

    pub fn access(&self, input: usize) -> Access {
        self.inputs.get(input).copied().unwrap_or_default()
    }

    /// Whether an input or an output with this number is a state of a scan.
    pub fn is_state(&self, number: usize) -> bool {
        self.scanning.is_some_and(|scanning| number < scanning.states)
    }

    /// The elements of each output for a step of so many points.
    pub fn results(&self, step: usize) -> usize {
        self.groups.as_ref().map_or(step, |groups| groups.row.map_or(step / groups.length, |_| Groups::PER_ROW))
    }

    /// The fewest points that a step can have, with vectors of so many lanes, a power of two.
    pub fn unit(&self, lanes: usize) -> usize {
        match &self.groups {
            Some(Groups { row: Some(row), .. }) => *row,
            Some(Groups { length, width, .. }) => length * lanes * steps_for_whole_rows(*width, lanes),
            None => lanes * self.inputs.iter().map(|access| access.period()).max().unwrap_or(1),
        }
    }
}

/// The parameters of code with short lanes are from 0 to this, as the thresholds and the weights for such inputs are.
pub(crate) fn largest_short_param(kernel: &Kernel) -> u64 {
    let largest = |dtype: &DType| u64::MAX >> (64 - 8 * dtype.size().min(2) + usize::from(dtype.is_signed()));
    kernel.inputs().iter().map(largest).max().unwrap_or(0)
}

/// The input that `offset` is the element of, if that is a byte.
pub(crate) fn byte_input(kernel: &Kernel, offset: Value) -> Option<u32> {
    let Op::Load(input) = kernel[offset].op else { return None };
    (kernel.inputs()[input as usize] == DType::U8).then_some(input)
}

/// The [`byte_tables`](BatchLayout::byte_tables) of a kernel that is given these tables.
pub(crate) fn byte_tables(kernel: &Kernel, tables: &[PassTable]) -> Vec<u32> {
    let is_read_by_bytes = |inst: &Inst| match inst.op {
        Op::Gather { table, .. } if tables[table as usize].count > u8::MAX.into() => {
            byte_input(kernel, inst.args[0]).map(|_| table)
        }
        _ => None,
    };
    if tables.is_empty() { Vec::new() } else { kernel.insts().iter().filter_map(is_read_by_bytes).collect() }
}
