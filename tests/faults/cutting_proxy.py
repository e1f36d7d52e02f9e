"""One loopback address for a server that comes and goes, over a network that breaks."""

import contextlib
import random
import select
import socket
import threading


class CuttingProxy:
    def __init__(self, seed):
        self.server_port = None
        self.cut_chance = 0
        self._rng = random.Random(seed)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, client):
        with client, socket.socket() as server, contextlib.suppress(OSError):
            if self.server_port is None:
                return
            server.connect(("127.0.0.1", self.server_port))
            while ready := select.select([client, server], [], [], 60)[0]:
                target = server if ready[0] is client else client
                data = ready[0].recv(1 << 20)
                if not data or self._rng.random() < self.cut_chance:
                    target.sendall(data[: self._rng.randrange(len(data) or 1)])
                    return
                target.sendall(data)
