import os
import signal

import anndata
import numpy as np
import pandas as pd
import pytest

import diffstate as ds
from diffstate.cli.main import main
from diffstate.progress import listening
from tests.helpers import STIM, make_cells

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster, set_as_default=False) as own:
        yield own


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Large enough for several blocks."""
    file = tmp_path_factory.mktemp("cluster") / "cells.h5ad"
    make_cells(types=list("ABCDEF"), cells=100, genes=700).write_h5ad(file)
    return file


def assert_same(remote, local):
    pd.testing.assert_frame_equal(remote.table, local.table, check_exact=True)
    pd.testing.assert_frame_equal(remote.excluded, local.excluded)
    pd.testing.assert_frame_equal(remote.diagnostics.samples, local.diagnostics.samples)


@pytest.mark.parametrize(
    "options",
    [{}, {"design": "~ stim + (1 | donor)"}, {"method": "mm-dream"}, {"method": "mm-nbinom"}, {"method": "mast"}],
)
def test_workers_give_the_local_numbers(client, path, options):
    with distributed.get_task_stream(client) as tasks:
        remote = ds.compare(path, **STIM, **options, client=client)
    assert len({task["worker"] for task in tasks.data}) == 2
    assert_same(remote, ds.compare(path, **STIM, **options))


@pytest.mark.parametrize(
    "options",
    [
        {"method": "distribution"},
        {"method": "two-stage"},
        {"method": "limma-trend", "values": "vst"},
        {"method": "mm-vst"},
    ],
)
def test_sums_of_fractions_agree_to_rounding(client, path, options):
    remote, local = (ds.compare(path, **STIM, **options, client=own).table for own in (client, None))
    np.testing.assert_allclose(remote["p_value"], local["p_value"], rtol=1e-5)


@pytest.mark.parametrize("task", ["Summing cells", "Testing cell types"])
def test_a_killed_worker_changes_nothing(client, path, task):
    client.wait_for_workers(2)
    victim, killed = min(client.run(os.getpid).values()), []

    def kill(name, done, total):
        if name == task and done == 1:
            killed.append(os.kill(victim, signal.SIGKILL))

    with listening(kill):
        remote = ds.compare(path, **STIM, client=client)
    assert killed
    assert_same(remote, ds.compare(path, **STIM))


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("kind", ["lazy", "dense", "persisted"])
def test_dask_backed_anndata(client, path, tmp_path, kind, remote):
    import dask.array
    import zarr

    data = anndata.read_h5ad(path)
    if kind == "lazy":
        anndata.io.write_elem(root := zarr.open_group(tmp_path / "a.zarr", mode="w"), "X", data.X)
        data.X = anndata.experimental.read_elem_lazy(root["X"])
    else:
        data.X = dask.array.from_array(data.X.toarray(), (1000, 300))
        data.X = client.persist(data.X) if kind == "persisted" else data.X
    assert_same(ds.compare(data, **STIM, client=client if remote else None), ds.compare(path, **STIM))


def test_benchmark(client):
    scenario = {"small": ds.sim.MuscatScenario({"DE": 0.1}, n_genes=200, n_cells=30, n_cell_types=1)}
    remote, local = (ds.benchmark(["voom"], scenario, 3, client=own).accuracy for own in (client, None))
    pd.testing.assert_frame_equal(remote, local)


def test_the_command_and_errors_from_workers(client, path, tmp_path, cells):
    command = ["aggregate", str(path), "--sample", "sample", "--scheduler", client.scheduler.address]
    assert main([*command, "-o", str(tmp_path / "bulk.h5ad")]) == 0
    np.testing.assert_array_equal(anndata.read_h5ad(tmp_path / "bulk.h5ad").X, ds.aggregate(path, sample="sample").X)
    cells.X.indices[3] = 1000
    cells.write_h5ad(tmp_path / "bad.h5ad")
    with pytest.raises(ds.InputError, match=r"bad\.h5ad.*outside"):
        ds.compare(tmp_path / "bad.h5ad", **STIM, client=client)
