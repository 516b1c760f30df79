"""How each column of a design is read: as a category or as a number, and never by a silent guess."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from diffstate.arrays import Floats, Ints
from diffstate.design.formula import CURVE_FUNCTIONS, Factor, Formula, quoted
from diffstate.errors import InputError, listing
from diffstate.labels import count, encode, label


@dataclass(frozen=True)
class Category:
    """`codes` index `levels`. `shown` is the levels in the user's own order, where the column has one."""

    codes: Ints
    levels: list[str]
    shown: list[str]

    @classmethod
    def of(cls, column: pd.Series) -> "Category":
        codes, levels = encode(column)
        ordered = getattr(column.dtype, "ordered", False)
        shown = [text for text in map(label, column.cat.categories) if text in levels] if ordered else levels
        return cls(codes, levels, shown)

    def describe(self, _: list[Factor]) -> str:
        return f"a category with {count(len(self.levels), 'level')} ({listing(self.shown, 6)})"


@dataclass(frozen=True)
class Number:
    values: Floats

    def describe(self, factors: list[Factor]) -> str:
        shapes = {
            "ns": "a spline with {} df",
            "poly": "a polynomial of degree {}",
            "": "a slope",
            "numeric": "a slope",
        }
        uses = [shapes.get(f.function, f"a slope on its {f.function}").format(f.df) for f in factors]
        return f"a number from {self.values.min():g} to {self.values.max():g}, fitted as {' and '.join(uses)}"


Variable = Category | Number


def is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf" or pd.api.types.infer_dtype(column) in (
        "integer",
        "floating",
        "mixed-integer-float",
    )


def mostly_repeats(by_sample: pd.Series) -> bool:
    """Whether most samples share their value with another sample."""
    return bool(by_sample.duplicated(keep=False).mean() > 0.5)


def read_variables(
    formula: Formula,
    columns: Mapping[str, pd.Series],
    sample: Ints,
    categories: Collection[str],
    slopes: Collection[str],
) -> dict[str, Variable]:
    """Read the formula's columns. Bare numeric ones in `categories` or `slopes` are taken as such without question."""
    variables = {}
    for name in formula.columns:
        factors = [factor for factor in formula.all_factors if factor.column == name]
        variables[name] = _read(name, columns[name], factors, sample, {*categories, *formula.groups}, slopes)
        if name in formula.groups and not isinstance(variables[name], Category):
            raise InputError(
                f"The design uses {name!r} both as a number and as a random term's groups. Copy the column."
            )
    return variables


def _read(
    name: str,
    column: pd.Series,
    factors: list[Factor],
    sample: Ints,
    categories: Collection[str],
    slopes: Collection[str],
) -> Variable:
    functions = {factor.function for factor in factors}
    if "C" in functions and functions - {"C", ""}:
        raise InputError(f"The design uses {name!r} both as a category and as a number. Choose one.")
    if functions - {"C", ""}:
        return _number(name, column, factors)
    if "C" in functions or name in categories:
        return Category.of(column)
    by_sample = pd.DataFrame({"sample": sample, "value": column.to_numpy()}).drop_duplicates()["value"]
    choices = f"Write C({quoted(name)}) in the design for a category, or numeric({quoted(name)}) for a slope."
    if not is_numeric(column):
        # Numbers stored as text, perhaps with a stray word among them, would use up a df for each sample.
        if name not in slopes and _mostly_decimals(by_sample):
            raise InputError(
                f"{name!r} is text that mostly looks like numbers ({listing(by_sample.unique(), 5)}). {choices}"
            )
        return Category.of(column)
    number = _number(name, column, factors)
    whole = (number.values == np.floor(number.values)).all()
    if name not in slopes and whole and by_sample.nunique() >= 3 and mostly_repeats(by_sample):
        codes = listing(map(label, np.unique(number.values)), 6)
        raise InputError(
            f"{name!r} holds whole numbers that repeat ({codes}), which could be codes or amounts. {choices}"
        )
    return number


def _mostly_decimals(by_sample: pd.Series) -> bool:
    return not mostly_repeats(by_sample) and by_sample.astype(str).str.fullmatch(r"-?\d+([.,]\d+)?").mean() > 0.5


def _number(name: str, column: pd.Series, factors: list[Factor]) -> Number:
    if column.dtype.kind in "mM":
        raise InputError(f"{name!r} holds dates or durations. Convert them to a number, such as days since the start.")
    values = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(np.float64)
    if not np.isfinite(values).all():
        bad = column[~np.isfinite(values)].unique()
        raise InputError(
            f"{name!r} is used as a number, but holds {listing(bad, 5)}. Mend those, or write C({quoted(name)})."
        )
    for factor in factors:
        if factor.function.startswith("log") and values.min() <= 0:
            raise InputError(f"{factor} needs values above zero, and {name!r} goes down to {values.min():g}.")
        if factor.function in CURVE_FUNCTIONS and len(np.unique(values)) <= factor.df:
            raise InputError(f"{factor} needs more than {factor.df} different values of {name!r}. Lower the number.")
    return Number(values)


def variable_table(variables: Mapping[str, Variable]) -> pd.DataFrame:
    """Categories as categoricals, in the order to show them, and numbers as floats."""

    def column(variable: Variable) -> Any:
        if isinstance(variable, Number):
            return variable.values
        return pd.Categorical.from_codes(variable.codes, variable.levels).reorder_categories(variable.shown)

    return pd.DataFrame({name: column(variable) for name, variable in variables.items()})


def table_variables(table: pd.DataFrame) -> dict[str, Variable]:
    """The inverse of `variable_table`."""
    return {
        name: Number(column.to_numpy())
        if column.dtype.kind == "f"
        else Category(column.cat.codes.to_numpy(np.int64), list(column.cat.categories), list(column.cat.categories))
        for name, column in table.items()
    }
