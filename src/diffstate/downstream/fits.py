"""The samples, counts and design behind each cell type's tests, recovered from a result, saved or not."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from diffstate.analysis.result import Result
from diffstate.arrays import Floats, Ints
from diffstate.data.pseudobulk import COUNTS_LAYER, EFFECTIVE_CELLS, Provenance
from diffstate.design.comparisons import Comparison
from diffstate.design.formula import Formula, parse_formula
from diffstate.design.model import Model
from diffstate.design.variables import table_variables
from diffstate.downstream.selection import table_of
from diffstate.stats.hetql import abundant_dispersions
from diffstate.stats.nb_glm import average_log_cpm
from diffstate.stats.normalise import log_cpm
from diffstate.stats.sample_dispersion import SampleDispersions


@dataclass(frozen=True)
class CellTypeFit:
    """`samples` and `design` are its rows of the diagnostics. `genes` are the tested ones, as pseudobulk columns."""

    result: Result
    name: str
    samples: pd.DataFrame
    design: pd.DataFrame
    genes: Ints

    @property
    def rows(self) -> Ints:
        return self.samples["row"].to_numpy()

    @property
    def condition(self) -> pd.Series:
        return self.design[self.result.run.settings["condition"]]

    @cached_property
    def library_sizes(self) -> Floats:
        return (self.samples["library_size"] * self.samples["norm_factor"]).to_numpy()

    def counts(self, genes: Ints | None = None) -> Floats:
        """Of the tested genes, or of any others."""
        bulk = self.result.pseudobulk
        matrix = bulk.X if Provenance.of(bulk).stat == "sum" else bulk.layers[COUNTS_LAYER]
        return matrix[np.ix_(self.rows, self.genes if genes is None else genes)]

    def log_cpm(self, genes: Ints | None = None) -> Floats:
        return log_cpm(self.counts(genes), self.library_sizes)

    @property
    def formula(self) -> Formula:
        return parse_formula(self.result.run.model["formula"])

    @cached_property
    def model(self) -> Model:
        return Model(self.formula, table_variables(self.design), np.arange(len(self.design)))

    @cached_property
    def dispersions(self) -> SampleDispersions:
        """As hetql sees the samples, whichever method was run."""
        counts, sizes, bulk = self.counts(), self.library_sizes, self.result.pseudobulk
        cells = np.ravel(bulk.obsm[EFFECTIVE_CELLS])[self.rows] if EFFECTIVE_CELLS in bulk.obsm else None
        if cells is None and self.samples["n_cells"].notna().all():
            cells = self.samples["n_cells"].to_numpy(np.float64)
        groups = pd.factorize(self.samples["group"])[0]
        return abundant_dispersions(counts, self.model.layout, sizes, groups, cells, average_log_cpm(counts, sizes))


def cell_type_fits(result: Result) -> dict[str, CellTypeFit]:
    """Of every cell type that is in the table."""
    table, diagnostics, names = table_of(result), result.diagnostics, result.pseudobulk.var_names
    fits = {}
    for name, genes in table.groupby("cell_type", sort=False)["gene"].unique().items():
        own = diagnostics.samples["cell_type"] == name
        fits[name] = CellTypeFit(
            result, name, diagnostics.samples[own], diagnostics.design[own], names.get_indexer(genes)
        )
    return fits


def comparison(result: Result, name: str) -> Comparison:
    stored = next(own for own in result.run.model["comparisons"] if own["name"] == name)
    parts = tuple((sign, {column: tuple(own) for column, own in setting.items()}) for sign, setting in stored["parts"])
    return Comparison(**stored | {"parts": parts, "joint": tuple(stored["joint"])})
