//! Views, look-ups and neighbours of graph values.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use super::{Build, Expr, deferred, make, with_build};
use crate::error::Result;
use crate::graph::{Id, Notation, Word};
use crate::syntax::Callee;

/// An index, or an argument of a function: a value, or some of the notation that a formula may have in its place.
///
/// Numbers and graph values convert to it. So do ranges, as slices; arrays and vectors, as tuples; and strings.
#[derive(Clone, Debug)]
pub enum Operand {
    /// A value.
    Value(Expr),
    /// `start:stop:step`.
    #[allow(missing_docs)]
    Slice { start: Option<Expr>, stop: Option<Expr>, step: Option<Expr> },
    /// `None`: a new axis among indices, and the default of an option.
    None,
    /// `...`: all the axes that no other index takes.
    Ellipsis,
    /// A tuple, such as a shape.
    Tuple(Vec<Operand>),
    /// `x.shape`.
    ShapeOf(Expr),
    /// The value of an option such as `edge="wrap"`.
    Word(String),
}

impl From<Expr> for Operand {
    fn from(value: Expr) -> Operand {
        Operand::Value(value)
    }
}

macro_rules! from_numbers {
    ($($number:ty),*) => {$(
        impl From<$number> for Operand {
            fn from(number: $number) -> Operand {
                Operand::Value(number.into())
            }
        }
    )*};
}

from_numbers!(bool, i32, i64, f64);

impl From<&str> for Operand {
    fn from(word: &str) -> Operand {
        Operand::Word(word.into())
    }
}

impl<T: Into<Operand>, const N: usize> From<[T; N]> for Operand {
    fn from(items: [T; N]) -> Operand {
        Vec::from(items).into()
    }
}

impl<T: Into<Operand>> From<Vec<T>> for Operand {
    fn from(items: Vec<T>) -> Operand {
        Operand::Tuple(items.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<Expr>> From<Range<T>> for Operand {
    fn from(range: Range<T>) -> Operand {
        Operand::Slice { start: Some(range.start.into()), stop: Some(range.end.into()), step: None }
    }
}

impl<T: Into<Expr>> From<RangeFrom<T>> for Operand {
    fn from(range: RangeFrom<T>) -> Operand {
        Operand::Slice { start: Some(range.start.into()), stop: None, step: None }
    }
}

impl<T: Into<Expr>> From<RangeTo<T>> for Operand {
    fn from(range: RangeTo<T>) -> Operand {
        Operand::Slice { start: None, stop: Some(range.end.into()), step: None }
    }
}

impl From<RangeFull> for Operand {
    fn from(_: RangeFull) -> Operand {
        Operand::Slice { start: None, stop: None, step: None }
    }
}

impl Build {
    fn operand(&mut self, operand: &Operand) -> Result<Id> {
        match operand {
            &Operand::Value(value) => self.id(value),
            &Operand::Slice { start, stop, step } => {
                let parts =
                    self.operands(&[start, stop, step].map(|part| part.map_or(Operand::None, Operand::Value)))?;
                self.graph.notation(Notation::Slice, &parts)
            }
            Operand::None => self.graph.nothing(),
            Operand::Ellipsis => self.graph.notation(Notation::Ellipsis, &[]),
            Operand::Tuple(items) => {
                let items = self.operands(items)?;
                self.graph.tuple(&items)
            }
            &Operand::ShapeOf(value) => self.graph.notation(Notation::ShapeOf, &[self.id(value)?]),
            Operand::Word(word) => self.graph.notation(Notation::Word(Word::named(word)?), &[]),
        }
    }

    fn operands(&mut self, operands: &[Operand]) -> Result<Vec<Id>> {
        operands.iter().map(|operand| self.operand(operand)).collect()
    }

    fn call(&mut self, name: &str, operands: &[Operand], options: &[(&str, Operand)]) -> Result<Id> {
        let (callee, operands) = (Callee::built_in(name, std::iter::empty())?, self.operands(operands)?);
        let options = options.iter().map(|(name, value)| Ok((*name, self.operand(value)?)));
        let options = options.collect::<Result<Vec<_>>>()?;
        callee.call(&mut self.graph, &operands, &options)
    }
}

impl Expr {
    /// The result of any built-in function, with options by name.
    ///
    /// ```
    /// # use pointfuse_dyn::{Expr, Function, Limits};
    /// let built = Function::build_with(Limits::default(), || {
    ///     let (table, i) = (Expr::input("table"), Expr::input("i"));
    ///     Expr::call_with("take", &[table.into(), i.into()], &[("mode", "wrap".into())])
    /// })?;
    /// assert_eq!(built, r#"take(table, i, mode="wrap")"#.parse()?);
    /// # Ok::<(), pointfuse_dyn::FormulaError>(())
    /// ```
    pub fn call_with(name: &str, operands: &[Operand], options: &[(&str, Operand)]) -> Result<Expr> {
        make(|build| build.call(name, operands, options).and_then(|result| build.graph.value(result)))
    }

    /// The reduction with this name, such as `"mean"`, of each group of elements that have one key. `groups` is their
    /// number, or [`Operand::None`] for as many as the keys have. [`call_with`](Self::call_with) takes other options.
    ///
    /// ```
    /// # use pointfuse_dyn::{Expr, Function};
    /// let built = Function::build(|| {
    ///     let (k, x) = (Expr::input("k"), Expr::input("x"));
    ///     x - x.reduce_by("mean", k, 12).at(k)
    /// })?;
    /// assert_eq!(built, "input k, x; x - mean(x, by=k, groups=12)[k]".parse()?);
    /// # Ok::<(), pointfuse_dyn::FormulaError>(())
    /// ```
    pub fn reduce_by(self, reduction: &str, keys: Expr, groups: impl Into<Operand>) -> Expr {
        deferred(Expr::call_with(reduction, &[self.into()], &[("by", keys.into()), ("groups", groups.into())]))
    }

    /// The counts and the edges of the language's `histogram`, given its options.
    ///
    /// ```
    /// # use pointfuse_dyn::{Expr, Function};
    /// let built = Function::build(|| Expr::input("x").histogram(&[("bins", 4.into()), ("range", [0, 1].into())]))?;
    /// assert_eq!(built, "histogram(x, 4, range=(0, 1))".parse()?);
    /// # Ok::<(), pointfuse_dyn::FormulaError>(())
    /// ```
    pub fn histogram(self, options: &[(&str, Operand)]) -> [Expr; 2] {
        let pair = with_build(|build| {
            build.call("histogram", &[self.into()], options).and_then(|pair| build.graph.unpack(pair, 2))
        });
        [0, 1].map(|item| deferred(make(|_| pair.clone().map(|pair| pair[item]))))
    }

    /// `x[index]`: a view or a look-up. Several indices are a tuple.
    ///
    /// ```
    /// # use pointfuse_dyn::{Expr, Function, Operand};
    /// let built = Function::build(|| {
    ///     let x = Expr::input("x");
    ///     x.at(1..) - x.at([Operand::from(..-1), Operand::Ellipsis])
    /// })?;
    /// assert_eq!(built, "x[1:] - x[:-1, ...]".parse()?);
    /// # Ok::<(), pointfuse_dyn::FormulaError>(())
    /// ```
    pub fn at(self, index: impl Into<Operand>) -> Expr {
        let index = index.into();
        deferred(make(|build| {
            let index = build.operand(&index)?;
            build.graph.index(build.id(self)?, &[index])
        }))
    }

    /// `x.T`: this value with its axes reversed.
    pub fn transposed(self) -> Expr {
        deferred(Expr::call_with("transpose", &[self.into()], &[]))
    }

    /// The same elements in another shape.
    pub fn reshape(self, shape: impl Into<Operand>) -> Expr {
        deferred(Expr::call_with("reshape", &[self.into(), shape.into()], &[]))
    }

    /// `x.shape[axis]`.
    pub fn extent(self, axis: i32) -> Expr {
        let axis = Expr::from(axis);
        deferred(make(|build| {
            let shape = build.operand(&Operand::ShapeOf(self))?;
            build.graph.index(shape, &[build.id(axis)?])
        }))
    }

    /// The language's `shift` along the last axes. `edge` is a number, a word such as `"wrap"`, or [`Operand::None`].
    pub fn shift(self, offsets: impl Into<Operand>, edge: impl Into<Operand>) -> Expr {
        deferred(Expr::call_with("shift", &[self.into(), offsets.into()], &[("edge", edge.into())]))
    }

    /// These values side by side along a new axis.
    pub fn stack(items: &[Expr], axis: i32) -> Expr {
        deferred(Expr::call_with("stack", &[items.to_vec().into(), axis.into()], &[]))
    }

    /// The integers from 0 up to, but not including, `count`.
    pub fn arange(count: impl Into<Expr>) -> Expr {
        deferred(Expr::call_with("arange", &[count.into().into()], &[]))
    }
}
