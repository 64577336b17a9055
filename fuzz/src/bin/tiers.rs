//! Any accepted formula gives the same bits on every CPU tier, with arrays of many layouts against guard pages.
//! Some inputs have holes, and what lies in those makes no difference.

#![no_main]

use std::cell::RefCell;

use pointfuse::math::half;
use pointfuse::{Call, DType, Error, Function, Marker, Missing, Tier, View, ViewMut, prelude::*};
use pointfuse_fuzz::guarded::guarded;

const SHAPES: [[usize; 2]; 8] = [[1, 71], [1, 71], [1, 600], [200, 3], [66, 8], [17, 50], [5, 131], [2, 300]];
const PAGE: usize = 16 * 4 * 900;
const MOST_ARRAYS: usize = 16;
const VALUES: [f64; 13] = [0.0, -0.0, 1.0, -1.0, 2.0, 0.3, -7.5, 100.0, 1e-40, 1e22, -1e300, f64::INFINITY, f64::NAN];

thread_local! {
    static PAGES: RefCell<Vec<&'static mut [u8]>> = RefCell::new((0..MOST_ARRAYS).map(|_| guarded(PAGE, true)).collect());
}

/// The end of `page`, as room for so many elements.
fn tail(page: &mut [u8], dtype: DType, count: usize) -> &mut [u8] {
    &mut page[PAGE - count * dtype.size()..]
}

/// Whether the element at this place in an input's memory is present, if the input has holes.
fn is_present(input: usize, place: usize) -> bool {
    !(place / (1 + input % 3) + input).is_multiple_of(5)
}

/// Fills the memory of an input. If it has holes, they get the value with the number `in_holes`.
fn fill(bytes: &mut [u8], dtype: DType, input: usize, in_holes: Option<usize>) {
    for (at, part) in bytes.chunks_mut(dtype.part().size()).enumerate() {
        let in_hole = in_holes.filter(|_| !is_present(input, at * dtype.part().size() / dtype.size()));
        let value = VALUES[in_hole.unwrap_or(at / (1 + input) + input) % VALUES.len()];
        let bits = match dtype.part() {
            DType::F64 => value.to_bits(),
            DType::F32 => (value as f32).to_bits().into(),
            DType::F16 | DType::BF16 => half::nearest(value, dtype).into(),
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
        DType::F16 | DType::BF16 => half::value_of(u16::from_le_bytes(part.try_into().unwrap()), dtype).is_nan(),
        _ => false,
    };
    bytes.chunks(dtype.part().size()).map(|part| (!is_nan(part)).then(|| part.to_vec())).collect()
}

/// Runs `function`, whose first inputs have the `markers` of `missing`, and whose other inputs are their bitmaps.
fn run(
    tier: Tier,
    function: &Function,
    missing: &Missing,
    text: &[u8],
    pages: &mut [&mut [u8]],
) -> Result<Vec<Vec<Option<Vec<u8>>>>, String> {
    let (inputs, outputs) = pages.split_at_mut(function.inputs().len());
    let (inputs, bitmaps) = inputs.split_at_mut(missing.inputs.len());
    let mut bitmaps = function.inputs()[inputs.len()..].iter().zip(bitmaps);
    let whole @ [rows, columns] = SHAPES[pointfuse_fuzz::choice(text, MOST_ARRAYS, SHAPES.len())];
    let mut call = Call::new().shape(&whole).seed(1).step_cap(200);
    for (input, (name, page)) in function.inputs().iter().zip(inputs).enumerate() {
        let dtype = pointfuse_fuzz::dtype(text, input);
        let (row, points) = (columns as isize, rows * columns);
        let (count, first, strides) = match pointfuse_fuzz::choice(text, 100 + input, 10) {
            apart @ 2..=4 => (apart * (points - 1) + 1, 0, [apart as isize * row, apart as isize]),
            5 => (points, points - 1, [-row, -1]),
            6 => (rows, 0, [1, 0]),
            7 => (columns, 0, [0, 1]),
            8 => (points, 0, [1, rows as isize]),
            _ => (points, 0, [row, 1]),
        };
        let (bytes, strides) = (tail(page, dtype, count), strides.map(|stride| stride * dtype.size() as isize));
        let has_holes = missing.inputs[input] == Marker::Validity;
        fill(bytes, dtype, input, has_holes.then_some(if tier == Tier::Interpreter { 0 } else { 9 + input }));
        call = call.bind(name, View::from_bytes(bytes, dtype, first * dtype.size(), &whole, &strides).unwrap());
        if let Some((name, page)) = has_holes.then(|| bitmaps.next()).flatten() {
            let offset = pointfuse_fuzz::choice(text, 300 + input, 8);
            let bitmap = tail(page, DType::U8, (offset + points).div_ceil(8));
            bitmap.fill(0);
            for (bit, point) in (offset..).zip(0..points as isize) {
                let place =
                    first as isize + (point / row * strides[0] + point % row * strides[1]) / dtype.size() as isize;
                bitmap[bit / 8] |= u8::from(is_present(input, place as usize)) << (bit % 8);
            }
            call = call.bind(name, View::bits(bitmap, offset, &whole).unwrap());
        }
    }
    let program = tier.create_program(function).unwrap();
    let job = program.prepare(&call, &[]).map_err(|error| error.to_string())?;
    if job.points() * size_of::<u128>() > PAGE {
        return Err("a view has made it too large".into());
    }
    let mut rooms: Vec<_> = job
        .outputs()
        .zip(outputs)
        .map(|((dtype, shape), page)| (dtype, shape, tail(page, dtype, shape.iter().product())))
        .collect();
    let mut views: Vec<ViewMut> = (rooms.iter_mut())
        .map(|(dtype, shape, bytes)| {
            let stride = |axis: usize| (shape[axis + 1..].iter().product::<usize>() * dtype.size()) as isize;
            ViewMut::from_bytes(bytes, *dtype, 0, shape, &(0..shape.len()).map(stride).collect::<Vec<_>>()).unwrap()
        })
        .collect();
    // Of several faults, a run reports the first that any of its threads meets.
    job.run_into(&mut views).map_err(|error| match error {
        Error::Overflow(_) | Error::StepCap(_) | Error::Missing(_) | Error::Index(_) | Error::Formula(_) => {
            "a fault".into()
        }
        other => other.to_string(),
    })?;
    drop(views);
    Ok(rooms.iter().map(|(dtype, _, bytes)| numbers(bytes, *dtype)).collect())
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(function) = str::from_utf8(data).ok().and_then(pointfuse_fuzz::parse) else { return };
    let marker = |purpose| [Marker::Never, Marker::Validity][pointfuse_fuzz::choice(data, 200 + purpose, 3) / 2];
    let inputs = (1..=function.inputs().len()).map(marker).collect();
    let missing = Missing { inputs, outputs: marker(0), skips_nan: pointfuse_fuzz::choice(data, 299, 8) == 0 };
    let function = function.with_missing(&missing).unwrap();
    if function.inputs().len() + function.outputs().len() <= MOST_ARRAYS {
        PAGES.with_borrow_mut(|pages| {
            let expected = run(Tier::Interpreter, &function, &missing, data, pages);
            for tier in Tier::supported().filter(|&tier| tier != Tier::Interpreter) {
                assert!(run(tier, &function, &missing, data, pages) == expected, "{tier:?} differs");
            }
        });
    }
});
