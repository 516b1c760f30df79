"""Simulated data have the moments and signs that their truth claims."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import diffstate as ds
from diffstate.sim import draws
from diffstate.sim.reference import droplet_reference
from tests.helpers import make_cells


def plain_reference(n_genes=120, dispersion=0.2):
    """Every cell has the mean 5 for every gene, so that only the planted changes remain."""
    base, ones = droplet_reference(n_genes, 1), np.ones((1, n_genes))
    changes = {"rate": ones, "cell_dispersion": dispersion * ones, "sample_dispersion": 1e-9 * ones}
    return ds.sim.Reference(**vars(base) | changes | {"depths": np.full((1, 200), 5.0)})


def by_condition(data):
    return {name: data[data.obs["condition"] == name].X.toarray() for name in data.obs["condition"].cat.categories}


@pytest.mark.parametrize(("mean", "dispersion"), [(0.3, 2.0), (6.0, 0.0), (39.0, 0.5), (41.0, 0.5), (5000.0, 0.0)])
def test_counts_follow_the_negative_binomial(mean, dispersion):
    counts = draws.draw_counts(np.full((500, 100), mean), np.full(100, dispersion), np.random.default_rng(0))
    law = scipy.stats.nbinom(1 / dispersion, 1 / (1 + mean * dispersion)) if dispersion else scipy.stats.poisson(mean)
    values = np.arange(counts.max() + 1)
    assert np.abs(np.cumsum(np.bincount(counts.toarray().ravel())) / 50_000 - law.cdf(values)).max() < 0.008
    assert counts.data.min() > 0


def test_each_category_has_its_moments_and_sign():
    shares = dict.fromkeys(["EP", "DE", "DP", "DM", "DB"], 0.15)
    data = ds.simulate(ds.sim.MuscatScenario(shares, n_cells=5000, lfc_shape=np.inf), plain_reference(), rng=0)
    truth, sides = data.uns["truth"], by_condition(data)
    assert truth["category"].value_counts().to_dict() == {"EE": 30, **dict.fromkeys(shares, 18)}
    se = np.sqrt(sum(side.var(axis=0) / side.mean(axis=0) ** 2 / len(side) for side in sides.values())) / np.log(2)
    z = (np.log2(sides["B"].mean(axis=0) / sides["A"].mean(axis=0)) - truth["log2fc"]) / se
    assert z.abs().max() < 4.5
    assert 0.8 < z.std() < 1.2
    # The shares of cells at 1, 2.5 and 4 times the base mean, on the side with the lower and the higher moments.
    mixtures = {
        "EE": [(1, 0, 0), (1, 0, 0)],
        "EP": [(0.5, 0, 0.5), (0.5, 0, 0.5)],
        "DE": [(1, 0, 0), (0, 0, 1)],
        "DP": [(0.7, 0, 0.3), (0.3, 0, 0.7)],
        "DM": [(1, 0, 0), (0.5, 0, 0.5)],
        "DB": [(0, 1, 0), (0.5, 0, 0.5)],
    }
    means = 5 * np.array([1, 2.5, 4])
    for category, weights in mixtures.items():
        genes = (truth["category"] == category).to_numpy()
        for power, expected in ((1, means), (2, means + 1.2 * means**2)):
            moments = np.sort([(side[:, genes] ** power).mean(axis=0) for side in sides.values()], axis=0)
            assert_allclose(moments.mean(axis=1), np.dot(weights, expected), rtol=0.015)
        assert set(np.sign(truth["log2fc"][genes])) == ({-1, 1} if category in ("DE", "DP", "DM") else {0})


def test_fold_changes_are_gamma_with_a_relative_size_per_cell_type():
    truth = ds.simulate("de", rng=0, n_cells=1, categories={"DE": 0.5}, lfc=1.5, relative_lfc=[1, 2, 0]).uns["truth"]
    sizes = truth[truth["category"] == "DE"].assign(size=truth["log2fc"].abs()).groupby("cell_type")["size"]
    assert sizes.mean().to_dict() == pytest.approx({"type1": 1.5, "type2": 3}, rel=0.04)
    assert_allclose(sizes.std() / sizes.mean(), 0.5, rtol=0.06)


def test_three_groups_have_a_true_truth_for_every_pair():
    shares = [{"DE": 0.2}, {"DE": 0.1, "DM": 0.2}]
    data = ds.simulate(
        "de", plain_reference(), rng=1, conditions=list("XYZ"), categories=shares, n_cells=3000, lfc=[1, 2]
    )
    sides, truth = by_condition(data), data.uns["truth"]
    for contrast, rows in truth.groupby("contrast"):
        assert_allclose(
            np.log2(sides[contrast[0]].mean(axis=0) / sides[contrast[-1]].mean(axis=0)), rows["log2fc"], atol=0.08
        )
        assert (rows["category"].isin(["EE", "EP"]) == (rows["log2fc"] == 0)).all()
    assert (truth["log2fc"] != 0).groupby(truth["contrast"]).sum().to_dict() == {
        "Y vs X": 24,
        "Z vs X": 36,
        "Z vs Y": 60,
    }


def log_pseudobulks(data, **keys):
    bulk = ds.aggregate(data, **{"sample": "sample"} | keys)
    return bulk.obs, np.log(bulk.X / bulk.X.sum(axis=1, keepdims=True) + 1e-7)


def test_type_genes_mark_cell_types_and_branches():
    data = ds.simulate("null", rng=0, n_genes=400, n_cell_types=4, type_genes=0.05, hierarchy=[[0, 1], [2, 3]])
    _, logs = log_pseudobulks(data, sample="cell_type")
    assert data.var["marker_of"].value_counts().drop("").to_dict() == dict.fromkeys(
        ["type1", "type2", "type3", "type4", "type1 + type2", "type3 + type4"], 20
    )
    for name, members in (("type2", [1]), ("type3 + type4", [2, 3])):
        own = logs[:, data.var["marker_of"] == name]
        assert np.median(own[members].min(axis=0) - np.delete(own, members, axis=0).max(axis=0)) > 1


@pytest.mark.parametrize(("changes", "column"), [({"paired": True}, "donor"), ({"n_batches": 2}, "batch")])
def test_donors_and_batches_are_shared_between_conditions(changes, column):
    data = ds.simulate("null", rng=0, n_genes=200, n_cell_types=1, n_cells=1000, n_samples=2, **changes)
    obs, logs = log_pseudobulks(data)
    assert data.uns["design"] == f"~ {column} + condition"
    assert obs[column].iloc[0] == obs[column].iloc[2] != obs[column].iloc[1]
    assert np.median(np.abs(logs[0] - logs[2])) < 0.6 * np.median(np.abs(logs[0] - logs[1]))


def test_unbalanced_samples_and_cells():
    obs = ds.simulate("null", rng=0, n_genes=20, n_cell_types=2, n_samples=(1, 2), n_cells=[[5, 0], [1, 2], [3, 4]]).obs
    assert pd.crosstab(obs["sample"], obs["cell_type"]).to_numpy().tolist() == [[5, 0], [1, 2], [3, 4]]
    assert list(obs["sample"].unique()) == ["A.1", "B.1", "B.2"]


def test_pseudobulks_have_the_moments_of_summed_cells():
    scenario = ds.sim.MuscatScenario({"DM": 1}, n_samples=150, n_cells=20, lfc_shape=np.inf)
    population = scenario.population(plain_reference(dispersion=1.0), np.random.default_rng(0))
    direct = population.pseudobulks(np.random.default_rng(1)).X[:150]
    summed = ds.aggregate(population.cells(np.random.default_rng(2)).to_anndata(), sample="sample").X[:150]
    assert_allclose([(direct.mean(0) / summed.mean(0)).mean(), direct.var(0).sum() / summed.var(0).sum()], 1, rtol=0.05)


def test_unequal_bcv_gives_the_papers_bcvs():
    data = ds.simulate("unequal-bcv", rng=0, n_genes=1500, n_changed=10, depth=1500)
    result = ds.compare(data, sample="sample", condition="condition", contrasts=[ds.Pairs()], method="voom")
    assert_allclose(result.diagnostics.groups["bcv"], [0.20, 0.22, 0.26, 0.28], atol=0.02)
    both = result.table.merge(data.uns["truth"].query("category == 'DE'"), on=["contrast", "gene"])
    assert (data.uns["truth"]["log2fc"].abs() == 1).sum() == 6 * 20
    assert (both["log2fc_x"] * both["log2fc_y"]).median() == pytest.approx(1, abs=0.1)


def test_cells_of_the_copula_are_negative_binomial():
    data = ds.simulate(
        "equal-bcv", plain_reference(), rng=0, n_genes=50, n_changed=0, depth=200, n_samples=50, n_cells=10
    )
    counts = data.X.toarray()
    assert_allclose([counts.mean(), counts.var(), (counts == 0).mean()], [4, 4 + 0.5 * 16, 1 / 9], rtol=0.03)


def test_unequal_cells_follow_the_paper():
    cells = ds.simulate("unequal-both", rng=0, n_genes=8, n_changed=1).obs["sample"].value_counts(sort=False)
    assert (cells / 250).tolist() == [1, 1, 1, 1, 0.8, 0.8, 1, 2, 2, 1, 3, 3]


@pytest.mark.parametrize("name", ["mixed", "unequal-bcv"])
def test_a_seed_gives_the_same_data_on_any_thread_count_and_in_a_file(name, tmp_path):
    options = {"n_genes": 300, "n_cells": 15}
    first, second, other = (ds.simulate(name, rng=seed, n_jobs=n, **options) for seed, n in ((3, 1), (3, 4), (4, 1)))
    ds.sim.simulate_to_file(tmp_path / "s.h5ad", name, rng=3, **options)
    stored = anndata.read_h5ad(tmp_path / "s.h5ad")
    assert (first.X != second.X).nnz == (first.X != stored.X).nnz == 0 < (first.X != other.X).nnz
    assert stored.uns["truth"].astype(object).to_numpy().tolist() == first.uns["truth"].to_numpy().tolist()


@pytest.mark.parametrize("aggregated", [False, True])
def test_relabelling_keeps_real_counts_and_thinning_plants_the_truth(aggregated):
    cells = make_cells(donors=10, levels=("ctrl",), cells=60)
    real = ds.aggregate(cells, sample="sample", cell_type="type") if aggregated else cells
    keys = {"sample": "sample", "cell_type": "type"}
    plain = ds.simulate("relabelled", real, rng=0, **keys)
    assert (plain.X != real.X).sum() == 0
    assert plain.obs.groupby("sample", observed=True)["condition"].first().value_counts().tolist() == [5, 5]
    thinned = ds.simulate("thinned", real, rng=0, share_changed=0.3, **keys)
    kept = [ds.aggregate(d, sample="condition", cell_type="cell_type").X for d in (thinned, plain)]
    assert_allclose(
        np.diff(np.log2(kept[0] / kept[1]).reshape(2, 2, -1), axis=1).ravel(), thinned.uns["truth"]["log2fc"], atol=0.3
    )
    assert ds.simulate("relabelled", real, rng=0, n_samples=(2, 3), **keys).obs["sample"].nunique() == 5


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("dee", {}, "Did you mean 'de'"),
        ("de", {"cells": 5}, "Did you mean 'n_cells'"),
        ("de", {"categories": {"DE": 0.7, "DP": 0.7}}, "add up to 1.4"),
        ("de", {"categories": {"XX": 0.1}}, "no category 'XX'"),
        ("de", {"n_cells": -1}, "n_cells must be a whole number"),
        ("de", {"n_cells": [1, 2]}, "n_cells must be one number"),
        ("de", {"n_cells": 10**7}, "cells in all"),
        ("de", {"n_cells": 10**6, "n_genes": 10**4}, "Write it to a file"),
        ("de", {"lfc": np.nan}, "lfc must be"),
        ("de", {"paired": True, "n_samples": (2, 3)}, "same n_samples"),
        ("de", {"conditions": ["A", "A"]}, "different names"),
        ("de", {"hierarchy": [[0, 0]]}, "once"),
        ("de", {"type_genes": 0.5}, "more than all genes"),
        ("de", {"rng": -1}, "rng must be"),
        ("equal-bcv", {"correlation": 2}, "correlation must be"),
        ("equal-bcv", {"dispersion": (1, 2)}, "or 4 of them"),
        ("thinned", {}, "needs real counts"),
    ],
)
def test_bad_parameters_are_refused(name, changes, message):
    with pytest.raises(ds.InputError, match=message):
        ds.simulate(name, **changes)
