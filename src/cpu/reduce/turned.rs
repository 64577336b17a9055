//! Reduces an array whose last reduced axis is not the one that is packed in memory, as in the sum of a transpose.
//!
//! Its terms must be combined in row-major order, so each would have to be transposed. But a run of a power of two of
//! them along that axis is a subtree. A first pass combines those runs side by side, in the order of memory, and only their
//! results are transposed.

use std::sync::Arc;

use super::Reduce;
use crate::Result;
use crate::array::nest::{Nest, Operand};
use crate::array::shape::Dims;
use crate::cpu::parts::{Intermediates, Part};
use crate::cpu::tiering::{CodePicker, CpuKernel};
use crate::run::{Pass, PassLayout};

/// The terms in a run. A shorter one saves too little, and a longer one leaves no less to do.
const RUN: std::ops::RangeInclusive<usize> = 4..=256;
/// With fewer points than this, the second pass costs more than the first saves.
const LEAST_POINTS: usize = 1 << 14;
/// So many runs must lie side by side.
const LEAST_ABREAST: usize = 64;
/// The most bytes of results that the first pass may leave.
const MOST_BYTES: usize = 32 << 20;

pub(in crate::cpu) struct Turned {
    between: Intermediates,
    of_runs: Part<Reduce>,
    of_results: Part<Reduce>,
}

impl Turned {
    /// The two passes, if they pay.
    pub fn new(kernel: &CpuKernel, layout: &Arc<PassLayout>, picker: &mut CodePicker) -> Result<Option<Turned>> {
        let (shape, last) = (&layout.nest.shape, layout.nest.shape.len() - 1);
        let run = (1 << shape[last].trailing_zeros()).min(*RUN.end());
        let is_packed_along = |axis: usize, input: &Operand| input.strides[axis].unsigned_abs() == input.dtype.size();
        let packed_along = |axis: usize| layout.inputs().iter().filter(|input| is_packed_along(axis, input)).count();
        let is_better = |&axis: &usize| shape[axis] >= LEAST_ABREAST && packed_along(axis) > packed_along(last);
        let Some(abreast) = (layout.kept_axes()..last).find(is_better) else { return Ok(None) };
        let result_bytes: usize = layout.outputs().iter().map(|output| output.dtype.size()).sum();
        if !RUN.contains(&run)
            || layout.points() < LEAST_POINTS
            || layout.points() / run > MOST_BYTES / result_bytes
            || layout.band.is_some()
        {
            return Ok(None);
        }

        // The results have the pass's axes, with `abreast` moved to the end.
        let mut terms = Nest { shape: shape.clone(), operands: layout.inputs().into() };
        terms.split(last, run);
        let order: Dims<usize> = (0..=last).filter(|&axis| axis != abreast).chain([abreast, last + 1]).collect();
        terms.permute(&order);
        let mut between = Intermediates::beside(layout);
        let result_shape = &terms.shape[..=last];
        let operands = layout.outputs().iter().map(|output| between.add(output.dtype, result_shape)).collect();
        let mut results = Nest { shape: result_shape.into(), operands };

        let for_all_terms =
            |result: &Operand| Operand { strides: [&result.strides[..], &[0]].concat().into(), ..*result };
        terms.operands.extend(results.operands.iter().map(for_all_terms));
        terms.merge(0..last + 1);
        let of_runs = Arc::new(PassLayout { nest: terms, reduced_axes: 1, ..(**layout).clone() });

        results.permute(&(0..abreast).chain([last]).chain(abreast..last).collect::<Dims<_>>());
        let inputs = results.operands.len();
        results.operands.extend(layout.outputs().iter().cloned());
        let reduced_axes = results.merge(layout.kept_axes()..last + 1);
        let of_results = Arc::new(PassLayout { nest: results, inputs, reduced_axes, ..(**layout).clone() });
        let copying = CpuKernel::identity(kernel.kernel.outputs(), kernel.policy)?;
        Ok(Some(Turned {
            between,
            of_runs: Part { plan: Reduce::new(kernel, &of_runs, picker)?, layout: of_runs },
            of_results: Part { plan: Reduce::new(&copying, &of_results, picker)?, layout: of_results },
        }))
    }

    pub fn run(&self, pass: &Pass) -> Result<()> {
        // SAFETY: the first part has the pass's inputs over all its points, and the second its outputs. Their other
        // operands are the intermediates, which the first fills.
        self.between.with_memory(pass, |whole| unsafe {
            self.of_runs.plan.run(&whole.main_part(&self.of_runs.layout))?;
            self.of_results.plan.run(&whole.side_part(&self.of_results.layout))
        })
    }
}
