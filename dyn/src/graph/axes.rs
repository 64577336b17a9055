//! Which elements a reduction combines.

use std::fmt;

use super::Id;
use crate::error::{FormulaError, Result};

/// Which elements a reduction combines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Axes {
    /// The axis to reduce (a negative one counts from the last), or `None` for all of them.
    pub axis: Option<i32>,
    /// Whether each reduced axis stays in the shape, with length 1.
    pub keepdims: bool,
}

/// The same as a graph has it, where there may be several axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Over {
    pub axis: Axis,
    pub keepdims: bool,
}

/// The option `axis` of a reduction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Axis {
    #[default]
    All,
    One(i32),
    /// A bit for each axis from [`Axis::LOWEST`] on.
    Several(u32),
    /// The elements are reduced by groups. This is the `Keys` node, which has the axes.
    By(Id),
}

impl From<Axes> for Over {
    fn from(Axes { axis, keepdims }: Axes) -> Over {
        Over { axis: axis.map_or(Axis::All, Axis::One), keepdims }
    }
}

impl Axis {
    const LOWEST: i32 = -16;

    /// The axes of a tuple.
    pub fn of(axes: &[i32]) -> Result<Axis> {
        if let &[only] = axes {
            return Ok(Axis::One(only));
        }
        let add = |bits: u32, &axis: &i32| match axis {
            Axis::LOWEST..16 if bits >> (axis - Axis::LOWEST) & 1 == 0 => Ok(bits | 1 << (axis - Axis::LOWEST)),
            _ => Err(FormulaError::new("the axes in a tuple must differ, and be from -16 to 15")),
        };
        axes.iter().try_fold(0, add).map(Axis::Several)
    }

    /// The same with any keys replaced.
    pub fn map(self, replace: impl FnOnce(Id) -> Id) -> Axis {
        if let Axis::By(keys) = self { Axis::By(replace(keys)) } else { self }
    }

    /// The axes that it names, unless it stands for all or has keys.
    pub fn listed(self) -> Option<Vec<i32>> {
        match self {
            Axis::All | Axis::By(_) => None,
            Axis::One(axis) => Some(vec![axis]),
            Axis::Several(bits) => {
                Some((0..32).filter(|bit| bits >> bit & 1 == 1).map(|bit| bit + Axis::LOWEST).collect())
            }
        }
    }
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.listed().as_deref() {
            None => f.write_str("None"),
            Some([only]) => write!(f, "{only}"),
            Some(axes) => write!(f, "({})", axes.iter().map(i32::to_string).collect::<Vec<_>>().join(", ")),
        }
    }
}
