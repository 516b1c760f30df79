"""The commands `compare` and `aggregate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import diffstate
from diffstate.cli import flags
from diffstate.errors import InputError
from diffstate.files import check_file, check_folder, new_file

_METHODS = "hetql, edger-ql, edger-ql-v3, edger-lrt, deseq2, voom, voom-qw, voom-qwb, voom-by-group or limma-trend"
_VALUES = "counts, scalecpm, logcounts, vst or vst-deseq2"


def compare(
    data: Annotated[Path, Argument(metavar="FILE", help="An .h5ad file, or a count table with --samples.")],
    condition: Annotated[str, Option(metavar="COLUMN", help="What is tested.")],
    output: flags.Folder,
    sample: flags.Sample = None,
    cell_type: flags.CellType = None,
    reference: Annotated[str | None, Option(metavar="LEVEL", help="Compare each other level with this one.")] = None,
    design: Annotated[str | None, Option(metavar="FORMULA", help="Such as '~ donor + stim'.")] = None,
    contrast: Annotated[
        list[str] | None,
        Option(
            "--contrast",
            "--contrasts",
            metavar="TEXT",
            help="In place of --reference, and repeatable: 'B vs A', 'mean(B, C) vs A', 'B vs A within sex=F', "
            "'(B vs A within sex=F) - (B vs A within sex=M)', 'joint(term)', 'pairs' or 'each vs rest'.",
        ),
    ] = None,
    samples: Annotated[Path | None, Option(metavar="SHEET", help="The sample sheet of a count table.")] = None,
    method: Annotated[str | None, Option(metavar="NAME", help=f"{_METHODS}. The first is the default.")] = None,
    values: Annotated[str | None, Option(metavar="NAME", help=f"{_VALUES}. [default: the method's own]")] = None,
    layer: flags.Layer = None,
    where: flags.Where = None,
    min_cells: Annotated[int, Option(metavar="N", help="Leave out samples with fewer cells of a type.")] = 10,
    min_samples: Annotated[int, Option(metavar="N", help="Leave out levels with fewer samples.")] = 2,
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
    independent_samples: Annotated[
        bool,
        Option("--independent-samples", help="Samples that share a value of one --sample column are unrelated."),
    ] = False,
    n_jobs: flags.Jobs = None,
    no_report: flags.NoReport = False,
    overwrite: flags.Overwrite = False,
) -> None:
    """Test every cell type for genes that change with a condition, and write a results folder."""
    from diffstate.analysis.storage import RUN_FILE
    from diffstate.parallel import threads

    check_folder(output, RUN_FILE, overwrite)
    if dynamic and method != diffstate.VoomByGroup.name:
        raise InputError(f"--dynamic is an option of --method {diffstate.VoomByGroup.name}.")
    if samples and data.suffix.lower() == ".h5ad":
        raise InputError("--samples goes with a count table. For an .h5ad file, put the columns in its obs.")
    result = diffstate.compare(
        diffstate.read_table(data, samples) if samples else data,
        sample=sample or None,
        condition=condition,
        cell_type=cell_type,
        reference=reference,
        design=design,
        contrasts=contrast or None,
        method=diffstate.VoomByGroup(dynamic) if dynamic else method,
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
        n_jobs=n_jobs,
    )
    result.run.settings.update(data=str(data), samples=samples and str(samples))
    with threads(n_jobs):
        result.save(output, overwrite=overwrite)
    print(f"{result.summary()}\n\nResults are in {output}")


def _genes(entry: str) -> list[str]:
    if not entry.startswith("@"):
        return [entry]
    try:
        lines = Path(entry[1:]).read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Cannot read the gene list {entry[1:]} ({error}). It needs one name a line, in UTF-8."
        ) from error
    return [line.strip() for line in lines if line.strip()]


def aggregate(
    data: flags.Data,
    output: flags.OutputFile,
    sample: flags.Sample = None,
    cell_type: flags.CellType = None,
    stat: Annotated[str, Option(metavar="NAME", help="sum, mean, median, n_expressing or share_expressing.")] = "sum",
    values: Annotated[str, Option(metavar="NAME", help=f"{_VALUES}.")] = "counts",
    layer: flags.Layer = None,
    where: flags.Where = None,
    aggregated: flags.Aggregated = False,
    assume_counts: flags.AssumeCounts = False,
    n_jobs: flags.Jobs = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """Summarise the cells of each sample and cell type, and write the pseudobulks as an .h5ad file."""
    from diffstate.data.pseudobulk import Provenance, write_pseudobulk

    flags.check_not_input(output, data)
    check_file(output, overwrite)
    pseudobulk = diffstate.aggregate(
        data,
        sample=sample or [],
        cell_type=cell_type,
        stat=stat,
        values=values,
        layer=layer,
        where=flags.assignments(where, "--where"),
        aggregated=aggregated,
        assume_counts=assume_counts,
        n_jobs=n_jobs,
    )
    with new_file(output, overwrite) as scratch:
        write_pseudobulk(pseudobulk, scratch)
    for _, own_type, name, reason in Provenance.of(pseudobulk).excluded:
        print(f"Left out of {own_type!r}: {name!r}, {reason}")
    print(
        f"Wrote the {stat} of {values} for {pseudobulk.n_obs:,} pseudobulks x {pseudobulk.n_vars:,} genes to {output}"
    )
