"""The built package is complete, and the command works in the environments of servers."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.conftest import ROOT, skip_or_fail
from tests.delivery.servers import SPAMNB
from tests.mails import make_mbox, make_message

SAMPLES = ROOT / "corpora" / "samples"
EXPECTED_LABELS = {
    f"{language}-{label}": label for language in ("chinese", "english") for label in ("ham", "spam")
}
C_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
UNGUARDED_SCRIPT = """
import os
from spamnb.parallel import map_in_parallel

def get_process_id(item):
    return os.getpid()

print(os.getpid() in set(map_in_parallel(get_process_id, range(50), job_count=2)))
"""


def run_process(*command, **options):
    completed_process = subprocess.run(
        command, input=b"", capture_output=True, timeout=300, **options
    )
    assert completed_process.returncode == 0, completed_process.stderr.decode(errors="replace")
    return completed_process.stdout.decode()


def parse_json_lines(lines):
    return [json.loads(line) for line in lines.splitlines()]


def classify_samples(*command, **options):
    lines = run_process(*command, "classify", "--json", SAMPLES, **options)
    return {Path(row["source"]).stem: row["label"] for row in parse_json_lines(lines)}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, so a file that either of them leaves out is missed."""
    if not find_spec("hatchling"):
        skip_or_fail("needs hatchling, from the dev extra, to build without the network")
    directory = tmp_path_factory.mktemp("dist")
    build = [sys.executable, "-m", "hatchling", "build", "--directory", directory, "--target"]
    run_process(*build, "sdist", cwd=ROOT)
    shutil.unpack_archive(next(directory.glob("*.tar.gz")), directory / "source", filter="data")
    assert not list((directory / "source").rglob("*:*")), "uv refuses an sdist with such names"
    run_process(*build, "wheel", cwd=next((directory / "source").iterdir()))
    return next(directory.glob("*.whl"))


def test_wheel_contains_only_the_package(wheel):
    with zipfile.ZipFile(wheel) as archive:
        sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
    info = "-".join(wheel.name.split("-")[:2]) + ".dist-info"
    assert {name.split("/")[0] for name in sizes} == {"spamnb", info}
    assert {"spamnb/py.typed", "spamnb/spam/starter.json", f"{info}/licenses/LICENSE"} <= set(sizes)
    data_bytes = sum(size for name, size in sizes.items() if name.endswith((".npy", ".json")))
    assert 0 < data_bytes <= 5_000_000


def test_wheel_works_outside_the_checkout(wheel, tmp_path):
    if not find_spec("pip"):
        skip_or_fail("needs pip to install the wheel")
    venv.create(tmp_path, symlinks=True)
    python = tmp_path / "bin/python"
    install = ["--python", python, "install", "--no-index", "--no-deps", wheel]
    run_process(sys.executable, "-m", "pip", *install)
    # Borrow this environment's libraries. Its own .pth files, which name the checkout, stay unread.
    (libraries,) = tmp_path.glob("lib/*/site-packages")
    (libraries / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    origin = run_process(python, "-c", "import spamnb; print(spamnb.__file__)", cwd=tmp_path)
    assert Path(origin.strip()).is_relative_to(libraries)
    assert classify_samples(tmp_path / "bin/spamnb", cwd=tmp_path) == EXPECTED_LABELS


@pytest.mark.parametrize("state", ["read-only", "missing"])
def test_commands_work_with_unwritable_home(state, tmp_path, program):
    (read_only_directory := tmp_path / "read_only_directory").mkdir(mode=0o555)
    home = read_only_directory if state == "read-only" else read_only_directory / "nobody"
    options = {"env": {"HOME": str(home)}}
    # Root ignores permissions unless it gives up the right to.
    command = [program("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command.append(SPAMNB)
    assert classify_samples(*command, **options) == EXPECTED_LABELS

    train = [*command, "train", "--json", "--spam", SAMPLES / "chinese-spam.eml"]
    refused = subprocess.run(train, capture_output=True, text=True, **options)
    assert refused.returncode == 3, refused.stderr
    assert str(home) in refused.stderr
    assert (
        json.loads(run_process(*train, "--model", tmp_path / "mail.model", **options))["learned"]
        == 1
    )
    assert not list(read_only_directory.iterdir())


def test_commands_work_in_c_locale(cli, tmp_path):
    message = shutil.copy(SAMPLES / "chinese-spam.eml", tmp_path / "发票.eml")
    run_in_c_locale = partial(cli, env=os.environ | C_LOCALE)
    assert classify_samples(SPAMNB, env=os.environ | C_LOCALE) == EXPECTED_LABELS
    expected, row = (
        json.loads(run("classify", "--json", message).out) for run in (cli, run_in_c_locale)
    )
    # Python reads file names as ASCII here and escapes the other bytes, which fsencode undoes.
    assert os.fsencode(row.pop("source")) == os.fsencode(expected.pop("source"))
    assert row == expected
    assert run_in_c_locale("classify", message).out.startswith("spam")
    assert "spam" in run_in_c_locale("explain", message).out
    assert run_in_c_locale("filter", stdin=message.read_bytes()).stdout.endswith(
        message.read_bytes()
    )
    assert json.loads(run_in_c_locale("train", "--json", "--spam", message).out)["learned"] == 1


def test_train_reads_chinese_folder_names_in_c_locale(cli, tmp_path):
    for directory, label in {"收件箱": "ham", "垃圾邮件": "spam"}.items():
        (tmp_path / directory).mkdir()
        shutil.copy(SAMPLES / f"chinese-{label}.eml", tmp_path / directory)
    cli("train", tmp_path, env=os.environ | C_LOCALE)
    assert json.loads(cli("info", "--json").out)["messages"] == {"ham": 1, "spam": 1}


def test_workers_start_from_a_script_without_main_guard(tmp_path):
    (script := tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    assert run_process(sys.executable, script).split() == ["False"]


def test_workers_give_the_results_of_one_process(cli, tmp_path):
    sources = []
    for label in ("ham", "spam"):  # Workers start only for more than three batches.
        (tmp_path / label).write_bytes(make_mbox(make_message(label, n) for n in range(1700)))
        sources += [f"--{label}", tmp_path / label]
    results = []
    for job_count in (1, 2):
        options = ["--model", tmp_path / f"{job_count}.model", "--jobs", job_count, "--json"]
        cli("train", *sources, *options)
        results.append(
            parse_json_lines(cli("classify", tmp_path / "ham", tmp_path / "spam", *options).out)
        )
    labels = [row["label"] for row in results[0]]
    assert labels[:1700] == ["ham"] * 1700
    # With ham this narrow, the spam threshold leaves the lowest-scoring spam unsure.
    assert "ham" not in labels[1700:]
    assert labels[1700:].count("spam") >= 0.99 * 1700
    assert results[0] == results[1]
