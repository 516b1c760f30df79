"""Which cells belong to which sample and cell type. Each such pair that has cells is a unit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from diffstate.arrays import Floats, Ints, Mask
from diffstate.data.source import Source
from diffstate.errors import InputError, listing
from diffstate.labels import as_list, count, encode, find_level, label
from diffstate.schema import ALL_CELLS, N_CELLS, Exclusion

MOST_CELL_TYPES = 5000
# Only a tool that aggregates writes these: decoupler 2, decoupler 1 and scanpy.
_CELL_COUNT_COLUMNS = ("psbulk_cells", "psbulk_n_cells", "n_obs_aggregated")


@dataclass(frozen=True)
class Units:
    """Units are sorted by cell type, then sample. `of_row` is -1 for a row of the source that is left out."""

    source: Source
    sample_columns: list[str]
    cell_type_column: str | None
    aggregated: bool
    of_row: Ints
    some_row: Ints
    sample: Ints
    sample_names: list[str]
    cell_type: Ints
    cell_type_names: list[str]
    n_cells: Ints | None
    excluded: list[Exclusion]

    def __len__(self) -> int:
        return len(self.some_row)

    def values(self, column: str) -> pd.Series:
        """The column's value in one row of each unit."""
        return self.source.column(column).iloc[self.some_row].reset_index(drop=True)

    def varying(self, column: str, within_samples: bool = False) -> Mask:
        """The units in which the column has more than one value, or whose whole sample has."""
        codes = pd.factorize(self.source.column(column))[0]
        leading = codes[self.some_row]
        if within_samples:
            leading = leading[np.unique(self.sample, return_index=True)[1]][self.sample]
        differs = np.zeros(len(self), bool)
        differs[self.of_row[(self.of_row >= 0) & (codes != leading[self.of_row])]] = True
        return np.isin(self.sample, self.sample[differs]) if within_samples else differs

    def samples_of(self, units: Mask | Ints) -> list[str]:
        return [self.sample_names[sample] for sample in np.unique(self.sample[units])]

    def total(self, by_row: Any) -> Floats:
        """Sum a number per row within units."""
        return np.bincount(self.of_row + 1, by_row, len(self) + 1)[1:].astype(np.float64)


def find_units(
    source: Source,
    sample: Sequence[str],
    cell_type: str | None,
    *,
    aggregated: bool = False,
    where: Mapping[str, Any] | None = None,
    labelled: Sequence[str] = (),
) -> Units:
    """Group the rows that `where` selects and that have all their labels, those in `labelled` included."""
    count_column = next((name for name in _CELL_COUNT_COLUMNS if name in source.columns), None)
    aggregated = aggregated or source.provenance is not None or count_column is not None
    count_column = N_CELLS if aggregated and N_CELLS in source.columns and not count_column else count_column
    cells_per_row = _cell_counts(source, count_column) if count_column else None

    type_codes, type_names = (
        encode(source.column(cell_type)) if cell_type else (np.zeros(source.n_rows, int), [ALL_CELLS])
    )
    selected, excluded = np.ones(source.n_rows, bool), list(source.left_out)
    chosen = _selections(source, where or {})
    if source.check_rows:
        source.check_rows(np.logical_and.reduce([selected, *(keep for _, keep, _ in chosen)]))
    for column, keep, reason in [
        *chosen,
        *_requirements(source, [*sample, *as_list(cell_type or []), *labelled], cells_per_row),
    ]:
        dropped, selected = selected & ~keep, selected & keep
        for code in np.unique(type_codes[dropped]):
            rows, name = np.flatnonzero(dropped & (type_codes == code)), [*type_names, ""][code]
            if aggregated:
                excluded.append(Exclusion("sample", name, _sample_names(source, sample, rows), reason))
            else:
                excluded.append(Exclusion("cells", name, [column], f"{count(len(rows), 'cell')}: {reason}"))
    rows = np.flatnonzero(selected)
    if not len(rows):
        reasons = (
            "; ".join(dict.fromkeys(exclusion.reason for exclusion in excluded if len(exclusion.names)))
            or "it has no rows"
        )
        raise InputError(f"No cells of {source.name} are left to analyse ({reasons}).")

    sample_codes, sample_rows = _samples(source, sample, rows, aggregated)
    present, type_codes = np.unique(type_codes[rows]), type_codes[rows]
    if len(present) > MOST_CELL_TYPES:
        raise InputError(
            f"{cell_type!r} has {len(present):,} cell types; the limit is {MOST_CELL_TYPES:,}. "
            "Name the column of clusters."
        )
    unit_codes, keys = pd.factorize(present.searchsorted(type_codes) * len(sample_rows) + sample_codes, sort=True)
    of_row = np.full(source.n_rows, -1, np.int32)
    of_row[rows] = unit_codes
    n_cells = np.bincount(unit_codes, None if cells_per_row is None else cells_per_row[rows]).astype(np.int64)
    return Units(
        source=source,
        sample_columns=list(sample),
        cell_type_column=cell_type,
        aggregated=aggregated,
        of_row=of_row,
        some_row=_representatives(unit_codes, rows),
        sample=keys % len(sample_rows),
        sample_names=_sample_names(source, sample, sample_rows),
        cell_type=keys // len(sample_rows),
        cell_type_names=[type_names[code] for code in present],
        n_cells=None if aggregated and cells_per_row is None else n_cells,
        excluded=excluded,
    )


def _selections(source: Source, where: Mapping[str, Any]) -> list[tuple[str, Mask, str]]:
    """Each of the user's reasons to leave rows out, with its column and the rows that it keeps."""
    if not isinstance(where, Mapping):
        raise InputError("`where` maps columns to the values to keep, as in where={'multiplets': 'singlet'}.")
    conditions = [] if source.labelled is None else [("barcode", source.labelled, "not in the table of cell labels")]
    for column, wanted in ((label(column), wanted) for column, wanted in where.items()):
        codes, levels = encode(source.column(column))
        chosen = [find_level(value, levels, column) for value in as_list(wanted)]
        keep = np.isin(codes, [levels.index(level) for level in chosen])
        conditions.append((column, keep, f"{column!r} is not among those selected ({listing(chosen)})"))
    return conditions


def _requirements(source: Source, labelled: Sequence[str], cells_per_row: Floats | None) -> list[tuple[str, Mask, str]]:
    """The same for what every row needs."""
    conditions = [] if cells_per_row is None else [(N_CELLS, cells_per_row > 0, "no cells")]
    for column in dict.fromkeys(labelled):
        conditions.append((column, source.column(column).notna().to_numpy(), f"{column!r} is missing"))
    return conditions


def _cell_counts(source: Source, column: str) -> Floats:
    cells = pd.to_numeric(source.column(column).astype(object), errors="coerce").to_numpy(np.float64)
    if not np.isfinite(cells).all() or (cells < 0).any() or (cells != np.floor(cells)).any():
        raise InputError(
            f"The column {column!r} must hold each row's number of cells, as plain whole numbers. Mend it."
        )
    return cells


def _samples(source: Source, columns: Sequence[str], rows: Ints, aggregated: bool) -> tuple[Ints, Ints]:
    """Each row's sample, numbered in the order of the samples' labels, and one row of each sample."""
    codes = np.zeros(len(rows), np.int64)
    for column in columns:
        own, values = pd.factorize(source.column(column))
        codes = pd.factorize(codes * len(values) + own[rows])[0]
    if not aggregated and codes.max() + 1 > len(rows) / 2:
        raise InputError(
            f"sample={listing(columns)} gives {count(codes.max() + 1, 'sample')} for {count(len(rows), 'row')}, "
            "so it names single cells, and cells are not replicates. Name the column of the biological sample "
            "(such as the donor). If each row is already a whole sample, pass aggregated=True (--aggregated)."
        )
    leaders = _representatives(codes, rows)
    keys = np.stack([encode(source.column(column).iloc[leaders])[0] for column in columns], axis=1)
    _, first, rank = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return rank.ravel()[codes], leaders[first]


def _representatives(codes: Ints, rows: Ints) -> Ints:
    leaders = np.empty(codes.max() + 1, np.int64)
    leaders[codes] = rows
    return leaders


def _sample_names(source: Source, columns: Sequence[str], rows: Ints) -> list[str]:
    """Names to show, which are never used as keys."""
    parts = [[label(value) for value in source.column(column).iloc[rows]] for column in columns]
    return [", ".join(values) for values in zip(*parts, strict=True)]
