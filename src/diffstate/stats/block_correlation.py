"""One correlation between the samples of a block, for all genes (Smyth, Michaud and Scott 2005).

As in limma it is that of the residuals after each is multiplied by the square root of its weight.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from diffstate.arrays import Floats, Ints
from diffstate.stats.blocks import by_gene_blocks
from diffstate.stats.inference import GeneTests, moderate
from diffstate.stats.layout import Hypothesis, Layout
from diffstate.stats.mixed_tests import Estimates
from diffstate.stats.search import spline_peak

_TRIM, _GRID = 0.15, 17


def _cross_products(values: Floats, weights: Floats, layout: Layout, blocks: Layout) -> Floats:
    """[X y]'[X y] of the weighted samples, then the part of it that lies between the blocks of each size."""
    roots, sizes = np.sqrt(weights), np.bincount(blocks.block)
    columns = np.concatenate([layout.matrix()[..., None] * roots[:, None], (roots * values)[:, None]], axis=1)
    sums = blocks.block_sums(columns.reshape(len(columns), -1)).reshape(-1, *columns.shape[1:])
    parts = [columns, *(sums[sizes == size] for size in np.unique(sizes))]
    return np.array([np.einsum("iag,ibg->abg", part, part) for part in parts])


def _whitened(products: Floats, blocks: Layout, correlation: float) -> tuple[Floats, float]:
    """[X y]'R⁻¹[X y] as (gene, column, column), and log |R|."""
    sizes, n_blocks = np.unique(np.bincount(blocks.block), return_counts=True)
    largest_eigenvalue = 1 + (sizes - 1) * correlation
    matrix = np.einsum("k,kabg->gab", np.append(1, -correlation / largest_eigenvalue) / (1 - correlation), products)
    return matrix, float(n_blocks @ ((sizes - 1) * np.log1p(-correlation) + np.log(largest_eigenvalue)))


def consensus_correlation(values: Floats, weights: Floats, layout: Layout, block: Ints) -> float:
    """The trimmed mean, on Fisher's scale, of each gene's REML correlation, as limma's `duplicateCorrelation`."""
    blocks = Layout.one_way(block)
    largest = np.bincount(blocks.block).max()
    # The log of the ratio of the variances between and within the largest block, in which the likelihood is smooth.
    limits = np.array([1 / (1 - largest) + 0.01, 0.99])
    low, high = np.log((1 + (largest - 1) * limits) / (1 - limits))
    grid = np.linspace(low, high, _GRID)

    def correlation(log_ratio: Floats) -> Floats:
        return np.expm1(log_ratio) / (np.exp(log_ratio) + largest - 1)

    def profile(y: Floats, w: Floats) -> tuple[Floats]:
        products, curve = _cross_products(y - y.mean(axis=0), w, layout, blocks), []
        for candidate in correlation(grid):
            matrix, log_det = _whitened(products, blocks, candidate)
            fixed = np.linalg.slogdet(matrix[:, :-1, :-1])[1]
            log_squares = np.maximum(np.linalg.slogdet(matrix)[1] - fixed, -50)
            curve.append(-(log_det + fixed + layout.df_residual * log_squares))
        return (np.array(curve),)

    ordered = np.sort(np.arctanh(correlation(spline_peak(grid, *by_gene_blocks(profile, values, weights)))))
    cut = int(_TRIM * len(ordered))
    return float(np.tanh(ordered[cut : len(ordered) - cut].mean()))


def correlated_tests(
    values: Floats,
    weights: Floats,
    block: Ints,
    correlation: float,
    hypotheses: Sequence[Hypothesis],
    *,
    trend: bool = False,
    robust: bool = False,
    lfc_threshold: float = 0.0,
) -> list[GeneTests]:
    """`moderated_tests` by generalised least squares, with this correlation within blocks."""
    layout, blocks = hypotheses[0].layout, Layout.one_way(block)
    products = partial(_cross_products, layout=layout, blocks=blocks)

    def fit(y: Floats, w: Floats) -> tuple[Floats, ...]:
        matrix = _whitened(products(y - y.mean(axis=0), w), blocks, correlation)[0]
        inverse = np.linalg.inv(matrix[:, :-1, :-1])
        coefficients = np.einsum("gab,gb->ag", inverse, matrix[:, -1, :-1])
        squares = np.maximum(matrix[:, -1, -1] - np.einsum("ag,ga->g", coefficients, matrix[:, -1, :-1]), 0)
        return coefficients, squares, *(np.einsum("ar,gab,bs->rsg", h.vectors, inverse, h.vectors) for h in hypotheses)

    coefficients, squares, *unscaled = by_gene_blocks(fit, values, weights)
    posterior, df = moderate(squares, layout.df_residual, values.mean(axis=0) if trend else None, robust)
    converged = np.ones(len(df), bool)
    return [
        Estimates(coefficients.T @ h.vectors, np.moveaxis(own * posterior, -1, 0), df, converged).tests(
            h, lfc_threshold
        )
        for h, own in zip(hypotheses, unscaled, strict=True)
    ]
