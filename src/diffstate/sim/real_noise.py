"""Scenarios made of a user's own samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique
from scipy import sparse

from diffstate.arrays import Array, Ints
from diffstate.data.pseudobulk import Provenance
from diffstate.data.units import Units
from diffstate.errors import InputError, listing
from diffstate.labels import encode, find_level
from diffstate.schema import N_CELLS
from diffstate.sim.draws import Simulation
from diffstate.sim.pilot import Pilot
from diffstate.sim.scenario import Scenario, shift_truth


@dataclass(frozen=True)
class Relabelled(Scenario):
    """Real samples dealt at random into conditions A and B: real noise, and a known truth.

    Parameters
    ----------
    n_samples
        Per condition: one number, or two. By default, half of the samples each.
    share_changed, fold_change
        In each cell type this share of genes is lowered by this factor in one of the conditions, by keeping each
        of its counts with probability 1 / `fold_change` (binomial thinning, Gerard 2020).
    """

    n_samples: Any = None
    share_changed: float = 0.0
    fold_change: float = 3.0

    def __post_init__(self) -> None:
        if self.n_samples is not None:
            self._numbers("n_samples", 1, 10_000, 2, whole=True)
        self._numbers("share_changed", 0, 1)
        self._numbers("fold_change", 1, 1000)

    def plan(self, pilot: Pilot, rng: np.random.Generator) -> Simulation:
        with pilot.read() as (units, key, _):
            n = len(units.sample_names)
            sizes = np.broadcast_to([n // 2, n - n // 2] if self.n_samples is None else self.n_samples, 2).astype(int)
            if sizes.sum() > n or not sizes.all():
                raise InputError(f"The data have {n} samples, too few for groups of {sizes[0]} and {sizes[1]}.")
            condition = rng.permutation(np.repeat([0, 1, -1], [*sizes, n - sizes.sum()]))[units.sample]
            obs, var, counts, uns = _select(units, key, condition, ["A", "B"])
        log2_mean = np.zeros((len(units.cell_type_names), 2, len(var)))
        for own in log2_mean:
            genes = rng.choice(len(var), round(self.share_changed * len(var)), replace=False)
            own[rng.integers(2, size=len(genes)), genes] = -np.log2(self.fold_change)
        if log2_mean.any():
            cell_type, group = (
                obs[name].cat.codes.to_numpy().repeat(np.diff(counts.indptr)) for name in ("cell_type", "condition")
            )
            thinned = np.flatnonzero((log2_mean < 0)[cell_type, group, counts.indices])
            whole, part = np.divmod(counts.data[thinned], 1)
            counts.data[thinned] = rng.binomial(whole.astype(np.int64), 1 / self.fold_change) + part / self.fold_change
            counts.eliminate_zeros()
        uns["truth"] = shift_truth(units.cell_type_names, ["A", "B"], var.index, log2_mean)
        return Simulation(obs, var, uns, [lambda: counts])


@dataclass(frozen=True)
class Observed(Scenario):
    """The real data under their real conditions. There is no truth: methods are timed and compared with each other.

    Parameters
    ----------
    baseline
        The level of the data's condition that the others are compared with.
    """

    baseline: Any = None

    def plan(self, pilot: Pilot, rng: np.random.Generator) -> Simulation:
        with pilot.read() as (units, key, _):
            if pilot.condition is None or self.baseline is None:
                raise InputError("Real data need their `condition` column, and its `baseline` level in the scenario.")
            if (varying := units.varying(pilot.condition, within_samples=True)).any():
                raise InputError(f"{pilot.condition!r} varies within the samples {listing(units.samples_of(varying))}.")
            codes, levels = encode(units.values(pilot.condition))
            obs, var, counts, uns = _select(units, key, codes, levels)
        return Simulation(
            obs, var, uns | {"baseline": find_level(self.baseline, levels, pilot.condition)}, [lambda: counts]
        )


def _select(
    units: Units, key: str, condition: Ints, levels: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame, sparse.csr_matrix, dict[str, Any]]:
    """The rows of the units that have a `condition`, under the usual column names."""
    rows = np.append(condition, -1)[units.of_row] >= 0
    unit = units.of_row[rows]
    names = make_index_unique(pd.Index(units.sample_names))
    columns: dict[str, Array | pd.Categorical] = {
        "sample": pd.Categorical.from_codes(units.sample[unit], names).remove_unused_categories(),
        "condition": pd.Categorical.from_codes(condition[unit], levels),
        "cell_type": pd.Categorical.from_codes(units.cell_type[unit], units.cell_type_names),
    }
    uns: dict[str, Any] = {"design": "~ condition"}
    if units.aggregated:
        uns[Provenance.KEY] = Provenance(["sample"], "cell_type").text()
    if units.aggregated and units.n_cells is not None:
        # Rows of one unit share its cells, and are summed again later.
        columns[N_CELLS] = np.maximum(units.n_cells[unit] // np.bincount(unit)[unit], 1)
    obs = pd.DataFrame(columns, pd.Index([f"row{index + 1}" for index in np.flatnonzero(rows)], dtype=object))
    return obs, pd.DataFrame(index=units.source.gene_names(key)), units.source.matrix(key).rows(rows), uns
