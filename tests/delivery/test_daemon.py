import os
import re
import resource
import shutil
import signal
import socket
import sqlite3
import stat
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psutil
import pytest

from spamnb import SpamFilter
from spamnb.delivery.verdict import GTUBE
from tests.delivery.servers import (
    SPAMNB,
    WORDS,
    is_listening,
    make_message,
    run_daemon,
    wait_for_log,
    wait_until,
)
from tests.delivery.spamd_client import (
    PING,
    PONG,
    format_request,
    is_responding,
    open_connection,
    read_response,
    send_request,
)

HAM, SPAM = make_message("ham", 100), make_message("spam", 100)
TELL_SPAM = format_request(SPAM, b"TELL", b"Message-class: spam\r\nSet: local\r\n")


@pytest.fixture(scope="module")
def shared_daemon(trained_model, tmp_path_factory):
    with run_daemon(
        tmp_path_factory.mktemp("daemon"), "--model", trained_model, "--jobs", 2
    ) as process:
        yield process


def test_daemon_supports_every_check_mode_of_spamc(shared_daemon, spamc):
    assert float(spamc(shared_daemon, "-c", message=HAM).removesuffix(b"/5.0\n")) < 0
    assert float(spamc(shared_daemon, "-c", message=SPAM, status=1).removesuffix(b"/5.0\n")) >= 5
    assert spamc(shared_daemon, "-c", message=HAM + GTUBE, status=1) == b"1000.0/5.0\n"
    assert spamc(shared_daemon, "-y", message=HAM) == b"SPAMNB_HAM"
    assert spamc(shared_daemon, "-y", "-u", "../ann", message=SPAM) == b"SPAMNB_SPAM"
    assert b"/5.0\nspamnb: ham; probability=0.0" in spamc(shared_daemon, "-R", message=HAM)
    assert spamc(shared_daemon, "-r", message=HAM) == b""
    assert b"spamnb: spam" in spamc(shared_daemon, "-r", message=SPAM)
    assert spamc(shared_daemon, "-E", message=SPAM, status=1).endswith(SPAM)
    assert spamc(shared_daemon, "-K") == b"SPAMD/1.5 0\n"


@pytest.mark.parametrize(
    "message", [HAM, b"x-spam-flag: YES\n" + HAM, SPAM.replace(b"\n", b"\r\n")], ids=len
)
def test_daemon_returns_same_message_as_filter(shared_daemon, spamc, cli, trained_model, message):
    filtered = cli("filter", "--model", trained_model, stdin=message).stdout
    assert spamc(shared_daemon, message=message) == filtered
    assert spamc(shared_daemon, "--headers", message=message) == filtered


def test_daemon_supports_batched_smtp_mode_of_spamc(shared_daemon, spamc):
    before, after = b"MAIL FROM:<a@example.test>\nRCPT TO:<b@example.test>\nDATA\n", b".\nQUIT\n"
    output = spamc(shared_daemon, "-B", message=before + SPAM + after)
    assert output.startswith(before + b"X-Spam-Flag: YES\n")
    assert output.endswith(SPAM + after)


def test_daemon_supports_requests_of_other_clients(shared_daemon):
    plain = send_request(shared_daemon, format_request(SPAM, b"PROCESS"))
    assert b"Spam: True" in plain
    assert (
        send_request(
            shared_daemon, format_request(zlib.compress(SPAM), b"PROCESS", b"Compress: zlib\r\n")
        )
        == plain
    )
    assert send_request(shared_daemon, b"PROCESS SPAMC/1.4\r\n\r\n" + SPAM) == plain
    assert read_response(open_connection(shared_daemon, format_request(SPAM, b"PROCESS"))) == plain
    assert send_request(shared_daemon, b"SKIP SPAMC/1.5\r\n\r\n") == b""
    assert send_request(shared_daemon, format_request(b"")).startswith(b"SPAMD/1.1 0 EX_OK")
    exim = send_request(shared_daemon, b"REPORT SPAMC/1.2\r\n\r\n" + SPAM)
    assert re.match(rb"SPAMD/1.1 0 EX_OK\r\nSpam: True ; \d+\.\d / 5\.0\r\n\r\nspamnb", exim)


def test_daemon_names_cause_of_error_without_logging_mail(shared_daemon):
    assert send_request(shared_daemon, TELL_SPAM) == b"SPAMD/1.0 69 TELL needs --allow-tell\r\n"
    assert send_request(shared_daemon, SPAM).startswith(b"SPAMD/1.0 76 ")
    assert send_request(shared_daemon, b"CHECK SPAMC/1.5\r\n" + SPAM.replace(b":", b"")).startswith(
        b"SPAMD/1.0 76"
    )
    assert "refused" in shared_daemon.read_log()
    assert not set(WORDS["spam"].split()) & set(shared_daemon.read_log().split())


def test_daemon_returns_each_concurrent_client_its_own_message(shared_daemon):
    messages = [
        make_message(label, number) for number in range(200, 300) for label in ("ham", "spam")
    ]
    with ThreadPoolExecutor(50) as pool:
        responses = list(
            pool.map(
                lambda raw: send_request(shared_daemon, format_request(raw, b"PROCESS")), messages
            )
        )
    assert all(map(bytes.endswith, responses, messages, strict=False))
    assert [b"Spam: True" in response for response in responses] == [False, True] * 100


def test_tell_learns_relabels_and_forgets(tmp_path, spamc):
    path, success_output = tmp_path / "new.model", b"Message successfully un/learned\n"
    with run_daemon(tmp_path, "--model", path, "--allow-tell", "--jobs", 1) as server:
        for action, label in (("spam", "spam"), ("ham", "ham"), ("forget", None)):
            assert spamc(server, "-L", action, message=SPAM) == success_output
            assert b"already" in spamc(server, "-L", action, message=SPAM)
            with SpamFilter(path) as model:
                assert model.label_of(SPAM) == label
        assert b" 76 Message-class" in send_request(
            server, format_request(SPAM, b"TELL", b"Set: local\r\n")
        )


def test_daemon_sees_model_created_by_another_process(tmp_path):
    with run_daemon(tmp_path, "--jobs", 1) as server:
        assert b"STARTER_ONLY" in send_request(server, format_request(SPAM, b"SYMBOLS"))
        with SpamFilter() as model:
            labels = ["ham", "spam"] * 40
            model.partial_fit([make_message(label, n) for n, label in enumerate(labels)], labels)
        assert send_request(server, format_request(SPAM, b"SYMBOLS")).endswith(b"\nSPAMNB_SPAM")


def test_daemon_responds_beside_slow_client_and_blocked_tell(tmp_path, model):
    with run_daemon(
        tmp_path, "--model", model, "--allow-tell", "--jobs", 1, "--timeout", 600
    ) as server:
        slow = open_connection(server, format_request(SPAM)[:-9])
        with closing(sqlite3.connect(model)) as writer:
            writer.execute("BEGIN IMMEDIATE")
            tell = open_connection(server, TELL_SPAM)
            assert all(
                b"Spam: False" in send_request(server, format_request(HAM)) for _ in range(20)
            )
        assert b"DidSet: local" in read_response(tell)
        slow.sendall(SPAM[-9:])
        assert b"Spam: True" in read_response(slow)


def test_daemon_limits_message_size_and_idle_time(tmp_path, trained_model):
    with run_daemon(
        tmp_path, "--model", trained_model, "--max-size", 1000, "--timeout", 2
    ) as server:
        too_large = b"SPAMD/1.0 65 the message is over the limit of 1000 bytes\r\n"
        compressed_request = format_request(
            zlib.compress(bytes(500_000)), headers=b"Compress: zlib\r\n"
        )
        assert (
            send_request(server, compressed_request)
            == send_request(server, format_request(bytes(1_000_000)))
            == too_large
        )
        assert b" 75 timed out" in read_response(open_connection(server, b"CHECK"))


def test_daemon_limits_connections_and_buffered_bytes(tmp_path, trained_model):
    limits = ("--max-connections", 6, "--max-size", 200_000, "--timeout", 600)
    with run_daemon(tmp_path, "--model", trained_model, "--jobs", 1, *limits) as server:
        clients = [open_connection(server) for _ in range(6)]
        assert read_response(open_connection(server)) == b"SPAMD/1.0 75 too many connections\r\n"
        for client in clients:
            with suppress(OSError):
                client.sendall(format_request(bytes(200_000))[:-1])
        wait_until(lambda: "too many large messages" in server.read_log())
        for client in clients:
            client.close()
        wait_until(lambda: is_responding(server))


def test_daemon_finishes_started_request_on_sigterm(tmp_path, trained_model):
    with run_daemon(tmp_path, "--model", trained_model, "--jobs", 1, "--timeout", 600) as server:
        busy, idle = open_connection(server, format_request(SPAM)[:-9]), open_connection(server)
        assert send_request(server, PING) == PONG
        server.terminate()
        wait_until(lambda: not is_listening(server.port))
        busy.sendall(SPAM[-9:])
        assert b"Spam: True" in read_response(busy)
        assert b" 75 " in read_response(idle)
        assert server.wait(120) == 0


def test_daemon_replaces_killed_worker_and_leaves_no_orphan(tmp_path, trained_model):
    with run_daemon(tmp_path, "--model", trained_model, "--jobs", 1) as server:
        (worker,) = wait_until(psutil.Process(server.pid).children)
        worker.kill()
        wait_until(lambda: "a worker exited" in server.read_log())
        server.send_signal(signal.SIGHUP)
        assert send_request(server, PING) == PONG
        server.kill()
        wait_until(lambda: not is_listening(server.port))


def test_daemon_listens_on_unix_socket(tmp_path, trained_model, program, cli):
    path = tmp_path / "spamnb.sock"
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path))
    with run_daemon(tmp_path, "--model", trained_model, "--allow-tell", listen=path):
        assert "in use" in cli("serve", "--listen", path, status=3).err
        assert stat.S_IMODE(os.stat(path).st_mode) == 0o660
        command = [program("spamc"), "-U", path, "-y"]
        assert subprocess.run(command, input=HAM, capture_output=True).stdout == b"SPAMNB_HAM"
    assert not path.exists()


def test_serve_names_cause_when_it_cannot_start(cli, shared_daemon, tmp_path):
    (tmp_path / "notes").write_text("keep me")
    for options, cause in (
        (["127.0.0.1:0", "--model", tmp_path / "absent"], "no model"),
        ([f"127.0.0.1:{shared_daemon.port}"], "in use"),
        (["127.0.0.1:99999"], "65535"),
        (["localhost"], "HOST:PORT"),
        ([tmp_path / "notes"], "in use"),
    ):
        assert cause in cli("serve", "--listen", *options, status=3, cwd=tmp_path).err
    assert (tmp_path / "notes").read_text() == "keep me"


def test_daemon_refuses_and_logs_clients_over_descriptor_limit(tmp_path, trained_model):
    with run_daemon(
        tmp_path,
        *("--model", trained_model, "--jobs", 1, "--timeout", 600),
        prefix=["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh"],
    ) as server:
        clients = [open_connection(server) for _ in range(300)]
        assert read_response(clients.pop()) == b"SPAMD/1.0 75 too many connections\r\n"
        assert "refused: too many connections" in server.read_log()
        clients[0].sendall(format_request(SPAM))
        assert b"Spam: True" in read_response(clients[0])
        for client in clients:
            client.close()


def test_daemon_logs_and_recovers_when_accept_fails(tmp_path, trained_model):
    with run_daemon(tmp_path, "--model", trained_model, "--jobs", 1) as server:
        assert send_request(server, PING) == PONG
        (worker,) = psutil.Process(server.pid).children()
        limits = worker.rlimit(resource.RLIMIT_NOFILE)
        worker.rlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        client = open_connection(server, PING)
        wait_for_log(server, "cannot accept a connection: Too many open files")
        worker.rlimit(resource.RLIMIT_NOFILE, limits)
        assert read_response(client) == PONG


def test_daemon_exits_on_sigterm_while_tell_is_blocked(tmp_path, model):
    with (
        run_daemon(tmp_path, "--model", model, "--allow-tell", "--jobs", 1) as server,
        closing(sqlite3.connect(model)) as writer,
    ):
        writer.execute("BEGIN IMMEDIATE")
        tell = open_connection(server, TELL_SPAM)
        assert send_request(server, PING) == PONG
        server.terminate()
        assert server.wait(15) == 0
        assert b" 75 " in read_response(tell)


def test_daemon_serves_model_that_was_moved_into_place(tmp_path, model, cli, spamc):
    new_model = tmp_path / "new.model"
    with SpamFilter(new_model, starter=False) as spam_filter:
        labels = ["ham", "spam"] * 40
        messages = [make_message(label, number) for number, label in enumerate(labels)]
        spam_filter.partial_fit(messages, labels[::-1])
    with run_daemon(tmp_path, "--model", model, "--allow-tell", "--jobs", 2) as server:
        for number in range(300, 306):
            spamc(server, "-L", "spam", message=make_message("spam", number))
            assert spamc(server, "-y", message=HAM) == b"SPAMNB_HAM"
        shutil.move(new_model, model)
        assert {spamc(server, "-y", message=HAM) for _ in range(6)} == {b"SPAMNB_SPAM"}
        spamc(server, "-L", "spam", message=HAM)
    with SpamFilter(model) as spam_filter:
        assert spam_filter.messages == {"ham": 40, "spam": 41}
    cli("model", "check", "--model", model)


def test_daemon_trial_adds_only_its_own_header(tmp_path, trained_model, spamc):
    message = b"X-Spam-Flag: NO\nX-Spam-Level: *\n" + SPAM
    with run_daemon(tmp_path, "--model", trained_model, "--trial", "--jobs", 1) as server:
        for options in ([], ["--headers"]):
            output = spamc(server, *options, message=b"X-Spamnb: ham\n" + message)
            assert re.fullmatch(rb"X-Spamnb: spam; .*\n" + re.escape(message), output)


def test_daemon_logs_each_verdict_and_correction_without_content(tmp_path, model, spamc):
    message = b"Message-ID: <7@example.test>\nSubject: casino\n\n" + WORDS["spam"].encode()
    with run_daemon(tmp_path, "--model", model, "--allow-tell", "--jobs", 1) as server:
        points = spamc(server, "-c", "-u", "ann", message=message, status=1).decode().split("/")[0]
        spamc(server, "-L", "ham", "-u", "ann", message=message)
        spamc(server, "-L", "forget", "-u", "ann", message=message)
    suffix = ' .*user="ann" message_id="<7@example.test>"\n'
    assert re.fullmatch(
        rf"spamnb: listening.*\n"
        rf"spamnb: verdict time=\S+Z label=spam score={points}{suffix}"
        rf"spamnb: correction time=\S+Z label=ham score={points} previous=spam{suffix}"
        rf"spamnb: correction time=\S+Z label=forget{suffix}spamnb: stopped\n",
        server.read_log(),
    )
    assert "casino" not in server.read_log()


def test_daemon_responds_when_log_pipe_is_not_read(trained_model):
    command = [SPAMNB, "serve", "--listen", "127.0.0.1:0", "--model", trained_model, "--jobs", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, pipesize=4096) as server:
        try:
            server.port = int(server.stderr.readline().rpartition(b":")[2])
            assert all(
                b"Spam: True" in send_request(server, format_request(SPAM)) for _ in range(100)
            )
        finally:
            server.terminate()
