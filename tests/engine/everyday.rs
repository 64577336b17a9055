//! The forms that data has in ordinary Rust programs.

use std::collections::{BTreeMap, HashMap};

use pointfuse::prelude::*;
use pointfuse::{Arg, Call, Cpu, DeviceBackend, Error, Function, Range, View, ViewMut};

use crate::programs;

/// It has padding, and its layout is the compiler's choice.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Particle {
    is_alive: bool,
    mass: f32,
    speed: f64,
}

fn particles(count: u32) -> Vec<Particle> {
    (0..count).map(|k| Particle { is_alive: k % 3 > 0, mass: (k % 100) as f32, speed: k.into() }).collect()
}

#[test]
fn a_program_takes_its_function_by_value_and_can_be_cloned() {
    let function: Function = "x + 1".parse().unwrap();
    let on_cpu = Cpu.create_program(function.clone()).unwrap();
    let anywhere = DeviceBackend::auto_detect().create_program(function).unwrap();
    let closure = Cpu.create_program(|x: f64| x + 1.0).unwrap();
    let clones = (on_cpu.clone(), anywhere.clone(), closure.clone());
    drop((on_cpu, anywhere, closure));
    let results: [Result<Vec<f64>, _>; 3] = [clones.0.map(&[1.0]), clones.1.map(&[1.0]), clones.2.map(&[1.0])];
    assert_eq!(results.map(Result::unwrap), [[2.0]; 3]);
}

#[test]
fn fields_are_views() {
    let before = particles(1000);
    for program in programs("where(alive, mass*speed, -1)") {
        let mut after = before.clone();
        let call = Call::new()
            .bind("alive", View::field(&before, |p| &p.is_alive).unwrap())
            .bind("mass", View::field(&before, |p| &p.mass).unwrap())
            .bind("speed", View::field(&before, |p| &p.speed).unwrap());
        program.run_into(&call, &mut [ViewMut::field(&mut after, |p| &mut p.speed).unwrap()]).unwrap();
        let moved =
            |&p: &Particle| Particle { speed: if p.is_alive { f64::from(p.mass) * p.speed } else { -1.0 }, ..p };
        assert!(before.iter().map(moved).eq(after));
    }
    assert_eq!(View::field(&before[..0], |p| &p.mass).unwrap().shape(), [0]);
    assert!(View::field(&[Box::new(1.0)], |boxed| &**boxed).is_err());
    assert!(View::field(&[[0_u8, 1], [1, 1]], |pair| &pair[usize::from(pair[0])]).is_err());
}

#[test]
fn a_closure_takes_and_gives_structs() {
    let push = |p: Particle, force: f64| Particle { speed: p.speed + force / f64::from(p.mass + 1.0), ..p };
    let program = Cpu.create_program(push).unwrap();
    for count in [0, 1, 7, 300_000] {
        let (all, forces) = (particles(count), Vec::from_iter((0..count).map(f64::from)));
        assert!(program.map((&all, 2.0)).unwrap().into_iter().eq(all.iter().map(|&p| push(p, 2.0))));
        assert!(program.map((&all, &forces)).unwrap().into_iter().eq(all.iter().map(|&p| push(p, p.speed))));
    }
    let few = particles(3);
    assert!(matches!(program.map((&few, &[1.0; 2])), Err(Error::Shape(_))));
    assert!(matches!(program.map((&few, Range::linspace(0.0, 1.0, 2).along(1))), Err(Error::Shape(_))));
    assert_eq!(Cpu.create_program(|p: Particle| p.mass).unwrap().map(&few).unwrap(), [0.0, 1.0, 2.0]);
}

#[test]
fn a_table_of_variables_may_have_spare_names() {
    let program = &programs("y - x")[0];
    let map = |call: Call| Program::<_, f64>::map(program, call).map_err(|error| error.to_string());
    let numbers = HashMap::from([("x".to_owned(), 1.0), ("y".to_owned(), 5.0), ("spare".to_owned(), 0.0)]);
    assert_eq!(map((&numbers).into()).unwrap(), [4.0]);
    let columns = BTreeMap::from([("x", vec![1.0, 2.0]), ("y", vec![5.0, 9.0]), ("longer", vec![0.0; 3])]);
    assert_eq!(map((&columns).into()).unwrap(), [4.0, 7.0]);
    let mixed = BTreeMap::from([("x", Arg::from(1)), ("y", Arg::from(&columns["y"]))]);
    assert_eq!(map((&mixed).into()).unwrap(), [4.0, 8.0]);
    assert_eq!(map(Call::new().bind_all([("x", 1), ("z", 2)])).unwrap_err(), "no value is given for the input `y`");
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarray_by_reference() {
    let grid = ndarray::array![[1.0, 2.0], [3.0, 4.0]];
    let (mut out, borrowed): (_, &ndarray::ArrayRef2<f64>) = (grid.clone(), &grid);
    programs("x - y")[0].run_into(&(&grid, &grid.t()).into(), &mut [(&mut out).into()]).unwrap();
    assert_eq!(out, ndarray::array![[0.0, -1.0], [1.0, 0.0]]);
    assert_eq!(
        Cpu.create_program(|x: f64, y: f64| x * y).unwrap().map((&grid, borrowed)).unwrap(),
        [1.0, 4.0, 9.0, 16.0]
    );
}
