"""Helpers that reduce import time. This module imports only the standard library."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_GC_THRESHOLD = 100_000


@contextmanager
def defer_garbage_collection() -> Iterator[None]:
    """Raise the garbage collector's threshold: it takes a quarter of a large import's time."""
    previous_threshold = gc.get_threshold()
    gc.set_threshold(_GC_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*previous_threshold)


@contextmanager
def block_import(module: str) -> Iterator[None]:
    """Make importing `module` raise ImportError within the block, unless already imported."""
    sys.modules.setdefault(module, None)  # type: ignore[arg-type]
    try:
        yield
    finally:
        if sys.modules[module] is None:
            del sys.modules[module]
