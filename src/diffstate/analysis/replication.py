"""Refuse what only looks like replication."""

import warnings
from itertools import permutations

import numpy as np
import pandas as pd

from diffstate.arrays import Ints
from diffstate.data.units import Units
from diffstate.design.design import Design
from diffstate.design.formula import quoted
from diffstate.design.variables import Category
from diffstate.errors import DesignWarning, InputError, Untestable, listing
from diffstate.labels import count, encode

_FEWEST_DONORS, _FULL_GRID = 4, 0.6


def check_replicates(design: Design, units: Units, sample: Ints, min_samples: int) -> None:
    condition = design.variables[design.condition]
    if not isinstance(condition, Category):
        return
    sizes = np.bincount(condition.codes[np.unique(sample, return_index=True)[1]])
    if sizes.max() < 2 or (sizes >= min_samples).sum() < 2:
        found = ", ".join(
            f"{level!r} has {count(n, 'sample')}" for level, n in zip(condition.levels[:12], sizes, strict=False)
        )
        raise Untestable(
            f"There are {'no' if sizes.max() < 2 else 'too few'} replicates: "
            f"with sample={listing(units.sample_columns)}, "
            f"{found} with enough cells. A test needs two levels of {design.condition!r} with min_samples="
            f"{min_samples} biological samples each; the cells of one sample are not replicates."
        )


def check_independence(units: Units, eligible: Ints, design: Design) -> list[str]:
    """Refuse repeated measures that the design ignores, and suggest pairing where it is possible."""
    condition, notes = design.variables[design.condition], []
    first = np.unique(units.sample[eligible], return_index=True)[1]
    levels = (condition.codes if isinstance(condition, Category) else condition.values)[first]
    for column in units.sample_columns:
        if column in design.formula.columns or column == units.cell_type_column or len(units.sample_columns) == 1:
            continue
        codes, names = encode(units.values(column).iloc[eligible[first]])
        if len(names) == 1:
            continue
        pairs = pd.DataFrame({"code": codes, "level": levels})
        repeated, crossed = (
            pairs[pairs.duplicated()]["code"],
            pairs.drop_duplicates()["code"].duplicated().any(),
        )
        paired = f"design='{design.formula.with_first(column)}'"
        if len(repeated):
            pooled = [name for name in units.sample_columns if name in (column, design.condition)]
            remedy = f"Use {paired}, or" if crossed else f"Use design='{design.formula.with_random(column)}', or"
            raise InputError(
                f"{column!r} repeats within a level of {design.condition!r} "
                f"({listing(names[code] for code in repeated.unique())}), "
                f"and the design ignores it, so related samples would count as independent. {remedy} pool them with "
                f"sample={pooled!r}. If they are independent, pass independent_samples=True (--independent-samples)."
            )
        if crossed:
            notes.append(
                f"The same {column!r} occurs in several levels of {design.condition!r}, but the design is not paired. "
                f"If these are the same individuals, {paired} is the better test."
            )
            warnings.warn(notes[-1], DesignWarning, stacklevel=4)
    return notes


def check_table_rows(units: Units, condition: str, used: list[str]) -> None:
    """Refuse a table whose rows are a grid of donors x cell types or visits, if the call names neither."""
    levels = encode(units.values(condition))[0]
    columns = {name: encode(units.values(name))[0] + 1 for name in units.source.columns if name not in used}
    sizes = {name: len(np.unique(codes)) for name, codes in columns.items()}
    for donor, part in permutations((name for name in columns if sizes[name] < len(units)), 2):
        cells = sizes[donor] * sizes[part]
        if sizes[donor] < _FEWEST_DONORS or not _FULL_GRID * cells <= len(units) <= cells:
            continue
        rows = pd.DataFrame({"donor": columns[donor], "part": columns[part], "level": levels})
        if (
            not rows.duplicated(["donor", "part"]).any()
            and len(rows.drop_duplicates(["donor", "level"])) == sizes[donor]
        ):
            raise InputError(
                f"Each {donor!r} has several rows, one for each {part!r}, and these would count as replicates. If "
                f"{part!r} is the cell type, pass sample={donor!r} and cell_type={part!r}; if it is a visit or a "
                f"library, add (1 | {quoted(donor)}) to the design. If the rows are unrelated, pass "
                "independent_samples=True (--independent-samples)."
            )
