//! Runs a formula between marks, for `benches/arm.py` to trace: `arm neon|interpreter|c TYPE POINTS FORMULA`.
//!
//! It runs on so many points, and then on twice as many. For `c` it prints a C program instead, which does the same
//! with the same primitives in a plain loop. Either prints the sum of its results.

use std::error::Error;
use std::hint::black_box;

use pointfuse::ir::{Inst, Kernel, Op, Ty};
use pointfuse::plan::{ArgType, Signature, Source};
use pointfuse::prelude::*;
use pointfuse::{DType, Element, Function, Tier};

/// The trace is cut where this is called.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn mark() {
    black_box(0xbeef);
}

/// Whole numbers below 256, in no order. Floats are made of them, between 0.25 and 2.25.
fn draw(input: usize, point: usize) -> u8 {
    (point * [167, 59][input] + point / 256 * 31) as u8
}

fn run<T: Element + Into<f64>>(
    tier: Tier,
    function: &Function,
    points: usize,
    number: fn(u8) -> T,
) -> Result<(), Box<dyn Error>> {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global()?;
    let [x, y, mut out] = [0, 1, 0].map(|input| Vec::from_iter((0..2 * points).map(|at| number(draw(input, at)))));
    for points in [points, 2 * points] {
        let program = tier.create_program(function)?;
        let mut run = || program.map_into((&x[..points], &y[..points]), &mut out[..points]);
        // This compiles and prepares.
        run()?;
        mark();
        run()?;
        mark();
    }
    println!("{:e}", out.into_iter().map(Into::<f64>::into).sum::<f64>());
    Ok(())
}

fn c_type(ty: Ty) -> &'static str {
    match ty {
        Ty::Bool | Ty::Unit => "_Bool",
        Ty::I32 => "int32_t",
        Ty::I64 => "int64_t",
        Ty::F32 => "float",
        Ty::F64 => "double",
    }
}

/// The C for the value of a primitive. Integers wrap.
fn expression(kernel: &Kernel, inst: &Inst, reads: &[Source]) -> String {
    let [a, b, c] = inst.args.map(|arg| format!("v{}", arg.index()));
    let (ty, from) = (c_type(inst.ty), kernel[inst.args[0]].ty);
    let unsigned = |ty: Ty| if ty.is_wide() { "uint64_t" } else { "uint32_t" };
    let infix = |operator: &str| format!("{a} {operator} {b}");
    let builtin = |name: &str| format!("__builtin_elementwise_{name}({})", [&*a, &b, &c][..inst.op.arity()].join(", "));
    match inst.op {
        Op::Const(bits) if inst.ty.is_float() => format!("__builtin_bit_cast({ty}, ({}){bits}u)", unsigned(inst.ty)),
        Op::Const(bits) => format!("{bits}u"),
        Op::Load(slot) => format!("{}[i]", if reads[slot as usize] == Source::Input(0) { "x" } else { "y" }),
        Op::Add => infix("+"),
        Op::Sub => infix("-"),
        Op::Mul => infix("*"),
        Op::Div => infix("/"),
        Op::And => infix("&"),
        Op::Or => infix("|"),
        Op::Xor => infix("^"),
        Op::Eq => infix("=="),
        Op::Ne => infix("!="),
        Op::Lt => infix("<"),
        Op::Le => infix("<="),
        Op::Shl => infix("<<"),
        Op::Sar => infix(">>"),
        Op::Shr => format!("({}){a} >> {b}", unsigned(from)),
        Op::Below => format!("({0}){a} < ({0}){b}", unsigned(from)),
        Op::Neg => format!("-{a}"),
        Op::Not => format!("{}{a}", if from == Ty::Bool { '!' } else { '~' }),
        Op::Round => builtin("roundeven"),
        Op::Abs | Op::Min | Op::Max | Op::Fma | Op::Sqrt | Op::Floor | Op::Ceil | Op::Trunc => {
            builtin(&format!("{:?}", inst.op).to_lowercase())
        }
        Op::Select => format!("{a} ? {b} : {c}"),
        Op::Convert | Op::State | Op::Final => a,
        Op::Widen => format!("(uint32_t){a}"),
        Op::Bitcast => format!("__builtin_bit_cast({ty}, {a})"),
        Op::Lookup(table) => format!("{}[{a} & {}]", table.name, table.entries() - 1),
        // The loop only notes that it met a rare case, so that no call keeps it from being vectorised.
        Op::Patch(..) => format!("(rare |= {a}, {b})"),
        other => unimplemented!("no formula of the benchmark has {other:?}"),
    }
}

fn c_program(function: &Function, dtype: DType, points: usize) -> Result<String, Box<dyn Error>> {
    let signature = Signature { args: vec![ArgType::Array(dtype); 2], outputs: vec![dtype], ..Signature::default() };
    let plan = function.specialize(&signature)?;
    let (kernel, reads) = (&plan.stages[0].kernel, &plan.stages[0].reads);
    let (mut tables, mut body) = (String::new(), String::new());
    for table in kernel.constant_tables() {
        let entries = Vec::from_iter((0..table.entries() as u64).map(|at| format!("{}u", table.get(at))));
        let ty = if table.name.ends_with("f32") { "uint32_t" } else { "uint64_t" };
        tables += &format!("static const {ty} {}[] = {{{}}};\n", table.name, entries.join(", "));
    }
    for (value, inst) in kernel.values() {
        let [a, b, _] = inst.args.map(|arg| arg.index());
        body += &match inst.op {
            Op::Pack | Op::Loop => continue,
            Op::Store(_) => format!("out[i] = v{a};\n"),
            Op::While => format!("if (!v{a}) break;\n"),
            Op::Next => format!("v{a} = v{b};\n"),
            Op::End => "}\n".into(),
            _ => format!("{} v{} = {};\n", c_type(inst.ty), value.index(), expression(kernel, inst, reads)),
        };
        if kernel.loops().iter().any(|extent| extent.states.end == value.index() + 1) {
            body += "for (;;) {\n";
        }
    }
    let (element, number) =
        if dtype == DType::U8 { ("uint8_t", "") } else { (c_type(Ty::of(dtype)), " / 128.0 + 0.25") };
    let [x, y] = [0, 1].map(|input| Vec::from_iter((0..2 * points).map(|at| format!("{}{number}", draw(input, at)))));
    let (x, y) = (x.join(", "), y.join(", "));
    Ok(format!(
        "#include <stdint.h>
        #include <stdio.h>
        {tables}
        {element} x[] = {{{x}}}, y[] = {{{y}}}, out[2 * {points}];
        __attribute__((noinline)) void mark(void) {{ __asm__ volatile(\"\"); }}
        __attribute__((noinline)) int run(long points) {{
            int rare = 0;
            for (long i = 0; i < points; i++) {{ {body} }}
            return rare;
        }}
        int main(void) {{
            mark();
            int rare = run({points});
            mark();
            mark();
            rare |= run(2 * {points});
            mark();
            double sum = 0;
            for (int i = 0; i < 2 * {points}; i++) sum += out[i];
            printf(\"%.17g\\n\", sum);
            return rare;
        }}"
    ))
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, way, dtype, points, formula] = &Vec::from_iter(std::env::args())[..] else {
        eprintln!("run `tools/test-arm python3 benches/arm.py`, which traces this");
        return Ok(());
    };
    let (function, dtype) = (format!("input x, y; {formula}").parse()?, DType::from_name(dtype).ok_or("no such type")?);
    let points = points.parse()?;
    let tier = if way == "neon" { Tier::Neon } else { Tier::Interpreter };
    match dtype {
        _ if way == "c" => c_program(&function, dtype, points).map(|program| println!("{program}")),
        DType::U8 => run(tier, &function, points, |byte| byte),
        DType::F32 => run(tier, &function, points, |byte| f32::from(byte) / 128.0 + 0.25),
        _ => run(tier, &function, points, |byte| f64::from(byte) / 128.0 + 0.25),
    }
}
