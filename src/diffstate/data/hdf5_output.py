"""Write an HDF5 file. The library crashes the process after a failed write, so it is told of none."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py


class _Forgiving(io.FileIO):
    """Keeps its first error, a full disk or an interrupt, for `check` to raise."""

    failure: BaseException | None = None

    def write(self, content: Any) -> int:
        try:
            rest = memoryview(content).cast("B")
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except (OSError, KeyboardInterrupt) as error:
            self.failure = error
        return len(content)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return 0

    def check(self) -> None:
        if self.failure:
            raise self.failure


@contextmanager
def new_hdf5(path: Path) -> Iterator[tuple[h5py.File, Callable[[], None]]]:
    """The open file, and a function that raises at once what would else be raised at the end."""
    with _Forgiving(path, "w+") as raw:
        try:
            with h5py.File(raw, "w") as file:
                yield file, raw.check
        finally:
            raw.check()
