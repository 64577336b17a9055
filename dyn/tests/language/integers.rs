//! Random integer formulas against exact arithmetic. The compiler narrows them by their ranges,
//! which must never change a value.

use pointfuse_dyn::ir::Ty;
use pointfuse_dyn::plan::{Signature, Source};
use pointfuse_dyn::{DType, Function};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::{parse, signature};

const TYPES: [DType; 8] =
    [DType::Bool, DType::I8, DType::U8, DType::I16, DType::U16, DType::I32, DType::U32, DType::I64];
const POINTS: usize = 24;

fn bounds(dtype: DType) -> (i128, i128) {
    let count = if dtype == DType::Bool { 2 } else { 1 << (8 * dtype.size()) };
    if dtype.is_signed() { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
}

fn sample(rng: &mut SmallRng, dtype: DType) -> i128 {
    let (lo, hi) = bounds(dtype);
    let choices = [lo, hi, rng.random_range(-3..4), rng.random_range(lo..=hi)];
    (*choices.choose(rng).unwrap()).clamp(lo, hi)
}

fn floor_div(a: i128, b: i128) -> i128 {
    if b == 0 { 0 } else { a / b - i128::from(a % b != 0 && (a < 0) != (b < 0)) }
}

/// Statements in `A`, `B` and `C` that end in an expression, and their exact value.
type Form = (&'static str, fn(i128, i128, i128) -> i128);

const FORMS: &[Form] = &[
    ("A + B", |a, b, _| a + b),
    ("A - B", |a, b, _| a - b),
    ("A * B", |a, b, _| a * b),
    ("fma(A, B, C)", |a, b, c| a * b + c),
    ("-A", |a, _, _| -a),
    ("A**2", |a, _, _| a * a),
    ("abs(A)", |a, _, _| a.abs()),
    ("sign(A)", |a, _, _| a.signum()),
    ("A // B", |a, b, _| floor_div(a, b)),
    ("A % B", |a, b, _| if b == 0 { 0 } else { a - floor_div(a, b) * b }),
    ("fmod(A, B)", |a, b, _| a.checked_rem(b).unwrap_or(0)),
    ("min(A, B)", |a, b, _| a.min(b)),
    ("clip(A, B, C)", |a, b, c| a.max(b).min(c)),
    ("where(A <= B, A, C)", |a, b, c| if a <= b { a } else { c }),
    ("A & (B + 0)", |a, b, _| a & b),
    ("A | B", |a, b, _| a | b),
    ("xor(A, ~(B + 0))", |a, b, _| a ^ !b),
    ("A << B", |a, b, _| if (0..64).contains(&b) { a << b } else { 0 }),
    ("A >> B", |a, b, _| a >> if (0..64).contains(&b) { b } else { 64 }),
    ("A << (B & 15)", |a, b, _| a << (b & 15)),
    ("u8(A)", |a, _, _| a.clamp(0, 255)),
    ("i32(A)", |a, _, _| a.clamp(i32::MIN.into(), i32::MAX.into())),
    ("u32(A * 1.0)", |a, _, _| a.clamp(0, u32::MAX.into())),
    ("s = A; for i in 0..B % 7 { s -= C }; R = s", |a, b, c| a - b.rem_euclid(7) * c),
    ("s = A; for i in 0..9 { s = max(s + C, B) }; R = s", |a, b, c| {
        (0..9).fold(a, |s, _| i128::from((s + c) as i64).max(b))
    }),
    ("for i in i8(A)..B while i < 200 { }; R = i", |a, b, _| a.clamp(-128, 127).max(b.min(200))),
];

/// The values of the outputs of `function`, each stored as `dtype`, at one point.
fn run(function: &Function, signature: &Signature, dtype: DType) -> impl Fn(&[(DType, i128)]) -> Vec<u64> + use<> {
    let outputs = vec![dtype; function.outputs().len()];
    let stage = function.specialize(&Signature { outputs, ..signature.clone() }).unwrap().stages.remove(0);
    move |arguments| {
        let read = |source: &Source| match *source {
            Source::Input(input) => [arguments[input].1 as u64 & Ty::of(arguments[input].0).ones(), 0],
            other => panic!("an element-wise function reads {other:?}"),
        };
        let mut results = vec![[0; 2]; stage.kernel.outputs().len()];
        stage.kernel.eval(&stage.reads.iter().map(read).collect::<Vec<_>>(), &[], &mut results);
        results.iter().map(|result| result[0]).collect()
    }
}

#[test]
fn narrowing_never_changes_a_value() {
    let mut rng = SmallRng::seed_from_u64(2);
    for _ in 0..4000 {
        let types = [(); 3].map(|()| *TYPES.choose(&mut rng).unwrap());
        let mut text = "input v0, v1, v2\n".to_owned();
        let mut values: Vec<[i128; POINTS]> =
            types.iter().map(|&dtype| std::array::from_fn(|_| sample(&mut rng, dtype))).collect();
        for _ in 0..rng.random_range(1..8) {
            let ((form, exact), name) = (FORMS.choose(&mut rng).unwrap(), format!("v{}", values.len()));
            let mut line = if form.contains('R') { form.replace('R', &name) } else { format!("{name} = {form}") };
            let mut operand = |letter| {
                // The first operand is never a literal, whose arithmetic would not wrap.
                let (text, value) = if letter != 'A' && rng.random_ratio(1, 4) {
                    let literal = *[0, 1, 3, 8, -5, 255, 1 << 31, -(1 << 40)].choose(&mut rng).unwrap();
                    (format!("({literal})"), [literal; POINTS])
                } else {
                    let index = rng.random_range(0..values.len());
                    (format!("v{index}"), values[index])
                };
                line = line.replace(letter, &text);
                value
            };
            let [a, b, c] = ['A', 'B', 'C'].map(&mut operand);
            values.push(std::array::from_fn(|at| (exact(a[at], b[at], c[at]) as i64).into()));
            text += &(line + "\n");
        }
        let function = parse(&text);
        let signature = signature(&function, &types.map(DType::name).join(" "));
        let (as_integer, as_float) = (run(&function, &signature, DType::I64), run(&function, &signature, DType::F64));
        for (at, &expected) in values.last().unwrap().iter().enumerate() {
            let arguments = [0, 1, 2].map(|input| (types[input], values[input][at]));
            assert_eq!(as_integer(&arguments), [expected as u64], "{text}{arguments:?}");
            assert_eq!(as_float(&arguments), [(expected as f64).to_bits()], "{text}{arguments:?}");
        }
    }
}
