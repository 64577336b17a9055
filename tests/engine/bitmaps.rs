//! Packed booleans as arguments and outputs.

use pointfuse::prelude::*;
use pointfuse::{Arg, ArgRef, Call, Cpu, Error, OutRef, View, ViewMut};

use crate::programs;

fn bit(bitmap: &[u8], position: usize) -> bool {
    bitmap[position / 8] & (1 << (position % 8)) != 0
}

/// Bytes that do not repeat soon.
fn noise(count: usize, seed: usize) -> Vec<u8> {
    (seed..seed + count).map(|at| (at * at * 31 % 1021) as u8).collect()
}

#[test]
fn every_offset_is_read_and_written_and_other_bits_stay() {
    // The long run is shared among threads, whose claims then meet inside bytes.
    let threads = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    for program in programs("xor(p, sin(x) < 0)") {
        for (length, offsets) in
            [(0_usize, 0..2_usize), (1, 0..9), (7, 0..9), (8, 0..9), (61, 0..17), (5000, 0..9), (300_007, 3..5)]
        {
            let x: Vec<f64> = (0..length).map(|at| if at % 3 == 0 { -1.0 } else { 1.0 }).collect();
            for (from, to) in offsets.clone().flat_map(|from| offsets.clone().map(move |to| (from, to))) {
                let (p, before) = (noise((from + length).div_ceil(8), 1), noise((to + length) / 8 + 2, 500));
                let (call, mut out) =
                    (Call::new().arg(View::bits(&p, from, &[length]).unwrap()).arg(&x), before.clone());
                program.run_into(&call.pool(&threads), &mut [ViewMut::bits(&mut out, to, &[length]).unwrap()]).unwrap();
                for position in 0..8 * out.len() {
                    let expected = match position.checked_sub(to).filter(|&at| at < length) {
                        Some(at) => bit(&p, from + at) != (at % 3 == 0),
                        None => bit(&before, position),
                    };
                    assert_eq!(bit(&out, position), expected, "bit {position} of {length}, from {from} to {to}");
                }
            }
        }
    }
}

#[test]
fn strides_count_bits() {
    let (p, shape) = (noise(2000, 7), [9, 301]);
    let layouts = [(5, [301, 1]), (2, [333, 1]), (1, [1, 9]), (3, [0, 1]), (4, [1, 0]), (9000, [-700, -2])];
    let position = |(offset, strides): (usize, [isize; 2]), at: usize| {
        offset.wrapping_add_signed((at / 301) as isize * strides[0] + (at % 301) as isize * strides[1])
    };
    for program in programs("not p") {
        for (from, to) in layouts.into_iter().flat_map(|from| layouts.map(|to| (from, to))) {
            let (args, call, mut out) =
                ([ArgRef::bits(&p, from.0, &shape, &from.1).unwrap()], Call::new(), vec![0; 2000]);
            let job = program.evaluator().job(&args, &call, &[]).unwrap();
            let outcome = job.write(&mut [OutRef::bits(&mut out, to.0, &shape, &to.1).unwrap()]);
            assert_eq!(outcome.is_err(), to.1.contains(&0), "an output's elements must not overlap");
            let is_right = |at| bit(&out, position(to, at)) != bit(&p, position(from, at));
            assert!(outcome.is_err() || (0..9 * 301).all(is_right), "from {from:?} to {to:?}");
        }
    }
}

#[test]
fn reductions_closures_and_work_in_place_take_bitmaps() {
    let p = noise(40_000, 3);
    let (view, booleans) = (View::bits(&p, 5, &[319_990]).unwrap(), Vec::from_iter((5..319_995).map(|at| bit(&p, at))));
    let count = booleans.iter().filter(|&&boolean| boolean).count() as i64;
    programs("sum(p)").iter().for_each(|program| assert_eq!(program.map(view.clone()).ok(), Some(vec![count])));
    assert_eq!(Cpu.create_program(|p: bool| p).unwrap().map(view).unwrap(), booleans);

    for program in programs("all(p, axis=1)") {
        let mut out = [0xff; 2];
        let rows = View::bits(&[0b1011_0111, 0b11], 0, &[5, 2]).unwrap();
        program.run_into(&rows.into(), &mut [ViewMut::bits(&mut out, 6, &[5]).unwrap()]).unwrap();
        assert_eq!(out, [0b0111_1111, 0b1111_1101]);
    }
    for program in programs("not p") {
        let mut out = p.clone();
        program.run_into(&Arg::output(0).into(), &mut [ViewMut::bits(&mut out, 5, &[319_990]).unwrap()]).unwrap();
        assert!((0..320_000).all(|at| (bit(&out, at) != bit(&p, at)) == (5..319_995).contains(&at)));
    }
}

#[test]
fn a_view_past_its_bitmap_and_a_stray_validity_are_refused() {
    assert!(View::bits(&[0; 2], 3, &[13]).is_ok());
    for (offset, length) in [(3, 14), (17, 1), (usize::MAX, 2), (0, usize::MAX)] {
        assert!(
            View::bits(&[0; 2], offset, &[length]).is_err() && ViewMut::bits(&mut [0; 2], offset, &[length]).is_err()
        );
    }
    assert!(ArgRef::bits(&[0; 2], 3, &[5], &[-1]).is_err());

    let (program, call) = (programs("2*x").remove(0), Call::from(&[1.0, 2.0]));
    let validity = |length| View::bits(&[1], 0, &[length]).unwrap();
    assert!(matches!(program.run_nullable(&call, &[("y", validity(2))]), Err(Error::Argument(_))));
    assert!(matches!(program.run_nullable(&call, &[("x", validity(2)), ("x", validity(2))]), Err(Error::Argument(_))));
    assert!(matches!(program.run_nullable(&call, &[("x", validity(3))]), Err(Error::Shape(_))));
}

#[test]
fn narrow_outputs_may_lie_anywhere_beside_one_that_bypasses_the_cache() {
    let x = crate::numbers(2_000_003);
    for program in programs("(2*x, x < 1, u16(100*x), x > 1.5)") {
        let (mut twice, mut bytes, mut shorts) =
            (vec![0.0; x.len() + 1], vec![false; x.len() + 3], vec![0_u16; x.len() + 1]);
        let mut bits = vec![0; x.len() / 8 + 2];
        let packed = ViewMut::bits(&mut bits, 5, &[x.len()]).unwrap();
        let mut outs = [(&mut twice[1..]).into(), (&mut bytes[3..]).into(), (&mut shorts[1..]).into(), packed];
        program.run_into(&(&x).into(), &mut outs).unwrap();
        for (at, &x) in x.iter().enumerate() {
            let actual = (twice[at + 1], bytes[at + 3], shorts[at + 1], bit(&bits, at + 5));
            assert_eq!(actual, (2.0 * x, x < 1.0, (100.0 * x) as u16, x > 1.5), "element {at}");
        }
    }
}
