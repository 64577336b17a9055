//! The drawdown of a series of prices: how far it is below its highest so far, and for how long it has been.

use pointfuse::prelude::*;
use pointfuse::{Call, Cpu, Function, Result};

const DRAWDOWN: &str = "
peak = price[0]; days = 0
scan {
    peak = max(peak, price)
    days = where(price == peak, 0, days + 1)
}
(amax(1 - price/peak), amax(days))
";

fn main() -> Result<()> {
    let prices: Vec<f64> =
        (0..10_000).map(f64::from).map(|day| 100.0 + 0.01 * day + 9.0 * (day / 70.0).sin()).collect();
    let results = Cpu.create_program(&DRAWDOWN.parse::<Function>()?)?.run(&Call::new().arg(&prices))?;
    let (deepest, longest) = (results[0].as_slice::<f64>()?[0], results[1].as_slice::<i64>()?[0]);

    let (mut peak_day, mut expected) = (0, (0.0, 0));
    for (day, &price) in prices.iter().enumerate() {
        peak_day = if price >= prices[peak_day] { day } else { peak_day };
        expected = (f64::max(expected.0, 1.0 - price / prices[peak_day]), expected.1.max((day - peak_day) as i64));
    }
    assert_eq!((deepest, longest), expected);
    println!("the deepest drawdown is {:.1}%, and the longest lasts {longest} days", 100.0 * deepest);
    Ok(())
}
