//! The traits that every back end and program implements.

use std::marker::PhantomData;

use crate::Result;

/// Marks the implementations for a [`Function`](crate::Function), which is built at run time.
#[derive(Clone, Copy, Debug)]
pub enum Dynamic {}

/// Marks the implementations for a closure or [`ComputePoint`] that takes the tuple `Args`.
#[derive(Clone, Copy, Debug)]
pub struct Static<Args>(PhantomData<Args>);

/// Somewhere that functions of type `F` run. The marker `M` is always inferred.
pub trait Backend<F, M = Dynamic> {
    /// Why a program could not be made.
    type Error;
    /// What runs the function.
    type Program;

    /// Prepares `function` to run here.
    fn create_program(&self, function: F) -> Result<Self::Program, Self::Error>;
}

/// Lets a back end that takes a `&Function` take a `Function` too.
#[cfg(feature = "function")]
macro_rules! takes_function_by_value {
    ($backend:ty) => {
        impl Backend<Function> for $backend {
            type Error = <Self as Backend<&'static Function>>::Error;
            type Program = <Self as Backend<&'static Function>>::Program;

            fn create_program(&self, function: Function) -> Result<Self::Program, Self::Error> {
                self.create_program(&function)
            }
        }
    };
}

#[cfg(feature = "function")]
pub(crate) use takes_function_by_value;

/// A function with one output of type `O`, ready to run over the inputs `I`.
///
/// The inputs are one argument, a tuple of arguments, or a [`Call`](crate::Call). They broadcast as
/// in NumPy, except that slices must have equal lengths unless the function has views or look-ups.
/// Results are in row-major order.
pub trait Program<I, O, M = Dynamic>: Send + Sync {
    /// The result at every point.
    fn map(&self, inputs: I) -> Result<Vec<O>>;

    /// Writes the result at every point to `out`, which must have just enough room.
    fn map_into(&self, inputs: I, out: &mut [O]) -> Result<()>;
}

/// A statically typed function of one point. Closures of up to twelve arguments implement it.
pub trait ComputePoint<Args>: Send + Sync {
    /// What it computes.
    type Output;

    /// The result at one point.
    fn compute_point(&self, args: Args) -> Self::Output;
}

macro_rules! compute_point {
    ($($name:ident $index:tt),*) => {
        impl<$($name,)* Out, Closure: Fn($($name),*) -> Out + Send + Sync> ComputePoint<($($name,)*)> for Closure {
            type Output = Out;

            #[inline(always)]
            fn compute_point(&self, args: ($($name,)*)) -> Out {
                self($(args.$index),*)
            }
        }
    };
}

crate::for_each_arity!(compute_point);

/// Refuses an output slice that does not have one element for each point.
pub(crate) fn check_room(room: usize, points: usize) -> Result<()> {
    if room == points {
        return Ok(());
    }
    Err(crate::Error::Shape(format!("the output has room for {room} elements, but the result has {points}")))
}
