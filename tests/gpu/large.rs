//! Jobs that take many launches, or the schedules that only large ones get.

use pointfuse::prelude::*;
use pointfuse::{Arg, Call, DType, DeviceArray, Error, Gpu, LoopSchedule, Monitor, Range, View};

use crate::{assert_same, downloaded, numbers, on_cpu, program};

pub fn host_arrays_are_streamed(gpu: Gpu) {
    let (rows, columns) = (1100, 2048);
    let (values, row) = (numbers(rows * columns), numbers(columns));
    let plain = View::new(&values, &[rows, columns]).unwrap();
    let transposed = View::strided(&values, 0, &[rows, columns], &[1, rows as isize]).unwrap();
    let text = "input a, b, r; (f32(sin(1e7*a) * r), u8(255*b), a < b)";
    let (call, monitor) = (Call::from((plain.clone(), transposed, &row)), Monitor::new());
    assert_same(&program(gpu, text).run(&call.clone().monitor(&monitor)).unwrap(), &on_cpu(text, call));
    assert_eq!(monitor.progress(), (values.len() as u64, values.len() as u64));

    for count in [values.len(), values.len() - 3] {
        let mut narrow: Vec<f32> = values[..count].iter().map(|&x| x as f32).collect();
        let expected: Vec<f32> = narrow.iter().map(|x| x + 1.0).collect();
        program(gpu, "x + 1").run_into(&Arg::output(0).into(), &mut [narrow.as_mut_slice().into()]).unwrap();
        assert!(narrow == expected, "in place, over {count} elements");
    }

    let text = "(sum(x), sum(x, axis=0), amax(x, axis=1))";
    assert_same(&program(gpu, text).run(&plain.clone().into()).unwrap(), &on_cpu(text, plain));
}

/// A kernel's second large pass computes several points in each thread, in a way that depends on the length.
pub fn repeated_jobs_keep_their_bits(gpu: Gpu) {
    let text = "input a, b; (sin(a * 1e7) + b, 2*a + 0.1, f32(a) > 0.5, u16(b) << 7, c64(complex(a, b)))";
    let (mut wide, program) = (numbers(9 << 18), program(gpu, text));
    wide[..4].copy_from_slice(&[-0.05, 5e-324, 1e300, -1e300]);
    let narrow: Vec<u8> = wide.iter().map(|x| (256.0 * x) as u8).collect();
    for count in [wide.len(), wide.len(), wide.len() - 2, wide.len() - 1] {
        let call = Call::from((&wide[..count], &narrow[..count]));
        assert_same(&program.run(&call).unwrap(), &on_cpu(text, call));
    }
}

/// On CUDA, the points of a batch share their test for operands that are too extreme for the usual steps.
#[cfg(feature = "cuda_backend")]
#[test]
fn batches_of_quotients_and_roots_are_rounded_correctly() {
    let Some(cuda) = crate::require::available("cuda", pointfuse::Cuda::new()) else { return };
    // Each pair fills a batch, so that no other operand sends it the slow way. Every sign and exponent meets every other.
    let pair = |(at, x): (usize, f64)| {
        let (at, fractions) = (at as u32, x.to_bits() >> 6);
        let fraction = |bits: u64, kind: u32| [0, 1, 0x7f_ffff, bits as u32 & 0x7f_ffff][kind as usize % 4];
        let a = f32::from_bits(at << 23 | fraction(fractions, at >> 18));
        [(a, f32::from_bits(at >> 9 << 23 | fraction(fractions >> 23, at >> 20))); 4]
    };
    let (a, b): (Vec<f32>, Vec<f32>) = numbers(1 << 22).into_iter().enumerate().flat_map(pair).unzip();
    let bits = |x: f32| if x.is_nan() { u32::MAX } else { x.to_bits() };
    let operations: [fn(f32, f32) -> f32; 2] = [|a, b| a / b, |a, _| a.sqrt()];
    for (formula, expected) in std::iter::zip(["a / b", "sqrt(a)"], operations) {
        // The second result makes the kernel too heavy for a batch of more than four.
        let program = program(*cuda, &format!("input a, b; ({formula}, exp(b))"));
        for _ in 0..2 {
            let results = program.run(&(&a, &b).into()).unwrap();
            let actual: &[f32] = bytemuck::cast_slice(results[0].bytes());
            let wrong = (0..a.len()).find(|&at| bits(actual[at]) != bits(expected(a[at], b[at])));
            assert_eq!(wrong.map(|at| (a[at], b[at], actual[at])), None, "{formula}");
        }
    }
}

/// In a large reduction, each thread folds batches of points, in a way that depends on the shape and the type.
pub fn large_reductions_keep_their_bits(gpu: Gpu) {
    let wide = numbers(9 << 18);
    let narrow: Vec<f32> = wide.iter().map(|&x| x as f32).collect();
    let programs =
        ["sum(x)", "sum(x, axis=0)", "(sum(x, axis=1), any(x < 0.001, axis=1))"].map(|text| (program(gpu, text), text));
    for [rows, columns] in [[1148, 2052], [1151, 2049], [786_431, 3], [98_303, 24]] {
        let (shape, count) = ([rows, columns], rows * columns);
        let view = if rows % 3 == 2 { View::new(&wide[..count], &shape) } else { View::new(&narrow[..count], &shape) };
        let view = view.unwrap();
        let resident = gpu.upload(view.clone()).unwrap();
        for (program, text) in &programs {
            let expected = on_cpu(text, view.clone());
            assert_same(&program.run(&view.clone().into()).unwrap(), &expected);
            let results = gpu.run_resident(&program.prepare(&(&resident).into(), &[]).unwrap()).unwrap();
            assert_same(&downloaded(&results), &expected);
        }
    }
    for [rows, columns] in [[1152, 2048], [1149, 2051]] {
        let transposed = View::strided(&wide, 0, &[rows, columns], &[1, rows as isize]).unwrap();
        assert_same(&programs[0].0.run(&transposed.clone().into()).unwrap(), &on_cpu("sum(x)", transposed));
    }
    let (text, call) = ("sum(sin(x))", Call::new().arg(Range::linspace(0.0, 9.0, wide.len() + 2)));
    let (program, expected) = (program(gpu, text), on_cpu(text, call.clone()));
    (0..2).for_each(|_| assert_same(&program.run(&call).unwrap(), &expected));
}

/// A large pass with a transposed operand goes by tiles, whose edges need not be the array's.
pub fn transposed_operands_are_tiled(gpu: Gpu) {
    let values: Vec<f32> = numbers(9 << 18).into_iter().map(|x| x as f32).collect();
    let program = program(gpu, "a - b");
    for shape in [&[9001, 260][..], &[9002, 259], &[190, 111, 108]] {
        let plain = View::new(&values[..shape.iter().product()], shape).unwrap();
        let strides: Vec<isize> =
            (0..shape.len()).map(|axis| shape[..axis].iter().product::<usize>() as isize).collect();
        let call = Call::from((plain, View::strided(&values, 0, shape, &strides).unwrap()));
        let expected = on_cpu("a - b", call.clone());
        assert_same(&program.run(&call).unwrap(), &expected);
        assert_same(&downloaded(&gpu.run_resident(&program.prepare(&call, &[]).unwrap()).unwrap()), &expected);
    }
}

pub fn both_loop_schedules_agree(gpu: Gpu) {
    let escape = "input x, y, limit; c = c64(complex(x, y)); z = c
        for n in 0..limit while abs2(z) <= 4 { z = z*z + c }
        (n, real(z))";
    let nested = "input x, y, limit; s = y
        for i in 0..i32(9*abs(x)) while s < limit { for j in i..4 { s = s + j }; s = s + exp(x) }
        s + i";
    let grid =
        |limit: i32| Call::from((Range::linspace(-2.0, 0.6, 1021), Range::linspace(-1.2, 1.2, 601).along(1), limit));
    for (text, limits) in [(escape, &[0, 7, 16, 100][..]), (nested, &[12])] {
        let programs =
            [LoopSchedule::Fixed, LoopSchedule::Persistent].map(|loops| program(gpu.with_loops(loops), text));
        for &limit in limits {
            let expected = on_cpu(text, grid(limit));
            programs.iter().for_each(|program| assert_same(&program.run(&grid(limit)).unwrap(), &expected));
        }
    }
}

pub fn indices_pass_32_bits(gpu: Gpu) {
    let far = (1_i64 << 32) - 2..(1 << 32) + 3;
    let doubled: Vec<i64> = program(gpu, "2*i").map(far.clone()).unwrap();
    assert_eq!(doubled, far.map(|i| 2 * i).collect::<Vec<_>>());
    // A device that is the host's processor would take a minute over the rest.
    if gpu.memory() < 12 << 30 || pointfuse::devices().iter().any(|info| info.name == gpu.name() && !info.is_gpu) {
        return;
    }
    let count = (1_i64 << 32) + 1000;
    let residues = gpu.run_resident(&program(gpu, "u8(i % 251)").prepare(&(0..count).into(), &[]).unwrap()).unwrap();
    let check = program(gpu, "input i, r; (sum(r), sum(r != i % 251))").run(&(0..count, &residues[0]).into()).unwrap();
    let (cycles, rest) = (count / 251, count % 251);
    assert_eq!(check[0].bytes(), (cycles * (250 * 251 / 2) + rest * (rest - 1) / 2).to_ne_bytes());
    assert_eq!(check[1].bytes(), [0; 8]);
    let indices = [7, (1 << 31) + 1, (1 << 32) + 3, -1_i64];
    let found: Vec<u8> = program(gpu, "input t, i; t[i]").map((residues[0].view(), &indices)).unwrap();
    assert_eq!(found, indices.map(|index| (index.rem_euclid(count) % 251) as u8));
}

pub fn a_thousand_inputs(gpu: Gpu) {
    let names: Vec<String> = (0..1000).map(|input| format!("x{input:03}")).collect();
    let (text, values) = (names.join(" - "), numbers(1000 * 1500));
    let columns = || values.chunks(1500);
    let call = columns().fold(Call::new(), Call::arg);
    let (expected, program) = (on_cpu(&text, call.clone()), program(gpu, &text));
    assert_same(&program.run(&call).unwrap(), &expected);

    let resident: Vec<DeviceArray> = columns().map(|column| gpu.upload(column).unwrap()).collect();
    let mut out = gpu.zeros(DType::F64, &[1500]).unwrap();
    program.run_into(&resident.iter().fold(Call::new(), Call::arg), &mut [out.view_mut()]).unwrap();
    assert_same(&[out.download().unwrap()], &expected);
}

pub fn long_jobs_are_cancelled(gpu: Gpu) {
    let (endless, monitor) = (program(gpu, "s = x; for i in 0..1000 { s = s*s - 1 }; sum(s)"), Monitor::new());
    let call = Call::new().arg(Range::linspace(0.0, 1.0, 1 << 50)).monitor(&monitor);
    std::thread::scope(|scope| {
        let run = scope.spawn(|| endless.run(&call));
        while monitor.progress().0 == 0 && !run.is_finished() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        monitor.cancel();
        assert!(matches!(run.join().unwrap(), Err(Error::Cancelled)));
    });
}

pub fn one_long_loop_is_cancelled(gpu: Gpu) {
    let nested = "input x, n; s = x; for i in 0..99 { for j in 0..n { s = s*s - 1 } }; s";
    let summed = "input x, n; s = x; for i in 0..n { s = s*s - 1 }; sum(s)";
    let x = Range::linspace(0.0, 1.0, 1000);
    let persistent = gpu.with_loops(LoopSchedule::Persistent);
    for (gpu, text, shape) in [(gpu, nested, &[1000][..]), (persistent, nested, &[1000]), (gpu, summed, &[])] {
        let (program, monitor) = (program(gpu, text), Monitor::new());
        let steps = [30, 1_i64 << 50].map(|n| vec![n; 1000]);
        let call = |steps| Call::from((x, steps)).monitor(&monitor);
        let mut out = gpu.zeros(DType::F64, shape).unwrap();
        program.run_into(&call(&steps[0]), &mut [out.view_mut()]).unwrap();
        std::thread::scope(|scope| {
            let run = scope.spawn(|| program.run_into(&call(&steps[1]), &mut [out.view_mut()]));
            std::thread::sleep(std::time::Duration::from_millis(300));
            monitor.cancel();
            assert!(matches!(run.join().unwrap(), Err(Error::Cancelled)));
        });
        assert_same(&[out.download().unwrap()], &on_cpu(text, (x, 30)));
    }
}

/// Some points take millions of steps, and so many launches, while others end at once. Each is updated only once.
pub fn long_loops_are_resumed(gpu: Gpu) {
    let text = "s = n; for i in 0..n { s = (s >> 1) + i }; s";
    let steps: Vec<i64> = (0..700).map(|at| if at % 97 == 5 { 9_000_000 + at } else { at % 3 }).collect();
    let mut resident = gpu.upload(&steps[..]).unwrap();
    assert_same(&program(gpu, text).run(&(&resident).into()).unwrap(), &on_cpu(text, &steps));
    program(gpu, text).run_into(&Arg::output(0).into(), &mut [resident.view_mut()]).unwrap();
    assert_same(&[resident.download().unwrap()], &on_cpu(text, &steps));
}
