//! Renders closures: rustc vectorises a step over a block of pixels.
//!
//! Pixels escape at different times. A block runs until half of its lanes are idle; the rest then
//! wait for company from later blocks, so the vectors stay more than half full.

use std::ops::Range;

use num_complex::Complex;

use super::CpuProgram;
use super::isa::vectorised;
use super::trial::share_by_trial;
use crate::data::Space;
use crate::float_mode::StandardFloats;
use crate::monitor::Control;
use crate::render::{Axis, Scene, as_picture, fraction};
use crate::{Call, ComputePoint, DType, Element, Error, Params, RealNumber, Render, Result, Static, ViewMut};

/// The pixels in a block: enough vectors to hide the latency of a step.
const LANES: usize = 64;
/// The steps between two looks at how many lanes are busy.
const ROUND: u32 = 6;
/// The blocks that are finished together. Their results stay in the cache until they are stored.
const BATCH: usize = 32;

/// `f32` or `f64`.
trait Float: RealNumber + Element + PartialOrd + Into<f64> {}

macro_rules! render {
    ($($t:ty),*) => {$(
        impl Float for $t {}

        impl<F: ComputePoint<(Complex<$t>,), Output = Complex<$t>>> Render<Static<(Complex<$t>,)>> for CpuProgram<F> {
            fn render_into(&self, params: &Params, call: &Call, out: ViewMut) -> Result<()> {
                render::<$t>(&|block, rules, busy| run(&self.function, block, rules, busy), params, call, out)
            }
        }
    )*};
}

render!(f32, f64);

/// Pixels on their way.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Block<T> {
    re: [T; LANES],
    im: [T; LANES],
    /// The squared magnitude before the last step.
    before: [T; LANES],
    count: [u32; LANES],
    /// The count at which a lane is idle: the limit, until its point escapes.
    stop: [u32; LANES],
}

#[derive(Clone, Copy)]
struct Rules<'a, T> {
    bound: T,
    control: Control<'a>,
}

/// Steps a block until at most so many lanes are busy. Only this is compiled for each closure.
type Run<'a, T> = dyn Fn(&mut Block<T>, Rules<T>, u32) + Sync + 'a;

fn run<T: Float, F>(map: &F, block: &mut Block<T>, rules: Rules<T>, most_busy: u32)
where
    F: ComputePoint<(Complex<T>,), Output = Complex<T>>,
{
    vectorised(
        #[inline(always)]
        move || {
            let mut lanes = *block;
            loop {
                for _ in 0..ROUND {
                    for lane in 0..LANES {
                        let (z, count, stop) =
                            (Complex::new(lanes.re[lane], lanes.im[lane]), lanes.count[lane], lanes.stop[lane]);
                        let busy = count < stop;
                        // A closure that cannot be vectorised is called only for the lanes that need it.
                        let next = if busy { map.compute_point((z,)) } else { z };
                        let inside = busy & (next.re * next.re + next.im * next.im <= rules.bound);
                        lanes.before[lane] = if busy { z.re * z.re + z.im * z.im } else { lanes.before[lane] };
                        (lanes.re[lane], lanes.im[lane]) = (next.re, next.im);
                        lanes.count[lane] = count + u32::from(inside);
                        lanes.stop[lane] = if inside { stop } else { 0 };
                    }
                }
                let busy: u32 = (0..LANES).map(|lane| u32::from(lanes.count[lane] < lanes.stop[lane])).sum();
                if busy <= most_busy || rules.control.monitor.is_some_and(crate::Monitor::is_cancelled) {
                    break;
                }
            }
            *block = lanes;
        },
    );
}

fn render<T: Float>(run: &Run<T>, params: &Params, call: &Call, out: ViewMut) -> Result<()> {
    let scene = params.check(T::DTYPE, out.dtype())?;
    let out = as_picture(out, params)?.0;
    if !call.args.is_empty() || out.space != Space::Host || out.swapped {
        return Err(Error::Argument(
            "a closure renders with no other arguments, into a plain array on the host".into(),
        ));
    }
    let ([rows, columns], control) = (params.shape(), call.control);
    if rows == 0 || columns == 0 {
        return control.check();
    }
    let (across, rules) = (columns.div_ceil(LANES), Rules { bound: T::constant(scene.bound), control });
    // The row of a block, and its columns.
    let place = |block: usize| (block / across, block % across * LANES..columns.min((block % across + 1) * LANES));
    share_by_trial(rows * across, LANES, control, &|claims| {
        let (_floats, mut blocks) = (StandardFloats::enter(), Vec::new());
        while let Some(claim) = claims() {
            for first in claim.clone().step_by(BATCH) {
                let batch = first..claim.end.min(first + BATCH);
                blocks.clear();
                vectorised(
                    #[inline(always)]
                    || blocks.extend(batch.clone().map(|block| Block::new(&scene, place(block)))),
                );
                finish(run, &mut blocks, rules);
                for (block, (row, columns)) in blocks.iter().zip(batch.map(place)) {
                    let start = out.origin + row as isize * out.strides[0] + columns.start as isize * out.strides[1];
                    let target = Target { start, stride: out.strides[1], pixels: columns.len() };
                    // SAFETY: those are elements of the output, and only this claim has them.
                    unsafe { block.store(&scene, out.dtype, target) };
                }
            }
            control.advance(claim.len() * LANES);
        }
    })
}

/// Runs every pixel of these blocks to its end.
fn finish<T: Float>(run: &Run<T>, blocks: &mut [Block<T>], rules: Rules<T>) {
    // The stragglers that are being run together, and the block and lane that each came from.
    let (mut shared, mut homes) = (Block::idle(), [(0, 0); LANES]);
    let mut taken = 0_u64;
    let settle = |shared: &mut Block<T>, blocks: &mut [Block<T>], homes: &[(usize, usize)], taken: u64, busy| {
        run(shared, rules, busy);
        let left = if rules.control.check().is_ok() { shared.busy() } else { 0 };
        for lane in ones(taken & !left) {
            blocks[homes[lane].0].set(homes[lane].1, shared, lane);
        }
        left
    };
    for at in 0..blocks.len() {
        run(&mut blocks[at], rules, LANES as u32 / 4);
        for lane in ones(blocks[at].busy()) {
            if taken == u64::MAX {
                taken = settle(&mut shared, blocks, &homes, taken, LANES as u32 / 2);
            }
            let free = taken.trailing_ones() as usize;
            shared.set(free, &blocks[at], lane);
            homes[free] = (at, lane);
            taken |= 1 << free;
        }
    }
    if taken != 0 {
        settle(&mut shared, blocks, &homes, taken, 0);
    }
}

/// The positions of the bits that are set.
fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

/// The addresses that the pixels of a block go to.
struct Target {
    start: isize,
    stride: isize,
    pixels: usize,
}

impl Target {
    /// # Safety
    ///
    /// The addresses must be those of elements of type `C` that nothing else is using.
    #[inline(always)]
    unsafe fn write<C: Copy>(&self, value: impl Fn(usize) -> C) {
        let mut values = [value(0); LANES];
        values.iter_mut().enumerate().for_each(|(lane, slot)| *slot = value(lane));
        let first = std::ptr::with_exposed_provenance_mut::<C>(self.start as usize);
        // SAFETY: as the caller promises.
        unsafe {
            if self.pixels == LANES && self.stride == size_of::<C>() as isize {
                return first.cast::<[C; LANES]>().write_unaligned(values);
            }
            (0..self.pixels)
                .for_each(|lane| first.byte_offset(lane as isize * self.stride).write_unaligned(values[lane]));
        }
    }
}

impl<T: Float> Block<T> {
    #[inline(always)]
    fn idle() -> Self {
        let zeros = [T::constant(0.0); LANES];
        Block { re: zeros, im: zeros, before: zeros, count: [0; LANES], stop: [0; LANES] }
    }

    /// The pixels at these columns of a row of the window.
    #[inline(always)]
    fn new(scene: &Scene, (row, columns): (usize, Range<usize>)) -> Self {
        let centre = |axis: &Axis, at: usize| {
            T::constant((f64::from(axis.pixels.start.wrapping_add(at as i32)) - axis.middle) * axis.step + axis.center)
        };
        let mut block = Block { im: [centre(&scene.rows, row); LANES], ..Block::idle() };
        for lane in 0..LANES {
            block.re[lane] = centre(&scene.columns, columns.start + lane);
            block.stop[lane] = if lane < columns.len() { scene.limit } else { 0 };
        }
        block
    }

    /// A bit for each lane that has not ended.
    fn busy(&self) -> u64 {
        vectorised(
            #[inline(always)]
            || (0..LANES).fold(0, |bits, lane| bits | u64::from(self.count[lane] < self.stop[lane]) << lane),
        )
    }

    #[inline]
    fn set(&mut self, lane: usize, other: &Self, from: usize) {
        (self.re[lane], self.im[lane], self.before[lane]) = (other.re[from], other.im[from], other.before[from]);
        (self.count[lane], self.stop[lane]) = (other.count[from], other.stop[from]);
    }

    /// # Safety
    ///
    /// The target's addresses must be those of elements of type `dtype` that nothing else is using.
    unsafe fn store(&self, scene: &Scene, dtype: DType, target: Target) {
        // SAFETY: as the caller promises.
        vectorised(
            #[inline(always)]
            || unsafe {
                match dtype {
                    DType::U8 => target.write(|lane| self.count[lane] as u8),
                    DType::U16 => target.write(|lane| self.count[lane] as u16),
                    DType::U32 => target.write(|lane| self.count[lane]),
                    _ => target.write(
                        #[inline(always)]
                        |lane| {
                            let after = self.re[lane] * self.re[lane] + self.im[lane] * self.im[lane];
                            let part: f64 = fraction(self.before[lane], T::constant(scene.bound), after).into();
                            self.count[lane] as f32 + if self.count[lane] < scene.limit { part as f32 } else { 0.0 }
                        },
                    ),
                }
            },
        );
    }
}
