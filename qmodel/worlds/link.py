"""The client's end of the wire: numbered requests, sent again until they are answered."""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from socket import AF_INET, getaddrinfo
from typing import Any
from urllib.parse import urlsplit

import zmq

from qmodel.errors import QModelError
from qmodel.worlds import wire
from qmodel.worlds.keys import Keys, load_keys

__all__ = ["Keys", "Link", "load_keys"]

RESEND = 0.25
"""Seconds to wait for an answer before asking again."""


class Link:
    """Gives up after `patience` seconds of silence, or as soon as `check_alive` raises."""

    def __init__(
        self,
        address: str,
        patience: float,
        keys: Keys | None = None,
        check_alive: Callable[[], None] = lambda: None,
    ) -> None:
        self._address, self._patience, self._check_alive = address, patience, check_alive
        self._header: wire.Message = {"protocol": wire.PROTOCOL, "client": secrets.token_hex(8)}
        self._number = 0
        self._unanswered = False
        self.finished = False
        """Whether the last answer was that the person has ended the run."""
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
        self._socket = socket
        socket.linger = socket.sndtimeo = 0
        socket.rcvtimeo = int(RESEND * 1000)
        socket.maxmsgsize = wire.MAX_MESSAGE
        try:
            if not address.startswith("tcp://"):
                raise ValueError("an address looks like tcp://127.0.0.1:5555")
            socket.ipv6 = _needs_ipv6(address)
            if keys:
                socket.curve_publickey, socket.curve_secretkey = keys.public, keys.secret
                socket.curve_serverkey = keys.peers[0]
            socket.connect(address)
        except (zmq.ZMQError, ValueError, OSError) as error:
            socket.close()
            raise QModelError(f"Cannot connect to {address}: {error}.") from None

    def ask(self, op: str, **fields: Any) -> wire.Message:
        if self._socket.closed:
            raise QModelError("This world is closed.")
        if self._unanswered:
            # Blender may have taken that step, and to go on would drop its snapshot.
            raise QModelError("An earlier request to Blender was never answered. Run it again.")
        request = self._request(op, fields)
        self._unanswered = True
        reply = self._exchange(request)
        self._unanswered = False
        if reply.get("protocol") != wire.PROTOCOL:
            raise QModelError(wire.other_protocol(wire.PROTOCOL, reply.get("protocol")))
        self.finished = bool(reply.get("finished"))
        if "error" in reply:
            kind = wire.Finished if self.finished else QModelError
            raise kind("".join(filter(str.isprintable, str(reply["error"]))))
        self._header["run"] = reply.get("run")
        return reply

    def _request(self, op: str, fields: wire.Message) -> list[bytes]:
        self._number += 1
        return [b"", wire.encode({**self._header, "n": self._number, "op": op, **fields})]

    def _exchange(self, request: list[bytes]) -> wire.Message:
        # Silence is counted in waits, so a suspended laptop does not use up our patience.
        for _ in range(max(1, round(self._patience / RESEND))):
            with suppress(zmq.Again):
                self._socket.send_multipart(request)
            resend_at = time.monotonic() + RESEND
            with suppress(zmq.Again):
                while time.monotonic() < resend_at:
                    reply = wire.decode(self._socket.recv_multipart()[-1])
                    if reply.get("n") == self._number or reply.get("protocol") != wire.PROTOCOL:
                        return reply
            self._check_alive()
        if "run" in self._header:
            cure = "It has frozen or was closed; start it and run again."
        else:
            cure = "Check that the add-on is serving there, and that both ends have the same keys."
        raise QModelError(f"Blender at {self._address} was silent for {self._patience:g} s. {cure}")

    def close(self) -> None:
        """Say goodbye, without waiting for an answer, so that the next client is let in."""
        if not self._socket.closed:
            with suppress(zmq.Again):
                self._socket.send_multipart(self._request("bye", {}))
            self._socket.close(linger=100)


def _needs_ipv6(address: str) -> bool:
    """Not if the host has IPv4: ZeroMQ would try only ::1 for localhost, and miss 127.0.0.1."""
    return all(family != AF_INET for family, *_ in getaddrinfo(urlsplit(address).hostname, None))
