//! The text form of a kernel, for people and for snapshots.

use std::fmt;

use super::{Kernel, Op, Ty, Value};

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut depth = 0;
        for (value, inst) in self.values() {
            if matches!(inst.op, Op::Const(_) | Op::Pack) {
                continue;
            }
            depth -= usize::from(inst.op == Op::End);
            write!(f, "{:1$}", "", 2 * depth.min(16))?;
            depth += usize::from(inst.op == Op::Loop);
            if inst.ty != Ty::Unit {
                write!(f, "v{}: {} = ", value.index(), inst.ty.dtype())?;
            }
            match inst.op {
                Op::Param(slot) => write!(f, "param {slot}"),
                Op::Load(slot) => write!(f, "load.{} in{slot}", self.inputs[slot as usize]),
                Op::LoadIm(slot) => write!(f, "load.im in{slot}"),
                Op::Gather { table, imaginary: true, .. } => write!(f, "gather.im table{table}"),
                Op::Gather { table, dtype, .. } => write!(f, "gather.{dtype} table{table}"),
                Op::Store(slot) | Op::StorePair(slot) => write!(f, "store.{} out{slot}", self.outputs[slot as usize]),
                Op::Raise(fault) => write!(f, "raise fault{fault} if"),
                Op::Lookup(table) => write!(f, "lookup {}", table.name),
                Op::Patch(routine, output) => write!(f, "patch {}#{output}", routine.name()),
                op => f.write_str(&format!("{op:?}").to_lowercase()),
            }?;
            for operand in inst.operands().iter().flat_map(|&list| self.unpack(list)) {
                self.write_operand(f, operand)?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

impl Kernel {
    fn write_operand(&self, f: &mut fmt::Formatter<'_>, value: Value) -> fmt::Result {
        match (self.constant(value), self[value].ty) {
            (None, _) => write!(f, " v{}", value.index()),
            (Some(bits), Ty::F32) => write!(f, " {:?}", f32::from_bits(bits as u32)),
            (Some(bits), Ty::F64) => write!(f, " {:?}", f64::from_bits(bits)),
            (Some(bits), Ty::Bool) => write!(f, " {}", bits != 0),
            (Some(bits @ ..4096), _) => write!(f, " {bits}"),
            (Some(bits), _) => write!(f, " {bits:#x}"),
        }
    }
}
