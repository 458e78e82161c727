"""A TCP relay on loopback that delays what passes through it, as a distant network does."""

import contextlib
import queue
import socket
import threading
import time
from collections.abc import Callable, Iterator


def start_thread(work: Callable[[], None]) -> None:
    def until_closed() -> None:
        with contextlib.suppress(OSError):
            work()
    threading.Thread(target=until_closed, daemon=True).start()


def forward(source: socket.socket, sink: socket.socket, seconds: float) -> None:
    """Reading goes on during the delay, so the relay limits no bandwidth."""
    on_the_way: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def receive() -> None:
        try:
            while data := source.recv(1 << 16):
                on_the_way.put((time.monotonic() + seconds, data))
        finally:
            on_the_way.put((0, b""))

    def deliver() -> None:
        for due, data in iter(on_the_way.get, (0, b"")):
            time.sleep(max(due - time.monotonic(), 0))
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
    start_thread(receive)
    start_thread(deliver)


@contextlib.contextmanager
def delayed(address: str, round_trip_seconds: float) -> Iterator[str]:
    """Gives an address that leads to `address`."""
    host, _, port = address.rpartition(":")
    with contextlib.ExitStack() as sockets:
        listener = sockets.enter_context(socket.create_server(("127.0.0.1", 0)))

        def accept() -> None:
            while True:
                near = sockets.enter_context(listener.accept()[0])
                far = sockets.enter_context(socket.create_connection((host, int(port))))
                forward(near, far, round_trip_seconds / 2)
                forward(far, near, round_trip_seconds / 2)
        start_thread(accept)
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)
