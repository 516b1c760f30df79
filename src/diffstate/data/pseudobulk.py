"""The summary of each sample and cell type, and its form as an AnnData."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, cast
from urllib.parse import quote

import anndata
import numpy as np
import pandas as pd

from diffstate.arrays import Array, Floats, Ints, Mask
from diffstate.data.hdf5_output import new_hdf5
from diffstate.data.matrix import Matrix
from diffstate.data.sums import Sums
from diffstate.labels import label
from diffstate.schema import N_CELLS

COUNTS_LAYER, EXPRESSING_LAYER, EFFECTIVE_CELLS = "counts", "n_expressing", "effective_cells"


@dataclass(frozen=True)
class Provenance:
    """Marks rows as whole samples, and says what X holds. Stored as JSON in `uns`, so labels stay values."""

    KEY: ClassVar[str] = "diffstate"

    sample: list[str]
    cell_type: str | None = None
    stat: str = "sum"
    values: str = "counts"
    renamed: dict[str, str] = field(default_factory=dict)  # stored column name -> the user's
    excluded: list[list[Any]] = field(default_factory=list)  # kind, cell type, name, reason
    colours: dict[str, dict[str, str]] = field(default_factory=dict)  # column -> level -> colour

    @classmethod
    def read(cls, stored: Any) -> "Provenance | None":
        return cls(**json.loads(stored)) if isinstance(stored, str) else None

    @classmethod
    def of(cls, pseudobulk: anndata.AnnData) -> "Provenance":
        return cls(**json.loads(pseudobulk.uns[cls.KEY]))

    def text(self) -> str:
        return json.dumps(asdict(self))

    @property
    def holds_counts(self) -> bool:
        return (self.stat, self.values) == ("sum", "counts")


@dataclass(frozen=True)
class Pseudobulk:
    """Rows x genes. `statistic` is `counts` itself unless `provenance` names another."""

    obs: pd.DataFrame
    var: pd.DataFrame
    counts: Floats
    statistic: Floats
    expressing: Ints | None
    effective_cells: Floats | None
    provenance: Provenance
    layers: dict[str, Floats] = field(default_factory=dict)  # further sums that one method needs
    origin: tuple[Matrix, Sums] | None = None

    def cell_numbers(self, rows: Ints | Mask) -> Floats | None:
        """The effective numbers of cells or, failing those, the plain ones."""
        cells = self.obs.get(N_CELLS) if self.effective_cells is None else self.effective_cells
        return None if cells is None else np.asarray(cells, np.float64)[rows]

    def cells(self) -> tuple[Matrix, Sums]:
        """The matrix of single cells, which can be read while its source is open, and its sums."""
        assert self.origin is not None
        return self.origin

    def arrays(self) -> list[Array]:
        """Each of the rows x genes arrays, once."""
        own = [self.counts, None if self.provenance.holds_counts else self.statistic, self.expressing]
        return [array for array in (*own, *self.layers.values()) if array is not None]

    def with_arrays(self, change: Callable[[Array], Array]) -> "Pseudobulk":
        counts, expressing = change(self.counts), None if self.expressing is None else change(self.expressing)
        return replace(
            self,
            counts=counts,
            statistic=counts if self.provenance.holds_counts else change(self.statistic),
            expressing=expressing,
            layers={name: change(layer) for name, layer in self.layers.items()},
            origin=self.origin
            and (self.origin[0], replace(self.origin[1], sums=counts, expressing=cast(Ints, expressing))),
        )

    def to_anndata(self) -> anndata.AnnData:
        layers: dict[str, Any] = {} if self.provenance.holds_counts else {COUNTS_LAYER: self.counts}
        if self.expressing is not None:
            layers[EXPRESSING_LAYER] = self.expressing
        obsm = {} if self.effective_cells is None else {EFFECTIVE_CELLS: self.effective_cells[:, None]}
        uns = {Provenance.KEY: self.provenance.text()}
        return anndata.AnnData(self.statistic, self.obs, self.var, uns, obsm=obsm, layers=layers | self.layers)


def write_pseudobulk(adata: anndata.AnnData, path: Path) -> None:
    """Write an .h5ad, with stand-ins for column names that HDF5 would read as paths."""
    provenance = Provenance.of(adata)
    obs, var = storable(adata.obs), storable(adata.var)
    renamed = {new: label(old) for new, old in zip(obs.columns, adata.obs.columns, strict=True) if new != old}
    uns = {Provenance.KEY: replace(provenance, renamed=renamed).text()}
    layers = {key: layer for key, layer in adata.layers.items() if key is not None}
    with new_hdf5(path) as (file, _):
        anndata.io.write_elem(file, "/", anndata.AnnData(adata.X, obs, var, uns, obsm=dict(adata.obsm), layers=layers))


def read_pseudobulk(path: Path) -> anndata.AnnData:
    """The inverse of `write_pseudobulk`."""
    adata = anndata.read_h5ad(path)
    provenance = Provenance.of(adata)
    adata.obs = adata.obs.rename(columns=provenance.renamed)
    adata.uns[Provenance.KEY] = replace(provenance, renamed={}).text()
    return adata


def storable(frame: pd.DataFrame) -> pd.DataFrame:
    """With safe column names, and text in the forms that every anndata version reads and writes."""
    columns: dict[str, Any] = {}
    for name, column in frame.items():
        key = label(name)
        if "/" in key or "\0" in key or key in ("", ".", "_index"):
            key = f"%{quote(key, safe='')}"
        while key in columns:
            key += "%"
        values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
        if values.dtype == object or isinstance(values.dtype, pd.StringDtype):
            ordered = getattr(column.dtype, "ordered", False)
            categorical = (
                pd.Categorical(column) if values is not column else pd.Categorical(column.map(label, "ignore"))
            )
            texts = pd.Index([label(value) for value in categorical.categories], dtype=object)
            column = pd.Categorical.from_codes(categorical.codes, texts, ordered)
        columns[key] = getattr(column, "array", column)
    index = frame.index if frame.index.dtype.kind == "i" else pd.Index(np.asarray(frame.index, object), dtype=object)
    return pd.DataFrame(columns, index)
