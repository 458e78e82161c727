"""Where a worker dials, and when."""

import asyncio
import ipaddress
import random
import socket
from collections.abc import Callable
from typing import NamedTuple

_FIRST_WAIT_LIMIT = 0.25
_LONGEST_WAIT = 3.0
_LONGEST_DIAL = 10.0


class Endpoint(NamedTuple):
    address: str  # As gRPC names it.
    name: str | None  # The host's, which its certificate should have.


async def resolve(addresses: list[str], on_error: Callable[[str, str], None], timeout: float
                  ) -> list[Endpoint]:
    """Every address of every name, shuffled so that workers spread over the replicas."""
    async def endpoints_of(address: str) -> list[Endpoint]:
        if address.startswith("unix:"):
            return [Endpoint(address, None)]
        host, _, port = address.removeprefix("dns:///").rpartition(":")
        if _is_numeric(host.strip("[]")):
            return [Endpoint(address, None)]
        # A server that is told to listen on localhost takes only 127.0.0.1.
        wanted = socket.AF_INET if host.lower() == "localhost" else socket.AF_UNSPEC
        try:
            async with asyncio.timeout(timeout):
                found = await asyncio.get_running_loop().getaddrinfo(
                    host, port, family=wanted, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            on_error(address, f"cannot resolve {host}: {str(error) or 'no answer'}")
            return []
        return [Endpoint(f"dns:///[{ip}]:{port}" if family == socket.AF_INET6
                         else f"dns:///{ip}:{port}", host) for family, _, _, _, (ip, *_) in found]

    endpoints = list({each for found in await asyncio.gather(*map(endpoints_of, addresses))
                      for each in found})
    random.shuffle(endpoints)
    return endpoints


def _is_numeric(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


class RedialPolicy:
    """All times are in seconds. `lease` is None until the first Welcome."""

    def __init__(self) -> None:
        self.lease: float | None = None
        self._wait_limit = _FIRST_WAIT_LIMIT

    def dial_timeout(self) -> float:
        return min(_LONGEST_DIAL, self.lease / 2) if self.lease else _LONGEST_DIAL

    def next_wait(self) -> float:
        """It is random, so that the workers of a restarted server do not all dial at once."""
        limit = min(self._wait_limit, self.lease / 6 if self.lease else _LONGEST_WAIT)
        self._wait_limit = min(2 * self._wait_limit, _LONGEST_WAIT)
        return random.uniform(0, limit)

    def reset(self) -> None:
        self._wait_limit = _FIRST_WAIT_LIMIT
