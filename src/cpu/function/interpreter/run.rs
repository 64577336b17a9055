//! Runs a tape.

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::Relaxed;

use pointfuse_dyn::ir::{Op, Ty};
use pointfuse_dyn::math::Native;
use pointfuse_dyn::math::lane::{Int, Lane, Real};

use super::CHUNK;
use super::tape::{Action, Fill, Place, Step, Tape};
use crate::DType;
use crate::cpu::function::body::{Batch, Body};
use crate::cpu::function::rare::Lanes;
use crate::isa::vectorised;

impl Body for Tape {
    fn step(&self) -> usize {
        CHUNK
    }

    fn scratch(&self) -> usize {
        8 * (self.uniforms.len() * CHUNK + self.blocks * self.block)
    }

    fn prepare_rare_cases(&self) {
        self.sites.iter().for_each(|site| site.rare.prepare());
    }

    unsafe fn run(&self, batch: &Batch) {
        vectorised(
            #[inline(always)]
            || {
                let blocks = batch.scratch.wrapping_add(8 * self.uniforms.len() * CHUNK);
                let mut machine = Machine { tape: self, batch, blocks, first: 0, chunks: 1 };
                machine.fill_uniforms();
                while machine.first < batch.points && !batch.cancelled.load(Relaxed) {
                    machine.chunks = self.block.min(batch.points - machine.first) / CHUNK;
                    machine.run_block();
                    machine.first += self.block;
                }
            },
        );
    }
}

/// A tape at work on one block of a batch. Only [`Tape::run`] makes one, and its caller's promises
/// are what make the methods sound.
struct Machine<'a> {
    tape: &'a Tape,
    batch: &'a Batch<'a>,
    blocks: *mut u8,
    /// The block's first point, and its length in chunks.
    first: usize,
    chunks: usize,
}

/// Consecutive chunks in memory, or one chunk that stands for all.
#[derive(Clone, Copy)]
struct Stream {
    start: *mut u8,
    advances: bool,
}

/// The operands of one loop: its result, then three sources.
struct Operands {
    streams: [Stream; 4],
    chunks: usize,
}

impl Operands {
    /// Applies `f` lane by lane. A source that is not used has the type `()`.
    #[inline(always)]
    fn ternary<A: Copy, B: Copy, C: Copy, R>(&self, f: impl Fn(A, B, C) -> R) {
        #[inline(always)]
        fn chunk<T>(stream: Stream, index: usize) -> *mut [T; CHUNK] {
            stream.start.cast::<[T; CHUNK]>().wrapping_add(index * usize::from(stream.advances))
        }
        let [dst, a, b, c] = self.streams;
        for index in 0..self.chunks {
            // SAFETY: the tape was made from a verified kernel, so each source holds this many chunks
            // of its type, written by an earlier step or by the batch's caller, and the result has room.
            unsafe {
                let (a, b) = (chunk::<A>(a, index).read_unaligned(), chunk::<B>(b, index).read_unaligned());
                let c = chunk::<C>(c, index).read_unaligned();
                let mut results = [const { MaybeUninit::<R>::uninit() }; CHUNK];
                for lane in 0..CHUNK {
                    results[lane].write(f(a[lane], b[lane], c[lane]));
                }
                chunk(dst, index).write_unaligned(results);
            }
        }
    }

    #[inline(always)]
    fn binary<A: Copy, R>(&self, f: impl Fn(A, A) -> R) {
        self.ternary(|a, b, ()| f(a, b));
    }

    #[inline(always)]
    fn unary<A: Copy, R>(&self, f: impl Fn(A) -> R) {
        self.ternary(|a, (), ()| f(a));
    }

    #[inline(always)]
    fn compute(&self, op: Op, ty: Ty, from: Ty) {
        match (op, from) {
            (Op::Select, _) => match ty {
                Ty::Bool => self.ternary(|mask: u8, yes: u8, no: u8| if mask != 0 { yes } else { no }),
                Ty::I32 | Ty::F32 => self.ternary(|mask: u8, yes: u32, no: u32| if mask != 0 { yes } else { no }),
                _ => self.ternary(|mask: u8, yes: u64, no: u64| if mask != 0 { yes } else { no }),
            },
            (Op::And, Ty::Bool) => self.binary(|a: u8, b| a & b),
            (Op::Or, Ty::Bool) => self.binary(|a: u8, b| a | b),
            (Op::Xor, Ty::Bool) => self.binary(|a: u8, b| a ^ b),
            (_, Ty::Bool) => self.unary(|a: u8| a ^ 1),
            (Op::Widen, _) => self.unary(|a: u32| u64::from(a)),
            (Op::Convert, _) => self.convert(from, ty),
            (_, Ty::I32) => self.integer::<Native<i32>>(op),
            (_, Ty::I64) => self.integer::<Native<i64>>(op),
            (_, Ty::F32) => self.real::<Native<f32>>(op),
            _ => self.real::<Native<f64>>(op),
        }
    }

    #[inline(always)]
    fn convert(&self, from: Ty, to: Ty) {
        macro_rules! casts {
            ($($from:ident $a:ty => $($to:ident $r:ty),*;)*) => {
                match (from, to) {
                    $($((Ty::$from, Ty::$to) => self.unary(|a: $a| a as $r),)*)*
                    _ => unreachable!("a conversion is between two number types"),
                }
            };
        }
        casts! {
            I32 i32 => I64 i64, F32 f32, F64 f64;
            I64 i64 => I32 i32, F32 f32, F64 f64;
            F32 f32 => I32 i32, I64 i64, F64 f64;
            F64 f64 => I32 i32, I64 i64, F32 f32;
        }
    }

    #[inline(always)]
    fn real<R: Real<Bool = bool>>(&self, op: Op) {
        match op {
            Op::Div => self.binary(|a: R, b| a / b),
            Op::Fma => self.ternary(R::fma),
            Op::Sqrt => self.unary(R::sqrt),
            Op::Floor => self.unary(R::floor),
            Op::Ceil => self.unary(R::ceil),
            Op::Trunc => self.unary(R::trunc),
            Op::Round => self.unary(R::round),
            _ => self.number::<R>(op),
        }
    }

    #[inline(always)]
    fn integer<I: Int<Bool = bool>>(&self, op: Op) {
        match op {
            Op::And => self.binary(I::bitand),
            Op::Or => self.binary(I::bitor),
            Op::Xor => self.binary(I::bitxor),
            Op::Not => self.unary(I::not),
            Op::Shl => self.binary(I::shift_left),
            Op::Shr => self.binary(I::shift_right),
            Op::Sar => self.binary(I::shift_signed),
            Op::MulWide => self.binary(I::mul_wide),
            Op::Below => self.binary(I::below),
            Op::Lookup(table) => self.unary(|index: I| index.lookup(table)),
            _ => self.number::<I>(op),
        }
    }

    #[inline(always)]
    fn number<N: Lane<Bool = bool>>(&self, op: Op) {
        match op {
            Op::Add => self.binary(N::add),
            Op::Sub => self.binary(N::sub),
            Op::Mul => self.binary(N::mul),
            Op::Neg => self.unary(N::neg),
            Op::Abs => self.unary(N::abs),
            Op::Min => self.binary(N::min),
            Op::Max => self.binary(N::max),
            Op::Eq => self.binary(N::eq),
            Op::Ne => self.binary(N::ne),
            Op::Lt => self.binary(N::lt),
            Op::Le => self.binary(N::le),
            _ => unreachable!("{op:?} does not apply to this type"),
        }
    }

    #[inline(always)]
    fn copy(&self, size: usize) {
        match size {
            1 => self.unary(|a: u8| a),
            4 => self.unary(|a: u32| a),
            _ => self.unary(|a: u64| a),
        }
    }

    #[inline(always)]
    fn load(&self, dtype: DType, imaginary: bool) {
        match dtype {
            DType::Bool => self.unary(|a: u8| a != 0),
            DType::I8 => self.unary(|a: i8| i32::from(a)),
            DType::I16 => self.unary(|a: i16| i32::from(a)),
            DType::U8 => self.unary(|a: u8| i32::from(a)),
            DType::U16 => self.unary(|a: u16| i32::from(a)),
            DType::C64 if imaginary => self.unary(|a: [u32; 2]| a[1]),
            DType::C64 => self.unary(|a: [u32; 2]| a[0]),
            DType::C128 if imaginary => self.unary(|a: [u64; 2]| a[1]),
            DType::C128 => self.unary(|a: [u64; 2]| a[0]),
            _ => self.copy(dtype.size()),
        }
    }

    #[inline(always)]
    fn store(&self, dtype: DType) {
        match dtype {
            DType::I8 | DType::U8 => self.unary(|a: u32| a as u8),
            DType::I16 | DType::U16 => self.unary(|a: u32| a as u16),
            DType::C64 => self.binary(|re: u32, im| [re, im]),
            DType::C128 => self.binary(|re: u64, im| [re, im]),
            _ => self.copy(dtype.size()),
        }
    }
}

impl Machine<'_> {
    #[inline(always)]
    fn stream(&self, place: Place) -> Stream {
        match place {
            Place::Block(index) => {
                Stream { start: self.blocks.wrapping_add(8 * self.tape.block * index as usize), advances: true }
            }
            Place::Uniform(index) => {
                Stream { start: self.batch.scratch.wrapping_add(8 * CHUNK * index as usize), advances: false }
            }
            Place::Array(index, size) => self.array(index, size.into()),
            Place::None => Stream { start: self.blocks, advances: false },
        }
    }

    #[inline(always)]
    fn operands(&self, Step { dst, src: [a, b, c], .. }: Step) -> Operands {
        Operands { streams: [self.stream(dst), self.stream(a), self.stream(b), self.stream(c)], chunks: self.chunks }
    }

    #[inline(always)]
    fn array(&self, index: u32, size: usize) -> Stream {
        Stream { start: self.batch.arrays[index as usize].wrapping_add(self.first * size), advances: true }
    }

    #[inline(always)]
    fn fill_uniforms(&self) {
        for (index, &(fill, ty)) in self.tape.uniforms.iter().enumerate() {
            let bits = match fill {
                Fill::Bits(bits) => bits,
                Fill::Param(index) => self.batch.params[index as usize],
            };
            let operands = Operands { streams: [self.stream(Place::Uniform(index as u32)); 4], chunks: 1 };
            match ty.dtype().size() {
                1 => operands.unary(|()| bits as u8),
                4 => operands.unary(|()| bits as u32),
                _ => operands.unary(|()| bits),
            }
        }
    }

    #[inline(always)]
    fn run_block(&self) {
        let mut at = 0;
        while let Some(&step) = self.tape.steps.get(at) {
            let mut operands = self.operands(step);
            at += 1;
            match step.action {
                Action::Compute(op, ty, from) => operands.compute(op, ty, from),
                Action::Copy(ty) => operands.copy(ty.dtype().size()),
                Action::Load(array, dtype, imaginary) => {
                    operands.streams[1] = self.array(array, dtype.size());
                    operands.load(dtype, imaginary);
                }
                Action::Store(array, dtype) => {
                    operands.streams[0] = self.array(array, dtype.size());
                    operands.store(dtype);
                }
                Action::Leave(target) if !self.any(step.src[0]) => at = target as usize,
                Action::Repeat(_) if self.batch.cancelled.load(Relaxed) => return,
                Action::Repeat(target) => at = target as usize,
                Action::Patch(site) if self.any(step.src[0]) => self.patch(site, step.src[0]),
                Action::Leave(_) | Action::Patch(_) => {}
            }
        }
    }

    /// The address of one lane of a value whose elements have `size` bytes.
    #[inline(always)]
    fn lane(&self, place: Place, lane: usize, size: usize) -> *mut u8 {
        let Stream { start, advances } = self.stream(place);
        start.wrapping_add(if advances { lane * size } else { 0 })
    }

    /// The truth values of the lanes of one chunk, a byte each.
    #[inline(always)]
    fn flags(&self, mask: Place, chunk: usize) -> [u8; CHUNK] {
        // SAFETY: an earlier step wrote a byte for each point of the block.
        unsafe { self.lane(mask, chunk * CHUNK, 1).cast::<[u8; CHUNK]>().read() }
    }

    #[inline(always)]
    fn any(&self, mask: Place) -> bool {
        (0..self.chunks).fold(0, |any, chunk| any | u128::from_ne_bytes(self.flags(mask, chunk))) != 0
    }

    #[inline(never)]
    fn patch(&self, site: u32, mask: Place) {
        let site = &self.tape.sites[site as usize];
        let (size, mut lanes) = (site.rare.size(), Lanes::new());
        for chunk in 0..self.chunks {
            let flags = self.flags(mask, chunk);
            lanes.extend((0..CHUNK).filter(|&lane| flags[lane] != 0).map(|lane| (chunk * CHUNK + lane) as u16));
            if lanes.remaining_capacity() < CHUNK || chunk + 1 == self.chunks {
                // SAFETY: the site's places hold its arguments and its result for each point of the block.
                unsafe { site.rare.run(&lanes, &[site.output], |k, lane| self.lane(site.places[k], lane, size)) };
                lanes.clear();
            }
        }
    }
}
