//! `diff` of random formulas to second order, at zeros, ties, clamps and tails, against Taylor series.

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::{parse, plan, value, value_of};

/// A value and its first two derivatives, as the variable moves away from a point in one direction.
type Jet = [f64; 3];

/// A function of one number: its text, and its value and derivatives at `u`.
type Unary = (&'static str, fn(f64) -> Jet);

const UNARY: [Unary; 12] = [
    ("sqrt(U)", |u| [u.sqrt(), 0.5 / u.sqrt(), -0.25 / (u * u.sqrt())]),
    ("cbrt(U)", |u| [u.cbrt(), u.cbrt().powi(-2) / 3.0, u.cbrt().powi(-5) * (-2.0 / 9.0)]),
    ("(U)**1.5", |u| [u.powf(1.5), 1.5 * u.sqrt(), 0.75 / u.sqrt()]),
    ("(U)**2", |u| [u * u, 2.0 * u, 2.0]),
    ("(U)**3", |u| [u * u * u, 3.0 * u * u, 6.0 * u]),
    ("acos(U)", |u| [u.acos(), -(1.0 - u * u).powf(-0.5), -u * (1.0 - u * u).powf(-1.5)]),
    ("(-U)", |u| [-u, -1.0, 0.0]),
    ("sin(U)", |u| [u.sin(), u.cos(), -u.sin()]),
    ("exp(-(U)**2)", |u| [1.0, -2.0 * u, 4.0 * u * u - 2.0].map(|factor| factor * (-u * u).exp())),
    ("tanh(U)", |u| [u.tanh(), u.cosh().powi(-2), -2.0 * u.tanh() * u.cosh().powi(-2)]),
    ("(1 / (1 + exp(-U)))", |u| {
        let (p, q) = (1.0 / (1.0 + (-u).exp()), 1.0 / (1.0 + u.exp()));
        [p, p * q, p * q * (q - p)]
    }),
    ("steps(U)", |u| [u.powi(4), 4.0 * u.powi(3), 12.0 * u * u]),
];

const STEPS: &str = "fn steps(u) { p = 1; for i in 0..4 { p *= u }; p }";

enum Formula {
    Variable,
    /// An input that is 0, which the compiler cannot know.
    Zero,
    Literal(f64),
    Unary(&'static Unary, Box<Formula>),
    Abs(Box<Formula>),
    Binary(&'static str, Box<[Formula; 2]>),
}

/// What an evaluation met on its way.
#[derive(Default)]
struct Met {
    ties: usize,
    /// A tie of operands whose slopes do not show which of them wins beside it.
    level_tie: bool,
    /// A value that is not finite.
    infinity: bool,
}

impl Formula {
    fn random(rng: &mut SmallRng, depth: u32) -> Formula {
        match rng.random_range(if depth == 0 { 0..6 } else { 4..20 }) {
            0 => Formula::Zero,
            1 | 2 => Formula::Literal(*[0.0, 1.0, -1.0, 0.5].choose(rng).unwrap()),
            3..=5 => Formula::Variable,
            6 => Formula::Abs(Formula::random(rng, depth - 1).into()),
            7..=12 => Formula::Unary(UNARY.choose(rng).unwrap(), Formula::random(rng, depth - 1).into()),
            _ => {
                let operands = [depth - 1, rng.random_range(0..depth)].map(|depth| Formula::random(rng, depth));
                Formula::Binary(["+", "*", "*", "/", "min", "max"].choose(rng).unwrap(), operands.into())
            }
        }
    }

    fn text(&self) -> String {
        match self {
            Formula::Variable => "x".into(),
            Formula::Zero => "zero".into(),
            Formula::Literal(value) => format!("({value:?})"),
            Formula::Unary((text, _), u) => text.replace('U', &format!("({})", u.text())),
            Formula::Abs(u) => format!("abs({})", u.text()),
            Formula::Binary(name @ ("min" | "max"), uv) => format!("{name}({}, {})", uv[0].text(), uv[1].text()),
            Formula::Binary(symbol, uv) => format!("({} {symbol} {})", uv[0].text(), uv[1].text()),
        }
    }

    fn uses_variable(&self) -> bool {
        self.text().replace("exp", "").replace("max", "").contains('x')
    }

    /// Whether it may be flat only because two moving terms cancel, as in `x / x`.
    fn may_cancel(&self) -> bool {
        match self {
            Formula::Unary(_, u) | Formula::Abs(u) => u.may_cancel(),
            Formula::Binary(_, uv) => uv.iter().any(Formula::may_cancel) || uv.iter().all(Formula::uses_variable),
            _ => false,
        }
    }

    /// The jet as the variable leaves `x` at the speed `side`, which is 1 or -1.
    fn jet(&self, x: f64, side: f64, met: &mut Met) -> Jet {
        let chain = |[f, f1, f2]: Jet, [_, u1, u2]: Jet| [f, f1 * u1, f2 * u1 * u1 + f1 * u2];
        let product = |[u, u1, u2]: Jet, [v, v1, v2]: Jet| [u * v, u1 * v + u * v1, u2 * v + 2.0 * u1 * v1 + u * v2];
        let is_less = |u: Jet, v: Jet, met: &mut Met| {
            met.ties += usize::from(u[0] == v[0] && self.uses_variable());
            met.level_tie |= u[0] == v[0] && u != v && (u[1] == v[1] || (u[1] - v[1]).is_nan());
            u < v
        };
        let jet = match self {
            Formula::Variable => [x, side, 0.0],
            Formula::Zero => [0.0; 3],
            Formula::Literal(value) => [*value, 0.0, 0.0],
            Formula::Unary((_, function), u) => {
                let u = u.jet(x, side, met);
                chain(function(u[0]), u)
            }
            Formula::Abs(u) => {
                let u = u.jet(x, side, met);
                if is_less(u, [0.0; 3], met) { u.map(|term| -term) } else { u }
            }
            Formula::Binary(symbol, uv) => {
                let [u, v] = [0, 1].map(|at| uv[at].jet(x, side, met));
                match *symbol {
                    "+" => [0, 1, 2].map(|order| u[order] + v[order]),
                    "*" => product(u, v),
                    "/" => product(u, chain([1.0 / v[0], -v[0].powi(-2), 2.0 * v[0].powi(-3)], v)),
                    _ if u[0].is_nan() || v[0].is_nan() => [f64::NAN; 3],
                    _ if is_less(u, v, met) == (*symbol == "min") => u,
                    _ => v,
                }
            }
        };
        met.infinity |= !jet[0].is_finite();
        if self.uses_variable() { jet } else { [jet[0], 0.0, 0.0] }
    }
}

fn is_near(a: f64, b: f64, tolerance: f64) -> bool {
    (a - b).abs() <= tolerance * (1.0 + b.abs())
}

/// The kinds of point that a derivative was checked at.
#[derive(Clone, Copy)]
enum Point {
    Regular,
    Corner,
    /// The chain rule gives `0 * inf`, but the function is constant nearby.
    Flat,
    /// The chain rule gives `0 * inf`, and the function is not constant nearby.
    Singular,
}

/// Checks a derivative of `formula` at `x`, unless the point is of no kind that fixes it.
fn check(formula: &Formula, x: f64, order: usize, actual: f64) -> Result<Option<Point>, String> {
    let mut met = Met::default();
    let derivative = |jet: Jet, side: f64| jet[order] * side.powi(order as i32);
    let [above, below] = [1.0, -1.0].map(|side| derivative(formula.jet(x, side, &mut met), side));
    // The two evaluations count each tie twice. Ties in a row are each shared, which is not the mean of the sides.
    if met.infinity || met.level_tie || met.ties > 2 {
        return Ok(None);
    }
    let verdict = |holds: bool, point, wanted: String| if holds { Ok(Some(point)) } else { Err(wanted) };
    if above.is_finite() && below.is_finite() {
        let (mean, point) = ((above + below) / 2.0, if met.ties > 0 { Point::Corner } else { Point::Regular });
        // A corner may hide a cusp from one side, and the rounding of terms that cancel may hide one altogether.
        let has_cusps = ["sqrt", "cbrt", "**1.5", "acos"].iter().any(|name| formula.text().contains(name));
        let is_excused = !actual.is_finite() && has_cusps && (met.ties > 0 || formula.may_cancel());
        return verdict(is_near(actual, mean, 1e-7) || is_excused, point, mean.to_string());
    }
    if met.ties > 0 {
        return Ok(None);
    }
    let beside = |step: f64| formula.jet(x + step, 1.0, &mut Met::default());
    if [0.2, -0.2, 1e-2, -1e-2, 1e-5, -1e-5].iter().all(|&step| beside(step)[0] == beside(0.0)[0]) {
        let is_excused = !actual.is_finite() && formula.may_cancel();
        return verdict(is_near(actual, 0.0, 1e-6) || is_excused, Point::Flat, "0".into());
    }
    // A finite answer must be the limit from each side where the function has values.
    let step = if x == 0.0 { 1e-30 } else { 1e-12 };
    let mut limits = [step, -step].map(|step| beside(step)[order]).into_iter().filter(|limit| limit.is_finite());
    let holds = !actual.is_finite() || limits.all(|limit| is_near(actual, limit, 0.02));
    verdict(holds, Point::Singular, format!("the limit {} or NaN", beside(step)[order]))
}

#[test]
fn random_formulas_agree_with_their_taylor_series() {
    let (mut rng, mut counts, mut faults) = (SmallRng::seed_from_u64(1), [0; 4], Vec::new());
    for _ in 0..3000 {
        let depth = rng.random_range(1..5);
        let formula = Formula::random(&mut rng, depth);
        let first = format!("diff({}, x)", formula.text());
        for (order, text) in [(1, first.clone()), (2, format!("diff({first}, x)"))] {
            let function = parse(&format!("input x, zero; {STEPS}; {text}"));
            for x in [0.0, 1.0, -1.0, 0.5, -1.75, 800.0, -800.0] {
                let actual = value_of(&function, &[x, 0.0]);
                match check(&formula, x, order, actual) {
                    Ok(point) => point.into_iter().for_each(|point| counts[point as usize] += 1),
                    Err(wanted) => faults.push(format!("{text} at {x} is {actual}, not {wanted}")),
                }
            }
        }
    }
    faults.sort_by_key(String::len);
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults[..faults.len().min(40)].join("\n"));
    assert!(counts.iter().all(|&count| count > 200), "{counts:?}");
}

#[test]
fn a_variable_that_is_newer_than_the_value_is_refused() {
    for text in [
        "L = a*a; a = a + 0; diff(L, a)",
        "a = 1; L = a*a; a = 2; diff(2*L, a)",
        "L = x*x; u = x + 1; diff(L, u)",
        "fn slope(value, t) = diff(value, t); slope(x*x, x)",
        "L = a*a; for i in 0..9 { a -= diff(L, a) }; a",
        "L = a*a; for i in 0..9 { a += 1 }; diff(L, a)",
        "for i in 0..9 { L = a*a; a += 1; a -= diff(L, a) }; a",
    ] {
        assert!(plan(text, "f64").unwrap_err().message().contains("newer than the value"), "{text}");
    }
    for text in [
        "a = 1; f = a*x; b = 2; diff(f, b)",
        "u = 2*x; diff(3, u) + diff(sin(x), u) + diff(floor(u), u)",
        "old = x; x = x + 1; diff(diff(x*old, x), x)",
        "fn f(p, v) = v; fn slope(p, v) = diff(f(p, v), p); v = sin(x); slope(cos(x), v)",
    ] {
        assert_eq!(value_of(&parse(text), &[3.0]), 0.0, "{text}");
    }
}

#[test]
fn ordinary_derivatives_stay_cheap() {
    let size = |text: &str| {
        let plan = plan(text, &"f64 ".repeat(parse(text).inputs().len())).unwrap();
        plan.stages[0].kernel.insts().len()
    };
    // Where no slope can be infinite, or nothing can be flat, there is no guard.
    for (derivative, by_hand) in [
        ("diff(a*x*x + sin(b*x), x)", "a*x + a*x + cos(b*x)*b"),
        ("diff(sqrt(x*x + a), x)", "(x + x) / (2 * sqrt(x*x + a))"),
        ("diff(exp(x) / a + log(x), x)", "exp(x) / a + 1/x"),
        (
            "t = 1; for i in 0..8 { t = (t + a/t) / 2 }; diff(t, a)",
            "t, d = 1, 0; for i in 0..8 { t, d = (t + a/t) / 2, (d + (1/t - a/t * (d/t))) / 2 }; d",
        ),
    ] {
        // The one more is the constant 1 that the slope of the variable leaves behind.
        assert!(size(derivative) <= size(by_hand) + 1, "{derivative}: {} and {}", size(derivative), size(by_hand));
    }
}

#[test]
fn a_long_product_of_exponentials_needs_no_deep_stack() {
    let text = format!("y = 1; {}diff(log(y), x)", "y *= exp(x);".repeat(20_000));
    assert_eq!(value_of(&parse(&text), &[0.0]), 20_000.0);
}

#[test]
fn a_derivative_that_is_not_known_is_refused() {
    let error = "diff(jv(2 * v, x), v)".parse::<pointfuse_dyn::Function>().unwrap_err();
    assert_eq!(error.message(), "`diff` cannot differentiate `jv` by its first argument");
    assert_eq!(value("s = 0; for n in 0..3 { s += iv(n, x) }; diff(s, x)", &[0.0]), 0.5);
}
