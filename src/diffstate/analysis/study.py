"""Check that the samples are replicates and that the design suits them, before any counts are read."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from diffstate.analysis.options import Options
from diffstate.analysis.replication import check_independence, check_replicates
from diffstate.arrays import Floats, Ints, Mask
from diffstate.data.units import Units
from diffstate.design.design import Design, read_design
from diffstate.design.formula import Formula, term_columns
from diffstate.design.random_terms import NO_REPEATS
from diffstate.design.variables import Category, Variable, read_variables
from diffstate.errors import InputError, Untestable, listing
from diffstate.schema import N_CELLS

MOST_GROUPS, _MOST_CODES = 2000, 50


@dataclass(frozen=True)
class CellDesign:
    """The terms that vary within samples, and their columns in the source's `rows`."""

    formula: Formula
    variables: dict[str, Variable]
    rows: Ints


@dataclass(frozen=True)
class Study:
    """`eligible` lists the units with enough cells. The design, `groups` and `offsets` cover just those."""

    units: Units
    eligible: Ints
    design: Design
    groups: Category
    offsets: Floats | None
    notes: list[str]
    cell_design: CellDesign | None

    def readings(self) -> dict[str, str]:
        own, readings = self.cell_design, self.design.readings()
        for name, variable in own.variables.items() if own else ():
            factors = [factor for factor in own.formula.factors if factor.column == name] if own else []
            readings.setdefault(name, f"{variable.describe(factors)}, for each cell")
        return readings


def plan_study(
    units: Units,
    formula: Formula,
    condition: str,
    reference: Any,
    contrasts: Any,
    options: Options,
    independent: bool,
) -> Study:
    enough = np.ones(len(units), bool) if units.n_cells is None else units.n_cells >= options.min_cells
    if not units.aggregated and len(units) == (units.of_row >= 0).sum():
        raise InputError(
            "Each sample has a single row for each cell type, and cells are not replicates. "
            "If the rows are already whole samples, pass aggregated=True (--aggregated)."
        )
    varying = units.varying(condition, within_samples=True)
    if varying.any():
        raise InputError(
            f"The condition {condition!r} varies within the samples {listing(units.samples_of(varying))}. If each "
            f"was measured in several conditions, pass sample={[*units.sample_columns, condition]!r} and pair them "
            f"with design='{formula.with_first(units.sample_columns[0]) if len(formula.terms) == 1 else formula}'."
        )
    if units.n_cells is not None and not enough.any():
        raise Untestable(
            f"Nothing can be tested: no sample has min_cells={options.min_cells} cells of any cell type "
            f"(the most is {np.max(units.n_cells)}). Merge cell types, or lower `min_cells`."
        )
    eligible = np.flatnonzero(enough)
    cell_design = _cell_design(units, formula, condition, enough) if options.on_cells else None
    if cell_design:
        formula = replace(formula, terms=tuple(term for term in formula.terms if term not in cell_design.formula.terms))
    columns = {name: unit_column(units, name, enough) for name in dict.fromkeys([condition, *formula.columns])}
    sample = units.sample[eligible]
    design = read_design(formula, columns, sample, units.sample_columns, condition, reference, contrasts)
    check_replicates(design, units, sample, options.min_samples)
    notes = [] if independent else check_independence(units, eligible, design)
    whole = design.model(np.arange(len(eligible)))
    whole.check_fit()
    first = np.unique(sample, return_index=True)[1]
    for term, reason in design.random_effects(first, design.model(first).layout)[1].items() if formula.random else ():
        if not (options.on_cells and reason == NO_REPEATS):
            raise InputError(f"The random term {term} cannot be fitted: {reason}. Remove or simplify it.")
    if options.lfc_threshold and any(comparison.joint for comparison in design.comparisons):
        raise InputError("A joint test has no single fold change for `lfc_threshold`. Run it without the threshold.")
    groups = _variance_groups(units, enough, design, options)
    return Study(units, eligible, design, groups, _offsets(units, enough, options.offsets), notes, cell_design)


def _cell_design(units: Units, formula: Formula, condition: str, enough: Mask) -> CellDesign | None:
    varying = {name for name in formula.columns if units.source.spelling(name) and (units.varying(name) & enough).any()}
    own = Formula(tuple(term for term in formula.terms if term_columns(term) & varying))
    for name in varying & {*Formula((), random=formula.random).columns}:
        raise InputError(f"{name!r} is in a random term, and varies within samples. Add it to `sample`.")
    if condition in own.columns:
        raise InputError(
            f"{listing(varying)} varies within samples, and cannot interact with the condition. Use + for it."
        )
    if not varying:
        return None
    rows = np.flatnonzero(np.append(enough, False)[units.of_row])
    columns = {name: units.source.column(name).iloc[rows] for name in own.columns}
    for name, column in columns.items():
        if (missing := column.isna().to_numpy()).any():
            raise InputError(
                f"{name!r} is missing for cells of {listing(units.samples_of(units.of_row[rows[missing]]))}. "
                "Fill it in, or leave those cells out with `where`."
            )
    amounts = [name for name, column in columns.items() if column.nunique() > _MOST_CODES]
    variables = read_variables(own, columns, rows, units.sample_columns, amounts)
    for name in (name for name in amounts if isinstance(variables[name], Category)):
        raise InputError(f"{name!r} is a category with more than {_MOST_CODES} levels among the cells. Merge some.")
    return CellDesign(own, variables, rows)


def unit_column(units: Units, name: str, enough: Mask) -> pd.Series:
    """A column's value in each eligible unit, which must have exactly one."""
    if name == N_CELLS and units.n_cells is not None:
        if name in units.source.columns and not units.aggregated:
            raise InputError(f"{N_CELLS!r} is the name of each pseudobulk's number of cells. Rename the column.")
        return pd.Series(units.n_cells[enough])
    values = units.values(name)
    if (varying := units.varying(name) & enough).any():
        raise InputError(
            f"{name!r} varies, or is partly missing, among the cells of one type in the samples "
            f"{listing(units.samples_of(varying))}. A pseudobulk needs one value: use a mean, or leave it out."
        )
    if (missing := values.isna().to_numpy() & enough).any():
        raise InputError(
            f"{name!r} is missing for the samples {listing(units.samples_of(missing))}. "
            "Fill it in, or leave those samples out with `where`."
        )
    return values[enough]


def _variance_groups(units: Units, enough: Mask, design: Design, options: Options) -> Category:
    column, groups = options.variance_groups or design.condition, design.variables[design.condition]
    if options.variance_groups is not None:
        groups = Category.of(unit_column(units, column, enough))
    if not isinstance(groups, Category):
        if options.method.needs_groups:
            raise InputError(
                f"{options.method.name!r} needs groups, and {column!r} is a number. Name them with `variance_groups`."
            )
        groups = Category(np.zeros(enough.sum(), np.int64), ["all"], ["all"])
    if options.method.uses_groups and len(groups.levels) > MOST_GROUPS:
        raise InputError(
            f"{column!r} has {len(groups.levels):,} groups; the limit is {MOST_GROUPS:,}. "
            "Name coarser ones with `variance_groups`."
        )
    options.method.check_groups(column, groups.levels)
    return groups


def _offsets(units: Units, enough: Mask, column: str | None) -> Floats | None:
    if column is None:
        return None
    offsets = pd.to_numeric(unit_column(units, column, enough).astype(object), errors="coerce").to_numpy(np.float64)
    if not np.isfinite(offsets).all() or np.abs(offsets).max() > 30:
        raise InputError(f"The offsets in {column!r} must be natural logarithms of the samples' sizes. Take their log.")
    return offsets
