"""Sample sheets: one row for each sample."""

import re

import pandas as pd

from diffstate.data.delimited import open_delimited
from diffstate.errors import InputError, listing
from diffstate.files import PathLike
from diffstate.labels import label
from diffstate.schema import N_CELLS

TOTAL_ROW = r"(grand )?totals?:?|sum"

_MISSING = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL"]
_ROW_NAMES = "sample_name"


def read_sheet(samples: PathLike | pd.DataFrame, what: str = "sample sheet") -> pd.DataFrame:
    """The sheet with its index as a column. A file's values are all text, until `typed` is applied."""
    if isinstance(samples, pd.DataFrame):
        sheet = samples.rename(columns=label)
        if not isinstance(samples.index, pd.RangeIndex) and samples.index.name not in samples.columns:
            sheet = sheet.reset_index(names=label(samples.index.name or _ROW_NAMES))
    else:
        text = open_delimited(samples)
        sheet = text.read(as_text=list(range(len(text.names))))
        sheet = sheet.loc[:, [bool(name) or sheet[index].notna().any() for index, name in enumerate(text.names)]]
        sheet.columns = [text.names[index] or (f"column_{index + 1}" if index else _ROW_NAMES) for index in sheet]
        sheet = sheet[~sheet.iloc[:, 0].str.fullmatch(TOTAL_ROW, case=False, na=False)]
    if N_CELLS not in sheet.columns:
        sheet = sheet.rename(columns=lambda name: N_CELLS if re.fullmatch(r"(?i)n[ ._]?cells", name) else name)
    if sheet.columns.has_duplicates:
        twice = sheet.columns[sheet.columns.duplicated()]
        raise InputError(f"The {what} has more than one column called {listing(twice)}. Rename them.")
    return sheet


def typed(text: pd.Series) -> pd.Series:
    """Numbers where all values are numbers, with a point or a decimal comma. Codes such as 007 stay text."""
    text = text.where(~text.isin(_MISSING))
    filled = text.dropna().astype(str)
    plain = filled.str.normalize("NFKC").str.replace(r"(?<=\d) (?=\d{3}\b)", "", regex=True).str.replace("−", "-")
    numbers = pd.to_numeric(plain.str.replace(",", "."), errors="coerce")
    if numbers.isna().any():
        _check_spellings(filled)
        return text
    # 1,234 could be either of two numbers, and so could 1.234 among whole ones. As text, a design asks about it.
    marked = plain[plain.str.contains(r"[.,]")]
    grouped = marked.str.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
    ambiguous = len(marked) and grouped.all() and (len(marked) < len(plain) or marked.str.contains(",").any())
    # Different codes, such as 1.1 and 1.10, must not become one number.
    codes = plain.str.match(r"0\d").any() or numbers.nunique() < filled.nunique()
    return text if ambiguous or codes else numbers.reindex(text.index)


def _check_spellings(labels: pd.Series) -> None:
    """Refuse what is probably one label typed in two ways. Short ones, such as genotypes, may differ by case."""
    distinct = labels[labels.str.len() > 3].drop_duplicates()
    alike = distinct[distinct.str.normalize("NFKC").str.casefold().str.rstrip(".").duplicated(keep=False)]
    if len(alike):
        raise InputError(
            f"The column {labels.name!r} has {listing(alike)}, which differ only in how they are "
            "typed. Spell each label one way."
        )
