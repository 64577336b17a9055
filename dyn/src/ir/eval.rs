//! Runs a kernel at one point, plainly. It folds constants and computes hoisted parameters.

use smallvec::{SmallVec, smallvec};

use super::{Kernel, Op, Raised, Routine, Ty};
use crate::math::lane::{Int, Lane, Real};
use crate::math::{Native, half};

/// A host number that can be given by its bits.
trait Bits: Lane<Bool = bool> {
    fn decode(bits: u64) -> Self;
    fn encode(self) -> u64;
}

macro_rules! bits {
    ($($t:ty: $word:ty),*) => {$(
        impl Bits for Native<$t> {
            fn decode(bits: u64) -> Self {
                Native(bytemuck::cast(bits as $word))
            }
            fn encode(self) -> u64 {
                bytemuck::cast::<$t, $word>(self.0).into()
            }
        }
    )*};
}

bits!(i32: u32, f32: u32, i64: u64, f64: u64);

/// The result, of type `ty`, of a computing primitive whose first operand has the type `from`.
pub(super) fn compute(op: Op, ty: Ty, from: Ty, args: [u64; 3]) -> u64 {
    let [a, b, c] = args;
    match (op, from) {
        (Op::Select, _) => [c, b][a as usize],
        (Op::Bitcast | Op::Widen, _) => a,
        (Op::FromHalf, _) => half::from_half(a as u32).to_bits().into(),
        (Op::ToHalf, _) => half::to_half(f32::from_bits(a as u32)).into(),
        (Op::And, _) => a & b,
        (Op::Or, _) => a | b,
        (Op::Xor, _) => a ^ b,
        (Op::Not, _) => a ^ ty.ones(),
        (Op::Convert, Ty::I32) => convert_int((a as i32).into(), ty),
        (Op::Convert, Ty::I64) => convert_int(a as i64, ty),
        (Op::Convert, Ty::F32) => ty.bits_of(f32::from_bits(a as u32).into()),
        (Op::Convert, _) => ty.bits_of(f64::from_bits(a)),
        (_, Ty::I32) => int::<Native<i32>>(op, args),
        (_, Ty::I64) => int::<Native<i64>>(op, args),
        (_, Ty::F32) => real::<Native<f32>>(op, args),
        _ => real::<Native<f64>>(op, args),
    }
}

fn convert_int(value: i64, ty: Ty) -> u64 {
    match ty {
        Ty::F32 => (value as f32).to_bits().into(),
        Ty::F64 => (value as f64).to_bits(),
        _ => value as u64 & ty.ones(),
    }
}

fn real<R: Real + Bits>(op: Op, args: [u64; 3]) -> u64 {
    let [a, b, c] = args.map(R::decode);
    R::encode(match op {
        Op::Div => a / b,
        Op::Fma => a.fma(b, c),
        Op::Sqrt => a.sqrt(),
        Op::Floor => a.floor(),
        Op::Ceil => a.ceil(),
        Op::Trunc => a.trunc(),
        Op::Round => a.round(),
        _ => return number(op, a, b),
    })
}

fn int<I: Int + Bits>(op: Op, args: [u64; 3]) -> u64 {
    let [a, b, _] = args.map(I::decode);
    I::encode(match op {
        Op::Shl => a.shift_left(b),
        Op::Shr => a.shift_right(b),
        Op::Sar => a.shift_signed(b),
        Op::MulWide => a.mul_wide(b),
        Op::Lookup(table) => a.lookup(table),
        Op::Below => return a.below(b).into(),
        _ => return number(op, a, b),
    })
}

fn number<N: Bits>(op: Op, a: N, b: N) -> u64 {
    match op {
        Op::Add => (a + b).encode(),
        Op::Sub => (a - b).encode(),
        Op::Mul => (a * b).encode(),
        Op::Neg => (-a).encode(),
        Op::Abs => a.abs().encode(),
        Op::Min => a.min(b).encode(),
        Op::Max => a.max(b).encode(),
        Op::Eq => a.eq(b).into(),
        Op::Ne => a.ne(b).into(),
        Op::Lt => a.lt(b).into(),
        Op::Le => a.le(b).into(),
        _ => unreachable!("{op:?} does not apply to this type"),
    }
}

pub(super) fn run_routine(routine: &Routine, args: &[u64], output: u8) -> u64 {
    if let Some(closure) = routine.closure() {
        return closure.call(&SmallVec::<[_; 4]>::from_iter(args.iter().copied().map(f64::from_bits))).to_bits();
    }
    let kernel = routine.kernel();
    let inputs: SmallVec<[_; 4]> = args.iter().map(|&bits| [bits, 0]).collect();
    let mut outputs: SmallVec<[_; 4]> = smallvec![[0; 2]; kernel.outputs().len()];
    kernel.eval(&inputs, &[], &mut outputs);
    outputs[usize::from(output)][0]
}

impl Kernel {
    /// Runs the kernel at one point. Each element is the bits of its lane and, if it is complex,
    /// those of its imaginary part. If the point raises a fault, it stops there and gives that.
    ///
    /// The kernel must read no [tables](Self::tables).
    pub fn eval(&self, inputs: &[[u64; 2]], params: &[u64], outputs: &mut [[u64; 2]]) -> Option<Raised> {
        self.eval_with_tables(inputs, params, &[], outputs)
    }

    /// The same for any kernel, given the elements of each table. None may be empty.
    pub fn eval_with_tables(
        &self,
        inputs: &[[u64; 2]],
        params: &[u64],
        tables: &[Vec<[u64; 2]>],
        outputs: &mut [[u64; 2]],
    ) -> Option<Raised> {
        let mut values: SmallVec<[u64; 64]> = smallvec![0; self.insts.len()];
        let mut loops = Vec::new();
        let mut updates = Vec::new();
        let mut at = 0;
        while let Some(inst) = self.insts.get(at) {
            let args = inst.args.map(|arg| values[arg.index()]);
            match inst.op {
                Op::Const(bits) => values[at] = bits,
                Op::Param(slot) => values[at] = params[slot as usize],
                Op::Load(slot) => values[at] = inputs[slot as usize][0],
                Op::LoadIm(slot) => values[at] = inputs[slot as usize][1],
                Op::Gather { table, imaginary, .. } => {
                    let elements = &tables[table as usize];
                    values[at] = elements[args[0].min(elements.len() as u64 - 1) as usize][usize::from(imaginary)];
                }
                Op::Store(slot) => outputs[slot as usize] = [args[0], 0],
                Op::StorePair(slot) => outputs[slot as usize] = [args[0], args[1]],
                Op::Raise(fault) if args[0] != 0 => return Some(fault.into()),
                Op::Report if args[0] != 0 => {
                    let detail = compute(Op::Convert, Ty::I64, self[inst.args[2]].ty, [args[2], 0, 0]);
                    return Some(Raised { fault: args[1] as u32, detail: detail as i64 });
                }
                Op::Raise(_) | Op::Report | Op::Pack => {}
                Op::Patch(..) if args[0] == 0 => values[at] = args[1],
                Op::Patch(routine, output) => {
                    let list = self.unpack(inst.args[2]);
                    let list: SmallVec<[u64; 4]> = list.iter().map(|arg| values[arg.index()]).collect();
                    values[at] = run_routine(routine, &list, output);
                }
                Op::Loop => loops.push(self.loop_at(at)),
                Op::While if args[0] != 0 => {}
                Op::While => at = loops.pop().expect("a test is in a loop").end,
                Op::Next => updates.push((inst.args[0], args[1])),
                Op::End => {
                    updates.drain(..).for_each(|(state, bits)| values[state.index()] = bits);
                    at = loops.last().expect("an end closes a loop").states.end - 1;
                }
                Op::State | Op::Final => values[at] = args[0],
                Op::Unfinished | Op::Suspended => values[at] = 0,
                op => values[at] = compute(op, inst.ty, self[inst.args[0]].ty, args),
            }
            at += 1;
        }
        None
    }
}
