//! What the engine asks of the operating system: only the arrays' own bytes, executable memory if it
//! may have it, and no more memory as formulas come and go.

use pointfuse::prelude::*;
use pointfuse::{Call, Cpu, DType, Function, Tier, View, ViewMut};

use crate::guarded::guarded;
use crate::{numbers, programs};

#[test]
fn no_byte_outside_an_array_is_touched() {
    for dtype in DType::ALL {
        let programs = programs(&format!("{dtype}(x)"));
        for (length, at_end) in [1, 7, 15, 16, 17, 63, 65, 130, 2049].into_iter().flat_map(|n| [(n, false), (n, true)])
        {
            let [input, output] = [(); 2].map(|()| guarded(length * dtype.size(), at_end));
            input.iter_mut().step_by(3).for_each(|byte| *byte = 1);
            for program in &programs {
                output.fill(9);
                let (shape, strides) = ([length], [dtype.size() as isize]);
                let call = Call::from(View::from_bytes(input, dtype, 0, &shape, &strides).unwrap());
                program
                    .run_into(&call, &mut [ViewMut::from_bytes(output, dtype, 0, &shape, &strides).unwrap()])
                    .unwrap();
                assert_eq!(input, output, "{dtype}, {length}");
            }
        }
    }
}

/// Runs the calling test again in a process of its own. True in that process.
fn is_alone(test: &str) -> bool {
    if std::env::var_os("POINTFUSE_TEST_ALONE").is_some() {
        return true;
    }
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    let output = again.args(["--exact", test, "--nocapture"]).env("POINTFUSE_TEST_ALONE", "1").output().unwrap();
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && String::from_utf8_lossy(&output.stdout).contains("1 passed"));
    false
}

#[test]
fn the_interpreter_takes_over_where_executable_memory_is_denied() {
    // SAFETY: these two options only read or restrict what this process may do with its memory.
    let control =
        |option, flags: u32| unsafe { libc::prctl(option, libc::c_ulong::from(flags), 0_usize, 0_usize, 0_usize) };
    let can_deny =
        (control(libc::PR_GET_MDWE, 0) >= 0).then_some(()).ok_or("this kernel cannot deny executable memory");
    if crate::require::available("mdwe", can_deny).is_some()
        && is_alone("system::the_interpreter_takes_over_where_executable_memory_is_denied")
    {
        assert_eq!(control(libc::PR_SET_MDWE, libc::PR_MDWE_REFUSE_EXEC_GAIN), 0);
        let data: Vec<f64> = numbers(100_000).iter().map(|x| x.powi(70)).collect();
        let expected: Vec<f64> = data.iter().map(|&x| pointfuse::math::sin(x) + x.min(9.0).ceil()).collect();
        let function: Function = "for n in 0..9 while n < x { y = 0 }; sin(x) + n".parse().unwrap();
        assert!(Cpu.create_program(&function).unwrap().map(&data).ok().as_ref() == Some(&expected));
        // A tier that is asked for by name does not hand over.
        if let Some(tier) = Tier::supported().find(|&tier| tier != Tier::Interpreter) {
            let program = tier.create_program(&function).unwrap();
            assert!(program.run(&(&data).into()).unwrap_err().to_string().contains("no executable memory"));
        }
    }
}

fn resident_bytes() -> usize {
    let pages = std::fs::read_to_string("/proc/self/statm").unwrap().split(' ').nth(1).unwrap().parse::<usize>();
    // SAFETY: it only reads a setting.
    pages.unwrap() * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize
}

/// `POINTFUSE_SOAK=1000000` makes it a soak.
#[test]
fn memory_stays_flat_as_formulas_come_and_go() {
    if is_alone("system::memory_stays_flat_as_formulas_come_and_go") {
        let churn = |numbers: std::ops::Range<u32>| {
            std::thread::scope(|scope| {
                for thread in 0..4 {
                    let mine = numbers.clone().skip(thread).step_by(4);
                    scope.spawn(|| {
                        for n in mine {
                            let function: Function = format!("x * 3 + {n}").parse().unwrap();
                            let out: Vec<f64> =
                                Tier::best().unwrap().create_program(&function).unwrap().map(&[1.0, 2.0]).unwrap();
                            assert_eq!(out, [3.0, 6.0].map(|y| y + f64::from(n)));
                        }
                    });
                }
            });
            resident_bytes()
        };
        let count = std::env::var("POINTFUSE_SOAK").map_or(20_000, |count| count.parse().unwrap());
        let (early, late) = (churn(0..8192), churn(8192..8192 + count));
        eprintln!("resident: {} MiB, then {} MiB after {count} more", early >> 20, late >> 20);
        assert!(late < early + (16 << 20));
    }
}
