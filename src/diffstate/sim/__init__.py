"""Simulated data with a known truth, method benchmarks and power analysis."""

from diffstate.sim.check import ReferenceCheck, check_reference
from diffstate.sim.generate import SCENARIOS, simulate, simulate_to_file
from diffstate.sim.muscat import MuscatScenario
from diffstate.sim.planning import power
from diffstate.sim.real_noise import Observed, Relabelled
from diffstate.sim.reference import Reference, load_reference
from diffstate.sim.reference_fit import fit_reference
from diffstate.sim.runner import benchmark
from diffstate.sim.scores import Benchmark
from diffstate.sim.scoring import concordance
from diffstate.sim.voom_by_group import VoomByGroupScenario

__all__ = [
    "SCENARIOS",
    "Benchmark",
    "MuscatScenario",
    "Observed",
    "Reference",
    "ReferenceCheck",
    "Relabelled",
    "VoomByGroupScenario",
    "benchmark",
    "check_reference",
    "concordance",
    "fit_reference",
    "load_reference",
    "power",
    "simulate",
    "simulate_to_file",
]
