"""Work on a Dask cluster. Tasks hold all that they need, so those of a worker that dies are simply run again."""

import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from diffstate import __version__
from diffstate.errors import InputError, optional
from diffstate.parallel import threads

Item = TypeVar("Item")
Output = TypeVar("Output")

_client: ContextVar[Any] = ContextVar("client", default=None)
_SECONDS_TO_CONNECT = 10


@contextmanager
def using(client: Any) -> Iterator[None]:
    """Send the work inside the block to a `distributed.Client` or a scheduler's address; with None, keep it here."""
    with ExitStack() as stack:
        if isinstance(client, str):
            connect = optional("distributed", "dask", "A cluster").Client
            try:
                client = stack.enter_context(connect(client, timeout=_SECONDS_TO_CONNECT, set_as_default=False))
            except (OSError, ValueError) as error:
                raise InputError(f"No Dask scheduler answers at {client} ({error}). Check its address.") from error
        if client is not None and getattr(client, "status", None) != "running":
            raise InputError("`client` takes a running dask.distributed.Client, or a scheduler's address.")
        stack.callback(_client.reset, _client.set(client))
        yield


def slots() -> int:
    """How many tasks the cluster runs at once, or 0 without one. Workers that are still to come count as one."""
    client = _client.get()
    return 0 if client is None else max(sum(client.nthreads().values()), 1)


def remote_map(function: Callable[[Item], Output], items: Iterable[Item]) -> Iterator[Output]:
    """As `parallel.imap`, on the workers. `function`, with all that it holds, is sent once."""
    import cloudpickle
    from distributed import KilledWorker

    client, pending = _client.get(), deque[Any]()

    def submit(task: Callable[..., Any], *arguments: Any) -> Any:
        with warnings.catch_warnings():
            # Dask suggests scattering large arguments, but scattered data die with their worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return client.submit(task, *arguments, pure=False)

    try:
        shared = submit(bytes, cloudpickle.dumps(function))
        for item in items:
            pending.append(submit(_run, __version__, shared, cloudpickle.dumps(item)))
            while len(pending) > 2 * slots():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except KilledWorker as error:
        raise InputError("Workers died again and again on one task. Give each more memory.") from error
    finally:
        if pending:
            client.cancel(list(pending))


def _run(version: str, function: bytes, item: bytes) -> Any:
    if version != __version__:
        raise InputError(f"A worker has diffstate {__version__}, and the caller {version}. Install the same on all.")
    with threads(1):
        return pickle.loads(function)(pickle.loads(item))
