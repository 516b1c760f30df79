"""The command `demo`."""

from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Option

import diffstate
from diffstate.cli import flags
from diffstate.files import check_folder

_NAME = "diffstate-demo"


def demo(
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help=f"A new or empty folder. [default: {_NAME}]")
    ] = None,
    seed: flags.Seed = 1,
    no_report: flags.NoReport = False,
) -> None:
    """Simulate a small study, analyse it, and say how many of the planted genes were found."""
    from diffstate.analysis.storage import RUN_FILE
    from diffstate.cli.derived import Derived
    from diffstate.schema import SIGNIFICANT_FDR

    free_names = (Path(_NAME if n == 1 else f"{_NAME}-{n}") for n in count(1))
    folder = output or next(name for name in free_names if not name.exists())
    check_folder(folder, RUN_FILE, overwrite=False)
    data = diffstate.simulate(
        "de", rng=seed, conditions=("control", "treated"), n_samples=4, n_cells=150, n_genes=2000, lfc=1.5
    )
    print(f"Simulated {data.n_obs:,} cells x {data.n_vars:,} genes: 3 cell types in 4 control and 4 treated samples.\n")
    result = diffstate.compare(data, sample="sample", cell_type="cell_type", condition="condition", reference="control")
    Derived.asked_for(not no_report).save_with(result, folder)
    planted = data.uns["truth"].query("category == 'DE'")
    hits = result.table[result.table["fdr"] <= SIGNIFICANT_FDR]
    found = len(hits.merge(planted, on=["cell_type", "gene"]))
    print(f"{result.summary()}\n")
    print(f"Found {found:,} of the {len(planted):,} planted genes, with {len(hits) - found:,} false discoveries.")
    print(f"Results are in {folder}" + "; open its report.html in a browser." * (not no_report))
