"""Draw blocks of counts, and hold a simulation whose blocks have not been drawn yet."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import call
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from diffstate.arrays import Floats
from diffstate.data.hdf5_output import new_hdf5
from diffstate.data.pseudobulk import storable
from diffstate.errors import InputError
from diffstate.kernels.sampling import invert_counts
from diffstate.parallel import imap
from diffstate.progress import track

_BLOCK_VALUES = 1 << 16
_LARGE_MEAN = 40.0  # beyond this, walking up from zero is slower than NumPy's samplers
_MOST_IN_MEMORY = 10**10


def draw_counts(mean: Floats, dispersion: Floats, rng: np.random.Generator) -> sparse.csr_matrix:
    """Negative binomial counts for cells x genes, with a dispersion per gene. `mean` is used up."""
    size = 1 / np.maximum(dispersion, 1e-12)
    zero = np.exp(np.log1p(mean / size) * -size) if dispersion.any() else np.exp(-mean)
    large = np.flatnonzero(mean > _LARGE_MEAN)
    shape = size[large % len(size)]
    mean.flat[large] = -1.0 - rng.poisson(np.minimum(rng.gamma(shape, mean.flat[large] / shape), 2e9))
    zero.flat[large] = -1
    values, indices = np.empty((2, mean.size + 1), np.int32)
    indptr = np.zeros(len(mean) + 1, np.int32)
    invert_counts(mean, dispersion, zero, rng.random(mean.shape), values, indices, indptr)
    return sparse.csr_matrix((values[: indptr[-1]].copy(), indices[: indptr[-1]].copy(), indptr), mean.shape)


def draw_in_blocks(n_cells: int, n_genes: int, draw: Callable[[slice], sparse.csr_matrix]) -> sparse.csr_matrix:
    """Stack `draw(cells)` over blocks that fit the processor's cache."""
    step = max(1, _BLOCK_VALUES // n_genes)
    return sparse.vstack([draw(slice(start, min(start + step, n_cells))) for start in range(0, n_cells, step)], "csr")


def task_sizes(n_cells: int, n_genes: int) -> list[int]:
    """Cut one sample's cells into tasks. The cut depends on nothing else, so neither do the counts."""
    step = max(1, 64 * _BLOCK_VALUES // n_genes)
    return [min(step, n_cells - start) for start in range(0, n_cells, step)]


def child_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(1 << 62))


@dataclass(frozen=True)
class Simulation:
    """Each of `tasks` draws the next rows of the matrix, from a seed of its own."""

    obs: pd.DataFrame
    var: pd.DataFrame
    uns: dict[str, Any]
    tasks: list[Callable[[], sparse.csr_matrix]]

    def _blocks(self) -> Iterator[sparse.csr_matrix]:
        return track(imap(call, self.tasks), "Simulating", len(self.tasks))

    def to_anndata(self) -> anndata.AnnData:
        if len(self.obs) * len(self.var) > _MOST_IN_MEMORY:
            raise InputError(
                f"{len(self.obs):,} cells x {len(self.var):,} genes is above the limit of {_MOST_IN_MEMORY:,} values "
                "in memory. Write it to a file with diffstate.sim.simulate_to_file, or the command."
            )
        return anndata.AnnData(sparse.vstack(list(self._blocks()), "csr"), self.obs, self.var, self.uns)

    def write(self, path: Path) -> None:
        """Write an .h5ad block by block."""
        uns = {key: storable(value) if isinstance(value, pd.DataFrame) else value for key, value in self.uns.items()}
        with new_hdf5(path) as (file, check):
            anndata.io.write_elem(file, "/", anndata.AnnData(obs=storable(self.obs), var=storable(self.var), uns=uns))
            file.pop("X", None)
            x = file.create_group("X")
            shape = (len(self.obs), len(self.var))
            x.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": shape})
            lengths = [np.zeros(1, np.int64)]
            for block in self._blocks():
                for name, vector in (("data", block.data), ("indices", block.indices)):
                    if name not in x:
                        x.create_dataset(name, (0,), vector.dtype, maxshape=(None,), chunks=(1 << 16,))
                    x[name].resize((len(x[name]) + len(vector),))
                    x[name][len(x[name]) - len(vector) :] = vector
                lengths.append(np.diff(block.indptr))
                check()
            x["indptr"] = np.cumsum(np.concatenate(lengths))
