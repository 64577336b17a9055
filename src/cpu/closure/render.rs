//! Renders closures: rustc vectorises a step over a block of pixels.
//!
//! Pixels escape at different times. A block runs until half of its lanes are idle; the rest then
//! wait for company from later blocks, so the vectors stay more than half full.

use std::ops::Range;

use num_complex::Complex;

use super::tuple::sealed::Tuple;
use crate::array::Space;
use crate::array::copy::address;
use crate::cpu::CpuProgram;
use crate::cpu::threads::{Cost, Work};
use crate::float_mode::StandardFloats;
use crate::isa::vectorised;
use crate::monitor::Control;
use crate::render::{Axis, Scene, as_picture, fraction};
use crate::{Call, ComputePoint, DType, Element, Error, Monitor, Params, RealNumber, Render, Result, Static, ViewMut};

/// The pixels in a block: enough vectors to hide the latency of a step.
const LANES: usize = 64;
/// The steps between two looks at how many lanes are busy.
const ROUND: u32 = 6;
/// The blocks that are finished together. Their results stay in the cache until they are stored.
const BATCH: usize = 32;

/// `f32` or `f64`.
trait Float: RealNumber + Element + PartialOrd + Into<f64> {}

/// A map of the complex plane.
trait Map<T>: ComputePoint<(Complex<T>,), Output = Complex<T>> {}

impl<T, F: ComputePoint<(Complex<T>,), Output = Complex<T>>> Map<T> for F {}

macro_rules! render {
    ($($t:ty),*) => {$(
        impl Float for $t {}

        impl<F: ComputePoint<(Complex<$t>,), Output = Complex<$t>>> Render<Static<(Complex<$t>,)>> for CpuProgram<F> {
            fn render_into(&self, params: &Params, call: &Call, out: ViewMut) -> Result<()> {
                let scene = params.check(<$t>::DTYPE, out.dtype())?;
                let rules = Rules { bound: scene.bound as $t, limit: scene.limit, control: call.control };
                let run = |block: &mut _, fresh, busy| run::<_, _, ($t,)>(&self.function, rules, block, fresh, busy);
                render(&run, &scene, call, as_picture(out, params)?)
            }
        }
    )*};
}

render!(f32, f64);

/// Pixels on their way. A point that has escaped stays where it landed.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Block<T> {
    re: [T; LANES],
    im: [T; LANES],
    /// The squared magnitude before the last step.
    before: [T; LANES],
    /// The steps taken, less one. A point is tested as the next step begins, so the two share its squares.
    count: [i32; LANES],
}

#[derive(Clone, Copy)]
struct Rules<'a, T> {
    bound: T,
    limit: i32,
    control: Control<'a>,
}

/// Steps a block, which may be fresh, until at most so many lanes are busy. It gives a bit for each of those.
type Run<'a, T> = dyn Fn(&mut Block<T>, bool, u32) -> u64 + Sync + 'a;

/// All that is compiled for each closure. `Opaque` is any tuple: it is a parameter so that its `assign` is unknown.
fn run<T: Float, F: Map<T>, Opaque: Tuple>(
    map: &F,
    rules: Rules<T>,
    block: &mut Block<T>,
    fresh: bool,
    most_busy: u32,
) -> u64 {
    vectorised(
        #[inline(always)]
        move || {
            // As in `map::write`, the loop hides behind a pointer until it has absorbed the closure.
            let mut hidden: fn(&F, Rules<T>, &mut Block<T>, bool, u32) -> u64 = |_, _, _, _, _| unreachable!();
            Opaque::assign(&mut hidden, iterate);
            hidden(map, rules, block, fresh, most_busy)
        },
    )
}

#[inline(always)]
fn iterate<T: Float, F: Map<T>>(map: &F, rules: Rules<T>, block: &mut Block<T>, fresh: bool, most_busy: u32) -> u64 {
    // A pixel takes its first step from wherever it is.
    let (mut lanes, mut bound) = (*block, if fresh { T::constant(f64::INFINITY) } else { rules.bound });
    loop {
        for _ in 0..ROUND {
            // Reading from a copy keeps the lanes in registers.
            let old = lanes;
            for lane in 0..LANES {
                let (z, busy) = (Complex::new(old.re[lane], old.im[lane]), old.is_busy(lane, bound, rules.limit));
                // A closure that cannot be vectorised is called only for the lanes that need it.
                let next = if busy { map.compute_point((z,)) } else { z };
                (lanes.re[lane], lanes.im[lane]) = (next.re, next.im);
                lanes.before[lane] = if busy { old.square(lane) } else { old.before[lane] };
                lanes.count[lane] = old.count[lane] + i32::from(busy);
            }
            bound = rules.bound;
        }
        let mut busy = 0;
        for lane in 0..LANES {
            busy |= u64::from(lanes.is_busy(lane, bound, rules.limit)) << lane;
        }
        let cancelled = rules.control.monitor.is_some_and(Monitor::is_cancelled);
        if busy.count_ones() <= most_busy || cancelled {
            *block = lanes;
            return if cancelled { 0 } else { busy };
        }
    }
}

fn render<T: Float>(run: &Run<T>, scene: &Scene, call: &Call, out: ViewMut) -> Result<()> {
    let out = out.0;
    if !call.args.is_empty() || out.space != Space::Host || out.swapped {
        return Err(Error::Argument(
            "a closure renders with no other arguments, into a plain array on the host".into(),
        ));
    }
    let (rows, columns, control) = (out.shape[0], out.shape[1], call.control);
    if rows == 0 || columns == 0 {
        return control.check();
    }
    let across = columns.div_ceil(LANES);
    // The row of a block, and its columns.
    let place = |block: usize| (block / across, block % across * LANES..columns.min((block % across + 1) * LANES));
    control.expect(rows * columns);
    Work::new(rows * across, Cost::UNKNOWN, control).share(|claims| {
        let (_floats, mut blocks, mut pixels) = (StandardFloats::enter(), vec![Block::idle(scene); BATCH], [0; LANES]);
        for claim in claims {
            for first in claim.clone().step_by(BATCH) {
                let blocks = &mut blocks[..BATCH.min(claim.end - first)];
                (first..).zip(&mut *blocks).for_each(|(at, block)| block.begin(scene, place(at)));
                finish(run, scene, blocks);
                // The pixels of a cancelled run have not reached their ends.
                control.check()?;
                for (block, (row, columns)) in blocks.iter().zip((first..).map(place)) {
                    let start = out.origin + row as isize * out.strides[0] + columns.start as isize * out.strides[1];
                    block.store(scene, out.dtype, &mut pixels);
                    let (size, stride, from) = (out.dtype.size(), out.strides[1], pixels.as_ptr().cast::<u8>());
                    // SAFETY: those are elements of the output, and only this claim has them.
                    let copy = |first: usize, count: usize| unsafe {
                        address::<u8>(start + first as isize * stride)
                            .copy_from_nonoverlapping(from.add(first * size), count * size)
                    };
                    if stride == size as isize {
                        copy(0, columns.len())
                    } else {
                        (0..columns.len()).for_each(|at| copy(at, 1))
                    }
                }
            }
            let pixels_before = |(row, part): (usize, Range<usize>)| row * columns + part.start;
            control.advance(pixels_before(place(claim.end)) - pixels_before(place(claim.start)));
        }
        Ok(())
    })
}

/// Runs every pixel of these blocks to its end.
fn finish<T: Float>(run: &Run<T>, scene: &Scene, blocks: &mut [Block<T>]) {
    // The stragglers that are run together, the block and lane that each came from, and a bit for each.
    let (mut shared, mut homes, mut taken) = (Block::idle(scene), [(0, 0); LANES], 0_u64);
    let settle = |shared: &mut Block<T>, blocks: &mut [Block<T>], homes: &[(usize, usize)], taken: u64, most_busy| {
        let busy = run(shared, false, most_busy);
        ones(taken & !busy).for_each(|lane| blocks[homes[lane].0].set(homes[lane].1, shared, lane));
        busy
    };
    for at in 0..blocks.len() {
        for lane in ones(run(&mut blocks[at], true, LANES as u32 / 2)) {
            if taken == u64::MAX {
                taken = settle(&mut shared, blocks, &homes, taken, LANES as u32 / 2);
            }
            let free = taken.trailing_ones() as usize;
            shared.set(free, &blocks[at], lane);
            (homes[free], taken) = ((at, lane), taken | 1 << free);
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

/// Room for the pixels of a block, in the widest type that they may have.
type Pixels = [u32; LANES];

/// Puts a value for each lane at the start of `pixels`.
#[inline(always)]
fn pack<C: bytemuck::Pod>(pixels: &mut Pixels, value: impl Fn(usize) -> C) {
    for (lane, slot) in bytemuck::cast_slice_mut::<u32, C>(pixels)[..LANES].iter_mut().enumerate() {
        *slot = value(lane);
    }
}

impl<T: Float> Block<T> {
    fn idle(scene: &Scene) -> Self {
        let zeros = [T::constant(0.0); LANES];
        Block { re: zeros, im: zeros, before: zeros, count: [scene.limit; LANES] }
    }

    /// Becomes the pixels at these columns of a row of the window.
    fn begin(&mut self, scene: &Scene, (row, columns): (usize, Range<usize>)) {
        let offset = |axis: &Axis, at: usize| f64::from(axis.pixels.start) + at as f64 - axis.middle;
        let (left, &Axis { step, center, .. }) = (offset(&scene.columns, columns.start), &scene.columns);
        let im = T::constant(offset(&scene.rows, row) * scene.rows.step + scene.rows.center);
        let (pixels, limit) = (columns.len() as i32, scene.limit);
        vectorised(
            #[inline(always)]
            move || {
                for lane in 0..LANES {
                    (self.re[lane], self.im[lane]) = (T::constant((left + f64::from(lane as i32)) * step + center), im);
                    self.count[lane] = if (lane as i32) < pixels { -1 } else { limit };
                }
            },
        );
    }

    #[inline(always)]
    fn square(&self, lane: usize) -> T {
        self.re[lane] * self.re[lane] + self.im[lane] * self.im[lane]
    }

    #[inline(always)]
    fn is_busy(&self, lane: usize, bound: T, limit: i32) -> bool {
        (self.count[lane] < limit) & (self.square(lane) <= bound)
    }

    #[inline]
    fn set(&mut self, lane: usize, other: &Self, from: usize) {
        (self.re[lane], self.im[lane]) = (other.re[from], other.im[from]);
        (self.before[lane], self.count[lane]) = (other.before[from], other.count[from]);
    }

    /// Puts its pixels at the start of `pixels`, as elements of type `dtype`.
    fn store(&self, scene: &Scene, dtype: DType, pixels: &mut Pixels) {
        vectorised(
            #[inline(always)]
            || match dtype {
                DType::U8 => pack(pixels, |lane| self.count[lane] as u8),
                DType::U16 => pack(pixels, |lane| self.count[lane] as u16),
                DType::U32 => pack(pixels, |lane| self.count[lane] as u32),
                _ => pack(
                    pixels,
                    #[inline(always)]
                    |lane| {
                        let part: f64 = fraction(self.before[lane], T::constant(scene.bound), self.square(lane)).into();
                        self.count[lane] as f32 + if self.count[lane] < scene.limit { part as f32 } else { 0.0 }
                    },
                ),
            },
        );
    }
}
