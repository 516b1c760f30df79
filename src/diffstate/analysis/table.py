"""The result table, from the tests of all cell types."""

from typing import Any

import numpy as np
import pandas as pd

from diffstate.analysis.cell_type import CellTypeResult
from diffstate.analysis.columns import STATUSES
from diffstate.arrays import Ints
from diffstate.errors import InputError
from diffstate.labels import label
from diffstate.schema import RESULT_COLUMNS, repeated
from diffstate.stats.fdr import benjamini_hochberg

MOST_ROWS = 500_000_000


def check_table_size(n_cell_types: int, n_contrasts: int, n_genes: int) -> None:
    if (rows := n_cell_types * n_contrasts * n_genes) > MOST_ROWS:
        raise InputError(
            f"{n_cell_types:,} cell types x {n_contrasts:,} contrasts x {n_genes:,} genes could be {rows:,} rows; the "
            f"limit is {MOST_ROWS:,}. Ask for fewer contrasts, or run some cell types at a time with `where`."
        )


def result_table(
    cell_types: list[CellTypeResult], var: pd.DataFrame, annotation: list[str], ambient: Ints
) -> pd.DataFrame:
    parts = [
        (result.name, contrast, np.flatnonzero(result.fitted.genes), columns)
        for result in cell_types
        if result.fitted
        for contrast, columns in result.tests.items()
    ]
    types, contrasts, genes, numbers = zip(*parts, strict=True)
    sizes, rows = [len(own) for own in genes], np.concatenate(genes)
    columns: dict[str, Any] = {name: np.concatenate([part[name] for part in numbers]) for name in numbers[0]}
    columns |= {name: pd.Index(column, dtype=str) for name, column in columns.items() if column.dtype == object}
    columns["fdr_global"] = columns["fdr"].copy()
    if len(set(contrasts)) < len(contrasts):
        codes = np.repeat(pd.factorize(np.array(contrasts, object))[0], sizes)
        for same in np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1]):
            columns["fdr_global"][same] = benjamini_hochberg(columns["p_value"][same])
    columns |= {
        "cell_type": repeated(types, sizes),
        "contrast": repeated(contrasts, sizes),
        "gene": var.index.take(rows),
        "status": pd.Index(STATUSES, dtype=str).take(columns["status"]),
        "ambient": ambient >= 0,
        "ambient_source": pd.Index([*(result.name for result in cell_types), ""], dtype=str).take(ambient),
    }
    ordered = {name: columns[name] for name in RESULT_COLUMNS} | columns
    for name, column in var.rename(columns=label)[annotation].items() if annotation else ():
        ordered[f"var_{name}" if name in ordered else name] = column.array.take(rows)
    return pd.DataFrame(ordered, copy=False)
