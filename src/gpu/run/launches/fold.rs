//! The launches of a piece of a reduction. Each folds what the one before has left, until a row has one result.

use super::QueuedPiece;
use crate::array::Strided;
use crate::array::nest::{Nest, Operand};
use crate::array::shape::Dims;
use crate::gpu::run::ALIGNMENT;
use crate::gpu::run::pieces::Subtree;
use crate::{DType, Result};

impl QueuedPiece<'_> {
    /// Queues the launches that fold a subtree of each row to one partial result.
    pub(super) fn fold(&mut self, subtree: Subtree, awaited: bool) -> Result<()> {
        let (pass, kept) = (self.pass(), self.pass().layout.kept_axes());
        let outputs = self.nest.operands[pass.layout.inputs..].to_vec();
        let (mut kernel, mut terms, mut started) =
            (pass.kernel, subtree.skipped..subtree.skipped + subtree.leaves, None);
        let mut line = pass.nest().shape[self.nest.shape.len() - 1];
        let mut suspends = self.must_suspend();
        loop {
            if suspends {
                // A thread that folds cannot be suspended, so the terms are computed first.
                let computed = self.scratch_nest(self.nest.shape.clone(), false)?;
                self.aim_outputs(&computed.operands[..outputs.len()], usize::MAX);
                self.run_resumable()?;
                (self.nest, kernel, started) = (computed, pass.kernel.identity(), Some(self.started));
            }
            // If the launch leaves several parts of each row, this is the nest of the launch that folds those.
            let mut next = None;
            let ready = self.compile(kernel, |own, planner| {
                let plan = planner.fold(pass.layout, &own.nest, terms.clone(), line);
                let shape = own.nest.shape[..kept].iter().copied().chain([plan.parts()]).collect();
                next = if plan.parts() > 1 { Some(own.scratch_nest(shape, plan.parts_by_rows())?) } else { None };
                own.aim_outputs(next.as_ref().map_or(&outputs, |next| &next.operands[..outputs.len()]), kept);
                Ok(plan)
            })?;
            self.launch(&ready, awaited && next.is_none())?;
            self.started = *started.get_or_insert(self.started);
            suspends = self.gave_up()?;
            if suspends {
                continue;
            }
            let Some(next) = next else { return Ok(()) };
            if kernel.profile.can_raise && self.outputs.len() < outputs.len() {
                // What a launch that raised has left must not be folded into a resident output.
                self.wait()?;
            }
            (kernel, terms, line) = (pass.kernel.identity(), 0..next.shape[kept], next.shape[kept]);
            self.nest = next;
        }
    }

    /// Queues the one launch of a chain's kernel.
    pub(super) fn whole_rows(&mut self, operations: usize, awaited: bool) -> Result<()> {
        let pass = self.pass();
        let ready =
            self.compile(pass.kernel, |own, planner| Ok(planner.whole_rows(pass.layout, &own.nest, operations)))?;
        self.launch(&ready, awaited)
    }

    /// Makes these arrays the outputs of the next launch, moving along only the first `axes` axes.
    fn aim_outputs(&mut self, targets: &[Operand], axes: usize) {
        let (first, rank) = (self.nest.operands.len() - targets.len(), self.nest.shape.len());
        for (operand, target) in self.nest.operands[first..].iter_mut().zip(targets) {
            let strides = (0..rank).map(|axis| if axis < axes { target.strides[axis] } else { 0 }).collect();
            *operand = Operand { strides, ..*target };
        }
    }

    /// A nest for the kernel's [identity](super::GpuKernel::identity), with an array in scratch memory for each output, as both
    /// input and output. They are row-major, except that their last axis comes first in memory if they are `turned`.
    fn scratch_nest(&mut self, shape: Dims<usize>, turned: bool) -> Result<Nest> {
        let (kernel, mut stored) = (self.pass().kernel, shape.clone());
        let bytes = |dtype: &DType| (shape.iter().product::<usize>() * dtype.size()).next_multiple_of(ALIGNMENT);
        let mut next = self.queue.scratch(kernel.ir.outputs().iter().map(bytes).sum())?;
        stored.rotate_right(turned.into());
        let place = |dtype: &DType| {
            let array = Strided::packed(kernel.gpu.space(next.buffer), next.offset, *dtype, &stored);
            let mut operand = Operand::new(&array, shape.len());
            operand.strides.rotate_left(turned.into());
            next = next.plus(bytes(dtype));
            operand
        };
        let arrays: Vec<Operand> = kernel.ir.outputs().iter().map(place).collect();
        Ok(Nest { shape, operands: arrays.iter().chain(&arrays).cloned().collect() })
    }
}
