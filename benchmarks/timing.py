"""Shared by the benchmarks: timers, and the tables that they print."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd


def best_of(repeats, *functions):
    """The shortest time of each function, run in turns after one warm-up so that all meet the same machine."""
    times = [[] for _ in functions]
    for _ in range(repeats + 1):
        for function, own in zip(functions, times, strict=True):
            start = time.perf_counter()
            function()
            own.append(time.perf_counter() - start)
    return [min(own[1:]) for own in times]


def run_process(command, **environment):
    """Seconds and peak memory in MB of a whole process. It starts from a small parent, whose memory it inherits."""
    probe = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    output = subprocess.check_output([sys.executable, "-c", probe, *map(str, command)], env=os.environ | environment)
    return tuple(map(float, output.split()))


def run_r(code, **tables):
    """Run R code with each table read into a variable of its name, and return the numbers that it prints."""
    with tempfile.TemporaryDirectory() as folder:
        for name, table in tables.items():
            pd.DataFrame(table).to_csv(Path(folder, f"{name}.csv"), index=False)
        reads = "".join(f"{name} <- read.csv('{name}.csv')\n" for name in tables)
        timer = "seconds <- function(code) cat(system.time(code)[['elapsed']], '')\n"
        Path(folder, "script.R").write_text(f"{timer}{reads}suppressWarnings(suppressMessages({{{code}}}))")
        output = subprocess.check_output(["Rscript", "script.R"], cwd=folder, env=os.environ | {"OMP_NUM_THREADS": "1"})
    return [float(word) for word in output.split()]


def show(rows, columns):
    print(
        pd.DataFrame(rows, columns=columns).to_string(
            index=False, float_format=lambda x: f"{x:.3g}" if abs(x) < 1000 else f"{x:,.0f}"
        ),
        flush=True,
    )
