//! Follows the positions that the results need, from the outputs down to the arguments.

use std::collections::BTreeSet;

use super::{Follows, Reading};
use crate::arrange::items::{AxisBits, Item, Items, Kind, Neighbour, Reach, ScanPart, View, extent};
use crate::arrange::linear::{self, Linear, Term};
use crate::arrange::{Argument, Request};
use crate::graph::{Id, Node};
use crate::shape::Dims;

/// What is wanted of one axis of an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Need {
    /// The lowest and the highest position.
    lowest: i64,
    highest: i64,
    track: Track,
    /// How many of the item's own positions the shifts on the way add up to.
    shifted: i64,
}

/// How the positions that one result needs change from result to result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Track {
    /// Every result wants the same positions, or ones that depend on data.
    Fixed,
    Along(Follows),
    /// It runs along several axes of the results, or along one at several paces.
    Tangled,
}

impl Need {
    fn fixed(lowest: i64, highest: i64) -> Need {
        Need { lowest, highest, track: Track::Fixed, shifted: 0 }
    }

    fn whole(extent: usize) -> Need {
        Need::fixed(0, extent as i64 - 1)
    }
}

/// The needs of every item that the results are made of.
pub(super) struct Survey {
    items: Items,
    /// That of the results, or no axes if they differ.
    pub shape: Dims<usize>,
    /// For each item that is needed, a need for each axis, from the last.
    needs: Vec<Option<Dims<Need>>>,
    /// The axes of the results along which one result needs positions that are far from its own.
    uncut: AxisBits,
    /// The items whose needs have grown since they were last passed on.
    pending: BTreeSet<Id>,
}

impl Survey {
    pub fn of(items: Items) -> Survey {
        let outputs = items.outputs.clone();
        let has_one_shape = outputs.iter().all(|(_, shape)| *shape == outputs[0].1);
        let shape = if has_one_shape { outputs[0].1.clone() } else { Dims::new() };
        let needs = vec![None; items.items.len()];
        let mut survey = Survey { items, shape, needs, uncut: 0, pending: BTreeSet::new() };
        for (item, shape) in outputs {
            let need = |(axis, &extent): (usize, &usize)| match has_one_shape {
                true => {
                    Need { track: Track::Along(Follows { axis, step: 1, first: 0, last: 0 }), ..Need::whole(extent) }
                }
                false => Need::whole(extent),
            };
            survey.want(item, &shape.iter().enumerate().rev().map(need).collect::<Dims<_>>());
        }
        // Taking the last first visits most items once. But a loop's variable needs its next value, which comes after it.
        while let Some(item) = survey.pending.pop_last() {
            survey.visit(item, survey.needs[item.index()].clone().expect("a pending item is needed"));
        }
        survey
    }

    /// Passes the needs of an item on to its operands.
    fn visit(&mut self, item: Id, mut needs: Dims<Need>) {
        match self.items[item].kind.clone() {
            Kind::View(view) => self.through(&view, &needs),
            Kind::Reduce { operand, axes, .. } => {
                for (axis, need) in needs.iter_mut().enumerate().filter(|(axis, _)| axes >> axis & 1 == 1) {
                    *need = Need::whole(extent(&self.items[operand].shape, axis));
                }
                self.want(operand, &needs);
            }
            Kind::Tally { entry, .. } => self.want(entry, &[]),
            Kind::Scan(ScanPart::Each { .. } | ScanPart::Last { .. }) => self.scan(item, needs),
            // Its scan's results have passed their needs on already.
            Kind::Scan(ScanPart::State { .. } | ScanPart::End { .. }) => {}
            Kind::Position(axis) => needs.get(axis).into_iter().for_each(|&need| self.forbid_cuts(need)),
            Kind::Stack { items, axis } => {
                self.forbid_cuts(needs[axis]);
                items.into_iter().for_each(|item| self.want(item, &needs));
            }
            // What it is near a cut does not matter, since that is within the margin.
            Kind::Neighbour(_) | Kind::Size(_) => {}
            Kind::Node(node) => {
                for operand in node.operands() {
                    // The parts of a loop may have more axes than a variable that waits for them.
                    let [own, other] = [item, operand].map(|item| &self.items[item].shape);
                    let is_wider = |axis: usize| extent(own, axis) == 1 && extent(other, axis) != 1;
                    let need =
                        |axis: usize| if is_wider(axis) { Need::whole(extent(other, axis)) } else { needs[axis] };
                    let needs: Dims<Need> = (0..own.len()).map(need).collect();
                    self.want(operand, &needs);
                }
            }
        }
    }

    /// Any `result` of a scan needs the whole scan at every step. So each hands its needs to the result before it, and
    /// the first passes them all on.
    fn scan(&mut self, result: Id, mut needs: Dims<Need>) {
        let before = Id(result.0 - 1);
        if let Kind::Scan(ScanPart::Each { .. } | ScanPart::Last { .. }) = self.items[before].kind {
            return self.want(before, &needs);
        }
        let end = |item: &Item| match item.kind {
            Kind::Scan(ScanPart::End { walk, start, results }) => {
                Some((walk.axis, extent(&item.shape, walk.axis), start.0..result.0 + results))
            }
            _ => None,
        };
        let (axis, steps, parts) = self.items.items[result.index()..].iter().find_map(end).expect("a scan ends");
        self.forbid_cuts(needs[axis]);
        needs[axis] = Need { track: needs[axis].track, ..Need::whole(steps) };
        for part in parts.map(Id) {
            match self.items[part].kind {
                Kind::Scan(ScanPart::State { first, next }) => {
                    self.want(first, &needs);
                    self.want(next, &needs);
                }
                Kind::Scan(ScanPart::Each { value } | ScanPart::Last { state: value }) if part >= result => {
                    self.want(value, &needs);
                }
                _ => {}
            }
        }
    }

    fn through(&mut self, View { of, map, reach }: &View, needs: &[Need]) {
        let shape = self.items[*of].shape.clone();
        if *reach == Reach::Flat {
            needs.iter().for_each(|&need| self.forbid_cuts(need));
            return self.want(*of, &[]);
        }
        let own = |axis: usize| self.along(&linear::coordinate(map, axis), needs, extent(&shape, axis));
        let seen: Dims<Need> = (0..shape.len()).map(own).collect();
        self.want(*of, &seen);
    }

    /// What is needed along an axis of this `length`, of which a view with these `needs` reads this coordinate.
    fn along(&mut self, coordinate: &Linear, needs: &[Need], length: usize) -> Need {
        let of_axis = |axis: usize| needs.get(axis).copied().unwrap_or(Need::fixed(0, 0));
        let (mut sum, mut reads_all) = (Need::fixed(coordinate.constant, coordinate.constant), false);
        for &(term, factor) in &coordinate.terms {
            let need = match term {
                Term::Axis(axis) => of_axis(axis),
                Term::Value(index) => match self.items[index.item].kind {
                    Kind::Neighbour(Neighbour { axis, offset, wraps, .. }) => {
                        let (need, far) = (of_axis(axis), offset.abs());
                        reads_all |= wraps;
                        Need {
                            lowest: need.lowest - far,
                            highest: need.highest + far,
                            shifted: need.shifted + far,
                            ..need
                        }
                    }
                    _ => {
                        self.want(index.item, needs);
                        reads_all = true;
                        continue;
                    }
                },
            };
            sum = self.plus(sum, factor, need);
        }
        if reads_all {
            self.forbid_cuts(sum);
            return Need { track: sum.track, ..Need::whole(length) };
        }
        Need { lowest: sum.lowest.max(0), highest: sum.highest.min(length as i64 - 1), ..sum }
    }

    /// What is needed of a coordinate that is `sum + factor * term`.
    fn plus(&mut self, sum: Need, factor: i64, term: Need) -> Need {
        let scaled = |first: i64, last: i64| {
            let [first, last] = [first, last].map(|end| end.saturating_mul(factor));
            (first.min(last), first.max(last))
        };
        let (lowest, highest) = scaled(term.lowest, term.highest);
        let track = match (sum.track, term.track) {
            (Track::Fixed, Track::Fixed) => Track::Fixed,
            (Track::Along(own), Track::Fixed) => {
                Track::Along(Follows { first: own.first + lowest, last: own.last + highest, ..own })
            }
            (Track::Fixed, Track::Along(Follows { axis, step, first, last })) => {
                let (first, last) = scaled(first, last);
                Track::Along(Follows { axis, step: step * factor, first: first + sum.lowest, last: last + sum.highest })
            }
            _ => self.tangle(sum, term),
        };
        let shifted = sum.shifted.saturating_add(term.shifted.saturating_mul(factor.abs()));
        Need { lowest: sum.lowest.saturating_add(lowest), highest: sum.highest.saturating_add(highest), track, shifted }
    }

    /// Adds to the needs of an item, which is broadcast to whatever has these. All of any other axis is needed.
    fn want(&mut self, item: Id, needs: &[Need]) {
        let shape = self.items[item].shape.clone();
        let old = self.needs[item.index()].take();
        let merged = |axis: usize| {
            let need = match needs.get(axis) {
                Some(&need) if extent(&shape, axis) != 1 => need,
                // One position is a whole axis if the results have just one too.
                Some(&need @ Need { track: Track::Along(follows), .. }) if self.shape[follows.axis] == 1 => need,
                _ => Need::whole(extent(&shape, axis)),
            };
            old.as_ref().map_or(need, |old| self.union(old[axis], need))
        };
        let new = Some((0..shape.len()).map(merged).collect());
        if new != old {
            self.pending.insert(item);
        }
        self.needs[item.index()] = new;
    }

    fn union(&mut self, a: Need, b: Need) -> Need {
        let track = match (a.track, b.track) {
            (Track::Along(a), Track::Along(b)) if (a.axis, a.step) == (b.axis, b.step) => {
                Track::Along(Follows { first: a.first.min(b.first), last: a.last.max(b.last), ..a })
            }
            // In `x - mean(x)` each result still lies over its own element.
            (Track::Fixed, other) | (other, Track::Fixed) => {
                self.tangle(a, b);
                other
            }
            _ => self.tangle(a, b),
        };
        Need {
            lowest: a.lowest.min(b.lowest),
            highest: a.highest.max(b.highest),
            track,
            shifted: a.shifted.max(b.shifted),
        }
    }

    fn tangle(&mut self, a: Need, b: Need) -> Track {
        self.forbid_cuts(a);
        self.forbid_cuts(b);
        Track::Tangled
    }

    fn forbid_cuts(&mut self, need: Need) {
        if let Track::Along(follows) = need.track {
            self.uncut |= 1 << follows.axis;
        }
    }

    pub fn readings(&self, request: &Request) -> Vec<Vec<Reading>> {
        let unread = |argument: &Argument| vec![Reading::default(); argument.shape.len()];
        let mut readings: Vec<_> = request.arguments.iter().map(unread).collect();
        let reading = |need: &Need| Reading {
            covered: need.lowest.max(0) as usize..(need.highest + 1).max(need.lowest).max(0) as usize,
            follows: if let Track::Along(follows) = need.track { Some(follows) } else { None },
        };
        for (item, needs) in std::iter::zip(&self.items.items, &self.needs) {
            if let (Kind::Node(Node::Input(input)), Some(needs)) = (&item.kind, needs) {
                readings[*input as usize] = needs.iter().rev().map(reading).collect();
            }
        }
        readings
    }

    /// The margin along an axis of the results, unless something forbids cuts along it.
    pub fn margin(&self, axis: usize) -> Option<usize> {
        let mut margin = 0;
        for need in self.needs.iter().flatten().flatten() {
            if let Track::Along(follows) = need.track
                && follows.axis == axis
            {
                let step = usize::try_from(follows.step).ok().filter(|&step| step > 0)?;
                margin = margin.max((need.shifted as usize).div_ceil(step));
            }
        }
        (self.uncut >> axis & 1 == 0).then_some(margin)
    }

    /// Whether it reads its arguments as `whole` does, and computes with the same sizes.
    pub fn has_pattern_of(&self, whole: &Survey) -> bool {
        self.pattern().eq(whole.pattern())
    }

    fn pattern(&self) -> impl Iterator<Item = (Option<i64>, Dims<Need>)> {
        let without_ends = |need: &Need| match need.track {
            Track::Fixed => *need,
            _ => Need { lowest: 0, highest: 0, ..*need },
        };
        std::iter::zip(&self.items.items, &self.needs).filter_map(move |(item, needs)| {
            let size = if let Kind::Size(size) = item.kind { Some(size) } else { None };
            Some((size, needs.as_ref()?.iter().map(without_ends).collect()))
        })
    }
}
