"""Times data that has holes, and prints each row as a line of JSON.

    python benches/missing.py [polars] [masks] [groups]

Every call makes its own output, as Polars' do.
"""

import sys
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

import pointfuse as pf
from timing import Run, in_turn, report
from workloads import LARGE

SHARE_MISSING = 0.05
SECONDS = 1.0

rng = np.random.default_rng(0)
a, b, c = map(pl.col, "abc")


def columns(names: str) -> dict[str, Any]:
    return {name: np.ma.array(rng.uniform(1, 2, LARGE), mask=rng.random(LARGE) < SHARE_MISSING) for name in names}


def frame_with_nulls() -> Any:
    series = [pl.Series(name, x.data).set(pl.Series(x.mask), None) for name, x in columns("abc").items()]
    return pl.DataFrame(series)


def collect(engine: str, query: Any) -> Any:
    return query.collect(engine=engine)


def against_polars(name: str, frame: Any, ours: Any, theirs: Any, engine: str = "in-memory") -> None:
    """`engine` runs our expression. Polars' own runs on both."""
    query, own = frame.lazy().select(result=ours), frame.lazy().select(result=theirs)
    assert_frame_equal(query.collect(engine=engine), own.collect())
    runs: dict[str, Run] = {
        "ours": partial(collect, engine, query),
        "Polars, in memory": partial(collect, "in-memory", own),
        "Polars, streaming": partial(collect, "streaming", own),
    }
    report("polars", name, in_turn(runs, SECONDS), LARGE)


def polars() -> None:
    frame = frame_with_nulls()
    seven = pf.expr("(a*b + c) * (a - b) / (c + 2) + 1"), (a * b + c) * (a - b) / (c + 2) + 1
    maths = pf.expr("sin(a)*cos(b) + exp(-c)"), a.sin() * b.cos() + (-c).exp()
    for name, expressions in [("seven operations", seven), ("sin, cos and exp", maths)]:
        against_polars(name, frame, *expressions)
        against_polars(f"{name}, streaming", frame, *expressions, engine="streaming")
        against_polars(f"{name}, no nulls", frame.fill_null(1.5), *expressions)
    against_polars("a - mean(a)", frame, pf.expr("a - mean(a)"), a - a.mean())


def groups() -> None:
    for count in [100, 10_000]:
        frame = frame_with_nulls().with_columns(key=rng.integers(0, count, LARGE))
        ours, theirs = pf.expr("exp(a) / sum(exp(a))"), a.exp() / a.exp().sum()
        against_polars(f"softmax over {count:,} groups", frame, ours.over("key"), theirs.over("key"))


def masks() -> None:
    masked = columns("ab")
    plain = {name: x.data for name, x in masked.items()}
    for formula, in_numpy in [("a*b + 1", lambda: masked["a"] * masked["b"] + 1), ("mean(a)", masked["a"].mean)]:
        assert np.ma.allclose(pf.evaluate(formula, masked), in_numpy())
        runs: dict[str, Run] = {
            "ours": partial(pf.evaluate, formula, masked),
            "Ourselves, no mask": partial(pf.evaluate, formula, plain),
            "numpy.ma": in_numpy,
        }
        report("masks", formula, in_turn(runs, SECONDS), LARGE)


if __name__ == "__main__":
    for section in sys.argv[1:] or ["polars", "groups", "masks"]:
        {"polars": polars, "groups": groups, "masks": masks}[section]()
