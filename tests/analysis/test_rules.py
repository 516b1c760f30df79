"""Rules 1 to 4 and 6: replicates, exclusions, absence, direction and labels."""

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import diffstate as ds
from diffstate.design.formula import quoted
from tests.helpers import STIM, make_cells


def test_barcodes_are_not_samples(cells):
    cells.obs["barcode"] = cells.obs_names
    cells.obs["n_cells"] = 500
    with pytest.raises(ds.InputError, match="cells are not replicates"):
        ds.compare(cells, **STIM | {"sample": "barcode"}, min_cells=1)


def test_no_replicates(cells):
    with pytest.raises(ds.InputError, match=r"no replicates.*'ctrl' has 1 sample"):
        ds.compare(cells, **STIM | {"sample": "stim"})


@pytest.mark.parametrize("marker", ["aggregate", "psbulk_cells", "psbulk_n_cells", "n_obs_aggregated", "keyword"])
def test_rows_are_samples_only_when_something_says_so(cells, marker):
    bulk = ds.aggregate(cells[5:], sample="sample", cell_type="type")
    bare = anndata.AnnData(bulk.X, bulk.obs, bulk.var)
    with pytest.raises(ds.InputError, match="aggregated=True"):
        ds.compare(bare[bare.obs["type"] == "B"], **STIM)
    with pytest.raises(ds.InputError, match="aggregated=True"):
        ds.compare(bare, **STIM)
    if marker not in ("aggregate", "keyword"):
        bare.obs = bare.obs.rename(columns={"n_cells": marker})
    if marker == "n_obs_aggregated":
        bare = anndata.AnnData(None, bare.obs, bare.var, layers={"sum": bare.X})
    options = STIM | {"min_cells": 16, "method": "edger-ql"}
    result = ds.compare(bulk if marker == "aggregate" else bare, **options, aggregated=marker == "keyword")
    np.testing.assert_array_equal(result.table["p_value"], ds.compare(cells[5:], **options).table["p_value"])
    assert result.excluded["reason"].tolist() == ["15 cells, fewer than min_cells=16"]


def test_repeated_donors_must_be_in_the_design_or_declared_independent(cells):
    cells.obs["person"], cells.obs["visit"] = cells.obs["donor"] // 2, cells.obs["sample"]
    options = STIM | {"sample": ["person", "visit"]}
    with pytest.raises(ds.InputError, match=r"'person' repeats.*design='~ person \+ stim'.*independent_samples=True"):
        ds.compare(cells, **options)
    assert len(ds.compare(cells, **options, design="~ person + stim").table)
    assert ds.compare(cells, **options, independent_samples=True).table.equals(ds.compare(cells, **STIM).table)


def test_pairing_is_suggested(cells):
    with pytest.warns(ds.DesignWarning, match=r"~ donor \+ stim"):
        result = ds.compare(cells, **STIM | {"sample": ["donor", "stim"]})
    assert "not paired" in result.summary()


def test_nothing_vanishes():
    cells = make_cells(types=("B", "T", "rare"), levels=("ctrl", "stim", "lone"))
    obs, dense = cells.obs, cells.X.toarray()
    dense[:, 58], dense[:, 59] = 0, np.arange(len(dense)) % 50 == 0
    dense[(obs["sample"] == "s4") & (obs["type"] == "B")] = 0
    cells.X = dense
    obs["doublet"] = np.arange(len(obs)) % 20 == 19
    obs.loc[["c0", "c1"], "type"] = None
    position = np.arange(len(obs)) % 20
    small = (obs["type"] == "rare") | ((obs["sample"] == "s1") & (obs["type"] == "T"))
    absent = (obs["stim"] == "lone") & (obs["donor"] > 0) & (obs["type"] == "T")
    result = ds.compare(cells[~absent & ~(small & (position > 2))], **STIM, where={"doublet": False})

    def reasons(kind, cell_type):
        rows = result.excluded[(result.excluded["kind"] == kind) & (result.excluded["cell_type"] == cell_type)]
        return dict(zip(rows["name"], rows["reason"], strict=True))

    assert reasons("cells", "") == {"type": "2 cells: 'type' is missing"}
    assert reasons("cells", "B") == {"doublet": "12 cells: 'doublet' is not among those selected ('False')"}
    assert reasons("sample", "B") == {"s4": "no counts"}
    assert reasons("sample", "T") == {
        "s1": "3 cells, fewer than min_cells=10",
        "s2": "its level 'lone' has fewer than min_samples=2 samples",
        **dict.fromkeys(["s5", "s8", "s11"], "no cells"),
    }
    assert list(reasons("contrast", "T")) == ["lone vs ctrl"]
    assert list(reasons("cell_type", "rare")) == ["rare"]
    for cell_type in ("B", "T"):
        assert reasons("gene", cell_type) == {"g58": "no counts", "g59": "too few counts in too few samples"}
        assert result.table.loc[result.table["cell_type"] == cell_type, "gene"].nunique() == 58
    assert result.overview()["samples"].tolist() == [11, 11, 7, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_cells": 21}, r"no sample has min_cells=21 .*the most is 20"),
        ({"min_samples": 5}, "too few replicates"),
        ({"where": {"stim": "ctrl"}}, "only the value 'ctrl'"),
        ({"where": {"type": "NK"}}, "no level of 'type' called 'NK'"),
        ({"where": {"sample": "s0", "stim": "stim"}}, "No cells"),
        ({"design": "~ C(donor) * stim"}, r"(?s)Nothing can be tested.*'B', 'T': no replicates are left"),
    ],
)
def test_nothing_testable_is_an_error_that_says_why(cells, options, message):
    with pytest.raises(ds.InputError, match=message):
        ds.compare(cells, **STIM | options)


def test_all_zero_rows_of_other_tools_are_dropped(cells):
    bulk = ds.aggregate(cells, sample="sample", cell_type="type")
    padded = anndata.AnnData(bulk.X.copy(), bulk.obs.drop(columns="n_cells"), bulk.var)
    padded.X[0] = 0
    first, second = (ds.compare(data, **STIM, aggregated=True) for data in (padded, padded[1:]))
    assert first.table.equals(second.table)
    assert first.excluded["reason"].tolist() == ["no counts"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": None}, "'ctrl', 'stim'.*`reference`"),
        ({"reference": "ctr"}, "'ctrl', 'stim'"),
        ({"contrasts": ["pairs"]}, "not both"),
    ],
)
def test_no_guessed_direction(cells, options, message):
    with pytest.raises(ds.InputError, match=message):
        ds.compare(cells, **STIM | options)


AWKWARD = [
    "CD4+ T",
    "a/b",
    "a_b",
    "a",
    "_index",
    "IFN-β",
    "x:y",
    "=1+1",
    "</td>",
    "NA",
    "1",
    "a vs b",
    ".",
    "[T.a]",
    " ",
]


@given(st.permutations(AWKWARD))
def test_labels_are_data(tmp_path_factory, names):
    cells = make_cells()
    donor, condition, kind, low, high, first, second = names[:7]
    plain = ds.compare(cells, **STIM | {"sample": ["donor", "stim"]}, design="~ donor + stim", method="voom").table
    cells.obs = pd.DataFrame(
        {
            donor: cells.obs["donor"].map(dict(enumerate(names[7:]))),
            condition: cells.obs["stim"].map({"ctrl": low, "stim": high}),
            kind: cells.obs["type"].map({"B": first, "T": second}),
        }
    )
    options = {
        "sample": [donor, condition],
        "cell_type": kind,
        "condition": condition,
        "reference": low,
        "method": "voom",
    }
    options["design"] = f"~ {quoted(donor)} + {quoted(condition)}"
    ds.compare(cells, **options).save(folder := tmp_path_factory.mktemp("labels"))
    table = ds.load(folder).table
    assert set(table["contrast"]) == {f"{high} vs {low}"}
    np.testing.assert_allclose(table.loc[table["cell_type"] == first, "p_value"], plain["p_value"][:60], rtol=1e-6)
    assert ds.compare(folder / "pseudobulk.h5ad", **options).table.equals(table)


def test_joined_labels_do_not_collide(cells):
    cells.obs["a"] = cells.obs["sample"].replace({"s0": "x, y", "s2": "x"})
    cells.obs["b"] = cells.obs["sample"].replace({"s0": "z", "s2": "y, z"})
    assert ds.aggregate(cells, sample=["a", "b"]).obs["n_cells"].tolist() == [40] * 8


@pytest.mark.parametrize("reference", [False, "False", "false", np.False_])
def test_booleans_and_integers_as_levels_and_column_names(cells, reference):
    cells.obs = pd.DataFrame(
        {0: pd.factorize(cells.obs["sample"])[0], True: cells.obs["stim"] == "stim", 7: 3}, cells.obs_names
    )
    table = ds.compare(cells, sample=0, condition=True, cell_type=7, reference=reference).table
    assert table.iloc[0, :3].tolist() == ["3", "True vs False", "g0"]


def test_a_table_of_samples_by_cell_types_is_no_table_of_replicates(cells):
    bulk = ds.aggregate(cells, sample="sample", cell_type="type")
    table = ds.read_table(bulk.to_df().T, bulk.obs)
    question = {"condition": "stim", "reference": "ctrl"}
    with pytest.raises(ds.InputError, match="sample='sample' and cell_type='type'"):
        ds.compare(table, **question)
    for remedy, n_samples in (
        ({"sample": "sample", "cell_type": "type"}, 8),
        ({"cell_type": "type"}, 8),
        ({"where": {"type": "B"}}, 8),
        ({"design": "~ stim + (1 | sample)"}, 16),
        ({"independent_samples": True}, 16),
    ):
        assert set(ds.compare(table, **question, **remedy).overview()["samples"]) == {n_samples}
    assert set(ds.compare(bulk, **question).overview()["samples"]) == {8}
