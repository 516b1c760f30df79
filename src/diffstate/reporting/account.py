"""The parts of the report that are plain text: what was compared, what was left out, and how samples vary."""

from typing import Any

import numpy as np
import pandas as pd

from diffstate.analysis.result import Result
from diffstate.design.comparisons import Setting
from diffstate.downstream.fits import CellTypeFit, comparison
from diffstate.labels import count, label
from diffstate.methods.hetql import WORTH_SAYING

_MOST_NAMES = 30


def direction(result: Result, contrast: str) -> str:
    """What a positive fold change means."""
    own = comparison(result, contrast)
    if own.joint:
        return f"Any effect of {' × '.join(own.joint)}. It has no direction."
    if own.slope:
        return f"Up means that expression rises with {result.run.settings['condition']}. Fold changes are for one unit."
    sides = [_side(setting) for _, setting in own.parts]
    if len(sides) == 2:
        return f"Up, and a positive log2 fold change, mean higher where {sides[0]} than where {sides[1]}."
    return "A difference of two changes. Up means that the first is the more positive."


def _side(setting: Setting) -> str:
    return " and ".join(f"{column} is {' or '.join(map(label, values))}" for column, values in setting.items())


def left_out(excluded: pd.DataFrame) -> dict[str, list[dict[str, Any]]]:
    """By cell type: a line for each kind and reason, with the names unless they are very many."""
    # Reasons that differ only in a leading number of cells are one reason.
    small = (excluded["kind"] == "sample").to_numpy()
    reasons = excluded["reason"].mask(
        small, excluded["reason"][small].str.replace(r"^[\d,]+ cells?, (fewer.*)", r"\1 cells", regex=True)
    )
    lines: dict[str, list[dict[str, Any]]] = {}
    for (cell_type, kind, reason), names in excluded.groupby(["cell_type", "kind", reasons], sort=False)["name"]:
        what = {"cells": "Cells", "cell_type": "The whole cell type"}.get(kind, count(len(names), kind))
        listed = list(names[:_MOST_NAMES]) if kind in ("sample", "contrast") or len(names) <= 5 else []
        more = f" and {len(names) - len(listed):,} more" if 0 < len(listed) < len(names) else ""
        named = "; ".join(listed) + more if kind not in ("cells", "cell_type") else ""
        lines.setdefault(cell_type, []).append({"what": what, "names": named, "reason": reason, "kind": kind})
    return lines


def variation(fit: CellTypeFit) -> dict[str, Any]:
    """The biological variation of each group, under the design, and the samples that stand out."""
    own, samples = fit.dispersions, fit.samples
    bcv = pd.Series(np.sqrt(own.biological), samples["group"]).groupby(level=0, sort=False).first()
    ratio = (bcv.max() / bcv.min()) ** 2
    return {
        "cell_type": fit.name,
        "bcv": "; ".join(f"{group}: {value:.2f}" for group, value in bcv.items()),
        "unequal": f"{bcv.idxmax()} has {ratio:.1f} times the variance of {bcv.idxmin()}" * bool(ratio >= WORTH_SAYING),
        "outliers": "; ".join(
            f"{name} ({1 / weight:.1f} times its group's variance)"
            for name, weight in zip(samples["sample"], own.weight, strict=True)
            if weight < 1
        ),
    }
