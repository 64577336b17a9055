//! A distance field in fidget's text format, at every point of a grid, beside fidget's JIT.

use fidget::jit::JitShape;
use fidget::shape::EzShape;
use pointfuse::{Call, Cpu, Function, Range, Tier, prelude::*};
use rayon::prelude::*;

use crate::{median, report};

const SIDE: usize = 1024;

/// The same operations, line for line, as a formula.
fn translate(text: &str) -> String {
    let statement = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [name, "const", value] => format!("{name} = {value}\n"),
        [name, axis] => format!("{name} = {}\n", axis.trim_start_matches("var-")),
        [name, "neg", a] => format!("{name} = -{a}\n"),
        [name, function, a] => format!("{name} = {function}({a})\n"),
        [name, "add", a, b] => format!("{name} = {a} + {b}\n"),
        [name, "sub", a, b] => format!("{name} = {a} - {b}\n"),
        [name, "mul", a, b] => format!("{name} = {a} * {b}\n"),
        [name, function, a, b] => format!("{name} = {function}({a}, {b})\n"),
        _ => panic!("cannot read `{line}`"),
    };
    text.lines().filter(|line| !line.starts_with('#') && !line.is_empty()).map(statement).collect()
}

pub fn run(text: &str) {
    let axis: Vec<f32> = Cpu.create_program(|x: f32| x).unwrap().map(Range::linspace_f32(-1.0, 1.0, SIDE)).unwrap();
    let compile = || {
        let (context, root) = fidget::Context::from_text(text.as_bytes()).unwrap();
        JitShape::new(&context, root).unwrap().ez_float_slice_tape()
    };
    let (tape, mut expected) = (compile(), vec![0.0_f32; SIDE * SIDE]);
    let fidget = median(5, || {
        expected.par_chunks_mut(SIDE).zip(&axis).for_each_init(JitShape::new_float_slice_eval, |eval, (row, &y)| {
            row.copy_from_slice(eval.eval(&tape, &axis, &[y; SIDE], &[0.0; SIDE]).unwrap());
        });
    });

    let formula = translate(text);
    let program = Cpu.create_program(&formula.parse::<Function>().unwrap()).unwrap();
    let (grid, mut field) = (Range::linspace_f32(-1.0, 1.0, SIDE), vec![0.0_f32; SIDE * SIDE]);
    let ours =
        median(5, || program.map_into(Call::new().bind("x", grid).bind("y", grid.along(1)), &mut field).unwrap());
    assert!(field == expected);
    report("prospero", "every point", ours, &[("fidget", fidget)]);

    // A changed constant keeps each compilation out of the cache.
    let mut texts = (0..21).map(|i| formula.replacen('\n', &format!(" + {i}e-3\n"), 1)).collect::<Vec<_>>().into_iter();
    let ours = median(21, || {
        let program =
            Tier::best().unwrap().create_program(&texts.next().unwrap().parse::<Function>().unwrap()).unwrap();
        program.map_into(Call::new().bind("x", &axis[..2]).bind("y", &axis[..2]), &mut field[..2]).unwrap();
    });
    report("prospero", "text to machine code", ours, &[("fidget", median(21, compile))]);
}
