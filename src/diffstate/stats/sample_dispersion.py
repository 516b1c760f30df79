"""A dispersion for each sample: its group's, a term for its number of cells, and more if it is a clear outlier.

docs/hetql.md gives the reasons for each step and constant.
"""

from dataclasses import dataclass

import numpy as np

from diffstate.arrays import Floats, Ints, Mask
from diffstate.stats.layout import Layout
from diffstate.stats.linear import Information, predict
from diffstate.stats.nb_glm import fisher_weights, fit_nb, unit_deviance

_ROUNDS, _STEP = 8, 0.8
_SMALLEST_SHARE = 0.05
_CELL_DISPERSION, _CELL_DISPERSION_SD = 1.0, 0.5
_PRIOR_SCATTER, _PRIOR_SCATTER_DF = 0.4, 0.5
_OUTLIER_RATIO, _OUTLIER_DISTANCE = 4.0, 2.0
_MOST_COMPARED = 24


@dataclass(frozen=True)
class SampleDispersions:
    """Per sample. `biological` is its group's part of `dispersion`; `weight` is below 1 only for outliers."""

    dispersion: Floats
    biological: Floats
    weight: Floats


def sample_dispersions(
    counts: Floats, layout: Layout, library_sizes: Floats, common: float, groups: Ints, cells: Floats | None = None
) -> SampleDispersions:
    """From the `counts` of abundant genes, their `common` dispersion, and each sample's effective number of cells."""
    free = free_dispersions(counts, layout, library_sizes, max(common, 1e-4))
    member = groups[:, None] == np.unique(groups)
    inverse_cells = np.zeros(len(free)) if cells is None else 1 / np.maximum(cells, 1)
    kept, cleared = np.ones(len(free), bool), np.zeros(len(free), bool)
    while True:
        model = _GroupModel.of(free[kept], member[kept], inverse_cells[kept])
        excess = np.where(cleared, 0, _excess(free, member, model, inverse_cells, kept))
        suspect = int(excess.argmax())
        if excess[suspect] < _OUTLIER_RATIO:
            break
        cleared[suspect], kept[suspect] = True, not _stands_alone(counts, library_sizes, suspect)
    biological = member @ model.shrunk((1 - layout.leverage())[kept] @ member[kept])
    typical = biological + model.per_cell * inverse_cells
    dispersion = np.where(kept, typical, np.maximum(free, typical))
    return SampleDispersions(dispersion, biological, typical / dispersion)


def free_dispersions(counts: Floats, layout: Layout, library_sizes: Floats, common: float) -> Floats:
    """Each sample's own dispersion, with a mean of `common`, by scoring steps on the linearised model."""
    mean = np.maximum(np.exp(fit_nb(counts, layout, np.log(library_sizes)[:, None], common).log_mean), 1e-8)
    response = np.copysign(np.sqrt(unit_deviance(counts, mean, common) / fisher_weights(mean, common)), counts - mean)
    dispersion = np.full(len(counts), common)
    for _ in range(_ROUNDS):
        weights = fisher_weights(mean, dispersion[:, None])
        information = Information(layout, weights)
        squares = weights * (response - predict(layout, information.solve(weights * response))) ** 2
        squares *= layout.df_residual / np.maximum(squares.sum(axis=0), 1e-12)  # no gene counts more than another
        expected, biological = np.maximum(1 - information.leverage(), 0), weights * dispersion[:, None]
        score = np.einsum("ig,ig->i", biological, squares - expected)
        dispersion *= np.clip(1 + _STEP * score / (((biological * expected) ** 2).sum(axis=1) + 1), 0.4, 3)
        dispersion = np.maximum(dispersion * common / dispersion.mean(), _SMALLEST_SHARE * common)
    return dispersion


@dataclass(frozen=True)
class _GroupModel:
    """dispersion = `biological`[group] + `per_cell` / cells. `se` is that of each group's log."""

    biological: Floats
    per_cell: float
    se: Floats

    @classmethod
    def of(cls, free: Floats, member: Mask, inverse_cells: Floats) -> "_GroupModel":
        sizes = member.sum(axis=0)
        # The residuals of two samples mirror each other, so their agreement says nothing about scatter.
        informative, scatter_df = member @ sizes > 2, (sizes - 1)[sizes > 2].sum() + _PRIOR_SCATTER_DF
        fitted, scatter = np.full(len(free), free.mean()), _PRIOR_SCATTER
        for _ in range(6):
            weights = (scatter * fitted) ** -2
            total, cells = ((weights * x) @ member / (weights @ member) for x in (free, inverse_cells))
            centred = inverse_cells - member @ cells
            evidence = (weights * centred) @ free + _CELL_DISPERSION / _CELL_DISPERSION_SD**2
            per_cell = evidence / (weights @ centred**2 + _CELL_DISPERSION_SD**-2)
            per_cell = float(np.clip(per_cell, 0, ((1 - _SMALLEST_SHARE) * total / np.maximum(cells, 1e-12)).min()))
            biological = total - per_cell * cells
            fitted = member @ biological + per_cell * inverse_cells
            squares = ((free / fitted - 1)[informative] ** 2).sum() + _PRIOR_SCATTER_DF * _PRIOR_SCATTER**2
            scatter = np.sqrt(squares / scatter_df)
        se = scatter / biological / np.sqrt(fitted**-2 @ member * np.maximum(sizes - 1, 1e-4) / sizes)
        return cls(biological, per_cell, se)

    def shrunk(self, df: Floats) -> Floats:
        """Positive-part James-Stein: a group keeps what its distance from the others has beyond its own noise."""
        share = (df + 1e-9) / (df + 1e-9).sum()
        distance = np.log(self.biological) - share @ np.log(self.biological)
        noise = self.se**2 * (1 - 2 * share) + share**2 @ self.se**2
        relative = np.exp(distance * np.maximum(1 - noise / np.maximum(distance**2, 1e-12), 0))
        return relative * (share @ self.biological) / (share @ relative)


def _excess(free: Floats, member: Mask, model: _GroupModel, inverse_cells: Floats, kept: Mask) -> Floats:
    """Each sample's dispersion over what both the rest of its group and the whole study would give it.

    It is 0 where dropping the sample would leave its group fewer than two samples, or half of them at most.
    """
    cell_term, n = model.per_cell * inverse_cells, member @ member[kept].sum(axis=0)
    from_group = (n * (member @ model.biological + cell_term) - free) / np.maximum(n - 1, 1)
    from_study = np.median((free - cell_term)[kept]) + cell_term
    spare = kept & (n > 2) & (n - 1 > member @ member.sum(axis=0) / 2)
    return spare * free / np.maximum(np.maximum(from_group, from_study), 1e-9)


def _stands_alone(counts: Floats, library_sizes: Floats, sample: int) -> bool:
    """Whether a sample is far from its nearest neighbour, whatever their labels.

    One that resembles another belongs to a hidden subgroup, and discounting it would let that pass for an effect.
    """
    logs = np.log((counts + 0.5) / library_sizes[:, None])
    others = np.delete(logs, sample, axis=0)
    nearest = np.median((others - logs[sample]) ** 2, axis=1).min()
    some = others[:: -(-len(others) // _MOST_COMPARED)]
    first, second = np.triu_indices(len(some), 1)
    return bool(nearest > _OUTLIER_DISTANCE * np.median(np.median((some[first] - some[second]) ** 2, axis=1)))
