"""Pick a contrast, a cell type or the hits from a result."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import pandas as pd

from diffstate.analysis.result import Result
from diffstate.errors import InputError, listing
from diffstate.labels import find_level


def table_of(result: Result) -> pd.DataFrame:
    if not isinstance(result, Result):
        raise InputError(f"This needs the result of diffstate.compare or diffstate.load, not {type(result).__name__}.")
    return result.table


def choose(wanted: Any, available: Iterable[str], keyword: str) -> str:
    """The one that `wanted` names, which may be None if there is no choice."""
    names = list(dict.fromkeys(available))
    if wanted is None and len(names) > 1:
        raise InputError(f"Choose one with `{keyword}`: {listing(names, 30)}.")
    return names[0] if wanted is None else find_level(wanted, names, keyword)


def rows_of(table: pd.DataFrame, **wanted: Any) -> pd.DataFrame:
    """The rows with one value in each of the columns named."""
    for column, value in wanted.items():
        table = table[table[column] == choose(value, table[column].unique(), column)]
    return table


def directed_rows(result: Result, contrast: Any) -> pd.DataFrame:
    """The rows of one contrast that has fold changes."""
    rows = rows_of(table_of(result), contrast=contrast)
    if rows["log2fc"].isna().all():
        raise InputError(f"{rows['contrast'].iloc[0]!r} has no fold changes. Choose a contrast between two sides.")
    return rows


def is_hit(rows: pd.DataFrame, fdr: float, min_log2fc: float = 0.0) -> pd.Series:
    if not isinstance(fdr, Real) or not 0 < fdr <= 1:
        raise InputError(f"fdr is a share above 0 and at most 1, such as 0.05, not {fdr!r}.")
    if not isinstance(min_log2fc, Real) or not min_log2fc >= 0:
        raise InputError(f"min_log2fc is an absolute log2 fold change of 0 or more, not {min_log2fc!r}.")
    return (rows["fdr"] <= fdr) & ~(rows["log2fc"].abs() < min_log2fc)


def by_cell_type(rows: pd.DataFrame, values: Any, genes: Any) -> pd.DataFrame:
    """`values` of one contrast's rows as `genes` x cell types, with NaN where a gene was not tested."""
    wide = rows.assign(value=values)[rows["gene"].isin(genes)].pivot(index="gene", columns="cell_type", values="value")
    return wide.reindex(index=pd.Index(genes, name="gene"), columns=rows["cell_type"].unique())
