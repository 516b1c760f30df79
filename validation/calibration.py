"""False discovery rate and power of hetql beside the published methods, as the table in docs/hetql.md.

    python validation/calibration.py SHARED [--only REGEX] [--seed N]

A simulated scenario gets replicates until hetql's FDR has a standard error of 0.005. The method was developed on
seed 1, so report any other.
"""

import argparse
import re
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from calibration_scenarios import all_scenarios

import diffstate as ds

METHODS = ("hetql", "edger-ql", "edger-lrt", "voom", "voom-qw", "voom-qwb", "voom-by-group")
KEYS = ["cell_type", "contrast", "gene"]
BATCH, MOST, REAL, NULL = 20, 600, 160, 60
scenarios = cache(all_scenarios)


def score(data):
    """Per method: means over the lists of genes within which p-values are adjusted."""
    truth = data.uns["truth"].astype(dict.fromkeys([*KEYS, "category"], str)).set_index(KEYS)["category"]
    question = {"design": data.uns["design"], "contrasts": list(truth.index.unique("contrast")), "n_jobs": 1}
    for method in METHODS:
        result = ds.compare(data, cell_type="cell_type", condition="condition", method=method, **question)
        table = result.table.set_index(KEYS)
        changed, hit = ~truth.reindex(table.index).isin(["EE", "EP"]), table["fdr"] <= 0.05
        counts = pd.DataFrame({"hits": hit, "true": hit & changed, "changed": changed}).groupby(KEYS[:2]).sum()
        yield {
            "method": method,
            "fdr": ((counts["hits"] - counts["true"]) / counts["hits"].clip(lower=1)).mean(),
            "power": (counts["true"] / counts["changed"].clip(lower=1)).mean(),
            "tail": (table["p_value"][~changed] < 0.001).mean(),
        }


def run(shared, seed, name):
    rows, real, null = [], name.startswith("real"), "null" in name
    for replicate in range(1, (REAL if real else NULL if null else MOST) + 1):
        data = scenarios(shared)[name](np.random.default_rng([seed, zlib.crc32(name.encode()), replicate]))
        rows += score(data)
        by_method = pd.DataFrame(rows).groupby("method", sort=False)
        if not (real or null or replicate % BATCH) and by_method["fdr"].sem()["hetql"] <= 0.005:
            break
    mean, se = by_method.mean(), by_method.sem()
    holds = mean["fdr"] <= (0.07 if real else 0.05 + 2 * se["fdr"])
    rivals = mean["power"][holds].drop("hetql", errors="ignore")
    own = mean.loc["hetql"]

    def pair(method):
        return f"{mean['fdr'][method]:.3f}" + ("" if null else f" / {mean['power'][method]:.2f}")

    best = f"{own['power'] / rivals.max():.2f} ({rivals.idxmax()})" if len(rivals) and not null else ""
    cells = [name, replicate, f"{pair('hetql')}", f"{se['fdr']['hetql']:.3f}", f"{1000 * own['tail']:.1f}", best]
    return [*cells, *map(pair, ("edger-ql", "voom", "voom-qw", "voom-by-group"))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--only", default="")
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    names = [name for name in scenarios(arguments.shared) if re.search(arguments.only, name)]
    print("| scenario | replicates | hetql | SE of FDR | p < 0.001, per 1,000 | power over best valid rival |", end="")
    print(" edger-ql | voom | voom-qw | voom-by-group |\n" + "|---" * 10 + "|")
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for cells in pool.map(partial(run, arguments.shared, arguments.seed), names):
            print("| " + " | ".join(map(str, cells)) + " |", flush=True)
