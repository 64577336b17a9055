//! A pass that looks up whole rows, as `v[k]` does in a matrix.
//!
//! It first finds where each row of each [pick](pointfuse_dyn::ir::Kernel::picking) starts. Then it reads the rows where they
//! are, with no gather.

use std::sync::Arc;

use pointfuse_dyn::ir::Change;
use smallvec::SmallVec;

use super::{Map, Rows};
use crate::array::copy::{address, prefetch};
use crate::array::nest::{Nest, Operand};
use crate::array::shape::zeros;
use crate::array::{CACHE_LINE, Space};
use crate::batch::{Batch, HostTable};
use crate::cpu::parts::{Intermediates, Part};
use crate::cpu::tiering::{CodePicker, CpuKernel, Rewrite};
use crate::run::{Pass, PassLayout};
use crate::{DType, Result};

/// A shorter row is gathered sooner than a batch is set up for it.
const SHORTEST_ROW: usize = 16;
/// A pass of fewer points than this is over before a second one would be under way.
const LEAST_POINTS: usize = 1 << 12;
/// The first bytes of a row are fetched so many rows early. The processor fetches the rest by itself.
const ROWS_AHEAD: usize = 8;
/// How many bytes those are, at the most.
const FETCHED_BYTES: usize = 8 * CACHE_LINE;

pub(in crate::cpu) struct Picked {
    starts: Intermediates,
    finding: Part<Map>,
    reading: Part<Rows>,
    picks: Vec<Pick>,
}

struct Pick {
    /// The input of the second part that it has become.
    input: usize,
    table: usize,
    /// The bytes of an element of that table.
    size: usize,
    /// The offset in the table at which each row starts, as a packed array of `i32` or `i64`.
    starts: Operand,
}

impl Picked {
    /// The plan, if the pass has picks, and there is code for their rows.
    pub fn new(kernel: &CpuKernel, layout: &Arc<PassLayout>, picker: &mut CodePicker) -> Result<Option<Picked>> {
        let shape = &layout.nest.shape;
        let &[.., _, row] = &shape[..] else { return Ok(None) };
        if layout.tables.is_empty() || row < SHORTEST_ROW || layout.points() < LEAST_POINTS || kernel.kernel.has_loop()
        {
            return Ok(None);
        }
        let last = shape.len() - 1;
        let change = |input: &Operand| match (input.space, input.strides[last]) {
            (_, 0) => Change::Steady,
            (Space::Counter, 1) => Change::Counting,
            _ => Change::Unknown,
        };
        let changes: Vec<Change> = layout.inputs().iter().map(change).collect();
        let tables = kernel.kernel.picked_tables(&changes);
        if tables.is_empty() {
            return Ok(None);
        }
        let derived = kernel.derived(Rewrite::Picking(changes))?;

        // Until a row's start is known, a pick's input stands at the beginning of its table.
        let as_input = |&table: &u32| {
            let mut input = Operand { strides: zeros(shape.len()), ..layout.tables[table as usize].operand() };
            input.strides[last] = input.dtype.size() as isize;
            input
        };
        let inputs: Vec<Operand> = layout.inputs().iter().cloned().chain(tables.iter().map(as_input)).collect();
        let operands = derived.kept_inputs.iter().map(|&input| &inputs[input]).chain(layout.outputs());
        let nest = Nest { shape: shape.clone(), operands: operands.cloned().collect() };
        let reading = Arc::new(PassLayout { nest, inputs: derived.kept_inputs.len(), ..(**layout).clone() });
        let Some(rows) = Rows::of_any_length(&derived.main, &reading, picker)? else { return Ok(None) };

        let finder = derived.tables.as_ref().expect("this rewrite gives tables");
        let (mut starts, mut first_points) = (Intermediates::beside(layout), shape.clone());
        first_points[last] = 1;
        let found = Vec::from_iter(finder.kernel.outputs().iter().map(|&dtype| starts.add(dtype, &first_points)));
        let known = layout.inputs().iter().filter(|input| change(input) != Change::Unknown);
        let mut nest = Nest { shape: first_points, operands: known.chain(&found).cloned().collect() };
        nest.merge(0..shape.len());
        let finding = PassLayout::element_wise(nest, finder.kernel.inputs().len());
        let finding = Arc::new(PassLayout { tables: layout.tables.clone(), ..finding });

        let pick = |(input, kept): (usize, &usize)| {
            let number = kept.checked_sub(layout.inputs)?;
            let (table, size) = (tables[number] as usize, inputs[*kept].dtype.size());
            Some(Pick { input, table, size, starts: found[number].clone() })
        };
        Ok(Some(Picked {
            starts,
            finding: Part { plan: Map::new(finder, &finding, picker)?, layout: finding },
            reading: Part { plan: rows, layout: reading },
            picks: derived.kept_inputs.iter().enumerate().filter_map(pick).collect(),
        }))
    }

    pub fn run(&self, pass: &Pass) -> Result<()> {
        // SAFETY: each operand of the two parts is one of the pass's, or an array of starts, which the first fills, or a
        // pick's input, which `read` aims at a whole row before any code reads it.
        self.starts.with_memory(pass, |whole| unsafe {
            self.finding.plan.run(&whole.side_part(&self.finding.layout))?;
            self.read(&whole.main_part(&self.reading.layout))
        })
    }

    /// Runs the second part, with a batch for each row.
    ///
    /// # Safety
    ///
    /// The first part must have been run on the same memory.
    unsafe fn read(&self, pass: &Pass) -> Result<()> {
        let all_starts: SmallVec<[isize; 4]> =
            self.picks.iter().map(|pick| pick.starts.placed(pass.starts()).origin).collect();
        self.reading.plan.in_batches(pass, |code, rows, first| {
            let (mut arrays, mut copies) = (SmallVec::<[_; 8]>::from_slice(rows.arrays), Vec::new());
            let last_row = first + rows.rows - 1;
            for row in first..=last_row {
                copies.clear();
                for (pick, &starts) in std::iter::zip(&self.picks, &all_starts) {
                    let table = &rows.tables[pick.table];
                    // SAFETY: the first part has found a start for each row, and the pass vouches for its tables.
                    arrays[pick.input] = unsafe {
                        pick.fetch(table, pick.start(address(starts), (row + ROWS_AHEAD).min(last_row)), rows.points);
                        pick.elements(table, pick.start(address(starts), row), rows.points, &mut copies)
                    };
                }
                // SAFETY: the pass vouches for its own operands, and each pick has an element for every point.
                unsafe { code.run(&Batch { arrays: &arrays, rows: 1, ..rows }) }?;
                std::iter::zip(&mut arrays, rows.row_strides)
                    .for_each(|(array, &stride)| *array = array.wrapping_offset(stride));
            }
            Ok(())
        })
    }
}

impl Pick {
    /// The greatest offset. One more than that is 0 again.
    fn greatest_offset(&self) -> u64 {
        if self.starts.dtype == DType::I32 { u32::MAX.into() } else { u64::MAX }
    }

    /// The address of the element at an offset, which may be past the table's end.
    #[inline]
    fn place(&self, table: &HostTable, offset: u64) -> *mut u8 {
        address(table.first.wrapping_add((offset as usize).wrapping_mul(self.size)) as isize)
    }

    /// Asks the cache for the beginning of a row of so many elements.
    #[inline]
    fn fetch(&self, table: &HostTable, start: u64, count: usize) {
        let (first, bytes) = (self.place(table, start), FETCHED_BYTES.min(count * self.size + CACHE_LINE - 1));
        (0..bytes).step_by(CACHE_LINE).for_each(|line| prefetch(first.wrapping_add(line)));
    }

    /// The start of a row.
    ///
    /// # Safety
    ///
    /// `starts` must be the array of this pick, and have that row.
    #[inline]
    unsafe fn start(&self, starts: *const u8, row: usize) -> u64 {
        // SAFETY: as the caller promises. An intermediate is aligned.
        unsafe {
            if self.starts.dtype == DType::I32 {
                starts.cast::<u32>().add(row).read().into()
            } else {
                starts.cast::<u64>().add(row).read()
            }
        }
    }

    /// What a gather would read at so many offsets from `start` on. That is a part of the table, or else a new one of `copies`.
    ///
    /// # Safety
    ///
    /// `table` must be this pick's, and readable.
    #[inline]
    unsafe fn elements(&self, table: &HostTable, start: u64, count: usize, copies: &mut Vec<Vec<u8>>) -> *mut u8 {
        if start.checked_add(count as u64 - 1).is_some_and(|end| end <= table.last.min(self.greatest_offset())) {
            return self.place(table, start);
        }
        let offsets =
            (0..count as u64).map(|column| (start.wrapping_add(column) & self.greatest_offset()).min(table.last));
        // SAFETY: no offset is past the table's last.
        let element = |offset| unsafe { std::slice::from_raw_parts(self.place(table, offset), self.size) };
        copies.push(offsets.flat_map(element).copied().collect());
        copies.last_mut().expect("one was just added").as_mut_ptr()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::array::Strided;

    #[test]
    fn a_row_that_passes_the_end_of_its_table_is_what_a_gather_reads() {
        let data: [u16; 5] = [10, 11, 12, 13, 14];
        let table = HostTable::new(data.as_ptr().expose_provenance(), data.len());
        let cases = [
            (DType::I32, 1, [11, 12, 13, 14]),
            (DType::I32, 2, [12, 13, 14, 14]),
            (DType::I32, u64::from(u32::MAX) - 1, [14, 14, 10, 11]),
            (DType::I64, u64::from(u32::MAX) - 1, [14; 4]),
            (DType::I64, u64::MAX, [14, 10, 11, 12]),
        ];
        for (dtype, start, expected) in cases {
            let starts = Operand::new(&Strided::packed(Space::Host, 0, dtype, &[1]), 1);
            let (pick, mut copies) = (Pick { input: 0, table: 0, size: 2, starts }, Vec::new());
            // SAFETY: the table is readable, and so are the four elements while it and the copies live.
            let row = unsafe { pick.elements(&table, start, 4, &mut copies).cast::<[u16; 4]>().read_unaligned() };
            assert_eq!(row, expected, "from {start}");
        }
    }
}
