"""Fit a reference to real cells, in a few streaming passes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from diffstate.analysis.options import sample_columns
from diffstate.arrays import Floats, Ints, Mask
from diffstate.data.block import Block
from diffstate.data.counts_check import check_counts
from diffstate.data.dataset import open_source
from diffstate.data.matrix import Matrix
from diffstate.data.sums import sum_cells
from diffstate.data.units import Units, find_units
from diffstate.errors import InputError
from diffstate.labels import encode
from diffstate.parallel import threads
from diffstate.sim.reference import DEPTH_QUANTILES, Reference
from diffstate.stats.edger_v3 import fit_tagwise
from diffstate.stats.layout import Layout
from diffstate.stats.local_polynomial import local_polynomial
from diffstate.stats.normalise import tmm_factors

_SMALLEST_DISPERSION = 1e-4
_PRIOR_SQUARED_COUNTS = 10.0  # the sum of squared means at which a gene's own dispersion weighs as much as the trend


def fit_reference(
    data: Any,
    *,
    sample: str | Sequence[str],
    cell_type: str | None = None,
    condition: str | None = None,
    layer: str | None = None,
    where: Mapping[str, Any] | None = None,
    min_genes: int = 200,
    min_detected: int = 100,
    min_cells: int = 100,
    assume_counts: bool = False,
    n_jobs: int | None = None,
) -> Reference:
    """Estimate the means, dispersions and depths of each sample and cell type.

    Parameters
    ----------
    data, sample, cell_type, layer, where, assume_counts, n_jobs
        As in `compare`. The rows must be cells.
    condition
        A column of groups whose differences are not to count as variation between samples.
    min_genes, min_detected, min_cells
        Leave out cells with fewer genes, genes found in fewer cells, and samples with fewer cells of a type. The
        defaults are the muscat paper's. A cell type needs two samples of one condition.
    """
    with threads(n_jobs), open_source(data, layer) as source:
        units = find_units(
            source, sample_columns(source, sample), cell_type, where=where, labelled=[condition] if condition else []
        )
        if units.aggregated:
            raise InputError(f"A reference is fitted to single cells, and the rows of {source.name} are whole samples.")
        key = source.choose_layer(layer)
        matrix = source.matrix(key)
        check_counts(source, key, units.of_row, sum_cells(matrix, units.of_row, "Summing cells"), assume_counts)
        conditions = encode(units.values(condition))[0] if condition else np.zeros(len(units), np.int64)
        n_detected = _per_cell(matrix, lambda block: (block.matrix() > 0).sum(axis=1))
        group, kept = _usable_units(units, n_detected >= max(min_genes, 1), min_cells, conditions)
        if not len(kept):
            raise InputError(
                f"No cell type has two samples{' of one condition' * bool(condition)} with min_cells={min_cells} cells "
                f"of min_genes={min_genes} genes. Lower these, or merge cell types."
            )
        moments = _moments(matrix, group, min_detected)
        names = np.array(source.gene_names(key), str)[moments.genes]
        types, unit_type = np.unique(units.cell_type[kept], return_inverse=True)
        samples, unit_sample = np.unique(units.sample[kept], return_inverse=True)
        fits = [_fit_cell_type(moments, unit_type == index, conditions[kept]) for index in range(len(types))]
    by_type = {name: np.array([fit[name] for fit in fits]) for name in fits[0] if name not in ("observed", "expected")}
    return Reference(
        genes=names,
        cell_types=np.array(units.cell_type_names)[types],
        samples=np.array(units.sample_names)[samples],
        unit_cell_type=unit_type,
        unit_sample=unit_sample,
        unit_cells=moments.n_cells,
        observed=np.vstack([fit["observed"] for fit in fits]),
        expected=np.vstack([fit["expected"] for fit in fits]),
        depths=moments.depths,
        **by_type,
    )


@dataclass(frozen=True)
class _Moments:
    """Sums over each unit's cells, of counts y and depths L."""

    genes: Mask
    n_cells: Ints
    y: Floats
    y_squared: Floats
    y_depth: Floats
    expressing: Ints
    depth: Floats
    depth_squared: Floats
    depths: Floats


def _per_cell(matrix: Matrix, measure: Callable[[Block], Floats]) -> Floats:
    totals = np.zeros(matrix.shape[0])
    for cells, part in matrix.map(lambda block: (block.cells, measure(block)), "Measuring cells"):
        totals[cells] += part
    return totals


def _usable_units(units: Units, good_cells: Mask, min_cells: int, conditions: Ints) -> tuple[Ints, Ints]:
    """Each cell's position among the units that are kept, and those units."""
    large = units.total(good_cells) >= max(min_cells, 2)
    pairs = units.cell_type * (conditions.max() + 1) + conditions
    replicated = np.bincount(pairs, large)[pairs] >= 2
    kept = large & np.isin(units.cell_type, units.cell_type[replicated])
    position = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)
    return np.where(good_cells, position[units.of_row], -1).astype(np.int32), np.flatnonzero(kept)


def _moments(matrix: Matrix, group: Ints, min_detected: int) -> _Moments:
    summed = sum_cells(matrix, group, "Summing cells")
    genes = summed.expressing.sum(axis=0) >= max(min_detected, 1)
    if genes.sum() < 10:
        raise InputError(f"Fewer than 10 genes are found in min_detected={min_detected} cells. Lower it.")
    depth = _per_cell(matrix, lambda block: block.matrix() @ genes[block.genes].astype(np.float64))
    squares = sum_cells(matrix, group, "Measuring variances", lambda b: b.with_values(np.square(b.values, dtype=float)))
    products = sum_cells(matrix, group, "Measuring variances", lambda b: b.with_values(b.values * b.per_value(depth)))
    n_cells = np.bincount(group[group >= 0])
    by_unit = np.split(depth[np.argsort(group, kind="stable")[(group < 0).sum() :]], np.cumsum(n_cells)[:-1])
    return _Moments(
        genes=genes,
        n_cells=n_cells,
        y=summed.sums.compress(genes, axis=1),
        y_squared=squares.sums.compress(genes, axis=1),
        y_depth=products.sums.compress(genes, axis=1),
        expressing=summed.expressing.compress(genes, axis=1),
        depth=np.array([own.sum() for own in by_unit]),
        depth_squared=np.array([own @ own for own in by_unit]),
        depths=np.array([np.quantile(own, DEPTH_QUANTILES) for own in by_unit]),
    )


def _fit_cell_type(moments: _Moments, own: Mask, conditions: Ints) -> dict[str, Floats]:
    y, depth, n_cells = moments.y[own], moments.depth[own, None], moments.n_cells[own].sum()
    depth_squared, seen = moments.depth_squared[own, None], y.sum(axis=0) > 0
    unit_rate, inverse_cells = y / depth, depth_squared / depth**2

    # The method of moments within samples, allowing for the fitted rates; then shrunk towards its trend.
    squares = moments.y_squared[own] - 2 * unit_rate * moments.y_depth[own] + unit_rate**2 * depth_squared
    excess = (squares / (1 - inverse_cells) - y).sum(axis=0)
    exposure = (y * np.maximum(y - 1, 0) * inverse_cells).sum(axis=0)
    abundance = np.log(y.sum(axis=0) + 1)
    share = exposure / (exposure + _PRIOR_SQUARED_COUNTS)
    estimate = excess / np.maximum(exposure, 1e-9)
    trend = local_polynomial(abundance, np.array([np.minimum(estimate, 5) * share, share]), 0.3, 0)(abundance)
    cell_dispersion = np.maximum(share * estimate + (1 - share) * trend[0] / np.maximum(trend[1], 1e-9), 0)

    sizes = depth.ravel() * tmm_factors(y)
    model = fit_tagwise(y.compress(seen, axis=1), Layout.one_way(conditions[own]), sizes)
    total, expected = np.zeros(len(seen)), np.zeros_like(y)
    total[seen], expected[:, seen] = model.dispersion, np.exp(model.fit.log_mean)
    from_cells = cell_dispersion * inverse_cells
    mean = y.sum(axis=0) / n_cells
    return {
        "rate": expected.sum(axis=0) / expected.sum(),
        "cell_dispersion": cell_dispersion,
        "sample_dispersion": np.maximum(total - from_cells.mean(axis=0), np.maximum(total / 10, _SMALLEST_DISPERSION)),
        "observed": y / (1 + from_cells * expected),
        "expected": expected / (1 + from_cells * expected),
        "mean": mean,
        "variance": (moments.y_squared[own].sum(axis=0) - n_cells * mean**2) / (n_cells - 1),
        "zero_share": 1 - moments.expressing[own].sum(axis=0) / n_cells,
        "pseudobulk_dispersion": total,
    }
