//! A function as a polynomial on each of 16 or 32 pieces, whose coefficients are read from tables.

use crate::math::float::Float;
use crate::math::lane::{Real, Table};
use crate::math::wide::Wide;

/// The pieces of a function of x from 0 on. They cut each octave of x + `offset` into 2^`bits` equal parts, so they
/// grow with x. The last has no end.
pub struct Pieces {
    pub offset: f64,
    pub bits: u32,
    /// Where the last piece starts.
    pub last: f64,
    /// Each polynomial is in the distance from its origin. That is a root, if the function has one near.
    pub origins: Table,
    /// What rounding took from the constant terms.
    pub residues: Table,
    /// For each power, its coefficient in each piece.
    pub coefficients: &'static [Table],
}

/// The piece that a number is in.
#[derive(Clone, Copy)]
pub struct Piece<D> {
    pieces: &'static Pieces,
    /// The number plus the offset, as it was rounded, and no further than the start of the last piece.
    place: D,
}

impl Pieces {
    #[inline(always)]
    pub fn around<D: Real>(&'static self, x: D) -> Piece<D> {
        Piece { pieces: self, place: (x + self.offset).at_most(self.last + self.offset) }
    }
}

impl<D: Real> Piece<D> {
    /// Whether it comes before the piece that starts at `start`.
    #[inline(always)]
    pub fn is_before(self, start: f64) -> D::Bool {
        self.place.under(start + self.pieces.offset)
    }

    #[inline(always)]
    pub fn is_last(self) -> D::Bool {
        !self.is_before(self.pieces.last)
    }

    /// Its polynomial. The last piece's `variable` is usually an inverse power of the number.
    #[inline(always)]
    pub fn at(self, variable: D) -> Wide<D> {
        let Pieces { bits, origins, residues, coefficients, .. } = self.pieces;
        let index = self.place.to_bits() >> (D::FRACTION - bits);
        let distance = variable - D::entry(origins, index);
        let mut slope = D::entry(&coefficients[coefficients.len() - 1], index);
        for power in (1..coefficients.len() - 1).rev() {
            slope = slope.fma(distance, D::entry(&coefficients[power], index));
        }
        Wide::ordered_sum(D::entry(&coefficients[0], index), slope.fma(distance, D::entry(residues, index)))
    }
}
