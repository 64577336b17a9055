//! Finds which elements of its arguments each element of a function's results is made of.
//!
//! A front end needs that to compute a job a piece at a time from parts of its arguments, and to tell where on a map
//! the results lie. Here the public types count axes from the first, as shapes do.

use std::ops::Range;

use super::items::{AxisBits, Item, Items, Kind, Neighbour, Reach, ScanPart, View, extent};
use super::linear::{self, Linear, Term};
use super::{Argument, Request, Result, resolve};
use crate::Function;
use crate::graph::{Id, Node};
use crate::plan::Signature;
use crate::shape::Dims;

/// How the results of a call, which have one shape, depend on its arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dependence {
    /// For each argument, how each of its axes is read.
    pub arguments: Vec<Vec<Reading>>,
    /// For each axis of the results, its *margin*, if the call can be cut short along that axis.
    ///
    /// To cut `n` positions off an end of the results, cut `n` steps off that end of every axis that
    /// [follows](Reading::follows) it. The results are then right, but for those within the margin of the cut.
    pub margins: Vec<Option<usize>>,
}

/// How one axis of an argument is read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// No position outside these is read.
    pub covered: Range<usize>,
    /// The axis of the results that it runs along, if there is just one.
    pub follows: Option<Follows>,
}

/// The position `p` along `axis` of the results lies over the positions from `step*p + first` to `step*p + last` of an
/// argument. Views decide that, and shifts do not: they move values, and leave positions where they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Follows {
    pub axis: usize,
    pub step: i64,
    pub first: i64,
    pub last: i64,
}

impl Dependence {
    /// That of an element-wise function, whose arguments have these shapes and are broadcast to `results`.
    pub fn of_broadcast<'a>(arguments: impl IntoIterator<Item = &'a [usize]>, results: &[usize]) -> Dependence {
        let reading = |(&extent, axis): (&usize, usize)| Reading {
            covered: 0..extent,
            follows: (extent == results[axis]).then_some(Follows { axis, step: 1, first: 0, last: 0 }),
        };
        let readings = |shape: &[usize]| shape.iter().zip(results.len() - shape.len()..).map(reading).collect();
        Dependence { arguments: arguments.into_iter().map(readings).collect(), margins: vec![Some(0); results.len()] }
    }
}

impl Function {
    /// How the results depend on the arguments. If the results differ in shape, nothing follows any of their axes.
    ///
    /// A number of groups that is [found from the data](Self::measures_its_data) is taken to be 1.
    pub fn dependence(&self, signature: &Signature, request: &Request) -> Result<Dependence> {
        if request.arguments.len() != self.inputs().len() {
            return Err(self.parts().wrong_count(request.arguments.len()).into());
        }
        let whole = self.survey(signature, request)?;
        let arguments = whole.readings(request);
        // A slice such as `x[10:20]`, or a use of a size, may mean something else once the arguments are cut short.
        let survives = |axis: usize, kept: usize| {
            let cut = whole.shape[axis].saturating_sub(kept);
            let shorter = |(&extent, reading): (&usize, &Reading)| match reading.follows {
                Some(follows) if follows.axis == axis => extent.saturating_sub(cut * follows.step as usize),
                _ => extent,
            };
            let shapes = std::iter::zip(&request.arguments, &arguments);
            let shapes: Vec<Dims<usize>> =
                shapes.map(|(given, readings)| given.shape.iter().zip(readings).map(shorter).collect()).collect();
            let argument =
                |(given, shape): (&Argument, _)| Argument { shape, integer: given.integer, ..Argument::default() };
            let arguments = request.arguments.iter().zip(shapes.iter().map(|shape| &shape[..])).map(argument).collect();
            let part = self.survey(signature, &Request { arguments, ..*request });
            let mut expected = whole.shape.clone();
            expected[axis] -= cut;
            part.is_ok_and(|part| part.shape == expected && part.has_pattern_of(&whole))
        };
        let margin = |axis: usize| {
            let margin = whole
                .margin(axis)
                .filter(|_| !self.is_random() && !self.measures_its_data() && whole.shape[axis] > 2)?;
            (survives(axis, whole.shape[axis] - 1) && survives(axis, 2 * margin + 2)).then_some(margin)
        };
        let margins = (0..whole.shape.len()).map(margin).collect();
        Ok(Dependence { arguments, margins })
    }

    fn survey(&self, signature: &Signature, request: &Request) -> Result<Survey> {
        let request = Request { measured: &[0; resolve::MOST_MEASURED], ..request.clone() };
        self.with_plain_parts(signature, |parts| Ok(Survey::of(resolve::resolve(parts, signature, &request)?)))
    }
}

/// What is wanted of one axis of an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Need {
    /// The lowest and the highest position.
    lowest: i64,
    highest: i64,
    course: Course,
    /// How many of the item's own positions the shifts on the way add up to.
    shifted: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Course {
    /// Every result wants the same positions, or ones that depend on data.
    Fixed,
    Along(Follows),
    /// It runs along several axes of the results, or along one at several paces.
    Tangled,
}

impl Need {
    fn fixed(lowest: i64, highest: i64) -> Need {
        Need { lowest, highest, course: Course::Fixed, shifted: 0 }
    }

    fn whole(extent: usize) -> Need {
        Need::fixed(0, extent as i64 - 1)
    }
}

/// The needs of every item that the results are made of.
struct Survey {
    items: Items,
    /// That of the results, or no axes if they differ.
    shape: Dims<usize>,
    /// For each item that is needed, a need for each axis, from the last.
    needs: Vec<Option<Dims<Need>>>,
    /// The axes of the results along which one result needs positions that are far from its own.
    uncut: AxisBits,
    /// Whether a need has grown since this was cleared, at an item that had been visited.
    is_unsettled: bool,
    current: usize,
}

impl Survey {
    fn of(items: Items) -> Survey {
        let outputs = items.outputs.clone();
        let has_one_shape = outputs.iter().all(|(_, shape)| *shape == outputs[0].1);
        let shape = if has_one_shape { outputs[0].1.clone() } else { Dims::new() };
        let (needs, current) = (vec![None; items.items.len()], items.items.len());
        let mut survey = Survey { items, shape, needs, uncut: 0, is_unsettled: true, current };
        for (item, shape) in outputs {
            let need = |(axis, &extent): (usize, &usize)| match has_one_shape {
                true => {
                    Need { course: Course::Along(Follows { axis, step: 1, first: 0, last: 0 }), ..Need::whole(extent) }
                }
                false => Need::whole(extent),
            };
            survey.want(item, &shape.iter().enumerate().rev().map(need).collect::<Dims<_>>());
        }
        // A loop's variable needs its next value, which comes after it.
        while std::mem::take(&mut survey.is_unsettled) {
            for at in (0..survey.needs.len()).rev() {
                survey.current = at;
                if let Some(needs) = survey.needs[at].clone() {
                    survey.visit(Id(at as u32), needs);
                }
            }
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
            Kind::Scan(ScanPart::Each { value } | ScanPart::Last { state: value }) => self.scan(item, value, needs),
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

    /// A `result` of a scan, which holds `value`, needs every state at every step.
    fn scan(&mut self, result: Id, value: Id, mut needs: Dims<Need>) {
        let end = |item: &Item| match item.kind {
            Kind::Scan(ScanPart::End { walk, start, .. }) => Some((walk.axis, extent(&item.shape, walk.axis), start)),
            _ => None,
        };
        let (axis, steps, start) = self.items.items[result.index()..].iter().find_map(end).expect("a scan ends");
        self.forbid_cuts(needs[axis]);
        needs[axis] = Need { course: needs[axis].course, ..Need::whole(steps) };
        self.want(value, &needs);
        for item in start.0..result.0 {
            if let Kind::Scan(ScanPart::State { first, next }) = self.items[Id(item)].kind {
                self.want(first, &needs);
                self.want(next, &needs);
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
            return Need { course: sum.course, ..Need::whole(length) };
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
        let course = match (sum.course, term.course) {
            (Course::Fixed, Course::Fixed) => Course::Fixed,
            (Course::Along(own), Course::Fixed) => {
                Course::Along(Follows { first: own.first + lowest, last: own.last + highest, ..own })
            }
            (Course::Fixed, Course::Along(Follows { axis, step, first, last })) => {
                let (first, last) = scaled(first, last);
                Course::Along(Follows {
                    axis,
                    step: step * factor,
                    first: first + sum.lowest,
                    last: last + sum.highest,
                })
            }
            _ => self.tangle(sum, term),
        };
        let shifted = sum.shifted.saturating_add(term.shifted.saturating_mul(factor.abs()));
        Need {
            lowest: sum.lowest.saturating_add(lowest),
            highest: sum.highest.saturating_add(highest),
            course,
            shifted,
        }
    }

    /// Adds to the needs of an item, which is broadcast to whatever has these. All of any other axis is needed.
    fn want(&mut self, item: Id, needs: &[Need]) {
        let shape = self.items[item].shape.clone();
        let old = self.needs[item.index()].take();
        let merged = |axis: usize| {
            let need = match needs.get(axis) {
                Some(&need) if extent(&shape, axis) != 1 => need,
                // One position is a whole axis if the results have just one too.
                Some(&need @ Need { course: Course::Along(follows), .. }) if self.shape[follows.axis] == 1 => need,
                _ => Need::whole(extent(&shape, axis)),
            };
            old.as_ref().map_or(need, |old| self.union(old[axis], need))
        };
        let new = Some((0..shape.len()).map(merged).collect());
        self.is_unsettled |= item.index() > self.current && new != old;
        self.needs[item.index()] = new;
    }

    fn union(&mut self, a: Need, b: Need) -> Need {
        let course = match (a.course, b.course) {
            (Course::Along(a), Course::Along(b)) if (a.axis, a.step) == (b.axis, b.step) => {
                Course::Along(Follows { first: a.first.min(b.first), last: a.last.max(b.last), ..a })
            }
            // In `x - mean(x)` each result still lies over its own element.
            (Course::Fixed, other) | (other, Course::Fixed) => {
                self.tangle(a, b);
                other
            }
            _ => self.tangle(a, b),
        };
        Need {
            lowest: a.lowest.min(b.lowest),
            highest: a.highest.max(b.highest),
            course,
            shifted: a.shifted.max(b.shifted),
        }
    }

    fn tangle(&mut self, a: Need, b: Need) -> Course {
        self.forbid_cuts(a);
        self.forbid_cuts(b);
        Course::Tangled
    }

    fn forbid_cuts(&mut self, need: Need) {
        if let Course::Along(follows) = need.course {
            self.uncut |= 1 << follows.axis;
        }
    }

    fn readings(&self, request: &Request) -> Vec<Vec<Reading>> {
        let unread = |argument: &Argument| vec![Reading::default(); argument.shape.len()];
        let mut readings: Vec<_> = request.arguments.iter().map(unread).collect();
        let reading = |need: &Need| Reading {
            covered: need.lowest.max(0) as usize..(need.highest + 1).max(need.lowest).max(0) as usize,
            follows: if let Course::Along(follows) = need.course { Some(follows) } else { None },
        };
        for (item, needs) in std::iter::zip(&self.items.items, &self.needs) {
            if let (Kind::Node(Node::Input(input)), Some(needs)) = (&item.kind, needs) {
                readings[*input as usize] = needs.iter().rev().map(reading).collect();
            }
        }
        readings
    }

    /// The margin along an axis of the results, unless something forbids cuts along it.
    fn margin(&self, axis: usize) -> Option<usize> {
        let mut margin = 0;
        for need in self.needs.iter().flatten().flatten() {
            if let Course::Along(follows) = need.course
                && follows.axis == axis
            {
                let step = usize::try_from(follows.step).ok().filter(|&step| step > 0)?;
                margin = margin.max((need.shifted as usize).div_ceil(step));
            }
        }
        (self.uncut >> axis & 1 == 0).then_some(margin)
    }

    /// Whether it reads its arguments as `whole` does, and computes with the same sizes.
    fn has_pattern_of(&self, whole: &Survey) -> bool {
        self.pattern().eq(whole.pattern())
    }

    fn pattern(&self) -> impl Iterator<Item = (Option<i64>, Dims<Need>)> {
        let without_ends = |need: &Need| match need.course {
            Course::Fixed => *need,
            _ => Need { lowest: 0, highest: 0, ..*need },
        };
        std::iter::zip(&self.items.items, &self.needs).filter_map(move |(item, needs)| {
            let size = if let Kind::Size(size) = item.kind { Some(size) } else { None };
            Some((size, needs.as_ref()?.iter().map(without_ends).collect()))
        })
    }
}
