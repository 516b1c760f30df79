"""The methods on single cells: against R, and what they promise by default."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import diffstate as ds
from diffstate.data import cells as cell_store
from diffstate.data import readers
from diffstate.stats.modes import classify
from diffstate.stats.rank_tests import anderson_darling_tail
from tests.helpers import STIM, log_p_error, make_cells, recorded

R = recorded("cells_in_samples")
DESIGNS = {"plain": "~ stim", "rich": "~ stim + mito + (1 | donor)"}
MIXED = ["mm-dream", "mm-dream2", "mm-vst", "mm-nbinom", "mm-poisson"]
BASELINES = ["ad-sample", "ad-group", "mast", "scdd"]
AB = {"sample": "sample", "condition": "condition", "reference": "A"}


def on_recorded(method, **options):
    sample = R["sample"].astype(int)
    obs = pd.DataFrame({"sample": sample, "donor": sample // 2, "stim": sample % 2, "mito": R["mito"]}).rename(
        index=str
    )
    data = anndata.AnnData(R["counts"], obs)
    return ds.compare(
        data, sample="sample", condition="stim", reference=0, method=method, filter_genes=False, **options
    ).table


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(("key", "values"), [("logcounts", "logcounts"), ("voom", "counts")])
def test_linear_models_equal_lmertest(design, key, values):
    table = on_recorded("mm-dream", values=values, design=DESIGNS[design], as_published=True)
    np.testing.assert_allclose(table[["log2fc", "se"]], R[design][key][:, :2], atol=1e-3)
    assert log_p_error(table["p_value"], R[design][key][:, 2]).max() < 0.01


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("family", ["poisson", "nbinom"])
def test_count_models_equal_lme4_and_glmmtmb(design, family):
    table = on_recorded(f"mm-{family}", design=DESIGNS[design], as_published=True)
    known = ~np.isnan(R[design][family][:, 1])
    np.testing.assert_allclose(table[["log2fc", "se"]][known], R[design][family][known], atol=0.01)


@pytest.mark.parametrize(("method", "key"), [("ad-group", "ad_stim"), ("ad-sample", "ad_sample")])
def test_anderson_darling_equals_ksamples(method, key):
    table, (stat, p_value) = on_recorded(method), R[key].T
    np.testing.assert_allclose(table["stat"], stat, atol=1e-3)
    assert log_p_error(table["p_value"], p_value)[p_value > 0.001].max() < 0.02


@pytest.mark.parametrize("df", [1, 5, 300])
def test_the_anderson_darling_tail_is_the_limits_own(df):
    weights = 1 / (np.arange(1, 200) * np.arange(2, 201))
    draws = np.random.default_rng(0).chisquare(df, (20_000, 199)) @ weights + df / 200
    sd, t = np.sqrt(df * 2 * (np.pi**2 - 9) / 3), np.array([-1, 0, 1, 2.5])
    np.testing.assert_allclose(anderson_darling_tail(t, df), (draws[:, None] > df + sd * t).mean(axis=0), atol=0.01)
    if df < 10:  # far out, the first term decides, and the others multiply its tail by 3^(df / 2)
        far = anderson_darling_tail(np.array([(400 - df) / sd]), df)
        assert np.log(far[0]) == pytest.approx(stats.chi2.logsf(800, df) + df / 2 * np.log(3), abs=0.1)


@pytest.mark.parametrize(("design", "formula"), [("plain", "~ stim"), ("rich", "~ stim + mito")])
def test_mast_equals_mast(design, formula):
    assert log_p_error(on_recorded("mast", design=formula)["p_value"], R[design]["mast"]).max() < 0.05


def test_scdd_equals_its_tests():
    table = on_recorded(ds.methods.Scdd(test_zeros=True, classify=True))
    assert log_p_error(table["p_nonzero"], R["ks"]).max() < 1e-4
    assert log_p_error(table["p_zeros"], R["zeros"])[(R["counts"] == 0).sum(axis=0) > 10].max() < 0.05
    assert set(table["category"]) <= {"NS", "NC", "DE", "DP", "DM", "DB", "DZ"}


@pytest.mark.parametrize(
    ("first", "second", "kind"),
    [([0], [1], "DE"), ([0, 0, 0, 6], [0, 6, 6, 6], "DP"), ([0], [0, 6], "DM"), ([4], [0, 8], "DB"), ([0], [0], "NC")],
)
def test_kinds_of_change_are_told_apart(first, second, kind):
    rng = np.random.default_rng(0)
    assert classify(rng.normal(rng.choice(first, 300)), rng.normal(rng.choice(second, 300))) == kind


@pytest.mark.parametrize("method", [*MIXED, *BASELINES, "detection", "distribution", "two-stage"])
def test_same_numbers_whatever_the_order_layout_blocks_and_threads(method, tmp_path, monkeypatch):
    cells = make_cells(donors=3, genes=40)
    expected = ds.compare(cells, **STIM, method=method, n_jobs=1)
    assert (expected.table.query("gene in ['g0', 'g1', 'g2']")["log2fc"] > 0).all()
    assert ("treats cells as independent" in " ".join(expected.summary().split())) == (method in BASELINES)
    shuffled = cells[np.random.default_rng(0).permutation(cells.n_obs)].copy()
    shuffled.X = sparse.csc_matrix(shuffled.X)
    shuffled.write_h5ad(tmp_path / "cells.h5ad")
    monkeypatch.setattr(readers, "BLOCK_VALUES", 700)
    monkeypatch.setattr(cell_store, "MEMORY_BYTES", 1000)
    found = ds.compare(tmp_path / "cells.h5ad", **STIM, method=method, n_jobs=2)
    pd.testing.assert_frame_equal(found.table, expected.table, check_exact=True)
    monkeypatch.setattr(cell_store, "BUCKET_VALUES", 1100)
    np.testing.assert_allclose(
        ds.compare(cells, **STIM, method=method).table["p_value"], expected.table["p_value"], rtol=1e-3
    )


@pytest.fixture(scope="module")
def unequal_depth():
    data = ds.simulate("null", rng=0, n_cell_types=1, n_genes=1000, n_samples=4, n_cells=150)
    shallow = (data.obs["condition"] == "B").to_numpy().repeat(np.diff(data.X.indptr))
    data.X.data[shallow] = np.random.default_rng(0).binomial(data.X.data[shallow].astype(int), 0.55)
    return data


@pytest.mark.parametrize("method", [*MIXED, "detection", "distribution"])
def test_depth_is_no_change(unequal_depth, method):
    p_value = ds.compare(unequal_depth, **AB, method=method).table["p_value"]
    assert 0.01 < (p_value < 0.05).mean() < 0.065
    assert p_value.notna().all()


def test_as_published_depth_is_a_change_and_the_result_warns(unequal_depth):
    result = ds.compare(unequal_depth, **AB, method="mm-dream", as_published=True)
    assert (result.table["p_value"] < 0.05).mean() > 0.3
    assert "far too small" in result.run.notes[0]


def test_linear_models_refuse_depths_that_do_not_overlap(cells):
    cells.X = sparse.csr_matrix(cells.X.multiply(np.where(cells.obs["stim"] == "stim", 8, 1)[:, None]))
    with pytest.raises(ds.InputError, match="mm-nbinom"):
        ds.compare(cells, **STIM, method="mm-dream")


@pytest.mark.parametrize("method", [*MIXED, ds.methods.MmDream(ddf="kenward-roger"), "mast"])
def test_odd_genes_and_cells_never_stop_a_run(method):
    cells = make_cells(levels=("ctrl", "low", "stim"), types=("B",))
    dense = cells.X.toarray()
    dense[:, 5], dense[:, 6], dense[cells.obs["stim"] != "stim", 7], dense[:, 8], dense[3] = 1, 0, 0, 0, 0
    dense[:3, 8], dense[9, 9] = 1, 1e5
    cells.X = dense
    result = ds.compare(
        cells, **STIM | {"reference": None}, contrasts=["stim vs ctrl", ds.Joint("stim")], method=method
    )
    reasons = set(result.excluded["reason"])
    assert reasons == {"no counts", "detected in fewer than 20 cells", "1 cell: no counts"}
    assert (result.table["p_value"].isna() == (result.table["status"] == "not converged")).all()
    assert (result.table.query("gene == 'g7'")["p_value"] < 0.02).all()
    assert np.isfinite(result.table.query("contrast == 'stim vs ctrl'")["log2fc"]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "mm-dream", "design": "~ stim * mito"}, "cannot interact"),
        ({"method": "mm-dream", "design": "~ stim + (1 | lane)"}, "Add it to `sample`"),
        ({"method": "mm-dream", "design": "~ stim + gaps"}, "missing for cells"),
        ({"method": "ad-group", "design": "~ stim + age"}, "covariates"),
        ({"method": "scdd", "lfc_threshold": 1}, "fold change"),
        ({"method": "mast", "design": "~ stim + (1 | donor)"}, "random"),
        ({"method": "hetql", "as_published": True}, "own"),
        ({"method": "mm-nbinom", "values": "logcounts"}, "takes the values"),
    ],
)
def test_what_a_method_cannot_do_is_refused(cells, options, message):
    mito = np.random.default_rng(0).random(cells.n_obs)
    cells.obs = cells.obs.assign(mito=mito, lane=np.arange(cells.n_obs) % 2, gaps=np.where(mito < 0.01, np.nan, mito))
    with pytest.raises(ds.InputError, match=message):
        ds.compare(cells, **STIM | options)


@pytest.mark.parametrize("method", ["mm-nbinom", "distribution", "detection"])
def test_pseudobulks_serve_only_where_they_hold_enough(cells, method):
    with pytest.raises(ds.InputError, match="needs single cells"):
        ds.compare(ds.aggregate(cells, sample="sample", cell_type="type"), **STIM, method=method)
    if method != "mm-nbinom":
        first = ds.compare(cells, **STIM, method=method)
        pd.testing.assert_frame_equal(ds.compare(first.pseudobulk, **STIM, method=method).table, first.table)


def test_distribution_finds_changes_of_shape_and_says_so():
    data = ds.simulate("mixed", rng=1, n_cell_types=1, n_genes=2000, lfc=3)
    truth = data.uns["truth"][["gene", "category"]]
    ours, default = (
        ds.compare(data, **AB, method=m).table.merge(truth).query("fdr < 0.05") for m in ("distribution", None)
    )
    assert (ours["category"] == "DB").sum() >= 10 + 2 * (default["category"] == "DB").sum()
    assert (ours["category"] == "DE").sum() >= 0.9 * (default["category"] == "DE").sum()
    drivers = ours.groupby("category")["driver"].agg(lambda own: own.mode()[0])
    assert (drivers["DB"], drivers["DE"]) == ("shape", "mean")


@pytest.mark.parametrize("method", ["hetql", "distribution", "detection", "two-stage", "mm-poisson"])
@pytest.mark.parametrize("n_cells", [15, [300] * 3 + [15] * 3])
def test_genes_with_hardly_any_counts_are_no_hits(method, n_cells):
    data = ds.simulate("null", rng=3, n_cell_types=1, n_genes=2000, n_cells=n_cells)
    table = ds.compare(data, **AB, method=method, filter_genes=False).table
    assert (table["p_value"] < 0.001).sum() <= 6
    if method == "distribution":
        shapeless = table[table["p_shape"].isna()]
        assert 0 < len(shapeless) < len(table)
        assert shapeless["p_value"].equals(shapeless["p_mean"])


def test_two_stage_confirms_only_what_passed_the_screen():
    data = ds.simulate("de", rng=1, n_cell_types=1, n_genes=500, n_samples=4)
    table = ds.compare(data, **AB, method="two-stage").table
    assert (table["confirmed"] == "both").sum() > 15
    assert (table.query("fdr > 0.05")["confirmed"] == "").all()
    np.testing.assert_allclose(table["p_value"], stats.hmean(table[["p_expression", "p_detection"]], axis=1))
