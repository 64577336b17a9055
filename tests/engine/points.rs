use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use pointfuse::{Complex64, math};

use crate::programs;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: as the caller promises.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as the caller promises.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static COUNTING: Counting = Counting;

#[test]
fn a_call_does_not_allocate_even_in_a_rare_case() {
    for program in programs("input unused, x, n; sin(x) + n") {
        let mut point = program.point::<(bool, f64, i8), f64>().unwrap();
        let before = ALLOCATIONS.get();
        for x in [0.5, 1e22, -3.0] {
            assert_eq!(point.call((true, x, -2)), math::sin(x) - 2.0);
        }
        assert_eq!(ALLOCATIONS.get(), before);
    }
}

#[test]
fn slices_of_inputs_and_outputs() {
    for program in programs("(a * b, a - b, 2)") {
        let mut point = program.slice_point::<Complex64, Complex64>().unwrap();
        let (a, b, mut results) = (Complex64::new(1.0, 2.0), Complex64::new(3.0, -1.0), [Complex64::ZERO; 3]);
        point.call_slice(&[a, b], &mut results).unwrap();
        assert_eq!(results, [a * b, a - b, 2.0.into()]);
        assert!(point.call_slice(&[a], &mut results).is_err());
        assert!(program.point::<(f64, f64), f64>().is_err());
    }
    assert!(programs("sum(x)")[0].point::<(f64,), f64>().is_err());
}

#[test]
fn a_point_guesses_no_order() {
    for program in programs("y - x") {
        assert!(program.point::<(f64, f64), f64>().is_err_and(|error| error.to_string().contains("ambiguous")));
        assert!(program.slice_point::<f64, f64>().is_err_and(|error| error.to_string().contains("ambiguous")));
    }
}

#[test]
fn a_point_that_overflows_is_an_error() {
    for program in programs("a*a") {
        assert!(program.point::<(i64,), i64>().is_err_and(|error| error.to_string().contains("try_point")));
        assert_eq!(program.point::<(i32,), i64>().unwrap().call((-2_000_000_000,)), 4_000_000_000_000_000_000);
        let mut point = program.try_point::<(i64,), i64>().unwrap();
        assert!(matches!(point.call((4_000_000_000,)), Err(pointfuse::Error::Overflow(_))));
        assert_eq!(point.call((3_000_000_000,)).unwrap(), 9_000_000_000_000_000_000);
        let mut results = [7_i64];
        assert!(program.slice_point::<i64, i64>().unwrap().call_slice(&[i64::MIN], &mut results).is_err());
        assert_eq!(results, [7]);
    }
}
