"""Copy one message from standard input to standard output, adding verdict headers if possible."""

import os
import signal
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

from spamnb.delivery.headers import remove_verdict_headers
lazy from spamnb.delivery.audit import log_verdict
lazy from spamnb.delivery.verdict import (
    classify_for_delivery,
    replace_verdict_headers,
)
lazy from spamnb.spam.filter import SpamFilter

# Without a timeout, a locked model would block the delivery until the mail server aborted it.
CLASSIFY_TIMEOUT_SECONDS = 20

type ErrorHandler = Callable[[BaseException], None]


def filter_message(
    open_filter: Callable[[], SpamFilter], is_trial: bool, on_error: ErrorHandler
) -> int:
    """Copy the message, with no verdict headers if classification fails. Return the exit status."""

    def add_verdict(raw: bytes) -> bytes:
        # The lazy imports are resolved here, so a broken installation also loses only the verdict.
        with open_filter() as spam_filter:
            verdict = classify_for_delivery(spam_filter, remove_verdict_headers(raw))
        log_verdict(raw, spam_filter.user, verdict)
        return replace_verdict_headers(raw, verdict, is_trial)

    def transform(raw: bytes) -> bytes:
        result = _call_with_timeout(lambda: add_verdict(raw))
        if isinstance(result, bytes):
            return result
        on_error(result)
        return remove_verdict_headers(raw, is_trial)

    return copy_message(transform, on_error)


def copy_message(transform: Callable[[bytes], bytes], on_error: ErrorHandler) -> int:
    """Return 0 if the whole transformed message was written, and otherwise EX_TEMPFAIL.

    After EX_TEMPFAIL a mail server keeps the message and retries. Most other statuses bounce it.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # Not sys.stdout: Python flushes that again at exit, and a failure then changes the status.
        with open(0, "rb", closefd=False) as source, open(1, "wb", closefd=False) as target:
            target.write(transform(source.read()))
    except BaseException as error:
        on_error(error)
        return os.EX_TEMPFAIL
    return os.EX_OK


def _call_with_timeout(function: Callable[[], bytes]) -> bytes | BaseException:
    """Return the result of `function`, the exception that it raised, or a TimeoutError."""
    results = SimpleQueue[bytes | BaseException]()

    def call_function() -> None:
        try:
            results.put(function())
        except BaseException as error:
            results.put(error)

    # A daemon thread, because no signal interrupts SQLite while it waits for a lock.
    threading.Thread(target=call_function, daemon=True).start()
    try:
        return results.get(timeout=CLASSIFY_TIMEOUT_SECONDS)
    except Empty:
        return TimeoutError(
            f"no verdict within {CLASSIFY_TIMEOUT_SECONDS} s: the model is locked or unreachable"
        )
