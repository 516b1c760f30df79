"""The colours of labels, the same in plots and in the report."""

import colorsys
import re
from collections.abc import Iterable, Mapping

from diffstate.analysis.result import Result
from diffstate.data.pseudobulk import Provenance

# Okabe and Ito's colours, then Paul Tol's, which readers with any kind of colour blindness can tell apart.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000", "#f0e442"),
    *("#332288", "#882255", "#999933", "#44aa99", "#aa4499", "#888888"),
)
UP, DOWN, NEUTRAL = "#d55e00", "#0072b2", "#b8b8b8"


def palette(levels: Iterable[str], own: Mapping[str, str] | None = None) -> dict[str, str]:
    """`own` colours if they cover the levels, or else ours. Past our palette, hues spread by the golden ratio."""
    levels = list(dict.fromkeys(levels))
    if own and all(re.fullmatch(r"#[0-9a-fA-F]{6,8}|[a-zA-Z]+", own.get(level, "")) for level in levels):
        return {level: own[level] for level in levels}
    hues = (colorsys.hls_to_rgb(index * 0.618 % 1, 0.35 + 0.12 * (index % 3), 0.6) for index in range(len(levels)))
    further = ["#" + bytes(round(255 * part) for part in colour).hex() for colour in hues]
    return dict(zip(levels, [*PALETTE, *further], strict=False))


def column_colours(result: Result, column: str | None, levels: Iterable[str]) -> dict[str, str]:
    return palette(levels, Provenance.of(result.pseudobulk).colours.get(column or ""))


def cell_type_colours(result: Result) -> dict[str, str]:
    return column_colours(result, result.run.settings["cell_type"], (name for name, _ in result.run.samples_used))


def condition_colours(result: Result) -> dict[str, str]:
    """By level, the reference first. Empty for a numeric condition."""
    settings = result.run.settings
    column = result.diagnostics.design[settings["condition"]]
    if column.dtype.kind == "f":
        return {}
    levels = list(column.cat.remove_unused_categories().cat.categories)
    baselines = [
        own["parts"][-1][1].get(settings["condition"], []) for own in result.run.model["comparisons"] if own["parts"]
    ]
    if baselines and all(own == baselines[0] for own in baselines):
        levels.sort(key=lambda level: level not in baselines[0])
    return column_colours(result, settings["condition"], levels)
