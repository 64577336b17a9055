//! The text form of each stage, for people and for snapshots.

use pointfuse_dyn::ir::Kernel;

use super::inst::{
    Action, Allocated, FIRST_MASK, Gather, Inst, Memory, NO_REGISTER, NONE, Offsets, Operand, TableAt, VectorUnit,
    Virtual,
};
use super::select::Selected;
use super::target::mnemonic;
use super::vectorise::Vectorised;

pub fn vectorised(kernel: &Kernel, Vectorised { unit, step, interleaved, .. }: Vectorised) -> String {
    format!("; {step} points a step, {interleaved} side by side, in vectors of {} bits\n{kernel}", unit.bits)
}

pub fn selected(selected: &Selected, unit: VectorUnit) -> String {
    let name = |value: Virtual| match selected.virtuals[value as usize].memory {
        Some(constant) => Some(memory(constant)),
        None => (value != NONE).then(|| format!("t{value}")),
    };
    selected
        .insts
        .iter()
        .map(|inst: &Inst| line(name(inst.result), inst.action, &inst.sources.map(name), unit))
        .collect()
}

pub fn allocated(insts: &[Allocated], unit: VectorUnit) -> String {
    let name = |register| match register {
        NO_REGISTER => None,
        FIRST_MASK.. => Some(format!("mask{}", register - FIRST_MASK)),
        _ => Some(format!("r{register}")),
    };
    let inst = |inst: &Allocated| {
        let last = match inst.last {
            Operand::Register(register) => name(register),
            Operand::Memory(place) => Some(memory(place)),
        };
        line(name(inst.result), inst.action, &[name(inst.first), last, name(inst.mask)], unit)
    };
    insts.iter().map(inst).collect()
}

fn memory(memory: Memory) -> String {
    match memory {
        Memory::Frame(offset) => format!("frame[{offset}]"),
        Memory::Pool(offset) | Memory::Splat { offset, .. } => format!("pool[{offset}]"),
        Memory::Param { index, .. } => format!("param{index}"),
        Memory::LastOffset { table, .. } => format!("last{table}"),
    }
}

fn line(result: Option<String>, action: Action, sources: &[Option<String>], unit: VectorUnit) -> String {
    let action = match action {
        Action::Compute(_) | Action::MultiplyAdd { .. } => mnemonic(action, unit),
        Action::WithRow { operation, rows, lane } => {
            format!(
                "{} row of {} at lane {lane}",
                mnemonic(Action::Compute(operation), unit),
                memory(Memory::Pool(rows))
            )
        }
        Action::Splat { array, offset, .. } => format!("splat array{array}[{offset}]"),
        Action::Load { array, offset, dtype } => format!("load.{dtype} array{array}[{offset}]"),
        Action::Gather(Gather { table, dtype, imaginary, offsets, first_lane, lanes }) => {
            let table = match table {
                TableAt::Pool(offset) => memory(Memory::Pool(offset)),
                TableAt::Batch(table) => format!("table{table}"),
            };
            let part = if imaginary { "im" } else { dtype.name() };
            let array = match offsets {
                Offsets::Lanes { .. } => String::new(),
                Offsets::Bytes { array, offset } => format!(" array{array}[{offset}]"),
            };
            format!("gather.{part} {table} lanes {first_lane}..{} of{array}", first_lane + lanes)
        }
        Action::Store { array, offset, .. } => format!("store array{array}[{offset}]"),
        Action::Next(variable) => format!("next t{variable}"),
        Action::End { .. } => "end".into(),
        other => format!("{other:?}").to_lowercase(),
    };
    let sources: String = sources.iter().flatten().flat_map(|source| [" ", source]).collect();
    format!("{}{action}{sources}\n", result.map_or(String::new(), |result| result + " = "))
}
