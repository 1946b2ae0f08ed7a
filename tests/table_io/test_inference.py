"""A table as people save it gives the same frame as a clean one, or an error with the cause."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from spamnb.errors import InputError
from spamnb.table_io.conversion import convert_features
from spamnb.table_io.inference import ColumnOptions, infer_labelled_frame
from spamnb.table_io.table import read_table

MELONS = (Path(__file__).parents[2] / "corpora" / "watermelon.csv").read_text("utf-8")
DEFAULTS = ColumnOptions()
HEADER, BODY = MELONS.split("\n", 1)


@pytest.fixture
def read_content(tmp_path):
    def read(content, has_header=True):
        (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "t.csv", has_header)

    return read


VARIANTS = {
    "gbk": MELONS.encode("gbk"),
    "bom": MELONS.encode("utf-8-sig"),
    "utf-16": MELONS.replace(",", "\t").encode("utf-16"),
    "lost bom": ("?" + MELONS).encode("gbk"),
    "crlf": MELONS.replace("\n", "\r\n"),
    "cr": MELONS.replace("\n", "\r"),
    "decimal commas": MELONS.replace(",", ";").replace(".", ","),
    "chinese commas": MELONS.replace(",", "，"),
    "separator hint": "sep=;\n" + MELONS.replace(",", ";"),
    "spaces": MELONS.replace(",", " , "),
    "title": "西瓜数据集\n\n" + MELONS,
    "comments": "# from the book, page 84\n# 17 rows\n" + MELONS,
    "padded title": "西瓜数据集,,,,,,,,,\n" + MELONS,
    "export details": "Exported:,2024-01-31\nBy:,lab\n\n" + MELONS,
    "group names": ",外观,,,,,,测量,,\n" + MELONS,
    "units": f"{HEADER}\n,,,,,,,g/ml,%,\n{BODY}",
    "empty rows": MELONS.replace("\n9,", "\n\n,,,,,,,,,\n9,") + " \n",
    "repeated header": MELONS.replace("\n9,", f"\n{HEADER}\n9,"),
    "trailing separator": MELONS.replace("\n", ",\n"),
    "total and note": MELONS + "合计,,,,,,,9.055,3.618,\n来源：课本\n",
    "exponents": re.sub(r"0\.(\d{3})", r"\1e-3", MELONS),
    "percentages": re.sub(r"0\.(\d\d)(\d)", r"\1.\2%", MELONS),
    "full-width digits": MELONS.replace("0.697", "０．６９７"),
    "pandas index": MELONS.replace("编号", ""),
}


@pytest.mark.parametrize("content", VARIANTS.values(), ids=VARIANTS)
def test_inference_gives_same_frame_for_each_file_variant(read_content, content):
    schema, frame, labels, _ = infer_labelled_frame(read_content(MELONS), DEFAULTS)
    actual = infer_labelled_frame(read_content(content), DEFAULTS)
    assert_frame_equal(actual.frame, frame)
    assert actual.labels == labels
    assert_frame_equal(convert_features(read_content(content), schema), frame)


def format_column(cells, separator=";"):
    return f"x{separator}y\n" + "".join(
        f'"{cell}"{separator}{"ab"[n % 2]}\n' for n, cell in enumerate(cells)
    )


@pytest.mark.parametrize(
    ("cells", "separator", "numbers"),
    [
        (["1,234", "950"], ",", [1234, 950]),
        (["1,234", "0,5"], ";", [1.234, 0.5]),
        (["1.234", "2.000,5"], ";", [1234, 2000.5]),
        (["1,234", "1,234,567"], ";", [1234, 1234567]),
        (["1 234,5", "−2"], ";", [1234.5, -2]),
        (["$1,200.50", "(3)", "4-"], ",", [1200.5, -3, -4]),
        (["1", "?", "NA", "-", "#DIV/0!", "2"], ",", [1, *[np.nan] * 4, 2]),
        (["3万", "1.5亿", "2千", "4百万", "500"], ",", [3e4, 1.5e8, 2e3, 4e6, 500]),
        (["$20k", "1.5M", "1,200 K"], ",", [2e4, 1.5e6, 1.2e6]),
        (["3万元", "800元", "2.5万元"], ",", [3e4, 800, 2.5e4]),
        (["1.5 km", "2 km"], ",", [1.5, 2]),
        (["1.5千克", "2千克"], ",", [1.5, 2]),
        (["3 kg", "30 kg", "4 kg", "28 kg"], ",", [3, 30, 4, 28]),
        ([f"{n}.5 kg" for n in range(12)], ",", np.arange(12) + 0.5),
    ],
)
def test_inference_parses_number_notations(read_content, cells, separator, numbers):
    assert_allclose(
        infer_labelled_frame(read_content(format_column(cells, separator)), DEFAULTS).frame.x,
        numbers,
    )


@pytest.mark.parametrize(
    ("training_cell", "cell", "number"),
    [("12", "13%", None), ("12%", "13", None), ("0.12", "13%", 0.13), ("12%", "0.13", 0.13)],
)
def test_conversion_checks_percent_sign_against_schema(read_content, training_cell, cell, number):
    schema = infer_labelled_frame(
        read_content(format_column([training_cell, "0"])), DEFAULTS
    ).schema
    if number is None:
        with pytest.raises(InputError, match=f"line 2: '{cell}' in the column 'x'"):
            convert_features(read_content(format_column([cell])), schema)
    else:
        assert_allclose(convert_features(read_content(format_column([cell])), schema).x, number)


def test_inference_requires_decimal_option_when_ambiguous(read_content):
    ambiguous_table = read_content(format_column(["1.234", "950"]))
    with pytest.raises(InputError, match="--decimal"):
        infer_labelled_frame(ambiguous_table, DEFAULTS)
    assert list(infer_labelled_frame(ambiguous_table, DEFAULTS, decimal=",").frame.x) == [1234, 950]


def test_inference_merges_spellings_of_category(read_content):
    cells = ["Red", "red ", "Red", "ＲＥＤ.", "None", "N/A"]
    schema = infer_labelled_frame(read_content(format_column(cells)), DEFAULTS).schema
    assert schema.categories == {"x": ["Red", "None"]}
    new_table = read_content("X\nRED\ngreen\n")
    assert list(convert_features(new_table, schema).x) == ["Red", "green"]
    assert "'green'" in new_table.notices[0]


def test_inference_reads_levels_with_word_as_categories(read_content):
    schema = infer_labelled_frame(
        read_content(format_column(["0", "1", "2"] * 9 + ["3+"])), DEFAULTS
    ).schema
    assert schema.categories == {"x": ["0", "1", "2", "3+"]}


def test_inference_reports_excluded_rows_and_columns(read_content):
    rows = [f"{90 + 7 * n},n{n}x,2024-01-{n + 1:02},,{n % 5},{n},{'ab'[n % 2]}" for n in range(12)]
    table = read_content("\n".join(["userId,name,day,spare,paid,age,y", *rows, "7,z,,,1,1,?"]))
    assert infer_labelled_frame(table, DEFAULTS).schema.features == ["paid", "age"]
    for word in ("target is 'y'", "line 14", "'userId'", "'name'", "'day'", "'spare'"):
        assert word in " ".join(table.notices)


def test_conversion_finds_columns_by_name_or_position(read_content):
    schema, frame, _, _ = infer_labelled_frame(read_content(MELONS), DEFAULTS)
    rows = [line.split(",") for line in MELONS.splitlines()]
    reversed_content = "\n".join(",".join(["more", *cells[::-1]]) for cells in rows)
    assert_frame_equal(convert_features(read_content(reversed_content), schema), frame)
    for part in (slice(None), slice(-1), slice(1, -1)):
        headerless_table = read_content(
            "\n".join(",".join(cells[part]) for cells in rows[1:]), has_header=False
        )
        assert_frame_equal(convert_features(headerless_table, schema, has_header=False), frame)
    with pytest.raises(InputError, match="needs the columns 密度"):
        convert_features(read_content(MELONS.replace("密度", "重量")), schema)


@pytest.mark.parametrize("names", ["0,1,2,3", "0,1,2,y", "size,2019,2020,y"])
def test_read_table_accepts_numeric_column_names(read_content, names):
    assert read_content(f"{names}\n5,6,7,a\n8,9,4,b\n").names == names.split(",")


@pytest.mark.parametrize(
    ("content", "target", "cause"),
    [
        (BODY, None, "--no-header"),
        ("y,n,a\nn,y,b\ny,y,a\n", None, "--no-header"),
        (MELONS.replace("0.774", "0.77x"), None, "line 3: '0.77x'"),
        (MELONS.replace("0.774", "0,774"), None, "line 3 has 11"),
        (MELONS.replace("根蒂", "色泽"), None, "more than one column '色泽'"),
        (MELONS.replace(",", " "), None, "one column"),
        (format_column(["12%", "40", "13%"] * 4), None, "line 3: '40'"),
        (MELONS, "密度", "17 different values"),
        (MELONS, "11", "no column '11'"),
    ],
    ids=range(9),
)
def test_inference_names_cause_of_invalid_table(read_content, content, target, cause):
    with pytest.raises(InputError, match=cause):
        infer_labelled_frame(read_content(content), ColumnOptions(target))


@pytest.mark.parametrize("cells", [["36 months", "60 months"] * 3, ["1A", "2K", "3B"] * 2])
def test_inference_keeps_repeated_codes_as_categories(read_content, cells):
    schema = infer_labelled_frame(read_content(format_column(cells)), DEFAULTS).schema
    assert set(schema.categories["x"]) == set(cells)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(["AA", "aa"] * 6, ["AA", "aa"]), (["AA", "AA", "aa", "aa"] * 3, ["AA"])],
)
def test_inference_separates_spellings_only_if_labels_differ(read_content, cells, expected):
    schema = infer_labelled_frame(read_content(format_column(cells)), DEFAULTS).schema
    assert schema.categories["x"] == expected
    assert list(convert_features(read_content("x\naa\n"), schema).x) == expected[-1:]


@pytest.mark.parametrize(
    ("others", "is_category"), [(["EU", "APAC"], True), (["red", "blue"], False)]
)
def test_inference_keeps_na_among_codes_or_reports_it(read_content, others, is_category):
    table = read_content(format_column(["NA", *others] * 2))
    schema = infer_labelled_frame(table, DEFAULTS).schema
    assert ("Read 'NA' as missing, in 'x'." not in table.notices) == is_category
    assert convert_features(read_content("x\nNA\n"), schema).x.notna()[0] == is_category


@pytest.mark.parametrize(("cells", "has_notice"), [([1, 2, 3] * 4, True), ([0, 1] * 6, False)])
def test_inference_reports_few_integers(read_content, cells, has_notice):
    table = read_content(format_column(cells))
    infer_labelled_frame(table, DEFAULTS)
    assert ("--categorical" in " ".join(table.notices)) == has_notice
