"""`partition_variance`: what each gene's differences between samples are due to."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from diffstate.analysis.options import check_whole, sample_columns
from diffstate.analysis.study import unit_column
from diffstate.arrays import Floats, Ints, Mask
from diffstate.data.dataset import open_source
from diffstate.data.summarise import summarise
from diffstate.data.units import find_units
from diffstate.design.formula import Formula, RandomTerm, parse_formula, term_columns, term_text
from diffstate.design.model import Model
from diffstate.design.random_terms import random_effects
from diffstate.design.variables import Category, Variable, read_variables
from diffstate.errors import InputError, Untestable
from diffstate.labels import label
from diffstate.parallel import threads
from diffstate.progress import track
from diffstate.schema import Exclusion, exclusion_table, repeated
from diffstate.stats.dream import dream_weights
from diffstate.stats.filter import expressed_genes
from diffstate.stats.normalise import tmm_factors
from diffstate.stats.partition import variance_shares

_FEWEST_SAMPLES, _FEWEST_GENES = 4, 20


def partition_variance(
    data: Any,
    *,
    design: str,
    sample: str | Sequence[str] | None = None,
    cell_type: str | None = None,
    layer: str | None = None,
    where: Mapping[str, Any] | None = None,
    min_cells: int = 10,
    aggregated: bool = False,
    assume_counts: bool = False,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Split the variance of each gene's log CPM between samples among the terms of a design.

    Parameters
    ----------
    design
        Such as "~ donor + stim + age". Categories are fitted as random intercepts however they are written, and
        numbers as fixed slopes.
    data, sample, cell_type, layer, where, min_cells, aggregated, assume_counts, n_jobs
        As in `compare`.

    Returns
    -------
    DataFrame
        `cell_type`, `gene`, `term` and `share`, for the genes with about 10 counts in half of the samples. A gene's
        shares, with that of "residual", sum to 1. `attrs["excluded"]` lists the cells, samples and cell types left out.
    """
    check_whole("min_cells", min_cells, 0)
    given = parse_formula(design)
    if not given.columns or any(term.terms for term in given.random):
        raise InputError(f"Variance is split among columns and random intercepts, which '{given}' does not just hold.")
    with threads(n_jobs), open_source(data, layer) as source:
        kind = None if cell_type is None else label(cell_type)
        units = find_units(source, sample_columns(source, sample), kind, aggregated=aggregated, where=where)
        bulk = summarise(units, [], stat="sum", values="counts", layer=layer, assume_counts=assume_counts)
        usable = (bulk.counts.sum(axis=1) > 0) & (True if units.n_cells is None else units.n_cells >= min_cells)
        columns = {name: unit_column(units, name, usable) for name in given.columns}
        variables = read_variables(given, columns, units.sample[usable], units.sample_columns, ())
        formula, parts, excluded = _categories_at_random(given, variables), [], list(units.excluded)
        for index, name in enumerate(track(units.cell_type_names, "Fitting cell types", len(units.cell_type_names))):
            own = units.cell_type == index
            excluded.append(Exclusion("sample", name, units.samples_of(own & ~usable), "too few cells or no counts"))
            counts, cells = bulk.counts[own & usable], bulk.cell_numbers(own & usable)
            try:
                genes, terms, shares = _shares(counts, cells, formula, variables, np.flatnonzero(own[usable]))
            except Untestable as error:
                excluded.append(Exclusion("cell_type", name, [name], str(error)))
                continue
            labels = {"gene": bulk.var.index[genes].repeat(len(terms)), "term": np.tile(terms, genes.sum())}
            parts.append(
                pd.DataFrame({"cell_type": repeated([name], [shares.size]), **labels, "share": shares.T.ravel()})
            )
    if not parts:
        raise Untestable(f"No cell type can be fitted: {excluded[-1].reason}.")
    table = pd.concat(parts, ignore_index=True)
    table.attrs["excluded"] = exclusion_table(excluded).to_dict("records")
    return table


def _categories_at_random(formula: Formula, variables: Mapping[str, Variable]) -> Formula:
    numeric = [
        term for term in formula.terms if not all(isinstance(variables[c], Category) for c in term_columns(term))
    ]
    random = [RandomTerm(tuple(f.column for f in term)) for term in formula.terms if term not in numeric]
    return Formula(tuple(numeric), random=tuple(dict.fromkeys([*random, *formula.random])))


def _shares(
    counts: Floats, cells: Floats | None, formula: Formula, variables: Mapping[str, Variable], rows: Ints
) -> tuple[Mask, list[str], Floats]:
    if len(rows) < _FEWEST_SAMPLES or (genes := expressed_genes(counts, len(rows) / 2)).sum() < _FEWEST_GENES:
        raise Untestable(f"fewer than {_FEWEST_SAMPLES} samples, or {_FEWEST_GENES} genes with enough counts")
    model, counts = Model(formula, variables, rows), counts.compress(genes, axis=1)
    effects, left_out = random_effects(formula, variables, rows, model.layout)
    if left_out or model.layout.df_residual < 2 or not counts.any(axis=1).all():
        reasons = [f"{term} cannot be fitted, as {reason}" for term, reason in left_out.items()]
        raise Untestable("; ".join(reasons) or "the design leaves too few replicates with counts")
    weighted = dream_weights(counts, counts.sum(axis=1) * tmm_factors(counts), model.layout, effects, 0 * rows, cells)
    shares = variance_shares(
        weighted.values, weighted.weights, [model.matrix([t])[:, 1:] for t in formula.terms], effects
    )
    return (
        genes,
        [*map(term_text, formula.terms), *(":".join(term.groups) for term in formula.random), "residual"],
        shares,
    )
