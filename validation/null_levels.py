"""The share of null p-values below 0.05 and 0.001, for the methods beyond the default, as in docs/methods.md.

python validation/null_levels.py SHARED [--only REGEX]
"""

import argparse
import re
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import anndata
import numpy as np
import pandas as pd

import diffstate as ds

QUESTION = {"sample": "sample", "cell_type": "cell_type", "condition": "condition", "reference": "A"}
ON_CELLS = (
    "mm-dream",
    "mm-dream2",
    "mm-dream:logcounts",
    "mm-vst",
    "mm-nbinom",
    "mm-poisson",
    "detection",
    "distribution",
)


def simulated(rng, shared, depth=1.0, real=False, **options):
    """With `depth` times as many counts in A's cells as in B's."""
    reference = shared / "data/cells/kang_ctrl_5donors.h5ad" if real else None
    data = ds.simulate("null", reference, rng=rng, n_cell_types=1, n_genes=2000, n_jobs=1, **options)
    shallow = (data.obs["condition"] == "B").to_numpy().repeat(np.diff(data.X.indptr))
    data.X.data[shallow] = rng.binomial(data.X.data[shallow].astype(int), 1 / depth)
    return data


def relabelled(rng, shared, name, **columns):
    return ds.simulate("relabelled", shared / f"data/cells/{name}.h5ad", rng=rng, n_jobs=1, **columns)


def repeated(rng, shared, donors, donor_sd, missing=0.0, pools=0, slope_sd=0.0, genes=2000):
    """Donors in two groups, each at two or three times. Nothing changes with either."""
    times = 3 if slope_sd else 2
    donor, time = np.divmod(np.flatnonzero(rng.random(times * donors) >= missing), times)
    pool, cells = rng.permutation(len(donor)) % max(pools, 1), np.exp(rng.uniform(3, 6.5, len(donor))).round()
    factor = np.sqrt(10 / rng.chisquare(12, (2, genes)))
    logs = rng.normal(0, donor_sd, (donors, genes))[donor] * factor[0] + rng.normal(0, 0.2, (pools + 1, genes))[pool]
    logs += rng.normal(0, slope_sd, (donors, genes))[donor] * (time[:, None] - 1) + rng.normal(-1, 1.5, genes)
    dispersion = np.outer(np.where(donor % 2, 0.06, 0.02) + 1 / cells, factor[1] ** 2)
    counts = rng.poisson(rng.gamma(1 / dispersion, np.exp(logs) * cells[:, None] * dispersion))
    labels = {"sample": np.arange(len(donor)), "donor": donor, "pool": pool, "group": donor % 2}
    obs = pd.DataFrame(labels).astype(str).assign(time=time, n_cells=cells).rename(index=str)
    return anndata.AnnData(counts, obs)


def proportions(rng, shared, sizes, cells=(2000, 2000)):
    shares = np.exp(-np.arange(10) / 1.5) * rng.lognormal(0, rng.uniform(0.15, 0.6, 10), (sum(sizes), 10))
    counts = rng.multinomial(np.repeat(cells, sizes), shares / shares.sum(axis=1, keepdims=True))
    sample, cell_type = (index.ravel().repeat(counts.ravel()) for index in np.indices(counts.shape))
    obs = {"sample": sample, "cell_type": cell_type, "condition": np.where(sample < sizes[0], "A", "B")}
    return anndata.AnnData(obs=pd.DataFrame(obs).rename(index=str))


def on_cells(method, data):
    if method == "abundance":
        return ds.abundance(data, **QUESTION)["p_value"]
    name, _, values = method.partition(":")
    return ds.compare(data, **QUESTION, method=name, values=values or None, n_jobs=1).table["p_value"]


def on_donors(random, question, data):
    design = f"~ numeric(time) * group + {random}"
    asked = {
        "dream, time": {"condition": "time"},
        "dream, group": {"condition": "group", "reference": "0"},
        "dream, interaction": {"condition": "group", "contrasts": [ds.Joint("time:group")]},
    }[question]
    return ds.compare(data, sample="sample", aggregated=True, design=design, n_jobs=1, **asked).table["p_value"]


DREAM, BEYOND = ("dream, time", "dream, group", "dream, interaction"), ("detection", "distribution", "abundance")
BY_DONOR = partial(on_donors, "(1 | donor)")
# name: data, replicates, test, methods
SCENARIOS = {
    "3 v 3": (simulated, 6, on_cells, ON_CELLS),
    "3 v 3, from Kang": (partial(simulated, real=True), 6, on_cells, ON_CELLS),
    "3 v 3, 1.5x depth": (partial(simulated, depth=1.5), 6, on_cells, ON_CELLS),
    "8 v 8, 1.5x depth": (partial(simulated, depth=1.5, n_samples=8), 4, on_cells, ON_CELLS),
    "8 v 8, 2x depth, from Kang": (partial(simulated, depth=2, real=True, n_samples=8), 4, on_cells, ON_CELLS),
    "10 v 3, 2x depth": (partial(simulated, depth=2, n_samples=(10, 3)), 4, on_cells, ON_CELLS),
    "3 v 10, 2x depth": (partial(simulated, depth=2, n_samples=(3, 10)), 4, on_cells, ON_CELLS),
    "8 v 4, 300 v 30 cells": (
        partial(simulated, n_samples=(8, 4), n_cells=[300] * 8 + [30] * 4),
        4,
        on_cells,
        ON_CELLS,
    ),
    "Kang relabelled": (partial(relabelled, name="kang_ctrl_5donors"), 30, on_cells, BEYOND),
    "Velmeshev relabelled": (
        partial(relabelled, name="velmeshev_autism_pfc", sample="sample", cell_type="cluster"),
        30,
        on_cells,
        BEYOND,
    ),
    "6 donors": (partial(repeated, donors=6, donor_sd=0.3), 8, BY_DONOR, DREAM),
    "6 donors that do not differ": (partial(repeated, donors=6, donor_sd=0.0), 8, BY_DONOR, DREAM),
    "20 donors, partly paired": (partial(repeated, donors=20, donor_sd=0.3, missing=0.25), 8, BY_DONOR, DREAM),
    "16 donors in 6 pools": (
        partial(repeated, donors=16, donor_sd=0.3, pools=6),
        8,
        partial(on_donors, "(1 | donor) + (1 | pool)"),
        DREAM,
    ),
    "12 donors with slopes": (
        partial(repeated, donors=12, donor_sd=0.3, slope_sd=0.15),
        8,
        partial(on_donors, "(numeric(time) | donor)"),
        DREAM,
    ),
    "proportions, 3 v 3": (partial(proportions, sizes=(3, 3)), 400, on_cells, ("abundance",)),
    "proportions, 8 v 8, 300 v 3,000 cells": (
        partial(proportions, sizes=(8, 8), cells=(300, 3000)),
        400,
        on_cells,
        ("abundance",),
    ),
}


def run(shared, name):
    draw, replicates, test, methods = SCENARIOS[name]
    found = {method: [] for method in methods}
    for replicate in range(replicates):
        data = draw(np.random.default_rng([zlib.crc32(name.encode()), replicate]), shared)
        for method in methods:
            found[method].append(test(method, data))
    pooled = {method: pd.concat(parts) for method, parts in found.items()}
    return {
        m: f"{100 * (p < 0.05).mean():.1f} / {100 * (p < 0.001).mean():.2f}" + "*" * p.hasnans
        for m, p in pooled.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--only", default="")
    arguments = parser.parse_args()
    names, shown = [name for name in SCENARIOS if re.search(arguments.only, name)], []
    print("Percent of p-values below 0.05 / below 0.001. A * marks fits that did not converge.")
    with ProcessPoolExecutor() as pool:
        for name, row in zip(names, pool.map(partial(run, arguments.shared), names), strict=True):
            if list(row) != shown:
                shown = list(row)
                print(f"\n| scenario | {' | '.join(shown)} |\n" + "|---" * (len(shown) + 1) + "|")
            print(f"| {name} | {' | '.join(row.values())} |", flush=True)
