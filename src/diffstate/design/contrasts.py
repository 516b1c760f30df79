"""The questions that a user can ask of a design. They stay symbolic until a cell type's samples are known."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Contrast:
    """The log fold change of `test` over `reference`.

    Each side is a level of the condition, a list of levels to average, or a mapping from columns to levels
    (or lists of them). Subtract two contrasts for a difference of differences.

    Examples
    --------
    >>> Contrast(test=["low", "high"], reference="ctrl")
    >>> Contrast(test={"stim": "stim", "sex": "F"}, reference={"stim": "ctrl", "sex": "F"})
    """

    test: Any
    reference: Any

    def __sub__(self, other: "Contrast") -> "Difference":
        return Difference(self, other) if isinstance(other, Contrast) else NotImplemented


@dataclass(frozen=True)
class Difference:
    """How much larger one contrast's log fold change is than another's."""

    first: Contrast
    second: Contrast


@dataclass(frozen=True)
class Joint:
    """One test of everything that a term does: any difference among levels, any curve, or any interaction."""

    term: str


@dataclass(frozen=True)
class Pairs:
    """Every level of the condition against every earlier one."""


@dataclass(frozen=True)
class VersusRest:
    """A level of the condition against the average of the others that have samples; by default, each in turn."""

    level: Any = None


Question = Contrast | Difference | Joint | Pairs | VersusRest
