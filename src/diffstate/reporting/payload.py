"""The data that the page's script draws from, cut to a size that opens quickly."""

import base64
import math
from typing import Any

import numpy as np
import pandas as pd

from diffstate.arrays import Floats
from diffstate.downstream.fits import CellTypeFit
from diffstate.downstream.gene_sets import set_names
from diffstate.downstream.scaling import scale_samples
from diffstate.schema import SIGNIFICANT_FDR

MOST_HITS, FEWEST_SHOWN, MOST_SETS = 1000, 20, 15
# Together about 20 MB.
_MOST_VALUES, _MOST_ROWS, _MOST_POINTS = 4_000_000, 60_000, 500_000
_COLUMNS = ["gene", "log2fc", "ci_low", "ci_high", "p_value", "fdr", "pct_test", "pct_reference", "remark"]


def top_hits(overview: pd.DataFrame) -> int:
    """How many genes of each cell type and contrast the page can hold."""
    overview = overview.query("genes > 0")
    room = min(MOST_HITS, _MOST_VALUES // overview["samples"].sum(), _MOST_ROWS // len(overview))
    return int(max(room // 10 * 10 or room, 1))


def cell_type_data(fit: CellTypeFit, rows: pd.DataFrame, sets: pd.DataFrame | None, top: int, n_lists: int) -> dict:
    """`rows` and `sets` are this cell type's."""
    lists = {name: own.dropna(subset="p_value") for name, own in rows.groupby("contrast", sort=False)}
    best = {
        name: own.nsmallest(min(top, max(FEWEST_SHOWN, (own["fdr"] <= SIGNIFICANT_FDR).sum())), "p_value")
        for name, own in lists.items()
    }
    genes = pd.concat(best.values())["gene"].unique()
    values = fit.log_cpm(fit.result.pseudobulk.var_names.get_indexer(genes))
    points, shares = scale_samples([fit])
    return {
        "name": fit.name,
        "samples": list(fit.samples["sample"]),
        "condition": fit.condition.tolist(),
        "cells": _numbers(fit.samples["n_cells"], 9),
        "mds": {"x": _numbers(points[:, 0]), "y": _numbers(points[:, 1]), "shares": _numbers(shares)},
        "genes": list(genes),
        "values": _packed(values.T),
        "contrasts": [
            {
                "name": name,
                "tested": len(own),
                "hits": int((own["fdr"] <= SIGNIFICANT_FDR).sum()),
                "rows": _table(best[name]),
                "histogram": np.histogram(own["p_value"], 20, (0, 1))[0].tolist(),
                "cloud": _cloud(own, _MOST_POINTS // n_lists),
                "sets": None if sets is None else _sets(sets[sets["contrast"] == name]),
            }
            for name, own in lists.items()
        ],
    }


def _numbers(values: Any, digits: int = 3) -> list[float | None]:
    return [
        float(f"{value:.{digits}g}") if math.isfinite(value) else None for value in np.asarray(values, float).tolist()
    ]


def _packed(values: Floats) -> str:
    """Hundredths, as 16-bit integers in base64."""
    return base64.b64encode(np.clip(np.rint(100 * values), -32767, 32767).astype("<i2").tobytes()).decode()


def _table(rows: pd.DataFrame) -> dict[str, list]:
    remarks = [
        rows["status"].where(rows["status"] != "ok", ""),
        ("far higher in " + rows["ambient_source"] + ": ambient RNA?").where(rows["ambient"], ""),
        *(
            f"{column}: " + rows[column].where(rows[column] != "")
            for column in ("driver", "confirmed", "category")
            if column in rows and rows[column].dtype.kind == "O"
        ),
    ]
    rows = rows.assign(
        remark=["; ".join(filter(None, own)) for own in zip(*(r.fillna("") for r in remarks), strict=True)]
    )
    columns = {name: list(rows[name]) if name in ("gene", "remark") else _numbers(rows[name]) for name in _COLUMNS}
    return columns | {"hit": (rows["fdr"] <= SIGNIFICANT_FDR).astype(int).tolist()}


def _cloud(rows: pd.DataFrame, most: int) -> str:
    """The volcano's points as triples of x, y and whether it is a hit. Those that would cover each other go."""
    rows = rows.dropna(subset="log2fc")
    points = np.column_stack(
        [rows["log2fc"], -np.log10(rows["p_value"].clip(lower=1e-300)), rows["fdr"] <= SIGNIFICANT_FDR]
    )
    side = min(250, int(np.sqrt(4 * most)))
    grid = np.rint(points * side / np.maximum(np.ptp(points, axis=0), 1e-9)) if len(points) else points
    return _packed(points[np.unique(grid @ [1, 2 * side + 1, (2 * side + 1) ** 2], return_index=True)[1]])


def _sets(rows: pd.DataFrame) -> dict[str, list]:
    best = (
        rows[rows["fdr"] <= SIGNIFICANT_FDR].sort_values("p_value", kind="stable").groupby("direction").head(MOST_SETS)
    )
    texts = {"name": set_names(best), "id": best["gene_set"], "direction": best["direction"]}
    texts |= (
        {"genes": best["genes"].str.replace(r"^((?:[^,]*, ){12}).*", r"\1…", regex=True)} if "genes" in best else {}
    )
    numbers = {
        name: _numbers(best[name], 6 if name in ("size", "hits") else 3)
        for name in ("size", "hits", "p_value", "fdr")
        if name in best
    }
    return {name: list(column) for name, column in texts.items()} | numbers
