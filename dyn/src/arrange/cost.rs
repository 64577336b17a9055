//! What computing an item again would cost, and what keeping it would. The unit is one addition at one point.

use super::Request;
use super::items::{Item, Items, Kind, View, extent};
use super::linear::{Linear, Term};
use super::resolve::SHORT_AXIS;
use crate::graph::{Id, Node, Scope};
use crate::ir::Cost;
use crate::operation::{Op, Rule};

const DIVISION: f64 = Cost::DIVISION as f64;
const MATHS_FUNCTION: f64 = 20.0;
const POWER: f64 = 50.0;
const DRAW: f64 = 60.0;
/// Reading an element that is looked up: in a table that stays in the cache, and in a larger one.
const NEAR_LOOK_UP: f64 = Cost::GATHER as f64;
const FAR_LOOK_UP: f64 = 60.0;
/// Reading an element of a large array across its rows.
const TRANSPOSING: f64 = 20.0;
/// The same across rows that are looked up in a large array, as in `table[k].T`. Every point then misses the cache, and
/// it is several times as quick to keep the rows and transpose those. This figure makes that pay if half are read.
const ACROSS_LOOKED_UP_ROWS: f64 = 160.0;

/// One more pass, however few its points.
const PASS: f64 = 20_000.0;
const PASS_ON_GPU: f64 = 50_000_000.0;
/// Writing an element and reading it back: in the cache, through new memory, and on a GPU.
const IN_CACHE: f64 = 4.0;
const IN_MEMORY: f64 = 40.0;
const ON_GPU: f64 = 100.0;
/// The most bytes that stay in the cache from one pass to the next.
const CACHE: usize = 256 << 10;
/// A value of more bytes than this is not kept merely to save a few operations for each element.
const MOST_KEPT: usize = 256 << 20;
/// Work of this cost is dear enough to keep anyway, if an argument is as large already.
const DEAR: f64 = 1000.0;
/// Work of this cost is worth sharing among the positions of a short axis.
const WORTH_SHARING: f64 = 12.0;

/// What one element of an item takes, if nothing is kept.
#[derive(Clone, Copy, Default)]
pub(super) struct Estimate {
    /// Work that is shared along several paths counts once for each.
    pub cost: f64,
    /// The operations on its longest path from memory.
    pub length: usize,
    pub has_loop: bool,
    /// How many elements it loads, where one that is reached along several paths again counts once for each.
    pub reads: f64,
    /// A short axis whose positions had better be computed together: they share dear work, or are stacked.
    pub unrolled: Option<usize>,
}

pub(super) fn estimate(items: &Items) -> Vec<Estimate> {
    let mut estimates: Vec<Estimate> = Vec::with_capacity(items.items.len());
    for item in &items.items {
        let of = |id: Id| estimates[id.index()];
        let mut operands = item.kind.operands();
        let estimate = match item.kind {
            Kind::Node(Node::Input(_))
            | Kind::Reduce { .. }
            | Kind::Tally { .. }
            | Kind::Position(_)
            | Kind::Scan(_) => Estimate { cost: 1.0, reads: 1.0, ..Estimate::default() },
            Kind::Node(Node::Draw { .. }) => Estimate { cost: DRAW, length: 1, ..Estimate::default() },
            Kind::Node(Node::Final { test, variable }) => {
                let steps = items[test].facts.scope.header().map_or(1.0, |header| items.loops[&header].steps);
                let next = items[variable]
                    .kind
                    .operands()
                    .into_iter()
                    .fold(of(test), |a, id| if of(id).cost > a.cost { of(id) } else { a });
                Estimate {
                    cost: (next.cost + 2.0) * steps,
                    length: next.length + 1,
                    has_loop: true,
                    unrolled: None,
                    ..next
                }
            }
            Kind::Node(Node::Apply(..) | Node::While { .. }) | Kind::Stack { .. } => {
                operands.sort_unstable();
                operands.dedup();
                combined(item, &operands, items, &estimates)
            }
            Kind::View(ref view) => {
                let (seen, each_read) = (of(view.of), cost_of_reading(item, view, items));
                let length = seen.length + usize::from(each_read > 0.0);
                Estimate { cost: seen.cost + seen.reads * each_read, length, unrolled: None, ..seen }
            }
            Kind::Node(_) | Kind::Size(_) | Kind::Neighbour(_) => Estimate::default(),
        };
        // The host does the work on single numbers once, unless it has a loop.
        let is_hoisted = item.size() == 1 && item.facts.scope == Scope::TOP && !estimate.has_loop;
        let [cost, reads] = [estimate.cost, estimate.reads].map(|own| if is_hoisted { 0.0 } else { own.min(1e15) });
        estimates.push(Estimate { cost, reads, ..estimate });
    }
    estimates
}

/// The estimate of an item that is computed from distinct `operands` at its own coordinates.
fn combined(item: &Item, operands: &[Id], items: &Items, estimates: &[Estimate]) -> Estimate {
    let is_short = |&axis: &usize| (2..=SHORT_AXIS).contains(&extent(&item.shape, axis));

    let mut sum = Estimate { cost: own_cost(item, items), ..Estimate::default() };
    if let Kind::Stack { axis, .. } = item.kind {
        sum.unrolled = Some(axis).filter(is_short);
    }
    for &id in operands {
        let (operand, Estimate { cost, length, has_loop, reads, unrolled }) = (&items[id], estimates[id.index()]);
        // If a smaller operand is dear, it is kept.
        let share = (operand.size() as f64 / item.size().max(1) as f64).min(1.0);
        (sum.cost, sum.reads) = (sum.cost + cost * share, sum.reads + reads * share);
        (sum.length, sum.has_loop) = (sum.length.max(length + 1), sum.has_loop || has_loop);
        let is_shared_along = |&axis: &usize| {
            operand.size() > 1
                && operand.size() * extent(&item.shape, axis) == item.size()
                && extent(&operand.shape, axis) == 1
        };
        let shared = (0..item.shape.len()).filter(is_short).find(is_shared_along).filter(|_| cost >= WORTH_SHARING);
        sum.unrolled = sum.unrolled.or(unrolled.filter(|_| operand.size() == item.size())).or(shared);
    }
    sum
}

/// What it adds to each read of an array that the read goes through this view.
fn cost_of_reading(item: &Item, view: &View, items: &Items) -> f64 {
    let is_large = bytes(&items[view.of]) > CACHE;
    let is_across_rows = extent(&item.shape, 0) > 1 && crosses_rows(&items[view.of], &view.map);
    match (view.map.iter().any(|at| is_looked_up(at, items)), is_large) {
        (true, true) => FAR_LOOK_UP,
        (true, false) => NEAR_LOOK_UP,
        (false, true) if is_across_rows => TRANSPOSING,
        (false, _) => 0.0,
    }
}

fn is_looked_up(coordinate: &Linear, items: &Items) -> bool {
    // In the interior a shift is a plain view, and a single index is the same at every point.
    let varies = |index: &Item| !matches!(index.kind, Kind::Neighbour(_)) && index.size() > 1;
    coordinate.values().any(|(index, _)| varies(&items[index.item]))
}

fn moves_along_rows(coordinate: &Linear) -> bool {
    coordinate.terms.iter().any(|&(term, _)| term == Term::Axis(0))
}

/// Whether neighbouring points, which see `item` through `map`, see different rows of it.
fn crosses_rows(item: &Item, map: &[Linear]) -> bool {
    extent(&item.shape, 0) > SHORT_AXIS && map.iter().skip(1).any(moves_along_rows)
}

/// What one element of an item costs in a context that has this `map`. An [`Estimate`] is for elements that are taken
/// in their own order.
fn cost_in_context(item: &Item, estimate: Estimate, map: &[Linear], items: &Items) -> f64 {
    let is_across = crosses_rows(item, map) && looks_up_rows_in_memory(item, items);
    estimate.cost + if is_across { ACROSS_LOOKED_UP_ROWS } else { 0.0 }
}

/// Whether an item is whole rows of an array that is too large for the cache, in an order that the data gives.
fn looks_up_rows_in_memory(item: &Item, items: &Items) -> bool {
    let Kind::View(View { of, map, .. }) = &item.kind else { return false };
    let Some((last, others)) = map.split_first() else { return false };
    moves_along_rows(last) && others.iter().any(|at| is_looked_up(at, items)) && bytes(&items[*of]) > CACHE
}

fn own_cost(item: &Item, items: &Items) -> f64 {
    let Kind::Node(Node::Apply(op, [_, second, third])) = item.kind else { return 0.0 };
    let real = match op {
        Op::Where if second == third => 0.0,
        Op::Div | Op::Sqrt | Op::FloorDiv | Op::Mod | Op::Fmod => DIVISION,
        Op::Pow | Op::Caret => match items[second].kind {
            Kind::Node(literal) if [2.0, 3.0, 4.0].map(Some).contains(&literal.as_float()) => 2.0,
            _ => POWER,
        },
        Op::Closure => Cost::CLOSURE as f64,
        _ if matches!(op.row().rule, Rule::Inexact | Rule::Angle) => MATHS_FUNCTION,
        _ => 1.0,
    };
    if item.ty.dtype.is_complex() { 4.0 * real } else { real }
}

fn bytes(item: &Item) -> usize {
    item.size() * item.ty.dtype.size()
}

/// Whether an item may be kept for a small gain.
pub(super) fn is_affordable(item: &Item) -> bool {
    bytes(item) <= MOST_KEPT
}

/// One context's need of an item.
pub(super) struct Demand<'a> {
    /// The coordinates that it reads.
    pub map: &'a [Linear],
    /// How many times it would compute an element.
    pub evaluations: f64,
    /// If it would need the kept item only one row at a time, the length of a row.
    pub row: Option<usize>,
}

/// Whether keeping an item is quicker than computing it for each of the `demands`.
pub(super) fn pays_to_keep(
    item: &Item,
    estimate: Estimate,
    demands: &[Demand],
    items: &Items,
    request: &Request,
) -> bool {
    let row = demands.iter().try_fold(1, |longest, demand| Some(demand.row?.max(longest)));
    let size = item.size() as f64;
    let stays_in_cache = row.unwrap_or(item.size()) * item.ty.dtype.size() <= CACHE;
    let (keeping, pass) = match (request.is_on_gpu, stays_in_cache) {
        (true, _) => (ON_GPU, PASS_ON_GPU),
        (false, true) => (IN_CACHE, PASS),
        (false, false) => (IN_MEMORY, PASS),
    };
    // Each demand would load an element instead of computing it, and a load costs 1.
    let saved_by = |demand: &Demand| demand.evaluations * (cost_in_context(item, estimate, demand.map, items) - 1.0);
    let saved = demands.iter().map(saved_by).sum::<f64>() - (estimate.cost + keeping) * size - pass;
    let is_no_larger_than_an_argument =
        || request.arguments.iter().any(|argument| argument.shape.iter().product::<usize>() >= item.size());
    let has_room = is_affordable(item) || stays_in_cache && !request.is_on_gpu;
    saved > 0.0 && (has_room || saved > DEAR * size && is_no_larger_than_an_argument())
}
