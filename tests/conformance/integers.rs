//! Integers against exact arithmetic: each result is right, or is an error that names the operation at fault.

use pointfuse::plan::ArgType;
use pointfuse::{Arg, Array, Call, DType, Error, Function, Monitor, Result, Scalar, View};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::column::{Column, assert_holds};
use crate::subject::{Subject, parse};

fn call(arguments: &[Column]) -> Call<'_> {
    arguments.iter().fold(Call::new(), |call, column| call.arg(column.arg()))
}

/// The operation that an overflow names.
#[track_caller]
fn culprit(outcome: Result<Vec<Array>>, context: &str) -> String {
    match outcome {
        Err(Error::Overflow(error)) => {
            assert!(error.hint().is_some_and(|hint| hint.contains("`f64") && hint.contains("`u64")), "{error}");
            error.message().split('`').nth(1).expect("the operation is quoted").into()
        }
        Err(other) => panic!("{context}: {other}"),
        Ok(outputs) => panic!("{context} gives {:?}", Column::from(&outputs[0])),
    }
}

pub fn known_values_and_errors(subject: &Subject) {
    for line in include_str!("integers.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let fields: Vec<&str> = line.split(" @ ").collect();
        let [text, arguments @ .., expected] = &fields[..] else { panic!("{line} has no result") };
        let arguments: Vec<Column> = arguments.iter().copied().map(Column::parse).collect();
        let outcome = subject.program(text).run(&call(&arguments));
        match expected.strip_prefix("overflow in ") {
            Some(operation) => assert_eq!(culprit(outcome, line), operation, "{line}"),
            None => {
                let outputs = outcome.unwrap_or_else(|error| panic!("{line}: {error}"));
                Column::parse(expected).check(&outputs[0], |_| line.into());
            }
        }
    }
    // Every power that `f64` holds is exact, whether it is read as an integer or as a float.
    let pairs = (1..1600_i64).flat_map(|base| (0..54).map(move |exponent| (base, exponent)));
    let (bases, exponents): (Vec<i64>, Vec<u32>) =
        pairs.filter(|&(base, exponent)| base.checked_pow(exponent).is_some_and(|power| power <= 1 << 53)).unzip();
    let powers: Vec<i64> = std::iter::zip(&bases, &exponents).map(|(base, &exponent)| base.pow(exponent)).collect();
    assert_holds(&subject.run("a**b", (&bases, &exponents))[0], &[powers.len()], &powers);
    let floats: Vec<f64> = powers.iter().map(|&power| power as f64).collect();
    assert_holds(&subject.run("f64(a**b)", (&bases, &exponents))[0], &[powers.len()], &floats);

    let (square, a) = (subject.program("1 + a * a"), [4_000_000_000_i64]);
    let mut float = [0.0];
    square.run_into(&(&a).into(), &mut [float.as_mut_slice().into()]).unwrap();
    assert_eq!(float, [1.6e19]);
    let Err(Error::Overflow(error)) = square.run(&(&a).into()) else { panic!("the square fits") };
    assert_eq!(error.span(), Some(6..7));
}

/// The true value of an integer at one point, and what has gone wrong with it.
#[derive(Clone, Debug, Default)]
struct Exact {
    /// `None` if it is too large to follow, or a fraction.
    value: Option<i128>,
    /// The operations that took it, or something that it is made of, beyond 64 bits.
    overflowed_in: Vec<&'static str>,
    /// Whether work that needs exact integers has read such a value.
    has_failed: bool,
}

/// Values are followed up to here, where the engine still gives the nearest float.
const FOLLOWED: u128 = 1 << 104;

impl From<i128> for Exact {
    fn from(value: i128) -> Exact {
        Exact { value: Some(value), ..Exact::default() }
    }
}

impl Exact {
    /// The same as an operand of work that needs exact integers.
    fn required(&self) -> Exact {
        Exact { has_failed: !self.overflowed_in.is_empty(), ..self.clone() }
    }
}

/// Exact arithmetic for one statement.
struct Oracle {
    /// Whether the statement's type is `u64`.
    wraps: bool,
}

impl Oracle {
    /// The result of the operation `name`, whose true value is given by `exact`.
    fn apply<const N: usize>(
        &self,
        name: &'static str,
        operands: [&Exact; N],
        exact: impl Fn([i128; N]) -> Option<i128>,
    ) -> Exact {
        let operands = operands.map(|operand| if self.wraps { operand.required() } else { operand.clone() });
        let mut overflowed_in: Vec<_> = operands.iter().flat_map(|operand| operand.overflowed_in.clone()).collect();
        let are_known = operands.iter().all(|operand| operand.value.is_some() && !operand.has_failed);
        let mut value = are_known.then(|| exact(operands.each_ref().map(|operand| operand.value.unwrap()))).flatten();
        if self.wraps {
            value = value.map(|value| (value as u64).into());
        } else if overflowed_in.is_empty() && value.is_none_or(|value| i64::try_from(value).is_err()) {
            overflowed_in.push(name);
        }
        let has_failed = operands.iter().any(|operand| operand.has_failed);
        Exact { value: value.filter(|value| value.unsigned_abs() < FOLLOWED), overflowed_in, has_failed }
    }

    /// The same for an operation that needs exact operands.
    fn require<const N: usize>(
        &self,
        name: &'static str,
        operands: [&Exact; N],
        exact: fn([i128; N]) -> i128,
    ) -> Exact {
        self.apply(name, operands.map(Exact::required).each_ref(), |values| Some(exact(values)))
    }

    fn times(&self, a: i128, b: i128) -> Option<i128> {
        if self.wraps { Some((a as u64).wrapping_mul(b as u64).into()) } else { a.checked_mul(b) }
    }

    fn add(&self, a: &Exact, b: &Exact) -> Exact {
        self.apply("+", [a, b], |[a, b]| Some(a + b))
    }

    fn multiply(&self, a: &Exact, b: &Exact) -> Exact {
        self.apply("*", [a, b], |[a, b]| self.times(a, b))
    }

    fn power(&self, name: &'static str, base: &Exact, exponent: &Exact) -> Exact {
        self.apply(name, [base, &exponent.required()], |[base, exponent]| match (base, exponent) {
            (1 | -1, _) if !self.wraps => Some(base.pow((exponent & 1) as u32)),
            (_, ..0) => None,
            _ => (0..64).rev().try_fold(1, |power, bit| {
                self.times(self.times(power, power)?, if exponent >> bit & 1 == 1 { base } else { 1 })
            }),
        })
    }

    fn shift(&self, value: &Exact, count: &Exact) -> Exact {
        self.apply("<<", [value, &count.required()], |[value, count]| {
            if count < 0 { Some(0) } else { (0..count.min(128)).try_fold(value, |value, _| self.times(value, 2)) }
        })
    }

    fn choose(&self, condition: &Exact, yes: &Exact, no: &Exact) -> Exact {
        let chosen = if condition.value == Some(0) { no } else { yes };
        self.apply("where", [&condition.required(), chosen], |[_, chosen]| Some(chosen))
    }
}

/// For the parts of a statement that are never `u64`.
const SIGNED: Oracle = Oracle { wraps: false };

fn floor_div([a, b]: [i128; 2]) -> i128 {
    if b == 0 { 0 } else { a / b - i128::from(a % b != 0 && (a < 0) != (b < 0)) }
}

fn is_less(a: &Exact, b: &Exact) -> Exact {
    SIGNED.require("<", [a, b], |[a, b]| (a < b).into())
}

/// A statement that computes `R` from `A`, `B` and `C`, and its exact value.
type Form = (&'static str, fn(&Oracle, &Exact, &Exact, &Exact) -> Exact);

const FORMS: &[Form] = &[
    ("R = A + B", |o, a, b, _| o.add(a, b)),
    ("R = A - B", |o, a, b, _| o.apply("-", [a, b], |[a, b]| Some(a - b))),
    ("R = B - A", |o, a, b, _| o.apply("-", [a, b], |[a, b]| Some(b - a))),
    ("R = A * B", |o, a, b, _| o.multiply(a, b)),
    ("R = B * A", |o, a, b, _| o.multiply(a, b)),
    ("R = fma(A, B, C)", |o, a, b, c| o.apply("fma", [a, b, c], |[a, b, c]| o.times(a, b)?.checked_add(c))),
    ("R = -A", |o, a, _, _| o.apply("-", [a], |[a]| Some(-a))),
    ("R = abs(A)", |o, a, _, _| o.apply("abs", [a], |[a]| Some(a.abs()))),
    ("R = square(A)", |o, a, _, _| o.power("square", a, &2.into())),
    ("R = abs2(A)", |o, a, _, _| o.power("abs2", a, &2.into())),
    ("R = A**2", |o, a, _, _| o.power("**", a, &2.into())),
    ("R = A**3", |o, a, _, _| o.power("**", a, &3.into())),
    ("R = A**7", |o, a, _, _| o.power("**", a, &7.into())),
    ("R = A**B", |o, a, b, _| o.power("**", a, b)),
    ("R = B**A", |o, a, b, _| o.power("**", b, a)),
    ("R = A << B", |o, a, b, _| o.shift(a, b)),
    ("R = B << A", |o, a, b, _| o.shift(b, a)),
    ("R = floor(A)", |o, a, _, _| o.apply("floor", [a], |[a]| Some(a))),
    ("R = min(A, B)", |o, a, b, _| o.apply("min", [a, b], |[a, b]| Some(a.min(b)))),
    ("R = max(A, B)", |o, a, b, _| o.apply("max", [a, b], |[a, b]| Some(a.max(b)))),
    ("R = clip(A, B, C)", |o, a, b, c| o.apply("clip", [a, b, c], |[a, b, c]| Some(a.max(b).min(c)))),
    ("R = where(v0 < v1, A, B)", |o, a, b, condition| o.choose(condition, a, b)),
    ("R = where(A < B, A, C)", |o, a, b, c| o.choose(&is_less(a, b), a, c)),
    ("R = sign(A)", |o, a, _, _| o.apply("sign", [a], |[a]| Some(a.signum()))),
    ("R = A // B", |o, a, b, _| o.require("//", [a, b], floor_div)),
    ("R = A % B", |o, a, b, _| o.require("%", [a, b], |[a, b]| if b == 0 { 0 } else { a - floor_div([a, b]) * b })),
    ("R = fmod(A, B)", |o, a, b, _| o.require("fmod", [a, b], |[a, b]| a.checked_rem(b).unwrap_or(0))),
    ("R = A >> B", |o, a, b, _| o.require(">>", [a, b], |[a, b]| a >> if (0..64).contains(&b) { b } else { 64 })),
    ("R = A & B", |o, a, b, _| o.require("&", [a, b], |[a, b]| a & b)),
    ("R = xor(A, B)", |o, a, b, _| o.require("xor", [a, b], |[a, b]| a ^ b)),
    ("R = u8(A)", |o, a, _, _| o.require("u8", [a], |[a]| a.clamp(0, 255))),
    ("R = i32(A)", |o, a, _, _| o.require("i32", [a], |[a]| a.clamp(i32::MIN.into(), i32::MAX.into()))),
    ("R = A < B", |_, a, b, _| is_less(a, b)),
    ("R = A; for i in 0..3 { R = R * B }", |o, a, b, _| (0..3).fold(a.clone(), |r, _| o.multiply(&r, b))),
    ("R = A; for i in 0..min(u8(B), 5) { R += C }", |o, a, b, c| {
        let steps = SIGNED.require("u8", [b], |[b]| b.clamp(0, 5));
        let total = (0..steps.value.unwrap_or(0)).fold(a.clone(), |total, _| o.add(&total, c));
        o.choose(&steps, &total, &total)
    }),
    ("R = A; for i in 0..4 while R < B { R = R * C }", |o, a, b, c| {
        (0..4).fold(a.clone(), |r, _| o.choose(&is_less(&r, b), &o.multiply(&r, c), &r))
    }),
];

const POINTS: usize = 24;
const INPUTS: usize = 3;

/// Values at the edges of a type, around square roots of those, and of any number of bits.
fn sample(rng: &mut SmallRng, dtype: DType) -> i128 {
    let count = if dtype == DType::Bool { 2 } else { 1 << (8 * dtype.size()) };
    let (lo, hi): (i128, i128) = if dtype.is_signed() { (-count / 2, count / 2 - 1) } else { (0, count - 1) };
    let edge = *[0, 0, 0, 63, 1 << 21, 1 << 31, 3_037_000_500, 1 << 62, 1 << 63, hi].choose(rng).unwrap();
    let size = match rng.random_ratio(2, 3) {
        true => edge + rng.random_range(-2..=2),
        false => rng.random_range(0..=hi) >> rng.random_range(0..8 * dtype.size()),
    };
    if lo < 0 && rng.random() { -size } else { size }.clamp(lo, hi)
}

fn column(dtype: DType, values: impl IntoIterator<Item = i128>) -> Column {
    Column::from_parts(dtype, values.into_iter().map(|value| value as u64))
}

fn integer_types() -> Vec<DType> {
    DType::ALL.into_iter().filter(|&dtype| dtype < DType::F32).chain([DType::I64; 5]).collect()
}

/// A random formula, and the exact value of each of its variables at each point.
struct Formula {
    text: String,
    arguments: Vec<Column>,
    values: Vec<Vec<Exact>>,
}

impl Formula {
    /// A formula whose arguments are no further than `bound` from zero.
    fn random(rng: &mut SmallRng, bound: i128) -> Formula {
        let text = "input v0, v1, v2\n".into();
        let mut formula = Formula { text, arguments: Vec::new(), values: Vec::new() };
        for input in 0..INPUTS {
            let is_plain = input == INPUTS - 1 && rng.random_ratio(1, 3);
            let dtype = if is_plain { DType::I64 } else { *integer_types().choose(rng).unwrap() };
            let values: Vec<i128> =
                (0..if is_plain { 1 } else { POINTS }).map(|_| sample(rng, dtype).clamp(-bound, bound)).collect();
            formula.values.push(values.iter().cycle().take(POINTS).map(|&value| value.into()).collect());
            formula.arguments.push(Column { is_plain, ..column(dtype, values) });
        }
        let variables = INPUTS + rng.random_range(1..6);
        while formula.values.len() < variables {
            formula.try_statement(rng);
        }
        formula
    }

    /// Adds a random statement, unless it is refused or gives no integer.
    fn try_statement(&mut self, rng: &mut SmallRng) {
        let (form, exact) = FORMS.choose(rng).unwrap();
        let mut line = form.replace('R', &format!("v{}", self.values.len()));
        let [a, b, mut c] = ['A', 'B', 'C'].map(|letter| {
            // The first operand is never a literal, since literals alone have more than 64 bits.
            let (text, values) = if letter != 'A' && rng.random_ratio(1, 4) {
                let literal = *[0, 1, -1, 2, 3, 8, -5, 63, 255, 1 << 31, -(1 << 40)].choose(rng).unwrap();
                (format!("({literal})"), vec![Exact::from(literal); POINTS])
            } else {
                let newest = self.values.len() - 1;
                let index = if letter == 'A' && rng.random() { newest } else { rng.random_range(0..=newest) };
                (format!("v{index}"), self.values[index].clone())
            };
            line = line.replace(letter, &text);
            values
        });
        if form.contains("v0 < v1") {
            c = std::iter::zip(&self.values[0], &self.values[1]).map(|(a, b)| is_less(a, b)).collect();
        }
        let text = format!("{}{line}\n", self.text);
        let Some(dtype) = self.result_type(&parse(&format!("{text}v{}", self.values.len()))) else { return };
        // The first step of a loop may be signed arithmetic, and still give a `u64`.
        if dtype < DType::F32 && !(dtype == DType::U64 && form.contains("for") && !self.is_all_u64()) {
            let oracle = Oracle { wraps: dtype == DType::U64 };
            self.values.push((0..POINTS).map(|at| exact(&oracle, &a[at], &b[at], &c[at])).collect());
            self.text = text;
        }
    }

    fn is_all_u64(&self) -> bool {
        self.arguments.iter().all(|column| column.dtype == DType::U64)
    }

    fn result_type(&self, function: &Function) -> Option<DType> {
        let arg_type = |(input, column): (usize, &Column)| match column.is_plain {
            true => function.scalar_type(input, column.value(0)),
            false => ArgType::Array(column.dtype),
        };
        Some(function.output_types(&self.arguments.iter().enumerate().map(arg_type).collect::<Vec<_>>()).ok()?[0])
    }

    /// Runs `result`, an expression in the last variable `R`. At the points where the exact value `fails`,
    /// that must be an error; at the others, `check` is given the exact value and the result.
    fn compare(
        &self,
        subject: &Subject,
        result: &str,
        fails: fn(&Exact) -> bool,
        check: impl Fn(&Exact, Scalar) -> bool,
    ) {
        let text = format!("{}{}", self.text, result.replace('R', &format!("v{}", self.values.len() - 1)));
        let (program, expected) = (subject.program(&text), &self.values[self.values.len() - 1]);
        let at = |points: &[usize]| -> Vec<Column> {
            let pick =
                |column: &Column| if column.is_plain { column.clone() } else { column.pick(points.iter().copied()) };
            self.arguments.iter().map(pick).collect()
        };
        let (failing, mut fine): (Vec<usize>, Vec<usize>) = (0..POINTS).partition(|&point| fails(&expected[point]));
        if !fine.is_empty() {
            let outputs =
                program.run(&call(&at(&fine))).unwrap_or_else(|error| panic!("{text}\n{:?}\n{error}", at(&fine)));
            for (position, &point) in fine.iter().enumerate() {
                let (actual, expected) = (Column::from(&outputs[0]).value(position), &expected[point]);
                assert!(check(expected, actual), "{text}\n{:?}\ngives {actual:?}, not {expected:?}", at(&[point]));
            }
        }
        for &point in &failing {
            fine.insert(point % (fine.len() + 1), point);
            let context = format!("{text}\n{:?}", at(&[point]));
            let culprit = culprit(program.run(&call(&at(&fine))), &context);
            assert!(expected[point].overflowed_in.contains(&&*culprit), "{context}\nnames {culprit}");
            fine.retain(|&other| other != point);
        }
    }
}

pub fn against_exact_arithmetic(subject: &Subject) {
    let mut rng = SmallRng::seed_from_u64(3);
    for _ in 0..if subject.compiles_slowly { 20 } else { 3000 } {
        let formula = Formula::random(&mut rng, i128::MAX);
        let is_exact = |expected: &Exact, actual| match actual {
            Scalar::Bool(actual) => expected.value == Some(actual.into()),
            Scalar::Int(actual) => expected.value == Some(actual.into()),
            Scalar::UInt(actual) => expected.value == Some(actual.into()),
            _ => false,
        };
        // A power is rounded as `pow` rounds. After one that may be a fraction, so is each step past an overflow.
        let ulps = if formula.text.contains("**") { 4 } else { 0 };
        let may_be_fraction = formula.text.contains("**v");
        let is_nearest = |expected: &Exact, actual| match (expected.value, actual) {
            _ if may_be_fraction && !expected.overflowed_in.is_empty() => true,
            (Some(exact), Scalar::Float(actual)) => actual.to_bits().abs_diff((exact as f64).to_bits()) <= ulps,
            (exact, _) => exact.is_none(),
        };
        formula.compare(subject, "R", |exact| !exact.overflowed_in.is_empty(), is_exact);
        formula.compare(subject, "R * 1.0", |exact| exact.has_failed, is_nearest);
        // Here it is read both ways, but as an integer only in a branch that is never taken.
        formula.compare(subject, "where(v0 * 0.0 == 1, f64(i32(R)), f64(R))", |exact| exact.has_failed, is_nearest);
    }
}

/// A long run first assumes that its integers are small, and starts again with checks if they are not.
/// Either way it gives the bits, or the error, of a short run.
pub fn long_arrays_of_small_integers(subject: &Subject) {
    const LONG: usize = 1400 * POINTS;
    let mut rng = SmallRng::seed_from_u64(5);
    for _ in 0..if subject.compiles_slowly { 6 } else { 300 } {
        let bound = (1 << [8, 15, 20, 21, 30, 31, 32, 61, 62].choose(&mut rng).unwrap()) - rng.random_range(0..2);
        let Formula { text, arguments, values } = Formula::random(&mut rng, bound);
        let long: Vec<Column> = arguments.iter().map(|column| column.repeated(LONG)).collect();
        for result in ["R", "R * 1.0", "amax(R)"] {
            let text = format!("{text}{}", result.replace('R', &format!("v{}", values.len() - 1)));
            let program = subject.program(&text);
            match (program.run(&call(&arguments)), program.run(&call(&long))) {
                (Ok(short), Ok(long)) => Column::from(&short[0]).check(&long[0], |_| format!("{text}\n{arguments:?}")),
                (Err(Error::Overflow(_)), long) => assert!(!culprit(long, &text).is_empty()),
                (short, long) => panic!("{text}\n{arguments:?}\ngives {:?} and {:?}", short.err(), long.err()),
            }
        }
    }
    // Only the last element is large, so the first attempt has all but ended. In place there can be no second.
    let (program, monitor) = (subject.program("a*a + a"), Monitor::new());
    let mut a = vec![3_i64; LONG];
    a[LONG - 1] = 3_000_000_000;
    let expected: Vec<i64> = a.iter().map(|a| a * a + a).collect();
    assert_holds(&program.run(&Call::new().arg(&a).monitor(&monitor)).unwrap()[0], &[LONG], &expected);
    assert_eq!(monitor.progress().0, monitor.progress().1);
    let in_place = Call::new().arg(Arg::output(0));
    subject.program("a*a + a").run_into(&in_place, &mut [a.as_mut_slice().into()]).unwrap();
    assert_eq!(a, expected);
}

pub fn sums_against_exact_arithmetic(subject: &Subject) {
    let mut rng = SmallRng::seed_from_u64(4);
    let (sum, floats) =
        (subject.program("sum(a, axis=-1)"), subject.program("(sum(a, axis=-1) * 1.0, mean(a, axis=-1))"));
    for length in [1, 2, 3, 17, 1000, 100_003] {
        for _ in 0..4 {
            // Values and their negatives make huge partial sums, and the rest decides whether the total fits.
            let half: Vec<i128> =
                (0..length / 2).map(|_| sample(&mut rng, DType::I64).abs().min(i64::MAX.into())).collect();
            let rest = (0..length % 2 + 2).map(|_| sample(&mut rng, DType::I64));
            let values: Vec<i64> =
                half.iter().copied().chain(rest).chain(half.iter().map(|a| -a)).map(|a| a as i64).collect();
            let total: i128 = values.iter().copied().map(i128::from).sum();
            let twice = values.repeat(2);
            let rows = Call::from(View::new(&twice, &[2, values.len()]).unwrap());
            match i64::try_from(total) {
                Ok(total) => assert_holds(&sum.run(&rows).unwrap()[0], &[2], &[total; 2]),
                Err(_) => assert_eq!(culprit(sum.run(&rows), "a sum"), "sum"),
            }
            let outputs = floats.run(&rows).unwrap();
            assert_holds(&outputs[0], &[2], &[total as f64; 2]);
            assert_holds(&outputs[1], &[2], &[total as f64 / values.len() as f64; 2]);
        }
    }
}

/// Each range of dividends and each kind of divisor has a way of its own.
pub fn division_by_plain_numbers(subject: &Subject) {
    fn check<T: pointfuse::Element + TryFrom<i128> + Into<i128> + Copy>(subject: &Subject, bits: u32) {
        let mut rng = SmallRng::seed_from_u64(bits.into());
        let huge = [(1 << 36) - 1, -(1 << 36), (1 << 36) + 1, (1 << 53) + 1, i64::MAX, i64::MIN];
        let divisors = [0, 1, -2, 3, 7, -7, 10, 255, 641, 65_535, 1_000_003, i32::MAX.into(), i32::MIN.into()];
        let by_number = subject.program("input a, d; (a // d, a % d)");
        for (number, divisor) in divisors.into_iter().chain(huge).enumerate() {
            let d = i128::from(divisor);
            let anywhere =
                (0..600).map(|_| i128::from(rng.random::<i64>() as u64) >> (64 - bits) >> rng.random_range(0..3));
            let ends = [0, 1 << (bits - 1), 1 << bits];
            let near_multiples =
                |a: i128| [a, a - a.checked_rem(d).unwrap_or(0)].map(|a| [a - 1, a, a + 1, -a - 1, -a, 1 - a]);
            let all = anywhere.chain(ends).flat_map(near_multiples).flatten();
            let a: Vec<T> = all.filter_map(|a| T::try_from(a).ok()).collect();
            let floored = |a: i128| floor_div([a, d]);
            let mut outcomes = vec![by_number.run(&(&a, divisor).into())];
            if !subject.compiles_slowly || number % 7 == 4 {
                outcomes.push(subject.program(&format!("(a // ({d}), a % ({d}))")).run(&(&a).into()));
            }
            for outputs in outcomes.into_iter().map(Result::unwrap) {
                // The results of a `u64` wrap, so only the low bits are compared.
                let low_bits = |output: &Array| match output.as_slice::<u64>() {
                    Ok(unsigned) => unsigned.to_vec(),
                    Err(_) => output.as_slice::<i64>().unwrap().iter().map(|&value| value as u64).collect(),
                };
                let results = std::iter::zip(low_bits(&outputs[0]), low_bits(&outputs[1]));
                for (a, actual) in a.iter().map(|&a| a.into()).zip(results) {
                    let rest = if d == 0 { 0 } else { a - floored(a) * d };
                    assert_eq!(actual, (floored(a) as u64, rest as u64), "{a} by {d}");
                }
            }
        }
    }
    check::<u8>(subject, 8);
    check::<i16>(subject, 16);
    check::<u16>(subject, 16);
    check::<i32>(subject, 32);
    check::<i64>(subject, 64);
    check::<u64>(subject, 64);
}
