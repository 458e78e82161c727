"""A TCP relay on loopback whose connections can be made to hang."""

import contextlib
import socket
import threading


class Relay:
    """A connection that has hung stays open and silent for good, as after a lost route."""

    def __init__(self, target_port, edit=lambda data: data):
        self.edit = edit
        self.target_port = target_port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.sockets = [self.listener]
        self.hung = threading.Event()  # Each connection keeps the one that it was made under.
        threading.Thread(target=self.accept, daemon=True).start()

    def hang(self):
        self.hung.set()

    def heal(self):
        self.hung = threading.Event()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                try:
                    far = socket.create_connection(("127.0.0.1", self.target_port))
                except ConnectionError:
                    near.close()
                    continue
                self.sockets += [near, far]
                for source, sink in ((near, far), (far, near)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self.copy, args=(source, sink, self.hung),
                                     daemon=True).start()

    def copy(self, source, sink, hung):
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 16)) and not hung.is_set():
                sink.sendall(self.edit(data))
            if not hung.is_set():
                sink.shutdown(socket.SHUT_WR)

    def close(self):
        for each in self.sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
