"""The settings of an IMAP account, and logging in to it."""

import ipaddress
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from spamnb import __version__
from spamnb.delivery.imap.client import TolerantClient
from spamnb.errors import InputError

TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Account:
    host: str
    port: int | None
    user: str
    security: str  # "tls", "starttls" or "none"
    ca_file: Path | None
    use_oauth2: bool
    get_password: Callable[[], str]  # called at every login, because tokens expire

    @contextmanager
    def open_session(self) -> Iterator[TolerantClient]:
        if self.security == "none" and not _is_loopback(self.host):
            raise InputError("--security none would expose the password: it is for loopback only")
        password = self.get_password()
        ssl_context = ssl.create_default_context(cafile=self.ca_file)
        client = TolerantClient(
            self.host,
            self.port,
            ssl=self.security == "tls",
            ssl_context=ssl_context,
            timeout=TIMEOUT_SECONDS,
        )
        try:
            if self.security == "starttls":
                client.starttls(ssl_context)
            if self.use_oauth2:
                client.oauth2_login(self.user, password)
            elif (self.user + password).isascii():
                client.login(self.user, password)
            else:
                client.plain_login(self.user, password)  # LOGIN carries only ASCII.
            if client.has_capability("ID"):
                # 163.com and 126.com refuse SELECT until the client has sent ID.
                client.id_({"name": "spamnb", "version": __version__})
            yield client
            client.logout()
        finally:
            with suppress(OSError):
                client.shutdown()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
