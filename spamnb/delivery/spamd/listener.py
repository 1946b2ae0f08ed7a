"""Open the daemon's listening socket: a TCP port or a Unix socket."""

import logging
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spamnb.errors import InputError

logger = logging.getLogger(__name__)


@contextmanager
def open_listener(address: str, is_private: bool) -> Iterator[socket.socket]:
    """Listen on `address`. If `is_private`, a Unix socket accepts only its owner and group."""
    tcp_match = re.fullmatch(r"(?:\[?([^/\]]*)\]?:)?([0-9]+)", address)
    try:
        if tcp_match:
            listener = _listen_on_port(tcp_match[1] or "127.0.0.1", int(tcp_match[2]))
        else:
            listener = _listen_on_path(address, is_private)
    except (OSError, OverflowError, UnicodeError) as error:
        raise InputError(f"cannot listen on {address}: {error}") from error
    with listener:
        bound_address = "{}:{}".format(*listener.getsockname()) if tcp_match else address
        logger.info("listening on %s", bound_address)
        listener.setblocking(False)
        try:
            yield listener
        finally:
            if not tcp_match:
                Path(address).unlink(missing_ok=True)


def _listen_on_port(host: str, port: int) -> socket.socket:
    if port > 65535:
        raise OverflowError("a port is at most 65535")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)


def _listen_on_path(path: str, is_private: bool) -> socket.socket:
    if "/" not in path and not path.endswith((".sock", ".socket")):
        raise OSError("give HOST:PORT, or a path such as ./spamnb.sock")
    if Path(path).is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            try:
                probe.connect(path)
            except ConnectionRefusedError:
                os.unlink(path)  # A daemon that was killed left it.
    previous_umask = os.umask(0o117 if is_private else 0o111)
    try:
        return socket.create_server(path, family=socket.AF_UNIX, backlog=socket.SOMAXCONN)
    finally:
        os.umask(previous_umask)
