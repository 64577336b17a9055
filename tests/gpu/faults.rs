//! Points that raise a fault: by passing a cap on their loop steps, or by overflowing.

use pointfuse::prelude::*;
use pointfuse::{Call, DType, Error, Gpu, LoopSchedule, View};

use crate::{assert_same, on_cpu, program};

const CAP: u64 = 9;

pub fn every_schedule_raises(gpu: Gpu) {
    // A bound that is too large to trust makes a launch resumable.
    for (loops, bound) in [(LoopSchedule::Fixed, "50"), (LoopSchedule::Persistent, "50"), (LoopSchedule::Fixed, "2^50")]
    {
        let program =
            program(gpu.with_loops(loops), &format!("s = 0; for i in 0..{bound} while i < n {{ s = 2*n }}; s"));
        // One group, many groups, and many pieces. The step after the last is past the cap, and is never read.
        for count in [3, 1001, 700_001] {
            let mut steps: Vec<u8> = (0..count).map(|at| (at % 10) as u8).chain([99]).collect();
            let right: Vec<i64> = steps[..count].iter().map(|&n| 2 * i64::from(n)).collect();
            let capped: Vec<i64> = program.map(Call::from(&steps[..count]).step_cap(CAP)).unwrap();
            assert!(capped == right);

            let culprit = count / 2;
            steps[culprit] = 10;
            let call = Call::from(&steps[..count]).step_cap(CAP);
            let mut on_host = vec![-1_i64; count];
            let mut resident = gpu.upload(&on_host[..]).unwrap();
            assert!(matches!(program.map_into(call.clone(), &mut on_host), Err(Error::StepCap(CAP))));
            assert!(matches!(program.run_into(&call, &mut [resident.view_mut()]), Err(Error::StepCap(CAP))));
            for out in [on_host, resident.to_vec().unwrap()] {
                assert_eq!(out[culprit], -1);
                assert!(out.iter().zip(&right).all(|(&held, &right)| held == -1 || held == right));
            }
        }
    }
}

pub fn reductions_raise(gpu: Gpu) {
    for axis in ["", ", axis=0", ", axis=1"] {
        let text = format!("s = 0; for i in 0..n {{ s += 2 }}; sum(s{axis})");
        let program = program(gpu, &text);
        for (shape, results) in [([40, 40], 40), ([777, 777], 777)] {
            let mut steps: Vec<u8> = (0..shape[0] * shape[1]).map(|at| (at % 10) as u8).collect();
            let call = Call::from(View::new(&steps, &shape).unwrap()).step_cap(CAP);
            assert_same(&program.run(&call).unwrap(), &on_cpu(&text, call));

            steps[1234] = 10;
            let resident = gpu.upload(View::new(&steps, &shape).unwrap()).unwrap();
            let mut out = gpu.zeros(DType::I64, &[results][..usize::from(!axis.is_empty())]).unwrap();
            let outcome = program.run_into(&Call::from(&resident).step_cap(CAP), &mut [out.view_mut()]);
            assert!(matches!(outcome, Err(Error::StepCap(CAP))), "{outcome:?}");
            assert!(out.to_vec::<i64>().unwrap().iter().all(|&sum| sum == 0));
        }
    }
}

/// Large passes go by batches or by tiles, whose last threads compute stand-ins for points past the end.
pub fn large_passes_raise(gpu: Gpu) {
    let (rows, columns) = (9001, 260);
    let mut values: Vec<i64> = (0..rows * columns).map(|at| at as i64 % 1000).chain([1 << 40; 64]).collect();
    let (product, total) = ("a*b", "amax(a*b, axis=1)");
    for (text, strides) in [(product, [columns, 1]), (product, [1, rows]), (total, [columns, 1])] {
        let (program, strides) = (program(gpu, text), strides.map(|stride| stride as isize));
        // The first and the last element meet themselves in either layout.
        for last in [7, 1 << 40] {
            values[rows * columns - 1] = last;
            let plain = View::strided(&values, 0, &[rows, columns], &[columns as isize, 1]).unwrap();
            let call = Call::from((plain, View::strided(&values, 0, &[rows, columns], &strides).unwrap()));
            let mut out = gpu.zeros(DType::I64, &[rows, columns][..if text == total { 1 } else { 2 }]).unwrap();
            let outcome = program.run_into(&call, &mut [out.view_mut()]);
            if last == 7 {
                outcome.unwrap();
                assert_same(&[out.download().unwrap()], &on_cpu(text, call));
            } else {
                assert!(outcome.unwrap_err().to_string().contains("overflow"));
                assert_eq!(out.to_vec::<i64>().unwrap().last(), Some(&0));
            }
        }
    }
}
