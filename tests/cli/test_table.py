import csv
import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

from spamnb.cli.table import group
from spamnb.errors import InputError, ModelError
from spamnb.storage.state import load_state, save_state
from spamnb.tabular import MixedNB
from tests.tabular.frames import (
    make_correlated_frame,
    make_interacting_frame,
    make_mixed_frame,
    make_review_frame,
)

CASES = Path(__file__).parents[1] / "cases" / "tables"
MELONS = Path(__file__).parents[2] / "corpora" / "watermelon.csv"


@pytest.fixture
def model(tmp_path):
    return tmp_path / "table.model"


def run_table(*arguments):
    """Run a command in this process, which avoids a new import of scikit-learn."""
    result = CliRunner().invoke(group, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def parse_json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_subprocess_fits_and_explains_textbook_model(cli, model):
    fitted = cli("table", "fit", MELONS, "--model", model, "--alpha", "0")
    assert "target is '好瓜'" in fitted.err
    assert "'编号': row ids" in fitted.err
    assert load_state(model, "table")["messages"] == {"否": 9, "是": 8}
    assert "6.85842e-05  0.0523787" in cli("table", "explain", MELONS, "--model", model).out


def test_predict_prints_json_and_writes_csv(model, tmp_path):
    run_table("fit", MELONS, "--model", model, "--alpha", "0")
    result = run_table("predict", MELONS, "--model", model, "--json", "-o", tmp_path / "out.csv")
    first, *others = parse_json_lines(result)
    assert (first["label"], len(others)) == ("是", 16)
    assert first["probabilities"]["否"] == pytest.approx(6.85842e-5 / 0.05244728, rel=1e-5)
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        row = next(csv.DictReader(file))
    assert (row["含糖率"], row["prediction"]) == ("0.460", "是")
    assert float(row["P(否)"]) == first["probabilities"]["否"]
    with pytest.raises(InputError, match="is a model"):
        run_table("predict", MELONS, "--model", model, "-o", model)


def test_fit_replaces_only_a_table_model(model, tmp_path):
    run_table("fit", MELONS, "--model", model)
    run_table("fit", MELONS, "--model", model, "--target", "7", "--ignore", "好瓜")
    assert set(load_state(model, "table")["messages"]) == {"硬滑", "软粘"}
    save_state(tmp_path / "topics", "topics", {"kept": True})
    (tmp_path / "notes").write_text("not a model")
    for name in ("topics", "notes"):
        with pytest.raises(ModelError):
            run_table("fit", MELONS, "--model", tmp_path / name)
    assert load_state(tmp_path / "topics", "topics") == {"kept": True}
    assert (tmp_path / "notes").read_text() == "not a model"


def test_commands_sanitize_terminal_escapes(model, tmp_path):
    text = MELONS.read_text("utf-8")
    for word in ("是", "青绿", "色泽", "好瓜"):
        text = text.replace(word, f"\x1b]0;{word}\x07\x9b")
    (tmp_path / "t.csv").write_text(text, "utf-8")
    for command in ("fit", "predict", "explain", "evaluate"):
        for options in ([], ["--json"]):
            options += [] if command == "evaluate" else ["--model", model]
            output = run_table(command, tmp_path / "t.csv", *options).output
            assert "是" in output
            assert not set(output) & set("\x1b\x07\x9b")


def test_fit_reads_each_public_watermelon_file(corpus, model):
    copies = sorted(corpus("tables").glob("watermelon/*/*.csv"))
    assert len(copies) == 7
    for copy in copies:
        [fitted] = parse_json_lines(run_table("fit", copy, "--model", model, "--json"))
        assert (fitted["target"], sorted(fitted["labels"].values())) == ("好瓜", [8, 9])
        assert next(iter(fitted["columns"])) == "色泽"
        predicted = parse_json_lines(run_table("predict", copy, "--model", model, "--json"))
        assert predicted[1]["label"] in ("是", "1")


def measure_accuracy(*arguments):
    return parse_json_lines(run_table("evaluate", *arguments, "--json"))[0]["accuracy"]


def test_evaluate_keeps_copies_in_one_fold(tmp_path):
    rng = np.random.default_rng(0)
    rows = [f"p{n},q{n},{rng.choice(['a', 'b'])}\n" for n in range(100)]
    (tmp_path / "t.csv").write_text("p,q,y\n" + "".join(rows * 5))
    assert measure_accuracy(tmp_path / "t.csv") < 0.65


def test_evaluate_splits_natural_repeats_across_folds(tmp_path):
    (tmp_path / "t.csv").write_text("sky,y\n" + "sun,dry\ncloud,wet\n" * 20 + "fog,rare\n")
    assert measure_accuracy(tmp_path / "t.csv") == 40 / 41


def test_evaluate_reaches_accuracy_on_public_tables(corpus):
    tables = corpus("tables")
    assert (
        measure_accuracy(tables / "penguins/penguins.csv", "--target", "species", "--folds", 10)
        >= 0.97
    )
    assert measure_accuracy(tables / "spambase/spambase.data", "--no-header") >= 0.93
    # The test file starts with a junk line, and its labels end in a dot.
    adult = (tables / "adult/adult.data", "--test", tables / "adult/adult.test", "--no-header")
    [metrics] = parse_json_lines(run_table("evaluate", *adult, "--json"))
    assert (metrics["examples"], list(metrics["classes"])) == (16_281, ["<=50K", ">50K"])
    assert metrics["accuracy"] >= 0.865


def predict_probabilities(path, model, *options):
    predictions = parse_json_lines(run_table("predict", path, "--model", model, "--json", *options))
    return np.array([list(prediction["probabilities"].values()) for prediction in predictions])


@pytest.mark.parametrize("name", ["wan.csv", "k.csv"])
def test_fit_keeps_magnitude_of_numbers(model, name):
    run_table("fit", CASES / name, "--model", model)
    assert run_table("predict", CASES / "wan-new.csv", "--model", model).stdout.count("small") == 2


def test_fit_reads_zeros_and_ones_as_categories(model):
    run_table("fit", CASES / "symptoms.csv", "--model", model)
    assert predict_probabilities(CASES / "symptoms-new.csv", model)[0, 1] == pytest.approx(5 / 7)


@pytest.mark.parametrize(
    ("name", "column", "expected"),
    [
        ("region.csv", "region", {"NA", "EU", "APAC"}),
        ("case.csv", "geno", {"AA", "Aa", "aa"}),
    ],
)
def test_show_lists_distinct_categories(model, name, column, expected):
    run_table("fit", CASES / name, "--model", model)
    [description] = parse_json_lines(run_table("show", "--model", model, "--json"))
    assert set(description["probabilities"][column]) == expected


@pytest.mark.parametrize(
    ("name", "options", "column", "expected_kinds"),
    [
        ("dose.csv", ["--number", "dose"], "dose", {"gaussian", "binned"}),
        ("kg6.csv", [], "weight", {"gaussian", "binned"}),
        ("teams.csv", [], "text", {"text"}),
        ("two-cols.csv", ["--text", "subject"], "subject", {"text"}),
    ],
)
def test_fit_selects_column_kind(model, name, options, column, expected_kinds):
    [summary] = parse_json_lines(
        run_table("fit", CASES / name, "--model", model, "--json", *options)
    )
    assert summary["columns"][column] in expected_kinds


def test_predict_writes_sign_labels_unchanged_to_xlsx(model, tmp_path):
    run_table("fit", CASES / "grade.csv", "--model", model)
    run_table("predict", CASES / "grade.csv", "--model", model, "-o", tmp_path / "out.xlsx")
    header, first_row, *_ = openpyxl.load_workbook(tmp_path / "out.xlsx").active.values
    assert (header[3], first_row[:4]) == ("prediction", (1, "a", "+", "+"))


def test_evaluate_groups_copies_of_low_cardinality_rows():
    result = run_table("evaluate", CASES / "leak.csv", "--json")
    expected = measure_accuracy(CASES / "leak1.csv")
    assert parse_json_lines(result)[0]["accuracy"] == expected
    assert "repeated rows in the same fold" in result.stderr


def test_evaluate_reports_overlap_with_test_table():
    result = run_table("evaluate", CASES / "leak.csv", "--test", CASES / "leak1.csv")
    assert "overlap: 20 of the 20 rows" in result.stderr


def test_evaluate_writes_out_of_fold_predictions_in_file_order(tmp_path):
    accuracy = measure_accuracy(MELONS, "--output", tmp_path / "out.csv")
    rows = pd.read_csv(tmp_path / "out.csv")
    assert rows["编号"].tolist() == list(range(1, 18))
    assert (rows.prediction == rows["好瓜"]).mean() == accuracy


def test_fit_and_predict_read_selected_sheet(model, tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as writer:
        pd.read_csv(CASES / "region.csv").to_excel(writer, sheet_name="Other", index=False)
        pd.read_csv(MELONS).to_excel(writer, sheet_name="Melons", index=False)
    run_table("fit", tmp_path / "t.xlsx", "--model", model, "--sheet", "Melons")
    actual = predict_probabilities(tmp_path / "t.xlsx", model, "--sheet", "2")
    np.testing.assert_allclose(actual, predict_probabilities(MELONS, model))


def test_explain_and_show_print_weights_unless_disabled(model, tmp_path):
    frame, labels = make_correlated_frame(400)
    frame.assign(label=labels).to_csv(tmp_path / "t.csv", index=False)
    for options in ([], ["--no-weights"]):
        run_table("fit", tmp_path / "t.csv", "--model", model, *options)
        for arguments in (["explain", tmp_path / "t.csv"], ["show"]):
            assert ("weight" in run_table(*arguments, "--model", model).stdout) == (not options)


def test_explain_lists_words_of_text_column(model):
    run_table("fit", CASES / "teams.csv", "--model", model)
    last_line = run_table("explain", CASES / "teams.csv", "--model", model).stdout.splitlines()[-1]
    assert last_line.startswith("For billing in text: ")
    assert "refund" in last_line


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_predict_reads_model_saved_by_library(model, tmp_path, suffix):
    frame, labels = make_mixed_frame(200)
    frame["review"] = make_review_frame(200)[0].review
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.height.round(), unit="D")
    estimator, path = MixedNB().fit(frame, labels), tmp_path / f"t{suffix}"
    estimator.save(model)
    if suffix == ".csv":
        frame.to_csv(path, index=False)
    else:
        pl.DataFrame(frame.to_dict("list")).write_parquet(path)
    np.testing.assert_allclose(predict_probabilities(path, model), estimator.predict_proba(frame))
    assert "review" in run_table("explain", path, "--model", model).stdout
    assert "(text)" in run_table("show", "--model", model).stdout


def test_predict_finds_columns_by_position_for_model_fitted_on_array(model, tmp_path):
    frame, labels = make_mixed_frame(200)
    estimator = MixedNB().fit(frame.to_numpy(), labels)
    estimator.save(model)
    frame.to_csv(tmp_path / "t.csv", index=False)
    expected = estimator.predict_proba(frame.to_numpy())
    np.testing.assert_allclose(predict_probabilities(tmp_path / "t.csv", model), expected)


@pytest.mark.parametrize(
    "path", [MELONS, CASES / "wan.csv", CASES / "kg6.csv", CASES / "teams.csv"]
)
def test_library_reads_model_saved_by_fit(model, path):
    run_table("fit", path, "--model", model)
    actual = MixedNB.load(model).predict_proba(pd.read_csv(path))
    np.testing.assert_allclose(actual, predict_probabilities(path, model))


def test_show_and_explain_list_interaction(tmp_path, model):
    frame, labels = make_interacting_frame()
    path, name = tmp_path / "lamps.csv", "switch 0 × switch 1"
    frame.assign(lamp=labels).to_csv(path, index=False)
    run_table("fit", path, "--model", model)
    [description] = parse_json_lines(run_table("show", "--model", model, "--json"))
    [explanation] = parse_json_lines(run_table("explain", path, "--model", model, "--json"))
    factor = explanation["factors"][-1]
    assert (factor["column"], factor["value"]) == (name, " × ".join(frame.iloc[0, :2]))
    assert factor["factors"] == pytest.approx(description["interactions"][name][factor["value"]])
    assert name in run_table("show", "--model", model).stdout
    assert name in run_table("explain", path, "--model", model).stdout
