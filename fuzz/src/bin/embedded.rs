//! A formula that may use an embedder's names gives the same bits over arrays, in blocks, at a point, and evaluated once.

#![no_main]

use std::sync::LazyLock;

use pointfuse::{Call, Cpu, CpuProgram, Function, ParseOptions, Result, Tier, ViewMut, prelude::*};

const SIGNAL: [f64; 9] = [0.3, -7.5, 0.0, 1e22, -0.0, 2.0, 1e-310, f64::INFINITY, f64::NAN];
const CONTROL: f64 = 0.75;

/// Formulas have the signal `x` and the control `a`.
static OPTIONS: LazyLock<ParseOptions> = LazyLock::new(|| {
    let mut options = ParseOptions::default().with_inputs(["x", "a"]);
    options.limits = pointfuse_fuzz::limits();
    let defined = || {
        (options.with_constant("y", 2.5)?.with_constant("n", 3)?)
            .with_function("f", "s = 0; for i in 0..3 { s += x*y }; (s, x < y)".parse()?)?
            .with_closure("g", |[x]| x * 0.5)?
            .with_closure("h", |[x, y, z]| x - y * z)
    };
    defined().unwrap()
});

/// The bits of some numbers, with all NaNs alike.
fn bits(numbers: &[f64]) -> Vec<Option<u64>> {
    numbers.iter().map(|number| (!number.is_nan()).then(|| number.to_bits())).collect()
}

fn at_once(program: &CpuProgram<Function>) -> Result<[f64; SIGNAL.len()]> {
    let mut out = [0.0; SIGNAL.len()];
    program.run_into(&Call::from((&SIGNAL, CONTROL)).seed(1), &mut [ViewMut::from(&mut out[..])])?;
    Ok(out)
}

fn in_blocks(program: &CpuProgram<Function>) -> Result<[f64; SIGNAL.len()]> {
    let (mut block, mut samples) = (program.block(&["x"], &["a"])?, SIGNAL);
    block.set_seed(1);
    samples.chunks_mut(4).try_for_each(|part| block.process_in_place(&mut [part], &[CONTROL]))?;
    Ok(samples)
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(function) = str::from_utf8(data).ok().and_then(|text| pointfuse_fuzz::parse_with(text, &OPTIONS)) else {
        return;
    };
    // Blocks and points have no cap on loops. Only a formula that a block takes is sure to have small arrays.
    if function.most_repeats() > 1000 || Cpu.create_program(&function).unwrap().block::<f64>(&["x"], &["a"]).is_err() {
        return;
    }
    for tier in Tier::supported() {
        let program = tier.create_program(&function).unwrap();
        if let (Ok(blocks), Ok(whole)) = (in_blocks(&program), at_once(&program)) {
            assert_eq!(bits(&blocks), bits(&whole), "{tier:?} in blocks");
        }
        let Ok(point) = program.slice_point::<f64, f64>() else { continue };
        for x in SIGNAL {
            let (x_array, a_array) = ([x], [CONTROL]);
            if let (Ok(alone), Ok(mapped)) =
                (point.call(&[x, CONTROL]), Program::<_, f64>::map(&program, (&x_array, &a_array)))
            {
                assert_eq!(bits(&[alone]), bits(&mapped), "{tier:?} at a point");
            }
            if let (Ok(once), Ok(mapped)) =
                (Cpu.eval(&function, (x, CONTROL)), Program::<_, f64>::map(&program, (x, CONTROL)))
            {
                assert_eq!(bits(&[once]), bits(&mapped), "{tier:?} once");
            }
        }
    }
});
