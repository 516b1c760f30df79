"""Milliseconds a gene of the whole call on one thread, for the mixed models and the tests on single cells.

python benchmarks/cell_methods.py        (R needs lmerTest, glmmTMB, FLASHMM, kSamples and MAST; Python, edgepython)
"""

import contextlib
import io
from unittest import mock

import anndata
import edgepython
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
from timing import best_of, run_r, show

import diffstate as ds
from diffstate.data.values import TRANSFORMS, pearson_residuals

QUESTION = {"sample": "sample", "condition": "condition", "reference": "A", "n_jobs": 1}
R_CELLS = """
library(lmerTest); library(glmmTMB); y <- as.matrix(counts); obs$ls <- log(obs$depth / mean(obs$depth))
logs <- log2(y / exp(obs$ls) + 1)
each <- function(n, fit) { fit(1); cat(system.time(for (g in 1:n) fit(g))[['elapsed']] / n, '') }
each(30, function(g) summary(lmer(logs[, g] ~ condition + (1 | sample), obs)))
each(8, function(g) summary(glmmTMB(y[, g] ~ condition + offset(ls) + (1 | sample), obs, family = nbinom1)))
each(15, function(g) summary(lme4::glmer(y[, g] ~ condition + offset(ls) + (1 | sample), obs, family = poisson)))
X <- model.matrix(~ condition, obs); Z <- model.matrix(~ 0 + sample, obs); Y <- t(logs)
cat(system.time(FLASHMM::lmmfit(Y, X, Z, d = ncol(Z)))[['elapsed']] / ncol(y))
"""
R_BASELINES = """
logs <- log2(as.matrix(counts) / (obs$depth / mean(obs$depth)) + 1); n <- ncol(logs)
each <- function(n, fit) cat(system.time(for (g in 1:n) fit(g))[['elapsed']] / n, '')
each(100, function(g) kSamples::ad.test(split(logs[, g], obs$sample), method = 'asymptotic'))
each(100, function(g) kSamples::ad.test(split(logs[, g], obs$condition), method = 'asymptotic'))
sca <- MAST::FromMatrix(t(logs), data.frame(condition = obs$condition), check_sanity = FALSE)
cat(system.time(MAST::lrTest(MAST::zlm(~ condition, sca), 'condition'))[['elapsed']] / n, '')
each(n, function(g) { y <- split(logs[, g], obs$condition); ks.test(y$A[y$A > 0], y$B[y$B > 0], exact = FALSE) })
"""
R_PSEUDOBULKS = """
library(lmerTest); y <- log2(as.matrix(counts) + 0.5)
for (form in c(y[, g] ~ time * group + (1 | donor), y[, g] ~ time * group + (1 | donor) + (1 | pool))) {
  cat(system.time(for (g in 1:60) summary(lmer(form, obs, weights = w)))[['elapsed']] / 60, '')
}
"""


def per_gene(data, **options):
    """Without the fit of a transformation's model, which is made beforehand."""
    fitted = []

    def fit_once(*given):
        fitted.append(fitted[0] if fitted else pearson_residuals(*given))
        return fitted[0]

    with mock.patch.dict(TRANSFORMS, vst=fit_once):
        n_genes = len(ds.compare(data, **options).table)
        return best_of(3, lambda: ds.compare(data, **options))[0] / n_genes


def on_cells(n_samples, n_cells):
    data = ds.simulate("de", rng=n_cells, n_cell_types=1, n_samples=n_samples // 2, n_cells=n_cells // n_samples)
    obs = data.obs.assign(depth=np.ravel(data.X.sum(axis=1)))
    counts = data.X[:, np.ravel((data.X > 0).sum(axis=0)) >= 20][:, :300].toarray()
    lmer, tmb, glmer, flash = run_r(R_CELLS, counts=counts, obs=obs)
    design = pd.DataFrame({"intercept": 1.0, "B": (obs["condition"] == "B") * 1.0}).to_numpy()

    def nebula():
        with contextlib.redirect_stdout(io.StringIO()):
            edgepython.glm_sc_fit(
                counts.T,
                design=design,
                sample=obs["sample"].to_numpy(),
                offset=obs["depth"].to_numpy(),
                norm_method="none",
            )

    linear = {"lmerTest": lmer, "FLASHMM": flash}
    baselines = zip(
        ("ad-sample", "ad-group", "mast", "scdd"),
        ("kSamples", "kSamples", "MAST", "ks.test"),
        run_r(R_BASELINES, counts=counts, obs=obs) if n_cells < 5000 else [],
        strict=False,
    )
    for method, peers in {
        **{method: {peer: seconds} for method, peer, seconds in baselines},
        **dict.fromkeys(("mm-dream", "mm-dream2", "mm-vst"), linear),
        "mm-nbinom": {"glmmTMB": tmb, "NEBULA": best_of(1, nebula)[0] / counts.shape[1]},
        "mm-poisson": {"glmer": glmer},
    }.items():
        ours = per_gene(data, **QUESTION, method=method)
        yield from (
            (f"{n_cells:,} cells", method, ours * 1e3, peer, own * 1e3, own / ours) for peer, own in peers.items()
        )


def on_pseudobulks(n_genes=12_000):
    rng, donor = np.random.default_rng(0), np.arange(100) // 2
    pool = rng.permutation(100) // 10
    effects = rng.normal(0, 0.3, (50, n_genes))[donor] + rng.normal(0, 0.1, (10, n_genes))[pool]
    counts = rng.poisson(np.exp(rng.normal(4, 1.5, n_genes) + effects + rng.normal(0, 0.2, effects.shape)))
    labels = {"sample": np.arange(100), "donor": donor, "pool": pool, "time": np.arange(100) % 2, "group": donor % 2}
    obs = pd.DataFrame({name: [f"x{code}" for code in codes] for name, codes in labels.items()}).rename(index=str)
    peers = run_r(R_PSEUDOBULKS, counts=counts[:, :60], obs=obs.assign(w=rng.uniform(0.5, 2, 100)))
    question = QUESTION | {"condition": "time", "reference": "x0", "aggregated": True}
    for terms, peer in zip(("(1 | donor)", "(1 | donor) + (1 | pool)"), peers, strict=True):
        ours = per_gene(anndata.AnnData(counts, obs), **question, design=f"~ time * group + {terms}")
        yield "100 samples", f"dream, {terms}", ours * 1e3, "lmerTest", peer * 1e3, peer / ours


if __name__ == "__main__":
    with threadpool_limits(1):
        rows = [*on_cells(6, 1200), *on_cells(40, 20_000), *on_pseudobulks()]
    show(rows, ["size", "method", "ms", "peer", "peer ms", "ratio"])
