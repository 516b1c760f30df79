"""The commands that write one file: `aggregate`, `abundance` and `partition`."""

from typing import Annotated

from typer import Option

import diffstate
from diffstate.cli import flags
from diffstate.errors import listing
from diffstate.files import new_file


def aggregate(
    data: flags.Data,
    output: flags.OutputFile,
    sample: flags.Sample = None,
    cell_type: flags.CellType = None,
    stat: Annotated[str, Option(metavar="NAME", help="sum, mean, median, n_expressing or share_expressing.")] = "sum",
    values: Annotated[str, Option(metavar="NAME", help=f"{flags.VALUES}.")] = "counts",
    samples: flags.Samples = None,
    cells: flags.Cells = None,
    features: flags.Features = None,
    layer: flags.Layer = None,
    where: flags.Where = None,
    aggregated: flags.Aggregated = False,
    assume_counts: flags.AssumeCounts = False,
    n_jobs: flags.Jobs = None,
    scheduler: flags.Scheduler = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """Summarise the cells of each sample and cell type, and write the pseudobulks as an .h5ad file."""
    from diffstate.data.pseudobulk import Provenance, write_pseudobulk

    flags.check_output(output, overwrite, *data, samples, cells)
    pseudobulk = diffstate.aggregate(
        flags.dataset(data, samples, cells, features),
        sample=sample or None,
        cell_type=cell_type,
        stat=stat,
        values=values,
        layer=layer,
        where=flags.assignments(where, "--where"),
        aggregated=aggregated,
        assume_counts=assume_counts,
        n_jobs=n_jobs,
        client=scheduler,
    )
    with new_file(output, overwrite) as scratch:
        write_pseudobulk(pseudobulk, scratch)
    left_out = Provenance.of(pseudobulk).excluded
    _print_left_out([{"cell_type": own, "name": name, "reason": reason} for _, own, name, reason in left_out])
    print(
        f"Wrote the {stat} of {values} for {pseudobulk.n_obs:,} pseudobulks x {pseudobulk.n_vars:,} genes to {output}"
    )


def abundance(
    data: flags.Data,
    cell_type: Annotated[str, Option(metavar="COLUMN", help="The cell types.")],
    condition: flags.Condition,
    sample: flags.Sample = None,
    reference: flags.Reference = None,
    design: flags.Design = None,
    contrast: flags.Contrasts = None,
    samples: flags.Samples = None,
    cells: flags.Cells = None,
    where: flags.Where = None,
    min_cells: flags.MinCells = 10,
    min_samples: flags.MinSamples = 2,
    aggregated: flags.Aggregated = False,
    independent_samples: flags.Independent = False,
    output: flags.OutputTable = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """Test whether the proportions of cell types change with a condition."""
    from diffstate.tables import as_text, save_csv

    flags.check_output(output, overwrite, *data, samples, cells)
    table = diffstate.abundance(
        flags.dataset(data, samples, cells),
        sample=sample or None,
        cell_type=cell_type,
        condition=condition,
        reference=reference,
        design=design,
        contrasts=contrast or None,
        where=flags.assignments(where, "--where"),
        min_cells=min_cells,
        min_samples=min_samples,
        aggregated=aggregated,
        independent_samples=independent_samples,
    )
    if output:
        save_csv(table, output, overwrite)
    shown = table[["cell_type", "contrast", "prop_test", "prop_reference", "log2fc", "p_value", "fdr"]]
    print(as_text(shown.assign(**{name: shown[name].map("{:.2g}".format) for name in ("p_value", "fdr")})))
    for note in table.attrs["notes"]:
        print(note)
    _print_left_out(table.attrs["excluded"])


def partition(
    data: flags.Data,
    design: Annotated[str, Option(metavar="FORMULA", help="The terms to split among, as in '~ donor + stim'.")],
    sample: flags.Sample = None,
    cell_type: flags.CellType = None,
    samples: flags.Samples = None,
    cells: flags.Cells = None,
    layer: flags.Layer = None,
    where: flags.Where = None,
    min_cells: flags.MinCells = 10,
    aggregated: flags.Aggregated = False,
    assume_counts: flags.AssumeCounts = False,
    output: flags.OutputTable = None,
    n_jobs: flags.Jobs = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """Split each gene's variance between samples among the terms of a design."""
    from diffstate.tables import as_text, save_csv

    flags.check_output(output, overwrite, *data, samples, cells)
    table = diffstate.partition_variance(
        flags.dataset(data, samples, cells),
        design=design,
        sample=sample or None,
        cell_type=cell_type,
        layer=layer,
        where=flags.assignments(where, "--where"),
        min_cells=min_cells,
        aggregated=aggregated,
        assume_counts=assume_counts,
        n_jobs=n_jobs,
    )
    if output:
        save_csv(table, output, overwrite)
    print(as_text(table.groupby(["cell_type", "term"], sort=False)["share"].mean().reset_index(name="mean share")))
    _print_left_out(table.attrs["excluded"])


def _print_left_out(rows: list[dict[str, str]]) -> None:
    names: dict[tuple[str, str], list[str]] = {}
    for row in rows:
        names.setdefault((row["cell_type"], row["reason"]), []).append(row["name"])
    for (cell_type, reason), own in names.items():
        print(f"Left out{f' of {cell_type!r}' * bool(cell_type)}: {listing(own, 5)}, {reason}")
