//! PNG pictures, and `render`.

use std::io::Cursor;

use crate::{Folder, npy, numbers};

/// The width, the height, and each pixel's channels.
fn decode(file: Vec<u8>) -> (u32, u32, Vec<Vec<u8>>) {
    let mut reader = png::Decoder::new(Cursor::new(file)).read_info().unwrap();
    let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
    let frame = reader.next_frame(&mut bytes).unwrap();
    reader.finish().unwrap();
    (frame.width, frame.height, bytes.chunks(frame.color_type.samples()).map(Vec::from).collect())
}

fn picture(verb: &str, formula: &str, rest: &str) -> (u32, u32, Vec<Vec<u8>>) {
    let folder = Folder::new();
    folder.run(verb, formula, &format!("{rest} -o out.png"));
    decode(folder.get("out.png"))
}

/// The ends of Matplotlib's viridis.
const LOW: [u8; 4] = [68, 1, 84, 255];
const HIGH: [u8; 4] = [253, 231, 37, 255];

#[test]
fn real_values_span_the_palette_and_nan_is_transparent() {
    let (width, height, pixels) = picture("eval", "where(y > 0, x, sqrt(x) / x)", "x=-1:1:3 y=1:0:2");
    assert_eq!((width, height), (3, 2));
    assert_eq!([&pixels[0], &pixels[2], &pixels[5]], [&LOW, &HIGH, &HIGH]);
    assert_eq!([pixels[1][3], pixels[3][3], pixels[4][3]], [255, 0, 0]);

    assert_eq!(picture("eval", "x / y", "x=-1:1:2 y=0:1:2").2, [LOW, HIGH, LOW, HIGH]);
    assert_eq!(picture("eval", "x + y", "x=-9:9:2 y=0:0:1 --range -1:1").2, [LOW, HIGH]);
    assert_eq!(picture("eval", "x + y", "x=-9:9:2 y=0:0:1 --range 1:-1").2, [HIGH, LOW]);
    assert_eq!(picture("eval", "x > y", "x=0:1:2 y=0:0:1 --palette gray").2, [[0, 0, 0, 255], [255; 4]]);
}

#[test]
fn gray_is_linear() {
    let pixels = picture("eval", "x + y", "x=0:255:256 y=0:0:1 --palette gray --range 0:255").2;
    assert_eq!(pixels, Vec::from_iter((0..=255).map(|level| [level, level, level, 255])));
}

#[test]
fn the_widest_and_the_narrowest_ranges_span_the_palette() {
    for range in ["-1e308:1e308:2", "0:5e-324:2"] {
        assert_eq!(picture("eval", "x + y", &format!("x={range} y=0:0:1")).2, [LOW, HIGH]);
    }
}

#[test]
fn complex_values_are_coloured_by_angle_and_magnitude() {
    let formula = "where(x < 2, 0, where(x < 3, inf, exp(2i * pi * x / 3))) + 0*y";
    let [zero, pole, red, green, blue] = &picture("eval", formula, "x=1:5:5 y=0:0:1").2[..] else { panic!() };
    assert_eq!([zero, pole], [&[0, 0, 0, 255], &[255; 4]]);
    let strongest = |pixel: &[u8]| (0..3).max_by_key(|&part| pixel[part]).unwrap();
    assert_eq!([red, green, blue].map(|pixel| strongest(pixel)), [0, 1, 2]);
}

#[test]
fn counts_are_those_of_a_plain_loop() {
    let (folder, width, height) = (Folder::new(), 1101, 503);
    let count = |pixel: i32| {
        let pitch = 2.0 / f64::from(height);
        let c =
            (-0.5 + f64::from(pixel % width - width / 2) * pitch, 0.25 - f64::from(pixel / width - height / 2) * pitch);
        let orbit = std::iter::successors(Some(c), |&(x, y)| Some((x * x - y * y + c.0, 2.0 * x * y + c.1)));
        orbit.skip(1).take(30).take_while(|(x, y)| x * x + y * y <= 4.0).count() as u32
    };
    let view = "--size 1101x503 --center -0.5,0.25 --height 2 --radius 2 --iterations 30 --precision f64";
    folder.run("render", "z*z + c", &format!("{view} -o counts.npy"));
    let counts: Vec<u8> = (0..width * height).flat_map(|pixel| count(pixel).to_le_bytes()).collect();
    assert!(folder.get("counts.npy") == npy("<u4", "(503, 1101)", &counts));

    // In the picture, which is drawn in strips, just the points that stay are black.
    let pixels = picture("render", "z*z + c", &format!("{view} --palette viridis")).2;
    assert!(pixels.iter().map(|pixel| pixel == &[0; 3]).eq((0..width * height).map(|pixel| count(pixel) == 30)));
    assert!(pixels.iter().collect::<std::collections::HashSet<_>>().len() > 200, "there are more colours than counts");

    let bound = folder.run("render", "z*z + c", "c=-0.8+0.156i --size 40x30");
    assert_eq!(bound, folder.run("render", "z*z + (-0.8+0.156i)", "--size 40x30"));
}

#[test]
fn a_deep_view_gets_doubles() {
    let (folder, view) = (Folder::new(), "--size 32x32 --center 0,1 --height 1e-9 --iterations 999");
    let counts = |rest: &str| numbers(&folder.run("render", "z*z + c", &format!("{view} {rest}")));
    assert_eq!(counts(""), counts("--precision f64"));
    assert_ne!(counts(""), counts("--precision f32"));
}

#[test]
fn supersampling_averages_light() {
    // The left half of the one pixel stays, and is black; the right half leaves at once, and is white.
    let view = "--size 1x1 --height 1 --palette gray --range 1:0 --supersample 2";
    assert_eq!(picture("render", "where(real(z) < 0, z, inf)", view).2, [[188; 3]]);
}

#[test]
fn wrong_views_are_refused() {
    let folder = Folder::new();
    for (formula, rest, cause) in [
        ("z*z + k", "", "`k` has no value"),
        ("z*z + 0.5*i", "", "imaginary unit"),
        ("z*z", "z=1", "starts at each pixel"),
        ("z*k", "k=0:1:3", "must be a number"),
        ("z - mean(z)", "-o out.png", "no reduction"),
        ("z*z", "--size 0x9", "--size"),
        ("z*z", "--size 4000000000x4000000000 -o out.npy", "pixels a side"),
        ("z*z", "--size 2000000x1 -o out.png", "pixels a side"),
        ("z*z", "--height -1 -o out.png", "height"),
        ("z*z", "--center 0.3,0.5 --height 1e-17", "too close for f64"),
        ("z*z", "--center 0.3,0.5 --height 1e-17 -o out.png", "too close for f64"),
        ("z*z", "--center 0.3,0.5 --size 9x9 --height 1e-14 --supersample 16 -o out.png", "too close for f64"),
        ("z*z", "--center 1.7e308,0 --height 1e308 -o out.npy", "beyond the largest f64"),
        ("z*z", "--radius nan -o out.npy", "radius"),
        ("z*z", "--supersample 2 -o out.npy", "pictures"),
    ] {
        folder.refuses("render", formula, rest, 2, cause);
    }
}
