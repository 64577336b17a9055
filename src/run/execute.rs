//! Runs a schedule: finds the memory of each array, and launches each pass on it.

use std::hash::{BuildHasher, RandomState};
use std::mem::MaybeUninit;

use pointfuse_dyn::plan::{Fault, Source};
use smallvec::SmallVec;

use super::bind::Value;
use super::schedule::{OwnArray, Schedule, Uniform};
use super::{Job, Pass};
use crate::array::shape::{self, Shown};
use crate::array::{Start, Strided, reserve, scalar_lanes};
use crate::program::check_room;
use crate::{Array, Element, Error, Result, ViewMut};

impl Job<'_> {
    /// Runs the passes. `outs` must be what the schedule fits, and the caller's alone.
    #[inline]
    pub(super) fn execute(&self, schedule: &Schedule, outs: &[ViewMut]) -> Result<()> {
        let control = self.control;
        control.check()?;
        let mut starts: SmallVec<[Start; 12]> = SmallVec::with_capacity(self.values.len() + outs.len());
        self.values.iter().for_each(|value| starts.push(value.start()));
        outs.iter().for_each(|out| starts.push(out.0.start()));
        let _memory = if schedule.own_arrays.is_empty() { None } else { Some(self.allocate(schedule, &mut starts)?) };

        let fresh_seed = || if self.prepared().function.is_random() { RandomState::new().hash_one(0) } else { 0 };
        let seed = self.call.seed.unwrap_or_else(fresh_seed);
        let (plan, step_cap) = (&self.prepared().specialised.plan, self.call.step_cap.unwrap_or_default());
        let faults = |number: u32| fault_error(&plan.faults[number as usize], step_cap);
        schedule.passes.iter().for_each(|pass| control.expect(pass.points));
        for pass in &schedule.passes {
            let mut uniforms: SmallVec<[[u64; 2]; 8]> = SmallVec::with_capacity(pass.uniforms.len());
            for uniform in &pass.uniforms {
                uniforms.push(match uniform {
                    // SAFETY: the array has this element. It is an argument, or an earlier pass has written it.
                    Uniform::Element(operand) => unsafe { operand.lane_bits(operand.placed(&starts).origin) },
                    &Uniform::Count(terms) => [terms as u64, 0],
                    &Uniform::Given(source) => self.given(source, seed),
                });
            }
            let hoisted = pass.kernel.as_ref().and_then(|kernel| kernel.hoisted.as_ref());
            let computed = hoisted.map(|hoisted| hoisted.params(&uniforms, &[]));
            let params = computed.as_deref().unwrap_or(uniforms.as_flattened());
            // SAFETY: the schedule was made for the layouts of these arguments and outputs, whose views vouch for their
            // memory, and for the way that they overlap. The other arrays were just allocated as it asked.
            (pass.launch)(&unsafe { Pass::new(&pass.layout, &starts, params, control, &faults) })?;
        }
        Ok(())
    }

    /// Makes the run's own arrays and adds where they start. They live as long as the result.
    fn allocate(&self, schedule: &Schedule, starts: &mut SmallVec<[Start; 12]>) -> Result<impl Sized + use<>> {
        let mut host: Vec<u128> = self.room_for(schedule.host_bytes.div_ceil(size_of::<u128>()))?;
        let (block, mut resident) = (host.as_mut_ptr().cast::<u8>(), Vec::new());
        for array in &schedule.own_arrays {
            starts.push(match array {
                OwnArray::Host { offset } => Start::on_host(block.wrapping_add(*offset)),
                OwnArray::Resident { device, dtype, shape } => {
                    let allocate = self.prepared().target.allocate_resident.expect("the schedule has checked");
                    resident.push_mut(allocate(*device, *dtype, shape)?).start
                }
                OwnArray::Positions(positions) => Start { buffer: 0, position: self.first_position(positions)? },
            });
        }
        Ok((host, resident))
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
        let range = |input: usize| match self.values[input] {
            Value::Range(range) => range,
            _ => unreachable!("the plan reads a range only where the signature has one"),
        };
        let bits = match source {
            Source::Input(input) if let Value::Scalar(&number) = self.values[input] => return scalar_lanes(number),
            Source::RangeStart(input) => range(input).start.to_bits(),
            Source::RangeStep(input) => range(input).step.to_bits(),
            Source::RangeScale(input) => range(input).scale.to_bits(),
            Source::RangeEnd(input) => range(input).end.to_bits(),
            Source::RangeLast(input) => range(input).last as u64,
            Source::Seed => seed,
            Source::StepCap => self.call.step_cap.unwrap_or_default().min(i64::MAX as u64),
            Source::Input(_) | Source::Temporary(_) | Source::Count(_) | Source::Element => {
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
        let new = if self.prepared().target.writes_every_element { Array::unwritten } else { Array::zeros };
        let mut arrays: Vec<Array> = self.outputs().map(|(dtype, shape)| new(dtype, shape)).collect::<Result<_>>()?;
        self.write(&arrays.iter_mut().map(Array::view_mut).collect::<SmallVec<[_; 2]>>())?;
        // SAFETY: the run succeeded, so every element was written, or else was zeroed.
        arrays.iter_mut().for_each(|array| unsafe { array.assume_written() });
        Ok(arrays)
    }

    /// Runs a function of one output, and gives its elements in row-major order.
    #[inline]
    pub(super) fn map<O: Element>(&self) -> Result<Vec<O>> {
        let (shape, points) = self.only_shape()?;
        let mut out: Vec<O> = self.room_for(points)?;
        self.write(&[ViewMut::wrap(Strided::host(out.as_mut_ptr(), O::DTYPE, shape))])?;
        // SAFETY: the run succeeded, so every element was written as an `O`, or else was zeroed, which is one too.
        unsafe { out.set_len(points) };
        Ok(out)
    }

    /// The same, into a slice that has just enough room.
    #[inline]
    pub(super) fn map_into<O: Element>(&self, out: &mut [O]) -> Result<()> {
        let (shape, points) = self.only_shape()?;
        check_room(out.len(), points)?;
        self.write(&[ViewMut::wrap(Strided::host(out.as_mut_ptr(), O::DTYPE, shape))])
    }

    /// The shape of the first output, and its number of elements.
    #[inline]
    fn only_shape(&self) -> Result<(&[usize], usize)> {
        let (_, shape) = self.outputs().next().expect("a function has an output");
        Ok((shape, shape::count(shape)?))
    }
}

/// The error of a run, with this cap on its steps, in which a point has raised `fault`.
pub(crate) fn fault_error(fault: &Fault, step_cap: u64) -> Error {
    match fault {
        Fault::StepCap => Error::StepCap(step_cap),
        Fault::Overflow(overflow) => Error::Overflow(overflow.error()),
    }
}
