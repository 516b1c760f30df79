"""`benchmark`: methods x scenarios x replicates."""

import hashlib
import json
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd

from diffstate import __version__, cluster
from diffstate.errors import InputError
from diffstate.files import PathLike, check_folder, new_file
from diffstate.parallel import imap, threads
from diffstate.progress import listening, track
from diffstate.sim.contenders import Contender, describe_function, find_contenders, named
from diffstate.sim.draws import child_seed
from diffstate.sim.generate import find_scenario, generator
from diffstate.sim.muscat import MuscatScenario
from diffstate.sim.pilot import Pilot
from diffstate.sim.real_noise import Observed
from diffstate.sim.scenario import Scenario, checked
from diffstate.sim.scores import Benchmark
from diffstate.sim.scoring import Rows, annotated_truth, concordance, score, standard_table

MARKER = "benchmark.json"
_TABLES = ("runs", "accuracy", "uniformity", "fold_changes", "fold_change_points", "false_by_rank", "concordance")


def benchmark(
    methods: Any,
    scenarios: Any,
    replicates: int = 5,
    *,
    reference: Any = None,
    rng: Any = 0,
    folder: PathLike | None = None,
    sample: str | Sequence[str] | None = None,
    cell_type: str | None = None,
    condition: str | None = None,
    layer: str | None = None,
    where: Mapping[str, Any] | None = None,
    n_jobs: int | None = None,
    client: Any = None,
) -> Benchmark:
    """Run every method on the same simulated data, and score them.

    Parameters
    ----------
    methods
        A list, or a dict by label. Each is a method's name ("voom", or "limma-trend:vst" to choose the values), a
        method object, a dict of keywords for `compare`, or a function. A function gets the simulated AnnData without
        its truth, and returns a DataFrame with `cell_type`, `gene`, `p_value` and, if it has them, `contrast` and
        `log2fc`. A method that raises an error is recorded as failed.
    scenarios
        A list, or a dict by label, of what `simulate` takes, or of functions from a NumPy Generator to such data.
    replicates
        The number of data sets for each scenario.
    reference, rng, sample, cell_type, condition, layer, where
        As in `simulate`.
    folder
        Where to keep each finished replicate. The same call then resumes, and scenarios or replicates can be added.
    n_jobs
        How many replicates run side by side. Use 1 for run times that do not disturb each other.
    client
        A Dask client, or a scheduler's address, whose workers run the replicates.
    """
    contenders = find_contenders(methods)
    given = named(
        scenarios, lambda s: s if isinstance(s, str) else getattr(s, "__name__", type(s).__name__), "scenario"
    )
    recipes = {name: recipe if callable(recipe) else find_scenario(recipe) for name, recipe in given.items()}
    n_replicates = int(checked("replicates", replicates, 1, 100_000, whole=True))
    seed, pilot = child_seed(generator(rng)), Pilot(reference, sample, cell_type, condition, layer, where)
    with threads(n_jobs):
        store = None if folder is None else _open_store(Path(folder), contenders, seed, pilot)
        if any(isinstance(recipe, MuscatScenario) for recipe in recipes.values()):
            _ = pilot.reference  # fitted once, before the threads start
        tasks = [
            _Task(name, recipe, replicate, seed, pilot, contenders)
            for replicate in range(1, n_replicates + 1)
            for name, recipe in recipes.items()
            if replicate == 1 or not isinstance(recipe, Observed)
        ]
        outcomes = {index: found for index, task in enumerate(tasks) if (found := _stored(store, task))}
        waiting = [index for index in range(len(tasks)) if index not in outcomes]
        with cluster.using(client):
            runs = (cluster.remote_map if cluster.slots() else imap)(partial(_run, tasks), waiting)
            for outcome, index in zip(track(runs, "Benchmarking", len(waiting)), waiting, strict=True):
                outcomes[index] = _keep(store, tasks[index], outcome)
    tables = {
        name: pd.DataFrame([row for index in sorted(outcomes) for row in outcomes[index][name]]) for name in _TABLES
    }
    return Benchmark(tables, {name: contender.fits_designs for name, contender in contenders.items()})


@dataclass(frozen=True)
class _Task:
    name: str
    recipe: Any
    replicate: int
    seed: int
    pilot: Pilot
    contenders: Mapping[str, Contender]

    def key(self) -> str:
        with np.printoptions(threshold=10**9):
            recipe = repr(self.recipe) if isinstance(self.recipe, Scenario) else describe_function(self.recipe)
        return f"{_digest(self.name, recipe)[:16]}-{self.replicate}"

    def run(self) -> dict[str, Rows]:
        # Seeded by the scenario's name, so that adding or reordering scenarios changes no other's data.
        rng = np.random.default_rng([self.seed, int(_digest(self.name)[:15], 16), self.replicate])
        data = self.recipe.plan(self.pilot, rng).to_anndata() if isinstance(self.recipe, Scenario) else self.recipe(rng)
        truth = annotated_truth(data) if "truth" in data.uns else None
        outcome: dict[str, Rows] = {name: [] for name in _TABLES}
        tables = {}
        for name, contender in self.contenders.items():
            table, scores = _attempt(contender, data, truth)
            if table is not None:
                tables[name] = table
            for kind, rows in scores.items():
                outcome[kind] += [{"method": name, **row} for row in rows]
        outcome["concordance"] = concordance(tables).to_dict("records")
        labels = {"scenario": self.name, "replicate": self.replicate}
        return {kind: [labels | row for row in rows] for kind, rows in outcome.items()}


def _attempt(contender: Contender, data: anndata.AnnData, truth: pd.DataFrame | None) -> tuple[Any, dict[str, Rows]]:
    contrasts = [] if truth is None else list(truth["contrast"].unique())
    question = {"contrasts": contrasts} if contrasts else {"reference": data.uns.get("baseline")}
    start = time.perf_counter()
    try:
        output = contender.run(data, question)
        seconds = time.perf_counter() - start
        table = standard_table(output, contrasts)
        return table, {"runs": [{"seconds": seconds, "error": ""}], **({} if truth is None else score(table, truth))}
    except Exception as error:
        return None, {"runs": [{"seconds": np.nan, "error": f"{type(error).__name__}: {error}"}]}


def _run(tasks: list[_Task], index: int) -> dict[str, Rows]:
    with listening(lambda *_: None):
        return tasks[index].run()


def _stored(store: Path | None, task: _Task) -> dict[str, Rows] | None:
    with suppress(ValueError, FileNotFoundError):  # a damaged file is a replicate to run again
        return json.loads((store / f"{task.key()}.json").read_text(encoding="utf-8")) if store else None
    return None


def _keep(store: Path | None, task: _Task, outcome: dict[str, Rows]) -> dict[str, Rows]:
    if store:
        with new_file(store / f"{task.key()}.json", overwrite=True) as scratch:
            scratch.write_text(json.dumps(outcome, default=float), encoding="utf-8")
    return outcome


def _open_store(folder: Path, contenders: Mapping[str, Contender], seed: int, pilot: Pilot) -> Path:
    """The place for finished replicates, if `folder` is new or holds this same benchmark."""
    check_folder(folder, MARKER, overwrite=True)
    methods = {name: contender.describe() for name, contender in contenders.items()}
    settings = {"version": __version__, "methods": methods, "seed": seed, "reference": pilot.fingerprint}
    text = json.dumps(settings, indent=2, sort_keys=True)
    if not (folder / MARKER).exists():
        with new_file(folder / MARKER) as scratch:
            scratch.write_text(text, encoding="utf-8")
    elif (folder / MARKER).read_text(encoding="utf-8") != text:
        raise InputError(
            f"{folder} holds a benchmark of other methods, or with another seed, reference or version of diffstate. "
            "Repeat that call to resume it, or choose a new folder."
        )
    return folder / "replicates"


def _digest(*texts: str) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()
