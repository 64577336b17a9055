"""Measures the special functions, and SciPy's, against mpmath. It prints the table of docs/accuracy.md.

    python tools/accuracy.py [--regions] [--count N] [WORD ...]

A word chooses the rows that have it in their formulas. It needs the Python module, SciPy and mpmath.
"""

import argparse
import math
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from measuring import ROWS
from measuring.rows import cases, ours, peers

PRECISIONS = ["float64", "float32"]


def shown(error: float) -> str:
    """Rounded up."""
    if error > 1e15:
        return "all digits"
    return f"{math.ceil(error * 10) / 10}" if error < 10 else f"{math.ceil(error)}" if error < 1e4 else f"{error:.0e}"


def worst_errors(count: int, index: int) -> dict[str, list[float]]:
    """For each region of a row, our worst error and SciPy's in each precision."""
    row = ROWS[index]
    found: dict[str, list[float]] = {region: [] for region in row.regions}
    for region, errors in found.items():
        for precision in PRECISIONS:
            drawn = cases(row, region, precision, count)
            errors += [max(side(row, drawn), default=0) for side in (ours, peers)]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", help="all rows by default")
    parser.add_argument("--count", type=int, default=200, help="cases for each region and precision")
    parser.add_argument("--regions", action="store_true", help="print a line for each region")
    options = parser.parse_args()
    chosen = [at for at, row in enumerate(ROWS) if any(word in row.formula for word in options.words or [""])]
    print("| Function | Worst in f64 | SciPy | Worst in f32 | SciPy | Bound |\n" + "|---" * 6 + "|")
    with ProcessPoolExecutor() as pool:
        for index, found in zip(chosen, pool.map(partial(worst_errors, options.count), chosen)):
            row = ROWS[index]
            lines = {f", {region}": errors for region, errors in found.items()}
            for place, errors in (lines if options.regions else {"": list(map(max, zip(*lines.values())))}).items():
                print(f"| `{row.formula}`{place} | {' | '.join(map(shown, errors))} | {row.bound:g} |", flush=True)


if __name__ == "__main__":
    main()
