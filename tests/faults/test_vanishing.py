"""Peers that vanish without closing their connections."""

import contextlib
import ctypes
import socket
import struct
import subprocess
import threading
import time

from backend import Backend
from harness import BINARY, eventually, state
from relay import Relay

SO_ATTACH_FILTER = 26


def drop_all_packets(connection):
    keep_nothing = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0))
    connection.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER,
                          struct.pack("HP", 1, ctypes.addressof(keep_nothing)))


def test_each_side_notices_within_a_minute_and_a_slow_peer_is_left_alone(serve):
    """All in one test, since each takes most of that minute."""
    over = threading.Event()

    def respond(call):
        if call.body == b"vanish":
            drop_all_packets(call.connection)
        over.wait()
        call.answer(200)
    with Backend(respond) as backend, contextlib.ExitStack() as stack:
        stack.callback(over.set)
        server = serve({"pools": {"default": {"core_size": 3}}, "handlers": {
            "sleep": {"builtin": "sleep"}, "http": {"http": backend.url}}})
        relay = stack.enter_context(contextlib.closing(Relay(int(server.address.split(":")[1]))))

        def submit(address, handler, payload):
            count = len(server.call("ListTasks").tasks)
            client = subprocess.Popen(
                [BINARY, "submit", handler, "--payload", payload, "--address", address])
            stack.callback(client.kill)
            return client, eventually(lambda: server.call("ListTasks").tasks[count:])[0]
        patient, _ = submit(server.address, "http", "slow")
        cut_off, abandoned = submit(f"127.0.0.1:{relay.port}", "sleep", "1h")
        _, unanswered = submit(server.address, "http", "vanish")
        relay.hang()
        deadline = time.monotonic() + 60
        assert cut_off.wait(60) == 3
        assert state(server.result(abandoned)) == "CANCELLED"
        assert server.result(unanswered).failure.reason == "HTTP_ERROR"
        assert time.monotonic() < deadline
        over.set()
        assert patient.wait(10) == 0
        server.close()
