"""Check the user's contrasts against the study's columns and levels, and name them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from diffstate.design.contrast_text import quoted_label
from diffstate.design.contrasts import Contrast, Difference, Joint, Pairs, Question, VersusRest
from diffstate.design.formula import CURVE_FUNCTIONS, Formula, parse_formula, term_columns, term_text
from diffstate.design.variables import Category, Variable
from diffstate.errors import InputError, listing, unknown
from diffstate.labels import as_list, find_level, label

MOST_CONTRASTS = 5000

# For each column, the levels or numbers to average over.
Setting = dict[str, tuple[Any, ...]]

_ONE_STEP = {"log": (np.e, 1.0), "log2": (2.0, 1.0), "log10": (10.0, 1.0)}


@dataclass(frozen=True)
class Comparison:
    """A signed sum of expected values at some settings, or a joint test of the interaction of `joint`.

    With `against_rest`, the second setting keeps only those of its levels that a cell type has.
    """

    name: str
    parts: tuple[tuple[int, Setting], ...] = ()
    joint: tuple[str, ...] = ()
    against_rest: bool = False
    slope: bool = False


@dataclass(frozen=True)
class Resolver:
    formula: Formula
    variables: Mapping[str, Variable]
    condition: str

    def resolve(self, questions: Sequence[Question]) -> list[Comparison]:
        """The comparisons, once each. Names that would collide get quotes around their labels."""
        found = [comparison for question in questions for comparison in self._expand(question)]
        if len(found) > MOST_CONTRASTS:
            raise InputError(f"There are {len(found):,} contrasts; the limit is {MOST_CONTRASTS:,}. Choose fewer.")
        found = list({repr(comparison): comparison for comparison in found}.values())
        uses = Counter(comparison.name for comparison in found)
        return [
            replace(c, name=self._name(c.parts, quoted_label)) if uses[c.name] > 1 and c.parts else c for c in found
        ]

    def against_reference(self, reference: Any) -> list[Question]:
        """Every other level, or observed number, against `reference`."""
        variable = self.variables[self.condition]
        levels = variable.shown if isinstance(variable, Category) else [label(v) for v in np.unique(variable.values)]
        base = [find_level(level, levels, self.condition) for level in as_list(reference)]
        return [Contrast(level, base) for level in levels if level not in base]

    def trend(self) -> Comparison:
        """The test of a numeric condition: its slope or, for a curve, all its terms at once."""
        first, *others = (factor for factor in self.formula.factors if factor.column == self.condition)
        if others or first.function in CURVE_FUNCTIONS:
            return Comparison(f"joint({self.condition})", joint=(self.condition,))
        high, low = _ONE_STEP.get(first.function, (1.0, 0.0))
        name = f"{first.function}({self.condition})" if first.function in _ONE_STEP else self.condition
        step = ((1, {self.condition: (high,)}), (-1, {self.condition: (low,)}))
        return Comparison(f"slope of {name}", step, slope=True)

    def _expand(self, question: Question) -> list[Comparison]:
        match question:
            case Contrast():
                parts = self._parts(question, 1)
            case Difference(first, second):
                parts = self._parts(first, 1) + self._parts(second, -1)
            case Joint(term):
                return [self._joint(label(term))]
            case Pairs():
                pairs = combinations(self._levels("All pairs"), 2)
                return [self._expand(Contrast(later, earlier))[0] for earlier, later in pairs]
            case VersusRest(level):
                levels = self._levels("A comparison with the rest")
                chosen = levels if level is None else [find_level(level, levels, self.condition)]
                rests = [Contrast(own, [other for other in levels if other != own]) for own in chosen]
                return [Comparison(f"{c.test} vs rest", self._parts(c, 1), against_rest=True) for c in rests]
            case _:
                raise InputError(
                    f"{question!r} is not a contrast. Use diffstate.Contrast(test=, reference=), the difference of "
                    "two, Joint, Pairs, VersusRest, or text such as 'stim vs ctrl'."
                )
        return [Comparison(self._name(parts, str), parts)]

    def _levels(self, what: str) -> list[str]:
        variable = self.variables[self.condition]
        if not isinstance(variable, Category):
            raise InputError(f"{what} needs levels, and the design reads {self.condition!r} as a number.")
        if len(variable.levels) > MOST_CONTRASTS**0.5 * 2:
            raise InputError(f"{what} is too much for {len(variable.levels)} levels. Choose the contrasts you need.")
        return variable.shown

    def _parts(self, contrast: Contrast, sign: int) -> tuple[tuple[int, Setting], ...]:
        test, reference = self._setting(contrast.test), self._setting(contrast.reference)
        if test.keys() != reference.keys():
            raise InputError(
                f"Both sides of a contrast must set the same columns, not {listing(test)} and {listing(reference)}."
            )
        changed = {column for column in test if set(test[column]) != set(reference[column])}
        if not changed:
            raise InputError(f"The contrast is all zero: both of its sides are {self._side(test, str)}.")
        for column in test.keys() - changed:
            if not any(column in columns and columns & changed for columns in map(term_columns, self.formula.terms)):
                raise InputError(
                    f"Under the design '{self.formula}' the effect of {listing(changed)} is the same at every value "
                    f"of {column!r}. Add their interaction with *, or select cells with `where`."
                )
        return (sign, test), (-sign, reference)

    def _setting(self, side: Any) -> Setting:
        given = {label(c): v for c, v in side.items()} if isinstance(side, Mapping) else {self.condition: side}
        if not given or any(values is None or not as_list(values) for values in given.values()):
            raise InputError("A contrast with an empty side would test a mean against zero. Give both sides a level.")
        for column in given.keys() - self.variables.keys():
            raise unknown(f"column in the design '{self.formula}' called", column, self.variables)
        columns = sorted(given, key=lambda column: (column != self.condition, column))
        return {c: tuple(dict.fromkeys(self._value(c, value) for value in as_list(given[c]))) for c in columns}

    def _value(self, column: str, value: Any) -> Any:
        variable = self.variables[column]
        if isinstance(variable, Category):
            return find_level(value, variable.levels, column)
        try:
            number = float(value)
        except (TypeError, ValueError):
            number = np.nan
        logged = any(f.column == column and f.function in _ONE_STEP for f in self.formula.factors)
        if not np.isfinite(number) or (logged and number <= 0):
            raise InputError(f"{column!r} is fitted as a number, and cannot be set to {value!r} in a contrast.")
        return number

    def _joint(self, term: str) -> Comparison:
        terms = [] if term in self.variables else parse_formula(term).terms
        columns = term_columns(terms[0]) if terms else {term}
        if len(terms) > 1 or not any(columns <= term_columns(own) for own in self.formula.terms):
            raise unknown("term in the design called", term, map(term_text, self.formula.terms))
        ordered = tuple(column for column in self.variables if column in columns)
        return Comparison(f"joint({':'.join(ordered)})", joint=ordered)

    def _name(self, parts: tuple[tuple[int, Setting], ...], quote: Callable[[str], str]) -> str:
        if len(parts) > 2:
            return f"({self._name(parts[:2], quote)}) - ({self._name(parts[2:], quote)})"
        test, reference = (setting for _, setting in parts)
        shared = {column: values for column, values in test.items() if values == reference[column]}
        sides = [self._side({c: v for c, v in side.items() if c not in shared}, quote) for side in (test, reference)]
        return " vs ".join(sides) + (f" within {_assignments(shared, quote)}" if shared else "")

    def _side(self, setting: Setting, quote: Callable[[str], str]) -> str:
        plain = setting.keys() == {self.condition}
        return _values(setting[self.condition], quote) if plain else f"[{_assignments(setting, quote)}]"


def _values(values: tuple[Any, ...], quote: Callable[[str], str]) -> str:
    texts = [quote(label(value)) for value in values]
    return texts[0] if len(texts) == 1 else f"mean({', '.join(texts)})"


def _assignments(setting: Setting, quote: Callable[[str], str]) -> str:
    return ", ".join(f"{quote(column)}={_values(values, quote)}" for column, values in setting.items())
