"""Execute a spamd request and format the response."""

from spamnb.delivery.audit import log_correction, log_verdict
from spamnb.delivery.destinations import parse_destination
from spamnb.delivery.headers import get_header_block, remove_verdict_headers
from spamnb.delivery.spamd.request import Request, RequestError
from spamnb.delivery.spamd.settings import Settings
from spamnb.delivery.verdict import (
    REQUIRED_POINTS,
    DeliveryVerdict,
    classify_for_delivery,
    replace_verdict_headers,
)
from spamnb.spam.filter import SpamFilter

# The responses to the commands that have no message.
CONSTANT_RESPONSES = frozendict(PING=b"SPAMD/1.5 0 PONG\r\n", SKIP=b"")


def handle_request(spam_filter: SpamFilter, request: Request, settings: Settings) -> bytes:
    """Return the response to a `request` that has a message."""
    requested_user = request.headers.get("user") or None
    if settings.is_per_user:
        if request.command == "TELL" and requested_user is None:
            raise RequestError("TELL needs a User header, because of --per-user")
        spam_filter = spam_filter.select_user(requested_user)
    user = spam_filter.user or requested_user
    if request.command == "TELL":
        return _format_response(_apply_correction(spam_filter, request, user))
    verdict = classify_for_delivery(spam_filter, remove_verdict_headers(request.message))
    log_verdict(request.message, user, verdict)
    no, yes = ("No", "Yes") if request.command == "REPORT_IFSPAM" else ("False", "True")
    headers = [f"Spam: {yes if verdict.is_spam else no} ; {verdict.points} / {REQUIRED_POINTS}"]
    body = _format_body(request, verdict, settings.is_trial)
    # spamc requires the length. Exim, which sends version 1.2, defers the mail if it is present.
    if request.command in ("PROCESS", "HEADERS") or (
        request.command != "CHECK" and request.version >= 1.3
    ):
        headers.insert(0, f"Content-length: {len(body)}")
    return _format_response(headers, body)


def format_error_response(error: RequestError) -> bytes:
    return f"SPAMD/1.0 {error.status} {error}\r\n".encode()


def _format_response(headers: list[str], body: bytes = b"") -> bytes:
    return "\r\n".join(("SPAMD/1.1 0 EX_OK", *headers, "", "")).encode() + body


def _format_body(request: Request, verdict: DeliveryVerdict, is_trial: bool) -> bytes:
    command = request.command
    if command == "PROCESS":
        return replace_verdict_headers(request.message, verdict, is_trial)
    if command == "HEADERS":
        return replace_verdict_headers(get_header_block(request.message), verdict, is_trial)
    if command == "SYMBOLS":
        return verdict.symbols.encode()
    if command == "REPORT" or (command == "REPORT_IFSPAM" and verdict.is_spam):
        # A rejection can quote the report to the sender, so it names none of the model's words.
        lines = [f"spamnb: {verdict.summary}", *(f"* {reason}" for reason in verdict.reasons)]
        return "".join(f"{line}\n" for line in lines).encode()
    return b""


def _apply_correction(spam_filter: SpamFilter, request: Request, user: str | None) -> list[str]:
    """Learn or forget, and return the response headers. "remote" (reporting) is ignored."""
    should_learn = "local" in request.headers.get("set", "")
    should_forget = "local" in request.headers.get("remove", "")
    label = request.headers.get("message-class", "")
    if should_learn and should_forget:
        raise RequestError("TELL cannot both set and remove")
    if should_learn and label not in ("ham", "spam"):
        raise RequestError("Message-class must be ham or spam")
    may_be_ham, raw = parse_destination(request.message)
    if should_learn and label == "ham" and not may_be_ham:
        return [""]
    previous_verdict = classify_for_delivery(spam_filter, remove_verdict_headers(raw))
    if should_learn:
        report = spam_filter.learn(raw, label)
        log_correction(raw, user, label, previous_verdict)
        return [""] if report.unchanged else ["DidSet: local", ""]
    if should_forget and spam_filter.forget(raw):
        log_correction(raw, user, "forget", previous_verdict)
        return ["DidRemove: local", ""]
    return [""]
