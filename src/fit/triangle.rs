//! A linear least-squares problem in triangular form.
//!
//! The columns of the Jacobian are written as `J = Z U`. Those of `Z` are at right angles to one another, and `U` is
//! triangular with ones on its diagonal. That is a QR factorisation without square roots.
//!
//! It is found from the products of the columns, which take one cheap trip over the observations. But products lose twice
//! as many digits as columns that are nearly parallel do. So where that matters the trip is made again, with the rough
//! `U` as a *basis*: it then adds up products of the rough `Z`, whose columns are far from parallel. The result is as
//! accurate as one that reflections give.

use std::iter::zip;

use super::sums::Sums;
use super::values::{Values, dot, real};
use crate::Expr;

// These are shares of the squared length of a column, which are left once the columns before it are taken out.
/// Less than this has lost so many digits that the trip is repeated.
const DOUBTFUL: f64 = 1e-9;
/// Less than this is the rounding of the products.
const LOST_IN_PRODUCTS: f64 = 1e-13;
/// Less than this is the rounding of the columns themselves.
const LOST_IN_COLUMNS: f64 = 1e-28;
/// A smaller square has lost digits to underflow.
const LEAST_SQUARE: f64 = 1e-290;

/// The sum of squares `Σ weight * (target - (U x)[i])²` over its equations, as a function of the step `x`.
#[derive(Clone)]
pub(super) struct Triangle {
    equations: Vec<Equation>,
}

/// One row of a [`Triangle`], whose own unknown has the coefficient 1.
#[derive(Clone)]
struct Equation {
    /// The squared length of its column of `Z`. It is 0 if that column depends on those before it.
    weight: Expr,
    /// The coefficients of the later unknowns, and last the target.
    rest: Vec<Expr>,
}

impl Equation {
    fn target(&self) -> Expr {
        self.rest[self.rest.len() - 1]
    }
}

/// `1 / weight`, or 0 for 0.
fn inverse(weight: Expr) -> Expr {
    weight.gt(0.0).select(1.0 / weight, 0.0)
}

impl Triangle {
    /// One with no weight in any equation. As a basis, it changes nothing.
    pub fn empty(unknowns: usize) -> Triangle {
        let equation = |i| Equation { weight: real(0.0), rest: vec![real(0.0); unknowns - i] };
        Triangle { equations: (0..unknowns).map(equation).collect() }
    }

    /// The triangle of `sums` that were taken in `basis`, and whether they should be taken again in the new one.
    pub fn of(sums: &Sums, basis: &Triangle) -> (Triangle, Expr) {
        let size = basis.size();
        let mut left = Vec::from_iter((0..size).map(|i| Vec::from_iter((i..=size).map(|j| sums.product(i, j)))));
        let (mut equations, mut is_doubtful) = (Vec::new(), Expr::from(false));
        for k in 0..size {
            let (own, [pivot, others @ ..]) = (sums.product(k, k), &left[k].clone()[..]) else { unreachable!() };
            let taken_out = (0..k).map(|i| (sums.product(i, i) * basis.at(i, k), basis.at(i, k)));
            let noise = (dot(own, taken_out) * LOST_IN_COLUMNS).max(LEAST_SQUARE);
            is_doubtful |= pivot.lt(own * DOUBTFUL) & own.gt(noise);
            let weight = pivot.gt(noise.max(own * LOST_IN_PRODUCTS)).select(*pivot, 0.0);
            let within = Vec::from_iter(others.iter().map(|&product| product * inverse(weight)));
            for (skipped, (later, &product)) in zip(&mut left[k + 1..], others).enumerate() {
                zip(later, &within[skipped..]).for_each(|(entry, &share)| *entry = (-product).fma(share, *entry));
            }
            // So far the equation is in terms of the basis. Its target stays as it is.
            let in_unknowns = |j: usize| match within[j - k - 1] {
                target if j == size => target,
                own => dot(own + basis.at(k, j), (k + 1..j).map(|i| (within[i - k - 1], basis.at(i, j)))),
            };
            equations.push(Equation { weight, rest: (k + 1..=size).map(in_unknowns).collect() });
        }
        (Triangle { equations }, is_doubtful)
    }

    fn size(&self) -> usize {
        self.equations.len()
    }

    /// `U[i][j]`, for `i < j`.
    fn at(&self, i: usize, j: usize) -> Expr {
        self.equations[i].rest[j - i - 1]
    }

    /// Whether each unknown is left open by the equations.
    pub fn dependent(&self) -> impl Iterator<Item = Expr> {
        self.equations.iter().map(|equation| equation.weight.equal(0.0))
    }

    /// The `z` for which `z U = row`. Of a row of the Jacobian, that is a row of `Z`.
    pub fn coordinates_of(&self, row: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
        let mut solved: Vec<Expr> = Vec::new();
        for (k, entry) in row.into_iter().enumerate() {
            solved.push(dot(entry, solved.iter().enumerate().map(|(i, &z)| (-self.at(i, k), z))));
        }
        solved
    }

    /// The step that meets every equation.
    pub fn solution(&self) -> Vec<Expr> {
        let mut step: Vec<Expr> = Vec::new();
        for equation in self.equations.iter().rev() {
            step.insert(0, dot(equation.target(), zip(&equation.rest, &step).map(|(&u, &x)| (-u, x))));
        }
        step
    }

    /// Half the rate at which a step begins to lower the sum of squares, and by how much the whole step lowers it.
    pub fn slope_and_gain(&self, step: &[Expr]) -> (Expr, Expr) {
        let (mut slope, mut curvature) = (real(0.0), real(0.0));
        for (i, equation) in self.equations.iter().enumerate() {
            let reached = dot(step[i], zip(equation.rest.iter().copied(), step[i + 1..].iter().copied()));
            let weighted = equation.weight * reached;
            (slope, curvature) = (weighted.fma(equation.target(), slope), weighted.fma(reached, curvature));
        }
        (slope, slope.fma(2.0, -curvature))
    }

    /// For each unknown, half the rate at which raising it lowers the sum of squares.
    pub fn descents(&self) -> Vec<Expr> {
        let pull = |i: usize| self.equations[i].weight * self.equations[i].target();
        (0..self.size()).map(|k| dot(pull(k), (0..k).map(|i| (pull(i), self.at(i, k))))).collect()
    }

    /// The squared length of each column of the Jacobian.
    pub fn squared_columns(&self) -> Vec<Expr> {
        let share = |i: usize, k: usize| (self.equations[i].weight * self.at(i, k), self.at(i, k));
        (0..self.size()).map(|k| dot(self.equations[k].weight, (0..k).map(|i| share(i, k)))).collect()
    }

    /// `v (JᵀJ)⁻¹ v`.
    pub fn inverse_form(&self, v: impl IntoIterator<Item = Expr>) -> Expr {
        let pairs = zip(self.coordinates_of(v), &self.equations);
        dot(real(0.0), pairs.map(|(z, equation)| (z * inverse(equation.weight), z)))
    }

    /// `(JᵀJ)⁻¹`, by rows.
    pub fn inverse(&self) -> Vec<Vec<Expr>> {
        let size = self.size();
        let mut entries = vec![vec![real(0.0); size]; size];
        for i in (0..size).rev() {
            for j in (i..size).rev() {
                let own = if i == j { 1.0 / self.equations[i].weight } else { real(0.0) };
                entries[i][j] = dot(own, (i + 1..size).map(|k| (-self.at(i, k), entries[k][j])));
                entries[j][i] = entries[i][j];
            }
        }
        entries
    }

    /// Adds the equation `x[unknown] = target` with some weight, by Gentleman's rotations. Those are stable for any weight.
    pub fn add_equation(&mut self, unknown: usize, target: Expr, mut weight: Expr) {
        let mut row = vec![real(0.0); self.size() - unknown + 1];
        (row[0], row[self.size() - unknown]) = (1.0.into(), target);
        for (i, equation) in self.equations[unknown..].iter_mut().enumerate() {
            let (lead, pull) = (row[i], weight * row[i]);
            let total = pull.fma(lead, equation.weight);
            let (kept, taken) = (total.gt(0.0).select(equation.weight * inverse(total), 1.0), pull * inverse(total));
            for (own, new) in zip(&mut equation.rest, &mut row[i + 1..]) {
                (*own, *new) = (taken.fma(*new, kept * *own), (-lead).fma(*own, *new));
            }
            (equation.weight, weight) = (total, weight * kept);
        }
    }
}

impl Values for Triangle {
    fn values_mut(&mut self) -> Vec<&mut Expr> {
        self.equations.iter_mut().flat_map(|Equation { weight, rest }| [weight].into_iter().chain(rest)).collect()
    }
}
