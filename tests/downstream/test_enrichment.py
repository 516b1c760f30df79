import gzip

import numpy as np
import pytest
from scipy import sparse, stats

import diffstate as ds
from diffstate.stats.gene_sets import hypergeometric_tail, mean_correlation, rank_sum_test
from tests.helpers import STIM, make_correlated_sets, recorded

SETS = {"planted": [f"g{index}" for index in range(6)], "other": [f"g{index}" for index in range(20, 30)]}


def test_hypergeometric_tail():
    sizes, found = np.array([5, 5, 40, 300, 999]), np.array([0, 5, 12, 70, 80])
    np.testing.assert_allclose(
        hypergeometric_tail(found, sizes, 80, 1000), stats.hypergeom.sf(found - 1, 1000, sizes, 80)
    )


def test_rank_test_and_correlation_against_limma():
    r = recorded("gene_sets")
    members = sparse.csr_array(r["members"])
    for rho in (0.01, 0.2):
        np.testing.assert_allclose(rank_sum_test(members, r["scores"], rho)[1], r[f"rank_{rho}"], rtol=1e-6)
    np.testing.assert_allclose(
        mean_correlation(members, r["values"] - r["values"].mean(axis=0)), r["correlation"], 1e-6
    )


def test_the_universe_is_the_tested_genes(cells):
    cells.X = cells.X.multiply(np.arange(60) < 50).tocsr()
    table = ds.enrich(ds.compare(cells, **STIM), {"planted": [*SETS["planted"], "g55", "absent"]})
    up = table.query("cell_type == 'B' and direction == 'up'").iloc[0]
    assert (up["size"], up["hits"], up["genes"]) == (6, 5, "g0, g1, g2, g3, g4")
    assert up["p_value"] == pytest.approx(stats.hypergeom.sf(4, 50, 6, 5))


def test_the_rank_test_holds_its_level_in_correlated_sets_and_finds_a_change(cells):
    studies = [make_correlated_sets(seed) for seed in range(6)]
    results = [(ds.compare(data, **STIM | {"cell_type": None}, aggregated=True), sets) for data, sets in studies]
    own, fixed = (
        np.mean([ds.enrich(*pair, test="rank", correlation=rho)["p_value"] < 0.05 for pair in results])
        for rho in (None, 0.01)
    )
    assert 0.01 < own < 0.065 < 0.15 < fixed
    best = ds.enrich(ds.compare(cells, **STIM), SETS, test="rank").iloc[0]
    assert (best["gene_set"], best["direction"]) == ("planted", "up")


def test_gmt_files_and_gene_names(cells, tmp_path):
    lines = "".join("\t".join([name, "", *genes, genes[0], ""]) + "\r\n" for name, genes in SETS.items())
    (tmp_path / "sets.gmt.gz").write_bytes(gzip.compress(lines.encode()))
    expected = ds.enrich(ds.compare(cells, **STIM), SETS)
    cells.var["symbol"], cells.var_names = cells.var_names, "ENSG" + cells.var_names
    result = ds.compare(cells, **STIM)
    assert ds.enrich(result, tmp_path / "sets.gmt.gz", gene_column="symbol").equals(expected)
    with pytest.raises(ds.InputError, match="gene_column"):
        ds.enrich(result, SETS)


def test_a_corrupt_gzipped_gmt_file_is_named(cells, tmp_path):
    (tmp_path / "sets.gmt.gz").write_bytes(gzip.compress(b"set\t\tg0\tg1\n")[:10] + b"\xff" * 30)
    with pytest.raises(ds.InputError, match="Cannot read the gene sets in"):
        ds.enrich(ds.compare(cells, **STIM), tmp_path / "sets.gmt.gz")
