import os
import shutil

import pytest

from tests.storage.helpers import create_trained_model


@pytest.fixture(scope="session")
def trained_file(tmp_path_factory):
    return create_trained_model(tmp_path_factory.mktemp("trained") / "mail.model")


@pytest.fixture
def model_path(trained_file, tmp_path):
    """A SQLite model of 30 messages a label, alone in its directory."""
    (tmp_path / "models").mkdir()
    return shutil.copy(trained_file, tmp_path / "models" / "mail.model")


@pytest.fixture
def location(model_location):
    """A model of 30 messages a label, in each kind of store."""
    return create_trained_model(model_location)


@pytest.fixture
def unprivileged(program):
    """A command prefix under which file permissions apply, even to root."""
    if os.geteuid():
        return []
    return [program("setpriv"), "--bounding-set=-dac_override,-dac_read_search"]
