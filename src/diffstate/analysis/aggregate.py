"""`aggregate`: cells to pseudobulks."""

from collections.abc import Mapping, Sequence
from typing import Any

import anndata

from diffstate import cluster
from diffstate.analysis.options import sample_columns
from diffstate.data.dataset import as_dataset, open_source
from diffstate.data.summarise import STATISTICS, stored_statistic, summarise
from diffstate.data.units import find_units
from diffstate.data.values import VALUES
from diffstate.errors import InputError, unknown
from diffstate.labels import label
from diffstate.parallel import threads


def aggregate(
    data: Any,
    *,
    sample: str | Sequence[str] | None = None,
    cell_type: str | None = None,
    stat: str = "sum",
    values: str = "counts",
    samples: Any = None,
    layer: str | None = None,
    where: Mapping[str, Any] | None = None,
    aggregated: bool = False,
    assume_counts: bool = False,
    n_jobs: int | None = None,
    client: Any = None,
) -> anndata.AnnData:
    """Summarise the cells of each sample and cell type.

    Parameters
    ----------
    data, sample, cell_type, samples, layer, where, aggregated, assume_counts, n_jobs, client
        As in `compare`.
    stat
        "sum", "mean", "median", "n_expressing" or "share_expressing" (of cells with a count above zero).
    values
        "counts", "scalecpm", "logcounts", "vst" or "vst-deseq2", computed for each cell from its counts.

    Returns
    -------
    AnnData
        A row for each sample and cell type that has cells, with the statistic in `X`. `obs` keeps every column
        that is constant within rows, and adds `n_cells`. The layer "n_expressing" counts expressing cells, and
        "counts" holds the summed counts if `X` does not.
    """
    if stat not in STATISTICS:
        raise unknown("statistic", stat, STATISTICS)
    if values not in VALUES:
        raise unknown("kind of values called", values, VALUES)
    if stat.endswith("_expressing") and values != "counts":
        raise InputError(f"stat={stat!r} is the same for all values. Leave `values` at 'counts'.")
    with threads(n_jobs), cluster.using(client), open_source(as_dataset(data, samples), layer) as source:
        kind = None if cell_type is None else label(cell_type)
        units = find_units(source, sample_columns(source, sample), kind, aggregated=aggregated, where=where)
        if stored_statistic(units, layer) not in (("sum", "counts"), (stat, values)):
            raise InputError(f"{source.name} holds no sums of counts in X. Pass layer='counts'.")
        options: dict[str, Any] = {
            "stat": stat,
            "values": values,
            "layer": layer,
            "assume_counts": assume_counts,
        }
        return summarise(units, source.columns, **options).to_anndata()
