import csv
import gzip
import io
import json
import os

import openpyxl
import pytest

from spamnb import SpamFilter
from spamnb.table_io.table import read_table
from tests.conftest import ROOT
from tests.files import write_files
from tests.mails import make_mbox, make_message, write_messages

SAMPLES = ROOT / "corpora/samples"
TABLES = ROOT / "tests/cases/tables"


def read_records(path):
    table = read_table(path, True, [])
    return [dict(zip(table.names, row, strict=True)) for row in table.rows]


def test_starter_classifies_samples_without_creating_a_model(run_command, run_json, private_home):
    verdicts = run_json("classify", SAMPLES)
    assert [verdict["label"] for verdict in verdicts] == ["ham", "spam", "ham", "spam"]
    assert all(v["source"].endswith(f"{v['label']}.eml") and v["starter_only"] for v in verdicts)
    assert verdicts[3]["reasons"]
    assert "probabilities" not in verdicts[3]
    output = run_command("classify", SAMPLES)
    assert "starter" in output.err
    assert [len(line.split()) for line in output.out.splitlines()] == [3] * 4
    assert not list(private_home.iterdir())


def test_classify_exit_statuses(run_command, tmp_path):
    run_command("classify", SAMPLES / "english-spam.eml")
    run_command("classify", SAMPLES / "english-spam.eml", "--exit-code", status=1)
    run_command("classify", SAMPLES / "english-ham.eml", "--exit-code")
    run_command("classify", SAMPLES, "--exit-code", status=2)
    run_command("classify", status=2)
    assert "empty" in run_command("classify", "-", "--exit-code", status=3).err
    assert "no model" in run_command("classify", SAMPLES, "--model", tmp_path / "m", status=3).err
    assert f"no mail in {tmp_path}" in run_command("classify", tmp_path, SAMPLES, status=3).err
    output = run_command("classify", "missing.eml", SAMPLES, status=3)
    assert (len(output.out.splitlines()), output.err.count("missing.eml")) == (4, 1)


def test_workers_keep_order_scores_and_errors(cli, tmp_path):
    write_messages(tmp_path / "a", "ham", range(3100))  # Workers start after three batches.
    raws = [make_message(label, n, length=300) for n in range(350) for label in ("ham", "spam")]
    files = {"b/large": make_mbox(raws), "c/small.gz": gzip.compress(make_mbox(raws[:3]))}
    write_files(tmp_path, files | {"a/picture.png": b"\x89PNG\0\0", "a/cut.gz": b"\x1f\x8b\x08\0"})
    serial, parallel = (cli("classify", tmp_path, "--json", "--jobs", n, status=3) for n in (1, 2))
    assert (serial.out, serial.err) == (parallel.out, parallel.err)
    names = [json.loads(line)["source"].rpartition("/")[2] for line in parallel.out.splitlines()]
    assert names[3098:3101] + names[-1:] == ["ham3098.eml", "ham3099.eml", "large:1", "small.gz:3"]
    assert len(names) == 3100 + 700 + 3
    assert "cut.gz" in parallel.err
    assert "picture" not in parallel.err


@pytest.mark.parametrize("command", ["classify", "explain", "classify --json", "explain --json"])
def test_control_characters_are_not_printed(run_command, tmp_path, command):
    name = os.fsdecode(b"\x1b[2J\xff\n.eml")
    (tmp_path / name).write_text("Subject: \x1b]0;x\x07 \x9b31m \u202e win\n\ncash \x1b[1m")
    (tmp_path / f"broken{name}").symlink_to("nowhere")
    output = run_command(*command.split(), tmp_path, status=3)
    assert ".eml" in output.out
    assert not set(output.out + output.err) & set("\x1b\x07\x9b\u202e")


def test_classify_marks_a_truncated_message(run_command):
    text = " ".join(f"w{number}" for number in range(60_000))
    assert "past a limit" in run_command("classify", "-", stdin=text.encode()).out


def test_only_filters_rows_and_refuses_an_unknown_label(run_command, run_json):
    assert [v["label"] for v in run_json("classify", SAMPLES, "--only", "spam")] == ["spam"] * 2
    assert len(run_json("classify", SAMPLES, "--only", "spam", "--only", "ham")) == 4
    assert run_command("classify", SAMPLES, "--only", "unsure").out == ""
    assert "ham, spam, unsure" in run_command("classify", SAMPLES, "--only", "junk", status=3).err


def test_user_selects_a_layer(run_json, writable_spam_model):
    raw = make_message("spam", 1)
    with SpamFilter(writable_spam_model, user="ann") as spam_filter:
        spam_filter.learn(raw, "ham")
    for command in ("classify", "explain"):
        arguments = [command, "-", "--model", writable_spam_model, "--user"]
        labels = [run_json(*arguments, user, stdin=raw)[0]["label"] for user in ("ann", "bob")]
        assert labels == ["ham", "spam"]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".xlsx"])
def test_output_writes_mail_as_a_table(run_command, spam_model, tmp_path, suffix):
    directory, path = write_messages(tmp_path / "in", "ham", [1]), tmp_path / f"out{suffix}"
    write_messages(directory, "spam", [2])
    output = run_command("classify", directory, "--model", spam_model, "--output", path)
    records = read_records(path)
    assert output.out == ""
    assert [(record["label"], record["sender"]) for record in records] == [
        ("ham", "sender1@example.com"),
        ("spam", "sender2@example.com"),
    ]
    assert float(records[1]["probability"]) > 0.9
    assert f"Subject: {records[0]['subject']}\n" in make_message("ham", 1).decode()


def test_output_keeps_formulas_and_long_ids_as_text(run_command, topic_model, tmp_path):
    table = tmp_path / "in.csv"
    table.write_text("id,text\n12345678901234567890,=1+1 refund\n007,app crashes\n")
    arguments = [table, "--text", "text", "--model", topic_model, "--output", tmp_path / "o.xlsx"]
    run_command("classify", *arguments)
    rows = list(openpyxl.load_workbook(tmp_path / "o.xlsx").active.iter_rows(min_row=2))
    assert [[cell.value for cell in row[:3]] for row in rows] == [
        ["12345678901234567890", "=1+1 refund", "billing"],
        ["007", "app crashes", "tech"],
    ]
    assert [cell.data_type for cell in rows[0]] == ["s", "s", "s", "n"]


def test_failed_output_keeps_the_previous_file(run_command, tmp_path, monkeypatch):
    def fail_to_sync(descriptor):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "out.csv").write_text("previous")
    monkeypatch.setattr(os, "fsync", fail_to_sync)
    assert "out.csv: No space" in run_command("classify", SAMPLES, "--output", path, status=3).err
    assert (path.read_text(), os.listdir(tmp_path)) == ("previous", ["out.csv"])


def test_output_never_replaces_an_input_or_a_model(run_command, writable_spam_model, tmp_path):
    mbox = write_files(tmp_path, {"mail/Inbox": make_mbox([make_message("ham", 1)])}) / "mail/Inbox"
    for source, path in ((mbox, mbox), (mbox.parent, mbox), (mbox, writable_spam_model)):
        contents = path.read_bytes()
        assert "another file" in run_command("classify", source, "--output", path, status=3).err
        assert path.read_bytes() == contents


@pytest.mark.parametrize("command", ["classify", "explain"])
@pytest.mark.parametrize("name", ["teams.csv", "months.xlsx"])
def test_table_without_text_option_is_refused(run_command, command, name):
    output = run_command(command, TABLES / name, status=3)
    assert (output.out, "--text COLUMN" in output.err) == ("", True)


def test_cells_that_resemble_headers_are_texts(run_json, topic_model):
    rows = run_json("classify", TABLES / "forms.csv", "--text", "text", "--model", topic_model)
    assert [row["label"] for row in rows] == ["tech"] * 8


@pytest.mark.parametrize("model", ["spam_model", "topic_model"])
def test_empty_cell_is_unsure(run_json, tmp_path, request, model):
    (table := tmp_path / "t.csv").write_text("id,text\n1,refund prize\n2, \n3,app crashes\n")
    rows = run_json("classify", table, "--text", "text", "--model", request.getfixturevalue(model))
    assert (rows[1]["label"], rows[1]["row"]["id"]) == ("unsure", "2")


def test_table_options_select_sheet_columns_and_rows(run_command, topic_model, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["subject", "body"])
    workbook.active.append(["flight", "hotel"])
    sheet = workbook.create_sheet("March")
    for row in (["subject", "body"], ["refund", "hello"], ["hello", "crashes"], ["hi", "invoice"]):
        sheet.append(row)
    workbook.save(path := tmp_path / "t.xlsx")
    arguments = [path, "--sheet", "March", "--text", "subject", "--text", "body"]
    output = run_command("classify", *arguments, "--model", topic_model, "--only", "billing")
    assert [row[:3] for row in csv.reader(io.StringIO(output.out))] == [
        ["subject", "body", "label"],
        ["refund", "hello", "billing"],
        ["hi", "invoice", "billing"],
    ]


def test_top_gives_the_likeliest_labels_in_each_format(
    run_command, run_json, topic_model, tmp_path
):
    (table := tmp_path / "t.csv").write_text("id,text\n1,refund invoice card hotel\n")
    options = {"stdin": b"refund invoice card hotel"}
    [verdict] = run_json("classify", "-", "--model", topic_model, **options)
    assert list(verdict["probabilities"]) == ["billing", "travel", "tech"]
    assert sum(verdict["probabilities"].values()) == pytest.approx(1)
    arguments = ["--model", topic_model, "--top", 2]
    [verdict] = run_json("classify", "-", *arguments, **options)
    assert list(verdict["probabilities"]) == ["billing", "travel"]
    line = run_command("classify", "-", *arguments, **options).out
    assert line.split()[::2] == ["billing", "travel", "-"]
    [record] = csv.DictReader(
        run_command("classify", table, "--text", 2, *arguments).out.splitlines()
    )
    assert (record["label"], record["label 2"]) == ("billing", "travel")


def test_min_probability_makes_a_weak_verdict_unsure(run_json, topic_model):
    arguments = ["classify", "-", "--model", topic_model, "--min-probability", 0.5]
    assert run_json(*arguments, stdin=b"refund my invoice")[0]["label"] == "billing"
    assert run_json(*arguments, stdin=b"unknown words")[0]["label"] == "unsure"


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--top", 2], 3, "topic model"),
        (["--min-probability", 2], 2, "--min-probability"),
        (["--dry-run"], 2, "--move-spam"),
        (["--sheet", "x"], 2, "--text"),
        (["--output", "x.parquet"], 3, ".csv"),
        (["--output", "nowhere/x.csv"], 3, "No such file"),
    ],
)
def test_invalid_options_name_their_cause(run_command, options, status, cause):
    assert cause in run_command("classify", SAMPLES, *options, status=status).err
