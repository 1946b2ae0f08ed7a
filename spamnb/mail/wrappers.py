"""Extract the original message from a SpamAssassin report, or from a user's report."""

import re
from itertools import islice

from spamnb.mail.content import Format, get_format
from spamnb.mail.envelope import strip_envelope
from spamnb.mail.headers import split_message
from spamnb.mail.limits import MAX_FIELD_BYTES
from spamnb.mail.mime import HeaderBudget, Part, iterate_leaf_parts

_SPAMASSASSIN_HOP = rb"from localhost by \S+\s+with SpamAssassin \("
# A hop inside the receiving system: no client, a loopback client, or delivery by LMTP. The text
# before the last "by" comes partly from the client, so only what follows it proves LMTP.
_LOCAL_HOP = (
    rb"by \S+ \(Postfix, from userid |from [\w.-]+ \([\w.-]+ \[(?:127\.0\.0\.1|IPv6:::1)\]\)\s+by "
    rb"|(?>.*\sby\s)\S+\s+(?:\([^()]*\)\s+)?with LMTPS?A?\s"
)
_SCORE = rb"\d\.\d\b"


def extract_original_message(message: Part) -> bytes | None:
    """Return the original if `message` has the form of a SpamAssassin `report_safe` wrapper.

    A sender can imitate that form: see `is_wrapped_locally`.
    """
    if message.media_type != "multipart/mixed" or not message.parameters.get(
        b"boundary", b""
    ).startswith(b"----------=_"):
        return None
    parts = list(islice(iterate_leaf_parts(message, HeaderBudget()), 3))
    if len(parts) != 2:
        return None
    report, attachment = parts
    if (
        attachment.parameters.get(b"x-spam-type") != b"original"
        or report.media_type != "text/plain"
        or not re.search(_SCORE, report.decode_body())
    ):
        return None
    original = strip_envelope(attachment.decode_body())
    # SpamAssassin copies these fields, and can append a tag to From.
    original_headers = split_message(original)[0]
    for name in (b"from", b"message-id"):
        words = original_headers.get(name, b"")[:MAX_FIELD_BYTES].split()
        if message.headers.get(name, b"")[:MAX_FIELD_BYTES].split()[: len(words)] != words:
            return None
    return original


def is_wrapped_locally(message: Part) -> bool:
    """Whether SpamAssassin's Received field is newer than every hop from another host.

    The receiving server prepends a Received field to whatever a sender wrote, so an imitation
    has an external hop above it.
    """
    for hop in message.headers.get(b"received", b"")[:MAX_FIELD_BYTES].split(b"\n"):
        if re.match(_SPAMASSASSIN_HOP, hop):
            return True
        if not re.match(_LOCAL_HOP, hop):
            break
    return False


def extract_attached_messages(raw: bytes) -> list[bytes]:
    """Return the messages attached to the report `raw`, in order, without their own forwards.

    >>> extract_attached_messages(b"Content-Type: message/rfc822\\n\\nSubject: Win\\n\\nCash")
    [b'Subject: Win\\n\\nCash']
    """
    report = Part(*split_message(strip_envelope(raw)))
    if original := extract_original_message(report):
        # SpamAssassin often flags a user's report, because of the spam attached to it.
        return _list_attached_messages(Part(*split_message(original))) or [original]
    return _list_attached_messages(report)


def _list_attached_messages(report: Part) -> list[bytes]:
    parts = iterate_leaf_parts(report, HeaderBudget()) if report.is_multipart else (report,)
    messages = (
        strip_envelope(part.decode_body())
        for part in parts
        if get_format(part.media_type, part.decode_file_name()) is Format.MESSAGE
    )
    return [message for message in messages if message]
