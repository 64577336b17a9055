//! The IR that each function records computes the bits that it computes directly, whatever a NaN's sign.

use pointfuse_dyn::ir::{Builder, Sym, Ty, record, recorder};
use pointfuse_dyn::math::complex::{self, Cx};
use pointfuse_dyn::math::lane::{Int, Lane, Real};
use pointfuse_dyn::math::{Native, integer, random, real};

use crate::measure::{Format, same};
use crate::samples::{Samples, specials};

type Function<R> = fn([R; 4]) -> [R; 2];

fn functions<R: Real>() -> Vec<(&'static str, Function<R>)> {
    fn parts<R>(z: Cx<R>) -> [R; 2] {
        [z.re, z.im]
    }
    macro_rules! rows {
        ($($name:ident)*, |$args:pat_param, $function:ident| $module:ident => $body:expr) => {
            vec![$((concat!(stringify!($module), "::", stringify!($name)), (|$args| {
                let $function = $module::$name::<R>;
                $body
            }) as Function<R>)),*]
        };
    }
    [
        rows!(sign exp exp2 expm1 log log2 log10 log1p sin cos tan cot sec csc asin acos atan sinh cosh tanh
            asinh acosh atanh cbrt erf erfc erfinv ndtr ndtri gamma lgamma
            j0 j1 y0 y1 i0 i1 k0 k1 i0e i1e k0e k1e airyai airybiprime, |[x, ..], f| real => [f(x); 2]),
        rows!(copysign fmin fmax fmod floor_div floor_mod pow hypot atan2 nextafter jv yv iv kv,
            |[x, y, ..], f| real => [f(x, y); 2]),
        rows!(expit logit sinc erfcx erfi dawsn log_ndtr digamma ellipk ellipe expi exp1 sinint cosint lambertw lambertwm1
            zeta zeta_slope, |[x, ..], f| real => [f(x); 2]),
        rows!(logaddexp xlogy xlog1py beta betaln binom gammainc gammaincc gammainc_slope gamma_density hurwitz_zeta,
            |[x, y, ..], f| real => [f(x, y); 2]),
        rows!(eval_legendre eval_chebyt eval_hermite eval_laguerre,
            |[n, x, ..], f| real => [f(n.at_least(-9.0).at_most(9.0).round(), x); 2]),
        rows!(betainc beta_density voigt_profile, |[x, y, z, _], f| real => [f(x, y, z), f(x.abs(), y.abs(), R::lit(0.3))]),
        rows!(erf wofz gamma sinc, |[re, im, ..], f| complex => parts(f(Cx { re, im }))),
        rows!(polygamma, |[x, ..], f| real => [f(0, x), f(3, x)]),
        rows!(recip sqrt exp expm1 log log2 log10 log1p sin cos tan cot sec csc sinh cosh tanh asin acos atan
            asinh acosh atanh, |[re, im, ..], f| complex => parts(f(Cx { re, im }))),
        rows!(div pow, |[a, b, re, im], f| complex => parts(f(Cx { re: a, im: b }, Cx { re, im }))),
        rows!(pow_real, |[re, im, r, _], f| complex => parts(f(Cx { re, im }, r))),
    ]
    .concat()
}

/// Records `function` on four inputs of `ty`, and gives a way to run the kernel on their bits.
fn recorded<T: Copy>(ty: Ty, function: impl Fn([Sym<T>; 4]) -> [Sym<T>; 2]) -> impl Fn([u64; 4]) -> [u64; 2] {
    let input = |builder: &mut Builder| {
        let slot = builder.input(ty.dtype());
        Sym::new(builder.load(slot))
    };
    let (mut builder, results) = record(Builder::default(), || function([(); 4].map(|()| recorder(input))));
    results.iter().for_each(|result| builder.store(ty.dtype(), &[result.value()]));
    let kernel = builder.finish();
    move |args| {
        let mut results = [[0; 2]; 2];
        kernel.eval(&args.map(|bits| [bits, 0]), &[], &mut results);
        results.map(|[bits, _]| bits)
    }
}

fn compare<T: Format>(ty: Ty, from_bits: fn(u64) -> T)
where
    Native<T>: Real,
    Sym<T>: Real,
{
    let (mut samples, specials) = (Samples::new(), specials::<T>());
    let mut cases: Vec<[T; 4]> = specials.iter().flat_map(|&x| specials.iter().map(move |&y| [x, y, y, x])).collect();
    cases.extend((0..500).map(|_| [(); 4].map(|()| samples.real::<T>(8.0))));
    for ((name, direct), (_, symbolic)) in functions::<Native<T>>().into_iter().zip(functions::<Sym<T>>()) {
        let kernel = recorded(ty, symbolic);
        for args in &cases {
            let other_nan = |x: T| ty.bits_of(x.wide()) ^ if x.wide().is_nan() { ty.sign_bit() | 0x1235 } else { 0 };
            let (actual, expected) = (kernel(args.map(other_nan)).map(from_bits), direct(args.map(Native)));
            assert!(same(actual[0], expected[0].0) && same(actual[1], expected[1].0), "{name} of {args:?}");
        }
    }
}

#[test]
fn f32_functions_record_what_they_compute() {
    compare(Ty::F32, |bits| f32::from_bits(bits as u32));
}

#[test]
fn f64_functions_record_what_they_compute() {
    compare(Ty::F64, f64::from_bits);
}

#[test]
fn integer_functions_record_what_they_compute() {
    fn mixed<D: Real>([a, b, c, d]: [D::Int; 4]) -> [D::Int; 2] {
        let words = random::philox([a, b, c, d], [b, D::Int::lit(5)]);
        let (signed, unsigned) = (integer::floor_div_mod::<D>(a, b), integer::div_mod_unsigned::<D>(c, d.abs()));
        let draws = random::uniform::<D>(words).to_bits() ^ random::normal::<D>(words).to_bits();
        [signed.0 ^ unsigned.1 ^ draws, signed.1 ^ unsigned.0]
    }
    let kernel = recorded(Ty::I64, mixed::<Sym<f64>>);
    for i in 0..2000_u64 {
        let args = [1, 3, 5, 7].map(|k| i.wrapping_mul(0x9e37_79b9_7f4a_7c15) as i64 >> (i * k % 64));
        let expected = mixed::<Native<f64>>(args.map(Native));
        assert_eq!(kernel(args.map(|arg| arg as u64)), expected.map(|result| result.0 as u64));
    }
}
