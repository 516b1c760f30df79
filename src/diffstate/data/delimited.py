"""Delimited text as people save it: any usual separator, with titles, comments and empty rows."""

import csv
import io
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd

from diffstate.data.formats.parsing import parsing
from diffstate.errors import InputError
from diffstate.files import PathLike, read_text
from diffstate.labels import label

_SEPARATORS = "\t;,| "
_LINES_EXAMINED = 60


@dataclass(frozen=True)
class DelimitedText:
    """The file from its header on. `names` has "" for an unnamed column."""

    path: Path
    separator: str
    names: list[str]
    body: bytes

    def read(self, as_text: list[int]) -> pd.DataFrame:
        """The rows below the header, with numbered columns. Only an empty field is missing."""
        try:
            frame = pd.read_csv(
                io.BytesIO(self.body),
                sep=self.separator,
                names=range(len(self.names)),
                index_col=False,
                dtype=dict.fromkeys(as_text, object),
                keep_default_na=False,
                na_values=[""],
                skipinitialspace=self.separator != "\t",
                low_memory=False,
            )
        except (pd.errors.ParserError, pd.errors.EmptyDataError) as error:
            raise InputError(f"Cannot read the rows below the header of {self.path}: {error}") from error
        for index in as_text:
            frame[index] = frame[index].str.strip().where(lambda text: text != "")
        return frame.dropna(how="all")


def open_delimited(path: PathLike) -> DelimitedText:
    """Find the separator and the header of a UTF-8 table, which may be gzipped, or of an Excel workbook."""
    path = Path(path).expanduser()
    lines = io.BytesIO((_first_table(path) if path.suffix.lower() == ".xlsx" else _text(path)).encode())
    separator, width = _separator([line.decode() for line in islice(lines, _LINES_EXAMINED)], path)
    lines.seek(0)
    for fields in csv.reader(map(bytes.decode, lines), delimiter=separator, skipinitialspace=separator != "\t"):
        names = [field.strip() for field in fields]
        named = sum(map(bool, names))
        if len(names) >= width - 1 and named >= max(min(2, width - 1), width / 2) and not _is_comment(names, width):
            # R leaves the column of row names out of the header.
            return DelimitedText(path, separator, [""] * (width - len(names)) + names, lines.read())
    raise InputError(f"{path} has no header. Its first row must name the columns.")


def _text(path: Path) -> str:
    remedy = "Save it as xlsx, or as CSV or TSV in UTF-8."
    if "\0" in (text := read_text(path, str(path), remedy)):
        raise InputError(f"{path} is not UTF-8 text. {remedy}")
    return text


def _first_table(path: Path) -> str:
    """A cover sheet, with one column of remarks, is passed over."""
    with parsing(path, "an Excel workbook"), pd.ExcelFile(path, engine="openpyxl") as book:
        sheets = (book.parse(name, header=None, dtype=object, na_filter=False) for name in book.sheet_names)
        cells = next((sheet for sheet in sheets if min(sheet.shape) > 1), pd.DataFrame()).map(label)
    return cells.loc[:, (cells != "").any()].to_csv(sep="\t", header=False, index=False, lineterminator="\n")


def _is_comment(fields: list[str], width: int) -> bool:
    return fields[0].startswith("#") and sum(map(bool, fields)) < width


def _separator(head: list[str], path: Path) -> tuple[str, int]:
    """The first separator that cuts most rows into the same number of fields, and that number."""
    lines = [line for line in head if line.strip(_SEPARATORS + "\n")]
    lines = [line for line in lines if not line.startswith("#")] or lines
    for separator in _SEPARATORS:
        try:
            widths = Counter(map(len, csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t")))
        except csv.Error:
            continue
        width = max(widths, key=lambda width: (widths[width], width), default=0)
        if width > 1 and widths[width] >= len(lines) / 2:
            return separator, width
    raise InputError(f"{path} is not a table of two or more columns, separated by tabs, commas or semicolons.")
