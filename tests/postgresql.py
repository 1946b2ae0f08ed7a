"""A private PostgreSQL server for tests and benchmarks."""

import itertools
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

PASSWORD = "s3cret-Passw0rd"


class PostgresqlServer:
    password = PASSWORD

    def __init__(self, program_directory, directory):
        self._program_directory = program_directory
        self._directory = directory
        self._schema_numbers = itertools.count()
        # The server refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        # Its model is in the default schema.
        self.url = f"postgresql://spamnb:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    def create_url(self):
        """Return the URL of a schema that does not exist yet."""
        return f"{self.url}?options=-csearch_path%3Dmodel{next(self._schema_numbers)}"

    def initialize(self):
        if self._user:
            shutil.chown(self._directory, self._user)
        (self._directory / "password").write_text(PASSWORD)
        (self._directory / "password").chmod(0o644)
        options = "--auth=scram-sha-256 --pwfile=password --no-sync --no-locale --encoding=UTF8"
        self._run_program("initdb", "--pgdata=data", "--username=spamnb", *options.split())
        with (self._directory / "data/postgresql.conf").open("a") as file:
            print(f"port = {self.port}\nlisten_addresses = '127.0.0.1'", file=file)
            print("unix_socket_directories = ''", file=file)

    def start(self):
        self._run_pg_ctl("start")

    def stop(self):
        """Stop as in a crash: without a checkpoint, and without a word to the clients."""
        self._run_pg_ctl("stop", "-m", "immediate")

    def restart(self):
        self._run_pg_ctl("restart", "-m", "immediate")

    @contextmanager
    def suspend_service(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def _run_pg_ctl(self, *arguments):
        self._run_program("pg_ctl", "--pgdata=data", "--log=server.log", "--wait", *arguments)

    def _run_program(self, name, *arguments):
        command = [self._program_directory / name, *arguments]
        options = {"cwd": self._directory, "user": self._user, "stdout": subprocess.DEVNULL}
        subprocess.run(command, check=True, **options)


@contextmanager
def run_postgresql(program_directory):
    with TemporaryDirectory() as directory:
        server = PostgresqlServer(program_directory, Path(directory))
        server.initialize()
        server.start()
        try:
            yield server
        finally:
            server.stop()
