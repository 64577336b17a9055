//! Takes out of a pass the work that varies along only some of its axes.

use std::sync::Arc;

use pointfuse_dyn::ir::{Kernel, Op};
use smallvec::SmallVec;

use crate::Result;
use crate::array::copy::{index_of, position};
use crate::array::nest::{Nest, Operand};
use crate::monitor::Control;
use crate::run::{Held, Pass, Split, Variant};

/// A pass split into the work that is the same along each row, which gives parameters, and the rest.
pub(super) struct RowWork {
    pub split: Arc<Split>,
    uniform: Vec<Operand>,
    /// The body's operands.
    pub varying: Vec<Operand>,
}

impl RowWork {
    /// One point costs the plain evaluator about as much as this many cost the JIT.
    const LONG_ROW: usize = 512;

    #[inline]
    pub fn find(pass: &Pass) -> Result<Option<RowWork>> {
        let last = pass.nest.shape.len() - 1;
        let is_uniform = |operand: &Operand| operand.strides[last] == 0;
        if pass.nest.shape[last] < Self::LONG_ROW || !pass.inputs().iter().any(is_uniform) {
            return Ok(None);
        }
        let split = pass.variant.split(&pass.inputs().iter().map(is_uniform).collect::<Vec<_>>())?.into_owned();
        let (uniform, mut varying): (Vec<_>, Vec<_>) = pass.inputs().iter().cloned().partition(is_uniform);
        varying.extend_from_slice(pass.outputs());
        Ok(Some(RowWork { split, uniform, varying }))
    }

    /// The body's parameters for the row that starts at this point.
    pub fn params(&self, pass: &Pass, start: usize) -> SmallVec<[u64; 8]> {
        let index = index_of(&pass.nest.shape, start);
        // SAFETY: the index is that of a point of the pass, whose operands are on the host or counters.
        let read = |operand: &Operand| unsafe { operand.lane_bits(position(operand, &index)) };
        self.split.hoisted.params(&self.uniform.iter().map(read).collect::<SmallVec<[_; 4]>>(), pass.params)
    }
}

/// A kernel split for the inputs that stay the same along one axis.
struct Tabulated {
    repeated: Vec<bool>,
    /// The kernel that fills the tables and the one that reads them, if that saves work.
    parts: Option<[Variant; 2]>,
}

/// The most bytes of tables that a pass gets, so that they stay in the cache.
const TABLE_BYTES: usize = 512 << 10;

/// Runs a pass with `launch`. Costly work that would be repeated along an axis is done first, once,
/// into tables that the pass then reads.
pub(super) fn tabulate(pass: &Pass, launch: &dyn Fn(&Pass) -> Result<()>) -> Result<()> {
    let shape = &pass.nest.shape;
    if shape.len() < 2 || pass.nest.points() < 1 << 14 {
        return launch(pass);
    }
    for axis in (0..shape.len()).filter(|&axis| shape[axis] >= 4) {
        let repeated: Vec<bool> = pass.inputs().iter().map(|input| input.strides[axis] == 0).collect();
        if !repeated.contains(&true) {
            continue;
        }
        let (small, rest): (Vec<Operand>, _) =
            pass.inputs().iter().cloned().partition(|input| input.strides[axis] == 0);
        let varies = |axis: usize| small.iter().any(|input| input.strides[axis] != 0);
        let mut first = Nest {
            shape: (0..shape.len()).map(|axis| if varies(axis) { shape[axis] } else { 1 }).collect(),
            operands: small.iter().cloned().collect(),
        };
        let tabulated = pass.variant.made(
            |known: &Tabulated| known.repeated == repeated,
            || {
                let [setup, body] = pass.variant.kernel.tabulate(&repeated);
                let saves = cost(&setup) > 3 * setup.outputs().len();
                Ok(Tabulated {
                    parts: saves.then(|| [setup, body].map(|part| Variant::new(Arc::new(part)))),
                    repeated: repeated.clone(),
                })
            },
        )?;
        let Some([setup, body]) = &tabulated.parts else { continue };
        if setup.kernel.outputs().iter().map(|dtype| dtype.size()).sum::<usize>() > TABLE_BYTES / first.points() {
            continue;
        }
        let tables: Vec<Held> =
            setup.kernel.outputs().iter().map(|&dtype| Held::host(dtype, &first.shape)).collect::<Result<_>>()?;
        let entries = || tables.iter().map(|table| Operand::new(&table.array, shape.len()));
        first.operands.extend(entries());
        first.merge(0..shape.len());
        let control = Control { monitor: None, ..pass.control };
        launch(&Pass { variant: setup, nest: first, folds: &[], reduced_axes: 0, control, ..*pass })?;
        let operands = rest.into_iter().chain(entries()).chain(pass.outputs().iter().cloned()).collect();
        return tabulate(&Pass { variant: body, nest: Nest { shape: shape.clone(), operands }, ..*pass }, launch);
    }
    launch(pass)
}

fn cost(kernel: &Kernel) -> usize {
    let computes =
        |op| !matches!(op, Op::Const(_) | Op::Param(_) | Op::Load(_) | Op::LoadIm(_) | Op::Store(_) | Op::Bitcast);
    kernel.insts().iter().filter(|inst| computes(inst.op)).count()
}
