"""A study whose genes, samples and changes are fixed, and from which cells or pseudobulks can be drawn."""

from dataclasses import dataclass
from functools import partial

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from diffstate.arrays import Floats, Ints
from diffstate.data.pseudobulk import Provenance, Pseudobulk
from diffstate.sim.categories import Changes
from diffstate.sim.draws import Simulation, child_seed, draw_counts, draw_in_blocks, task_sizes
from diffstate.sim.reference import DEPTH_QUANTILES, Reference
from diffstate.sim.scenario import cell_table, truth_table


@dataclass(frozen=True)
class Population:
    """`genes` and `types` index the reference. The fields from `samples` to `sample_bcv` have one entry a sample."""

    reference: Reference
    genes: Ints
    types: Ints
    type_names: list[str]
    var: pd.DataFrame
    rate: Floats
    changes: list[Changes]
    conditions: list[str]
    samples: dict[str, list[str]]
    condition: Ints
    donor: Ints
    reference_sample: Ints  # -1 for a new one
    batch_effect: list[Floats]
    sample_bcv: Floats
    n_cells: Ints
    design: str

    def cells(self, rng: np.random.Generator) -> Simulation:
        seed = child_seed(rng)
        tasks = [
            partial(self._draw_cells, seed, sample, kind, part, size)
            for (sample, kind), n_cells in np.ndenumerate(self.n_cells)
            for part, size in enumerate(task_sizes(int(n_cells), len(self.genes)))
        ]
        return Simulation(cell_table(self.samples, self.type_names, self.n_cells), self.var, self._truth(), list(tasks))

    def pseudobulks(self, rng: np.random.Generator) -> anndata.AnnData:
        """Sums with the mean and variance of summed cells, without drawing the cells."""
        seed, rows, effective = child_seed(rng), [], []
        for sample, kind in np.argwhere(self.n_cells):
            rate, quantiles = self._unit(seed, sample, kind)
            depths = np.interp(rng.random(self.n_cells[sample, kind]), DEPTH_QUANTILES, quantiles)
            low, high, share = self.changes[kind].of_condition(self.condition[sample])
            first, second = low + share * (high - low), low**2 + share * (high**2 - low**2)
            effective.append(depths.sum() ** 2 / (depths @ depths))
            mixing = (second - first**2) * (1 - effective[-1] / len(depths))
            size = effective[-1] * first**2 / np.maximum(self._dispersion(kind) * second + mixing, 1e-9)
            rows.append(rng.poisson(rng.gamma(size, depths.sum() * rate * first / size)))
        obs = cell_table(self.samples, self.type_names, np.minimum(self.n_cells, 1))
        counts, provenance = np.array(rows, np.float64), Provenance(["sample"], "cell_type")
        obs = obs.assign(n_cells=self.n_cells[self.n_cells > 0])
        data = Pseudobulk(obs, self.var, counts, counts, None, np.array(effective), provenance).to_anndata()
        data.uns.update(self._truth())
        return data

    def _truth(self) -> dict[str, object]:
        parts = [(change.state, change.category_by_states(), change.log2_means()) for change in self.changes]
        state, category, log2_mean = map(np.array, zip(*parts, strict=True))
        truth = truth_table(self.type_names, self.conditions, self.var.index, state, category, log2_mean)
        return {"truth": truth, "design": self.design}

    def _dispersion(self, kind: int) -> Floats:
        return self.reference.cell_dispersion[self.types[kind], self.genes]

    def _unit(self, seed: int, sample: int, kind: int) -> tuple[Floats, Floats]:
        """The rates of a sample's cells of one type, and the quantiles of their depths.

        A donor's multipliers are drawn given the data of its reference sample, or given nothing if it is new.
        Plain estimates would count the reference's sampling noise as variation between samples.
        """
        reference, rng = self.reference, np.random.default_rng([seed, 0, self.donor[sample], kind])
        units = np.flatnonzero(reference.unit_cell_type == self.types[kind])
        own = units[reference.unit_sample[units] == self.reference_sample[sample]]
        prior = 1 / reference.sample_dispersion[self.types[kind], self.genes]
        observed, expected = (array[own].sum(axis=0)[self.genes] for array in (reference.observed, reference.expected))
        rate = self.rate[kind] * self.batch_effect[sample] * rng.gamma(prior + observed, 1 / (prior + expected))
        if variance := self.sample_bcv[sample] ** 2:
            rate *= np.random.default_rng([seed, 1, sample, kind]).gamma(1 / variance, variance, len(rate))
        return rate, reference.depths[rng.choice(own if len(own) else units)]

    def _draw_cells(self, seed: int, sample: int, kind: int, part: int, n_cells: int) -> sparse.csr_matrix:
        rng, (rate, quantiles) = np.random.default_rng([seed, 2, sample, kind, part]), self._unit(seed, sample, kind)
        low, high, share = self.changes[kind].of_condition(self.condition[sample])
        mixed, dispersion = np.flatnonzero(share), self._dispersion(kind)

        depths = np.interp(rng.random(n_cells), DEPTH_QUANTILES, quantiles)
        # As in the paper, the share of high cells is exact in each sample, and each gene has its own such cells.
        is_high = rng.permuted((np.arange(n_cells)[:, None] + rng.random(len(mixed))) / n_cells < share[mixed], axis=0)

        def draw(cells: slice) -> sparse.csr_matrix:
            mean = np.multiply.outer(depths[cells], rate * low)
            mean[:, mixed] *= np.where(is_high[cells], high[mixed] / low[mixed], 1)
            return draw_counts(mean, dispersion, rng)

        return draw_in_blocks(n_cells, len(rate), draw)
