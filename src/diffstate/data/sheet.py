"""Sample sheets: one row for each sample."""

import pandas as pd

from diffstate.data.delimited import open_delimited
from diffstate.errors import InputError, listing
from diffstate.files import PathLike
from diffstate.labels import label

_MISSING = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL"]
_ROW_NAMES = "sample_name"


def read_sheet(samples: PathLike | pd.DataFrame) -> pd.DataFrame:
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
    if sheet.columns.has_duplicates:
        twice = sheet.columns[sheet.columns.duplicated()]
        raise InputError(f"The sample sheet has more than one column called {listing(twice)}. Rename them.")
    return sheet


def typed(text: pd.Series) -> pd.Series:
    """Numbers where all values are numbers, with a point or a decimal comma. Codes such as 007 stay text."""
    text = text.where(~text.isin(_MISSING))
    filled = text.dropna().astype(str)
    # 1,234 could be either of two numbers: it stays text, which a design then refuses as a number.
    ambiguous = filled.str.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}").any() and not filled.str.contains(r",(?!\d{3}$)").any()
    if filled.str.match(r"0\d").any() or ambiguous:
        return text
    numbers = pd.to_numeric(filled.str.replace(",", ".").str.replace("−", "-"), errors="coerce")
    # Different codes, such as 1.1 and 1.10, must not become one number.
    return numbers.reindex(text.index) if numbers.notna().all() and numbers.nunique() == filled.nunique() else text
