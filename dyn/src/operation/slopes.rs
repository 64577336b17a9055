//! The derivatives of special functions that are too long for their rows.
//!
//! The usual formula of each cancels somewhere, and a series takes over there.

/// Defines `fading(u)`, which is -(u + 3u^2 + 15u^3 + ...). At u = 1 / (2 x^2) it is the slope of Dawson's integral for
/// a large x.
macro_rules! fading {
    () => {
        "fn fading(u) = -u * (1 + 3*u * (1 + 5*u * (1 + 7*u * (1 + 9*u * (1 + 11*u * (1 + 13*u * (1 + 15*u)))))))\n"
    };
}

/// Defines `wofz_slope(t, w)`, where `w` is `wofz(t)`.
macro_rules! wofz_slope {
    () => {
        concat!(
            fading!(),
            "fn wofz_slope(t, w) {
                is_far = abs2(t) > 256 and (imag(t) >= 0 or real(square(t)) > 256)
                where(is_far, 1.1283791670955126i * fading(0.5 / square(t)), 1.1283791670955126i - 2 * t * w)
            }\n"
        )
    };
}

/// Defines `by_x` and `by_gamma`, the slopes of `voigt_profile`. Without a normal part they are those of Cauchy's density.
macro_rules! voigt_slopes {
    () => {
        concat!(
            wofz_slope!(),
            "point = complex(like(r, x), z); scaled = point * (0.7071067811865476 / like(r, y))
            mixed = wofz_slope(scaled, wofz(scaled)) * (0.28209479177387814 / square(like(r, y)))
            both = where(y == 0, -0.3183098861837907i / square(point), mixed)
            by_x = real(both); by_gamma = -imag(both)\n"
        )
    };
}

pub const DAWSN: &str =
    concat!(fading!(), "where(abs(like(r, x)) > 16, fading(0.5 / square(like(r, x))), 1 - 2 * r * x) * d");
pub const ERFCX: &str = concat!(
    fading!(),
    "where(x > 16, -1.1283791670955126 * fading(-0.5 / square(like(r, x))), 2 * r * x - 1.1283791670955126) * d"
);
pub const WOFZ: &str = concat!(wofz_slope!(), "wofz_slope(like(r, x), r) * d");

pub const VOIGT_BY_X: &str = concat!(voigt_slopes!(), "by_x * d");
pub const VOIGT_BY_GAMMA: &str = concat!(voigt_slopes!(), "by_gamma * d");
/// Scaling all three arguments divides the profile by the scale. Far out that cancels, and the profile is nearly
/// Cauchy's, which spreads as heat does.
pub const VOIGT_BY_SIGMA: &str = concat!(
    voigt_slopes!(),
    "v = square(y / point); far = real(0.6366197723675814i * v / point * (1 + 6*v * (1 + 7.5*v * (1 + 28/3*v * (1 + 11.25*v)))))
    where(y == 0, 0, where(abs2(v) < 1e-6, far, -(r + x * by_x + z * by_gamma)) / y) * d"
);

pub const SINC: &str = "
    t = pi * like(r, x); u = t * t
    near = -pi/3 * t * (1 - u/10 * (1 - u/28 * (1 - u/54 * (1 - u/88 * (1 - u/130 * (1 - u/180))))))
    where(abs(u) < 0.3, near, (cos(pi * (like(r, x) - 2 * round(real(like(r, x)) / 2))) - r) / x) * d";

pub const ELLIPK: &str = "
    m = like(r, x)
    rest = 1 + 121/120*m * (1 + 169/168*m * (1 + 225/224*m * (1 + 289/288*m * (1 + 361/360*m))))
    near = pi/8 * (1 + 9/8*m * (1 + 25/24*m * (1 + 49/48*m * (1 + 81/80*m * rest))))
    where(abs(m) < 0.03, near, where(m == 1, inf, (ellipe(m) / (1 - m) - r) / (2 * m))) * d";
pub const ELLIPE: &str = "
    m = like(r, x)
    rest = 1 + 99/120*m * (1 + 143/168*m * (1 + 195/224*m * (1 + 255/288*m * (1 + 323/360*m))))
    near = -pi/8 * (1 + 3/8*m * (1 + 15/24*m * (1 + 35/48*m * (1 + 63/80*m * rest))))
    where(abs(m) < 0.03, near, (r - ellipk(m)) / (2 * m)) * d";

/// Where `x - y` is a negative whole number the coefficient is 0 and digamma has a pole, so the slope is their limit.
macro_rules! binom_parts {
    () => {
        "n = like(r, x); k = like(r, y); rest = n - k
        fn is_pole(t) = t < 0 and t == floor(t)
        fn beside(t, n) = (1 - 2 * (t % 2)) / (t * binom(n - t, n))
        by_rest = where(is_pole(rest), beside(rest, n), -r * digamma(rest + 1))
        by_k = where(is_pole(k), beside(k, n), -r * digamma(k + 1))\n"
    };
}

pub const BINOM_BY_N: &str = concat!(binom_parts!(), "(r * digamma(n + 1) + by_rest) * d");
pub const BINOM_BY_K: &str = concat!(binom_parts!(), "(by_k - by_rest) * d");

// Bessel functions of order 1 divide by `x`. Near 0 that quotient is its series, which has the right derivatives in turn.
pub const J1: &str = "
    s = square(like(r, x))
    (j0(x) - where(s < 0.001, 0.5 - s * (1/16 - s * (1/384 - s / 18432)), r / x)) * d";

pub const I1: &str = "
    s = square(like(r, x))
    (i0(x) - where(s < 0.001, 0.5 + s * (1/16 + s * (1/384 + s / 18432)), r / x)) * d";

// The slopes of the scaled ones cancel for a large `x`, so they are taken in `f64`, and from 2000 on are asymptotic series.
pub const I0E: &str = "
    t = f64(x); u = 1 / abs(t)
    far = -sign(t) * i0e(t) * u * (1/2 + u * (1/8 + u * (1/8 + u * 25/128)))
    like(r, where(abs(t) < 2000, i1e(t) - sign(t) * i0e(t), far)) * d";

pub const I1E: &str = "
    t = f64(x); u = 1 / abs(t); s = t * t
    quotient = where(s < 0.001, (0.5 + s * (1/16 + s * (1/384 + s / 18432))) * exp(-abs(t)), i1e(t) / t)
    far = i1e(t) / t * (u * (3/8 + u * (3/8 + u * 63/128)) - 1/2)
    like(r, where(abs(t) < 2000, i0e(t) - sign(t) * i1e(t) - quotient, far)) * d";

pub const K0E: &str = "
    t = f64(x); u = 1 / t
    far = k0e(t) * u * (u * (1/8 - u * (1/8 - u * 25/128)) - 1/2)
    like(r, where(t < 2000, k0e(t) - k1e(t), far)) * d";

pub const K1E: &str = "
    t = f64(x); u = 1 / t
    far = -k1e(t) * u * (1/2 + u * (3/8 - u * (3/8 - u * 63/128)))
    like(r, where(t < 2000, k1e(t) * (1 - u) - k0e(t), far)) * d";
