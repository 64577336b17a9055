//! Seeded random formulas on data with holes, against plain Rust on `Option`s.

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::column::Column;
use crate::missing::run;
use crate::moves::table::tree_sum;
use crate::subject::Subject;

/// Any element. Booleans are 0 and 1, and integers stay small enough to be exact.
type Cell = Option<f64>;

/// A variable's type, which is `b`, `i` or `f`, and its elements.
struct Variable {
    kind: char,
    cells: Vec<Cell>,
}

/// The types of `A`, `B` and `C` and of the result `R`, a statement, and what it does. `n` is `i` or `f` throughout.
type Form = (&'static str, &'static str, fn(Cell, Cell, Cell) -> Cell);
type Reduction = (&'static str, &'static str, fn(&[Cell]) -> Cell);

fn truth(holds: bool) -> Cell {
    Some(f64::from(holds))
}

fn or(a: Cell, b: Cell) -> Cell {
    if [a, b].iter().flatten().any(|&value| value != 0.0) { truth(true) } else { a.and(b).and(truth(false)) }
}

fn not(a: Cell) -> Cell {
    truth(a? == 0.0)
}

fn and(a: Cell, b: Cell) -> Cell {
    not(or(not(a), not(b)))
}

const FORMS: &[Form] = &[
    ("nnnn", "R = A + B", |a, b, _| Some(a? + b?)),
    ("nnnn", "R = A - B * C", |a, b, c| Some(a? - b? * c?)),
    ("iiii", "R = A * B % 7", |a, b, _| Some((a? * b?).rem_euclid(7.0))),
    ("fiif", "R = A / (B*B + 1)", |a, b, _| Some(a? / (b? * b? + 1.0))),
    ("fffi", "R = i64(A)", |a, _, _| Some(a?.trunc())),
    ("nnnb", "R = A < B", |a, b, _| truth(a? < b?)),
    ("nnnb", "R = A <= B <= C", |a, b, c| {
        and(a.zip(b).and_then(|(a, b)| truth(a <= b)), b.zip(c).and_then(|(b, c)| truth(b <= c)))
    }),
    ("bbbb", "R = A | B", |a, b, _| or(a, b)),
    ("bbbb", "R = A & ~B", |a, b, _| and(a, not(b))),
    ("bbbb", "R = A * B", |a, b, _| and(a, b)),
    ("nbib", "R = A and B or not C", |a, b, c| or(and(a, b), not(c))),
    ("bbbb", "R = xor(A, B)", |a, b, _| truth(a? != b?)),
    ("bnnn", "R = where(A, B, C)", |a, b, c| if a? != 0.0 { b } else { c }),
    ("bbbb", "R = A ? B : C", |a, b, c| if a? != 0.0 { b } else { c }),
    ("bnnn", "R = where(A, null, B)", |a, b, _| b.filter(|_| a == Some(0.0))),
    ("nnnn", "R = coalesce(A, B, C)", |a, b, c| a.or(b).or(c)),
    ("nnnn", "R = coalesce(A, 2)", |a, _, _| a.or(Some(2.0))),
    ("nnnb", "R = isnull(A) != isnan(B)", |a, b, _| truth(a.is_none() != b.is_none())),
    ("nnnn", "R = fmax(A, B)", |a, b, _| a.into_iter().chain(b).reduce(f64::max)),
    ("nnnn", "R = min(A, B)", |a, b, _| Some(a?.min(b?))),
    ("ninn", "R = A; for k in 0..B { R = R + C }", |a, b, c| (0..b? as i64).fold(a, |r, _| Some(r? + c?))),
    ("ninn", "R = A; for k in B..3 { R = coalesce(R, C) - k }", |a, b, c| {
        (b? as i64..3).fold(a, |r, k| Some(r.or(c)? - k as f64))
    }),
    ("nnii", "t = A; for R in 0..9 while t < B { t = t + C }", |mut t, b, c| {
        for index in 0..9 {
            if t? >= b? {
                return Some(index.into());
            }
            t = c.map(|c| t.unwrap() + c);
        }
        Some(9.0)
    }),
    ("biii", "R = 0; for k in 0..2 while A or R < C { for m in k..B { R += 1 } }", |a, b, c| {
        let mut r = Some(0.0);
        for k in [0.0, 1.0] {
            if or(a, r.zip(c).and_then(|(r, c)| truth(r < c)))? == 0.0 {
                break;
            }
            r = r.zip(b).map(|(r, b)| r + (b - k).max(0.0));
        }
        r
    }),
];

/// The sum in the order that the manual states.
fn sum(cells: &[Cell]) -> f64 {
    tree_sum(&Vec::from_iter(cells.iter().map(|cell| cell.unwrap_or(0.0))))
}

fn present(cells: &[Cell]) -> impl Iterator<Item = f64> {
    cells.iter().copied().flatten()
}

const REDUCTIONS: &[Reduction] = &[
    ("nn", "R = sum(A)", |cells| Some(sum(cells))),
    ("nf", "R = mean(A)", |cells| present(cells).next().map(|_| sum(cells) / present(cells).count() as f64)),
    ("ni", "R = count(A)", |cells| Some(present(cells).count() as f64)),
    ("nn", "R = amin(A)", |cells| present(cells).reduce(f64::min)),
    ("nn", "R = amax(A)", |cells| present(cells).reduce(f64::max)),
    ("bb", "R = any(A)", |cells| truth(present(cells).any(|value| value != 0.0))),
    ("bb", "R = all(A)", |cells| truth(present(cells).all(|value| value != 0.0))),
];

/// An input, of which none, some or all is missing, and the same as an argument with huge numbers in the holes.
fn input(rng: &mut SmallRng, kind: char, length: usize) -> (Variable, (Column, Vec<bool>)) {
    let holes = *[0.0, 0.1, 0.3, 0.3, 0.6, 1.0].choose(rng).unwrap();
    let mut value = || match kind {
        'b' => rng.random_range(0..2).into(),
        'i' => rng.random_range(-4..6).into(),
        _ => rng.random_range(-4.0..6.0),
    };
    let values: Vec<f64> = (0..length).map(|_| value()).collect();
    let cells: Vec<Cell> = values.iter().map(|&value| (!rng.random_bool(holes)).then_some(value)).collect();
    let huge = |(cell, value): (&Cell, &f64)| cell.unwrap_or(value * 1e18);
    let stored = cells.iter().zip(&values).map(huge);
    let column = match kind {
        'b' => Column::of(&Vec::from_iter(stored.map(|value| value != 0.0))),
        'i' => Column::of(&Vec::from_iter(stored.map(|value| value as i64))),
        _ => Column::of(&Vec::from_iter(stored)),
    };
    let present = cells.iter().map(Option::is_some).filter(|_| holes > 0.0).collect();
    (Variable { kind, cells }, (column, present))
}

/// A statement that assigns the next variable, and that variable.
fn statement(rng: &mut SmallRng, variables: &[Variable]) -> (String, Variable) {
    let (form, reduction) = (FORMS.choose(rng).unwrap(), REDUCTIONS.choose(rng).filter(|_| rng.random_ratio(1, 6)));
    let (kinds, text) = reduction.map_or((form.0, form.1), |reduction| (reduction.0, reduction.1));
    let mut kinds: Vec<char> = kinds.replace('n', if rng.random() { "i" } else { "f" }).chars().collect();
    let (kind, mut text) = (kinds.pop().unwrap(), text.replace('R', &format!("v{}", variables.len())));
    let mut operands = Vec::new();
    for (letter, kind) in ['A', 'B', 'C'].into_iter().zip(kinds) {
        let suited = Vec::from_iter((0..variables.len()).filter(|&at| variables[at].kind == kind));
        let chosen = *suited.choose(rng).unwrap();
        operands.push(if text.contains(letter) { &variables[chosen].cells[..] } else { &[None] });
        text = text.replace(letter, &format!("v{chosen}"));
    }
    let cells = match reduction {
        Some(reduction) => vec![reduction.2(operands[0])],
        None => {
            let of = |operand: usize, at: usize| operands[operand][at % operands[operand].len()];
            let length = operands.iter().map(|cells| cells.len()).max().unwrap();
            (0..length).map(|at| form.2(of(0, at), of(1, at), of(2, at))).collect()
        }
    };
    (text, Variable { kind, cells })
}

pub fn against_options(subject: &Subject) {
    let mut rng = SmallRng::seed_from_u64(3);
    for number in 0..if subject.compiles_slowly { 4 } else { 400 } {
        let length = if number % 100 == 7 { 40_003 } else { *[1, 9, 70, 300].choose(&mut rng).unwrap() };
        let (mut variables, arguments): (Vec<_>, Vec<_>) =
            "biifbf".chars().map(|kind| input(&mut rng, kind, length)).unzip();
        let mut text = "input v0, v1, v2, v3, v4, v5\n".to_owned();
        while variables.len() < 18 {
            let (line, variable) = statement(&mut rng, &variables);
            // Any integer may become a loop's bound.
            if present(&variable.cells).all(|value| value.abs() < 100.0) {
                text += &(line + "\n");
                variables.push(variable);
            }
        }
        text += "(v12, v13, v14, v15, v16, v17)";
        let results = run(subject, &text, &arguments).unwrap_or_else(|error| panic!("{text}\n{error}"));
        for (name, (result, expected)) in (12..).zip(results.iter().zip(&variables[12..])) {
            let values = Column::from(&result.values);
            assert!(values.dtype.name().starts_with(expected.kind), "v{name} of\n{text}");
            for at in 0..values.len() {
                let actual = result.is_present(at).then(|| values.real(at));
                assert_eq!(actual, expected.cells[at % expected.cells.len()], "element {at} of v{name} of\n{text}");
            }
        }
    }
}
