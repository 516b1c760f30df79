"""`simulate`, and the scenarios that have names."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import anndata
import numpy as np

from diffstate.errors import InputError, unknown
from diffstate.files import PathLike, check_file, new_file
from diffstate.parallel import threads
from diffstate.sim.draws import Simulation
from diffstate.sim.muscat import MuscatScenario
from diffstate.sim.pilot import Pilot
from diffstate.sim.real_noise import Observed, Relabelled
from diffstate.sim.scenario import Scenario
from diffstate.sim.voom_by_group import VoomByGroupScenario

_UNEQUAL_CELLS = (250, 250, 250, 250, 200, 200, 250, 500, 500, 250, 750, 750)

SCENARIOS: dict[str, Scenario] = {
    "null": MuscatScenario(),
    **{name: MuscatScenario({name.upper(): 0.1}) for name in ("de", "dp", "dm", "db")},
    "mixed": MuscatScenario(dict.fromkeys(("EP", "DE", "DP", "DM", "DB"), 0.05)),
    "unequal-bcv": VoomByGroupScenario(dispersion=(0.4, 0.5, 0.7, 0.8)),
    "equal-bcv": VoomByGroupScenario(),
    "unequal-cells": VoomByGroupScenario(n_cells=_UNEQUAL_CELLS),
    "unequal-both": VoomByGroupScenario(dispersion=(0.5, 0.5, 0.6, 0.6), n_cells=_UNEQUAL_CELLS),
    "relabelled": Relabelled(),
    "thinned": Relabelled(share_changed=0.1),
    "observed": Observed(),
}


def find_scenario(scenario: str | Scenario, **changes: Any) -> Scenario:
    """A scenario from its name, or as it is, with some of its fields changed."""
    if not isinstance(scenario, Scenario):
        if not isinstance(scenario, str) or scenario not in SCENARIOS:
            raise unknown("scenario", scenario, SCENARIOS)
        scenario = SCENARIOS[scenario]
    known = [field.name for field in fields(scenario)]
    for name in changes.keys() - set(known):
        raise unknown("parameter of this scenario called", name, known)
    return replace(scenario, **changes)


def generator(rng: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise InputError(f"rng must be a whole number of 0 or more, or a NumPy Generator, not {rng!r}.") from None


def simulate(
    scenario: str | Scenario,
    reference: Any = None,
    *,
    rng: Any = None,
    sample: str | Sequence[str] | None = None,
    cell_type: str | None = None,
    condition: str | None = None,
    layer: str | None = None,
    where: Mapping[str, Any] | None = None,
    n_jobs: int | None = None,
    **changes: Any,
) -> anndata.AnnData:
    """Simulate counts with a known truth.

    Parameters
    ----------
    scenario
        A name from `diffstate.sim.SCENARIOS`, or a `MuscatScenario`, `VoomByGroupScenario` or `Relabelled`.
    reference
        The data to imitate: a fitted `Reference` or its .npz file, or counts as `compare` takes them. Without one,
        a built-in model of droplet data is used.
    rng
        A seed or a NumPy Generator. The same seed gives the same data at any thread count.
    sample, cell_type, condition, layer, where
        How to read a `reference` of counts; see `fit_reference`. Without `sample`, the columns "sample",
        "cell_type" and "condition" are used where they exist, or muscat's "sample_id", "cluster_id" and "group_id".
    **changes
        Fields of the scenario to change, such as `n_cells=50`.

    Returns
    -------
    AnnData
        Sparse counts. `obs` has `sample`, `cell_type` and `condition`. `uns["design"]` is the formula that suits
        them. `uns["truth"]` has a row for each cell type, pair of conditions and gene, with its `category` and the
        `log2fc` of its mean.
    """
    with threads(n_jobs):
        return _plan(scenario, changes, Pilot(reference, sample, cell_type, condition, layer, where), rng).to_anndata()


def simulate_to_file(
    path: PathLike,
    scenario: str | Scenario,
    reference: Any = None,
    *,
    rng: Any = None,
    overwrite: bool = False,
    n_jobs: int | None = None,
    **options: Any,
) -> None:
    """Write what `simulate` returns to an .h5ad file, block by block. It takes the same `options`."""
    check_file(path, overwrite)
    reading = {name: options.pop(name, None) for name in ("sample", "cell_type", "condition", "layer", "where")}
    with threads(n_jobs):
        simulation = _plan(scenario, options, Pilot(reference, **reading), rng)
        with new_file(path, overwrite) as scratch:
            simulation.write(scratch)


def _plan(scenario: str | Scenario, changes: dict[str, Any], pilot: Pilot, rng: Any) -> Simulation:
    return find_scenario(scenario, **changes).plan(pilot, generator(rng))
