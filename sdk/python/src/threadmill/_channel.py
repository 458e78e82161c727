"""All use of gRPC: calls that carry bytes, and raise this package's errors."""

import asyncio
from collections.abc import Sequence
from typing import Any

import grpc

from threadmill._access import Target
from threadmill._errors import Disconnected, Error, Refused

Headers = Sequence[tuple[str, str]]

_OPTIONS: list[tuple[str, int | str]] = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.use_local_subchannel_pool", 1),  # A new channel may so reach another replica.
    # With no policy from DNS, gRPC repeats only a call that the server has not seen, such as one
    # that began as its connection reached the server's max_connection_age.
    ("grpc.enable_retries", 1),
    ("grpc.service_config_disable_resolution", 1),
    # The receive window is fixed, and not found by pings. A server closes an aged connection right
    # after its last reply, and a ping that arrived then would reset it, which can lose the reply.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 8 << 20),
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


class Call:
    """End each with `close`. Once a read of a writable call has failed, `code` is its status."""

    code = ""

    def __init__(self, call: Any, address: str) -> None:
        self._call = call
        self._address = address
        self._responses = aiter(call) if hasattr(call, "read") else None
        is_writable = hasattr(call, "write")
        self._has_sent = not is_writable
        # In newer gRPC a write that fails replaces the status, so the status is awaited first.
        self._refusal = asyncio.create_task(self._await_refusal()) if is_writable else None

    async def write(self, message: bytes | None) -> bool:
        """None half-closes. False means that the call has ended, and reading it will say why."""
        try:
            if not self._has_sent:
                await self._call.wait_for_connection()
                self._has_sent = True
            await (self._call.done_writing() if message is None else self._call.write(message))
        except (grpc.aio.AioRpcError, grpc.aio.InternalError, asyncio.InvalidStateError):
            _raise_if_cancelled()
            return False
        _raise_if_cancelled()
        return True

    async def read(self) -> bytes | None:
        """The next response, or None at the end of a stream."""
        try:
            response: bytes | None = await (
                anext(self._responses, None) if self._responses else self._call)
        except grpc.aio.AioRpcError as error:
            _raise_if_cancelled()
            refusal = await self._refusal if self._refusal else None
            raise refusal or self._explain(error) from None
        return response

    def close(self) -> None:
        """Cancels the call, unless it has ended."""
        self._call.cancel()

    async def _await_refusal(self) -> Refused | None:
        self.code = (await self._call.code()).name
        return _refusal(await self._call.trailing_metadata(), await self._call.details())

    def _explain(self, error: Any) -> Error:
        details = error.details() or ""
        if refusal := _refusal(error.trailing_metadata(), details):
            return refusal
        if error.code().name not in ("UNAVAILABLE", "UNKNOWN", "CANCELLED", "INTERNAL"):
            return Refused(error.code().name, details)
        # Of gRPC's messages, only these words say that nothing was sent.
        is_unsent = not self._has_sent or "failed to connect" in details
        reason = "UNREACHABLE" if is_unsent else "CONNECTION_LOST"
        return Disconnected(reason, f"{self._address}: {details}")


class Channel:
    def __init__(self, target: Target, service: str = "ExecutorService") -> None:
        self._service = service
        self._address = target.address.removeprefix("dns:///")
        # Never undone: when its last channel goes, gRPC waits for a thread that a fork has lost.
        grpc.aio.init_grpc_aio()
        options = [*_OPTIONS, ("grpc.enable_http_proxy", int(target.may_use_proxy))]
        if target.server_name:
            options.append(("grpc.ssl_target_name_override", target.server_name))
        if target.pems is None:
            self._channel = grpc.aio.insecure_channel(target.address, options)
        else:
            credentials = grpc.ssl_channel_credentials(*target.pems)
            self._channel = grpc.aio.secure_channel(target.address, credentials, options)

    def open(self, shape: str, method: str, headers: Headers, *request: bytes) -> Call:
        """`shape` is gRPC's, such as "unary_stream"."""
        start = getattr(self._channel, shape)(f"/threadmill.v1.{self._service}/{method}")
        return Call(start(*request, metadata=tuple(headers)), self._address)

    async def close(self) -> None:
        await self._channel.close()
