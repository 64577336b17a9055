//! A pass over short rows whose ends do not meet, as in a stencil on a small grid.
//!
//! A sweep would copy such rows through buffers, or set up two batches for each. Here one batch takes many rows where
//! they are.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use crate::Result;
use crate::array::access::{Access, LONG_RUN};
use crate::array::copy::{Run, address, gather};
use crate::array::nest::Operand;
use crate::array::shape::{filled, index_of};
use crate::array::{CACHE_LINE, Scratch, Space};
use crate::batch::{Batch, BatchCode, BatchLayout, HostTable, LONGEST_STEP, Stop};
use crate::cpu::device::SharedPass;
use crate::cpu::threads::{Cost, Work};
use crate::cpu::tiering::{CodePicker, CpuKernel};
use crate::run::{Pass, PassLayout};

/// The points of a row. A shorter one does not fill the widest vector, and a longer one repays batches of its own.
const ROW: RangeInclusive<usize> = 16..=2048;
/// A row of fewer points than this has ends that cost more than streaming its middle saves.
const LEAST_STREAMED: usize = 1024;
/// The most rows in a batch that has counters.
const COUNTED_ROWS: usize = 256;
/// Beside rows that are shorter than this, shaped code reads a column with less work.
const SHORTEST_BESIDE_COLUMN: usize = 32;

pub(in crate::cpu) struct Rows {
    layout: Arc<PassLayout>,
    code: Arc<dyn BatchCode>,
    /// What a row costs.
    cost: Cost,
    /// The bytes from each row to the next in each array of a batch.
    row_strides: Vec<isize>,
    counters: Vec<Counter>,
    /// The bytes of the code's scratch memory, and of the counters' buffers after it.
    bytes: usize,
}

/// An input that counts either the rows or the columns. Its values for a batch are written to a buffer.
struct Counter {
    input: usize,
    counts_rows: bool,
    /// The offset of that buffer.
    buffer: usize,
}

/// How code for rows would read an input, if it can.
fn access(input: &Operand, shape: &[usize]) -> Option<Access> {
    let &[.., between_rows, along_row] = &input.strides[..] else { return None };
    match Access::along_row(input) {
        _ if input.space == Space::Counter && along_row == 0 => Some(Access::Single),
        _ if input.space == Space::Counter => (between_rows == 0).then_some(Access::Packed),
        Access::Packed => (input.is_native() && input.packed_from(shape) < shape.len()).then_some(Access::Packed),
        access => Some(access),
    }
}

impl Rows {
    /// The plan, if the pass has such rows and there is code for them.
    pub fn new(kernel: &CpuKernel, layout: &Arc<PassLayout>, picker: &mut CodePicker) -> Result<Option<Rows>> {
        let (shape, operands) = (&layout.nest.shape, &layout.nest.operands);
        let &[.., _, row] = &shape[..] else { return Ok(None) };
        let last = shape.len() - 1;
        let has_gaps = |operand: &Operand| match operand.strides[last] {
            0 if layout.streams() => !matches!(Access::of(operand, shape), Access::Repeated(_)),
            0 => row >= SHORTEST_BESIDE_COLUMN,
            // A short row that repeats is quicker from a buffer that holds it many times.
            _ if operand.strides[last - 1] == 0 => row >= LONG_RUN && operand.is_native(),
            _ => operand.packed_from(shape) >= last,
        };
        if !ROW.contains(&row) || layout.streams() && row >= LEAST_STREAMED || !operands.iter().any(has_gaps) {
            return Ok(None);
        }
        Rows::of_any_length(kernel, layout, picker)
    }

    /// The plan for a pass of at least two axes, if there is code for its rows.
    pub(super) fn of_any_length(
        kernel: &CpuKernel,
        layout: &Arc<PassLayout>,
        picker: &mut CodePicker,
    ) -> Result<Option<Rows>> {
        let (shape, operands) = (&layout.nest.shape, &layout.nest.operands);
        let (last, row) = (shape.len() - 1, shape[shape.len() - 1]);
        let is_packed = |operand: &Operand| operand.is_native() && operand.packed_from(shape) <= last;
        let inputs: Option<Vec<_>> = layout.inputs().iter().map(|input| access(input, shape)).collect();
        let Some(inputs) = inputs.filter(|_| layout.outputs().iter().all(is_packed)) else { return Ok(None) };

        // The longest step that computes few points twice, or none where that is not allowed.
        let is_thrifty = |&step: &usize| row.next_multiple_of(step) - row <= if layout.in_place { 0 } else { row / 8 };
        let longest_step = (0..=LONGEST_STEP.min(row).ilog2()).map(|power| 1 << power).rfind(is_thrifty);
        let code =
            picker.shaped(kernel, &BatchLayout { inputs, longest_step, ..Default::default() }, layout.points())?;
        let fits = |step: usize| step <= row && (row.is_multiple_of(step) || !layout.in_place);
        let Some(code) = code.filter(|code| fits(code.step())) else { return Ok(None) };

        let mut row_strides = Vec::from_iter(operands.iter().map(|operand| operand.strides[last - 1]));
        let (mut counters, mut bytes) = (Vec::new(), code.scratch().next_multiple_of(CACHE_LINE));
        for (input, counter) in layout.inputs().iter().enumerate().filter(|(_, input)| input.space == Space::Counter) {
            let (counts_rows, size) = (counter.strides[last] == 0, counter.dtype.size());
            row_strides[input] = if counts_rows { size as isize } else { 0 };
            counters.push(Counter { input, counts_rows, buffer: bytes });
            bytes += (size * if counts_rows { COUNTED_ROWS } else { row }).next_multiple_of(CACHE_LINE);
        }
        let cost = Cost { nanoseconds: kernel.compiled_cost().nanoseconds * row as f64, is_guess: false };
        Ok(Some(Rows { layout: layout.clone(), code, cost, row_strides, counters, bytes }))
    }

    pub fn run(&self, pass: &Pass) -> Result<()> {
        // SAFETY: the pass vouches for its operands, and a batch has some of their rows, each of at least a step.
        self.in_batches(pass, |code, batch, _| unsafe { code.run(&batch) })
    }

    /// Shares the rows among threads. `compute` gets the code, a batch, and the number of that batch's first row.
    #[inline]
    pub(super) fn in_batches(
        &self,
        pass: &Pass,
        compute: impl Fn(&dyn BatchCode, Batch, usize) -> Result<(), Stop> + Sync,
    ) -> Result<()> {
        pass.assert_layout(&self.layout);
        let tables = HostTable::all_of(pass);
        let (run, shape) = (SharedPass::new(pass, &tables), &self.layout.nest.shape);
        let (rows_in_plane, row) = (shape[shape.len() - 2], shape[shape.len() - 1]);
        let most_rows = if self.counters.is_empty() { usize::MAX } else { COUNTED_ROWS };
        Work::new(self.layout.points() / row, self.cost, run.control).share(|claims| {
            let (_floats, mut memory) = (claims.standard_floats(), Scratch::take(self.bytes)?);
            for mut claim in claims {
                run.control.advance(claim.len() * row);
                while !claim.is_empty() {
                    let left_in_plane = rows_in_plane - claim.start % rows_in_plane;
                    let end = claim.end.min(claim.start + left_in_plane.min(most_rows));
                    let scratch = memory.bytes()[..self.bytes].as_mut_ptr();
                    // SAFETY: the memory is as large as the plan needs.
                    let arrays = unsafe { self.arrays(&run, claim.start..end, scratch) };
                    let batch = Batch {
                        rows: end - claim.start,
                        row_strides: &self.row_strides,
                        ..run.batch(&arrays, row, scratch)
                    };
                    compute(&*self.code, batch, claim.start).map_err(|stop| stop.into_error(run.faults))?;
                    claim.start = end;
                }
            }
            Ok(())
        })
    }

    /// The arrays of a batch of rows that differ along the last axis but one alone. It fills the counters' buffers.
    ///
    /// # Safety
    ///
    /// `scratch` must be aligned to a cache line, and have the plan's bytes.
    #[inline]
    unsafe fn arrays(&self, run: &SharedPass, rows: Range<usize>, scratch: *mut u8) -> SmallVec<[*mut u8; 8]> {
        let nest = &self.layout.nest;
        let row = nest.shape[nest.shape.len() - 1];
        let index = index_of(&nest.shape, rows.start * row);
        let mut arrays = filled::<_, 8>(std::ptr::null_mut(), nest.operands.len());
        for (array, operand) in arrays.iter_mut().zip(&nest.operands) {
            *array = address(run.starts[operand.array].position.wrapping_add(operand.position(&index)));
        }

        for &Counter { input, counts_rows, buffer } in &self.counters {
            let (counter, count) =
                (nest.operands[input].placed(run.starts), if counts_rows { rows.len() } else { row });
            let stride = counter.strides[index.len() - 1 - usize::from(counts_rows)];
            let line = Operand { origin: counter.position(&index), strides: smallvec![stride], ..counter };
            arrays[input] = scratch.wrapping_add(buffer);
            // SAFETY: the buffer is aligned, and has room for a row or for as many rows as a batch has.
            unsafe { gather(&line, Run { shape: &[count], index: &[0], count }, arrays[input], count) };
        }
        arrays
    }
}
