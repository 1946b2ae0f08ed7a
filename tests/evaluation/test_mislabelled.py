import json
import random
import shutil

import pytest

from spamnb.table_io.table import read_table


@pytest.fixture
def find_suspects(run_command):
    def run(*arguments):
        output = run_command("mislabelled", *arguments, "--json")
        return [json.loads(line) for line in output.out.splitlines()]

    return run


def move_messages(directory, label, wrong_label, count):
    return {
        str((directory / label / f"{n}.eml").rename(directory / wrong_label / f"moved{n}.eml"))
        for n in range(count)
    }


@pytest.mark.parametrize("labels", [("Inbox", "Junk"), ("体育", "财经", "tech")])
def test_moved_messages_are_listed_first(find_suspects, write_set, private_home, labels):
    directory = write_set("set", labels, message_count=80)
    moved = move_messages(directory, labels[1], labels[0], 6)
    suspects = find_suspects(directory)
    assert {suspect["source"] for suspect in suspects[:6]} == moved
    assert len(suspects) < 10
    expected_labels = ("ham", "spam") if "Junk" in labels else labels[:2]
    first = suspects[0]
    assert (first["label"], first["predicted"], first["subject"]) == (*expected_labels, "note")
    assert first["probability"] > 0.5
    assert not list(private_home.iterdir())


def test_random_labels_are_not_confirmed_by_their_own_counts(find_suspects, write_set):
    for labels in (("ham", "spam"), ("x", "y")):
        assert len(find_suspects(write_set(labels[0], labels, 50, signal_count=0))) > 25


def test_each_copy_and_a_message_under_both_labels_are_listed(find_suspects, write_set):
    directory = write_set("set", message_count=60)
    expected = move_messages(directory, "spam", "ham", 1)
    expected.add(str(shutil.copy(directory / "ham/moved0.eml", directory / "ham/copy.eml")))
    expected.add(str(shutil.copy(directory / "spam/9.eml", directory / "ham/both.eml")))
    suspects = find_suspects("--ham", directory / "ham", "--spam", directory / "spam")
    assert {suspect["source"] for suspect in suspects[:3]} == expected


def test_text_row_is_printed_and_written(run_command, tmp_path):
    rows = [f"{text} {n},{text[0]}" for n in range(20) for text in ("great food", "bad service")]
    rows[7] = "bad service \x1b[2J,g"
    (table := tmp_path / "t.csv").write_text("\n".join(["text,label", *rows]))
    arguments = ["mislabelled", table, "--text", "text", "--target", "label"]
    output = run_command(*arguments)
    assert output.out.split()[:3] == ["g", "->", "b"]
    assert output.out.endswith(f"{table}:8\n")
    assert "\x1b" not in output.out
    assert "1 of 40" in output.err
    run_command(*arguments, "--output", tmp_path / "out.xlsx")
    assert [row[:3] for row in read_table(tmp_path / "out.xlsx", True, []).rows] == [
        [f"{table}:8", "g", "b"]
    ]
    assert "input file" in run_command(*arguments, "--output", table, status=3).err


def test_row_of_categories_and_numbers_is_found(find_suspects, tmp_path):
    rng = random.Random(0)
    rows = [[f"{rng.gauss(10 * (n % 2), 2):.2f}", "ab"[n % 2], "xy"[n % 2]] for n in range(100)]
    rows[41][2] = "x"
    (table := tmp_path / "t.csv").write_text("\n".join(map(",".join, [["size,kind,class"], *rows])))
    [suspect] = find_suspects(table, "--target", "class")
    assert (suspect["source"], suspect["predicted"]) == (f"{table}:42", "y")


def test_invalid_request_names_its_cause(run_command, write_set):
    assert "LABELLED SET" in run_command("mislabelled", status=2).err
    assert "two labels" in run_command("mislabelled", write_set("set", ["ham"]), status=3).err
