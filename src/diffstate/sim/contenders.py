"""The methods of a benchmark, in the forms that users may give them."""

import hashlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import anndata

from diffstate.analysis.compare import compare
from diffstate.errors import InputError, listing, unknown
from diffstate.labels import as_list
from diffstate.methods import find_method
from diffstate.methods.base import Method


@dataclass(frozen=True)
class Contender:
    """Either keywords for `compare`, or a user's function of the AnnData."""

    options: Mapping[str, Any]
    function: Callable[[anndata.AnnData], Any] | None = None

    def run(self, data: anndata.AnnData, question: Mapping[str, Any]) -> Any:
        if self.function:
            own = data.copy()  # so that it can neither read the truth nor change what the next method gets
            own.uns.pop("truth", None)
            return self.function(own)
        columns = {"sample": "sample", "cell_type": "cell_type", "condition": "condition"}
        return compare(data, **{**columns, "design": data.uns.get("design"), **question, "n_jobs": 1, **self.options})

    @property
    def fits_designs(self) -> bool:
        """A function says so with an attribute of this name."""
        return bool(getattr(self.function, "fits_designs", False)) if self.function else self._method.fits_designs

    @property
    def _method(self) -> Method:
        return find_method(self.options.get("method"))

    def describe(self) -> str:
        return describe_function(self.function) if self.function else repr({**self.options, "method": self._method})


def describe_function(function: Callable[..., Any]) -> str:
    """Text that changes when the function's own code does."""
    try:
        source = inspect.getsource(function)
    except (OSError, TypeError):
        source = repr(getattr(getattr(function, "__code__", None), "co_code", type(function)))
    return hashlib.sha256(source.encode()).hexdigest()


def named(items: Any, name_of: Callable[[Any], str], what: str) -> dict[str, Any]:
    """A mapping as it is, or one or several items under their own names."""
    pairs = list(items.items()) if isinstance(items, Mapping) else [(name_of(item), item) for item in as_list(items)]
    names = [str(name) for name, _ in pairs]
    if not names or len(set(names)) < len(names):
        raise InputError(f"Give at least one {what}, and no name twice ({listing(names)}). A dict lets you name them.")
    return {str(name): item for name, item in pairs}


def find_contenders(methods: Any) -> dict[str, Contender]:
    def name_of(method: Any) -> str:
        return method if isinstance(method, str) else getattr(method, "name", getattr(method, "__name__", repr(method)))

    return {name: _contender(method) for name, method in named(methods, name_of, "method").items()}


def _contender(method: Any) -> Contender:
    if callable(method):
        return Contender({}, method)
    if isinstance(method, str):
        name, _, values = method.partition(":")
        method = {"method": name, "values": values or None}
    options = dict(method) if isinstance(method, Mapping) else {"method": method}
    for keyword in options.keys() - (known := inspect.signature(compare).parameters.keys()):
        raise unknown("keyword of compare called", keyword, known)
    found = find_method(options.get("method"))
    if options.get("values") not in (None, *found.values):
        raise unknown(f"kind of values for {found.name!r} called", options["values"], found.values)
    return Contender(options)
