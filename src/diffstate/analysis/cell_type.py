"""The recipe for one cell type: exclude samples, filter genes, normalise, fit and test."""

from dataclasses import dataclass, field

import numpy as np

from diffstate.analysis.cell_input import CellInput
from diffstate.analysis.columns import result_columns
from diffstate.analysis.diagnostics import FittedSamples
from diffstate.analysis.options import FEWEST_DETECTED, Options
from diffstate.analysis.study import Study
from diffstate.arrays import Array, Floats, Ints, Mask
from diffstate.data.pseudobulk import Pseudobulk
from diffstate.design.comparisons import Comparison
from diffstate.design.model import Model
from diffstate.design.random_terms import NO_REPEATS
from diffstate.design.variables import Category
from diffstate.errors import Untestable, listing
from diffstate.labels import count
from diffstate.methods.base import Problem
from diffstate.schema import Exclusion, Kind
from diffstate.stats.filter import expressed_genes
from diffstate.stats.layout import Hypothesis


@dataclass
class CellTypeResult:
    """`tests` holds, by contrast name, the result columns of the genes in `fitted`."""

    name: str
    tests: dict[str, dict[str, Array]] = field(default_factory=dict)
    fitted: FittedSamples | None = None
    excluded: list[Exclusion] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class CellTypeAnalysis:
    """`rows` are the samples still in use, as positions among the study's eligible units."""

    def __init__(
        self, index: int, study: Study, pseudobulk: Pseudobulk, options: Options, cells: CellInput | None
    ) -> None:
        self.cells = cells
        self.index, self.study, self.pseudobulk, self.options = index, study, pseudobulk, options
        self.result = CellTypeResult(study.units.cell_type_names[index])
        self.rows: Ints = np.flatnonzero(study.units.cell_type[study.eligible] == index)
        self.summed = pseudobulk.provenance.stat == "sum"

    def run(self) -> CellTypeResult:
        self._record_small_samples()
        try:
            self._test()
        except Untestable as error:
            self._exclude("cell_type", [self.result.name], str(error))
        return self.result

    @property
    def _units(self) -> Ints:
        return self.study.eligible[self.rows]

    def _test(self) -> None:
        counts, genes, model = self._select()
        hypotheses = self._hypotheses(model)
        tested = counts if genes.all() else counts.compress(genes, axis=1)
        totals, pseudobulk, groups = tested.sum(axis=1), self.pseudobulk, self.study.groups
        sizes = self._relative_sizes(counts, tested)
        sizes *= np.exp(np.log(totals / sizes).mean())
        random, left_out = self.study.design.random_effects(self.rows, model.layout)
        self.result.notes += [
            f"{term} is left out, as {reason}"
            for term, reason in left_out.items()
            if not (self.cells and reason == NO_REPEATS)
        ]
        problem = Problem(
            counts=tested,
            means=None if self.summed else pseudobulk.statistic[self._units].compress(genes, axis=1),
            library_sizes=sizes,
            layout=model.layout,
            hypotheses=[hypothesis for _, hypothesis in hypotheses],
            groups=groups.codes[self.rows],
            group_names=groups.levels,
            effective_cells=pseudobulk.cell_numbers(self._units),
            lfc_threshold=self.options.lfc_threshold,
            robust=self.options.robust,
            sample_names=self.study.units.samples_of(self._units),
            given_sizes=self.study.offsets is not None,
            random=random,
            as_published=self.options.as_published,
            sides=[model.side_codes(comparison) for comparison, _ in hypotheses],
            pseudobulk=pseudobulk,
            units=self._units,
            genes=genes,
            cells=self.cells.cells(self._units, genes) if self.cells else None,
        )
        fit = self.options.method.fit(problem)
        self.result.notes += fit.notes
        self.result.fitted = fitted = FittedSamples.of(
            self.result.name, self.study.units, self._units, genes, problem, fit
        )
        for (comparison, _), tests in zip(hypotheses, fit.tests, strict=True):
            columns = result_columns(tests, problem, model.sides(comparison), fitted, pseudobulk)
            self.result.tests[comparison.name] = columns
        names, seen = pseudobulk.var.index.to_numpy(), counts.any(axis=0)
        reason = (
            f"detected in fewer than {FEWEST_DETECTED} cells" if self.cells else "too few counts in too few samples"
        )
        self._exclude("gene", names[~seen], "no counts")
        self._exclude("gene", names[seen & ~genes], reason)
        if problem.cells and (empty := np.isin(self.study.units.of_row, self._units).sum() - len(problem.cells.rows)):
            self._exclude("cells", ["counts"], f"{count(empty, 'cell')}: no counts")

    def _select(self) -> tuple[Floats, Mask, Model]:
        """The counts of the samples to use, the genes to test, and the model."""
        matrix = self.pseudobulk.statistic if self.summed else self.pseudobulk.counts
        self._drop(matrix[self._units].sum(axis=1) <= 0, "no counts")
        while True:
            smallest_group = self._drop_small_levels()
            model, counts = self.study.design.model(self.rows), matrix[self._units]
            if model.layout.df_residual < 1:
                raise Untestable(
                    f"no replicates are left: the design takes {model.layout.rank} parameters "
                    f"for {count(len(self.rows), 'sample')}"
                )
            genes = counts.sum(axis=0) > 0
            if self.options.filter_genes and self.cells:
                genes = self.pseudobulk.cells()[1].expressing[self._units].sum(axis=0) >= FEWEST_DETECTED
            elif self.options.filter_genes:
                genes = expressed_genes(counts, smallest_group or 1 / model.layout.leverage().max())
            if genes.sum() < 2:
                raise Untestable("fewer than 2 genes have enough counts")
            empty = counts @ genes <= 0
            if not empty.any():
                return counts, genes, model
            self._drop(empty, "no counts in the genes that are tested")

    def _drop_small_levels(self) -> int | None:
        """Returns the size of the smallest level that is left, if the condition has levels."""
        design, least = self.study.design, self.options.min_samples
        condition = design.variables[design.condition]
        if not isinstance(condition, Category):
            if len(self.rows) < 3:
                raise Untestable(f"{count(len(self.rows), 'sample')} with enough cells cannot show a trend")
            return None
        sizes = np.bincount(condition.codes[self.rows], minlength=len(condition.levels))
        for code in np.flatnonzero((sizes > 0) & (sizes < least)):
            reason = f"its level {condition.levels[code]!r} has fewer than min_samples={least} samples"
            self._drop(condition.codes[self.rows] == code, reason)
        if (sizes >= least).sum() < 2:
            short = [level for level, size in zip(condition.levels, sizes, strict=True) if size < least]
            raise Untestable(f"fewer than min_samples={least} samples of {listing(short)} have enough cells")
        return int(sizes[sizes >= least].min())

    def _hypotheses(self, model: Model) -> list[tuple[Comparison, Hypothesis]]:
        found, reasons = [], []
        for comparison in self.study.design.comparisons:
            try:
                found.append((comparison, model.hypothesis(comparison)))
            except Untestable as error:
                reasons.append(str(error))
                self._exclude("contrast", [comparison.name], str(error))
                continue
            for column in comparison.joint or (comparison.parts[0][1] if comparison.against_rest else ()):
                variable = self.study.design.variables[column]
                if isinstance(variable, Category) and (absent := sorted({*variable.levels} - {*model.present(column)})):
                    self.result.notes.append(f"'{comparison.name}' is tested without {listing(absent)}")
        if not found:
            raise Untestable("no contrast can be tested: " + "; ".join(dict.fromkeys(reasons)))
        return found

    def _relative_sizes(self, counts: Floats, tested: Floats) -> Floats:
        if self.study.offsets is not None:
            return np.exp(self.study.offsets[self.rows])
        if self.options.control_genes is None:
            return self.options.method.library_sizes(tested)
        controls = counts[:, self.pseudobulk.var.index.isin(self.options.control_genes)]
        if not controls.any(axis=1).all():
            lacking = self.study.units.samples_of(self._units[~controls.any(axis=1)])
            raise Untestable(f"the samples {listing(lacking)} have no counts of the control genes")
        return self.options.method.library_sizes(controls)

    def _record_small_samples(self) -> None:
        units = self.study.units
        own = np.flatnonzero(units.cell_type == self.index)
        for unit in np.setdiff1d(own, self._units):
            assert units.n_cells is not None
            reason = f"{count(units.n_cells[unit], 'cell')}, fewer than min_cells={self.options.min_cells}"
            self._exclude("sample", units.samples_of(unit), reason)
        recorded = {n for e in units.excluded if (e.kind, e.cell_type) == ("sample", self.result.name) for n in e.names}
        absent = [units.sample_names[s] for s in np.setdiff1d(units.sample, units.sample[own])]
        if units.cell_type_column not in units.sample_columns and len(units.sample_names) < len(units):
            self._exclude("sample", [name for name in absent if name not in recorded], "no cells")

    def _drop(self, dropped: Mask, reason: str) -> None:
        self._exclude("sample", self.study.units.samples_of(self._units[dropped]), reason)
        self.rows = self.rows[~dropped]

    def _exclude(self, kind: Kind, names: list[str] | Array, reason: str) -> None:
        if len(names):
            self.result.excluded.append(Exclusion(kind, self.result.name, names, reason))
