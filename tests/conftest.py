import fcntl
import gc
import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pytest
from hypothesis import settings

from spamnb.cli import main
from tests.postgresql import run_postgresql

ROOT = Path(__file__).parent.parent
PACKS = ROOT.parent / "shared" / "corpora"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def skip_or_fail(reason):
    """Skip for want of something outside the repository; CI has it all, so there it fails."""
    (pytest.fail if os.environ.get("SPAMNB_TEST_EVERYTHING") else pytest.skip)(reason)


def unpack_once(pack, target):
    """One worker unpacks while the others wait, and the folder appears only when it is whole."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with pack.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not target.is_dir():
            with TemporaryDirectory(dir=target.parent) as stage, tarfile.open(fileobj=file) as tar:
                tar.extractall(stage, filter="data")
                Path(stage, target.name).rename(target)


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """No test sees or changes the developer's own model."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    monkeypatch.delenv("SPAMNB_MODEL", raising=False)
    return home


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """corpus("mail") is the folder of that public corpus, unpacked on first use."""
    scratch = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        scratch = scratch.parent  # Shared by all the workers of this run.
    folder = Path(os.environ.get("SPAMNB_CORPORA") or scratch / "corpora").absolute()

    def unpacked(name):
        if not (folder / name).is_dir():
            if not (PACKS / f"{name}.tar.xz").exists():
                skip_or_fail(f"needs the {name} corpus: see corpora/README.md")
            unpack_once(PACKS / f"{name}.tar.xz", folder / name)
        return folder / name

    return unpacked


@pytest.fixture(scope="session")
def program():
    """program("spamc") is the path of that system program."""

    def found(name):
        path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/usr/lib/dovecot")
        return path or skip_or_fail(f"needs the {name} program")

    return found


@pytest.fixture(scope="session")
def cli():
    """Run the real command. It must exit with `status` and print no traceback."""

    def run(*arguments, stdin=b"", status=0, **options):
        command = [sys.executable, "-m", "spamnb", *map(str, arguments)]
        done = subprocess.run(command, input=stdin, capture_output=True, timeout=300, **options)
        done.out = done.stdout.decode(errors="replace")
        done.err = done.stderr.decode(errors="replace")
        assert "Traceback" not in done.err, done.err
        assert done.returncode == status, done.err
        return done

    return run


@pytest.fixture(scope="session")
def postgresql():
    """A `PostgresqlServer` on a loopback port. A test that stops it must start it again."""
    candidates = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")), shutil.which("pg_ctl")]
    if not (pg_ctl := next(filter(None, candidates), None)):
        skip_or_fail("needs the PostgreSQL server")
    with run_postgresql(Path(pg_ctl).resolve().parent) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def model_location(request, tmp_path):
    """A location with no model yet, in each kind of store."""
    if request.param == "sqlite":
        return str(tmp_path / "models" / "mail.model")
    return request.getfixturevalue("postgresql").create_url()


class Output(NamedTuple):
    out: str
    err: str


@pytest.fixture
def run_command(monkeypatch, capsys):
    """Run the command line in this process, which is many times faster than starting another."""

    def run(*arguments, stdin=b"", status=0):
        monkeypatch.setattr(sys, "argv", ["spamnb", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        switch_interval = sys.getswitchinterval()
        try:
            with pytest.raises(SystemExit) as exit_info:
                main()
        finally:
            gc.unfreeze()
            gc.enable()
            sys.setswitchinterval(switch_interval)
        output = Output(*capsys.readouterr())
        assert "unexpected" not in output.err, output.err
        assert (exit_info.value.code or 0) == status, output.err
        return output

    return run
