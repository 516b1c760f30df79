"""The result of `compare`."""

from collections.abc import Callable
from copy import copy
from functools import cached_property, partial

import anndata
import pandas as pd

from diffstate.analysis import storage, summary
from diffstate.analysis.diagnostics import Diagnostics
from diffstate.analysis.excel import write_excel
from diffstate.analysis.run_record import RunRecord
from diffstate.errors import InputError, listing, unknown
from diffstate.files import PathLike, new_file
from diffstate.labels import find_level
from diffstate.methods import METHODS
from diffstate.methods.base import Method
from diffstate.schema import SIGNIFICANT_FDR


class Result:
    """The tests of every cell type, contrast and gene, and an account of how they came about.

    Attributes
    ----------
    table
        A row for each cell type, contrast and tested gene.
    excluded
        A row for everything that was left out: `kind`, `cell_type`, `name` and `reason`.
    run
        The settings, how each term was read, notes, and software versions.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        excluded: pd.DataFrame,
        run: RunRecord,
        make_pseudobulk: Callable[[], anndata.AnnData],
        make_diagnostics: Callable[[], Diagnostics],
    ) -> None:
        self.table, self.excluded, self.run = table, excluded, run
        self._make_pseudobulk, self._make_diagnostics = make_pseudobulk, make_diagnostics

    @cached_property
    def pseudobulk(self) -> anndata.AnnData:
        """All samples and genes, with the columns that the call used. `compare` takes it, to test new contrasts."""
        return self._make_pseudobulk()

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """Tables on the samples, the groups and their mean-variance trends, computed on first use."""
        return self._make_diagnostics()

    def overview(self, fdr: float = SIGNIFICANT_FDR) -> pd.DataFrame:
        """Per cell type and contrast: the samples used, the genes tested, the hits, and what was left out."""
        return summary.overview(self.table, self.excluded, self.run, fdr)

    def summary(self) -> str:
        """What was compared and found, as text."""
        return summary.as_text(self.overview(), self.excluded, self.run)

    def matrix(self, cell_type: object = None, column: str = "stat") -> pd.DataFrame:
        """One cell type's contrasts x genes, as decoupler takes them.

        Joint tests, which have no sign, and genes without a p-value are left out. `cell_type` is optional if
        there is only one.
        """
        types = list(self.table["cell_type"].unique())
        if cell_type is None and len(types) > 1:
            raise InputError(f"Each cell type tests its own genes. Choose one of {listing(types, 30)}.")
        if column not in self.table:
            raise unknown("result column", column, self.table.columns)
        if column == "stat" and not METHODS.get(self.run.settings["method"], Method).signed:
            raise InputError("This method's `stat` does not rank genes by a signed change. Use column='log2fc'.")
        chosen = types[0] if cell_type is None else find_level(cell_type, types, "cell_type")
        rows = self.table[(self.table["cell_type"] == chosen) & self.table["log2fc"].notna()]
        rows = rows[~rows["gene"].isin(rows.loc[rows["p_value"].isna(), "gene"])]
        wide = rows.pivot(index="contrast", columns="gene", values=column)
        return wide.loc[rows["contrast"].unique(), rows["gene"].unique()].rename_axis(index=None, columns=None)

    def save(self, folder: PathLike, *, overwrite: bool = False, extras: storage.Writers | None = None) -> None:
        """Write a results folder, whole or not at all. It must be new or empty, unless `overwrite`.

        `extras` maps further file names to functions that write them, given a path.
        """
        parts = self.table, self.excluded, self.run, self.pseudobulk, lambda: self.diagnostics
        storage.save(folder, overwrite, *parts, extras or {})

    def to_excel(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a workbook: the summary, the hits, all genes, and what was left out. SEPT2 stays SEPT2."""
        hits = self.table[self.table["fdr"] <= SIGNIFICANT_FDR].sort_values(["cell_type", "contrast", "p_value"])
        about = pd.DataFrame({"About": summary.as_lines(self.excluded, self.run)})
        sheets = {"Overview": self.overview(), "About": about, "Hits": hits, "All genes": self.table}
        with new_file(path, overwrite) as scratch:
            write_excel(sheets | {"Left out": self.excluded}, scratch)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return summary.as_html(self.overview(), self.excluded, self.run)


def load(folder: PathLike) -> Result:
    """Read a folder that `Result.save` or the command wrote."""
    table, excluded, run, pseudobulk, diagnostics = storage.load(folder)
    return Result(table, excluded, run, partial(copy, pseudobulk), partial(copy, diagnostics))
