from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import diffstate as ds
from diffstate.sim.reference import droplet_reference

KEYS = {"sample": "sample", "cell_type": "cell_type", "min_genes": 20}


@pytest.fixture(scope="module")
def pilot():
    return ds.simulate("null", rng=0, n_genes=400, n_cell_types=2, n_cells=400)


@pytest.fixture(scope="module")
def reference(pilot):
    return ds.sim.fit_reference(pilot, **KEYS)


def test_the_fit_recovers_the_generating_parameters(reference):
    true, genes = droplet_reference(400, 2), [int(name[4:]) - 1 for name in reference.genes]
    common = reference.mean > 0.5
    for name, tolerance in (("rate", 0.03), ("cell_dispersion", 0.1), ("sample_dispersion", 0.25)):
        ratios = (getattr(reference, name) / getattr(true, name)[:, genes])[common]
        assert np.median(ratios) == pytest.approx(1, abs=tolerance)


def test_simulated_data_pass_the_check_and_a_wrong_model_does_not(reference):
    summary = ds.sim.check_reference(reference).summary.set_index("cell_type")
    assert_allclose(summary.drop(columns="zero_share_gap"), 1, atol=0.15)
    assert_allclose(summary["zero_share_gap"], 0, atol=0.02)
    wrong = ds.sim.Reference(**vars(reference) | {"cell_dispersion": 5 * reference.cell_dispersion})
    assert (ds.sim.check_reference(wrong).summary["variance_ratio"] > 1.5).all()


def test_further_samples_are_new_draws_and_the_first_resemble_their_own(pilot, reference):
    def deviations(data):
        counts = ds.aggregate(data[:, reference.genes], sample="sample", where={"cell_type": "type1"}).X
        logs = np.log((counts + 1) / counts.sum(axis=1, keepdims=True))[:, reference.mean[0] > 0.3]
        return logs - np.log(reference.rate[0, reference.mean[0] > 0.3])

    simulated = deviations(ds.simulate("null", reference, rng=0, n_samples=7, n_cells=1000))
    likeness = np.corrcoef(simulated, deviations(pilot))
    assert (likeness[:14, :14] - np.eye(14)).max() < 0.5
    assert (likeness[:14, 14:] > 0.6).sum(axis=0).tolist() == [1] * 6
    assert simulated[6:].std() == pytest.approx(simulated[:6].std(), rel=0.15)


def test_a_condition_is_not_counted_as_variation_between_samples():
    data = ds.simulate("de", rng=0, n_genes=200, n_cell_types=1, categories={"DE": 0.5})
    pooled, apart = (
        ds.sim.fit_reference(data, **KEYS, condition=c).sample_dispersion.mean() for c in (None, "condition")
    )
    assert apart < 0.04 < 0.2 < pooled


def test_filters(pilot):
    few = pilot[(pilot.obs["cell_type"] == "type1") | (np.arange(pilot.n_obs) % 5 == 0)]
    fit = ds.sim.fit_reference(few, **KEYS, min_detected=500)
    assert list(fit.cell_types) == ["type1"]
    assert (fit.zero_share <= 1 - 500 / fit.unit_cells.sum()).all()
    with pytest.raises(ds.InputError, match="min_genes=390"):
        ds.sim.fit_reference(pilot, **KEYS | {"min_genes": 390})


def test_a_saved_fit_simulates_the_same_data(reference, tmp_path):
    reference.save(path := tmp_path / "fit.npz")
    first, second = (
        ds.simulate("de", source, rng=0, n_cells=10, n_genes=900, n_cell_types=3) for source in (reference, path)
    )
    assert (first.X != second.X).nnz == 0
    assert list(first.obs["cell_type"].unique())[:2] == ["type1", "type2"]
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ds.InputError, match="saved reference"):
        ds.sim.load_reference(path)


def test_format_version_1_still_opens():
    assert ds.simulate("de", Path(__file__).with_name("format_1.npz"), rng=0, n_cells=5).shape == (30, 12)
