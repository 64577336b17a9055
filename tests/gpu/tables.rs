//! Look-ups under each schedule, in tables of the host's and of the device's.

use pointfuse::prelude::*;
use pointfuse::{Call, Gpu, LoopSchedule, Monitor, View};

use crate::{assert_same, downloaded, numbers, on_cpu, program};

pub fn tables_under_every_schedule(gpu: Gpu) {
    let (table, count) = (numbers(1000), 700_001);
    let indices: Vec<i32> = numbers(count).iter().map(|x| (x * 2000.0) as i32 - 1000).collect();
    let uploaded = gpu.upload(&table[..]).unwrap();
    let walk =
        |bound| format!("j = i; for n in 0..{bound} while t[j] < 0.9 and n < 20 {{ j = i32(t[j] * 777) }}; t[j] + n");
    let cases = [
        (LoopSchedule::Fixed, "t[i] + where(i > 5000, t[i * 2^40], 1)".into()),
        (LoopSchedule::Fixed, "sum(t[i])".into()),
        (LoopSchedule::Fixed, walk("50")),
        (LoopSchedule::Persistent, walk("50")),
        // A bound that is too large to trust makes a launch resumable.
        (LoopSchedule::Fixed, walk("2^50")),
    ];
    for (loops, formula) in cases {
        let text = format!("input t, i; {formula}");
        let (program, expected) =
            (program(gpu.with_loops(loops), &text), on_cpu(&text, (View::from(&table[..]), &indices)));
        for table in [View::from(&table[..]), uploaded.view()] {
            assert_same(&program.run(&Call::from((table, &indices))).unwrap(), &expected);
        }
    }
}

pub fn tables_and_views_of_resident_arrays(gpu: Gpu) {
    let formulas = [
        "u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] + u[1:-1, 1:-1]",
        "shift(u, 1, axis=0, edge=0) + shift(u, -2, axis=1, edge='wrap') + roll(u.T, 3).T",
        "(u[::-1, ::2], stack([u[0], u[-1]], axis=-1), u.T.reshape(-1)[5:], u[i32(u[:, 0] * 300), i32(u[:, 1] * -500)])",
        "knots = arange(64)/64 + u[0, :64]/100; (interp(u, knots, u[1, :64]), searchsorted(knots, u[2]))",
        "p = u[:, :3]; d = p[None] - p[:, None]; sum(u[:, 3:4] * d / (1 + sum(d*d, axis=-1, keepdims=true)), axis=1)",
        "(sum(u[1:, ::2] * u[0, ::2], axis=1), amax(u[:, :1] * u[5], axis=1), sum(u[:, 3:] * u[:, 1:2], axis=0))",
    ];
    for shape in [[301, 514], [300, 1027]] {
        let values = numbers(shape[0] * shape[1]);
        let u = View::new(&values, &shape).unwrap();
        let resident = gpu.upload(u.clone()).unwrap();
        for text in formulas {
            let (program, expected) = (program(gpu, text), on_cpu(text, u.clone()));
            let call = Call::from(&resident);
            let prepared = program.prepare(&call, &[]).unwrap();
            // A later pass has other code than the first.
            for _ in 0..2 {
                assert_same(&downloaded(&gpu.run_resident(&prepared).unwrap()), &expected);
                assert_same(&program.run(&u.clone().into()).unwrap(), &expected);
            }
        }
    }
}

pub fn tables_are_not_sent_for_a_few_points(gpu: Gpu) {
    let (text, values, monitor) = ("shift(x, 1, edge='wrap')", numbers(1 << 20), Monitor::new());
    assert_same(&program(gpu, text).run(&Call::from(&values).monitor(&monitor)).unwrap(), &on_cpu(text, &values));
    let on_host = monitor.places().into_iter().filter(|place| place.backend == "cpu").map(|place| place.points);
    assert!((1..1000).contains(&on_host.sum::<u64>()), "{:?}", monitor.places());
}
