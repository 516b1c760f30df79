"""Wald tests of mixed models, with Satterthwaite's or Kenward and Roger's degrees of freedom."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from diffstate.arrays import Floats, Mask, Numbers
from diffstate.stats.inference import GeneTests, joint_test, wald_test
from diffstate.stats.layout import Hypothesis
from diffstate.stats.minimise import STEP, around, differences, stencil
from diffstate.stats.mixed import MixedFit

_LINEAR_STEP = 2e-4


@dataclass(frozen=True)
class Estimates:
    """A hypothesis's combinations (gene, r), their `covariance` (gene, r, r), and the df of that."""

    value: Floats
    covariance: Floats
    df: Floats
    converged: Mask

    @classmethod
    def join(cls, parts: Sequence["Estimates"]) -> "Estimates":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    @property
    def variance(self) -> Floats:
        """Summed over the combinations."""
        return np.einsum("gii->g", self.covariance)

    def rescaled(self, factor: Numbers, df: Numbers) -> "Estimates":
        """With variances `factor` times as large, and other df."""
        return replace(self, covariance=self.covariance * np.reshape(factor, (-1, 1, 1)), df=0 * self.converged + df)

    def tests(self, hypothesis: Hypothesis, lfc_threshold: float = 0.0) -> GeneTests:
        variances = np.diagonal(self.covariance, axis1=1, axis2=2)
        usable = self.converged & (self.df > 0) & (variances > 0).all(axis=1) & np.isfinite(variances).all(axis=1)
        covariance = np.where(usable[:, None, None], self.covariance, np.eye(hypothesis.df))
        df = np.where(usable, np.maximum(self.df, 1), 1)
        if hypothesis.joint:
            squares = np.einsum("gr,gr->g", self.value, np.linalg.solve(covariance, self.value[..., None])[..., 0])
            tests = joint_test(squares / hypothesis.df, hypothesis, df)
        else:
            tests = wald_test(self.value[:, 0], np.sqrt(covariance[:, 0, 0]), df, lfc_threshold)
        se, stat, p_value = (np.where(usable, column, np.nan) for column in (tests.se, tests.stat, tests.p_value))
        return GeneTests(tests.log2fc, se, stat, tests.df, p_value, usable)


def satterthwaite(fit: MixedFit, hypotheses: Sequence[Hypothesis]) -> list[Estimates]:
    """The df from the curvature of the restricted likelihood; for a joint test, pooled as by Fai and Cornelius."""
    size, n_genes = fit.point.shape
    axes = fit.point[:, None] + STEP * np.hstack([np.eye(size), -np.eye(size)])[:, :, None]
    nearby, found = fit.model.at_point(axes.reshape(size, -1), np.tile(fit.model.genes, 2 * size)), []
    for hypothesis in hypotheses:
        value, unscaled = fit.at_best.solve(hypothesis.vectors)
        moved = (nearby.solve(hypothesis.vectors)[1] * nearby.squares[:, None, None]).reshape(-1, *unscaled.shape)
        directions = np.linalg.eigh(np.nan_to_num(unscaled))[1] if hypothesis.joint else np.ones((n_genes, 1, 1))
        forwards, backwards = np.split(np.log(np.einsum("gar,pgab,gbr->pgr", directions, moved, directions)), 2)
        slopes = (forwards - backwards) / (2 * STEP)
        df = 2 / (2 / fit.df + np.einsum("pgr,gpq,qgr->gr", slopes, fit.covariance, slopes))
        if hypothesis.df > 1:
            df = 2 + 1 / np.mean(1 / np.maximum(df - 2, 1e-9), axis=1, keepdims=True)
        found.append(Estimates(value, unscaled * fit.variance[:, None, None], df[:, 0], fit.converged))
    return found


def kenward_roger(fit: MixedFit, hypotheses: Sequence[Hypothesis]) -> list[Estimates]:
    """Kenward and Roger (1997). Their traces are derivatives in the variance components, and are taken as such."""
    model, covariances = fit.model, fit.model.design.covariances
    size = len(covariances) + 1
    components = covariances.entries([factor @ factor.mT for factor in covariances.factors(fit.theta)])
    spreads = covariances.factors(np.sqrt(np.abs(components) + model.units**2) * covariances.diagonal[:, None])
    scales = covariances.entries([spread @ np.ones_like(spread) @ spread for spread in spreads])
    offsets, genes = around(np.zeros((size, len(model.genes))), model.genes, _LINEAR_STEP)
    # Three steps inside the boundary, so that every point of the stencil is a covariance.
    inside = offsets[1:] + 3 * _LINEAR_STEP * covariances.diagonal[:, None]
    residual = 1 + offsets[0]
    lower = covariances.factors((components[:, genes] + inside * scales[:, genes]) / residual)
    nearby = model.at(covariances.entries([np.linalg.cholesky(triangle) for triangle in lower]), genes)
    shape = stencil(size).shape[1], len(model.genes)
    log_det = nearby.log_det_random + nearby.log_det_fixed + fit.df * np.log(residual)
    information = np.nan_to_num(-differences(log_det.reshape(shape), size, _LINEAR_STEP)[1] / 2)
    spread, found = np.linalg.pinv(np.moveaxis(information, -1, 0), 1e-10, hermitian=True), []
    for hypothesis in hypotheses:
        value, unscaled = fit.at_best.solve(hypothesis.vectors)
        moved = nearby.solve(hypothesis.vectors)[1] * residual[:, None, None]
        slopes, bends = differences(moved.reshape(*shape, *unscaled.shape[1:]), size, _LINEAR_STEP)
        relative = np.linalg.solve(unscaled, slopes)
        traces = np.einsum("igaa,gij,jgbb->g", relative, spread, relative)
        df, factor = _match_f(traces, np.einsum("igab,gij,jgba->g", relative, spread, relative), hypothesis.df)
        adjusted = unscaled - np.einsum("gij,ijgab->gab", spread, bends)
        found.append(Estimates(value, adjusted * (fit.variance / factor)[:, None, None], df, fit.converged))
    return found


def _match_f(first: Floats, second: Floats, q: int) -> tuple[Floats, Numbers]:
    """The df of the F distribution, and the factor on the statistic, that match its mean and variance."""
    if q == 1:
        return 2 / second, 1.0
    b, g = (first + 6 * second) / (2 * q), ((q + 1) * first - (q + 4) * second) / ((q + 2) * second)
    c1, c2, c3 = (numerator / (3 * q + 2 * (1 - g)) for numerator in (g, q - g, q + 2 - g))
    inverse_mean = 1 - second / q
    df = 4 + (q + 2) / ((1 + c1 * b) * (inverse_mean / (1 - c2 * b)) ** 2 / (1 - c3 * b) - 1)
    return df, np.where(np.abs(df - 2) < 0.01, 1, df * inverse_mean / (df - 2 + 1e-12))
