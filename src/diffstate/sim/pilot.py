"""The real data, or the fit to them, that a scenario starts from."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from diffstate.analysis.options import sample_columns
from diffstate.data.counts_check import check_counts
from diffstate.data.dataset import open_source
from diffstate.data.source import Source
from diffstate.data.sums import Sums, sum_cells
from diffstate.data.units import Units, find_units
from diffstate.errors import InputError
from diffstate.parallel import n_threads
from diffstate.sim.reference import Reference, load_reference
from diffstate.sim.reference_fit import fit_reference

# This package's own names, then muscat's.
_USUAL_COLUMNS = {
    "sample": ("sample", "sample_id"),
    "cell_type": ("cell_type", "cluster_id"),
    "condition": ("condition", "group_id"),
}


@dataclass(frozen=True)
class Pilot:
    """`data` is None, a `Reference`, the path of a saved one, or counts. The rest says how to read counts."""

    data: Any = None
    sample: Any = None
    cell_type: str | None = None
    condition: str | None = None
    layer: str | None = None
    where: Mapping[str, Any] | None = None
    filters: Mapping[str, Any] = field(default_factory=dict)

    @property
    def has_counts(self) -> bool:
        saved = isinstance(self.data, str | os.PathLike) and Path(self.data).suffix == ".npz"
        return not (self.data is None or isinstance(self.data, Reference) or saved)

    @cached_property
    def reference(self) -> Reference | None:
        """Fitted on first use."""
        if not self.has_counts:
            return self.data if self.data is None or isinstance(self.data, Reference) else load_reference(self.data)
        with open_source(self.data, self.layer) as source:
            columns = self._columns(source)
        return fit_reference(
            self.data, **columns, layer=self.layer, where=self.where, **self.filters, n_jobs=n_threads()
        )

    @cached_property
    def fingerprint(self) -> str:
        """Changes if the data do."""
        if self.has_counts:
            with self.read() as (_, _, summed):
                arrays = [summed.sums]
        else:
            arrays = [] if self.reference is None else list(vars(self.reference).values())
        return hashlib.sha256(b"".join(np.ascontiguousarray(array).tobytes() for array in arrays)).hexdigest()

    @contextmanager
    def read(self) -> Iterator[tuple[Units, str, Sums]]:
        """The units, the key of the counts, and their checked sums."""
        if not self.has_counts:
            raise InputError("This scenario needs real counts as its `reference`: an AnnData or an .h5ad file.")
        with open_source(self.data, self.layer) as source:
            columns = self._columns(source)
            units = find_units(source, columns["sample"], columns["cell_type"], where=self.where)
            key = source.choose_layer(self.layer)
            summed = sum_cells(source.matrix(key), units.of_row, "Summing cells")
            check_counts(source, key, units.of_row, summed, assume_counts=False)
            yield units, key, summed

    def _columns(self, source: Source) -> dict[str, Any]:
        """The columns given or, if `sample` is not, the usual ones that the data have."""
        given = {role: getattr(self, role) for role in _USUAL_COLUMNS}
        if self.sample is None:
            for role, names in _USUAL_COLUMNS.items():
                given[role] = given[role] or next((name for name in names if name in source.columns), None)
        return given | {"sample": sample_columns(source, given["sample"])}
