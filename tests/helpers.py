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
