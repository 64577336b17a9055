"""Fits the coefficients and tables of the maths library, and writes dyn/src/math/fitted/.

    python tools/fit.py            rewrites the files
    python tools/fit.py --check    fails if they differ from what it would write

It needs mpmath. Each fit's comment gives its own error in units of 2^-24 (f32) and 2^-53 (f64).
"""

import argparse
import importlib
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

FOLDER = Path(__file__).resolve().parent.parent / "dyn/src/math/fitted"
HEADER = "// Written by tools/fit.py. Do not edit.\n\nuse super::*;\n"

FAMILIES = [
    "special",
    "piecewise",
    "series",
    "bessel",
    "bessel_orders",
    "airy",
    "circular",
    "exponentials",
    "logarithms",
]
"""Each is a module of tools/fitting, and a file that is written. The slowest come first."""


def source(family: str) -> str:
    return "\n".join([HEADER, *importlib.import_module(f"fitting.{family}").definitions()])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--check", action="store_true", help="compare instead of writing")
    parser.add_argument("--only", choices=FAMILIES, help="one file")
    options = parser.parse_args()
    families = [options.only] if options.only else FAMILIES
    stale = False
    with ProcessPoolExecutor() as pool:
        for family, text in zip(families, pool.map(source, families)):
            path = FOLDER / f"{family}.rs"
            if not options.check:
                path.write_text(text)
            elif path.read_text() != text:
                print(f"{path} is not what the fitter writes", file=sys.stderr)
                stale = True
    return int(stale)


if __name__ == "__main__":
    sys.exit(main())
