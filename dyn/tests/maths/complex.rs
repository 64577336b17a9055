//! The complex functions: `c64` against `c128`, which `reference` checks, and the special values of Annex G.

use num_complex::{Complex, Complex32, Complex64};
use pointfuse_dyn::math;

use crate::measure::{Worst, complex_ulps};
use crate::samples::Samples;

pub type Function<T> = fn(Complex<T>) -> Complex<T>;

macro_rules! functions {
    ($($name:ident)*) => {
        [$((stringify!($name), math::$name, math::$name)),*]
    };
}

/// Those that C has come first.
pub static FUNCTIONS: [(&str, Function<f32>, Function<f64>); 22] = functions!(
    sqrt exp log log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh expm1 log1p log2 cot sec csc
);

/// The allowed error. A reciprocal adds a division's to that of its function.
pub fn bound(name: &str) -> f64 {
    if ["cot", "sec", "csc"].contains(&name) { 6.0 } else { 4.0 }
}

fn widen(z: Complex32) -> Complex64 {
    Complex::new(z.re.into(), z.im.into())
}

fn narrow(z: Complex64) -> Complex32 {
    Complex::new(z.re as f32, z.im as f32)
}

fn single_precision(count: usize) {
    for (name, single, double) in FUNCTIONS {
        let (mut samples, mut worst) = (Samples::new(), Worst::default());
        for z in (0..count).map(|_| samples.complex()) {
            worst.see(complex_ulps(single(z), narrow(double(widen(z)))), z);
        }
        worst.check(&format!("{name} c64"), bound(name));
    }
    let (mut samples, mut worst) = (Samples::new(), Worst::default());
    for (z, w) in (0..count).map(|_| (samples.complex::<f32>(), samples.complex())) {
        if z.is_finite() && w.is_finite() && widen(w).norm() > 0.0 {
            let (actual, exact) = (math::div(z, w), widen(z) / widen(w));
            if narrow(exact).is_finite() {
                worst.see(complex_ulps(actual, narrow(exact)), (z, w));
            } else {
                assert!(widen(actual).norm() > 3.4e38, "{z} / {w} is {actual}");
            }
        }
    }
    worst.check("div c64", 4.0);
}

#[test]
fn single_precision_is_within_its_bound() {
    single_precision(30_000);
}

#[test]
#[ignore = "part of the full sweep"]
fn dense_c64() {
    single_precision(20_000_000);
}

#[test]
fn division_keeps_infinities_and_zeros() {
    let (c, inf, nan) = (Complex64::new, f64::INFINITY, f64::NAN);
    let infinite = |z: Complex64| z.re.is_infinite() || z.im.is_infinite();
    assert_eq!(math::div(c(4e200, 2e200), c(1e200, 1e200)), c(3.0, -1.0));
    for finite in [c(1.0, 2.0), c(-1e308, 1e308), c(5e-324, 0.0)] {
        assert!(infinite(math::div(finite, c(0.0, -0.0))));
        assert_eq!(math::div(c(0.0, 0.0), finite), c(0.0, 0.0));
        assert!(math::div(c(nan, 1.0), finite).is_nan() && math::div(finite, c(1.0, nan)).is_nan());
        for infinity in [c(inf, 0.0), c(1.0, -inf), c(-inf, inf), c(nan, inf)] {
            assert!(infinite(math::div(infinity, finite)) && infinite(math::div(infinity, c(0.0, 0.0))));
            assert_eq!(math::div(finite, infinity), c(0.0, 0.0));
            assert!(math::div(infinity, infinity).is_nan());
        }
    }
    assert!(math::div(c(0.0, 0.0), c(0.0, 0.0)).is_nan());
}

#[test]
fn powers_of_and_to_zero_are_as_in_numpy() {
    let c = Complex64::new;
    assert_eq!(math::pow(c(0.0, 0.0), c(2.0, 0.0)), c(0.0, 0.0));
    assert_eq!(math::pow(c(0.0, 0.0), c(0.0, 0.0)), c(1.0, 0.0));
    assert_eq!(math::pow(c(f64::NAN, 1.0), c(0.0, 0.0)), c(1.0, 0.0));
    assert!(math::pow(c(0.0, 0.0), c(-1.0, 0.0)).is_nan());
}

/// The GNU C library follows Annex G, and on these targets passes a complex number as a pair.
#[cfg(all(target_env = "gnu", target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod annex_g {
    use super::*;
    use crate::measure::{Format, same};
    use crate::samples::specials;

    type Oracle = extern "C" fn(Complex64) -> Complex64;

    macro_rules! oracles {
        ($($name:ident)*) => {{
            // SAFETY: these are the signatures of <complex.h>, and the functions only compute.
            unsafe extern "C" { $(safe fn $name(z: Complex64) -> Complex64;)* }
            [$($name as Oracle),*]
        }};
    }

    /// For each part of the result, whether the standard leaves its sign open.
    fn open_signs(name: &str, z: Complex64) -> [bool; 2] {
        let (no_angle, no_size) = (!z.im.is_finite(), z.re.is_nan());
        match name {
            "exp" => [no_angle; 2],
            "sinh" => [no_angle, false],
            "cosh" => [false, no_angle || no_size],
            "tanh" => [false, no_angle],
            "sin" | "cos" | "tan" => {
                let [re, im] = open_signs(&format!("{name}h"), Complex::new(z.im, z.re));
                if name == "cos" { [re, im] } else { [im, re] }
            }
            _ => [false; 2],
        }
    }

    fn compare<T: Format>(name: &str, function: Function<T>, oracle: Oracle) {
        let mut parts = specials::<T>();
        parts.retain(|part| !(part.wide().is_nan() && part.wide().is_sign_negative()));
        for z in parts.iter().flat_map(|&re| parts.iter().map(move |&im| Complex::new(re, im))) {
            let wide = Complex::new(z.re.wide(), z.im.wide());
            let (actual, expected) = (function(z), oracle(wide));
            let agrees = |actual: T, part: f64, open: bool| {
                let (actual, part) = (actual.wide(), T::narrow(part).wide());
                let actual = if open { actual.copysign(part) } else { actual };
                let tolerance = 8.0 * T::spacing(if expected.is_finite() { expected.norm() } else { part });
                let near = (actual - part).abs() <= tolerance && actual.signum() == part.signum();
                same(actual, part) || near
            };
            let [re, im] = open_signs(name, wide);
            assert!(
                agrees(actual.re, expected.re, re) && agrees(actual.im, expected.im, im),
                "{name}({z:?}) is {actual:?}, not {expected:?}"
            );
        }
    }

    #[test]
    fn special_values_and_cuts_are_those_of_c() {
        let oracles =
            oracles!(csqrt cexp clog clog10 csin ccos ctan csinh ccosh ctanh casin cacos catan casinh cacosh catanh);
        for ((name, single, double), oracle) in FUNCTIONS.into_iter().zip(oracles) {
            compare(name, single, oracle);
            compare(name, double, oracle);
        }
    }
}
