"""Differential state analysis: the genes that change within each cell type, with samples as the replicates."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from diffstate.errors import DesignWarning, InputError

if TYPE_CHECKING:
    from diffstate import methods, pl, sim, stats
    from diffstate.analysis.abundance import abundance
    from diffstate.analysis.aggregate import aggregate
    from diffstate.analysis.compare import compare
    from diffstate.analysis.partition import partition_variance
    from diffstate.analysis.result import Result, load
    from diffstate.data.dataset import Dataset
    from diffstate.data.table import read_table
    from diffstate.design.contrasts import Contrast, Joint, Pairs, VersusRest
    from diffstate.downstream.cells import effect_coefficients
    from diffstate.downstream.clusters import cluster_genes
    from diffstate.downstream.enrichment import enrich
    from diffstate.downstream.sharing import interaction, overlaps
    from diffstate.methods.limma import VoomByGroup
    from diffstate.reporting.page import report
    from diffstate.sim import benchmark, power, simulate

__version__ = "0.1.0"

# Imported on first use, so that `diffstate --help` does not wait for pandas and Numba.
_HOMES = {
    "abundance": "analysis.abundance",
    "aggregate": "analysis.aggregate",
    "compare": "analysis.compare",
    "Result": "analysis.result",
    "load": "analysis.result",
    "partition_variance": "analysis.partition",
    "cluster_genes": "downstream.clusters",
    "effect_coefficients": "downstream.cells",
    "enrich": "downstream.enrichment",
    "interaction": "downstream.sharing",
    "overlaps": "downstream.sharing",
    "report": "reporting.page",
    "Dataset": "data.dataset",
    "read_table": "data.table",
    "Contrast": "design.contrasts",
    "Joint": "design.contrasts",
    "Pairs": "design.contrasts",
    "VersusRest": "design.contrasts",
    "VoomByGroup": "methods.limma",
    "benchmark": "sim",
    "power": "sim",
    "simulate": "sim",
}

__all__ = [
    "Contrast",
    "Dataset",
    "DesignWarning",
    "InputError",
    "Joint",
    "Pairs",
    "Result",
    "VersusRest",
    "VoomByGroup",
    "abundance",
    "aggregate",
    "benchmark",
    "cluster_genes",
    "compare",
    "effect_coefficients",
    "enrich",
    "interaction",
    "load",
    "methods",
    "overlaps",
    "partition_variance",
    "pl",
    "power",
    "read_table",
    "report",
    "sim",
    "simulate",
    "stats",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'diffstate' has no attribute {name!r}")
    if name not in _HOMES:
        return import_module(f"diffstate.{name}")
    return getattr(import_module(f"diffstate.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
