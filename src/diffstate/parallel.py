"""The one thread pool. Work is cut the same way at any thread count, so results do not depend on it."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from diffstate.errors import InputError

Item = TypeVar("Item")
Output = TypeVar("Output")

# Worker threads start with an empty context, so a map inside a task runs serially and cannot deadlock.
_pool: ContextVar[tuple[ThreadPoolExecutor | None, int]] = ContextVar("pool", default=(None, 1))
_native_pools = cache(ThreadpoolController)


def available_cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def threads(n_jobs: int | None) -> Iterator[None]:
    """Let `imap` use `n_jobs` threads inside the block; None or -1 means all available cores."""
    if n_jobs is None or n_jobs == -1:
        n_jobs = available_cores()
    if not isinstance(n_jobs, Integral) or n_jobs < 1:
        raise InputError(f"n_jobs must be a whole number of at least 1, not {n_jobs!r}.")
    executor = ThreadPoolExecutor(n_jobs, "diffstate") if n_jobs > 1 else None
    token = _pool.set((executor, n_jobs))
    try:
        # BLAS threads would compete with ours, and their number can change the last digit of a sum.
        with _native_pools().limit(limits=1, user_api="blas"):
            yield
    finally:
        _pool.reset(token)
        if executor:
            executor.shutdown(cancel_futures=True)


def n_threads() -> int:
    """How many threads `imap` would use here."""
    return _pool.get()[1]


def imap(function: Callable[[Item], Output], items: Iterable[Item], ahead: int = 2) -> Iterator[Output]:
    """Map in order, with at most `ahead` items per thread in hand, so that memory stays bounded."""
    executor, size = _pool.get()
    if executor is None:
        yield from map(function, items)
        return
    pending: deque[Future[Output]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) >= ahead * size:
                yield pending[0].result()
                pending.popleft()
        while pending:
            yield pending[0].result()
            pending.popleft()
    finally:
        # After an error or an interrupt, no task may go on using files that the caller is about to close or remove.
        wait([future for future in pending if not future.cancel()])


def pmap(function: Callable[[Item], Output], items: Iterable[Item]) -> list[Output]:
    """Map in order. A single item runs on the calling thread, where it may use the pool itself."""
    items = list(items)
    return list(imap(function, items, len(items)) if len(items) > 1 else map(function, items))
