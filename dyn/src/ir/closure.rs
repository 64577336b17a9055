//! The embedder's closures.
//!
//! In a kernel, a call of one is a `Patch` that every lane takes, so a compiler for the CPU needs nothing new. A routine
//! lasts for ever, so it only points to its closure. Each graph, function and kernel that calls one keeps it alive.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use super::{Builder, Routine, Sym, Ty, Value, record};
use crate::DType;
use crate::error::FormulaError;
use crate::math::lane::{Mask, Real};
use crate::message::quoted;

/// The routine of each closure that has been made, by its number.
static ROUTINES: RwLock<Vec<&'static Routine>> = RwLock::new(Vec::new());

type Body = dyn Fn(&[f64]) -> f64 + Send + Sync;

/// Rust code that a formula calls. [`ParseOptions::with_closure`](crate::ParseOptions::with_closure) makes one.
pub struct Closure {
    routine: &'static Routine,
    number: usize,
    arity: usize,
    body: AssertUnwindSafe<Box<Body>>,
}

impl Closure {
    /// The most arguments that one takes.
    pub const MOST_ARGUMENTS: usize = 4;

    pub(crate) fn new(name: &str, arity: usize, body: impl Fn(&[f64]) -> f64 + Send + Sync + 'static) -> Arc<Closure> {
        let mut routines = ROUTINES.write().unwrap_or_else(PoisonError::into_inner);
        let number = routines.len();
        // This kernel never runs. It gives the routine its types, and a digest of its own.
        let record = Box::new(move || {
            let mut builder = Builder::with_capacity(2);
            (0..arity).for_each(|_| _ = builder.input(DType::F64));
            let result = builder.constant(Ty::F64, f64::NAN.to_bits() | number as u64);
            builder.store(DType::F64, &[result]);
            builder.finish()
        });
        Arc::new_cyclic(|closure| {
            let routine =
                Routine { name: name.into(), record, kernel: OnceLock::new(), closure: Some(closure.clone()) };
            routines.push(Box::leak(Box::new(routine)));
            Closure { routine: routines[number], number, arity, body: AssertUnwindSafe(Box::new(body)) }
        })
    }

    /// The one with this number, which something must be keeping alive.
    pub(crate) fn numbered(number: usize) -> Arc<Closure> {
        let routine = ROUTINES.read().unwrap_or_else(PoisonError::into_inner)[number];
        routine.closure().expect("what calls a closure keeps it alive")
    }

    pub(crate) fn number(&self) -> usize {
        self.number
    }

    /// The name that formulas call it by.
    pub fn name(&self) -> &str {
        self.routine.name()
    }

    /// How many arguments it takes.
    #[inline]
    pub fn arity(&self) -> usize {
        self.arity
    }

    /// Its result for so many arguments.
    #[inline]
    pub fn call(&self, arguments: &[f64]) -> f64 {
        (self.body.0)(arguments)
    }

    /// Gives the recorder a call of it.
    pub(crate) fn record_call(&self, arguments: &[Value]) -> Sym<f64> {
        let arguments = Vec::from_iter(arguments.iter().copied().map(Sym::new));
        let [result] = record::patches(self.routine, Mask::lit(true), [Real::lit(0.0)], &arguments);
        result
    }

    /// The error for a back end that cannot call it.
    pub fn not_portable(&self) -> FormulaError {
        FormulaError::new(format!("{} is a closure, which only this process's CPU can call", quoted(self.name())))
            .with_hint("run on the CPU, or define it as a `Function` or as Rust that is generic over `Number`")
    }
}

impl std::fmt::Debug for Closure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
