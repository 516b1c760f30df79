"""The fitted description of a data set that the muscat simulator imitates."""

from dataclasses import dataclass, fields
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from diffstate.arrays import Array, Floats, Ints
from diffstate.errors import InputError
from diffstate.files import PathLike, new_file

FORMAT_VERSION = 1
DEPTH_QUANTILES = (np.arange(200) + 0.5) / 200


@dataclass(frozen=True, eq=False, repr=False)
class Reference:
    """A cell's count is negative binomial with mean depth x `rate` x the sample's multiplier.

    Multipliers are gamma with mean 1 and variance `sample_dispersion`. What the data say about those of the
    reference's own samples is held per unit (one sample's cells of one type) as `observed` and `expected`
    counts, scaled to be Poisson-like.
    """

    genes: Array
    cell_types: Array
    samples: Array
    # (cell type, gene)
    rate: Floats
    cell_dispersion: Floats
    sample_dispersion: Floats
    # (unit,), (unit, gene) and (unit, quantile)
    unit_cell_type: Ints
    unit_sample: Ints
    unit_cells: Ints
    observed: Floats
    expected: Floats
    depths: Floats
    # (cell type, gene): the data's own figures, for `check_reference`
    mean: Floats
    variance: Floats
    zero_share: Floats
    pseudobulk_dispersion: Floats

    def __repr__(self) -> str:
        return (
            f"Reference of {len(self.genes):,} genes, {len(self.cell_types)} cell types, "
            f"{len(self.samples)} samples and {self.unit_cells.sum():,} cells"
        )

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the fit as an .npz file of plain arrays."""
        with new_file(path, overwrite) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, format_version=FORMAT_VERSION, **vars(self))


def load_reference(path: PathLike) -> Reference:
    """Read a fit that `Reference.save` wrote."""
    try:
        with np.load(Path(path), allow_pickle=False) as stored:
            version = int(stored["format_version"])
            if version == FORMAT_VERSION:
                return Reference(**{field.name: stored[field.name] for field in fields(Reference)})
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise InputError(f"Cannot read {path} as a saved reference ({error}). Fit and save it again.") from error
    raise InputError(
        f"{path} has format version {version}, and this release reads {FORMAT_VERSION}. Upgrade diffstate."
    )


def droplet_reference(n_genes: int, n_cell_types: int) -> Reference:
    """A reference with no samples of its own: a count of 0.5 per gene and cell, and a BCV near 0.15."""
    rng, shape = np.random.default_rng(0), (n_cell_types, n_genes)
    abundance = rng.lognormal(0, 1.6, n_genes) * rng.lognormal(0, 0.5, shape)
    rate = abundance / abundance.sum(axis=1, keepdims=True)
    typical_depth = n_genes / 2
    cell_dispersion = (0.25 + 0.6 / np.sqrt(1 + 4 * rate * typical_depth)) * rng.lognormal(-0.18, 0.6, shape)
    depths = typical_depth * np.quantile(rng.lognormal(-0.08, 0.4, 10_000), DEPTH_QUANTILES)
    nothing = np.broadcast_to(0.0, shape)
    return Reference(
        genes=np.array([f"gene{index}" for index in range(1, n_genes + 1)]),
        cell_types=np.array([f"type{index}" for index in range(1, n_cell_types + 1)]),
        samples=np.array([], str),
        rate=rate,
        cell_dispersion=cell_dispersion,
        sample_dispersion=0.15**2 * 10 / rng.chisquare(12, shape),
        unit_cell_type=np.arange(n_cell_types),
        unit_sample=np.full(n_cell_types, -1),
        unit_cells=np.ones(n_cell_types, np.int64),
        observed=nothing,
        expected=nothing,
        depths=depths * rng.lognormal(0, 0.15, (n_cell_types, 1)),
        mean=nothing,
        variance=nothing,
        zero_share=nothing,
        pseudobulk_dispersion=nothing,
    )
