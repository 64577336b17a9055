//! Chooses the items that are kept in memory. Every other one is computed again wherever it is needed.
//!
//! Items are visited from the outputs down, so all the contexts that need one are known when its turn comes.

mod scans;

use foldhash::HashSet;
use smallvec::SmallVec;

use super::contexts::{Context, Contexts, Instance, Order, Stage, Sweep};
use super::cost::{self, Demand, Estimate};
use super::items::{AxisBits, Item, Items, Kind, Reach, ScanPart, View, long_axes};
use super::linear::{self, Linear};
use super::{Request, Result};
use crate::Limits;
use crate::graph::{Id, Node, Scope};
use crate::operation::Op;

/// What has been chosen.
pub(super) struct Choices {
    /// For each item that is kept or is a reduction, the stage that writes it.
    pub homes: Vec<Option<usize>>,
    /// The stage that writes each output.
    pub output_stages: Vec<usize>,
    /// For each item, whether some of its elements may go unread.
    pub is_partly_read: Vec<bool>,
}

/// An item that is computed in several places is kept once its copies would take about this many operations to
/// compile. That keeps a plan's size linear in the function's.
const MOST_REPEATED: usize = 1000;
/// That holds only if the copies would compute each element this often, on average. Copies that compute different parts
/// of an item, or a few elements of a huge one, are no reason to keep all of it.
const LEAST_REPEATS: f64 = 1.5;
/// A reduction of fewer elements than this looks its neighbours up, since another pass would cost more.
const LEAST_KEPT_FOR_NEIGHBOURS: usize = 1024;

struct Chooser<'a> {
    items: &'a Items,
    request: &'a Request<'a>,
    contexts: Contexts<'a>,
    estimates: Vec<Estimate>,
    /// The contexts that need each item that has not been visited.
    demands: Vec<SmallVec<[Context; 2]>>,
    /// The items that a reader needs in memory.
    required: HashSet<Id>,
    /// The copies of loops whose next values have been asked for.
    closed: HashSet<Instance>,
    /// The stages that may have a rim.
    with_rims: HashSet<usize>,
    choices: Choices,
}

/// An item is kept for the sake of speed only if `may_keep` allows it.
pub(super) fn choose<'a>(
    items: &'a Items,
    may_keep: impl Fn(&Item) -> bool,
    request: &'a Request,
    limits: Limits,
) -> Result<(Contexts<'a>, Choices)> {
    let count = items.items.len();
    let mut chooser = Chooser {
        items,
        request,
        contexts: Contexts::new(items),
        estimates: cost::estimate(items),
        demands: vec![SmallVec::new(); count],
        required: HashSet::default(),
        closed: HashSet::default(),
        with_rims: HashSet::default(),
        choices: Choices { homes: vec![None; count], output_stages: Vec::new(), is_partly_read: vec![false; count] },
    };
    for (item, shape) in &items.outputs {
        let stage = chooser.add_stage(*item, Stage::plain(Order::OUTPUTS, shape.clone()));
        chooser.choices.output_stages.push(stage);
    }
    let mut instances = 0;
    for item in (0..count as u32).rev().map(Id) {
        instances += chooser.visit(item, may_keep(&items[item]));
        limits.check_steps(instances)?;
    }
    Ok((chooser.contexts, chooser.choices))
}

fn is_kept_for_neighbours(terms: &Item) -> bool {
    terms.facts.has_neighbours && terms.size() >= LEAST_KEPT_FOR_NEIGHBOURS && cost::is_affordable(terms)
}

impl Chooser<'_> {
    fn demand(&mut self, Instance { item, context }: Instance) {
        let demands = &mut self.demands[item.index()];
        if demands.last() != Some(&context) {
            demands.push(context);
        }
    }

    fn take_demands(&mut self, item: Id) -> SmallVec<[Context; 2]> {
        let mut demands = std::mem::take(&mut self.demands[item.index()]);
        demands.sort_unstable();
        demands.dedup();
        demands
    }

    /// Has a stage like this one compute `item`, and gives its number.
    fn add_stage(&mut self, item: Id, stage: Stage) -> usize {
        let is_kept_axis = |&axis: &usize| stage.reduced.is_none_or(|reduced| reduced >> axis & 1 == 0);
        let unrolled = match self.items[item].kind {
            Kind::Stack { axis, ref items } if stage.reduced.is_none() && items.len() > 1 => Some(axis),
            _ => self.estimates[item.index()].unrolled.filter(is_kept_axis),
        };
        let has_rim = self.items[item].facts.has_neighbours && stage.reduced.is_none();
        let stage = self.contexts.stage(Stage { unrolled, ..stage });
        self.with_rims.extend(has_rim.then_some(stage));
        for is_rim in [false, true].into_iter().take(1 + usize::from(has_rim)) {
            for root in self.contexts.roots(Sweep { stage, is_rim }) {
                let instance = self.contexts.instance(item, root);
                self.demand(instance);
            }
        }
        stage
    }

    /// Chooses for an item, passes the demands on to its operands, and gives how many instances it has.
    fn visit(&mut self, id: Id, may_keep: bool) -> usize {
        if let Kind::Scan(ScanPart::End { walk, start, results }) = self.items[id].kind {
            self.place_scan(id, walk, start, results);
        }
        let (item, mut demands) = (&self.items[id], self.take_demands(id));
        let Some(first_needed) = demands.iter().map(|&context| self.stage_of(context).order).min() else { return 0 };
        if let Kind::Reduce { operand, axes, .. } = item.kind {
            let (order, terms) = (Order::of_reductions(item.facts.depth), &self.items[operand]);
            // Each field of the terms is kept on its own.
            let fields = match terms.kind {
                Kind::Node(Node::Apply(Op::WithField, [second, first, _])) => [first, second],
                _ => [operand; 2],
            };
            self.required.extend(fields.into_iter().filter(|&field| is_kept_for_neighbours(&self.items[field])));
            let stage = Stage { reduced: Some(axes), ..Stage::plain(order, terms.shape.clone()) };
            self.choices.homes[id.index()] = Some(self.add_stage(operand, stage));
        } else if let Kind::Tally { entry, .. } = item.kind {
            let (order, shape) = (Order::of_reductions(item.facts.depth), self.items[entry].shape.clone());
            let stage = Stage { reduced: Some(AxisBits::MAX), tallies: true, ..Stage::plain(order, shape) };
            self.choices.homes[id.index()] = Some(self.add_stage(entry, stage));
        } else if self.must_keep(id, &demands) || may_keep && self.pays(id, &demands) {
            let stage = Stage::plain(first_needed.just_before(), item.shape.clone());
            self.choices.homes[id.index()] = Some(self.add_stage(id, stage));
            demands = self.take_demands(id);
        }
        if let Kind::View(View { of, reach: Reach::Flat, .. }) = item.kind
            && !self.lies_in_rows(of)
        {
            self.required.insert(of);
        }
        let sees_part = matches!(item.kind, Kind::View(View { reach: Reach::Part, .. }));
        if sees_part || self.choices.is_partly_read[id.index()] && self.choices.homes[id.index()].is_none() {
            item.kind.operands().into_iter().for_each(|operand| self.choices.is_partly_read[operand.index()] = true);
        }
        for &context in &demands {
            self.contexts.operands(Instance { item: id, context }).into_iter().for_each(|operand| self.demand(operand));
            if let Kind::Node(Node::Final { test, .. }) = item.kind {
                self.close_loop(Instance { item: test, context });
            }
        }
        demands.len()
    }

    /// Asks for the next value of each state of the loop that has this test.
    fn close_loop(&mut self, test: Instance) {
        if !self.closed.insert(test) {
            return;
        }
        let (items, inside) = (self.items, self.contexts.inside(test.context));
        let header = items[test.item].facts.scope.header().expect("a test is in a loop");
        for &state in &items.loops[&header].states {
            let Kind::Node(Node::State { next, .. }) = items[state].kind else { unreachable!("it is a state") };
            let next = self.contexts.instance(next, inside);
            self.demand(next);
        }
    }

    fn stage_of(&self, context: Context) -> &Stage {
        &self.contexts.stages[self.contexts[context].sweep.stage]
    }

    /// Whether an item is in memory in row-major order, without being kept.
    fn lies_in_rows(&self, id: Id) -> bool {
        let Kind::Node(Node::Input(input)) = self.items[id].kind else {
            return matches!(self.items[id].kind, Kind::Reduce { .. });
        };
        let argument = &self.request.arguments[input as usize];
        argument.strides.as_ref().is_some_and(|strides| {
            let mut long_axes = argument.shape.iter().zip(strides).rev().filter(|&(&extent, _)| extent > 1);
            long_axes
                .try_fold(1, |packed, (&extent, &stride)| (stride == packed).then(|| packed * extent as isize))
                .is_some()
        })
    }

    /// Whether some of the `demands` can be met only from memory.
    fn must_keep(&self, id: Id, demands: &[Context]) -> bool {
        let mut maps = demands.iter().map(|&context| &self.contexts[context].map);
        let is_tallied = demands.iter().any(|&context| self.stage_of(context).tallies);
        self.required.contains(&id)
            || match self.items[id].kind {
                Kind::Node(Node::Input(input)) if self.request.arguments[input as usize].strides.is_some() => false,
                // A GPU may run a loop twice, and must not tally its points twice.
                Kind::Node(Node::Final { .. }) if self.items[id].facts.scope == Scope::TOP && is_tallied => true,
                Kind::Node(Node::Input(_) | Node::Draw { .. } | Node::Final { .. }) => {
                    maps.any(|map| linear::has_values(map))
                }
                Kind::Stack { axis, ref items } => {
                    let is_one_item =
                        |at: Linear| at.as_constant().is_some_and(|at| (0..items.len() as i64).contains(&at));
                    !maps.all(|map| is_one_item(linear::coordinate(map, axis)))
                }
                _ => false,
            }
    }

    /// Whether keeping an item is quicker than computing it for each of the `demands`.
    fn pays(&self, id: Id, demands: &[Context]) -> bool {
        let (item, estimate) = (&self.items[id], self.estimates[id.index()]);
        if item.facts.scope != Scope::TOP || estimate.length == 0 {
            return false;
        }
        // A rim has too few points to count for the time of a run, but it has a kernel of its own.
        let is_inner = |context: &&Context| !self.contexts[**context].sweep.is_rim;
        let inner: SmallVec<[Demand; 4]> =
            demands.iter().filter(is_inner).map(|&context| self.demand_of(id, context)).collect();
        let copies = inner.len().max(demands.len() - inner.len());
        let evaluations: f64 = inner.iter().map(|demand| demand.evaluations).sum();
        let is_slow_to_compile =
            evaluations >= LEAST_REPEATS * item.size() as f64 && (copies - 1) * estimate.length > MOST_REPEATED;
        is_slow_to_compile || cost::pays_to_keep(item, estimate, &inner, self.items, self.request)
    }

    fn demand_of(&self, id: Id, context: Context) -> Demand<'_> {
        let points: usize = self.stage_of(context).domain().iter().product();
        let evaluations = points as f64 * self.contexts.repeats(Instance { item: id, context });
        Demand { map: &self.contexts[context].map, evaluations, row: self.row_read_in(id, context) }
    }

    /// The length of the rows that a context reads an item in, if it reads each element at its own place. Stages
    /// that read a kept item so can run a few rows at a time.
    fn row_read_in(&self, id: Id, context: Context) -> Option<usize> {
        let (shape, stage, map) = (&self.items[id].shape, self.stage_of(context), &self.contexts[context].map);
        let is_own =
            |axis: usize| long_axes(shape) >> axis & 1 == 0 || linear::coordinate(map, axis) == Linear::axis(axis);
        let row_axes = stage.reduced.map_or(0, |axes| (u64::BITS - axes.leading_zeros()) as usize);
        (stage.shape == *shape && (0..shape.len()).all(is_own) && !self.items[id].facts.has_neighbours)
            .then(|| shape.iter().rev().take(row_axes).product())
    }
}
