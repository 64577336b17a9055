"""Checks a collection of band formulas against NumPy, and prints a digest of each back end's bits.

    python benches/indices.py FORMULAS.json BACKEND ...

The file is a JSON object of formulas in Python's syntax. Equal digests mean equal results, on any machine.
"""

import hashlib
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

import pointfuse as pf

PIXELS = 10_007
BATCH = 14


def band(name: str, dtype: str) -> Any:
    if name.endswith("exp"):
        # These are exponents, not bands. NumPy's integer powers would wrap, where ours are floats.
        return 1.5
    values = np.random.default_rng(list(name.encode())).random(PIXELS)
    values[::101] = 0
    return (values * 65535 if dtype == "uint16" else values).astype(dtype)


def check(formula: str, bands: dict[str, Any], result: Any) -> bool:
    """Whether the result is NumPy's to the bit. It must be, unless the formula has a power."""
    widened = {
        name: array.astype(np.int64) if np.result_type(array) == np.uint16 else array for name, array in bands.items()
    }
    expected = eval(formula, {}, widened)
    if np.array_equal(result, expected, equal_nan=True):
        return True
    assert "**" in formula, formula
    # Each power may differ in its last bit, which a later difference can magnify.
    close = np.isclose(result, expected, rtol=1000 * np.finfo(expected.dtype).eps, atol=0, equal_nan=True)
    assert close.mean() > 0.995, (formula, close.mean())
    return False


def main() -> None:
    np.seterr(all="ignore")
    formulas = list(json.loads(Path(sys.argv[1]).read_text(encoding="utf-8")).values())
    for backend in sys.argv[2:]:
        for dtype in ["uint16", "float32"]:
            digest, exact = hashlib.sha256(), 0
            for first in range(0, len(formulas), BATCH):
                batch = formulas[first : first + BATCH]
                function = pf.compile(f"({', '.join(batch)})", backend=backend)
                bands = {name: band(name, dtype) for name in function.inputs}
                for formula, result in zip(batch, function(**bands), strict=True):
                    exact += check(formula, bands, result)
                    digest.update(np.where(np.isnan(result), 0, result).tobytes() + np.isnan(result).tobytes())
            print(
                f"{backend:12} {dtype:8} {len(formulas)} agree with NumPy, {exact} to the bit: {digest.hexdigest()[:16]}"
            )


if __name__ == "__main__":
    main()
