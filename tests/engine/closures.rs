use std::panic::{AssertUnwindSafe, catch_unwind};

use pointfuse::prelude::*;
use pointfuse::{Complex32, ComputePoint, Cpu, Error, Range};

#[test]
fn any_arity_and_types() {
    let (xs, ys) = (vec![1.0_f32, 2.0, 3.0], [4.0_f32, 5.0, 6.0]);
    let program = Cpu.create_program(|x: f32, y: f32| x * y + 1.0).unwrap();
    assert_eq!(program.map((&xs[..], &ys[..])).unwrap(), [5.0, 11.0, 19.0]);
    assert_eq!(program.map((&xs, 2.0)).unwrap(), [3.0, 5.0, 7.0]);
    assert_eq!(program.call((2.0, 3.0)), 7.0);

    let mixed = Cpu.create_program(|on: bool, n: u8, z: Complex32| (on, z * f32::from(n))).unwrap();
    let out = mixed.map((&[true, false], &[2_u8, 3], Complex32::I)).unwrap();
    assert_eq!(out, [(true, Complex32::new(0.0, 2.0)), (false, Complex32::new(0.0, 3.0))]);
}

#[test]
fn a_type_that_computes_points() {
    struct Scale(i64);
    impl ComputePoint<(i32,)> for Scale {
        type Output = i64;
        fn compute_point(&self, (n,): (i32,)) -> i64 {
            self.0 * i64::from(n)
        }
    }
    let out = Cpu.create_program(Scale(3)).unwrap().map(-5..1_000_000).unwrap();
    assert!(out.into_iter().eq((-5..1_000_000).map(|n| 3 * n)));
}

#[test]
fn ranges_make_a_grid() {
    let program = Cpu.create_program(|x: f64, y: f32| x + f64::from(y)).unwrap();
    let grid = (Range::linspace(0.0, 1.0, 2049), Range::linspace_f32(10.0, 30.0, 3).along(1));
    let expected = [10.0, 20.0, 30.0].into_iter().flat_map(|y| (0..2049).map(move |i| f64::from(i) / 2048.0 + y));
    assert!(program.map(grid).unwrap().into_iter().eq(expected));
    let widest = Range::linspace(-1e308, 1e308, 3);
    assert_eq!(Cpu.create_program(|x: f64| x).unwrap().map(widest).unwrap(), [-1e308, 0.0, 1e308]);
}

#[test]
fn bad_calls_leave_the_output() {
    let program = Cpu.create_program(|x: f32, y: f32| x + y).unwrap();
    let mut out = [7.0; 2];
    // Calls that were brief take a shorter way from then on.
    (0..5).for_each(|_| assert_eq!(program.map((&[1.0; 9], &[2.0; 9])).unwrap(), [3.0; 9]));
    let unequal = program.map_into((&[1.0, 2.0], &[1.0]), &mut out).unwrap_err();
    assert_eq!(unequal.to_string(), "the slices have different lengths: 2 and 1");
    assert!(matches!(program.map_into((&[1.0; 3], &[1.0; 3]), &mut out), Err(Error::Shape(_))));
    let mistyped = program.map_into((&[1.0; 2], Range::linspace(0.0, 1.0, 2)), &mut out).unwrap_err();
    assert_eq!(mistyped.to_string(), "argument 1 holds f64, but the closure takes f32");
    assert_eq!(out, [7.0; 2]);
}

#[test]
fn a_panic_reaches_the_caller_and_the_program_goes_on() {
    let program = Cpu.create_program(|n: i32| if n == 2_999_999 { panic!("too far") } else { n }).unwrap();
    let payload = catch_unwind(AssertUnwindSafe(|| program.map(0..3_000_000))).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&"too far"));
    assert_eq!(program.map(0..3).unwrap(), [0, 1, 2]);
}
