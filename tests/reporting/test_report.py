import numpy as np
import openpyxl
import pytest

import diffstate as ds
from diffstate.analysis import excel
from diffstate.methods import METHODS
from diffstate.reporting.methods_text import TESTS
from tests.helpers import HOSTILE, STIM, make_hostile_cells


def test_every_method_has_a_description():
    assert set(TESTS) == set(METHODS)


@pytest.mark.parametrize("method", METHODS)
def test_a_saved_result_gives_the_same_report(cells, tmp_path, method):
    result = ds.compare(cells, **STIM, method=method)
    result.save(tmp_path / "out")
    ds.report(result, tmp_path / "a.html")
    ds.report(tmp_path / "out", tmp_path / "b.html")
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert page == (tmp_path / "b.html").read_text(encoding="utf-8")
    assert "higher where stim is stim than where stim is ctrl" in page
    assert ('role="alert"' in page) == (method in ("ad-sample", "ad-group", "mast", "scdd"))


def test_a_report_replaces_nothing_unasked(cells, tmp_path):
    (tmp_path / "a.html").write_text("mine")
    with pytest.raises(ds.InputError, match="exists"):
        ds.report(ds.compare(cells, **STIM), tmp_path / "a.html")


def test_the_workbook_holds_labels_as_text_and_splits_long_tables(tmp_path, monkeypatch):
    monkeypatch.setattr(excel, "ROWS_PER_SHEET", 100)
    result = ds.compare(make_hostile_cells(), **STIM)
    result.to_excel(tmp_path / "a.xlsx")
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    rows = [row for name in ("All genes", "All genes 2") for row in book[name].iter_rows(min_row=2)]
    assert [row[2].value for row in rows] == list(result.table["gene"])
    assert {row[0].value for row in rows} == set(HOSTILE)
    np.testing.assert_allclose([row[9].value for row in rows], result.table["p_value"], rtol=1e-14)
    assert not any(cell.data_type == "f" for sheet in book for row in sheet for cell in row)
