//! Loops, against the same loops in Rust.

use pointfuse::{Call, Complex32, Error};

use crate::LENGTHS;
use crate::column::assert_holds;
use crate::subject::Subject;

pub fn escape_counts(subject: &Subject) {
    let program = subject.program("z = 0; for n in 0..limit while abs2(z) <= 4 { z = z*z + c }; (n, z)");
    for (length, limit) in LENGTHS.into_iter().zip([0, 1000, 60]) {
        let point = |at: usize| Complex32::new((at % 311) as f32 / 100.0 - 2.1, (at % 13) as f32 / 10.0);
        let mut c: Vec<Complex32> = (0..length).map(|at| point(at * 19)).collect();
        c[length / 2].im = f32::NAN;
        let escape = |&c: &Complex32| {
            let (mut n, mut z) = (0i64, Complex32::default());
            while n < limit && z.norm_sqr() <= 4.0 {
                (n, z) = (n + 1, z * z + c);
            }
            (n, z)
        };
        let (counts, last): (Vec<_>, Vec<_>) = c.iter().map(escape).unzip();
        let outputs = program.run(&Call::new().bind("c", &c).bind("limit", limit)).unwrap();
        assert_holds(&outputs[0], &[length], &counts);
        assert_holds(&outputs[1], &[length], &last);
    }
}

pub fn bounds_and_nesting(subject: &Subject) {
    let program = subject.program(
        "input lo, hi, start
        fn collatz(k) { for steps in 0..1000 while k > 1 { k = where(k & 1, 3*k + 1, k // 2) }; steps }
        total = 0; a, b = 0.5, 1.5; odd = false
        for i in lo..hi { total += collatz(start + i); a, b = b, a; odd = not odd }
        for far in 2^40 - 2..2^40 + hi { }
        (i, total, a, odd, far)",
    );
    let collatz = |k: i64| {
        let next = |&k: &i64| Some(if k % 2 == 1 { 3 * k + 1 } else { k / 2 });
        std::iter::successors(Some(k), next).take_while(|&k| k > 1).count() as i64
    };
    for length in LENGTHS {
        let lo: Vec<i8> = (0..length).map(|at| (at % 5) as i8 - 3).collect();
        let hi: Vec<i64> = (0..length).map(|at| if at % 11 == 10 { i64::MIN } else { (at % 7) as i64 - 3 }).collect();
        let start: Vec<u16> = (0..length).map(|at| (at % 30) as u16).collect();
        let outputs = program.run(&(&lo, &hi, &start).into()).unwrap();
        let steps = |at: usize| i64::from(lo[at])..hi[at];
        let each = |value: &dyn Fn(usize) -> i64| (0..length).map(value).collect::<Vec<_>>();
        let odd: Vec<bool> = (0..length).map(|at| steps(at).count() % 2 == 1).collect();
        assert_holds(&outputs[0], &[length], &each(&|at| hi[at].max(lo[at].into())));
        assert_holds(&outputs[1], &[length], &each(&|at| steps(at).map(|i| collatz(i64::from(start[at]) + i)).sum()));
        assert_holds(&outputs[2], &[length], &odd.iter().map(|&odd| if odd { 1.5 } else { 0.5 }).collect::<Vec<_>>());
        assert_holds(&outputs[3], &[length], &odd);
        assert_holds(&outputs[4], &[length], &each(&|at| (1 << 40) + hi[at].max(-2)));
    }
}

pub fn step_cap(subject: &Subject) {
    // An element takes 2 outer steps and 2n inner ones.
    let program = subject.program("s = 0; for i in 0..2 { for j in 0..n { s += 1 } }; s");
    for length in LENGTHS {
        let mut n = vec![1i64; length];
        n[length - 1] = 4;
        let expected: Vec<i64> = n.iter().map(|n| 2 * n).collect();
        assert_holds(&program.run(&Call::new().arg(&n).step_cap(10)).unwrap()[0], &[length], &expected);
        assert!(matches!(program.run(&Call::new().arg(&n).step_cap(9)), Err(Error::StepCap(9))));
        n[length / 2] = i64::MAX;
        let mut out = vec![-1i64; length];
        let capped = program.run_into(&Call::new().arg(&n).step_cap(1000), &mut [out.as_mut_slice().into()]);
        assert!(matches!(capped, Err(Error::StepCap(1000))));
    }
}
