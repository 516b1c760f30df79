"""`abundance`: do the proportions of cell types change?"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from diffstate.analysis.columns import leading_columns
from diffstate.analysis.options import Options, sample_columns
from diffstate.analysis.study import Study, plan_study
from diffstate.arrays import Floats
from diffstate.data.dataset import as_dataset, open_source
from diffstate.data.units import find_units
from diffstate.design.formula import Formula, parse_formula
from diffstate.design.variables import Category
from diffstate.errors import InputError, Untestable
from diffstate.labels import label
from diffstate.methods.dream import Dream
from diffstate.parallel import threads
from diffstate.schema import Exclusion, exclusion_table
from diffstate.stats.composition import composition_tests


def abundance(
    data: Any,
    *,
    cell_type: str,
    condition: str,
    sample: str | Sequence[str] | None = None,
    reference: Any = None,
    design: str | None = None,
    contrasts: Any = None,
    samples: Any = None,
    where: Mapping[str, Any] | None = None,
    min_cells: int = 10,
    min_samples: int = 2,
    aggregated: bool = False,
    independent_samples: bool = False,
) -> pd.DataFrame:
    """Test each cell type's abundance, with samples as the replicates. Only the cells' labels are read.

    Parameters
    ----------
    min_cells
        Samples with fewer cells in all are left out. A type that a sample lacks counts as zero cells.
    data, cell_type, condition, sample, reference, design, contrasts, samples, where, min_samples, aggregated
        As in `compare`.
    independent_samples
        As in `compare`.

    Returns
    -------
    DataFrame
        A row for each contrast and cell type. `log2fc` is the change in the type's number of cells relative to the
        other types that have `in_reference` set. `prop_test` and `prop_reference` are plain mean proportions.
        `attrs["excluded"]` lists what was left out, and `attrs["notes"]` any advice on the design.
    """
    cell_type, condition = label(cell_type), label(condition)
    formula = Formula.of_columns([condition]) if design is None else parse_formula(design)
    options = Options(Dream(), min_cells, min_samples)
    with threads(1), open_source(as_dataset(data, samples)) as source:
        columns = sample_columns(source, sample)
        by_type, by_sample = (
            find_units(source, columns, kind, aggregated=aggregated, where=where, labelled=[cell_type, condition])
            for kind in (cell_type, None)
        )
        if by_type.n_cells is None:
            raise InputError(f"The rows of {source.name} are whole samples without a column 'n_cells'. Add it.")
        if len(by_type.cell_type_names) < 2 or cell_type in (*columns, *formula.columns):
            raise InputError(
                f"Proportions need two or more cell types in each sample, which {cell_type!r} does not give."
            )
        study = plan_study(by_sample, formula, condition, reference, contrasts, options, independent_samples)
        cells = np.zeros((len(by_sample), len(by_type.cell_type_names)))
        cells[by_type.sample, by_type.cell_type] = by_type.n_cells
        return _test(study, cells, by_type.cell_type_names, min_samples)


def _test(study: Study, cells: Floats, names: list[str], min_samples: int) -> pd.DataFrame:
    units, design, rows = study.units, study.design, np.arange(len(study.eligible))
    if isinstance(levels := design.variables[design.condition], Category):
        rows = rows[np.bincount(levels.codes)[levels.codes] >= min_samples]
    small = units.samples_of(np.setdiff1d(np.arange(len(units)), study.eligible[rows]))
    excluded = [*units.excluded, Exclusion("sample", "", small, "too few cells, or too few samples in its level")]
    model, cells, parts = design.model(rows), cells[study.eligible[rows]], []
    if model.layout.df_residual < 1:
        raise Untestable(f"The design '{design.formula}' leaves no replicates. Simplify it.")
    shares, effects = cells / cells.sum(axis=1, keepdims=True), design.random_effects(rows, model.layout)[0]
    for comparison in design.comparisons:
        try:
            hypothesis = model.hypothesis(comparison)
        except Untestable as error:
            excluded.append(Exclusion("contrast", "", [comparison.name], str(error)))
            continue
        tests, in_reference = composition_tests(cells, hypothesis, effects)
        sides = model.sides(comparison)
        test, base = (shares[side].mean(axis=0) for side in sides) if sides else (np.nan, np.nan)
        columns = {"cell_type": names, "contrast": comparison.name, **leading_columns(tests)}
        absent = (cells == 0).sum(axis=0)
        extra = {"prop_test": test, "prop_reference": base, "samples_without": absent, "in_reference": in_reference}
        parts.append(pd.DataFrame(columns | extra))
    if not parts:
        raise Untestable(f"No contrast can be tested: {excluded[-1].reason}.")
    table = pd.concat(parts, ignore_index=True)
    table.attrs["excluded"] = exclusion_table(excluded).to_dict("records")
    table.attrs["notes"] = [*units.source.notes, *study.notes]
    return table
