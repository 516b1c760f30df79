"""`report`: one HTML file that needs nothing else."""

from typing import Any

import jinja2
import pandas as pd

from diffstate.analysis.options import caveats
from diffstate.analysis.result import Result, load
from diffstate.downstream.colours import condition_colours
from diffstate.downstream.enrichment import enrich
from diffstate.downstream.fits import CellTypeFit, cell_type_fits
from diffstate.errors import InputError
from diffstate.files import PathLike, check_file, new_file
from diffstate.methods import METHODS
from diffstate.methods.base import Method
from diffstate.parallel import pmap, threads
from diffstate.reporting import account, payload
from diffstate.reporting.methods_text import methods_text

_LISTS = ["cell_type", "contrast", "direction"]


def report(
    result: Result | PathLike,
    path: PathLike = "report.html",
    *,
    gene_sets: Any = None,
    enrichment: pd.DataFrame | None = None,
    overwrite: bool = False,
    n_jobs: int | None = None,
) -> None:
    """Write a report that a biologist who did not run the analysis can read, offline.

    Parameters
    ----------
    result
        A result, or the folder that it was saved to.
    gene_sets, enrichment
        Gene sets to test as `enrich` does by default, or a table that `enrich` has made.
    """
    check_file(path, overwrite)
    result = result if isinstance(result, Result) else load(result)
    if enrichment is not None and (gene_sets is not None or not set(_LISTS) <= set(enrichment.columns)):
        raise InputError("Give either `gene_sets`, or as `enrichment` a table from enrich without `clusters`.")
    with threads(n_jobs):
        page = _render(result, enrichment if gene_sets is None else enrich(result, gene_sets))
    with new_file(path, overwrite) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="backslashreplace")


def _render(result: Result, sets: pd.DataFrame | None) -> str:
    run, overview, fits = result.run, result.overview(), cell_type_fits(result)
    top = payload.top_hits(overview)
    places, colours = result.table.groupby("cell_type", sort=False).indices, condition_colours(result)

    def describe(fit: CellTypeFit) -> tuple[dict, dict]:
        own_sets = None if sets is None else sets[sets["cell_type"] == fit.name]
        rows = result.table.iloc[places[fit.name]]
        return payload.cell_type_data(fit, rows, own_sets, top, len(overview)), account.variation(fit)

    cell_types, variation = zip(*pmap(describe, fits.values()), strict=True)
    method, set_test = (
        METHODS.get(run.settings["method"], Method),
        None if sets is None else "overlap" if "hits" in sets else "rank",
    )
    text, references = methods_text(run, set_test, bool(result.diagnostics.samples["n_cells"].notna().any()))
    directions = {name: account.direction(result, name) for name in run.settings["contrasts"]}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("diffstate.reporting"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template("report.html").render(
        run=run,
        settings=run.settings,
        warnings=caveats(method, run.settings["as_published"]),
        directions=directions,
        samples=_samples_per_level(result, colours),
        overview=overview.to_dict("records"),
        most_hits=max(overview["hits"].max(), 1),
        left_out=account.left_out(result.excluded),
        variation=variation,
        method=method,
        methods=text,
        references=references,
        top=top,
        data={
            "condition": run.settings["condition"],
            "levels": list(colours.items()),
            "directions": list(directions.items()),
            "cellTypes": cell_types,
            "mostSets": payload.MOST_SETS,
        },
    )


def _samples_per_level(result: Result, levels: dict[str, str]) -> dict[str, int]:
    condition = result.diagnostics.design[result.run.settings["condition"]]
    return {level: result.diagnostics.samples.loc[condition == level, "sample"].nunique() for level in levels}
