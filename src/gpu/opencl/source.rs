//! Prints a kernel as OpenCL C 1.2.

use std::fmt::{self, Display, Formatter};

use pointfuse_dyn::ir::{self, Op, Ty};

use crate::gpu::code::{Atomic, Code, ENTRY, Id, List, Location, Procedure, Statement, TYPES, Term};
use crate::{Compiler, DType, Error, ExecutionMode, GpuLayout, Result};

/// Translates kernels to OpenCL C. The default is for a device with all of IEEE 754 arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenClCompiler {
    /// Whether the device has `f64`.
    pub(crate) doubles: bool,
    /// Whether it keeps subnormal `f32` numbers.
    pub(crate) subnormals: bool,
    /// Whether it can round `f32` quotients and square roots correctly.
    pub(crate) exact_division: bool,
}

impl Default for OpenClCompiler {
    fn default() -> Self {
        OpenClCompiler { doubles: true, subnormals: true, exact_division: true }
    }
}

impl Compiler for OpenClCompiler {
    type Options = GpuLayout;
    type Code = String;

    fn name(&self) -> &'static str {
        "opencl"
    }

    fn target(&self) -> &str {
        if self.exact_division { "OpenCL C 1.2" } else { "OpenCL C 1.2, dividing in f64" }
    }

    fn lower(&self, kernel: &ir::Kernel, layout: &GpuLayout, mode: ExecutionMode) -> Result<String> {
        Code::check_portable(kernel)?;
        let code = Code::new(kernel, layout, mode);
        let steps =
            || code.routines.iter().map(|(_, routine)| routine).chain([&code.entry]).flat_map(|p| &p.statements);
        let computes = |holds: &dyn Fn(Op, Ty) -> bool| {
            steps().any(|step| match step {
                Statement::Compute(to, op, args) => args.iter().chain([to]).any(|val| holds(*op, val.ty())),
                _ => false,
            })
        };
        let stores_doubles = kernel.inputs().iter().chain(kernel.outputs()).any(|dtype| dtype.part() == DType::F64);
        let doubles = stores_doubles || computes(&|_, ty| ty == Ty::F64);
        let widened = !self.exact_division && computes(&|op, ty| ty == Ty::F32 && matches!(op, Op::Div | Op::Sqrt));
        let lacks = |what: &str| Err(Error::Unavailable { backend: "opencl", reason: format!("the device {what}") });
        if doubles && !self.doubles {
            return lacks("has no f64, which this formula needs");
        }
        if widened && !self.doubles {
            return lacks("has neither exact f32 division and square roots nor f64 to compute them in");
        }
        if !self.subnormals && computes(&|_, ty| ty == Ty::F32) {
            return lacks("flushes subnormal f32 numbers to zero, so its results would differ from the CPU's");
        }
        Ok(Source { code: &code, doubles: doubles || widened, widened }.to_string())
    }
}

/// Without an extension, a `half` can only be loaded and stored.
const HALVES: &str = "
float from_half(ushort bits) { return vload_half(0, (const half *)&bits); }
uint to_half(float value) { ushort bits; vstore_half_rte(value, 0, (half *)&bits); return bits; }
";

struct Source<'a> {
    code: &'a Code,
    doubles: bool,
    /// Whether `f32` division and square roots go through `f64`, where rounding twice is harmless.
    widened: bool,
}

/// Integers are unsigned, so that they wrap.
fn lane(ty: Ty) -> &'static str {
    ["bool", "uint", "ulong", "float", "double"][ty as usize]
}

fn signed(ty: Ty) -> &'static str {
    if ty.is_wide() { "long" } else { "int" }
}

fn unsigned(ty: Ty) -> &'static str {
    if ty.is_wide() { "ulong" } else { "uint" }
}

/// The type of `count` numbers in memory.
fn stored(dtype: DType, count: usize) -> String {
    let names = ["uchar", "char", "short", "int", "long", "uchar", "ushort", "uint", "ulong", "float", "double"];
    let name = names[dtype as usize];
    if count == 1 { name.into() } else { format!("{name}{count}") }
}

/// Prints a term as C.
#[derive(Clone, Copy)]
struct C(Term);

impl Display for C {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.0 {
            Term::Var(ty, number) => write!(f, "{}{number}", TYPES[ty as usize].1),
            Term::Const(Ty::F32, bits) => write!(f, "as_float({bits:#x}u)"),
            Term::Const(Ty::F64, bits) => write!(f, "as_double({bits:#x}ul)"),
            Term::Const(Ty::I64, bits) => write!(f, "{bits}ul"),
            Term::Const(_, bits) => write!(f, "{bits}u"),
        }
    }
}

fn pointer(place: Location, pointee: &str) -> String {
    match place {
        Location::Global(buffer, position) => format!("(global {pointee} *)(buffer{buffer} + {})", C(position)),
        Location::Local(position) => format!("(local {pointee} *)((local char *)shared + {})", C(position)),
    }
}

impl Display for Source<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let code = self.code;
        writeln!(f, "#pragma OPENCL FP_CONTRACT OFF")?;
        if self.doubles {
            writeln!(f, "#pragma OPENCL EXTENSION cl_khr_fp64 : enable")?;
        }
        if code.entry.statements.iter().any(|step| matches!(step, Statement::Atomic(..))) {
            writeln!(f, "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable")?;
            writeln!(f, "#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable")?;
        }
        let converts_half = |step: &Statement| matches!(step, Statement::Compute(_, Op::FromHalf | Op::ToHalf, _));
        if code.entry.statements.iter().any(converts_half) {
            f.write_str(HALVES)?;
        }
        let tables = "global const char *restrict tables";
        for (number, (name, routine)) in code.routines.iter().enumerate() {
            let (ty, count) = (lane(routine.inputs[0].ty()), routine.outputs.len());
            writeln!(f, "\n// {name}\ntypedef struct {{ {ty} at[{count}]; }} results{number};")?;
            let inputs = List((0..routine.inputs.len()).map(|index| format!("{ty} in{index}")));
            writeln!(f, "__attribute__((noinline)) results{number} routine{number}({tables}, {inputs}) {{")?;
            self.procedure(f, routine)?;
            let outputs = List(routine.outputs.iter().copied().map(C));
            writeln!(f, "    results{number} results = {{{{{outputs}}}}};\n    return results;\n}}")?;
        }
        writeln!(f, "\ntypedef struct {{ ulong at[{}]; }} launch;\n", code.words)?;
        writeln!(f, "__attribute__((reqd_work_group_size({}, 1, 1)))", code.group)?;
        let buffers = List((0..code.buffers).map(|index| format!("global char *buffer{index}")));
        writeln!(f, "kernel void {ENTRY}(launch words, {tables}, {buffers}) {{")?;
        if code.local_bytes > 0 {
            writeln!(f, "    local ulong2 shared[{}];", code.local_bytes.div_ceil(16))?;
        }
        self.procedure(f, &code.entry)?;
        writeln!(f, "}}")
    }
}

impl Source<'_> {
    fn procedure(&self, f: &mut Formatter, procedure: &Procedure) -> fmt::Result {
        for ((ty, _), count) in TYPES.into_iter().zip(procedure.variables) {
            for first in (0..count).step_by(16) {
                let names = List((first..count.min(first + 16)).map(|number| C(Term::Var(ty, number))));
                writeln!(f, "    {} {names};", lane(ty))?;
            }
        }
        for (index, &input) in procedure.inputs.iter().enumerate() {
            writeln!(f, "    {} = in{index};", C(input))?;
        }
        let mut depth = 1;
        for step in &procedure.statements {
            depth -= usize::from(matches!(step, Statement::Else | Statement::EndIf | Statement::EndLoop));
            write!(f, "{:1$}", "", 4 * depth.min(12))?;
            depth += usize::from(matches!(step, Statement::If(_) | Statement::Else | Statement::Loop));
            self.step(f, step)?;
            writeln!(f)?;
        }
        Ok(())
    }

    fn step(&self, f: &mut Formatter, step: &Statement) -> fmt::Result {
        match *step {
            Statement::Compute(to, op, ref args) => {
                write!(f, "{} = ", C(to))?;
                self.expression(f, op, to.ty(), args)?;
                write!(f, ";")
            }
            Statement::Copy(to, from) => write!(f, "{} = {};", C(to), C(from)),
            Statement::Word(to, index) => {
                write!(f, "{} = as_{}(({})words.at[{index}]);", C(to), lane(to.ty()), unsigned(to.ty()))
            }
            Statement::Id(to, Id::Thread) => write!(f, "{} = get_local_id(0);", C(to)),
            Statement::Id(to, Id::Group) => write!(f, "{} = get_group_id(0);", C(to)),
            Statement::Id(to, Id::Groups) => write!(f, "{} = get_num_groups(0);", C(to)),
            Statement::Id(to, Id::Threads) => write!(f, "{} = get_local_size(0);", C(to)),
            Statement::Load(ref to, dtype, place) => {
                let ty = stored(dtype, to.len());
                if let [only] = to[..] {
                    return write!(f, "{} = *{};", C(only), pointer(place, &ty));
                }
                write!(f, "{{ {ty} all = *{};", pointer(place, &ty))?;
                to.iter().enumerate().try_for_each(|(index, &to)| write!(f, " {} = all.s{index};", C(to)))?;
                write!(f, " }}")
            }
            Statement::Store(place, dtype, ref from) => {
                let ty = stored(dtype, from.len());
                write!(f, "*{} = ({ty})({});", pointer(place, &ty), List(from.iter().copied().map(C)))
            }
            Statement::Draw(to, place) => write!(f, "{} = atomic_inc({});", C(to), pointer(place, "volatile uint")),
            Statement::Atomic(to, how, place, operand) => {
                let prefix = if to.ty().is_wide() { "atom" } else { "atomic" };
                let (place, to, operand) = (pointer(place, &format!("volatile {}", lane(to.ty()))), C(to), C(operand));
                match how {
                    Atomic::Add => write!(f, "{to} = {prefix}_add({place}, {operand});"),
                    Atomic::Max => write!(f, "{to} = {prefix}_max({place}, {operand});"),
                    Atomic::Claim => write!(f, "{to} = {prefix}_cmpxchg({place}, 0u, {operand});"),
                }
            }
            Statement::Call(ref to, routine, ref args) => {
                write!(
                    f,
                    "{{ results{routine} all = routine{routine}(tables, {});",
                    List(args.iter().copied().map(C))
                )?;
                to.iter().enumerate().try_for_each(|(index, &to)| write!(f, " {} = all.at[{index}];", C(to)))?;
                write!(f, " }}")
            }
            Statement::If(condition) => write!(f, "if ({}) {{", C(condition)),
            Statement::Else => write!(f, "}} else {{"),
            Statement::Loop => write!(f, "for (;;) {{"),
            Statement::While(condition) => write!(f, "if (!{}) break;", C(condition)),
            Statement::EndIf | Statement::EndLoop => write!(f, "}}"),
            Statement::Barrier => write!(f, "barrier(CLK_LOCAL_MEM_FENCE);"),
        }
    }

    fn expression(&self, f: &mut Formatter, op: Op, ty: Ty, args: &[Term]) -> fmt::Result {
        let [a, b, c] = std::array::from_fn(|index| C(args[index.min(args.len() - 1)]));
        let from = args[0].ty();
        let (name, int, uint, bits) = (lane(ty), signed(from), unsigned(from), if from.is_wide() { 64 } else { 32 });
        let sign = if from.is_int() { format!("({int})") } else { String::new() };
        let widened = self.widened && ty == Ty::F32;
        match op {
            Op::Add => write!(f, "{a} + {b}"),
            Op::Sub => write!(f, "{a} - {b}"),
            Op::Mul => write!(f, "{a} * {b}"),
            Op::Neg => write!(f, "-{a}"),
            Op::Abs if ty.is_int() => write!(f, "{sign}{a} < 0 ? -{a} : {a}"),
            Op::Abs => write!(f, "fabs({a})"),
            Op::Min if ty.is_int() => write!(f, "{sign}{a} < {sign}{b} ? {a} : {b}"),
            Op::Max if ty.is_int() => write!(f, "{sign}{a} < {sign}{b} ? {b} : {a}"),
            // The two choices differ only for zeros and NaNs, where merging their bits gives -0 and NaN. Nested
            // choices would become branches, which drivers take five times as long to compile.
            Op::Min | Op::Max => {
                let (before, flip) = if op == Op::Min { ('<', "") } else { ('>', "-") };
                let choice = |x: C, y: C| format!("as_{uint}({flip}({x} {before} {y} ? {x} : {y}))");
                write!(f, "{flip}as_{name}({} | {})", choice(a, b), choice(b, a))
            }
            Op::Div if widened => write!(f, "(float)((double){a} / (double){b})"),
            Op::Div => write!(f, "{a} / {b}"),
            Op::Fma => write!(f, "fma({a}, {b}, {c})"),
            Op::Sqrt if widened => write!(f, "(float)sqrt((double){a})"),
            Op::Sqrt => write!(f, "sqrt({a})"),
            Op::Floor => write!(f, "floor({a})"),
            Op::Ceil => write!(f, "ceil({a})"),
            Op::Trunc => write!(f, "trunc({a})"),
            Op::Round => write!(f, "rint({a})"),
            Op::And => write!(f, "{a} & {b}"),
            Op::Or => write!(f, "{a} | {b}"),
            Op::Xor => write!(f, "{a} ^ {b}"),
            Op::Not if ty == Ty::Bool => write!(f, "!{a}"),
            Op::Not => write!(f, "~{a}"),
            // OpenCL takes shift counts modulo the width.
            Op::Shl => write!(f, "{b} < {bits} ? {a} << {b} : 0"),
            Op::Shr => write!(f, "{b} < {bits} ? {a} >> {b} : 0"),
            Op::Sar => write!(f, "{sign}{a} >> ({b} < {bits} ? {b} : {})", bits - 1),
            Op::MulWide => write!(f, "(ulong)(uint){a} * (uint){b}"),
            Op::Lookup(table) => {
                let offset = self.code.tables.offset(table);
                write!(f, "((global const {name} *)(tables + {offset}))[(uint){a} & {}]", table.entries() - 1)
            }
            Op::Eq => write!(f, "{a} == {b}"),
            Op::Ne => write!(f, "{a} != {b}"),
            Op::Lt => write!(f, "{sign}{a} < {sign}{b}"),
            Op::Le => write!(f, "{sign}{a} <= {sign}{b}"),
            Op::Below => write!(f, "{a} < {b}"),
            Op::Select => write!(f, "{a} ? {b} : {c}"),
            // A plain cast that is out of range would be undefined, even if its result is discarded.
            Op::Convert if from.is_float() && ty.is_int() => write!(f, "convert_{}_sat({a})", signed(ty)),
            Op::Convert => write!(f, "({name}){sign}{a}"),
            Op::Widen => write!(f, "{a}"),
            Op::FromHalf => write!(f, "from_half({a})"),
            Op::ToHalf => write!(f, "to_half({a})"),
            Op::Bitcast => write!(f, "as_{name}({a})"),
            _ => unreachable!("{op:?} computes nothing"),
        }
    }
}
