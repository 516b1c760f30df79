"""Progress on standard error, for work that has taken a while: a bar in a terminal, and lines in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from diffstate.progress import listening

QUIET_SECONDS = 0.5
_SECONDS_BETWEEN_LINES = 5.0


class _Display:
    def __init__(self) -> None:
        self._bar: Any = None
        self._due = 0.0

    def __call__(self, task: str, done: int, total: int) -> None:
        now = time.monotonic()
        if done == 0:
            self._due = now + QUIET_SECONDS
        if done == total:
            self.close()
        elif now >= self._due and sys.stderr.isatty():
            self._draw(task, done, total)
        elif now >= self._due:
            print(f"{task}: {done / total:.0%}", file=sys.stderr)
            self._due = now + _SECONDS_BETWEEN_LINES

    def _draw(self, task: str, done: int, total: int) -> None:
        if self._bar is None:
            from rich.console import Console
            from rich.progress import Progress

            self._bar = Progress(console=Console(stderr=True), transient=True)
            self._bar.add_task(task)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], description=task, completed=done, total=total)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None


@contextmanager
def showing_progress() -> Iterator[None]:
    display = _Display()
    try:
        with listening(display):
            yield
    finally:
        display.close()
