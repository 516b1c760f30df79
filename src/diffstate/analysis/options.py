"""The settings of a comparison, checked against each other."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from diffstate.data.source import Source
from diffstate.data.summarise import stored_statistic
from diffstate.data.units import Units
from diffstate.data.values import VALUES
from diffstate.design.formula import Formula
from diffstate.errors import InputError, listing, unknown
from diffstate.labels import as_list, label
from diffstate.methods import METHODS
from diffstate.methods.base import CellMethod, Method
from diffstate.methods.beyond_mean import Detection
from diffstate.methods.dream import Dream
from diffstate.methods.hetql import HetQL

FEWEST_DETECTED = 20  # cells that express a gene, for the methods on single cells
_AS_PUBLISHED = (
    "As published, this test does not allow for the number of samples or for sequencing depth, and its p-values can "
    "be far too small."
)


@dataclass(frozen=True)
class Options:
    """What the fit of each cell type needs to know. The fields are those of `compare`."""

    method: Method
    min_cells: int
    min_samples: int
    filter_genes: bool = True
    lfc_threshold: float = 0.0
    robust: bool = False
    variance_groups: str | None = None
    offsets: str | None = None
    control_genes: list[str] | None = None
    as_published: bool = False

    def __post_init__(self) -> None:
        check_whole("min_cells", self.min_cells, 0)
        check_whole("min_samples", self.min_samples, 1)
        if not isinstance(self.lfc_threshold, Real) or not 0 <= self.lfc_threshold < float("inf"):
            raise InputError(f"lfc_threshold is a log2 fold change of 0 or more, not {self.lfc_threshold!r}.")
        if self.robust and not self.method.has_robust:
            raise InputError(f"{self.method.name!r} has no robust option. Leave `robust` out.")
        if self.variance_groups is not None and not self.method.uses_groups:
            users = listing(name for name, method in METHODS.items() if method.uses_groups)
            raise InputError(f"{self.method.name!r} would ignore `variance_groups`. Use one of {users}.")
        if self.lfc_threshold and not self.method.has_threshold:
            raise InputError(f"{self.method.name!r} does not test a fold change. Leave `lfc_threshold` out.")
        if self.as_published and isinstance(self.method, HetQL | Dream):
            raise InputError(
                f"{self.method.name!r} is this package's own, and has no published form. Leave `as_published` out."
            )
        own_sizes = (self.as_published and self.on_cells) or isinstance(self.method, Detection)
        if own_sizes and (self.offsets is not None or self.control_genes is not None):
            raise InputError(
                f"Here {self.method.name!r} goes by the cells' depths. Leave out `offsets` and `control_genes`."
            )
        if self.offsets is not None and self.control_genes is not None:
            raise InputError("Give either `offsets` or `control_genes`: each replaces the normalisation.")

    @property
    def on_cells(self) -> bool:
        return isinstance(self.method, CellMethod)

    def check_formula(self, formula: Formula) -> None:
        method, random = self.method, formula.random
        one_block = len(random) == 1 and not random[0].terms
        if random and method.random_terms != "any" and not (one_block and method.random_terms == "block"):
            fits = "only one random intercept" if method.random_terms == "block" else "no random terms"
            raise InputError(f"{method.name!r} fits {fits}. For the design '{formula}', use method='dream'.")
        if not method.fits_designs and len(formula.columns) > 1:
            raise InputError(
                f"{method.name!r} cannot adjust for covariates. Leave `design` out, or use 'distribution'."
            )

    def choose_statistic(self, values: str | None, units: Units, layer: str | None) -> tuple[str, str]:
        """The statistic and the values to test: those asked for, those stored, or the method's own."""
        method, stored = self.method, stored_statistic(units, layer)
        has_layer = not method.extra_layer or method.extra_layer in units.source.stores
        if units.aggregated and (self.on_cells or not has_layer):
            raise InputError(
                f"{method.name!r} needs single cells, and the rows of {units.source.name} are whole samples. "
                "Start from the cells, or use a pseudobulk method."
            )
        if values is None:
            values = stored[1] if units.aggregated else method.values[0]
        if values not in VALUES:
            raise unknown("kind of values called", values, VALUES)
        stat = stored[0] if stored[0] == "median" and method.stat(values) == "mean" else method.stat(values)
        if stored != ("sum", "counts") and (stored != (stat, values) or values not in method.values):
            raise InputError(
                f"X of {units.source.name} holds the {stored[0]} of {stored[1]}, which {method.name!r} cannot test. "
                "Pass layer='counts' (--layer counts) to use the summed counts that are stored beside it."
            )
        if values not in method.values:
            users = listing(name for name, other in METHODS.items() if values in other.values)
            raise InputError(f"{method.name!r} takes the values {listing(method.values)}. For {values!r}, use {users}.")
        if values not in ("counts", "scalecpm") and (self.offsets is not None or self.control_genes is not None):
            raise InputError(
                f"{values!r} are normalised cell by cell. For offsets or control genes, use values='counts'."
            )
        if values == "vst" and self.lfc_threshold:
            raise InputError("Residuals ('vst') have no fold change to set a threshold on. Use other values.")
        return stat, values


def caveats(method: Method | type[Method], as_published: bool) -> list[str]:
    """What every reader of the result must be told about the method."""
    liberal = as_published and method.name.startswith("mm-")
    return [*filter(None, [method.caveat]), *[_AS_PUBLISHED] * liberal]


def check_whole(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def sample_columns(source: Source, sample: Any) -> list[str]:
    """The columns that identify a sample. Rows from `aggregate` or `read_table` know their own."""
    if sample is None and source.provenance:
        return source.provenance.sample
    columns = [] if sample is None else list(dict.fromkeys(map(label, as_list(sample))))
    if not columns:
        raise InputError(
            "Name the column or columns that identify a biological sample with `sample` (--sample). "
            f"The columns are {listing(source.columns, 30)}."
        )
    return columns
