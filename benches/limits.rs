//! Times large jobs from text to values: `cargo bench --bench limits -- [NAME | SIZE]...`.
//!
//! Each measurement has a process of its own, whose peak memory it reports. That needs Linux.

#[path = "../tests/limits/forms.rs"]
mod forms;

use std::process::Command;
use std::time::Instant;

use forms::{FORMS, PAST, POINTS, numbered};
use pointfuse::prelude::*;
use pointfuse::{Call, Function, Range, Tier};

/// The jobs that are not forms of many operations, and their sizes.
const OTHERS: [(&str, &[usize]); 5] = [
    ("nesting", &[1000, 10_000]),
    ("inputs", &[100, 1000]),
    ("instructions", &[6_000_000, 60_000_000]),
    ("elements", &[1_000_000, 10_000_000, 100_000_000]),
    ("elements-summed", &[1_000_000, 10_000_000, 100_000_000]),
];

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [flag, name, size] = &arguments[..]
        && flag == "--child"
    {
        return measure(name, size.parse().expect("it is a number"));
    }
    let (sizes, names): (Vec<_>, Vec<_>) = arguments.iter().partition(|argument| argument.parse::<usize>().is_ok());
    let forms = FORMS.iter().map(|form| (form.name, &[10_000, 100_000, 1_000_000][..]));
    println!("name                     size   parse ms    plan ms   first ms   again ms   total ms  peak MiB");
    for (name, usual) in forms.chain(OTHERS).chain(PAST.iter().map(|&(name, ..)| (name, &[0][..]))) {
        let is_wanted = names.is_empty() || names.iter().any(|wanted| name.starts_with(*wanted));
        for size in
            usual.iter().map(usize::to_string).filter(|size| is_wanted && (sizes.is_empty() || sizes.contains(&size)))
        {
            let mut child = Command::new(std::env::current_exe().expect("the benchmark has a path"));
            assert!(child.args(["--child", name, &size]).status().is_ok_and(|status| status.success()));
        }
    }
}

fn measure(name: &str, size: usize) {
    const X: &[f64] = &[0.75; POINTS];
    let (call, range) = (Call::new().bind("x", X), Call::from(Range::linspace(0.0, 1.0, size)));
    let loops = || numbered(size, |k| format!("for i{k} in 0..1 {{")) + "x *= x" + &"}".repeat(size) + "; x";
    let powers = || "z = c128(x)\n".to_owned() + &"z = z ** 0xffffffffffffffffffff\n".repeat(size / 880) + "abs(z)";
    let work = |text: &str, call: &Call| work(name, size, text, call);
    match name {
        "nesting" => assert_eq!(work(&loops(), &call), 0.75 * 0.75),
        "inputs" => {
            let names = Vec::from_iter((0..size).map(|k| format!("x{k}")));
            let call = names.iter().fold(Call::new(), |call, name| call.bind(name, X));
            assert_eq!(work(&names.join(" + "), &call), 0.75 * size as f64);
        }
        "instructions" => assert_eq!(work(&powers(), &call), 0.0),
        "elements" => assert_eq!(work("exp(x)", &range), 1.0),
        "elements-summed" => assert!((work("mean((x - mean(x))^2)", &range) - 1.0 / 12.0).abs() < 1e-6),
        _ => match FORMS.iter().find(|form| form.name == name) {
            Some(form) => assert_eq!(work(&form.text(size), &call), form.value(size, 0.75)),
            None => PAST.iter().filter(|case| case.0 == name).for_each(|(_, _, text)| refuse(name, &text(), &call)),
        },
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

/// Prints the times, and gives the first value of the last output. The first run includes compiling, for the
/// tier that `POINTFUSE_ISA` allows.
fn work(name: &str, size: usize, text: &str, call: &Call) -> f64 {
    let (function, parse) = timed(|| text.parse::<Function>().expect("it is within the limits"));
    let program = Tier::best().and_then(|tier| tier.create_program(&function)).expect("the CPU has that tier");
    let ((), plan) = timed(|| drop(program.prepare(call, &[]).expect("it is within the limits")));
    let run = || program.run(call).expect("it runs").last().and_then(|last| last.as_slice().ok()?.first().copied());
    let [(value, first), (_, again)] = [(); 2].map(|()| timed(run));
    let (total, peak) = (parse + plan + first, peak_mib());
    println!("{name:<18} {size:>10} {parse:>10.1} {plan:>10.1} {first:>10.1} {again:>10.1} {total:>10.1} {peak:>9}");
    value.expect("the result is f64")
}

fn refuse(name: &str, text: &str, call: &Call) {
    let (outcome, total) = timed(|| Tier::best()?.create_program(&text.parse::<Function>()?)?.run(call));
    assert!(outcome.is_err(), "it is past a limit");
    println!("{name:<73} {total:>10.1} {:>9}", peak_mib());
}
