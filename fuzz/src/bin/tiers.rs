//! Any accepted formula gives the same bits on every CPU tier, with its arrays against guard pages.

#![no_main]

use std::cell::RefCell;

use pointfuse::{Call, DType, Function, Tier, View, ViewMut, prelude::*};
use pointfuse_fuzz::guarded::guarded;

const POINTS: usize = 71;
const MOST_ARRAYS: usize = 16;
const VALUES: [f64; 13] = [0.0, -0.0, 1.0, -1.0, 2.0, 0.3, -7.5, 100.0, 1e-40, 1e22, -1e300, f64::INFINITY, f64::NAN];

thread_local! {
    static PAGES: RefCell<Vec<&'static mut [u8]>> = RefCell::new((0..MOST_ARRAYS).map(|_| guarded(16 * POINTS, true)).collect());
}

/// The end of `page`, as room for so many elements.
fn tail(page: &mut [u8], dtype: DType, count: usize) -> &mut [u8] {
    &mut page[16 * POINTS - count * dtype.size()..]
}

fn fill(bytes: &mut [u8], dtype: DType, input: usize) {
    for (at, part) in bytes.chunks_mut(dtype.part().size()).enumerate() {
        let value = VALUES[(at / (1 + input) + input) % VALUES.len()];
        let bits = match dtype.part() {
            DType::F64 => value.to_bits(),
            DType::F32 => (value as f32).to_bits().into(),
            _ => value as i64 as u64,
        };
        part.copy_from_slice(&bits.to_le_bytes()[..part.len()]);
    }
}

/// Each number of an output, or `None` for a NaN.
fn numbers(bytes: &[u8], dtype: DType) -> Vec<Option<Vec<u8>>> {
    let is_nan = |part: &[u8]| match dtype.part() {
        DType::F32 => f32::from_le_bytes(part.try_into().unwrap()).is_nan(),
        DType::F64 => f64::from_le_bytes(part.try_into().unwrap()).is_nan(),
        _ => false,
    };
    bytes.chunks(dtype.part().size()).map(|part| (!is_nan(part)).then(|| part.to_vec())).collect()
}

fn run(
    tier: Tier,
    function: &Function,
    text: &[u8],
    pages: &mut [&mut [u8]],
) -> Result<Vec<Vec<Option<Vec<u8>>>>, String> {
    let (inputs, outputs) = pages.split_at_mut(function.inputs().len());
    let mut call = Call::new().shape(&[POINTS]).seed(1).step_cap(200);
    for (input, (name, page)) in function.inputs().iter().zip(inputs).enumerate() {
        let dtype = pointfuse_fuzz::dtype(text, input);
        let bytes = tail(page, dtype, POINTS);
        fill(bytes, dtype, input);
        call = call.bind(name, View::from_bytes(bytes, dtype, 0, &[POINTS], &[dtype.size() as isize]).unwrap());
    }
    let program = tier.create_program(function).unwrap();
    let job = program.prepare(&call, &[]).map_err(|error| error.to_string())?;
    let mut rooms: Vec<_> = job
        .outputs()
        .zip(outputs)
        .map(|((dtype, shape), page)| (dtype, shape, tail(page, dtype, shape.iter().product())))
        .collect();
    let mut views: Vec<ViewMut> = (rooms.iter_mut())
        .map(|(dtype, shape, bytes)| {
            ViewMut::from_bytes(bytes, *dtype, 0, shape, &vec![dtype.size() as isize; shape.len()]).unwrap()
        })
        .collect();
    job.run_into(&mut views).map_err(|error| error.to_string())?;
    drop(views);
    Ok(rooms.iter().map(|(dtype, _, bytes)| numbers(bytes, *dtype)).collect())
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(function) = str::from_utf8(data).ok().and_then(pointfuse_fuzz::parse) else { return };
    if function.inputs().len() + function.outputs().len() <= MOST_ARRAYS {
        PAGES.with_borrow_mut(|pages| {
            let expected = run(Tier::Interpreter, &function, data, pages);
            for tier in [Tier::Avx2, Tier::Avx512].into_iter().filter(|tier| tier.is_supported()) {
                assert!(run(tier, &function, data, pages) == expected, "{tier:?} differs");
            }
        });
    }
});
