import pandas as pd
import pytest

import diffstate as ds
from tests.helpers import STIM


@pytest.fixture
def sheet(cells):
    return cells.obs[["sample", "stim", "age"]].drop_duplicates().reset_index(drop=True)[::-1]


@pytest.fixture
def bare(cells):
    own = cells.copy()
    own.obs = own.obs[["sample", "type"]]
    return own


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.tsv", "sheet.xlsx"])
def test_a_sheet_stands_for_obs_columns(cells, bare, sheet, tmp_path, name):
    sheet = sheet.assign(age=sheet["age"].round(2)).rename(columns={"sample": "Sample"})
    cells.obs["age"], path = cells.obs["age"].round(2), tmp_path / name
    sheet.to_excel(path, index=False) if "xlsx" in name else sheet.to_csv(path, sep=",\t"["tsv" in name], index=False)
    options = STIM | {"design": "~ age + stim"}
    assert ds.compare(bare, samples=path, **options).table.equals(ds.compare(cells, **options).table)


def test_codes_with_leading_zeros(cells, bare, sheet, tmp_path):
    codes = {f"s{index}": code for index, code in enumerate(["007", "07", "7", "1", "2", "3", "4", "5"])}
    bare.obs["sample"] = bare.obs["sample"].map(codes)
    sheet.assign(sample=sheet["sample"].map(codes)).to_csv(tmp_path / "sheet.csv", index=False)
    obs = ds.aggregate(bare, sample="sample", samples=tmp_path / "sheet.csv").obs.set_index("sample")
    assert list(obs["stim"][["007", "07", "7"]]) == ["ctrl", "stim", "ctrl"]


def test_sheets_that_do_not_fit_the_data(cells, bare, sheet):
    for data, own, message in [
        (bare, sheet[1:], "no row where 'sample' is 's7'"),
        (bare, pd.concat([sheet, sheet[:1]], ignore_index=True), "more than once"),
        (bare, sheet.rename(columns={"sample": "library"}), "same name in both"),
        (cells, sheet.assign(stim=sheet["stim"].to_numpy()[::-1]), "must agree"),
    ]:
        with pytest.raises(ds.InputError, match=message):
            ds.compare(data, samples=own, **STIM)


def test_unlisted_samples_may_be_deselected_and_unused_rows_are_reported(bare, sheet):
    sheet = sheet.replace({"sample": {"s7": "lost"}})
    result = ds.compare(bare, samples=sheet, where={"sample": [f"s{index}" for index in range(7)]}, **STIM)
    assert "no cells" in result.excluded.query("name == 'lost'")["reason"].item()
