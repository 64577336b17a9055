//! Draws a Julia set and a Newton fractal in the terminal.

use pointfuse::{Complex32, Cpu, Function, Params, Range, Result, prelude::*};

const WIDTH: usize = 78;

/// Which cube root of one, counted anticlockwise, Newton's method finds from each point.
const NEWTON: &str = "
    input x, y
    z = complex(x, y)
    for n in 0..200 while abs2(z^3 - 1) > 1e-20 { z = z - (z^3 - 1) / diff(z^3, z) }
    u8(round(arg(z) * 3 / (2*pi)) % 3)";

/// Characters are about twice as high as wide, so every other row is shown.
fn draw(shades: impl Iterator<Item = usize>, palette: &str) {
    let cells: String = shades.map(|shade| &palette[shade.min(palette.len() - 1)..][..1]).collect();
    (0..cells.len()).step_by(2 * WIDTH).for_each(|start| println!("{}", &cells[start..start + WIDTH]));
}

fn main() -> Result<()> {
    let params = Params::new([WIDTH as u32, 44], 1.9).with_max_iterations(255);
    let counts = Cpu.create_program(|z: Complex32| z * z + Complex32::new(-0.8, 0.156))?.render(&params)?;
    draw(counts.iter().map(|&count| count.isqrt() as usize / 2), " .:-=+#@");
    assert_eq!(counts, Cpu.create_program(&"z*z + (-0.8 + 0.156i)".parse::<Function>()?)?.render(&params)?);
    assert!(counts.contains(&255) && counts.contains(&1));

    let newton = Cpu.create_program(&NEWTON.parse::<Function>()?)?;
    let roots: Vec<u8> = newton.map((Range::linspace(-2.0, 2.0, WIDTH), Range::linspace(1.1, -1.1, 44).along(1)))?;
    draw(roots.iter().map(|&root| root.into()), ".o#");
    let near_each: Vec<u8> = newton.map((&[1.1, -0.5, -0.5], &[0.1, 0.9, -0.9]))?;
    assert_eq!(near_each, [0, 1, 2]);
    Ok(())
}
