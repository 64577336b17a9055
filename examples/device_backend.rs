//! Lets pointfuse choose the device, and asks where each job ran.

use pointfuse::prelude::*;
use pointfuse::{Call, DeviceBackend, Monitor};

fn main() -> pointfuse::Result<()> {
    let program = DeviceBackend::auto_detect().create_program(&"4*mean(uniform()^2 + uniform()^2 < 1)".parse()?)?;
    let largest = std::env::args().nth(1).and_then(|text| text.parse().ok()).unwrap_or(10_000_000);
    for samples in [1000, largest] {
        let monitor = Monitor::new();
        let pi: Vec<f64> = program.map(Call::new().shape(&[samples]).seed(1).monitor(&monitor))?;
        assert!((pi[0] - std::f64::consts::PI).abs() < 8.0 / (samples as f64).sqrt());
        println!("{samples} samples give {} on {}", pi[0], monitor.places()[0]);
        if let Some(error) = monitor.fallback() {
            println!("the CPU took over, because {error}");
        }
    }
    Ok(())
}
