"""The manual."""

import doctest
import inspect
from pathlib import Path

import pytest

import pointfuse as pf

MANUAL = Path(__file__).parents[2] / "docs" / "python.md"


@pytest.mark.parametrize("page", [MANUAL, MANUAL.with_name("numpy.md")], ids=lambda page: page.name)
def test_the_examples_run(page):
    failed, attempted = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert attempted and not failed


def test_every_public_name_is_in_the_manual():
    text = MANUAL.read_text(encoding="utf-8")
    for name in set(pf.__all__) - {"__version__", "Device"}:
        assert f"`{name}" in text and inspect.getdoc(getattr(pf, name))
