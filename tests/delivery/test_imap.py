import base64
import hmac
import json
import re
import stat
import subprocess
import time
from contextlib import ExitStack
from functools import partial

import pytest
from imapclient import IMAPClient

from spamnb import SpamFilter
from spamnb.delivery.imap import mailbox
from spamnb.delivery.imap.account import Account
from spamnb.delivery.verdict import GTUBE
from spamnb.errors import SpamnbError
from tests.conftest import ROOT
from tests.delivery.dovecot import Dovecot
from tests.delivery.servers import (
    SPAMNB,
    make_message,
    run_process,
    train_model,
    wait_for_log,
    wait_until,
)
from tests.delivery.watcher import get_labels, make_arguments, run_one_pass, run_watcher

HAMS = [make_message("ham", number) for number in range(100, 130)]
SPAMS = [make_message("spam", number) for number in range(100, 130)]
HAM, SPAM, OTHER_SPAM = (
    make_message("ham", 200),
    make_message("spam", 200),
    make_message("spam", 201),
)
UNSURE = b"Subject: zebra\n\nquartz\n"


@pytest.fixture
def dovecot(program, server_directory, monkeypatch):
    monkeypatch.setenv("SPAMNB_IMAP_PASSWORD", "secret")
    return partial(Dovecot, program("dovecot"), server_directory)


@pytest.fixture
def server(dovecot):
    with dovecot().start_server() as running_server:
        yield running_server


def test_watcher_moves_spam_and_learns_corrections_across_restarts(dovecot, tmp_path):
    model, server = tmp_path / "new.model", dovecot()
    with ExitStack() as server_stack:
        server_stack.enter_context(server.start_server())
        server.append_messages("INBOX", *HAMS)
        server.append_messages("Junk", *SPAMS)
        with run_watcher(server, model, "--interval", 1) as first:
            wait_for_log(first, "learned 30 ham, 30 spam")
            server.append_messages("INBOX", HAM, UNSURE, SPAM, OTHER_SPAM)
            wait_until(lambda: server.list_messages("Junk") == [*SPAMS, SPAM, OTHER_SPAM])
            server.run_command("INBOX", UNSURE, "MOVE", "Junk")
            wait_until(lambda: get_labels(model, UNSURE) == ["spam"])
            first.kill()
        server.run_command("Junk", SPAM, "MOVE", "INBOX")
        with run_watcher(server, model, "--interval", 1) as second:
            wait_until(lambda: get_labels(model, SPAM) == ["ham"])
            server_stack.close()
            wait_for_log(second, "trying again")
            server_stack.enter_context(server.start_server())
            server.run_command("Junk", SPAMS[0], "MOVE", "INBOX")
            wait_until(lambda: get_labels(model, SPAMS[0]) == ["ham"])
        assert second.returncode == 0
        assert server.list_messages("INBOX") == [*HAMS, HAM, SPAM, SPAMS[0]]
        assert server.list_messages("Junk") == [*SPAMS[1:], OTHER_SPAM, UNSURE]
        assert not any(
            flags for _, flags, _ in server.list_entries("INBOX") + server.list_entries("Junk")
        )
    assert get_labels(model, HAM, OTHER_SPAM) == [None, None]
    journal_paths = list(tmp_path.glob("new.model.imap-*"))
    assert {stat.S_IMODE(path.stat().st_mode) for path in journal_paths} == {0o600}


def test_watcher_wakes_on_idle_and_excludes_second_watcher(server, model, cli):
    with run_watcher(server, model, "--interval", 1500) as process:
        wait_for_log(process, "watching")
        assert "already watching" in cli(*make_arguments(server, model), "--once", status=3).err
        numbers = iter(range(300, 10_000))
        wait_until(
            lambda: (
                server.append_messages("INBOX", make_message("spam", next(numbers)))
                or server.list_messages("Junk")
            )
        )


def test_first_run_learns_each_message_once(server, model, monkeypatch):
    monkeypatch.setattr(mailbox, "BATCH_BYTES", 2000)
    monkeypatch.setattr("spamnb.delivery.imap.synchronizer.BATCH_MESSAGES", 25)
    known_spam = make_message("spam", 0)
    server.append_messages("INBOX", *HAMS, SPAM, known_spam)
    server.append_messages("INBOX", OTHER_SPAM, flags="($Junk 2027)")
    server.append_messages("Junk", HAMS[0], *SPAMS[:7])
    before = server.list_entries("INBOX")
    run_one_pass(server, model)
    run_one_pass(server, model)
    assert server.list_entries("INBOX") == before
    assert get_labels(model, *HAMS, *SPAMS[:7]) == ["ham"] * 30 + ["spam"] * 7
    assert get_labels(model, SPAM, known_spam, OTHER_SPAM) == ["ham", "spam", None]


def test_first_run_classifies_unread_mail_with_existing_option(server, model):
    server.append_messages("INBOX", SPAM, HAM)
    server.append_messages("INBOX", HAMS[0], flags=r"(\Seen)")
    run_one_pass(server, model, classify_existing=True)
    assert server.list_messages("Junk") == [SPAM]
    assert get_labels(model, SPAM, HAM, HAMS[0]) == [None, None, "ham"]


def test_dry_run_changes_nothing(server, model, cli):
    server.append_messages("INBOX", HAM)
    assert "would learn 1 ham" in cli(*make_arguments(server, model), "--once", "--dry-run").out
    assert list(model.parent.iterdir()) == [model]
    run_one_pass(server, model)
    server.append_messages("INBOX", SPAM.replace(b"Subject: ", b"Subject: \x1b[2J"))
    before = {path: path.read_bytes() for path in model.parent.iterdir()}
    output = cli(*make_arguments(server, model), "--once", "--dry-run").out
    assert "would move UID 2" in output
    assert "\x1b" not in output
    assert {path: path.read_bytes() for path in model.parent.iterdir()} == before
    assert server.list_messages("Junk") == []
    assert cli(*make_arguments(server, model), "--once").out == "moved UID 2 to Junk\n"


def test_watcher_moves_nothing_with_starter_only(server, tmp_path):
    run_one_pass(server, tmp_path / "new.model")
    server.append_messages(
        "INBOX", *(path.read_bytes() for path in ROOT.glob("corpora/samples/*.eml"))
    )
    run_one_pass(server, tmp_path / "new.model")
    assert (len(server.list_messages("INBOX")), server.list_messages("Junk")) == (4, [])


def test_watcher_keeps_mail_that_user_has_handled(server, model):
    run_one_pass(server, model)
    server.append_messages("INBOX", SPAM, flags=r"(\Seen)")
    server.append_messages("INBOX", OTHER_SPAM, flags="($NotJunk)")
    server.append_messages("INBOX", SPAMS[0], flags=r"(\Flagged)")
    run_one_pass(server, model)
    assert server.list_messages("INBOX") == [SPAM, OTHER_SPAM, SPAMS[0]]


def test_watcher_keeps_rescued_mail_after_model_forgets_it(server, model):
    run_one_pass(server, model)
    server.append_messages("INBOX", SPAM)
    run_one_pass(server, model)
    server.run_command("Junk", SPAM, "COPY", "INBOX")
    run_one_pass(server, model)
    assert get_labels(model, SPAM) == [None]
    server.run_command("Junk", SPAM, "STORE", "+FLAGS", r"(\Deleted)")
    run_one_pass(server, model)
    with SpamFilter(model) as spam_filter:
        assert spam_filter.label_of(SPAM) == "ham"
        spam_filter.forget(SPAM)
        assert spam_filter.classify(SPAM).label == "spam"
    server.run_command("INBOX", SPAM, "MOVE", "Trash")
    run_one_pass(server, model)
    server.run_command("Trash", SPAM, "MOVE", "INBOX")
    run_one_pass(server, model)
    assert server.list_messages("INBOX") == [SPAM]


def test_watcher_does_not_learn_deleted_or_resent_spam_as_ham(server, model):
    first, second = (b"Received: by mx id %d\n" % number + SPAM for number in (1, 2))
    run_one_pass(server, model)
    server.append_messages("INBOX", first, OTHER_SPAM, OTHER_SPAM)
    run_one_pass(server, model)
    server.run_command("Junk", first, "MOVE", "Trash")
    server.append_messages("INBOX", second)
    run_one_pass(server, model)
    assert server.list_messages("INBOX") == []
    assert get_labels(model, SPAM, OTHER_SPAM) == [None, None]


def test_watcher_recognizes_messages_after_renumbering(server, model):
    new_spam = SPAMS[1] + GTUBE + b"\n"  # It stays spam after a similar message becomes ham.
    server.append_messages("INBOX", HAM)
    server.append_messages("INBOX", SPAMS[0], flags="($Junk)")
    run_one_pass(server, model)
    server.append_messages("INBOX", SPAM, OTHER_SPAM)
    run_one_pass(server, model)
    server.run_command("Junk", SPAM, "MOVE", "INBOX")
    server.append_messages("INBOX", new_spam)
    before = server.list_entries("INBOX")
    for name in ("dovecot-uidlist", "dovecot.index*", "dovecot.list.index*"):
        for path in list(server.directory.rglob(name)):
            path.unlink()
    assert server.list_entries("INBOX") != before
    run_one_pass(server, model)
    assert set(server.list_messages("INBOX")) == {HAM, SPAMS[0], SPAM}
    assert set(server.list_messages("Junk")) == {OTHER_SPAM, new_spam}
    assert get_labels(model, SPAM, OTHER_SPAM, new_spam) == ["ham", None, None]


@pytest.mark.parametrize("capabilities", ["MOVE", "UIDPLUS", ""])
def test_move_removes_only_the_spam(dovecot, model, capabilities):
    with dovecot(f"imap_capability = IMAP4rev1 {capabilities}\n").start_server() as server:
        server.append_messages("INBOX", HAM, flags=r"(\Deleted)")
        run_one_pass(server, model)
        server.append_messages("INBOX", SPAM)
        run_one_pass(server, model)
        run_one_pass(server, model)
        inbox = [(flags, message) for _, flags, message in server.list_entries("INBOX")]
        assert inbox == [({r"\Deleted"}, HAM)] + ([] if capabilities else [({"$Junk"}, SPAM)])
        assert server.list_messages("Junk") == ([SPAM] if capabilities else [])
        assert get_labels(model, SPAM) == [None]


@pytest.mark.parametrize("step", ["copy", "delete_messages", "uid_expunge", "logout"])
def test_interrupted_move_is_completed_once(dovecot, model, monkeypatch, step):
    def reset_connection(*_, **__):
        raise ConnectionResetError

    with dovecot("imap_capability = IMAP4rev1 UIDPLUS\n").start_server() as server:
        run_one_pass(server, model)
        server.append_messages("INBOX", SPAM)
        with monkeypatch.context() as patch:
            patch.setattr(IMAPClient, step, reset_connection)
            with pytest.raises(SpamnbError):
                run_one_pass(server, model)
        run_one_pass(server, model)
        assert (server.list_messages("INBOX"), server.list_messages("Junk")) == ([], [SPAM])
        assert get_labels(model, SPAM) == [None]


def test_watcher_supports_chinese_junk_folder_and_password(dovecot, model):
    with dovecot(junk="垃圾邮件", special_use="", password="密码").start_server() as server:
        with pytest.raises(SpamnbError, match="no junk folder named Nowhere"):
            run_one_pass(server, model, junk_name="Nowhere")
        run_one_pass(server, model)
        server.append_messages("INBOX", SPAM)
        run_one_pass(server, model)
        assert server.list_messages("&V4NXPpCuTvY-") == [SPAM]


def test_login_verifies_tls_certificate(dovecot, server_directory, program, model, cli):
    key, certificate = server_directory / "key.pem", server_directory / "cert.pem"
    openssl_arguments = (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    command = [program("openssl"), *openssl_arguments.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    with dovecot(
        f"ssl = yes\nssl_cert = <{certificate}\nssl_key = <{key}\n"
    ).start_server() as server:
        imap = partial(cli, "imap", "--user", "bob", "--model", model, "--host")
        ca_options = ["--once", "--ca-file", certificate]
        for port_options in (
            ["--port", server.tls_port],
            ["--port", server.port, "--security", "starttls"],
        ):
            assert "certificate verify failed" in imap("127.0.0.1", *port_options, status=3).err
            imap("127.0.0.1", *port_options, *ca_options)
        assert "mismatch" in imap("localhost", *port_options, *ca_options, status=3).err


def test_login_refuses_plain_text_beyond_loopback(monkeypatch):
    monkeypatch.setattr("spamnb.delivery.imap.account.TolerantClient", pytest.fail)
    account = Account("imap.example.test", None, "bob", "none", None, False, lambda: "secret")
    with pytest.raises(SpamnbError, match="loopback only"), account.open_session():
        pass


def test_login_accepts_password_command_and_token(
    dovecot, server_directory, model, cli, monkeypatch
):
    (server_directory / "keys/default/HS256").mkdir(parents=True)
    (server_directory / "keys/default/HS256/default").write_bytes(base64.b64encode(b"key"))
    (server_directory / "oauth2.conf").write_text(
        "introspection_mode = local\nusername_attribute = sub\n"
        f"local_validation_key_dict = fs:posix:prefix={server_directory}/keys/\n"
    )
    oauth2 = (
        "auth_mechanisms = plain xoauth2\n"
        "passdb {\ndriver = oauth2\nmechanisms = xoauth2\n"
        f"args = {server_directory}/oauth2.conf\n}}\n"
    )

    def encode_base64(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    parts = ({"alg": "HS256", "typ": "JWT"}, {"sub": "bob", "exp": int(time.time()) + 3600})
    signed = b".".join(encode_base64(json.dumps(part).encode()) for part in parts)
    token = (signed + b"." + encode_base64(hmac.digest(b"key", signed, "sha256"))).decode()
    monkeypatch.delenv("SPAMNB_IMAP_PASSWORD")
    with dovecot(oauth2).start_server() as server:
        imap = partial(cli, *make_arguments(server, model), "--once")
        imap("--oauth2", "--password-command", f"echo {token}")
        imap("--password-command", r"printf 'secret\r\nurl: example.test\n'")
        assert "no password" in imap(status=3).err
        assert "status 1" in imap("--password-command", "false", status=3).err
        error_output = imap("--password-command", "echo hunter2", status=3).err
        assert "Authentication failed" in error_output
        assert "hunter2" not in error_output


def test_watcher_reports_and_keeps_damaged_journal(server, model):
    run_one_pass(server, model)
    (journal,) = (path for path in model.parent.glob("*.imap-*") if path.suffix != ".lock")
    journal.write_bytes(b"damage" * 200)
    with pytest.raises(SpamnbError, match=journal.name):
        run_one_pass(server, model)
    assert journal.read_bytes() == b"damage" * 200


@pytest.mark.parametrize(
    ("folder", "expected_label"),
    [
        ("Work", "ham"),
        ("Archive", "ham"),
        ("INBOX.Receipts", "ham"),
        ("Papierkorb", "spam"),
        ("Trash.2026", "spam"),
        ("Junk.Archive", "spam"),
        ("Spam", "spam"),
        ("&V4NXPnux-", "spam"),  # 垃圾箱 is junk with some providers and trash with others.
    ],
)
def test_watcher_relabels_junked_mail_by_destination(server, model, folder, expected_label):
    run_one_pass(server, model)
    server.append_messages("Junk", HAM, SPAM)
    run_one_pass(server, model)
    assert get_labels(model, HAM) == ["spam"]
    server.create_folders(folder)
    server.run_command("Junk", HAM, "MOVE", folder)
    run_one_pass(server, model)
    assert get_labels(model, HAM, SPAM) == [expected_label, "spam"]


def test_watcher_learns_own_mistake_moved_to_personal_folder(server, model):
    server.create_folders("Work")
    run_one_pass(server, model)
    server.append_messages("INBOX", SPAM)
    run_one_pass(server, model)
    server.run_command("Junk", SPAM, "MOVE", "Work")
    run_one_pass(server, model)
    assert get_labels(model, SPAM) == ["ham"]


def test_watcher_ignores_backup_copy_when_junk_is_emptied(server, model):
    server.create_folders("Backup")
    run_one_pass(server, model)
    server.append_messages("Backup", SPAM)
    server.append_messages("Junk", SPAM)
    run_one_pass(server, model)
    server.run_command("Junk", SPAM, "MOVE", "Trash")
    run_one_pass(server, model)
    assert get_labels(model, SPAM) == ["spam"]


def test_watcher_relabels_only_mail_newly_marked_not_junk(server, model):
    server.append_messages("INBOX", SPAM, flags="($NotJunk)")
    run_one_pass(server, model)
    server.run_command("INBOX", SPAM, "MOVE", "Junk")
    server.append_messages("Junk", HAM)
    server.append_messages("Junk", HAMS[0], flags="($NotJunk)")
    run_one_pass(server, model)
    assert get_labels(model, SPAM, HAM, HAMS[0]) == ["spam", "spam", "ham"]
    server.run_command("Junk", HAM, "STORE", "+FLAGS", "($NotJunk)")
    run_one_pass(server, model)
    assert get_labels(model, SPAM, HAM, HAMS[0]) == ["spam", "ham", "ham"]


def test_watcher_classifies_mail_that_thunderbird_marked_nonjunk(server, model):
    run_one_pass(server, model)
    server.append_messages("INBOX", SPAM, flags="(NonJunk)")
    run_one_pass(server, model)
    assert server.list_messages("Junk") == [SPAM]


@pytest.mark.parametrize("existing_count", [0, 3])
def test_watcher_keeps_mail_rescued_before_it_was_seen(server, model, existing_count):
    server.append_messages("INBOX", *HAMS[:existing_count])
    server.append_messages("Junk", *SPAMS[:existing_count])
    run_one_pass(server, model)
    server.append_messages("Junk", SPAM)
    server.run_command("Junk", SPAM, "MOVE", "INBOX")
    run_one_pass(server, model)
    server.append_messages("INBOX", OTHER_SPAM)
    run_one_pass(server, model)
    assert server.list_messages("INBOX") == [*HAMS[:existing_count], SPAM]


def test_watcher_tells_unseen_rescue_from_new_spam_by_date(server, model):
    run_one_pass(server, model)
    server.append_messages("Junk", SPAM, date=time.time() - 600)
    server.append_messages("INBOX", OTHER_SPAM)
    server.run_command("Junk", SPAM, "MOVE", "INBOX")
    run_one_pass(server, model)
    assert (server.list_messages("INBOX"), server.list_messages("Junk")) == ([SPAM], [OTHER_SPAM])


def test_layer_option_trains_only_that_layer_and_logs_events(server, model, cli):
    arguments = [*make_arguments(server, model), "--once", "--layer", "ann/../x"]
    server.append_messages("INBOX", HAM)
    cli(*arguments)
    server.run_command("INBOX", HAM, "MOVE", "Junk")
    server.append_messages("INBOX", SPAM)
    correction, verdict = cli(*arguments).err.splitlines()
    assert re.match(
        r'spamnb: correction time=.* label=spam .* user="ann/../x" message_id="<200', correction
    )
    assert re.match(r'spamnb: verdict time=.* label=spam score=.* user="ann/../x"', verdict)
    assert get_labels(model, HAM) == [None]
    assert get_labels(model, HAM, user="ann/../x") == ["spam"]


@pytest.mark.parametrize("read_sent", [True, False])
def test_watcher_keeps_mail_from_correspondents_in_sent_folder(server, model, read_sent):
    def make_sent_message(recipient):
        return b"From: bob@example.test\nTo: %b\nMessage-ID: <%b>\n\nHi\n" % (recipient, recipient)

    recipients = [b"ann@old.test", b"joe@new.test"]
    replies = [re.sub(rb"From: .*", b"From: " + recipient, SPAM) for recipient in recipients]
    server.create_folders("Gesendet")
    server.append_messages("Gesendet", make_sent_message(recipients[0]))
    run_one_pass(server, model, read_sent=read_sent)
    server.append_messages("Gesendet", make_sent_message(recipients[1]))
    server.append_messages("INBOX", *replies, OTHER_SPAM)
    run_one_pass(server, model, read_sent=read_sent)
    assert server.list_messages("INBOX") == (replies if read_sent else [])
    assert not any(flags for _, flags, _ in server.list_entries("Gesendet"))


def test_watcher_resumes_after_database_outage(server, postgresql, tmp_path):
    url = train_model(postgresql.create_url())
    command = [SPAMNB, *make_arguments(server, url), "--interval", 1]
    server.append_messages("INBOX", HAM)
    with run_process(command, tmp_path / "watcher.log") as watcher:
        wait_for_log(watcher, "learned 1 ham")
        with postgresql.suspend_service():
            server.append_messages("INBOX", SPAM)
            server.run_command("INBOX", HAM, "MOVE", "Junk")
            wait_for_log(watcher, "trying again in 4 s")
            assert server.list_messages("INBOX") == [SPAM]
        wait_until(lambda: server.list_messages("Junk") == [HAM, SPAM])
    assert get_labels(url, HAM) == ["spam"]
    assert postgresql.password not in watcher.read_log()
