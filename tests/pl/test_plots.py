import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.text import Text

import diffstate as ds
from tests.helpers import STIM, make_hostile_cells

OF_RESULTS = "mds sample_sizes abundances mean_variance sample_weights dispersions p_values hits upset heatmap"


@pytest.fixture(autouse=True)
def closing_figures():
    pyplot.switch_backend("agg")
    style = dict(matplotlib.rcParams)
    yield
    pyplot.close("all")
    assert dict(matplotlib.rcParams) == style


@pytest.fixture(scope="module")
def hostile():
    cells = make_hostile_cells()
    cells.obsm["X_umap"] = np.random.default_rng(0).normal(size=(cells.n_obs, 2))
    return cells, ds.compare(cells, **STIM)


def drawn(plot):
    """The texts of a plot. Drawing fails if one is typeset as a formula."""
    plot.figure.savefig(io.BytesIO(), format="png", dpi=30)
    return " ".join(text.get_text() for text in plot.figure.findobj(Text)).replace("\\$", "$")


@pytest.mark.parametrize("name", OF_RESULTS.split())
def test_labels_stay_text(hostile, name):
    assert "$x^$" in drawn(getattr(ds.pl, name)(hostile[1]))


def test_plots_of_genes_and_cells(hostile):
    cells, result = hostile
    coefficients, sets = ds.effect_coefficients(result, cells), ds.enrich(result, {"$s^$": cells.var_names[:6]})
    for plot in (ds.pl.volcano, ds.pl.ma):
        assert "$g^$" in drawn(plot(result, "$x^$"))
    for data in (None, cells):
        assert "$g^$" in drawn(ds.pl.expression(result, "$g^$<i>", data=data))
    assert "$s^$" in drawn(ds.pl.enrichment(sets, "=1+1"))
    assert "$x^$" in drawn(ds.pl.effect_violins(result, coefficients))
    assert len(ds.pl.effect_embedding(coefficients, cells).collections[-1].get_offsets()) == cells.n_obs


def test_the_volcano_draws_the_table_on_the_given_axes(cells):
    result, ax = ds.compare(cells, **STIM), pyplot.subplots()[1]
    assert ds.pl.volcano(result, "B", ax=ax) is ax
    points, rows = np.vstack([own.get_offsets() for own in ax.collections]), result.table.query("cell_type == 'B'")
    np.testing.assert_allclose(np.sort(points, axis=0), np.sort([rows["log2fc"], -np.log10(rows["p_value"])]).T)
    with pytest.raises(ds.InputError, match="cell_type"):
        ds.pl.volcano(result)


def test_the_anndatas_own_colours_survive_saving(cells, tmp_path):
    cells.obs["type"], cells.uns["type_colors"] = pd.Categorical(cells.obs["type"], ["T", "B"]), ["#112233", "#445566"]
    ds.compare(cells, **STIM).save(tmp_path / "out")
    legend = ds.pl.mds(ds.load(tmp_path / "out")).get_legend()
    colours = {
        text.get_text(): to_hex(mark.get_color())
        for text, mark in zip(legend.texts, legend.legend_handles, strict=True)
    }
    assert (colours["T"], colours["B"]) == ("#112233", "#445566")


@pytest.mark.parametrize("name", ["mds", "sample_sizes", "abundances", "mean_variance", "sample_weights"])
def test_a_numeric_condition(cells, name):
    result = ds.compare(cells, sample="sample", cell_type="type", condition="age")
    assert "B" in drawn(getattr(ds.pl, name)(result)).split()


def test_plots_of_simulations():
    scenario = {"$s^$": ds.sim.MuscatScenario({"DE": 0.2}, n_genes=200, n_cells=30, n_cell_types=1)}
    scores = ds.benchmark({"$m^$": "voom", "default": "hetql"}, scenario, 2)
    for plot in (ds.pl.tpr_fdr, ds.pl.fold_changes, ds.pl.concordance, ds.pl.run_times, ds.pl.ranking):
        assert "$m^$" in drawn(plot(scores))
    reference = ds.sim.fit_reference(
        ds.simulate("null", rng=0, n_genes=600, n_cell_types=1, n_samples=2), sample="sample", min_genes=10
    )
    assert "simulated" in drawn(ds.pl.reference_check(ds.sim.check_reference(reference)))
    assert "300 cells" in drawn(ds.pl.power(ds.power(reference, samples=[3], cells=[300], log2fc=[1], replicates=2)))


def test_a_long_legend_stays_inside_the_figure():
    methods = {f"a method with a long name {index}": "voom" for index in range(20)}
    scenarios = {name: ds.sim.MuscatScenario({"DE": 0.2}, n_genes=100, n_cell_types=1, n_cells=20) for name in "abcd"}
    figure = ds.pl.tpr_fdr(ds.benchmark(methods, scenarios, 1))
    figure.draw_without_rendering()
    assert figure.legends[0].get_window_extent().y0 >= 0
