"""Log one line for each verdict and each correction. A line contains no text of the message."""

import json
import logging
import time

from spamnb.delivery.headers import find_header_field
from spamnb.delivery.verdict import DeliveryVerdict
from spamnb.errors import SpamnbError

MAX_MESSAGE_ID_BYTES = 250

logger = logging.getLogger(__name__)


def log_verdict(raw: bytes, user: str | None, verdict: DeliveryVerdict) -> None:
    fields = f"label={verdict.label} score={verdict.points} probability={verdict.probability:.4f}"
    _log_event("verdict", raw, user, fields)


def log_correction(raw: bytes, user: str | None, label: str, previous: DeliveryVerdict) -> None:
    """Log that `raw` was given `label` ("forget" to remove it), and the verdict before that."""
    fields = f"label={label} score={previous.points} previous={previous.label}"
    _log_event("correction", raw, user, fields)


def describe_error(error: Exception) -> str:
    """Return text for the log. An unexpected error could quote a message, so give only its type."""
    return str(error) if isinstance(error, SpamnbError) else type(error).__name__


def _log_event(event: str, raw: bytes, user: str | None, fields: str) -> None:
    message_id = find_header_field(raw, b"message-id").partition(b":")[2][:MAX_MESSAGE_ID_BYTES]
    logger.info(
        "%s time=%s %s user=%s message_id=%s",
        event,
        time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        fields,
        # JSON quoting keeps a value from being read as another field.
        json.dumps(user or "", ensure_ascii=False),
        json.dumps(message_id.decode(errors="replace"), ensure_ascii=False),
    )
