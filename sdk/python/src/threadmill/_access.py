"""Where a client connects and who it is, read from the environment as the command line does."""

import codecs
import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from threadmill._types import Tls

_DEFAULT_ADDRESS = "127.0.0.1:50051"
_HOST_AND_PORT = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]*):(\d{1,5})", re.ASCII)
_LONGEST_SOCKET_PATH = 107
_LARGEST_TOKEN_FILE = 4 << 20
_LONGEST_TOKEN = 4096
_MOST_TOKENS = 64


@dataclass(frozen=True)
class Target:
    """All that a channel needs. `pems` has the authorities, the key and the certificate for TLS."""

    address: str
    may_use_proxy: bool
    pems: tuple[bytes | None, ...] | None
    server_name: str | None


class Targets:
    """Each address in turn, without end. TLS files are read each time, since they are renewed."""

    def __init__(self, address: str | Sequence[str] | None, tls: Tls | None) -> None:
        self._may_use_proxy = bool(address)
        address = address or _address_from_environment()
        self._addresses = itertools.cycle([address] if isinstance(address, str) else address)
        self._tls = tls

    def next(self) -> Target:
        tls = self._tls
        pems = tuple(Path(file).read_bytes() if file else None
                     for file in (tls.ca_file, tls.key_file, tls.cert_file)) if tls else None
        return Target(next(self._addresses), self._may_use_proxy, pems,
                      tls.server_name if tls else None)


def _address_from_environment() -> str:
    text = os.environ.get("THREADMILL_ADDRESS") or _DEFAULT_ADDRESS
    if local := re.fullmatch("unix:(?://)?(.+)", text):
        if len(os.fsencode(local[1])) > _LONGEST_SOCKET_PATH:
            raise ValueError("THREADMILL_ADDRESS is too long; a socket's path holds "
                             f"{_LONGEST_SOCKET_PATH} bytes")
        return f"unix:{local[1]}"
    remote = _HOST_AND_PORT.fullmatch(text)
    if not remote or int(remote[2]) > 65535:
        raise ValueError(
            f"THREADMILL_ADDRESS is {text!r}; write HOST:PORT, such as {_DEFAULT_ADDRESS}")
    host = {"": "0.0.0.0", "localhost": "127.0.0.1"}.get(remote[1].lower(), remote[1])
    return f"dns:///{host}:{remote[2]}"  # Or a host named like a scheme would be taken for one.


def token_from_environment() -> str | None:
    """The first token in $THREADMILL_TOKEN_FILE."""
    if not (path := os.environ.get("THREADMILL_TOKEN_FILE")):
        return None
    try:
        with open(path, "rb") as file:
            content = file.read(_LARGEST_TOKEN_FILE + 1)
    except OSError as error:
        raise ValueError(f"THREADMILL_TOKEN_FILE cannot be read: {error}") from None

    def invalid(fault: str) -> ValueError:
        return ValueError(f"THREADMILL_TOKEN_FILE is {path!r}, which {fault}")
    if len(content) > _LARGEST_TOKEN_FILE:
        raise invalid(f"is larger than {_LARGEST_TOKEN_FILE >> 20} MiB")
    lines = [line.strip() for line in content.removeprefix(codecs.BOM_UTF8).split(b"\n")]
    for number, line in enumerate(lines, 1):
        if len(line) > _LONGEST_TOKEN or not re.fullmatch(b"[!-~]*", line):
            raise invalid(f"has no token on line {number}; a token is up to {_LONGEST_TOKEN} "
                          "printable ASCII characters, with no spaces")
    tokens = [line for line in lines if line]
    if not tokens:
        raise invalid("is empty; make a token with: openssl rand -hex 32")
    if len(tokens) > _MOST_TOKENS:
        raise invalid(f"has more than {_MOST_TOKENS} tokens")
    return tokens[0].decode()
