//! The arguments and settings of one run.

use std::collections::{BTreeMap, HashMap};

use num_complex::{Complex32, Complex64};

use crate::array::shape::{Dims, dims};
use crate::monitor::Control;
use crate::{Array, Element, Monitor, Range, Scalar, View};

/// One argument: a slice, a [`View`], an [`Array`], a [`Range`] or a plain number.
#[derive(Clone, Debug)]
pub struct Arg<'a>(pub(crate) Kind<'a>);

#[derive(Clone, Debug)]
pub(crate) enum Kind<'a> {
    /// Unlike a view of length 1, a slice does not stretch to the length of another slice.
    Slice(View<'a>),
    View(View<'a>),
    Range(Range),
    Scalar(Scalar),
    Output(usize),
}

impl Arg<'_> {
    /// The values that output number `index` holds before the run. Use it as an argument to work in place with
    /// [`Evaluate::run_into`](crate::Evaluate::run_into).
    pub fn output(index: usize) -> Self {
        Arg(Kind::Output(index))
    }
}

macro_rules! arg_from {
    ($([$($generics:tt)*] $from:ty => |$value:ident| $kind:expr;)*) => {$(
        impl<'a, $($generics)*> From<$from> for Arg<'a> {
            #[inline]
            fn from($value: $from) -> Self {
                Arg($kind)
            }
        }
    )*};
    ($($number:ty),*) => {
        arg_from!($([] $number => |value| Kind::Scalar(value.into());)*);
        arg_from!($([] &'a $number => |value| Kind::Scalar((*value).into());)*);
    };
}

arg_from!(Scalar, bool, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, Complex32, Complex64);
#[cfg(feature = "half")]
arg_from!(half::f16, half::bf16);
arg_from! {
    [T: Element] &'a [T] => |data| Kind::Slice(data.into());
    [T: Element] &'a Vec<T> => |data| Kind::Slice(data[..].into());
    [T: Element, const N: usize] &'a [T; N] => |data| Kind::Slice(data[..].into());
    [T: Element] &'a &[T] => |data| Kind::Slice((*data).into());
    [] View<'a> => |view| Kind::View(view);
    [] &'a View<'_> => |view| Kind::View(view.clone());
    [] &'a Arg<'_> => |arg| arg.0.clone();
    [] &'a Array => |array| Kind::View(array.view());
    [] Range => |range| Kind::Range(range);
    [] std::ops::Range<i32> => |range| Kind::Range(range.into());
    [] std::ops::Range<i64> => |range| Kind::Range(range.into());
}
#[cfg(feature = "ndarray")]
arg_from! {
    [T: Element, D: ndarray::Dimension] ndarray::ArrayView<'a, T, D> => |array| Kind::View(array.into());
    [T: Element, D: ndarray::Dimension] &'a ndarray::ArrayRef<T, D> => |array| Kind::View(array.into());
    [T: Element, S: ndarray::Data<Elem = T>, D: ndarray::Dimension] &'a ndarray::ArrayBase<S, D> => |array| Kind::View(array.into());
}

/// See [`Call::workspace`].
type Workspace = fn(bytes: usize) -> Option<Box<dyn AsMut<[u8]>>>;

/// The arguments of a run, by position or by name, and its settings.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Call<'a> {
    pub(crate) args: Vec<(Option<&'a str>, Arg<'a>)>,
    /// Whether a name that is not an input is ignored, instead of refused.
    pub(crate) has_spare_names: bool,
    pub(crate) shape: Dims<usize>,
    pub(crate) shard: Option<(&'a [usize], &'a [usize])>,
    pub(crate) seed: Option<u64>,
    pub(crate) step_cap: Option<u64>,
    pub(crate) contract: bool,
    pub(crate) workspace: Option<Workspace>,
    pub(crate) control: Control<'a>,
}

impl<'a> Call<'a> {
    /// A call with no arguments.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the next argument by position.
    pub fn arg(mut self, value: impl Into<Arg<'a>>) -> Self {
        self.push(None, value.into());
        self
    }

    /// Adds an argument by name.
    pub fn bind(mut self, name: &'a str, value: impl Into<Arg<'a>>) -> Self {
        self.push(Some(name), value.into());
        self
    }

    /// Adds a table of arguments by name. The call then ignores any name that is not an input of the function, so one
    /// table can serve many formulas. A reference to a `HashMap` or a `BTreeMap` converts to such a call by itself.
    pub fn bind_all<K: AsRef<str> + ?Sized + 'a>(
        mut self,
        table: impl IntoIterator<Item = (&'a K, impl Into<Arg<'a>>)>,
    ) -> Self {
        table.into_iter().for_each(|(name, value)| self.push(Some(name.as_ref()), value.into()));
        self.has_spare_names = true;
        self
    }

    /// Adds an argument in place, by name if it has one.
    #[inline]
    pub fn push(&mut self, name: Option<&'a str>, value: Arg<'a>) {
        self.args.push((name, value));
    }

    /// The name of each argument so far, or nothing for one that is given by position.
    pub fn names(&self) -> impl Iterator<Item = Option<&'a str>> {
        self.args.iter().map(|&(name, _)| name)
    }

    /// Broadcasts the arguments with this shape. If none of them is an array, it says how many random numbers to draw.
    pub fn shape(mut self, shape: &[usize]) -> Self {
        self.shape = dims(shape);
        self
    }

    /// Says that this run is one part of a larger run of the shape `whole`, and starts at the position `origin` in it.
    /// Its random draws are then those that the larger run would make there.
    pub fn shard(mut self, origin: &'a [usize], whole: &'a [usize]) -> Self {
        self.shard = Some((origin, whole));
        self
    }

    /// Seeds random draws. Without a seed, each run gets a fresh one.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// Fails the run with [`Error::StepCap`](crate::Error::StepCap) if an element needs more loop steps than this.
    pub fn step_cap(mut self, steps: u64) -> Self {
        self.step_cap = Some(steps);
        self
    }

    /// Computes `a*b + c` as a fused multiply-add, which rounds once. Every back end fuses in the same places.
    pub fn contract(mut self, contract: bool) -> Self {
        self.contract = contract;
        self
    }

    /// Asks `provide` for the memory of the run's temporary arrays, which may then be a mapped file, for example.
    ///
    /// It is called with a number of bytes, and the address of what it returns must be a multiple of 16. If it returns
    /// nothing, the run uses the heap.
    pub fn workspace(mut self, provide: Workspace) -> Self {
        self.workspace = Some(provide);
        self
    }

    /// Reports progress to `monitor`, and lets it cancel the run.
    pub fn monitor(mut self, monitor: &'a Monitor) -> Self {
        self.control.monitor = Some(monitor);
        self
    }

    /// Uses the threads of `pool` instead of the current rayon pool's. Unlike `ThreadPool::install`,
    /// it leaves a small job on the calling thread.
    #[cfg(any(feature = "cpu_backend", feature = "gpu"))]
    pub fn pool(mut self, pool: &'a rayon::ThreadPool) -> Self {
        self.control.pool = Some(pool);
        self
    }
}

impl<'a, A: Into<Arg<'a>>> From<A> for Call<'a> {
    fn from(only: A) -> Self {
        Call::new().arg(only)
    }
}

impl<'a, K: AsRef<str>, V, S> From<&'a HashMap<K, V, S>> for Call<'a>
where
    &'a V: Into<Arg<'a>>,
{
    fn from(table: &'a HashMap<K, V, S>) -> Self {
        Call::new().bind_all(table)
    }
}

impl<'a, K: AsRef<str>, V> From<&'a BTreeMap<K, V>> for Call<'a>
where
    &'a V: Into<Arg<'a>>,
{
    fn from(table: &'a BTreeMap<K, V>) -> Self {
        Call::new().bind_all(table)
    }
}

impl From<()> for Call<'_> {
    fn from((): ()) -> Self {
        Call::new()
    }
}

macro_rules! call_from_tuple {
    ($($name:ident $index:tt),*) => {
        impl<'a, $($name: Into<Arg<'a>>),*> From<($($name,)*)> for Call<'a> {
            #[inline]
            fn from(args: ($($name,)*)) -> Self {
                Call { args: vec![$((None, args.$index.into())),*], ..Call::default() }
            }
        }
    };
}

crate::for_each_arity!(call_from_tuple);
