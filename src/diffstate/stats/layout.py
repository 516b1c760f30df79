"""A design matrix in the form that the fitting kernels use, and hypotheses about it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from diffstate.arrays import Floats, Ints
from diffstate.errors import InputError, Untestable

_NEGLIGIBLE = 1e-8


@dataclass(frozen=True, eq=False)
class Layout:
    """The span of a design matrix, as one intercept per block of samples plus orthogonal covariates.

    The largest factor (the donors of a paired design) becomes the blocks, which cost time in proportion to
    the samples. Only the remaining covariates enter a dense system.
    """

    block: Ints
    covariates: Floats

    @classmethod
    def of(cls, design: ArrayLike) -> "Layout":
        """From a samples x columns matrix that spans a constant. Redundant columns are allowed."""
        matrix = np.asarray(design, np.float64)
        if matrix.ndim != 2 or not np.isfinite(matrix).all():
            raise InputError("The design must be a samples x columns matrix of finite numbers.")
        block = _disjoint_indicators(matrix)
        has_intercept = ((matrix == matrix[0]).all(axis=0) & (matrix[0] != 0)).any()
        if not has_intercept and not spans(matrix, np.ones((len(matrix), 1))):
            raise InputError("The design has no intercept. Add a column of ones, or one for every group.")
        layout = cls.spanning(block, matrix)
        if layout.covariates.size:
            cells = np.unique(matrix, axis=0, return_inverse=True)[1].ravel()
            if cells.max() + 1 == layout.rank:
                return cls.one_way(cells)
        return layout

    @classmethod
    def one_way(cls, groups: ArrayLike) -> "Layout":
        """One mean per group."""
        block = np.unique(groups, return_inverse=True)[1].astype(np.int64)
        return cls(block, np.empty((len(block), 0)))

    @classmethod
    def spanning(cls, groups: Ints, columns: Floats) -> "Layout":
        """One mean per group, and whatever `columns` add to those."""
        blocks = cls.one_way(groups)
        means = blocks.block_sums(columns) / np.bincount(blocks.block)[:, None]
        centred = (columns - means[blocks.block]) / _norms(columns)
        basis = _orthonormal(centred[:, np.abs(centred).max(axis=0) > 1e-13])
        return cls(blocks.block, np.ascontiguousarray(basis * np.sqrt(len(groups))))

    @cached_property
    def n_blocks(self) -> int:
        return int(self.block.max()) + 1

    @property
    def rank(self) -> int:
        return self.n_blocks + self.covariates.shape[1]

    @property
    def df_residual(self) -> int:
        return len(self.block) - self.rank

    def block_sums(self, values: Floats) -> Floats:
        """Sum the rows of `values` within blocks."""
        sums = np.zeros((self.n_blocks, values.shape[1]))
        if len(values) > values.shape[1]:
            np.add.at(sums, self.block, values)
            return sums
        for b, row in zip(self.block, values, strict=True):  # several times faster on long rows
            sums[b] += row
        return sums

    def matrix(self) -> Floats:
        """A design matrix of full rank, whose coefficients are in the layout's order."""
        return np.hstack([self.block[:, None] == np.arange(self.n_blocks), self.covariates])

    def leverage(self) -> Floats:
        """Each sample's leverage in an unweighted fit."""
        return 1 / np.bincount(self.block)[self.block] + (self.covariates**2).sum(axis=1) / len(self.block)

    def subset(self, samples: ArrayLike) -> "Layout":
        """The same model for some of the samples."""
        chosen = np.asarray(samples)
        return self.spanning(self.block[chosen], self.covariates[chosen])


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """That some linear combinations of the samples' expected values are zero.

    `weights` is samples x combinations and lies in the span of the design, so it means the same under every
    way of coding the model.
    """

    layout: Layout
    weights: Floats
    joint: bool = False  # tested by F, without a direction

    @classmethod
    def of(cls, layout: Layout, design: ArrayLike, contrast: ArrayLike) -> "Hypothesis":
        """From a contrast of the design's columns: a vector, or one row per combination for a joint test."""
        matrix, rows = np.asarray(design, np.float64), np.atleast_2d(np.asarray(contrast, np.float64))
        if rows.shape[1] != matrix.shape[1]:
            raise InputError(f"The contrast has {rows.shape[1]} entries for {matrix.shape[1]} design columns.")
        if not rows.any():
            raise Untestable("The contrast is all zero: both sides are the same under this design.")
        # With M the layout's own full-rank matrix, the design is M T, and the weights are M a with T'M'M a = c.
        basis = layout.matrix()
        basis /= _norms(basis)
        scale = _norms(matrix)
        system, target = (matrix / scale).T @ basis, (rows / scale).T
        solution = np.linalg.lstsq(system, target, rcond=None)[0]
        if (np.abs(system @ solution - target) > 1e-6 * np.abs(target).max(axis=0)).any():
            raise Untestable("The contrast cannot be estimated from these samples.")
        weights = basis @ solution
        if (np.abs(weights.sum(axis=0)) > 1e-6 * np.abs(weights).sum(axis=0)).any():
            raise Untestable("The contrast tests a mean against zero, not a difference. Give it a reference.")
        joint = np.ndim(contrast) == 2
        return cls(layout, _orthonormal(weights / _norms(weights)) if joint else weights, joint)

    @property
    def df(self) -> int:
        return self.weights.shape[1]

    @cached_property
    def vectors(self) -> Floats:
        """The combinations as contrasts of the layout's coefficients, in columns."""
        return np.vstack([self.layout.block_sums(self.weights), self.layout.covariates.T @ self.weights])

    @cached_property
    def vector(self) -> Floats:
        return self.vectors[:, 0].copy()

    @cached_property
    def direction(self) -> Floats:
        """The change in expected values that raises the first combination by 1, outside the null model."""
        return self.weights[:, 0] / (self.weights[:, 0] ** 2).sum()

    @cached_property
    def null(self) -> Layout:
        """The model in which the hypothesis holds. Blocks that it does not compare stay blocks."""
        layout, tested = self.layout, _orthonormal(self.weights / _norms(self.weights))
        compared = np.abs(layout.block_sums(tested)).max(axis=1) > _NEGLIGIBLE
        columns = np.hstack([layout.block[:, None] == np.flatnonzero(compared), layout.covariates])
        columns /= _norms(columns)
        remainder = _orthonormal(columns - tested @ (tested.T @ columns))
        return Layout.spanning(np.where(compared[layout.block], -1, layout.block), remainder)


def spans(matrix: Floats, columns: Floats) -> bool:
    """Whether all of `columns` are combinations of the columns of `matrix`."""
    basis, unit = _orthonormal(matrix / _norms(matrix)), columns / _norms(columns)
    return bool(np.abs(unit - basis @ (basis.T @ unit)).max() < _NEGLIGIBLE)


def _disjoint_indicators(matrix: Floats) -> Ints:
    """Blocks from 0/1 columns that share no sample, smallest first; the other samples form one more."""
    block = np.full(len(matrix), -1)
    indicators = matrix[:, ((matrix == 0) | (matrix == 1)).all(axis=0)].T == 1
    for index in np.argsort(indicators.sum(axis=1), kind="stable"):
        if (block[indicators[index]] < 0).all():
            block[indicators[index]] = index
    return block


def _norms(columns: Floats) -> Floats:
    norms = np.linalg.norm(columns, axis=0)
    return np.where(norms > 0, norms, 1.0)


def _orthonormal(columns: Floats) -> Floats:
    """A basis for columns that were of unit length before anything was projected out of them."""
    basis, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return basis[:, lengths > 1e-9]
