"""Write tables: exactly for programs, and safely for spreadsheets."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from diffstate.files import new_file
from diffstate.labels import label, printable

_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"


def _arrow(frame: pd.DataFrame) -> pa.Table:
    mixed = [name for name, column in frame.items() if pd.api.types.infer_dtype(column).startswith("mixed")]
    texts = {name: frame[name].map(label, "ignore") for name in mixed}
    return pa.Table.from_pandas(frame.assign(**texts) if texts else frame, preserve_index=False, nthreads=1)


def as_text(frame: pd.DataFrame) -> str:
    """For a terminal."""
    shown = frame.map(lambda value: printable(value) if isinstance(value, str) else value)
    return shown.to_string(index=False, float_format=lambda x: f"{x:,.0f}" if abs(x) >= 100 else f"{x:.3f}", na_rep="")


def write_parquet(frame: pd.DataFrame, path: Path) -> None:
    table = _arrow(frame)
    # Statistics hardly repeat or compress, so trying costs time and saves nothing.
    labels = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
    pyarrow.parquet.write_table(table, path, use_dictionary=labels)


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    table = _arrow(frame)
    names = _escaped(pa.array(table.column_names, pa.string())).to_pylist()
    pyarrow.csv.write_csv(pa.table([_escaped(column.combine_chunks()) for column in table.columns], names), path)


def save_csv(frame: pd.DataFrame, path: Path, overwrite: bool) -> None:
    """As `write_csv`, whole or not at all."""
    with new_file(path, overwrite) as scratch:
        write_csv(frame, scratch)


def _escaped(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _escaped(column.dictionary).take(column.indices)
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    encoded = column.dictionary_encode()
    return pc.replace_substring_regex(encoded.dictionary, _FORMULA_START, r"'\1").take(encoded.indices)
