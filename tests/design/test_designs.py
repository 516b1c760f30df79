"""Each kind of design recovers what was planted; rule 7: a design means what it says."""

import numpy as np
import pandas as pd
import pytest

import diffstate as ds
from tests.helpers import BULK, STIM, make_cells, make_samples


def planted(result, column="log2fc"):
    rows = result.table[result.table["gene"].isin([f"g{i}" for i in range(10)])]
    return rows.groupby("contrast", sort=False)[column].median().to_dict()


def about(expected):
    return pytest.approx(expected, abs=0.08)


@pytest.fixture
def three():
    return make_samples({"group": list("ABC" * 4)}, [0, 1, 3] * 4)


@pytest.fixture
def crossed():
    obs = pd.DataFrame({"drug": ["no", "yes"] * 6, "sex": ["F"] * 4 + ["M"] * 8, "donor": list("aabbccddeeff")})
    return make_samples(obs, (obs["drug"] == "yes") * np.where(obs["sex"] == "F", 2, 0.5) + (obs["sex"] == "M"))


@pytest.mark.parametrize("method", ["edger-ql", "voom", "deseq2"])
def test_three_groups(three, method):
    def run(**options):
        return ds.compare(three, **BULK, condition="group", method=method, **options)

    assert planted(run(reference="B")) == about({"A vs B": -1, "C vs B": 2})
    assert planted(run(contrasts=[ds.Pairs()])) == about({"B vs A": 1, "C vs A": 3, "C vs B": 2})
    mixed = run(contrasts=[ds.Contrast(["B", "C"], "A"), ds.VersusRest("C"), ds.Joint("group")])
    assert planted(mixed) == pytest.approx(
        {"mean(B, C) vs A": 2, "C vs rest": 2.5, "joint(group)": np.nan}, abs=0.08, nan_ok=True
    )
    assert planted(mixed, "fdr")["joint(group)"] < 1e-10


@pytest.mark.parametrize("design", ["~ drug * sex", "~ 0 + sex:drug", "~ sex / drug", "~ donor + drug * sex"])
def test_interactions(crossed, design):
    female, male = (ds.Contrast({"drug": "yes", "sex": sex}, {"drug": "no", "sex": sex}) for sex in "FM")
    contrasts = [female, male, female - male, ds.Contrast("yes", "no"), ds.Joint("sex:drug")]
    result = ds.compare(crossed, **BULK, condition="drug", design=design, contrasts=contrasts, method="voom")
    assert list(planted(result).values())[:4] == about([2, 0.5, 1.5, 1.25])
    assert list(planted(result))[2] == "(yes vs no within sex=F) - (yes vs no within sex=M)"
    p_values = result.table["p_value"].to_numpy().reshape(5, -1)
    np.testing.assert_allclose(p_values[2], p_values[4], rtol=1e-6)


@pytest.mark.parametrize("method", ["edger-ql", "edger-lrt", "voom", "voom-qw", "deseq2"])
def test_equivalent_formulas_give_equal_p_values(three, method):
    three.obs["batch"] = list("xxxxxyyyyzzz")
    three.obs["age"] = np.linspace(20, 70, 12) ** 1.1
    three.obs["born"] = 2024.5 - three.obs["age"]
    three.obs["ranked"] = pd.Categorical(three.obs["batch"], list("zxy"), ordered=True)
    designs = ["~ batch + age + group", "~ 0 + group + born + C(batch)", "~ group + ranked + poly(age, 1)"]
    first, *others = (
        ds.compare(three, **BULK, condition="group", contrasts=["C vs B"], design=d, method=method).table
        for d in designs
    )
    for other in others:
        np.testing.assert_allclose(other["p_value"], first["p_value"], rtol=1e-6)


def test_numeric_condition_is_a_slope_and_with_a_reference_a_category():
    data = make_samples({"dose": [1, 2, 4] * 3}, [0, 1, 2] * 3)
    assert planted(ds.compare(data, **BULK, condition="dose", design="~ log2(dose)")) == about(
        {"slope of log2(dose)": 1}
    )
    assert planted(ds.compare(data, **BULK, condition="dose")) == about({"slope of dose": 0.64})
    for options in ({"reference": 1}, {"reference": "1.0"}, {"contrasts": [ds.Contrast(2, 1), ds.Contrast(4, 1)]}):
        assert planted(ds.compare(data, **BULK, condition="dose", **options)) == about({"2 vs 1": 1, "4 vs 1": 2})


def test_splines_find_a_bump_that_a_slope_misses():
    time = np.tile(np.arange(7.0), 2)
    data = make_samples({"time": time}, np.sin(time / 6 * np.pi))
    assert planted(ds.compare(data, **BULK, condition="time"), "p_value")["slope of time"] > 0.2
    curve = {"condition": "time", "design": "~ ns(time, 3)"}
    assert planted(ds.compare(data, **BULK, **curve), "fdr")["joint(time)"] < 1e-6
    assert planted(ds.compare(data, **BULK, **curve, contrasts=["3 vs 0"])) == about({"3 vs 0": 1})


def test_a_covariate_may_differ_by_cell_type(cells):
    cells.obs["quality"] = np.random.default_rng(0).normal(size=16).repeat(20)
    together = ds.compare(cells, **STIM, design="~ quality + stim").table
    alone = ds.compare(cells, **STIM, design="~ quality + stim", where={"type": "T"}).table
    np.testing.assert_array_equal(together["p_value"][60:], alone["p_value"])
    assert not np.allclose(alone["p_value"], ds.compare(cells, **STIM).table["p_value"][60:])


def test_cell_types_as_groups_are_paired_by_sample():
    cells = make_cells(levels=("B", "NK", "T"), types=("any",))
    result = ds.compare(cells, sample="donor", cell_type="stim", condition="stim", contrasts=["T vs rest", "NK vs B"])
    assert result.run.settings["design"] == "~ donor + stim"
    assert result.matrix(column="log2fc").iloc[:, :5].median(axis=1).to_dict() == pytest.approx(
        {"T vs rest": 2, "NK vs B": 0}, abs=0.25
    )


def test_a_missing_level_costs_only_its_own_contrasts():
    cells = make_cells(levels=("A", "B", "C"))
    cells = cells[~((cells.obs["type"] == "T") & (cells.obs["stim"] == "A"))]
    result = ds.compare(cells, **STIM | {"reference": None}, contrasts=["pairs", "joint(stim)", "C vs rest"])
    table = result.table[result.table["cell_type"] == "T"]
    assert list(table["contrast"].unique()) == ["C vs B", "joint(stim)", "C vs rest"]
    np.testing.assert_allclose(*table["p_value"].to_numpy().reshape(3, -1)[[0, 2]])
    assert result.excluded.query("kind == 'contrast'")["name"].tolist() == ["B vs A", "C vs A"]
    assert "'joint(stim)' is tested without 'A'" in result.summary()


def test_integer_codes_are_never_a_slope(cells):
    paired = ds.compare(cells, **STIM | {"sample": ["donor", "stim"]}, design="~ donor + stim")
    assert "'donor' is a category with 4 levels" in paired.summary()
    with pytest.raises(ds.InputError, match=r"C\(donor\).*numeric\(donor\)"):
        ds.compare(cells, **STIM, design="~ donor + stim")
    assert ds.compare(cells, **STIM, design="~ C(donor) + stim").table.equals(paired.table)
    assert "'donor' is a number" in ds.compare(cells, **STIM, design="~ numeric(donor) + stim").summary()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (
            lambda o: o.assign(age=o["age"].where(o["sample"] != "s3")),
            {"design": "~ age + stim"},
            "missing for the samples 's3'",
        ),
        (
            lambda o: o.assign(age=o["age"].where(o.index != "c0", 1.5)),
            {"design": "~ age + stim"},
            "varies.*samples 's0'",
        ),
        (lambda o: o.assign(age=o["age"].astype(str)), {"design": "~ age + stim"}, "looks like numbers"),
        (lambda o: o, {"sample": "donor"}, r"varies within the samples '0', '1'.*sample=\['donor', 'stim'\]"),
        (
            lambda o: o.assign(sex=o["stim"] + "!"),
            {"design": "~ age + sex + stim"},
            r"'stim' is confounded \(aliased\) with 'sex',",
        ),
        (lambda o: o.assign(twice=o["age"] * 2), {"design": "~ age + twice + stim"}, "'twice' is confounded.*'age'"),
        (lambda o: o.assign(site="x"), {"design": "~ site + stim"}, "'site' has the same value"),
        (lambda o: o, {"design": "~ age"}, "leaves out the condition"),
        (lambda o: o, {"design": "~ agee + stim"}, "Did you mean 'age'"),
        (lambda o: o, {"design": "~ log(donor) + stim"}, "above zero"),
        (lambda o: o, {"design": "~ 0 + age", "condition": "age", "reference": None}, "forces expression to zero"),
    ],
)
def test_unsound_designs_are_refused(cells, change, options, message):
    cells.obs = change(cells.obs)
    with pytest.raises(ds.InputError, match=message):
        ds.compare(cells, **STIM | options)


@pytest.mark.parametrize(
    ("contrast", "message"),
    [
        (ds.Contrast("yes", "yes"), "all zero"),
        (ds.Contrast("yes", []), "mean against zero"),
        (ds.Contrast("yes", None), "mean against zero"),
        (ds.Contrast("yes", "no") - ds.Contrast("yes", "no"), "all zero"),
        (ds.Contrast({"drug": "yes", "sex": "F"}, "no"), "same columns"),
        ("yes vs no within sex=F", "same at every value of 'sex'"),
        ("yes vs no within donor=a", "no column in the design"),
        (ds.Joint("drug:sex"), "no term in the design"),
        ([1, -1], "not a contrast"),
    ],
)
def test_meaningless_contrasts_are_refused(crossed, contrast, message):
    with pytest.raises(ds.InputError, match=message):
        ds.compare(crossed, **BULK, condition="drug", design="~ drug + sex", contrasts=[contrast])


def test_confounding_within_one_cell_type_is_named_and_spares_the_others(cells):
    cells.obs["batch"] = np.where(cells.obs["type"] == "T", cells.obs["stim"], cells.obs["donor"] % 2)
    result = ds.compare(cells, **STIM, design="~ age + batch + stim")
    assert set(result.table["cell_type"]) == {"B"}
    assert result.excluded.query("kind == 'contrast'")["reason"].item() == "'stim' is confounded (aliased) with 'batch'"
