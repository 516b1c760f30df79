"""The voomByGroup paper's simulator (You et al. 2023): a Gaussian copula to gamma to Poisson."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from diffstate.arrays import Floats, Ints
from diffstate.errors import InputError
from diffstate.kernels.sampling import interpolate_evenly
from diffstate.sim.draws import Simulation, child_seed, draw_counts, draw_in_blocks, task_sizes
from diffstate.sim.pilot import Pilot
from diffstate.sim.scenario import (
    MOST_CELLS,
    MOST_GENES,
    Scenario,
    cell_table,
    check_size,
    condition_names,
    gene_names,
    shift_truth,
)
from diffstate.stats.good_turing import good_turing_proportions

_CELL_TYPE = "type1"
_DEPTH, _DEPTH_SD, _ABUNDANCE_SD = 5000.0, 0.4, 1.6
_DEVIATES, _STEPS_PER_SD = 8, 256


@dataclass(frozen=True)
class VoomByGroupScenario(Scenario):
    """One cell type whose groups may differ in biological variation and in cell numbers.

    A group's pseudobulk dispersion is about `dispersion` x (`correlation` + 1 / cells).

    Parameters
    ----------
    dispersion
        Of single cells: one number, or one for each condition.
    correlation
        Between cells of one sample, on the normal scale.
    n_samples, n_cells
        Samples per condition, and cells per sample: one number, or one for each.
    n_changed, fold_change
        Every condition has this many genes of its own raised by this factor.
    depth
        The median count of a cell. By default that of the reference's cells, or 5,000.
    """

    dispersion: Any = 0.5
    correlation: float = 0.1
    conditions: Sequence[str] = ("A", "B", "C", "D")
    n_samples: Any = 3
    n_cells: Any = 250
    n_genes: int = 10_000
    n_changed: int = 50
    fold_change: float = 2.0
    depth: float | None = None

    def __post_init__(self) -> None:
        n_conditions = len(condition_names(self.conditions))
        n_genes = int(self._numbers("n_genes", 1, MOST_GENES, whole=True))
        self._numbers("n_changed", 0, n_genes // n_conditions, whole=True)
        self._numbers("dispersion", 0.001, 100, n_conditions)
        self._numbers("correlation", 0, 1)
        self._numbers("fold_change", 0.001, 1000)
        if self.depth is not None:
            self._numbers("depth", 1, 10**8)
        check_size(int(self._sizes()[1].sum()), n_genes, 1, n_conditions)

    def _sizes(self) -> tuple[Ints, Ints]:
        n_samples = self._numbers("n_samples", 1, 10_000, len(self.conditions), whole=True)
        return n_samples, self._numbers("n_cells", 1, MOST_CELLS, int(n_samples.sum()), whole=True)

    def plan(self, pilot: Pilot, rng: np.random.Generator) -> Simulation:
        (n_samples, n_cells), conditions, n_genes = self._sizes(), condition_names(self.conditions), int(self.n_genes)
        baseline, log_depth, depth_sd = _baseline(pilot, n_genes)
        log2_fold, order = np.zeros((len(conditions), n_genes)), rng.permutation(n_genes)
        for row, genes in zip(
            log2_fold, order[: len(conditions) * int(self.n_changed)].reshape(len(conditions), -1), strict=True
        ):
            row[genes] = np.log2(self.fold_change)
        condition = np.arange(len(conditions)).repeat(n_samples)
        proportions, dispersion = baseline * 2**log2_fold, self._numbers("dispersion", 0, 100, len(conditions))
        seed, depths = child_seed(rng), (np.log(self.depth) if self.depth else log_depth, depth_sd)
        tasks = [
            partial(self._draw_cells, proportions[group], dispersion[group], depths, [seed, sample], part, size)
            for sample, group in enumerate(condition)
            for part, size in enumerate(task_sizes(n_cells[sample], n_genes))
        ]
        samples = {
            "sample": [
                f"{name}.{index + 1}" for name, n in zip(conditions, n_samples, strict=True) for index in range(n)
            ],
            "condition": [conditions[group] for group in condition],
        }
        var = pd.DataFrame(index=gene_names(n_genes))
        uns = {"truth": shift_truth([_CELL_TYPE], conditions, var.index, log2_fold[None]), "design": "~ condition"}
        return Simulation(cell_table(samples, [_CELL_TYPE], n_cells[:, None]), var, uns, list(tasks))

    def _draw_cells(
        self,
        proportions: Floats,
        dispersion: float,
        depths: tuple[float, float],
        seed: list[int],
        part: int,
        n_cells: int,
    ) -> sparse.csr_matrix:
        n_genes, rng = len(proportions), np.random.default_rng([*seed, 1, part])
        shared = np.sqrt(self.correlation) * np.random.default_rng([*seed, 0]).standard_normal(n_genes)

        def draw(cells: slice) -> sparse.csr_matrix:
            mean = rng.standard_normal((cells.stop - cells.start, n_genes))
            mean *= np.sqrt(1 - self.correlation) * _STEPS_PER_SD
            mean += (shared + _DEVIATES) * _STEPS_PER_SD
            table = _gamma_quantiles(dispersion)
            interpolate_evenly(table, np.clip(mean, 0, len(table) - 1.001, out=mean).ravel())
            mean *= proportions
            mean *= rng.lognormal(*depths, (len(mean), 1))
            return draw_counts(mean, np.zeros(n_genes), rng)

        return draw_in_blocks(n_cells, n_genes, draw)


@cache
def _gamma_quantiles(dispersion: float) -> Floats:
    """The gamma variate with mean 1 at each normal deviate on a fine grid."""
    z = np.linspace(-_DEVIATES, _DEVIATES, 2 * _DEVIATES * _STEPS_PER_SD + 1)
    lower, upper = (
        special.gammaincinv(1 / dispersion, special.ndtr(z)),
        special.gammainccinv(1 / dispersion, special.ndtr(-z)),
    )
    return np.where(z < 0, lower, upper) * dispersion


def _baseline(pilot: Pilot, n_genes: int) -> tuple[Floats, float, float]:
    """The genes' proportions, and the mean and standard deviation of the cells' log depths."""
    positions = np.arange(1, n_genes + 1) / (n_genes + 1)
    depths: Floats = np.empty(0)
    if pilot.has_counts:
        with pilot.read() as (units, _, summed):
            libraries = np.rint(summed.sums[summed.sums.any(axis=1)])
            depths = depths if units.aggregated else summed.totals[summed.totals > 0]
        observed = np.array([good_turing_proportions(library) for library in libraries])
        observed = observed[:, (observed > 1e-6).mean(axis=0) >= 0.85]
    elif pilot.reference is not None:
        observed, depths = pilot.reference.rate[pilot.reference.rate > 0], pilot.reference.depths.ravel()
    else:
        observed = np.exp(_ABUNDANCE_SD * special.ndtri(positions))
    if not observed.size:
        raise InputError(
            "No gene of the reference is expressed in most of its samples. Choose one cell type with `where`."
        )
    proportions = np.interp(positions, np.linspace(0, 1, observed.size), np.sort(observed, axis=None))
    log_depths = np.log(np.maximum(depths, 1))
    mean, sd = (log_depths.mean(), log_depths.std()) if len(depths) else (np.log(_DEPTH), _DEPTH_SD)
    return proportions / proportions.sum(), mean, sd
