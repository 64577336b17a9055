// Written by tools/fit.py. Do not edit.

use super::*;

/// About 1/c for each interval's centre c.
pub const LOG_INVERSE: &Table = &Table { name: "log_inverse_f64", words: Words::U64(&[
    0x3ff642c85ab8442d, 0x3ff5555557e96aab, 0x3ff47ae149792000, 0x3ff3b13b161289d9,
    0x3ff2f684bfa8bed1, 0x3ff249249468e5b7, 0x3ff1a7b961c1c34f, 0x3ff11111122abbbc,
    0x3ff0842108f08421, 0x3ff0000000000000, 0x3fee1e1e1f9901e2, 0x3fec71c71d2ed71c,
    0x3feaf286bff195e5, 0x3fe999999b6ed333, 0x3fe861861af593cf, 0x3fe745d174cfa8ba,
]) };

/// -log of each inverse.
pub const LOG_CENTRE: &Table = &Table { name: "log_centre_f64", words: Words::U64(&[
    0xbfd522ae0c0a67d9, 0xbfd2696218f11b93, 0xbfcf991c77e8bb79, 0xbfca93ed4c0359e5,
    0xbfc5bf40790745b4, 0xbfc1178e91062c7c, 0xbfb9335e66d2d982, 0xbfb08598c61f3a0a,
    0xbfa0415d9f074443, 0x0000000000000000, 0x3faf0a30a6e842a5, 0x3fbe2707678562ea,
    0x3fc5ff3060ec0bd5, 0x3fcc8ff7be707a23, 0x3fd1675ca4e7020f, 0x3fd4618bc0e14ec3,
]) };

/// (log(1 + r) - r) / r^2. Error 0.51 and 0.08.
pub const LOG: Both<&[f64]> = Both(
    &[
        -0.5000001192092896, 0.33333954215049744, -0.24999158084392548, 0.19959735870361328,
        -0.16643059253692627, 0.15024816989898682, -0.13748762011528015, 0.07653497159481049,
    ],
    &[
        -0.4999999999999978, 0.33333333333340276, -0.2500000000341598, 0.19999999948754388,
        -0.16666652920712002, 0.14285818261139888, -0.1252032978884123, 0.11055133062205731,
    ],
);

/// A short first part of log(c) / 2 for each centre.
pub const HALF_LOG: Both<&Table> = Both(
    &Table { name: "half_log_f32", words: Words::U32(&[
        0xbe134800, 0xbdd4a000, 0xbd88c000, 0xbd042000, 0x00000000, 0x3d714000, 0x3de48000, 0x3e231000,
    ]) },
    &Table { name: "half_log_f64", words: Words::U64(&[
        0xbfc522ae07380000, 0xbfc2696211340000, 0xbfbf991c6cb40000, 0xbfba93ed3c8c0000,
        0xbfb5bf406b540000, 0xbfb1178e82280000, 0xbfa9335e5d580000, 0xbfa08598b5a00000,
        0xbf90415d89e00000, 0x0000000000000000, 0x3f9f0a30c0100000, 0x3fae27076e280000,
        0x3fb5ff3070a80000, 0x3fbc8ff7c79c0000, 0x3fc1675cabac0000, 0x3fc4618bc21c0000,
    ]) },
);

/// The rest of it.
pub const HALF_LOG_TAIL: Both<&Table> = Both(
    &Table { name: "half_log_tail_f32", words: Words::U32(&[
        0xb744226a, 0x35961ba9, 0x36e2fbb0, 0xb74c5acf, 0x00000000, 0xb6f891d5, 0xb5038656, 0xb7687bc7,
    ]) },
    &Table { name: "half_log_tail_f64", words: Words::U64(&[
        0xbd747af9c205931d, 0xbd7b724f077d6ecf, 0x3d5321a099af9906, 0x3d7261c90d415886,
        0xbd4ed8fdc149767e, 0x3d3b8421cc74be04, 0xbd64988ae1d5ea3f, 0x3d6c5f9775c02641,
        0xbd7d1111c05cf1d7, 0x0000000000000000, 0x3d562a6617cc9717, 0x3d77972f4f543fff,
        0xbd5b0b0de3077d7e, 0xbd765de53da27e11, 0xbd667c7f18ce0aa4, 0x3d67b09f42decded,
    ]) },
);

/// (atanh(r) - r) / r^3, in r^2. Error 0.00011 and 1.7e-06.
pub const ATANH: Both<&[f64]> = Both(
    &[0.333333283662796, 0.20018374919891357],
    &[0.3333333333333333, 0.200000000000814, 0.14285713228061728, 0.11116419217432809],
);

/// 1 / ln 2 in two parts.
pub const LOG2_E: Both<[f64; 2]> = Both(
    [1.4426950216293335, 1.925963033500011e-08],
    [1.4426950408889634, 2.0355273740931033e-17],
);

/// 1 / ln 10 in two parts.
pub const LOG10_E: Both<[f64; 2]> = Both(
    [0.4342944920063019, -1.0103049952192578e-08],
    [0.4342944819032518, 1.098319650216765e-17],
);

/// log10(2) in two positive parts.
pub const LOG10_2: Both<[f64; 2]> = Both(
    [0.3010299801826477, 1.5481331772093654e-08],
    [0.30102999566398114, 5.270742310347265e-17],
);

/// A first guess at the cube root on [1, 2]. Error 1.1e+04 and 1.5e+09.
pub const CBRT: Both<&[f64]> = Both(
    &[0.6215346455574036, 0.43941155076026917, -0.06030912697315216],
    &[
        0.4471459459985732, 0.9500796605237057, -0.6661434574733445, 0.38533211576506216,
        -0.14445476579604632, 0.03089982220277151, -0.0028591497890751243,
    ],
);
