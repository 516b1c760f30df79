"""The commands `compare` and `report`."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import diffstate
from diffstate.cli import flags
from diffstate.errors import InputError, listing
from diffstate.files import check_folder, read_text

_METHODS = (
    "On pseudobulks: hetql (the default), dream (the default with random terms), edger-ql, edger-ql-v3, edger-lrt, "
    "deseq2, voom, voom-qw, voom-qwb, voom-by-group, limma-trend. Beyond the mean: distribution, detection, two-stage. "
    "Mixed models on cells: mm-dream, mm-dream2, mm-vst, mm-nbinom, mm-poisson. "
    "Baselines that treat cells as replicates: ad-sample, ad-group, mast, scdd."
)


def compare(
    data: flags.Data,
    condition: flags.Condition,
    output: flags.Folder,
    sample: flags.Sample = None,
    cell_type: flags.CellType = None,
    reference: flags.Reference = None,
    design: flags.Design = None,
    contrast: flags.Contrasts = None,
    samples: flags.Samples = None,
    cells: flags.Cells = None,
    features: flags.Features = None,
    method: Annotated[str | None, Option(metavar="NAME", help=_METHODS)] = None,
    values: Annotated[str | None, Option(metavar="NAME", help=f"{flags.VALUES}. [default: the method's own]")] = None,
    layer: flags.Layer = None,
    where: flags.Where = None,
    min_cells: flags.MinCells = 10,
    min_samples: flags.MinSamples = 2,
    filter_genes: Annotated[bool, Option(help="Leave out genes with too few counts.")] = True,
    lfc_threshold: Annotated[float, Option(metavar="X", help="Test for a larger absolute log2 fold change.")] = 0.0,
    robust: Annotated[bool, Option("--robust", help="Robust empirical Bayes.")] = False,
    variance_groups: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Groups whose variances may differ. [default: the condition]"),
    ] = None,
    dynamic: Annotated[
        list[str] | None,
        Option(metavar="LEVEL", help="voom-by-group: this group takes the overall trend; repeatable."),
    ] = None,
    offsets: Annotated[str | None, Option(metavar="COLUMN", help="Natural log of each sample's size.")] = None,
    control_genes: Annotated[
        list[str] | None,
        Option(metavar="GENE", help="Normalise by this gene, or those in @FILE, one a line; repeatable."),
    ] = None,
    annotate: Annotated[bool, Option("--annotate", help="Add the input's gene annotation to the table.")] = False,
    aggregated: flags.Aggregated = False,
    assume_counts: flags.AssumeCounts = False,
    independent_samples: flags.Independent = False,
    as_published: Annotated[bool, Option("--as-published", help="mm-*: the paper's test, without safeguards.")] = False,
    ddf: Annotated[str | None, Option(metavar="NAME", help="Linear mm-*: satterthwaite or kenward-roger.")] = None,
    moderate: Annotated[bool | None, Option(help="dream: empirical Bayes moderation. [default: on]")] = None,
    test_zeros: Annotated[bool, Option("--test-zeros", help="scdd: also test the share of zeros.")] = False,
    classify: Annotated[bool, Option("--classify", help="scdd: classify hits as DE, DP, DM or DB.")] = False,
    gene_sets: flags.GeneSets = None,
    excel: flags.Excel = False,
    n_jobs: flags.Jobs = None,
    scheduler: flags.Scheduler = None,
    no_report: flags.NoReport = False,
    overwrite: flags.Overwrite = False,
) -> None:
    """Test every cell type for genes that change with a condition, and write a results folder."""
    from diffstate.analysis.storage import RUN_FILE
    from diffstate.cli.derived import Derived

    check_folder(output, RUN_FILE, overwrite)
    derived = Derived.asked_for(not no_report, excel, gene_sets, n_jobs)
    own = {
        "dynamic": dynamic or None,
        "ddf": ddf,
        "moderate": moderate,
        "test_zeros": test_zeros or None,
        "classify": classify or None,
    }
    result = diffstate.compare(
        flags.dataset(data, samples, cells, features),
        sample=sample or None,
        condition=condition,
        cell_type=cell_type,
        reference=reference,
        design=design,
        contrasts=contrast or None,
        method=_with_options(method, {name: value for name, value in own.items() if value is not None}),
        values=values,
        layer=layer,
        where=flags.assignments(where, "--where"),
        min_cells=min_cells,
        min_samples=min_samples,
        filter_genes=filter_genes,
        lfc_threshold=lfc_threshold,
        robust=robust,
        variance_groups=variance_groups,
        offsets=offsets,
        control_genes=[gene for entry in control_genes for gene in _genes(entry)] if control_genes else None,
        annotate=annotate,
        aggregated=aggregated,
        assume_counts=assume_counts,
        independent_samples=independent_samples,
        as_published=as_published,
        n_jobs=n_jobs,
        client=scheduler,
    )
    derived.save_with(result, output, overwrite)
    print(f"{result.summary()}\n\nResults are in {output}")
    derived.raise_failures(output)


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="A results folder.", show_default=False)],
    gene_sets: flags.GeneSets = None,
    excel: flags.Excel = False,
    n_jobs: flags.Jobs = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """Write report.html into a results folder, from the saved results alone."""
    from diffstate.cli.derived import Derived

    derived = Derived.asked_for(True, excel, gene_sets, n_jobs)
    print(f"Wrote {', '.join(derived.add_to(folder, overwrite))} in {folder}")


def _with_options(name: str | None, options: dict[str, Any]) -> Any:
    if not options:
        return name
    known = diffstate.methods.METHODS
    for option in options:
        owners = [key for key, kind in known.items() if option in {field.name for field in fields(kind)}]
        if name not in owners:
            raise InputError(f"--{option.replace('_', '-')} is an option of --method {listing(owners)}.")
    return known[str(name)](**options)


def _genes(entry: str) -> list[str]:
    if not entry.startswith("@"):
        return [entry]
    text = read_text(Path(entry[1:]), f"the gene list {entry[1:]}", "It needs one name a line, in UTF-8.")
    return [line.strip() for line in text.splitlines() if line.strip()]
