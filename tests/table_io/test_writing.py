import csv
import json
import os

import openpyxl
import pytest

from spamnb.errors import InputError
from spamnb.table_io.table import read_table
from spamnb.table_io.writing import append_columns, validate_output_path, write_table

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1"]
SUFFIXES = [".csv", ".tsv", ".jsonl", ".xlsx"]


def test_write_table_escapes_formulas_but_not_signs_in_csv(tmp_path):
    write_table(tmp_path / "t.csv", ["=name"], [[cell] for cell in [*FORMULAS, "+", "-", "-1.5"]])
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for [cell] in csv.reader(file)]
    assert cells == ["'=name", *(f"'{cell}" for cell in FORMULAS), "+", "-", "-1.5"]


def test_write_table_keeps_formulas_and_ids_as_text_in_xlsx(tmp_path):
    texts = [
        *FORMULAS,
        "{=1}",
        "+",
        "110101199001011234",
        "007",
        "<r>a & b</r>",
        "http://a.example",
    ]
    write_table(tmp_path / "t.xlsx", ["x"], [[cell] for cell in [*texts, "12", "0.460", 0.25]])
    cells = [cell for [cell] in openpyxl.load_workbook(tmp_path / "t.xlsx").active.iter_rows(2)]
    assert [cell.value for cell in cells] == [*texts, 12, 0.46, 0.25]
    assert [cell.data_type for cell in cells] == ["s"] * len(texts) + ["n"] * 3
    assert cells[-2].number_format == "0.000"


def test_write_table_keeps_types_and_repeated_names_in_jsonl(tmp_path):
    write_table(tmp_path / "t.jsonl", ["x", "x", "p"], [["=1", "发票", 0.5]])
    record = json.loads((tmp_path / "t.jsonl").read_bytes())
    assert record == {"x": "=1", "x (2)": "发票", "p": 0.5}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_write_table_round_trips_through_read_table(tmp_path, suffix):
    rows = [["a\nb", "发票", None], ["\udc80", "c", 0.5]]
    write_table(tmp_path / f"t{suffix}", ["text", "label", "p"], rows)
    assert read_table(tmp_path / f"t{suffix}").rows == [["a\nb", "发票", ""], ["?", "c", "0.5"]]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("previous_contents", [[], ["previous"]])
def test_write_table_changes_nothing_after_failure(tmp_path, suffix, previous_contents):
    def generate_rows():
        yield ["a"]
        raise InputError("unreadable source")

    for text in previous_contents:
        (tmp_path / f"t{suffix}").write_text(text)
    with pytest.raises(InputError, match="unreadable source"):
        write_table(tmp_path / f"t{suffix}", ["x"], generate_rows())
    assert [path.read_text() for path in tmp_path.iterdir()] == previous_contents


def test_write_table_refuses_cell_too_long_for_xlsx(tmp_path):
    with pytest.raises(InputError, match="row 1, column 'x' exceeds"):
        write_table(tmp_path / "t.xlsx", ["x"], [["a" * 40_000]])


def test_write_table_keeps_symlink_and_permissions(tmp_path):
    (tmp_path / "t.csv").touch(mode=0o600)
    (tmp_path / "link.csv").symlink_to("t.csv")
    write_table(tmp_path / "link.csv", ["x"], [["a"]])
    assert read_table(tmp_path / "t.csv").rows == [["a"]]
    assert (tmp_path / "t.csv").stat().st_mode & 0o777 == 0o600


def test_write_table_writes_into_pipe():
    read_fd, write_fd = os.pipe()
    write_table(f"/dev/fd/{write_fd}", ["x"], [["a"]])
    os.close(write_fd)
    with open(read_fd, encoding="utf-8-sig") as pipe:
        assert pipe.read() == '"x"\n"a"\n'


def test_write_table_names_output_path_in_error(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent/t\.csv"):
        write_table(tmp_path / "absent" / "t.csv", ["x"], [])


def test_validate_output_path_refuses_input_and_unwritable_format(tmp_path):
    (tmp_path / "t.csv").touch()
    with pytest.raises(InputError, match="is an input file"):
        validate_output_path(tmp_path / "t.csv", ["-", tmp_path / "t.csv"])
    with pytest.raises(InputError, match=r"cannot write \.ods"):
        validate_output_path(tmp_path / "t.ods")


def test_append_columns_renames_column_that_exists(tmp_path):
    (tmp_path / "t.csv").write_text("text,label\nhello,a\n")
    names, rows = append_columns(read_table(tmp_path / "t.csv"), {"label": ["b"]})
    assert (names, list(rows)) == (["text", "label", "spamnb label"], [["hello", "a", "b"]])
