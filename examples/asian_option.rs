//! Prices an Asian option by Monte Carlo, with its standard error. No path is ever stored.

use pointfuse::math::{exp, log, ndtr};
use pointfuse::{Call, Cpu, Function, Result, prelude::*};

fn main() -> Result<()> {
    let (share, strike, years, rate, volatility, dates, paths) = (100.0, 100.0, 1.0, 0.05, 0.2, 52, 1_000_000);
    let program = Cpu.create_program(&include_str!("asian_option.pf").parse::<Function>()?)?;
    let results = program.run(&Call::from((share, strike, years, rate, volatility, dates)).shape(&[paths]).seed(1))?;
    let [price, variance, geometric] = [0, 1, 2].map(|output| results[output].as_slice::<f64>().map(|one| one[0]));
    let (price, error, geometric) = (price?, (variance? / paths as f64).sqrt(), geometric?);
    println!("price {price:.4}, standard error {error:.4}");

    // The logarithm of the geometric mean is normal, with this mean and deviation.
    let n = f64::from(dates);
    let mean: f64 = log(share) + (rate - volatility * volatility / 2.0) * years * (n + 1.0) / (2.0 * n);
    let deviation: f64 = volatility * (years * (n + 1.0) * (2.0 * n + 1.0) / (6.0 * n * n)).sqrt();
    let d = (mean - log(strike)) / deviation;
    let exact = exp(-rate * years) * (exp(mean + deviation * deviation / 2.0) * ndtr(d + deviation) - strike * ndtr(d));
    println!("on the geometric mean: {geometric:.4}, exactly {exact:.4}");
    assert!((geometric - exact).abs() < 4.0 * error && geometric < price);
    Ok(())
}
