//! The functions of `math::special` in either precision. `f32` goes by way of `f64`, and so is nearly always rounded correctly.

use crate::math::lane::Real;
use crate::math::special;

macro_rules! by_way_of_f64 {
    ($($name:ident($($operand:ident),*))*) => {$(
        #[doc = concat!("`", stringify!($name), "`, as the table of operations describes it.")]
        #[inline(always)]
        pub fn $name<R: Real>($($operand: R),*) -> R {
            R::from_f64(special::$name($($operand.to_f64()),*))
        }
    )*};
}

by_way_of_f64! {
    erfcx(x) erfi(x) dawsn(x) log_ndtr(x) voigt_profile(x, sigma, gamma)
    digamma(x) beta(a, b) betaln(a, b) binom(n, k)
    gammainc(a, x) gammaincc(a, x) gammainc_slope(a, x) gamma_density(a, x) betainc(a, b, x) beta_density(a, b, x)
    ellipk(m) ellipe(m) expi(x) exp1(x) sinint(x) cosint(x) lambertw(x) lambertwm1(x)
    zeta(s) zeta_slope(s) hurwitz_zeta(s, q) hurwitz_zeta_slope(s, q)
    j0(x) j1(x) y0(x) y1(x) i0(x) i1(x) k0(x) k1(x) i0e(x) i1e(x) k0e(x) k1e(x)
    jv(order, x) yv(order, x) iv(order, x) kv(order, x) airyai(x) airyaiprime(x) airybi(x) airybiprime(x)
    eval_legendre(n, x) eval_chebyt(n, x) eval_hermite(n, x) eval_laguerre(n, x)
    gegenbauer(n, alpha, x) generalised_laguerre(n, alpha, x)
}

/// The sine integral and the cosine integral.
pub fn sici<R: Real>(x: R) -> [R; 2] {
    special::sici(x.to_f64()).map(R::from_f64)
}

/// Ai, Ai', Bi and Bi'.
pub fn airy<R: Real>(x: R) -> [R; 4] {
    special::airy(x.to_f64()).map(R::from_f64)
}
