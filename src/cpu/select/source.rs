//! Runs the part of a kernel that gives some of its outputs, into arrays of the caller's.

use std::ops::Range;

use bytemuck::Pod;

use crate::Result;
use crate::array::nest::Nest;
use crate::array::shape::index_of;
use crate::array::{CACHE_LINE, Scratch, store_lanes};
use crate::batch::Batch;
use crate::cpu::device::SharedPass;
use crate::cpu::threads::Cost;
use crate::cpu::tiering::{CodePicker, CpuKernel, Rewrite};
use crate::cpu::walk::{Edges, Fed, RouteOptions, Walker};
use crate::run::PassLayout;

/// Code for some outputs of a pass, which all have one type.
pub(super) struct Source {
    fed: Fed,
    inputs: Nest,
    outputs: usize,
    output_size: usize,
    /// What each point costs.
    pub cost: Cost,
}

/// An array for each output of a source, one after another.
pub(super) struct Columns<'a, T> {
    pub elements: &'a mut [T],
    pub length: usize,
}

impl<T> Columns<'_, T> {
    pub fn column(&mut self, number: usize) -> &mut [T] {
        &mut self.elements[number * self.length..][..self.length]
    }
}

impl Source {
    /// Its points are those of the first so many `axes` of the pass, at the start of any others.
    pub fn new(
        kernel: &CpuKernel,
        layout: &PassLayout,
        outputs: Vec<usize>,
        axes: usize,
        picker: &mut CodePicker,
    ) -> Result<Source> {
        let (count, output_size) = (outputs.len(), kernel.kernel.outputs()[outputs[0]].size());
        let derived = kernel.derived(Rewrite::Keeping(outputs))?;
        let operands = derived.kept_inputs.iter().map(|&input| layout.inputs()[input].clone()).collect();
        let mut inputs = Nest { shape: layout.nest.shape.clone(), operands };
        inputs.permute(&Vec::from_iter(0..axes));
        inputs.merge(0..axes);
        let (code, cost) = picker.plain(&derived.main, inputs.points())?;
        let fed = Fed::reading(code, inputs.clone(), RouteOptions { spare_arrays: count, ..RouteOptions::default() });
        Ok(Source { fed, inputs, outputs: count, output_size, cost })
    }

    /// The length of columns that can take so many points.
    pub fn column_length(&self, points: usize) -> usize {
        (points + self.fed.code.step()).next_multiple_of(CACHE_LINE)
    }

    /// The bytes of those columns, and of all else that a reader needs: a whole number of cache lines.
    pub fn bytes(&self, points: usize) -> usize {
        self.own_bytes().iter().sum::<usize>() + self.outputs * self.column_length(points) * self.output_size
    }

    fn own_bytes(&self) -> [usize; 2] {
        [self.fed.route.buffer_bytes(), self.fed.code.scratch().next_multiple_of(CACHE_LINE)]
    }

    /// One thread's reader of so many points at a time, which takes its [bytes](Self::bytes) from `memory`. `pass`
    /// must have the layout that the source was made for.
    pub fn reader<'a, T: Pod>(
        &'a self,
        pass: SharedPass<'a>,
        points: usize,
        memory: &mut &'a mut [u8],
    ) -> Reader<'a, T> {
        assert_eq!(size_of::<T>(), self.output_size);
        let mut take = |bytes: usize| memory.split_off_mut(..bytes).expect("the memory is as large as was asked");
        let ([buffers, scratch], length) = (self.own_bytes().map(&mut take), self.column_length(points));
        let columns =
            Columns { elements: bytemuck::cast_slice_mut(take(self.outputs * length * self.output_size)), length };
        Reader { source: self, pass, walker: self.fed.route.walker(pass.starts, buffers), scratch, columns }
    }
}

/// A source on its way through the inputs.
pub(super) struct Reader<'a, T> {
    source: &'a Source,
    pass: SharedPass<'a>,
    walker: Walker<'a>,
    scratch: &'a mut [u8],
    pub columns: Columns<'a, T>,
}

impl<T> Reader<'_, T> {
    /// Fills the columns with the outputs at these points.
    pub fn read(&mut self, points: Range<usize>) -> Result<()> {
        let Reader { source, pass, ref mut walker, ref mut scratch, ref mut columns } = *self;
        assert!(points.end <= source.inputs.points());
        // SAFETY: the route has only inputs of the pass, and the walker gives an array of `padded` points for each.
        unsafe {
            walker.walk(points.clone(), Edges { align: false, overlap: true }, |arrays, batch| {
                let first = batch.first - points.start;
                source.run(pass, arrays, scratch, columns, first..first + batch.padded)
            })
        }
    }

    /// The same for points that lie far apart.
    pub fn read_each(&mut self, points: &[usize]) -> Result<()> {
        let Reader { source, pass, ref mut scratch, ref mut columns, .. } = *self;
        let (padded, inputs) = (points.len().next_multiple_of(source.fed.code.step()), &source.inputs);
        assert!(points.iter().all(|&point| point < inputs.points()));
        let padded_points = points.iter().cycle().take(padded);
        let indices = Vec::from_iter(padded_points.map(|&point| index_of(&inputs.shape, point)));
        let (mut buffers, mut arrays) = (Vec::new(), Vec::new());
        for input in inputs.operands.iter().map(|input| input.placed(pass.starts)) {
            let mut buffer = Scratch::fresh(padded * input.dtype.size());
            // Apart from the stores, the loads can all wait for memory at once.
            // SAFETY: the pass vouches for the element at each of its points.
            let elements = Vec::from_iter(indices.iter().map(|index| unsafe { input.lane_bits(index) }));
            for (bytes, lanes) in buffer.bytes().chunks_mut(input.dtype.size()).zip(elements) {
                store_lanes(input.dtype, lanes, bytes);
            }
            buffers.push(buffer);
        }
        arrays.extend(buffers.iter_mut().map(|buffer| buffer.bytes().as_mut_ptr()));
        arrays.resize(arrays.len() + source.outputs, std::ptr::null_mut());
        // SAFETY: each buffer has `padded` elements of its input.
        unsafe { source.run(pass, &mut arrays, scratch, columns, 0..padded) }
    }
}

impl Source {
    /// Runs the code, with its outputs at these `places` of the columns.
    ///
    /// # Safety
    ///
    /// `arrays` must begin with that many elements of each input, a whole number of steps. `scratch` must be a reader's.
    unsafe fn run<T>(
        &self,
        pass: SharedPass,
        arrays: &mut [*mut u8],
        scratch: &mut [u8],
        columns: &mut Columns<T>,
        places: Range<usize>,
    ) -> Result<()> {
        let outputs = arrays[self.inputs.operands.len()..].iter_mut().zip(columns.elements.chunks_mut(columns.length));
        outputs.for_each(|(array, column)| *array = column[places.clone()].as_mut_ptr().cast());
        let batch = Batch { lookahead: self.fed.lookahead, ..pass.batch(arrays, places.len(), scratch.as_mut_ptr()) };
        // SAFETY: the caller vouches for the inputs, and each output has a slice of that length and of its own type.
        unsafe { self.fed.code.run(&batch) }.map_err(|stop| stop.into_error(pass.faults))
    }
}
