"""From a source and its units to pseudobulks."""

import os
from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique

from diffstate.arrays import Floats, Ints
from diffstate.data.counts_check import check_counts
from diffstate.data.matrix import Matrix
from diffstate.data.median import group_medians
from diffstate.data.pseudobulk import COUNTS_LAYER, EFFECTIVE_CELLS, EXPRESSING_LAYER, Provenance, Pseudobulk
from diffstate.data.source import RAW, X
from diffstate.data.sums import Sums, sum_cells
from diffstate.data.units import Units
from diffstate.data.values import TRANSFORMS, CellValues
from diffstate.errors import InputError
from diffstate.kernels.aggregate import NEGATIVE
from diffstate.schema import N_CELLS, exclusion_table

STATISTICS = ("sum", "mean", "median", "n_expressing", "share_expressing")
MOST_VALUES, _BYTES_PER_VALUE = 20_000_000_000, 12


def stored_statistic(units: Units, layer: str | None) -> tuple[str, str]:
    """The statistic and the values that the chosen matrix holds."""
    provenance = units.source.provenance
    return (provenance.stat, provenance.values) if provenance and layer in (None, X) else ("sum", "counts")


def summarise(
    units: Units, columns: Iterable[str], *, stat: str, values: str, layer: str | None, assume_counts: bool
) -> Pseudobulk:
    """Stream over the matrix. Of `columns`, obs gets those that are constant within every unit."""
    source, stored = units.source, stored_statistic(units, layer)
    key = source.choose_layer(layer if stored == ("sum", "counts") else COUNTS_LAYER)
    matrix = source.matrix(key)
    _check_size(len(units), matrix.shape[1])
    summed = sum_cells(matrix, units.of_row, "Summing cells")
    # Sums of counts that passed the check, or were vouched for, need not look like a cell's counts.
    check_counts(source, key, units.of_row, summed, assume_counts or _checked_before(units))
    if units.aggregated:
        statistic = _aggregated_statistic(units, summed, stored, (stat, values))
        expressing, effective_cells = _stored_expressing(units), _stored_effective_cells(units, summed)
    else:
        statistic = _statistic(matrix, units.of_row, summed, stat, values)
        expressing = summed.expressing
        effective_cells = _effective_number(units.total(summed.totals), units.total(summed.totals**2))
    left_out = exclusion_table(units.excluded).to_numpy().tolist()
    obs, origin = _obs(units, columns), None if units.aggregated else (matrix, summed)
    provenance = Provenance(
        units.sample_columns,
        units.cell_type_column,
        stat,
        values,
        excluded=[*(source.provenance.excluded if source.provenance else []), *left_out],
        colours={name: own for name in obs if source.spelling(name) and (own := source.colours(name))},
    )
    var = source.var(key == RAW).set_axis(source.gene_names(key))
    return Pseudobulk(obs, var, summed.sums, statistic, expressing, effective_cells, provenance, origin=origin)


def cell_values(matrix: Matrix, group: Ints, summed: Sums, values: str) -> CellValues | None:
    """The transformation from counts to `values`, if they differ."""
    if values != "counts" and (summed.traits & NEGATIVE).any():
        raise InputError(f"{matrix.name} has negative values, so {values!r} cannot be computed. Use raw counts.")
    return None if values == "counts" else TRANSFORMS[values](matrix, group, summed)


def _check_size(n_units: int, n_genes: int) -> None:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else np.inf
    if (size := n_units * n_genes) > min(MOST_VALUES, memory / _BYTES_PER_VALUE):
        limit = f"the limit is {MOST_VALUES:,}" if size > MOST_VALUES else f"this machine has {memory / 1e9:,.0f} GB"
        raise InputError(
            f"{n_units:,} pseudobulks x {n_genes:,} genes are {size:,} values, "
            f"or {size * _BYTES_PER_VALUE / 1e9:,.0f} GB; {limit}. "
            "Check `sample` and `cell_type`, or run some cell types at a time with `where`."
        )


def _checked_before(units: Units) -> bool:
    return units.source.provenance is not None and EXPRESSING_LAYER in units.source.stores


def _statistic(matrix: Matrix, group: Ints, summed: Sums, stat: str, values: str) -> Floats:
    n_cells = np.bincount(group[group >= 0])[:, None]
    if stat.endswith("_expressing"):
        return summed.expressing / (n_cells if stat == "share_expressing" else 1)
    negative = bool((summed.traits & NEGATIVE).any())
    own = cell_values(matrix, group, summed, values)
    transform, densifies = (own.summable, own.densifies) if own else (None, False)
    if stat == "median":
        needed = (2 * summed.expressing >= n_cells) | densifies | negative
        return group_medians(matrix, group, needed, transform, densifies)
    sums = sum_cells(matrix, group, f"Summing {values}", transform, densifies).sums if transform else summed.sums
    return sums if stat == "sum" else sums / n_cells


def _aggregated_statistic(units: Units, summed: Sums, stored: tuple[str, str], wanted: tuple[str, str]) -> Floats:
    if wanted == ("sum", "counts"):
        return summed.sums
    if wanted != stored or len(units) != (units.of_row >= 0).sum():
        raise InputError(
            f"The {wanted[0]} of {wanted[1]} is computed from single cells, and the rows of {units.source.name} "
            "are already aggregated. Start from the cells, or use the sum of counts."
        )
    return sum_cells(units.source.matrix(X), units.of_row, "Reading values").sums


def _stored_expressing(units: Units) -> Ints | None:
    """Expressing cells, as this package or scanpy counted them, or from decoupler's shares."""
    source = units.source
    for key in (EXPRESSING_LAYER, "count_nonzero"):
        if key in source.stores:
            return sum_cells(source.matrix(key), units.of_row, "Reading detection").sums.astype(np.int32)
    if "psbulk_props" in source.stores and units.n_cells is not None and len(units) == (units.of_row >= 0).sum():
        shares = sum_cells(source.matrix("psbulk_props"), units.of_row, "Reading detection").sums
        return np.rint(shares * units.n_cells[:, None]).astype(np.int32)
    return None


def _stored_effective_cells(units: Units, summed: Sums) -> Floats | None:
    stored = units.source.obsm(EFFECTIVE_CELLS)
    if stored is None:
        return None
    if len(units) == (units.of_row >= 0).sum():
        return np.ravel(stored)[units.some_row]
    squares = summed.totals**2 / np.maximum(np.ravel(stored), 1)
    return _effective_number(units.total(summed.totals), units.total(squares))


def _effective_number(totals: Floats, squares: Floats) -> Floats:
    """How many cells of equal depth would average out as well as these do."""
    return totals**2 / np.where(squares > 0, squares, 1)


def _obs(units: Units, columns: Iterable[str]) -> pd.DataFrame:
    identifying = {*units.sample_columns, units.cell_type_column}
    obs = {}
    for name in dict.fromkeys(columns):
        if name in identifying or not units.varying(name).any():
            column = units.values(name)
            categorical = isinstance(column.dtype, pd.CategoricalDtype)
            obs[name] = (column.cat.remove_unused_categories() if categorical else column).array
    if units.n_cells is not None:
        obs[N_CELLS] = units.n_cells
    names = [units.sample_names[sample] for sample in units.sample]
    if units.cell_type_column:
        names = [f"{units.cell_type_names[kind]}: {name}" for kind, name in zip(units.cell_type, names, strict=True)]
    return pd.DataFrame(obs, make_index_unique(pd.Index(names, dtype=str)))
