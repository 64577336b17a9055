//! The vectorised loop of each primitive.

use std::mem::MaybeUninit;

use pointfuse_dyn::ir::{Op, Ty};
use pointfuse_dyn::math::Native;
use pointfuse_dyn::math::lane::{Int, Lane, Real, Words};

use super::CHUNK;
use crate::DType;
use crate::array::copy::stream;

/// Consecutive chunks in memory, or one chunk that stands for all.
#[derive(Clone, Copy)]
pub(super) struct Stream {
    pub start: *mut u8,
    pub advances: bool,
}

impl Stream {
    #[inline(always)]
    fn chunk<T>(self, index: usize) -> *mut [T; CHUNK] {
        self.start.cast::<[T; CHUNK]>().wrapping_add(index * usize::from(self.advances))
    }
}

/// A store that straddles cache lines cannot be read back at once.
#[repr(C, align(64))]
struct Aligned<T>(T);

/// The operands of one loop: its result, then three sources.
pub(super) struct Operands {
    pub streams: [Stream; 4],
    pub chunks: usize,
    /// Whether the result is aligned to a cache line, and is to be streamed past the cache.
    pub bypasses: bool,
}

impl Operands {
    /// Applies `f` chunk by chunk. A source that is not used has lanes of the type `()`.
    #[inline(always)]
    pub fn chunkwise<A, B, C, R>(&self, f: impl Fn([A; CHUNK], [B; CHUNK], [C; CHUNK]) -> [R; CHUNK]) {
        if size_of::<[R; CHUNK]>() >= 64 && self.bypasses {
            // SAFETY: the result is aligned, and whoever asks for streaming sets the fence.
            self.each_chunk(
                f,
                #[inline(always)]
                |to, chunk| unsafe {
                    let staged = Aligned(chunk);
                    stream::lines((&raw const staged).cast(), to.cast(), size_of_val(&staged))
                },
            );
        } else {
            // SAFETY: the result has room for every chunk.
            self.each_chunk(
                f,
                #[inline(always)]
                |to, chunk| unsafe { to.write_unaligned(chunk) },
            );
        }
    }

    #[inline(always)]
    fn each_chunk<A, B, C, R>(
        &self,
        f: impl Fn([A; CHUNK], [B; CHUNK], [C; CHUNK]) -> [R; CHUNK],
        write: impl Fn(*mut [R; CHUNK], [R; CHUNK]),
    ) {
        let [dst, a, b, c] = self.streams;
        for index in 0..self.chunks {
            // SAFETY: the tape was made from a verified kernel, so each source holds this many chunks
            // of its type, written by an earlier step or by the batch's caller.
            let (a, b, c) = unsafe {
                (a.chunk(index).read_unaligned(), b.chunk(index).read_unaligned(), c.chunk(index).read_unaligned())
            };
            write(dst.chunk(index), f(a, b, c));
        }
    }

    /// The same, lane by lane.
    #[inline(always)]
    fn ternary<A: Copy, B: Copy, C: Copy, R>(&self, f: impl Fn(A, B, C) -> R) {
        self.chunkwise(
            #[inline(always)]
            |a: [A; CHUNK], b: [B; CHUNK], c: [C; CHUNK]| {
                let mut results = [const { MaybeUninit::<R>::uninit() }; CHUNK];
                for lane in 0..CHUNK {
                    results[lane].write(f(a[lane], b[lane], c[lane]));
                }
                results
            },
        );
    }

    #[inline(always)]
    fn binary<A: Copy, R>(&self, f: impl Fn(A, A) -> R) {
        self.ternary(|a, b, ()| f(a, b));
    }

    #[inline(always)]
    pub fn unary<A: Copy, R>(&self, f: impl Fn(A) -> R) {
        self.ternary(|a, (), ()| f(a));
    }

    #[inline(always)]
    pub fn compute(&self, op: Op, ty: Ty, from: Ty) {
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
            (Op::Lookup(table), _) => match table.words {
                Words::U32(words) => self.look_up(words),
                Words::U64(words) => self.look_up(words),
            },
            (_, Ty::I32) => self.integer::<Native<i32>>(op),
            (_, Ty::I64) => self.integer::<Native<i64>>(op),
            (_, Ty::F32) => self.real::<Native<f32>>(op),
            _ => self.real::<Native<f64>>(op),
        }
    }

    /// The writes are volatile so that the loop does not become a gather, which is slower on many CPUs.
    #[inline(always)]
    fn look_up<T: Copy + Into<u64>>(&self, words: &[T]) {
        let [dst, indices, ..] = self.streams;
        for chunk in 0..self.chunks {
            let (dst, indices) = (dst.chunk::<T>(chunk).cast::<T>(), indices.chunk::<T>(chunk).cast::<T>());
            for lane in 0..CHUNK {
                // SAFETY: as in `each_chunk`, with a result that is in a block. The mask keeps an index within the table.
                unsafe {
                    let index = indices.add(lane).read_unaligned().into() as usize & (words.len() - 1);
                    dst.add(lane).write_volatile(*words.get_unchecked(index));
                }
            }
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
    pub fn copy(&self, size: usize) {
        match size {
            1 => self.unary(|a: u8| a),
            4 => self.unary(|a: u32| a),
            _ => self.unary(|a: u64| a),
        }
    }

    #[inline(always)]
    pub fn load(&self, dtype: DType, imaginary: bool) {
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
    pub fn store(&self, dtype: DType) {
        match dtype {
            DType::I8 | DType::U8 => self.unary(|a: u32| a as u8),
            DType::I16 | DType::U16 => self.unary(|a: u32| a as u16),
            DType::C64 => self.binary(|re: u32, im| [re, im]),
            DType::C128 => self.binary(|re: u64, im| [re, im]),
            _ => self.copy(dtype.size()),
        }
    }
}
