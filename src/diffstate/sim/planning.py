"""`power`: how many samples and cells a study needs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from diffstate.errors import InputError, Untestable
from diffstate.labels import as_list
from diffstate.parallel import imap, threads
from diffstate.progress import listening, track
from diffstate.sim.contenders import Contender, find_contenders
from diffstate.sim.draws import child_seed
from diffstate.sim.generate import generator
from diffstate.sim.muscat import MuscatScenario
from diffstate.sim.pilot import Pilot
from diffstate.sim.reference import Reference, droplet_reference
from diffstate.sim.scenario import checked
from diffstate.sim.scores import mean_and_se
from diffstate.sim.scoring import KEYS

# A pilot's rare cell types are the ones that a plan most needs to cover.
_PILOT_FILTERS = {"min_genes": 0, "min_detected": 10, "min_cells": 10}
_GRID = ["cell_type", "samples", "cells", "log2fc"]


def power(
    pilot: Any = None,
    *,
    samples: int | Sequence[int] = (3, 5, 10),
    cells: int | Sequence[int] = (500, 2000),
    log2fc: float | Sequence[float] = (0.5, 1.0),
    share_changed: float = 0.1,
    fdr: float = 0.05,
    method: str | None = None,
    replicates: int = 5,
    rng: Any = 0,
    sample: str | Sequence[str] | None = None,
    cell_type: str | None = None,
    condition: str | None = None,
    layer: str | None = None,
    where: Mapping[str, Any] | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Estimate, per cell type, the share of changed genes that an unpaired two-group study would find.

    Parameters
    ----------
    pilot, sample, cell_type, condition, layer, where
        The pilot data and how to read them, as `reference` in `simulate`.
    samples, cells, log2fc
        The grid: samples per group; cells per sample, of all types in the pilot's proportions; and the absolute
        log2 fold change of the changed genes.
    share_changed, fdr, method
        The share of genes that change, and how they are tested. The method must work on summed counts.
    replicates, rng, n_jobs
        Simulated studies per point of the grid, their seed, and the number of threads.

    Returns
    -------
    DataFrame
        A row for each cell type and point of the grid, with standard errors: `cells_of_type` per sample; `power`
        among all changed genes; `power_tested` among those with enough counts to test; `genes_tested`; and the
        realised `fdr`. A cell type with too few cells to test has a power of 0.
    """
    axes = [
        [checked(name, value, low, high, whole=name != "log2fc").item() for value in dict.fromkeys(as_list(values))]
        for name, values, low, high in (
            ("samples", samples, 2, 1000),
            ("cells", cells, 1, 10**6),
            ("log2fc", log2fc, 0.01, 20),
        )
    ]
    n_replicates = int(checked("replicates", replicates, 1, 10_000, whole=True))
    checked("share_changed", share_changed, 0.001, 0.9)
    checked("fdr", fdr, 1e-6, 0.5)
    if not all(axes):
        raise InputError("samples, cells and log2fc each need at least one value.")
    (contender,) = find_contenders([{"method": method}]).values()
    seed = child_seed(generator(rng))
    with threads(n_jobs):
        reference = Pilot(pilot, sample, cell_type, condition, layer, where, _PILOT_FILTERS).reference
        fitted = reference or droplet_reference(4000, 3)

        def run(point: tuple[Any, ...]) -> list[dict[str, Any]]:
            with listening(lambda *_: None):
                return _study(fitted, contender, share_changed, fdr, seed, *point)

        points = list(product(*axes, range(n_replicates)))
        rows = [row for rows in track(imap(run, points), "Simulating studies", len(points)) for row in rows]
    return mean_and_se(pd.DataFrame(rows), _GRID).sort_values(_GRID, ignore_index=True)


def _study(
    reference: Reference,
    contender: Contender,
    share_changed: float,
    level: float,
    seed: int,
    samples: int,
    cells: int,
    log2fc: float,
    replicate: int,
) -> list[dict[str, Any]]:
    rng = np.random.default_rng([seed, samples, cells, replicate])
    pilot_cells = np.zeros((max(len(reference.samples), 1), len(reference.cell_types)))
    pilot_cells[reference.unit_sample, reference.unit_cell_type] = reference.unit_cells
    n_cells = rng.multinomial(cells, rng.choice(pilot_cells / pilot_cells.sum(axis=1, keepdims=True), 2 * samples))
    scenario = MuscatScenario({"DE": share_changed}, n_samples=samples, n_cells=n_cells, lfc=log2fc, lfc_shape=np.inf)
    data = scenario.population(reference, rng).pseudobulks(rng)
    both = data.uns["truth"].assign(fdr=np.nan)
    with suppress(Untestable):
        both = data.uns["truth"].merge(contender.run(data, {"reference": "A"}).table[[*KEYS, "fdr"]], "left", KEYS)
    rows = []
    for name, own_cells in zip(reference.cell_types.tolist(), n_cells.mean(axis=0), strict=True):
        own = both[both["cell_type"] == name]
        changed, tested, hit = own["category"] == "DE", own["fdr"].notna(), own["fdr"] <= level
        rates = {"power": hit[changed].mean(), "power_tested": hit[changed & tested].mean()}
        rates |= {"genes_tested": tested.sum(), "fdr": (hit & ~changed).sum() / max(hit.sum(), 1)}
        point = dict(zip(_GRID, (name, samples, cells, log2fc), strict=True))
        rows.append({**point, "replicate": replicate, "cells_of_type": own_cells, **rates})
    return rows
