//! The arguments of a closure, and the inputs that fit them.
//!
//! An argument is an [`Element`], or else a *record*: any other `Copy` type, such as a struct of the caller's. Records
//! come only in slices. A call holds a stand-in of the same length for those, and each batch takes its own part of them.

use std::any::TypeId;
use std::mem::MaybeUninit;
use std::ops::Range as Span;

use arrayvec::ArrayVec;

use self::sealed::Stored;
use super::plan::MOST_ARGS;
use crate::array::{Strided, dtype_of};
use crate::run::Kind;
use crate::{Arg, Array, Call, DType, Element, Range, View};

/// A tuple of [`Element`]s: the arguments of a function at one point.
pub trait Elements: sealed::Tuple + sealed::Numbers {}

pub(in crate::cpu) mod sealed {
    use super::*;

    /// A `T` at any address. If that is `bool`, it may be any byte.
    #[repr(C, packed)]
    pub struct Stored<T>(MaybeUninit<T>);

    /// The arguments of a closure.
    pub trait Tuple: Copy + Sync {
        /// A slice for each argument, by value so that a loop keeps them in registers.
        type Arrays<'a>: Copy + Sync + Default;

        /// The type of each argument in a call, where that of a record is its stand-in's.
        fn dtypes() -> ArrayVec<DType, MOST_ARGS>;

        /// Whether any argument is a record.
        fn has_records() -> bool;

        /// The arrays of a batch that has these points, given the bytes of its elements and all the records.
        fn arrays<'a, 'b: 'a>(bytes: &[&'a [u8]], records: Self::Arrays<'b>, points: Span<usize>) -> Self::Arrays<'a>;

        /// These points of each array.
        fn part<'a>(arrays: Self::Arrays<'a>, points: Span<usize>) -> Self::Arrays<'a>;

        fn read(arrays: Self::Arrays<'_>, index: usize) -> Self;

        /// An assignment that generic code cannot see through, since an implementation might replace it.
        #[inline]
        fn assign<T: Copy>(slot: &mut T, value: T) {
            *slot = value;
        }
    }

    pub trait Numbers {
        const DTYPES: &[DType];

        /// Calls `visit` with the type and the bytes of each element.
        fn visit(&self, visit: impl FnMut(DType, &[u8]));
    }

    /// Something that gives a `T` at each point.
    pub trait Column<'a, T> {
        /// It as an argument of a call, and its items if it is a slice.
        fn split(self) -> (Arg<'a>, &'a [Stored<T>]);
    }

    /// The same for each argument of a closure.
    pub trait Columns<'a, Args: Tuple> {
        fn split_all(self) -> (Call<'a>, Args::Arrays<'a>);
    }
}

impl<T: Copy + 'static> Stored<T> {
    #[inline(always)]
    fn of_items(items: &[T]) -> &[Stored<T>] {
        // SAFETY: it has the size of a `T`, and needs no alignment.
        unsafe { std::slice::from_raw_parts(items.as_ptr().cast(), items.len()) }
    }

    /// The elements in `bytes`, unless `T` is a record.
    #[inline(always)]
    fn of_bytes(bytes: &[u8]) -> Option<&[Stored<T>]> {
        let count = bytes.len() / dtype_of::<T>()?.size();
        // SAFETY: likewise, and any bytes are an element, or a `bool` that `get` puts right.
        Some(unsafe { std::slice::from_raw_parts(bytes.as_ptr().cast(), count) })
    }

    #[inline(always)]
    fn get(&self) -> T {
        let address = std::ptr::from_ref(self);
        // SAFETY: it came from one of the two functions above, and a `bool` is one byte.
        unsafe {
            if TypeId::of::<T>() == TypeId::of::<bool>() {
                return std::mem::transmute_copy(&(address.cast::<u8>().read() != 0));
            }
            address.cast::<T>().read_unaligned()
        }
    }
}

/// What a closure over `Args` runs on: for each argument a slice, a view, a range or one number, in a
/// tuple if there are several; or a [`Call`] with those by position.
///
/// A slice may hold any `Copy` type, such as a struct. If one does, the call must have a point for each of its items.
///
/// The types of slices and numbers are checked by the compiler, and the others when the program runs.
pub trait Inputs<'a, Args: sealed::Tuple>: sealed::Columns<'a, Args> {}

impl<'a, Args: sealed::Tuple, I: sealed::Columns<'a, Args>> Inputs<'a, Args> for I {}

/// A slice as an argument of a call.
#[inline]
fn slice_arg<T: 'static>(items: &[T]) -> Arg<'_> {
    static STAND_IN: u8 = 0;
    Arg(Kind::Slice(View::wrap(match dtype_of::<T>() {
        Some(dtype) => Strided::host(items.as_ptr(), dtype, &[items.len()]),
        None => Strided { strides: [0][..].into(), ..Strided::host(&STAND_IN, DType::U8, &[items.len()]) },
    })))
}

impl<'a, T: Element> sealed::Column<'a, T> for T {
    #[inline]
    fn split(self) -> (Arg<'a>, &'a [Stored<T>]) {
        (Arg(Kind::Scalar(self.into())), &[])
    }
}

/// Makes each type a column, and all the inputs of a closure that has one argument.
macro_rules! columns {
    (slices: $([$($generics:tt)*] $column:ty;)*) => {$(
        columns!([T: Copy + Sync + 'static, $($generics)*] $column, |items| (slice_arg(items), Stored::of_items(items)));
    )*};
    (elements: $([$($generics:tt)*] $column:ty;)*) => {$(
        columns!([T: Element, $($generics)*] $column, |value| (value.into(), &[]), where Self: Into<Arg<'a>>);
    )*};
    ([$($generics:tt)*] $column:ty, |$this:ident| $split:expr $(, where $($bound:tt)*)?) => {
        impl<'a, $($generics)*> sealed::Column<'a, T> for $column $(where $($bound)*)? {
            #[inline]
            fn split(self) -> (Arg<'a>, &'a [Stored<T>]) {
                let $this = self;
                $split
            }
        }

        impl<'a, $($generics)*> sealed::Columns<'a, (T,)> for $column $(where $($bound)*)? {
            #[inline]
            fn split_all(self) -> (Call<'a>, (&'a [Stored<T>],)) {
                sealed::Columns::<(T,)>::split_all((self,))
            }
        }
    };
}

columns! { slices: [] &'a [T]; [] &'a Vec<T>; [const N: usize] &'a [T; N]; }
columns! { elements: [] View<'a>; [] &'a Array; [] Range; [] Span<T>; }
#[cfg(feature = "ndarray")]
columns! {
    elements:
    [D] ndarray::ArrayView<'a, T, D>;
    [D] &'a ndarray::ArrayRef<T, D>;
    [S: ndarray::Data<Elem = T>, D] &'a ndarray::ArrayBase<S, D>;
}

impl<'a, Args: Elements> sealed::Columns<'a, Args> for Call<'a> {
    #[inline]
    fn split_all(self) -> (Call<'a>, Args::Arrays<'a>) {
        (self, Default::default())
    }
}

macro_rules! tuples {
    ($($name:ident $index:tt),*) => {
        impl<$($name: Element),*> Elements for ($($name,)*) {}

        impl<$($name: Element),*> sealed::Numbers for ($($name,)*) {
            const DTYPES: &[DType] = &[$($name::DTYPE),*];

            #[inline(always)]
            fn visit(&self, mut visit: impl FnMut(DType, &[u8])) {
                $(visit($name::DTYPE, bytemuck::bytes_of(&self.$index));)*
            }
        }

        impl<$($name: Copy + Sync + 'static),*> sealed::Tuple for ($($name,)*) {
            type Arrays<'a> = ($(&'a [Stored<$name>],)*);

            #[inline(always)]
            fn dtypes() -> ArrayVec<DType, MOST_ARGS> {
                [$(dtype_of::<$name>().unwrap_or(DType::U8)),*].into_iter().collect()
            }

            #[inline(always)]
            fn has_records() -> bool {
                $(dtype_of::<$name>().is_none())||*
            }

            #[inline(always)]
            fn arrays<'a, 'b: 'a>(bytes: &[&'a [u8]], records: Self::Arrays<'b>, points: Span<usize>) -> Self::Arrays<'a> {
                ($(Stored::of_bytes(bytes[$index]).unwrap_or_else(|| &records.$index[points.clone()]),)*)
            }

            #[inline(always)]
            fn part<'a>(arrays: Self::Arrays<'a>, points: Span<usize>) -> Self::Arrays<'a> {
                ($(&arrays.$index[points.clone()],)*)
            }

            #[inline(always)]
            fn read(arrays: Self::Arrays<'_>, index: usize) -> Self {
                ($(arrays.$index[index].get(),)*)
            }
        }
    };
}

crate::for_each_arity!(tuples);

macro_rules! tuples_of_columns {
    ([$($done:tt)*]) => {};
    ([$($done:tt)*] $t:ident $c:ident $index:tt, $($rest:tt)*) => {
        tuples_of_columns!(impl $($done)* $t $c $index,);
        tuples_of_columns!([$($done)* $t $c $index,] $($rest)*);
    };
    (impl $($t:ident $c:ident $index:tt,)*) => {
        impl<'a, $($t: Copy + Sync + 'static, $c: sealed::Column<'a, $t>),*> sealed::Columns<'a, ($($t,)*)> for ($($c,)*) {
            #[inline]
            fn split_all(self) -> (Call<'a>, ($(&'a [Stored<$t>],)*)) {
                let split = ($(self.$index.split(),)*);
                (Call::from(($(split.$index.0,)*)), ($(split.$index.1,)*))
            }
        }
    };
}

tuples_of_columns!([] A Ca 0, B Cb 1, C Cc 2, D Cd 3, E Ce 4, F Cf 5, G Cg 6, H Ch 7, I Ci 8, J Cj 9, K Ck 10, L Cl 11,);
