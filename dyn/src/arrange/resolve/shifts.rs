//! Resolves shifts. A shift is a look-up, which in the interior of its array comes down to a view.

use super::lookups::by_value;
use super::{Resolved, Resolver, axis_from_last};
use crate::arrange::items::{Kind, Neighbour, Reach, TRUTH, extent};
use crate::arrange::linear;
use crate::graph::{Edge, Id, Node};
use crate::operation::Op;

/// What a shift by a known offset depends on, apart from its array.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key {
    axis: usize,
    length: usize,
    offset: i64,
    edge: Edge,
}

/// What each position along a shift's axis sees.
#[derive(Clone, Copy)]
pub(super) struct Sight {
    /// The position that it reads, which is always within the array.
    position: Id,
    /// Whether that is the one it asked for, if the edge is filled.
    is_inside: Option<Id>,
}

/// After how many positions the extended array repeats, if it does.
fn period(edge: Edge, length: usize) -> Option<i64> {
    let length = length as i64;
    match edge {
        Edge::Filled | Edge::Nearest => None,
        Edge::Wrap => Some(length.max(1)),
        Edge::Symmetric => Some((2 * length).max(1)),
        Edge::Reflect => Some((2 * length - 2).max(1)),
    }
}

impl Resolver<'_> {
    /// `fill` is a node, which may be `None`.
    pub(super) fn shift(&mut self, x: Id, offset: Id, axis: i8, edge: Edge, fill: Id) -> Resolved {
        let shape = self[x].shape.clone();
        let axis = axis_from_last(&shape, axis.into(), "shift along")?;
        let length = extent(&shape, axis);
        let sight = match self.known(offset) {
            Some(0) => return self.filled(x, None, fill),
            Some(offset) => {
                let offset = match period(edge, length).map(i128::from) {
                    // Of the offsets that are as good, the smallest has the largest interior.
                    Some(period) => (offset + period / 2).rem_euclid(period) - period / 2,
                    None => offset.clamp(-(length as i128), length as i128),
                };
                self.known_sight(Key { axis, length, offset: offset as i64, edge })?
            }
            None => {
                self.note_unknown_index(offset);
                let reduced = self.reduced_offset(offset, edge, length)?;
                self.sight(axis, length, reduced, edge)?
            }
        };
        let mut map = linear::identity(shape.len());
        map[axis] = by_value(sight.position);
        let shifted = self.view(x, self.broadcast(&[x, sight.position])?, map, Reach::Part)?;
        self.filled(shifted, sight.is_inside, fill)
    }

    /// The result of the shift, given what it reads.
    fn filled(&mut self, shifted: Id, is_inside: Option<Id>, fill: Id) -> Resolved {
        let is_given = !matches!(self.parts.nodes[fill.index()], Node::Notation(..));
        let Some(is_inside) = is_inside else {
            let promoted = self.promote(shifted, self.current)?;
            return if is_given {
                self.spread(promoted, &self.broadcast(&[shifted, self.of(fill)])?)
            } else {
                Ok(promoted)
            };
        };
        let fill = if is_given { self.of(fill) } else { self.literal(Node::float(f64::NAN))? };
        self.choose(is_inside, shifted, fill, self.current)
    }

    fn known_sight(&mut self, key @ Key { axis, length, offset, edge }: Key) -> Resolved<Sight> {
        if let Some(&sight) = self.neighbours.get(&key) {
            return Ok(sight);
        }
        let reduced =
            self.size(period(edge, length).map_or(offset, |period| offset.rem_euclid(period)), self.width.offset())?;
        let general = self.sight(axis, length, reduced, edge)?;
        let mut simplified = |general: Id| -> Resolved {
            let kind = Kind::Neighbour(Neighbour { general, axis, offset, wraps: edge == Edge::Wrap });
            let item = self.add(kind, self[general].shape.clone(), self[general].ty, None)?;
            self.items[item.index()].facts.has_neighbours = true;
            Ok(item)
        };
        let sight = Sight {
            position: simplified(general.position)?,
            is_inside: general.is_inside.map(simplified).transpose()?,
        };
        self.neighbours.insert(key, sight);
        Ok(sight)
    }

    /// An offset with the same effect, which is less than the period, or else no further from 0 than `length`.
    fn reduced_offset(&mut self, offset: Id, edge: Edge, length: usize) -> Resolved {
        let ty = self.width.offset();
        if let Some(period) = period(edge, length) {
            let period = self.size(period, self.width.offset())?;
            return self.apply(Op::Mod, &[offset, period], ty);
        }
        let most = self.size(length as i64, self.width.count())?;
        if self[offset].ty.range.lo >= 0 {
            return self.apply(Op::Min, &[offset, most], ty);
        }
        let least = self.size(-(length as i64), ty)?;
        self.apply(Op::Clip, &[offset, least, most], ty)
    }

    /// What each position sees, for an offset that has been reduced.
    fn sight(&mut self, axis: usize, length: usize, offset: Id, edge: Edge) -> Resolved<Sight> {
        let (ty, zero) = (self.width.offset(), self.literal(Node::int(0))?);
        let shape = std::iter::once(length).chain(std::iter::repeat_n(1, axis)).collect();
        let own = self.add(Kind::Position(axis), shape, ty, None)?;
        let wanted = self.apply(Op::Sub, &[own, offset], ty)?;
        let Some(period) = period(edge, length) else {
            let last = self.size(length as i64 - 1, ty)?;
            let position = self.apply(Op::Clip, &[wanted, zero, last], ty)?;
            let is_inside = (edge == Edge::Filled).then(|| self.apply(Op::Equal, &[position, wanted], TRUTH));
            return Ok(Sight { position, is_inside: is_inside.transpose()? });
        };
        let (is_before, one_period) = (self.apply(Op::Less, &[wanted, zero], TRUTH)?, self.size(period, ty)?);
        let later = self.apply(Op::Add, &[wanted, one_period], ty)?;
        let mut position = self.apply(Op::Where, &[is_before, later, wanted], ty)?;
        if edge != Edge::Wrap {
            // The second half of the period is the first one backwards.
            let mirror = self.size(period - i64::from(edge == Edge::Symmetric), ty)?;
            let mirrored = self.apply(Op::Sub, &[mirror, position], ty)?;
            position = self.apply(Op::Min, &[position, mirrored], ty)?;
        }
        Ok(Sight { position, is_inside: None })
    }
}
