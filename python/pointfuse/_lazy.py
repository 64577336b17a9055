"""Imports the modules that only some calls need, such as the one for pandas, and knows their classes without that."""

import functools
import importlib
import os
import sys
import threading
from typing import Any

# A child that is forked in the middle of another thread's import would wait for that import for ever.
_IMPORTING = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_IMPORTING.acquire, after_in_parent=_IMPORTING.release, after_in_child=_IMPORTING.release
    )


@functools.cache
def load(name: str) -> Any:
    with _IMPORTING:
        return importlib.import_module(name)


def is_subclass(kind: type, module: str, *names: str) -> bool:
    """Whether a class is one of these of a module. It imports nothing: if that is not loaded, it cannot be."""
    return any(issubclass(kind, getattr(sys.modules.get(module), name, ())) for name in names)
