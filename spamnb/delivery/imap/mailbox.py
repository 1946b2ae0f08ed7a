"""The commands that the watcher sends to a server. None of them marks mail as read.

CLOSE and a plain EXPUNGE are never sent, because both remove every message marked as deleted.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import batched
from typing import Any, NamedTuple

from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

from spamnb.delivery.imap.client import TolerantClient, skip_unreadable_folder
from spamnb.delivery.imap.folders import INBOX, find_folders
from spamnb.delivery.imap.message import ImapMessage, is_marked_not_junk

BATCH_BYTES = 16 * 1024 * 1024
BATCH_MESSAGES = 200


class FolderStatus(NamedTuple):
    uid_validity: int
    uid_next: int | None
    message_count: int | None


class Listing(NamedTuple):
    folder: str
    status: FolderStatus
    uids: set[int]

    @property
    def highest_uid(self) -> int:
        """The highest UID that the server has assigned, even if that message is gone."""
        return max((self.status.uid_next or 1) - 1, max(self.uids, default=0))


class DownloadLimit(NamedTuple):
    message_count: int
    byte_count: int | None


class Mailbox:
    def __init__(self, client: TolerantClient, junk_name: str | None) -> None:
        self.client = client
        self.folders = find_folders(client, junk_name)
        self.junk = self.folders.junk
        self.can_move = client.has_capability("MOVE") or client.has_capability("UIDPLUS")
        self._uid_validities: dict[str, int] = {}
        self._listings: dict[str, Listing] = {}
        self._selected_folder: str | None = None

    def refresh_folders(self) -> None:
        self.folders = find_folders(self.client, self.junk)

    def select_folder(self, folder: str, readonly: bool = True) -> FolderStatus:
        self._selected_folder = None  # A failed SELECT closes the previous folder.
        response = self.client.select_folder(folder, readonly)
        self._selected_folder = folder
        status = FolderStatus(
            response.get(b"UIDVALIDITY", 0), response.get(b"UIDNEXT"), response.get(b"EXISTS")
        )
        # Reconnecting starts a new pass, so no UID from before the change is used after it.
        if self._uid_validities.setdefault(folder, status.uid_validity) != status.uid_validity:
            raise IMAPClientAbortError(f"the messages in {folder} were renumbered")
        return status

    def list_messages(self, folder: str) -> Listing:
        status = self.select_folder(folder)
        if folder == self.junk:
            # Some clients move mail by copying it and only marking the original as deleted.
            return Listing(folder, status, self.search_uids(folder, "UNDELETED"))
        # A folder can be huge, so it is listed again only when its status has changed.
        listing = self._listings.get(folder)
        if listing is None or listing.status != status or None in status:
            listing = Listing(folder, status, self.search_uids(folder, "ALL"))
            self._listings[folder] = listing
        return listing

    def is_uid_next_shared(self, uid_next: int | None) -> bool:
        """Return whether every folder reports `uid_next` as its UIDNEXT."""
        for folder in self.folders.selectable:
            with skip_unreadable_folder(folder):
                if self.select_folder(folder).uid_next != uid_next:
                    return False
        return True

    def search_uids(self, folder: str, criteria: str) -> set[int]:
        self._ensure_selected(folder)
        return self.client.search_uids(criteria)

    def find_marked_not_junk(self, folder: str, uids: set[int]) -> list[int]:
        """Return the `uids` that have the keyword $NotJunk."""
        try:
            candidates = uids and uids & self.search_uids(folder, "KEYWORD $NotJunk")
        except IMAPClientAbortError:
            raise
        except IMAPClientError:  # The server has no keywords.
            return []
        # Some servers ignore the search criteria that they do not support.
        responses = self._fetch_items(folder, sorted(candidates), ["FLAGS"])
        return [uid for uid, items in responses if is_marked_not_junk(_parse_flags(items))]

    def select_newest_uids(self, folder: str, uids: set[int], limit: DownloadLimit) -> list[int]:
        """Return the highest `uids` whose messages together fit in `limit`."""
        newest_uids = sorted(uids, reverse=True)[: limit.message_count]
        if limit.byte_count is not None:
            total_bytes = 0
            for index, (_, size) in enumerate(self._fetch_sizes(folder, newest_uids)):
                total_bytes += size
                if total_bytes > limit.byte_count:
                    return newest_uids[:index]
        return newest_uids

    def fetch_arrival_dates(self, folder: str, uids: list[int]) -> dict[int, datetime]:
        responses = self._fetch_items(folder, uids, ["INTERNALDATE"])
        return {uid: date for uid, items in responses if (date := items.get(b"INTERNALDATE"))}

    def fetch_messages(self, folder: str, uids: Sequence[int]) -> Iterator[list[ImapMessage]]:
        """Yield batches of bounded size. Omit each message that the server does not return."""
        if folder in self.folders.sent:  # Only the recipients and the Message-ID are needed.
            for sent_uids in batched(uids, BATCH_MESSAGES, strict=False):
                yield self._download_section(folder, sent_uids, "HEADER")
            return
        batch: list[int] = []
        total_bytes = 0
        for uid, size in self._fetch_sizes(folder, uids):
            batch.append(uid)
            total_bytes += size
            if total_bytes >= BATCH_BYTES or len(batch) == BATCH_MESSAGES or uid == uids[-1]:
                yield self._download_section(folder, batch, "")
                batch, total_bytes = [], 0

    def move_to_junk(self, uid: int, is_copied: bool) -> None:
        """Move a message from the Inbox or, if the server has no safe way, set $Junk on it."""
        self.select_folder(INBOX, readonly=False)
        if self.client.has_capability("MOVE"):
            self.client.move([uid], self.junk)
        elif self.can_move:
            if not is_copied:
                self.client.copy([uid], self.junk)
            self.client.delete_messages([uid], silent=True)
            self.client.uid_expunge([uid])
        else:
            self.client.add_flags([uid], ["$Junk"], silent=True)

    def wait_for_change(self, timeout: float) -> None:
        """Return after `timeout` seconds or, with IDLE, as soon as the Inbox has changed."""
        if not self.client.has_capability("IDLE"):
            time.sleep(timeout)
            return
        # IDLE does not report mail that arrived after the listing but before this SELECT.
        status = self.select_folder(INBOX)
        if status == self._listings[INBOX].status:
            self.client.wait_for_change(timeout, status.message_count)

    def _ensure_selected(self, folder: str) -> None:
        if self._selected_folder != folder:
            self.select_folder(folder)

    def _fetch_sizes(self, folder: str, uids: Sequence[int]) -> Iterator[tuple[int, int]]:
        """Yield each of `uids` with its size in bytes, or with 0 if the server gives none."""
        for batch in batched(uids, BATCH_MESSAGES, strict=False):
            responses = dict(self._fetch_items(folder, batch, ["RFC822.SIZE"]))
            yield from ((uid, responses.get(uid, {}).get(b"RFC822.SIZE") or 0) for uid in batch)

    def _download_section(
        self, folder: str, uids: Sequence[int], section: str
    ) -> list[ImapMessage]:
        return [
            ImapMessage(folder, uid, _parse_flags(items), raw)
            for uid, items in self._fetch_items(folder, uids, ["FLAGS", f"BODY.PEEK[{section}]"])
            if isinstance(raw := items.get(f"BODY[{section}]".encode()), bytes) and raw
        ]

    def _fetch_items(
        self, folder: str, uids: Iterable[int], item_names: list[str], batch_size: int | None = None
    ) -> Iterator[tuple[int, dict[bytes, Any]]]:
        """Yield each UID with its data. If the server rejects a batch, fetch each UID alone."""
        for batch in batched(uids, batch_size or BATCH_MESSAGES, strict=False):
            self._ensure_selected(folder)
            try:
                yield from sorted(self.client.fetch(batch, item_names).items())
            except IMAPClientAbortError:
                raise
            except IMAPClientError:
                if len(batch) > 1:
                    yield from self._fetch_items(folder, batch, item_names, batch_size=1)


def _parse_flags(items: dict[bytes, Any]) -> frozenset[bytes]:
    # IMAPClient parses a keyword of digits as a number.
    return frozenset(flag.lower() for flag in items.get(b"FLAGS") or () if isinstance(flag, bytes))
