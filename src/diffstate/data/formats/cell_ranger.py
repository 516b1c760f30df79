"""Cell Ranger's .h5 files and matrix folders."""

from functools import partial
from pathlib import Path
from typing import Any

import h5py
import pandas as pd

from diffstate.data.source import Source, X
from diffstate.data.stacked import Deferred
from diffstate.errors import InputError, listing
from diffstate.labels import label

GENE_IDS, FEATURE_TYPES, GENE_EXPRESSION = "gene_ids", "feature_types", "Gene Expression"


def from_hdf5(file: h5py.File, path: Path) -> Source:
    groups = [group for group in file.values() if isinstance(group, h5py.Group) and "barcodes" in group]
    if not groups:
        raise InputError(f"{path} is an HDF5 file, but neither an .h5ad nor Cell Ranger's. Export it as .h5ad.")
    if len(groups) > 1:
        raise InputError(f"{path} has a matrix for each of the genomes {listing(file)}. Export one of them as .h5ad.")
    (group,) = groups
    old = "features" not in group
    names = {"name": "gene_names", GENE_IDS: "genes"} if old else {"name": "features/name", GENE_IDS: "features/id"}
    names |= {} if old else {FEATURE_TYPES: "features/feature_type"}
    var = pd.DataFrame({name: list(map(label, group[key][:])) for name, key in names.items()})
    return _source(path, group, pd.Index(list(map(label, group["barcodes"][:]))), var)


def from_folder(path: Path) -> Source:
    """`path` is the folder, or its matrix. The three files' names may share a prefix, as they do in GEO."""
    found = [path] if path.is_file() else sorted(path.glob("*matrix.mtx*"))
    if len(found) != 1:
        remedy = (
            "Name each of them as a file." if found else "Name a Zarr store, or a filtered_feature_bc_matrix folder."
        )
        raise InputError(f"The folder {path} holds {len(found) or 'no'} files called matrix.mtx. {remedy}")
    matrix, prefix = found[0].absolute(), found[0].name.partition("matrix.mtx")[0]

    def table(*kinds: str) -> pd.DataFrame:
        names = [f"{prefix}{kind}.tsv{ending}" for kind in kinds for ending in ("", ".gz")]
        if not (own := next((name for name in names if matrix.with_name(name).is_file()), None)):
            raise InputError(f"{matrix} needs {names[0]} beside it.")
        return pd.read_csv(matrix.with_name(own), sep="\t", header=None, dtype=str, keep_default_na=False)

    barcodes, genes = pd.Index(table("barcodes")[0]).rename(None), table("features", "genes").iloc[:, :3]
    var = genes.set_axis([GENE_IDS, "name", FEATURE_TYPES][: genes.shape[1]], axis=1)
    var = var.assign(name=var.get("name", var[GENE_IDS]))
    return _source(path, Deferred(partial(_read_matrix, matrix, (len(var), len(barcodes)))), barcodes, var)


def _read_matrix(path: Path, shape: tuple[int, int]) -> Any:
    from scipy import io, sparse

    matrix = sparse.csr_array(io.mmread(path, spmatrix=False).T)
    if matrix.shape[::-1] != shape:
        raise InputError(
            f"it has {matrix.shape[1]} x {matrix.shape[0]} values, for {shape[0]} genes and {shape[1]} barcodes"
        )
    return matrix


def _source(path: Path, store: Any, barcodes: pd.Index, var: pd.DataFrame) -> Source:
    var = var.set_index("name").rename_axis(None)
    return Source(str(path), len(barcodes), {}, {X: store}, lambda _: var, lambda: barcodes)
