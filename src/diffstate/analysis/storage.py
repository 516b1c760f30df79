"""The results folder, format version 1. docs/results.md describes it."""

import json
import operator
from collections.abc import Callable, Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import TypeVar

import anndata
import pandas as pd

from diffstate.analysis.diagnostics import Diagnostics
from diffstate.analysis.run_record import RunRecord
from diffstate.data.pseudobulk import read_pseudobulk, write_pseudobulk
from diffstate.errors import InputError
from diffstate.files import PathLike, new_folder
from diffstate.parallel import pmap
from diffstate.tables import write_csv, write_parquet

Content = TypeVar("Content")

FORMAT_VERSION = 1
RUN_FILE, _PSEUDOBULK_FILE = "run.json", "pseudobulk.h5ad"
REPORT_FILE, EXCEL_FILE, ENRICHMENT_FILE = _DERIVED_FILES = "report.html", "results.xlsx", "enrichment.csv"
Writers = Mapping[str, Callable[[Path], object]]


def save(
    folder: PathLike,
    overwrite: bool,
    table: pd.DataFrame,
    excluded: pd.DataFrame,
    run: RunRecord,
    pseudobulk: anndata.AnnData,
    make_diagnostics: Callable[[], Diagnostics],
    extras: Writers,
) -> None:
    with new_folder(folder, RUN_FILE, overwrite, stale=_DERIVED_FILES) as scratch:

        def write(name: str, frame: pd.DataFrame) -> None:
            write_parquet(frame, scratch / f"{name}.parquet")
            write_csv(frame, scratch / f"{name}.csv")

        def write_the_rest() -> None:
            write_pseudobulk(pseudobulk, scratch / _PSEUDOBULK_FILE)
            for name, frame in {"excluded": excluded, **vars(make_diagnostics())}.items():
                write(name, frame)

        pmap(operator.call, [lambda: write("results", table), write_the_rest])
        for name, writer in extras.items():
            writer(scratch / name)
        record = {"format_version": FORMAT_VERSION, **asdict(run)}
        (scratch / RUN_FILE).write_text(json.dumps(record, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def load(folder: PathLike) -> tuple[pd.DataFrame, pd.DataFrame, RunRecord, anndata.AnnData, Diagnostics]:
    folder = Path(folder)
    if not (folder / RUN_FILE).is_file():
        raise InputError(f"{folder} is not a results folder: it has no {RUN_FILE}.")
    run = _read(folder / RUN_FILE, _read_record)

    def table(name: str) -> pd.DataFrame:
        return _read(folder / f"{name}.parquet", pd.read_parquet)

    diagnostics = Diagnostics(*(table(field.name) for field in fields(Diagnostics)))
    return (
        table("results"),
        table("excluded"),
        run,
        _read(folder / _PSEUDOBULK_FILE, read_pseudobulk),
        diagnostics,
    )


def _read_record(path: Path) -> RunRecord:
    record = json.loads(path.read_text(encoding="utf-8"))
    version = record.pop("format_version")
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads {FORMAT_VERSION}. Upgrade diffstate."
        )
    return RunRecord(**record | {"samples_used": [tuple(pair) for pair in record["samples_used"]]})


def _read(path: Path, reader: Callable[[Path], Content]) -> Content:
    try:
        return reader(path)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is missing or damaged ({error}). Restore it, or run the comparison again.") from error
