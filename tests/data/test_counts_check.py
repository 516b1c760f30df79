"""Rule 5: counts are counts."""

import anndata
import numpy as np
import pytest

import diffstate as ds
from tests.helpers import STIM


def normalised(x, total=1e4):
    return x / x.sum(axis=1, keepdims=True) * total


def half_logged(x):
    return np.vstack([x[:160], np.log1p(x[160:])])


SIGNS = {
    "negative": lambda x: (x - x.mean(axis=0)) / x.std(axis=0),
    "same total, as normalised": normalised,
    "no value reaches 20": lambda x: np.log1p(normalised(x))[:, ::-1] * (np.arange(60) > 9),
    "logarithm is undone": lambda x: np.log2(normalised(x, 1e8) + 1),
    "only small values": half_logged,
}


@pytest.mark.parametrize("sign", SIGNS)
def test_transformed_input_is_refused_and_the_counts_are_found(cells, sign):
    counts = cells.X.copy()
    cells.raw = cells
    cells.X = SIGNS[sign](counts.toarray())
    cells.layers.update({"also wrong": cells.X.copy(), "umis": counts})
    with pytest.raises(ds.InputError, match=rf"{sign}.*Counts seem to be in 'umis', 'raw'.*\.raw"):
        ds.compare(cells, **STIM)


def test_says_so_when_there_are_no_counts_and_can_be_overridden(cells):
    cells.X = normalised(cells.X.toarray())
    with pytest.raises(ds.InputError, match="Neither X, a layer nor"):
        ds.aggregate(cells, sample="sample")
    assert len(ds.compare(cells, **STIM, assume_counts=True).table) == 120


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x * np.random.default_rng(0).uniform(0.8, 1, x.shape),  # ambient RNA removed
        lambda x: np.minimum(x, 1),
        lambda x: np.random.default_rng(0).multinomial(500, np.ones(60) / 60, len(x)),  # downsampled to one depth
    ],
)
def test_real_counts_pass(cells, change):
    cells.X = change(cells.X.toarray())
    assert len(ds.compare(cells, **STIM).table)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_values_are_refused_unless_left_out(cells, value):
    cells.X.data[0] = value
    with pytest.raises(ds.InputError, match="NaN or infinite values in 1 row"):
        ds.compare(cells, **STIM, assume_counts=True)
    assert len(ds.compare(cells, **STIM, where={"type": "T"}).table) == 60


def test_negative_sums_cannot_be_vouched_for(cells):
    cells.X = -cells.X
    with pytest.raises(ds.InputError, match="negative"):
        ds.compare(cells, **STIM, assume_counts=True)


def test_means_are_not_taken_for_counts(cells):
    means = ds.aggregate(cells, sample="sample", cell_type="type", stat="mean")
    with pytest.raises(ds.InputError, match=r"mean of counts.*layer='counts'"):
        ds.compare(means, **STIM)
    assert ds.compare(means, **STIM, layer="counts").table.equals(ds.compare(cells, **STIM).table)


def test_means_from_decoupler_and_scanpy_are_refused(cells):
    bulk = ds.aggregate(cells, sample="sample", cell_type="type")
    obs, means = bulk.obs.rename(columns={"n_cells": "psbulk_cells"}), bulk.X / 2
    obs["psbulk_counts"] = 20 * means.sum(axis=1)
    with pytest.raises(ds.InputError, match="averages over cells"):
        ds.compare(anndata.AnnData(means, obs), **STIM)
    with pytest.raises(ds.InputError, match=r"averages over cells.*layer='sum'"):
        ds.compare(
            anndata.AnnData(obs=bulk.obs, var=bulk.var, layers={"mean": means, "sum": bulk.X}),
            **STIM,
            layer="mean",
            aggregated=True,
        )
