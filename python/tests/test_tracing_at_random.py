"""Random programs of views, assignments and masks, on arguments that may overlap, against their plain runs."""

import os
import random

import numpy as np
import pytest
from plainly import assert_same, sharing

import pointfuse as pf
from pointfuse._tracing import schedule

SEEDS = int(os.environ.get("POINTFUSE_SEEDS", "60"))

VALUES = """{a} + {b}
{a} * 0.5 - {b}
np.tanh({a}) + k
np.where({a} > 0.4, {b}, k)
np.roll({a}, 1) - {b}
np.roll({a}, (1, -2), (0, -1))
{a} - {b}.mean()
{a} / (1 + np.abs({b}).sum(axis=0))
np.cumsum({a}, axis=-1) / 4
np.sort({a}, axis=0)
{a}.copy()
np.zeros_like({a})
np.full({a}.shape, k)
np.stack([{a}, {b}])[1]
np.concatenate([{a}[1:], {b}[:1]])
{a}[({b}.ravel()[: len({a})] > 0.5) * -1]
{a}
{a}""".splitlines()

STATEMENTS = """{new} = {value}
{new} = {value}
{new} = {view}
{new} = {view}
{a}[...] = {value}
{a}[...] = {value}
{a} += {b}
{a} *= 0.75
{a}[{index}] = k
{a}[{index}] = {b}[{index}]
{a}[{index}] -= ({value})[{index}]
{a}[0] = {b}[-1]
{a}[1:] = {b}[:-1] * 0.5 + {a}[:-1]
{a}[{b} > 0.5] = 0.25
{a}[{b} < 0.5] += {b}[{b} < 0.5]
{a}[[0, -1]] = k
np.add({a}, 1, out={b}, where={a} < 0.6)
k = k * 0.5 + {a}.flatten()[-1]
k = {a}.max() / 2""".splitlines()


def random_index(choose, shape):
    def item(extent):
        start = choose.randrange(extent)
        return choose.choice([":", "::-1", "::2", f"{start}", f"{start}:", f":{start + 1}", f"{start}::-2"])

    items = [item(extent) for extent in shape[: choose.randint(1, len(shape))]]
    return ", ".join(items if any(":" in item for item in items) or len(items) < len(shape) else [*items[:-1], ":"])


def random_line(choose, arrays):
    a = choose.choice(list(arrays))
    b = choose.choice([name for name, own in arrays.items() if own.shape == arrays[a].shape])
    index = random_index(choose, arrays[a].shape)
    views = [f"{a}[{index}]"] * 4 + [f"{a}.T", f"{a}.reshape(-1)", f"{a}.reshape(-1, 2)", f"{a}[None]", f"{a}.ravel()"]
    value = choose.choice(VALUES).format(a=choose.choice([a, b]), b=b)
    parts = {"new": f"v{len(arrays)}", "value": value, "view": choose.choice(views), "index": index}
    return choose.choice(STATEMENTS).format(a=a, b=b, **parts)


def arguments_in(memory, layout):
    views = [(memory[:6, :4], memory[6:, 4:]), (memory[:6, :4], memory[1:7, 1:5]), (memory[:6, ::2], memory[:6, 1::2])]
    views += [(memory[:3].reshape(6, 4), memory[3:6].reshape(4, 6).T), (memory[:6, :4],) * 2]
    return (*views[layout], 0.3)


def random_program(choose):
    x, y, k = arguments_in(np.ones((12, 8)), 0)
    scope, lines = {"x": x, "y": y, "k": k}, []
    for _ in range(choose.randint(2, 14)):
        line = random_line(choose, {name: own for name, own in scope.items() if isinstance(own, np.ndarray)})
        try:
            exec(line, {"np": np}, scope)  # noqa: S102
            lines.append(line)
        except (IndexError, ValueError):
            pass
    returned = choose.sample(list(scope), choose.randint(1, 3))
    source = "def f(x, y, k):\n " + "\n ".join([*lines, f"return {', '.join(returned)},"])
    exec(source, scope := {"np": np})  # noqa: S102
    return scope["f"], source


@pytest.mark.parametrize("has_short_runs", [False, True])
def test_random_programs(has_short_runs, monkeypatch):
    if has_short_runs:
        for name, value in [("_LEAST_TRIMMED", 1), ("_MOST_NODES", 5), ("_MOST_STORES", 2)]:
            monkeypatch.setattr(schedule, name, value)
    for seed in range(has_short_runs, 2 * SEEDS, 2):
        choose = random.Random(seed)
        function, source = random_program(choose)
        compiled = pf.compile(function)
        for layout in choose.choices(range(5), k=3):
            memory = np.random.default_rng(seed).random((12, 8))
            plain = memory.copy()
            ours, theirs = arguments_in(memory, layout), arguments_in(plain, layout)
            try:
                actual, expected = compiled(*ours), function(*theirs)
                assert_same((actual, memory), (expected, plain))
                assert sharing(actual, ours) == sharing(expected, theirs)
            except Exception as error:
                error.add_note(f"seed {seed}, layout {layout}\n{source}")
                raise
