//! What is refused, where the error points, and what it says to write.

use pointfuse_dyn::{FormulaErrorKind, Function};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::{parse, plan, signature};

/// Checks that the error is at the text between `«` and `»`, and mentions `words`.
#[track_caller]
fn refused(marked: &str, arguments: &str, words: &str) {
    let text = marked.replace(['«', '»'], "");
    let error = plan(&text, arguments).err().unwrap_or_else(|| panic!("{text} is accepted"));
    let place = marked.find('«').map(|start| start..marked.find('»').unwrap() - '«'.len_utf8());
    assert_eq!((error.kind(), error.span()), (FormulaErrorKind::Invalid, place), "{text}: {error}");
    assert!(error.to_string().contains(words), "{text}: {error}");
}

#[test]
fn what_numpy_c_and_calculators_read_differently_is_refused() {
    for (marked, words) in [
        ("«2x»", "`2*x`"),
        ("2 «x»", "to multiply"),
        ("2«(»x + 1)", "to multiply"),
        ("x <= 0 «|» isnan(x)", "brackets"),
        ("a «&» b == c", "`(a < b) & c`"),
        ("a < b < c «&» d", "brackets"),
        ("«!a ==» b", "`!(a == b)`"),
        ("«!a +» b", "`(!a) + b`"),
        ("x «^» 0xFF", "xor(a, b)"),
        ("x «^» -(0b11)", "xor(a, b)"),
        ("a = 6; b = 3; a «^» b", "xor(a, b)"),
        ("«010»", "octal"),
        ("price*20«%» - off", "percentage"),
        ("price*20«%»-off", "percentage"),
        ("price * 7.5 «%» + fee", "percentage"),
        ("price*rate«%» − off", "percentage"),
        ("20«%» (a + b)", "percentage"),
        ("tax = price*20«%»\nprice", "percentage"),
        ("a.^b«.^»c", "brackets"),
        ("a.^-b«^»c", "brackets"),
        ("d1 = x; «2d1»", "`2e1` or `2*d1`"),
        ("«min»(x)", "amin"),
        ("«np.max»(a, b)", "maximum"),
        ("«log»(x, 2)", "log(x) / log(base)"),
        ("«diff»(x)", "x[1:] - x[:-1]"),
        ("«remainder»(a, b)", "x % y"),
        ("«np.diff»(x, y)", "neighbours"),
        ("«sum»(x, 0)", "axis=0"),
        ("y = a\n«-» b", "brackets"),
        ("fn f(a) = a\n  «+» 1\nf(x)", "brackets"),
        ("«a + 1»\nb", "not used"),
        ("for i in 0..3 { «x + 1» }; x", "not used"),
    ] {
        refused(marked, "", words);
    }
}

#[test]
fn a_mistake_is_pointed_at() {
    for (marked, words) in [
        ("", "expected a result"),
        ("1 +«»", "the formula ends"),
        ("«sin»(x", "never closed"),
        ("x«)»", "found `)`"),
        ("θ «–» 2", "write `-`"),
        ("x«⁻»", "`^`"),
        ("sin²«(»x)", "expected an operator"),
        ("c ? a«»", "`:`"),
        ("f(c ? a«,» b)", "`:`"),
        ("x.astype(«str»)", "a type"),
        ("x.astype(«closure»)", "a type"),
        ("«lambertw»(x, -1, k=0)", "`k` is given twice"),
        ("«lambertw»(x, branch=0)", "it takes `k`"),
        ("«sum»(x, axis=0, axis=1)", "`axis` is given twice"),
        ("«arange»(1, 5, 0)", "cannot be 0"),
        ("«round»(x, n)", "integer literal"),
        ("x«[»0", "never closed"),
        ("x[0«)»", "`]`"),
        ("x«[..., ...]»", "only one"),
        ("x[1:2:3«:»4]", "`]`"),
        ("shift(x, 1, edge=«'warp'»)", "did you mean `wrap`"),
        ("«shift»(x, by=1)", "no option `by`"),
        ("«take»(x)", "`indices`"),
        ("a < b «in» c", "brackets"),
        ("a «if» c else b", "where("),
        ("z.«length»", "backticks"),
        ("«`open»", "backtick"),
        ("«0xFG»", "base-16"),
        ("«sqtr»(x)", "did you mean `sqrt`"),
        ("fn helper(x) = x; «Helpr»(x)", "did you mean `helper`"),
        ("fn unused(x) = «nope»(x); 1", "no function `nope`"),
        ("input price; «prise»", "did you mean `price`"),
        ("input x, «x»; x", "twice"),
        ("y = 1; «input» x; x", "first statement"),
        ("«nan» = 1", "constant"),
        ("f(x) «=» x", "fn name(x)"),
        ("where(x «=» 1, 2, 3)", "=="),
        ("a, b «=» 1", "2 names"),
        ("«sin»((a, b))", "tuple"),
        ("«atan2»(x)", "takes 2 arguments, not 1"),
        ("«sin»(x, axis=0)", "no option"),
        ("«sum»(x, axis=k)", "axis"),
        ("fn f(x) = g(x); fn g(x) = «f»(x); f(1)", "recursive"),
        ("fn f(x) = x; fn «f»(x) = x; 1", "twice"),
        ("for i in 0..3 «{» x = 1", "never closed"),
        ("for i in «range»(3): x", "0..n"),
        ("for i in 0..3 { «i» = 1 }; i", "index"),
        ("for i in 0..3 { for «i» in 0..2 { } }; i", "index"),
        ("for i in 0..n { y = i }; «y»", "before the loop"),
        ("x = 0; for i in 0..3 while { «x» = 1; x } { }; x", "condition"),
        ("«diff»(x*x, 2*x)", "must be a name"),
        ("y = x; for i in 0..3 { y = y + diff(y, x) «}»; y", "its own derivative"),
    ] {
        refused(marked, "", words);
    }
}

#[test]
fn operands_of_the_wrong_type_are_pointed_at() {
    for (marked, arguments, words) in [
        ("a «^» b", "i32 3", "two integer variables"),
        ("(a > 0) «^» (a < 5)", "f64", "two booleans"),
        ("1 + (a «&» 1)", "f32", "not f32"),
        ("a «|» b", "u64 i8", "u64("),
        ("a «%» 2**64", "u64", "64 bits"),
        ("z «<» 1", "c64", "`abs`"),
        ("«erfc»(x * 1i)", "f64", "not c128"),
        ("«f64»(z)", "c128", "`real`"),
        ("«amax»(z)", "c128", "real numbers"),
        ("«polygamma»(n, x)", "1 f64", "literal"),
        ("for «i» in 0..n { }; i", "2.5", "i64("),
        ("for i in 0..3 { x = sum(x + «uniform»()) }; x", "f64", "cannot draw"),
        ("u = uniform() + x; «diff»(sum(u * u), u)", "f64", "only by a scalar"),
    ] {
        refused(marked, arguments, words);
    }
    refused("x + y", "f64", "2 inputs");
}

#[test]
fn any_text_gets_a_plan_or_an_error_inside_it() {
    let words: Vec<&str> = "x y z i f 1 2 0.5 2i 0x7 + - * / ^ ** // % < == & | << ~ ! not and ( ( ) ) , ; ; \n = = += \
        { } .. for|i|in|0..2|{ while fn|f(x)= fn|f(x){ f( sin( sum( max( where( diff( ,x) u8( uniform() axis=0 np. ` é input \
        ? : [ [ ] ] ... None .T .shape shift( in .real .round( ² · .^"
        .split(' ')
        .collect();
    let (mut rng, mut accepted) = (SmallRng::seed_from_u64(1), 0);
    // Each text grows by a word that keeps it a formula or the start of one, so that it gets deep.
    for _ in 0..3000 {
        let mut text = String::new();
        for _ in 0..rng.random_range(10..120) {
            let word = words.choose(&mut rng).unwrap();
            let longer = format!("{text} {}", if word.len() > 1 { word.replace('|', " ") } else { word.to_string() });
            match longer.parse::<Function>() {
                Ok(function) => {
                    assert_eq!(parse(&function.to_string()), function, "{longer}");
                    let types =
                        function.inputs().iter().map(|_| *["u8 ", "f32 ", "c64 ", "3 "].choose(&mut rng).unwrap());
                    if let Ok(plan) = function.specialize(&signature(&function, &types.collect::<String>())) {
                        plan.stages.iter().for_each(|stage| stage.kernel.verify().unwrap());
                        accepted += 1;
                    }
                    text = longer;
                }
                Err(error) => {
                    assert!(error.span().is_none_or(|span| longer.get(span).is_some()), "{longer}");
                    if error.message().contains("formula ends") || error.message().contains("never closed") {
                        text = longer;
                    }
                }
            }
        }
    }
    assert!(accepted > 1000, "only {accepted} texts were formulas");
}

#[test]
fn habits_from_elsewhere_get_their_own_hints() {
    for (text, hint) in [
        ("if x > 0 { 1 }", "where("),
        ("while x < 3 { x += 1 }", "for i in"),
        ("def f(x): return x", "fn name"),
        ("let y = 2; y", "no declaration"),
        ("return x", "last statement"),
        ("sin x", "`sin(...)`"),
        ("x <> 1", "!="),
        ("x => 1", ">="),
        ("x ^= 2", "**="),
        ("5% * x", "percentage"),
        ("=A1 + 2", "spreadsheet"),
        ("2 * |x|", "abs(x)"),
        ("// area\nx", "`#`"),
        ("np.random.normal()", "normal()"),
        ("1.5f * x", "write `1.5`"),
        ("uniform(2, 5)", "(high - low)"),
        ("1,5 * x", "`1.5`"),
        ("x * 1,000", "`1_000`"),
    ] {
        let error = text.parse::<pointfuse_dyn::Function>().unwrap_err();
        assert!(error.hint().is_some_and(|given| given.contains(hint)), "{text}: {error}");
    }
    for text in ["x1,2", "1, 5", "(1,5)", "a, b = 1,5"] {
        assert_eq!(crate::parse(text).outputs().len(), 2);
    }
}
