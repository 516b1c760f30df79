"""Reading users' text, and writing that never replaces anything unasked or leaves half a result under its name."""

import gzip
import os
import shutil
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from diffstate.errors import InputError

PathLike = str | os.PathLike[str]

_PARTIAL = ".diffstate-partial-"
_OVERWRITE = "--overwrite (overwrite=True in Python)"


def read_text(path: Path, what: str, remedy: str) -> str:
    """UTF-8 text, which may be gzipped. `what` names the file in an error."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            return file.read()
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise InputError(f"Cannot read {what} ({error}). {remedy}") from error


def check_file(path: PathLike, overwrite: bool) -> None:
    """Refuse, before any work, a file that is in the way or cannot be written."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or replace it with {_OVERWRITE}.")
    _check_writable(path.parent)


def check_folder(folder: PathLike, marker: str, overwrite: bool) -> None:
    """Refuse, before any work, a folder that is in use. Only one that holds `marker` may be overwritten."""
    folder = Path(folder)
    _check_writable(folder)
    if not folder.exists() or all(entry.name.startswith(_PARTIAL) for entry in folder.iterdir()):
        return
    if not (folder / marker).exists():
        raise InputError(f"{folder} is not empty, and holds no earlier results. Choose a new or empty folder.")
    if not overwrite:
        raise InputError(f"{folder} holds earlier results. Choose a new folder, or replace them with {_OVERWRITE}.")


@contextmanager
def new_file(path: PathLike, overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch path, which becomes `path` if the block completes."""
    path = Path(path)
    check_file(path, overwrite)
    with _scratch(path.parent, path) as scratch:
        yield scratch / path.name
        check_file(path, overwrite)
        (scratch / path.name).replace(path)


@contextmanager
def new_folder(folder: PathLike, marker: str, overwrite: bool = False, stale: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder, whose files move to `folder` if the block completes.

    `marker` is the file that says a folder is whole. An existing folder keeps its identity and other files,
    except those in `stale`, which would describe what it held before.
    """
    folder = Path(folder)
    check_folder(folder, marker, overwrite)
    with _scratch(folder if folder.exists() else folder.parent, folder) as scratch:
        yield scratch
        check_folder(folder, marker, overwrite)
        if not folder.exists():
            scratch.rename(folder)
            return
        for name in (marker, *stale):
            (folder / name).unlink(missing_ok=True)
        for entry in sorted(scratch.iterdir(), key=lambda entry: entry.name == marker):
            entry.replace(folder / entry.name)


def _check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, where a folder is needed. Choose another place.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"There is no permission to write in {nearest}. Choose another place.")


@contextmanager
def _scratch(parent: Path, target: Path) -> Iterator[Path]:
    scratch = parent / f"{_PARTIAL}{uuid.uuid4().hex[:8]}"
    try:
        scratch.mkdir(parents=True)
        yield scratch
    except OSError as error:
        raise InputError(f"Could not write {target}: {error}. Check free space and permissions.") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
