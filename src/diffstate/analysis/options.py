"""The settings of a comparison, checked against each other."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from diffstate.data.source import Source
from diffstate.data.summarise import stored_statistic
from diffstate.data.units import Units
from diffstate.data.values import VALUES
from diffstate.errors import InputError, listing, unknown
from diffstate.labels import as_list, label
from diffstate.methods import METHODS
from diffstate.methods.base import Method


@dataclass(frozen=True)
class Options:
    """What the fit of each cell type needs to know. The fields are those of `compare`."""

    method: Method
    min_cells: int
    min_samples: int
    filter_genes: bool
    lfc_threshold: float
    robust: bool
    variance_groups: str | None
    offsets: str | None
    control_genes: list[str] | None

    def __post_init__(self) -> None:
        for name, least in (("min_cells", 0), ("min_samples", 1)):
            if not isinstance(value := getattr(self, name), Integral) or int(value) < least:
                raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
        if not isinstance(self.lfc_threshold, Real) or not 0 <= self.lfc_threshold < float("inf"):
            raise InputError(f"lfc_threshold is a log2 fold change of 0 or more, not {self.lfc_threshold!r}.")
        if self.robust and not self.method.has_robust:
            raise InputError(f"{self.method.name!r} has no robust option. Leave `robust` out.")
        if self.variance_groups is not None and not self.method.uses_groups:
            users = listing(name for name, method in METHODS.items() if method.uses_groups)
            raise InputError(f"{self.method.name!r} would ignore `variance_groups`. Use one of {users}.")
        if self.offsets is not None and self.control_genes is not None:
            raise InputError("Give either `offsets` or `control_genes`: each replaces the normalisation.")

    def choose_statistic(self, values: str | None, units: Units, layer: str | None) -> tuple[str, str]:
        """The statistic and the values to test: those asked for, those stored, or the method's own."""
        method, stored = self.method, stored_statistic(units, layer)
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
        if stat != "sum" and (self.offsets is not None or self.control_genes is not None):
            raise InputError(
                f"{values!r} are normalised cell by cell. For offsets or control genes, use values='counts'."
            )
        if values == "vst" and self.lfc_threshold:
            raise InputError("Residuals ('vst') have no fold change to set a threshold on. Use other values.")
        return stat, values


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
