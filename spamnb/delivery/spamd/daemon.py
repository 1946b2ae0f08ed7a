"""The daemon's parent process: it starts, replaces and stops the workers."""

import asyncio
import dataclasses
import logging
import os
import resource
import signal
import socket
import time
from contextlib import suppress

from spamnb.delivery.audit import describe_error
from spamnb.delivery.spamd.listener import open_listener
from spamnb.delivery.spamd.settings import Settings
from spamnb.delivery.spamd.worker import Worker

# SIGHUP makes spamd reload its configuration. There is none here, so the signal is ignored.
_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGCHLD, signal.SIGHUP}
RESTART_DELAY_SECONDS = 1
# A worker that is blocked on the model is killed after this time, so the daemon exits within 5 s.
STOP_TIMEOUT_SECONDS = 4.5
# File descriptors that a worker needs for the model, the event loop and imports.
RESERVED_DESCRIPTOR_COUNT = 32

logger = logging.getLogger(__name__)


def run_daemon(address: str, worker_count: int, settings: Settings) -> None:
    """Serve on `address` until SIGTERM or SIGINT."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    settings = _apply_descriptor_limit(settings)
    with settings.open_filter() as spam_filter:
        # An unusable model fails now, and the workers share what this loads for HTML and Chinese.
        spam_filter.classify("Content-Type: text/html\n\n<p>Hello, 你好世界".encode())
    # Workers stop when this pipe closes, so they exit even if the parent is killed.
    shutdown_read_fd, shutdown_write_fd = os.pipe()
    worker_pids: set[int] = set()
    with open_listener(address, is_private=settings.allow_tell) as listener:
        _notify_systemd(b"READY=1")
        while True:
            while len(worker_pids) < worker_count:
                if (pid := os.fork()) == 0:
                    os.close(shutdown_write_fd)
                    _run_worker(listener, settings, shutdown_read_fd)
                worker_pids.add(pid)
            if signal.sigwait(_SIGNALS) in (signal.SIGTERM, signal.SIGINT):
                break
            if exited_pids := _reap_workers(worker_pids):
                logger.error("a worker exited; starting another")
                worker_pids -= exited_pids
                time.sleep(RESTART_DELAY_SECONDS)
    os.close(shutdown_write_fd)
    _wait_for_workers(worker_pids)
    logger.info("stopped")


def _apply_descriptor_limit(settings: Settings) -> Settings:
    """Lower `max_connections` to fit `ulimit -n`, so that excess clients get an error response."""
    descriptor_limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    max_connections = max(descriptor_limit - RESERVED_DESCRIPTOR_COUNT, 1)
    if descriptor_limit == resource.RLIM_INFINITY or settings.max_connections <= max_connections:
        return settings
    logger.warning(
        "ulimit -n is %d: each worker accepts %d connections", descriptor_limit, max_connections
    )
    return dataclasses.replace(settings, max_connections=max_connections)


def _notify_systemd(state: bytes) -> None:
    """Send `state` as sd_notify(3) does, if the daemon runs in a unit with Type=notify."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as client:
            client.sendto(state, f"\0{address[1:]}" if address[0] == "@" else address)


def _run_worker(listener: socket.socket, settings: Settings, shutdown_read_fd: int) -> None:
    """Run a forked worker. It must never return into its parent's code."""
    try:
        asyncio.run(Worker(listener, settings).run(shutdown_read_fd))
    except Exception as error:
        logger.error("%s", describe_error(error))
    finally:
        os._exit(0)


def _reap_workers(worker_pids: set[int]) -> set[int]:
    return {pid for pid in worker_pids if os.waitpid(pid, os.WNOHANG)[0]}


def _wait_for_workers(worker_pids: set[int]) -> None:
    deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
    while worker_pids and time.monotonic() < deadline:
        time.sleep(0.02)
        worker_pids -= _reap_workers(worker_pids)
    for pid in worker_pids:
        os.kill(pid, signal.SIGKILL)  # The database rolls back an unfinished transaction.
        os.waitpid(pid, 0)
