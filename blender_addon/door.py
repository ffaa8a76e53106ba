"""The server's socket, and who may come in by it."""

import ipaddress
from pathlib import Path

import zmq
from zmq.utils import z85

from qmodel.errors import QModelError
from qmodel.worlds import wire


class Door:
    """Listens on loopback, or anywhere with CURVE for the clients whose keys it knows."""

    def __init__(self, address: str, key: Path | None, clients: Path | None) -> None:
        if (key is None) != (clients is None):
            raise QModelError("CURVE needs both the server's key and a folder of clients' keys.")
        if key is None and not _is_loopback(address):
            raise QModelError(
                f"Only loopback may be served without CURVE keys, and {address} is not. "
                "Use tcp://127.0.0.1:PORT, or give keys."
            )
        self._context = zmq.Context()
        self._context.linger = 0
        self._socket = socket = self._context.socket(zmq.ROUTER)
        # A message a little over the limit gets an error; ZeroMQ hangs up on a far longer one.
        socket.maxmsgsize = 2 * wire.MAX_MESSAGE
        socket.rcvhwm = 8
        socket.router_mandatory = True
        socket.heartbeat_ivl, socket.heartbeat_timeout = 5_000, 30_000
        self._zap: zmq.Socket[bytes] | None = None
        try:
            if key and clients:
                self._require_keys(key, clients)
            socket.bind(address)
        except (zmq.ZMQError, ValueError, OSError) as error:
            self.close()
            raise QModelError(f"Cannot serve on {address}: {error}.") from None
        self.address = socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def _require_keys(self, key: Path, clients: Path) -> None:
        self._known = {wire.public_key(path) for path in clients.glob("*.key")}
        if not self._known:
            raise ValueError(f"{clients} holds no client's .key file")
        # With no handler here CURVE admits any key. pyzmq's own handlers need a thread or asyncio.
        self._zap = self._context.socket(zmq.REP)
        self._zap.bind("inproc://zeromq.zap.01")
        self._socket.curve_publickey, self._socket.curve_secretkey = wire.key_pair(key)
        self._socket.curve_server = True

    def receive(self, wait: bool) -> list[bytes]:
        """The next message, after its sender's id; empty if there is none and we do not wait."""
        if self._zap:
            while True:
                ready, _, _ = zmq.select([self._zap, self._socket], [], [], None if wait else 0)
                if self._zap not in ready:
                    break
                self._authenticate(self._zap)
        try:
            return self._socket.recv_multipart(0 if wait else zmq.DONTWAIT)
        except zmq.Again:
            return []

    def _authenticate(self, zap: "zmq.Socket[bytes]") -> None:
        """Answer one request of the ZeroMQ Authentication Protocol (RFC 27)."""
        version, request, _, _, _, mechanism, *credentials = zap.recv_multipart()
        known = mechanism == b"CURVE" and z85.encode(credentials[0]) in self._known
        zap.send_multipart([version, request, b"200" if known else b"400", b"", b"", b""])

    def send(self, frames: list[bytes]) -> bool:
        """Send without ever blocking. Says whether the peer is still connected."""
        try:
            self._socket.send_multipart(frames, zmq.DONTWAIT)
        except zmq.ZMQError as error:
            return error.errno != zmq.EHOSTUNREACH
        return True

    def close(self) -> None:
        self._context.destroy()


def _is_loopback(address: str) -> bool:
    host = address.removeprefix("tcp://").rpartition(":")[0]
    try:
        return address.startswith("tcp://") and ipaddress.IPv4Address(host).is_loopback
    except ValueError:
        return False
