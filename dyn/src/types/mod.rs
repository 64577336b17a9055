//! Gives each node of a function its type, for arguments of given types.

mod check;
mod range;
mod rules;
mod scalars;

use std::fmt;

pub(crate) use range::Range;
pub(crate) use rules::{index_type, promoted};
pub(crate) use scalars::{inputs_that_size_results, integer_class};

use crate::DType;
use crate::error::{FormulaError, Result};
use crate::function::Parts;
use crate::graph::{Id, Node, header_of, settle};
use crate::operation::Op;
use crate::plan::ArgType;

/// How much a value's type counts beside another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Strength {
    /// Made of literals and plain numbers. Only its kind counts, and an integer's range.
    Weak,
    /// Weak integers among which the elements of an array choose, as in `where(x > 0, 1, -1)`.
    /// If one is negative, it counts as a signed array beside a `u64`.
    Chosen,
    /// Weak, but changing in a loop. Such an integer counts as `i64` among integers.
    Counting,
    /// Made of arrays or by a cast.
    Strong,
}

/// What a value is made of, where its type alone would mislead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Ordinary,
    /// An integer made of booleans alone, such as `p + q`, which a reader of NumPy takes for a boolean.
    Booleans,
}

/// What is known of a value before it is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Type {
    pub dtype: DType,
    pub strength: Strength,
    /// Whether it is an imaginary literal or a real multiple of one, and so has no real part.
    pub imaginary: bool,
    pub origin: Origin,
    /// The values that a boolean or an integer can take.
    pub range: Range,
}

impl Type {
    /// The type with every value of `dtype`.
    #[inline]
    pub const fn new(dtype: DType, strength: Strength) -> Type {
        Type { dtype, strength, imaginary: false, origin: Origin::Ordinary, range: Range::of(dtype) }
    }

    /// Whether this is a boolean or an integer.
    #[inline]
    pub fn is_whole(&self) -> bool {
        self.dtype < DType::F32
    }

    /// Whether this is a boolean, or is made of booleans alone.
    fn is_of_booleans(&self) -> bool {
        self.dtype == DType::Bool || self.origin == Origin::Booleans
    }

    /// The weak type of the integers in `range`; `f64` if no integer type holds them.
    fn weak_integer(range: Range) -> Type {
        match [DType::I64, DType::U64].into_iter().find(|&dtype| range.fits(dtype)) {
            Some(dtype) => Type { range, ..Type::new(dtype, Strength::Weak) },
            None => Type::new(DType::F64, Strength::Weak),
        }
    }

    fn of_argument(argument: ArgType) -> Type {
        match argument {
            ArgType::Array(dtype) | ArgType::Range(dtype) => Type::new(dtype, Strength::Strong),
            ArgType::Natural(dtype) => Type::weak_integer(Range { lo: 0, ..Range::of(dtype) }),
            ArgType::Weak(DType::Bool) => Type::new(DType::Bool, Strength::Weak),
            ArgType::Weak(DType::F32 | DType::F64) => Type::new(DType::F64, Strength::Weak),
            ArgType::Weak(DType::C64 | DType::C128) => Type::new(DType::C128, Strength::Weak),
            ArgType::Weak(integer) => Type::weak_integer(Range::of(integer)),
        }
    }

    /// Checks that storing this as `dtype` loses no value, or only rounds a float.
    pub fn check_stored_as(&self, dtype: DType) -> Result<()> {
        let keeps = match dtype.part() {
            _ if self.dtype.is_complex() => dtype.is_complex(),
            DType::F64 => true,
            DType::F32 => !self.is_whole() || self.range.is_within(1 << f32::MANTISSA_DIGITS),
            DType::Bool => self.dtype == DType::Bool,
            _ => self.is_whole() && self.range.fits(dtype),
        };
        if keeps {
            return Ok(());
        }
        let hint = match self.dtype.is_complex() {
            true => "take `real`, `imag` or `abs` of it, or store it as a complex type".into(),
            false => format!("store it as {}, or convert it with `{dtype}(...)` in the formula", self.dtype),
        };
        let message = format!("the result is {}, and storing it as {dtype} could lose values", self.dtype);
        Err(FormulaError::new(message).with_hint(hint))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.strength == Strength::Strong { "" } else { "weak " }, self.dtype)?;
        match self.is_whole() && self.range != Range::of(self.dtype) {
            true => write!(f, ", {} to {}", self.range.lo, self.range.hi),
            false => Ok(()),
        }
    }
}

/// The type of every node.
pub(crate) fn infer(parts: &Parts, arguments: &[ArgType]) -> Result<Vec<Type>> {
    if arguments.len() != parts.inputs.len() {
        return Err(parts.wrong_count(arguments.len()));
    }
    let nodes = &parts.nodes[..];
    let mut inference = Inference {
        nodes,
        arguments,
        types: Vec::with_capacity(nodes.len()),
        growths: Default::default(),
        needs_check: false,
    };
    settle(parts, |id| Ok(inference.update(id)))?;
    if inference.needs_check {
        for (index, &span) in parts.spans.iter().enumerate() {
            check::check(index, nodes, &inference.types).map_err(|error| error.at(span))?;
        }
    }
    Ok(inference.types)
}

struct Inference<'a> {
    nodes: &'a [Node],
    arguments: &'a [ArgType],
    /// The types of the nodes that have been visited at least once.
    types: Vec<Type>,
    /// How often the range of each state has grown.
    growths: foldhash::HashMap<Id, u8>,
    /// Whether there is anything but the arithmetic of floats, which cannot be wrong.
    needs_check: bool,
}

impl Inference<'_> {
    /// Works out the type of a node again, and says whether it changed.
    #[inline]
    fn update(&mut self, id: Id) -> bool {
        let new = self.type_of(id);
        match self.types.get_mut(id.index()) {
            Some(old) => std::mem::replace(old, new) != new,
            None => {
                self.types.push(new);
                true
            }
        }
    }

    #[inline]
    fn type_of(&mut self, id: Id) -> Type {
        let (node, of) = (self.nodes[id.index()], |id: Id| &self.types[id.index()]);
        if let Node::Apply(op, [a, b, c]) = node
            && let Some(float) = rules::among_floats(op, [of(a), of(b), of(c)])
        {
            return float;
        }
        self.needs_check |= !node.is_literal() && !matches!(node, Node::Input(_));
        match node {
            Node::Input(position) => Type::of_argument(self.arguments[position as usize]),
            Node::Bool(_) | Node::While { .. } => Type::new(DType::Bool, Strength::Weak),
            Node::Float(_) => Type::new(DType::F64, Strength::Weak),
            literal @ Node::Int { .. } => Type::weak_integer(Range::only(literal.as_int().unwrap_or_default())),
            Node::Apply(op, args) => {
                let (types, nodes) = (args.map(of), args.map(|arg| &self.nodes[arg.index()]));
                rules::apply(op, &types[..op.arity()], &nodes[..op.arity()])
            }
            Node::Reduce { op, operand, .. } => rules::reduce(op, of(operand)),
            Node::Draw { .. } => Type::new(DType::F64, Strength::Strong),
            Node::Loop { lo, hi, .. } => index_type(of(lo), of(hi), false),
            Node::State { .. } => self.state(id),
            Node::Final { test, variable } => match self.nodes[header_of(self.nodes, test).index()] {
                Node::Loop { lo, hi, .. } if variable == header_of(self.nodes, test) => {
                    index_type(of(lo), of(hi), true)
                }
                // Taking the next value in now lets it leave any depth of loops in one sweep.
                _ => self.state(variable),
            },
            Node::Variable(operand) => *of(operand),
        }
    }

    /// The widest type that a state is known to take so far.
    fn state(&mut self, id: Id) -> Type {
        let Node::State { header, first, next } = self.nodes[id.index()] else { unreachable!("this is a state") };
        let (first, Some(&old)) = (self.types[first.index()], self.types.get(id.index())) else {
            return self.types[first.index()];
        };
        let mut next_type = self.types[next.index()];
        let total = self.running_total(id, header, &first, next).filter(|total| total.fits(next_type.dtype));
        next_type.range = total.unwrap_or(next_type.range);
        let mut new = rules::widest(&rules::widest(&old, &first), &next_type);
        if new.is_whole() && new.range != old.range {
            let growths = self.growths.entry(id).or_default();
            if *growths >= 3 {
                new.range = new.range.widened(old.range, new.dtype);
            }
            *growths = growths.saturating_add(1);
        }
        new
    }

    /// The range of an integer state that only has something added to it at each step.
    fn running_total(&self, state: Id, header: Id, first: &Type, next: Id) -> Option<Range> {
        let range = |id: Id| self.types[id.index()].range;
        let step = match self.nodes[next.index()] {
            _ if !self.types[next.index()].is_whole() || !first.is_whole() => return None,
            Node::Apply(Op::Add, [a, b, _]) if a == state => range(b),
            Node::Apply(Op::Add, [a, b, _]) if b == state => range(a),
            Node::Apply(Op::Sub, [a, b, _]) if a == state => -range(b),
            _ => return None,
        };
        let Node::Loop { lo, hi, .. } = self.nodes[header.index()] else { return None };
        Some(first.range + step * Range { lo: 0, hi: (range(hi).hi - range(lo).lo).max(0) })
    }
}
