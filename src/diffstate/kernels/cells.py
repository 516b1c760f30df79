"""Regroup single cells' counts by cell type and gene, and take the weighted sums that linear models need."""

import numpy as np

from diffstate.arrays import Array, Floats, Ints
from diffstate.kernels.compile import kernel


@kernel
def count_buckets(indices: Ints, indptr: Ints, kind: Ints, bucket: Ints, sizes: Ints) -> None:
    """Count a CSR block's entries into `sizes`. `bucket` is (cell type, gene); its last one takes what is unwanted."""
    for cell in range(kind.shape[0]):
        if kind[cell] >= 0:
            own = bucket[kind[cell]]
            for entry in range(indptr[cell], indptr[cell + 1]):
                sizes[own[indices[entry]]] += 1


@kernel
def fill_buckets(
    values: Array,
    indices: Ints,
    indptr: Ints,
    first_cell: int,
    kind: Ints,
    bucket: Ints,
    salt: Floats,
    cursor: Ints,
    records: Array,
    fingerprint: Floats,
) -> None:
    """Write the entries at their bucket's `cursor`, and add each cell's salted counts to its `fingerprint`."""
    for cell in range(kind.shape[0]):
        if kind[cell] >= 0:
            own, total = bucket[kind[cell]], 0.0
            for entry in range(indptr[cell], indptr[cell + 1]):
                gene = indices[entry]
                record = records[cursor[own[gene]]]
                cursor[own[gene]] += 1
                record["cell"], record["gene"], record["count"] = first_cell + cell, gene, values[entry]
                total += values[entry] * salt[gene]
            fingerprint[cell] += total


@kernel
def sort_by_cell(records: Array, row: Ints, column: Ints, values: Array, indices: Ints, indptr: Ints) -> None:
    """A CSR matrix of the records with a count whose cell has a `row` and whose gene has a `column`.

    `indptr` is zero on entry, and has one entry to spare.
    """
    for record in records:
        if row[record["cell"]] >= 0 and column[record["gene"]] >= 0 and record["count"] > 0:
            indptr[row[record["cell"]] + 2] += 1
    for r in range(2, indptr.shape[0]):
        indptr[r] += indptr[r - 1]
    for record in records:
        r, c = row[record["cell"]], column[record["gene"]]
        if r >= 0 and c >= 0 and record["count"] > 0:
            values[indptr[r + 1]], indices[indptr[r + 1]] = record["count"], c
            indptr[r + 1] += 1


@kernel
def densify(values: Floats, indices: Ints, indptr: Ints, base: Floats, out: Floats) -> None:
    """Rows of a CSR matrix, each with its `base` added."""
    for cell in range(out.shape[0]):
        for gene in range(out.shape[1]):
            out[cell, gene] = base[cell]
        for entry in range(indptr[cell], indptr[cell + 1]):
            out[cell, indices[entry]] += values[entry]


@kernel
def trend_weights(shift: Floats, covariates: Floats, level: Floats, slopes: Floats, table: Floats, out: Floats) -> None:
    """`table` at the nearest position to level + shift + covariates x slopes, for each cell and gene."""
    top = table.shape[0] - 1.0
    for cell in range(out.shape[0]):
        row = out[cell]
        for gene in range(row.shape[0]):
            row[gene] = level[gene] + shift[cell]
        for a in range(slopes.shape[0]):
            z, slope = covariates[cell, a], slopes[a]
            for gene in range(row.shape[0]):
                row[gene] += z * slope[gene]
        for gene in range(row.shape[0]):
            row[gene] = min(top, max(0.0, row[gene] + 0.5))
        for gene in range(row.shape[0]):
            row[gene] = table[np.uint32(row[gene])]
