//! Chooses the stage that runs each scan.
//!
//! If one stage reads all of a scan's results, each element in its own place, that stage walks along the axis itself,
//! and the results never reach memory. Otherwise the scan gets a stage of its own, and its results are kept.

use foldhash::HashSet;

use super::Chooser;
use crate::arrange::contexts::{Context, Stage, Sweep};
use crate::arrange::geometry::Walk;
use crate::arrange::items::{Kind, ScanPart};
use crate::graph::Id;

impl Chooser<'_> {
    /// Meets the demands on the scan that has so many `results` before its `end`, and whose items begin at `start`.
    pub(super) fn place_scan(&mut self, end: Id, walk: Walk, start: Id, results: u32) {
        let (items, mut wanted, mut demands) = (self.items, Vec::new(), Vec::new());
        for result in (end.0 - results..end.0).map(Id) {
            let own = self.take_demands(result);
            wanted.extend((!own.is_empty()).then_some(result));
            demands.extend(own);
        }
        let Some(first_needed) = demands.iter().map(|&context| self.stage_of(context).order).min() else { return };
        let can_be_passed_on = |result: &Id| {
            matches!(items[*result].kind, Kind::Scan(ScanPart::Each { .. })) && !self.required.contains(result)
        };
        let reader = if wanted.iter().all(can_be_passed_on) { self.only_reader(&demands, end, walk) } else { None };
        let stage = reader.unwrap_or_else(|| {
            let own = Stage::plain(first_needed.just_before(), items[end].shape.clone());
            self.contexts.stage(Stage { walk: Some(walk), ..own })
        });
        self.contexts.stages[stage].walk = Some(walk);

        let mut computed = Vec::new();
        for result in wanted {
            self.choices.homes[result.index()] = reader.is_none().then_some(stage);
            let Kind::Scan(ScanPart::Each { value } | ScanPart::Last { state: value }) = items[result].kind else {
                unreachable!("it is a result")
            };
            computed.push(value);
        }
        let before = self.contexts.stages[stage].order.just_before();
        for (first, next) in self.states_behind(computed.clone(), start) {
            let home = self.add_stage(first, Stage::plain(before, items[first].shape.clone()));
            self.choices.homes[first.index()] = Some(home);
            computed.push(next);
        }
        let root = self.contexts.roots(Sweep { stage, is_rim: false })[0];
        for item in computed {
            let instance = self.contexts.instance(item, root);
            self.demand(instance);
        }
    }

    /// The stage that makes all these demands, if it can take the walk of the scan that has this `end`.
    fn only_reader(&mut self, demands: &[Context], end: Id, walk: Walk) -> Option<usize> {
        let sweep = self.contexts[demands[0]].sweep;
        let (own, roots) = (self.contexts.stages[sweep.stage].clone(), self.contexts.roots(sweep));
        let is_suited =
            own == Stage { walk: own.walk.and(Some(walk)), ..Stage::plain(own.order, self.items[end].shape.clone()) };
        let reads_in_place = demands.iter().all(|&context| context == roots[0]);
        (is_suited && reads_in_place && !self.with_rims.contains(&sweep.stage)).then_some(sweep.stage)
    }

    /// The first and the next value of each state that `pending` items depend on, in the scan that begins at `start`.
    fn states_behind(&self, mut pending: Vec<Id>, start: Id) -> Vec<(Id, Id)> {
        let (mut seen, mut states) = (HashSet::default(), Vec::new());
        while let Some(item) = pending.pop() {
            match self.items[item].kind {
                _ if item < start || !seen.insert(item) => {}
                Kind::Scan(ScanPart::State { first, next }) => {
                    states.push((first, next));
                    pending.push(next);
                }
                ref other => pending.extend(other.operands()),
            }
        }
        states
    }
}
