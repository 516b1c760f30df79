"""Run a method on every cell type."""

from contextlib import nullcontext

from diffstate.analysis.cell_input import open_cells
from diffstate.analysis.cell_type import CellTypeAnalysis, CellTypeResult
from diffstate.analysis.options import Options
from diffstate.analysis.study import Study
from diffstate.data.pseudobulk import Pseudobulk
from diffstate.data.sums import sum_cells
from diffstate.errors import InputError, Untestable, listing
from diffstate.parallel import imap
from diffstate.progress import track

# Above this many pseudobulk values in a cell type, the threads share one fit so that memory stays low.
_SMALL_CELL_TYPE = 2_000_000


def fit_cell_types(study: Study, pseudobulk: Pseudobulk, options: Options, values: str) -> list[CellTypeResult]:
    """The source must still be open, for the methods that read the cells again."""
    if pseudobulk.counts.min() < 0:
        raise InputError("Some summed counts are negative, which no method can fit. Use raw counts.")
    units, n_types = study.units, len(study.units.cell_type_names)
    if (extra := options.method.extra_layer) and units.aggregated:
        pseudobulk.layers[extra] = sum_cells(units.source.matrix(extra), units.of_row, "Reading sums").sums
    elif extra:
        pseudobulk.layers[extra] = options.method.summarise(pseudobulk, units, study.eligible)
    side_by_side = n_types > 1 and not options.on_cells and pseudobulk.counts.size / n_types < _SMALL_CELL_TYPE
    with open_cells(study, pseudobulk, values, options.filter_genes) if options.on_cells else nullcontext() as cells:
        analyses = (CellTypeAnalysis(index, study, pseudobulk, options, cells) for index in range(n_types))
        runs = (imap if side_by_side else map)(CellTypeAnalysis.run, analyses)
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
