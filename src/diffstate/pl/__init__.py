"""Plots. Each returns its Axes or, if it has several panels, its Figure, and never shows, saves or restyles."""

from diffstate.pl.cells import effect_embedding, effect_violins, expression
from diffstate.pl.genes import enrichment, hits, ma, volcano
from diffstate.pl.noise import dispersions, mean_variance, p_values, sample_weights
from diffstate.pl.samples import abundances, mds, sample_sizes
from diffstate.pl.sharing import heatmap, upset
from diffstate.pl.simulation import concordance, fold_changes, power, ranking, reference_check, run_times, tpr_fdr

__all__ = [
    "abundances",
    "concordance",
    "dispersions",
    "effect_embedding",
    "effect_violins",
    "enrichment",
    "expression",
    "fold_changes",
    "heatmap",
    "hits",
    "ma",
    "mds",
    "mean_variance",
    "p_values",
    "power",
    "ranking",
    "reference_check",
    "run_times",
    "sample_sizes",
    "sample_weights",
    "tpr_fdr",
    "upset",
    "volcano",
]
