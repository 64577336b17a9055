//! Reductions by groups, against exact arithmetic.

use pointfuse::prelude::*;
use pointfuse::{Arg, Array, Call, Error, Prepared, View};
use rand::prelude::*;

use crate::column::assert_holds;
use crate::moves::{shown, table::exact_sum};
use crate::subject::{Subject, parse};

/// Runs a formula on whichever of a few arrays it names.
fn run(subject: &Subject, text: &str) -> Result<String, Error> {
    const X: [f64; 6] = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0];
    let function: pointfuse::Function = text.parse()?;
    assert_eq!(parse(&function.to_string()), function, "{text}");
    let argument = |name: &str| match name {
        "x" => Arg::from(View::from(&X[..])),
        "k" => View::from(&[3_i32, 0, 3, 1, 0, 3][..]).into(),
        "m" => View::new(&X, &[3, 2]).unwrap().into(),
        "r" => View::from(&[1_u8, 0, 1][..]).into(),
        "big" => View::from(&[i64::MAX, i64::MIN, i64::MAX, 7, -1, i64::MIN][..]).into(),
        "none" => View::from(&X[..0]).into(),
        "n" => 5.into(),
        _ => 0.5.into(),
    };
    let call = function.inputs().iter().fold(Call::new(), |call, name| call.bind(name, argument(name)));
    Ok(subject.compile(&function).run(&call)?.iter().map(shown).collect::<Vec<_>>().join("; "))
}

pub fn known_groups(subject: &Subject) {
    let cases = [
        ("sum(x, by=k), count(x, by=k), mean(x, by=k, groups=n)", "18 8 0 37; 2 1 0 3; 9 8 NaN 12.333333333333334 NaN"),
        (
            "amin(x, by=k), amax(-x, by=k), coalesce(amax(big, by=k), 5)",
            "2 8 NaN 1; -2 -8 NaN -1; -1 7 5 9223372036854775807",
        ),
        ("var(x, by=k)[:3], std(x, by=k, ddof=1)[1:3]", "49 0 NaN; NaN NaN"),
        ("any(x > 10, by=k), all(x > 1, by=k)", "true false false true; true true true false"),
        ("x - amin(x, by=k)[k], sum(x, by=k, keepdims=true)", "0 0 3 0 14 31; 37 18 37 8 18 37"),
        ("sum(m, by=r[:, None], axis=0), sum(m.T, by=r, axis=1), sum(m, by=r[:, None])", "4 8 17 34; 4 17 8 34; 12 51"),
        (
            "sum(x, by=k - 1, where=k > 0), sum(x, by=where(k > 1, null, k)), nansum(where(k, x, nan), by=k)",
            "8 0 37; 18 8; 0 8 0 37",
        ),
        (
            "bincount(k), bincount(k, x, minlength=n), sum(1, by=x > 3), bincount(i64(none))",
            "2 1 0 3; 18 8 0 37 0; 2 4; ",
        ),
        (
            "sum(none, by=i64(none), groups=2), sum(x, by=0), sum(big, by=k)[[1, 3]], sum(big, by=k)[0] / 2",
            "0 0; 63; 7 9223372036854775806; -4611686018427388000",
        ),
        (
            "z = sum(complex(x, 1), by=k); (real(z), imag(z), i64(sum(u64(k) - 1, by=k)[1:]))",
            "18 8 0 37; 2 1 0 3; 0 0 6",
        ),
        (
            "diff(sum(a*x*a, by=k), a), diff(amax(a*x, by=k)[:2], a), diff(mean(a + x, by=k)[3], a)",
            "18 8 0 37; 16 8; 1",
        ),
        ("c = [0.0, 9.0]; for t in 0..n { c = mean(x, by=abs(x - c[1]) < abs(x - c[0])) }; c", "3.75 24"),
        ("s = 0; for j in 0..k { s += j }; sum(x, by=s), sum(x - shift(x, 1, edge=0), by=k)", "26 0 0 37; 9 4 0 19"),
        ("sum(x, by=k, where=k < 2), mean(x[x < 9], by=k[x < 9] // 2), bincount(k[k < 3])", "18 8 0 0; 5 2.5; 2 1"),
        ("var(x[k != 1], by=(k > 0)[k != 1])[0], histogram(x[k > 0], [0, 5, 40])[0]", "49; 2 2"),
        ("histogram(x, 2)", "5 1; 1 16.5 32"),
        ("histogram(m, n - 1, range=(0, 16))", "2 1 1 1; 0 4 8 12 16"),
        ("histogram(x, 1, m[1])[0], histogram(-0.0 * x, 2, (0, 1))[0]", "2; 6 0"),
        ("histogram(x, (2, 4, 4, 16), weights=k)", "0 0 4; 2 4 4 16"),
        ("histogram(k, x[:3], density=true)", "0.25 0.375; 1 2 4"),
        ("histogram(none, 2)", "0 0; 0 0.5 1"),
        ("histogram(where(k == 1, k, null), 1)", "1; 0.5 1.5"),
        ("histogram(where(k, x, nan), 1, (0, 9))[0], diff(histogram(x, 2, weights=a*x)[0], a)", "3; 31 32"),
        ("histogram(big, big[[1, 4, 0]] + [1, 0, -1])[0]", "0 2"),
        ("sum(bincount(i64(1000 * uniform()) + 0*k)), sum(arange(n), by=arange(n) % 2)", "6; 6 4"),
    ];
    for (text, expected) in subject.affordable(4, cases) {
        assert_eq!(run(subject, text).unwrap_or_else(|error| panic!("{text}: {error}")), expected, "{text}");
    }
}

pub fn refusals_of_groups(subject: &Subject) {
    let cases = [
        ("sum(x, by=k, groups=3)", "key 3 is out of range for 3 groups"),
        ("mean(x, by=-r[0])[0]", "key -1 is out of range"),
        ("count(x, by=big, groups=n, where=x == 2)", "key -9223372036854775808 is out of range"),
        ("sum(x, by=big)", "the largest key is 9223372036854775807 or more"),
        ("sum(x, by=k, groups=10^12)", "1000000000000 groups are too many"),
        ("sum(x, by=k, groups=-1)", "the number of groups cannot be -1"),
        ("sum(x, by=k, groups=k[0])", "the number of groups must follow from plain integers"),
        ("sum(x, by=x)", "each key must be an integer, not f64"),
        ("sum(x, groups=2)", "`groups` needs keys"),
        ("median(x, by=k)", "`median` has no option `by`"),
        ("sum(m, by=r)", "write `by=k[:, None], axis=0`"),
        ("sum(m, by=r[:2], axis=0)", "write `by=k[:, None], axis=0`"),
        ("sum(x[x > 1], by=k)", "by keys that the same mask selects"),
        ("bincount(k - 4)", "key -"),
        ("histogram(x, 0)", "from 1 to 268435456 bins, not 0"),
        ("histogram(x, 2.5)", "`bins` must be an integer"),
        ("histogram(x, m)", "edges along one axis"),
        ("histogram(x, -x)", "edges of a histogram must increase"),
        ("histogram(x, range=(2, 1))", "edges of a histogram must increase"),
        ("histogram(x / k)", "its range must be finite"),
        ("histogram(1 + x * 1e-16, 100)", "not too narrow"),
        ("histogram(x, range=1)", "`range` must be a pair"),
        ("histogram(x, 3, (0, 1), x)", "give weights by name"),
        ("sum(big, by=k)", "the result of `sum by groups` does not fit 64 bits"),
        ("amin(k, by=k)", "give it a fill value"),
        ("sum(x[k + 4], by=k)[0]", "index 7 is out of range"),
    ];
    for (text, expected) in subject.affordable(4, cases) {
        let error = run(subject, text).expect_err(text).to_string();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

/// The sum that the manual promises. Exponents come in bands of 32, one of which starts at 2^-16.
fn promised_sum(terms: &[f64], least_normal: f64) -> f64 {
    if terms.iter().any(|term| !term.is_finite()) {
        return terms.iter().filter(|term| !term.is_finite()).sum();
    }
    let band = |term: &f64| ((term.abs().max(least_normal).to_bits() >> 52) as i64 - 1023 + 16).div_euclid(32);
    let top = terms.iter().map(band).max().unwrap_or(0);
    exact_sum(&terms.iter().copied().filter(|term| band(term) > top - 4).collect::<Vec<_>>())
}

/// Keys that are sorted, scattered, or nearly all the same.
fn keys(random: &mut SmallRng, length: usize, groups: usize) -> Vec<i64> {
    let (style, common) = (random.random_range(0..3), random.random_range(0..groups));
    let key = |at: usize| match style {
        0 => at * groups / length,
        1 if random.random_ratio(99, 100) => common,
        _ => random.random_range(0..groups),
    };
    (0..length).map(key).map(|key| key as i64).collect()
}

/// A value for each key. Each group has a scale and a spread of its own, and some cancel or have special values.
fn values(random: &mut SmallRng, keys: &[i64], exponents: i32) -> Vec<f64> {
    let (salt, mut values) = (random.random::<u64>(), Vec::<f64>::new());
    for (at, &key) in keys.iter().enumerate() {
        let mut own = SmallRng::seed_from_u64(salt ^ key as u64);
        let (scale, spread) = (own.random_range(-exponents - 40..=exponents), [0, 3, 40, 200][own.random_range(0..4)]);
        let exponent = scale - random.random_range(0..=spread);
        let usual = random.random_range(-2.0..2.0) * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2);
        values.push(match own.random_range(0..8) {
            0 if random.random_ratio(1, 3) => [0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN]
                [..own.random_range(1..6)]
                .choose(random)
                .copied()
                .unwrap(),
            1 | 2 if at > 0 && keys[at - 1] == key && random.random() => -values[at - 1],
            3 => 2_f64.powi(exponent).copysign(usual),
            _ => usual,
        });
    }
    values
}

fn dealt<T: Copy>(values: &[T], keys: &[i64], groups: usize) -> Vec<Vec<T>> {
    let mut members = vec![Vec::new(); groups];
    keys.iter().zip(values).for_each(|(&key, &value)| members[key as usize].push(value));
    members
}

/// The lengths and the numbers of groups, which between them take every way to the same bits.
const SIZES: [(usize, usize); 6] =
    [(1, 1), (777, 50), (5003, 7), (150_001, 300), (150_001, 20_000), (200_000, 600_000)];

pub fn floats_against_exact_arithmetic(subject: &Subject) {
    let program =
        subject.program("input x, k, n; (sum(x, by=k, groups=n), amin(x, by=k, groups=n), amax(x, by=k, groups=n))");
    let pools = [1, 5].map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    for (seed, (length, groups)) in subject.affordable(4, (0..).zip(SIZES.repeat(2))) {
        let (mut random, is_single) = (SmallRng::seed_from_u64(seed), seed >= SIZES.len() as u64);
        let keys = keys(&mut random, length, groups);
        let doubles = values(&mut random, &keys, if is_single { 126 } else { 1022 });
        let singles: Vec<f32> = doubles.iter().map(|&value| value as f32).collect();
        let doubles = if is_single { singles.iter().map(|&value| value.into()).collect() } else { doubles };
        let members = dealt(&doubles, &keys, groups);
        let extreme = |terms: &Vec<f64>, sign: f64| match terms.iter().any(|term| term.is_nan()) {
            true => f64::NAN,
            false => terms.iter().map(|term| sign * term).max_by(f64::total_cmp).map_or(f64::NAN, |term| sign * term),
        };
        let least_normal = if is_single { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
        let expected: [Vec<f64>; 3] = [
            members.iter().map(|terms| promised_sum(terms, least_normal)).collect(),
            members.iter().map(|terms| extreme(terms, -1.0)).collect(),
            members.iter().map(|terms| extreme(terms, 1.0)).collect(),
        ];
        for pool in &pools {
            let x = if is_single { Arg::from(&singles) } else { Arg::from(&doubles) };
            let outputs = program.run(&Call::new().arg(x).arg(&keys).arg(groups as i64).pool(pool)).unwrap();
            for (output, expected) in outputs.iter().zip(&expected) {
                match is_single {
                    true => {
                        assert_holds(output, &[groups], &Vec::from_iter(expected.iter().map(|&value| value as f32)))
                    }
                    false => assert_holds(output, &[groups], expected),
                }
            }
        }
    }
}

/// A long sum first assumes that its terms are about as large as a sample of them, and must notice each one that is not.
pub fn similar_floats_and_the_others(subject: &Subject) {
    let mut random = SmallRng::seed_from_u64(1);
    // Whether the floats are single, the exponent of the lowest of their four bands, and the number of groups.
    let cases = [(false, -944, 7), (false, 880, 301), (true, -112, 301), (true, -16, 90_000), (false, -80, 90_000)];
    for (is_single, least, groups) in subject.affordable(4, cases) {
        let round = |value: f64| if is_single { f64::from(value as f32) } else { value };
        let [lo, hi] = [least, least + 128].map(|exponent| 2_f64.powi(exponent));
        let keys = keys(&mut random, 40_000, groups - 1);
        let mut value = |key: &i64| {
            let exponent = least + if key % 3 == 0 { random.random_range(0..95) } else { random.random_range(64..95) };
            round(
                [0.0, 1.0, -1.0, 1.0][random.random_range(0..4)] * random.random_range(1.0..2.0) * 2_f64.powi(exponent),
            )
        };
        let mut x = Vec::from_iter(keys.iter().map(&mut value));
        x[0] = hi / 2_f64.powi(33);
        for odd in subject.affordable(4, [lo, lo * 0.75, -hi, f64::INFINITY, f64::NAN, -0.0, hi * -0.75]) {
            x[12_345] = odd;
            // A program that has met such a float assumes no more.
            let cast = if is_single { "f32" } else { "f64" };
            let text = format!("input x, k; f64(sum({cast}(x), by=k, groups={groups}))");
            let sums = dealt(&x, &keys, groups).into_iter().map(|terms| round(promised_sum(&terms, 0.0)));
            assert_holds(&subject.run(&text, (&x, &keys))[0], &[groups], &Vec::from_iter(sums));
        }
    }
    // One thread must carry before the sums of its digits overflow.
    let (pool, term) = (rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap(), 65536_f64.next_down());
    let sums = subject.run("sum(broadcast_to(x, 2^22), by=0, groups=1)", Call::new().arg(term).pool(&pool));
    assert_holds(&sums[0], &[1], &[term * f64::from(1 << 22)]);
}

pub fn integers_against_exact_arithmetic(subject: &Subject) {
    let text = "input x, k; (count(x, by=k), sum(i32(x >> 32), by=k), f64(sum(x, by=k)), coalesce(amin(x, by=k), 0))";
    let (program, pool) = (subject.program(text), rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap());
    for (seed, (length, groups)) in subject.affordable(4, (0..).zip(SIZES)) {
        let mut random = SmallRng::seed_from_u64(seed);
        let (keys, x) =
            (keys(&mut random, length, groups), Vec::from_iter((0..length).map(|_| random.random::<i64>())));
        let members = dealt(&x, &keys, *keys.iter().max().unwrap() as usize + 1);
        let outputs = program.run(&Call::new().arg(&x).arg(&keys).pool(&pool)).unwrap();
        let check = |output: &Array, of_group: &dyn Fn(&Vec<i64>) -> i64| {
            assert_holds(output, &[members.len()], &Vec::from_iter(members.iter().map(of_group)));
        };
        check(&outputs[0], &|terms| terms.len() as i64);
        check(&outputs[1], &|terms| terms.iter().map(|term| term >> 32).sum());
        check(&outputs[3], &|terms| terms.iter().copied().min().unwrap_or(0));
        let totals = members.iter().map(|terms| terms.iter().map(|&term| i128::from(term)).sum::<i128>() as f64);
        assert_holds(&outputs[2], &[members.len()], &totals.collect::<Vec<_>>());
    }
}

/// Elements on the edges and next to them, where a rounding would show, are in the bins that the edges say.
pub fn histograms_follow_their_edges(subject: &Subject) {
    let text = "input lo, hi, n
        edges = histogram(CAST(0), n, (lo, hi))[1]
        x = nextafter(edges, edges + CAST([0, inf, -inf])[:, None])
        (histogram(x, n, (lo, hi))[0], histogram(x, edges)[0])";
    for cast in subject.affordable(4, ["f64", "f32"]) {
        let (program, mut random) = (subject.program(&text.replace("CAST", cast)), SmallRng::seed_from_u64(1));
        for bins in subject.affordable(4, [1, 256, 1000, 7]).flat_map(|bins| [bins; 3]) {
            let (lo, width) = (random.random_range(-9.0..9.0), 10_f64.powf(random.random_range(-1.0..9.0)));
            let mut expected = vec![3_i64; bins];
            expected[bins - 1] += 1;
            for counts in program.run(&Call::new().arg(lo).arg(lo + width).arg(bins as i64)).unwrap() {
                assert_holds(&counts, &[bins], &expected);
            }
        }
    }
}

pub fn a_prepared_call_keeps_its_groups(subject: &Subject) {
    let program = subject.program("bincount(k)");
    let prepared = Prepared::new(&*program, &(&[0, 2, 2]).into(), &[]).unwrap();
    assert_holds(&prepared.run(&(&[2, 1, 1]).into()).unwrap()[0], &[3], &[0_i64, 2, 1]);
    assert!(prepared.run(&(&[0, 1, 1]).into()).unwrap_err().to_string().contains("largest key"));
    for largest in [1, 4, 1] {
        assert_eq!(Program::<_, i64>::map(&*program, &[0, largest, 1]).unwrap().len(), largest as usize + 1);
    }
}
