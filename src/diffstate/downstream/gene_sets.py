"""Gene sets, from a GMT file or a mapping, matched to the genes of a study."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from diffstate.errors import InputError, listing
from diffstate.files import read_text
from diffstate.labels import as_list, label


@dataclass(frozen=True)
class GeneSets:
    """`members` is a 0/1 matrix of sets x `genes`, with a last, empty column for genes that are in no set."""

    names: pd.Index
    descriptions: pd.Index
    genes: pd.Index
    members: sparse.csr_array

    def among(self, genes: pd.Index) -> sparse.csr_array:
        """Sets x the given genes."""
        return self.members[:, self.genes.get_indexer(genes)]

    def check_names(self, genes: pd.Index) -> None:
        """Refuse sets that name genes in another way than the study does."""
        matched = genes.isin(self.genes).sum()
        apart_from_case = genes.str.upper().isin(self.genes.str.upper()).sum()
        if not matched or apart_from_case > 2 * matched:
            cause = "they differ in letter case, as between species" if apart_from_case else "they are of another kind"
            raise InputError(
                f"Only {matched:,} of the study's genes ({listing(genes[:3])}) are in the gene sets "
                f"({listing(self.genes[:3])}): {cause}. Use sets that name genes alike, or name a column of `var` "
                "that does with `gene_column`."
            )


def read_gene_sets(given: Any) -> GeneSets:
    if isinstance(given, GeneSets):
        return given
    if isinstance(given, pd.DataFrame) and {"source", "target"} <= set(given.columns):
        given = given.groupby("source", sort=False, observed=True)["target"].agg(list).to_dict()
    if isinstance(given, Mapping):
        rows = [[label(name), "", *map(label, as_list(genes))] for name, genes in given.items()]
    elif isinstance(given, str | os.PathLike):
        rows = _read_gmt(Path(given).expanduser())
    else:
        raise InputError(
            "Gene sets are a GMT file, a mapping of names to genes, or a table with `source` and `target`."
        )
    names, descriptions = (pd.Index([row[index] for row in rows], dtype=str) for index in (0, 1))
    if names.has_duplicates:
        raise InputError(f"More than one gene set is called {listing(names[names.duplicated()])}. Rename them.")
    codes, genes = pd.factorize(np.array(list(chain.from_iterable(row[2:] for row in rows)), object))
    starts = np.cumsum([0, *(len(row) - 2 for row in rows)])
    members = sparse.csr_array((np.ones(len(codes)), codes, starts), (len(rows), len(genes) + 1))
    members.sum_duplicates()
    members.data[:] = 1
    return GeneSets(names, descriptions, pd.Index(genes, dtype=str), members)


def _read_gmt(path: Path) -> list[list[str]]:
    text = read_text(path, f"the gene sets in {path}", "They need a GMT file in UTF-8.")
    lines = [line.split("\t") for line in text.split("\n") if line.strip() and not line.startswith("#")]
    rows = [[*map(str.strip, [*line, ""][:2]), *filter(None, map(str.strip, line[2:]))] for line in lines]
    if not any(row[2:] for row in rows):
        raise InputError(
            f"{path} is not a GMT file: each line needs a name, a description and genes, with tabs between."
        )
    return rows


def set_names(table: pd.DataFrame) -> pd.Series:
    """For reading: a set's description, unless that is empty or a link, as in MSigDB."""
    return table["description"].where(~table["description"].str.fullmatch(r"(?i)|na|https?:.*"), table["gene_set"])
