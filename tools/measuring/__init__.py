"""What tools/accuracy.py measures. A module for a family of functions has `ROWS`."""

from . import special

ROWS = [*special.ROWS]
