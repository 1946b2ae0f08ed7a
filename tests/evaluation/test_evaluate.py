import csv
import json
import math
import shutil
from datetime import datetime, timedelta

import pytest

from tests.conftest import ROOT

CASES = ROOT / "tests/cases"
EACH_KIND = pytest.mark.parametrize("labels", [("ham", "spam"), ("体育", "财经", "tech")])
EACH_METHOD = pytest.mark.parametrize("method", [[], ["--online"]])


@pytest.fixture
def evaluate(run_command):
    """Return the metrics and the notices."""

    def run(*arguments, status=0):
        output = run_command("evaluate", *arguments, "--json", status=status)
        return json.loads(output.out), output.err

    return run


def add_dates(directory, first_day):
    for path in directory.iterdir():
        date = datetime(2026, 1, 1) + timedelta(days=first_day + int(path.stem))
        path.write_text(f"Date: {date:%d %b %Y %H:%M} +0000\n{path.read_text()}")


def read_csv(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@EACH_KIND
@EACH_METHOD
def test_evaluate_finds_a_signal_and_creates_no_model(
    evaluate, write_set, private_home, labels, method
):
    metrics, _ = evaluate(write_set("set", labels), *method)
    assert metrics["examples"] == 30 * len(labels)
    assert metrics["accuracy"] > 0.85
    assert ("ham_lost" in metrics) == ("spam" in labels)
    assert not [path for path in private_home.rglob("*") if path.is_file()]


@EACH_KIND
@EACH_METHOD
def test_evaluate_removes_duplicates_before_splitting(evaluate, write_set, labels, method):
    directory = write_set("set", labels, message_count=50, signal_count=0)
    for path in list(directory.rglob("*.eml")):
        path.with_suffix(".copy.eml").write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    metrics, notices = evaluate(directory, *method)
    assert metrics["accuracy"] < 1 / len(labels) + 0.17
    assert f"duplicates: {50 * len(labels)} of" in notices


@EACH_METHOD
def test_repeated_rows_do_not_leak_their_labels(evaluate, tmp_path, method):
    rows = [f"word{n} other{n},{'xy'[n * n // 7 % 2]}\n" for n in range(40)]
    (table := tmp_path / "t.csv").write_text("text,label\n" + "".join(rows * 5))
    metrics, _ = evaluate(table, "--text", "text", "--target", "label", *method)
    assert metrics["accuracy"] < 0.75


def test_repeated_rows_are_votes(evaluate, tmp_path):
    (test_table := tmp_path / "t.csv").write_text("text,label\nreset the password,account\n")
    arguments = [CASES / "tables/votes.csv", "--text", "text", "--target", "label"]
    metrics, notices = evaluate(*arguments, "--test", test_table)
    assert (metrics["accuracy"], "two labels" in notices) == (1, False)


@pytest.mark.parametrize(
    ("labels", "settings"),
    [(("ham", "spam"), []), (("ham", "spam"), ["--textbook"]), ("xyz", ["--alpha", "0.7"])],
)
def test_test_set_scores_as_under_train_and_classify(
    evaluate, run_command, write_set, tmp_path, labels, settings
):
    train_set = write_set("a", labels, signal_count=1)
    test_set, model = write_set("b", labels, seed=1, signal_count=1), tmp_path / "m"
    metrics, _ = evaluate(train_set, "--test", test_set, *settings)
    run_command("train", train_set, "--model", model, "--no-starter", *settings)
    lines = run_command("classify", test_set, "--model", model, "--json").out.splitlines()
    results = [(verdict["source"].split("/")[-2], verdict) for verdict in map(json.loads, lines)]
    pairs = [(label, verdict["label"]) for label, verdict in results]
    for label, row in (metrics.get("verdicts") or metrics["confusion"]).items():
        assert row == {predicted: pairs.count((label, predicted)) for predicted in row}
    losses = [
        -math.log(verdict["probabilities"][label])
        if "probabilities" in verdict
        else math.log1p(math.exp(verdict["score"] * (-1) ** (label == "spam")))
        for label, verdict in results
    ]
    assert metrics["log_loss"] == pytest.approx(sum(losses) / len(losses))
    model_metrics, _ = evaluate(test_set, "--model", model)
    assert model_metrics["confusion"] == metrics["confusion"]
    assert model_metrics["log_loss"] == pytest.approx(metrics["log_loss"])


def test_test_set_excludes_training_messages_and_conflicts(evaluate, run_command, write_set):
    train_set, test_set = write_set("a"), write_set("b", seed=1, message_count=5)
    shutil.copy(train_set / "ham/0.eml", test_set / "ham/seen.eml")
    shutil.copy(test_set / "ham/0.eml", test_set / "spam/both.eml")
    metrics, notices = evaluate(train_set, "--test", test_set)
    assert metrics["examples"] == 9
    assert "duplicates of training messages: 1 of" in notices
    assert "two labels: 2 of" in notices
    output = run_command("evaluate", train_set, "--test", train_set, status=3)
    assert "no message that is not" in output.err


def test_existing_model_is_unchanged_and_not_tested_on_learned_messages(
    evaluate, run_command, write_set, tmp_path
):
    train_set, test_set = write_set("a"), write_set("b", ["ham"], seed=1, message_count=5)
    run_command("train", train_set, "--model", model := tmp_path / "m")
    shutil.copy(train_set / "ham/0.eml", test_set / "ham/seen.eml")
    contents = model.read_bytes()
    metrics, notices = evaluate(test_set, "--model", model)
    assert (metrics["examples"], "already learned by the model: 1 of 6" in notices) == (5, True)
    output = run_command("evaluate", train_set, "--model", model)
    assert "its own training data" in output.out
    assert "far too good" in output.err
    assert model.read_bytes() == contents


def test_model_variable_does_not_select_an_existing_model(run_command, write_set, monkeypatch):
    monkeypatch.setenv("SPAMNB_MODEL", "missing.model")
    assert run_command("evaluate", write_set("set", "xy", 5)).out.startswith("5-fold")


@EACH_KIND
def test_output_has_each_out_of_fold_prediction_in_input_order(
    evaluate, write_set, tmp_path, labels
):
    directory = write_set("set", labels, message_count=12, signal_count=1)
    metrics, _ = evaluate(directory, "--output", tmp_path / "out.csv")
    records = read_csv(tmp_path / "out.csv")
    names = [f"{directory}/{label}/{n}.eml" for label in sorted(labels) for n in range(12)]
    assert [record["source"] for record in records] == names
    pairs = [(record["label"], record["predicted"]) for record in records]
    for label, row in (metrics.get("verdicts") or metrics["confusion"]).items():
        assert row == {predicted: pairs.count((label, predicted)) for predicted in row}


def test_default_for_dated_mail_does_not_learn_from_the_future(evaluate, write_set, tmp_path):
    directory = write_set("set")
    for label in ("ham", "spam"):
        add_dates(directory / label, first_day=0.5 * (label == "spam"))
    for options, expected_label in (([], "unsure"), (["--folds", 5], "ham")):
        _, notices = evaluate(directory, *options, "--output", tmp_path / "out.csv")
        oldest = read_csv(tmp_path / "out.csv")[0]
        assert (oldest["predicted"], "interleaves" in notices) == (expected_label, False)


def test_online_pass_interleaves_labels_from_different_periods(evaluate, write_set):
    directory = write_set("set")
    add_dates(directory / "ham", first_day=0)
    add_dates(directory / "spam", first_day=100)
    metrics, notices = evaluate(directory)
    assert "one label after another" in notices
    assert metrics["verdicts"]["ham"]["ham"] > 15


def test_tuning_ignores_the_test_set_and_evaluates_with_its_choice(evaluate, write_set):
    train_set, first, second = (write_set(str(n), "xy", 12, n, signal_count=1) for n in range(3))
    metrics, advice = evaluate(train_set, "--test", first, "--tune", "--folds", 2)
    other_metrics, _ = evaluate(train_set, "--test", second, "--tune", "--folds", 2)
    assert metrics["tuning"] == other_metrics["tuning"]
    accuracies = {trial["alpha"]: trial["accuracy"] for trial in metrics["tuning"]}
    assert accuracies[metrics["alpha"]] == max(accuracies.values())
    assert len({trial["log_loss"] for trial in metrics["tuning"]}) > 1
    assert f"spamnb train --alpha {metrics['alpha']:g}" in advice
    applied_metrics, _ = evaluate(train_set, "--test", first, "--alpha", metrics["alpha"])
    assert applied_metrics["log_loss"] == metrics["log_loss"]


def test_sorted_table_is_reported(run_command, tmp_path):
    rows = [f"{mood}\t{mood}吃 {n}\n" for mood in "好难" for n in range(20)]
    (table := tmp_path / "reviews.tsv").write_text("".join(rows))
    output = run_command("evaluate", table, "--text", 2, "--target", 1, "--no-header", "--online")
    assert "one label after another" in output.err
    assert ["examples", "40"] in map(str.split, output.out.splitlines())


@pytest.mark.parametrize(
    ("name", "notice"), [("months.xlsx", "sheet"), ("tot.csv", "Left out line 7")]
)
def test_rows_and_sheets_left_out_are_reported(evaluate, name, notice):
    _, notices = evaluate(CASES / "tables" / name, "--text", 1, "--target", 2, "--folds", 2)
    assert notice in notices


def test_label_spellings_match_across_files(evaluate):
    directory = CASES / "today/label-respelled-in-second-file"
    arguments = ["--text", "text", "--target", "label", "--test", directory / "second.csv"]
    metrics, _ = evaluate(directory / "first.csv", *arguments)
    assert list(metrics["classes"]) == ["0", "1"]
    assert metrics["accuracy"] > 0


def test_unreadable_file_fails_the_run_but_the_rest_is_evaluated(evaluate, write_set):
    directory = write_set("set")
    (directory / "ham/gone.eml").symlink_to("nowhere")
    metrics, notices = evaluate(directory, status=3)
    assert metrics["examples"] == 60
    assert "gone.eml" in notices


@pytest.mark.parametrize(
    ("labels", "options", "status", "cause"),
    [
        (["ham"], [], 3, "two labels"),
        ("xy", ["--folds", 9], 3, "9 folds of 6"),
        ("xy", ["--alpha", "nan"], 3, "alpha must be"),
        ("xy", ["--test", "nowhere"], 3, "No such file"),
        ("xy", ["--output", "nowhere/out.csv"], 3, "No such file"),
        ("xy", ["--model", "missing.model"], 3, "no model"),
        ("xy", ["--model", "m", "--online"], 2, "no training options"),
        ("xy", ["--user", "ann"], 2, "--user needs --model"),
        ("xy", ["--online", "--test", "x"], 2, "not both"),
        ("xy", ["--tune", "--alpha", 1], 2, "not both"),
        ("xy", ["--online", "--folds", 3], 2, "--folds"),
    ],
)
def test_invalid_request_names_its_cause(run_command, write_set, labels, options, status, cause):
    output = run_command("evaluate", write_set("set", labels, 3), *options, status=status)
    assert cause in output.err
