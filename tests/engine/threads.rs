use pointfuse::prelude::*;
use pointfuse::{Call, Cpu, Error, Monitor};
use rayon::ThreadPoolBuilder;

use crate::{numbers, programs};

#[test]
fn the_thread_count_changes_no_bit() {
    let data = numbers(700_001);
    for program in programs("x - mean(sin(x))") {
        let results = [1, 2, 7].map(|threads| {
            let pool = ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            Program::<_, f64>::map(&program, Call::from(&data).pool(&pool)).unwrap()
        });
        assert!(results[0] == results[1] && results[1] == results[2]);
    }
}

#[test]
fn the_callers_pool_is_used() {
    let pool = ThreadPoolBuilder::new().num_threads(2).thread_name(|_| "ours".into()).build().unwrap();
    let program = Cpu.create_program(|_: i32| std::thread::current().name() == Some("ours")).unwrap();
    assert!(!pool.install(|| program.map(0..200_000)).unwrap().contains(&false));
}

#[test]
fn suspended_points_leave_no_result_when_a_run_stops() {
    const OLD: f64 = -7.0;
    // Most points finish at once, and the others are suspended long before they do. One never does.
    let mut data: Vec<f64> = (0..6000).map(|i| if i % 37 == 0 { 900.0 } else { 2.0 }).collect();
    data[5000] = f64::INFINITY;
    for program in programs("y = 0.0; for i in 0..9000000000000000000 while y < x { y = y + 1 }; y") {
        for is_cancelled in [false, true] {
            let (mut out, monitor) = (vec![OLD; data.len()], Monitor::new());
            let call = || Call::from(&data).monitor(&monitor).step_cap(if is_cancelled { 1 << 60 } else { 100_000 });
            let outcome = std::thread::scope(|scope| {
                let run = scope.spawn(|| program.run_into(&call(), &mut [out.as_mut_slice().into()]));
                if is_cancelled {
                    std::thread::sleep(std::time::Duration::from_millis(50));
                    monitor.cancel();
                }
                run.join().unwrap()
            });
            assert!(matches!((is_cancelled, outcome), (true, Err(Error::Cancelled)) | (false, Err(Error::StepCap(_)))));
            assert_eq!(out.iter().zip(&data).find(|&(&got, &right)| got != OLD && got != right), None);
        }
    }
}

#[test]
fn progress_counts_every_point_of_every_pass() {
    let (data, monitor) = (numbers(300_000), Monitor::new());
    programs("x / sum(x)")[0].run(&Call::from(&data).monitor(&monitor)).unwrap();
    assert_eq!(monitor.progress(), (600_000, 600_000));
}

#[test]
fn a_run_is_cancelled_inside_one_endless_loop() {
    let endless = "y = x; for i in 0..9000000000000000000 while y > 0 { y = y + x }";
    for program in ["y", "sum(y)"].iter().flat_map(|result| programs(&format!("{endless}; {result}"))) {
        let (data, monitor) = ([1.0, -1.0, -1.0].repeat(1000), Monitor::new());
        std::thread::scope(|scope| {
            let run = scope.spawn(|| program.run(&Call::from(&data).monitor(&monitor)));
            std::thread::sleep(std::time::Duration::from_millis(20));
            monitor.cancel();
            assert!(matches!(run.join().unwrap(), Err(Error::Cancelled)));
        });
    }
}

#[test]
fn a_run_that_stops_leaves_old_or_right_values() {
    // Where `x` is 2 the loop never ends. Three points go through a buffer, and thousands do not.
    let text = "y = x; for i in 0..9000000000000000000 while y > 1 { y = y + x }; y > 0";
    for (program, length) in [3, 5000].into_iter().flat_map(|length| programs(text).into_iter().zip([length; 3])) {
        let data: Vec<f64> =
            (0..length).map(|at| [1.0, -1.0, 2.0][if at == length - 1 { 2 } else { at % 2 }]).collect();
        for is_capped in [false, true] {
            // An earlier run leaves other bytes in the thread's buffers.
            assert_eq!(programs("u8(x + 100)")[0].map(&[1.0, 2.0, 3.0]).ok(), Some(vec![101_u8, 102, 103]));
            let (mut out, monitor) = (vec![7_u8; length], Monitor::new());
            let outcome = std::thread::scope(|scope| {
                let call = Call::from(&data).monitor(&monitor);
                if is_capped {
                    return program.map_into(call.step_cap(1000), &mut out);
                }
                scope.spawn(|| {
                    std::thread::sleep(std::time::Duration::from_millis(20));
                    monitor.cancel();
                });
                program.map_into(call, &mut out)
            });
            assert!(matches!((outcome, is_capped), (Err(Error::Cancelled), false) | (Err(Error::StepCap(1000)), true)));
            assert_eq!(out[length - 1], 7);
            assert!(out.iter().zip(&data).all(|(&stored, &x)| stored == 7 || stored == u8::from(x > 0.0)));
        }
    }
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[test]
fn a_callers_flush_to_zero_changes_nothing() {
    fn set_mode(mode: u32) {
        // SAFETY: only pointfuse computes with floats while the mode is not the default.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const mode);
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("msr fpcr, {}", in(reg) u64::from(mode));
        }
    }
    const DEFAULT: u32 = if cfg!(target_arch = "x86_64") { 0x1f80 } else { 0 };
    const FLUSHING: u32 = if cfg!(target_arch = "x86_64") { 0x9fc0 } else { 1 << 24 };
    let pool = ThreadPoolBuilder::new().num_threads(2).start_handler(|_| set_mode(FLUSHING)).build().unwrap();
    let tiny = vec![f64::from_bits(4); 1_000_000];
    set_mode(FLUSHING);
    for program in programs("input x, s; x * 2 + s * 3 + 5e-324 * 5") {
        set_mode(FLUSHING);
        let out: Result<Vec<f64>, _> = program.map(Call::new().bind("x", &tiny).bind("s", tiny[0]).pool(&pool));
        let alone = program.slice_point::<f64, f64>().and_then(|point| {
            let mut result = [0.0];
            point.call_slice(&tiny[..2], &mut result).map(|()| result[0])
        });
        set_mode(DEFAULT);
        assert_eq!(alone.unwrap().to_bits(), 25);
        assert!(out.unwrap().iter().all(|y| y.to_bits() == 25));
    }

    // Flushing results, flushing operands, and each other way of rounding.
    let others = if cfg!(target_arch = "x86_64") {
        [15, 6, 13, 14].map(|bit| 1 << bit)
    } else {
        [1 << 24, 1 << 22, 1 << 23, 3 << 22]
    };
    let pairs = [(tiny[0], 2.0), (1.0, 3.0), (1.0, 10.0)];
    for program in programs("x / y") {
        let point = program.point::<(f64, f64), f64>().unwrap();
        for other in others {
            set_mode(DEFAULT | other);
            let results = pairs.map(|pair| [point.call(pair), Cpu.eval(program.function(), pair).unwrap()]);
            set_mode(DEFAULT);
            assert_eq!(results, pairs.map(|(x, y)| [x / y; 2]), "{other:#x}");
        }
    }
}
