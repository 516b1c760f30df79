"""One view of the input, whatever its format, which reads only what is asked for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique

from diffstate.arrays import Mask
from diffstate.data.matrix import Matrix
from diffstate.data.pseudobulk import Provenance
from diffstate.errors import InputError, listing, unknown
from diffstate.labels import as_list, label
from diffstate.schema import Exclusion

X, RAW = "X", ".raw"


@dataclass(frozen=True)
class Source:
    """`stores` holds X, the layers and .raw. `provenance` is set if this package aggregated the rows.

    `left_out` and `notes` account for what opening the input dropped or found. `labelled` marks the rows that a table
    of cell labels lists, and `check_rows` may refuse the rows that are finally selected.
    """

    name: str
    n_rows: int
    columns: Mapping[str, Callable[[], pd.Series]]
    stores: Mapping[str, Any]
    var: Callable[[bool], pd.DataFrame]
    row_names: Callable[[], pd.Index]
    obsm: Callable[[str], Any] = field(default=lambda key: None)
    uns: Callable[[str], Any] = field(default=lambda key: None)
    provenance: Provenance | None = None
    left_out: tuple[Exclusion, ...] = ()
    notes: tuple[str, ...] = ()
    labelled: Mask | None = None
    check_rows: Callable[[Mask], None] | None = None

    def colours(self, name: str) -> dict[str, str]:
        """Scanpy's colours for the levels of a column, if it has them."""
        palette, levels = self.uns(f"{name}_colors"), getattr(self.column(name).dtype, "categories", None)
        if palette is None or levels is None:
            return self.provenance.colours.get(name, {}) if self.provenance else {}
        palette = as_list(palette)
        return dict(zip(map(label, levels), map(label, palette), strict=False)) if len(palette) >= len(levels) else {}

    def column(self, name: str) -> pd.Series:
        if (own := self.spelling(name)) is None:
            raise unknown(f"obs column in {self.name} called", name, self.columns)
        return self.columns[own]()

    def spelling(self, name: str) -> str | None:
        """The column of this name or, failing that, the only one that differs from it in letter case alone."""
        alike = [name] if name in self.columns else [own for own in self.columns if own.casefold() == name.casefold()]
        return alike[0] if len(alike) == 1 else None

    def choose_layer(self, layer: str | None) -> str:
        """The key in `stores` that the user means."""
        if layer is None and X not in self.stores:
            if "sum" not in self.stores:  # where scanpy's aggregate puts its sums
                others = f"If they are in one of {listing(self.stores)}, name it with `layer`." if self.stores else ""
                raise InputError(f"{self.name} holds no counts in X. {others or 'Export it again with its counts.'}")
            return "sum"
        key = X if layer is None else label(layer)
        key = RAW if key in ("raw", "raw.X", "raw/X") and key not in self.stores else key
        if key not in self.stores:
            raise unknown(f"layer in {self.name} called", key, self.stores)
        return key

    def gene_names(self, key: str) -> pd.Index:
        return unique_names(self.var(key == RAW).index)

    def matrix(self, key: str) -> Matrix:
        where = key if key in (X, RAW) else f"layer {key!r}"
        shape = self.n_rows, len(self.var(key == RAW))
        if 0 in shape:
            raise InputError(f"{self.name} holds no counts: it has {shape[0]} cells and {shape[1]} genes.")
        return Matrix(f"{where} of {self.name}", self.stores[key], shape)


def unique_names(index: pd.Index) -> pd.Index:
    """As text, with a suffix on repeats."""
    all_text = index.inferred_type == "string" and not index.hasnans
    return make_index_unique(
        pd.Index(index if all_text else np.asarray(index, object).astype(str), str, name=index.name)
    )
