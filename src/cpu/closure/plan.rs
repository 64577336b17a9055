//! What a closure's program works out once for each layout of its arguments, and the run that follows it.

use std::ops::Range as Span;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Instant;

use arrayvec::ArrayVec;

use crate::array::nest::{Nest, Operand};
use crate::array::shape::{self, Dims, dims};
use crate::array::{Scratch, Space, Start, Strided, scalar_lanes, store_lanes};
use crate::cpu::threads::{Cost, SMALL_JOB, Work};
use crate::cpu::walk::{Edges, Route, RouteOptions};
use crate::isa::vectorised;
use crate::memo::{Found, Memo};
use crate::run::ArgRef;
use crate::run::bind::{Value, ValueLayout};
use crate::{Call, DType, Error, Range, Result, Scalar};

/// The most arguments that a closure has.
pub(super) const MOST_ARGS: usize = 12;
/// The points whose values of a float range are computed at once.
const RANGE_POINTS: usize = 1024;
/// Reading the clock costs as much as a few hundred cheap points, so only one small run in this many is timed.
const TIMED_EVERY: usize = 8;

/// Works on the bytes of packed arrays that hold just these points.
pub(super) type Batches<'a> = dyn Fn(&[&[u8]], Span<usize>) + Sync + 'a;

pub(crate) struct Plan {
    /// What a call must have in common with the first.
    dtypes: Vec<DType>,
    layouts: Vec<ValueLayout<()>>,
    least_shape: Dims<usize>,
    pub(super) points: usize,
    /// The bytes of the arguments' elements.
    pub(super) bytes: usize,
    route: Route,
    /// The arguments that are ranges of floats, whose indices the route gives.
    float_ranges: Vec<usize>,
    /// Whether the last run that was timed was small. Nothing else tells what a closure costs.
    was_small: AtomicBool,
    runs: AtomicUsize,
}

/// The values of a call, with a plan that is known to fit them.
pub(super) struct PlannedCall<'a> {
    plan: Found<'a, Plan>,
    call: &'a Call<'a>,
    values: &'a [ArgRef<'a>],
}

impl Plan {
    /// Checks the `values` of a call against the types that a closure takes.
    fn new(call: &Call, values: &[ArgRef], dtypes: &[DType]) -> Result<Plan> {
        let (mut shape, mut arrays, mut float_ranges) = (dims(&call.shape), Vec::new(), Vec::new());
        for (index, (ArgRef(value), &dtype)) in values.iter().zip(dtypes).enumerate() {
            let array = value.array()?.unwrap_or_else(|| Strided::packed(Space::Host, 0, dtype, &[]));
            let given = if let Value::Range(range) = value { range.dtype } else { array.dtype };
            if given != dtype {
                return Err(Error::Argument(format!("argument {index} holds {given}, but the closure takes {dtype}")));
            }
            float_ranges.extend((given != array.dtype).then_some(index));
            shape::broadcast(&mut shape, &array.shape)?;
            arrays.push(array);
        }
        let points = shape::count(&shape)?;
        // An empty shape is never walked.
        shape.iter_mut().for_each(|extent| *extent = (*extent).max(1));
        let operand = |(index, array)| Operand::planned(index, array, shape.len());
        let mut nest = Nest { operands: arrays.iter().enumerate().map(operand).collect(), shape };
        nest.operands.iter().try_for_each(Operand::check_on_host)?;
        nest.merge(0..nest.shape.len());
        Ok(Plan {
            dtypes: dtypes.into(),
            layouts: values.iter().map(|value| ValueLayout::of(&value.0, drop)).collect::<Result<_>>()?,
            least_shape: dims(&call.shape),
            points,
            bytes: nest.bytes(),
            route: Route::new(nest, dtypes.len(), 1, RouteOptions::default()),
            float_ranges,
            was_small: AtomicBool::new(false),
            runs: AtomicUsize::new(0),
        })
    }

    #[inline]
    fn fits(&self, call: &Call, values: &[ArgRef], dtypes: &[DType]) -> bool {
        shape::same(&self.dtypes, dtypes)
            && shape::same(&self.least_shape, &call.shape)
            && self.layouts.iter().zip(values).all(|(layout, value)| layout.fits(&value.0, drop))
    }
}

impl<'a> PlannedCall<'a> {
    /// Finds among `plans` the one for these values, or makes it.
    #[inline]
    pub fn new(plans: &'a Memo<Plan>, call: &'a Call, values: &'a [ArgRef], dtypes: &[DType]) -> Result<Self> {
        let plan = plans.find_or_make(|plan| plan.fits(call, values, dtypes), || Plan::new(call, values, dtypes))?;
        Ok(PlannedCall { plan, call, values })
    }

    #[inline]
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Calls `work` for batches that between them have each point once.
    #[inline]
    pub fn run(&self, work: &Batches) -> Result<()> {
        let (plan, values, control) = (self.plan(), self.values, self.call.control);
        let (mut numbers, mut starts) = (ArrayVec::<u128, MOST_ARGS>::new(), ArrayVec::<Start, MOST_ARGS>::new());
        for (ArgRef(value), &dtype) in values.iter().zip(&plan.dtypes) {
            starts.push(match value {
                &Value::Scalar(number) => {
                    numbers.push(element(number, dtype)?);
                    Start::on_host(numbers.as_ptr().wrapping_add(numbers.len() - 1))
                }
                _ => value.start(),
            });
        }
        control.check()?;
        control.expect(plan.points);

        let (was_small, runs) = (plan.was_small.load(Relaxed), plan.runs.load(Relaxed));
        plan.runs.store((runs + 1) % TIMED_EVERY, Relaxed);
        let began = (runs == 0 || !was_small).then(Instant::now);
        let cost = Cost { is_guess: !was_small, ..Cost::UNKNOWN };
        Work::new(plan.points, cost, control).share(|claims| {
            let range_bytes = plan.float_ranges.len() * RANGE_POINTS * size_of::<f64>();
            let mut memory = Scratch::take(plan.route.buffer_bytes() + range_bytes)?;
            let (buffers, range_values) = memory.bytes().split_at_mut(plan.route.buffer_bytes());
            let mut walker = plan.route.walker(&starts, buffers);
            for mut claim in claims {
                let claimed = claim.len();
                while !claim.is_empty() {
                    let end = if range_bytes > 0 { claim.end.min(claim.start + RANGE_POINTS) } else { claim.end };
                    // SAFETY: the route has only inputs, which are the call's arrays and the numbers above. Each array
                    // holds the batch's points, and a range's indices are in an aligned buffer.
                    unsafe {
                        walker.walk(claim.start..end, Edges::default(), |arrays, batch| {
                            let rooms = range_values.chunks_mut(RANGE_POINTS * size_of::<f64>());
                            for (&index, room) in plan.float_ranges.iter().zip(rooms) {
                                let Value::Range(range) = values[index].0 else { unreachable!("the plan fits") };
                                space_evenly(
                                    range,
                                    std::slice::from_raw_parts(arrays[index].cast(), batch.padded),
                                    room,
                                );
                                arrays[index] = room.as_mut_ptr();
                            }
                            let bytes = |(&array, dtype): (&*mut u8, &DType)| {
                                std::slice::from_raw_parts(array.cast_const(), batch.padded * dtype.size())
                            };
                            let arrays: ArrayVec<_, MOST_ARGS> = arrays.iter().zip(&plan.dtypes).map(bytes).collect();
                            work(&arrays, batch.first..batch.first + batch.padded);
                            Ok(())
                        })?;
                    }
                    claim.start = end;
                }
                control.advance(claimed);
            }
            Ok(())
        })?;
        if let Some(began) = began {
            // Timing each claim takes about half as long as a small job may.
            plan.was_small.store((began.elapsed().as_nanos() as f64) < 1.5 * SMALL_JOB, Relaxed);
        }
        Ok(())
    }
}

/// Writes the values of a float range at these indices to the start of `room`, which is aligned.
fn space_evenly(range: &Range, indices: &[i64], room: &mut [u8]) {
    vectorised(
        #[inline(always)]
        || {
            let values = indices.iter().map(|&index| {
                let offset = index as f64 * range.step;
                // The two agree for a scale of 1, and the sum is quick even on a CPU without `fma`.
                let value =
                    if range.scale == 1.0 { offset + range.start } else { offset.mul_add(range.scale, range.start) };
                if index == range.last { range.end } else { value }
            });
            match range.dtype {
                DType::F32 => {
                    values.zip(bytemuck::cast_slice_mut(room)).for_each(|(value, to): (_, &mut f32)| *to = value as f32)
                }
                _ => values.zip(bytemuck::cast_slice_mut(room)).for_each(|(value, to): (_, &mut f64)| *to = value),
            }
        },
    );
}

/// A plain number as an element of `dtype`, in the first bytes of the result.
fn element(number: Scalar, dtype: DType) -> Result<u128> {
    let single = |part: f64| u64::from((part as f32).to_bits());
    let lanes = match (number, dtype) {
        (Scalar::Int(value), _) if holds(dtype, value) => scalar_lanes(number),
        (Scalar::Float(value), DType::F32) => [single(value), 0],
        (Scalar::Float(value), DType::F16 | DType::BF16) => [crate::math::half::nearest(value, dtype).into(), 0],
        (Scalar::Complex(z), DType::C64) => [single(z.re), single(z.im)],
        (Scalar::Bool(_), DType::Bool)
        | (Scalar::UInt(_), DType::U64)
        | (Scalar::Float(_), DType::F64)
        | (Scalar::Complex(_), DType::C128) => scalar_lanes(number),
        _ => return Err(Error::Argument(format!("{number:?} is not a {dtype}"))),
    };
    let mut element = 0_u128;
    store_lanes(dtype, lanes, &mut bytemuck::bytes_of_mut(&mut element)[..dtype.size()]);
    Ok(element)
}

fn holds(dtype: DType, value: i64) -> bool {
    let high = i128::from(value) >> (8 * dtype.size().min(8) - usize::from(dtype.is_signed()));
    dtype.is_signed() && (high == 0 || high == -1) || dtype.is_unsigned() && high == 0
}
