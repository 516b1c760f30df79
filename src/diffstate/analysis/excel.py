"""Results as an Excel workbook, in which every label is text."""

from pathlib import Path
from typing import Any

import pandas as pd

from diffstate.errors import InputError
from diffstate.labels import label

ROWS_PER_SHEET, MOST_ROWS = 1_048_575, 5_000_000


def write_excel(tables: dict[str, pd.DataFrame], path: Path) -> None:
    """A sheet for each table, or several if it is long."""
    import xlsxwriter

    if (rows := sum(map(len, tables.values()))) > MOST_ROWS:
        raise InputError(f"The workbook would have {rows:,} rows; the limit is {MOST_ROWS:,}. Use the CSV file.")
    try:
        with xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True}) as book:
            for name, table in tables.items():
                for part, start in enumerate(range(0, max(len(table), 1), ROWS_PER_SHEET), 1):
                    _fill(book, name if part == 1 else f"{name} {part}", table[start : start + ROWS_PER_SHEET])
    except xlsxwriter.exceptions.FileCreateError as error:
        raise OSError(error) from error


def _fill(book: Any, name: str, table: pd.DataFrame) -> None:
    sheet, bold, as_text = (
        book.add_worksheet(name),
        book.add_format({"bold": True}),
        book.add_format({"num_format": "@"}),
    )
    writers, columns = [], []
    for index, (title, column) in enumerate(table.items()):
        kind = column.dtype.kind
        if kind in "iuf":
            column = column.astype(float).clip(-1e308, 1e308)  # Excel has no infinity
        elif kind != "b":
            column = column.astype(object).map(label, "ignore")
        longest = 10 if kind in "iufb" else max(map(len, column.dropna().unique()), default=0)
        sheet.set_column(index, index, min(max(longest, len(title) + 2) + 2, 100), None if kind in "iufb" else as_text)
        sheet.write_string(0, index, title, bold)
        writers.append(
            {"b": sheet.write_boolean, **dict.fromkeys("iuf", sheet.write_number)}.get(kind, sheet.write_string)
        )
        columns.append(column.astype(object).where(column.notna(), "").tolist())
    for row, values in enumerate(zip(*columns, strict=True), 1):
        for index, value in enumerate(values):
            if value != "":
                writers[index](row, index, value)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(table), table.shape[1] - 1)
