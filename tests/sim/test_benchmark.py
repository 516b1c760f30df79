import numpy as np
import pandas as pd
import pytest

import diffstate as ds
from diffstate.sim import scoring
from tests.helpers import make_cells

SMALL = {"n_genes": 300, "n_cell_types": 2, "n_cells": 60}
SCENARIOS = {"null": ds.sim.MuscatScenario(**SMALL), "de": ds.sim.MuscatScenario({"DE": 0.1}, **SMALL)}


def guess(data):
    assert "truth" not in data.uns
    index = pd.MultiIndex.from_product([data.obs["cell_type"].unique(), data.var_names], names=["cell_type", "gene"])
    data.X.data[:] = 0  # the next method must not notice
    return pd.DataFrame({"p_value": np.resize(np.linspace(0, 1, 7), len(index))}, index).reset_index()


def broken(data):
    raise RuntimeError("out of luck")


def test_scores_equal_a_count_by_hand():
    keys = {"cell_type": "T", "contrast": "B vs A", "gene": list("abcdef")}
    truth = pd.DataFrame(keys | {"category": ["DE", "DE", "DM", "EE", "EP", "EE"], "log2fc": [2, -1, 1, 0, 0, 0]})
    table = pd.DataFrame(keys | {"p_value": [1e-4, 0.5, 0, 0.012, 0.6, 0.9], "log2fc": [1, -0.5, 0, 0, 0, 0]}).drop(2)
    scores = scoring.score(scoring.standard_table(table, []), truth.assign(expression="x", cells="y"))
    accuracy = (
        pd.DataFrame(scores["accuracy"])
        .query("adjustment == 'local'")
        .set_index(["by", "stratum", "level"])
        .sort_index()
    )
    assert accuracy.loc[("all", "all"), ["tpr", "fdr"]].to_numpy().tolist() == [[1 / 3, 0], [1 / 3, 0.5], [1 / 3, 0.5]]
    assert accuracy.loc["category", "tpr"].xs(0.05, level="level").to_dict() == {"DE": 0.5, "DM": 0}
    assert scores["uniformity"][0]["ks"] == pytest.approx(1 / 3 - 0.012)
    assert scores["fold_changes"][0]["slope"] == 0.5
    assert scores["false_by_rank"][0] == {"rank": 10, "false": 3}


def test_good_poor_and_failing_methods_are_told_apart():
    scores = ds.benchmark([guess, "edger-ql", "limma-trend:logcounts", broken], SCENARIOS, 3)
    summary = scores.summary.set_index(["scenario", "method"])
    assert summary.loc[("de", "edger-ql"), "tpr"] > 0.3 > 0.12 > summary.loc[("de", "edger-ql"), "fdr"]
    assert summary.loc[("de", "guess"), "fdr"] > 0.7
    assert summary.loc[("de", "edger-ql"), "tpr_se"] > 0
    assert scores.failures["error"].tolist() == ["RuntimeError: out of luck"] * 6
    assert scores.ranking["method"].tolist()[2:] == ["guess", "broken"]
    assert set(scores.accuracy["by"]) == {"all", "category", "expression", "cells", "contrast", "cell_type"}
    assert "broken failed" in repr(scores)


def test_a_benchmark_resumes_and_does_not_depend_on_threads(tmp_path):
    calls = []

    def counted(data):
        calls.append(1)
        return guess(data)

    methods = {"mine": counted, "robust voom": {"method": "voom", "robust": True}}
    ds.benchmark(methods, {"de": SCENARIOS["de"]}, 1, folder=tmp_path, n_jobs=1)
    resumed = ds.benchmark(methods, SCENARIOS, 2, folder=tmp_path, n_jobs=3)
    assert len(calls) == 4
    pd.testing.assert_frame_equal(resumed.accuracy, ds.benchmark(methods, SCENARIOS, 2, n_jobs=1).accuracy)
    with pytest.raises(ds.InputError, match="other methods"):
        ds.benchmark(methods, SCENARIOS, 2, folder=tmp_path, rng=1)


def test_concordance_on_real_data_without_a_truth():
    keys = {"sample": "sample", "cell_type": "type", "condition": "stim"}
    scores = ds.benchmark(
        {"a": "voom", "b": "voom", "c": "deseq2"}, [ds.sim.Observed("ctrl")], reference=make_cells(genes=600), **keys
    )
    overlap = scores.concordance.set_index(["method", "other"])["top_overlap"]
    assert overlap["a", "b"] == 1 > overlap["a", "c"] > 0.7
    assert scores.summary["replicates"].tolist() == [1, 1, 1]
    assert "speed" in scores.ranking


@pytest.mark.parametrize(
    ("methods", "message"),
    [(["vooom"], "Did you mean"), (["voom:vst"], "values"), (["voom", "voom"], "twice"), ([], "at least")],
)
def test_bad_methods_are_refused_before_any_work(methods, message, tmp_path):
    with pytest.raises(ds.InputError, match=message):
        ds.benchmark(methods, SCENARIOS, folder=tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_power_grows_with_samples_cells_and_effect_and_is_low_for_rare_types():
    pilot = ds.simulate("null", rng=0, n_genes=400, n_cell_types=2, n_cells=[[300, 15]])
    table = ds.power(pilot, samples=[2, 6], cells=[40, 1000], log2fc=[0.7, 1.2], replicates=6)
    common, rare = table["power"].to_numpy().reshape(2, 2, 2, 2)
    assert all((np.diff(common, axis=axis) >= 0).all() for axis in range(3))
    assert common.max() > 0.8 > rare.max() > 0
    assert (rare[:, 0] == 0).all()
    with pytest.raises(ds.InputError, match="samples must be"):
        ds.power(pilot, samples=[1])
