//! Does once for each row the work on inputs that stay the same along it, such as a column that is broadcast.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::Result;
use crate::array::nest::{Nest, Operand};
use crate::array::shape::{Dims, index_of};
use crate::cpu::tiering::{CpuKernel, Derived, Rewrite};

/// One point costs the plain evaluator about as much as this many cost machine code.
const LEAST_ROW: usize = 512;

pub(super) struct RowWork {
    derived: Arc<Derived>,
    shape: Dims<usize>,
    /// The inputs that stay the same along a row.
    inputs: Vec<Operand>,
}

impl RowWork {
    /// Takes such inputs out of `nest`, if it has any and its rows are long.
    pub fn take_from(nest: &mut Nest, kernel: &CpuKernel) -> Result<Option<RowWork>> {
        let last = nest.shape.len() - 1;
        let (inputs, stays) =
            (&nest.operands[..kernel.kernel.inputs().len()], |input: &Operand| input.strides[last] == 0);
        if nest.shape[last] < LEAST_ROW || !inputs.iter().any(stays) {
            return Ok(None);
        }
        let derived = kernel.derived(Rewrite::ByRow(inputs.iter().map(stays).collect()))?;
        let inputs = inputs.iter().filter(|input| stays(input)).cloned().collect();
        nest.operands.retain(|operand| !stays(operand));
        Ok(Some(RowWork { derived, shape: nest.shape.clone(), inputs }))
    }

    /// The kernel that does the rest of the work.
    pub fn rest(&self) -> &CpuKernel {
        &self.derived.main
    }

    /// These points, cut where each row ends.
    pub fn rows(&self, points: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        let length = self.shape[self.shape.len() - 1];
        let starts = (points.start / length * length..points.end).step_by(length);
        starts.map(move |start| start.max(points.start)..points.end.min(start + length))
    }

    /// The parameters of [`rest`](Self::rest) for the row of this point, given those of the whole kernel. `read` gives
    /// an input's element at an index.
    pub fn params(
        &self,
        params: &[u64],
        point: usize,
        read: impl Fn(&Operand, &[usize]) -> [u64; 2],
    ) -> SmallVec<[u64; 8]> {
        let index = index_of(&self.shape, point);
        let hoisted = self.derived.by_row.as_ref().expect("this rewrite hoists");
        hoisted.params(&self.inputs.iter().map(|input| read(input, &index)).collect::<SmallVec<[_; 4]>>(), params)
    }
}
