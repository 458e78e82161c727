"""Python's stock gRPC client, on the stubs that the release build generates."""

import contextlib
import importlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .tools import RELEASE, BenchmarkError


def module(name: str) -> Any:
    """Imports late, since the build has to come first."""
    folder = str(RELEASE / "tests" / "e2e")
    if folder not in sys.path:
        sys.path.append(folder)
    return importlib.import_module(name)


def messages() -> Any:
    return module("threadmill.v1.executor_pb2")


@contextlib.contextmanager
def connect(address: str) -> Iterator[Any]:
    """A stub on a connection of its own."""
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1),
               ("grpc.max_receive_message_length", -1)]
    with module("grpc").insecure_channel(address, options) as channel:
        yield module("threadmill.v1.executor_pb2_grpc").ExecutorServiceStub(channel)


def update(stub: Any, **settings: object) -> None:
    stub.UpdatePool(messages().UpdatePoolRequest(settings=settings,
                                                 update_mask={"paths": list(settings)}))


def stats(stub: Any) -> Any:
    return stub.Stats(messages().StatsRequest()).pools[0]


def enqueue(stub: Any, keys: Sequence[str], **fields: Any) -> None:
    """Submits a task for each key, and returns once all are admitted."""
    enqueue_items(stub, [{"key": key, **fields} for key in keys])


def enqueue_items(stub: Any, items: Sequence[Mapping[str, object]]) -> None:
    batches = (messages().SubmitStreamRequest(items=items[i:i + 1000])
               for i in range(0, len(items), 1000))
    for response in stub.SubmitStream(batches):
        if response.results[-1].HasField("refusal"):
            raise BenchmarkError(response.results[-1].refusal.message)
