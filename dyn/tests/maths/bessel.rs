//! Identities and edges of Bessel's and Airy's functions. `python/tests/test_accuracy.py` compares them with mpmath.

use std::f64::consts::{FRAC_1_PI, FRAC_2_PI};

use pointfuse_dyn::math;

use crate::measure::{Worst, same};
use crate::samples::Samples;

type OfOrder = fn(f64, f64) -> f64;

const JV: OfOrder = math::jv;
const YV: OfOrder = math::yv;
const IV: OfOrder = math::iv;
const KV: OfOrder = math::kv;

/// How far `a + b` is from `sum`, in roundings of the terms.
fn discrepancy(a: f64, b: f64, sum: f64) -> f64 {
    let error = (a + b - sum).abs() / ((a.abs() + b.abs()) * f64::EPSILON);
    if error.is_nan() { f64::INFINITY } else { error }
}

/// An order whose successor is exact.
fn order(samples: &mut Samples, low: f64, high: f64) -> f64 {
    (samples.within(low, high) + 1.0) - 1.0
}

/// The two kinds come from different methods, so this also finds a gap between the regions of any two.
#[test]
fn wronskians_hold_in_every_region() {
    let (mut samples, mut ordinary, mut modified) = (Samples::new(), Worst::default(), Worst::default());
    for reach in [3.0, 40.0, 100.0].into_iter().cycle().take(9000) {
        let (v, x) = (order(&mut samples, 0.0, reach), samples.within(reach / 200.0, reach));
        let [j, y, i, k] = [JV, YV, IV, KV].map(|function| [function(v, x), function(v + 1.0, x)]);
        ordinary.see(discrepancy(j[1] * y[0], -j[0] * y[1], FRAC_2_PI / x), (v, x));
        modified.see(discrepancy(i[1] * k[0], i[0] * k[1], 1.0 / x), (v, x));
    }
    ordinary.check("the Wronskian of J and Y", 8.0);
    modified.check("the Wronskian of I and K", 8.0);
}

#[test]
fn huge_orders_are_right_around_the_turning_point() {
    let (mut samples, mut worst) = (Samples::new(), Worst::default());
    for power in (10..32).cycle().take(200) {
        let v = order(&mut samples, 1.0, 1.9) * 2_f64.powi(power);
        let x = v + samples.within(-15.0, 15.0) * v.cbrt();
        worst.see(discrepancy(JV(v + 1.0, x) * YV(v, x), -JV(v, x) * YV(v + 1.0, x), FRAC_2_PI / x), (v, x));
    }
    // The waves' phase reaches 55 here. At such orders it is rounded as a plain number, once in each factor.
    worst.check("the Wronskian at huge orders", 128.0);
    // DLMF 10.19.8, whose next term is below the last place.
    for v in [1e6_f64, 123_456_789.25, 4e9] {
        let first = 0.4473073183964723 / v.cbrt() * (1.0 - 1.0 / (225.0 * v * v));
        let second = 0.005869288483578339 / v.cbrt().powi(5);
        let (j, y) = (first - second, -(3_f64.sqrt()) * (first + second));
        assert!((JV(v, v) / j - 1.0).abs() < 1e-14 && (YV(v, v) / y - 1.0).abs() < 1e-14, "{v}");
    }
}

#[test]
fn the_orders_0_and_1_agree_with_any_order() {
    let (mut samples, mut worst) = (Samples::new(), Worst::default());
    for x in (0..4000).map(|at| samples.within(0.0, if at % 2 == 0 { 4.0 } else { 40.0 })) {
        let pairs = [
            (JV, [math::j0(x), math::j1(x)], 0.5 / x.max(1.0).sqrt()),
            (YV, [math::y0(x), math::y1(x)], 0.5 / x.max(1.0).sqrt()),
            (IV, [math::i0(x), math::i1(x)], 0.0),
            (KV, [math::k0(x), math::k1(x)], 0.0),
        ];
        for (kind, (general, values, height)) in pairs.into_iter().enumerate() {
            for (v, value) in [0.0, 1.0].into_iter().zip(values) {
                worst.see((general(v, x) - value).abs() / (value.abs().max(height) * f64::EPSILON), (kind, v, x));
            }
        }
    }
    worst.check("fixed orders against any order", 8.0);
}

#[test]
fn airy_functions_have_their_wronskian() {
    let (mut samples, mut worst) = (Samples::new(), Worst::default());
    for (low, high) in [(-13.0, 13.0), (-100.0, 100.0), (-1e9, 0.0)].into_iter().cycle().take(6000) {
        let x = samples.within(low, high);
        let [ai, ai_prime, bi, bi_prime] = math::airy(x);
        worst.see(discrepancy(ai * bi_prime, -ai_prime * bi, FRAC_1_PI), x);
    }
    worst.check("the Wronskian of Ai and Bi", 6.0);
}

#[test]
fn edges_are_exact() {
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    macro_rules! at_edges {
        ($($name:ident $values:expr;)*) => {$(
            for (x, value) in [0.0, inf, -inf, nan].into_iter().zip($values) {
                assert!(same(math::$name(x), value), "{}({x})", stringify!($name));
            }
        )*};
    }
    at_edges! {
        j0 [1.0, nan, nan, nan]; j1 [0.0, nan, nan, nan]; y0 [-inf, nan, nan, nan]; y1 [-inf, nan, nan, nan];
        i0 [1.0, nan, nan, nan]; i1 [0.0, nan, nan, nan]; k0 [inf, 0.0, nan, nan]; k1 [inf, 0.0, nan, nan];
        i0e [1.0, 0.0, 0.0, nan]; i1e [0.0, 0.0, -0.0, nan]; k0e [inf, 0.0, nan, nan]; k1e [inf, 0.0, nan, nan];
    }
    assert!(math::i0(713.0_f64).is_finite() && math::i0(714.0) == inf && math::k0(742.0) > 0.0);
    assert_eq!(math::airy(1e300), [0.0, 0.0, inf, inf]);
    assert!([inf, -inf, nan, -2e9].into_iter().flat_map(math::airy).all(f64::is_nan));

    for (v, x, values) in [
        (0.0, 0.0, [1.0, -inf, 1.0, inf]),
        (2.5, 0.0, [0.0, -inf, 0.0, inf]),
        (-0.5, 0.0, [inf, 0.0, inf, inf]),
        (-1.0, 0.0, [0.0, inf, 0.0, inf]),
        (-1.25, 0.0, [-inf, inf, -inf, inf]),
        (7.5, 1e-300, [0.0, -inf, 0.0, inf]),
        (-7.25, 1e-300, [-inf, inf, -inf, inf]),
        (1e300, 1e200, [0.0, -inf, 0.0, inf]),
        (0.5, -1.0, [nan; 4]),
        (2.0, inf, [nan, nan, nan, 0.0]),
        (inf, 1.0, [nan, nan, 0.0, nan]),
        (nan, 1.0, [nan; 4]),
        (1.0, nan, [nan; 4]),
        // Beyond the highest order, only a result that is out of range is known.
        (1e10, 1e10, [nan, nan, inf, 0.0]),
        (1e10, 6_627_434_193.0, [0.0, -inf, nan, nan]),
    ] {
        let found = [JV, YV, IV, KV].map(|function| function(v, x) + 0.0);
        assert!(found.into_iter().zip(values).all(|(found, value)| same(found, value)), "{v}, {x}: {found:?}");
    }
    assert_eq!([JV(3.0, -2.5), JV(-3.0, 2.5), JV(-4.0, -2.5)], [-JV(3.0, 2.5), -JV(3.0, 2.5), JV(4.0, 2.5)]);
    assert_eq!([IV(3.0, -2.5), IV(-3.0, 2.5), KV(-0.3, 2.5)], [-IV(3.0, 2.5), IV(3.0, 2.5), KV(0.3, 2.5)]);
}
