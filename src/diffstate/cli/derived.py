"""The files of a results folder that are made from the results: the report, the enrichment and the workbook."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import diffstate
from diffstate.analysis.result import Result, load
from diffstate.analysis.storage import ENRICHMENT_FILE, EXCEL_FILE, REPORT_FILE
from diffstate.downstream.gene_sets import GeneSets, read_gene_sets
from diffstate.errors import InputError
from diffstate.files import check_file, new_file
from diffstate.parallel import threads
from diffstate.tables import write_csv


@dataclass
class Derived:
    report: bool
    excel: bool
    gene_sets: GeneSets | None
    n_jobs: int | None
    failures: list[str] = field(default_factory=list)

    @classmethod
    def asked_for(
        cls, report: bool, excel: bool = False, gene_sets: Path | None = None, n_jobs: int | None = None
    ) -> "Derived":
        """Gene sets are read now, so that a bad file is noticed before the work."""
        return cls(report, excel, None if gene_sets is None else read_gene_sets(gene_sets), n_jobs)

    def save_with(self, result: Result, folder: Path, overwrite: bool = False) -> None:
        """A file that is refused, such as a workbook with too many rows, does not cost the results."""

        def attempt(write: Callable[[Path], object], path: Path) -> None:
            try:
                write(path)
            except InputError as error:
                self.failures.append(f"{path.name}: {error}")

        extras = {name: partial(attempt, write) for name, write in self._writers(result).items()}
        with threads(self.n_jobs):
            result.save(folder, overwrite=overwrite, extras=extras)

    def raise_failures(self, folder: Path) -> None:
        if self.failures:
            raise InputError(
                f"The results in {folder} are whole, but lack {' '.join(self.failures)} `diffstate report` can add it."
            )

    def add_to(self, folder: Path, overwrite: bool) -> list[str]:
        writers = self._writers(load(folder))
        for name in writers:
            check_file(folder / name, overwrite)
        for name, write in writers.items():
            with new_file(folder / name, overwrite) as scratch:
                write(scratch)
        return list(writers)

    def _writers(self, result: Result) -> dict[str, Callable[[Path], object]]:
        found: dict[str, Any] = {}

        def write_enrichment(path: Path) -> None:
            found["enrichment"] = diffstate.enrich(result, self.gene_sets)
            write_csv(found["enrichment"], path)

        writers = {
            ENRICHMENT_FILE: write_enrichment if self.gene_sets else None,
            REPORT_FILE: (lambda path: diffstate.report(result, path, n_jobs=self.n_jobs, **found))
            if self.report
            else None,
            EXCEL_FILE: result.to_excel if self.excel else None,
        }
        return {name: write for name, write in writers.items() if write}
