//! Tuples of elements, and the inputs that fit them.

use std::ops::Range as Span;

use crate::{Array, Call, DType, Element, Range, View};

/// A tuple of [`Element`]s: the arguments of a function at one point.
pub trait Elements: Copy + Sync + sealed::Tuple {}

pub(in crate::cpu) mod sealed {
    use std::ops::Range as Span;

    use bytemuck::{Pod, Zeroable};

    use crate::DType;

    /// A number at any address.
    #[derive(Clone, Copy)]
    #[repr(C, packed)]
    pub struct Unaligned<T>(pub T);

    // SAFETY: it has the bytes of a `T`, and no others.
    unsafe impl<T: Pod> Pod for Unaligned<T> {}
    // SAFETY: likewise.
    unsafe impl<T: Zeroable> Zeroable for Unaligned<T> {}

    pub trait Tuple: Sized {
        const DTYPES: &[DType];
        /// A slice for each element, by value so that a loop keeps them in registers.
        type Arrays<'a>: Copy;

        fn arrays<'a>(bytes: &[&'a [u8]]) -> Self::Arrays<'a>;

        /// The elements of these points in each array.
        fn part<'a>(arrays: Self::Arrays<'a>, points: Span<usize>) -> Self::Arrays<'a>;

        fn read(arrays: Self::Arrays<'_>, index: usize) -> Self;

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
            type Arrays<'a> = ($(&'a [sealed::Unaligned<$name::Raw>],)*);

            #[inline(always)]
            fn arrays<'a>(bytes: &[&'a [u8]]) -> Self::Arrays<'a> {
                ($(bytemuck::cast_slice(bytes[$index]),)*)
            }

            #[inline(always)]
            fn part<'a>(arrays: Self::Arrays<'a>, points: Span<usize>) -> Self::Arrays<'a> {
                ($(&arrays.$index[points.clone()],)*)
            }

            #[inline(always)]
            fn read(arrays: Self::Arrays<'_>, index: usize) -> Self {
                ($($name::from_raw(arrays.$index[index].0),)*)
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
