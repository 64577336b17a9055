//! The types of the crate `half` as elements. Its own conversions are the oracle.

use half::{bf16, f16};
use pointfuse::math::half::{nearest, value_of};
use pointfuse::prelude::*;
use pointfuse::{Call, Cpu, DType, Params};

use crate::{numbers, programs};

#[test]
fn functions_take_slices_and_points() {
    let xs = Vec::from_iter(numbers(1000).into_iter().map(f16::from_f64));
    let exact = Vec::from_iter(xs.iter().map(|x| x.to_f32() * 3.0 / 7.0));
    for program in programs("input x, a; x * a / 7") {
        let call = Call::new().arg(&xs).arg(bf16::from_f32(3.0));
        let own = program.run(&call).unwrap();
        assert!(own[0].as_slice::<f16>().unwrap().iter().copied().eq(exact.iter().copied().map(f16::from_f32)));
        let other: Vec<bf16> = program.map(call).unwrap();
        assert!(other.into_iter().eq(exact.iter().copied().map(bf16::from_f32)));
        let point = program.point::<(f16, bf16), bf16>().unwrap();
        assert_eq!(point.call((xs[5], bf16::from_f32(3.0))), bf16::from_f32(exact[5]));
    }
}

#[test]
fn closures_take_slices_and_numbers() {
    let xs = [0.1, 2.0, -300.0].map(f16::from_f32);
    let program = Cpu.create_program(|x: f16, a: bf16| bf16::from_f32(x.to_f32()) * a).unwrap();
    assert_eq!(program.map((&xs, bf16::from_f32(-0.5))).unwrap(), [-0.05, -1.0, 150.0].map(bf16::from_f32));
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarray_views() {
    let matrix = ndarray::arr2(&[[1.0, 2.0], [3.0, 4.0]]).mapv(bf16::from_f32);
    let sums: Vec<bf16> = programs("sum(x, axis=1)")[0].map(Call::new().arg(matrix.t())).unwrap();
    assert_eq!(sums, [4.0, 6.0].map(bf16::from_f32));
}

#[test]
fn the_host_converts_as_kernels_do() {
    for x in (0..u32::MAX).step_by(4096 * 3).map(f32::from_bits).filter(|x| !x.is_nan()) {
        let (own, brain) = (f16::from_f32(x), bf16::from_f32(x));
        assert_eq!([nearest(x.into(), DType::F16), nearest(x.into(), DType::BF16)], [own.to_bits(), brain.to_bits()]);
        assert_eq!(value_of(own.to_bits(), DType::F16), own.to_f32());
        assert_eq!(value_of(brain.to_bits(), DType::BF16), brain.to_f32());
    }
}

#[test]
fn a_half_is_no_precision_for_a_fractal() {
    let params = Params::new([4, 4], 2.0).with_precision(DType::F16);
    let refusal = programs("z*z")[0].render(&params).unwrap_err().to_string();
    assert!(refusal.contains("f32 or f64, not f16"), "{refusal}");
}
