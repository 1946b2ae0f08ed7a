import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.conftest import skip_or_fail
from tests.delivery.servers import train_model


@pytest.fixture(scope="session")
def trained_model(tmp_path_factory):
    """The path of a model that separates the generated ham and spam. Tests only read it."""
    return train_model(tmp_path_factory.mktemp("trained") / "mail.model")


@pytest.fixture
def model(trained_model, tmp_path):
    """The path of a copy of `trained_model` that a test may change."""
    return Path(shutil.copy(trained_model, tmp_path))


@pytest.fixture
def server_directory():
    """A directory for a mail server, which starts as root and then runs as other users."""
    if os.geteuid():
        skip_or_fail("mail servers need root")
    with tempfile.TemporaryDirectory(prefix="spamnb-", ignore_cleanup_errors=True) as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture
def spamc(program):
    """Run the real spamc and return its output. With `status=None`, return the process."""

    def run_spamc(server, *options, message=b"", status=0, should_fall_back=False):
        # With -x, spamc reports a failure instead of returning the mail unchanged.
        command = [program("spamc"), "-d", "127.0.0.1", "-p", str(server.port), *options]
        command += [] if should_fall_back else ["-x"]
        process = subprocess.run(command, input=message, capture_output=True, timeout=120)
        if status is None:
            return process
        assert process.returncode == status, server.read_log()
        return process.stdout

    return run_spamc
