import re

import anndata
import pandas as pd
import pytest

import diffstate as ds
from diffstate.cli.main import main

SMALL = "--set n_genes=1500 --set n_cell_types=1 --set n_samples=2,3"


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_demo_finds_its_genes_and_keeps_earlier_results(capsys):
    assert [main(["demo"]), main(["demo"])] == [0, 0]
    found, planted, false = map(
        int, re.search(r"Found (\d+) of the (\d+) .* (\d+) false", capsys.readouterr().out).groups()
    )
    assert found > planted / 2
    assert false < found / 10
    assert ds.load("diffstate-demo").table.equals(ds.load("diffstate-demo-2").table)


def test_simulate_fit_and_plan(capsys):
    assert main(f"simulate null -o pilot.h5ad {SMALL} --seed 5".split()) == 0
    assert (
        anndata.read_h5ad("pilot.h5ad").X
        != ds.simulate("null", rng=5, n_genes=1500, n_cell_types=1, n_samples=(2, 3)).X
    ).nnz == 0
    assert (
        main(["simulate", "de", "-o", "de.h5ad", "--reference", "pilot.h5ad", "--save-reference", "fit.npz", "--check"])
        == 0
    )
    assert "bcv_ratio" in capsys.readouterr().out
    assert (
        main(
            [
                "power",
                "fit.npz",
                "--samples",
                "3,4",
                "--cells",
                "100",
                "--log2fc",
                "1",
                "--replicates",
                "2",
                "-o",
                "power.csv",
            ]
        )
        == 0
    )
    assert pd.read_csv("power.csv")["samples"].tolist() == [3, 4]
    assert (
        main(["simulate", "de", "-o", "de.h5ad"])
        == main(["simulate", "de", "-o", "x.h5ad", "--set", "n_cells=many"])
        == 2
    )


def test_benchmark_writes_its_tables():
    command = f"benchmark --method voom --method deseq2 --scenario de {SMALL} --replicates 2 -o scores".split()
    assert [main(command), main(command)] == [0, 0]
    assert pd.read_csv("scores/summary.csv")["method"].tolist() == ["voom", "deseq2"]
