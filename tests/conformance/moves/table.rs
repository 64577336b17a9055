//! Arrays of numbers, computed one element at a time in the plainest way. They are the oracle for moves.

#[derive(Clone, Debug)]
pub struct Table {
    pub shape: Vec<usize>,
    /// In row-major order.
    pub values: Vec<f64>,
}

/// Each index of a shape, in row-major order.
pub fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..shape.iter().product()).map(move |mut position: usize| {
        let mut index = vec![0; shape.len()];
        for (at, extent) in index.iter_mut().zip(shape).rev() {
            (*at, position) = (position % extent, position / extent);
        }
        index
    })
}

/// The shape that both broadcast to, if there is one.
pub fn broadcast(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let extent = |shape: &[usize], from_last: usize| shape.iter().rev().nth(from_last).copied().unwrap_or(1);
    let both = |from_last| match (extent(a, from_last), extent(b, from_last)) {
        (1, other) | (other, 1) => Some(other),
        (a, b) => (a == b).then_some(a),
    };
    (0..a.len().max(b.len())).rev().map(both).collect()
}

/// The sum as a balanced tree.
pub fn tree_sum(terms: &[f64]) -> f64 {
    match terms {
        [] => 0.0,
        [only] => *only,
        _ => {
            let (left, right) = terms.split_at(terms.len().next_power_of_two() / 2);
            tree_sum(left) + tree_sum(right)
        }
    }
}

/// The sum of finite terms, rounded once. It is added up one binary digit at a time.
pub fn exact_sum(terms: &[f64]) -> f64 {
    // Each term is an integer times the unit of the least subnormal number, doubled so many times.
    let parts = |term: &f64| {
        let (exponent, fraction) = ((term.to_bits() >> 52 & 0x7ff) as usize, term.to_bits() as i128 & ((1 << 52) - 1));
        (exponent.max(1) - 1, (fraction | i128::from(exponent > 0) << 52) * term.signum() as i128)
    };
    let parts: Vec<(usize, i128)> = terms.iter().filter(|&&term| term != 0.0).map(parts).collect();
    let Some(lowest) = parts.iter().map(|part| part.0).min() else { return 0.0 };
    let mut digits = vec![0; parts.iter().map(|part| part.0 - lowest + 100).max().unwrap()];
    parts.iter().for_each(|&(place, integer)| digits[place - lowest] += integer);
    let mut carry = 0;
    for digit in &mut digits {
        (*digit, carry) = ((*digit + carry) & 1, (*digit + carry) >> 1);
    }
    if carry < 0 {
        return -exact_sum(&terms.iter().map(|term| -term).collect::<Vec<_>>());
    }
    // The last of the digits that are kept also tells whether any are not.
    let dropped = digits.iter().rposition(|&digit| digit == 1).unwrap_or(0).saturating_sub(100);
    let kept = digits[dropped..].iter().rev().fold(0, |kept, digit| kept << 1 | digit);
    let (rounded, exponent) =
        ((kept | i128::from(digits[..dropped].contains(&1))) as f64, (lowest + dropped) as i32 - 1074);
    rounded * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2)
}

/// Each running sum: that within a block of 512, added to that of the blocks before it among 512 such, added to the rest.
pub fn running_sums(terms: &[f64]) -> Vec<f64> {
    let (mut own, mut near, mut far) = (0.0, 0.0, 0.0);
    let sum = |(at, term): (usize, &f64)| {
        if at % 512 == 0 {
            (near, own) = (near + own, 0.0);
        }
        if at % (512 * 512) == 0 {
            (far, near) = (far + near, 0.0);
        }
        own += term;
        far + (near + own)
    };
    terms.iter().enumerate().map(sum).collect()
}

/// The position that `numpy.pad` reads for one that may be outside `0..length`, unless the mode is a constant.
pub fn padded(mut position: i64, length: usize, mode: &str) -> Option<usize> {
    let last = length as i64 - 1;
    while !(0..=last).contains(&position) {
        let is_before = position < 0;
        position = match mode {
            "edge" => position.clamp(0, last),
            "wrap" => position + if is_before { last + 1 } else { -last - 1 },
            "reflect" if last == 0 => 0,
            "reflect" => {
                if is_before {
                    -position
                } else {
                    2 * last - position
                }
            }
            "symmetric" => {
                if is_before {
                    -1 - position
                } else {
                    2 * last + 1 - position
                }
            }
            _ => return None,
        };
    }
    Some(position as usize)
}

impl Table {
    pub fn new(shape: &[usize], element: impl FnMut(Vec<usize>) -> f64) -> Table {
        Table { shape: shape.into(), values: indices(shape).map(element).collect() }
    }

    /// The element that is broadcast to an index.
    pub fn at(&self, index: &[usize]) -> f64 {
        let own = index[index.len() - self.shape.len()..].iter().zip(&self.shape);
        self.values[own.fold(0, |position, (&at, &extent)| position * extent + if extent == 1 { 0 } else { at })]
    }

    /// The element at an index with another position along one axis.
    pub fn beside(&self, index: &[usize], axis: usize, position: usize) -> f64 {
        self.at(&[&index[..axis], &[position], &index[axis + 1..]].concat())
    }

    pub fn map(&self, function: impl Fn(f64) -> f64) -> Table {
        Table::new(&self.shape, |index| function(self.at(&index)))
    }

    pub fn zip(&self, other: &Table, function: impl Fn(f64, f64) -> f64) -> Table {
        Table::new(&broadcast(&self.shape, &other.shape).unwrap(), |index| function(self.at(&index), other.at(&index)))
    }

    /// The same elements without some axes, which have the extent 1.
    pub fn without(self, axes: &[usize]) -> Table {
        let shape = (0..self.shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| self.shape[axis]).collect();
        Table { shape, ..self }
    }

    /// The elements at these positions along an axis, whose place the axes of `positions` take.
    pub fn take(&self, axis: usize, positions: &Table) -> Table {
        let (rank, shape) =
            (positions.shape.len(), [&self.shape[..axis], &positions.shape, &self.shape[axis + 1..]].concat());
        Table::new(&shape, |index| {
            let position = positions.at(&index[axis..axis + rank]) as usize;
            self.at(&[&index[..axis], &[position], &index[axis + rank..]].concat())
        })
    }

    /// At each position along an axis, the element `offset` before it.
    pub fn shift(&self, axis: usize, offset: &Table, mode: &str, fill: f64) -> Table {
        Table::new(&self.shape, |index| {
            let position = padded(index[axis] as i64 - offset.at(&index) as i64, self.shape[axis], mode);
            position.map_or(fill, |position| self.beside(&index, axis, position))
        })
    }

    /// Each run of elements along an axis, replaced by what `change` makes of it and of its first index.
    pub fn along(&self, axis: usize, change: impl Fn(&[usize], Vec<f64>) -> Vec<f64>) -> Table {
        let (mut changed, stride) = (self.clone(), self.shape[axis + 1..].iter().product::<usize>());
        for (start, index) in indices(&self.shape).enumerate().filter(|(_, index)| index[axis] == 0) {
            let run = change(&index, (0..self.shape[axis]).map(|at| self.values[start + at * stride]).collect());
            run.into_iter().enumerate().for_each(|(at, value)| changed.values[start + at * stride] = value);
        }
        changed
    }

    /// `combine` of the elements along some axes, which stay with the extent 1.
    pub fn reduce(&self, axes: &[usize], combine: impl Fn(&[f64]) -> f64) -> Table {
        let extents = |reduced: bool| -> Vec<usize> {
            self.shape
                .iter()
                .enumerate()
                .map(|(axis, &extent)| if axes.contains(&axis) == reduced { extent } else { 1 })
                .collect()
        };
        let along = extents(true);
        Table::new(&extents(false), |kept| {
            let term = |offset: Vec<usize>| self.at(&kept.iter().zip(offset).map(|(a, b)| a + b).collect::<Vec<_>>());
            combine(&indices(&along).map(term).collect::<Vec<_>>())
        })
    }
}
