"""A connection to one replica, in the contract's messages."""

import contextlib
from typing import Any, Self

from threadmill import _runtime
from threadmill._access import Target
from threadmill._channel import Call, Channel
from threadmill._errors import Disconnected
from threadmill._relay import RelayedCall, RelayedChannel, running_relay
from threadmill._types import Pool
from threadmill._wire import MESSAGES, pool_of

# gRPC keeps 256 KiB of a call, to send again if the server has not seen it. A larger request is
# sent as a stream, whose message is written only once the call has begun.
_LARGEST_UNARY_REQUEST = 128 << 10


class MessageCall:
    """Iterating gives the responses. End each with `close`."""

    def __init__(self, call: Call | RelayedCall, method: str) -> None:
        self._call = call
        self._parse = MESSAGES[method + "Response"].FromString

    async def write(self, message: Any) -> bool:
        """None half-closes. False means that the call has ended, and reading it will say why."""
        return await self._call.write(None if message is None else message.SerializeToString())

    def close(self) -> None:
        self._call.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if (response := await self._call.read()) is None:
            raise StopAsyncIteration
        return self._parse(response)


class Connection:
    def __init__(self, target: Target, token: str | None) -> None:
        self._channel = (RelayedChannel(running_relay(), target) if _runtime.generation
                         else Channel(target))
        self._headers = [("authorization", f"Bearer {token.strip()}")] if token else []
        self._pools: dict[str, Pool] = {}  # By handler.

    def open(self, shape: str, method: str, *request: Any,
             traceparent: str | None = None) -> MessageCall:
        """`shape` is gRPC's, such as "unary_stream"."""
        trace = [("traceparent", traceparent)] if traceparent else []
        call = self._channel.open(shape, method, [*self._headers, *trace],
                                  *(message.SerializeToString() for message in request))
        return MessageCall(call, method)

    async def call(self, method: str, request: Any, traceparent: str | None = None) -> Any:
        if request.ByteSize() <= _LARGEST_UNARY_REQUEST:
            call = self.open("unary_unary", method, request, traceparent=traceparent)
            with contextlib.closing(call):
                return await anext(call)
        call = self.open("stream_stream", method, traceparent=traceparent)
        with contextlib.closing(call):
            await call.write(request)
            await call.write(None)
            [response] = [each async for each in call]
            return response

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
