//! A picture to draw smooth lines, dots and text on.

use noto_sans_mono_bitmap::{FontWeight, RasterHeight, get_raster, get_raster_width};
use png::{BitDepth, ColorType};

use crate::failure::Result;
use crate::format::picture::encode;
use crate::output::Output;

pub type Colour = [u8; 3];
/// Pixels from the left edge and from the top.
pub type Point = [f64; 2];

const FONT: (FontWeight, RasterHeight) = (FontWeight::Regular, RasterHeight::Size20);
pub const LINE_HEIGHT: f64 = FONT.1.val() as f64;
const LETTER_WIDTH: f64 = get_raster_width(FONT.0, FONT.1) as f64;

/// The font has no Greek, so those letters are spelt out. They are in the order of Unicode.
const GREEK: &str = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho sigma sigma \
    tau upsilon phi chi psi omega";

pub struct Canvas {
    size: [usize; 2],
    pixels: Vec<Colour>,
}

/// The text in letters that the font has.
fn spelt(text: &str) -> String {
    let spell = |letter: char| {
        let name = |first: char| GREEK.split(' ').nth((letter as usize).checked_sub(first as usize)?);
        match (get_raster(letter, FONT.0, FONT.1), name('α'), name('Α')) {
            (Some(_), ..) => letter.into(),
            (_, Some(name), _) => name.into(),
            (_, _, Some(name)) => name[..1].to_uppercase() + &name[1..],
            _ => String::from("?"),
        }
    };
    text.chars().map(spell).collect()
}

pub fn width_of(text: &str) -> f64 {
    spelt(text).chars().count() as f64 * LETTER_WIDTH
}

impl Canvas {
    /// A white canvas.
    pub fn new(size: [usize; 2]) -> Canvas {
        Canvas { size, pixels: vec![[255; 3]; size[0] * size[1]] }
    }

    /// Blends a colour into the pixel that a point is in. A `share` of 1 replaces the old colour.
    fn cover(&mut self, [x, y]: Point, colour: Colour, share: f64) {
        if share > 0.0 && (0.0..self.size[0] as f64).contains(&x) && (0.0..self.size[1] as f64).contains(&y) {
            for (old, new) in self.pixels[y as usize * self.size[0] + x as usize].iter_mut().zip(colour) {
                *old = (f64::from(*old) + (f64::from(new) - f64::from(*old)) * share.min(1.0)).round() as u8;
            }
        }
    }

    /// A line with round ends. From a point to itself, that is a dot.
    pub fn line(&mut self, from: Point, to: Point, width: f64, colour: Colour) {
        let reach = width / 2.0 + 0.5;
        let [columns, rows] = [0, 1].map(|axis| {
            let [first, last] = [from[axis].min(to[axis]) - reach, from[axis].max(to[axis]) + reach];
            first as usize..(last.ceil() as usize).min(self.size[axis])
        });
        let [across, down] = [to[0] - from[0], to[1] - from[1]];
        let squared_length = (across * across + down * down).max(f64::MIN_POSITIVE);
        for middle in rows.flat_map(|row| columns.clone().map(move |column| [column as f64 + 0.5, row as f64 + 0.5])) {
            let [x, y] = [middle[0] - from[0], middle[1] - from[1]];
            let along = ((x * across + y * down) / squared_length).clamp(0.0, 1.0);
            self.cover(middle, colour, reach - ((x - along * across).powi(2) + (y - along * down).powi(2)).sqrt());
        }
    }

    /// Text whose middle is at a point. If it `is_upright`, it reads from the bottom to the top.
    pub fn text(&mut self, text: &str, middle: Point, is_upright: bool, colour: Colour) {
        let (start, glyphs) = (-width_of(text) / 2.0, spelt(text));
        for (at, glyph) in glyphs.chars().filter_map(|letter| get_raster(letter, FONT.0, FONT.1)).enumerate() {
            for (pixel, &ink) in glyph.pixels().iter().enumerate() {
                let along = start + at as f64 * LETTER_WIDTH + (pixel % glyph.width()) as f64;
                let below = (pixel / glyph.width()) as f64 - LINE_HEIGHT / 2.0;
                let [x, y] = if is_upright { [below, -along] } else { [along, below] };
                self.cover([middle[0].round() + x, middle[1].round() + y], colour, f64::from(ink) / 255.0);
            }
        }
    }

    pub fn write(&self, output: &mut Output) -> Result<()> {
        encode(self.size, (ColorType::Rgb, BitDepth::Eight), output, |put| put(self.pixels.as_flattened()))
    }
}
