"""The one decorator that turns a function into a kernel."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()


class _Cache(FunctionCache):
    """Numba's disk cache, keyed on all kernel sources: a kernel holds copies of those that it calls."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = IndexDataCacheFile(self.cache_path, self._impl.filename_base, _SOURCES)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import all that a compilation needs: a quarter of a second and 50 MB.
        rtsys.initialize(target_context)
        try:
            return self._load_overload(sig, target_context)
        except (OSError, EOFError, UnpicklingError):  # a damaged cache is no cache
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(
            OSError, EOFError, UnpicklingError
        ):  # a full disk costs the next run its head start, not this one its result
            super().save_overload(sig, data)


def kernel(function: Function) -> Function:
    """Compile on first use, as serial code that releases the GIL and divides by zero as NumPy does."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no writable folder: compile in every run
        compiled._cache = _Cache(function)
    return compiled
