"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import diffstate
from diffstate.errors import InputError
from diffstate.files import check_file

VALUES = "counts, scalecpm, logcounts, vst or vst-deseq2"

Data = Annotated[
    list[Path],
    Argument(
        metavar="FILE...",
        help="Counts: .h5ad, .zarr, .rds, Cell Ranger's .h5 or folder, or a table. Several files are one study.",
        show_default=False,
    ),
]
Samples = Annotated[Path | None, Option(metavar="SHEET", help="A sample sheet (CSV, TSV or xlsx) to join.")]
Cells = Annotated[Path | None, Option(metavar="TABLE", help="Cell labels to join by barcode.")]
Features = Annotated[str | None, Option(metavar="NAME", help="A feature type or assay to use in place of the genes.")]
Condition = Annotated[str, Option(metavar="COLUMN", help="What is tested.")]
Reference = Annotated[str | None, Option(metavar="LEVEL", help="Compare each other level with this one.")]
Design = Annotated[str | None, Option(metavar="FORMULA", help="Such as '~ donor + stim' or '~ time + (1 | donor)'.")]
Contrasts = Annotated[
    list[str] | None,
    Option(
        "--contrast",
        "--contrasts",
        metavar="TEXT",
        help="In place of --reference, and repeatable: 'B vs A', 'mean(B, C) vs A', 'B vs A within sex=F', "
        "'(B vs A within sex=F) - (B vs A within sex=M)', 'joint(term)', 'pairs' or 'each vs rest'.",
    ),
]
MinCells = Annotated[int, Option(metavar="N", help="Leave out samples with fewer cells.")]
MinSamples = Annotated[int, Option(metavar="N", help="Leave out levels with fewer samples.")]
Independent = Annotated[
    bool, Option("--independent-samples", help="Samples that share a value of one --sample column are unrelated.")
]
GeneSets = Annotated[Path | None, Option(metavar="FILE.gmt", help="Test these gene sets among the hits.")]
Excel = Annotated[bool, Option("--excel", help="Also write results.xlsx.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Work on the Dask cluster with this scheduler.")]
OutputTable = Annotated[Path | None, Option("--output", "-o", metavar="FILE.csv", help="Also write the table.")]
Sample = Annotated[
    list[str] | None,
    Option("--sample", metavar="COLUMN", help="Identifies a biological sample; repeat for several."),
]
CellType = Annotated[str | None, Option(metavar="COLUMN", help="The cell types. Without it there is one, 'all'.")]
Layer = Annotated[str | None, Option(metavar="NAME", help="Where the counts are, if not in X: a layer, or 'raw'.")]
Where = Annotated[
    list[str] | None,
    Option(metavar="COLUMN=VALUE", help="Use only these cells; repeat for more values or columns."),
]
Aggregated = Annotated[bool, Option("--aggregated", help="Each row is a whole sample, not a cell.")]
AssumeCounts = Annotated[bool, Option("--assume-counts", help="Accept values that look normalised.")]
Jobs = Annotated[int | None, Option(metavar="N", help="Threads. [default: all available cores]")]
Seed = Annotated[int, Option("--seed", "--rng", metavar="N", help="The same seed gives the same data.")]
NoReport = Annotated[bool, Option("--no-report", help="Do not write report.html.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier output.")]
Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="A new or empty folder for the results.")]
OutputFile = Annotated[Path, Option("--output", "-o", metavar="FILE", help="The .h5ad file to write.")]


def assignments(texts: list[str] | None, flag: str) -> dict[str, list[str]] | None:
    """Repeated NAME=VALUE flags, as the values of each name."""
    found: dict[str, list[str]] = {}
    for text in texts or []:
        name, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"{flag} takes NAME=VALUE, not {text!r}.")
        found.setdefault(name, []).append(value)
    return found or None


def dataset(files: list[Path], samples: Path | None, cells: Path | None, features: str | None = None) -> Any:
    return diffstate.Dataset(files, samples=samples, cells=cells, features=features)


def check_output(output: Path | None, overwrite: bool, *inputs: Path | None) -> None:
    """Refuse, before any work, a file that cannot be written or that the command reads."""
    if output is None:
        return
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is an input of this command. Choose another name for the output.")
    check_file(output, overwrite)
