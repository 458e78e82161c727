"""A channel to one replica, and its errors as ours."""

import asyncio
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc

from threadmill._errors import Disconnected, Refused
from threadmill._types import Pool, Tls
from threadmill._wire import MESSAGES, pool_of

_OPTIONS: list[tuple[str, int | str]] = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.use_local_subchannel_pool", 1),  # A new channel may so reach another replica.
    ("grpc.enable_retries", 0),
    ("grpc.keepalive_time_ms", 15_000),
    ("grpc.keepalive_timeout_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
]


def _refusal(metadata: Any, details: str) -> Refused | None:
    trailers = dict(iter(metadata or ()))
    reason = trailers.get("threadmill-reason")
    return Refused(reason, details, trailers.get("threadmill-task-id", "")) if reason else None


def _raise_if_cancelled() -> None:
    """If a call has already failed, gRPC raises that in place of the waiting task's cancel."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError


async def refusal_of(call: Any) -> Refused | None:
    """Start it before writing: a write that fails replaces the status, in newer gRPC."""
    return _refusal(await call.trailing_metadata(), await call.details())


class Connection:
    def __init__(self, address: str, token: str | None, tls: Tls | None) -> None:
        self.address = address
        # Never undone: when its last channel goes, gRPC waits for a thread that a fork has lost.
        grpc.aio.init_grpc_aio()
        self._headers = [("authorization", f"Bearer {token.strip()}")] if token else []
        self._pools: dict[str, Pool] = {}  # By handler.
        if tls is None:
            self._channel = grpc.aio.insecure_channel(address, _OPTIONS)
            return
        credentials = grpc.ssl_channel_credentials(*(
            path and Path(path).read_bytes()
            for path in (tls.ca_file, tls.key_file, tls.cert_file)))
        name = [("grpc.ssl_target_name_override", tls.server_name)] if tls.server_name else []
        self._channel = grpc.aio.secure_channel(address, credentials, [*_OPTIONS, *name])

    def open(self, shape: str, method: str, *request: Any, traceparent: str | None = None) -> Any:
        """`shape` is gRPC's, such as "unary_stream"."""
        start = getattr(self._channel, shape)(
            f"/threadmill.v1.ExecutorService/{method}",
            request_serializer=MESSAGES[method + "Request"].SerializeToString,
            response_deserializer=MESSAGES[method + "Response"].FromString)
        trace = [("traceparent", traceparent)] if traceparent else []
        return start(*request, metadata=(*self._headers, *trace))

    async def call(self, method: str, request: Any, traceparent: str | None = None) -> Any:
        with self.translating():
            return await self.open("unary_unary", method, request, traceparent=traceparent)

    @staticmethod
    async def write(call: Any, message: Any) -> bool:
        """None half-closes. False means that the call has ended, and reading it will say why."""
        try:
            await (call.done_writing() if message is None else call.write(message))
        except (grpc.aio.AioRpcError, grpc.aio.InternalError, asyncio.InvalidStateError):
            _raise_if_cancelled()
            return False
        _raise_if_cancelled()
        return True

    def known_pool(self, handler: str) -> Pool | None:
        return self._pools.get(handler or "default")

    async def read_pools(self) -> None:
        try:
            reply = await self.call("Stats", MESSAGES["StatsRequest"]())
        except Disconnected as error:
            raise Disconnected("UNREACHABLE", error.message) from None
        self._pools = {name: pool for pool in map(pool_of, reply.pools) for name in pool.handlers}

    async def close(self) -> None:
        await self._channel.close()

    @contextlib.contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except grpc.aio.AioRpcError as error:
            _raise_if_cancelled()
            details = error.details() or ""
            if refusal := _refusal(error.trailing_metadata(), details):
                raise refusal from None
            if error.code().name not in ("UNAVAILABLE", "UNKNOWN", "CANCELLED", "INTERNAL"):
                raise Refused(error.code().name, details) from None
            # Only these words say that nothing was sent.
            reason = "UNREACHABLE" if "failed to connect" in details else "CONNECTION_LOST"
            raise Disconnected(reason, f"{self.address}: {details}") from None
