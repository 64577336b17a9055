//! The stated limits, from text to values, on small stacks and under a cap on memory.

#![cfg(all(feature = "dyn_cpu_backend", target_os = "linux"))]

mod forms;
mod refusals;
mod within;

use std::process::Command;

use pointfuse::prelude::*;
use pointfuse::{Call, Function, Tier};

/// Runs `work` in a process of its own with so many MiB of address space, on threads with 256 KiB stacks.
fn confined(mib: u64, work: impl FnOnce() + Send) {
    const CHILD: &str = "POINTFUSE_TEST_CONFINED";
    let test = std::thread::current().name().expect("the harness names a test's thread").to_owned();
    if std::env::var_os(CHILD).is_none() {
        let mut child = Command::new(std::env::current_exe().unwrap());
        // Each further arena of glibc's would reserve 64 MiB that it never touches.
        child.args(["--exact", &test, "--nocapture"]).envs([(CHILD, "1"), ("MALLOC_ARENA_MAX", "1")]);
        let output = child.output().unwrap();
        let passed = output.status.success() && String::from_utf8_lossy(&output.stdout).contains("1 passed");
        return assert!(passed, "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    }
    let cap = libc::rlimit { rlim_cur: mib << 20, rlim_max: mib << 20 };
    // SAFETY: it only restricts this process, which runs one test.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &cap) }, 0);
    rayon::ThreadPoolBuilder::new().num_threads(2).stack_size(256 << 10).build().unwrap().install(work);
}

/// Checks the first element of the last output, on the best JIT and on the interpreter.
#[track_caller]
fn check(name: &str, function: &Function, call: &Call, expected: f64) {
    for tier in [Tier::best().unwrap(), Tier::Interpreter] {
        let results = tier.create_program(function).and_then(|program| program.run(call));
        let results = results.unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(results[results.len() - 1].as_slice::<f64>().unwrap()[0], expected, "{name} on {tier:?}");
    }
}

/// The function, after storing and loading it.
fn reloaded(function: &Function) -> Function {
    let loaded = serde_json::from_str(&serde_json::to_string(function).unwrap()).unwrap();
    assert!(*function == loaded);
    loaded
}
