//! Finds each operand's element at a point.

use pointfuse_dyn::ir::{Kernel, Op, Ty};

use super::layout::{Access, GpuLayout, Schedule, Word};
use super::writer::{Writer, long};
use super::{Location, Term, Terms};
use crate::DType;

/// A kernel's inputs, then its outputs.
pub(super) struct Operands<'a> {
    pub kernel: &'a Kernel,
    pub layout: &'a GpuLayout,
    accesses: Vec<Access>,
    /// The types of the inputs and of the outputs that are operands.
    pub inputs: &'a [DType],
    outputs: &'a [DType],
}

/// A point of the launch.
pub(super) struct Point {
    /// Its row-major position, as an `I64`.
    index: Term,
    /// Its index along each axis, as an `I64`, if any operand has strides.
    coordinates: Vec<Term>,
}

impl Point {
    /// The point of a nest of two axes, whose rows have this `length`. All three are `I64`s below 2^31.
    pub fn in_row(w: &mut Writer, row: Term, column: Term, length: Term) -> Point {
        let row_start = w.op(Op::MulWide, row, length);
        Point { index: w.op(Op::Add, row_start, column), coordinates: vec![row, column] }
    }
}

impl<'a> Operands<'a> {
    pub fn new(kernel: &'a Kernel, layout: &'a GpuLayout) -> Self {
        let fields = match &layout.schedule {
            Schedule::WholeRows { reductions, .. } => reductions.iter().map(|reduction| reduction.fields().len()).sum(),
            _ => 0,
        };
        let (inputs, outputs) = (&kernel.inputs()[fields..], &kernel.outputs()[fields..]);
        Operands { kernel, layout, accesses: layout.accesses(kernel), inputs, outputs }
    }

    /// How many buffers hold them.
    pub fn buffers(&self) -> usize {
        self.accesses.iter().filter_map(|access| access.buffer).max().map_or(0, |last| usize::from(last) + 1)
    }

    /// The point at the row-major position `index`, an `I32`.
    pub fn point(&self, w: &mut Writer, index: Term) -> Point {
        let mut coordinates = Vec::new();
        if self.accesses.iter().any(|access| access.axes.is_some()) {
            let mut rest = index;
            for axis in (1..self.layout.rank).rev() {
                let (quotient, remainder) = w.divide(rest, axis);
                coordinates.push(w.widen(remainder));
                rest = quotient;
            }
            coordinates.push(w.widen(rest));
            coordinates.reverse();
        }
        Point { index: w.widen(index), coordinates }
    }

    /// The same for a `column` of a `row` along the last axis, which has this `length`. All three are `I32`s.
    pub fn point_in_row(&self, w: &mut Writer, row: Term, column: Term, length: Term) -> Point {
        if self.layout.rank > 2 {
            let index = w.mul_add(row, length, column);
            return self.point(w, index);
        }
        let [row, column, length] = [row, column, length].map(|number| w.widen(number));
        Point::in_row(w, row, column, length)
    }

    pub fn dtype(&self, operand: usize) -> DType {
        self.inputs.get(operand).copied().unwrap_or_else(|| self.outputs[operand - self.inputs.len()])
    }

    /// Whether an operand has one element for all the points along the last axis.
    pub fn stays(&self, operand: usize) -> bool {
        self.accesses[operand].axes.is_some_and(|axes| axes >> (self.layout.rank - 1) & 1 == 0)
    }

    /// The distance between the elements of neighbouring points, unless they are the same element.
    fn step(&self, w: &mut Writer, operand: usize) -> Option<Term> {
        let (access, last) = (self.accesses[operand], self.layout.rank - 1);
        match (access.axes, access.step) {
            (None, _) => Some(long(access.buffer.map_or(1, |_| self.dtype(operand).size()))),
            (_, Some(step)) => Some(long(step.get().into())),
            _ => (!self.stays(operand)).then(|| w.word(Word::Stride(operand, last), Ty::I64)),
        }
    }

    fn position(&self, w: &mut Writer, operand: usize, point: &Point) -> Term {
        let (access, origin) = (self.accesses[operand], w.word(Word::Origin(operand), Ty::I64));
        if access.axes.is_none() {
            let step = self.step(w, operand).expect("contiguous elements differ");
            return w.mul_add(point.index, step, origin);
        }
        access.strided_axes().fold(origin, |position, axis| {
            let stride = w.word(Word::Stride(operand, axis), Ty::I64);
            let along = w.op(if access.short_strides { Op::MulWide } else { Op::Mul }, point.coordinates[axis], stride);
            w.op(Op::Add, along, position)
        })
    }

    /// The elements of an input at `point` and at its neighbours along the last axis, `width` in all.
    pub fn load(&self, w: &mut Writer, input: usize, point: &Point, width: usize) -> Vec<Terms> {
        let (access, dtype) = (self.accesses[input], self.dtype(input));
        let mut position = self.position(w, input, point);
        if let (Some(buffer), true) = (access.buffer, access.vector) {
            return w.load_elements(Location::Global(buffer, position), dtype, width);
        }
        let element = |w: &mut Writer, position| match access.buffer {
            Some(buffer) => w.load(Location::Global(buffer, position), dtype, 1),
            None if Ty::of(dtype) == Ty::I64 => Terms::from_iter([position]),
            None => Terms::from_iter([w.compute(Op::Convert, Ty::I32, &[position])]),
        };
        let mut elements = vec![element(w, position); width];
        for neighbour in &mut elements[1..] {
            let Some(step) = self.step(w, input) else { break };
            position = w.op(Op::Add, position, step);
            *neighbour = element(w, position);
        }
        elements
    }

    /// Writes the elements of an output at `point` and its neighbours, each `offset` bytes further on.
    pub fn store(&self, w: &mut Writer, output: usize, point: &Point, offset: Term, elements: &[Terms]) {
        let operand = self.inputs.len() + output;
        let (access, dtype) = (self.accesses[operand], self.dtype(operand));
        let buffer = access.buffer.expect("an output is in memory");
        let position = self.position(w, operand, point);
        let mut position = w.op(Op::Add, position, offset);
        let together = if access.vector { elements.len() } else { 1 };
        for (index, chunk) in elements.chunks(together).enumerate() {
            if index > 0 {
                let step = self.step(w, operand).expect("an output's elements differ");
                position = w.op(Op::Add, position, step);
            }
            w.store(Location::Global(buffer, position), dtype, chunk.iter().flatten().copied());
        }
    }
}
