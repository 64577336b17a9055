//! Resolves indices, which give views or look-ups, and searches.

use super::{Resolved, Resolver, axis_from_last, shape_error};
use crate::arrange::contexts::Instance;
use crate::arrange::items::{Reach, TRUTH, extent};
use crate::arrange::linear::{self, Linear, Term};
use crate::graph::{Id, Node, Notation, items_of};
use crate::operation::Op;
use crate::shape::{self, Dims, Shown};
use crate::types::Range;

/// What an index does with one axis.
#[derive(Clone, Copy)]
enum Choice {
    /// So many positions, `step` apart.
    Slice { start: i64, step: i64, count: usize },
    /// It is a new axis, and takes none of the array's.
    New,
    /// The positions that an item gives.
    Positions(Id),
    /// It stands between two others, and takes no axis.
    Gap,
}

impl Choice {
    fn all(count: usize) -> Choice {
        Choice::Slice { start: 0, step: 1, count }
    }
}

/// The coordinate that an item's value gives.
pub(super) fn by_value(item: Id) -> Linear {
    Linear::of(Term::Value(Instance::anywhere(item)))
}

impl Resolver<'_> {
    /// `x[indices]`.
    pub(super) fn index(&mut self, x: Id, tuple: Id) -> Resolved {
        let (nodes, shape) = (&self.parts.nodes, self[x].shape.clone());
        let indices = items_of(nodes, tuple).expect("an index is a tuple");
        let takes_axis =
            |index: &&Id| !matches!(nodes[index.index()], Node::Notation(Notation::Nothing | Notation::Ellipsis, _));
        let taken = indices.iter().filter(takes_axis).count();
        let Some(left) = shape.len().checked_sub(taken) else {
            return shape_error(format!("an array of shape {} cannot take {taken} indices", Shown(&shape)));
        };
        let (mut extents, mut choices) = (shape.iter().copied(), Vec::new());
        for index in indices {
            match nodes[index.index()] {
                Node::Notation(Notation::Nothing, _) => choices.push(Choice::New),
                Node::Notation(Notation::Ellipsis, _) => {
                    choices.extend(extents.by_ref().take(left).map(Choice::all).chain([Choice::Gap]));
                }
                Node::Notation(_, bounds) => choices.push(self.slice(bounds, extents.next().expect("it was counted"))?),
                _ => choices.extend(extents.next().map(|_| Choice::Positions(self.of(index)))),
            }
        }
        choices.extend(extents.map(Choice::all));
        self.chosen(x, &choices)
    }

    /// A slice of so many positions, by Python's rules.
    fn slice(&mut self, parts: [Id; 3], length: usize) -> Resolved<Choice> {
        let [start, stop, step] = parts.map(|part| match self.parts.nodes[part.index()] {
            Node::Notation(..) => Ok(None),
            _ => self.required(self.of(part), "the bound of a slice").map(Some),
        });
        let (length, step) = (length as i128, step?.unwrap_or(1));
        let (first, end) = match step {
            0 => return shape_error("the step of a slice cannot be 0".into()),
            1.. => (0, length),
            _ => (length - 1, -1),
        };
        let place = |bound: i128| if bound < 0 { bound + length } else { bound }.clamp(first.min(end), first.max(end));
        let (start, stop) = (start?.map_or(first, place), stop?.map_or(end, place));
        let count = ((stop - start + step - step.signum()) / step).max(0);
        Ok(Choice::Slice { start: start as i64, step: if count > 1 { step as i64 } else { 1 }, count: count as usize })
    }

    /// `take(x, indices, axis)`.
    pub(super) fn take(&mut self, x: Id, indices: Id, axis: i8) -> Resolved {
        let shape = &self[x].shape;
        let mut choices: Vec<Choice> = shape.iter().copied().map(Choice::all).collect();
        choices[shape.len() - 1 - axis_from_last(shape, axis.into(), "take from")?] = Choice::Positions(indices);
        self.chosen(x, &choices)
    }

    /// The elements of `x` that these choices give, by NumPy's rules: arrays of positions are broadcast together, and
    /// their axes stand where they do if they are neighbours, or else first.
    fn chosen(&mut self, x: Id, choices: &[Choice]) -> Resolved {
        let positions = |choice: &Choice| if let &Choice::Positions(item) = choice { Some(item) } else { None };
        let mut together = Dims::new();
        choices.iter().filter_map(positions).try_for_each(|item| shape::broadcast(&mut together, &self[item].shape))?;
        let is_positions = |choice: &Choice| positions(choice).is_some();
        if choices.iter().filter_map(positions).any(|item| self[item].facts.in_scans != 0)
            && choices.iter().any(|choice| matches!(choice, Choice::Slice { .. } | Choice::New))
        {
            return shape_error("a look-up by a variable of a scan must give an index for every axis".into());
        }
        let (first, last) = (choices.iter().position(is_positions), choices.iter().rposition(is_positions));
        let place = first
            .zip(last)
            .filter(|&(first, last)| choices[first..last].iter().all(is_positions))
            .map_or(0, |(first, _)| first);
        let own_extent = |choice: &Choice| match *choice {
            Choice::Slice { count, .. } => Some(count),
            Choice::New => Some(1),
            Choice::Positions(_) | Choice::Gap => None,
        };
        let axes_after = choices[place..].iter().filter_map(own_extent).count();
        let mut shape: Dims<usize> = choices.iter().filter_map(own_extent).collect();
        shape.insert_from_slice(shape.len() - axes_after, &together);

        self.axes_after_indices.insert(self.current, axes_after);
        let (mut map, mut indices, mut axis, mut reach) = (Vec::new(), Vec::new(), 0, Reach::Whole);
        for (at, &choice) in choices.iter().enumerate().rev() {
            let length = extent(&self[x].shape, map.len());
            match choice {
                Choice::Slice { start, step, count } => {
                    map.push(Linear::constant(start).plus(step, &Linear::axis(axis)));
                    reach = if count < length { Reach::Part } else { reach };
                }
                Choice::Positions(item) => {
                    let is_array = shape.iter().any(|&extent| extent > 1);
                    map.push(self.position(item, length, axes_after, is_array, &mut indices)?);
                    reach = Reach::Part;
                }
                Choice::New | Choice::Gap => {}
            }
            axis += usize::from(own_extent(&choice).is_some()) + if at == place { together.len() } else { 0 };
        }
        let view = self.view(x, shape, map, reach)?;
        self.guarded(view, &indices)
    }

    /// The coordinate that `index` gives along an axis of this `length`, in a result that has so many axes after
    /// those of the index. If it is computed at each point, it is added to `indices`.
    fn position(
        &mut self,
        index: Id,
        length: usize,
        axes_after: usize,
        gives_array: bool,
        indices: &mut Vec<Id>,
    ) -> Resolved<Linear> {
        let valid = -(length as i128)..length as i128;
        // One that is out of range is an error only in a branch that is taken, so it is left to the run.
        if let Some(known) = self.known(index).filter(|known| valid.contains(known)) {
            return Ok(Linear::constant(known.rem_euclid(length as i128) as i64));
        }
        if gives_array {
            self.note_unknown_index(index);
        }
        let Range { lo, hi } = self[index].range;
        let mut checked = index;
        if lo < 0 || hi >= valid.end || self[index].ty.overflow.is_possible() {
            let length = self.size(length as i64, self.width.count())?;
            checked = self.apply(Op::CheckedIndex, &[index, length], self.width.count())?;
        }
        let index = self.with_new_axes(checked, 0, axes_after)?;
        indices.push(index);
        Ok(by_value(index))
    }

    /// `value`, but failing wherever one of the `indices` is out of range. The look-up alone would not see to that: if
    /// its array is broadcast along an axis, no kernel needs the index for that axis.
    fn guarded(&mut self, value: Id, indices: &[Id]) -> Resolved {
        indices.iter().try_fold(value, |value, &index| {
            let guarded = self.apply(Op::Where, &[index, value, value], self[value].ty)?;
            self.items[guarded.index()].origin = self[value].origin;
            Ok(guarded)
        })
    }

    pub(super) fn take_along(&mut self, x: Id, index: Id, axis: i8) -> Resolved {
        let (own, of_index) = (self[x].shape.clone(), &self[index].shape);
        if own.len() != of_index.len() {
            let (own, of_index) = (Shown(&own), Shown(of_index));
            return shape_error(format!(
                "`take_along_axis` needs equal numbers of axes, not the shapes {own} and {of_index}"
            ));
        }
        let axis = axis_from_last(&own, axis.into(), "take along")?;
        let mut shape = own.clone();
        shape[own.len() - 1 - axis] = 1;
        shape::broadcast(&mut shape, of_index)?;
        let (mut map, mut indices) = (linear::identity(own.len()), Vec::new());
        map[axis] = self.position(index, extent(&own, axis), 0, false, &mut indices)?;
        let view = self.view(x, shape, map, Reach::Part)?;
        self.guarded(view, &indices)
    }

    /// A binary search without branches. Its steps are written out, since their number is known.
    pub(super) fn search(&mut self, sorted: Id, value: Id, after_equal: bool) -> Resolved {
        let &[length] = &self[sorted].shape[..] else {
            return shape_error(format!(
                "a search needs one sorted axis, not the shape {}",
                Shown(&self[sorted].shape)
            ));
        };
        // NaN sorts last, so after a NaN value nothing comes.
        let is_nan = self.apply(Op::IsNan, &[value], TRUTH)?;
        let (mut start, mut left) = (None, length);
        // The answer is from `start` to `start + left`. Each step tests the element before a place between those.
        while left > 0 {
            let half = left.div_ceil(2);
            let place = start.map_or_else(Linear::default, by_value).plus(1, &Linear::constant(half as i64 - 1));
            let shape = start.map_or_else(Dims::new, |start| self[start].shape.clone());
            let element = self.view(sorted, shape, vec![place], Reach::Part)?;
            let mut comes_before =
                self.apply(if after_equal { Op::LessEqual } else { Op::Less }, &[element, value], TRUTH)?;
            if !self[value].ty.is_whole() {
                let is_number = self.apply(Op::Equal, &[element, element], TRUTH)?;
                let before_nan = if after_equal { is_nan } else { self.both(is_nan, is_number)? };
                comes_before = self.apply(Op::Or, &[comes_before, before_nan], TRUTH)?;
            }
            let old = start.map_or_else(|| self.literal(Node::int(0)), Ok)?;
            let advance = self.size((left - left / 2) as i64, self.width.count())?;
            let new = self.apply(Op::Add, &[old, advance], self.width.offset())?;
            (start, left) = (Some(self.apply(Op::Where, &[comes_before, new, old], self.width.offset())?), left / 2);
        }
        let place = start.map_or_else(|| self.literal(Node::int(0)), Ok)?;
        let place = self.choose(is_nan, place, place, self.current)?;
        self.items[place.index()].range = Range { lo: 0, hi: length as i128 };
        Ok(place)
    }
}
