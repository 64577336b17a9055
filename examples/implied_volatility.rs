//! Solves a million option quotes for their volatility, each in as many steps as it needs.

use pointfuse::{Call, Cpu, Function, Result, prelude::*};

const QUOTES: &str = "
    K = 80 + 40*uniform(); T = 0.5 + 2*uniform(); v = 0.15 + 0.45*uniform()
    d = (log(100/K) + (0.02 + v^2/2)*T) / (v*sqrt(T))
    quote = 100*ndtr(d) - K*exp(-0.02*T)*ndtr(d - v*sqrt(T))
    (K, T, v, quote)";

fn main() -> Result<()> {
    let market = Cpu.create_program(&QUOTES.parse::<Function>()?)?.run(&Call::new().shape(&[1_000_000]).seed(1))?;
    let [strikes, years, volatilities, quotes] = &market[..] else { unreachable!() };

    let solver = Cpu.create_program(&include_str!("implied_volatility.pf").parse::<Function>()?)?;
    let solved = solver.run(&Call::from((100.0, strikes, years, 0.02, quotes)))?;
    let errors =
        std::iter::zip(solved[0].as_slice::<f64>()?, volatilities.as_slice::<f64>()?).map(|(a, b)| (a - b).abs());
    let worst = errors.fold(0.0, f64::max);
    println!("worst error of a million volatilities: {worst:.1e}");
    assert!(worst < 1e-10 && !solved[1].as_slice::<bool>()?.contains(&false));

    // No volatility makes a call worth more than the share.
    let impossible = solver.run(&Call::from((100.0, 100.0, 1.0, 0.02, 150.0)))?;
    assert_eq!(impossible[1].as_slice::<bool>()?, [false]);
    Ok(())
}
