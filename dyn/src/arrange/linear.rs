//! Coordinates as linear functions of other coordinates. Every view and look-up is made of them.

use smallvec::SmallVec;

use super::contexts::Instance;

/// What a coordinate may depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Term {
    /// The coordinate of the point along this axis.
    Axis(usize),
    /// An integer that is computed at the point, as in a look-up.
    Value(Instance),
}

/// A constant, plus each of some terms times a factor.
///
/// Its arithmetic wraps. That is exact for every coordinate that lies within an array.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Linear {
    pub constant: i64,
    /// In order, and none with the factor 0.
    pub terms: SmallVec<[(Term, i64); 1]>,
}

/// The coordinates of an array's element, from its last axis to its first. Any that are left out are 0.
pub(super) type Map = Vec<Linear>;

impl Linear {
    pub fn constant(constant: i64) -> Linear {
        Linear { constant, terms: SmallVec::new() }
    }

    pub fn of(term: Term) -> Linear {
        Linear { constant: 0, terms: smallvec::smallvec![(term, 1)] }
    }

    pub fn axis(axis: usize) -> Linear {
        Linear::of(Term::Axis(axis))
    }

    /// `self + factor * other`.
    pub fn plus(mut self, factor: i64, other: &Linear) -> Linear {
        self.constant = self.constant.wrapping_add(factor.wrapping_mul(other.constant));
        for &(term, own) in &other.terms {
            match self.terms.binary_search_by_key(&term, |&(term, _)| term) {
                Ok(at) => self.terms[at].1 = self.terms[at].1.wrapping_add(factor.wrapping_mul(own)),
                Err(at) => self.terms.insert(at, (term, factor.wrapping_mul(own))),
            }
        }
        self.terms.retain(|&mut (_, factor)| factor != 0);
        self
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// The integers that it is computed from, each with its factor.
    pub fn values(&self) -> impl Iterator<Item = (Instance, i64)> {
        self.terms
            .iter()
            .filter_map(|&(term, factor)| if let Term::Value(value) = term { Some((value, factor)) } else { None })
    }

    /// All of it but those.
    pub fn without_values(&self) -> Linear {
        let terms = self.terms.iter().copied().filter(|(term, _)| matches!(term, Term::Axis(_))).collect();
        Linear { constant: self.constant, terms }
    }
}

/// The map that reads each element of an array of this rank at its own place.
pub(super) fn identity(rank: usize) -> Map {
    (0..rank).map(Linear::axis).collect()
}

pub(super) fn coordinate(map: &[Linear], axis: usize) -> Linear {
    map.get(axis).cloned().unwrap_or_default()
}

/// Whether a map is a look-up, rather than a view.
pub(super) fn has_values(map: &[Linear]) -> bool {
    map.iter().any(|coordinate| coordinate.values().next().is_some())
}
