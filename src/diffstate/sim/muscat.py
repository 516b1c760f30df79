"""The muscat paper's simulator (Crowell et al. 2020), with any number of groups, batches and marker hierarchies."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from diffstate.arrays import Floats, Ints
from diffstate.errors import InputError, unknown
from diffstate.sim.categories import CHANGED, Changes, assign_changes
from diffstate.sim.draws import Simulation
from diffstate.sim.pilot import Pilot
from diffstate.sim.population import Population
from diffstate.sim.reference import Reference, droplet_reference
from diffstate.sim.scenario import MOST_CELLS, MOST_GENES, Scenario, check_size, checked, condition_names, gene_names

_DEFAULT_GENES, _DEFAULT_CELL_TYPES, _MOST_CELL_TYPES, _MOST_SAMPLES = 4000, 3, 500, 10_000
_MARKER_LFC, _NEW_TYPE_SD = 3.0, 0.5


@dataclass(frozen=True)
class MuscatScenario(Scenario):
    """Negative binomial cells, in which some genes change their distribution between conditions.

    Parameters
    ----------
    categories
        The share of genes in each of "EP", "DE", "DP", "DM" and "DB"; the rest are "EE". Every condition after the
        first gets genes of its own, in these shares or, given a list, in its own.
    n_genes, n_cell_types
        By default those of the reference, or 4,000 and 3 without one.
    conditions
        The first is the baseline.
    n_samples
        Per condition: one number, or one for each.
    n_cells
        Per sample and cell type: one number, one for each sample, or a samples x cell types table, in which a
        single row serves all samples.
    lfc, lfc_shape
        The mean and the gamma shape of the absolute log2 fold changes. `lfc` may have a value for each condition
        after the first. A shape of infinity gives every gene the same size of change.
    relative_lfc
        A factor on `lfc` for each cell type. With 0, it does not respond.
    paired
        Whether every donor is measured in all conditions.
    sample_bcv
        Variation between samples on top of the reference's, which paired samples do not share: one coefficient of
        variation, or one for each condition.
    p_ep, p_dp, p_dm
        The share of cells in the high component: of EP genes, of DP genes on their lower side (the other side has
        1 - `p_dp`), and of DM genes on their higher side.
    type_genes
        The share of genes that mark each cell type, and each branch of `hierarchy`.
    hierarchy
        Nested lists of cell type positions, such as [[0, 1], [2, [3, 4]]].
    n_batches, batch_sd
        Batches take turns within each condition, and shift every gene by a normal log2 effect.
    """

    categories: Mapping[str, float] | Sequence[Mapping[str, float]] = field(default_factory=dict)
    n_genes: int | None = None
    n_cell_types: int | None = None
    conditions: Sequence[str] = ("A", "B")
    n_samples: Any = 3
    n_cells: Any = 200
    lfc: Any = 2.0
    lfc_shape: float = 4.0
    relative_lfc: Any = 1.0
    paired: bool = False
    sample_bcv: Any = 0.0
    p_ep: float = 0.5
    p_dp: float = 0.3
    p_dm: float = 0.5
    type_genes: float = 0.0
    hierarchy: Sequence[Any] = ()
    n_batches: int = 1
    batch_sd: float = 0.5

    def __post_init__(self) -> None:
        n_conditions = len(condition_names(self.conditions))
        self._shares()
        for name, most in (("n_genes", MOST_GENES), ("n_cell_types", _MOST_CELL_TYPES)):
            if getattr(self, name) is not None:
                self._numbers(name, 1, most, whole=True)
        sizes = self._sample_sizes()
        if not isinstance(self.paired, bool) or (self.paired and np.ptp(sizes)):
            raise InputError("paired is True or False, and paired conditions need the same n_samples each.")
        self._numbers("n_batches", 1, int(sizes.min()), whole=True)
        self._numbers("lfc", 0, 20, n_conditions - 1)
        self._numbers("sample_bcv", 0, 3, n_conditions)
        for name, low, high in (
            ("lfc_shape", 0.1, np.inf),
            ("batch_sd", 0, 5),
            ("type_genes", 0, 1),
            ("p_dp", 0, 0.49),
        ):
            self._numbers(name, low, high)
        for name in ("p_ep", "p_dm"):
            self._numbers(name, 0.01, 0.99)
        implied = [np.size(self.relative_lfc), 1 + max(self._flattened(self.hierarchy), default=0)]
        table = np.asarray(self.n_cells, object)
        self._check_cell_types(
            self.n_cell_types or max(*implied, table.shape[1] if table.ndim == 2 else 1), self.n_genes or 1
        )

    def plan(self, pilot: Pilot, rng: np.random.Generator) -> Simulation:
        return self.population(pilot.reference, rng).cells(rng)

    def population(self, reference: Reference | None, rng: np.random.Generator) -> Population:
        """Choose the genes, cell types, samples and changes."""
        n_genes = int(self.n_genes or (len(reference.genes) if reference else _DEFAULT_GENES))
        n_types = int(self.n_cell_types or (len(reference.cell_types) if reference else _DEFAULT_CELL_TYPES))
        n_cells = self._check_cell_types(n_types, n_genes)
        reference = reference or droplet_reference(n_genes, n_types)
        genes, types = _choose(len(reference.genes), n_genes, rng), _choose(len(reference.cell_types), n_types, rng)
        rate, repeats = reference.rate[np.ix_(types, genes)], np.arange(n_types) // len(reference.cell_types)
        rate[repeats > 0] *= rng.lognormal(0, _NEW_TYPE_SD, rate[repeats > 0].shape)
        type_names = [
            f"{reference.cell_types[t]}{f' ({r + 1})' * bool(r)}" for t, r in zip(types, repeats, strict=True)
        ]
        own_names = n_genes <= len(reference.genes)
        var = pd.DataFrame(index=pd.Index(reference.genes[genes], dtype=str) if own_names else gene_names(n_genes))
        var["marker_of"] = self._add_markers(rate, type_names, rng)

        conditions, sizes = condition_names(self.conditions), self._sample_sizes()
        condition, replicate = np.arange(len(sizes)).repeat(sizes), np.concatenate([np.arange(n) for n in sizes])
        donor, batch = replicate if self.paired else np.arange(len(condition)), replicate % int(self.n_batches)
        samples = {
            "sample": [f"{conditions[c]}.{r + 1}" for c, r in zip(condition, replicate, strict=True)],
            "condition": [conditions[c] for c in condition],
            "donor": [f"donor{d + 1}" for d in donor],
            "batch": [f"batch{b + 1}" for b in batch],
        }
        own_sample = np.append(rng.permutation(len(reference.samples)), np.full(len(donor), -1))
        return Population(
            reference=reference,
            genes=genes,
            types=types,
            type_names=type_names,
            var=var,
            rate=rate,
            changes=self._changes(n_types, n_genes, rng),
            conditions=conditions,
            samples=samples,
            condition=condition,
            donor=donor,
            reference_sample=own_sample[donor],
            batch_effect=list(
                2 ** rng.normal(0, self.batch_sd * (self.n_batches > 1), (int(self.n_batches), n_genes))[batch]
            ),
            sample_bcv=self._numbers("sample_bcv", 0, 3, len(sizes))[condition],
            n_cells=n_cells,
            design="~ donor + condition"
            if self.paired
            else "~ batch + condition"
            if self.n_batches > 1
            else "~ condition",
        )

    def _sample_sizes(self) -> Ints:
        return self._numbers("n_samples", 1, _MOST_SAMPLES, len(self.conditions), whole=True)

    def _shares(self) -> Floats:
        """(condition after the first, category)."""
        n_changed = len(self.conditions) - 1
        given = [self.categories] * n_changed if isinstance(self.categories, Mapping) else self.categories
        if not isinstance(given, Sequence) or len(given) != n_changed or not all(isinstance(m, Mapping) for m in given):
            raise InputError(
                "categories maps names to shares, as in {'DE': 0.1}, or lists one such for each later condition."
            )
        shares = np.zeros((n_changed, len(CHANGED)))
        for row, mapping in zip(shares, given, strict=True):
            for name, share in mapping.items():
                if str(name).upper() not in CHANGED:
                    raise unknown("category", name, CHANGED)
                row[CHANGED.index(name.upper())] = checked(f"The share of {name}", share, 0, 1)
        if shares.sum() > 1 + 1e-9:
            raise InputError(f"The shares of categories add up to {shares.sum():g} over all conditions; the most is 1.")
        return shares

    def _check_cell_types(self, n_types: int, n_genes: int) -> Ints:
        """Check the fields that depend on the number of cell types, and return the cells of each sample and type."""
        self._numbers("relative_lfc", 0, 10, n_types)
        leaves = list(self._flattened(self.hierarchy))
        if len(set(leaves)) < len(leaves) or max(leaves, default=0) >= n_types:
            raise InputError(
                f"hierarchy may name each of the cell types 0 to {n_types - 1} once, not {self.hierarchy!r}."
            )
        if self.type_genes * len(self._clades(n_types)) > 1:
            raise InputError(f"type_genes={self.type_genes} for each cell type and branch is more than all genes.")
        table = np.asarray(self.n_cells, object)
        shape = (int(self._sample_sizes().sum()), n_types)
        n_cells = checked(
            "n_cells", table[:, None].tolist() if table.ndim == 1 else self.n_cells, 0, MOST_CELLS, shape, True
        )
        check_size(int(n_cells.sum()), n_genes, n_types, len(self.conditions))
        return n_cells

    def _flattened(self, branch: Any) -> Iterator[int]:
        if isinstance(branch, list | tuple):
            return (leaf for child in branch for leaf in self._flattened(child))
        return iter([int(checked("A cell type in hierarchy", branch, 0, _MOST_CELL_TYPES, whole=True))])

    def _clades(self, n_types: int) -> list[list[int]]:
        """Each cell type alone, then the members of each branch below the root."""
        clades, branches = [[index] for index in range(n_types)], [self.hierarchy]
        while branches:
            children = [child for child in branches.pop() if isinstance(child, list | tuple)]
            clades += [members for child in children if len(members := list(self._flattened(child))) > 1]
            branches += children
        return clades

    def _add_markers(self, rate: Floats, type_names: list[str], rng: np.random.Generator) -> pd.Categorical:
        n_each, order = int(self.type_genes * rate.shape[1]), rng.permutation(rate.shape[1])
        marks = np.full(rate.shape[1], "", object)
        for index, members in enumerate(self._clades(len(rate))):
            genes = order[index * n_each : (index + 1) * n_each]
            rate[np.ix_(np.array(members), genes)] = rate[:, genes].max(axis=0) * 2 ** (
                1 + rng.gamma(4, (_MARKER_LFC - 1) / 4, n_each)
            )
            marks[genes] = " + ".join(type_names[member] for member in members)
        return pd.Categorical(marks)

    def _changes(self, n_types: int, n_genes: int, rng: np.random.Generator) -> list[Changes]:
        lfc, shares = self._numbers("lfc", 0, 20, len(self.conditions) - 1), (self.p_ep, self.p_dp, self.p_dm)
        return [
            assign_changes(n_genes, self._shares(), lfc * relative, self.lfc_shape, shares, rng)
            for relative in self._numbers("relative_lfc", 0, 10, n_types)
        ]


def _choose(available: int, wanted: int, rng: np.random.Generator) -> Ints:
    """Positions in their own order, none twice before all have been taken."""
    rounds, rest = divmod(wanted, available)
    return np.append(np.tile(np.arange(available), rounds), np.sort(rng.choice(available, rest, replace=False)))
