import numpy as np
import pandas as pd
import pytest

import diffstate as ds
from diffstate.kernels.clustering import k_means
from tests.helpers import STIM, make_cells, make_samples, make_shared_response


@pytest.mark.parametrize(
    ("options", "design"),
    [({}, None), ({"sizes": (3, 8), "noise": (2, 1)}, None), ({"sizes": (5, 5), "paired": True}, "~ donor + stim")],
)
def test_the_interaction_test_holds_its_level_under_a_shared_response(options, design):
    results = (
        ds.compare(make_shared_response(seed, **options), **STIM, design=design, aggregated=True) for seed in range(4)
    )
    assert 0.015 < np.mean(pd.concat(ds.interaction(result).genes for result in results)["p_value"] < 0.05) < 0.06


PLANTED = [f"g{index}" for index in range(30)]


def test_the_interaction_test_names_the_cell_type_that_differs():
    found = ds.interaction(ds.compare(make_shared_response(0, (6, 6), own=2), **STIM, aggregated=True))
    hits = found.genes.query("fdr <= 0.05 and gene in @PLANTED")
    assert len(hits) > 15
    assert (hits["most_different"] == "0").mean() > 0.9
    assert found.cell_types.query("cell_type == '0' and gene in @PLANTED")["difference"].mean() == pytest.approx(
        2, abs=0.2
    )


@pytest.fixture(scope="module")
def patterned():
    """Genes 0 to 9 go up in both cell types, 10 to 19 up in B alone, and 20 to 29 down in T alone."""
    data = make_samples({"stim": ["ctrl", "stim"] * 8, "type": np.repeat(["B", "T"], 8)}, genes=400)
    data.obs["sample"] = np.tile(np.arange(8), 2)
    data.X[1::2, :10] *= 8
    data.X[1:8:2, 10:20] *= 8
    data.X[9::2, 20:30] //= 8
    return ds.compare(data, **STIM, aggregated=True)


def test_overlaps(patterned):
    found = ds.overlaps(patterned, min_log2fc=1)
    assert dict(zip(found.sets["cell_types"], found.sets["n_genes"], strict=True)) == {
        ("B", "T"): 10,
        ("B",): 10,
        ("T",): 10,
    }
    assert found.calls.loc[["g0", "g10", "g20"]].to_numpy().tolist() == [[1, 1], [1, 0], [0, -1]]


def test_clusters_are_the_planted_patterns_at_any_thread_count(patterned):
    clusters = ds.cluster_genes(patterned, n_jobs=1)
    assert clusters.genes["cluster"].to_dict() == {f"g{index}": index // 10 + 1 for index in range(30)}
    assert clusters.stability.equals(ds.cluster_genes(patterned, n_jobs=3).stability)
    sets = ds.enrich(patterned, {"own": [f"g{index}" for index in range(10, 20)]}, clusters=clusters)
    assert list(sets.loc[sets["fdr"] < 0.05, "cluster"]) == [2]


def test_k_means_ends_at_a_fixed_point():
    rng = np.random.default_rng(0)
    points, centres, labels = rng.normal(size=(80, 3)), np.zeros((4, 3)), np.zeros(80, np.int64)
    total = k_means(points, rng.random(4), centres, labels, np.zeros(80), np.zeros(4))
    squares = ((points[:, None] - centres) ** 2).sum(axis=2)
    np.testing.assert_array_equal(labels, squares.argmin(axis=1))
    np.testing.assert_allclose(centres, [points[labels == own].mean(axis=0) for own in range(4)])
    assert total == pytest.approx(squares.min(axis=1).sum())


def test_effect_coefficients_against_the_plain_formula(cells):
    result = ds.compare(cells, **STIM)
    counts, found = cells.to_df().astype(float), ds.effect_coefficients(result, cells)
    logs = np.log2(1 + counts.div(counts.sum(axis=1), axis=0) * counts.sum(axis=1).mean())
    for name, hits in result.table.query("fdr <= 0.05 and abs(log2fc) >= 1").groupby("cell_type"):
        scores = logs.loc[cells.obs["type"] == name, hits["gene"]] @ hits["log2fc"].to_numpy()
        np.testing.assert_allclose(found["coefficient"][scores.index], scores / scores.abs().max())
    with pytest.raises(ds.InputError, match="does not hold the counts"):
        ds.effect_coefficients(result, make_cells(seed=1))


def test_hits_that_another_cell_type_expresses_far_more_are_flagged(cells):
    cells.X = cells.X.toarray()
    cells.X[(cells.obs["type"] == "T").to_numpy(), 0] *= 40
    flagged = ds.compare(cells, **STIM).table.query("ambient")
    assert flagged[["cell_type", "gene", "ambient_source"]].to_numpy().tolist() == [["B", "g0", "T"]]
