//! The sizes of an arranged call. A plan refers to them by number.

use std::ops::Range;

use super::items::AxisBits;
use super::linear::{Map, Term};
use crate::shape::Dims;

/// All of an arrangement that kernels do not depend on.
#[derive(Clone, Debug, Default)]
pub struct Geometry {
    /// The shapes of the outputs and the temporaries.
    pub shapes: Vec<Dims<usize>>,
    /// The points of each of the plan's stages.
    pub domains: Vec<Domain>,
    /// The ways that stages see arrays.
    pub views: Vec<View>,
    /// The integers that kernels read, such as extents and strides.
    pub sizes: Vec<i64>,
    /// The shape that random draws are numbered in.
    pub run: Dims<usize>,
    /// The plain integer arguments that it holds for only while they keep their values.
    pub shaping_inputs: Vec<usize>,
    /// Whether each argument is read only where broadcasting puts it, and each output is written by one pass.
    /// An output may then overwrite an argument.
    pub can_work_in_place: bool,
    /// Whether the only output is an `i64` that some shape depends on, in place of the function's own outputs. Once it
    /// is [known](super::Request::measured), the call must be arranged again.
    pub is_measuring: bool,
    /// Whether a request that [assumes similar floats](super::Request::assumes_similar_floats) gets a quicker plan.
    pub could_assume_similar_floats: bool,
}

impl Geometry {
    /// That of one pass over a shape.
    pub(super) fn plain(run: Dims<usize>) -> Geometry {
        let whole =
            Domain { shape: run.clone(), reduced: 0, walk: None, regions: smallvec::smallvec![Region::whole(&run)] };
        Geometry {
            shapes: vec![run.clone()],
            domains: vec![whole],
            run,
            can_work_in_place: true,
            ..Geometry::default()
        }
    }
}

/// The points of a stage.
#[derive(Clone, Debug)]
pub struct Domain {
    /// The shape that they lie in.
    pub shape: Dims<usize>,
    pub(super) reduced: AxisBits,
    /// How it walks along an axis, if it is a scan.
    pub walk: Option<Walk>,
    /// The parts of it that they fill. A stage of reductions has all of it.
    pub regions: smallvec::SmallVec<[Region; 1]>,
}

impl Domain {
    /// Whether the stage reduces an axis, counted from the first.
    pub fn reduces(&self, axis: usize) -> bool {
        self.reduced >> (self.shape.len() - 1 - axis).min(63) & 1 == 1
    }
}

/// The order in which a scan takes its points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Walk {
    /// The axis of its steps, counted from the last.
    pub axis: usize,
    /// Whether it starts at the end of that axis.
    pub reverse: bool,
    /// If it is given, the axis is cut into *blocks* of so many steps, and each has states of its own.
    pub block: Option<usize>,
}

impl Walk {
    /// The shape of the arrays that hold the states of a scan over `shape`.
    pub(super) fn shape_of_states(self, shape: &[usize]) -> Dims<usize> {
        let mut states = Dims::from_slice(shape);
        let steps = &mut states[shape.len() - 1 - self.axis];
        *steps = self.block.map_or(1, |block| steps.div_ceil(block));
        states
    }
}

/// A box within a shape.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    /// The index of its first point.
    pub corner: Dims<usize>,
    /// Its own shape.
    pub extents: Dims<usize>,
}

impl Region {
    pub(super) fn whole(shape: &[usize]) -> Region {
        Region { corner: smallvec::smallvec![0; shape.len()], extents: shape.into() }
    }

    /// The box that has these positions along each axis, from the last, and the boxes that are left of `shape`.
    pub(super) fn cut(shape: &[usize], positions: &[Range<i64>]) -> (Option<Region>, Vec<Region>) {
        let mut inner = Region::whole(shape);
        if positions.iter().any(Range::is_empty) {
            return (None, vec![inner]);
        }
        let mut rest = Vec::new();
        for (axis, positions) in positions.iter().rev().enumerate() {
            let (start, end) = (positions.start as usize, positions.end as usize);
            for part in [0..start, end..shape[axis]].into_iter().filter(|part| !part.is_empty()) {
                let mut region = inner.clone();
                (region.corner[axis], region.extents[axis]) = (part.start, part.len());
                rest.push(region);
            }
            (inner.corner[axis], inner.extents[axis]) = (start, end - start);
        }
        (Some(inner), rest)
    }
}

/// Which element of an array each point of a stage sees.
#[derive(Clone, Debug)]
pub struct View(pub(super) Map);

impl View {
    /// For an array that has these strides, how far the element of the stage's first point is from the array's first,
    /// and the stride along each of the stage's `rank` axes. An axis of extent 1 must be given the stride 0.
    pub fn apply(&self, strides: &[isize], rank: usize) -> (isize, Dims<isize>) {
        let (mut offset, mut steps): (isize, Dims<isize>) = (0, smallvec::smallvec![0; rank]);
        for (coordinate, &stride) in self.0.iter().zip(strides.iter().rev()) {
            offset = offset.wrapping_add(stride.wrapping_mul(coordinate.constant as isize));
            for &(term, factor) in &coordinate.terms {
                let Term::Axis(axis) = term else { unreachable!("a look-up is not a view") };
                steps[rank - 1 - axis] = steps[rank - 1 - axis].wrapping_add(stride.wrapping_mul(factor as isize));
            }
        }
        (offset, steps)
    }
}
