"""The outcome of a benchmark: means over replicates with their standard errors, and a ranking."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from diffstate.tables import as_text

_KEYS = {
    "accuracy": ["adjustment", "level", "by", "stratum"],
    "uniformity": [],
    "fold_changes": [],
    "false_by_rank": ["rank"],
    "concordance": ["other"],
}
# The weights of the muscat paper's Figure 5.
_CATEGORY_WEIGHTS = {"DE": 0.75, "DP": 0.125, "DM": 0.125, "DB": 0.05}
_OTHER_WEIGHT = 0.5
GRADES = ("poor", "intermediate", "good")


def mean_and_se(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Per combination of `keys`, the mean over replicates of every other column, and its standard error."""
    if rows.empty:
        return pd.DataFrame(columns=[*keys, "replicates"])
    grouped = rows.drop(columns="replicate").groupby(keys, sort=False)
    mean, se = grouped.mean(), grouped.sem()
    columns = {name: part for column in mean for name, part in ((column, mean[column]), (f"{column}_se", se[column]))}
    return pd.DataFrame({"replicates": grouped.size(), **columns}).reset_index()


@dataclass(frozen=True, repr=False)
class Benchmark:
    """`replicates` holds every run's own scores, by table. The other tables are means over them.

    docs/simulation.md describes the columns.
    """

    TABLES: ClassVar[tuple[str, ...]] = ("summary", "ranking", *_KEYS, "failures")

    replicates: Mapping[str, pd.DataFrame]
    fits_designs: Mapping[str, bool]

    def _table(self, name: str) -> pd.DataFrame:
        return mean_and_se(self.replicates[name], ["scenario", "method", *_KEYS[name]])

    @property
    def accuracy(self) -> pd.DataFrame:
        """TPR and FDR by adjustment and level: overall, and by category, expression, cells, contrast and cell type."""
        return self._table("accuracy")

    @property
    def uniformity(self) -> pd.DataFrame:
        """The p-values of unchanged genes: their Kolmogorov-Smirnov distance from uniform, and small shares."""
        return self._table("uniformity")

    @property
    def fold_changes(self) -> pd.DataFrame:
        """Estimated against true log2 fold changes of the changed genes."""
        return self._table("fold_changes")

    @property
    def false_by_rank(self) -> pd.DataFrame:
        """The false discoveries among the best genes of a cell type and contrast."""
        return self._table("false_by_rank")

    @property
    def concordance(self) -> pd.DataFrame:
        """The overlap between each two methods' best genes, and between their hits."""
        return self._table("concordance")

    @property
    def failures(self) -> pd.DataFrame:
        """The runs that raised an error, with its message. They are in no other table's means."""
        runs = self.replicates["runs"]
        return runs.loc[runs["error"] != "", ["scenario", "replicate", "method", "error"]]

    @property
    def summary(self) -> pd.DataFrame:
        """Per scenario and method: failed runs, seconds, and the TPR and FDR at a local 5%."""
        runs, keys = self.replicates["runs"], ["scenario", "method"]
        failed = (runs["error"] != "").groupby([runs[key] for key in keys], sort=False).sum().rename("failed")
        times = mean_and_se(runs[runs["error"] == ""].drop(columns="error"), keys)
        table = failed.reset_index().merge(times, "left", keys)
        table["replicates"] = table["replicates"].astype(float).fillna(0).astype(int)
        if not (accuracy := self.accuracy).empty:
            overall = accuracy.query("adjustment == 'local' and level == 0.05 and by == 'all'")
            table = table.merge(overall[[*keys, "tpr", "tpr_se", "fdr", "fdr_se"]], "left", keys)
        return table

    @property
    def ranking(self) -> pd.DataFrame:
        """Each method's grade on the criteria of the muscat paper's Figure 5, best weighted `score` (0 to 2) first.

        Criteria that no scenario bears on are left out.
        """
        methods = pd.Index(list(self.fits_designs), name="method")
        points = pd.DataFrame({name: grade.reindex(methods).fillna(0) for name, grade in self._points().items()})
        weights = [_CATEGORY_WEIGHTS.get(name[-2:], _OTHER_WEIGHT) for name in points]
        grades = points.map(lambda value: GRADES[int(value)])
        grades.insert(0, "score", np.average(points.astype(float), axis=1, weights=weights))
        return grades.sort_values("score", ascending=False, kind="stable").reset_index()

    def _points(self) -> dict[str, pd.Series]:
        def below(values: pd.Series, good: float, intermediate: float) -> pd.Series:
            return (values < good).astype(int) + (values < intermediate)

        points, summary = {}, self.summary
        if not (accuracy := self.accuracy).empty:
            by_category = accuracy.query("adjustment == 'local' and level == 0.05 and by == 'category'")
            for category in (name for name in _CATEGORY_WEIGHTS if name in set(by_category["stratum"])):
                own = by_category[by_category["stratum"] == category]
                points[f"TPR {category}"] = below(-own.groupby("method")["tpr"].mean(), -2 / 3, -1 / 3)
                rates = summary[summary["scenario"].isin(own["scenario"])].groupby("method")["fdr"].mean()
                points[f"FDR {category}"] = below(rates, 0.05, 0.1)
        if not (uniformity := self.uniformity).empty:
            null = uniformity[uniformity["scenario"].isin(summary.loc[summary["tpr"].isna(), "scenario"])]
            points["null p-values"] = below(
                (null if len(null) else uniformity).groupby("method")["ks"].mean(), 0.1, 0.25
            )
        if not (folds := self.fold_changes).empty:
            points["fold changes"] = below((folds.groupby("method")["slope"].mean() - 1).abs(), 0.2, np.inf)
        points["complex designs"] = 2 * pd.Series(self.fits_designs)
        if "seconds" in summary:
            seconds = summary.groupby("method")["seconds"].mean()
            points["speed"] = below(seconds / seconds.min(), 10, 300)
        return points

    def __repr__(self) -> str:
        failures = [
            f"{method} failed: {error}" for method, error in self.failures.groupby("method")["error"].first().items()
        ]
        tables = (self.summary, self.ranking)
        return "\n\n".join([*(as_text(table) for table in tables), *failures])
