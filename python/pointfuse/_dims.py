"""Reductions along a dimension that is given by name, as in `mean(x, dim="time")`.

The graph knows only numbered axes. A function lists the names that it uses in `_dims`, and its graph has them as the
axes from `FIRST_NAMED_AXIS` on, which no array has. A call with labelled arrays then finds each name among the labels.
Several dimensions, as in `dim=("y", "x")`, are one axis too, whose name is the text of their tuple.
"""

import re

from ._native import FIRST_NAMED_AXIS, FormulaError

# Comments and names in backticks are matched only to be passed over.
_PASSED_OVER = r"#[^\n]*|`[^`]*`"
_NAME = r"""(?:"[^"\n]+"|'[^'\n]+')"""
_NAMES = rf"[(\[]\s*{_NAME}(?:\s*,\s*{_NAME})*[\s,]*[)\]]"
_DIM = re.compile(_PASSED_OVER + rf"|[,(]\s*dim\s*=\s*({_NAME}|{_NAMES})(?=\s*[,)])")
_AXIS = re.compile(_PASSED_OVER + r"|\baxis=(\d+)")


def axis_of(name: str, names: list[str]) -> int:
    """The axis that stands for a name, which is added to `names` if it is new."""
    if name not in names:
        names.append(name)
    return FIRST_NAMED_AXIS + names.index(name)


def name_of(axis: int | None, names: list[str]) -> str | None:
    """The name that an axis stands for, if any."""
    return names[axis - FIRST_NAMED_AXIS] if axis is not None and 0 <= axis - FIRST_NAMED_AXIS < len(names) else None


def each_of(name: str) -> list[str]:
    """The dimensions that one of a function's names stands for."""
    return _unquoted(name) if re.fullmatch(_NAMES, name) else [name]


def _unquoted(text: str) -> list[str]:
    return [quoted[1:-1] for quoted in re.findall(_NAME, text)]


def _quoted(dims: list[str]) -> str:
    listed = ", ".join(f"'{dim}'" if '"' in dim else f'"{dim}"' for dim in dims)
    return listed if len(dims) == 1 else f"({listed})"


def with_numbers(text: str) -> tuple[str, list[str]]:
    """A formula with `axis` for each `dim`, and the names. Its bytes keep their places, for errors to point at."""
    names: list[str] = []

    def numbered(found: re.Match[str]) -> str:
        if not found.lastindex:
            return found[0]
        dims = _unquoted(found[1])
        axis = axis_of(dims[0] if len(dims) == 1 else _quoted(dims), names)
        if axis > 99:
            raise FormulaError(f"a formula can name at most {100 - FIRST_NAMED_AXIS} dimensions")
        return f"{found[0][0]}axis={axis}".ljust(len(found[0].encode()))

    return _DIM.sub(numbered, text), names


def with_names(text: str, names: list[str]) -> str:
    """A printed formula with `dim` for each axis that stands for a name."""

    def named(found: re.Match[str]) -> str:
        name = name_of(int(found[1]), names) if found[1] else None
        return found[0] if name is None else f"dim={_quoted(each_of(name))}"

    return _AXIS.sub(named, text)
