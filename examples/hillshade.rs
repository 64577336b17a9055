//! Shades a round hill, and checks the light against the exact normals of its surface.

use pointfuse::prelude::*;
use pointfuse::{Cpu, Function, Result, View};

const SIDE: usize = 800;
const CELL: f64 = 0.005;

/// How far east and north of the summit a cell is. Rows run from north to south.
fn place(cell: usize) -> [f64; 2] {
    let half = SIDE as f64 / 2.0;
    [((cell % SIDE) as f64 - half) * CELL, (half - (cell / SIDE) as f64) * CELL]
}

fn main() -> Result<()> {
    let height = |[east, north]: [f64; 2]| (-2.0 * (east * east + north * north)).exp();
    let heights: Vec<f64> = (0..SIDE * SIDE).map(place).map(height).collect();
    let (azimuth, altitude) = (315_f64.to_radians(), 45_f64.to_radians());
    let hillshade = Cpu.create_program(&include_str!("hillshade.pf").parse::<Function>()?)?;
    let light: Vec<f64> = hillshade.map((View::new(&heights, &[SIDE, SIDE])?, CELL, azimuth, altitude))?;

    let exact = |cell: usize| {
        let [east, north] = place(cell).map(|distance| 4.0 * distance * heights[cell]);
        let towards_sun = (east * azimuth.sin() + north * azimuth.cos()) * altitude.cos() + altitude.sin();
        (towards_sun / (east * east + north * north + 1.0).sqrt()).max(0.0)
    };
    let error = light.iter().enumerate().map(|(cell, light)| (light - exact(cell)).abs()).fold(0.0, f64::max);
    println!("{SIDE} by {SIDE} cells, within {error:.1e} of the exact light");
    assert!(error < 2e-3);
    Ok(())
}
