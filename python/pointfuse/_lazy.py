"""Imports the modules that only some calls need, such as the one for pandas."""

import functools
import importlib
import os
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
