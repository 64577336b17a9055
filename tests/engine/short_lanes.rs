//! Random formulas of small integers, many of which fit lanes of 8 or 16 bits, against arithmetic in `i128`.

use pointfuse::prelude::*;
use pointfuse::{Call, Prepared, Tier};
use rand::prelude::*;

use crate::programs;

const POINTS: usize = 4200;

/// A formula, and its value at each point.
#[derive(Clone)]
struct Term(String, Vec<i128>);

fn number(text: &str, value: i128) -> Term {
    Term(text.into(), vec![value; POINTS])
}

fn term(rng: &mut SmallRng, leaves: &[Term], depth: u32) -> Term {
    if depth == 0 {
        let literal = *[0, 1, 3, 100, 127, 128, 255, 256, 40_000, -1, -128].choose(rng).unwrap();
        let leaf = leaves.choose(rng).unwrap().clone();
        return if rng.random_ratio(1, 4) { number(&format!("({literal})"), literal) } else { leaf };
    }
    type Form = (&'static str, fn(i128, i128) -> i128);
    const FORMS: &[Form] = &[
        ("(X + Y)", |x, y| x + y),
        ("(X - Y)", |x, y| x - y),
        ("((X & 127) * Y)", |x, y| (x & 127) * y),
        ("(X * 3 + Y >> 2)", |x, y| (x * 3 + y) >> 2),
        ("((X << 3) | Y)", |x, y| x << 3 | y),
        ("xor(X, Y)", |x, y| x ^ y),
        ("(-X)", |x, _| -x),
        ("(X // 7)", |x, _| x.div_euclid(7)),
        ("(X % 10)", |x, _| x.rem_euclid(10)),
        ("((u8(X) * u8(Y) + 127) // 255)", |x, y| (x.clamp(0, 255) * y.clamp(0, 255) + 127) / 255),
        ("abs(X - Y)", |x, y| (x - y).abs()),
        ("min(X, Y)", i128::min),
        ("max(X, Y)", i128::max),
        ("i8(X)", |x, _| x.clamp(-128, 127)),
        ("u8(X < Y)", |x, y| (x < y).into()),
        ("u8(X >= Y or not X)", |x, y| (x >= y || x == 0).into()),
        ("where(X == Y, 7, X)", |x, y| if x == y { 7 } else { x }),
        ("where(X > 9, Y, 0)", |x, y| if x > 9 { y } else { 0 }),
    ];
    let ([x, y], (text, apply)) =
        ([depth - 1, depth / 2].map(|depth| term(rng, leaves, depth)), FORMS.choose(rng).unwrap());
    Term(text.replace('X', &x.0).replace('Y', &y.0), x.1.iter().zip(&y.1).map(|(&x, &y)| apply(x, y)).collect())
}

#[test]
fn small_integers_are_exact() {
    let mut rng = SmallRng::seed_from_u64(8);
    let mut bits =
        || Vec::from_iter((0..POINTS).map(|_| [0, 0x8080, 0x7f7f, !0, rng.random()][rng.random_range(0..16).min(4)]));
    let words: [Vec<u16>; 6] = [(); 6].map(|()| bits());
    let [a, b] = [0, 1].map(|at| Vec::from_iter(words[at].iter().map(|&bits| bits as u8)));
    let (c, u) = (Vec::from_iter(words[2].iter().map(|&bits| bits as i8)), &words[3]);
    let (v, p) = (
        Vec::from_iter(words[4].iter().map(|&bits| bits as i16)),
        Vec::from_iter(words[5].iter().map(|bits| bits % 3 == 0)),
    );
    fn leaf<T: Copy + Into<i128>>(name: &str, values: &[T]) -> Term {
        Term(name.into(), values.iter().map(|&value| value.into()).collect())
    }
    let arrays = [leaf("a", &a), leaf("b", &b), leaf("c", &c), leaf("u8(p)", &p), leaf("u", u), leaf("v", &v)];
    let mut short_kernels = 0;
    for round in 0..300 {
        let t = *[0, 5, 200, 255, 256, 3000, -2].choose(&mut rng).unwrap();
        let leaves = [&arrays[..[2, 2, 4, 6][round % 4]], &[number("t", t.into())]].concat();
        let Term(text, values) = term(&mut rng, &leaves, 1 + round as u32 % 3);
        let (cast, lo, hi) =
            *[("u8", 0, 255), ("i8", -128, 127), ("u16", 0, 65535), ("i16", -32768, 32767)].choose(&mut rng).unwrap();
        let text = format!("input a, b, c, p, u, v, t; r = {text}; ({cast}(r), r > a)");
        let call = Call::new().arg(&a).arg(&b).arg(&c).arg(&p).arg(u).arg(&v).arg(t);
        for program in programs(&text) {
            let outputs = program.run(&call).unwrap_or_else(|error| panic!("{text}: {error}"));
            let size = outputs[0].dtype().size();
            let expected = values.iter().flat_map(|value| value.clamp(&lo, &hi).to_le_bytes().into_iter().take(size));
            assert!(outputs[0].bytes().iter().copied().eq(expected), "{text}, with t = {t}");
            let is_larger = Vec::from_iter(values.iter().zip(&a).map(|(&value, &a)| value > a.into()));
            assert!(outputs[1].as_slice::<bool>().unwrap() == is_larger, "{text}, with t = {t}");
        }
        let best = Tier::best().unwrap().create_program(&text.parse().unwrap()).unwrap();
        let passes = Prepared::new(&best, &call, &[]).unwrap().explain().unwrap();
        short_kernels += usize::from(passes[0].code.as_ref().unwrap().contains("in short lanes"));
    }
    assert!(short_kernels > 100 || Tier::best().unwrap() == Tier::Interpreter, "only {short_kernels} had short lanes");
}
