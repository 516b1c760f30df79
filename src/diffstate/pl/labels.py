"""How a result's samples are picked, ordered and coloured."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import cm, colors

from diffstate.analysis.result import Result
from diffstate.downstream.colours import condition_colours
from diffstate.downstream.fits import CellTypeFit, cell_type_fits
from diffstate.downstream.selection import choose
from diffstate.labels import as_list, label
from diffstate.pl.canvas import legend, text


def chosen_fits(result: Result, cell_type: Any) -> list[CellTypeFit]:
    """One cell type, several, or by default all."""
    fits = cell_type_fits(result)
    return [fits[choose(name, fits, "cell_type")] for name in (fits if cell_type is None else as_list(cell_type))]


class Conditions:
    """Colours and order by the levels of a result's condition, or along its values if it is a number."""

    def __init__(self, result: Result) -> None:
        self.name, self.levels = result.run.settings["condition"], condition_colours(result)
        values = result.diagnostics.design[self.name]
        self._scale = None if self.levels else cm.ScalarMappable(colors.Normalize(values.min(), values.max()))

    def position(self, values: pd.Series) -> Any:
        """Each value's level, as a number, or the value itself."""
        return (
            values.to_numpy(float) if self._scale else pd.Index(list(self.levels)).get_indexer(list(map(label, values)))
        )

    def order(self, values: pd.Series) -> Any:
        return np.argsort(self.position(values), kind="stable")

    def colours(self, values: pd.Series) -> Any:
        if self._scale:
            return self._scale.to_rgba(values.to_numpy(float))
        return [self.levels.get(label(value), "0.7") for value in values]

    def explain(self, holder: Any) -> None:
        if self._scale:
            holder.figure.colorbar(self._scale, ax=holder.axes, label=text(self.name), shrink=0.7)
        else:
            legend(holder, self.levels, title=self.name)
