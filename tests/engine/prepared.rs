//! What a program keeps from one call to the next must never change a result.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use pointfuse::backend::{Device, DeviceKernel, Launch, PassLayout};
use pointfuse::ir::Kernel;
use pointfuse::prelude::*;
use pointfuse::{
    Arg, Array, Call, Cpu, DType, Error, Evaluator, Function, OutRef, Prepared, Range, Scalar, Tier, View, ViewMut,
};
use rand::prelude::*;

use crate::{numbers, programs};

/// A random argument among few enough kinds that calls often repeat, and often differ in one thing only.
fn argument<'a>(rng: &mut SmallRng, floats: &'a [f64], bytes: &'a [u8], length: usize) -> Arg<'a> {
    let first = rng.random_range(0..4);
    match rng.random_range(0..9) {
        0 => [Scalar::Float(1.0), Scalar::Int(1), Scalar::Int(-300), Scalar::Bool(true)][first].into(),
        1 => View::strided(floats, first, &[], &[]).unwrap().into(),
        2 => View::strided(floats, first, &[length], &[2]).unwrap().into(),
        3 => View::strided(floats, first, &[2, 1], &[1, 1]).unwrap().into(),
        4 => View::strided(bytes, first, &[length], &[1]).unwrap().into(),
        5 => Range::linspace(first as f64, 9.0, length).into(),
        6 => (first as i32..(first + length) as i32).into(),
        _ => View::strided(floats, first, &[length], &[1]).unwrap().into(),
    }
}

#[test]
fn a_program_that_has_run_gives_what_a_new_one_does() {
    let (floats, mut rng) = (numbers(1300), SmallRng::seed_from_u64(1));
    let bytes: Vec<u8> = floats.iter().map(|x| (x * 100.0) as u8).collect();
    let described =
        |arrays: Vec<Array>| arrays.iter().map(|a| (a.dtype(), a.shape().to_vec(), a.bytes().to_vec())).collect();
    for text in
        ["a + ~where(b > 0, 5, 6)", "(max(a, b), a*b + 1)", "a - sum(a*b)", "(mean(a), amax(b))", "a*uniform() + b"]
    {
        let function: Function = text.parse().unwrap();
        let kept = Cpu.create_program(&function).unwrap();
        for _ in 0..400 {
            let length = *[1, 5, 600].choose(&mut rng).unwrap();
            let [a, b] = [(); 2].map(|()| argument(&mut rng, &floats, &bytes, length));
            let call = Call::from((a, b)).seed(rng.random_range(0..3)).contract(rng.random_ratio(1, 8));
            let expected: Vec<_> = described(Tier::Interpreter.create_program(&function).unwrap().run(&call).unwrap());
            // Enough runs for the code to be compiled in the end.
            for _ in 0..4 {
                assert!(described(kept.run(&call).unwrap()) == expected, "{text} on {call:?}");
            }
        }
    }
}

#[test]
fn outputs_of_one_layout_may_overlap_the_inputs_in_any_way() {
    for program in programs("2*x + 1") {
        for _ in 0..2 {
            for shift in [200, 0, 1, 0, 200, 99] {
                let mut memory = numbers(300);
                let (old, first) = (memory.clone(), memory.as_mut_ptr());
                // SAFETY: both lie within the vector, which nothing else uses during the run.
                let (x, out) = unsafe {
                    let x = View::from_raw(first.cast(), DType::F64, &[100], &[8]);
                    (x.unwrap(), ViewMut::from_raw(first.add(shift).cast(), DType::F64, &[100], &[8]).unwrap())
                };
                program.run_into(&x.into(), &mut [out]).unwrap();
                assert!((0..100).all(|at| memory[shift + at] == 2.0 * old[at] + 1.0), "shifted by {shift}");
            }
        }
    }
}

#[test]
fn a_prepared_call_runs_on_other_values_and_no_other_layout() {
    let (program, data) = (&programs("sum(a*b)")[0], numbers(12));
    let prepared = Prepared::new(program, &(&data[..4], 1.0).into(), &[]).unwrap();
    let total = prepared.run(&(&data[4..8], 2.0).into()).unwrap();
    assert_eq!(total[0].as_slice::<f64>().unwrap(), [2.0 * ((data[4] + data[5]) + (data[6] + data[7]))]);
    let strided = View::strided(&data, 0, &[4], &[2]).unwrap();
    let others: [Call; 4] = [
        (&data[..5], 1.0).into(),
        (strided, 1.0).into(),
        (&data[..4], 1).into(),
        Call::from((&data[..4], 1.0)).step_cap(1),
    ];
    for call in others {
        assert!(matches!(prepared.run(&call), Err(Error::Argument(_))));
    }
}

#[test]
fn a_stacked_view_takes_several_outputs() {
    for program in programs("(x, x + 1, x + 2, x + 3, x + 4)") {
        let (mut matrix, mut last) = ([0.0; 8], [0.0; 2]);
        // The entries of the matrix are its fastest axes.
        let mut entries = ViewMut::strided(&mut matrix, 0, &[2, 2, 2], &[2, 1, 4]).unwrap();
        let (mut vector, call) = (ViewMut::from(last.as_mut_slice()), Call::from(&[10.0, 20.0]));
        let job = program.prepare(&call, &[]).unwrap();
        assert!(matches!(job.write(&mut [OutRef::from(&mut entries).stacked(2)]), Err(Error::Argument(_))));
        job.write(&mut [OutRef::from(&mut entries).stacked(2), (&mut vector).into()]).unwrap();
        assert_eq!((matrix, last), ([10.0, 11.0, 12.0, 13.0, 20.0, 21.0, 22.0, 23.0], [14.0, 24.0]));
    }
}

/// A device that computes nothing, and counts the kernels that it loads and the passes that it plans.
#[derive(Clone, Default)]
struct Counting {
    loads: Arc<AtomicUsize>,
    plans: Arc<AtomicUsize>,
}

impl Device for Counting {
    fn load(&self, _: &Arc<Kernel>) -> pointfuse::Result<Arc<dyn DeviceKernel>> {
        self.loads.fetch_add(1, Relaxed);
        Ok(Arc::new(self.clone()))
    }
}

impl DeviceKernel for Counting {
    fn plan(self: Arc<Self>, _: &Arc<PassLayout>) -> pointfuse::Result<Launch> {
        self.plans.fetch_add(1, Relaxed);
        Ok(Box::new(|_| Ok(())))
    }
}

#[test]
fn the_stages_of_an_unrolled_loop_share_their_kernels() {
    let (function, device) = (("x = x - mean(x)\n".repeat(300) + "x").parse().unwrap(), Counting::default());
    Evaluator::new(&function, device.clone()).run(&(&numbers(100)).into()).unwrap();
    assert!(device.plans.load(Relaxed) >= 300 && device.loads.load(Relaxed) < 30);
}

#[test]
fn a_small_function_plans_each_of_many_lengths_once() {
    let (data, device) = (numbers(300), Counting::default());
    let program = Evaluator::new(&"x + 1".parse().unwrap(), device.clone());
    for length in (1..=300).chain(1..=300) {
        program.run(&data[..length].into()).unwrap();
    }
    Prepared::new(&program, &data[..7].into(), &[]).unwrap().run(&data[..7].into()).unwrap();
    assert_eq!(device.plans.load(Relaxed), 300);
}
