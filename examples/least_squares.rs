//! Fits a damped wave to noisy samples by gradient descent. One pass gives the loss and its gradient.

use pointfuse::{Call, Cpu, Expr, Function, Range, Result, prelude::*};

fn main() -> Result<()> {
    let truth = [2.0, 0.3, 3.0];
    let times = Range::linspace(0.0, 3.0, 100_000);
    let sampler = Cpu.create_program(&"2*exp(-0.3*t)*cos(3*t) + 0.1*normal()".parse::<Function>()?)?;
    let samples: Vec<f64> = sampler.map(Call::from(times).seed(1))?;

    let fit = Cpu.create_program(&Function::build(|| {
        let [t, y, height, decay, pace] = ["t", "y", "height", "decay", "pace"].map(Expr::input);
        let loss = (y - height * (-decay * t).exp() * (pace * t).cos()).square().mean();
        [loss, loss.diff(height), loss.diff(decay), loss.diff(pace)]
    })?)?;

    let (mut guess, mut loss) = ([1.5, 0.5, 2.7], f64::NAN);
    for _ in 0..300 {
        let results = fit.run(&Call::from((times, &samples, guess[0], guess[1], guess[2])))?;
        loss = results[0].as_slice()?[0];
        for (parameter, slope) in guess.iter_mut().zip(&results[1..]) {
            *parameter -= 0.25 * slope.as_slice::<f64>()?[0];
        }
    }
    println!("fitted {guess:.3?} with a mean squared error of {loss:.4}");
    assert!(guess.iter().zip(truth).all(|(fitted, real)| (fitted - real).abs() < 0.01) && (loss - 0.01).abs() < 3e-4);
    Ok(())
}
