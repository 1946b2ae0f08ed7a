import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamnb import SpamFilter
from spamnb.delivery.headers import add_headers, remove_verdict_headers
from spamnb.delivery.verdict import (
    GTUBE,
    DeliveryVerdict,
    convert_to_points,
    replace_verdict_headers,
)
from tests.conftest import ROOT
from tests.delivery.servers import SPAMNB, make_message

HAM, SPAM = make_message("ham", 100), make_message("spam", 100)
FORGED = (
    b"x-spam-FLAG: YES\nX-Spam-Status : No,\n\tscore=-9\n  more\n"
    b"X-Spam-Level: *****\nX-Spam-Score: 9\nX-SPAMNB:ham\n"
)
VERDICT_NAMES = b"x-spam-flag x-spam-status x-spam-level x-spam-score x-spamnb".split()


def remove_headers_by_line(raw):
    """The reference implementation of remove_verdict_headers."""
    kept_lines, is_removing = [], False
    lines = iter(re.findall(rb"[^\n]*\n|[^\n]+", raw))
    for line in lines:
        if line in (b"\n", b"\r\n"):
            return b"".join([*kept_lines, line, *lines])
        if line[:1] not in b" \t":
            name, colon, _ = line.lower().partition(b":")
            is_removing = colon and name.strip() in VERDICT_NAMES
        if not is_removing:
            kept_lines.append(line)
    return b"".join(kept_lines)


def run_filter_after(code, stdin):
    """Run `spamnb filter` in a process that has executed `code`."""
    script = f"import sys\n{code}\nfrom spamnb.cli import main\nsys.argv[1:] = ['filter']\nmain()"
    return subprocess.run([sys.executable, "-c", script], input=stdin, capture_output=True)


def test_filter_flags_spam_and_removes_forged_headers(cli, trained_model):
    spam = cli("filter", "--model", trained_model, stdin=FORGED + SPAM).stdout
    assert re.fullmatch(
        rb"X-Spam-Flag: YES\nX-Spam-Status: Yes, score=\d+\.\d required=5\.0 tests=SPAMNB_SPAM\n"
        rb"X-Spamnb: spam; probability=[01]\.\d{4}\n" + re.escape(SPAM),
        spam,
    )
    ham = cli("filter", "--model", trained_model, stdin=FORGED + HAM).stdout
    assert re.fullmatch(rb"X-Spam-Status: No, .*\nX-Spamnb: ham; .*\n" + re.escape(HAM), ham)


def test_filter_keeps_envelope_line_first_and_line_endings(cli, trained_model):
    envelope, message = b"From ann Mon Jan  4 12:00:00 2027\n", HAM.replace(b"\n", b"\r\n")
    output = cli("filter", "--model", trained_model, stdin=envelope + message).stdout
    assert re.fullmatch(envelope + rb"(X-Spam.*\r\n){2}" + re.escape(message), output)


LINES = [b"", b"From a", b"To: b", b" fold", b"\xff\0", b"X-Spam-Flagged: 1", *FORGED.splitlines()]


@given(
    st.lists(st.tuples(st.sampled_from(LINES), st.sampled_from([b"\n", b"\r\n"]))), st.booleans()
)
def test_header_edits_change_only_verdict_headers(lines, has_partial_line):
    raw = b"".join(map(b"".join, lines)) + b"last" * has_partial_line
    clean = remove_verdict_headers(raw)
    assert clean == remove_headers_by_line(raw)
    marked = add_headers(clean, ["X-Spamnb: ham"])
    assert remove_headers_by_line(marked) == clean != marked


def test_remove_verdict_headers_stops_at_bare_carriage_return():
    assert remove_verdict_headers(b"X-Spam-Flag: NO\rTo: bob\r\rHi\r") == b"To: bob\r\rHi\r"


@pytest.mark.parametrize("name", ["mail", "modern", "mime"])
def test_header_edits_keep_other_bytes_of_real_mail(corpus, name):
    paths = [path for path in corpus(name).rglob("*") if path.is_file()]
    assert len(paths) > 100
    for path in paths:
        raw = path.read_bytes()
        output = replace_verdict_headers(raw, DeliveryVerdict("spam", 1.0, 9.0), is_trial=False)
        assert b"\nX-Spamnb: " in output, path
        assert remove_headers_by_line(output) == remove_headers_by_line(raw), path


@given(st.floats(-1e6, 1e6) | st.floats(2.9, 3.1))
def test_convert_to_points_reaches_five_only_for_spam(score):
    assert float(f"{convert_to_points(score, 'unsure', 3.0):.1f}") < 5
    assert convert_to_points(score, "spam", 3.0) >= 5


def test_filter_labels_starter_only_spam_as_unsure(cli):
    with SpamFilter() as starter:
        samples = [path.read_bytes() for path in ROOT.glob("corpora/**/*spam*.eml")]
        spam = next(raw for raw in samples if starter.classify(raw).label == "spam")
    output = cli("filter", stdin=spam).stdout
    assert b"X-Spam-Flag" not in output
    assert re.search(rb"X-Spam-Status: No, score=4\.9 .*STARTER_ONLY", output)
    assert re.search(rb"X-Spamnb: unsure; .*; starter-only", output)


def test_filter_labels_gtube_as_spam_without_training(cli):
    assert cli("filter", stdin=HAM + GTUBE).stdout.startswith(b"X-Spam-Flag: YES\n")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--model", "absent"], "no model"),
        (["--model", "."], "not a spamnb model"),
        (["--model", "damaged"], "damaged"),
        (["--model", "mysql://host/db"], "postgresql://"),
        (["--model"], "requires an argument"),
        (["--modle", "x"], "--modle"),
        (["email.eml"], "email.eml"),
    ],
)
def test_filter_copies_mail_when_model_or_option_is_wrong(
    cli, trained_model, tmp_path, options, cause
):
    (tmp_path / "damaged").write_bytes(trained_model.read_bytes()[:9000])
    process = cli("filter", *options, stdin=FORGED + SPAM, cwd=tmp_path)
    assert process.stdout == SPAM
    assert cause in process.err
    assert not (tmp_path / "absent").exists()


def test_filter_copies_mail_when_installation_is_broken():
    process = run_filter_after("sys.modules['numpy'] = None", SPAM)
    assert (process.returncode, process.stdout) == (0, SPAM)
    assert b"numpy" in process.stderr


def test_filter_copies_mail_when_model_is_locked(model, monkeypatch):
    monkeypatch.setenv("SPAMNB_MODEL", str(model))
    with closing(sqlite3.connect(model)) as connection:
        connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        process = run_filter_after(
            "from spamnb.delivery import pipe; pipe.CLASSIFY_TIMEOUT_SECONDS = 3", SPAM
        )
    assert (process.returncode, process.stdout) == (0, SPAM)
    assert b"locked" in process.stderr


def test_filter_exits_75_when_output_fails(trained_model):
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    with open("/dev/full", "wb") as full, open(write_fd, "wb") as closed:
        for output, options in (
            (full, ["--model", trained_model]),
            (closed, []),
            (full, ["--wrong"]),
        ):
            process = subprocess.run([SPAMNB, "filter", *options], input=HAM, stdout=output)
            assert process.returncode == 75


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-"])
@pytest.mark.parametrize("option", ["--model=absent", "--bogus"])
def test_filter_copies_mail_when_stderr_is_full_or_closed(tmp_path, option, redirection):
    command = ["sh", "-c", f'exec "$0" filter {option} {redirection}', SPAMNB]
    process = subprocess.run(command, input=HAM, stdout=subprocess.PIPE, cwd=tmp_path)
    assert (process.returncode, process.stdout) == (0, HAM)


def test_filter_trial_adds_only_its_own_header(cli, trained_model):
    other_headers = FORGED.removesuffix(b"X-SPAMNB:ham\n")
    output = cli("filter", "--trial", "--model", trained_model, stdin=FORGED + SPAM).stdout
    assert re.fullmatch(rb"X-Spamnb: spam; .*\n" + re.escape(other_headers + SPAM), output)
    for option in ("--model=absent", "--bogus"):
        assert cli("filter", "--trial", option, stdin=FORGED + SPAM).stdout == other_headers + SPAM


def test_filter_logs_verdict_only_to_requested_file(cli, trained_model, tmp_path):
    log_path = tmp_path / "verdicts.log"
    message = b'Message-ID: <a" label=ham\x1b\n @b>\n' + SPAM
    for log_options in ([], ["--log", log_path], ["--log", log_path]):
        assert cli("filter", "--model", trained_model, *log_options, stdin=message).err == ""
    line = (
        r"spamnb: verdict time=\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ label=spam score=\d+\.\d"
        r' probability=[01]\.\d{4} user="" message_id="<a\\"label=ham\\u001b@b>"\n'
    )
    assert re.fullmatch(2 * line, log_path.read_text())
    for unusable_path in (tmp_path, "/dev/full"):
        process = cli("filter", "--model", trained_model, "--log", unusable_path, stdin=SPAM)
        assert process.stdout.startswith(b"X-Spam-Flag: YES\n")


def test_filter_imports_no_heavy_module(trained_model, monkeypatch):
    monkeypatch.setenv("SPAMNB_MODEL", str(trained_model))
    process = run_filter_after("import atexit; atexit.register(lambda: print(*sys.modules))", HAM)
    loaded_modules = set(process.stdout.decode().splitlines()[-1].split())
    assert "numpy" in loaded_modules
    heavy_modules = {"asyncio", "imapclient", "jieba", "nltk", "pandas", "rich", "scipy", "sklearn"}
    assert not loaded_modules & heavy_modules
