//! Runs closures: rustc vectorises a loop around them for each instruction set, and the CPU picks one.

use std::convert::Infallible;
use std::mem::MaybeUninit;
use std::ops::Range as Span;

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use crate::array::copy::address;
use crate::array::nest::{Nest, Operand};
use crate::array::shape::{self, Dims};
use crate::array::{Kind, Strided, reserve};
use crate::cpu::parallel::{Cost, Work};
use crate::cpu::scratch::{Line, Scratch};
use crate::cpu::stream::{self, Fence};
use crate::cpu::tuple::{Elements, Inputs};
use crate::cpu::walk::{Edges, Route, check_on_host};
use crate::cpu::{Cpu, CpuProgram};
use crate::isa::vectorised;
use crate::monitor::Control;
use crate::program::check_room;
use crate::{Backend, Call, ComputePoint, DType, Error, Program, Range, Result, Scalar, Static};

impl<Args, F: ComputePoint<Args>> Backend<F, Static<Args>> for Cpu {
    type Error = Infallible;
    type Program = CpuProgram<F>;

    fn create_program(&self, function: F) -> Result<CpuProgram<F>, Infallible> {
        Ok(CpuProgram::new(function))
    }
}

impl<'a, Args, I, O, F> Program<I, O, Static<Args>> for CpuProgram<F>
where
    Args: Elements,
    I: Inputs<'a, Args>,
    O: Copy + Send,
    F: ComputePoint<Args, Output = O>,
{
    fn map(&self, inputs: I) -> Result<Vec<O>> {
        let mut out = Vec::new();
        let points = self.fill(&inputs.into(), |points| {
            out = reserve(points)?;
            Ok(out.as_mut_ptr())
        })?;
        // SAFETY: `fill` succeeded, so it wrote every element.
        unsafe { out.set_len(points) };
        Ok(out)
    }

    fn map_into(&self, inputs: I, out: &mut [O]) -> Result<()> {
        self.fill(&inputs.into(), |points| check_room(out.len(), points).map(|()| out.as_mut_ptr())).map(drop)
    }
}

impl<F> CpuProgram<F> {
    /// The result at one point.
    #[inline(always)]
    pub fn call<Args>(&self, args: Args) -> F::Output
    where
        F: ComputePoint<Args>,
    {
        self.function.compute_point(args)
    }

    /// Writes the result at each point to the memory that `room` gives for that many, and counts them.
    fn fill<Args: Elements, O: Copy + Send>(
        &self,
        call: &Call,
        room: impl FnOnce(usize) -> Result<*mut O>,
    ) -> Result<usize>
    where
        F: ComputePoint<Args, Output = O>,
    {
        let work = |out: usize, arrays: &[*mut u8], points: Span<usize>, streams: bool| {
            let first = std::ptr::with_exposed_provenance_mut::<O>(out).wrapping_add(points.start);
            // SAFETY: the batches are disjoint parts of the output, and each array holds its batch.
            unsafe { write::<Args, F>(&self.function, Args::arrays(arrays), first, points.len(), streams) }
        };
        if let Some((arrays, points)) = only_slices(call, Args::DTYPES).filter(|&(_, points)| self.brief.covers(points))
        {
            let out = room(points)?.expose_provenance();
            self.brief.time(points, || work(out, &arrays, 0..points, false));
            return Ok(points);
        }
        let bound = Bound::new(call, Args::DTYPES)?;
        let out = room(bound.points)?.expose_provenance();
        let streams = stream::pays(bound.nest.bytes().saturating_add(bound.points * size_of::<O>()));
        self.brief.time(bound.points, || bound.run(&|arrays, points| work(out, arrays, points, streams)))?;
        Ok(bound.points)
    }
}

/// The arrays and their length, if the call is nothing but fitting slices.
#[inline]
fn only_slices(call: &Call, dtypes: &[DType]) -> Option<(ArrayVec<*mut u8, 12>, usize)> {
    let (mut arrays, mut length) = (ArrayVec::new(), None);
    for ((name, arg), &dtype) in call.args.iter().zip(dtypes) {
        let (None, Kind::Slice(view)) = (name, &arg.0) else { return None };
        if view.dtype() != dtype || *length.get_or_insert(view.shape()[0]) != view.shape()[0] {
            return None;
        }
        arrays.push(address(view.0.origin));
    }
    let is_plain = call.args.len() == dtypes.len() && call.shape.is_empty() && call.control.monitor.is_none();
    is_plain.then_some((arrays, length?))
}

/// Writes the results of `count` points so that vectors do not straddle cache lines, and past the cache if it `streams`.
///
/// # Safety
///
/// Each array must hold `count` elements, and `out` must have room for as many.
unsafe fn write<Args: Elements, F: ComputePoint<Args>>(
    function: &F,
    arrays: Args::Arrays,
    out: *mut F::Output,
    count: usize,
    streams: bool,
) {
    let (size, mut staged) = (size_of::<F::Output>(), MaybeUninit::<[Line; 16]>::uninit());
    let streams = streams && (1..=64).contains(&size);
    let (_fence, piece) = if streams { (Some(Fence), size_of_val(&staged) / size) } else { (None, count) };
    let head = Some(out.align_offset(64)).filter(|&head| head <= (count / 32).min(piece)).unwrap_or(0);
    let mut points = 0..if head > 0 { head } else { piece.min(count) };
    while !points.is_empty() {
        // SAFETY: these points are among the caller's, and the staging lines have room for a piece.
        unsafe {
            let to = if streams { staged.as_mut_ptr().cast() } else { out.add(points.start) };
            let results = std::slice::from_raw_parts_mut(to.cast(), points.len());
            compute::<Args, F>(function, Args::skip(arrays, points.start), results);
            if streams {
                stream::copy(to.cast(), out.add(points.start).cast(), points.len() * size);
            }
        }
        points = points.end..count.min(points.end + piece);
    }
}

/// # Safety
///
/// Each array must hold an element for each of `out`.
unsafe fn compute<Args: Elements, F: ComputePoint<Args>>(
    function: &F,
    arrays: Args::Arrays,
    out: &mut [MaybeUninit<F::Output>],
) {
    vectorised(
        #[inline(always)]
        move || {
            // LLVM inlines a large closure only into its sole caller. So the loop hides behind a pointer
            // until it has absorbed the closure, and only then is copied for each instruction set.
            let mut hidden: unsafe fn(_, _, _) = |_, _, _| unreachable!();
            Args::assign(&mut hidden, each_point::<Args, F>);
            // SAFETY: as the caller promises.
            unsafe { hidden(function, arrays, out) }
        },
    );
}

/// # Safety
///
/// As for [`compute`].
#[inline(always)]
unsafe fn each_point<Args: Elements, F: ComputePoint<Args>>(
    function: &F,
    arrays: Args::Arrays,
    out: &mut [MaybeUninit<F::Output>],
) {
    for (index, slot) in out.iter_mut().enumerate() {
        // SAFETY: as the caller promises.
        slot.write(function.compute_point(unsafe { Args::read(arrays, index) }));
    }
}

/// Works on contiguous arrays that hold these points.
type Batches<'a> = dyn Fn(&[*mut u8], Span<usize>) + Sync + 'a;

/// A call's arguments, checked against a closure's.
struct Bound<'a> {
    nest: Nest,
    points: usize,
    /// The float ranges, whose indices are among the operands.
    ranges: Vec<(usize, &'a Range)>,
    /// The plain numbers, which operands point to.
    _numbers: Vec<Word>,
    control: Control<'a>,
}

impl<'a> Bound<'a> {
    fn new(call: &'a Call, dtypes: &[DType]) -> Result<Bound<'a>> {
        call.check_lengths()?;
        if call.args.len() != dtypes.len() || call.args.iter().any(|(name, _)| name.is_some()) {
            return Err(Error::Argument(format!("the closure takes {} arguments, by position", dtypes.len())));
        }
        let is_number = |(_, arg): &&(_, crate::Arg)| matches!(arg.0, Kind::Scalar(_));
        let mut numbers: Vec<Word> = Vec::with_capacity(call.args.iter().filter(is_number).count());
        let (mut arrays, mut ranges) = (SmallVec::<[Strided; 4]>::new(), Vec::new());
        let mut shape: Dims<usize> = call.shape.clone();
        for (index, ((_, arg), &dtype)) in call.args.iter().zip(dtypes).enumerate() {
            let (array, given) = match &arg.0 {
                Kind::Slice(view) | Kind::View(view) => (view.0.clone(), view.dtype()),
                Kind::Range(range) if range.dtype.is_float() => {
                    ranges.push((index, range));
                    (range.counter(), range.dtype)
                }
                Kind::Range(range) => (range.counter(), range.dtype),
                Kind::Scalar(value) => {
                    numbers.push(stored(*value, dtype)?);
                    (Strided::host(&raw const numbers[numbers.len() - 1], dtype, &[]), dtype)
                }
                Kind::Output(_) => return Err(Error::Argument("a closure cannot read its own output".into())),
            };
            if given != dtype {
                return Err(Error::Argument(format!("argument {index} holds {given}, but the closure takes {dtype}")));
            }
            shape::broadcast(&mut shape, &array.shape)?;
            arrays.push(array);
        }
        let points = shape::count(&shape)?;
        let mut nest = Nest { operands: arrays.iter().map(|array| Operand::new(array, shape.len())).collect(), shape };
        check_on_host(&nest)?;
        nest.merge(0..nest.shape.len());
        Ok(Bound { nest, points, ranges, _numbers: numbers, control: call.control })
    }

    fn run(&self, work: &Batches) -> Result<()> {
        /// The points whose range values are computed at once.
        const PIECE: usize = 1024;
        if self.points == 0 {
            return Ok(());
        }
        let Nest { shape, operands } = &self.nest;
        let route = Route::new(shape, operands, operands.len(), 1, &[]);
        self.control.expect(self.points);
        Work::new(self.points, Cost::UNKNOWN, self.control).share(&|claims| {
            let scratch = Scratch::take(route.bytes + self.ranges.len() * PIECE * 8);
            let mut walker = route.walker(scratch.start());
            let piece = if self.ranges.is_empty() { usize::MAX } else { PIECE };
            for claim in claims {
                for first in claim.clone().step_by(piece) {
                    let points = first..claim.end.min(first.saturating_add(piece));
                    // SAFETY: the operands are borrowed for as long as the call, and only read. A range's
                    // indices are in an aligned buffer, and its values have one of their own.
                    unsafe {
                        walker.walk(points, Edges::default(), |arrays, stretch| {
                            for (at, &(index, range)) in self.ranges.iter().enumerate() {
                                let values = scratch.start().add(route.bytes + at * PIECE * 8);
                                let indices = std::slice::from_raw_parts(arrays[index].cast(), stretch.padded);
                                space_evenly(range, indices, values);
                                arrays[index] = values;
                            }
                            work(arrays, stretch.first..stretch.first + stretch.padded);
                        });
                    }
                }
                self.control.advance(claim.len());
            }
        })
    }
}

/// Writes the values of a float range at these indices.
///
/// # Safety
///
/// `values` must be aligned, with room for as many values as there are indices.
unsafe fn space_evenly(range: &Range, indices: &[i64], values: *mut u8) {
    vectorised(
        #[inline(always)]
        || {
            for (at, &index) in indices.iter().enumerate() {
                let offset = index as f64 * range.step;
                // The two agree for a scale of 1, and the sum is quick even on a CPU without `fma`.
                let value =
                    if range.scale == 1.0 { offset + range.start } else { offset.mul_add(range.scale, range.start) };
                let value = if index == range.last { range.end } else { value };
                // SAFETY: as the caller promises.
                unsafe {
                    match range.dtype {
                        DType::F32 => values.cast::<f32>().add(at).write(value as f32),
                        _ => values.cast::<f64>().add(at).write(value),
                    }
                }
            }
        },
    );
}

type Word = [u64; 2];

/// A plain number as an element of `dtype`.
fn stored(value: Scalar, dtype: DType) -> Result<Word> {
    let mut word = [0; 2];
    let mut put = |bytes: &[u8]| bytemuck::bytes_of_mut(&mut word)[..bytes.len()].copy_from_slice(bytes);
    let integer =
        |bits: u64| (bits << if cfg!(target_endian = "big") { 64 - 8 * dtype.size() } else { 0 }).to_ne_bytes();
    match (value, dtype) {
        (Scalar::Bool(value), DType::Bool) => put(&[value.into()]),
        (Scalar::Int(value), _) if holds(dtype, value) => put(&integer(value as u64)),
        (Scalar::UInt(value), DType::U64) => put(&integer(value)),
        (Scalar::Float(value), DType::F32) => put(&(value as f32).to_ne_bytes()),
        (Scalar::Float(value), DType::F64) => put(&value.to_ne_bytes()),
        (Scalar::Complex(z), DType::C64) => put(bytemuck::bytes_of(&[z.re as f32, z.im as f32])),
        (Scalar::Complex(z), DType::C128) => put(bytemuck::bytes_of(&z)),
        _ => return Err(Error::Argument(format!("{value:?} is not a {dtype}"))),
    }
    Ok(word)
}

fn holds(dtype: DType, value: i64) -> bool {
    let high = i128::from(value) >> (8 * dtype.size().min(8) - usize::from(dtype.is_signed()));
    dtype.is_signed() && (high == 0 || high == -1) || dtype.is_unsigned() && high == 0
}
