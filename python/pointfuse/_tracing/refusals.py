"""Errors that name the user's own line, and the trace that this thread is making."""

import linecache
import os
import sys
import threading
import traceback
from collections.abc import Iterable
from types import CodeType, FrameType, TracebackType
from typing import Any, NoReturn

from .._dispatch import Outs, Settings

_PACKAGE = os.path.dirname(os.path.dirname(__file__))

OUTSIDE = "compute that outside the compiled function, and pass its result in"
SUPPORTED = "bool, integers, float16 to float64, or complex"


class _Thread(threading.local):
    trace: Any = None


THREAD = _Thread()


def refuse(problem: str, advice: str) -> NoReturn:
    """Ends the trace. If the function catches the error, it is raised again afterwards."""
    trace = THREAD.trace
    if trace is None:
        raise TypeError(f"{problem}: {advice}")
    if trace.library_call and not trace.is_too_long:
        problem, advice = f"`{trace.library_call}` cannot be compiled with these arguments", OUTSIDE
    error = TypeError(f"{problem}: {advice}{line_among(traceback.walk_stack(sys._getframe()), trace.code)}")
    trace.refusal = trace.refusal or error
    raise error


def refuse_settings(out: Outs, settings: Settings) -> None:
    """Refuses any that are given to a compiled function which a traced one calls."""
    if out is not None or settings != Settings():
        raise TypeError("`out`, `seed` and `shape` cannot be given inside a traced function")


def line_among(frames: Iterable[tuple[FrameType, int]], code: CodeType | None) -> str:
    """The first line of the user's own code among frames, to end a message. Failing that, where `code` starts."""
    for frame, line in frames:
        if getattr(frame.f_globals, "is_users", False):
            return _shown(frame.f_code, line)
    return _shown(code, code.co_firstlineno) if code else ""


def _shown(code: CodeType, line: int) -> str:
    text = linecache.getline(code.co_filename, line).strip()
    return f'\n  File "{code.co_filename}", line {line}, in {code.co_name}' + (f"\n    {text}" if text else "")


def is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_PACKAGE)


def without_our_frames(error: BaseException) -> BaseException:
    entries, entry, kept = [], error.__traceback__, None
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    for entry in reversed(entries):
        if not is_ours(entry.tb_frame):
            kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return error.with_traceback(kept)
