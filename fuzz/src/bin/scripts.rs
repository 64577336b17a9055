//! Formulas that see beyond one point give the values of a plain oracle on every CPU tier, and read nothing outside
//! their arrays, which lie against guard pages. The input is the dice that write the formula.

#![no_main]

#[path = "../../../tests/conformance/moves/script.rs"]
mod script;
#[path = "../../../tests/conformance/moves/statistics.rs"]
mod statistics;
#[path = "../../../tests/conformance/moves/table.rs"]
mod table;

use std::cell::RefCell;

use pointfuse::{Function, Tier, prelude::*};
use pointfuse_fuzz::guarded::guarded;

const MOST_ELEMENTS: usize = 3000;
/// Enough for an array of that many elements with gaps along every axis.
const PAGE: usize = 4 << 20;
const MOST_ARRAYS: usize = 64;

thread_local! {
    static PAGES: RefCell<Vec<&'static mut [u8]>> = RefCell::new((0..MOST_ARRAYS).map(|_| guarded(PAGE, true)).collect());
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut bytes = data.iter().copied();
    let mut dice = |sides: usize| {
        let digits = (sides.max(2) - 1).ilog(256) as usize + 1;
        bytes.by_ref().take(digits).fold(0, |number, byte| number << 8 | usize::from(byte)) % sides
    };
    let mut script = script::Script::new(&mut dice, MOST_ELEMENTS);
    let function: Function = script.text.parse().unwrap_or_else(|error| panic!("{}\n{error}", script.text));
    for tier in Tier::supported() {
        let at_end = pointfuse_fuzz::choice(data, tier as usize, 2) == 0;
        PAGES.with_borrow_mut(|pages| {
            let mut pages = pages.iter_mut();
            script.check(&tier.create_program(&function).unwrap(), |bytes| {
                let page = pages.next().expect("there is a page for each input");
                if at_end { &mut page[PAGE - bytes..] } else { &mut page[..bytes] }
            });
        });
    }
});
