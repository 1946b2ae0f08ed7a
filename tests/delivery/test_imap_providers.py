"""The watcher against the behaviour of real providers, imitated by a scripted server."""

import json
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest

from spamnb.delivery.imap import synchronizer, tasks
from spamnb.delivery.imap.mailbox import DownloadLimit
from spamnb.errors import ModelError, SpamnbError
from tests.delivery.scripted_imap import parse_uids, run_scripted_server
from tests.delivery.servers import make_message, wait_until
from tests.delivery.watcher import get_labels, run_one_pass, run_watcher

HAMS = [make_message("ham", number) for number in range(100, 130)]
SPAMS = [make_message("spam", number) for number in range(100, 130)]


@pytest.fixture
def server(monkeypatch):
    with run_scripted_server() as scripted_server:
        monkeypatch.setenv("SPAMNB_IMAP_PASSWORD", scripted_server.password)
        yield scripted_server


def reject_fetch(session, command):
    if "FETCH" in command and session.folder_name == "INBOX" and 2 in parse_uids(command):
        return "NO [UNAVAILABLE] some messages could not be fetched"


def reject_move(session, command):
    if command.startswith("UID MOVE 2 "):
        return "NO [CANNOT] move failed"


def omit_body(session, command):
    if "BODY" in command and session.folder_name == "INBOX" and 2 in parse_uids(command):
        session.send_line("* 2 FETCH (UID 2 FLAGS ())")
        for uid in set(parse_uids(command)) - {2}:
            session.send_message(uid, command)
        return "OK done"


@pytest.mark.parametrize("override", [reject_fetch, reject_move, omit_body])
def test_watcher_skips_failing_message_after_retries(server, model, caplog, override):
    run_one_pass(server, model)
    server.append_messages("INBOX", *SPAMS[:3])
    server.override = override
    run_one_pass(server, model)
    assert server.list_messages("INBOX") == [SPAMS[1]]
    for _ in range(tasks.MAX_FAILURE_COUNT - 1):
        run_one_pass(server, model)
    assert "INBOX UID 2 failed, skipped" in caplog.text
    server.commands.clear()
    run_one_pass(server, model)
    assert server.count_commands("UID (MOVE|FETCH .*BODY)") == 0


@pytest.mark.parametrize("override", [reject_fetch, reject_move])
def test_watcher_moves_message_after_temporary_failure(server, model, override):
    run_one_pass(server, model)
    server.append_messages("INBOX", *SPAMS[:3])
    server.override = override
    run_one_pass(server, model)
    server.override = lambda session, command: None
    run_one_pass(server, model)
    assert server.list_messages("INBOX") == []
    assert get_labels(model, *SPAMS[:3]) == [None] * 3


def test_watcher_learns_manual_move_after_own_move_failed(server, model):
    run_one_pass(server, model)
    server.append_messages("INBOX", *SPAMS[:2])
    server.override = reject_move
    for _ in range(tasks.MAX_FAILURE_COUNT):
        run_one_pass(server, model)
    server.append_messages("Junk", server.folders["INBOX"].messages.pop(2))
    run_one_pass(server, model)
    assert get_labels(model, SPAMS[1]) == ["spam"]


def test_watcher_skips_message_that_breaks_connection(server, model):
    def close_connection(session, command):
        if "BODY" in command and session.folder_name == "INBOX" and 1 in parse_uids(command):
            raise ConnectionError

    run_one_pass(server, model)
    server.append_messages("INBOX", *SPAMS[:3])
    server.override = close_connection
    for _ in range(tasks.MAX_FAILURE_COUNT):
        with suppress(SpamnbError):
            run_one_pass(server, model)
    run_one_pass(server, model)
    assert server.list_messages("INBOX") == [SPAMS[0]]


def test_first_run_learns_other_messages_when_one_fails(server, model):
    server.append_messages("INBOX", *HAMS[:3])
    server.override = reject_fetch
    run_one_pass(server, model)
    assert get_labels(model, *HAMS[:3]) == ["ham", None, "ham"]


@pytest.mark.parametrize("error", [RecursionError("winner"), ModelError("the database is down")])
def test_watcher_skips_message_only_if_message_is_cause(server, model, monkeypatch, caplog, error):
    classify_for_delivery = synchronizer.classify_for_delivery

    def classify_or_fail(spam_filter, raw):
        if raw == SPAMS[0]:
            raise error
        return classify_for_delivery(spam_filter, raw)

    run_one_pass(server, model)
    server.append_messages("INBOX", *SPAMS[:2])
    with monkeypatch.context() as patch:
        patch.setattr(synchronizer, "classify_for_delivery", classify_or_fail)
        for _ in range(tasks.MAX_FAILURE_COUNT):
            with suppress(SpamnbError):
                run_one_pass(server, model)
    run_one_pass(server, model)
    assert server.list_messages("INBOX") == ([] if isinstance(error, ModelError) else [SPAMS[0]])
    assert "winner" not in caplog.text


def test_watcher_ignores_old_message_revealed_by_deletion(server, model):
    server.search_limit = 3
    server.append_messages("INBOX", SPAMS[0], *HAMS[:3])
    run_one_pass(server, model)
    for uid in (3, 4):
        del server.folders["INBOX"].messages[uid]
    server.append_messages("INBOX", SPAMS[1])
    run_one_pass(server, model)
    assert server.list_messages("INBOX") == [SPAMS[0], HAMS[0]]


def test_watcher_joins_search_response_of_several_lines(server, model):
    def split_search(session, command):
        if command.startswith("UID SEARCH"):
            for uid in session.messages:
                session.send_line(f"* SEARCH {uid}")
            return "OK done"

    server.override = split_search
    server.append_messages("INBOX", *HAMS[:3])
    run_one_pass(server, model)
    assert get_labels(model, *HAMS[:3]) == ["ham"] * 3


def test_watcher_treats_exists_before_idle_continuation_as_new_mail(server, model):
    def announce_early(session, command):
        if command == "IDLE":
            if server.count_commands("IDLE") == 1:
                server.append_messages("INBOX", SPAMS[0])
            session.send_line(f"* {len(session.messages)} EXISTS")

    server.override = announce_early
    with run_watcher(server, model, "--interval", 1500):
        wait_until(lambda: server.list_messages("Junk") and server.count_commands("IDLE") > 1)
    assert server.count_commands("LOGIN") == 1


def test_watcher_ignores_unsolicited_fetch_without_uid(server, model):
    def append_flags(session, command):
        if "BODY" in command and session.folder_name == "INBOX":
            session.execute_command(command)
            session.send_line(r"* 3 FETCH (FLAGS (\Seen))")  # This is UID 4, not UID 3.
            return "OK done"

    server.append_messages("INBOX", *HAMS[:2])
    del server.folders["INBOX"].messages[1]
    run_one_pass(server, model)
    server.append_messages("INBOX", SPAMS[0], HAMS[2])
    server.override = append_flags
    run_one_pass(server, model)
    assert server.list_messages("Junk") == [SPAMS[0]]


def test_login_quotes_user_name(server, model):
    server.user = r"CORP\first last"
    run_one_pass(server, model)
    assert r'LOGIN "CORP\\first last" "secret"' in server.commands


def test_watcher_skips_only_folders_that_cannot_be_used(server, model, caplog):
    server.override = lambda session, command: "NO denied" if "Shared" in command else None
    for folder in ("R&D", "Shared", "Work"):
        server.append_messages(folder)
    server.append_messages("Junk", HAMS[0])
    run_one_pass(server, model)
    server.append_messages("Work", server.folders["Junk"].messages.pop(1))
    run_one_pass(server, model)
    assert get_labels(model, HAMS[0]) == ["ham"]
    assert "R&D" in caplog.text


def test_watcher_moves_spam_when_folders_share_uid_counter(server, model):
    server.has_shared_uid_counter = True
    run_one_pass(server, model)
    for spam in SPAMS[:3]:
        server.append_messages("INBOX", HAMS[0], spam)
        run_one_pass(server, model)
    assert server.list_messages("Junk") == SPAMS[:3]


@pytest.mark.parametrize(
    "limit", [DownloadLimit(5, 10**9), DownloadLimit(99, sum(map(len, HAMS[-5:])))]
)
def test_first_run_downloads_only_newest_mail(server, model, monkeypatch, limit):
    monkeypatch.setattr(tasks, "FIRST_RUN_LIMIT", limit)
    server.append_messages("INBOX", SPAMS[0], *HAMS)
    run_one_pass(server, model)
    run_one_pass(server, model)
    assert sorted(server.fetched_uids) == [("INBOX", uid) for uid in range(27, 32)]
    assert get_labels(model, *HAMS[-6:]) == [None] + ["ham"] * 5


def test_first_run_classifies_new_mail_between_batches(server, model, monkeypatch):
    monkeypatch.setattr(synchronizer, "BATCH_MESSAGES", 10)
    server.append_messages("INBOX", *HAMS)
    lines = []

    def deliver_after_first_batch(line):
        if not lines:
            server.append_messages("INBOX", SPAMS[0])
        lines.append(line)

    run_one_pass(server, model, deliver_after_first_batch)
    learned = "learned 10 ham, 0 spam"
    assert lines == [learned, learned, "moved UID 31 to Junk", learned]


def test_watcher_continues_from_format_1_journal(server, model):
    """The released watcher wrote this journal for the account that is rebuilt here."""
    formats = Path(__file__).parent / "formats"
    account = json.loads((formats / "1-account.json").read_text())
    run_one_pass(server, model)
    (journal,) = (path for path in model.parent.glob("*.imap-*") if path.suffix != ".lock")
    shutil.copy(formats / "1-journal.sqlite", journal)
    for name, folder in server.folders.items():
        folder.messages = {int(uid): text.encode() for uid, text in account[name].items()}
        folder.uid_next = max(folder.messages) + 1
    inbox, junk = (folder.messages for folder in server.folders.values())
    kept_ham, moved_spam, junked_spam = inbox[2], junk[2], junk[1]
    server.append_messages("INBOX", SPAMS[9])
    run_one_pass(server, model)
    assert server.fetched_uids == [("INBOX", 5), ("Junk", 3)]
    server.append_messages("INBOX", junk.pop(1), junk.pop(2))
    server.append_messages("Junk", inbox.pop(2))
    run_one_pass(server, model)
    assert get_labels(model, kept_ham, moved_spam, junked_spam) == ["spam", "ham", "ham"]
    assert server.list_messages("INBOX")[-2:] == [junked_spam, moved_spam]
    with closing(sqlite3.connect(journal)) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(SpamnbError, match="upgrade spamnb"):
        run_one_pass(server, model)
