import pytest

import diffstate as ds
from diffstate.analysis import excel, study, table
from diffstate.data import summarise, units
from tests.helpers import STIM


@pytest.mark.parametrize(
    ("module", "limit", "figure"),
    [
        (units, "MOST_CELL_TYPES", 2),
        (study, "MOST_GROUPS", 2),
        (summarise, "MOST_VALUES", 960),
        (table, "MOST_ROWS", 120),
    ],
)
def test_limits_are_enforced_before_any_counts_are_read(cells, monkeypatch, module, limit, figure):
    monkeypatch.setattr(module, limit, figure)
    ds.compare(cells, **STIM)
    monkeypatch.setattr(module, limit, figure - 1)
    monkeypatch.delattr(summarise, "sum_cells")
    with pytest.raises(ds.InputError, match=f" {figure} .*limit is {figure - 1}"):
        ds.compare(cells, **STIM)


def test_too_long_a_workbook(cells, tmp_path, monkeypatch):
    monkeypatch.setattr(excel, "MOST_ROWS", 100)
    with pytest.raises(ds.InputError, match="limit is 100"):
        ds.compare(cells, **STIM).to_excel(tmp_path / "a.xlsx")
    assert not list(tmp_path.iterdir())
