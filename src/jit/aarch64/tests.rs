//! Checks the table of instructions against GNU's assembler, and the code for what does not fit one instruction.

use std::process::Command;

use pointfuse_dyn::ir::{Builder, Op, Ty};
use rand::prelude::*;

use super::listing::{disassemble, field_bits};
use super::opcodes::{LEFT, NEAR, RA, RD, RM, RN, SYNTAX};
use crate::array::Scratch;
use crate::batch::{Batch, BatchLayout, CpuOptions, Stop};
use crate::gpu::code::tests::available;
use crate::{DType, Tier, jit};

/// The words that GNU's assembler makes of a listing.
fn assembled(listing: &str) -> Option<Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    let line = |line: &str| line[8..].replace(" 0x", " start+0x") + "\n";
    let source = String::from("start:\n") + &listing.lines().skip(1).map(line).collect::<String>();
    std::fs::write(folder.path().join("code.s"), source).unwrap();
    for (tool, args) in [("as", "code.s -o code.o"), ("objcopy", "-O binary code.o code")] {
        let mut command = Command::new(format!("aarch64-linux-gnu-{tool}"));
        let output = available("binutils", command.args(args.split(' ')).current_dir(&folder).output())?;
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    Some(std::fs::read(folder.path().join("code")).unwrap())
}

#[test]
fn every_instruction_is_what_its_text_says() {
    let (mut rng, mut words) = (SmallRng::seed_from_u64(0), Vec::new());
    for &(opcode, syntax) in SYNTAX {
        // Register 31 is the stack or zero, a pair is of two registers, no lane is narrower than 32 bits, and a jump
        // goes forwards here.
        let is_usable = |&word: &u32| {
            let has = |letter: char| syntax.contains(letter);
            [RD, RN, RM, RA].iter().all(|field| !has(field.letter) || field.of(word) != 31)
                && (!has('A') || RD.of(word) != RA.of(word))
                && (!has('L') && !has('R') || LEFT.of(word) >= 32)
                && (!has('C') || NEAR.of(word) >= 0)
                && (!has('J') || word >> 25 & 1 == 0)
        };
        words.extend(
            std::iter::repeat_with(|| opcode | rng.random::<u32>() & field_bits(syntax)).filter(is_usable).take(20),
        );
    }
    let listing = disassemble(bytemuck::cast_slice(&words), 1);
    let Some(bytes) = assembled(&listing) else { return };
    assert_eq!(bytes.len(), 4 * words.len());
    for ((&word, &expected), line) in words.iter().zip(bytes.as_chunks().0).zip(listing.lines().skip(1)) {
        assert_eq!(word, u32::from_le_bytes(expected), "{line}");
    }
}

/// Its jumps, its pool, its frame and its list of arrays are all too long for one instruction to reach across.
#[test]
fn a_long_kernel_reaches_everything() {
    const INPUTS: i32 = 5000;
    const ROUNDS: i32 = 12;
    let mut builder = Builder::default();
    let inputs: Vec<_> = (0..INPUTS).map(|_| builder.load_new(DType::I32)[0]).collect();
    let zero = builder.emit(Op::Const(0), Ty::I32, &[]);
    let is_negative = builder.emit(Op::Lt, Ty::Bool, &[inputs[0], zero]);
    builder.raise(70_000, is_negative);
    let mut total = zero;
    for (number, &input) in (0..ROUNDS).flat_map(|_| &inputs).enumerate() {
        let factor = builder.emit(Op::Const(3 + 2 * number as u64), Ty::I32, &[]);
        let sum = builder.emit(Op::Add, Ty::I32, &[total, input]);
        total = builder.emit(Op::Mul, Ty::I32, &[sum, factor]);
    }
    builder.store(DType::I32, &[total]);
    let code = jit::compile(&builder.finish().into(), Tier::Neon, CpuOptions::Arrays, &BatchLayout::default()).unwrap();
    assert!(code.listing().lines().count() > 1 << 18);

    let (points, mut scratch) = (2 * code.step(), Scratch::take(code.scratch()).unwrap());
    let mut run = |first: i32| {
        // Each input starts one further into the same numbers.
        let (mut numbers, mut out) = (Vec::from_iter(first..first + INPUTS + points as i32), vec![0; points]);
        let inputs = (0..INPUTS as usize).map(|input| numbers.as_mut_ptr().wrapping_add(input));
        let arrays: Vec<*mut u8> = inputs.chain([out.as_mut_ptr()]).map(|array| array.cast()).collect();
        // SAFETY: every array holds two steps.
        unsafe { code.run(&Batch::plain(&arrays, &[], points, scratch.bytes().as_mut_ptr())) }.map(|()| out)
    };
    let expected = |point: i32| {
        (0..ROUNDS * INPUTS)
            .fold(0_i32, |total, number| total.wrapping_add(point + number % INPUTS).wrapping_mul(3 + 2 * number))
    };
    assert_eq!(run(0), Ok((0..points as i32).map(expected).collect()));
    assert_eq!(run(-1), Err(Stop::Raised(70_000.into())));
}
