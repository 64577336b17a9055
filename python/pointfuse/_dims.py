"""Reductions along a dimension that is given by name, as in `mean(x, dim="time")`.

The graph knows only numbered axes. A function lists the names that it uses in `_dims`, and its graph has them as the
axes from `FIRST_NAMED_AXIS` on, which no array has. A call with labelled arrays then finds each name among the labels.
"""

import re

from ._native import FIRST_NAMED_AXIS, FormulaError

# Comments and names in backticks are matched only to be passed over.
_PASSED_OVER = r"#[^\n]*|`[^`]*`"
_DIM = re.compile(_PASSED_OVER + r"""|[,(]\s*dim\s*=\s*(?:"([^"\n]+)"|'([^'\n]+)')(?=\s*[,)])""")
_AXIS = re.compile(_PASSED_OVER + r"|\baxis=(\d+)")


def axis_of(name: str, names: list[str]) -> int:
    """The axis that stands for a name, which is added to `names` if it is new."""
    if name not in names:
        names.append(name)
    return FIRST_NAMED_AXIS + names.index(name)


def name_of(axis: int | None, names: list[str]) -> str | None:
    """The name that an axis stands for, if any."""
    return names[axis - FIRST_NAMED_AXIS] if axis is not None and 0 <= axis - FIRST_NAMED_AXIS < len(names) else None


def with_numbers(text: str) -> tuple[str, list[str]]:
    """A formula with `axis` for each `dim`, and the names. Its bytes keep their places, for errors to point at."""
    names: list[str] = []

    def numbered(found: re.Match[str]) -> str:
        if not found.lastindex:
            return found[0]
        axis = axis_of(found[found.lastindex], names)
        if axis > 99:
            raise FormulaError(f"a formula can name at most {100 - FIRST_NAMED_AXIS} dimensions")
        return f"{found[0][0]}axis={axis}".ljust(len(found[0].encode()))

    return _DIM.sub(numbered, text), names


def with_names(text: str, names: list[str]) -> str:
    """A printed formula with `dim` for each axis that stands for a name."""

    def named(found: re.Match[str]) -> str:
        name = name_of(int(found[1]), names) if found[1] else None
        return found[0] if name is None else f"dim='{name}'" if '"' in name else f'dim="{name}"'

    return _AXIS.sub(named, text)
