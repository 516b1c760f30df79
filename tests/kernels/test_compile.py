import os
import shutil
import subprocess
import sys
from pathlib import Path

import diffstate

PROGRAM = (
    "import numpy as np; from diffstate.kernels.smoothing import system_log2 as f; x = np.empty(1);"
    "f(np.array([8.0]), x); print(x[0], sum(f.stats.cache_hits.values()))"
)


def run(folder, program=PROGRAM):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    return subprocess.check_output([sys.executable, "-c", program], cwd=folder, env=environment, text=True).split()


def test_cache_follows_every_kernel_source_and_survives_damage(tmp_path):
    kernels = tmp_path / "diffstate" / "kernels"
    shutil.copytree(Path(diffstate.__file__).parent, kernels.parent, ignore=shutil.ignore_patterns("__pycache__"))
    assert [run(tmp_path), run(tmp_path)] == [["3.0", "0"], ["3.0", "1"]]
    with (kernels / "aggregate.py").open("a") as other_kernel:
        other_kernel.write("# changed\n")
    assert run(tmp_path) == ["3.0", "0"]
    next(kernels.glob("__pycache__/*.nbi")).write_bytes(b"")
    assert run(tmp_path) == ["3.0", "0"]


def test_runs_where_nothing_can_be_written(tmp_path):
    read_only = "import tempfile\ndef refuse(**_): raise PermissionError\ntempfile.TemporaryFile = refuse\n"
    assert run(tmp_path, read_only + PROGRAM) == ["3.0", "0"]
