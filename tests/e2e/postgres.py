"""A PostgreSQL server of one's own, on loopback."""

import contextlib
import itertools
import os
import random
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

PATIENCE = 60


def program(name: str) -> str:
    """Debian keeps the server's programs off PATH."""
    folder = subprocess.run(["pg_config", "--bindir"], capture_output=True, text=True, check=True)
    return str(Path(folder.stdout.strip()) / name)


PSQL = program("psql")
# PostgreSQL refuses to run as root.
AS_OWNER = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"] * (
    os.geteuid() == 0)


def hand_over(*paths: Path) -> None:
    """Gives files to the user that the server runs as."""
    for path in paths * bool(AS_OWNER):
        shutil.chown(path, "postgres")


def free_port() -> int:
    """Below the ephemeral range, so that no client takes it while the server is down."""
    while True:
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", random.SystemRandom().randrange(20000, 32000)))
            return int(probe.getsockname()[1])


class Database:
    """An empty schema, which to a replica is an empty database."""

    def __init__(self, cluster: "Cluster", schema: str) -> None:
        self.cluster = cluster
        self.schema = schema
        self.url = self.url_at(cluster.port)

    def url_at(self, port: int) -> str:
        return (f"postgresql://tester:{self.cluster.password}@127.0.0.1:{port}/postgres"
                f"?sslmode=disable&options=-csearch_path%3D{self.schema}")

    @contextlib.contextmanager
    def transaction(self, statement: str, end: str = "ROLLBACK") -> Iterator[None]:
        """Keeps the locks that `statement` takes."""
        with subprocess.Popen([PSQL, "-XqAt", "-v", "ON_ERROR_STOP=1", self.url], text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as session:
            assert session.stdin and session.stdout
            print(f"BEGIN; {statement}; SELECT 'locked';", file=session.stdin, flush=True)
            assert "locked\n" in session.stdout
            yield
            print(f"{end};", file=session.stdin)
            session.stdin.close()

    def sql(self, script: str) -> list[list[str]]:
        done = subprocess.run([PSQL, "-XqAt", "-v", "ON_ERROR_STOP=1", self.url], input=script,
                              capture_output=True, text=True)
        if done.returncode != 0:
            raise ChildProcessError(done.stderr)
        return [line.split("|") for line in done.stdout.splitlines()]


class Cluster:
    """With `primary`, it is a standby of that one."""

    def __init__(self, folder: Path, settings: dict[str, str],
                 primary: "Cluster | None" = None) -> None:
        self.folder = folder
        self.port = free_port()
        self.password: str = primary.password if primary else secrets.token_hex(8)
        self._settings = {"listen_addresses": "127.0.0.1", "port": str(self.port),
                          "unix_socket_directories": "", **settings}
        self._names = itertools.count()
        (folder / "password").write_text(self.password)
        hand_over(folder, folder / "password")
        create = [program("initdb"), "--no-locale", "--encoding=UTF8", "--username=tester",
                  "--auth=md5", "--pwfile=password"]
        if primary:
            create = [program("pg_basebackup"), "--write-recovery-conf", "--checkpoint=fast",
                      "--dbname", Database(primary, "public").url]
        subprocess.run([*AS_OWNER, *create, "--no-sync", "--pgdata=data"], check=True,
                       stdout=subprocess.DEVNULL, cwd=folder)
        self.start()

    def start(self) -> None:
        flags = [f"--{name}={value}" for name, value in self._settings.items()]
        with (self.folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [*AS_OWNER, program("postgres"), "-D", "data", *flags], stderr=log,
                cwd=self.folder)
        deadline = time.monotonic() + PATIENCE
        while True:
            with contextlib.suppress(ChildProcessError):
                Database(self, "public").sql("SELECT")
                return
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.crash()
                raise ChildProcessError((self.folder / "log").read_text())
            time.sleep(0.02)

    def restart(self, **settings: str) -> None:
        self.crash()
        self._settings.update(settings)
        self.start()

    def crash(self) -> None:
        """Stops it with no checkpoint, so that it has to recover from its log."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait(PATIENCE)

    def database(self) -> Database:
        made = Database(self, f"test_{next(self._names)}")
        made.sql(f"CREATE SCHEMA {made.schema}")
        return made


@contextlib.contextmanager
def running(primary: Cluster | None = None, **settings: str) -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory(prefix="threadmill-postgres-") as folder:
        cluster = Cluster(Path(folder), settings, primary)
        try:
            yield cluster
        finally:
            cluster.crash()
