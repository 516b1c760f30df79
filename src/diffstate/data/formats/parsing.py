"""Blame a file for whatever goes wrong while it is parsed."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from diffstate.errors import InputError, Unreadable


@contextmanager
def parsing(path: Path | str, kind: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about old encodings, and R classes that are not needed
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise Unreadable(
            f"Cannot read {path} as {kind} ({error}). If it is damaged, export or download it again."
        ) from error
