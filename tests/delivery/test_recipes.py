"""Each file in docs/recipes.md, run by the real program with only paths and ports changed."""

import os
import re
import shlex
import shutil
import smtplib
import socket
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from spamnb.delivery.verdict import GTUBE
from tests.conftest import ROOT, skip_or_fail
from tests.delivery.dovecot import Dovecot
from tests.delivery.servers import (
    SPAMNB,
    find_free_port,
    is_listening,
    make_message,
    make_newsletter,
    run_daemon,
    run_process,
    wait_for_log,
    wait_until,
)
from tests.delivery.watcher import get_labels

HAM, SPAM = make_message("ham", 100), make_message("spam", 100)
FORGED_HAM = make_message(
    "ham", 101, extra_headers=b"X-Spam-Flag: YES\n" * 2 + b"X-Spam-Level: ****\n"
)
POSTFIX = Path("/opt/postfix/usr")  # Unpacked there by .ci/mail-systems.


def read_recipe(title, changes=()):
    """Return the block of docs/recipes.md whose comment is `title`, with `changes` applied."""
    blocks = re.findall(r"^```\w+\n(.*?)^```", (ROOT / "docs/recipes.md").read_text(), re.M | re.S)
    (text,) = (block for block in blocks if f"# {title}\n" in block)
    for old, new in dict(changes).items():
        assert old in text
        text = text.replace(old, str(new))
    return text


def read_new_messages(maildir):
    return [path.read_bytes() for path in maildir.glob("new/*")]


def test_procmail_recipe_files_only_classified_spam(program, trained_model, private_home):
    maildir, rules = private_home / "Maildir", private_home / ".procmailrc"
    maildir.mkdir()

    def deliver_message(message, spamnb=SPAMNB, model=trained_model):
        rules.write_text(read_recipe("~/.procmailrc", {"/usr/local/bin/spamnb": spamnb}))
        settings = [f"HOME={private_home}", f"SPAMNB_MODEL={model}"]
        subprocess.run([program("procmail"), "-m", *settings, rules], input=message, check=True)

    for message in (HAM, SPAM, FORGED_HAM):
        deliver_message(message)
    deliver_message(FORGED_HAM, spamnb="/bin/false")
    deliver_message(SPAM, model=private_home / "absent")
    (junk,) = read_new_messages(maildir / ".Junk")
    assert junk.startswith(b"X-Spam-Flag: YES\n")
    assert SPAM in junk
    inbox = read_new_messages(maildir)
    assert len(inbox) == 4
    assert sum(b"X-Spamnb: ham" in message for message in inbox) == 2


def read_service_command(model_directory, port):
    changes = {"/usr/local/bin/spamnb": SPAMNB, "/var/lib/spamnb": model_directory, "783": port}
    unit = read_recipe("/etc/systemd/system/spamnb.service", changes)
    return unit, shlex.split(re.search("ExecStart=(.*)", unit)[1])


def test_systemd_unit_notifies_after_socket_is_open(program, tmp_path):
    port, unit_path = find_free_port(), tmp_path / "spamnb.service"
    unit, command = read_service_command(tmp_path, port)
    unit_path.write_text(unit)
    process = subprocess.run([program("systemd-analyze"), "verify", unit_path], capture_output=True)
    assert process.returncode == 0
    assert b"spamnb" not in process.stdout + process.stderr
    assert "\nType=notify\n" in unit
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
        notify_socket.bind(str(tmp_path / "notify"))
        notify_socket.settimeout(60)
        environment = os.environ | {"NOTIFY_SOCKET": notify_socket.getsockname()}
        with run_process(command, tmp_path / "log", env=environment) as service:
            assert notify_socket.recv(100) == b"READY=1"
            assert is_listening(port)
            subprocess.run([program("spamc"), "-d", "127.0.0.1", "-p", str(port), "-K"], check=True)
    assert service.returncode == 0


def submit_message(port, message):
    with smtplib.SMTP("127.0.0.1", port, "client.example.test", timeout=120) as client:
        client.sendmail("ann@example.test", "bob@example.test", message.replace(b"\n", b"\r\n"))


def test_exim_recipe_rejects_spam_and_accepts_mail_without_daemon(
    program, server_directory, trained_model, tmp_path
):
    port, config = find_free_port(), server_directory / "exim.conf"
    shutil.chown(server_directory, "Debian-exim")
    with run_daemon(tmp_path, "--model", trained_model, "--jobs", 1) as spamd:
        config.write_text(
            f"primary_hostname = mail.example.test\nspool_directory = {server_directory}/spool\n"
            f"log_file_path = {server_directory}/%slog\nkeep_environment =\ntls_advertise_hosts =\n"
            "acl_smtp_rcpt = accept\nqueue_only\n"
            + read_recipe("Exim: main section", {"783": spamd.port})
            + "begin acl\n"
            + read_recipe('Exim: after "begin acl"')
        )
        command = [program("exim4"), "-C", config, "-bdf", "-oX", f"127.0.0.1.{port}"]
        with run_process(command, tmp_path / "exim.log"):
            wait_until(lambda: is_listening(port))
            submit_message(port, HAM)
            submit_message(port, FORGED_HAM)
            with pytest.raises(smtplib.SMTPDataError, match=r"550.*This looks like spam \(\d"):
                submit_message(port, SPAM)
            assert "spam acl condition" not in (server_directory / "mainlog").read_text()
            spamd.terminate()
            spamd.wait(120)
            submit_message(port, SPAM)
    assert len(list(server_directory.glob("spool/input/*-D"))) == 3


POSTFIX_MAIN = """
compatibility_level = 3.6
myhostname = mail.example.test
mydestination =
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mynetworks = 127.0.0.0/8
smtpd_peername_lookup = no
alias_maps =
queue_directory = {directory}/queue
data_directory = {directory}/data
meta_directory = {directory}
daemon_directory = {postfix}/lib/postfix/sbin
import_environment = MAIL_CONFIG LD_LIBRARY_PATH
maillog_file = /dev/stdout
virtual_mailbox_domains = example.test
virtual_mailbox_base = {directory}/mail
virtual_mailbox_maps = static:bob/
virtual_uid_maps = static:65534
virtual_gid_maps = static:65534
"""
POSTFIX_MASTER = """
127.0.0.1:{port} inet n - n - - smtpd
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
virtual unix - n n - - virtual
anvil unix - - n - 1 anvil
proxymap unix - - n - - proxymap
postlog unix-dgram n - n - 1 postlogd
"""


@contextmanager
def run_postfix(directory, settings):
    """Run a Postfix that delivers to mail/bob and has no outbound transport."""
    if not POSTFIX.exists():
        skip_or_fail("needs Postfix: see .ci/mail-systems")
    port = find_free_port()
    (directory / "main.cf").write_text(
        POSTFIX_MAIN.format(directory=directory, postfix=POSTFIX) + settings
    )
    (directory / "master.cf").write_text(POSTFIX_MASTER.format(port=port))
    queues = "pid public private incoming active deferred defer bounce corrupt hold"
    for name in ("data", *(f"queue/{queue}" for queue in queues.split())):
        (directory / name).mkdir(parents=True)
        shutil.chown(directory / name, "postfix")
    (directory / "mail").mkdir()
    shutil.chown(directory / "mail", 65534)
    command = [POSTFIX / "lib/postfix/sbin/master", "-c", directory, "-s"]
    environment = {"LD_LIBRARY_PATH": str(POSTFIX / "lib/postfix")}
    with run_process(command, directory / "log", env=environment) as master:
        wait_until(lambda: is_listening(port) or master.poll() is not None)
        yield port


def test_postfix_recipe_marks_spam_and_removes_forged_headers(
    program, server_directory, trained_model, tmp_path
):
    milter_port, maildir = find_free_port(), server_directory / "mail/bob"
    with run_daemon(tmp_path, "--model", trained_model, "--jobs", 1) as spamd:
        changes = {":7831": f":{milter_port}", "-p 783 ": f"-p {spamd.port} "}
        defaults = read_recipe("/etc/default/spamass-milter", changes)
        start = f'{defaults}\nexec {program("spamass-milter")} -p "$SOCKET" $OPTIONS'
        header_checks = server_directory / "spamnb_headers"
        header_checks.write_text(read_recipe("/etc/postfix/spamnb_headers"))
        changes = {"7831": milter_port, "/etc/postfix/spamnb_headers": header_checks}
        settings = read_recipe("/etc/postfix/main.cf", changes)
        with (
            run_process(["sh", "-c", start], tmp_path / "milter.log") as milter,
            run_postfix(server_directory, settings) as port,
        ):
            wait_until(lambda: is_listening(milter_port))

            def get_delivered_headers(message):
                submit_message(port, message)
                (path,) = wait_until(lambda: list(maildir.glob("new/*")))
                header_block, _, body = path.read_bytes().partition(b"\n\n")
                path.unlink()
                assert body == message.partition(b"\n\n")[2]
                return header_block

            assert b"\nX-Spam-Flag: YES" in get_delivered_headers(SPAM)
            for message in (HAM, FORGED_HAM):
                header_block = get_delivered_headers(message)
                assert b"\nX-Spam-Status: No" in header_block
                assert b"X-Spam-Flag: YES" not in header_block
                assert b"X-Spam-Level: *" not in header_block
            spamd.terminate()
            spamd.wait(120)
            assert b"X-Spam" not in get_delivered_headers(FORGED_HAM)
            milter.kill()
            milter.wait(120)
            assert b"X-Spam" not in get_delivered_headers(SPAM)


@contextmanager
def run_dovecot_recipe(program, directory, port, is_per_user=False):
    script_directory = directory / "sieve"
    script_directory.mkdir()
    script_names, config_names = ["spam.sieve", "ham.sieve", "spamnb-learn"], ["95-spamnb.conf"]
    if is_per_user:
        script_names += ["deliver.sieve", "spamnb-check"]
        config_names += ["96-spamnb-delivery.conf"]
    for name in script_names:
        changes = {} if name.endswith(".sieve") else {"783": port}
        (script_directory / name).write_text(read_recipe(f"/etc/dovecot/sieve/{name}", changes))
        (script_directory / name).chmod(0o755)
    config = "".join(
        read_recipe(f"/etc/dovecot/conf.d/{name}", {"/etc/dovecot/sieve": script_directory})
        for name in config_names
    )
    config += "namespace inbox {\nmailbox Removed {\nauto = create\nspecial_use = \\Trash\n}\n}\n"
    server = Dovecot(program("dovecot"), directory, config)
    subprocess.run([program("sievec"), "-c", server.config, script_directory], check=True)
    with server.start_server():
        yield server
    assert "Error" not in (directory / "dovecot.log").read_text()


def test_dovecot_recipe_learns_moves_except_to_trash(program, server_directory, model, tmp_path):
    trash_folders = ["Papierkorb", "Spam", "&XfJSIJZkkK5O9g-"]  # The last is 已删除邮件.
    deleted_spams = [make_message("spam", number) for number in range(101, 106)]
    other_ham = make_message("ham", 102)
    with (
        run_daemon(tmp_path, "--model", model, "--allow-tell", "--jobs", 1) as spamd,
        run_dovecot_recipe(program, server_directory, spamd.port) as server,
    ):
        server.create_folders("Work", *trash_folders)
        server.append_messages("Junk", HAM, other_ham, *deleted_spams)
        wait_until(lambda: get_labels(model, HAM, other_ham, *deleted_spams) == ["spam"] * 7)
        for message, folder in zip(
            deleted_spams, ["Trash", "Removed", *trash_folders], strict=True
        ):
            server.run_command("Junk", message, "MOVE", folder)
        server.append_messages("INBOX", SPAM)
        with closing(sqlite3.connect(model)) as writer:
            writer.execute("BEGIN IMMEDIATE")  # The move must not wait for the daemon.
            server.run_command("INBOX", SPAM, "MOVE", "Junk")
        server.run_command("Junk", HAM, "MOVE", "INBOX")
        server.run_command("Junk", other_ham, "MOVE", "Work")
        wait_until(lambda: get_labels(model, SPAM, HAM, other_ham) == ["spam", "ham", "ham"])
        assert get_labels(model, *deleted_spams) == ["spam"] * 5
        assert (server.list_messages("INBOX"), server.list_messages("Junk")) == ([HAM], [SPAM])


def test_per_user_dovecot_recipe_changes_only_that_users_verdicts(
    program, server_directory, model, tmp_path
):
    newsletters = [make_newsletter(number) for number in range(8)]
    with (
        run_daemon(tmp_path, "--model", model, "--allow-tell", "--per-user", "--jobs", 1) as spamd,
        run_dovecot_recipe(program, server_directory, spamd.port, is_per_user=True) as server,
    ):

        def deliver_message(user, message):
            """Return the folder that `message` reaches."""
            server.user = user
            junk_count = len(server.list_messages("Junk"))
            inbox_count = len(server.list_messages("INBOX"))
            command = [program("dovecot-lda"), "-c", server.config, "-d", user]
            subprocess.run(command, input=message, check=True)
            counts = len(server.list_messages("INBOX")), len(server.list_messages("Junk"))
            return {(inbox_count + 1, junk_count): "INBOX", (inbox_count, junk_count + 1): "Junk"}[
                counts
            ]

        assert [deliver_message("bob", raw) for raw in (SPAM, FORGED_HAM)] == ["Junk", "INBOX"]
        server.append_messages("Junk", *newsletters)
        wait_until(lambda: get_labels(model, *newsletters, user="bob") == ["spam"] * 8)
        assert get_labels(model, SPAM, user="bob") == [None]
        assert deliver_message("bob", newsletters[0]) == "Junk"
        assert deliver_message("ann", newsletters[0]) == "INBOX"
        spamd.terminate()
        spamd.wait(120)
        assert deliver_message("bob", FORGED_HAM) == "INBOX"


def test_migration_recipe_replaces_running_spamassassin(program, server_directory, tmp_path):
    port, trial_port = find_free_port(), find_free_port()
    vmail, model_directory = tmp_path / "vmail", tmp_path / "state"
    maildir = vmail / "example.test/bob/Maildir"
    for folder, label in ((maildir, "ham"), (maildir / ".Junk", "spam")):
        for name in ("cur", "new", "tmp"):
            (folder / name).mkdir(parents=True)
        for number in range(40):
            (folder / "cur" / f"{number}.host:2,S").write_bytes(make_message(label, number))
    (tmp_path / "local.cf").write_text(
        "required_score 5\nwhitelist_from ann@friend.test # a friend\n"
        "blocklist_from *@bad.test x@y.test\n"
    )
    environment = os.environ | {"PATH": f"{Path(SPAMNB).parent}:{os.environ['PATH']}"}

    def run_step(title, changes, prelude=""):
        command = ["sh", "-c", prelude + read_recipe(title, changes)]
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout

    def deliver_message(message, trial_rule=""):
        """Deliver as the site did before spamnb, and return the new file."""
        rules = tmp_path / "procmailrc"
        rules.write_text(
            f"MAILDIR={maildir}\nDEFAULT=$MAILDIR/\n"
            f":0 fw\n| {program('spamc')} -d 127.0.0.1 -p {port}\n\n{trial_rule}\n"
            ":0\n* ^X-Spam-Flag: YES\n.Junk/\n"
        )
        old_paths = set(maildir.rglob("new/*"))
        subprocess.run([program("procmail"), "-m", rules], input=message, check=True)
        (path,) = set(maildir.rglob("new/*")) - old_paths
        return path

    spamd_command = [program("spamd"), "-L", "-x", "-u", "nobody", "-s", "stderr", "-m", "1"]
    spamd_command += [f"--listen=127.0.0.1:{port}", "--cf=use_bayes 0", "--cf=required_score 500"]
    with run_process(spamd_command, tmp_path / "spamd.log") as spamd:
        changes = {"/var/vmail": vmail, "/var/lib/spamnb": model_directory}
        changes |= {"/etc/spamassassin": tmp_path, "-R spamnb": "-R root"}
        run_step("Step 1: train", changes)
        changes = {"sudo -u spamnb spamnb": f"exec {SPAMNB}", "7830": trial_port}
        trial_command = read_recipe(
            "Step 1: start the trial", changes | {"/var/lib/spamnb": model_directory}
        )
        trial_rule = read_recipe(
            "/etc/procmailrc, after the rule that runs SpamAssassin", {"7830": trial_port}
        )
        with run_process(["sh", "-c", trial_command], tmp_path / "trial.log") as trial:
            wait_for_log(trial, "listening on")
            wait_for_log(spamd, "server started")
            ham, spam, gtube = (
                deliver_message(raw, trial_rule) for raw in (HAM, SPAM, HAM + GTUBE)
            )
        assert ham.parent == spam.parent == maildir / "new"
        assert gtube.parent == maildir / ".Junk/new"
        assert re.search(
            rb"(?s)X-Spamnb: spam.*X-Spam-Checker-Version: SpamAssassin", spam.read_bytes()
        )
        expected_report = f"Spam for spamnb only:\n{spam}\nSpam for SpamAssassin only:\n"
        assert run_step("Step 2: compare", {"/var/vmail": vmail}) == expected_report
    # No systemd runs here, so the test does what the two commands ask for.
    actions = run_step("Step 3: switch", {}, prelude='systemctl() { echo "$1" "$3"; }\n')
    assert actions == "disable spamd\nenable spamnb\n"
    with run_process(read_service_command(model_directory, port)[1], tmp_path / "log") as service:
        wait_for_log(service, "listening on")
        allowed = re.sub(rb"From: .*", b"From: ann@friend.test", SPAM)
        blocked = re.sub(rb"From: .*", b"From: shop@bad.test", HAM)
        paths = [deliver_message(raw) for raw in (HAM, allowed, SPAM, blocked)]
    assert [".Junk" in path.parts for path in paths] == [False, False, True, True]
