//! Gives each node of a function its type, for arguments of given types.

use super::{Overflow, Strength, Type, check, counters, index_type, moves, rules, selections, small};
use crate::DType;
use crate::error::Result;
use crate::function::Parts;
use crate::graph::{Id, Node, header_of, is_scan, settle};
use crate::plan::ArgType;

/// The type of every node.
pub(crate) fn infer(parts: &Parts, arguments: &[ArgType]) -> Result<Vec<Type>> {
    infer_for_sizes(parts, arguments, crate::shape::MOST_ELEMENTS as u64)
}

/// The same, where no extent or size is more than `largest_size`.
pub(crate) fn infer_for_sizes(parts: &Parts, arguments: &[ArgType], largest_size: u64) -> Result<Vec<Type>> {
    infer_assuming(parts, arguments, largest_size, None)
}

/// The same, for integers that are assumed to be small if `small` is given.
pub(super) fn infer_assuming(
    parts: &Parts,
    arguments: &[ArgType],
    largest_size: u64,
    small: Option<small::Assumption>,
) -> Result<Vec<Type>> {
    if arguments.len() != parts.inputs.len() {
        return Err(parts.wrong_count(arguments.len()));
    }
    let nodes = &parts.nodes[..];
    let mut inference = Inference {
        nodes,
        arguments,
        largest_size,
        small,
        types: Vec::with_capacity(nodes.len()),
        growths: Default::default(),
        needs_check: false,
    };
    settle(parts, |id| Ok(inference.update(id)))?;
    if inference.needs_check {
        for (index, &span) in parts.spans.iter().enumerate() {
            check::check(index, nodes, &inference.types).map_err(|error| error.at(span))?;
        }
        selections(parts, &inference.types)?;
    }
    Ok(inference.types)
}

/// Once the range of a loop's variable has grown this often, it is [widened](super::Range::widened), so that it settles.
const MOST_GROWTHS: u8 = 3;

struct Inference<'a> {
    nodes: &'a [Node],
    arguments: &'a [ArgType],
    largest_size: u64,
    small: Option<small::Assumption>,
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
        let mut new = self.type_of(id);
        if let Some(small) = self.small {
            small.narrow(self.nodes[id.index()], &self.types, &mut new);
        }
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
            Node::Bool(_) | Node::Int { .. } | Node::Float(_) => Type::of_literal(node),
            Node::While { .. } => Type::new(DType::Bool, Strength::Weak),
            Node::Apply(op, args) => {
                let (types, nodes) = (args.map(of), args.map(|arg| &self.nodes[arg.index()]));
                rules::apply(op, &types[..op.arity()], &nodes[..op.arity()])
            }
            Node::Reduce { op, operand, .. } => rules::reduce(op, of(operand), self.largest_size),
            Node::Move(kind, operands) => moves::result(kind, operands, self.nodes, &self.types, self.largest_size),
            // Nothing reads this type.
            Node::Notation(..) => Type::new(DType::Bool, Strength::Weak),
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
            Node::Planned(..) => unreachable!("a function has no such node"),
        }
    }

    /// The widest type that a state is known to take so far.
    fn state(&mut self, id: Id) -> Type {
        let Node::State { header, first, next } = self.nodes[id.index()] else { unreachable!("this is a state") };
        let (first, Some(&old)) = (self.types[first.index()], self.types.get(id.index())) else {
            return self.types[first.index()];
        };
        let mut next_type = self.types[next.index()];
        if let Some(total) = counters::running_total(self.nodes, &self.types, id)
            && total.fits(next_type.dtype)
        {
            (next_type.range, next_type.overflow.below, next_type.overflow.above) = (total, false, false);
        }
        let mut new = rules::widest(&rules::widest(&old, &first), &next_type);
        if is_scan(self.nodes, header) {
            // A variable of a scan that overflows fails the run at once.
            new.overflow = Overflow::NEVER;
        }
        if new.is_whole() && new.range != old.range {
            let growths = self.growths.entry(id).or_default();
            if *growths >= MOST_GROWTHS {
                new.range = new.range.widened(old.range, new.dtype);
            }
            *growths = growths.saturating_add(1);
        }
        new
    }
}
