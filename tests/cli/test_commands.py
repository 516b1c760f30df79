import signal
import subprocess
import sys

import anndata
import pandas as pd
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
    assert done.stderr.splitlines()[-1].startswith("Error: Say which way")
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


def test_the_report_enrichment_and_workbook(tmp_path, capsys):
    def derived():
        return {
            name for name in ("report.html", "enrichment.csv", "results.xlsx") if (tmp_path / "out" / name).exists()
        }

    (tmp_path / "sets.gmt").write_text("planted\t\tg0\tg1\tg2\tg3\tg4\n")
    (tmp_path / "mouse.gmt").write_text("planted\t\tG0\tG1\tG2\tG3\tG4\n")
    command = [*COMPARE, "--reference", "ctrl", "--overwrite"]
    assert main([*command, "--gene-sets", "sets.gmt", "--excel"]) == 0
    assert len(derived()) == 3
    assert main([*command, "--no-report"]) == 0
    assert not derived()
    assert [main(["report", "out"]), main(["report", "out"])] == [0, 2]
    assert main([*command, "--gene-sets", "mouse.gmt"]) == 2
    assert "are whole, but lack enrichment.csv" in capsys.readouterr().err
    assert (derived(), len(ds.load("out").table)) == ({"report.html"}, 120)


def test_options_of_one_method(cells, capsys):
    command = [*COMPARE, "--reference", "ctrl", "--no-report", "--ddf", "kenward-roger", "--as-published"]
    assert main(command) == 2
    assert "'mm-dream'" in capsys.readouterr().err
    assert main([*command, "--method", "mm-dream"]) == 0
    expected = ds.compare(cells, **STIM, method=ds.methods.MmDream("kenward-roger"), as_published=True)
    assert ds.load("out").table.equals(expected.table)


def test_the_help_names_every_method(capsys):
    main(["compare", "--help"])
    text = "".join(capsys.readouterr().out.split())
    assert [name for name in ds.methods.METHODS if name not in text] == []


def test_abundance_and_partition(cells):
    assert main(["abundance", *COMPARE[1:-1], "a.csv", "--reference", "ctrl"]) == 0
    assert pd.read_csv("a.csv")["p_value"].tolist() == pytest.approx(ds.abundance(cells, **STIM)["p_value"].tolist())
    assert main(["partition", *COMPARE[1:6], "--design", "~ C(donor) + stim", "-o", "p.csv"]) == 0
    assert pd.read_csv("p.csv").query("gene == 'g0' and term == 'stim'")["share"].min() > 0.8


@pytest.mark.parametrize("most_bytes", [3000, 20_000])
def test_a_full_disk_spares_earlier_results(tmp_path, most_bytes):
    """A limit on the size of files stands for the disk."""
    assert main([*COMPARE, "--reference", "ctrl"]) == 0
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    program = f"import resource as r; r.setrlimit(r.RLIMIT_FSIZE, ({most_bytes},) * 2); import diffstate.__main__"
    command = [sys.executable, "-c", program, *COMPARE, "--reference", "stim", "--overwrite"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.splitlines()[-1][:26]) == (2, "Error: Could not write out")
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


def test_a_full_disk_while_simulating(tmp_path):
    program = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (3_000_000,) * 2); import diffstate.__main__"
    done = subprocess.run([sys.executable, "-c", program, "simulate", "de", "-o", "a.h5ad"], capture_output=True)
    assert (done.returncode, done.stderr.splitlines()[-1][:22]) == (2, b"Error: Could not write")
    assert [path.name for path in tmp_path.iterdir()] == ["cells.h5ad"]
