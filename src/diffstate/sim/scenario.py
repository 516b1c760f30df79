"""What every scenario is, and the checks and tables that they share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from diffstate.arrays import Array, Floats, Ints
from diffstate.errors import InputError
from diffstate.labels import label
from diffstate.schema import repeated
from diffstate.sim.draws import Simulation
from diffstate.sim.pilot import Pilot

UNCHANGED = ("EE", "EP")
MOST_CELLS, MOST_GENES, MOST_CONDITIONS, MOST_TRUTH_ROWS = 50_000_000, 200_000, 26, 50_000_000


@dataclass(frozen=True)
class Scenario:
    """A recipe for data with a known truth. Its fields are checked when it is made."""

    def plan(self, pilot: Pilot, rng: np.random.Generator) -> Simulation:
        raise NotImplementedError

    def _numbers(self, name: str, low: float, high: float, shape: Any = (), whole: bool = False) -> Array:
        """The field, broadcast to `shape`, if it is a valid number or array of numbers."""
        return checked(name, getattr(self, name), low, high, shape, whole)


def checked(name: str, value: Any, low: float, high: float, shape: Any = (), whole: bool = False) -> Array:
    try:
        numbers = np.broadcast_to(np.asarray(value, np.float64), shape)
    except (TypeError, ValueError):
        several = f", or {' x '.join(map(str, np.atleast_1d(shape)))} of them" if shape != () else ""
        raise InputError(f"{name} must be one number{several}, not {value!r}.") from None
    if not ((numbers >= low) & (numbers <= high) & ((numbers == np.floor(numbers)) | (not whole))).all():
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{name} must be {kind} from {low:,} to {high:,}, not {value!r}.")
    return numbers.astype(np.int64) if whole else numbers


def condition_names(conditions: Any) -> list[str]:
    names = [label(name) for name in conditions] if isinstance(conditions, Sequence) else []
    if not 2 <= len(set(names)) == len(names) <= MOST_CONDITIONS or isinstance(conditions, str):
        raise InputError(f"conditions must be 2 to {MOST_CONDITIONS} different names, not {conditions!r}.")
    return names


def check_size(n_cells: int, n_genes: int, n_cell_types: int, n_conditions: int) -> None:
    if not 0 < n_cells <= MOST_CELLS:
        raise InputError(f"The scenario has {n_cells:,} cells in all; it may have 1 to {MOST_CELLS:,}.")
    if (rows := n_genes * n_cell_types * n_conditions * (n_conditions - 1) // 2) > MOST_TRUTH_ROWS:
        raise InputError(f"The scenario's truth would have {rows:,} rows; the limit is {MOST_TRUTH_ROWS:,}.")


def cell_table(samples: Mapping[str, Sequence[str]], cell_types: Sequence[str], n_cells: Ints) -> pd.DataFrame:
    """obs for `n_cells` (sample, cell type), sample by sample. `samples` holds the columns of the samples."""
    sample, cell_type = (index.ravel().repeat(n_cells.ravel()) for index in np.indices(n_cells.shape, np.int32))
    columns = {
        name: pd.Categorical(values, pd.unique(np.array(values, object)))[sample] for name, values in samples.items()
    }
    names = pd.Index([f"cell{index}" for index in range(1, len(sample) + 1)], dtype=object)
    return pd.DataFrame({**columns, "cell_type": pd.Categorical.from_codes(cell_type, cell_types)}, names)


def truth_table(
    cell_types: Sequence[str],
    conditions: Sequence[str],
    genes: pd.Index,
    state: Array,
    category: Array,
    log2_mean: Floats,
) -> pd.DataFrame:
    """A row for each cell type, pair of conditions and gene.

    `state` and `log2_mean` are (cell type, condition, gene). `category` is (cell type, 3, gene): the gene's
    category between two conditions that are both in state 0, that differ, and that are both in state 1.
    """
    earlier, later = np.array(list(combinations(range(len(conditions)), 2))).T
    contrasts = [f"{conditions[b]} vs {conditions[a]}" for a, b in zip(earlier, later, strict=True)]
    n_parts = len(cell_types) * len(contrasts)
    found = np.take_along_axis(category, state[:, earlier].astype(np.int64) + state[:, later], axis=1)
    return pd.DataFrame(
        {
            "cell_type": repeated(cell_types, [len(contrasts) * len(genes)] * len(cell_types)),
            "contrast": repeated(contrasts * len(cell_types), [len(genes)] * n_parts),
            "gene": genes.take(np.tile(np.arange(len(genes)), n_parts)),
            "category": pd.Index(found.ravel(), dtype=str),
            "log2fc": (log2_mean[:, later] - log2_mean[:, earlier]).ravel(),
        }
    )


def shift_truth(
    cell_types: Sequence[str], conditions: Sequence[str], genes: pd.Index, log2_mean: Floats
) -> pd.DataFrame:
    """The truth where each gene is shifted in at most one condition."""
    category = np.broadcast_to(np.array(["EE", "DE", "EE"], object)[:, None], (len(cell_types), 3, len(genes)))
    return truth_table(cell_types, conditions, genes, log2_mean != 0, category, log2_mean)


def gene_names(n_genes: int) -> pd.Index:
    return pd.Index([f"gene{index}" for index in range(1, n_genes + 1)], dtype=str)
