use pointfuse::prelude::*;
use pointfuse::{Call, Cpu, DType, Error, Function, Range, View, ViewMut};

fn program(text: &str) -> pointfuse::CpuProgram<Function> {
    Cpu.create_program(&text.parse::<Function>().unwrap()).unwrap()
}

#[test]
fn names_and_positions() {
    let out: Vec<f64> = program("y - x").map(Call::new().bind("x", &[1.0, 2.0]).bind("y", 10)).unwrap();
    assert_eq!(out, [9.0, 8.0]);
    let out: Vec<f32> = program("a * b").map(Call::new().arg(&[1.5_f32]).bind("b", 2.0)).unwrap();
    assert_eq!(out, [3.0]);
}

#[test]
fn bad_calls_name_their_cause_and_leave_the_output() {
    let (two, three) = ([1.0, 2.0], [1.0, 2.0, 3.0]);
    let cases = [
        ("a + b", Call::from((&two, &[1.0])), "different lengths: 2 and 1"),
        ("a + b", Call::from((View::from(&two[..]), View::from(&three[..]))), "(2,) and (3,) do not broadcast"),
        ("a + b", Call::from(&two), "no value is given for the input `b`"),
        ("a + b", Call::from((&two, 1, 2)), "too many arguments"),
        ("a + b", Call::from((&two, 1)).bind("c", 1), "`c` is not an input"),
        ("a + b", Call::from((&two, 1)).bind("a", 1), "`a` is given twice"),
        ("a + 1", Call::from(&three), "room for 2 elements, but the result has 3"),
        ("sum(a, axis=1)", Call::from(&two), "no axis 1"),
        ("(a, a)", Call::from(&two), "2 outputs"),
        ("a + uniform()", Call::from(&two).shard(&[3], &[4]), "does not lie within"),
    ];
    for (text, call, cause) in cases {
        let (program, mut out) = (program(text), [7.0; 2]);
        // A program that has run many small jobs takes a shorter way, which must refuse the same calls.
        for good in [Call::from((&two, &two)), Call::from((&two, 1)), Call::from(&two)] {
            (0..50).for_each(|_| drop(program.map_into(good.clone(), &mut [0.0; 2])));
        }
        let message = program.map_into(call, &mut out).unwrap_err().to_string();
        assert!(message.contains(cause), "{text}: {message}");
        assert_eq!(out, [7.0; 2]);
    }
}

#[test]
fn repeated_small_calls_bind_as_the_first_does() {
    let (program, x, y) = (program("input x, y; x - 2*y"), [1.0, 2.0], [10.0, 20.0]);
    for _ in 0..50 {
        let results = [
            (Call::from((&x, &y)), [-19.0, -38.0]),
            (Call::new().bind("y", &x).bind("x", &y), [8.0, 16.0]),
            (Call::new().bind("y", &y).arg(&x), [-19.0, -38.0]),
            (Call::from((&x, 3)), [-5.0, -4.0]),
            (Call::from((0.5, &y)), [-19.5, -39.5]),
            (Call::from((View::strided(&x, 1, &[2], &[-1]).unwrap(), &y)), [-18.0, -39.0]),
        ];
        results.into_iter().for_each(|(call, expected)| assert_eq!(program.map(call).ok(), Some(expected.to_vec())));
    }
}

#[test]
fn views_stay_within_their_data() {
    let mut data = [0_i32; 6];
    assert!(View::strided(&data, 5, &[2, 3], &[-3, -1]).is_ok());
    for (offset, strides) in
        [(1, [3, 1]), (4, [-3, -1]), (0, [isize::MAX, 1]), (0, [isize::MIN, 1]), (usize::MAX, [0, 0])]
    {
        assert!(
            matches!(View::strided(&data, offset, &[2, 3], &strides), Err(Error::Shape(_))),
            "{offset} {strides:?}"
        );
    }
    assert!(View::new(&data, &[4, 2]).is_err());
    assert!(matches!(ViewMut::strided(&mut data, 0, &[2, 3], &[2, 1]), Err(Error::Argument(_))));
}

#[test]
fn a_tiny_product_of_literals_stays_weak() {
    let results = program("x * (1e-200 * 1e-110 * 1e300 * 1e10)").run(&Call::from(&[3.0_f32])).unwrap();
    assert_eq!(results[0].as_slice::<f32>().unwrap(), [3.0]);
}

#[test]
fn a_shape_too_large_is_an_error() {
    let grid = |count| (Range::linspace(0.0, 1.0, count), Range::linspace(0.0, 1.0, count).along(1));
    let program = program("x + y");
    assert!(matches!(program.run(&grid(1 << 28).into()), Err(Error::OutOfMemory(_))));
    assert!(matches!(Program::<_, f64>::map(&program, grid(1 << 28)), Err(Error::OutOfMemory(_))));
    assert!(matches!(program.prepare(&grid(1 << 40).into(), &[DType::F64]), Err(Error::Shape(_))));
}

#[test]
fn the_result_does_not_change_when_the_jit_takes_over() {
    let (program, data) = (program("sin(x) / x"), crate::numbers(100));
    let expected: Vec<f64> = data.iter().map(|&x| pointfuse::math::sin(x) / x).collect();
    assert!((0..500).all(|_| program.map(&data).ok().as_ref() == Some(&expected)));
}

#[test]
fn a_workspace_holds_the_arrays_between_passes() {
    /// Memory that starts at a multiple of 16.
    struct Words(Vec<u128>);
    impl AsMut<[u8]> for Words {
        fn as_mut(&mut self) -> &mut [u8] {
            bytemuck::cast_slice_mut(&mut self.0)
        }
    }
    let (program, call) = (program("cumsum(x)[::-1]"), Call::new().arg(&[1.0, 2.0, 3.0]));
    let enough = call.clone().workspace(|bytes| Some(Box::new(Words(vec![u128::MAX; bytes.div_ceil(16)]))));
    for call in [enough, call.clone().workspace(|_| None)] {
        let out: Vec<f64> = program.map(call).unwrap();
        assert_eq!(out, [6.0, 3.0, 1.0]);
    }
    let refusal = program.run(&call.workspace(|_| Some(Box::new(Words(Vec::new()))))).unwrap_err();
    assert!(refusal.to_string().contains("the workspace must have"), "{refusal}");
}
