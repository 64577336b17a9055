//! Machine code as assembly text.

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};

use super::assembler::{Assembler, Rm};
use crate::jit::inst::{Action, NO_REGISTER, VectorUnit};

pub fn disassemble(bytes: &[u8], step: usize) -> String {
    let mut text = format!("; {step} points a step; constants at rbx, parameters at r13, spills at rbp\n");
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_space_after_operand_separator(true);
    for inst in Decoder::new(64, bytes, DecoderOptions::NONE) {
        text += &format!("{:6x}  ", inst.ip());
        formatter.format(&inst, &mut text);
        text.push('\n');
    }
    text
}

/// The name of an operation, and its constant if it has one. It is found by encoding it on any registers.
pub fn mnemonic(action: Action, unit: VectorUnit) -> String {
    let op = match action {
        Action::MultiplyAdd { operation, addend } => operation.with_addend_at(addend),
        Action::Compute(operation) => operation,
        _ => unreachable!("no other action needs the target to name it"),
    };
    let (mut asm, mut text) = (Assembler { bytes: Vec::new(), unit }, String::new());
    asm.compute(op, 0, NO_REGISTER, Rm::Reg(0), NO_REGISTER);
    IntelFormatter::new()
        .format_mnemonic(&Decoder::new(64, &asm.bytes, DecoderOptions::NO_INVALID_CHECK).decode(), &mut text);
    op.imm.map_or(text.clone(), |imm| format!("{text}({imm:#x})"))
}
