"""The supervisor's flags, and the command and the environment of its children."""

import argparse
import os
import sys
from dataclasses import dataclass

from threadmill import _access
from threadmill._types import Tls

MOST_SLOTS = 65536
_MOST_PROCESSES = 1024
_TOKEN_VARIABLE = "THREADMILL_WORKER_TOKEN_FILE"
_TLS_KEYS = ["tls", "tls_ca_file", "tls_cert_file", "tls_key_file", "tls_server_name"]


@dataclass(frozen=True)
class Settings:
    addresses: list[str]  # As gRPC names them.
    app: str
    handler: str | None  # Set for a plain function.
    processes: int
    concurrency: int | None  # None leaves it to the app.
    token_file: tuple[str, str] | None  # The path, and the flag or the variable that gave it.
    tls: Tls | None
    command: list[str]
    environment: dict[str, str]

    def read_token(self) -> str | None:
        return _access.read_token(*self.token_file) if self.token_file else None


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "remote workers", "A TLS flag's default is its variable, such as THREADMILL_TLS_CA_FILE."
    ).add_argument
    add("--connect", metavar="ADDRESS[,ADDRESS...]", help="dial this server, or these replicas")
    add("--app", metavar="NAME", help="the server's app that has `remote: true`")
    add("--handler", metavar="NAME", help="for a plain function: the handler that it serves")
    add("--processes", metavar="N", type=int, help="how many workers to run; default: 1")
    add("--concurrency", metavar="N", type=int,
        help="how many tasks each runs at once; default: the app's, or 1")
    add("--token-file", metavar="FILE", help=f"has a worker token; default: ${_TOKEN_VARIABLE}")
    add("--tls", action="store_const", const="true", help="use TLS; each flag below implies it")
    add("--tls-ca-file", metavar="FILE", help="trust these authorities, not the usual ones")
    add("--tls-cert-file", metavar="FILE", help="this worker's certificate chain")
    add("--tls-key-file", metavar="FILE", help="its private key")
    add("--tls-server-name", metavar="NAME", help="expect this name in the server's certificate")


def from_flags(flags: argparse.Namespace) -> Settings | None:
    """None without `--connect`. Raises ValueError for flags or files that cannot be used."""
    given = {key: value for key in ["app", "handler", "processes", "concurrency", "token_file",
                                    *_TLS_KEYS] if (value := getattr(flags, key)) is not None}
    if flags.connect is None:
        if given:
            raise ValueError(f"--{min(given).replace('_', '-')} needs --connect")
        return None
    if not flags.app:
        raise ValueError("--connect needs --app, the name of the server's remote app")
    for key, most in ("processes", _MOST_PROCESSES), ("concurrency", MOST_SLOTS):
        if not 1 <= given.get(key, 1) <= most:
            raise ValueError(f"--{key} is {given[key]}; it must be from 1 to {most}")
    addresses = [text.strip() for text in flags.connect.split(",")]
    concurrency = flags.concurrency or (flags.threads if flags.handler else None)
    tls_flags = {key: given[key] for key in _TLS_KEYS if key in given}
    settings = Settings(
        [_access.parse_address(text, "--connect") for text in addresses], flags.app, flags.handler,
        flags.processes or 1, concurrency, _token_file(flags), _access.choose_tls(tls_flags),
        _command(flags), _environment(addresses[0], concurrency, tls_flags))
    settings.read_token()
    return settings


def _token_file(flags: argparse.Namespace) -> tuple[str, str] | None:
    if flags.token_file is not None:
        return flags.token_file, "--token-file"
    return (path, _TOKEN_VARIABLE) if (path := os.environ.get(_TOKEN_VARIABLE)) else None


def _command(flags: argparse.Namespace) -> list[str]:
    """This program, with the same options of the interpreter, as a local worker."""
    program = sys.orig_argv[1:len(sys.orig_argv) - len(sys.argv) + 1]
    setup = ["--setup", flags.setup] if flags.setup else []
    threads = flags.threads
    if flags.handler and threads == 1:
        threads = flags.concurrency or 1
    return [sys.executable, *program, flags.function, *setup, "--threads", str(threads)]


def _environment(address: str, concurrency: int | None, tls_flags: dict[str, str]
                 ) -> dict[str, str]:
    environment = {**os.environ, "PYTHONUNBUFFERED": "1"}
    for name in (_TOKEN_VARIABLE, "THREADMILL_CANCELS", "THREADMILL_CONCURRENCY",
                 "THREADMILL_DECLARE_ONLY"):
        environment.pop(name, None)
    if concurrency:
        environment["THREADMILL_CONCURRENCY"] = str(concurrency)
    if not environment.get("THREADMILL_ADDRESS"):  # A task's client then dials as the worker does.
        environment["THREADMILL_ADDRESS"] = address
        environment |= {f"THREADMILL_{key.upper()}": value for key, value in tls_flags.items()}
    return environment
