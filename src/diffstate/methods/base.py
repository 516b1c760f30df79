"""What a method is given for one cell type, and what it returns."""

from dataclasses import dataclass, field
from typing import ClassVar

from diffstate.arrays import Floats, Ints
from diffstate.stats.inference import GeneTests
from diffstate.stats.layout import Hypothesis, Layout
from diffstate.stats.normalise import tmm_factors


@dataclass(frozen=True)
class Problem:
    """Samples x tested genes. `means` is set where the method works on means of cells' transformed values."""

    counts: Floats
    means: Floats | None
    library_sizes: Floats  # with the normalisation factors in them
    layout: Layout
    hypotheses: list[Hypothesis]
    groups: Ints  # variance groups, as indices of `group_names`
    group_names: list[str]
    effective_cells: Floats | None
    lfc_threshold: float
    robust: bool
    sample_names: list[str]
    given_sizes: bool  # whether `library_sizes` are the user's offsets


@dataclass(frozen=True)
class Fit:
    """The tests, in the order of the hypotheses."""

    tests: list[GeneTests]
    sample_weights: Floats | float = 1.0
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Method:
    """A method's fields are the options that only it has."""

    name: ClassVar[str]
    values: ClassVar[tuple[str, ...]] = ("counts", "scalecpm")  # the first is the default
    has_robust: ClassVar[bool] = True
    fits_designs: ClassVar[bool] = True
    uses_groups: ClassVar[bool] = False
    needs_groups: ClassVar[bool] = False

    def stat(self, values: str) -> str:
        """How the cells' values are summarised for this method."""
        return "sum" if values in ("counts", "scalecpm") else "mean"

    def check_groups(self, column: str, levels: list[str]) -> None:
        """Refuse options that do not suit the study's variance groups."""

    def library_sizes(self, counts: Floats) -> Floats:
        """The samples' relative sizes, judged by these genes."""
        return counts.sum(axis=1) * tmm_factors(counts)

    def fit(self, problem: Problem) -> Fit:
        raise NotImplementedError
