//! The shape of each node of a function with reductions, as a rule to work out at each run.

use std::rc::Rc;

use foldhash::HashMap;

use crate::error::Result;
use crate::function::Parts;
use crate::graph::{Id, Node, settle};
use crate::plan::{ArgType, ShapeRule, Signature};

/// The position in [`Shapes::sets`] of some rules that are broadcast together.
type Set = u32;

/// The empty set: the shape of a scalar.
const SCALAR: Set = 0;

#[derive(Clone, Copy, Default, PartialEq)]
struct Place {
    shape: Set,
    /// The number of reductions on the longest path to the node.
    depth: u32,
}

#[derive(Default)]
pub(super) struct Shapes {
    rules: Vec<ShapeRule>,
    known_rules: HashMap<ShapeRule, usize>,
    /// Sorted lists of rules, so that a shape has one name however it was arrived at.
    sets: Vec<Rc<[usize]>>,
    known_sets: HashMap<Rc<[usize]>, Set>,
    unions: HashMap<(Set, Set), Set>,
    /// The length of all the lists that have been merged.
    steps: usize,
    places: Vec<Place>,
}

impl Shapes {
    pub fn infer(parts: &Parts, signature: &Signature) -> Result<Shapes> {
        let mut shapes = Shapes { places: vec![Place::default(); parts.nodes.len()], ..Shapes::default() };
        shapes.set(Vec::new());
        settle(parts, |id| {
            let place = shapes.place(parts.nodes[id.index()], signature);
            parts.limits.check_steps(shapes.steps)?;
            Ok(std::mem::replace(&mut shapes.places[id.index()], place) != place)
        })?;
        Ok(shapes)
    }

    fn place(&mut self, node: Node, signature: &Signature) -> Place {
        let (rule, depth) = match node {
            Node::Input(input) => match signature.args[input as usize] {
                ArgType::Weak(_) | ArgType::Natural(_) | ArgType::Negative(_) | ArgType::Rounded => {
                    return Place::default();
                }
                ArgType::Array(_) | ArgType::Range(_) => {
                    let first = signature.same_shape.get(input as usize).map_or(input, |&first| first.min(input));
                    (ShapeRule::Input(first as usize), 0)
                }
            },
            Node::Draw { .. } => (ShapeRule::Run, 0),
            Node::Reduce { operand, axis: None, keepdims: false, .. } => {
                return Place { shape: SCALAR, depth: self.depth(operand) + 1 };
            }
            Node::Reduce { operand, axis, keepdims, .. } => {
                (ShapeRule::Reduced { of: self.of(operand), axis, keepdims }, self.depth(operand) + 1)
            }
            _ => {
                return node.operands().into_iter().fold(Place::default(), |place, operand| {
                    let other = self.places[operand.index()];
                    Place { shape: self.union(place.shape, other.shape), depth: place.depth.max(other.depth) }
                });
            }
        };
        let rule = self.rule(rule);
        Place { shape: self.set(vec![rule]), depth }
    }

    fn set(&mut self, rules: Vec<usize>) -> Set {
        *self.known_sets.entry(rules.into()).or_insert_with_key(|rules| {
            self.sets.push(rules.clone());
            self.sets.len() as Set - 1
        })
    }

    fn union(&mut self, a: Set, b: Set) -> Set {
        if a == b || a.min(b) == SCALAR {
            return a.max(b);
        }
        if let Some(&known) = self.unions.get(&(a, b)) {
            return known;
        }
        let mut rules = [&self.sets[a as usize][..], &self.sets[b as usize]].concat();
        self.steps += rules.len();
        rules.sort();
        rules.dedup();
        if rules.iter().any(|&rule| self.rules[rule] == ShapeRule::Run) {
            rules.retain(|&rule| !matches!(self.rules[rule], ShapeRule::Input(_)));
        }
        let union = self.set(rules);
        self.unions.insert((a, b), union);
        union
    }

    /// The position of a rule in the plan.
    pub fn rule(&mut self, rule: ShapeRule) -> usize {
        // Without reductions there is one rule, and no need for a table.
        if self.places.is_empty() && rule == ShapeRule::Run {
            self.rules.resize(self.rules.len().max(1), rule);
            return 0;
        }
        *self.known_rules.entry(rule).or_insert_with_key(|rule| {
            self.rules.push(rule.clone());
            self.rules.len() - 1
        })
    }

    /// The position in the plan of a node's own shape.
    pub fn of(&mut self, id: Id) -> usize {
        match self.sets[self.places[id.index()].shape as usize][..] {
            [only] => only,
            ref several => self.rule(ShapeRule::Broadcast(several.to_vec())),
        }
    }

    /// How many reductions, one after another, a node waits for.
    pub fn depth(&self, id: Id) -> u32 {
        self.places.get(id.index()).map_or(0, |place| place.depth)
    }

    /// The inputs whose shapes make up a node's, unless something else has a part in it.
    pub fn inputs_of(&self, id: Id) -> Option<Vec<usize>> {
        let input = |&rule: &usize| if let ShapeRule::Input(input) = self.rules[rule] { Some(input) } else { None };
        self.sets[self.places[id.index()].shape as usize].iter().map(input).collect()
    }

    pub fn into_rules(self) -> Vec<ShapeRule> {
        self.rules
    }
}
