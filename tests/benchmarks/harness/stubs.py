"""Python's stock gRPC client, on the stubs that the release build generates."""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from typing import Any

from .tools import RELEASE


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
