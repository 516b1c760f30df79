"""Score one method's table against the truth, and methods against each other."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import anndata
import numpy as np
import pandas as pd

from diffstate.analysis.aggregate import aggregate
from diffstate.arrays import Floats, Mask
from diffstate.errors import InputError, listing
from diffstate.schema import N_CELLS
from diffstate.sim.scenario import UNCHANGED
from diffstate.stats.fdr import benjamini_hochberg

KEYS = ["cell_type", "contrast", "gene"]
LEVELS = (0.01, 0.05, 0.1)
NULL_LEVELS = (0.05, 0.01, 0.001)
RANKS = (10, 20, 30, 50, 75, 100, 150, 200, 300, 500, 1000)
TOP_GENES = 200

_EXPRESSION_BINS = {"below 0.1": 0, "0.1 to 0.5": 0.1, "0.5 to 1": 0.5, "1 or more": 1}
_CELL_BINS = {"below 30": 0, "30 to 99": 30, "100 to 299": 100, "300 or more": 300}
_POINTS_KEPT = 300

Rows = list[dict[str, Any]]


def annotated_truth(data: anndata.AnnData) -> pd.DataFrame:
    """The truth, with each row's bins of counts per cell and of cells per sample."""
    truth = data.uns["truth"].astype(dict.fromkeys([*KEYS, "category"], str))
    bulk = aggregate(data, sample="sample", cell_type="cell_type", n_jobs=1)
    types = bulk.obs["cell_type"].astype(str).to_numpy()
    cells = bulk.obs.get(N_CELLS, pd.Series(np.nan, bulk.obs_names)).groupby(types)
    per_cell = bulk.to_df().groupby(types).sum().div(cells.sum(min_count=1), axis=0)
    row, column = per_cell.index.get_indexer(truth["cell_type"]), per_cell.columns.get_indexer(truth["gene"])

    def binned(values: Floats, bins: Mapping[str, float]) -> Any:
        return pd.cut(np.where(row < 0, np.nan, values), [*bins.values(), np.inf], right=False, labels=list(bins))

    return truth.assign(
        expression=binned(per_cell.to_numpy()[row, column], _EXPRESSION_BINS),
        cells=binned(cells.mean().to_numpy()[row], _CELL_BINS),
    )


def standard_table(table: Any, contrasts: list[str]) -> pd.DataFrame:
    """A method's output as the columns that are scored. Adjusted p-values are added where it has none."""
    table = getattr(table, "table", table)
    if isinstance(table, pd.DataFrame) and "contrast" not in table and len(contrasts) == 1:
        table = table.assign(contrast=contrasts[0])
    if not isinstance(table, pd.DataFrame) or not {*KEYS, "p_value"} <= set(table.columns):
        raise InputError(
            f"A method must return a Result, or a DataFrame with the columns {listing([*KEYS, 'p_value'])}."
        )
    table = table.astype({**dict.fromkeys(KEYS, str), "p_value": float})
    if table.duplicated(KEYS).any() or ((table["p_value"] < 0) | (table["p_value"] > 1)).any():
        raise InputError("A method must return one p-value from 0 to 1 for each cell type, contrast and gene.")
    for name, within in (("fdr", KEYS[:2]), ("fdr_global", "contrast")):
        if name not in table:
            table[name] = table.groupby(within)["p_value"].transform(lambda p: benjamini_hochberg(p.to_numpy()))
    return table.reindex(columns=[*KEYS, "p_value", "fdr", "fdr_global", "log2fc"])


def score(table: pd.DataFrame, truth: pd.DataFrame) -> dict[str, Rows]:
    """All scores of one run. A changed gene that the method did not test counts as missed."""
    both = truth.rename(columns={"log2fc": "true_log2fc"}).merge(table, "left", KEYS)
    if both["p_value"].isna().all():
        raise InputError("None of the method's rows has the cell type, contrast and gene of a row of the truth.")
    both["changed"] = ~both["category"].isin(UNCHANGED)
    both["family"] = both.groupby(KEYS[:2], sort=False).ngroup()
    estimated = both[both["log2fc"].notna() & (both["true_log2fc"] != 0)]
    points = estimated[:: len(estimated) // _POINTS_KEPT + 1][["category", "true_log2fc", "log2fc"]]
    return {
        "accuracy": list(_accuracy(both)),
        "uniformity": list(_uniformity(both)),
        "fold_changes": list(_fold_changes(estimated)),
        "fold_change_points": points.to_dict("records"),
        "false_by_rank": list(_false_by_rank(both)),
    }


def _strata(both: pd.DataFrame) -> Iterator[tuple[str, str, Mask]]:
    yield "all", "all", np.ones(len(both), bool)
    for by in ("category", "expression", "cells", "contrast", "cell_type"):
        codes, values = pd.factorize(both[by], sort=True)
        yield from (
            (by, str(value), codes == code)
            for code, value in enumerate(values)
            if by != "category" or value not in UNCHANGED
        )


def _accuracy(both: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """The false discovery proportion is averaged over the lists within which p-values were adjusted."""
    changed, strata = both["changed"].to_numpy(), list(_strata(both))
    families = {"local": both["family"].to_numpy(), "global": pd.factorize(both["contrast"])[0]}
    tested = both["p_value"].notna().to_numpy()
    for adjustment, column in (("local", "fdr"), ("global", "fdr_global")):
        family, adjusted = families[adjustment], both[column].to_numpy()
        for by, stratum, rows in strata:
            n_changed, n_lists = int((changed & rows).sum()), np.count_nonzero(np.bincount(family[rows & tested]))
            for level in LEVELS:
                hits = np.flatnonzero(rows & (adjusted <= level))
                false_shares = np.bincount(family[hits], ~changed[hits]) / np.maximum(np.bincount(family[hits]), 1)
                yield {
                    **{"adjustment": adjustment, "level": level, "by": by, "stratum": stratum, "hits": len(hits)},
                    "tpr": changed[hits].sum() / n_changed if n_changed else np.nan,
                    "fdr": np.nan if by == "category" else false_shares.sum() / max(n_lists, 1),
                }


def _uniformity(both: pd.DataFrame) -> Iterator[dict[str, Any]]:
    null = both[~both["changed"] & both["p_value"].notna()]
    distances = []
    for _, p in null.groupby("family")["p_value"]:
        ordered, steps = np.sort(p.to_numpy()), np.arange(len(p) + 1) / len(p)
        distances.append(max((steps[1:] - ordered).max(), (ordered - steps[:-1]).max()))
    if distances:
        yield {
            "ks": np.mean(distances),
            **{f"below_{level}": (null["p_value"] < level).mean() for level in NULL_LEVELS},
        }


def _fold_changes(estimated: pd.DataFrame) -> Iterator[dict[str, Any]]:
    true, found = estimated["true_log2fc"].to_numpy(), estimated["log2fc"].to_numpy()
    if len(true) and found.any():
        slope, cosine = true @ found / (true @ true), true @ found / np.linalg.norm(true) / np.linalg.norm(found)
        yield {"slope": slope, "correlation": cosine, "rmse": np.sqrt(np.mean((found - true) ** 2))}


def _ranked(table: pd.DataFrame) -> pd.DataFrame:
    ordered = table[table["p_value"].notna()].sort_values("p_value", kind="stable")
    return ordered.assign(rank=ordered.groupby(KEYS[:2]).cumcount() + 1)


def _false_by_rank(both: pd.DataFrame) -> Iterator[dict[str, Any]]:
    ranked = _ranked(both)
    false_ranks, n_lists = ranked.loc[~ranked["changed"], "rank"], ranked["family"].nunique()
    return ({"rank": rank, "false": (false_ranks <= rank).sum() / n_lists} for rank in RANKS)


def concordance(results: Mapping[str, Any], top: int = TOP_GENES) -> pd.DataFrame:
    """How far methods agree, with or without a truth.

    Parameters
    ----------
    results
        Results or their tables, by name.
    top
        How many of the best genes of each cell type and contrast to compare.

    Returns
    -------
    DataFrame
        For each `method` and `other`: `top_overlap`, the Jaccard index of their best genes, and `hit_overlap`, that
        of their hits at 5% FDR.
    """
    sets = {}
    for name, result in results.items():
        ranked = _ranked(standard_table(result, ["all"]))
        chosen = (ranked[ranked["rank"] <= top], ranked[ranked["fdr"] <= 0.05])
        sets[name] = [set(zip(*(rows[key].tolist() for key in KEYS), strict=True)) for rows in chosen]
    rows = [
        (
            first,
            second,
            *(len(a & b) / len(a | b) if a | b else np.nan for a, b in zip(sets[first], sets[second], strict=True)),
        )
        for first, second in combinations(sets, 2)
    ]
    return pd.DataFrame(rows, columns=["method", "other", "top_overlap", "hit_overlap"])
