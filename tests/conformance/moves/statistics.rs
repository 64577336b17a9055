//! The oracle for the statistics of random scripts. Each skips NaN, and gives NaN if nothing is left.

use super::table::tree_sum;

fn sorted(terms: &[f64]) -> Vec<f64> {
    let mut numbers = Vec::from_iter(terms.iter().copied().filter(|term| !term.is_nan()));
    numbers.sort_by(f64::total_cmp);
    if numbers.is_empty() { vec![f64::NAN] } else { numbers }
}

pub fn median(terms: &[f64]) -> f64 {
    let sorted = sorted(terms);
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

pub fn quantile(terms: &[f64], level: f64) -> f64 {
    let sorted = sorted(terms);
    let place = (sorted.len() - 1) as f64 * level;
    let (low, high, onward) = (sorted[place as usize], sorted[place.ceil() as usize], place.fract());
    if onward < 0.5 { low + (high - low) * onward } else { high - (high - low) * (1.0 - onward) }
}

/// The position of the first term that is least once it is multiplied by `sign`.
pub fn place_of_least(terms: &[f64], sign: f64) -> f64 {
    let least = terms.iter().fold(f64::NAN, |least, term| least.min(sign * term));
    terms.iter().position(|term| sign * term == least).map_or(f64::NAN, |position| position as f64)
}

/// By the corrected method of two passes.
pub fn variance(terms: &[f64]) -> f64 {
    let sum_of = |function: &dyn Fn(f64) -> f64| {
        tree_sum(&Vec::from_iter(terms.iter().map(|&term| if term.is_nan() { 0.0 } else { function(term) })))
    };
    let count = sum_of(&|_| 1.0);
    let mean = sum_of(&|term| term) / count;
    let (squares, error) = (sum_of(&|term| (term - mean) * (term - mean)), sum_of(&|term| term - mean) / count);
    (squares - error * error * count).max(0.0) / count
}
