//! Runs the part of a kernel that gives some of its outputs, into arrays of the caller's.

use std::ops::Range;

use bytemuck::Pod;

use crate::Result;
use crate::array::nest::Nest;
use crate::array::shape::index_of;
use crate::array::{CACHE_LINE, Scratch, store_lanes};
use crate::cpu::device::SharedPass;
use crate::cpu::threads::Cost;
use crate::cpu::tiering::{CodePicker, CpuKernel, Rewrite};
use crate::cpu::walk::{Edges, Fed, Reader, RouteOptions};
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

    /// Points the array of each output at these places of its column.
    fn aim(&mut self, outputs: &mut [*mut u8], places: Range<usize>) {
        let pairs = outputs.iter_mut().zip(self.elements.chunks_mut(self.length));
        pairs.for_each(|(array, column)| *array = column[places.clone()].as_mut_ptr().cast());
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
        self.fed.bytes() + self.outputs * self.column_length(points) * self.output_size
    }

    /// One thread's reader of so many points at a time, which takes its [bytes](Self::bytes) from `memory`. `pass`
    /// must have the layout that the source was made for.
    pub fn reader<'a, T: Pod>(
        &'a self,
        pass: SharedPass<'a>,
        points: usize,
        memory: &mut &'a mut [u8],
    ) -> SourceReader<'a, T> {
        assert_eq!(size_of::<T>(), self.output_size);
        let (code, length) = (self.fed.reader(pass, memory), self.column_length(points));
        let own = memory.split_off_mut(..self.outputs * length * self.output_size).expect("they were counted");
        SourceReader { source: self, code, columns: Columns { elements: bytemuck::cast_slice_mut(own), length } }
    }
}

/// A source on its way through the inputs.
pub(super) struct SourceReader<'a, T> {
    source: &'a Source,
    code: Reader<'a>,
    pub columns: Columns<'a, T>,
}

impl<T> SourceReader<'_, T> {
    /// Fills the columns with the outputs at these points.
    pub fn read(&mut self, points: Range<usize>) -> Result<()> {
        assert!(points.end <= self.source.inputs.points());
        // SAFETY: each output gets a slice of the right length, and of its own type.
        unsafe { self.code.read(points, Edges::OVERLAPPING, |outputs, places| self.columns.aim(outputs, places)) }
    }

    /// The same for points that lie far apart.
    pub fn read_each(&mut self, points: &[usize]) -> Result<()> {
        let (source, pass) = (self.source, self.code.pass);
        let (padded, inputs) = (points.len().next_multiple_of(source.fed.code.step()), &source.inputs);
        assert!(points.iter().all(|&point| point < inputs.points()));
        let padded_points = points.iter().cycle().take(padded);
        let indices = Vec::from_iter(padded_points.map(|&point| index_of(&inputs.shape, point)));
        let (mut buffers, mut arrays) = (Vec::new(), Vec::new());
        for input in inputs.operands.iter().map(|input| input.placed(pass.starts)) {
            let mut buffer = Scratch::fresh(padded * input.dtype.size())?;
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
        self.columns.aim(&mut arrays[inputs.operands.len()..], 0..padded);
        // SAFETY: each buffer has `padded` elements of its input, and each output has a slice as long.
        unsafe { self.code.run_on(&arrays, padded) }
    }
}
