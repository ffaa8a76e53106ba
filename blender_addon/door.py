"""The server's socket, and who may come in by it."""

import ipaddress

import zmq
from zmq.utils import z85

from qmodel.errors import QModelError
from qmodel.worlds import wire
from qmodel.worlds.keys import Keys


class Door:
    """Listens on loopback, or anywhere with CURVE for the clients whose keys it knows."""

    def __init__(self, address: str, keys: Keys | None = None) -> None:
        if keys is None and not is_loopback(address):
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
        socket.ipv6 = ":" in _host(address)
        socket.heartbeat_ivl, socket.heartbeat_timeout = 5_000, 30_000
        self._zap: zmq.Socket[bytes] | None = None
        try:
            if keys:
                self._require_keys(keys)
            socket.bind(address)
        except zmq.ZMQError as error:
            self.close()
            raise QModelError(
                f"Cannot serve on {address}: {zmq.strerror(error.errno or 0)}. Try another port."
            ) from None
        self.address = socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def _require_keys(self, keys: Keys) -> None:
        self._known = keys.peers
        # With no handler here CURVE admits any key. pyzmq's own handlers need a thread or asyncio.
        self._zap = self._context.socket(zmq.REP)
        self._zap.bind("inproc://zeromq.zap.01")
        self._socket.curve_publickey, self._socket.curve_secretkey = keys.public, keys.secret
        self._socket.curve_server = True

    def receive(self, wait: float | None) -> list[bytes]:
        """The next message, after its sender's id; empty if none comes within `wait` seconds."""
        sockets = [self._socket, self._zap] if self._zap else [self._socket]
        ready, _, _ = zmq.select(sockets, [], [], wait)
        if self._zap and self._zap in ready:
            self._authenticate(self._zap)
        return self._socket.recv_multipart() if self._socket in ready else []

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


def is_loopback(address: str) -> bool:
    """Whether only this machine can reach it. A name might stand for any interface."""
    try:
        return address.startswith("tcp://") and ipaddress.ip_address(_host(address)).is_loopback
    except ValueError:
        return False


def _host(address: str) -> str:
    return address.removeprefix("tcp://").rpartition(":")[0].strip("[]")
