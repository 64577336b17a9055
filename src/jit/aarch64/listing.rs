//! Machine code as assembly text, by the table that it was written from.

use std::sync::LazyLock;

use super::opcodes::{FIELDS, Field, SYNTAX, WIDE};
use crate::jit::inst::{Action, VectorUnit};

pub fn disassemble(bytes: &[u8], step: usize) -> String {
    let heading = format!("; {step} points a step; constants at x2, parameters at x1, spills at x3\n");
    let words = (0..).step_by(4).zip(bytes.as_chunks().0);
    let lines = words.map(|(at, &word)| format!("{at:6x}  {}\n", text(u32::from_le_bytes(word), at)));
    std::iter::once(heading).chain(lines).collect()
}

/// The name of an operation, and its constant if it has one.
pub fn mnemonic(action: Action, _: VectorUnit) -> String {
    let Action::Compute(operation) = action else { unreachable!("no other action needs the target to name it") };
    let text = text(operation.0, 0);
    let name = text.split(' ').next().unwrap_or_default();
    text.split_once('#').map_or(name.into(), |(_, constant)| format!("{name}({constant})"))
}

fn field(letter: char) -> Option<Field> {
    FIELDS.iter().copied().find(|field| field.letter == letter)
}

/// The bits of a word that the fields in this text take.
pub fn field_bits(syntax: &str) -> u32 {
    syntax.chars().filter_map(field).fold(0, |bits, field| bits | field.mask())
}

/// The instruction that is `at` bytes into the code.
fn text(word: u32, at: i32) -> String {
    static FIXED_BITS: LazyLock<Vec<u32>> =
        LazyLock::new(|| SYNTAX.iter().map(|(_, text)| !field_bits(text)).collect());
    let found = SYNTAX.iter().zip(&*FIXED_BITS).find(|&(&(bits, _), fixed)| word & fixed == bits);
    let mut rest = found.expect("every instruction is in the table").0.1;
    let (mut text, lane_bits) = (String::new(), 32 << WIDE.of(word));
    while let Some((position, field)) = rest.char_indices().find_map(|(at, letter)| Some((at, field(letter)?))) {
        text += &rest[..position];
        rest = &rest[position + 1..];
        let mut value = field.of(word);
        if let Some(after) = rest.strip_prefix('*') {
            rest = after.trim_start_matches(|letter: char| letter.is_ascii_digit());
            value *= after[..after.len() - rest.len()].parse::<i32>().expect("a factor follows");
        }
        text += &match field.letter {
            'T' => ["4s", "2d"][value as usize].into(),
            'L' => (value - lane_bits).to_string(),
            'R' => (2 * lane_bits - value).to_string(),
            'C' | 'J' => format!("{:#x}", at + 4 * value),
            _ => value.to_string(),
        };
    }
    text + rest
}
