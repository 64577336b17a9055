//! Escape-time pictures, against a plain loop over each pixel.

use std::sync::atomic::{AtomicUsize, Ordering};

use pointfuse::prelude::*;
use pointfuse::{Call, Complex32, Complex64, Cpu, DType, Error, Monitor, Number, Params, ViewMut};

use crate::subject::{Subject, parse};

const SIZE: [u32; 2] = [203, 67];
const CENTER: [f64; 2] = [-0.1, 0.05];
const HEIGHT: f64 = 1.9;
const STEPS: u32 = 200;
const JULIA: &str = "z*z - 0.8 + 0.156i";

fn params() -> Params {
    Params::new(SIZE, HEIGHT).with_center(CENTER).with_max_iterations(STEPS)
}

/// The counts of `params()` for a map of `z` and `c`.
macro_rules! plain {
    ($complex:ident, $map:expr) => {{
        let count = |pixel: u32| {
            let pitch = HEIGHT / f64::from(SIZE[1]);
            let re = CENTER[0] + (f64::from(pixel % SIZE[0]) + 0.5 - f64::from(SIZE[0]) / 2.0) * pitch;
            let im = CENTER[1] - (f64::from(pixel / SIZE[0]) + 0.5 - f64::from(SIZE[1]) / 2.0) * pitch;
            let (c, map): (_, fn($complex, $complex) -> $complex) = ($complex::new(re as _, im as _), $map);
            let orbit = std::iter::successors(Some(map(c, c)), |&z| Some(map(z, c)));
            orbit.take(STEPS as usize).take_while(|z| z.norm_sqr() <= 9.0).count() as u32
        };
        (0..SIZE[0] * SIZE[1]).map(count).collect::<Vec<u32>>()
    }};
}

#[inline(always)]
fn julia(z: Complex32) -> Complex32 {
    z * z - 0.8 + Complex32::new(0.0, 0.156)
}

/// Counts of every width, windows and smooth counts all agree with `expected`.
fn check<M>(program: &(impl Render<M> + ?Sized), params: Params, expected: &[u32]) {
    assert!(expected.contains(&0) && expected.contains(&STEPS));
    assert_eq!(program.render(&params).unwrap(), expected);

    let mut narrow = vec![0_u8; expected.len()];
    program.render_into(&params, &Call::new(), narrow.as_mut_slice().into()).unwrap();
    assert!(narrow.iter().map(|&count| u32::from(count)).eq(expected.iter().copied()));

    // A window, stored column by column.
    let mut window = vec![0_u16; 5 * 70];
    let out = ViewMut::strided(&mut window, 0, &[5, 70], &[1, 5]).unwrap();
    program.render_into(&params.clone().with_rows(30..35).with_columns(60..130), &Call::new(), out).unwrap();
    for (at, &count) in window.iter().enumerate() {
        assert_eq!(u32::from(count), expected[(30 + at % 5) * SIZE[0] as usize + 60 + at / 5]);
    }

    let smooth = program.render_smooth(&params).unwrap();
    assert!(smooth.iter().map(|&count| count as u32).eq(expected.iter().copied()));
    assert!(smooth.iter().all(|&count| count <= STEPS as f32));
    assert_eq!(program.render(&params.with_rows(7..7)).unwrap(), []);
}

pub fn escape_time_pictures(subject: &Subject) {
    check(&*subject.program(JULIA), params(), &plain!(Complex32, |z, _| julia(z)));
    let mandelbrot = subject.program("z*z + c");
    let doubles = mandelbrot.render(&params().with_precision(DType::F64)).unwrap();
    assert_eq!(doubles, plain!(Complex64, |z, c| z * z + c));

    let mut bound = vec![0_u32; doubles.len()];
    let call = Call::new().bind("c", Complex64::new(-0.4, 0.6));
    mandelbrot.render_into(&params(), &call, bound.as_mut_slice().into()).unwrap();
    assert_eq!(bound, plain!(Complex32, |z, _| z * z + Complex32::new(-0.4, 0.6)));

    let closure = Cpu.create_program(julia).unwrap();
    let short = params().with_max_iterations(200);
    let bytes = subject.program(JULIA).render_u8(&short).unwrap();
    assert!(bytes.into_iter().map(u32::from).eq(closure.render(&short).unwrap()));
    assert_eq!(subject.program(JULIA).render_smooth(&params()).unwrap(), closure.render_smooth(&params()).unwrap());
}

#[test]
fn closures_in_both_precisions() {
    check(&Cpu.create_program(julia).unwrap(), params(), &plain!(Complex32, |z, _| julia(z)));
    let program = Cpu.create_program(|z: Complex64| z * z - 0.39).unwrap();
    check(&program, params(), &plain!(Complex64, |z, _| z * z - 0.39));
}

#[test]
fn a_closure_and_a_formula_share_their_maths() {
    let closure = Cpu.create_program(|z: Complex32| z * 0.8 + z.quotient(Number::atanh(Number::powi(z, -4)))).unwrap();
    let formula = Cpu.create_program(&parse("z*0.8 + z/atanh(z^-4)")).unwrap();
    assert_eq!(closure.render(&params()).unwrap(), formula.render(&params()).unwrap());
}

#[test]
fn a_closure_is_called_once_for_each_step() {
    let calls = AtomicUsize::new(0);
    let counting = |z: Complex32| {
        calls.fetch_add(1, Ordering::Relaxed);
        julia(z)
    };
    let counts = Cpu.create_program(counting).unwrap().render(&params()).unwrap();
    assert_eq!(calls.into_inner(), counts.iter().map(|&count| count as usize + 1).sum());
}

#[test]
fn a_result_that_is_not_finite_ends_the_count() {
    let row = Params::new([3, 1], 1.0).with_max_iterations(9);
    let formula = Cpu.create_program(&parse("1/z")).unwrap();
    assert_eq!(formula.render(&row).unwrap(), [9, 0, 9]);
    assert_eq!(formula.render_smooth(&row).unwrap(), [9.0, 0.0, 9.0]);
    assert_eq!(Cpu.create_program(|z: Complex32| z.inv()).unwrap().render_smooth(&row).unwrap(), [9.0, 0.0, 9.0]);
}

#[test]
fn smooth_counts_have_no_steps() {
    // Along the real axis from 1.05 to 2.95, the counts of `z*z` fall from 4 to 0.
    let row = Params::new([1900, 1], 0.001).with_center([2.0, 0.0]);
    let smooth = Cpu.create_program(|z: Complex64| z * z).unwrap().render_smooth(&row).unwrap();
    assert!(smooth[0] > 4.0 && smooth[1899] < 0.1);
    assert!(smooth.windows(2).all(|pair| pair[0] >= pair[1] && pair[0] - pair[1] < 0.05));
}

#[test]
fn close_pixels_get_doubles() {
    assert_eq!(Params::new([1920, 1080], 2.2).precision(), DType::F32);
    assert_eq!(Params::new([1920, 1080], 1e-4).with_center([-0.75, 0.1]).precision(), DType::F64);
    assert_eq!(Params::new([1920, 1080], 2.2).with_radius(1e30).precision(), DType::F64);

    // Around the origin, f64 tells far closer pixels apart.
    let upper_half = Cpu.create_program(&parse("where(imag(z) > 0, z, inf)")).unwrap();
    assert_eq!(upper_half.render(&Params::new([1, 2], 1e-200)).unwrap(), [255, 0]);
}

#[test]
fn endless_pictures_can_be_cancelled_and_others_report_progress() {
    fn check<M>(program: &impl Render<M>) {
        let (monitor, mut counts) = (Monitor::new(), vec![0_u32; 300 * 40]);
        let (call, inside) = (Call::new().monitor(&monitor), Params::new([300, 40], 0.1));
        program.render_into(&inside, &call, counts.as_mut_slice().into()).unwrap();
        assert_eq!(monitor.progress(), (12_000, 12_000));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(std::time::Duration::from_millis(20));
                monitor.cancel();
            });
            let ended =
                program.render_into(&inside.with_max_iterations(2_000_000_000), &call, counts.as_mut_slice().into());
            assert!(matches!(ended, Err(Error::Cancelled)));
        });
    }
    check(&Cpu.create_program(|z: Complex32| -z).unwrap());
    check(&Cpu.create_program(&parse("-z")).unwrap());
}

#[test]
fn wrong_pictures_are_refused() {
    let refusal = |text: &str, params: Params| Cpu.create_program(&parse(text)).unwrap().render(&params).unwrap_err();
    for (error, cause) in [
        (refusal(JULIA, Params::new(SIZE, -1.0)), "height"),
        (refusal(JULIA, params().with_center([f64::NAN, 0.0])), "centre"),
        (refusal(JULIA, params().with_radius(f64::INFINITY)), "radius"),
        (refusal(JULIA, Params::new(SIZE, 1e-17).with_center([0.0, 0.5])), "too close for f64"),
        (refusal(JULIA, Params::new(SIZE, 1e-17).with_center([0.5, 0.0])), "too close for f64"),
        (refusal(JULIA, Params::new(SIZE, 5e-324)), "too close for f64"),
        (refusal(JULIA, Params::new(SIZE, 1e308).with_center([1.7e308, 0.0])), "beyond the largest f64"),
        (refusal(JULIA, params().with_rows(60..70)), "not within"),
        (refusal(JULIA, params().with_precision(DType::I32)), "f32 or f64"),
        (refusal("(z, z*z)", params()), "one result"),
        (refusal("z - mean(z)", params()), "no reduction"),
        (refusal("z*k", params()), "`k`"),
        (refusal("floor(z)", params()), "real numbers"),
    ] {
        assert!(error.to_string().contains(cause), "{error}");
    }
    let (closure, mut counts) = (Cpu.create_program(julia).unwrap(), [7_u8; 4]);
    let mut into =
        |params: Params| closure.render_into(&params, &Call::new(), counts.as_mut_slice().into()).unwrap_err();
    assert!(into(Params::new([2, 2], 1.0).with_max_iterations(256)).to_string().contains("the most is 255"));
    assert!(into(Params::new([2, 2], 1.0).with_precision(DType::F64)).to_string().contains("works in f32"));
    assert!(into(Params::new([2, 2], 1e-9).with_center([0.5, 0.5])).to_string().contains("too close for f32"));
    assert!(matches!(into(Params::new([2, 3], 1.0)), Error::Shape(_)));
    assert_eq!(counts, [7; 4]);
}
