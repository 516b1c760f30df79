import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import diffstate as ds
from diffstate.analysis import storage
from tests.helpers import STIM, make_cells


@pytest.fixture
def result():
    cells = make_cells(levels=("ctrl", "low", "stim"), types=("=1+1", "<b>\x1b[31m"))
    cells.var["symbol"], cells.var["gene"] = [f"-S{i}" for i in range(60)], range(60)
    return ds.compare(cells, **STIM, annotate=True)


def test_local_and_global_fdr(result):
    table, adjust = result.table, scipy.stats.false_discovery_control
    np.testing.assert_allclose(table["fdr"], table.groupby(["cell_type", "contrast"])["p_value"].transform(adjust))
    np.testing.assert_allclose(table["fdr_global"], table.groupby("contrast")["p_value"].transform(adjust))


def test_means_shares_and_diagnostics(cells):
    result = ds.compare(cells, **STIM, where={"type": "B"})
    own = cells[(cells.obs["type"] == "B") & (cells.obs["stim"] == "stim")]
    np.testing.assert_allclose(result.table["pct_test"], 100 * (own.X.toarray() > 0).mean(axis=0))
    samples = result.diagnostics.samples
    np.testing.assert_array_equal(samples["library_size"], result.pseudobulk.X.sum(axis=1))
    np.testing.assert_allclose(samples["norm_factor"], ds.stats.tmm_factors(result.pseudobulk.X))
    cpm = 1e6 * result.pseudobulk.X / (samples["library_size"] * samples["norm_factor"]).to_numpy()[:, None]
    np.testing.assert_allclose(result.table["mean_reference"], cpm[samples["group"] == "ctrl"].mean(axis=0))
    assert set(result.diagnostics.trends["group"]) == {"ctrl", "stim"}


def test_a_gene_that_neither_side_expresses_is_flagged():
    cells = make_cells(levels=("ctrl", "low", "stim"))
    cells.X = cells.X.toarray() * ((cells.obs["stim"] == "stim").to_numpy()[:, None] | (np.arange(60) > 0))
    status = ds.compare(cells, **STIM).table.query("gene == 'g0' and cell_type == 'B'")["status"]
    assert status.tolist() == ["no counts on either side", "ok"]


def test_matrix_and_annotation(result):
    matrix, rows = result.matrix("=1+1"), result.table.query("cell_type == '=1+1' and contrast == 'stim vs ctrl'")
    assert list(matrix.index) == ["low vs ctrl", "stim vs ctrl"]
    assert matrix.loc["stim vs ctrl"].to_dict() == dict(zip(rows["gene"], rows["stat"], strict=True))
    assert rows[["gene", "symbol", "var_gene"]].iloc[7].tolist() == ["g7", "-S7", 7]
    with pytest.raises(ds.InputError, match="Choose one"):
        result.matrix()


def test_labels_stay_text(result, tmp_path):
    assert "\x1b" not in repr(result)
    assert "<b>" not in result._repr_html_()
    assert "&lt;b&gt;" in result._repr_html_()
    result.save(tmp_path)
    sheet = pd.read_csv(tmp_path / "results.csv", converters={"log2fc": float})
    assert "'=1+1" in set(sheet["cell_type"])
    assert sheet["symbol"][0] == "'-S0"
    np.testing.assert_array_equal(sheet["log2fc"], result.table["log2fc"])


def test_save_and_load_lose_nothing(result, tmp_path):
    result.save(tmp_path / "a" / "b")
    for other in (ds.load(tmp_path / "a" / "b"), pickle.loads(pickle.dumps(result))):
        pd.testing.assert_frame_equal(other.table, result.table, check_exact=True)
        pd.testing.assert_frame_equal(other.excluded, result.excluded)
        for name, frame in vars(result.diagnostics).items():
            pd.testing.assert_frame_equal(getattr(other.diagnostics, name), frame)
        np.testing.assert_array_equal(other.pseudobulk.X, result.pseudobulk.X)
        assert (other.run, repr(other)) == (result.run, repr(result))


def test_format_version_1_still_opens():
    stored = ds.load(Path(__file__).parent / "format_1")
    assert "stim vs ctrl" in stored.summary()
    again = ds.compare(stored.pseudobulk, **STIM, method="edger-ql")
    np.testing.assert_allclose(again.table["p_value"], stored.table["p_value"], rtol=1e-3)


def test_earlier_results_and_other_files_are_safe(result, tmp_path):
    result.save(tmp_path / "out")
    (notes := tmp_path / "out" / "notes.txt").write_text("mine")
    with pytest.raises(ds.InputError, match="earlier results"):
        result.save(tmp_path / "out")
    result.save(tmp_path / "out", overwrite=True)
    assert notes.read_text() == "mine"
    with pytest.raises(ds.InputError, match="not empty"):
        result.save(tmp_path, overwrite=True)
    with pytest.raises(ds.InputError, match="is a file"):
        result.save(notes / "out")


@pytest.mark.parametrize(
    ("fault", "raised"), [(KeyboardInterrupt, KeyboardInterrupt), (OSError(28, "No space"), ds.InputError)]
)
def test_an_interrupted_save_changes_nothing(result, tmp_path, monkeypatch, fault, raised):
    result.save(tmp_path / "old")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def fail(*_):
        raise fault

    monkeypatch.setattr(storage, "write_pseudobulk", fail)
    result.table = result.table[:5]
    for name in ("old", "new"):
        with pytest.raises(raised):
            result.save(tmp_path / name, overwrite=True)
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_damaged_and_future_folders_are_refused(result, tmp_path):
    with pytest.raises(ds.InputError, match="not a results folder"):
        ds.load(tmp_path)
    result.save(tmp_path)
    (tmp_path / "results.parquet").write_bytes(b"PAR1")
    with pytest.raises(ds.InputError, match=r"results\.parquet is missing or damaged"):
        ds.load(tmp_path)
    (tmp_path / "run.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ds.InputError, match="Upgrade"):
        ds.load(tmp_path)
