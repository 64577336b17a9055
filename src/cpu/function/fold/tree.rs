//! Folds values in a buffer in the fixed order of a balanced binary tree.

use std::marker::PhantomData;

use num_complex::{Complex, Complex32, Complex64};
use pointfuse_dyn::math::Native;
use pointfuse_dyn::math::lane::Lane;
use pointfuse_dyn::plan::Fold;

use crate::DType;
use crate::isa::vectorised;

const LANES: usize = 16;

/// How many values past the last one [`Tree::each`] may read and write.
pub(super) const SLACK: usize = 2 * LANES;

/// One operation on one type. Every method needs aligned buffers that hold what it describes.
pub(super) trait Tree: Sync {
    /// Folds each run of `2^levels` of `count` values, the last perhaps shorter, leaving the results first.
    unsafe fn runs(&self, values: *mut u8, count: usize, levels: u32);

    /// Folds `count` rows of `width` values into the first.
    unsafe fn rows(&self, values: *mut u8, count: usize, width: usize);

    /// Folds each of `rows` rows of `length` values to one, leaving the results first. `spare` has
    /// room for as many values. Both must be initialised throughout, and for [`SLACK`] values more.
    unsafe fn each(&self, values: *mut u8, spare: *mut u8, rows: usize, length: usize);

    /// Folds each `length` of `count` rows of `width` values, the last perhaps fewer, leaving the results first.
    unsafe fn groups(&self, values: *mut u8, count: usize, length: usize, width: usize);
}

pub(super) fn tree(fold: Fold, dtype: DType) -> &'static dyn Tree {
    macro_rules! of {
        ($t:ty, $op:expr) => {
            const { &Of($op, PhantomData::<$t>) }
        };
    }
    macro_rules! ordered {
        ($t:ty) => {
            match fold {
                Fold::Sum => of!(Native<$t>, |a: Native<$t>, b: Native<$t>| a + b),
                Fold::Prod => of!(Native<$t>, |a: Native<$t>, b: Native<$t>| a * b),
                Fold::Min => of!(Native<$t>, <Native<$t>>::min),
                _ => of!(Native<$t>, <Native<$t>>::max),
            }
        };
    }
    macro_rules! complex {
        ($t:ty) => {
            match fold {
                Fold::Sum => of!($t, |a: $t, b: $t| a + b),
                _ => of!($t, |a: $t, b: $t| Complex::new(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)),
            }
        };
    }
    match (dtype, fold) {
        (DType::Bool, Fold::All) => of!(u8, |a: u8, b: u8| a & b),
        (DType::Bool, _) => of!(u8, |a: u8, b: u8| a | b),
        (DType::U64, Fold::Min) => of!(u64, u64::min),
        (DType::U64, Fold::Max) => of!(u64, u64::max),
        (DType::I64 | DType::U64, _) => ordered!(i64),
        (DType::F32, _) => ordered!(f32),
        (DType::F64, _) => ordered!(f64),
        (DType::C64, _) => complex!(Complex32),
        (DType::C128, _) => complex!(Complex64),
        _ => unreachable!("a plan does not fold {dtype}"),
    }
}

struct Of<F, T>(F, PhantomData<T>);

impl<T: Copy, F: Fn(T, T) -> T> Of<F, T> {
    /// Folds the neighbours of two runs into one run. Where `paired` is false, the left one passes up alone.
    #[inline(always)]
    fn halve(&self, runs: [[T; LANES]; 2], paired: impl Fn(u32) -> bool) -> [T; LANES] {
        let (mut folded, values) = (runs[0], runs.as_flattened());
        for lane in 0..LANES {
            let (left, both) = (values[2 * lane], self.0(values[2 * lane], values[2 * lane + 1]));
            folded[lane] = if paired(lane as u32) { both } else { left };
        }
        folded
    }

    /// Folds neighbouring rows of `N` values out of `width`, from the column `first` on.
    ///
    /// # Safety
    ///
    /// `values` must hold rows up to the pair's, and those columns.
    #[inline(always)]
    unsafe fn join<const N: usize>(&self, values: *mut T, pair: usize, width: usize, first: usize) {
        let row = |index: usize| values.wrapping_add(index * width + first).cast::<[T; N]>();
        // SAFETY: as the caller promises.
        unsafe {
            let (mut folded, right) = (row(2 * pair).read(), row(2 * pair + 1).read());
            for lane in 0..N {
                folded[lane] = self.0(folded[lane], right[lane]);
            }
            row(pair).write(folded);
        }
    }
}

// In each method, a place is written only after it has been read.
impl<T: Copy + Sync, F: Fn(T, T) -> T + Sync> Tree for Of<F, T> {
    unsafe fn runs(&self, values: *mut u8, mut count: usize, mut levels: u32) {
        let values = values.cast::<T>();
        vectorised(
            #[inline(always)]
            // SAFETY: every index is below `count`.
            move || unsafe {
                while levels >= 2 && count.is_multiple_of(4 * LANES) {
                    (count, levels) = (count / 4, levels - 2);
                    for run in 0..count / LANES {
                        let [left, right] = values.cast::<[[[T; LANES]; 2]; 2]>().add(run).read();
                        let halves = [self.halve(left, |_| true), self.halve(right, |_| true)];
                        values.cast::<[T; LANES]>().add(run).write(self.halve(halves, |_| true));
                    }
                }
                while levels > 0 && count > 1 {
                    let whole = count / (2 * LANES);
                    for run in 0..whole {
                        let runs = values.cast::<[_; 2]>().add(run).read();
                        values.cast::<[T; LANES]>().add(run).write(self.halve(runs, |_| true));
                    }
                    (whole * LANES..count / 2).for_each(|pair| self.join::<1>(values, pair, 1, 0));
                    if count % 2 == 1 {
                        values.add(count / 2).write(values.add(count - 1).read());
                    }
                    (count, levels) = (count.div_ceil(2), levels - 1);
                }
            },
        );
    }

    unsafe fn rows(&self, values: *mut u8, mut count: usize, width: usize) {
        let values = values.cast::<T>();
        vectorised(
            #[inline(always)]
            // SAFETY: every row is below `count`, and every column below `width`.
            move || unsafe {
                while count > 1 {
                    for pair in 0..count / 2 {
                        match width {
                            2 => self.join::<2>(values, pair, 2, 0),
                            3 => self.join::<3>(values, pair, 3, 0),
                            _ => {
                                let (long, short) = (width - width % LANES, width - width % 4);
                                (0..long / LANES).for_each(|run| self.join::<LANES>(values, pair, width, run * LANES));
                                (long / 4..short / 4).for_each(|run| self.join::<4>(values, pair, width, run * 4));
                                (short..width).for_each(|at| self.join::<1>(values, pair, width, at));
                            }
                        }
                    }
                    if count % 2 == 1 {
                        values.add(count / 2 * width).copy_from(values.add((count - 1) * width), width);
                    }
                    count = count.div_ceil(2);
                }
            },
        );
    }

    unsafe fn groups(&self, values: *mut u8, count: usize, length: usize, width: usize) {
        let row = |index: usize| values.wrapping_add(index * width * size_of::<T>());
        // SAFETY: every row is below `count`.
        unsafe {
            if width == 1 && length.is_power_of_two() {
                return self.runs(values, count, length.ilog2());
            }
            for (group, first) in (0..count).step_by(length).enumerate() {
                self.rows(row(first), length.min(count - first), width);
                row(group).copy_from(row(first), width * size_of::<T>());
            }
        }
    }

    unsafe fn each(&self, values: *mut u8, spare: *mut u8, rows: usize, length: usize) {
        let (values, spare) = (values.cast::<T>(), spare.cast::<T>());
        vectorised(
            #[inline(always)]
            // SAFETY: a row's pitch is at most its length, and no access reaches past the slack.
            move || unsafe {
                if (2..=4).contains(&length) {
                    let (op, at) = (&self.0, |index: usize| values.add(index).read());
                    match length {
                        2 => (0..rows).for_each(|row| spare.add(row).write(op(at(2 * row), at(2 * row + 1)))),
                        3 => (0..rows).for_each(|row| {
                            spare.add(row).write(op(op(at(3 * row), at(3 * row + 1)), at(3 * row + 2)))
                        }),
                        _ => (0..rows).for_each(|row| {
                            spare
                                .add(row)
                                .write(op(op(at(4 * row), at(4 * row + 1)), op(at(4 * row + 2), at(4 * row + 3))))
                        }),
                    }
                    return values.copy_from_nonoverlapping(spare, rows);
                }
                // The first level spaces the rows a power of two apart, so that the rest can ignore their edges.
                let (mut pitch, mut length) = (length.next_power_of_two().div_ceil(2), length);
                for row in 0..rows {
                    for first in (0..length.div_ceil(2)).step_by(LANES) {
                        let runs = values.add(row * length + 2 * first).cast::<[_; 2]>().read();
                        let folded = self.halve(runs, |lane| first as u32 + lane < length as u32 / 2);
                        spare.add(row * pitch + first).cast::<[T; LANES]>().write(folded);
                    }
                }
                while pitch > 1 {
                    (pitch, length) = (pitch / 2, length.div_ceil(2));
                    for first in (0..rows * pitch).step_by(LANES) {
                        let paired = |lane| (first as u32 + lane) & (pitch as u32 - 1) < length as u32 / 2;
                        let folded = self.halve(spare.add(2 * first).cast::<[_; 2]>().read(), paired);
                        spare.add(first).cast::<[T; LANES]>().write(folded);
                    }
                }
                values.copy_from_nonoverlapping(spare, rows);
            },
        );
    }
}
