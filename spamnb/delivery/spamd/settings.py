"""The configuration of the daemon."""

from collections.abc import Callable
from dataclasses import dataclass

lazy from spamnb.spam.filter import SpamFilter

MAX_MESSAGE_BYTES = 64 * 1024 * 1024


@dataclass(frozen=True, kw_only=True)
class Settings:
    open_filter: Callable[[], SpamFilter]
    is_per_user: bool  # each request's User header selects the layer
    is_trial: bool
    allow_tell: bool
    max_message_bytes: int
    max_connections: int  # for each worker
    idle_timeout_seconds: float
