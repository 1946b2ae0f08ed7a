"""An IMAP client that accepts the unusual responses of real providers."""

import imaplib
import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

# After one of these the connection is unusable. Any other IMAPClientError concerns one command.
CONNECTION_ERRORS = (OSError, IMAPClientAbortError)

# A folder's UIDs arrive on one line, and imaplib's own limit allows only about 150,000.
imaplib._MAXLINE = 64 * 1024 * 1024  # type: ignore[attr-defined]

logger = logging.getLogger(__name__)


class TolerantClient(IMAPClient):  # type: ignore[misc]
    """IMAPClient rejects these responses, so the methods use its imaplib connection directly."""

    def search_uids(self, criteria: str) -> set[int]:
        """Return the UIDs that match `criteria`, from any number of SEARCH responses."""
        status, lines = self._imap.uid("SEARCH", criteria)
        self._checkok("search", status, lines)
        uid_lists = [line.partition(b"(")[0] for line in lines if line]  # "(MODSEQ n)" may follow
        return set(map(int, re.findall(rb"\d+", b" ".join(uid_lists))))

    def wait_for_change(self, timeout: float, message_count: int | None) -> None:
        """Wait in IDLE, for at most `timeout` seconds, until the selected folder changes.

        Outlook sends EXISTS before the continuation request, which IMAPClient.idle rejects.
        """
        try:
            with self._imap.idle(timeout) as responses:
                for response_type, data in responses:
                    if response_type == "EXISTS" and data == [b"%d" % (message_count or 0)]:
                        continue
                    if response_type not in ("OK", "RECENT"):
                        return
        except IMAPClientAbortError:
            raise
        except IMAPClientError:  # The server refused IDLE.
            time.sleep(timeout)


@contextmanager
def skip_unreadable_folder(folder: str) -> Iterator[None]:
    """Log and suppress the server's refusal of a command on an optional `folder`."""
    try:
        yield
    except IMAPClientAbortError:
        raise
    except IMAPClientError as error:
        logger.warning("skipped the folder %s: %s", folder, error)
