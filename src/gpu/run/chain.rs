//! Runs a [`Chain`] of passes as one kernel, which keeps each row in registers.
//!
//! What one link writes goes straight to the links that read it, and work that several links repeat is done once.

use std::sync::Arc;

use pointfuse_dyn::ir::{Builder, Cost, Element, Kernel, Op};

use super::planner::Planner;
use super::{Gpu, GpuKernel};
use crate::array::nest::{Nest, Operand};
use crate::run::{Chain, ChainLaunch, Link, Pass, PassLayout};
use crate::{DType, Result};

/// An array with a stride along the rows and one along each, and its element in the kernel.
type Known = (Operand, Element);

impl Gpu {
    /// How to run a chain here, unless its passes had better run one by one.
    pub(crate) fn plan_chain(self, chain: &Chain) -> Result<Option<ChainLaunch>> {
        let Some((kernel, layout)) = fuse(chain) else { return Ok(None) };
        let operations = operations_at_each_point(&kernel, &layout);
        let mut kernel = GpuKernel::new(self, Arc::new(kernel));
        kernel.chained_operations = Some(operations);
        let (specs, profile) = (self.specs(), &kernel.profile);
        if !(Planner { specs, profile, group: specs.group, batches: true }).can_hold_rows(&layout, operations) {
            return Ok(None);
        }
        let all_points: usize = chain.links.iter().map(|link| link.layout.points()).sum();
        Ok(Some(Box::new(move |run| {
            let params = run.params.concat();
            // SAFETY: the layout has the operands and tables of the links, but for the inner arrays, and the run vouches
            // for those. The kernel loads everything before it stores anything.
            let pass =
                unsafe { Pass::new(&layout, run.starts, &params, run.control, run.faults).with_backlog(run.backlog) };
            kernel.run(&pass, 0..layout.points(), false).map_err(|failure| failure.error)?;
            pass.advance(all_points - layout.points())
        })))
    }
}

/// The kernel that does the work of all the links, and its pass, if each link is simple enough.
fn fuse(chain: &Chain) -> Option<(Kernel, PassLayout)> {
    let folding = || chain.links.iter().map(|link| &link.layout).filter(|layout| folds(layout));
    let length = folding().next()?.terms();
    if !chain.links.iter().all(|link| is_simple(link, length)) {
        return None;
    }
    let mut builder = Builder::default();
    let reductions: Vec<_> = folding().flat_map(|layout| layout.reductions.clone()).collect();
    let fields = reductions.iter().flat_map(|reduction| reduction.fields());
    let mut results = fields.map(|&dtype| builder.input(dtype)).collect::<Vec<_>>().into_iter();
    let (mut read, mut written, mut tables) = (Vec::<Known>::new(), Vec::<Known>::new(), Vec::new());
    for Link { kernel, layout, .. } in &chain.links {
        let mut inputs = Vec::new();
        for input in layout.inputs().iter().map(along_rows) {
            let is_written = written.iter().any(|(output, _)| output.array == input.array);
            let known = if is_written { Some(find(&written, &input)?) } else { find(&read, &input) };
            inputs.push(known.unwrap_or_else(|| {
                let loaded = builder.load_new(input.dtype);
                read.push((input.clone(), loaded.clone()));
                loaded
            }));
        }
        let mut outputs = builder.append(kernel, &inputs, tables.len() as u32);
        tables.extend(&layout.tables);
        if folds(layout) {
            std::iter::zip(kernel.outputs(), &outputs).for_each(|(&dtype, term)| builder.store(dtype, term));
            outputs = results.by_ref().take(outputs.len()).map(|result| builder.load_parts(result)).collect();
        }
        written.extend(layout.outputs().iter().map(along_rows).zip(outputs));
    }
    written.retain(|(output, _)| !chain.inner.contains(&output.array));
    written.iter().for_each(|(output, element)| builder.store(output.dtype, element));

    let (inputs, operands) = (read.len(), read.into_iter().chain(written).map(|(operand, _)| operand).collect());
    let nest = Nest { shape: smallvec::smallvec![chain.rows, length], operands };
    let in_place = chain.links.iter().any(|link| link.layout.in_place);
    let layout = PassLayout { reductions, reduced_axes: 1, in_place, tables, ..PassLayout::element_wise(nest, inputs) };
    Some((builder.finish(), layout))
}

/// The operations of such a kernel that depend on an input which changes along a row. There is at least one.
fn operations_at_each_point(kernel: &Kernel, layout: &PassLayout) -> usize {
    let (results, mut changes) = (kernel.inputs().len() - layout.inputs, Vec::<bool>::new());
    for inst in kernel.insts() {
        changes.push(match inst.op {
            Op::Load(input) | Op::LoadIm(input) => {
                (input as usize).checked_sub(results).is_some_and(|input| layout.inputs()[input].strides[1] != 0)
            }
            _ => inst.operands().iter().any(|operand| changes[operand.index()]),
        });
    }
    let changing = std::iter::zip(kernel.insts(), changes).filter_map(|(&inst, changes)| changes.then_some(inst));
    Cost::of(&Vec::from_iter(changing)).operations.max(1)
}

/// Whether a link combines anything. A reduction of one term only stores it.
fn folds(layout: &PassLayout) -> bool {
    layout.terms() > 1
}

/// Whether a link has no loop, and works either once for a row or on each of its `length` points.
fn is_simple(Link { kernel, layout, .. }: &Link, length: usize) -> bool {
    let within_row = &layout.nest.shape[1..];
    let is_once = within_row.iter().all(|&extent| extent == 1);
    !kernel.has_loop() && (is_once || within_row == [length])
}

/// An operand of a simple link, with just two strides.
fn along_rows(operand: &Operand) -> Operand {
    Operand {
        strides: smallvec::smallvec![operand.strides[0], operand.strides.get(1).copied().unwrap_or(0)],
        ..*operand
    }
}

/// The element of an array that is the same as `wanted` at every point.
fn find(known: &[Known], wanted: &Operand) -> Option<Element> {
    let place = |operand: &Operand| -> (usize, isize, DType) { (operand.array, operand.origin, operand.dtype) };
    let is_same = |operand: &Operand| place(operand) == place(wanted) && operand.strides == wanted.strides;
    known.iter().rfind(|(operand, _)| is_same(operand)).map(|(_, element)| element.clone())
}
