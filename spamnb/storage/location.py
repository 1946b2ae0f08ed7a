"""Where a model is: a file, a PostgreSQL URL, or memory."""

import os
import re
from pathlib import Path

lazy from platformdirs import user_data_path

from spamnb.errors import InputError

IN_MEMORY = ":memory:"

_URL_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+):/", re.IGNORECASE)

type Location = str | os.PathLike[str]


def get_default_location() -> str:
    return os.environ.get("SPAMNB_MODEL") or str(user_data_path("spamnb") / "spam.model")


def resolve_location(location: Location | None) -> str:
    """Return `IN_MEMORY`, a PostgreSQL URL, or an absolute path with `~` expanded."""
    text = os.fspath(location or get_default_location())
    if text == IN_MEMORY or is_postgresql_url(text):
        return text
    # Taken as a path, a mistyped URL would become a directory and show its password in messages.
    if match := _URL_SCHEME.match(text):
        raise InputError(
            f"a model's URL must be a string that begins with postgresql://, got {match[0]}..."
        )
    return str(Path(os.path.expanduser(text)).absolute())


def is_postgresql_url(location: str) -> bool:
    return location.startswith(("postgresql://", "postgres://"))
