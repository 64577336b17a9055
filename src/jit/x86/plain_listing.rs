//! Stands for `listing` in a build that has no disassembler.

use crate::jit::inst::{Action, VectorUnit};

pub fn disassemble(bytes: &[u8], step: usize) -> String {
    let heading = format!("; {step} points a step; for assembly, turn on pointfuse's feature `disassembly`\n");
    let line = |bytes: &[u8]| bytes.iter().map(|byte| format!(" {byte:02x}")).collect::<String>() + "\n";
    heading + &bytes.chunks(16).map(line).collect::<String>()
}

pub fn mnemonic(action: Action, _: VectorUnit) -> String {
    format!("{action:?}")
}
