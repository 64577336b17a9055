//! Seeded random formulas against plain evaluation.

use pointfuse::{DType, Operation};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::column::Column;
use crate::operations::{is_element_wise, special_values};
use crate::plain;
use crate::subject::{Subject, Task, parse};

const POINTS: usize = 61;
const FORMS: [&str; 10] = [
    "R = A + B",
    "R = A - B * C",
    "R = A * B",
    "R = A / B",
    "R = where(A != B, B, C)",
    "R = A ** 2",
    "R = A; for i in 0..3 { R = R * B + C }",
    "R = A; for i in 0..u8(abs(B)) % 5 while R != C { R = R + i }",
    "R = 0; for i in 0..2 { for j in i..3 while abs(R) < abs(A) { R = R + B } }",
    "t = A; R = diff(t * t * B + t, t)",
];

/// Special values among ordinary ones.
fn column(rng: &mut SmallRng, dtype: DType) -> Column {
    let special = special_values(dtype);
    let mut part = |part: usize| match dtype.part() {
        DType::F32 if rng.random_ratio(3, 4) => rng.random_range(-4f32..4.0).to_bits().into(),
        DType::F64 if rng.random_ratio(3, 4) => rng.random_range(-4f64..4.0).to_bits(),
        _ => special.bits(rng.random_range(0..special.len()))[part],
    };
    let parts = 1 + usize::from(dtype.is_complex());
    Column::from_parts(dtype, (0..POINTS * parts).map(|at| part(at % parts)))
}

/// Statements over four arguments. Each is kept only if the types allow it and it does not always overflow.
fn formula(rng: &mut SmallRng, pool: &[Column], maths: bool) -> Task {
    let arguments: Vec<Column> = (0..4).map(|_| pool.choose(rng).unwrap().clone()).collect();
    let (mut text, mut names) = ("input v0, v1, v2, v3\n".to_owned(), 4usize);
    for _ in 0..rng.random_range(2..16) {
        let operation = Operation::all().choose(rng).unwrap();
        let mut line = match maths && rng.random_ratio(1, 2) && is_element_wise(operation) {
            true => format!("R = {}({})", operation.name(), ["A", "B", "C"][..operation.arity()].join(", ")),
            false => FORMS.choose(rng).unwrap().to_string(),
        };
        for letter in ['A', 'B', 'C'] {
            let literal =
                ["0", "1", "3", "(-2)", "0.5", "(-0.0)", "1e30", "true"].choose(rng).filter(|_| rng.random_ratio(1, 6));
            let name = format!("v{}", rng.random_range(names.saturating_sub(6)..names));
            line = line.replace(letter, literal.map_or(&name, |literal| literal));
        }
        let longer = format!("{text}{}\n", line.replace('R', &format!("v{names}")));
        if plain::without_faults(&parse(&format!("{longer}(v{names}, v{})", names - 1)), &arguments).is_some() {
            (text, names) = (longer, names + 1);
        }
    }
    (parse(&format!("{text}(v{}, v{})", names - 1, names - 2)), arguments)
}

fn compare(subject: &Subject, seed: u64, count: usize, contract: bool) {
    let mut rng = SmallRng::seed_from_u64(seed);
    let types = DType::ALL.into_iter().chain([DType::F32, DType::F32, DType::F64, DType::F64]);
    let mut pool: Vec<Column> = types.map(|dtype| column(&mut rng, dtype)).collect();
    pool.extend(["plain i64 -3", "plain i64 200", "plain f64 0.75"].map(Column::parse));
    let tasks = (0..count).map(|_| formula(&mut rng, &pool, !contract)).collect();
    assert_eq!(plain::compare(subject, tasks, &[1, 17, 4 * POINTS + 3], contract), count);
}

pub fn random_formulas(subject: &Subject) {
    compare(subject, 1, if subject.compiles_slowly { 24 } else { 600 }, false);
}

pub fn contracted_formulas(subject: &Subject) {
    compare(subject, 2, if subject.compiles_slowly { 8 } else { 100 }, true);
    let x = [1.0 + f64::powi(2.0, -30)];
    let fused = subject.run("x*x - 1", pointfuse::Call::new().arg(&x).contract(true));
    crate::column::assert_holds(&fused[0], &[1], &[x[0].mul_add(x[0], -1.0)]);
}
