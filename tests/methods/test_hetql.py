"""hetql has no reference implementation, so it is held to what it promises on data with a known truth."""

import anndata
import numpy as np
import pandas as pd
import pytest

import diffstate as ds
from tests.helpers import BULK, log_p_error

QUESTION = BULK | {"condition": "group", "reference": "A"}


def study(groups, bcv, seed=0, genes=3000, **columns):
    rng = np.random.default_rng(seed)
    names = [f"s{index}" for index in range(len(groups))]
    obs = pd.DataFrame({"sample": names, "group": list(groups), **columns}, names)
    cells = obs.get("n_cells", pd.Series(np.inf, names)).to_numpy()
    dispersion = np.outer(np.square(bcv) + 1 / cells, 10 / rng.chisquare(12, genes))
    return anndata.AnnData(rng.poisson(rng.gamma(1 / dispersion, rng.lognormal(5, 1, genes) * dispersion)) * 1.0, obs)


@pytest.mark.parametrize("bcv", [[0.18] * 8 + [0.4] * 3, [0.35] * 8 + [0.15] * 3])
def test_null_p_values_are_uniform_where_edger_ql_is_far_off(bcv):
    data = study("A" * 8 + "B" * 3, bcv)
    ours, theirs = (ds.compare(data, **QUESTION, method=m).table["p_value"] for m in (None, "edger-ql"))
    assert 0.04 < (ours < 0.05).mean() < 0.062
    assert not 0.02 < (theirs < 0.05).mean() < 0.1


def test_it_is_the_default_and_says_how_much_variances_differ():
    result = ds.compare(study("AAAAABBBBB", [0.2] * 5 + [0.4] * 5), **QUESTION)
    assert result.run.settings["method"] == "hetql"
    (note,) = result.run.notes
    ratio = float(note.split("samples of 'B' have ")[1].split()[0])
    assert 3.4 < ratio < 4.6
    assert "group variances differ" in result.summary()


@pytest.mark.parametrize("groups", ["AAAABBBB", "AABB"])
def test_alike_groups_give_robust_edger_ql(groups):
    data = study(groups, 0.2)
    ours, theirs = (ds.compare(data, **QUESTION, method=m, robust=True) for m in ("hetql", "edger-ql"))
    assert np.quantile(log_p_error(ours.table["p_value"], theirs.table["p_value"]), 0.99) < 0.03
    assert ours.run.notes == []


def test_another_column_can_name_the_variance_groups():
    data = study("AABB" * 3, [0.15, 0.45] * 6, site=["x", "y"] * 6)
    assert ds.compare(data, **QUESTION).run.notes == []
    assert "samples of 'y' have" in ds.compare(data, **QUESTION, variance_groups="site").run.notes[0]


def test_few_cells_are_no_outlier_and_no_group_difference():
    result = ds.compare(
        study("A" * 6 + "B" * 4, 0.1, n_cells=[900, 700, 800, 500, 600, 12, 12, 20, 15, 400]), **QUESTION
    )
    assert (result.diagnostics.samples["weight"] == 1).all()
    assert 0.035 < (result.table["p_value"] < 0.05).mean() < 0.065


def test_a_clear_outlier_loses_weight_and_no_sample_gains_any():
    result = ds.compare(study("AAAABBBB", [0.2, 0.6, 0.2, 0.05, 0.2, 0.2, 0.2, 0.2]), **QUESTION)
    weights = result.diagnostics.samples.set_index("sample")["weight"]
    assert 0.07 < weights.pop("s1") < 0.2
    assert (weights == 1).all()
    assert any("'s1' is an outlier" in note for note in result.run.notes)


def test_a_hidden_subgroup_is_not_taken_for_outliers():
    data = study("AAAABBBB", 0.1)
    data.X[[0, 4]] = np.rint(data.X[[0, 4]] * np.random.default_rng(1).lognormal(0, 0.5, data.n_vars))
    assert (ds.compare(data, **QUESTION).diagnostics.samples["weight"] == 1).all()


@pytest.mark.parametrize("n", [2, 3, 6, 20])
@pytest.mark.parametrize("factor", [8, 50, 2000])
def test_one_extreme_count_makes_no_hit(n, factor):
    data = study("A" * n + "B" * n, 0.15, genes=2000)
    data.X[n:, 100:300] *= 4  # true changes, which lower the bar for the rest
    data.X[-1, :10] *= factor
    table = ds.compare(data, **QUESTION).table.set_index("gene")
    struck = table.loc[list(map(str, range(10)))]
    assert (struck["fdr"] > 0.05).all()
    assert set(struck["extreme_sample"]) <= {"", f"s{2 * n - 1}"}
    assert (table.loc[list(map(str, range(100, 300))), "fdr"] < 0.05).mean() > 0.9


def test_a_gene_that_is_silent_in_one_group_is_judged_by_the_other_groups_counts():
    data = study("AAAABBBB", [0.15] * 4 + [0.4] * 4)
    data.X[:, :3] = np.array([[0, 0, 0, 0, 50, 70, 40, 90], [0, 0, 0, 0, 1, 0, 0, 1], [0, 0, 0, 0, 0, 0, 0, 300]]).T
    table = ds.compare(data, **QUESTION, filter_genes=False).table
    assert table["p_value"][0] < 1e-5
    assert (table["p_value"][1:3] > 0.05).all()
    assert np.isfinite(table[["log2fc", "se"]]).all().all()


@pytest.mark.parametrize(
    "question",
    [
        {"design": "~ donor + group"},
        {"design": "~ group * site + age"},
        {"reference": None, "contrasts": [ds.Joint("group")]},
        {"reference": None, "condition": "age"},
    ],
)
def test_designs_hold_their_level(question):
    columns = {"donor": list("uvwxyz") * 3, "site": list("ppqqqp") * 3, "age": np.random.default_rng(3).normal(size=18)}
    bcv = 0.2 if "condition" in question else np.repeat([0.15, 0.3, 0.2], 6)
    table = ds.compare(study("A" * 6 + "B" * 6 + "C" * 6, bcv, **columns), **QUESTION | question).table
    assert 0.035 < (table["p_value"] < 0.05).mean() < 0.065
