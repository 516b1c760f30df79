"""What a user may give as data, and how each kind is opened."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any

import anndata
import h5py
import pandas as pd

from diffstate.data.combine import concatenate, select_features
from diffstate.data.formats import annotated, cell_ranger
from diffstate.data.formats.parsing import parsing
from diffstate.data.formats.rds import from_rds
from diffstate.data.joins import with_cell_labels, with_samples
from diffstate.data.source import Source
from diffstate.data.table import read_table
from diffstate.errors import InputError
from diffstate.files import PathLike
from diffstate.labels import label

_TABLES = {".csv", ".tsv", ".txt", ".tab", ".xlsx", ".xls", ".counts"}
_ENDINGS = (".gz", ".zip", ".h5ad", ".zarr", ".rds", ".h5", "matrix.mtx", "filtered_feature_bc_matrix")


@dataclass(frozen=True, eq=False)
class Dataset:
    """Counts together with the tables that describe them. Nothing is read until it is passed as `data`.

    Parameters
    ----------
    counts
        An AnnData; a path to an .h5ad, .zarr, .zarr.zip or .rds file, a Cell Ranger .h5 file or matrix folder, or a
        count table; or several of these, as a list or as a mapping from names. The column "file" then holds each
        cell's name: by default, the part of its path that differs from the others'.
    samples
        A sample sheet (CSV, TSV, xlsx or a DataFrame), joined on the columns that the data have too.
    cells
        A table of cell labels, joined by barcode. Cells that it does not list are left out.
    features
        What to test in place of the genes: a feature type such as "Antibody Capture", a Seurat assay, or an
        alternative experiment.
    """

    counts: Any
    _: KW_ONLY
    samples: PathLike | pd.DataFrame | None = None
    cells: PathLike | pd.DataFrame | None = None
    features: str | None = None

    def __str__(self) -> str:
        many = isinstance(self.counts, list | tuple | Mapping)
        return ", ".join(map(_describe, _named(self.counts).values() if many else [self.counts]))

    def tables(self) -> dict[str, str | None]:
        """For the record of a run."""
        given = {"samples": self.samples, "cells": self.cells}
        return {name: None if own is None else _describe(own) for name, own in given.items()} | {
            "features": self.features
        }


def as_dataset(data: Any, samples: PathLike | pd.DataFrame | None = None) -> Dataset:
    dataset = data if isinstance(data, Dataset) else Dataset(data)
    return dataset if samples is None else replace(dataset, samples=samples)


@contextmanager
def open_source(data: Any, layer: str | None = None) -> Iterator[Source]:
    """Open any `data` for reading. Several files are matched by the genes of `layer`."""
    dataset = as_dataset(data)
    counts = (
        dataset.counts[0] if isinstance(dataset.counts, list | tuple) and len(dataset.counts) == 1 else dataset.counts
    )
    if _is_table(counts):
        if dataset.samples is None or dataset.cells is not None or dataset.features is not None:
            raise InputError("A count table needs a sample sheet (`samples`, --samples), and takes no other table.")
        yield annotated.from_anndata(read_table(counts, dataset.samples), _describe(counts))
        return
    with ExitStack() as stack:
        many = isinstance(counts, list | tuple | Mapping)
        sources = {
            name: _open(own, dataset.features, stack) for name, own in _named(counts if many else [counts]).items()
        }
        source = concatenate(sources, layer) if many else next(iter(sources.values()))
        source = source if dataset.cells is None else with_cell_labels(source, dataset.cells)
        yield source if dataset.samples is None else with_samples(source, dataset.samples)


def _describe(given: Any) -> str:
    return os.fspath(given) if isinstance(given, str | os.PathLike) else f"the {type(given).__name__}"


def _is_table(given: Any) -> bool:
    if not isinstance(given, str | os.PathLike):
        return isinstance(given, pd.DataFrame)
    return Path(os.fspath(given).lower().removesuffix(".gz")).suffix in _TABLES


def _named(items: Any) -> dict[str, Any]:
    if not items:
        raise InputError("The list of files is empty. Check the pattern that made it.")
    given = list(items.values() if isinstance(items, Mapping) else items)
    places = pd.Index([os.path.realpath(own) if isinstance(own, str | os.PathLike) else f"#{id(own)}" for own in given])
    if places.has_duplicates:
        twice = _describe(given[places.duplicated().argmax()])
        raise InputError(f"{twice} is given twice, and would count as two samples. Remove one.")
    if isinstance(items, Mapping):
        return {label(name): own for name, own in items.items()}
    paths = [
        Path(own).absolute().parts if isinstance(own, str | os.PathLike) else (str(n),)
        for n, own in enumerate(given, 1)
    ]
    for depth in range(1, max(map(len, paths)) + 1):
        names = [_stem(parts[-min(depth, len(parts))]) for parts in paths]
        if len(set(names)) == len(names):
            return dict(zip(names, given, strict=True))
    return dict(zip(map(_describe, given), given, strict=True))


def _stem(name: str) -> str:
    for ending in _ENDINGS:
        name = name[: -len(ending)].rstrip("_.-") or name if name.lower().endswith(ending) else name
    return name


def _open(given: Any, features: str | None, stack: ExitStack) -> Source:
    if isinstance(given, anndata.AnnData):
        return select_features(annotated.from_anndata(given, "the AnnData"), features)
    if not isinstance(given, str | os.PathLike) or _is_table(given):
        raise InputError(
            f"The data must be AnnData, the paths of single-cell files, or one count table, not {_describe(given)}."
        )
    path = Path(given).expanduser()
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    if path.suffix.lower() == ".rds":
        with parsing(path, "an .rds file"):
            return from_rds(path, features)
    return select_features(_open_path(path, stack), features)


def _open_path(path: Path, stack: ExitStack) -> Source:
    if path.suffix.lower() in (".zarr", ".zip") or any((path / name).exists() for name in (".zgroup", "zarr.json")):
        with parsing(path, "an AnnData in Zarr"):
            return annotated.from_zarr(path, stack)
    if path.is_dir() or "matrix.mtx" in path.name:
        with parsing(path, "a Cell Ranger matrix"):
            return cell_ranger.from_folder(path)
    with parsing(path, "an .h5ad or Cell Ranger .h5 file"):
        file = stack.enter_context(h5py.File(path, "r"))
        return annotated.from_hdf5(file, path, stack) if "obs" in file else cell_ranger.from_hdf5(file, path)
