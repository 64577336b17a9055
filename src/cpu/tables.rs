//! Does first, and once, the work that a pass would repeat along an axis.
//!
//! In `sin(x) * y`, where `x` is a row and `y` a column, the sines go into a table of one row, which the pass then reads.

use std::sync::Arc;

use super::device::Plan;
use super::map::Map;
use super::parts::{Intermediates, Part};
use super::tiering::{CodePicker, CpuKernel, Rewrite};
use crate::Result;
use crate::array::nest::{Nest, Operand};
use crate::array::shape::Dims;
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
    tables: Intermediates,
    filling: Part<Map>,
    reading: Part<Plan>,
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

        let mut between = Intermediates::beside(layout);
        let tables = Vec::from_iter(dtypes.iter().map(|&dtype| between.add(dtype, &table_shape)));
        let mut nest = Nest { shape: table_shape, operands: repeated.iter().chain(&tables).cloned().collect() };
        nest.merge(0..shape.len());
        let filling =
            Arc::new(PassLayout { tables: layout.tables.clone(), ..PassLayout::element_wise(nest, repeated.len()) });
        let operands = others.iter().chain(&tables).chain(layout.outputs()).cloned().collect();
        let (nest, inputs) = (Nest { shape: shape.clone(), operands }, others.len() + tables.len());
        let reading = Arc::new(PassLayout { nest, inputs, ..(**layout).clone() });
        Ok(Some(Tabulated {
            tables: between,
            filling: Part { plan: Map::new(filler, &filling, picker)?, layout: filling },
            reading: Part { plan: Plan::new(&derived.main, &reading, picker)?, layout: reading },
        }))
    }

    pub fn run(&self, pass: &Pass) -> Result<()> {
        // SAFETY: each operand of the two parts is one of the pass's, over all or some of its points, or else a table,
        // which the first fills.
        self.tables.with_memory(pass, |whole| unsafe {
            self.filling.plan.run(&whole.side_part(&self.filling.layout))?;
            self.reading.plan.run(&whole.main_part(&self.reading.layout))
        })
    }
}
