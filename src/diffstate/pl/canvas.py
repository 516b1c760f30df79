"""What all plots share: axes, panels, legends, and labels that stay text."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any

from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from diffstate.errors import InputError
from diffstate.labels import printable

MOST_TICK_LABELS = 40
_LEGEND_ROW_INCHES = 0.18


def text(label: object, width: int = 200) -> str:
    """Matplotlib would typeset what lies between dollar signs."""
    own = printable(str(label))
    return (own if len(own) <= width else own[: width - 1] + "…").replace("$", r"\$")


def wrapped(label: object, width: int = 26) -> str:
    return "\n".join(map(text, textwrap.wrap(printable(str(label)), width, max_lines=3, placeholder="…")))


def new_figure(width: float, height: float) -> Figure:
    return pyplot.figure(figsize=(width, height), layout="constrained")


def axes(ax: Axes | None, width: float = 5.0, height: float = 3.8) -> Axes:
    """The user's, untouched, or new ones."""
    return bare(new_figure(width, height).add_subplot()) if ax is None else ax


def bare(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def panels(titles: Sequence[Any], ax: Axes | None = None, width: float = 2.7, **shared: Any) -> tuple[Any, list[Axes]]:
    """A titled panel for each, and what the plot is to return: the one Axes, or the Figure."""
    if len(titles) == 1:
        grid = [axes(ax)]
    elif ax is not None:
        raise InputError(f"This plot has {len(titles)} panels, so `ax` cannot hold it. Choose one, or leave `ax` out.")
    else:
        n_rows = -(-len(titles) // max(2, int(15 / width)))
        n_columns = -(-len(titles) // n_rows)
        figure, grid = new_figure(width * n_columns + 1.5, 2.6 * n_rows + 0.5), []
        for index in range(len(titles)):
            links = {name: grid[0] for name, linked in shared.items() if linked and grid}
            grid.append(bare(figure.add_subplot(n_rows, n_columns, index + 1, **links)))
    for own, title in zip(grid, titles, strict=True):
        own.set_title(wrapped(title, 50 if len(grid) == 1 else 26), fontsize="medium")
    return grid[0] if len(grid) == 1 else grid[0].figure, grid


def label_axes(holder: Any, x: str, y: str) -> None:
    if isinstance(holder, Axes):
        holder.set(xlabel=text(x), ylabel=text(y))
    else:
        holder.supxlabel(text(x), fontsize="medium")
        holder.supylabel(text(y), fontsize="medium")


def ticks(axis: Any, labels: Iterable[Any], slanted: bool = False) -> None:
    """One label for each of 0, 1, ..., unless there are too many to read."""
    names = [text(label, 40) for label in labels]
    style = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    if slanted and len(names) > MOST_TICK_LABELS:
        names = []
    axis.set_ticks(range(len(names)), names, fontsize="small", **style)


def markers(levels: Iterable[str]) -> dict[str, str]:
    return dict(zip(levels, cycle("o^sDvP*X<>")))


def legend(holder: Any, colours: Mapping[str, Any], shapes: Mapping[str, str] | None = None, title: Any = None) -> None:
    """Beside the plot. A label in both mappings gets one entry."""
    shapes = shapes or {}
    entries = {name: (colours.get(name, "0.3"), shapes.get(name, "o")) for name in (*colours, *shapes)}
    handles = [Line2D([], [], color=colour, marker=shape, linestyle="") for colour, shape in entries.values()]
    place = (
        {"loc": "upper left", "bbox_to_anchor": (1, 1)} if isinstance(holder, Axes) else {"loc": "outside right upper"}
    )
    n_rows = max(int(holder.figure.get_figure(root=True).get_figheight() / _LEGEND_ROW_INCHES) - 2, 1)
    style = {"frameon": False, "fontsize": "small", "alignment": "left", "ncols": -(-len(entries) // n_rows)}
    if entries:
        holder.legend(handles, [text(name, 40) for name in entries], title=title and text(title), **place, **style)
