"""Fold changes shrunk by a prior that is learnt from all genes (adaptive shrinkage, Stephens 2017)."""

import numpy as np

from diffstate.arrays import Floats, Numbers

_EM_ROUNDS = 60


def shrink_estimates(estimate: Floats, se: Floats, df: Numbers = np.inf) -> Floats:
    """Posterior means under a mixture of normals around zero, whose standard deviations double."""
    usable = np.isfinite(estimate) & np.isfinite(se) & (se > 0)
    if not usable.any():
        return estimate
    # Widen the errors so that a normal tail equals the t tail (Wallace's approximation).
    nu = np.minimum(np.broadcast_to(df, se.shape)[usable], 1e6)
    t2 = np.maximum((estimate[usable] / se[usable]) ** 2, 1e-6)
    z2 = nu * np.log1p(t2 / nu) * ((8 * nu + 1) / (8 * nu + 3)) ** 2
    noise = se[usable] ** 2 * t2 / z2
    smallest = np.median(noise) / 16
    n_doublings = np.clip(np.log2(max((z2 * noise).max() / smallest, 1)) / 2 + 2, 1, 16)
    prior = np.append(0, smallest * 4.0 ** np.arange(n_doublings))[:, None]

    # Genes with nearly the same z and error count as one in fitting the mixture.
    bins = (np.sqrt(np.minimum(z2, 2500)) * 4).astype(int) * 64 + np.clip(
        2 * np.log2(noise / smallest) + 16, 0, 63
    ).astype(int)
    mass = np.bincount(bins)
    filled = mass > 0
    binned = _likelihoods(prior, *(np.bincount(bins, values)[filled] / mass[filled] for values in (z2, noise)))[0]
    shares, frequency = np.full(len(prior), 1 / len(prior)), mass[filled] / len(z2)
    for _ in range(_EM_ROUNDS):
        shares *= binned @ (frequency / (shares @ binned))

    likelihood, kept = _likelihoods(prior, z2, noise)
    shares += 1e-300
    shrunk = estimate.copy()
    shrunk[usable] *= shares @ (likelihood * kept) / (shares @ likelihood)
    return shrunk


def _likelihoods(prior: Floats, z2: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Per component and gene: the likelihood relative to the best, and the share of the estimate that is kept."""
    lost = noise / (prior + noise)
    exponent = (lost[-1] - lost) * (z2 / 2)
    return np.sqrt(lost) * np.exp(np.maximum(exponent, -500, out=exponent), out=exponent), 1 - lost
