//! Passes that share their rows, as those of softmax do, run as one kernel.

use pointfuse::prelude::*;
use pointfuse::{Arg, Call, Error, Gpu, Monitor, View};

use crate::{assert_same, downloaded, numbers, on_cpu, program};

const SOFTMAX: &str = "e = exp(x - amax(x, axis=1, keepdims=true)); e / sum(e, axis=1, keepdims=true)";

/// Numbers of many sizes and both signs, so that a sum in another order would have other bits.
fn singles(count: usize) -> Vec<f32> {
    numbers(count).iter().enumerate().map(|(at, x)| ((x - 0.5) * f64::from(1 << (at % 6))) as f32).collect()
}

/// Enough rows of this length for a chain to be looked for, and no multiple of the rows in a group.
fn rows_of(length: usize) -> usize {
    (150_000 / length + 2) | 1
}

/// Whether some pass of a call runs in the kernel of the one before it.
fn is_fused(gpu: Gpu, text: &str, call: &Call) -> bool {
    let prepared = pointfuse::Prepared::new(&program(gpu, text), call, &[]).unwrap();
    prepared.explain().unwrap().iter().any(|pass| pass.is_chained)
}

pub fn rows_of_any_length(gpu: Gpu) {
    let program = program(gpu, SOFTMAX);
    for length in [2, 3, 17, 24, 100, 1001, 4096, 5000, 6150, 16_384, 32_768, 300_000] {
        let (shape, values) = ([rows_of(length), length], singles(rows_of(length) * length));
        let x = View::new(&values, &shape).unwrap();
        let (call, monitor) = (Call::from(x.clone()), Monitor::new());
        let expected = on_cpu(SOFTMAX, call.clone());
        // The shortest rows are written out instead, and what is too long depends on the device.
        assert!(is_fused(gpu, SOFTMAX, &call) || !(17..=16_384).contains(&length), "rows of {length}");
        assert_same(&program.run(&call.monitor(&monitor)).unwrap(), &expected);
        assert_eq!(monitor.progress().0, monitor.progress().1);

        let mut resident = gpu.upload(x).unwrap();
        program.run_into(&Arg::output(0).into(), &mut [resident.view_mut()]).unwrap();
        assert_same(&downloaded(&[resident]), &expected);
    }
}

pub fn rows_with_every_kind_of_work(gpu: Gpu) {
    let formulas = [
        "m = mean(x, axis=1, keepdims=true); s = sqrt(mean((x - m)^2, axis=1, keepdims=true)); ((x - m)/s * w + c, m, s)",
        "z = complex(1 + x/999, w/999); z / prod(z, axis=1, keepdims=true) + any(x > 15 + c, axis=1, keepdims=true)",
        "k = i32(x*c); f64(k - amin(k, axis=1, keepdims=true)) / sum(k*k + (w > 0), axis=1, keepdims=true)",
        "y = w[i32(abs(x))]; y - sum(y * c, axis=1, keepdims=true) * c[i32(abs(x)), 0]",
        "(argmax(round(x * w + c), axis=1), argmin(f64(x) * w, axis=1), count_nonzero(x > c, axis=1))",
    ];
    for (formula, length) in formulas.into_iter().flat_map(|formula| [(formula, 44), (formula, 777)]) {
        let (text, rows) = (format!("input x, w, c; {formula}"), rows_of(length));
        let values = singles(rows * (length + 1) + 1);
        // Rows that have gaps and are not aligned, a row, and a column.
        let x = View::strided(&values, 1, &[rows, length], &[length as isize + 1, 1]).unwrap();
        let call = Call::from((x, &values[..length], View::new(&values[..rows], &[rows, 1]).unwrap()));
        assert!(is_fused(gpu, &text, &call), "{text}");
        assert_same(&program(gpu, &text).run(&call).unwrap(), &on_cpu(&text, call));
    }
}

/// A fault in one thread spoils the reduction that the others go on with.
pub fn rows_raise(gpu: Gpu) {
    let text = "p = checked_index(i, 5); p + checked_index(sum(p, axis=1, keepdims=true) - 1001, 1)";
    let (program, shape) = (program(gpu, text), [301, 1001]);
    let mut indices = vec![1_i32; shape[0] * shape[1]];
    indices[7 * shape[1] + 500] = 9;
    let resident = gpu.upload(View::new(&indices, &shape).unwrap()).unwrap();
    let mut out = gpu.upload(View::new(&vec![-1_i64; indices.len()], &shape).unwrap()).unwrap();
    assert!(is_fused(gpu, text, &(&resident).into()));
    let outcome = program.run_into(&(&resident).into(), &mut [out.view_mut()]);
    assert!(matches!(&outcome, Err(Error::Index(error)) if error.message().starts_with("index 9 ")), "{outcome:?}");
    for (row, held) in out.to_vec::<i64>().unwrap().chunks(shape[1]).enumerate() {
        assert!(held.iter().all(|&value| value == -1 || value == 1 && row != 7));
    }
}

/// Counting takes a pass for every two bits of the first rank, and the passes over long rows share their kernels.
pub fn a_neighbouring_rank_takes_one_pass(gpu: Gpu) {
    let bytes: Vec<u8> = numbers(1501 * 400).iter().map(|x| (256.0 * x * x) as u8).collect();
    let call = Call::from(View::new(&bytes, &[1501, 400]).unwrap());
    for text in ["median(x, axis=1)", "quantile(x, 0.3, axis=1)"] {
        let passes = pointfuse::Prepared::new(&program(gpu, text), &call, &[]).unwrap().explain().unwrap();
        let most_results = passes.iter().map(|pass| pass.kernel.outputs().len()).max();
        assert_eq!(most_results, Some(3), "{text} counts below three candidates for one rank only");
        assert!(passes.len() <= 10 && is_fused(gpu, text, &call), "{text} takes {} passes", passes.len());
    }
    let text = "quantile(x, 0.3, axis=1)";
    assert_same(&program(gpu, text).run(&call).unwrap(), &on_cpu(text, call));
}
