"""Count tables (genes x samples) with a sample sheet."""

from collections import Counter

import anndata
import numpy as np
import pandas as pd
from anndata.utils import make_index_unique

from diffstate.arrays import Floats
from diffstate.data.delimited import open_delimited
from diffstate.data.pseudobulk import Provenance, Pseudobulk
from diffstate.data.sheet import TOTAL_ROW, read_sheet, typed
from diffstate.errors import InputError, listing
from diffstate.files import PathLike
from diffstate.labels import label

_NUMERIC_ANNOTATION = {
    "chr",
    "start",
    "end",
    "length",
    "entrezid",
    "entrez",
    "entrez_id",
    "gene_id",
    "geneid",
}
_DATE = r"\d{1,2}-(mar|sep|oct|nov|dec|feb|apr)(-\d+)?|\d{4}-\d\d-\d\d( 00:00:00)?|\d+/\d+/\d{4}"
_SUMMARY_ROWS = rf"__\w+|N_(unmapped|multimapping|noFeature|ambiguous)|{TOTAL_ROW}"


def read_table(counts: PathLike | pd.DataFrame, samples: PathLike | pd.DataFrame) -> anndata.AnnData:
    """Read pseudobulk or bulk counts with their sample sheet, for `compare`.

    Parameters
    ----------
    counts
        A delimited file (which may be gzipped), an xlsx file or a DataFrame: genes in rows, named in the first
        column or the index, and one column for each sample. Columns of text become gene annotation.
    samples
        A delimited or xlsx file, or a DataFrame, with a row for each column of `counts`. The column that holds their
        names is found by matching them. A column `n_cells` is used as the number of cells.

    Returns
    -------
    AnnData
        A row for each sample, in the order of the count table, with the sheet in `obs`.
    """
    sheet = read_sheet(samples)
    table = _read_counts(counts, {label(value) for value in sheet.to_numpy().ravel()})
    place = "the count table" if isinstance(counts, pd.DataFrame) else str(counts)
    id_column, ids = _sample_ids(sheet, table, place)
    summary = np.asarray(table.index.str.fullmatch(_SUMMARY_ROWS, case=False), bool)
    left_out = [["gene", "", name, "a summary row of the count table"] for name in table.index[summary]]
    table, is_sample = table[~summary], table.columns.isin(ids)
    unlisted = [
        name
        for name, column in table.loc[:, ~is_sample].items()
        if name.lower() not in _NUMERIC_ANNOTATION and pd.to_numeric(column, errors="coerce").notna().mean() > 0.9
    ]
    if unlisted:
        raise InputError(
            f"The sample sheet has no row for the columns {listing(unlisted)} of {place}. "
            "Add them to the sheet (`where` can then leave them out), or remove them from the table."
        )
    if not isinstance(samples, pd.DataFrame):
        sheet = sheet.apply(typed)
    obs = sheet.assign(**{id_column: ids}).set_axis(ids).loc[list(table.columns[is_sample])]
    var = table.loc[:, ~is_sample].set_axis(make_index_unique(table.index))
    matrix = _numbers(table.loc[:, is_sample], place)
    return Pseudobulk(obs, var, matrix, matrix, None, None, Provenance([id_column], excluded=left_out)).to_anndata()


def _read_counts(counts: PathLike | pd.DataFrame, in_sheet: set[str]) -> pd.DataFrame:
    """Genes x columns, with the columns spelled as in the sheet where only their case differs."""
    if isinstance(counts, pd.DataFrame):
        named_in_column = (
            isinstance(counts.index, pd.RangeIndex) and counts.dtypes.iloc[:1].map(lambda t: t.kind).eq("O").any()
        )
        table = (counts.set_index(counts.columns[0]) if named_in_column else counts).rename(columns=label)
    else:
        text = open_delimited(counts)
        spellings = {name.casefold(): name for name in sorted(in_sheet)}
        names = [name if name in in_sheet else spellings.get(name.casefold(), name) for name in text.names]
        rows = text.read(as_text=(others := [i for i, name in enumerate(names) if name not in in_sheet][:2] or [0]))
        genes = next((index for index in others if rows[index].notna().any()), others[0])
        remark = (rows.notna().sum(axis=1) == 1) & rows.iloc[:, 0].astype(str).str.contains(r"^#| ")
        table = rows[~remark].set_index(genes).rename(columns=dict(enumerate(names)))
        table = table.loc[:, (table.columns != "") | table.notna().any().to_numpy()]
    if not table.size:
        raise InputError("The count table has no counts. It needs a header, then one row for each gene.")
    if table.index.hasnans:
        raise InputError(f"Row {table.index.isna().argmax() + 1} of the counts has no gene name. Name it or remove it.")
    if twice := [name for name, times in Counter(table.columns).items() if times > 1]:
        raise InputError(f"The count table has more than one column called {listing(twice)}. Rename them.")
    genes = pd.Index([label(name) for name in table.index], dtype=str)
    if len(dates := genes[genes.str.fullmatch(_DATE, case=False)]):
        raise InputError(
            f"The gene names {listing(dates, 4)} are dates: a spreadsheet has changed names such as SEPT2 and MARCH1. "
            "Restore them from the original table, or remove those rows."
        )
    return table.set_axis(genes)


def _sample_ids(sheet: pd.DataFrame, table: pd.DataFrame, place: str) -> tuple[str, list[str]]:
    """The sheet's column that names the table's columns, and those names."""
    texts = {name: [label(value) for value in column] for name, column in sheet.items()}
    matches = {name: len(set(ids) & set(table.columns)) for name, ids in texts.items()}
    best = [name for name in matches if matches[name] == max(matches.values()) > 0]
    if not best:
        turned = any(set(ids) <= set(table.index) for ids in texts.values() if ids)
        raise InputError(
            f"No column of the sample sheet ({listing(sheet.columns)}) holds the column names of {place} "
            f"({listing(table.columns, 4)}). "
            + ("The table has samples in rows: transpose it." if turned else "Spell them the same in both.")
        )
    ids = texts[best[0]]
    if any(texts[name] != ids for name in best):
        raise InputError(f"The sheet's columns {listing(best)} could each name the samples. Rename the samples.")
    if sheet[best[0]].isna().any():
        raise InputError(f"Row {sheet[best[0]].isna().argmax() + 1} of the sample sheet has no {best[0]!r}. Remove it.")
    if twice := [name for name, times in Counter(ids).items() if times > 1]:
        raise InputError(f"The sample sheet lists {listing(twice)} more than once in {best[0]!r}. Keep one row each.")
    if absent := [name for name in ids if name not in table.columns]:
        raise InputError(f"The samples {listing(absent)} of the sheet have no counts in {place}. Check their spelling.")
    return best[0], ids


def _numbers(table: pd.DataFrame, place: str) -> Floats:
    """Samples x genes."""
    numeric = all(dtype.kind in "iuf" for dtype in table.dtypes)
    matrix = (table if numeric else table.apply(pd.to_numeric, errors="coerce")).to_numpy(np.float64, na_value=np.nan)
    problem, remedy = (
        ~np.isfinite(matrix),
        "Write plain numbers: 0 for none, a decimal point, no thousands separator.",
    )
    fractions = matrix != np.floor(matrix)
    if not problem.any() and fractions.any() and matrix.max() < 1000 and fractions.mean() < 0.5:
        whole_thousands = np.allclose(matrix * 1000, np.rint(matrix * 1000), rtol=1e-12)
        if whole_thousands and matrix[fractions].min() > 1 and not np.allclose(matrix * 100, np.rint(matrix * 100)):
            problem, remedy = (
                fractions,
                "The point looks like a thousands separator. Save the table without those.",
            )
    if problem.any():
        gene, sample = np.argwhere(problem)[0]
        value = "empty" if pd.isna(table.iat[gene, sample]) else repr(str(table.iat[gene, sample]))
        raise InputError(
            f"In {place}, the count of {table.index[gene]!r} in {table.columns[sample]!r} is {value}. {remedy}"
        )
    return np.ascontiguousarray(matrix.T)
