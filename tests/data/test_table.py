import gzip

import numpy as np
import pandas as pd
import pytest

import diffstate as ds
from tests.helpers import STIM

COUNTS = "gene,007,s2,s3\nNA,1,2,3\nSEPT2,40,5000,6\n"
SHEET = "id,group,age\ns3,B,31.5\n007,A,40\ns2,A,52.25\n"


def read(tmp_path, counts=COUNTS, sheet=SHEET):
    (tmp_path / "counts.txt").write_bytes(counts.encode())
    (tmp_path / "sheet.txt").write_bytes(sheet.encode())
    return ds.read_table(tmp_path / "counts.txt", tmp_path / "sheet.txt")


def check(data):
    assert data.X.tolist() == [[1, 40], [2, 5000], [3, 6]]
    assert list(data.var_names) == ["NA", "SEPT2"]
    assert list(data.obs_names) == ["007", "s2", "s3"]
    assert data.obs["group"].tolist() == ["A", "A", "B"]
    assert data.obs["age"].tolist() == [40, 52.25, 31.5]


SAVED_AS = {
    "as is": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons": lambda text: text.replace(",", ";"),
    "spaces": lambda text: text.replace(",", " "),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "title": lambda text: "My study, 2024\n\n" + text.replace(",", "\t"),
    "padded title": lambda text: "Study" + "," * text.split("\n")[0].count(",") + "\n" + text,
    "comment": lambda text: "# made by a tool, version 2\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n\n") + ",,\n",
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "padded fields": lambda text: text.replace(",", " , "),
    "quoted": lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()),
    "empty first column": lambda text: "".join(f",{line}\n" for line in text.splitlines()),
    "columns reversed": lambda text: "".join(
        ",".join([*f[1:], f[0]]) + "\n" for f in (r.split(",") for r in text.split())
    ),
    "total row": lambda text: text + "Total" + ",9" * text.split("\n")[0].count(",") + "\n",
    "R's row names": lambda text: text.split(",", 1)[1],
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_tables_as_people_save_them(tmp_path, way):
    check(read(tmp_path, SAVED_AS[way](COUNTS), SAVED_AS[way](SHEET)))


def test_decimal_commas_in_a_sheet(tmp_path):
    check(read(tmp_path, sheet=SHEET.replace(",", ";").replace(".", ",")))


def test_sample_names_in_another_case(tmp_path):
    check(read(tmp_path, COUNTS.replace("s2,s3", "S2,S3")))


@pytest.mark.parametrize("written", ["1.300", '"1,300"'])
def test_a_thousands_mark_never_becomes_a_decimal_point(tmp_path, written):
    data = read(tmp_path, sheet=f"id,group,N Cells\n007,A,{written}\ns2,A,90\ns3,B,200\n")
    with pytest.raises(ds.InputError, match="plain whole numbers"):
        ds.compare(data, condition="group", reference="A")


def test_featurecounts_annotation_and_summary_rows(tmp_path):
    counts = (
        '# Program:featureCounts v2; Command:"featureCounts" "-a"\n'
        "Geneid\tChr\tStart\tEnd\tStrand\tLength\t007\ts2\ts3\n"
        "NA\t1;1\t5;9\t7;12\t+;+\t900\t1\t2\t3\nSEPT2\t2\t5\t7\t-\t800\t40\t5000\t6\n__no_feature\t\t\t\t\t\t9\t9\t9\n"
    )
    check(data := read(tmp_path, counts))
    assert data.var["Length"].tolist() == [900, 800]


def test_gzip_and_data_frames(tmp_path):
    data = read(tmp_path)
    (tmp_path / "counts.csv.gz").write_bytes(gzip.compress(COUNTS.encode()))
    check(ds.read_table(tmp_path / "counts.csv.gz", tmp_path / "sheet.txt"))
    check(ds.read_table(data.to_df().T, data.obs.drop(columns="id")))
    check(ds.read_table(data.to_df().T.reset_index(), data.obs.reset_index(drop=True)))


@pytest.mark.parametrize(
    ("counts", "sheet", "message"),
    [
        (COUNTS, SHEET.replace("s3,B,31.5\n", ""), "no row for the columns 's3'"),
        (COUNTS, SHEET + "s4,B,3\n", "'s4' of the sheet have no counts"),
        (COUNTS, SHEET + "s3,A,3\n", "lists 's3' more than once"),
        (COUNTS.replace("s3", "s2"), SHEET, "more than one column called 's2'"),
        (COUNTS.replace("5000", ""), SHEET, "'SEPT2' in 's2' is empty"),
        (COUNTS.replace("5000", '"5,000"'), SHEET, "is '5,000'"),
        (COUNTS.replace("5000", "5.123"), SHEET, "thousands separator"),
        (COUNTS.replace("SEPT2", ""), SHEET, "no gene name"),
        (COUNTS + "X,1,2,3,4\n", SHEET, "Cannot read the rows"),
        ("id,NA,SEPT2\n007,1,40\ns2,2,5\ns3,3,6\n", SHEET, "transpose"),
        (COUNTS, SHEET.replace("007,A", "007,Ctrl").replace(",A", ",ctrl"), "differ only in how they are typed"),
        (COUNTS, SHEET + ",,years\n", "Row 4 of the sample sheet has no 'id'"),
        ("", SHEET, "not a table"),
        ("gene,007,s2,s3\n", SHEET, "no counts"),
    ],
)
def test_doubtful_tables_are_refused(tmp_path, counts, sheet, message):
    with pytest.raises(ds.InputError, match=message):
        read(tmp_path, counts, sheet)


def test_a_table_gives_the_results_of_its_cells(cells):
    bulk = ds.aggregate(cells, sample="sample", cell_type="type")
    counts, sheet = bulk.to_df().T, bulk.obs.copy()
    counts["empty"], sheet.loc["empty"] = 0, pd.Series({"sample": "s99", "type": "B", "stim": "ctrl", "n_cells": 0})
    result = ds.compare(ds.read_table(counts, sheet), **STIM, method="edger-ql")
    np.testing.assert_array_equal(
        result.table["p_value"], ds.compare(cells, **STIM, method="edger-ql").table["p_value"]
    )
    assert result.excluded[["kind", "name", "reason"]].to_numpy().tolist() == [["sample", "s99", "no cells"]]


def test_a_cover_sheet_is_passed_over(tmp_path):
    expected = read(tmp_path)
    with pd.ExcelWriter(tmp_path / "sheet.xlsx") as book:
        pd.DataFrame({"Read me": ["Exported today"]}).to_excel(book, sheet_name="Cover", index=False)
        expected.obs.to_excel(book, sheet_name="Samples", index=False)
    check(ds.read_table(tmp_path / "counts.txt", tmp_path / "sheet.xlsx"))


@pytest.mark.parametrize("method", ["hetql", "mm-poisson"])
def test_column_names_may_differ_in_case_unless_that_is_ambiguous(cells, method):
    cells.obs["mito"] = np.random.default_rng(0).random(cells.n_obs)
    question = STIM | {"method": method, "design": "~ C(donor) + stim" + " + mito" * (method != "hetql")}
    expected = ds.compare(cells, **question)
    cells.obs.columns = cells.obs.columns.str.upper()
    found = ds.compare(cells, **question)
    pd.testing.assert_frame_equal(found.table, expected.table)
    assert {"sample", "donor", "stim"} <= set(found.pseudobulk.obs)
    if method == "hetql":
        bulk = ds.aggregate(cells, sample="sample", cell_type="type")
        pd.testing.assert_frame_equal(ds.compare(bulk, **question).table, expected.table)
    cells.obs["Stim"] = "other"
    with pytest.raises(ds.InputError, match="no obs column"):
        ds.compare(cells, **question)
