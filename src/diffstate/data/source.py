"""One view of an AnnData object or an .h5ad file, which reads only what is asked for."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import anndata
import h5py
import pandas as pd
from anndata.io import read_elem
from anndata.utils import make_index_unique

from diffstate.data.matrix import Matrix
from diffstate.data.pseudobulk import Provenance
from diffstate.errors import InputError, listing, unknown
from diffstate.labels import as_list, label

X, RAW = "X", ".raw"


@dataclass(frozen=True)
class Source:
    """`stores` holds X, the layers and .raw. `provenance` is set if this package aggregated the rows."""

    name: str
    n_rows: int
    columns: Mapping[str, Callable[[], pd.Series]]
    stores: Mapping[str, Any]
    var: Callable[[bool], pd.DataFrame]
    obsm: Callable[[str], Any]
    provenance: Provenance | None
    row_names: Callable[[], pd.Index]
    uns: Callable[[str], Any]

    def colours(self, name: str) -> dict[str, str]:
        """Scanpy's colours for the levels of a column, if it has them."""
        palette, levels = self.uns(f"{name}_colors"), getattr(self.column(name).dtype, "categories", None)
        if palette is None or levels is None:
            return self.provenance.colours.get(name, {}) if self.provenance else {}
        palette = as_list(palette)
        return dict(zip(map(label, levels), map(label, palette), strict=False)) if len(palette) >= len(levels) else {}

    def column(self, name: str) -> pd.Series:
        if name not in self.columns:
            raise unknown(f"obs column in {self.name} called", name, self.columns)
        return self.columns[name]()

    def choose_layer(self, layer: str | None) -> str:
        """The key in `stores` that the user means."""
        if layer is None and X not in self.stores:
            if "sum" not in self.stores:  # where scanpy's aggregate puts its sums
                raise InputError(f"{self.name} has no X. Name a layer with `layer`: {listing(self.stores)}.")
            return "sum"
        key = X if layer is None else label(layer)
        key = RAW if key in ("raw", "raw.X", "raw/X") and key not in self.stores else key
        if key not in self.stores:
            raise unknown(f"layer in {self.name} called", key, self.stores)
        return key

    def gene_names(self, key: str) -> pd.Index:
        """As text, with a suffix on repeats."""
        return make_index_unique(self.var(key == RAW).index.astype(str))

    def matrix(self, key: str) -> Matrix:
        where = key if key in (X, RAW) else f"layer {key!r}"
        shape = self.n_rows, len(self.var(key == RAW))
        if 0 in shape:
            raise InputError(f"{self.name} is empty: it has {shape[0]} cells and {shape[1]} genes.")
        return Matrix(f"{where} of {self.name}", self.stores[key], shape)


@contextmanager
def open_source(data: Any) -> Iterator[Source]:
    """Open a path or an AnnData for reading."""
    if isinstance(data, anndata.AnnData):
        yield _from_anndata(data, "the AnnData")
        return
    if not isinstance(data, str | os.PathLike):
        raise InputError(
            f"The data must be an AnnData or the path of an .h5ad file, not {type(data).__name__}. "
            "For a count table, use diffstate.read_table."
        )
    path = Path(data).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    with _reading(path)(h5py.File, path, "r") as file:
        yield _reading(path)(_from_file, file, path)


def _reading(path: Path) -> Callable[..., Any]:
    """A caller that blames the file for whatever goes wrong while parsing it."""

    def call(function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except (InputError, MemoryError):
            raise
        except Exception as error:
            raise InputError(
                f"Cannot read {path} as an .h5ad file ({error}). If it is damaged, export or download it again. "
                "A count table needs its sample sheet: --samples, or diffstate.read_table."
            ) from error

    return call


def _from_anndata(adata: anndata.AnnData, name: str) -> Source:
    if adata.obs.columns.has_duplicates:
        twice = adata.obs.columns[adata.obs.columns.duplicated()]
        raise InputError(f"{name} has more than one obs column called {listing(twice)}. Rename them.")
    provenance = Provenance.read(adata.uns.get(Provenance.KEY))
    renamed = provenance.renamed if provenance else {}
    columns = {renamed.get(key, label(key)): partial(adata.obs.get, key) for key in adata.obs.columns}
    stores = {X: adata.X, **{key: adata.layers[key] for key in adata.layers if key is not None}}
    stores[RAW] = None if adata.raw is None else adata.raw.X
    stores = {key: store for key, store in stores.items() if store is not None}
    return Source(
        name,
        adata.n_obs,
        columns,
        stores,
        lambda raw: (adata.raw if raw else adata).var,
        adata.obsm.get,
        provenance,
        lambda: adata.obs_names,
        adata.uns.get,
    )


def _from_file(file: h5py.File, path: Path) -> Source:
    read, obs = _reading(path), file["obs"]
    if label(obs.attrs.get("encoding-version")) != "0.2.0":  # before anndata 0.8, columns do not stand alone
        return _from_anndata(anndata.read_h5ad(path, backed="r"), str(path))

    @cache
    def element(key: str) -> Any:
        return read(read_elem, file[key]) if key in file else None

    index = obs[obs.attrs["_index"]]
    n_rows = (index if isinstance(index, h5py.Dataset) else index.get("values", index.get("codes"))).shape[0]

    def column(key: str) -> pd.Series:
        values = element(f"obs/{key}")
        if values is None or len(values) != n_rows:
            raise InputError(f"The obs column {key!r} of {path} is damaged. Export the file again.")
        return pd.Series(values)

    provenance = Provenance.read(element(f"uns/{Provenance.KEY}"))
    renamed = provenance.renamed if provenance else {}
    columns = {renamed.get(key, key): partial(column, key) for key in map(label, obs.attrs["column-order"])}
    stores = {X: file.get("X"), **file.get("layers", {}), RAW: file.get("raw/X")}
    return Source(
        str(path),
        n_rows,
        columns,
        {key: store for key, store in stores.items() if store is not None},
        lambda raw: element("raw/var" if raw else "var"),
        lambda key: element(f"obsm/{key}"),
        provenance,
        lambda: pd.Index(read(read_elem, index)),
        lambda key: element(f"uns/{key}"),
    )
