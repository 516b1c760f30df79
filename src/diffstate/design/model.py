"""The design of one set of samples, and the hypothesis that a comparison means under it.

Every level gets a column of its own, so the matrix has no reference level and no coding to get wrong. A
comparison is a difference between expected values, averaged evenly over the levels of factors that it does
not set, and at the mean of such numbers. It is tested exactly when the samples determine it.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, reduce
from itertools import product
from math import prod

import numpy as np

from diffstate.arrays import Array, Floats, Ints, Mask
from diffstate.design.comparisons import Comparison, Setting
from diffstate.design.formula import Factor, Formula, Term, term_columns, term_text
from diffstate.design.variables import Category, Variable
from diffstate.errors import InputError, Untestable, listing
from diffstate.stats.layout import Hypothesis, Layout, spans
from diffstate.stats.splines import natural_spline, spline_knots

MOST_COLUMNS = 10_000


class Model:
    """`rows` picks the samples from the study's `variables`."""

    def __init__(self, formula: Formula, variables: Mapping[str, Variable], rows: Ints) -> None:
        self.formula, self.variables = formula, variables
        self._data: dict[str, Array] = {
            c: v.codes[rows] if isinstance(v, Category) else v.values[rows] for c, v in variables.items()
        }
        self._bases = {factor: self._basis(factor) for factor in formula.factors}
        self._columns = {factor: basis(self._data[factor.column]) for factor, basis in self._bases.items()}
        self._ones = np.ones((len(rows), 1))
        width = sum(prod(self._columns[factor].shape[1] for factor in term) for term in formula.terms)
        if width > MOST_COLUMNS:
            raise InputError(f"The design '{formula}' has {width:,} columns; the limit is {MOST_COLUMNS:,}.")

    def matrix(self, terms: Sequence[Term] | None = None) -> Floats:
        return _assemble(self._ones, self._columns, self.formula.terms if terms is None else terms)

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.matrix())

    def check_fit(self) -> None:
        """Refuse a term that adds nothing to the others, and a missing intercept that no factor makes up for."""
        terms = self.formula.terms
        if not self.formula.intercept and not spans(self.matrix()[:, 1:], self._ones):
            raise InputError(f"The design '{self.formula}' forces expression to zero at zero. Remove its '0' or '- 1'.")
        for term in reversed(terms):
            # A main effect may be absorbed, as by donors nested in it, while its interaction is still of use.
            if any(term_columns(term) < term_columns(other) for other in terms):
                continue
            own, others = self.matrix([term]), [other for other in terms if other != term]
            if not spans(self.matrix(others), own):
                continue
            for other in list(others):
                if spans(self.matrix([kept for kept in others if kept != other]), own):
                    others.remove(other)
            if not others:
                raise InputError(f"'{term_text(term)}' has the same value in all samples. Remove it from the design.")
            raise InputError(
                f"The design '{self.formula}' cannot be fitted: '{term_text(term)}' is confounded (aliased) with "
                f"{listing(map(term_text, others))}, so the samples cannot tell their effects apart. "
                "Remove one of them, and read the effect of the other as that of both."
            )

    def contrast(self, comparison: Comparison, terms: Sequence[Term] | None = None) -> Floats:
        """Rows of weights on the columns of `matrix`."""
        terms = self.formula.terms if terms is None else terms
        sums = self._joint_sums(comparison.joint) if comparison.joint else [self._present_parts(comparison)]
        rows = []
        for parts in sums:
            signed = np.vstack([sign * self._expectation(setting, terms) for sign, setting in parts])
            total = signed.sum(axis=0)
            rows.append(np.where(np.abs(total) > 1e-12 * np.abs(signed).max(axis=0), total, 0))
        return np.array(rows)

    def hypothesis(self, comparison: Comparison) -> Hypothesis:
        """Raises `Untestable`, with the reason, if these samples cannot answer the comparison."""
        matrix, contrast = self.matrix(), self.contrast(comparison)
        if (contrast[:, ~matrix.any(axis=0)] != 0).any():
            raise Untestable("a combination of levels that it needs has no samples")
        try:
            return Hypothesis.of(self.layout, matrix, contrast if comparison.joint else contrast[0])
        except Untestable:
            raise Untestable(self._why_not(comparison)) from None

    def sides(self, comparison: Comparison) -> tuple[Mask, Mask] | None:
        """The samples of the tested and of the reference side, if the comparison is between two such sets."""
        if len(comparison.parts) != 2 or comparison.slope:
            return None
        test, reference = (
            np.logical_and.reduce([np.isin(self._data[c], self._coded(c, v)) for c, v in setting.items()])
            for _, setting in comparison.parts
        )
        return (test, reference) if test.any() and reference.any() else None

    def side_codes(self, comparison: Comparison) -> Ints:
        """1 for the tested samples, 0 for the reference and -1 for others; in a joint test, their levels."""
        if sides := self.sides(comparison):
            return np.where(sides[0], 1, np.where(sides[1], 0, -1))
        if len(comparison.joint) == 1 and self.present(comparison.joint[0]):
            return np.unique(self._data[comparison.joint[0]], return_inverse=True)[1]
        return np.full(len(self._ones), -1)

    def present(self, column: str) -> list[str]:
        variable = self.variables[column]
        return (
            [variable.levels[code] for code in np.unique(self._data[column])] if isinstance(variable, Category) else []
        )

    def _basis(self, factor: Factor) -> Callable[[Floats], Floats]:
        variable, x = self.variables[factor.column], self._data[factor.column]
        if isinstance(variable, Category):
            return lambda codes: (codes[:, None] == np.arange(len(variable.levels))).astype(np.float64)
        if factor.function == "ns" and np.ptp(x) > 0:
            knots = spline_knots(x, factor.df)
            return lambda at: natural_spline(at, knots)
        if factor.function == "poly":
            return lambda at: ((at[:, None] - x.mean()) / (x.std() or 1)) ** np.arange(1, factor.df + 1)
        transform = getattr(np, factor.function) if factor.function.startswith("log") else np.asarray
        return lambda at: transform(at)[:, None]

    def _coded(self, column: str, values: tuple) -> Floats:
        variable = self.variables[column]
        return np.array([variable.levels.index(v) for v in values] if isinstance(variable, Category) else values)

    def _expectation(self, setting: Setting, terms: Sequence[Term]) -> Floats:
        averages = {}
        for factor, basis in self._bases.items():
            columns = self._columns[factor]
            if factor.column in setting:
                columns = basis(self._coded(factor.column, setting[factor.column]))
            elif isinstance(self.variables[factor.column], Category):
                columns = np.full((1, columns.shape[1]), 1 / columns.shape[1])
            averages[factor] = columns.mean(axis=0, keepdims=True)
        return _assemble(np.ones((1, 1)), averages, terms)

    def _present_parts(self, comparison: Comparison) -> list[tuple[int, Setting]]:
        parts = list(comparison.parts)
        if comparison.against_rest:
            ((column, levels),) = parts[1][1].items()
            parts[1] = (
                -1,
                {column: tuple(level for level in levels if level in self.present(column)) or levels},
            )
        for column, values in (item for _, setting in parts for item in setting.items()):
            if (present := self.present(column)) and (absent := [v for v in values if v not in present]):
                raise Untestable(f"{listing(absent)} of {column!r} has too few samples")
        return parts

    def _joint_sums(self, columns: tuple[str, ...]) -> list[list[tuple[int, Setting]]]:
        """Each value against the first, crossed over the columns."""
        steps = []
        for column in columns:
            values: list = self.present(column) or _spread_values(self._data[column])
            if len(values) < 2:
                raise Untestable(f"only one value of {column!r} has enough samples")
            steps.append([((1, value), (-1, values[0])) for value in values[1:]])
        return [
            [
                (
                    prod(sign for sign, _ in corner),
                    {c: (value,) for c, (_, value) in zip(columns, corner, strict=True)},
                )
                for corner in product(*step)
            ]
            for step in product(*steps)
        ]

    def _why_not(self, comparison: Comparison) -> str:
        asked = set(comparison.joint).union(*(setting for _, setting in comparison.parts))
        others = [term for term in self.formula.terms if not term_columns(term) <= asked]

        def estimable_without(dropped: Term) -> bool:
            terms = [term for term in self.formula.terms if term != dropped]
            return spans(self.matrix(terms).T, self.contrast(comparison, terms).T)

        culprits = [term for term in others if estimable_without(term)] or others
        if not culprits:
            return f"{listing(sorted(asked))} does not vary enough among these samples"
        return f"{listing(sorted(asked))} is confounded (aliased) with {listing(map(term_text, culprits))}"


def _assemble(ones: Floats, columns: Mapping[Factor, Floats], terms: Sequence[Term]) -> Floats:
    def cross(left: Floats, right: Floats) -> Floats:
        return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)

    return np.hstack([ones, *(reduce(cross, (columns[factor] for factor in term)) for term in terms)])


def _spread_values(x: Floats) -> list[float]:
    """Enough of the observed numbers to pin down any curve."""
    distinct = np.unique(x)
    return distinct[np.unique(np.linspace(0, len(distinct) - 1, 45).astype(int))].tolist()
