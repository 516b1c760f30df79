"""Run a method on every cell type."""

from collections.abc import Generator
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from diffstate import cluster
from diffstate.analysis.cell_input import open_cells
from diffstate.analysis.cell_type import CellTypeAnalysis, CellTypeResult
from diffstate.analysis.options import Options
from diffstate.analysis.study import Study
from diffstate.arrays import Array
from diffstate.data.pseudobulk import Pseudobulk
from diffstate.data.summarise import cell_values
from diffstate.data.sums import sum_cells
from diffstate.data.values import CellValues
from diffstate.errors import InputError, Untestable, listing
from diffstate.parallel import imap
from diffstate.progress import track

# Above this many pseudobulk values in a cell type, the threads share one fit so that memory stays low.
_SMALL_CELL_TYPE = 2_000_000

Runs = Generator[CellTypeResult, None, None]


def fit_cell_types(study: Study, pseudobulk: Pseudobulk, options: Options, values: str) -> list[CellTypeResult]:
    """The source must still be open, for the methods that read the cells again."""
    if pseudobulk.counts.min() < 0:
        raise InputError("Some summed counts are negative, which no method can fit. Use raw counts.")
    units, n_types = study.units, len(study.units.cell_type_names)
    if (extra := options.method.extra_layer) and units.aggregated:
        pseudobulk.layers[extra] = sum_cells(units.source.matrix(extra), units.of_row, "Reading sums").sums
    elif extra:
        pseudobulk.layers[extra] = options.method.summarise(pseudobulk, units, study.eligible)
    matrix, summed = pseudobulk.cells() if options.on_cells else (None, None)
    transform = cell_values(matrix, units.of_row, summed, values) if matrix and summed else None
    runs = (_fit_on_cluster if cluster.slots() else _fit_here)(study, pseudobulk, options, transform)
    with closing(runs):
        results = list(track(runs, "Testing cell types", n_types))
    if not any(result.tests for result in results):
        by_reason: dict[str, list[str]] = {}
        for result in results:
            by_reason.setdefault(result.excluded[-1].reason, []).append(result.name)
        reasons = "".join(f"\n  {listing(names, 6)}: {reason}" for reason, names in list(by_reason.items())[:12])
        raise Untestable(
            f"Nothing can be tested.{reasons}\nMerge small cell types, lower `min_cells`, or simplify the design."
        )
    return results


def _fit_here(
    study: Study, pseudobulk: Pseudobulk, options: Options, transform: CellValues | None, only: int | None = None
) -> Runs:
    indices = range(len(study.units.cell_type_names)) if only is None else [only]
    side_by_side = (
        len(indices) > 1 and not options.on_cells and pseudobulk.counts.size / len(indices) < _SMALL_CELL_TYPE
    )
    with open_cells(study, pseudobulk, transform, options.filter_genes) if options.on_cells else nullcontext() as cells:
        analyses = (CellTypeAnalysis(index, study, pseudobulk, options, cells) for index in indices)
        yield from (imap if side_by_side else map)(CellTypeAnalysis.run, analyses)


def _fit_on_cluster(study: Study, pseudobulk: Pseudobulk, options: Options, transform: CellValues | None) -> Runs:
    """A task for each cell type, which is sent that type's rows, and reads its cells itself if it needs them."""
    units, frame = study.units, pseudobulk.with_arrays(lambda array: array[:0])
    origin = frame.origin and options.on_cells and (frame.origin[0].portable(), frame.origin[1])
    frame = replace(frame, origin=origin or None, var=frame.var[[]], provenance=replace(frame.provenance, excluded=[]))
    portable = replace(study, units=replace(units, source=cast(Any, None)))

    def task(index: int) -> tuple[int, slice, list[Array]]:
        rows = slice(*units.cell_type.searchsorted([index, index + 1]))
        return index, rows, [array[rows] for array in pseudobulk.arrays()]

    yield from cluster.remote_map(
        partial(_fit_rows, portable, frame, options, transform), map(task, range(len(units.cell_type_names)))
    )


def _fit_rows(
    study: Study,
    frame: Pseudobulk,
    options: Options,
    transform: CellValues | None,
    task: tuple[int, slice, list[Array]],
) -> CellTypeResult:
    index, rows, parts = task
    # The rows of other cell types are never written, and so take no memory.
    pseudobulk = frame.with_arrays(lambda array: np.zeros((len(study.units), array.shape[1]), array.dtype))
    for array, part in zip(pseudobulk.arrays(), parts, strict=True):
        array[rows] = part
    (result,) = _fit_here(study, pseudobulk, options, transform, index)
    return result
