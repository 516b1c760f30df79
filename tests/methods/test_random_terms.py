"""Random terms on pseudobulks, from the formula to the result."""

import anndata
import numpy as np
import pandas as pd
import pytest

import diffstate as ds
from diffstate.design.formula import parse_formula
from tests.helpers import BULK, make_samples

QUESTION = BULK | {"condition": "group", "reference": "A"}


@pytest.fixture(scope="module")
def visits():
    """Twelve donors in two groups at three times. Donors differ greatly, and nothing else does."""
    donor, time = np.divmod(np.arange(36), 3)
    obs = {
        "donor": donor,
        "time": time + 0.5,
        "group": np.where(donor % 2, "B", "A"),
        "pool": (donor + 2 * time) % 5,
        "one": "x",
    }
    data = make_samples(obs, genes=1500)
    data.X = np.rint(data.X * np.random.default_rng(1).lognormal(0, 0.2, (12, 1500))[donor])
    return data


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("(1|a) + b", "~ b + (1 | a)"),
        ("~ b * c + (1 | a / `d e`)", "~ b + c + b:c + (1 | a) + (1 | a:`d e`)"),
        ("~ b + (log(t) || a) + (0 + t | c) + (1 | a) + (1|a)", "~ b + (1 + log(t) || a) + (0 + t | c) + (1 | a)"),
    ],
)
def test_random_terms_are_read(text, read):
    assert str(parse_formula(text)) == read
    assert parse_formula(read) == parse_formula(text)


@pytest.mark.parametrize(
    "text", ["~ b * (1 | a)", "~ b + 1 | a", "~ b + (0 | a)", "~ b + (1 | log(a))", "~ b - (1 | a)", "~ b + (1 | 1)"]
)
def test_malformed_random_terms_are_refused(text):
    with pytest.raises(ds.InputError, match="Cannot read"):
        parse_formula(text)


@pytest.mark.parametrize("random", ["(1 | donor)", "(1 | donor) + (1 | pool)", "(time | donor)", "(time || donor)"])
def test_dream_is_chosen_and_holds_its_level(visits, random):
    result = ds.compare(visits, **QUESTION, design=f"~ time + group + {random}")
    assert result.run.settings["method"] == "dream"
    assert 0.03 < (result.table["p_value"] < 0.05).mean() < 0.065
    assert result.table["p_value"].notna().mean() > 0.995


@pytest.mark.parametrize("method", ["voom", "voom-qwb", "voom-by-group"])
def test_the_voom_family_takes_a_block(visits, method):
    blocked, plain = (
        ds.compare(visits, **QUESTION, method=method, design=d) for d in ("~ group + (1 | donor)", "~ group")
    )
    assert (blocked.table["p_value"] < 0.05).mean() < 0.065 < 0.2 < (plain.table["p_value"] < 0.05).mean()
    assert "consensus correlation of (1 | donor) is 0.9" in blocked.run.notes[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"design": "~ group + (1 | donor)", "method": "hetql"}, "method='dream'"),
        ({"design": "~ group + (time | donor)", "method": "voom"}, "only one random intercept"),
        ({"design": "~ group + (1 | sample)"}, "single sample"),
        ({"design": "~ group + (1 | one)"}, "single level"),
        ({"design": "~ group + C(pool) + (1 | pool)"}, "already account"),
        ({"design": "~ group + (C(time) | donor)"}, "too few samples"),
        ({"design": "~ time + (group | donor)"}, "leaves out the condition"),
        ({"sample": ["donor", "time"], "design": "~ group + time"}, r"\(1 \| donor\)"),
    ],
)
def test_designs_that_cannot_be_fitted_say_why(visits, options, message):
    with pytest.raises(ds.InputError, match=message):
        ds.compare(visits, **QUESTION | options)


def test_variance_is_put_where_it_came_from(visits):
    data = visits.copy()
    data.X[:, 0] = np.rint(np.exp(data.obs["time"] * 1.5) * 200)
    table = ds.partition_variance(data, **BULK, design="~ C(donor) + (1 | pool) + time")
    shares = table.pivot(index="gene", columns="term", values="share")
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert shares["donor"].median() > 0.85
    assert shares.loc["g0", "time"] > 0.98


def cell_labels(counts, conditions):
    sample, kind = (index.ravel().repeat(counts.ravel()) for index in np.indices(counts.shape))
    obs = pd.DataFrame(
        {"sample": sample, "type": kind, "group": np.array(list(conditions))[sample], "donor": sample % 5}
    )
    return anndata.AnnData(obs=obs.rename(index=str))


@pytest.mark.parametrize("design", [None, "~ group + (1 | donor)", "~ C(donor) + group"])
def test_abundance_calls_the_type_that_changed_and_not_those_that_it_displaced(design):
    rng = np.random.default_rng(0)
    mean = np.tile([600.0, 500, 400, 300, 200, 100, 0.7], (10, 1))
    mean[5:, 0] *= 5
    data = cell_labels(rng.poisson(rng.gamma(100, mean / 100)), "A" * 5 + "B" * 5)
    table = ds.abundance(data, sample="sample", cell_type="type", condition="group", reference="A", design=design)
    assert (table["fdr"] < 0.05).tolist() == [True] + [False] * 6
    assert table["log2fc"][0] == pytest.approx(np.log2(5), abs=0.3)
    assert (table["prop_test"] < table["prop_reference"])[1:6].all()
    assert table["samples_without"][6] > 0
    assert np.isfinite(table["log2fc"]).all()


def test_abundance_is_the_same_from_cells_and_from_pseudobulks(cells):
    cells = cells[np.random.default_rng(0).random(cells.n_obs) < 0.7]
    question = {"sample": "sample", "cell_type": "type", "condition": "stim", "reference": "ctrl"}
    bulk = ds.aggregate(cells, sample="sample", cell_type="type")
    pd.testing.assert_frame_equal(ds.abundance(bulk, **question), ds.abundance(cells, **question))
    with pytest.raises(ds.InputError, match="Say which way"):
        ds.abundance(cells, **question | {"reference": None})
