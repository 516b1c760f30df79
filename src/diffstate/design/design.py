"""The design of a whole study, read and checked before any counts are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from diffstate.arrays import Ints
from diffstate.design.comparisons import Comparison, Resolver
from diffstate.design.contrast_text import parse_contrast
from diffstate.design.contrasts import Joint, Question
from diffstate.design.formula import Formula, RandomTerm
from diffstate.design.model import Model
from diffstate.design.random_terms import random_effects
from diffstate.design.variables import Category, Variable, is_numeric, mostly_repeats, read_variables
from diffstate.errors import InputError, Untestable, listing
from diffstate.labels import as_list, encode
from diffstate.stats.layout import Layout
from diffstate.stats.random_effects import RandomEffect


@dataclass(frozen=True)
class Design:
    formula: Formula
    condition: str
    variables: dict[str, Variable]
    comparisons: list[Comparison]

    def model(self, rows: Ints) -> Model:
        return Model(self.formula, self.variables, rows)

    def random_effects(self, rows: Ints, layout: Layout) -> tuple[list[RandomEffect], dict[RandomTerm, str]]:
        return random_effects(self.formula, self.variables, rows, layout)

    def readings(self) -> dict[str, str]:
        """How each column was read, in words."""
        factors = self.formula.all_factors
        return {c: v.describe([f for f in factors if f.column == c]) for c, v in self.variables.items()}


def read_design(
    formula: Formula,
    columns: Mapping[str, pd.Series],
    sample: Ints,
    sample_columns: Sequence[str],
    condition: str,
    reference: Any,
    contrasts: Any,
) -> Design:
    """`columns` and `sample` have one entry for each unit that can be fitted, and no missing values."""
    if condition not in (factor.column for factor in formula.factors):
        raise InputError(f"The design '{formula}' leaves out the condition. Use '{formula.with_first(condition)}'.")
    if reference is not None and contrasts is not None:
        raise InputError("Give either `reference` or `contrasts`, not both: each contrast names its own reference.")
    levels = encode(columns[condition])[1]
    if len(levels) < 2:
        raise Untestable(
            f"The condition {condition!r} has only the value {listing(levels)} among the samples with enough cells, "
            "so there is nothing to compare."
        )
    given: list[Any] = (
        [] if contrasts is None else [contrasts] if isinstance(contrasts, Mapping) else as_list(contrasts)
    )
    questions: list[Question] = [parse_contrast(q, condition, levels) if isinstance(q, str) else q for q in given]

    names_levels = any(not isinstance(question, Joint) for question in questions)
    by_sample = columns[condition].iloc[np.unique(sample, return_index=True)[1]]
    has_levels = reference is not None or (names_levels and mostly_repeats(by_sample))
    categories = {*sample_columns} - {condition} | ({condition} if has_levels else set())
    # Joint("dose") on repeating codes could mean a slope or any difference, so it is questioned like a covariate.
    slopes = {condition} if names_levels or not questions or not is_numeric(by_sample) else set()
    variables = read_variables(formula, columns, sample, categories, slopes)
    resolver = Resolver(formula, variables, condition)
    if reference is not None:
        questions = resolver.against_reference(reference)
    if not questions and (contrasts is not None or isinstance(variables[condition], Category)):
        raise InputError(
            f"Say which way to compare the levels of {condition!r}: {listing(levels, 30)}. "
            f"Pass the baseline as `reference` (such as --reference {levels[0]!r}), or give `contrasts`."
        )
    design = Design(formula, condition, variables, resolver.resolve(questions) if questions else [resolver.trend()])
    whole = design.model(np.arange(len(sample)))
    for comparison in design.comparisons:
        if len(comparison.parts) > 2 and not whole.contrast(comparison).any():
            raise InputError(
                f"The contrast '{comparison.name}' is all zero under the design '{formula}'. "
                "A difference of differences needs the interaction in the design: write a * b."
            )
    return design
