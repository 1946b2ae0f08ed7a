import csv
import json
import zipfile
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamnb.errors import InputError
from spamnb.table_io import limits
from spamnb.table_io.table import read_table
from spamnb.table_io.texts import read_texts

CASES = Path(__file__).parents[1] / "cases" / "tables"
TEXTS = ["NA", "007", 'She said "hi", twice;\tthen\nleft', "发票 " * 9000 + "end", "1.50"]
LABELS = ["ham", "spam", "ham", "spam", None]


def save_rows(path, rows):
    if path.suffix == ".xlsx":
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append(row)
        workbook.save(path)
    elif path.suffix == ".parquet":
        pl.DataFrame(rows[1:], schema=rows[0], orient="row").write_parquet(path)
    elif path.suffix == ".jsonl":
        path.write_text("\n".join(json.dumps(dict(zip(rows[0], r, strict=True))) for r in rows[1:]))
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",").writerows(rows)
    return path


def write_text(directory, text):
    (directory / "t.csv").write_bytes(text.encode())
    return directory / "t.csv"


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".jsonl", ".parquet"])
@pytest.mark.parametrize("columns", [("TEXT", "label"), ("2", "1")])
def test_read_texts_keeps_cells_as_written(tmp_path, suffix, columns):
    path = save_rows(tmp_path / f"t{suffix}", [("label", "text"), *zip(LABELS, TEXTS, strict=True)])
    assert read_texts(path, *columns)[1:] == (TEXTS, LABELS)


@given(st.lists(st.text('ab ,;"\n\t|发', max_size=12).map(lambda text: f"x{text}"), min_size=1))
def test_read_texts_round_trips_arbitrary_csv_cells(tmp_path_factory, texts):
    rows = [("text", "label"), *((text, "ham") for text in texts)]
    assert (
        read_texts(save_rows(tmp_path_factory.mktemp("t") / "t.csv", rows), "text", None).texts
        == texts
    )


@pytest.mark.parametrize("texts", [['"Hi" he said', "ok", "no"], ['"open', "ok", 'shut"']])
def test_read_texts_keeps_stray_quotes_in_tsv(tmp_path, texts):
    path = write_text(tmp_path, "".join(f"ham\t{text}\n" for text in texts))
    assert read_texts(path, "2", "1", has_header=False).texts == texts


def test_read_texts_reads_single_column_with_commas(tmp_path):
    path = write_text(tmp_path, 'text\nhello, you\n"a, b"\nfine\n')
    assert read_texts(path, "text", None).texts == ["hello, you", "a, b", "fine"]


def test_read_texts_reads_cell_longer_than_sample(tmp_path):
    text = "word, word\n" * 200_000
    path = save_rows(tmp_path / "t.csv", [("label", "text"), ("ham", text), ("spam", "hi")])
    assert read_texts(path, "text", "label").texts == [text, "hi"]


def test_read_texts_reads_public_corpora(corpus):
    sms = read_texts(corpus("texts") / "sms-spam/SMSSpamCollection", "2", "1", has_header=False)
    assert (len(sms.texts), sms.labels.count("spam")) == (5574, 747)
    titles = read_texts(corpus("texts") / "thucnews-titles/dev.txt", "1", "2", has_header=False)
    assert (len(titles.texts), len(set(titles.labels))) == (10_000, 10)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("label,text\n", "no rows"),
        ("label,text\nham,a\nham,b, c\nspam,d\n", "line 3 has 3"),
        ('label,text\nham,a\nham,"b, c\nspam,d\n', "line 3: a quote mark"),
        ("ham,a\nspam,b\nham,c\n", "--no-header"),
        ('{"label": "ham", "text": "a"}\n[1]\n', "line 2 is not"),
        ("\x1f\x08\x01\x02\x03\x04\x05", "not text"),
        ("PAR1\x15 truncated", "not a Parquet file"),
        ("PAR1\x15 corrupt PAR1", "not a Parquet file"),
        ("<!DOCTYPE html><table><tr><td>a,b</td></tr></table>", "HTML"),
        ("PK\x03\x04 cut short", "not a spreadsheet"),
    ],
)
def test_read_texts_names_cause_of_invalid_file(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_texts(write_text(tmp_path, text), "2", "1")


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".jsonl", ".parquet"])
@pytest.mark.parametrize("unit", ["bytes", "rows", "columns", "cells"])
def test_read_table_refuses_table_over_limit(tmp_path, monkeypatch, suffix, unit):
    path = save_rows(tmp_path / f"t{suffix}", [("a", "b", "c")] + [("x", "y", "z")] * 5)
    monkeypatch.setattr(limits, f"MAX_{unit.upper()}", 2)
    with pytest.raises(InputError, match=f"limit of 2 {unit}"):
        read_table(path)


def test_read_table_refuses_workbook_that_expands_over_limit(tmp_path, monkeypatch):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = "x"
    workbook.save(tmp_path / "corner.xlsx")
    with pytest.raises(InputError, match="cells"):
        read_table(tmp_path / "corner.xlsx")
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 200_000)
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    with pytest.raises(InputError, match="bytes"):
        read_table(tmp_path / "packed.xlsx")


def test_read_texts_skips_cover_sheet_and_fills_merged_cells(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = "About this file"
    sheet = workbook.create_sheet("Data")
    sheet["C3"], sheet["D3"], sheet["C4"], sheet["D4"], sheet["D5"] = "label", "text", 1, "a", "b"
    sheet.merge_cells("C4:C5")
    workbook.save(tmp_path / "t.xlsx")
    table, texts, labels = read_texts(tmp_path / "t.xlsx", "2", "1")
    assert (texts, labels, table.line_numbers) == (["a", "b"], ["1", "1"], [4, 5])
    assert "'Data'" in table.notices[0]


def test_read_texts_joins_several_text_columns():
    texts = read_texts(CASES / "two-cols.csv", ["subject", "body"], "team").texts
    assert texts == ["refund\nhello", "crash\nthanks"]


def test_read_texts_uses_spelling_of_known_labels(tmp_path):
    path = write_text(tmp_path, "text,label\na,0.0\nb,TRUE\nc,new\n")
    labels = read_texts(path, "text", "label", known_labels=["0", "True"]).labels
    assert labels == ["0", "True", "new"]


@pytest.mark.parametrize(
    ("others", "expected"), [(("EU", "APAC"), "NA"), (("YES", "NO"), None), (("ham", "spam"), None)]
)
def test_read_texts_keeps_na_only_among_codes(tmp_path, others, expected):
    path = write_text(tmp_path, "text,label\na,NA\nb,{}\nc,{}\n".format(*others))
    table, _, labels = read_texts(path, "text", "label")
    assert labels == [expected, *others]
    assert ("'NA' as missing" in " ".join(table.notices)) == (expected is None)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("months.xlsx", "--sheet selects another"),
        ("tot.csv", "line 7, below the table"),
        ("multi.csv", "several labels in one cell, such as 'billing;tech'"),
    ],
)
def test_read_texts_reports_what_it_reinterprets(name, expected):
    assert expected in " ".join(read_texts(CASES / name, "text", "2").table.notices)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("empty-text.csv", "the text column 'review' is empty"),
        ("html-named-xls.xls", "HTML"),
        ("far.ods", "exceeds the limit"),
        ("sheets.xlsx", "exceeds the limit"),
    ],
)
def test_read_texts_names_cause_of_unusable_case(name, cause):
    with pytest.raises(InputError, match=cause):
        read_texts(CASES / name, "2", "1")


def test_read_table_selects_sheet_by_name_or_position(tmp_path):
    workbook = openpyxl.Workbook()
    for sheet, text in ((workbook.active, "first"), (workbook.create_sheet("Feb 24"), "second")):
        sheet.append(["text", "label"])
        sheet.append([text, "a"])
    workbook.save(tmp_path / "t.xlsx")
    for sheet in ("feb 24", "2"):
        table = read_table(tmp_path / "t.xlsx", sheet=sheet)
        assert (table.rows, table.notices) == ([["second", "a"]], [])
    with pytest.raises(InputError, match="no sheet 'March'; the sheets are Sheet, Feb 24"):
        read_table(tmp_path / "t.xlsx", sheet="March")


def test_read_table_reads_selected_sheet_of_oversized_workbook():
    assert read_table(CASES / "sheets.xlsx", sheet="S0").names == ["colour", "label"]


def test_read_table_reports_spreadsheet_errors_and_keeps_long_ids(tmp_path):
    rows = [("id", "text", "label"), (1234567890123456, "#N/A", "a"), (7, "fine", "b")]
    table = read_table(save_rows(tmp_path / "t.xlsx", rows))
    assert table.rows[0] == ["1234567890123456", "", "a"]
    assert table.notices == ["Read #N/A as missing, on line 2."]


def test_read_table_formats_every_parquet_type(tmp_path):
    columns = {
        "float32": pl.Series([0.1, None], dtype=pl.Float32),
        "id": [2**62 + 1, None],
        "flag": [True, None],
        "category": pl.Series(["a", None], dtype=pl.Categorical),
        "price": [Decimal("1.50"), None],
        "day": [date(2024, 1, 31), None],
        "time": [datetime(2024, 1, 31, 9, tzinfo=ZoneInfo("Asia/Shanghai")), None],
        "tags": [["a", "b"], None],
        "nothing": [None, None],
    }
    pl.DataFrame(columns).write_parquet(tmp_path / "t.parquet")
    first_row, second_row = read_table(tmp_path / "t.parquet").rows
    assert first_row[:6] == ["0.1", str(2**62 + 1), "true", "a", "1.50", "2024-01-31"]
    assert first_row[6:] == ["2024-01-31 09:00:00+08:00", '["a", "b"]', ""]
    assert second_row == [""] * len(columns)


def test_read_table_orders_json_keys_by_widest_object(tmp_path):
    path = tmp_path / "t.jsonl"
    path.write_text('{"size": 1, "label": "a"}\n{"town": "Oslo", "size": 2, "label": "b"}')
    table = read_table(path)
    assert (table.names, table.rows[0]) == (["town", "size", "label"], ["", "1", "a"])


def test_read_texts_accepts_json_array_of_objects(tmp_path):
    path = tmp_path / "t.json"
    records = [{"text": text, "label": label} for text, label in zip(TEXTS, LABELS, strict=True)]
    path.write_text(json.dumps(records, indent=2))
    assert read_texts(path, "text", "label")[1:] == (TEXTS, LABELS)
    path.write_text(json.dumps([records[0], 7]))
    with pytest.raises(InputError, match="item 2 is not"):
        read_texts(path, "text", "label")
