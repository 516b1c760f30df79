"""Labels are data: any value can be a level, and is known by its text."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from natsort import natsorted

from diffstate.arrays import Ints
from diffstate.errors import unknown


def label(value: object) -> str:
    """A value's text. A whole float reads as an integer, since one missing value turns integers into floats."""
    if type(value) is str:
        return value
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def as_list(values: Any) -> list[Any]:
    """One value or several, as a list."""
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str | bytes) else [values]


def encode(column: pd.Series) -> tuple[Ints, list[str]]:
    """Codes (-1 where missing) and their labels, in an order that neither row order nor dtype changes."""
    codes, values = pd.factorize(column)
    texts = [label(value) for value in values]
    levels = natsorted(sorted(set(texts)))
    position = {level: index for index, level in enumerate(levels)}
    return np.array([*(position[text] for text in texts), -1])[codes], levels


def find_level(value: object, levels: Sequence[str], column: str) -> str:
    """The level that `value` names. On a command line, "true" names True and "2.0" names 2."""
    spellings = [label(value)]
    if set(levels) <= {"True", "False"}:
        spellings.append(spellings[0].capitalize())
    with suppress(ValueError):
        spellings.append(label(float(spellings[0])))
    for spelling in spellings:
        if spelling in levels:
            return spelling
    raise unknown(f"level of {column!r} called", label(value), levels)


def count(n: int, noun: str) -> str:
    """ "1 cell", "2,000 cells"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def printable(text: str) -> str:
    """Control characters in a label must not reach the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)
