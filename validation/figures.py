"""Shared by the scripts that rerun the papers: their arguments, and how figures and tables come out."""

import argparse
from pathlib import Path

from matplotlib import pyplot


def arguments(description, replicates):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("shared", type=Path, help="the folder that holds data/")
    parser.add_argument("--out", type=Path, default=Path("docs/figures"))
    parser.add_argument("--replicates", type=int, default=replicates)
    parser.add_argument("--resume", type=Path, help="a folder in which to keep finished replicates")
    parsed = parser.parse_args()
    parsed.out.mkdir(parents=True, exist_ok=True)
    return parsed


def save(plot, path):
    plot.figure.savefig(path, dpi=90)
    pyplot.close("all")


def show(title, table):
    print(f"\n{title}\n{table.to_string(float_format='{:.3g}'.format)}", flush=True)
