//! Formulas of one input `x` that can be made as large as is wanted, and their values by plain Rust.

use pointfuse::{Complex64, Limits, math};

/// A way for a formula to be large.
pub struct Form {
    pub name: &'static str,
    /// The operations in each repeat, as the limit counts them.
    operations: usize,
    text: fn(usize) -> String,
    value: fn(usize, f64) -> f64,
}

impl Form {
    /// The formula with about so many operations.
    pub fn text(&self, operations: usize) -> String {
        (self.text)(operations / self.operations)
    }

    /// Its last output where every element is `x`, a multiple of 1/4, and there are [`POINTS`] of them.
    pub fn value(&self, operations: usize, x: f64) -> f64 {
        (self.value)(operations / self.operations, x)
    }
}

/// More than one vector, and not a whole number of them.
pub const POINTS: usize = 17;

/// `item` of each number from 1 to `count`, one after another.
pub fn numbered(count: usize, item: impl Fn(usize) -> String) -> String {
    (1..=count).map(item).collect()
}

/// The sum of the numbers from 1 to `count`.
fn triangle(count: usize) -> f64 {
    (count * (count + 1) / 2) as f64
}

fn iterated<T>(count: usize, first: T, step: impl Fn(T) -> T) -> T {
    (0..count).fold(first, |value, _| step(value))
}

pub const FORMS: &[Form] = &[
    Form {
        name: "chain",
        operations: 2,
        text: |n| format!("y = x\n{}", "y = y * 0.5 + x\n".repeat(n)),
        value: |n, x| iterated(n, x, |y| y * 0.5 + x),
    },
    Form {
        name: "wide-sum",
        operations: 2,
        text: |n| numbered(n, |k| format!("x * {k} + ")) + "0",
        value: |n, x| x * triangle(n),
    },
    Form {
        name: "live-values",
        operations: 4,
        text: |n| {
            let first = numbered(n, |k| format!("v{k} = x * {k}; s += v{k}\n"));
            format!("s = 0\n{first}{}0", numbered(n, |k| format!("min(v{k}, s) + ")))
        },
        value: |n, x| x * triangle(n),
    },
    Form {
        name: "outputs",
        operations: 1,
        text: |n| format!("({})", numbered(n, |k| format!("x + {k}, "))),
        value: |n, x| x + n as f64,
    },
    Form {
        name: "loops",
        operations: 4,
        text: |n| "for i in 0..2 { x = x * 0.5 + 1 }\n".repeat(n) + "x",
        value: |n, x| iterated(2 * n, x, |x| x * 0.5 + 1.0),
    },
    Form {
        name: "loop-variables",
        operations: 3,
        text: |n| {
            let (first, step) = (numbered(n, |k| format!("v{k} = {k}\n")), numbered(n, |k| format!("v{k} += x\n")));
            format!("{first}for i in 0..2 {{\n{step}}}\n{}0", numbered(n, |k| format!("v{k} + ")))
        },
        value: |n, x| triangle(n) + 2.0 * x * n as f64,
    },
    Form {
        name: "reductions",
        operations: 3,
        text: |n| numbered(n, |k| format!("sum(x * {k}) + ")) + "0",
        value: |n, x| x * POINTS as f64 * triangle(n),
    },
    Form {
        name: "passes",
        operations: 2,
        text: |n| format!("y = 0\n{}", "y = amax(x + y)\n".repeat(n)),
        value: |n, x| x * n as f64,
    },
    Form {
        name: "nested-diff",
        operations: 32,
        text: |n| format!("y = {}0\ndiff(diff(y, x), x)", numbered(n, |k| format!("x * {k} * x * x + "))),
        value: |n, x| 6.0 * x * triangle(n),
    },
    Form {
        name: "functions",
        operations: 2,
        text: |n| numbered(n, |k| format!("fn f{k}(t) = t + {k}\nx = f{k}(x)\n")),
        value: |n, x| x + triangle(n),
    },
    Form {
        name: "long-names",
        operations: 1,
        text: |n| {
            let name = |k: usize| format!("`the value at step {k}`");
            format!("{} = x\n{}", name(0), numbered(n, |k| format!("{} = {} + 1\n", name(k), name(k - 1))))
        },
        value: |n, x| x + n as f64,
    },
    Form { name: "sin", operations: 1, text: |n| "x = sin(x)\n".repeat(n), value: |n, x| iterated(n, x, math::sin) },
    Form {
        name: "gamma",
        operations: 1,
        text: |n| "x = gamma(x)\n".repeat(n),
        value: |n, x| iterated(n, x, math::gamma),
    },
    Form {
        name: "complex",
        operations: 2,
        text: |n| format!("w = complex(x, 1); z = w\n{}real(z)", "z = asinh(z) ** w\n".repeat(n)),
        value: |n, x| {
            let w = Complex64::new(x, 1.0);
            iterated(n, w, |z| math::pow(math::asinh(z), w)).re
        },
    },
    Form {
        name: "integers",
        operations: 2,
        text: |n| {
            format!("k = u64(4 * x); m = k << 50; j = k\n{}f64(j)", "j = j * 6364136223846793005 % m\n".repeat(n))
        },
        value: |n, x| {
            let k = (4.0 * x) as u64;
            iterated(n, k, |j| j.wrapping_mul(6364136223846793005) % (k << 50)) as f64
        },
    },
    Form {
        name: "draws",
        operations: 2,
        text: |n| format!("y = x + 100\n{}", "y = max(y, normal())\n".repeat(n)),
        value: |_, x| x + 100.0,
    },
    Form {
        name: "views",
        operations: 4,
        text: |n| format!("y = x\n{}", "y = y[::-1] + x\n".repeat(n)),
        value: |n, x| x * (n + 1) as f64,
    },
    Form {
        name: "shifts",
        operations: 4,
        text: |n| format!("y = x\n{}", "y = shift(y, -1, edge=\"edge\") + x\n".repeat(n)),
        value: |n, x| x * (n + 1) as f64,
    },
    Form {
        name: "look-ups",
        operations: 4,
        text: |n| format!("k = i64(4 * x); y = x\n{}", "y = y[k] + x\n".repeat(n)),
        value: |n, x| x * (n + 1) as f64,
    },
    Form {
        name: "list",
        operations: 2,
        text: |n| format!("[{}][i64(4 * x)]", numbered(n, |k| format!("{k}.5, "))),
        value: |_, x| 4.0 * x + 1.5,
    },
    Form {
        name: "scans",
        operations: 6,
        text: |n| "t = 1; scan { t += x }; x = t\n".repeat(n),
        value: |n, x| x + n as f64,
    },
    Form {
        name: "scan-variables",
        operations: 4,
        text: |n| {
            let (first, step) = (numbered(n, |k| format!("v{k} = {k}\n")), numbered(n, |k| format!("v{k} += x\n")));
            format!("{first}scan {{\n{step}}}\n{}0", numbered(n, |k| format!("v{k} + ")))
        },
        value: |n, x| triangle(n) + x * n as f64,
    },
    Form {
        name: "groups",
        operations: 40,
        text: |n| format!("k = x < 0\n{}0", numbered(n, |k| format!("sum(x * {k}, by=k, groups=2) + "))),
        value: |n, x| x * POINTS as f64 * triangle(n),
    },
    Form {
        name: "medians",
        operations: 24,
        text: |n| numbered(n, |k| format!("median(x * {k}) + ")) + "0",
        value: |n, x| x * triangle(n),
    },
    Form {
        name: "missing",
        operations: 4,
        text: |n| format!("y = x\n{}", "y = coalesce(where(y < 0, null, y), 0) + x\n".repeat(n)),
        value: |n, x| x * (n + 1) as f64,
    },
];

/// A formula past the default limits: its name, the limit that refuses it, and its text.
pub type Excess = (&'static str, &'static str, fn() -> String);

pub const PAST: &[Excess] = &[
    ("past-text", "text_bytes", || " ".repeat(Limits::default().text_bytes + 1)),
    ("past-operations", "operations", || "x = x * 0.5 + 1\n".repeat(4_000_000)),
    ("past-names", "operations", || numbered(2_200_000, |k| format!("v{k} = x + {k}\n"))),
    ("past-brackets", "nesting", || "(".repeat(10_000_000)),
    ("past-loops", "nesting", || "for i in 0..1 {".repeat(100_000)),
    ("past-inputs", "inputs", || numbered(100_000, |k| format!("x{k} + ")) + "0"),
    ("past-calls", "operations", || {
        format!("fn f0(t) = t * t + 1\n{}f99(x)", numbered(99, |k| format!("fn f{k}(t) = f{0}(f{0}(t))\n", k - 1)))
    }),
    ("past-diff", "operations", || format!("y = exp(sin(x) * x)\n{}", "y = diff(y, x)\n".repeat(10_000))),
    ("past-steps", "operations", || "for i in 0..10^6 { x = x + shift(x, 1) }; x".into()),
    ("past-instructions", "instructions", || {
        format!("z = c128(x)\n{}", "z = z ** 0xffffffffffffffffffff\n".repeat(200_000))
    }),
];
