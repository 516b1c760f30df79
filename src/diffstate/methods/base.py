"""What a method is given for one cell type, and what it returns."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from diffstate.arrays import Floats, Ints, Mask
from diffstate.data.cells import Cells
from diffstate.data.pseudobulk import Pseudobulk
from diffstate.data.units import Units
from diffstate.stats.filter import expressed_genes
from diffstate.stats.inference import GeneTests
from diffstate.stats.layout import Hypothesis, Layout
from diffstate.stats.normalise import tmm_factors
from diffstate.stats.random_effects import RandomEffect

_FEWEST_TO_NORMALISE = 50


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
    random: list[RandomEffect]
    as_published: bool
    sides: list[Ints]  # per hypothesis, each sample's side of it: 0 for the reference, -1 for none
    pseudobulk: Pseudobulk
    units: Ints  # with `genes`, the part of `pseudobulk` that is tested
    genes: Mask
    cells: Cells | None

    def layer(self, name: str) -> Floats:
        return self.pseudobulk.layers[name][self.units].compress(self.genes, axis=1)

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that the moderated tests share."""
        return {"robust": self.robust, "lfc_threshold": self.lfc_threshold}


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
    weighs_samples: ClassVar[bool] = False  # whether an outlying sample loses weight
    has_threshold: ClassVar[bool] = True
    random_terms: ClassVar[str] = "none"  # or "block" for one random intercept, or "any"
    signed: ClassVar[bool] = True  # whether `stat` has the fold change's sign and gives the p-value
    extra_layer: ClassVar[str] = ""  # the name of what `summarise` adds to the pseudobulks
    caveat: ClassVar[str] = ""  # said with every result

    def stat(self, values: str) -> str:
        """How the cells' values are summarised for this method."""
        return "sum" if values in ("counts", "scalecpm") else "mean"

    def summarise(self, pseudobulk: Pseudobulk, units: Units, eligible: Ints) -> Floats:
        """A further pass over the cells, for a method with an `extra_layer`."""
        raise NotImplementedError

    def check_groups(self, column: str, levels: list[str]) -> None:
        """Refuse options that do not suit the study's variance groups."""

    def library_sizes(self, counts: Floats) -> Floats:
        """The samples' relative sizes, judged by these genes."""
        return counts.sum(axis=1) * tmm_factors(counts)

    def fit(self, problem: Problem) -> Fit:
        raise NotImplementedError


class CellMethod(Method):
    """A method that is fitted to single cells, and whose `values` are each cell's own."""

    values: ClassVar[tuple[str, ...]] = ("counts",)
    has_robust = False
    random_terms = "any"

    def stat(self, values: str) -> str:
        return "sum"

    def library_sizes(self, counts: Floats) -> Floats:
        return abundant_sizes(counts)

    def fit(self, problem: Problem) -> Fit:
        assert problem.cells is not None
        return self.fit_cells(problem, problem.cells)

    def fit_cells(self, problem: Problem, cells: Cells) -> Fit:
        raise NotImplementedError


def abundant_sizes(counts: Floats) -> Floats:
    """Library sizes by TMM on abundant genes only, since depth biases it in genes with very few counts."""
    abundant = counts.compress(expressed_genes(counts, len(counts)), axis=1)
    if abundant.shape[1] < _FEWEST_TO_NORMALISE or not abundant.any(axis=1).all():
        return counts.sum(axis=1)
    return abundant.sum(axis=1) * tmm_factors(abundant)
