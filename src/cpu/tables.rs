//! Does first, and once, the work that a pass would repeat along an axis.
//!
//! In `sin(x) * y`, where `x` is a row and `y` a column, the sines go into a table of one row, which the pass then reads.

use std::sync::Arc;

use smallvec::SmallVec;

use super::device::Plan;
use super::map::Map;
use super::tiering::{CodePicker, CpuKernel, Rewrite};
use crate::Result;
use crate::array::nest::{Nest, Operand};
use crate::array::shape::Dims;
use crate::array::{CACHE_LINE, Scratch, Space, Start, Strided};
use crate::monitor::Control;
use crate::run::{Pass, PassLayout};

/// The most bytes of tables that a pass gets, so that they stay in the cache.
const MOST_BYTES: usize = 512 << 10;
/// Or else it gets a byte for each so many of its points.
const POINTS_FOR_A_BYTE: usize = 16;
/// A pass of fewer points than this is over before a second one would be under way.
const LEAST_POINTS: usize = 1 << 11;
/// A second pass takes about as long as so many operations.
const SECOND_PASS: usize = 1 << 14;
/// Work that repeats fewer times than this is not worth a table.
const LEAST_REPEATS: usize = 4;
/// Reading a table's entry costs about as much as so many operations.
const READING: usize = 3;
/// Reading an element that is not next to the one before it costs about so many.
const PICKING: usize = 8;

/// A pass in two parts: one that fills tables, and one that reads them.
pub(super) struct Tabulated {
    layout: Arc<PassLayout>,
    /// The number that the tables' memory has among the arrays of the run, and its bytes.
    array: usize,
    bytes: usize,
    filling: (Arc<PassLayout>, Map),
    reading: (Arc<PassLayout>, Plan),
}

impl Tabulated {
    /// The two parts, if tables pay along any axis.
    pub fn new(kernel: &CpuKernel, layout: &Arc<PassLayout>, picker: &mut CodePicker) -> Result<Option<Tabulated>> {
        let shape = &layout.nest.shape;
        if shape.len() > 1 && layout.points() >= LEAST_POINTS {
            for axis in (0..shape.len()).filter(|&axis| shape[axis] >= LEAST_REPEATS) {
                if let Some(tabulated) = Tabulated::along(axis, kernel, layout, picker)? {
                    return Ok(Some(tabulated));
                }
            }
        }
        Ok(None)
    }

    fn along(
        axis: usize,
        kernel: &CpuKernel,
        layout: &Arc<PassLayout>,
        picker: &mut CodePicker,
    ) -> Result<Option<Self>> {
        let (shape, repeats) = (&layout.nest.shape, |input: &Operand| input.strides[axis] == 0);
        if !layout.inputs().iter().any(repeats) {
            return Ok(None);
        }
        let (repeated, others): (Vec<Operand>, Vec<Operand>) = layout.inputs().iter().cloned().partition(repeats);
        let varies = |axis: usize| repeated.iter().any(|input| input.strides[axis] != 0);
        let table_shape: Dims<usize> =
            (0..shape.len()).map(|axis| if varies(axis) { shape[axis] } else { 1 }).collect();
        let entries: usize = table_shape.iter().product();

        let derived = kernel.derived(Rewrite::Tabulated(layout.inputs().iter().map(repeats).collect()))?;
        let filler = derived.tables.as_ref().expect("this rewrite gives tables");
        let (cost, dtypes) = (filler.kernel.cost(), filler.kernel.outputs());
        let entry_bytes: usize = dtypes.iter().map(|dtype| dtype.size()).sum();
        let is_scattered =
            |input: &&Operand| input.strides[shape.len() - 1] != 0 && input.packed_from(shape) == shape.len();
        let repeated_work = cost.operations - cost.accesses + PICKING * repeated.iter().filter(is_scattered).count();
        let saved = repeated_work.saturating_sub(READING * dtypes.len());
        let most_bytes = MOST_BYTES.max(layout.points() / POINTS_FOR_A_BYTE);
        if saved.saturating_mul(layout.points()) < SECOND_PASS || entry_bytes > most_bytes / entries {
            return Ok(None);
        }

        let arrays = layout.nest.operands.iter().map(|operand| operand.array);
        let array = arrays.chain(layout.tables.iter().map(|table| table.array)).max().map_or(0, |last| last + 1);
        let (mut tables, mut bytes) = (Vec::new(), 0);
        for &dtype in dtypes {
            let table = Strided::packed(Space::Host, bytes as isize, dtype, &table_shape);
            tables.push(Operand { array, ..Operand::new(&table, shape.len()) });
            bytes += (entries * dtype.size()).next_multiple_of(CACHE_LINE);
        }
        let mut nest = Nest { shape: table_shape, operands: repeated.iter().chain(&tables).cloned().collect() };
        nest.merge(0..shape.len());
        let filling =
            Arc::new(PassLayout { tables: layout.tables.clone(), ..PassLayout::element_wise(nest, repeated.len()) });
        let operands = others.iter().chain(&tables).chain(layout.outputs()).cloned().collect();
        let (nest, inputs) = (Nest { shape: shape.clone(), operands }, others.len() + tables.len());
        let reading = Arc::new(PassLayout { nest, inputs, ..(**layout).clone() });
        Ok(Some(Tabulated {
            layout: layout.clone(),
            array,
            bytes,
            filling: (filling.clone(), Map::new(filler, &filling, picker)?),
            reading: (reading.clone(), Plan::new(&derived.main, &reading, picker)?),
        }))
    }

    pub fn run(&self, pass: &Pass) -> Result<()> {
        pass.assert_layout(&self.layout);
        let mut tables = Scratch::fresh(self.bytes);
        let mut starts: SmallVec<[Start; 12]> = pass.starts()[..self.array].into();
        starts.push(Start::on_host(tables.bytes().as_mut_ptr()));
        // SAFETY: each operand of the two parts is one of the pass's, over all or some of its points, or else a table.
        let part = |layout, control| unsafe { Pass::new(layout, &starts, pass.params(), control, pass.faults()) };
        // The tables' points are not among those that the monitor expects.
        self.filling.1.run(&part(&self.filling.0, Control { monitor: None, ..pass.control() }))?;
        self.reading.1.run(&part(&self.reading.0, pass.control()))
    }
}
