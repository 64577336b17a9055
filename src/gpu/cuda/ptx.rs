//! Prints a kernel as PTX.

use std::fmt::{self, Display, Formatter};

use pointfuse_dyn::ir::{self, Op, Ty};

use super::quotients;
use crate::gpu::code::{Atomic, Code, ENTRY, Id, List, Location, Procedure, Statement, TYPES, Term};
use crate::{Compiler, ExecutionMode, GpuLayout, Result};

/// Translates kernels to PTX, which NVIDIA's driver compiles. The default is for compute capability 8.0 and up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PtxCompiler {
    /// Whether the device is of the Ampere generation or later.
    ampere: bool,
}

impl PtxCompiler {
    /// For devices whose compute capability has this major number, 5 or more.
    pub fn for_capability(major: u32) -> PtxCompiler {
        PtxCompiler { ampere: major >= 8 }
    }
}

impl Default for PtxCompiler {
    fn default() -> Self {
        PtxCompiler::for_capability(8)
    }
}

impl Compiler for PtxCompiler {
    type Options = GpuLayout;
    type Code = String;

    fn name(&self) -> &'static str {
        "ptx"
    }

    fn target(&self) -> &str {
        if self.ampere { "sm_80" } else { "sm_50" }
    }

    fn lower(&self, kernel: &ir::Kernel, layout: &GpuLayout, mode: ExecutionMode) -> Result<String> {
        Code::check_portable(kernel)?;
        Ok(Module { code: &Code::new(kernel, layout, mode), compiler: *self, signals: layout.may_signal(kernel) }
            .to_string())
    }
}

/// The end of a kernel whose second argument has two addresses, unless the first is null. Each group counts itself
/// at the first once its writes are visible. The last to arrive leaves 0 there, and sets the host's flag at the second.
const SIGNAL: &str = "    ld.param.b64 %wide, [signal];
    setp.eq.b64 %test, %wide, 0;
    @%test ret;
    bar.sync 0;
    mov.u32 %x, %tid.x;
    setp.ne.u32 %test, %x, 0;
    @%test ret;
    mov.u32 %y, %nctaid.x;
    sub.u32 %y, %y, 1;
    membar.gl;
    atom.global.inc.u32 %x, [%wide], %y;
    setp.ne.u32 %test, %x, %y;
    @%test ret;
    ld.param.b64 %wide, [signal+8];
    membar.sys;
    st.volatile.global.u32 [%wide], 1;
";

struct Module<'a> {
    code: &'a Code,
    compiler: PtxCompiler,
    signals: bool,
}

/// The suffix for a lane as a number, with integers signed.
fn number(ty: Ty) -> &'static str {
    ["pred", "s32", "s64", "f32", "f64"][ty as usize]
}

/// The suffix for a lane as bits.
fn bits(ty: Ty) -> &'static str {
    ["pred", "b32", "b64", "b32", "b64"][ty as usize]
}

fn width(ty: Ty) -> usize {
    8 * ty.dtype().size()
}

/// Prints a term.
#[derive(Clone, Copy)]
struct P(Term);

impl Display for P {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.0 {
            Term::Var(ty, number) => write!(f, "%{}{number}", TYPES[ty as usize].1),
            Term::Const(Ty::F32, bits) => write!(f, "0f{bits:08X}"),
            Term::Const(Ty::F64, bits) => write!(f, "0d{bits:016X}"),
            Term::Const(_, bits @ ..4096) => write!(f, "{bits}"),
            Term::Const(_, bits) => write!(f, "{bits:#x}"),
        }
    }
}

/// Writes one instruction on a line of its own.
macro_rules! put {
    ($f:expr, $($text:tt)*) => { writeln!($f, "    {};", format_args!($($text)*)) };
}

impl Display for Module<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let code = self.code;
        writeln!(f, ".version 7.0\n.target {}\n.address_size 64\n", self.compiler.target())?;
        if !code.tables.words.is_empty() {
            let words = List(code.tables.words.iter().map(|&word| P(Term::Const(Ty::I64, word))));
            writeln!(f, ".global .align 128 .b64 tables[{}] = {{{words}}};\n", code.tables.words.len())?;
        }
        for (index, (name, routine)) in code.routines.iter().enumerate() {
            let ty = routine.inputs[0].ty();
            let (suffix, size) = (number(ty), ty.dtype().size());
            let inputs = List((0..routine.inputs.len()).map(|input| format!(".param .{suffix} in{input}")));
            let results = format!(".param .align 8 .b8 results[{}]", size * routine.outputs.len());
            writeln!(f, "// {name}\n.func ({results}) routine{index}({inputs})\n{{")?;
            self.procedure(f, routine)?;
            for (output, &value) in routine.outputs.iter().enumerate() {
                put!(f, "st.param.{suffix} [results+{}], {}", output * size, P(value))?;
            }
            writeln!(f, "    ret;\n}}\n")?;
        }
        // Told the size of a group, the driver's linker would take all the registers that one group may have.
        writeln!(
            f,
            ".visible .entry {ENTRY}(.param .align 8 .b8 words[{}], .param .align 8 .b8 signal[16])",
            8 * code.words
        )?;
        if code.group > 256 {
            // The 65,536 registers that a group may have must hold the largest one.
            writeln!(f, ".maxnreg 64")?;
        }
        writeln!(f, "{{")?;
        if code.local_bytes > 0 {
            put!(f, ".shared .align 16 .b8 team[{}]", code.local_bytes)?;
        }
        self.procedure(f, &code.entry)?;
        if self.signals {
            f.write_str(SIGNAL)?;
        }
        writeln!(f, "    ret;\n}}")
    }
}

impl Module<'_> {
    fn procedure(&self, f: &mut Formatter, procedure: &Procedure) -> fmt::Result {
        for ((ty, letter), count) in TYPES.into_iter().zip(procedure.variables) {
            if count > 0 {
                put!(f, ".reg .{} %{letter}<{count}>", if ty.is_float() { number(ty) } else { bits(ty) })?;
            }
        }
        // Scratch registers, for the steps that take more than one instruction.
        put!(f, ".reg .pred %test;\n    .reg .b32 %x, %y;\n    .reg .f32 %r, %q, %e;\n    .reg .b64 %wide")?;
        for (index, &input) in procedure.inputs.iter().enumerate() {
            put!(f, "ld.param.{} {}, [in{index}]", number(input.ty()), P(input))?;
        }
        // A label is named after the step that opens its block.
        let (mut ifs, mut loops) = (Vec::new(), Vec::new());
        for (at, steps) in quotients::in_sets(&procedure.statements).enumerate() {
            let [step] = steps else {
                self.side_by_side(f, at, steps)?;
                continue;
            };
            match *step {
                Statement::If(condition) => {
                    ifs.push(at);
                    put!(f, "@!{} bra $end{at}", P(condition))
                }
                Statement::Else => {
                    let opened = std::mem::replace(ifs.last_mut().expect("an `If` is open"), at);
                    writeln!(f, "    bra $end{at};\n$end{opened}:")
                }
                Statement::EndIf => writeln!(f, "$end{}:", ifs.pop().expect("an `If` is open")),
                Statement::Loop => {
                    loops.push(at);
                    writeln!(f, "$loop{at}:")
                }
                Statement::While(going) => put!(f, "@!{} bra $end{}", P(going), loops.last().expect("a loop is open")),
                Statement::EndLoop => writeln!(f, "    bra $loop{0};\n$end{0}:", loops.pop().expect("a loop is open")),
                Statement::Compute(to, op, ref args) => self.compute(f, P(to), op, args),
                Statement::Copy(to, from) => put!(f, "mov.{} {}, {}", number(to.ty()), P(to), P(from)),
                Statement::Word(to, index) => put!(f, "ld.param.{} {}, [words+{}]", number(to.ty()), P(to), 8 * index),
                Statement::Id(to, Id::Thread) => put!(f, "mov.u32 {}, %tid.x", P(to)),
                Statement::Id(to, Id::Group) => put!(f, "mov.u32 {}, %ctaid.x", P(to)),
                Statement::Id(to, Id::Groups) => put!(f, "mov.u32 {}, %nctaid.x", P(to)),
                Statement::Id(to, Id::Threads) => put!(f, "mov.u32 {}, %ntid.x", P(to)),
                Statement::Load(ref to, dtype, place) => {
                    let ((space, address), (vector, to)) = (address(f, place)?, vector(to));
                    put!(f, "ld.{space}{vector}.{} {to}, [{address}]", dtype.name().replace('i', "s"))
                }
                Statement::Store(place, dtype, ref from) => {
                    let ((space, address), (vector, from)) = (address(f, place)?, vector(from));
                    put!(f, "st.{space}{vector}.{} [{address}], {from}", dtype.name().replace('i', "s"))
                }
                // With no bound, the driver would spend a dozen instructions on merging a warp's draws.
                Statement::Draw(to, place) => {
                    let (space, address) = address(f, place)?;
                    put!(f, "atom.{space}.inc.u32 {}, [{address}], 0x7fffffff", P(to))
                }
                Statement::Atomic(to, how, place, operand) => {
                    let ((space, address), bits) = (address(f, place)?, width(to.ty()));
                    let (to, operand) = (P(to), P(operand));
                    match how {
                        Atomic::Add => put!(f, "atom.{space}.add.u{bits} {to}, [{address}], {operand}"),
                        Atomic::Max => put!(f, "atom.{space}.max.u{bits} {to}, [{address}], {operand}"),
                        Atomic::Claim => put!(f, "atom.{space}.cas.b{bits} {to}, [{address}], 0, {operand}"),
                    }
                }
                Statement::Call(ref to, routine, ref args) => call(f, to, routine, args),
                Statement::Barrier => put!(f, "bar.sync 0"),
            }?;
        }
        Ok(())
    }

    /// Writes several `f32` quotients or square roots, which [share one branch](quotients).
    fn side_by_side(&self, f: &mut Formatter, label: usize, steps: &[Statement]) -> fmt::Result {
        let each = || steps.iter().filter_map(quotients::parts);
        put!(f, "setp.eq.u32 %test, 0, 0")?;
        each().try_for_each(|(to, op, args)| {
            quotients::write_usual_case(f, P(to), op, P(args[0]), P(args[args.len() - 1]))
        })?;
        put!(f, "@%test bra $end{label}")?;
        each().try_for_each(|(to, op, args)| self.compute(f, P(to), op, args))?;
        writeln!(f, "$end{label}:")
    }

    /// Float arithmetic always names its rounding, which also forbids the driver to fuse it.
    fn compute(&self, f: &mut Formatter, to: P, op: Op, args: &[Term]) -> fmt::Result {
        let [a, b, c] = std::array::from_fn(|index| P(args[index.min(args.len() - 1)]));
        let (ty, from) = (to.0.ty(), args[0].ty());
        let (t, s, raw) = (number(ty), number(from), bits(ty));
        let rn = if ty.is_float() { ".rn" } else { "" };
        match op {
            Op::Add => put!(f, "add{rn}.{t} {to}, {a}, {b}"),
            Op::Sub => put!(f, "sub{rn}.{t} {to}, {a}, {b}"),
            Op::Mul if ty.is_int() => put!(f, "mul.lo.{t} {to}, {a}, {b}"),
            Op::Mul => put!(f, "mul.rn.{t} {to}, {a}, {b}"),
            Op::Neg => put!(f, "neg.{t} {to}, {a}"),
            Op::Abs => put!(f, "abs.{t} {to}, {a}"),
            // These order -0 below +0, but without `.NaN` they prefer a number to a NaN.
            Op::Min | Op::Max => {
                let name = if op == Op::Min { "min" } else { "max" };
                match ty {
                    Ty::I32 | Ty::I64 => put!(f, "{name}.{t} {to}, {a}, {b}"),
                    Ty::F32 if self.compiler.ampere => put!(f, "{name}.NaN.f32 {to}, {a}, {b}"),
                    _ => {
                        put!(f, "setp.nan.{t} %test, {a}, {b}")?;
                        put!(f, "{name}.{t} {to}, {a}, {b}")?;
                        put!(f, "selp.{t} {to}, {}, {to}, %test", P(Term::Const(ty, ty.bits_of(f64::NAN))))
                    }
                }
            }
            Op::Div => put!(f, "div.rn.{t} {to}, {a}, {b}"),
            Op::Fma => put!(f, "fma.rn.{t} {to}, {a}, {b}, {c}"),
            Op::Sqrt => put!(f, "sqrt.rn.{t} {to}, {a}"),
            Op::Floor => put!(f, "cvt.rmi.{t}.{t} {to}, {a}"),
            Op::Ceil => put!(f, "cvt.rpi.{t}.{t} {to}, {a}"),
            Op::Trunc => put!(f, "cvt.rzi.{t}.{t} {to}, {a}"),
            Op::Round => put!(f, "cvt.rni.{t}.{t} {to}, {a}"),
            Op::And => put!(f, "and.{raw} {to}, {a}, {b}"),
            Op::Or => put!(f, "or.{raw} {to}, {a}, {b}"),
            Op::Xor => put!(f, "xor.{raw} {to}, {a}, {b}"),
            Op::Not => put!(f, "not.{raw} {to}, {a}"),
            // A count has 32 bits, and is clamped to the width.
            Op::Shl | Op::Shr | Op::Sar => {
                let count = match b.0 {
                    Term::Const(_, count) => count.min(width(ty) as u64).to_string(),
                    Term::Var(Ty::I32, _) => b.to_string(),
                    Term::Var(..) => {
                        put!(f, "min.u64 %wide, {b}, 64")?;
                        put!(f, "cvt.u32.u64 %x, %wide")?;
                        "%x".into()
                    }
                };
                let (name, suffix) = (if op == Op::Shl { "shl" } else { "shr" }, if op == Op::Sar { t } else { raw });
                put!(f, "{name}.{suffix} {to}, {a}, {count}")
            }
            Op::MulWide => {
                put!(f, "cvt.u32.u64 %x, {a}")?;
                put!(f, "cvt.u32.u64 %y, {b}")?;
                put!(f, "mul.wide.u32 {to}, %x, %y")
            }
            Op::Lookup(table) => {
                put!(f, "cvt.u32.u{} %x, {a}", width(ty))?;
                put!(f, "and.b32 %x, %x, {}", table.entries() - 1)?;
                put!(f, "mov.u64 %wide, tables")?;
                put!(f, "mad.wide.u32 %wide, %x, {}, %wide", width(ty) / 8)?;
                put!(f, "ld.global.nc.{raw} {to}, [%wide+{}]", self.code.tables.offset(table))
            }
            Op::Eq => put!(f, "setp.eq.{s} {to}, {a}, {b}"),
            Op::Ne if from.is_float() => put!(f, "setp.neu.{s} {to}, {a}, {b}"),
            Op::Ne => put!(f, "setp.ne.{s} {to}, {a}, {b}"),
            Op::Lt => put!(f, "setp.lt.{s} {to}, {a}, {b}"),
            Op::Le => put!(f, "setp.le.{s} {to}, {a}, {b}"),
            Op::Below => put!(f, "setp.lo.u{} {to}, {a}, {b}", width(from)),
            Op::Select => put!(f, "selp.{t} {to}, {b}, {c}, {a}"),
            Op::Convert => {
                let rounding = match (from, ty) {
                    (Ty::F32, Ty::F64) => "",
                    (Ty::F32 | Ty::F64, Ty::I32 | Ty::I64) => ".rzi",
                    _ => rn,
                };
                put!(f, "cvt{rounding}.{t}.{s} {to}, {a}")
            }
            Op::Widen => put!(f, "cvt.u64.u32 {to}, {a}"),
            Op::FromHalf => writeln!(f, "    {{ .reg .b16 %half; cvt.u16.u32 %half, {a}; cvt.f32.f16 {to}, %half; }}"),
            Op::ToHalf => writeln!(f, "    {{ .reg .b16 %half; cvt.rn.f16.f32 %half, {a}; cvt.u32.u16 {to}, %half; }}"),
            Op::Bitcast => put!(f, "mov.{raw} {to}, {a}"),
            _ => unreachable!("{op:?} computes nothing"),
        }
    }
}

/// The state space and the address of a place.
fn address(f: &mut Formatter, place: Location) -> Result<(&'static str, String), fmt::Error> {
    match place {
        Location::Global(_, position) => Ok(("global", P(position).to_string())),
        Location::Local(position) => {
            put!(f, "mov.u32 %x, team")?;
            put!(f, "add.u32 %x, %x, {}", P(position))?;
            Ok(("shared", "%x".into()))
        }
    }
}

/// The qualifier and the operand for moving these numbers at once.
fn vector(numbers: &[Term]) -> (String, String) {
    match numbers {
        [only] => (String::new(), P(*only).to_string()),
        _ => (format!(".v{}", numbers.len()), format!("{{{}}}", List(numbers.iter().copied().map(P)))),
    }
}

fn call(f: &mut Formatter, results: &[Term], routine: usize, args: &[Term]) -> fmt::Result {
    let (suffix, size) = (number(args[0].ty()), args[0].ty().dtype().size());
    writeln!(f, "    {{")?;
    for (index, &arg) in args.iter().enumerate() {
        put!(f, ".param .{suffix} arg{index}")?;
        put!(f, "st.param.{suffix} [arg{index}], {}", P(arg))?;
    }
    put!(f, ".param .align 8 .b8 back[{}]", size * results.len())?;
    put!(f, "call (back), routine{routine}, ({})", List((0..args.len()).map(|index| format!("arg{index}"))))?;
    for (index, &result) in results.iter().enumerate() {
        put!(f, "ld.param.{suffix} {}, [back+{}]", P(result), index * size)?;
    }
    writeln!(f, "    }}")
}
