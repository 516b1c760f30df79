"""What all methods owe their users, and the options that some have."""

import numpy as np
import pandas as pd
import pytest

import diffstate as ds
from diffstate.schema import RESULT_COLUMNS
from tests.helpers import BULK, STIM, make_cells, make_samples

PSEUDOBULK = [
    "hetql",
    "edger-ql",
    "edger-ql-v3",
    "edger-lrt",
    "deseq2",
    "voom",
    "voom-qw",
    "voom-qwb",
    "voom-by-group",
    "limma-trend",
]
GROUPS = BULK | {"condition": "group", "reference": "A"}


@pytest.mark.parametrize("method", PSEUDOBULK)
def test_columns_are_complete_and_consistent(method):
    cells = make_cells()
    dense = cells.X.toarray()
    dense[cells.obs["stim"] == "ctrl", 5] = 0
    cells.X = dense
    table = ds.compare(cells, **STIM, method=method).table
    assert tuple(table.columns[: len(RESULT_COLUMNS)]) == RESULT_COLUMNS
    assert np.isfinite(table.drop(columns="df").select_dtypes(float)).all().all()
    assert (table["status"] == "ok").all()
    assert (np.sign(table["stat"]) * np.sign(table["log2fc"]) >= 0).all()
    assert ((table["ci_low"] < table["log2fc"]) & (table["log2fc"] < table["ci_high"])).all()
    planted = table[table["gene"].isin([f"g{i}" for i in range(6)])]
    assert (planted["log2fc"] > 0.5).all()
    assert (planted["fdr"] < 0.05).all()
    assert (planted["mean_test"] > planted["mean_reference"]).all()


@pytest.mark.parametrize("method", PSEUDOBULK)
def test_swapping_the_sides_flips_only_the_sign(cells, method):
    forward, backward = (ds.compare(cells, **STIM | {"reference": r}, method=method).table for r in ("ctrl", "stim"))
    np.testing.assert_allclose(forward["log2fc"], -backward["log2fc"], atol=1e-9)
    np.testing.assert_allclose(forward["p_value"], backward["p_value"], rtol=1e-6)


@pytest.mark.parametrize("method", PSEUDOBULK)
@pytest.mark.parametrize("genes", [2, 3, 7])
@pytest.mark.parametrize("robust", [False, True])
def test_a_handful_of_genes_runs_and_is_flagged(method, genes, robust):
    data = make_samples({"group": list("AABB")}, genes=genes)
    table = ds.compare(data, **GROUPS, method=method, robust=robust and method != "deseq2").table
    assert table["p_value"].between(0, 1).all()
    assert table["status"].str.startswith("too few genes").all()


@pytest.mark.parametrize("method", PSEUDOBULK)
def test_identical_replicates_do_not_crash(method):
    data = make_samples({"group": list("AAABBB")})
    data.X[:] = data.X[0]
    assert (ds.compare(data, **GROUPS, method=method).table["p_value"] > 0.5).all()


@pytest.mark.parametrize("method", PSEUDOBULK)
def test_intervals_cover_the_truth(method):
    data = make_samples({"group": list("AAAABBBB")}, genes=2000)
    table = ds.compare(data, **GROUPS, method=method).table
    assert 0.92 < ((table["ci_low"] < 0) & (table["ci_high"] > 0)).mean() < 0.98


@pytest.mark.parametrize(
    ("method", "values"),
    [("edger-ql-v3", "scalecpm"), ("limma-trend", "logcounts"), ("limma-trend", "vst"), ("limma-trend", "vst-deseq2")],
)
def test_other_values_find_the_planted_genes_and_survive_aggregation(cells, method, values):
    result = ds.compare(cells, **STIM, method=method, values=values)
    top = result.table[result.table["cell_type"] == "B"].nlargest(5, "stat")
    assert sorted(top["gene"]) == [f"g{i}" for i in range(5)]
    pd.testing.assert_frame_equal(ds.compare(result.pseudobulk, **STIM, method=method).table, result.table)


@pytest.mark.parametrize("method", ["edger-ql", "deseq2", "voom"])
def test_offsets_and_control_genes_reveal_a_global_shift(method):
    data = make_samples({"group": list("AAABBB"), "size": 0.0})
    data.X[3:, 20:] *= 2
    controls = [f"g{i}" for i in range(20)]
    for options, expected in (({}, 0), ({"offsets": "size"}, 1), ({"control_genes": controls}, 1)):
        table = ds.compare(data, **GROUPS, method=method, **options).table
        assert table["log2fc"][20:].median() == pytest.approx(expected, abs=0.06)


def test_dynamic_groups_take_the_overall_trend():
    data = make_samples({"group": list("AAAABBBCC")})

    def p_values(method):
        return ds.compare(data, **GROUPS, method=method).table["p_value"]

    np.testing.assert_allclose(p_values(ds.VoomByGroup(dynamic=["A", "B", "C"])), p_values("voom"))
    np.testing.assert_allclose(p_values(ds.VoomByGroup(dynamic="C")), p_values("voom-by-group"))
    assert not np.allclose(p_values(ds.VoomByGroup(dynamic=[])), p_values("voom-by-group"))


def test_variance_groups_can_be_another_column():
    data = make_samples({"group": list("ABABABAB"), "site": list("xxxxyyyy")})
    data.X[4:] = np.round(data.X[4:] * np.random.default_rng(1).lognormal(0, 0.2, data.X[4:].shape))
    diagnostics = ds.compare(data, **GROUPS, method="voom-qwb", variance_groups="site").diagnostics
    weights, bcv = diagnostics.samples.groupby("group")["weight"].mean(), diagnostics.groups.set_index("group")["bcv"]
    assert weights["x"] > 5 * weights["y"]
    assert bcv.to_dict() == pytest.approx({"x": 0.05, "y": 0.21}, abs=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "edgeR-QL"}, "Did you mean 'edger-ql'"),
        ({"method": "voom", "values": "logcounts"}, "use 'limma-trend'"),
        ({"values": "tpm"}, "Choose from 'counts'"),
        ({"method": "deseq2", "robust": True}, "no robust option"),
        ({"method": "voom", "variance_groups": "donor"}, "would ignore"),
        ({"method": ds.VoomByGroup(dynamic="nope")}, "no level of 'stim' called 'nope'"),
        ({"method": "limma-trend", "offsets": "age"}, "normalised cell by cell"),
        ({"method": "limma-trend", "values": "vst", "lfc_threshold": 1}, "no fold change"),
        ({"offsets": "age"}, "natural logarithms"),
        ({"offsets": "age", "control_genes": ["g1"]}, "either"),
        ({"control_genes": ["g1", "ACTB"]}, "'ACTB' are not in the data"),
        ({"lfc_threshold": -1}, "0 or more"),
        ({"lfc_threshold": 1, "reference": None, "contrasts": [ds.Joint("stim")]}, "no single fold change"),
        ({"min_samples": 0}, "at least 1"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"annotate": ["symbol"]}, "no var column 'symbol'"),
    ],
)
def test_options_that_make_no_sense_are_refused(cells, options, message):
    with pytest.raises(ds.InputError, match=message):
        ds.compare(cells, **STIM | options)
