//! An index that is out of range fails the run with its exact value, unless its value is never used.

use pointfuse::{Array, Call, Complex64, Error, Result, View};

use crate::column::assert_holds;
use crate::subject::Subject;

/// Checks that a run has failed on this index into an axis of this size.
#[track_caller]
fn assert_refused(outcome: Result<Vec<Array>>, index: impl Into<i128>, size: i64) {
    let Err(Error::Index(error)) = outcome else { panic!("{outcome:?}") };
    assert_eq!(error.message(), format!("index {} is out of range for an axis of size {size}", index.into()));
}

pub fn indices_of_every_type(subject: &Subject) {
    let program = subject.program("checked_index(i, n)");
    macro_rules! check {
        ($($t:ty),*) => {$(
            for size in [1, 100, 1_i64 << 40] {
                let is_within = |&index: &i128| (-i128::from(size)..size.into()).contains(&index);
                let edges = [0, -1, 1, size - 1, size, -size, -size - 1].map(i128::from);
                let all = edges.into_iter().chain([<$t>::MIN.into(), <$t>::MAX.into()]);
                let (good, bad): (Vec<i128>, Vec<i128>) = all.filter(|&index| <$t>::try_from(index).is_ok()).partition(is_within);
                let mut indices: Vec<$t> = good.iter().cycle().take(1001).map(|&index| index as $t).collect();
                let positions: Vec<i64> = indices.iter().map(|&index| i128::from(index).rem_euclid(size.into()) as i64).collect();
                assert_holds(&program.run(&(&indices, size).into()).unwrap()[0], &[1001], &positions);
                for (at, index) in (3..).step_by(199).zip(bad) {
                    let before = std::mem::replace(&mut indices[at], index as $t);
                    assert_refused(program.run(&(&indices, size).into()), index, size);
                    indices[at] = before;
                }
            }
        )*};
    }
    check!(i8, u8, i32, i64, u64);
    if !subject.compiles_slowly {
        check!(i16, u16, u32);
    }
    assert_refused(program.run(&(&[0_u8], 0).into()), 0, 0);
}

/// Each formula has a bad index where `i` is 9, and uses it only where `c` is true.
pub fn only_where_they_count(subject: &Subject) {
    let formulas = [
        ("where(c, checked_index(i, 5), 1)", 9_i64, 5),
        ("c and checked_index(i, 5) > 1", 9, 5),
        ("not c or checked_index(-i, 5) > 1", -9, 5),
        ("where(c, checked_index(i % 3, 3) + checked_index(i * 2^40, 2^43), 1)", 9 << 40, 1 << 43),
        ("where(c, checked_index(i % 3 * 2^40, 2^42) * checked_index(i, 5), 1)", 9, 5),
        ("s = 0; for k in 0..3 while c { s += checked_index(i + k, 11) }; s", 11, 11),
        ("s = 0; for k in 0..3 while c { s = checked_index(i - k, 5) }; s", 7, 5),
        ("for k in 0..3*c while checked_index(i + k, 10) < 99 { }; k", 10, 10),
        ("p = i; for k in 0..3*c while p < 99 { p = checked_index(p, 5) }; k", 9, 5),
        ("where(any(c), sum(checked_index(i, 5)), 1)", 9, 5),
        ("where(any(c), amax(checked_index(-i * 2^40, 2^43) / 2), 1)", -9 << 40, 1 << 43),
        ("sum(where(c, checked_index(i, 5), 0))", 9, 5),
    ];
    for ((text, index, size), length) in formulas.into_iter().flat_map(|formula| [(formula, 17), (formula, 100_003)]) {
        let program = subject.program(&format!("input i, c; {text}"));
        let (mut indices, mut counts) =
            ((0..length).map(|at| at % 5).collect::<Vec<i32>>(), vec![false; length as usize]);
        let culprit = 2 * length as usize / 3;
        indices[culprit] = 9;
        program.run(&(&indices, &counts).into()).unwrap_or_else(|error| panic!("{text}: {error}"));
        counts[culprit - 1..=culprit].fill(true);
        assert_refused(program.run(&(&indices, &counts).into()), index, size);
    }
}

pub fn errors_fit_their_indices(subject: &Subject) {
    // Every point is at fault, in one place or the other, so a detail could come from the wrong one.
    let text = "where(i % 2 == 0, checked_index(i, 5), checked_index(-i, 6))";
    let Err(Error::Index(error)) = subject.program(text).run(&(10..200_000).into()) else { panic!("all are in range") };
    let words: Vec<&str> = error.message().split(' ').collect();
    let (index, size): (i64, i64) = (words[1].parse().unwrap(), words[words.len() - 1].parse().unwrap());
    assert_eq!((index % 2, size), if index > 0 { (0, 5) } else { (-1, 6) });
    assert_eq!(text[error.span().unwrap().start..].find("(-i") == Some("checked_index".len()), index < 0);

    // A long call first assumes that integers are small, and so would see only the low bits of this one.
    let mut indices = vec![1_i64; 100_000];
    indices[77_777] = (1 << 32) + 9;
    assert_refused(subject.program("checked_index(i, 5) + 3*i").run(&(&indices).into()), indices[77_777], 5);

    // Only the row that is chosen counts.
    let (rows, program) =
        ([0, 1, 2, 3, -77, 4], subject.program("input i, c; where(c, sum(checked_index(i, 5), axis=1), -1)"));
    let run = |chosen: [bool; 2]| program.run(&Call::from((View::new(&rows, &[2, 3]).unwrap(), &chosen)));
    assert_holds(&run([true, false]).unwrap()[0], &[2], &[3_i64, -1]);
    assert_refused(run([false, true]), -77, 5);
}

/// A fault that is found only after a `where` has chosen must still come before the store.
pub fn no_wrong_value_is_stored(subject: &Subject) {
    for text in ["where(i > 0, checked_index(i, 5) + 1, 1)", "where(i > 0, i*i + 1, 1)"] {
        let (indices, mut out) = ([1_i64 << 32; 1000], [-1_i64; 1000]);
        subject.program(text).run_into(&(&indices).into(), &mut [out.as_mut_slice().into()]).unwrap_err();
        assert_eq!(out, [-1; 1000], "{text}");
    }
}

/// A table that has an element for every byte is read without clamping.
pub fn bytes_as_indices(subject: &Subject) {
    let (program, bytes) =
        (subject.program("input t, k; t[k]"), (0..=255_u8).rev().cycle().take(100_003).collect::<Vec<_>>());
    macro_rules! check {
        ($($element:expr),*) => {$(
            let table: Vec<_> = (0..256).map($element).collect();
            let expected: Vec<_> = bytes.iter().map(|&byte| table[usize::from(byte)]).collect();
            assert_holds(&program.run(&(View::from(&table[..]), &bytes).into()).unwrap()[0], &[bytes.len()], &expected);
            assert_refused(program.run(&(View::from(&table[1..]), &bytes).into()), 255, 255);
        )*};
    }
    check!(|at| at as i8, |at| at % 3 == 0, |at| 257 * at as u16, |at| at as f32, |at| -f64::from(at));
    check!(|at| Complex64::new(at.into(), 1.0 / f64::from(at)));
}

/// Only the pages that are written take memory, so a GPU, which would be sent them all, has a test of its own.
pub fn a_table_passes_32_bits(subject: &Subject) {
    if subject.compiles_slowly || cfg!(not(target_pointer_width = "64")) {
        return;
    }
    let (mut table, indices) = (vec![0_u8; ((1_u64 << 32) + 5) as usize], [7, (1 << 31) + 1, (1 << 32) + 3_i64]);
    indices.iter().zip(1..).for_each(|(&index, mark)| table[index as usize] = mark);
    assert_holds(&subject.run("input t, i; t[i]", (View::from(&table[..]), &indices))[0], &[3], &[1_u8, 2, 3]);
}
