"""Where a client connects and who it is, read from the environment as the command line does."""

import codecs
import itertools
import os
import re
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from threadmill._types import Tls

_DEFAULT_ADDRESS = "127.0.0.1:50051"
_HOST_AND_PORT = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]*):(\d{1,5})", re.ASCII)
_LONGEST_SOCKET_PATH = 107
_LARGEST_TOKEN_FILE = 4 << 20
_LONGEST_TOKEN = 4096
_MOST_TOKENS = 64
_BOOLEANS = (dict.fromkeys(["true", "t", "yes", "y", "1"], True)
             | dict.fromkeys(["false", "f", "no", "n", "0", ""], False))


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
        address = address or parse_address(
            os.environ.get("THREADMILL_ADDRESS") or _DEFAULT_ADDRESS, "THREADMILL_ADDRESS")
        self._addresses = itertools.cycle([address] if isinstance(address, str) else address)
        self._tls = tls or choose_tls({})

    def next(self) -> Target:
        tls = self._tls
        return Target(next(self._addresses), self._may_use_proxy, read_pems(tls),
                      tls.server_name if tls else None)


def read_pems(tls: Tls | None) -> tuple[bytes | None, ...] | None:
    return tuple(Path(file).read_bytes() if file else None
                 for file in (tls.ca_file, tls.key_file, tls.cert_file)) if tls else None


def parse_address(text: str, origin: str) -> str:
    """Gives gRPC's name for the address. `origin` is the flag or the variable that had it."""
    if local := re.fullmatch("unix:(?://)?(.+)", text):
        if len(os.fsencode(local[1])) > _LONGEST_SOCKET_PATH:
            raise ValueError(f"{origin} is too long; a socket's path holds "
                             f"{_LONGEST_SOCKET_PATH} bytes")
        return f"unix:{local[1]}"
    remote = _HOST_AND_PORT.fullmatch(text)
    if not remote or int(remote[2]) > 65535:
        raise ValueError(f"{origin} is {text!r}; write HOST:PORT, such as {_DEFAULT_ADDRESS}")
    host = remote[1] or "0.0.0.0"
    return f"dns:///{host}:{remote[2]}"  # Or a host named like a scheme would be taken for one.


def choose_tls(flags: Mapping[str, str]) -> Tls | None:
    """Each setting is from `flags`, by a key such as "tls_ca_file", or else from its variable."""
    def choose(key: str) -> tuple[str, str]:
        if key in flags:
            return "--" + key.replace("_", "-"), flags[key]
        return (variable := f"THREADMILL_{key.upper()}"), os.environ.get(variable, "")

    (ca_origin, ca), (cert_origin, cert), (key_origin, key), (_, name), (origin, switch) = map(
        choose, ["tls_ca_file", "tls_cert_file", "tls_key_file", "tls_server_name", "tls"])
    if switch.lower() not in _BOOLEANS:
        raise ValueError(f"{origin} is {switch!r}; it must be true or false")
    if bool(cert) != bool(key):
        raise ValueError(f"a client certificate needs both {cert_origin} and {key_origin}")
    if not (ca or cert or name or _BOOLEANS[switch.lower()]):
        return None
    # gRPC would report an unfit file only as a server that cannot be reached.
    checker = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if ca:
            checker.load_verify_locations(ca)
    except OSError as error:
        raise ValueError(f"{ca_origin} is {ca!r}, which cannot be used: {error}") from None
    try:
        if cert:
            checker.load_cert_chain(cert, key, password="")
    except OSError as error:
        raise ValueError(f"{cert_origin} and {key_origin} are {cert!r} and {key!r}, which cannot "
                         f"be used: {error}") from None
    return Tls(ca or None, cert or None, key or None, name or None)


def token_from_environment() -> str | None:
    path = os.environ.get("THREADMILL_TOKEN_FILE")
    return read_token(path, "THREADMILL_TOKEN_FILE") if path else None


def read_token(path: str, origin: str) -> str:
    """The first token in the file. `origin` is the flag or the variable that named it."""
    try:
        with open(path, "rb") as file:
            content = file.read(_LARGEST_TOKEN_FILE + 1)
    except OSError as error:
        raise ValueError(f"{origin} cannot be read: {error}") from None

    def invalid(fault: str) -> ValueError:
        return ValueError(f"{origin} is {path!r}, which {fault}")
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
