"""Mixed models of cells' counts, by the Laplace approximation. docs/mathematics.md derives them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from diffstate.arrays import Floats, Ints
from diffstate.stats.cell_likelihood import CellLikelihood, Curves
from diffstate.stats.layout import Hypothesis
from diffstate.stats.linear import predict
from diffstate.stats.minimise import around, differences, minimise
from diffstate.stats.mixed_tests import Estimates
from diffstate.stats.nb_glm import first_guess
from diffstate.stats.sample_covariance import SampleCovariance

_TOLERANCE, _MOST_STEPS, _LONGEST_MOVE = 1e-7, 40, 2.0


@dataclass
class _Mode:
    """Per column: fixed coefficients, the samples' random deviations, and the deviance (NaN if not reached)."""

    coefficients: Floats
    deviations: Floats
    deviance: Floats


class CountModel:
    """With `restricted`, the fixed effects are integrated out too, as REML does in a linear model."""

    def __init__(self, likelihood: CellLikelihood, structure: SampleCovariance, restricted: bool) -> None:
        self.likelihood, self.structure, self.restricted = likelihood, structure, restricted
        self.layout, self.n_theta = structure.layout, len(structure.covariances)
        self.genes, totals = np.arange(likelihood.totals.shape[1]), likelihood.totals
        self.units = structure.covariances.units(totals / likelihood.pearson)
        guess = first_guess(totals, self.layout, np.log(likelihood.exposure))
        self._latest = _Mode(guess, np.zeros_like(totals), np.zeros(len(self.genes)))

    def estimates(self, hypotheses: Sequence[Hypothesis]) -> list[Estimates]:
        """In log2, with covariances that allow for the other parameters' uncertainty, and infinite df."""
        best = minimise(lambda point, genes: self.mode(point, genes).deviance, self._start()[:, None])
        nearby = self.mode(*around(best.point, self.genes)).coefficients
        nearby = np.moveaxis(nearby.reshape(len(nearby), -1, len(self.genes)), 1, 0)
        slopes = differences(nearby, len(best.point))[0]
        log_rate = predict(self.layout, self._latest.coefficients) + self._latest.deviations
        curves, prior = self._at(best.point, self.genes)
        posterior, found = self.structure.posterior(prior, curves.derivatives(log_rate)[1]), []
        for hypothesis in hypotheses:
            vectors = hypothesis.vectors / np.log(2)
            solved = [posterior.solve(np.outer(own / np.log(2), self.genes >= 0)) for own in hypothesis.weights.T]
            moved = np.einsum("pr,ipg->gri", vectors, slopes)
            covariance = np.einsum("pr,spg->grs", vectors, solved) + moved @ best.covariance @ moved.mT
            found.append(Estimates(nearby[0].T @ vectors, covariance, np.full(len(self.genes), np.inf), best.converged))
        return found

    def _start(self) -> Floats:
        """Variances from the spread of the samples' totals about the first guess."""
        totals, covariances = self.likelihood.totals, self.structure.covariances
        expected = np.exp(predict(self.layout, self._latest.coefficients)) * self.likelihood.exposure
        excess = ((totals - expected) ** 2 / expected).sum(axis=0) / self.layout.df_residual / self.likelihood.pearson
        size = np.arcsinh(np.sqrt(np.maximum(excess - 1, 0.1) / len(covariances.effects)))
        return np.vstack([np.outer(covariances.diagonal, size), self.likelihood.start()])

    def _at(self, point: Floats, genes: Ints) -> tuple[Curves, Floats]:
        theta = self.structure.covariances.theta(point[: self.n_theta], self.units[:, genes])
        return self.likelihood.curves(point[self.n_theta :], genes), self.structure.prior(theta)

    def mode(self, point: Floats, genes: Ints) -> _Mode:
        """The fit of each of `genes` at its column of `point`. A gene's first column is its next starting point."""
        latest = self._latest
        start = latest.coefficients.take(genes, axis=1), latest.deviations.take(genes, axis=1)
        mode = self._climb(*self._at(point, genes), _Mode(*start, np.full(len(genes), np.nan)), _MOST_STEPS)
        first = np.unique(genes, return_index=True)[1]
        first = first[np.isfinite(mode.deviance[first])]
        latest.coefficients[:, genes[first]] = mode.coefficients[:, first]
        latest.deviations[:, genes[first]] = mode.deviations[:, first]
        return mode

    def _climb(self, curves: Curves, prior: Floats, mode: _Mode, steps_left: int) -> _Mode:
        """Newton's method on the fixed and random effects together."""
        while True:
            steps_left -= 1
            log_rate = np.clip(predict(self.layout, mode.coefficients) + mode.deviations, -100, 100)
            score, weights, skew = curves.derivatives(log_rate)
            posterior, pull = self.structure.posterior(prior, weights), score + weights * mode.deviations
            # Unrestricted, the fixed effects also answer for the determinant, which moves with the weights.
            target = pull if self.restricted else pull - posterior.variances * skew / 2
            step = posterior.solve(target - weights * posterior.times(target))
            fixed_move = predict(self.layout, step)
            pull -= weights * fixed_move
            deviations = posterior.times(pull)
            move = fixed_move + deviations - mode.deviations
            distance = np.abs(move).max(axis=0)
            share = _LONGEST_MOVE / np.maximum(distance, _LONGEST_MOVE)
            mode.coefficients += share * step
            mode.deviations += share * (deviations - mode.deviations)
            if not steps_left or (unfinished := ~(distance < _TOLERANCE)).mean() < 0.3:
                break
        penalty = (deviations * (pull - weights * deviations) - 2 * score * move).sum(axis=0)
        log_det = posterior.log_det_random() + (posterior.log_det_fixed() if self.restricted else 0)
        mode.deviance = np.where(distance < _TOLERANCE, penalty + log_det - 2 * curves.value(log_rate), np.nan)
        if steps_left and unfinished.any():
            rest = _Mode(*(array.compress(unfinished, axis=-1) for array in vars(mode).values()))
            rest = self._climb(curves.select(unfinished), self.structure.select(prior, unfinished), rest, steps_left)
            for whole, part in zip(vars(mode).values(), vars(rest).values(), strict=True):
                whole[..., unfinished] = part
        return mode
