//! Times large formulas of each form, from text to values: `cargo bench --bench limits -- [FORM | OPERATIONS]...`.
//!
//! Each measurement has a process of its own, whose peak memory it reports. That needs Linux.

#[path = "../tests/limits/forms.rs"]
mod forms;

use std::process::Command;
use std::time::Instant;

use forms::{FORMS, Form, PAST, POINTS};
use pointfuse::prelude::*;
use pointfuse::{Call, Function, Tier};

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [flag, name, operations] = &arguments[..]
        && flag == "--child"
    {
        return match FORMS.iter().find(|form| form.name == name) {
            Some(form) => work(form, operations.parse().expect("it is a number")),
            None => PAST.iter().filter(|case| case.0 == name).for_each(|(name, _, text)| refuse(name, &text())),
        };
    }
    let (sizes, names): (Vec<&str>, Vec<&str>) =
        arguments.iter().map(String::as_str).partition(|argument| argument.parse::<usize>().is_ok());
    let sizes = if sizes.is_empty() { vec!["10000", "100000", "1000000"] } else { sizes };
    let works = FORMS.iter().flat_map(|form| sizes.iter().map(|&size| (form.name, size)));
    println!("form               operations   parse ms    plan ms    first ms   again ms   total ms  peak MiB");
    for (name, size) in works.chain(PAST.iter().map(|&(name, ..)| (name, "0"))) {
        if names.is_empty() || names.iter().any(|wanted| name.starts_with(wanted)) {
            let program = std::env::current_exe().expect("the benchmark has a path");
            assert!(Command::new(program).args(["--child", name, size]).status().is_ok_and(|status| status.success()));
        }
    }
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    (work(), start.elapsed().as_secs_f64() * 1e3)
}

fn peak_mib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok());
    kib.unwrap_or(0) >> 10
}

/// The first run includes compiling, for the tier that `POINTFUSE_ISA` allows.
fn work(form: &Form, operations: usize) {
    let (text, call) = (form.text(operations), Call::new().bind("x", &[0.75; POINTS]));
    let (function, parse) = timed(|| text.parse::<Function>().expect("it is within the limits"));
    let program = Tier::best().and_then(|tier| tier.create_program(&function)).expect("the CPU has that tier");
    let ((), plan) = timed(|| drop(program.prepare(&call, &[]).expect("it is within the limits")));
    let [(results, first), (_, again)] = [(); 2].map(|()| timed(|| program.run(&call).expect("it runs")));
    let last = results.last().and_then(|last| last.as_slice::<f64>().ok()).expect("the result is f64");
    assert_eq!(last[0], form.value(operations, 0.75));
    let (name, total, peak) = (form.name, parse + plan + first, peak_mib());
    println!(
        "{name:<18} {operations:>10} {parse:>10.1} {plan:>10.1} {first:>11.1} {again:>10.1} {total:>10.1} {peak:>9}"
    );
}

fn refuse(name: &str, text: &str) {
    let call = Call::new().bind("x", &[0.75; POINTS]);
    let (outcome, total) = timed(|| Tier::best()?.create_program(&text.parse::<Function>()?)?.run(&call));
    assert!(outcome.is_err(), "it is past a limit");
    println!("{name:<74} {total:>10.1} {:>9}", peak_mib());
}
