"""Counts are counts: recognise normalised, logged and scaled input by its signs."""

from contextlib import suppress

import numpy as np

from diffstate.arrays import Floats, Ints
from diffstate.data.matrix import Matrix
from diffstate.data.source import RAW, Source, X
from diffstate.data.sums import Sums, sum_cells
from diffstate.errors import InputError, listing
from diffstate.kernels.aggregate import FRACTIONAL, LARGE, LARGE_VALUE, NEGATIVE
from diffstate.labels import count

_FEW_CELLS = 20
_LOGS_OF_DEEP_LIBRARIES = 40


def check_counts(source: Source, key: str, group: Ints, summed: Sums, assume_counts: bool) -> None:
    """Refuse values that are not finite and, unless `assume_counts`, values that do not look like counts."""
    matrix, selected = source.matrix(key), group >= 0
    if broken := int((~np.isfinite(summed.totals[selected])).sum()):
        raise InputError(f"{matrix.name} has NaN or infinite values in {count(broken, 'row')}. Restore the raw counts.")
    sign = None if assume_counts else _sign(matrix, group, summed) or _sign_of_averages(source, key, summed)
    if sign is None:
        return
    others = [other for other in source.stores if other != key and _looks_like_counts(source, other, group)]
    names = ["raw" if other == RAW and "raw" not in source.stores else other for other in others]
    places = listing(names) + (" (that is, .raw)" if others[-1:] == [RAW] else "")
    remedy = (
        f"Counts seem to be in {places}: pass layer={names[0]!r} (--layer)."
        if others
        else f"Neither {X}, a layer nor .raw holds counts: go back to the data before normalisation."
    )
    raise InputError(
        f"{matrix.name} does not hold raw counts: {sign}. {remedy} "
        "If these really are counts, pass assume_counts=True (--assume-counts)."
    )


def _sign(matrix: Matrix, group: Ints, summed: Sums) -> str | None:
    selected = group >= 0
    traits = summed.traits[selected]
    if (traits & NEGATIVE).any():
        return "it has negative values, as scaled data do"
    fractional, large = (traits & FRACTIONAL) > 0, (traits & LARGE) > 0
    if not fractional.any():
        return None
    if _all_equal(summed.totals[selected]):
        return "it has fractions and every row has the same total, as normalised data do"
    if not large.any():
        return f"it has fractions and no value reaches {LARGE_VALUE}, as in log-normalised data"
    if fractional.sum() >= _FEW_CELLS and not large[fractional].any():
        return f"{count(fractional.sum(), 'row')} have fractions and only small values, as if log-normalised"
    if matrix.first_block().values.max(initial=0) < _LOGS_OF_DEEP_LIBRARIES:
        for base in (np.e, 2.0):
            if _all_equal(_unlogged_totals(matrix, group, base)[selected]):
                return "every row has the same total once a logarithm is undone, as in log-normalised data"
    return None


def _sign_of_averages(source: Source, key: str, summed: Sums) -> str | None:
    """Other tools' pseudobulks can be averages, which look like counts of shallow libraries."""
    averaged = key in ("mean", "median", "var", "count_nonzero", "psbulk_props")
    if {"psbulk_counts", "psbulk_cells"} <= source.columns.keys():
        counts, cells = (source.column(name).to_numpy(np.float64) for name in ("psbulk_counts", "psbulk_cells"))
        several = (cells > 1) & (summed.totals > 0)
        averaged |= several.any() and bool((summed.totals * cells <= 1.001 * counts)[several].all())
    return "it holds averages over cells, where their sums are needed" if averaged else None


def _unlogged_totals(matrix: Matrix, group: Ints, base: float) -> Floats:
    def undo(values: Floats) -> Floats:
        return np.expm1(np.minimum(values, 2 * _LOGS_OF_DEEP_LIBRARIES, dtype=np.float64) * np.log(base))

    return sum_cells(
        matrix, np.minimum(group, 0), "Checking the counts", lambda b: b.with_values(undo(b.values))
    ).totals


def _all_equal(totals: Floats) -> bool:
    totals = totals[totals > 0]
    return len(totals) > 1 and bool(np.ptp(totals) < 1e-3 * totals.mean())


def _looks_like_counts(source: Source, key: str, group: Ints) -> bool:
    with suppress(InputError):
        matrix, one_group = source.matrix(key), np.minimum(group, 0)
        summed = sum_cells(matrix, one_group, "Looking for counts")
        usable = summed.sums.any() and np.isfinite(summed.totals).all()
        return bool(usable) and not (_sign(matrix, group, summed) or _sign_of_averages(source, key, summed))
    return False
