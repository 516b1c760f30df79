"""A formula's random terms, as the effects that one set of samples can show."""

from collections.abc import Mapping

import numpy as np

from diffstate.arrays import Floats, Ints
from diffstate.design.formula import Formula, RandomTerm
from diffstate.design.model import Model
from diffstate.design.variables import Category, Variable
from diffstate.errors import InputError
from diffstate.stats.layout import Layout
from diffstate.stats.random_effects import RandomEffect, absorbing

MOST_PARAMETERS = 15
NO_REPEATS = "each of its levels has a single sample"


def random_effects(
    formula: Formula, variables: Mapping[str, Variable], rows: Ints, layout: Layout
) -> tuple[list[RandomEffect], dict[RandomTerm, str]]:
    """The effects that can be fitted beside the fixed `layout`, and the reason for each term that cannot."""
    effects, left_out = [], {}
    for term in formula.random:
        codes = [variable.codes[rows] for c in term.groups if isinstance(variable := variables[c], Category)]
        level = np.unique(np.column_stack(codes), axis=0, return_inverse=True)[1].ravel()
        columns = _columns(term, variables, rows)
        parts = [columns] if term.correlated else np.split(columns, np.arange(1, columns.shape[1]), axis=1)
        own = [RandomEffect(str(term), level, part) for part in parts]
        if not level.any() or not columns.size:
            left_out[term] = "it has a single level"
        elif level.max() + 1 == len(rows):
            left_out[term] = NO_REPEATS
        elif absorbing(layout, own).rank == layout.rank:
            left_out[term] = "the fixed terms already account for all its levels"
        elif term.correlated and columns.shape[1] >= np.bincount(level).max():
            left_out[term] = "its levels have too few samples to tell a slope from noise"
        else:
            effects += own
    if (size := sum(effect.width * (effect.width + 1) // 2 for effect in effects)) > MOST_PARAMETERS:
        raise InputError(
            f"The random terms of '{formula}' have {size} variances and covariances; the limit is {MOST_PARAMETERS}. "
            "Drop a slope, or write || for slopes without correlations."
        )
    return effects, left_out


def _columns(term: RandomTerm, variables: Mapping[str, Variable], rows: Ints) -> Floats:
    """With a mean square of 1. Correlated columns give the same model in any basis, and get an orthogonal one."""
    inner = Formula(term.terms)
    matrix = Model(inner, {column: variables[column] for column in inner.columns}, rows).matrix()
    matrix = matrix[:, matrix.any(axis=0)][:, 1 - term.intercept :]
    if term.correlated and term.intercept:
        return np.hstack([matrix[:, :1], Layout.spanning(0 * rows, matrix).covariates])
    # Of a category's indicators, the first is the one that the intercept stands for.
    kept: list[int] = []
    for index in [*range(term.intercept), *range(matrix.shape[1] - 1, term.intercept - 1, -1)]:
        if np.linalg.matrix_rank(matrix[:, [*kept, index]]) > len(kept):
            kept.append(index)
    return matrix[:, kept] / np.sqrt((matrix[:, kept] ** 2).mean(axis=0))
