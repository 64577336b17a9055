"""The special functions, other than Bessel's and Airy's."""

from mpmath import mp
from scipy import special

from .rows import Row, even, signed, spread

ROWS = [
    Row(
        "erfc(x)",
        special.erfc,
        mp.erfc,
        {"middle": even(-4, 4), "tail": even(4, 27), "tiny": signed(spread(1e-320, 0.1))},
        bound=4,
    ),
]
