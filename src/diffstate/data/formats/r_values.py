"""R's vectors, tables and matrices, from the forms in which rdata gives them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from diffstate.errors import InputError
from diffstate.labels import label

_NULL = "\x01NULL\x01"


def r_class(value: Any) -> str:
    return label(np.ravel(getattr(value, "class", [type(value).__name__]))[0])


def slot(value: Any, *names: str) -> Any:
    """Follow slots and the names in lists. None if one is missing or NULL."""
    for name in names:
        value = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
    return None if isinstance(value, str) and value == _NULL else value


def named(value: Any) -> dict[str, Any]:
    """A list by its names, or an S4Vectors list."""
    value = slot(value, "listData") if hasattr(value, "listData") else value
    return {label(key): item for key, item in value.items()} if isinstance(value, dict) else {}


def texts(values: Any) -> pd.Index:
    return pd.Index([label(value) for value in np.ravel(values)], dtype=str)


def table(frame: Any, index: pd.Index) -> pd.DataFrame:
    """The plain columns of a data.frame or an S4Vectors DataFrame."""
    items = frame.items() if isinstance(frame, pd.DataFrame) else named(frame).items()
    columns = {label(name): _vector(values) for name, values in items}
    return pd.DataFrame(
        {name: own for name, own in columns.items() if own is not None and len(own) == len(index)}, index
    )


def _vector(values: Any) -> Any:
    if r_class(values) == "Rle":
        return _vector(values.values).repeat(values.lengths)
    if getattr(values, "ndim", 0) != 1:
        return None
    column = pd.Series(getattr(values, "values", values) if hasattr(values, "coords") else values)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pd.Categorical.from_codes(column.cat.codes, texts(column.cat.categories), column.cat.ordered)
    if column.dtype.kind in "iufb":
        plain = getattr(column.dtype, "numpy_dtype", column.dtype)
        return column.array if column.hasnans else column.to_numpy(plain)
    return column.astype(object).map(label, "ignore").where(column.notna(), None).to_numpy(object)


def dimnames(matrix: Any, axis: int) -> Any:
    if hasattr(matrix, "coords"):
        names = dict(matrix.coords).get(matrix.dims[axis])  # `coords.get` would make up numbers
    else:
        both = slot(matrix, "Dimnames") or [None, None]
        names = list(both.values() if isinstance(both, dict) else both)[axis]
    return None if names is None else texts(names)


def cells_by_genes(matrix: Any) -> Any:
    """A genes x cells matrix turned round, without copying it. None for a kind whose values are not in the file."""
    kind = r_class(matrix)
    if kind in ("dgCMatrix", "dgRMatrix"):
        by_cell, indices = (sparse.csr_array, matrix.i) if kind == "dgCMatrix" else (sparse.csc_array, matrix.j)
        return by_cell((np.ma.filled(matrix.x, np.nan), indices, matrix.p), tuple(matrix.Dim[::-1]))
    if kind == "dgTMatrix":
        return sparse.csr_array((matrix.x, (matrix.j, matrix.i)), tuple(matrix.Dim[::-1]))
    if kind == "dgeMatrix":
        return np.reshape(matrix.x, matrix.Dim[::-1])
    if getattr(matrix, "ndim", 0) != 2:
        return None
    return (np.ma.filled(matrix.astype(float), np.nan) if np.ma.isMaskedArray(matrix) else np.asarray(matrix)).T


def not_stored(matrix: Any) -> InputError:
    return InputError(
        f"The counts are a {r_class(matrix)}, whose values are not in the .rds file. In R, convert them with "
        "as(counts, 'dgCMatrix') and save again."
    )
