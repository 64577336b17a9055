//! Lowers random draws.
//!
//! A draw is Philox of the counter (element's low word, its high word, call, innermost index) under
//! a key. The key is the seed, replaced for each outer loop by Philox of that loop's index.

use super::call::Style;
use super::emit;
use crate::ir::{Sym, Ty, Value};
use crate::math::lane::{Int, Real};
use crate::math::random;
use crate::operation::Op;

type Word = Sym<i64>;

/// The two words of a Philox key.
pub(super) type Key = [Word; 2];

fn halves(value: Value) -> [Word; 2] {
    let value = Word::new(emit::convert(value, Ty::I64));
    [value, value >> 32]
}

pub(super) fn seed_key(seed: Value) -> Key {
    halves(seed)
}

/// The key for loops inside one that has `key`, at its step `index`.
pub(super) fn inner_key(key: Key, index: Value) -> Key {
    // No draw has the last number as its call.
    let ([low, high], no_call) = (halves(index), Word::lit(u32::MAX.into()));
    let [first, second, ..] = random::philox([low, high, no_call, Word::lit(0)], key);
    [first, second]
}

/// The draw numbered `call`. `index` is that of the innermost loop, and whether it is known to fit one word.
pub(super) fn draw(style: Style, op: Op, key: Key, element: Value, call: u32, index: Option<(Value, bool)>) -> Value {
    let ([low, high], zero) = (halves(element), Word::lit(0));
    let (step, key) = match index.map(|(index, fits)| (halves(index), fits)) {
        None => (zero, key),
        Some(([step, _], true)) => (step, key),
        // The counter has no room for the high word, so it moves the key by a large odd number.
        Some(([step, beyond], false)) => (step, [key[0], key[1] + beyond.mul_wide(Word::lit(0x85eb_ca6b))]),
    };
    let drawn = move |counter, key| -> Sym<f64> {
        let words = random::philox(counter, key);
        if op == Op::Normal { random::normal(words) } else { random::uniform(words) }
    };
    if !style.outlined {
        return drawn([low, high, Word::lit(call.into()), step], key).value();
    }
    // A routine has four arguments, so each of the first two holds two words.
    let args = [low, step << 32 | Word::lit(call.into()), key[0], key[1]].map(Sym::value);
    let [bits] = style.maths(op.row().name(), op as u16, args, move |[element, call, first, second]: [Word; 4]| {
        [drawn([element, element >> 32, call, call >> 32], [first, second]).to_bits()]
    });
    Sym::<f64>::from_bits(bits).value()
}
