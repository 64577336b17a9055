"""A seeded slice of what tools/accuracy.py measures, against mpmath."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2] / "tools"))

from measuring import ROWS, rows


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.formula)
def test_each_function_is_within_its_bound(row):
    for precision, count in [("float64", 10), ("float32", 3)]:
        for region in row.regions:
            cases = rows.cases(row, region, precision, count)
            assert precision == "float32" or cases.exact
            for error, *arguments in zip(rows.ours(row, cases), *cases.arguments):
                assert error <= row.bound, f"{precision}, {region}: {arguments}"
