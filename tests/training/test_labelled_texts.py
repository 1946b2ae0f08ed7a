"""`train` and `forget` on tables and on files in fastText's format."""

import csv
from pathlib import Path

import openpyxl
import pytest

from spamnb.topics.model import TopicModel

CASES = Path(__file__).parent.parent / "cases" / "tables"
COLUMNS = ["--text", "text", "--target", "label"]


@pytest.fixture
def model(tmp_path):
    return ["--model", tmp_path / "m.model"]


def test_table_of_ham_and_spam_needs_model_option(tmp_path, run_command, train, model):
    table = tmp_path / "sms.csv"
    table.write_text("label,text\nHam,see you at noon\nspam,win cash\n,no label\n")
    assert "--model" in run_command("train", table, *COLUMNS, status=3).err
    assert train(table, *COLUMNS, *model) == {"learned": 2, "skipped": 1}
    assert train("--ham", "-", *model, stdin=b"Hi") == {"learned": 1}


def test_third_label_beside_ham_and_spam_makes_topic_model(tmp_path, train, model):
    (tmp_path / "a.csv").write_text("label,text\nham,see you\nspam,win cash\narchive,half price\n")
    assert train(tmp_path / "a.csv", *COLUMNS, *model) == {"learned": 3}


@pytest.mark.parametrize("name", ["votes.csv", "months.xlsx"])
def test_table_without_columns_names_text_option(run_command, model, name):
    assert "--text COLUMN" in run_command("train", CASES / name, *model, status=3).err


def test_edited_table_is_relabelled_and_synced(tmp_path, run_command, train, model):
    table = tmp_path / "a.csv"
    table.write_text("text,label\nred,a\ngreen,a\nblue,b\ngrey,b\n")
    train(table, *COLUMNS, *model)
    table.write_text("text,label\nred,b\ndark green,a\nblue,b\n")
    output = run_command("train", table, *COLUMNS, *model)
    assert output.out == "1 learned, 1 relabelled, 1 unchanged, 0 skipped\n"
    assert "2 messages. --sync" in output.err
    assert train(table, *COLUMNS, *model, "--sync") == {"unchanged": 3, "forgotten": 2}


def test_train_and_forget_read_selected_sheet(tmp_path, run_command, train, model):
    workbook, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    for sheet, texts in (
        (workbook.active, ["one"]),
        (workbook.create_sheet("May"), ["two", "six"]),
    ):
        for row in [("text", "label"), *zip(texts, "ab", strict=False)]:
            sheet.append(row)
    workbook.save(path)
    assert "May" in run_command("train", path, *COLUMNS, *model).err
    assert train(path, *COLUMNS, *model, "--sheet", "May", "--sync") == {"learned": 2}
    output = run_command("forget", path, "--text", "text", "--sheet", "May", *model)
    assert output.out == "2 forgotten, 0 unknown\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_fasttext_file_is_learned_and_forgotten(
    tmp_path, run_command, count_messages, model, encoding
):
    lines = [
        "__label__sport 比赛最后的进球非常精彩",
        "",
        "__label__Sport , a late goal",
        "the rocket reached orbit\t__label__space",
        "__label__sport aces",
        "no label here",
    ]
    path = tmp_path / "train.txt"
    path.write_bytes("\r\n".join(lines).encode(encoding))
    assert run_command("train", path, *model).out.endswith("1 skipped\n")
    assert count_messages(*model) == {"sport": 3, "space": 1}
    assert run_command("forget", path, *model).out == "4 forgotten, 1 unknown\n"


def test_list_of_several_labels_gives_notice(tmp_path, run_command, model):
    path = tmp_path / "a.csv"
    path.write_text("""text,label\none,['a']\ntwo,['b']\nsix,"['b', 'a']"\n""")
    assert "several labels in one cell" in run_command("train", path, *COLUMNS, *model).err


def read_predictions(run_command, table, model):
    output = run_command("classify", table, "--text", "text", *model)
    return [row["label"] for row in csv.DictReader(output.out.splitlines(keepends=True))]


def test_cell_that_starts_like_headers_is_a_text(run_command, train, model):
    columns = ["--text", "text", "--target", "team"]
    assert train(CASES / "form2.csv", *columns, *model) == {"learned": 5}
    output = run_command("forget", CASES / "form2.csv", "--text", "text", *model)
    assert output.out == "5 forgotten, 0 unknown\n"


def test_repeated_rows_are_votes(tmp_path, run_command, train, model):
    row_count = train(CASES / "votes.csv", *COLUMNS, *model)["learned"]
    assert train(CASES / "votes.csv", *COLUMNS, *model) == {"unchanged": row_count}
    (tmp_path / "new.csv").write_text("text\nreset password\n")
    assert read_predictions(run_command, tmp_path / "new.csv", model) == ["account"]


def test_several_text_columns_are_all_learned(tmp_path, run_command, train, model):
    train(CASES / "two-cols.csv", "--text", "subject", "--text", "body", "--target", "team", *model)
    (tmp_path / "new.csv").write_text("text\nrefund\ncrash\nhello\nthanks\n")
    assert read_predictions(run_command, tmp_path / "new.csv", model) == ["billing", "tech"] * 2


@pytest.mark.parametrize(
    ("name", "expected"), [("months.xlsx", "--sheet"), ("tot.csv", "Left out")]
)
def test_train_reports_what_table_leaves_out(run_command, model, name, expected):
    output = run_command("train", CASES / name, "--text", "text", "--target", "team", *model)
    assert expected in output.err


def test_empty_text_column_is_named(run_command, model):
    arguments = [CASES / "empty-text.csv", "--text", "review", "--target", "mood", *model]
    assert "'review' is empty" in run_command("train", *arguments, status=3).err


@pytest.mark.parametrize(
    ("option", "name", "expected"),
    [("--balanced", "class_weight", "balanced"), ("--textbook", "textbook", True)],
)
def test_topic_setting_is_stored(train, model, option, name, expected):
    train(CASES / "votes.csv", *COLUMNS, *model, option)
    with TopicModel(model[1]) as topic_model:
        assert getattr(topic_model.settings, name) == expected


@pytest.mark.parametrize("options", [["--balanced"], ["--unlabelled", "-"]])
def test_topic_option_is_refused_for_spam_model(run_command, options):
    assert "topic model" in run_command("train", "--ham", "-", *options, stdin=b"Hi", status=3).err


def test_unlabelled_texts_teach_new_words_until_truly_labelled(tmp_path, run_command, train, model):
    texts = {"space": "rocket orbit", "sport": "goal match"}
    labelled = "".join(f"{text} a{n},{label}\n" for label, text in texts.items() for n in range(9))
    unlabelled = [f"{text} b{n}" for text in ("rocket comet", "goal striker") for n in range(20)]
    (tmp_path / "a.csv").write_text(f"text,label\n{labelled}")
    (tmp_path / "b.csv").write_text("\n".join(["text", *unlabelled]))
    (tmp_path / "new.csv").write_text("text\ncomet\nstriker\n")
    counts = train(tmp_path / "a.csv", *COLUMNS, *model, "--unlabelled", tmp_path / "b.csv")
    assert counts == {"learned": 18}
    assert read_predictions(run_command, tmp_path / "new.csv", model) == ["space", "sport"]
    (tmp_path / "b.csv").write_text("text,label\n" + "".join(f"{t},sport\n" for t in unlabelled))
    assert train(tmp_path / "b.csv", *COLUMNS, *model) == {"learned": 40}
    run_command("model", "check", *model)
