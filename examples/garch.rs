//! The likelihood of a GARCH(1, 1) model of returns, with its exact derivatives by all three parameters.

use pointfuse::prelude::*;
use pointfuse::{Call, Cpu, Function, Result};

const LIKELIHOOD: &str = "
input returns, omega, alpha, beta
variance = mean(returns^2)
scan {
    term = log(2*pi*variance) + returns^2 / variance
    variance = omega + alpha*returns^2 + beta*variance
}
likelihood = -sum(term) / 2
(likelihood, diff(likelihood, omega), diff(likelihood, alpha), diff(likelihood, beta))
";

fn plain_likelihood(returns: &[f64], [omega, alpha, beta]: [f64; 3]) -> f64 {
    let (mut variance, mut total) = (returns.iter().map(|r| r * r).sum::<f64>() / returns.len() as f64, 0.0);
    for r in returns {
        total += (std::f64::consts::TAU * variance).ln() + r * r / variance;
        variance = omega + alpha * r * r + beta * variance;
    }
    -total / 2.0
}

fn main() -> Result<()> {
    let returns: Vec<f64> =
        (0..5000).map(f64::from).map(|day| (day * day).sin() * (1.2 + (day / 90.0).cos())).collect();
    let parameters = [0.05, 0.1, 0.85];
    let call = parameters.into_iter().fold(Call::new().arg(&returns), Call::arg);
    let results = Cpu.create_program(&LIKELIHOOD.parse::<Function>()?)?.run(&call)?;
    let results = results.iter().map(|result| Ok(result.as_slice::<f64>()?[0])).collect::<Result<Vec<f64>>>()?;

    assert!((results[0] / plain_likelihood(&returns, parameters) - 1.0).abs() < 1e-12);
    for (parameter, slope) in results[1..].iter().enumerate() {
        let [lower, higher] = [-1e-6, 1e-6].map(|change| {
            let mut changed = parameters;
            changed[parameter] += change;
            plain_likelihood(&returns, changed)
        });
        assert!((slope / ((higher - lower) / 2e-6) - 1.0).abs() < 1e-6);
    }
    println!("the log-likelihood is {:.2}, and its gradient is {:.2?}", results[0], &results[1..]);
    Ok(())
}
