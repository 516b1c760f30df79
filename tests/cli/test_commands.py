import signal
import subprocess
import sys

import anndata
import pytest

import diffstate as ds
from diffstate.cli import progress_bar
from diffstate.cli.main import main
from diffstate.data import readers
from tests.helpers import STIM

COMPARE = ["compare", "cells.h5ad", "--sample", "sample", "--cell-type", "type", "--condition", "stim", "-o", "out"]


@pytest.fixture(autouse=True)
def workplace(cells, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells.copy().write_h5ad("cells.h5ad")


def test_compare_equals_the_python_call(cells, capsys):
    flags = "--design ~C(donor)+stim --method voom --robust --no-filter-genes --lfc-threshold 0.3"
    flags += " --no-report --where type=B"
    assert main([*COMPARE, "--contrast", "stim vs ctrl", *flags.split()]) == 0
    options = {"method": "voom", "robust": True, "filter_genes": False, "lfc_threshold": 0.3, "where": {"type": "B"}}
    assert ds.load("out").table.equals(ds.compare(cells, **STIM, design="~ C(donor) + stim", **options).table)
    assert "B stim vs ctrl 8 60 5 0" in " ".join(capsys.readouterr().out.split())


def test_aggregate_then_compare(cells):
    command = ["aggregate", "cells.h5ad", "--sample", "sample", "--cell-type", "type", "-o", "bulk.h5ad"]
    assert [main(command), main(command), main([*command, "--overwrite"])] == [0, 2, 0]
    assert main([*command[:-1], "cells.h5ad", "--overwrite"]) == 2
    assert anndata.read_h5ad("bulk.h5ad").obs["n_cells"].tolist() == [20] * 16
    assert main(["compare", "bulk.h5ad", *COMPARE[2:], "--reference", "ctrl"]) == 0
    assert ds.load("out").table.equals(ds.compare(cells, **STIM).table)


def test_count_table_with_control_genes(cells, tmp_path):
    bulk = ds.aggregate(cells, sample="sample")
    bulk.to_df().T.to_csv("counts.tsv", sep="\t")
    bulk.obs.to_csv("sheet.csv", index=False)
    (tmp_path / "genes.txt").write_text("g10\ng11\n\ng12\n")
    command = (
        "compare counts.tsv --samples sheet.csv --condition stim --reference ctrl -o out --control-genes @genes.txt"
    )
    assert main([*command.split(), "--method", "voom-by-group", "--dynamic", "ctrl"]) == 0
    options = {"control_genes": ["g10", "g11", "g12"], "method": ds.VoomByGroup(["ctrl"]), "cell_type": None}
    assert ds.load("out").table["p_value"].equals(ds.compare(cells, **STIM | options).table["p_value"])


def test_a_mistake_exits_2_without_a_traceback_or_output(tmp_path):
    done = subprocess.run([sys.executable, "-m", "diffstate", *COMPARE], capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("Error: Say which way")
    assert [path.name for path in tmp_path.iterdir()] == ["cells.h5ad"]


def test_a_used_folder_is_noticed_before_the_work(tmp_path, capsys):
    assert main([*COMPARE, "--reference", "ctrl"]) == 0
    (tmp_path / "cells.h5ad").unlink()
    assert main([*COMPARE, "--reference", "ctrl"]) == 2
    assert "--overwrite" in capsys.readouterr().err


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_writing_leaves_nothing(tmp_path, stop):
    program = (
        "import os, signal; from diffstate.analysis import storage; from diffstate.cli.main import run;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        f"storage.write_pseudobulk = lambda *_: os.kill(os.getpid(), {int(stop)}); run()"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, *COMPARE, "--reference", "ctrl"], capture_output=True, text=True
    )
    assert done.returncode == 130
    assert "Traceback" not in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["cells.h5ad"]


def test_long_work_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress_bar, "QUIET_SECONDS", 0)
    monkeypatch.setattr(readers, "BLOCK_VALUES", 2000)
    main([*COMPARE, "--reference", "ctrl"])
    assert "Summing cells: " in capsys.readouterr().err


def test_the_main_path_avoids_slow_imports():
    program = "import sys; from diffstate.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", program, *COMPARE, "--reference", "ctrl", "--no-report"]
    subprocess.run([*command, "--overwrite"], check=True, capture_output=True)
    modules = subprocess.check_output([*command, "--overwrite"], text=True).split()
    assert "diffstate.stats.nb_glm" in modules
    assert not {"scipy.stats", "scipy.optimize", "matplotlib", "scanpy", "formulaic"} & set(modules)
