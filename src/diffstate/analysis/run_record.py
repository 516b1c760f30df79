"""What was run, and with what: the content of run.json."""

import platform
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from diffstate.labels import as_list, label


@dataclass(frozen=True)
class RunRecord:
    """`readings` says how each column of the design was read; `samples_used` has every cell type's count.

    `model` holds the formula of the samples and the comparisons, resolved, for the analyses that follow.
    """

    settings: dict[str, Any]
    readings: dict[str, str]
    samples_used: list[tuple[str, int]]
    notes: list[str]
    versions: dict[str, str]
    model: dict[str, Any]


def installed_versions() -> dict[str, str]:
    modules = ("diffstate", "numpy", "scipy", "pandas", "numba")
    return {"python": platform.python_version(), **{name: sys.modules[name].__version__ for name in modules}}


def plain(value: Any) -> Any:
    """The value in the types that JSON has."""
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {label(key): plain(item) for key, item in value.items()}
    items = as_list(value)
    return label(value) if len(items) == 1 and items[0] is value else [plain(item) for item in items]
