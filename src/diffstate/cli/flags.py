"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from diffstate.errors import InputError

Data = Annotated[Path, Argument(metavar="FILE", help="An .h5ad file of counts.", show_default=False)]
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
NoReport = Annotated[bool, Option("--no-report", help="Write data files only, as this version always does.")]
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


def check_not_input(output: Path, *inputs: Path | None) -> None:
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is an input of this command. Choose another name for the output.")
