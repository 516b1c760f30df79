"""Long loops report here; the command listens, and a Python caller hears nothing."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Listener = Callable[[str, int, int], None]

_listener: ContextVar[Listener] = ContextVar("listener", default=lambda task, done, total: None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Call `listener(task, done, total)` for all progress made inside the block."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def track(items: Iterable[Item], task: str, total: int) -> Iterator[Item]:
    """Yield `items`, reporting each as one of `total` steps of `task`."""
    listener = _listener.get()
    listener(task, 0, total)
    for done, item in enumerate(items, 1):
        yield item
        listener(task, done, total)
