//! Resolves the moves that only rearrange: transposes, new shapes and stacks.

use super::{Resolved, Resolver, Stop, axis_from_last, shape_error};
use crate::arrange::items::{Kind, Reach, extent, long_axes};
use crate::arrange::linear::{self, Linear};
use crate::graph::{Id, Node, Notation, Scope, items_of};
use crate::shape::{self, Dims, Shown};
use crate::types::Range;

impl Resolver<'_> {
    /// The integers of a tuple or of a shape, unless the node is `None`. An error calls each `what`.
    fn integers(&mut self, node: Id, what: &str) -> Resolved<Option<Vec<i128>>> {
        if let Node::Notation(Notation::ShapeOf, [of, ..]) = self.parts.nodes[node.index()] {
            return Ok(Some(self[self.of(of)].shape.iter().map(|&extent| extent as i128).collect()));
        }
        let Some(items) = items_of(&self.parts.nodes, node) else { return Ok(None) };
        items.into_iter().map(|item| self.required(self.of(item), what)).collect::<Resolved<_>>().map(Some)
    }

    pub(super) fn transpose(&mut self, x: Id, order: Id) -> Resolved {
        let (own, rank) = (self[x].shape.clone(), self[x].shape.len());
        let order = self.integers(order, "an axis")?.unwrap_or_else(|| (0..rank as i128).rev().collect());
        let axes =
            order.iter().rev().map(|&axis| axis_from_last(&own, axis, "transpose")).collect::<Resolved<Vec<_>>>()?;
        if axes.len() != rank || !(0..rank).all(|axis| axes.contains(&axis)) {
            return shape_error(format!("a transpose must name each axis of the shape {} once", Shown(&own)));
        }
        let mut map = linear::identity(rank);
        axes.iter().enumerate().for_each(|(new, &old)| map[old] = Linear::axis(new));
        self.view(x, axes.iter().rev().map(|&axis| extent(&own, axis)).collect(), map, Reach::Whole)
    }

    /// The shape that a node spells. An extent of -1 is allowed once, if there are `elements` to fill it with.
    fn new_shape(&mut self, node: Id, elements: Option<usize>) -> Resolved<Dims<usize>> {
        let mut extents = self.integers(node, "an extent")?.expect("the move has a shape");
        if let (Some(free), Some(elements)) = (extents.iter().position(|&extent| extent == -1), elements) {
            let others =
                -extents.iter().fold(1, |product: i128, &extent| product.saturating_mul(extent)).max(-i128::MAX);
            extents[free] = (elements as i128).checked_div(others).unwrap_or(-1);
        }
        let checked = |&extent: &i128| {
            usize::try_from(extent).or_else(|_| shape_error(format!("an axis cannot have the extent {extent}")))
        };
        let shape = extents.iter().map(checked).collect::<Resolved<Dims<_>>>()?;
        shape::count(&shape)?;
        Ok(shape)
    }

    pub(super) fn broadcast_to(&mut self, x: Id, shape: Id) -> Resolved {
        let (shape, mut both) = (self.new_shape(shape, None)?, self[x].shape.clone());
        if shape::broadcast(&mut both, &shape).is_err() || both != shape {
            return shape_error(format!("the shape {} does not broadcast to {}", Shown(&self[x].shape), Shown(&shape)));
        }
        self.spread(x, &shape)
    }

    pub(super) fn reshape(&mut self, x: Id, shape: Id) -> Resolved {
        let shape = self.new_shape(shape, Some(self[x].size()))?;
        self.reshaped(x, shape)
    }

    pub(super) fn reshaped(&mut self, x: Id, shape: Dims<usize>) -> Resolved {
        let (own, size) = (self[x].shape.clone(), self[x].size());
        if shape.iter().product::<usize>() != size {
            return shape_error(format!("an array of shape {} cannot take the shape {}", Shown(&own), Shown(&shape)));
        }
        if shape == own {
            return Ok(x);
        }
        // If the new shape only splits axes, as from (6, 4) to (2, 3, 4), each old coordinate is a sum over some new axes.
        // This gives that sum for the next old axis, which has this length.
        let mut new_axes = shape.iter().rev().enumerate();
        let mut joined = |length: usize| {
            let (mut coordinate, mut elements) = (Linear::default(), 1);
            while elements < length
                && let Some((axis, &extent)) = new_axes.next()
            {
                coordinate = coordinate.plus(elements as i64, &Linear::axis(axis));
                elements *= extent;
            }
            (elements == length).then_some(coordinate)
        };
        if let Some(map) = own.iter().rev().map(|&extent| joined(extent)).collect() {
            return self.view(x, shape, map, Reach::Whole);
        }
        // Otherwise the array is read from memory, as one long row.
        let mut map = vec![Linear::default(); own.len()];
        let mut step = 1;
        for (axis, &extent) in shape.iter().rev().enumerate() {
            let row = &mut map[long_axes(&own).trailing_zeros() as usize];
            (*row, step) = (std::mem::take(row).plus(step, &Linear::axis(axis)), step * extent as i64);
        }
        self.view(x, shape, map, Reach::Flat)
    }

    /// Unlike NumPy's, it broadcasts its items, so that some may be plain numbers.
    pub(super) fn stack(&mut self, tuple: Id, axis: i8) -> Resolved {
        let nodes = items_of(&self.parts.nodes, tuple).expect("a stack has a tuple");
        let values: Vec<Id> = nodes.into_iter().map(|node| self.of(node)).collect();
        if values.iter().any(|&value| self[value].facts.scope != Scope::TOP) {
            return Err(Stop::NeedsLockstep);
        }
        let mut shape = self.broadcast(&values)?;
        let axis = axis_from_last(&[&shape[..], &[values.len()]].concat(), axis.into(), "stack along")?;
        shape.insert(shape.len() - axis, values.len());
        let item = |value: Id| {
            let promoted = self.promote(value, self.current)?;
            if self[promoted].shape.len() > axis { self.with_new_axes(promoted, axis, 1) } else { Ok(promoted) }
        };
        let items = values.into_iter().map(item).collect::<Resolved<Vec<_>>>()?;
        let range = items.iter().map(|&item| self[item].range).reduce(Range::union).expect("there is an item");
        let stack = self.add_own(Kind::Stack { items, axis }, shape)?;
        self.items[stack.index()].range = range;
        Ok(stack)
    }

    pub(super) fn arange(&mut self, count: Id) -> Resolved {
        let count = self.required(count, "each argument of `arange`")?.clamp(0, isize::MAX as i128);
        let item = self.add_own(Kind::Position(0), smallvec::smallvec![count as usize])?;
        self.items[item.index()].range = Range { lo: 0, hi: (count - 1).max(0) };
        Ok(item)
    }
}
