//! Prices bonds from a curve of zero rates, with the exact change in each price for a rise of all the rates.

use pointfuse::prelude::*;
use pointfuse::{Call, Cpu, Function, Result};

const BONDS: &str = "
input tenors, rates, years, coupon, rise
fn discount(t) = exp(-(interp(t, tenors, rates) + rise) * t)
price = discount(years)
for year in 1..years + 1 { price += coupon * discount(year) }
(price, diff(price, rise))
";

const TENORS: [f64; 6] = [0.5, 1.0, 2.0, 5.0, 10.0, 30.0];
const RATES: [f64; 6] = [0.043, 0.041, 0.038, 0.037, 0.040, 0.044];

/// The same price, one payment at a time.
fn plain_price(years: i32, coupon: f64, rise: f64) -> f64 {
    let discount = |t: f64| {
        let knot = TENORS.iter().rposition(|&tenor| tenor < t).expect("every payment is after the first tenor");
        let share = (t - TENORS[knot]) / (TENORS[knot + 1] - TENORS[knot]);
        (-(RATES[knot] + share * (RATES[knot + 1] - RATES[knot]) + rise) * t).exp()
    };
    discount(years.into()) + coupon * (1..=years).map(|year| discount(year.into())).sum::<f64>()
}

fn main() -> Result<()> {
    let years: Vec<i32> = (0..10_000).map(|bond| 1 + bond % 30).collect();
    let coupons: Vec<f64> = (0..10_000).map(|bond| 0.01 * f64::from(bond % 7)).collect();
    let bonds = Cpu.create_program(&BONDS.parse::<Function>()?)?;
    let curve = Call::new().arg(&TENORS).arg(&RATES);
    let results = bonds.run(&curve.arg(&years).arg(&coupons).arg(0.0))?;
    let (prices, slopes) = (results[0].as_slice::<f64>()?, results[1].as_slice::<f64>()?);

    for (bond, (&years, &coupon)) in years.iter().zip(&coupons).enumerate() {
        let [lower, price, higher] = [-1e-6, 0.0, 1e-6].map(|rise| plain_price(years, coupon, rise));
        assert!((prices[bond] - price).abs() < 1e-12 && (slopes[bond] - (higher - lower) / 2e-6).abs() < 1e-6);
    }
    println!("a 30-year bond at 1% costs {:.4}, and has a duration of {:.2}", prices[29], -slopes[29] / prices[29]);
    Ok(())
}
