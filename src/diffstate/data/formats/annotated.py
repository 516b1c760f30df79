"""AnnData: in memory, or stored by any version as HDF5 or Zarr."""

import zipfile
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

import anndata
import h5py
import pandas as pd
from anndata.io import read_elem

from diffstate.data.formats.parsing import parsing
from diffstate.data.pseudobulk import Provenance
from diffstate.data.source import RAW, Source, X
from diffstate.errors import InputError, listing
from diffstate.labels import label


def from_anndata(adata: anndata.AnnData, name: str) -> Source:
    if adata.obs.columns.has_duplicates:
        twice = adata.obs.columns[adata.obs.columns.duplicated()]
        raise InputError(f"{name} has more than one obs column called {listing(twice)}. Rename them.")
    provenance = Provenance.read(adata.uns.get(Provenance.KEY))
    renamed = provenance.renamed if provenance else {}
    columns = {renamed.get(key, label(key)): partial(_column, adata.obs, key) for key in adata.obs.columns}
    stores = {X: adata.X, **{key: adata.layers[key] for key in adata.layers if key is not None}}
    stores[RAW] = None if adata.raw is None else adata.raw.X
    return Source(
        name,
        adata.n_obs,
        columns,
        {key: store for key, store in stores.items() if store is not None},
        cache(lambda raw: _in_memory((adata.raw if raw else adata).var)),
        lambda: adata.obs_names,
        adata.obsm.get,
        adata.uns.get,
        provenance,
    )


def _column(obs: Any, key: Any) -> pd.Series:
    return obs[key] if isinstance(obs, pd.DataFrame) else obs[[key]].to_memory()[key]


def _in_memory(frame: Any) -> pd.DataFrame:
    """anndata's `read_lazy` leaves tables on disk."""
    return frame if isinstance(frame, pd.DataFrame) else frame.to_memory()


def from_hdf5(file: h5py.File, path: Path, stack: ExitStack) -> Source:
    if isinstance(file["obs"], h5py.Dataset):  # before anndata 0.7, a table of records
        adata = anndata.read_h5ad(path, backed="r")
        stack.callback(adata.file.close)
        return from_anndata(adata, str(path))
    return _from_group(file, path, "an .h5ad file")


def from_zarr(path: Path, stack: ExitStack) -> Source:
    import zarr

    store, inside = path.absolute(), ""
    if path.is_file():
        with zipfile.ZipFile(path) as archive:  # zipped from within, or as a folder
            tops = [name for name in archive.namelist() if name.rpartition("/")[2] in (".zgroup", "zarr.json")]
        if not tops:
            raise InputError(f"{path} is a zip file that holds no Zarr store. Unpack it, and name the file in it.")
        inside = min(tops, key=len).rpartition("/")[0]
        store = stack.enter_context(zarr.storage.ZipStore(store, mode="r"))
    root = zarr.open_group(store, path=inside, mode="r")
    if hasattr(root["obs"], "shape"):
        return from_anndata(anndata.read_zarr(root), str(path))
    return _from_group(root, path, "an AnnData in Zarr")


def _from_group(root: Any, path: Path, kind: str) -> Source:
    obs = root["obs"]

    @cache
    def element(key: str) -> Any:
        with parsing(path, kind):
            return read_elem(root[key]) if key in root else None

    @cache
    def var(raw: bool) -> pd.DataFrame:
        with parsing(path, kind):
            group = root["raw/var" if raw else "var"]
            columns = {key: _stored_column(group, key) for key in map(label, group.attrs["column-order"])}
            return pd.DataFrame(columns, _stored_index(group))

    index = obs[label(obs.attrs["_index"])]
    n_rows = (index if hasattr(index, "shape") else index["values" if "values" in index else "codes"]).shape[0]

    @cache
    def column(key: str) -> pd.Series:
        with parsing(path, kind):
            return pd.Series(_stored_column(obs, key), pd.RangeIndex(n_rows))

    def row_names() -> pd.Index:
        with parsing(path, kind):
            return _stored_index(obs)

    provenance = Provenance.read(element(f"uns/{Provenance.KEY}"))
    renamed, layers = provenance.renamed if provenance else {}, root.get("layers", {})
    columns = {renamed.get(key, key): partial(column, key) for key in map(label, obs.attrs["column-order"])}
    stores = {X: root.get("X"), **{key: layers[key] for key in layers}}
    stores[RAW] = root["raw"].get("X") if "raw" in root and not hasattr(root["raw"], "shape") else None
    return Source(
        str(path),
        n_rows,
        columns,
        {key: store for key, store in stores.items() if store is not None and getattr(store, "shape", True)},
        var,
        row_names,
        lambda key: element(f"obsm/{key}"),
        lambda key: element(f"uns/{key}"),
        provenance,
    )


def _stored_index(frame: Any) -> pd.Index:
    key = label(frame.attrs["_index"])
    return pd.Index(_stored_column(frame, key), name=None if key == "_index" else key)


def _stored_column(frame: Any, key: str) -> Any:
    values = read_elem(stored := frame[key])
    if "categories" not in stored.attrs:
        return values
    levels = frame[stored.attrs["categories"]]  # anndata 0.7 and SeuratDisk keep them elsewhere
    return pd.Categorical.from_codes(values, read_elem(levels), bool(levels.attrs.get("ordered", False)))
