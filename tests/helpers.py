"""Small studies, and the recorded outputs of R (see validation/record_reference.py)."""

import gzip
import json
from functools import cache
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import sparse


@cache
def recorded(case):
    def arrays(value):
        return {k: arrays(v) for k, v in value.items()} if isinstance(value, dict) else np.array(value, float)

    return arrays(json.loads(gzip.decompress((Path(__file__).parent / "recorded" / f"{case}.json.gz").read_bytes())))


def log_p_error(ours, theirs):
    """The difference in log10 p, relative where that is beyond -1."""
    ours, theirs = (np.log10(np.maximum(np.asarray(p), 1e-300)) for p in (ours, theirs))
    return np.abs(ours - theirs) / np.maximum(1, -theirs)


def make_cells(donors=4, levels=("ctrl", "stim"), types=("B", "T"), cells=20, genes=60, seed=0):
    """Every donor in every level. Genes g0 to g4 are four times as high in the last level."""
    rng = np.random.default_rng(seed)
    index = pd.MultiIndex.from_product(
        [range(donors), levels, types, range(cells)], names=["donor", "stim", "type", "i"]
    )
    obs = index.to_frame(index=False).drop(columns="i")
    codes = obs.groupby(["donor", "stim"], sort=False).ngroup().to_numpy()
    obs["sample"] = [f"s{code}" for code in codes]
    obs["age"] = rng.uniform(20, 70, codes.max() + 1)[codes]
    mean = (1 + rng.gamma(2, 1, genes)) * rng.lognormal(0, 0.15, (codes.max() + 1, genes))[codes]
    mean[obs["stim"] == levels[-1], :5] *= 4
    counts = rng.poisson(mean * rng.lognormal(0, 0.3, (len(obs), 1))).astype(np.float32)
    obs.index = [f"c{i}" for i in range(len(obs))]
    return anndata.AnnData(sparse.csr_matrix(counts), obs, pd.DataFrame(index=[f"g{i}" for i in range(genes)]))


def make_samples(obs, effect=0.0, genes=200, seed=0):
    """Bulk-like rows. `effect` is each row's log2 change in the first ten genes."""
    rng = np.random.default_rng(seed)
    obs = pd.DataFrame(obs)
    obs.index = obs["sample"] = [f"s{i}" for i in range(len(obs))]
    mean = np.tile(rng.uniform(300, 3000, genes), (len(obs), 1))
    mean[:, :10] *= 2 ** np.reshape(np.asarray(effect, float), (-1, 1))
    counts = rng.poisson(rng.gamma(400, mean / 400)).astype(float)
    return anndata.AnnData(counts, obs.rename_axis(None), pd.DataFrame(index=[f"g{i}" for i in range(genes)]))


STIM = {"sample": "sample", "cell_type": "type", "condition": "stim", "reference": "ctrl"}
BULK = {"sample": "sample", "aggregated": True}


def make_shared_response(seed, sizes=(4, 4), types=3, genes=600, paired=False, noise=(1, 1), missing=0.0, own=0.0):
    """Pseudobulks in which a third of the genes change by the same factor in every cell type.

    Genes differ in how much of their variance the cell types of a sample share. The first 30 change by a further `own`
    (log2) in the first type.
    """
    rng = np.random.default_rng(seed)
    stim = np.repeat([0, 1], sizes)
    donor = np.concatenate([np.arange(n) for n in sizes]) if paired else np.arange(len(stim))
    sample, kind = np.divmod(np.flatnonzero(rng.random(len(stim) * types) >= missing), types)
    logs = rng.normal(4, 1.2, genes) + rng.normal(0, 1, (types, genes))[kind] + rng.normal(0, 0.4, (len(kind), 1))
    logs += np.outer(stim[sample], rng.normal(0, 1.2, genes) * (rng.random(genes) < 1 / 3))
    logs[:, :30] += np.log(2) * own * (stim[sample] * (kind == 0))[:, None]
    scale = np.array(noise)[stim[sample], None]
    for level in (sample, donor[sample]):
        logs += scale * (rng.normal(size=(len(stim), genes)) * rng.exponential(0.15, genes))[level]
    shape = 1 / (scale * rng.uniform(0.08, 0.3, types)[kind, None] * rng.lognormal(0, 0.3, genes)) ** 2
    obs = {"sample": sample, "donor": donor[sample], "type": kind, "stim": np.array(["ctrl", "stim"])[stim[sample]]}
    obs = pd.DataFrame(obs).astype(str).rename(index=str)
    counts = rng.poisson(rng.gamma(shape, np.exp(logs) / shape)).astype(float)
    return anndata.AnnData(counts, obs, pd.DataFrame(index=[f"g{i}" for i in range(genes)]))


def make_correlated_sets(seed, n_samples=12, n_sets=100, size=20, strength=0.25, changed=0.0):
    """Samples whose genes vary together within sets, and those sets. `changed` of all genes change, in no set more."""
    rng, genes = np.random.default_rng(seed), n_sets * size
    logs = rng.normal(5, 1, genes) + rng.normal(0, 0.25, (n_samples, genes))
    logs += (rng.normal(size=(n_samples, n_sets)) * rng.uniform(0, strength, n_sets)).repeat(size, axis=1)
    logs[1::2] += rng.normal(0, 0.6, genes) * (rng.random(genes) < changed)
    obs = pd.DataFrame({"sample": range(n_samples), "stim": ["ctrl", "stim"] * (n_samples // 2)}).rename(index=str)
    data = anndata.AnnData(
        rng.poisson(np.exp(logs)).astype(float), obs, pd.DataFrame(index=[f"g{i}" for i in range(genes)])
    )
    return data, {f"set{i}": list(data.var_names[i * size : (i + 1) * size]) for i in range(n_sets)}


HOSTILE = ("</script><img src=x onerror=console.error(1)>", "$x^$", "=1+1")


def make_hostile_cells():
    """Labels that break pages, plots and spreadsheets, in the columns of `STIM`."""
    cells = make_cells(levels=("ctrl", r"_$\frac$<b>"), types=HOSTILE)
    cells.var_names = ["SEPT2", "=2+2", "$g^$<i>", *cells.var_names[3:]]
    cells.obs["sample"] = "$_$" + cells.obs["sample"]
    return cells
