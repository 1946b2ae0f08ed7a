"""A small IMAP server on loopback. A test overrides single responses to imitate a provider."""

import re
import shlex
import socketserver
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field


@dataclass
class Folder:
    messages: dict[int, bytes] = field(default_factory=dict)  # by UID, in ascending order
    uid_next: int = 1


class ScriptedServer(socketserver.ThreadingTCPServer):
    """`override(session, command)` returns the tagged status, or None for the normal response."""

    daemon_threads = True
    user, password = "bob", "secret"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Session)
        self.port = self.server_address[1]
        self.folders = {"INBOX": Folder(), "Junk": Folder()}
        self.commands = []
        self.fetched_uids = []  # each (folder, UID) whose body was sent
        self.search_limit = 10_000
        self.has_shared_uid_counter = False
        self.override = lambda session, command: None

    def append_messages(self, name, *messages):
        folder = self.folders.setdefault(name, Folder())
        for message in messages:
            folder.messages[folder.uid_next] = message
            uid_next = folder.uid_next + 1
            for other in self.folders.values() if self.has_shared_uid_counter else [folder]:
                other.uid_next = uid_next

    def list_messages(self, name):
        return list(self.folders[name].messages.values())

    def count_commands(self, pattern):
        return sum(bool(re.match(pattern, command)) for command in self.commands)


class Session(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            self.send_line("* OK ready")
            for line in self.rfile:
                tag, _, command = line.decode().strip().partition(" ")
                self.server.commands.append(command)
                status = self.server.override(self, command) or self.execute_command(command)
                self.send_line(f"{tag} {status}")

    def send_line(self, line):
        self.wfile.write(f"{line}\r\n".encode())

    @property
    def messages(self):
        return self.server.folders[self.folder_name].messages

    def execute_command(self, command):
        match shlex.split(command):
            case ["CAPABILITY"]:
                self.send_line("* CAPABILITY IMAP4rev1 MOVE IDLE")
            case ["LOGIN", self.server.user, self.server.password]:
                pass
            case ["LOGOUT"]:
                self.send_line("* BYE")
            case ["LIST", *_]:
                for name in self.server.folders:
                    self.send_line(f'* LIST () "/" "{name}"')
            case ["SELECT" | "EXAMINE", name]:
                self.folder_name = name
                self.send_line(f"* {len(self.messages)} EXISTS")
                self.send_line("* OK [UIDVALIDITY 7]")
                self.send_line(f"* OK [UIDNEXT {self.server.folders[name].uid_next}]")
            case ["IDLE"]:
                self.send_line("+ idling")
                self.rfile.readline()
            case ["UID", "SEARCH", *_]:  # Like QQ, it ignores the criteria.
                uids = list(self.messages)[-self.server.search_limit :]
                self.send_line(" ".join(["* SEARCH", *map(str, uids)]))
            case ["UID", "FETCH", *_]:
                for uid in parse_uids(command):
                    self.send_message(uid, command)
            case ["UID", "MOVE", uid, name]:
                self.server.append_messages(name, self.messages.pop(int(uid)))
            case _:
                return "BAD unexpected command"
        return "OK done"

    def send_message(self, uid, command):
        if (raw := self.messages.get(uid)) is None:
            return
        prefix = f"* {list(self.messages).index(uid) + 1} FETCH (UID {uid} FLAGS ()"
        if section := re.search(r"BODY\.PEEK(\[\w*\])", command):
            self.server.fetched_uids.append((self.folder_name, uid))
            if section[1] == "[HEADER]":
                raw = b"".join(raw.partition(b"\n\n")[:2])
            self.send_line(f"{prefix} BODY{section[1]} {{{len(raw)}}}\r\n{raw.decode()})")
        else:
            self.send_line(f"{prefix} RFC822.SIZE {len(raw)})")


def parse_uids(command):
    """Return the UIDs of a UID FETCH or UID MOVE, and [] for any other command."""
    match = re.match(r"UID (?:FETCH|MOVE) ([\d,]+)", command)
    return [int(uid) for uid in match[1].split(",")] if match else []


@contextmanager
def run_scripted_server():
    with ScriptedServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
