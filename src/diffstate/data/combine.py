"""Several sources as one study, and one kind of a source's features."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from diffstate.arrays import Ints
from diffstate.data.formats.cell_ranger import FEATURE_TYPES, GENE_EXPRESSION, GENE_IDS
from diffstate.data.source import RAW, Source
from diffstate.data.stacked import Stacked
from diffstate.errors import InputError, listing, unknown
from diffstate.labels import count, encode
from diffstate.schema import Exclusion

FILE = "file"


def select_features(source: Source, wanted: str | None) -> Source:
    """Antibodies and other features must not be normalised with the genes."""
    if not source.stores:
        return source
    kinds = source.var(False).get(FEATURE_TYPES, pd.Series([], dtype=str)).astype(str)
    if wanted is not None and wanted not in set(kinds):
        raise unknown(f"kind of features in {source.name} called", wanted, kinds.unique())
    wanted = wanted or GENE_EXPRESSION
    if wanted not in set(kinds) or kinds.nunique() == 1:
        return source

    def chosen(raw: bool) -> Ints:
        var = source.var(raw)
        others = var[FEATURE_TYPES] != wanted if FEATURE_TYPES in var else var.index.isin(kinds.index[kinds != wanted])
        return np.flatnonzero(~others)

    others = [(kind, own.index) for kind, own in kinds.groupby(kinds.to_numpy()) if kind != wanted]
    return replace(
        source,
        stores={key: Stacked([source.matrix(key)], [chosen(key == RAW)]) for key in source.stores},
        var=cache(lambda raw: source.var(raw).iloc[chosen(raw)]),
        left_out=(
            *source.left_out,
            *(Exclusion("gene", "", names, f"a feature of the kind {kind!r}") for kind, names in others),
        ),
        notes=(*source.notes, *(f"{kind!r} was not tested. To test it, pass features={kind!r}." for kind, _ in others)),
    )


def concatenate(sources: Mapping[str, Source], layer: str | None) -> Source:
    """The cells of all, with the genes that all have, and a column that names each cell's source."""
    parts, sizes = list(sources.values()), [source.n_rows for source in sources.values()]
    if len({(own.stat, own.values) if (own := part.provenance) else None for part in parts}) > 1:
        raise InputError("Some of these files hold single cells and others pseudobulks, or unlike ones. Use one kind.")
    keys = [part.choose_layer(layer) for part in parts]
    raw = keys[0] == RAW
    genes, left_out = _shared_genes({name: source.var(raw) for name, source in sources.items()})
    var = parts[0].var(raw).iloc[genes[0]]
    shared = [key for key in parts[0].stores if (key == RAW) == raw and all(key in part.stores for part in parts)]

    @cache
    def column(name: str) -> pd.Series:
        pieces = [part.column(name) if name in part.columns else pd.Series([None] * part.n_rows) for part in parts]
        if len({own.dtype for own in pieces}) == 1:
            return pd.concat(pieces, ignore_index=True)
        joined = pd.concat([own.astype(object) for own in pieces], ignore_index=True)
        if all(is_numeric_dtype(own) for own in pieces if own.notna().any()):
            return joined.infer_objects() if joined.notna().all() else pd.to_numeric(joined)
        return pd.Series(pd.Categorical.from_codes(*encode(joined)))

    def obsm(key: str) -> object:
        pieces = [part.obsm(key) for part in parts]
        return None if any(own is None for own in pieces) else np.concatenate(pieces)

    origin = pd.Series(pd.Categorical.from_codes(np.repeat(range(len(parts)), sizes), list(sources)))
    columns = {name: partial(column, name) for part in parts for name in part.columns}
    n_missing = sum(len(own.names) for own in left_out)
    earlier = [row for part in parts for row in (part.provenance.excluded if part.provenance else [])]
    notes = [f"{count(n_missing, 'gene')} that not all files have, or name alike, are left out."] * bool(n_missing)
    return Source(
        f"the {len(parts)} files",
        sum(sizes),
        {FILE: lambda: origin} | columns,
        {key: Stacked([part.matrix(key) for part in parts], genes) for key in shared},
        lambda _: var,
        lambda: pd.Index(np.concatenate([part.row_names() for part in parts])),
        obsm,
        provenance=parts[0].provenance and replace(parts[0].provenance, excluded=earlier),
        left_out=(*{(own.reason, *own.names): own for part in parts for own in part.left_out}.values(), *left_out),
        notes=(*dict.fromkeys(note for part in parts for note in part.notes), *notes),
    )


def _shared_genes(tables: Mapping[str, pd.DataFrame]) -> tuple[list[Ints], list[Exclusion]]:
    """Each table's rows for the genes that all have. They are matched by Cell Ranger's identifiers, or else by name."""
    by_id = all(GENE_IDS in var and var[GENE_IDS].is_unique for var in tables.values())
    keys = [pd.Index(var[GENE_IDS] if by_id else var.index).astype(str) for var in tables.values()]
    if all(own.equals(keys[0]) for own in keys):
        return [np.arange(len(keys[0]))] * len(keys), []
    names = pd.concat(pd.Series(var.index, own) for var, own in zip(tables.values(), keys, strict=True))
    names = names[~names.index.duplicated()]
    times = np.array([np.bincount(names.index.get_indexer(own), minlength=len(names)) for own in keys]).T
    kept, files = (times == 1).all(axis=1), np.array(list(tables), object)
    if kept.sum() < 0.1 * min(map(len, keys)):
        other = int((times[: len(keys[0])] == 0).sum(axis=0).argmax())
        raise InputError(
            f"The files share only {count(kept.sum(), 'gene')}: {files[0]!r} has names like {listing(keys[0][:3])}, "
            f"and {files[other]!r} like {listing(keys[other][:3])}. Name genes in the same way in all."
        )
    reasons = [
        f"missing from {listing(files[own == 0], 5)}"
        if not own.all()
        else f"its name repeats in {listing(files[own > 1], 5)}"
        for own in times[~kept]
    ]
    left_out = [
        Exclusion("gene", "", own.to_numpy(), why) for why, own in names[~kept].groupby(np.array(reasons, object))
    ]
    rows = [pd.Series(np.arange(len(own)), own)[~own.duplicated()][names.index[kept]].to_numpy() for own in keys]
    return rows, left_out
