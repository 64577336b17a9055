//! Machine code as assembly text.

use std::fmt;

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};

use super::MachineCode;

impl fmt::Display for MachineCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "; {} points a step; constants at rbx, parameters at r13, spills at rbp", self.step.points)?;
        let mut formatter = IntelFormatter::new();
        let options = formatter.options_mut();
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_uppercase_hex(false);
        options.set_branch_leading_zeros(false);
        options.set_space_after_operand_separator(true);
        let mut text = String::new();
        for inst in Decoder::new(64, &self.bytes, DecoderOptions::NONE) {
            text.clear();
            formatter.format(&inst, &mut text);
            writeln!(f, "{:6x}  {text}", inst.ip())?;
        }
        Ok(())
    }
}
