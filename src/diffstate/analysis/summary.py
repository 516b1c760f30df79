"""A result in a few lines, for a terminal and for a notebook."""

import textwrap
from html import escape

import pandas as pd

from diffstate.analysis.run_record import RunRecord
from diffstate.labels import count, printable

_WIDTH = 100
_MOST_NOTES = 12


def overview(table: pd.DataFrame, excluded: pd.DataFrame, run: RunRecord, fdr: float) -> pd.DataFrame:
    """`hits` is `up` plus `down`, except in a joint test, which has no direction."""
    hit = table["fdr"] <= fdr
    flags = pd.DataFrame(
        {"genes": 1, "hits": hit, "up": hit & (table["log2fc"] > 0), "down": hit & (table["log2fc"] < 0)}
    )
    tested = flags.groupby([table["cell_type"], table["contrast"]], sort=False).sum()
    by_type: dict[str, list[tuple]] = {}
    for (cell_type, contrast), *numbers in tested.itertuples():
        by_type.setdefault(cell_type, []).append((contrast, *numbers))
    left_out = excluded.groupby(["cell_type", "kind"]).size()
    rows = []
    for cell_type, n_samples in run.samples_used:
        sizes = [(left_out.get((cell_type, kind), 0), kind) for kind in ("sample", "contrast", "gene")]
        text = ", ".join(count(size, kind) for size, kind in sizes if size) if n_samples else "not tested"
        rows += [
            (cell_type, name, n_samples, *rest, text) for name, *rest in by_type.get(cell_type, [("", 0, 0, 0, 0)])
        ]
    return pd.DataFrame(rows, columns=["cell_type", "contrast", "samples", "genes", "hits", "up", "down", "left_out"])


def as_text(counts: pd.DataFrame, excluded: pd.DataFrame, run: RunRecord) -> str:
    cells = [[printable(text) for text in row] for row in _cells(counts)]
    widths = [max(len(row[index]) for row in cells) for index in range(len(cells[0]))]
    numeric = range(2, len(widths) - 1)
    lines = [
        "  ".join(
            text.rjust(w) if i in numeric else text.ljust(w)
            for i, (text, w) in enumerate(zip(row, widths, strict=True))
        )
        for row in cells
    ]
    above, below = (
        "\n".join(textwrap.fill(printable(line), _WIDTH, subsequent_indent="    ") for line in part)
        for part in (_heading(run), _remarks(excluded, run))
    )
    return "\n\n".join([above, "\n".join(line.rstrip() for line in lines), below])


def as_lines(excluded: pd.DataFrame, run: RunRecord) -> list[str]:
    """All but the table."""
    return [*_heading(run), *_remarks(excluded, run)]


def as_html(counts: pd.DataFrame, excluded: pd.DataFrame, run: RunRecord) -> str:
    header, *rows = _cells(counts)
    table = "".join(
        "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in row) + "</tr>"
        for tag, row in [("th", header), *(("td", row) for row in rows)]
    )
    above, below = ("<br>".join(map(escape, part)) for part in (_heading(run), _remarks(excluded, run)))
    # The classes stop Jupyter from typesetting labels that hold dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{above}</p><table>{table}</table><p>{below}</p></div>'


def _cells(counts: pd.DataFrame) -> list[list[str]]:
    undirected = counts["hits"] != counts["up"] + counts["down"]
    shown = counts if undirected.any() else counts.drop(columns="hits")
    header = [name.replace("_", " ") for name in shown.columns]
    return [
        header,
        *([value if isinstance(value, str) else f"{value:,}" for value in row] for row in shown.to_numpy(object)),
    ]


def _heading(run: RunRecord) -> list[str]:
    settings = run.settings
    normalisation = f"offsets from {settings['offsets']!r}" if settings["offsets"] else ""
    extras = [
        normalisation,
        f"normalised by {count(len(settings['control_genes'] or []), 'control gene')}"
        * bool(settings["control_genes"]),
        f"testing |log2fc| > {settings['lfc_threshold']:g}" * bool(settings["lfc_threshold"]),
        "robust" * settings["robust"],
    ]
    summarised = f"the {settings['stat']} of" if settings["stat"] else "each cell's"
    method = ", ".join(filter(None, [f"{settings['method']} on {summarised} {settings['values']}", *extras]))
    return [
        f"diffstate: {method}",
        f"Samples: one for each {' x '.join(map(repr, settings['sample']))}",
        f"Design: {settings['design']}",
        *(f"  {name!r} is {reading}" for name, reading in run.readings.items()),
    ]


def _remarks(excluded: pd.DataFrame, run: RunRecord) -> list[str]:
    major = excluded[excluded["kind"].isin(["cells", "cell_type", "contrast"])]
    untested = set(major.loc[major["kind"] == "cell_type", "cell_type"])
    places: dict[str, list[str]] = {}
    for kind, cell_type, name, reason in major.itertuples(index=False):
        if kind != "contrast" or cell_type not in untested:
            what = {"cells": "Left out", "cell_type": "Not tested", "contrast": f"'{name}' not tested"}[kind]
            places.setdefault(f"{what} ({reason})", []).append(cell_type or "no cell type")
    lines = [f"{what}: {', '.join(cell_types)}" for what, cell_types in places.items()]
    remarks = ["Hits are at 5% FDR within each cell type and contrast; up is higher in the side named first."]
    for part, place in ((run.notes, "run.json (run.notes)"), (lines, "excluded.csv (excluded)")):
        remarks += part[:_MOST_NOTES]
        if len(part) > _MOST_NOTES:
            remarks.append(f"... and {len(part) - _MOST_NOTES} more in {place}.")
    return remarks
