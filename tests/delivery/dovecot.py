"""A real Dovecot on loopback, with the actions of a user's mail client."""

import imaplib
import re
from contextlib import contextmanager

from tests.delivery.servers import find_free_port, run_process, wait_for_log

CONFIG_TEMPLATE = """
base_dir = {directory}/run
state_dir = {directory}/state
log_path = /dev/stderr
protocols = imap
listen = 127.0.0.1
ssl = no
auth_failure_delay = 0
mail_location = maildir:~/Maildir
mailbox_idle_check_interval = 1 secs
passdb {{
  driver = static
  mechanisms = plain
  args = password={password}
}}
userdb {{
  driver = static
  args = allow_all_users=yes uid=nobody gid=nogroup home={directory}/mail/%u
}}
service imap-login {{
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
namespace inbox {{
  inbox = yes
  mailbox Trash {{
    auto = create
  }}
  mailbox "{junk}" {{
    auto = create
    special_use = {special_use}
  }}
}}
"""


class Dovecot:
    def __init__(
        self,
        program,
        directory,
        extra_config="",
        junk="Junk",
        special_use=r"\Junk",
        password="secret",
    ):
        self.program, self.directory, self.password = program, directory, password
        self.port, self.tls_port = find_free_port(), find_free_port()
        self.user = "bob"  # The account that the methods act on. Any name can log in.
        (directory / "mail").mkdir()
        (directory / "mail").chmod(0o777)
        self.config = directory / "dovecot.conf"
        settings = vars(self) | {"junk": junk, "special_use": special_use}
        self.config.write_text(CONFIG_TEMPLATE.format(**settings) + extra_config)

    @contextmanager
    def start_server(self):
        command = [self.program, "-F", "-c", self.config]
        with run_process(command, self.directory / "dovecot.log") as process:
            wait_for_log(process, "starting up")
            yield self

    @contextmanager
    def open_session(self, folder="INBOX"):
        with imaplib.IMAP4("127.0.0.1", self.port, timeout=120) as client:
            client.authenticate("PLAIN", lambda _: f"\0{self.user}\0{self.password}".encode())
            assert client.select(folder)[0] == "OK"
            yield client

    def create_folders(self, *folders):
        with self.open_session() as client:
            for folder in folders:
                assert client.create(folder)[0] == "OK"

    def append_messages(self, folder, *messages, flags=None, date=None):
        with self.open_session() as client:
            for message in messages:
                assert client.append(folder, flags, date, message)[0] == "OK"

    def list_entries(self, folder):
        """Return (UID, flags, message) for each message in `folder`."""
        with self.open_session(folder) as client:
            parts = client.uid("FETCH", "1:*", "(FLAGS BODY.PEEK[])")[1]
        return [
            (
                re.search(rb"UID (\d+)", part[0])[1],
                set(re.search(rb"FLAGS \((.*?)\)", part[0])[1].decode().split()) - {r"\Recent"},
                part[1].replace(b"\r\n", b"\n"),
            )
            for part in parts
            if isinstance(part, tuple)
        ]

    def list_messages(self, folder):
        return [message for _, _, message in self.list_entries(folder)]

    def run_command(self, folder, message, command, *arguments):
        uid = next(uid for uid, _, raw in self.list_entries(folder) if raw == message)
        with self.open_session(folder) as client:
            assert client.uid(command, uid, *arguments)[0] == "OK"
