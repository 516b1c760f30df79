"""The commands `simulate`, `benchmark` and `power`."""

import ast
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import diffstate
from diffstate.cli import flags
from diffstate.errors import InputError

_SCENARIOS = (
    "null, de, dp, dm, db, mixed, unequal-bcv, equal-bcv, unequal-cells or unequal-both; "
    "with --reference also relabelled, thinned or observed"
)
Reference = Annotated[Path | None, Option(metavar="FILE", help="Counts to imitate (.h5ad), or a saved fit (.npz).")]
Condition = Annotated[str | None, Option(metavar="COLUMN", help="The real data's own groups, if they have any.")]
Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Change a scenario's parameter, as in n_cells=50 or n_samples=3,8."),
]
Replicates = Annotated[int, Option(metavar="N", help="Simulated data sets for each setting.")]


def _changes(texts: list[str] | None) -> dict[str, Any]:
    def value(text: str) -> Any:
        try:
            return ast.literal_eval({"true": "True", "false": "False", "inf": "1e999"}.get(text, text))
        except (ValueError, SyntaxError, MemoryError, RecursionError):
            return text.split(",") if "," in text else text

    return {
        name.replace("-", "_"): value(values[-1]) for name, values in (flags.assignments(texts, "--set") or {}).items()
    }


def _reading(
    sample: list[str] | None, cell_type: str | None, condition: str | None, layer: str | None, where: list[str] | None
) -> dict[str, Any]:
    columns = {"sample": sample or None, "cell_type": cell_type, "condition": condition}
    return columns | {"layer": layer, "where": flags.assignments(where, "--where")}


def simulate(
    scenario: Annotated[str, Argument(help=f"{_SCENARIOS}.")],
    output: flags.OutputFile,
    changes: Changes = None,
    seed: flags.Seed = 0,
    reference: Reference = None,
    sample: flags.Sample = None,
    cell_type: flags.CellType = None,
    condition: Condition = None,
    layer: flags.Layer = None,
    where: flags.Where = None,
    save_reference: Annotated[Path | None, Option(metavar="FILE.npz", help="Keep the fit to --reference.")] = None,
    check: Annotated[bool, Option("--check", help="Show how well simulated data match --reference.")] = False,
    n_jobs: flags.Jobs = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """Write simulated counts, with their truth, to an .h5ad file."""
    from diffstate.parallel import threads
    from diffstate.sim.generate import find_scenario
    from diffstate.sim.pilot import Pilot

    recipe, reading = find_scenario(scenario, **_changes(changes)), _reading(sample, cell_type, condition, layer, where)
    for path in (output, save_reference):
        flags.check_output(path, overwrite, reference)
    if (save_reference or check) and reference is None:
        raise InputError("--save-reference and --check need a --reference.")
    if save_reference and save_reference.suffix != ".npz":
        raise InputError(f"A saved reference is known by its ending. Name it {save_reference.with_suffix('.npz')}.")
    with threads(n_jobs):
        fit = Pilot(reference, **reading).reference if save_reference or check else None
    if fit and save_reference:
        fit.save(save_reference, overwrite=overwrite)
    if fit and check:
        print(f"{fit}\n{diffstate.sim.check_reference(fit, n_jobs=n_jobs)}\n")
    source = fit if fit and isinstance(recipe, diffstate.sim.MuscatScenario) else reference
    diffstate.sim.simulate_to_file(output, recipe, source, rng=seed, overwrite=overwrite, n_jobs=n_jobs, **reading)
    print(f"Wrote the scenario {scenario!r} to {output}; its truth is in uns['truth'].")


def benchmark(
    method: Annotated[list[str], Option(metavar="NAME", help="A method, or METHOD:VALUES; repeatable.")],
    scenario: Annotated[list[str], Option(metavar="NAME", help=f"{_SCENARIOS}; repeatable.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="A new folder, or one to resume.")],
    replicates: Replicates = 5,
    changes: Changes = None,
    seed: flags.Seed = 0,
    reference: Reference = None,
    sample: flags.Sample = None,
    cell_type: flags.CellType = None,
    condition: Condition = None,
    layer: flags.Layer = None,
    where: flags.Where = None,
    n_jobs: flags.Jobs = None,
    scheduler: flags.Scheduler = None,
) -> None:
    """Score methods on simulated data. The same command resumes an interrupted run."""
    from diffstate.sim.generate import find_scenario
    from diffstate.tables import save_csv

    recipes = {name: find_scenario(name, **_changes(changes)) for name in scenario}
    reading = _reading(sample, cell_type, condition, layer, where)
    scores = diffstate.benchmark(
        method,
        recipes,
        replicates,
        reference=reference,
        rng=seed,
        folder=output,
        n_jobs=n_jobs,
        client=scheduler,
        **reading,
    )
    for name in scores.TABLES:
        save_csv(getattr(scores, name), output / f"{name}.csv", overwrite=True)
    print(f"{scores}\n\nAll scores are in {output}")


def power(
    pilot: Annotated[
        Path | None, Argument(metavar="[FILE]", help="Pilot counts (.h5ad), or a saved fit (.npz).")
    ] = None,
    samples: Annotated[str, Option(metavar="N,N", help="Samples per group.")] = "3,5,10",
    cells: Annotated[str, Option(metavar="N,N", help="Cells per sample, of all types together.")] = "500,2000",
    log2fc: Annotated[str, Option("--log2fc", metavar="X,X", help="Sizes of the change.")] = "0.5,1",
    share_changed: Annotated[float, Option(metavar="X", help="The share of genes that change.")] = 0.1,
    fdr: Annotated[float, Option(metavar="X", help="The level of the test.")] = 0.05,
    method: Annotated[str | None, Option(metavar="NAME", help="A method for summed counts.")] = None,
    replicates: Replicates = 5,
    seed: flags.Seed = 0,
    sample: flags.Sample = None,
    cell_type: flags.CellType = None,
    condition: Condition = None,
    layer: flags.Layer = None,
    where: flags.Where = None,
    output: flags.OutputTable = None,
    n_jobs: flags.Jobs = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """Estimate each cell type's power over a grid of samples, cells and effect sizes."""
    from diffstate.tables import as_text, save_csv

    flags.check_output(output, overwrite, pilot)
    grid: dict[str, Any] = {"samples": samples.split(","), "cells": cells.split(","), "log2fc": log2fc.split(",")}
    table = diffstate.power(
        pilot,
        **grid,
        share_changed=share_changed,
        fdr=fdr,
        method=method,
        replicates=replicates,
        rng=seed,
        n_jobs=n_jobs,
        **_reading(sample, cell_type, condition, layer, where),
    )
    if output:
        save_csv(table, output, overwrite)
    print(
        as_text(
            table[["cell_type", *grid, "cells_of_type", "genes_tested", "power", "power_se", "power_tested", "fdr"]]
        )
    )
