//! Runs a schedule: finds the memory of each array, and launches each pass on it.

use std::hash::{BuildHasher, RandomState};
use std::mem::MaybeUninit;

use pointfuse_dyn::ir::Raised;
use pointfuse_dyn::plan::{Fault, Source};
use smallvec::SmallVec;

use super::backlog::Backlog;
use super::bind::Value;
use super::chain::{ChainRun, Params};
use super::draft::Uniform;
use super::memory::OwnArray;
use super::schedule::{Schedule, Setup, Step};
use super::{Job, OutRef, Pass};
use crate::array::shape::{self, Shown};
use crate::array::{Space, Start, Strided, StridedRef, no_room, reserve, scalar_lanes};
use crate::pool::{self, Block};
use crate::program::check_room;
use crate::{Array, Call, DType, Element, Error, Function, Result, ViewMut};

impl Job<'_> {
    /// Runs the passes. `outs` must be what the schedule fits, and the caller's alone.
    #[inline]
    pub(super) fn execute(&self, schedule: &Schedule, outs: &[OutRef]) -> Result<()> {
        let control = self.control;
        control.check()?;
        let arrays = self.args.len() + outs.len() + schedule.own_arrays.len();
        let mut starts = shape::filled::<_, 8>(Start::default(), arrays);
        let starts = &mut starts[..];
        let (given, own) = starts.split_at_mut(self.args.len() + outs.len());
        let (of_args, of_outs) = given.split_at_mut(self.args.len());
        of_args.iter_mut().zip(&*self.args).for_each(|(start, arg)| *start = arg.0.start());
        of_outs.iter_mut().zip(outs).for_each(|(start, out)| *start = out.array.start());
        let _memory = if own.is_empty() { None } else { Some(self.allocate(schedule, own)?) };

        let seed = self.seed.unwrap_or_else(|| seed_of(&self.prepared().function, self.call));
        let faults = |raised| {
            fault_error(&self.prepared().specialised.plan.faults, raised, |source| self.given(source, seed)[0])
        };
        control.expect(schedule.points);
        // It is dropped, and so waited for, before the memory is.
        let mut backlog = Backlog::default();
        for (number, step) in schedule.steps.iter().enumerate() {
            backlog.next_device = schedule.steps.get(number + 1).and_then(Step::device);
            // SAFETY: the schedule was made for the layouts of these arguments and outputs, whose views vouch for their
            // memory, and for the way that they overlap. The other arrays were just allocated as it asked.
            unsafe {
                match step {
                    Step::Pass(setup, launch) => self.with_params(setup, starts, seed, |params| {
                        launch(&Pass::new(&setup.layout, starts, params, control, &faults).with_backlog(&backlog))
                    })?,
                    Step::Chain(setups, launch) => {
                        let params: Vec<Params> = setups
                            .iter()
                            .map(|setup| self.with_params(setup, starts, seed, Params::from_slice))
                            .collect();
                        launch(&ChainRun::new(starts, &params, control, &faults, &backlog))?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Does `work` with the parameters of a pass.
    ///
    /// # Safety
    ///
    /// With these `starts`, the elements that the pass takes as uniform must be readable.
    #[inline(always)]
    unsafe fn with_params<T>(&self, setup: &Setup, starts: &[Start], seed: u64, work: impl FnOnce(&[u64]) -> T) -> T {
        if setup.uniforms.is_empty() {
            return work(&[]);
        }
        let mut uniforms: SmallVec<[[u64; 2]; 8]> = SmallVec::new();
        for uniform in &setup.uniforms {
            uniforms.push(match uniform {
                // SAFETY: as the caller promises.
                Uniform::Element(operand) => unsafe { operand.placed(starts).lane_bits(&[]) },
                &Uniform::Count(terms) => [terms as u64, 0],
                &Uniform::Given(source) => self.given(source, seed),
            });
        }
        let hoisted = setup.kernel.as_ref().and_then(|kernel| kernel.hoisted.as_ref());
        let computed = hoisted.map(|hoisted| hoisted.params(&uniforms, &[]));
        work(computed.as_deref().unwrap_or(uniforms.as_flattened()))
    }

    /// Makes the run's own arrays and notes where they start. They live as long as the result.
    fn allocate(&self, schedule: &Schedule, starts: &mut [Start]) -> Result<impl Sized + use<>> {
        static ZERO: u128 = 0;
        let bytes = schedule.host_bytes;
        // The memory is the call's, or else the pool's if it is large, or else a vector's. The call's box is kept in a
        // vector because moving a box would invalidate the pointers into it.
        let mut provided = Vec::from_iter(self.call.workspace.and_then(|provide| provide(bytes)));
        let new_block = if self.prepared().target.writes_every_element { Block::new } else { Block::zeroed };
        let is_pooled = provided.is_empty() && bytes >= pool::LARGE;
        let pooled = is_pooled.then(|| new_block(bytes).ok_or_else(|| no_room(bytes))).transpose()?;
        let mut own: Vec<u128> =
            self.room_for(if provided.is_empty() && !is_pooled { bytes.div_ceil(size_of::<u128>()) } else { 0 })?;
        let block = match provided.first_mut().map(|memory| (**memory).as_mut()) {
            None => pooled.as_ref().map_or(own.as_mut_ptr().cast(), Block::first),
            Some(memory) if memory.len() >= bytes && memory.as_ptr().addr().is_multiple_of(size_of::<u128>()) => {
                memory.as_mut_ptr()
            }
            Some(_) => {
                return Err(Error::Argument(format!("the workspace must have {bytes} bytes, from a multiple of 16")));
            }
        };
        let mut resident = Vec::new();
        for (position, array) in schedule.own_arrays.iter().enumerate() {
            starts[position] = match *array {
                OwnArray::Host { offset } => Start::on_host(block.wrapping_add(offset)),
                OwnArray::Resident { device, bytes } => {
                    let allocate = self.prepared().target.allocate_resident.expect("the schedule has checked");
                    let array = allocate(device, DType::U8, &[bytes])?;
                    let start = array.start;
                    resident.push(array);
                    start
                }
                OwnArray::Reusing(earlier) => starts[earlier],
                OwnArray::Zero => Start::on_host(&raw const ZERO),
                OwnArray::Naturals | OwnArray::Unplaced { .. } => Start::default(),
                OwnArray::Positions(ref positions) => Start { buffer: 0, position: self.first_position(positions)? },
            };
        }
        Ok((provided, pooled, own, resident))
    }

    /// The row-major position of the run's first point in the whole that it is a shard of.
    fn first_position(&self, Strided { shape, strides, .. }: &Strided) -> Result<isize> {
        let Some((origin, whole)) = self.call.shard else { return Ok(0) };
        let within = |axis: usize| origin[axis].checked_add(shape[axis]).is_some_and(|end| end <= whole[axis]);
        if origin.len() != shape.len() || whole.len() != shape.len() || !(0..shape.len()).all(within) {
            let (shape, origin, whole) = (Shown(shape), Shown(origin), Shown(whole));
            return Err(Error::Shape(format!("a shard of shape {shape} at {origin} does not lie within {whole}")));
        }
        Ok(origin.iter().zip(strides).map(|(&index, &stride)| index as isize * stride).sum())
    }

    /// The lanes of a value that the call gives.
    #[inline]
    fn given(&self, source: Source, seed: u64) -> [u64; 2] {
        let range = |input: usize| match self.args[input].0 {
            Value::Range(range) => range,
            _ => unreachable!("the plan reads a range only where the signature has one"),
        };
        if let Source::Input(input) = source
            && let Value::Scalar(number) = self.args[input].0
        {
            return scalar_lanes(number);
        }
        let bits = match source {
            Source::RangeStart(input) => range(input).start.to_bits(),
            Source::RangeStep(input) => range(input).step.to_bits(),
            Source::RangeScale(input) => range(input).scale.to_bits(),
            Source::RangeEnd(input) => range(input).end.to_bits(),
            Source::RangeLast(input) => range(input).last as u64,
            Source::Size(number) => self.prepared().geometry.sizes[number as usize] as u64,
            Source::Seed => seed,
            Source::StepCap => self.call.step_cap.unwrap_or_default().min(i64::MAX as u64),
            Source::Input(_) | Source::Viewed(..) | Source::State(_) | Source::Count(_) | Source::Element => {
                unreachable!("the schedule finds {source:?} itself")
            }
        };
        [bits, 0]
    }

    /// An empty vector with room for `count` elements, which the run is going to write. For a device that is not
    /// known to write them all, the room is zeroed.
    fn room_for<T>(&self, count: usize) -> Result<Vec<T>> {
        let mut vector = reserve(count)?;
        if !self.prepared().target.writes_every_element {
            vector.spare_capacity_mut().fill_with(MaybeUninit::zeroed);
        }
        Ok(vector)
    }

    /// Runs, and gives every output.
    pub fn run(&self) -> Result<Vec<Array>> {
        let (mut rooms, mut views) = (Vec::new(), SmallVec::<[ViewMut; 2]>::new());
        for (dtype, shape) in self.outputs() {
            let count = Array::words_for(dtype, shape);
            let mut words: Vec<u64> = self.room_for(count)?;
            // The elements may not fill the last word.
            words.spare_capacity_mut()[count.saturating_sub(1)..count].fill(MaybeUninit::new(0));
            views.push(ViewMut::wrap(Strided::host(words.as_mut_ptr(), dtype, shape)));
            rooms.push(words);
        }
        self.write_views(&views)?;
        let finish = |(mut words, (dtype, shape)): (Vec<u64>, _)| {
            // SAFETY: the run succeeded, so every element was written, or else was zeroed.
            unsafe { words.set_len(Array::words_for(dtype, shape)) };
            Array::from_words(dtype, shape, words)
        };
        Ok(rooms.into_iter().zip(self.outputs()).map(finish).collect())
    }

    /// Runs a function of one output, and gives its elements in row-major order.
    #[inline]
    pub(super) fn map<O: Element>(&self) -> Result<Vec<O>> {
        let (shape, points) = self.only_shape()?;
        let mut out: Vec<O> = self.room_for(points)?;
        self.write_packed(out.as_mut_ptr(), shape)?;
        // SAFETY: the run succeeded, so every element was written as an `O`, or else was zeroed, which is one too.
        unsafe { out.set_len(points) };
        Ok(out)
    }

    /// The same, into a slice that has just enough room.
    #[inline]
    pub(super) fn map_into<O: Element>(&self, out: &mut [O]) -> Result<()> {
        let (shape, points) = self.only_shape()?;
        check_room(out.len(), points)?;
        self.write_packed(out.as_mut_ptr(), shape)
    }

    /// Runs into row-major elements of this shape, which the caller has to itself.
    #[inline]
    fn write_packed<O: Element>(&self, first: *mut O, shape: &[usize]) -> Result<()> {
        let (origin, strides) = (Start::on_host(first).position, &shape::row_major(shape, size_of::<O>()));
        self.write(&mut [OutRef::wrap(StridedRef {
            space: Space::Host,
            origin,
            dtype: O::DTYPE,
            swapped: false,
            shape,
            strides,
        })])
    }

    /// The shape of the first output, and its number of elements.
    #[inline]
    fn only_shape(&self) -> Result<(&[usize], usize)> {
        let (_, shape) = self.outputs().next().expect("a function has an output");
        Ok((shape, shape::count(shape)?))
    }
}

/// The seed that a call gives, or else a fresh one.
#[inline]
pub(crate) fn seed_of(function: &Function, call: &Call) -> u64 {
    call.seed.unwrap_or_else(|| if function.is_random() { RandomState::new().hash_one(0) } else { 0 })
}

/// The error of a run in which a point has `raised` one of these faults. `given` has the values that the call gives.
pub(crate) fn fault_error(faults: &[Fault], raised: Raised, given: impl FnOnce(Source) -> u64) -> Error {
    match &faults[raised.fault as usize] {
        Fault::StepCap => Error::StepCap(given(Source::StepCap)),
        Fault::Overflow(overflow) => Error::Overflow(overflow.error()),
        Fault::Missing(error) => Error::Missing(error.clone()),
        Fault::Invalid(error) => Error::Formula(error.clone()),
        Fault::Index(index) => Error::Index(index.error(raised.detail, given)),
    }
}
