//! The vectorised loop of each primitive.

use std::mem::MaybeUninit;

use pointfuse_dyn::ir::{Op, Ty};
use pointfuse_dyn::math::lane::{Int, Lane, Real, Words};
use pointfuse_dyn::math::{Native, half};

use super::tape::Action;
use super::{CHUNK, UniformChunk};
use crate::DType;
use crate::array::copy::stream;
use crate::batch::HostTable;

/// Consecutive chunks in memory, or one chunk that stands for all.
#[derive(Clone, Copy)]
pub(super) struct Chunks {
    pub start: *mut u8,
    pub advances: bool,
}

impl Chunks {
    #[inline(always)]
    fn chunk<T>(self, index: usize) -> *mut [T; CHUNK] {
        self.start.cast::<[T; CHUNK]>().wrapping_add(index * usize::from(self.advances))
    }
}

/// A store that straddles cache lines cannot be read back at once.
#[repr(C, align(64))]
struct Aligned<T>(T);

/// The tape's uniforms, the numbers of those that its polynomials add, and the batch's tables.
pub(super) struct Constants<'a> {
    pub uniforms: &'a [UniformChunk],
    pub addends: &'a [u32],
    pub tables: &'a [HostTable],
}

/// An action, with memory that is known to suit it.
pub(super) struct Operands<'a> {
    action: Action,
    /// Its result, then three sources.
    operands: [Chunks; 4],
    chunks: usize,
    streams: bool,
    constants: &'a Constants<'a>,
}

impl<'a> Operands<'a> {
    /// # Safety
    ///
    /// The result must have room for so many chunks of the action's type, and the sources that it has must hold them.
    /// A look-up's result must be aligned, and its table readable. A result that `streams` past the cache must start a
    /// line, and a `Fence` must follow.
    #[inline(always)]
    pub unsafe fn new(
        action: Action,
        operands: [Chunks; 4],
        chunks: usize,
        streams: bool,
        constants: &'a Constants,
    ) -> Self {
        Operands { action, operands, chunks, streams, constants }
    }

    #[inline(always)]
    pub fn execute(self) {
        match self.action {
            Action::Compute { op, ty, from } => self.compute(op, ty, from),
            Action::Polynomial { ty, start, end } => match &self.constants.addends[start as usize..end as usize] {
                addends if ty == Ty::F32 => self.polynomial(addends, |bits| Native(f32::from_bits(bits as u32))),
                addends => self.polynomial(addends, |bits| Native(f64::from_bits(bits))),
            },
            Action::Copy(ty) => self.copy(ty.dtype().size()),
            Action::Load { dtype, imaginary } => self.load(dtype, imaginary),
            Action::Store(dtype) => self.store(dtype),
            other => unreachable!("{other:?} has no loop"),
        }
    }

    /// Applies `f` chunk by chunk. A source that is not used has lanes of the type `()`.
    #[inline(always)]
    fn chunkwise<A, B, C, R>(&self, f: impl Fn([A; CHUNK], [B; CHUNK], [C; CHUNK]) -> [R; CHUNK]) {
        // Each call is compiled for its own kind of store.
        if size_of::<[R; CHUNK]>() >= 64 && self.streams { self.each_chunk(f, true) } else { self.each_chunk(f, false) }
    }

    #[inline(always)]
    fn each_chunk<A, B, C, R>(&self, f: impl Fn([A; CHUNK], [B; CHUNK], [C; CHUNK]) -> [R; CHUNK], streams: bool) {
        let [dst, a, b, c] = self.operands;
        for at in 0..self.chunks {
            // Without this barrier, link-time optimisation vectorises across the chunks, with a gather for each lane.
            std::hint::black_box(());
            // SAFETY: `execute` picks the types of the action that `new` was given.
            unsafe {
                let chunk = f(a.chunk(at).read_unaligned(), b.chunk(at).read_unaligned(), c.chunk(at).read_unaligned());
                if streams {
                    let staged = Aligned(chunk);
                    stream::lines((&raw const staged).cast(), dst.chunk::<R>(at).cast(), size_of_val(&staged));
                } else {
                    dst.chunk(at).write_unaligned(chunk);
                }
            }
        }
    }

    #[inline(always)]
    fn polynomial<R: Real>(&self, addends: &[u32], number: impl Fn(u64) -> R) {
        self.chunkwise(
            #[inline(always)]
            |mut sum: [R; CHUNK], x: [R; CHUNK], _: [(); CHUNK]| {
                for &addend in addends {
                    let addend = number(self.constants.uniforms[addend as usize][0]);
                    for lane in 0..CHUNK {
                        sum[lane] = sum[lane].fma(x[lane], addend);
                    }
                }
                sum
            },
        );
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
            (Op::FromHalf, _) => self.unary(half::from_half),
            (Op::ToHalf, _) => self.unary(half::to_half),
            (Op::Convert, _) => self.convert(from, ty),
            (Op::Lookup(table), _) => match table.words {
                Words::U32(words) => self.look_up_constant(words),
                Words::U64(words) => self.look_up_constant(words),
            },
            (Op::Gather { table, dtype, imaginary }, Ty::I32) => self.gather::<u32>(table, dtype, imaginary),
            (Op::Gather { table, dtype, imaginary }, _) => self.gather::<u64>(table, dtype, imaginary),
            (_, Ty::I32) => self.integer::<Native<i32>>(op),
            (_, Ty::I64) => self.integer::<Native<i64>>(op),
            (_, Ty::F32) => self.real::<Native<f32>>(op),
            _ => self.real::<Native<f64>>(op),
        }
    }

    #[inline(always)]
    fn look_up_constant<T: Copy + Into<u64>>(&self, words: &[T]) {
        let last = words.len() as u64 - 1;
        self.look_up(words.as_ptr(), |index: T| index.into() & last, |word| word);
    }

    /// `O` is the type of the offsets. Nothing here is vectorised, so all instruction sets share it.
    #[inline(never)]
    fn gather<O: Into<u64>>(&self, table: u32, dtype: DType, imaginary: bool) {
        use std::ptr::with_exposed_provenance as at;
        let HostTable { first, last, .. } = self.constants.tables[table as usize];
        let (clamped, part) = (|offset: O| offset.into().min(last), usize::from(imaginary));
        match dtype {
            DType::Bool => self.look_up(at(first), clamped, |a: u8| a != 0),
            DType::I8 => self.look_up(at(first), clamped, |a: i8| i32::from(a)),
            DType::I16 => self.look_up(at(first), clamped, |a: i16| i32::from(a)),
            DType::U8 => self.look_up(at(first), clamped, |a: u8| i32::from(a)),
            DType::U16 | DType::F16 | DType::BF16 => self.look_up(at(first), clamped, |a: u16| i32::from(a)),
            DType::I32 | DType::U32 | DType::F32 => self.look_up(at(first), clamped, |a: u32| a),
            DType::I64 | DType::U64 | DType::F64 => self.look_up(at(first), clamped, |a: u64| a),
            DType::C64 => self.look_up(at(first), clamped, |a: [u32; 2]| a[part]),
            DType::C128 => self.look_up(at(first), clamped, |a: [u64; 2]| a[part]),
        }
    }

    /// Reads the table that starts at `first`. `within` must take every offset to that of an element.
    ///
    /// The writes are volatile so that the loop does not become a gather instruction, which is slower on many CPUs.
    #[inline(always)]
    fn look_up<O, T, R>(&self, first: *const T, within: impl Fn(O) -> u64, to_lane: impl Fn(T) -> R) {
        let [dst, offsets, ..] = self.operands;
        for chunk in 0..self.chunks {
            let (dst, offsets) = (dst.chunk::<R>(chunk).cast::<R>(), offsets.chunk::<O>(chunk).cast::<O>());
            for lane in 0..CHUNK {
                // SAFETY: as in `each_chunk`. Both callers keep an offset within the table.
                unsafe {
                    let element = first.add(within(offsets.add(lane).read_unaligned()) as usize).read_unaligned();
                    dst.add(lane).write_volatile(to_lane(element));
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
