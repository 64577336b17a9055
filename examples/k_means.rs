//! Clusters points by k-means. Each step finds every point's nearest centre, and moves each centre to its points' mean.

use pointfuse::prelude::*;
use pointfuse::{Call, Cpu, Function, Result, View};

const STEP: &str = "
input points, centres
nearest = argmin(sum((points[:, None] - centres)^2, axis=-1), axis=1)
sizes = count(nearest, by=nearest, groups=len(centres))
means = mean(points, by=nearest[:, None], groups=len(centres), axis=0)
(where(sizes[:, None] > 0, means, centres), sizes)
";

type Point = [f64; 2];

const SOURCES: [Point; 3] = [[0.0, 0.0], [5.0, 1.0], [2.0, 6.0]];

/// The same step, one point at a time.
fn plain_step(points: &[Point], centres: &[Point]) -> Vec<Point> {
    let mut members = vec![Vec::new(); centres.len()];
    for point in points {
        let distance = |at: &usize| (point[0] - centres[*at][0]).powi(2) + (point[1] - centres[*at][1]).powi(2);
        let nearest = (0..centres.len()).min_by(|a, b| distance(a).total_cmp(&distance(b)));
        members[nearest.expect("there are centres")].push(point);
    }
    let moved = |(own, &centre): (&Vec<&Point>, &Point)| match own.len() {
        0 => centre,
        size => [0, 1].map(|axis| own.iter().map(|point| point[axis]).sum::<f64>() / size as f64),
    };
    members.iter().zip(centres).map(moved).collect()
}

fn main() -> Result<()> {
    let around_a_source = |at: u32| {
        let ([x, y], angle, radius) = (SOURCES[at as usize % 3], f64::from(at), f64::from(at % 101) / 50.0);
        [x + radius * angle.cos(), y + radius * angle.sin()]
    };
    let points: Vec<Point> = (0..30_000).map(around_a_source).collect();
    // The last centre is far from every point, so its group is empty.
    let mut centres = vec![[1.0, 1.0], [3.0, 2.0], [3.0, 3.0], [50.0, 50.0]];

    let step = Cpu.create_program(&STEP.parse::<Function>()?)?;
    for _ in 0..5 {
        let [all, few] = [&points, &centres].map(|rows| View::new(rows.as_flattened(), &[rows.len(), 2]));
        let results = step.run(&Call::new().arg(all?).arg(few?))?;
        let (moved, expected) = (results[0].as_slice::<f64>()?, plain_step(&points, &centres));
        assert!(moved.iter().zip(expected.as_flattened()).all(|(ours, plain)| (ours - plain).abs() < 1e-10));
        centres = moved.as_chunks().0.to_vec();
        println!("{centres:.3?} have {:?} points", results[1].as_slice::<i64>()?);
    }
    let mut pairs = centres.as_flattened().iter().zip(SOURCES.as_flattened());
    assert!(pairs.all(|(found, source)| (found - source).abs() < 0.01));
    Ok(())
}
