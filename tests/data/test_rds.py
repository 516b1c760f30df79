"""The files in rds/ were written by validation/r/rds_fixtures.R."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import diffstate as ds
from tests.helpers import STIM

pytest.importorskip("rdata")
FOLDER = Path(__file__).parent / "rds"


@pytest.fixture
def study():
    table = pd.read_csv(FOLDER / "study.csv", index_col=0)
    return anndata.AnnData(table.iloc[:, 5:].astype(float), table.iloc[:, :5])


@pytest.mark.parametrize("name", ["seurat4", "seurat5_split", "sce", "sce_dense"])
def test_objects_give_the_results_of_their_counts(study, name):
    options = STIM | {"design": "~ C(donor) + stim", "where": {"singlet": True}}
    result = ds.compare(FOLDER / f"{name}.rds", **options)
    pd.testing.assert_frame_equal(result.table, ds.compare(study, **options).table, check_exact=True)
    assert "NA" in set(result.table["gene"])


def test_genes_that_a_split_layer_lacks_are_not_taken_for_zeros(study):
    result = ds.compare(FOLDER / "seurat5_split_unequal.rds", **STIM)
    assert result.table.equals(ds.compare(study[:, study.var_names != "g3"], **STIM).table)
    assert "split layers" in result.excluded.query("name == 'g3'")["reason"].item()


@pytest.mark.parametrize("name", ["seurat4", "sce"])
def test_antibodies_on_their_own(study, name):
    antibodies = ds.aggregate(ds.Dataset(FOLDER / f"{name}.rds", features="ADT"), sample="sample")
    np.testing.assert_array_equal(antibodies.X, 10 * ds.aggregate(study, sample="sample").X[:, :4])
    assert "features='ADT'" in ds.compare(FOLDER / f"{name}.rds", **STIM).summary()


def test_muscat_pseudobulks(study):
    result = ds.compare(FOLDER / "muscat_sums.rds", **STIM, method="edger-ql")
    assert result.table["p_value"].equals(ds.compare(study, **STIM, method="edger-ql").table["p_value"])
    assert set(result.pseudobulk.obs["n_cells"]) == {12}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("sce_no_counts", "holds no counts"),
        ("sce_delayed", "dgCMatrix"),
        ("data_frame", "not a Seurat"),
        ("muscat_means", "mean of counts"),
    ],
)
def test_objects_without_usable_counts(name, message):
    with pytest.raises(ds.InputError, match=message):
        ds.compare(FOLDER / f"{name}.rds", **STIM)


def test_a_truncated_file(tmp_path):
    (tmp_path / "cut.rds").write_bytes((FOLDER / "sce.rds").read_bytes()[:2000])
    with pytest.raises(ds.InputError, match=r"Cannot read .*cut\.rds"):
        ds.compare(tmp_path / "cut.rds", **STIM)
