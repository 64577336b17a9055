//! Compares every tier with the plain evaluator on seeded random kernels, bit for bit.

#[path = "../../tests/engine/guarded.rs"]
mod guarded;

use std::sync::Arc;

use pointfuse_dyn::ir::{Builder, Kernel, Op, Sym, Ty, Value, record, recorder};
use pointfuse_dyn::math::lane::{Lane, Real, Table, Words};
use rand::prelude::*;

use super::tiering::Policy;
use crate::array::{Scratch, lane_bits};
use crate::batch::{Batch, BatchCode, CpuOptions, HostTable, Stop};
use crate::gpu::code::tests::available;
use crate::{DType, Tier};

const NUMBERS: [Ty; 4] = [Ty::I32, Ty::I64, Ty::F32, Ty::F64];

static NARROW: [u32; 256] = const {
    let (mut words, mut i) = ([0; 256], 0);
    while i < 256 {
        words[i] = (i as u32 + 1).wrapping_mul(0x9e37_79b9);
        i += 1;
    }
    words
};
static WIDE: [u64; 128] = const {
    let (mut words, mut i) = ([0; 128], 0);
    while i < 128 {
        words[i] = (i as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        i += 1;
    }
    words
};

macro_rules! tables {
    ($kind:ident $words:ident: $($len:literal)*) => {
        [$(Table { name: concat!(stringify!($words), $len), words: Words::$kind($words.split_at($len).0) }),*]
    };
}

static TABLES: [[Table; 7]; 2] = [tables!(U32 NARROW: 4 8 16 32 64 128 256), tables!(U64 WIDE: 2 4 8 16 32 64 128)];

/// The tables that every kernel may gather from: two for each type, in the order of the types.
struct Gathered {
    places: Vec<HostTable>,
    elements: Vec<Vec<[u64; 2]>>,
}

impl Gathered {
    /// The first of each two ends at a page that may not be touched. The second starts just after one, unaligned.
    fn new() -> Gathered {
        let (mut rng, mut all) = (SmallRng::seed_from_u64(0), Gathered { places: Vec::new(), elements: Vec::new() });
        for (dtype, at_end) in DType::ALL.into_iter().flat_map(|dtype| [(dtype, true), (dtype, false)]) {
            let (count, skipped) = (*[1, 2, 7, 40, 300].choose(&mut rng).unwrap(), usize::from(!at_end));
            let bytes = &mut guarded::guarded(skipped + count * dtype.size(), at_end)[skipped..];
            bytes.copy_from_slice(&elements(&mut rng, dtype, count));
            all.places.push(HostTable::new(bytes.as_ptr().expose_provenance(), count));
            all.elements.push(bytes.chunks(dtype.size()).map(|element| lane_bits(dtype, element, false)).collect());
        }
        all
    }
}

/// The bytes of so many random elements.
fn elements(rng: &mut SmallRng, dtype: DType, count: usize) -> Vec<u8> {
    let mut part = || if dtype == DType::Bool { rng.random_range(0..2) * 6 } else { bits(rng, Ty::of(dtype)) };
    (0..count * dtype.parts()).flat_map(|_| part().to_le_bytes().into_iter().take(dtype.part().size())).collect()
}

fn emit(op: Op, ty: Ty, args: &[Value]) -> Value {
    recorder(|builder| builder.emit(op, ty, args))
}

fn bits(rng: &mut SmallRng, ty: Ty) -> u64 {
    const SPECIAL: [f64; 12] = [0.0, -0.0, 1.0, -1.0, 2.0, 0.5, 2.5, 1e-40, 1e-310, 3e38, f64::INFINITY, f64::NAN];
    ty.ones()
        & match rng.random_range(0..8) {
            0 => ty.bits_of(*SPECIAL.choose(rng).unwrap()),
            1 => rng.random::<u64>() >> rng.random_range(0..64),
            2 => !(rng.random::<u64>() >> rng.random_range(0..64)),
            3 => ty.sign_bit() - rng.random_range(0..2),
            // Halfway between two `f32`s but for a low bit, which rounding twice would lose.
            4 if ty == Ty::I64 => (1 << 60) + (1 << 36) + rng.random_range(0..2),
            _ => ty.bits_of(rng.random_range(-70.0..70.0)),
        }
}

struct Generator {
    rng: SmallRng,
    types: Vec<Ty>,
    /// The values in scope.
    values: Vec<(Ty, Value)>,
    /// How far back operands are taken from; far means many live values.
    reach: usize,
}

impl Generator {
    fn number(&mut self) -> Ty {
        *self.types.choose(&mut self.rng).unwrap()
    }

    fn constant(&self, ty: Ty, value: f64) -> Value {
        emit(Op::Const(ty.bits_of(value)), ty, &[])
    }

    fn pick(&mut self, ty: Ty) -> Value {
        let near: Vec<Value> = self.values.iter().rev().filter(|v| v.0 == ty).take(self.reach).map(|v| v.1).collect();
        match near.choose(&mut self.rng) {
            Some(&value) if self.rng.random_ratio(7, 8) => value,
            _ => emit(Op::Const(bits(&mut self.rng, ty)), ty, &[]),
        }
    }

    fn any_of(&mut self, ops: &[Op], from: Ty, ty: Ty) -> Value {
        let op = *ops.choose(&mut self.rng).unwrap();
        let args: Vec<Value> = (0..op.arity()).map(|_| self.pick(from)).collect();
        emit(op, ty, &args)
    }

    /// A float in which no NaN's bits, and nothing past an integer's range, can show.
    fn tame(&mut self, ty: Ty, limit: f64) -> Value {
        let value = self.pick(ty);
        let within = emit(Op::Le, Ty::Bool, &[emit(Op::Abs, ty, &[value]), self.constant(ty, limit)]);
        emit(Op::Select, ty, &[within, value, self.constant(ty, 3.0)])
    }

    fn instruction(&mut self, depth: u32) {
        use Op::*;
        let (ty, from) = (self.number(), self.number());
        let value = match self.rng.random_range(0..100) {
            0..12 if ty.is_int() => self.any_of(&[Eq, Ne, Lt, Le, Below], ty, Ty::Bool),
            0..12 => self.any_of(&[Eq, Ne, Lt, Le], ty, Ty::Bool),
            12..18 => self.any_of(&[And, Or, Xor, Not], Ty::Bool, Ty::Bool),
            18..30 => emit(Select, ty, &[self.pick(Ty::Bool), self.pick(ty), self.pick(ty)]),
            30..33 if (from, ty) == (Ty::F32, Ty::I32) => emit(ToHalf, ty, &[self.tame(from, f64::INFINITY)]),
            30..36 if from.is_float() && ty.is_int() => {
                emit(Convert, ty, &[self.tame(from, if ty.is_wide() { 9e18 } else { 2e9 })])
            }
            30..33 if (from, ty) == (Ty::I32, Ty::I64) => self.any_of(&[Widen], from, ty),
            30..33 if (from, ty) == (Ty::I32, Ty::F32) => {
                emit(FromHalf, ty, &[emit(And, from, &[self.pick(from), self.constant(from, 65535.0)])])
            }
            30..36 => self.any_of(&[Convert], from, ty),
            36..42 if from.is_wide() == ty.is_wide() && from != ty => {
                let value = if from.is_float() { self.tame(from, f64::INFINITY) } else { self.pick(from) };
                let negated = emit(*[Neg, Abs].choose(&mut self.rng).unwrap(), from, &[value]);
                emit(Bitcast, ty, &[if self.rng.random() { value } else { negated }])
            }
            42..45 if ty.is_int() => {
                let table = TABLES[usize::from(ty.is_wide())].choose(&mut self.rng).unwrap();
                self.any_of(&[Lookup(table)], ty, ty)
            }
            42..46 if ty == Ty::F32 => return self.patch::<f32>(ty),
            42..46 if ty == Ty::F64 => return self.patch::<f64>(ty),
            94..99 if ty.is_int() => {
                let offset = self.pick(ty);
                return self.gather(offset);
            }
            99 => return self.input(),
            46..48 if depth < 3 => return self.repeat(depth),
            48..50 if ty == Ty::I64 => self.any_of(&[MulWide], ty, ty),
            _ if ty.is_int() => {
                self.any_of(&[Add, Sub, Mul, Neg, Abs, Min, Max, And, Or, Xor, Xor, Not, Shl, Shr, Sar], ty, ty)
            }
            50..80 => self.any_of(&[Add, Sub, Mul, Fma, Fma, Neg], ty, ty),
            _ => self.any_of(&[Abs, Min, Max, Div, Sqrt, Floor, Ceil, Trunc, Round], ty, ty),
        };
        self.values.push((recorder(|builder| builder.inst(value).ty), value));
    }

    fn gather(&mut self, offset: Value) {
        let (dtype, ty) = (self.dtype(), recorder(|builder| builder.inst(offset).ty));
        let offset = if self.rng.random() { offset } else { emit(Op::And, ty, &[offset, self.constant(ty, 63.0)]) };
        let table = 2 * dtype as u32 + self.rng.random_range(0..2);
        let parts = recorder(|builder| builder.gather(table, dtype, offset));
        self.values.extend(parts.into_iter().map(|part| (Ty::of(dtype), part)));
    }

    fn patch<T>(&mut self, ty: Ty)
    where
        Sym<T>: Real<Bool = Sym<bool>>,
    {
        let [usual, args] = [(); 2].map(|()| [(); 2].map(|()| Sym::<T>::new(self.pick(ty))));
        let results = Lane::patch(Sym::new(self.pick(Ty::Bool)), usual, args, |[a, b]| {
            let [inner] = Lane::patch(a.lt(b), [a * b], [b], |[b]| [Real::from_f64(b.to_f64() / 3.0)]);
            [inner, a - b]
        });
        self.values.extend(results.map(|result| (ty, result.value())));
    }

    fn repeat(&mut self, depth: u32) {
        let (counting, most) = (self.number(), if self.rng.random_ratio(1, 5) { 24 } else { 4 });
        let mut types = vec![counting];
        types.extend((0..self.rng.random_range(1..most)).map(|i| if i % 3 == 2 { Ty::Bool } else { self.number() }));
        let mut first: Vec<Value> = types.iter().map(|&ty| self.pick(ty)).collect();
        first[0] = self.constant(counting, 0.0);
        let (states, outside) = (recorder(|builder| builder.begin_loop(&first)), self.values.len());
        self.values.extend(std::iter::zip(types.clone(), states.clone()));
        if counting.is_int() && self.rng.random() {
            self.gather(states[0]);
        }
        (0..self.rng.random_range(0..8)).for_each(|_| self.instruction(depth + 1));
        let early = emit(Op::Lt, Ty::Bool, &[states[0], self.constant(counting, 1.0)]);
        let going = emit(Op::Or, Ty::Bool, &[early, self.pick(Ty::Bool)]);
        let going = if self.rng.random() { going } else { self.pick(Ty::Bool) };
        let within = emit(Op::Lt, Ty::Bool, &[states[0], self.constant(counting, if depth == 0 { 20.0 } else { 3.0 })]);
        let going = emit(Op::And, Ty::Bool, &[within, going]);
        recorder(|builder| builder.loop_while(going));
        (0..self.rng.random_range(0..30)).for_each(|_| self.instruction(depth + 1));
        let mut next: Vec<Value> = types.iter().map(|&ty| self.pick(ty)).collect();
        next[0] = emit(Op::Add, counting, &[states[0], self.constant(counting, 1.0)]);
        self.values.truncate(outside);
        self.values.extend(std::iter::zip(types, recorder(|builder| builder.end_loop(&states, &next))));
    }

    fn input(&mut self) {
        let dtype = self.dtype();
        let (slot, ty) = (recorder(|builder| builder.input(dtype)), Ty::of(dtype));
        self.values.push((ty, emit(Op::Load(slot), ty, &[])));
        self.values.extend(dtype.is_complex().then(|| (ty, emit(Op::LoadIm(slot), ty, &[]))));
    }

    fn dtype(&mut self) -> DType {
        let fitting = DType::ALL.into_iter().filter(|&d| self.types.contains(&Ty::of(d)) || d == DType::Bool);
        fitting.choose(&mut self.rng).unwrap()
    }
}

fn kernel(seed: u64) -> Arc<Kernel> {
    let mut rng = SmallRng::seed_from_u64(seed);
    let types = [&NUMBERS[..], &[Ty::I32, Ty::F32], &[Ty::I64, Ty::F64], &[Ty::F32], &[Ty::F64]][seed as usize % 5];
    let (reach, size) = (*[2, 5, 60].choose(&mut rng).unwrap(), *[4, 20, 80, 400].choose(&mut rng).unwrap());
    let mut g = Generator { rng, types: types.to_vec(), values: Vec::new(), reach };
    let (builder, ()) = record(Builder::default(), || {
        (0..g.rng.random_range(2..9)).for_each(|_| g.input());
        (0..size).for_each(|_| g.instruction(0));
        for output in 0..g.rng.random_range(1..2 + reach) {
            if seed % 4 == 3 && output < 3 {
                let rare = (0..3).map(|_| g.pick(Ty::Bool)).reduce(|a, b| emit(Op::And, Ty::Bool, &[a, b])).unwrap();
                match [(); 2].map(|()| g.number()) {
                    types if types.iter().all(|ty| ty.is_int()) => {
                        let [fault, detail] = types.map(|ty| g.pick(ty));
                        recorder(|builder| builder.report(rare, fault, detail));
                    }
                    _ => recorder(|builder| builder.raise(output as u32, rare)),
                }
            }
            let dtype = g.dtype();
            let parts = [(); 2].map(|()| g.pick(Ty::of(dtype)));
            recorder(|builder| builder.store(dtype, &parts[..1 + usize::from(dtype.is_complex())]));
        }
    });
    Arc::new(builder.finish())
}

/// What an output holds of a lane, with every NaN the same.
fn canonical(dtype: DType, parts: [u64; 2]) -> [u64; 2] {
    let (ty, kept) = (Ty::of(dtype), u64::MAX >> (64 - 8 * dtype.part().size()));
    parts
        .map(|bits| if ty.is_float() && bits & !ty.sign_bit() > ty.bits_of(f64::INFINITY) { kept } else { bits & kept })
}

/// Runs `code` on so many points, and compares its outputs with what `whole` gives for the inputs `at` each.
fn compare(
    code: &dyn BatchCode,
    (inputs, params, tables): (&[&Vec<u8>], &[u64], &Gathered),
    whole: &Kernel,
    (points, at): (usize, &dyn Fn(usize) -> Vec<[u64; 2]>),
) -> Result<(), String> {
    const OLD: [u8; 16] = [0x55; 16];
    // One more element shows a store past the end.
    let mut outputs: Vec<_> = whole.outputs().iter().map(|dtype| OLD[..dtype.size()].repeat(points + 1)).collect();
    let written = outputs.iter_mut().map(|output| output.as_mut_ptr());
    let arrays: Vec<*mut u8> = inputs.iter().map(|input| input.as_ptr().cast_mut()).chain(written).collect();
    let mut scratch = Scratch::take(code.scratch()).unwrap();
    let batch = Batch { tables: &tables.places, ..Batch::plain(&arrays, params, points, scratch.bytes().as_mut_ptr()) };
    // SAFETY: every array holds `points` elements, a multiple of the step, and each table has the type for its number.
    let outcome = unsafe { code.run(&batch) };
    let mut raised = Vec::new();
    for point in 0..=points {
        let mut wanted: Vec<_> =
            whole.outputs().iter().map(|&dtype| lane_bits(dtype, &OLD[..dtype.size()], false)).collect();
        if point < points {
            raised.extend(whole.eval_with_tables(&at(point), &[], &tables.elements, &mut wanted).map(Stop::Raised));
        }
        for (output, &dtype) in whole.outputs().iter().enumerate() {
            let got = &outputs[output][point * dtype.size()..][..dtype.size()];
            let is_right = canonical(dtype, lane_bits(dtype, got, false)) == canonical(dtype, wanted[output]);
            if !(is_right || outcome.is_err() && OLD.starts_with(got)) {
                return Err(format!("output {output} at point {point} is {got:x?}, not {:x?}", wanted[output]));
            }
        }
    }
    let is_right = outcome.map_or_else(|stop| raised.contains(&stop), |()| raised.is_empty());
    is_right.then_some(()).ok_or(format!("{outcome:?}, though the points give {raised:?}"))
}

fn check(tier: Tier) {
    let Some(()) = available(tier.name(), tier.is_supported().then_some(()).ok_or(format!("this CPU has no {tier:?}")))
    else {
        return;
    };
    let seeds = std::env::var("POINTFUSE_SEEDS").map_or(1000, |count| count.parse().unwrap());
    let (policy, tables) = (Policy { tier, may_interpret: false }, Gathered::new());
    let mut direct_results = 0;
    for seed in 0..seeds {
        let (whole, mut rng) = (kernel(seed), SmallRng::seed_from_u64(!seed));
        let uniform: Vec<bool> = whole.inputs().iter().map(|_| rng.random_ratio(1, 6)).collect();
        let hoisted = whole.hoist(&uniform);
        let body = policy.code(&hoisted.body, CpuOptions::Arrays).unwrap();
        let points = body.step() * if seed % 100 == 0 { 100 } else { 2 };
        let mut array = |(&dtype, &uniform): (&DType, &bool)| -> Vec<u8> {
            if uniform { elements(&mut rng, dtype, 1).repeat(points) } else { elements(&mut rng, dtype, points) }
        };
        let inputs: Vec<Vec<u8>> = whole.inputs().iter().zip(&uniform).map(&mut array).collect();
        let at = |point: usize| -> Vec<[u64; 2]> {
            let element = |(bytes, &d): (&Vec<u8>, &DType)| lane_bits(d, &bytes[point * d.size()..][..d.size()], false);
            inputs.iter().zip(whole.inputs()).map(element).collect()
        };
        let uniforms: Vec<_> = at(0).into_iter().zip(&uniform).filter_map(|(value, &u)| u.then_some(value)).collect();
        let varying: Vec<_> = inputs.iter().zip(&uniform).filter_map(|(input, &u)| (!u).then_some(input)).collect();
        compare(&*body, (&varying, &hoisted.params(&uniforms, &[]), &tables), &whole, (points, &at))
            .unwrap_or_else(|error| panic!("seed {seed}: {error}\n{}", hoisted.body));
        let single = policy.code(&Arc::new(whole.with_inputs_as_params()), CpuOptions::OnePoint).unwrap();
        assert_eq!(single.step() == 1, tier != Tier::Interpreter, "only the JIT computes just one point");
        compare(&*single, (&[], at(0).as_flattened(), &tables), &whole, (single.step(), &|_| at(0)))
            .unwrap_or_else(|error| panic!("seed {seed}, alone: {error}\n{whole}"));
        direct_results += usize::from(check_direct(policy, &whole, &at(0)));
    }
    let has_direct = matches!(tier, Tier::Avx2 | Tier::Avx512);
    assert!(!has_direct || direct_results >= seeds as usize / 5, "only {direct_results} direct calls gave a result");
}

/// Compares the direct function for a kernel's first output. It says whether there was one, and it gave a result.
fn check_direct(policy: Policy, whole: &Kernel, inputs: &[[u64; 2]]) -> bool {
    let kernel = whole.rewired(whole.inputs(), &Vec::from_iter(0..inputs.len()), &[0]);
    let code = policy.code(&Arc::new(kernel.with_inputs_as_params()), CpuOptions::OnePoint).unwrap();
    // SAFETY: the code is alive, and has two parameters for each input.
    let Some(bits) = code.direct().and_then(|direct| unsafe { direct.call(inputs.as_flattened()) }) else {
        return false;
    };
    let (dtype, mut wanted) = (kernel.outputs()[0], [[0; 2]]);
    assert_eq!(kernel.eval(inputs, &[], &mut wanted), None, "{kernel}");
    let got = lane_bits(dtype, &bits.to_le_bytes()[..dtype.size()], false);
    assert_eq!(canonical(dtype, got), canonical(dtype, wanted[0]), "{kernel}");
    true
}

#[test]
fn interpreter() {
    check(Tier::Interpreter);
}

#[cfg(target_arch = "aarch64")]
#[test]
fn neon() {
    check(Tier::Neon);
}

#[test]
fn avx2() {
    check(Tier::Avx2);
}

#[test]
fn avx512() {
    check(Tier::Avx512);
}
