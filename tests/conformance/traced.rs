//! One generic Rust function, natively and traced.

use pointfuse::{Complex32, Complex64, Element, Function, Number, RealNumber};

use crate::column::assert_holds;
use crate::subject::Subject;

fn orbit<T: Number>(z: T) -> T {
    let third = T::constant(1.0).quotient(T::constant(3.0)).exp();
    (z.powi(3) * third - z.conj()).quotient(z.powi(-2) + z.abs()).sqrt() + -z.tanh()
}

fn payoff<T: RealNumber>(x: T) -> T {
    x.if_less(T::constant(0.1), orbit(x).max(x), x.erfc().fma(x, x.log1p() / T::constant(0.7)))
}

fn check<T: Element>(subject: &Subject, function: &Function, point: impl Fn(f32) -> T, native: fn(T) -> T) {
    let inputs: Vec<T> = (0..100).map(|at| point(at as f32 / 16.0 - 3.0)).collect();
    let expected: Vec<T> = inputs.iter().map(|&input| native(input)).collect();
    assert_holds(&subject.compile(function).run(&(&inputs).into()).unwrap()[0], &[100], &expected);
}

pub fn same_bits_as_native(subject: &Subject) {
    let real = Function::trace(["x"], |[x]| payoff(x)).unwrap();
    let complex = Function::trace(["z"], |[z]| orbit(z)).unwrap();
    check(subject, &real, |x| x, payoff);
    check(subject, &complex, |x| Complex64::new(x.into(), 1.0 - f64::from(x * x)), orbit);
    if !subject.compiles_slowly {
        check(subject, &real, f64::from, payoff);
        check(subject, &complex, |x| Complex32::new(x, 1.0 - x * x), orbit);
    }
}
