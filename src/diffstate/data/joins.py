"""Add the columns of a sample sheet, or of a table of cell labels, to a source."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd

from diffstate.arrays import Ints, Mask
from diffstate.data.combine import FILE
from diffstate.data.sheet import read_sheet, typed
from diffstate.data.source import Source
from diffstate.errors import InputError, listing
from diffstate.files import PathLike
from diffstate.labels import count, encode, find_level, label
from diffstate.schema import Exclusion


def with_samples(source: Source, given: PathLike | pd.DataFrame) -> Source:
    """Rows are matched on every column that both have, so the sheet cannot contradict the data unnoticed."""
    sheet = read_sheet(given)
    keys = {name: name for name in sheet if name in source.columns} or _keys_by_value(source, sheet)
    codes, levels = zip(*(encode(source.column(name)) for name in keys.values()), strict=True)
    listed = [_positions(sheet[name], own) for name, own in zip(keys, levels, strict=True)]
    known = np.flatnonzero(np.all(np.array(listed) >= 0, axis=0))
    index = pd.MultiIndex.from_arrays([own[known] for own in listed])
    if index.has_duplicates:
        twice = _shown(sheet[list(keys)].iloc[known[index.duplicated()]])
        raise InputError(
            f"The sample sheet lists {listing(twice)} more than once in {listing(keys)}. Keep one row each."
        )
    row = np.append(known, -1)[index.get_indexer(pd.MultiIndex.from_arrays(codes))]
    unlisted = (row < 0) & np.all([own >= 0 for own in codes], axis=0)

    def check_rows(selected: Mask) -> None:
        if len(rows := np.flatnonzero(selected & unlisted)):
            absent = _shown(
                pd.DataFrame({name: source.column(name).iloc[rows].array for name in keys.values()}).drop_duplicates()
            )
            raise InputError(
                f"The sample sheet has no row where {listing(keys)} is {listing(absent)}; it has "
                f"{listing(_shown(sheet[list(keys)]), 4)}. Columns that the data have too must agree with them. "
                "Mend the sheet, or leave those samples out with `where`."
            )

    unused = _shown(sheet[list(keys)].iloc[np.setdiff1d(np.arange(len(sheet)), row)])
    left_out = (*source.left_out, Exclusion("sample", "", unused, "in the sample sheet, but has no cells"))
    notes = [f"The samples {listing(unused)} of the sheet have no cells."] * bool(unused)
    columns = {**_spread(sheet, row, given), **source.columns}
    return replace(source, columns=columns, check_rows=check_rows, left_out=left_out, notes=(*source.notes, *notes))


def with_cell_labels(source: Source, given: PathLike | pd.DataFrame) -> Source:
    """Rows are matched by barcode and, where several files use the same barcodes, by file."""
    table, barcodes = read_sheet(given, "table of cell labels"), source.row_names().astype(str)
    texts = {name: pd.Index(column.astype(str)) for name, column in table.items()}
    files = source.column(FILE).astype(str).to_numpy() if FILE in source.columns else None
    spellings = [barcodes] if files is None else [barcodes, pd.Index(files).astype(str) + "_" + barcodes]
    matches = [(own.isin(cells).sum(), name, cells) for cells in spellings for name, own in texts.items()]
    n_found, key, cells = max(matches, key=lambda match: match[0])
    if not n_found:
        raise InputError(
            f"No column of the table of cell labels ({listing(table.columns)}) holds the barcodes of {source.name} "
            f"({listing(barcodes[:2])}). Spell them the same in both."
        )
    listed = texts[key]
    if files is not None and cells is barcodes:
        by_file = [name for name, own in texts.items() if set(own) >= set(files) or set(own) <= set(files)]
        if by_file:
            listed, cells = (
                pd.MultiIndex.from_arrays([texts[by_file[0]], listed]),
                pd.MultiIndex.from_arrays([files, cells]),
            )
    for place, own in (("the table of cell labels", listed), (source.name, cells[cells.isin(listed)])):
        if own.has_duplicates:
            raise InputError(
                f"Barcodes such as {listing(own[own.duplicated()][:2])} occur more than once in {place}, so their "
                f"labels are ambiguous. With several files, add a column {FILE!r} that names each cell's."
            )
    row = listed.get_indexer(cells)
    unused = len(table) - (row >= 0).sum()
    notes = [f"{count(unused, 'row')} of the table of cell labels match no cell."] * bool(unused)
    if clashing := [name for name in table if name in source.columns and name not in (key, FILE)]:
        notes.append(f"{listing(clashing)} are taken from the table of cell labels, in place of the data's own.")
    columns = {
        **source.columns,
        **_spread(table.drop(columns=FILE) if files is not None and FILE in table else table, row, given),
    }
    return replace(source, columns=columns, labelled=row >= 0, notes=(*source.notes, *notes))


def _keys_by_value(source: Source, sheet: pd.DataFrame) -> dict[str, str]:
    """Without a name in common: a name that differs in case, or the column that lists the files."""
    keys = {name: own for name in sheet if (own := source.spelling(name))}
    if not keys and FILE in source.columns:
        files = encode(source.column(FILE))[1]
        keys = {name: FILE for name, column in sheet.items() if set(map(label, column)) >= set(files)}
    if not keys:
        listed = (
            f" The files are called {listing(encode(source.column(FILE))[1], 4)}." if FILE in source.columns else ""
        )
        raise InputError(
            f"The sample sheet's columns ({listing(sheet.columns)}) include none of the data's "
            f"({listing(source.columns, 30)}). Give the column of samples the same name in both.{listed}"
        )
    return keys


def _positions(column: pd.Series, levels: list[str]) -> Ints:
    """A sheet's 007 is the data's 7 only if they have no 007."""
    position, found = {level: index for index, level in enumerate(levels)}, np.full(len(column), -1)
    for index, value in enumerate(column):
        with suppress(InputError):
            found[index] = position[label(value) if label(value) in position else find_level(value, levels, "")]
    return found


def _shown(rows: pd.DataFrame) -> list[str]:
    return [", ".join(map(label, row)) for row in rows.to_numpy(object)]


def _spread(table: pd.DataFrame, row: Ints, given: object) -> dict[str, Callable[[], pd.Series]]:
    """Each column, for the source's rows."""

    @cache
    def column(name: str) -> pd.Series:
        own = table[name] if isinstance(given, pd.DataFrame) else typed(table[name])
        values = own.array if own.dtype.kind in "iufb" else pd.Categorical(own)
        return pd.Series(values.take(row, allow_fill=bool((row < 0).any())))

    return {name: partial(column, name) for name in table}
