"""What tools/accuracy.py measures. A module for a family of functions has `ROWS`."""

from . import bessel, special

ROWS = [*special.ROWS, *bessel.ROWS]
