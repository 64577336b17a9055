//! Tuples of elements, and the inputs that fit them.

use std::ops::Range as Span;

use crate::{Array, Call, DType, Element, Range, View};

/// A tuple of [`Element`]s: the arguments of a function at one point.
pub trait Elements: Copy + Sync + sealed::Tuple {}

pub(in crate::cpu) mod sealed {
    use crate::DType;

    pub trait Tuple: Sized {
        const DTYPES: &[DType];
        /// A pointer for each element, by value so that a loop keeps them in registers.
        type Arrays: Copy;

        fn arrays(pointers: &[*mut u8]) -> Self::Arrays;

        /// The arrays without their first `count` elements.
        fn skip(arrays: Self::Arrays, count: usize) -> Self::Arrays;

        /// # Safety
        ///
        /// Each array must hold a readable element of its type at `index`.
        unsafe fn read(arrays: Self::Arrays, index: usize) -> Self;

        /// Calls `visit` with the type and the bytes of each element.
        fn visit(&self, visit: impl FnMut(DType, &[u8]));

        /// An assignment that generic code cannot see through, since an implementation might replace it.
        #[inline]
        fn assign<T: Copy>(slot: &mut T, value: T) {
            *slot = value;
        }
    }

    /// Something that gives a `T` at each point.
    pub trait Column<T> {}

    pub trait Columns<Args> {}
}

/// What a closure over `Args` runs on: for each argument a slice, a view, a range or one number, in a
/// tuple if there are several; or a [`Call`] with those by position.
///
/// The types of slices and numbers are checked by the compiler, and the others when the program runs.
pub trait Inputs<'a, Args>: Into<Call<'a>> + sealed::Columns<Args> {}

impl<'a, Args, I: Into<Call<'a>> + sealed::Columns<Args>> Inputs<'a, Args> for I {}

impl<T: Element> sealed::Column<T> for T {}
impl<T: Element> sealed::Column<T> for &[T] {}
impl<T: Element> sealed::Column<T> for &Vec<T> {}
impl<T: Element, const N: usize> sealed::Column<T> for &[T; N] {}
impl<T: Element> sealed::Column<T> for View<'_> {}
impl<T: Element> sealed::Column<T> for &Array {}
impl<T: Element> sealed::Column<T> for Range {}
impl<T: Element> sealed::Column<T> for Span<T> {}
#[cfg(feature = "ndarray")]
impl<T: Element, D> sealed::Column<T> for ndarray::ArrayView<'_, T, D> {}

macro_rules! alone {
    ($([$($generics:tt)*] $column:ty;)*) => {$(
        impl<T: Element, $($generics)*> sealed::Columns<(T,)> for $column {}
    )*};
}

alone! { [] &[T]; [] &Vec<T>; [const N: usize] &[T; N]; [] View<'_>; [] &Array; [] Range; [] Span<T>; }
#[cfg(feature = "ndarray")]
alone! { [D] ndarray::ArrayView<'_, T, D>; }
impl<Args> sealed::Columns<Args> for Call<'_> {}

macro_rules! tuples {
    ($($name:ident $index:tt),*) => {
        impl<$($name: Element),*> Elements for ($($name,)*) {}

        impl<$($name: Element),*> sealed::Tuple for ($($name,)*) {
            const DTYPES: &[DType] = &[$($name::DTYPE),*];
            type Arrays = ($(*const $name::Raw,)*);

            #[inline(always)]
            fn arrays(pointers: &[*mut u8]) -> Self::Arrays {
                ($(pointers[$index].cast_const().cast(),)*)
            }

            #[inline(always)]
            fn skip(arrays: Self::Arrays, count: usize) -> Self::Arrays {
                ($(arrays.$index.wrapping_add(count),)*)
            }

            #[inline(always)]
            unsafe fn read(arrays: Self::Arrays, index: usize) -> Self {
                // SAFETY: as the caller promises.
                unsafe { ($($name::from_raw(arrays.$index.add(index).read_unaligned()),)*) }
            }

            #[inline(always)]
            fn visit(&self, mut visit: impl FnMut(DType, &[u8])) {
                $(visit($name::DTYPE, bytemuck::bytes_of(&self.$index));)*
            }
        }
    };
}

crate::for_each_arity!(tuples);

macro_rules! columns {
    ([$($t:ident $c:ident,)*]) => {};
    ([$($t:ident $c:ident,)*] $next_t:ident $next_c:ident, $($rest:tt)*) => {
        impl<$($t, $c: sealed::Column<$t>,)* $next_t, $next_c: sealed::Column<$next_t>>
            sealed::Columns<($($t,)* $next_t,)> for ($($c,)* $next_c,) {}
        columns!([$($t $c,)* $next_t $next_c,] $($rest)*);
    };
}

columns!([] A Ca, B Cb, C Cc, D Cd, E Ce, F Cf, G Cg, H Ch, I Ci, J Cj, K Ck, L Cl,);
