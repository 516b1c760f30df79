"""Seurat and SingleCellExperiment objects, and muscat's pseudobulks, without R. They are loaded whole."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from diffstate.data.formats.r_values import cells_by_genes, dimnames, named, not_stored, r_class, slot, table, texts
from diffstate.data.pseudobulk import Provenance
from diffstate.data.source import Source, X
from diffstate.errors import InputError, listing, optional, unknown
from diffstate.labels import count
from diffstate.schema import N_CELLS, Exclusion


def from_rds(path: Path, features: str | None) -> Source:
    """`features` names a Seurat assay or an alternative experiment."""
    stored = optional("rdata", "rds", "Reading an .rds file").read_rds(path)
    if hasattr(stored, "meta.data") and hasattr(stored, "assays"):
        return _seurat(stored, str(path), features)
    if not hasattr(stored, "colData"):
        raise InputError(
            f"{path} holds a {r_class(stored)}, not a Seurat (version 3 or later) or SingleCellExperiment object. "
            "Save one of those with saveRDS."
        )
    is_pseudobulk = slot(stored, "metadata", "agg_pars") is not None
    return (_pseudobulks if is_pseudobulk else _experiment)(stored, str(path), features)


def _source(name: str, obs: pd.DataFrame, var: pd.DataFrame, matrices: dict[str, Any], obsm: dict[str, Any]) -> Source:
    """`matrices` are cells x genes. The one called "counts" is also X."""
    stores = {key: own for key, own in matrices.items() if own is not None and own.shape == (len(obs), len(var))}
    stores = {X: stores["counts"], **stores} if "counts" in stores else stores
    columns = {key: partial(obs.get, key) for key in obs}
    return Source(name, len(obs), columns, stores, lambda _: var, lambda: obs.index, obsm.get)


def _others(kind: str, names: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"The {kind} {name!r} was not tested. To test it, pass features={name!r}." for name in names)


def _matrices(stored: dict[str, Any]) -> dict[str, Any]:
    matrices = {key: cells_by_genes(matrix) for key, matrix in stored.items() if matrix is not None}
    for key in (key for key, matrix in matrices.items() if matrix is None and key.startswith("counts")):
        raise not_stored(stored[key])
    return matrices


def _seurat(stored: Any, name: str, features: str | None) -> Source:
    assays, metadata = named(stored.assays), slot(stored, "meta.data")
    # Not the active assay, whose counts may be corrected or integrated ones.
    chosen = features or ("RNA" if "RNA" in assays else texts(slot(stored, "active.assay"))[0])
    if chosen not in assays:
        raise unknown(f"assay in {name} called", chosen, assays)
    obs, assay, left_out = table(metadata, texts(metadata.index)), assays[chosen], []
    if "ident" not in obs and len(identities := slot(stored, "active.ident")) == len(obs):
        obs = obs.assign(ident=table({"ident": identities}, obs.index)["ident"].array)
    if hasattr(assay, "layers"):
        cells, genes = dimnames(assay.cells, 0), dimnames(assay.features, 0)
        var, (matrices, everywhere) = table(slot(assay, "meta.data"), genes), _joined_layers(assay)
        left_out = [Exclusion("gene", "", var.index[~everywhere], "not in all of the split layers")]
        var, matrices = (
            var[everywhere],
            {key: m if everywhere.all() else m[:, everywhere] for key, m in matrices.items()},
        )
    else:
        cells, var = dimnames(assay.data, 1), table(slot(assay, "meta.features"), dimnames(assay.data, 0))
        matrices = _matrices({"counts": assay.counts, "data": assay.data})
    embeddings = {key: slot(own, "cell.embeddings") for key, own in named(slot(stored, "reductions")).items()}
    obsm = {
        key: np.asarray(own) for key, own in embeddings.items() if own is not None and dimnames(own, 0).equals(cells)
    }
    source = _source(name, obs if obs.index.equals(cells) else obs.loc[cells], var, matrices, obsm)
    if absent := len(obs) - source.n_rows:
        left_out.append(Exclusion("cells", "", [chosen], f"{count(absent, 'cell')}: not in the assay {chosen!r}"))
    others = (key for key in assays if key not in (chosen, "RNA", "SCT", "integrated"))
    return replace(source, left_out=tuple(left_out), notes=_others("assay", others))


def _joined_layers(assay: Any) -> tuple[dict[str, Any], Any]:
    """Seurat 5 may split a layer by sample, as "counts.A" and "counts.B". Also returns the genes in all parts."""
    layers = _matrices({key: own for key, own in named(assay.layers).items() if not key.startswith("scale.data")})
    in_cells, in_genes = (
        dict(zip(dimnames(m, 1), np.asarray(m, bool).T, strict=True)) for m in (assay.cells, assay.features)
    )
    shape, joined = (assay.cells.shape[0], assay.features.shape[0]), {}
    everywhere = np.ones(shape[1], bool)
    for kind in dict.fromkeys(key.partition(".")[0] for key, own in layers.items() if own is not None):
        parts = (
            [kind] if kind in layers and in_cells[kind].all() else [k for k in layers if k.partition(".")[0] == kind]
        )
        if np.any(sum(in_cells[key] for key in parts) != 1):
            if kind == "counts":
                raise InputError(f"The layers {listing(parts)} do not hold each cell once. In R, run JoinLayers.")
            continue
        for key in parts if kind == "counts" else ():
            everywhere &= in_genes[key]
        joined[kind] = layers[parts[0]]
        if joined[kind].shape != shape:
            wide = [
                sparse.csr_array(layers[key]) @ sparse.eye_array(shape[1], format="csr")[in_genes[key]] for key in parts
            ]
            joined[kind] = sparse.vstack(wide, "csr")[
                np.argsort(np.concatenate([np.flatnonzero(in_cells[key]) for key in parts]))
            ]
    return joined, everywhere


def _assays(stored: Any) -> dict[str, Any]:
    assays = slot(stored, "assays", "data", "listData")
    return {"counts": assays[0]} if isinstance(assays, list) and len(assays) == 1 else named(assays)


def _names(candidates: list[Any], n: int) -> pd.Index:
    return texts(next((names for names in candidates if names is not None), np.arange(1, n + 1)))


def _genes(stored: Any) -> pd.DataFrame:
    ranges = slot(stored, "rowRanges")
    annotation = slot(stored if ranges is None else ranges, "elementMetadata")
    candidates = [slot(stored, "NAMES"), slot(ranges, "partitioning", "NAMES"), slot(ranges, "ranges", "NAMES")]
    return table(annotation, _names(candidates, int(annotation.nrows[0])))


def _cells(stored: Any) -> pd.DataFrame:
    return table(stored.colData, _names([slot(stored.colData, "rownames")], int(stored.colData.nrows[0])))


def _experiment(stored: Any, name: str, features: str | None) -> Source:
    inner = named(slot(stored, "int_colData"))
    others = {key: own.se for key, own in named(inner.get("altExps")).items()}
    if features is not None and features not in others:
        raise unknown(f"alternative experiment in {name} called", features, others)
    chosen, obsm = (
        others.get(features or "", stored),
        {k: np.asarray(v) for k, v in named(inner.get("reducedDims")).items()},
    )
    source = _source(name, _cells(stored), _genes(chosen), _matrices(_assays(chosen)), obsm)
    return replace(source, notes=_others("alternative experiment", (key for key in others if key != features)))


def _pseudobulks(stored: Any, name: str, features: str | None) -> Source:
    """muscat has an assay for each cell type, with a column for every sample."""
    how = {key: list(texts(value)) for key, value in named(slot(stored, "metadata", "agg_pars")).items()}
    if (how["assay"], how["fun"]) != (["counts"], ["sum"]) or how.get("scale") == ["True"]:
        raise InputError(
            f"{name} holds the {how['fun'][0]} of {how['assay'][0]}{', scaled' * (how.get('scale') == ['True'])}, "
            "where sums of counts are needed. Use the cells, or aggregateData with assay='counts' and fun='sum'."
        )
    if features is not None:
        raise InputError(f"{name} has only one kind of features. Leave `features` out.")
    assays, samples, (*kind, sample) = _assays(stored), _cells(stored), how["by"]
    obs = pd.concat([samples.assign(**{sample: samples.index}, **dict.fromkeys(kind, key)) for key in assays])
    if cells := named(named(slot(stored, "int_colData")).get("n_cells")):
        obs[N_CELLS] = np.array([np.ravel(own) for own in cells.values()]).T.ravel()
    counts = np.vstack([sparse.csr_array(cells_by_genes(own)).toarray() for own in assays.values()])
    source = _source(name, obs, _genes(stored), {"counts": counts}, {})
    return replace(source, provenance=Provenance([sample], *kind))
