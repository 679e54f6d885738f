"""Two parties' networks on loopback, and what may lie between them."""

import math
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from vfl.transport.frames import Packet, Type

ROLES = {"bank": {"role": "guest"}, "telco": {"role": "host"}}


def listen(guest):
    return {"bank": f"127.0.0.1:{guest.listen('127.0.0.1:0')}"}


def connect(addresses, *networks):
    with ThreadPoolExecutor() as pool:
        for future in [pool.submit(each.connect, addresses) for each in networks]:
            future.result()


def exchange(guest, host, payload=b"hello"):
    host.links["bank"].send(Packet("greeting", Type.NUMBERS, payload))
    return guest.links["telco"].receive().payload == payload


class Cable:
    """A TCP relay that can be slow, go dead without a sign, or break its connections.

    `rate` is in bytes a second. Each direction of a connection goes dead after `quota` bytes.
    """

    def __init__(self, target, rate=math.inf, quota=math.inf):
        self.server, self.alive, self.sockets = socket.create_server(("127.0.0.1", 0)), True, []
        self.address = f"127.0.0.1:{self.server.getsockname()[1]}"
        self.port, self.rate, self.quota = int(target.split(":")[1]), rate, quota
        # The first bytes of each connection.
        self.openings = []
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        while True:
            caller = self.server.accept()[0]
            with suppress(OSError):
                self.join(caller)

    def join(self, caller):
        self.openings.append(caller.recv(1 << 16, socket.MSG_PEEK))
        pair = [caller, socket.create_connection(("127.0.0.1", self.port))]
        self.sockets += pair
        for ends in (pair, pair[::-1]):
            threading.Thread(target=self.carry, args=ends, daemon=True).start()

    def carry(self, source, sink):
        carried, size = 0, 1 << 16 if self.rate == math.inf else 4096
        with suppress(OSError):
            while (data := source.recv(size)) and self.alive:
                sink.sendall(data[: min(len(data), self.quota - carried)])
                if (carried := carried + len(data)) >= self.quota:
                    return
                time.sleep(len(data) / self.rate)

    def snap(self):
        while self.sockets:
            with self.sockets.pop() as end, suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Proxy(Cable):
    """It answers CONNECT, and leads to its one target whatever name it is asked for."""

    def __init__(self, target, status="200 OK"):
        self.requests, self.status = [], status
        super().__init__(target)

    def join(self, caller):
        request = b""
        while not request.endswith(b"\r\n\r\n") and (letter := caller.recv(1)):
            request += letter
        self.requests.append(request.decode())
        caller.sendall(f"HTTP/1.1 {self.status}\r\n\r\n".encode())
        if self.status.startswith("200"):
            super().join(caller)
        else:
            caller.close()
