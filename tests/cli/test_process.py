"""What only a real process shows: imports, terminals, and streams that fail."""

import os
import pty
import shlex
import subprocess
import sys
from contextlib import suppress

import pytest

from spamnb.cli import COMMANDS
from tests.conftest import ROOT

SAMPLES = ROOT / "corpora/samples"
HEAVY_MODULES = {
    "sklearn",
    "scipy",
    "nltk",
    "jieba",
    "pandas",
    "rich",
    "pydantic",
    "psycopg",
    "ssl",
}


def run_in_shell(arguments, redirection):
    command = shlex.join([sys.executable, "-m", "spamnb", *map(str, arguments)])
    # Buffered output, as users have it, fails only when it is flushed.
    environment = {**os.environ, "PYTHONUNBUFFERED": ""}
    return subprocess.run(
        f"{command} {redirection}", shell=True, capture_output=True, text=True, env=environment
    )


def run_on_terminal(*arguments, **environment):
    reader, terminal = pty.openpty()
    command = [sys.executable, "-m", "spamnb", *arguments]
    output = b""
    with subprocess.Popen(command, stdout=terminal, env={**os.environ, **environment}) as process:
        os.close(terminal)
        with suppress(OSError):  # Linux signals the end of a terminal's output with EIO.
            while block := os.read(reader, 9999):
                output += block
    os.close(reader)
    assert process.returncode == 0
    return output.decode()


@pytest.mark.parametrize("command", [["classify", "-"], ["filter"]])
def test_classifying_imports_no_heavy_library(cli, spam_model, command):
    process = cli(
        *command,
        "--model",
        spam_model,
        stdin=(SAMPLES / "chinese-spam.eml").read_bytes(),
        env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"},
    )
    modules = {line.split("|")[-1].strip() for line in process.err.splitlines()}
    assert "rjieba" in modules
    assert not {module.partition(".")[0] for module in modules} & HEAVY_MODULES


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize(
    ("name", "redirection", "status", "message"),
    [
        ("english-ham.eml", "2>/dev/full", 0, ""),
        ("english-ham.eml", "2>&-", 0, ""),
        ("english-spam.eml", "2>&-", 1, ""),
        ("missing.eml", "2>/dev/full", 3, ""),
        ("english-ham.eml", ">&-", 3, "spamnb: standard output is closed\n"),
        ("english-ham.eml", ">/dev/full", 3, "spamnb: No space left on device\n"),
    ],
)
def test_exit_code_keeps_its_meaning_when_a_stream_fails(name, redirection, status, message):
    process = run_in_shell(["classify", SAMPLES / name, "--exit-code"], redirection)
    assert process.returncode == status
    assert process.stderr.endswith(message)
    assert len(process.stdout.splitlines()) == (status < 3)


def test_classify_shows_sender_address_and_subject_on_a_terminal(tmp_path):
    subject = "=?utf-8?B?5L2g5aW9?= \x1b[2J" + "long " * 50
    (tmp_path / "1.eml").write_text(f"From: Your Bank <x@evil.example>\nSubject: {subject}\n\nHi")
    [line] = run_on_terminal("classify", tmp_path, NO_COLOR="1").splitlines()
    assert line.split()[2:4] == ["x@evil.example", "你好"]
    assert line.endswith(f"…  {tmp_path}/1.eml")
    assert "\x1b" not in line


@pytest.mark.parametrize("no_color", ["", "1"])
def test_explain_uses_color_on_a_terminal_unless_disabled(no_color):
    output = run_on_terminal("explain", SAMPLES / "english-spam.eml", NO_COLOR=no_color)
    assert "█" in output
    assert ("\x1b[31m" in output) == (not no_color)


@pytest.mark.parametrize("command", [name for name in COMMANDS if name != "filter"])
def test_each_command_prints_help(run_command, command):
    assert f"spamnb {command}" in run_command(command, "--help").out


def test_typer_still_validates_numbers(run_command):
    assert "--jobs" in run_command("classify", "-", "--jobs", "0", status=2).err
