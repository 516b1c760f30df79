"""The columns of a result, and the record of what was left out."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from diffstate.arrays import Array

Kind = Literal["cells", "sample", "cell_type", "contrast", "gene"]

ALL_CELLS = "all"
N_CELLS = "n_cells"
SIGNIFICANT_FDR = 0.05

RESULT_COLUMNS = (
    "cell_type",
    "contrast",
    "gene",
    "log2fc",
    "se",
    "ci_low",
    "ci_high",
    "stat",
    "df",
    "p_value",
    "fdr",
    "fdr_global",
    "mean_test",
    "mean_reference",
    "pct_test",
    "pct_reference",
    "status",
    "log2fc_shrunk",
    "ambient",
    "ambient_source",
)


class Exclusion(NamedTuple):
    """Things of one kind that were left out of one cell type ("" if unknown) for one reason."""

    kind: Kind
    cell_type: str
    names: Sequence[str] | Array
    reason: str


def repeated(texts: Sequence[str], times: Sequence[int]) -> pd.Index:
    """A string column of runs, built without touching each row's text."""
    return pd.Index(texts, dtype=str).repeat(np.asarray(times, np.int64))


def exclusion_table(exclusions: Sequence[Exclusion]) -> pd.DataFrame:
    """One row for each name."""
    sizes = [len(exclusion.names) for exclusion in exclusions]
    names = [np.asarray(exclusion.names, object) for exclusion in exclusions]
    return pd.DataFrame(
        {
            "kind": repeated([exclusion.kind for exclusion in exclusions], sizes),
            "cell_type": repeated([exclusion.cell_type for exclusion in exclusions], sizes),
            "name": pd.Index(np.concatenate([np.empty(0, object), *names]), dtype=str),
            "reason": repeated([exclusion.reason for exclusion in exclusions], sizes),
        }
    )
