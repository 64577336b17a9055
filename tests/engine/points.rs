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
