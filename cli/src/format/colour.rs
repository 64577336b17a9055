//! Colours for real and complex values.

use std::f32::consts::TAU;

use clap::ValueEnum;
use pointfuse::Complex64;

#[derive(Clone, Copy, ValueEnum)]
pub enum Palette {
    Viridis,
    Inferno,
    Magma,
    Plasma,
    Cividis,
    Turbo,
    Cubehelix,
    #[value(alias = "grey")]
    Gray,
    RedBlue,
    Spectral,
}

/// A palette as a table of colours.
pub struct Gradient(Vec<[u8; 3]>);

impl Gradient {
    pub const LEVELS: usize = 1024;

    pub fn new(palette: Palette) -> Gradient {
        let gradient = match palette {
            Palette::Viridis => Some(colorous::VIRIDIS),
            Palette::Inferno => Some(colorous::INFERNO),
            Palette::Magma => Some(colorous::MAGMA),
            Palette::Plasma => Some(colorous::PLASMA),
            Palette::Cividis => Some(colorous::CIVIDIS),
            Palette::Turbo => Some(colorous::TURBO),
            Palette::Cubehelix => Some(colorous::CUBEHELIX),
            // Grey is linear, so that the values of an 8-bit picture come back as they were.
            Palette::Gray => None,
            Palette::RedBlue => Some(colorous::RED_BLUE),
            Palette::Spectral => Some(colorous::SPECTRAL),
        };
        let colour = |level: usize| {
            let along = level as f64 / (Self::LEVELS - 1) as f64;
            gradient.map_or([(along * 255.0).round() as u8; 3], |gradient| gradient.eval_continuous(along).into_array())
        };
        Gradient((0..Self::LEVELS).map(colour).collect())
    }

    /// The colour at a point from 0 to 1. Beyond those it is the colour at that end.
    #[inline]
    pub fn at(&self, along: f32) -> [u8; 3] {
        self.0[((along * Self::LEVELS as f32) as usize).min(Self::LEVELS - 1)]
    }
}

/// Converts between sRGB and the linear light in which colours mix.
pub struct Light {
    linear: [f32; 256],
    encoded: Vec<u8>,
}

impl Light {
    /// Enough levels that every sRGB value comes back as itself.
    const LEVELS: usize = 8192;

    pub fn new() -> Light {
        let decode = |value: f32| if value <= 0.04045 { value / 12.92 } else { ((value + 0.055) / 1.055).powf(2.4) };
        let linear: [f32; 256] = std::array::from_fn(|value| decode(value as f32 / 255.0));
        let mut encoded = Vec::with_capacity(Self::LEVELS + 1);
        for value in 0..=255 {
            let below = decode((f32::from(value) + 0.5) / 255.0) * Self::LEVELS as f32;
            encoded.resize((below as usize).min(Self::LEVELS) + 1, value);
        }
        Light { linear, encoded }
    }

    #[inline]
    pub fn linear(&self, colour: [u8; 3]) -> [f32; 3] {
        colour.map(|part| self.linear[usize::from(part)])
    }

    #[inline]
    pub fn encoded(&self, light: [f32; 3]) -> [u8; 3] {
        light.map(|part| self.encoded[((part * Self::LEVELS as f32 + 0.5) as usize).min(Self::LEVELS)])
    }

    /// Domain colouring. The hue is the angle, red where `z` is positive. Zeros are black and poles white,
    /// with a faint ring at each doubling of the magnitude.
    pub fn domain(&self, z: Complex64) -> [u8; 3] {
        /// The hue of red in Oklab, in radians.
        const RED: f32 = 0.08 * TAU;
        let doublings = (z.norm().log2() as f32).clamp(-64.0, 64.0);
        let level = 1.0 / (1.0 + (-0.3 * (doublings + 2.0)).exp());
        let strength = 4.0 * level * (1.0 - level);
        let lightness = level + 0.06 * strength * (doublings - doublings.floor() - 0.5);
        let (sine, cosine) = (z.arg() as f32 + RED).sin_cos();
        self.encoded(from_oklab([lightness, 0.15 * strength * cosine, 0.15 * strength * sine]))
    }
}

/// Linear sRGB from Oklab, the perceptual colour space that Björn Ottosson published in 2020.
fn from_oklab(colour: [f32; 3]) -> [f32; 3] {
    const TO_CONES: [[f32; 3]; 3] = [[1.0, 0.39634, 0.21580], [1.0, -0.10556, -0.06385], [1.0, -0.08948, -1.29149]];
    const TO_RGB: [[f32; 3]; 3] =
        [[4.07674, -3.30771, 0.23097], [-1.26844, 2.60976, -0.34132], [-0.00420, -0.70342, 1.70762]];
    let times = |matrix: [[f32; 3]; 3], v: [f32; 3]| matrix.map(|row| row[0] * v[0] + row[1] * v[1] + row[2] * v[2]);
    times(TO_RGB, times(TO_CONES, colour).map(|cone| cone * cone * cone))
}
