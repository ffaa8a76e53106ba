"""The add-on's end of the wire. It serves a stage to one client at a time."""

import secrets
from collections.abc import Callable

from qmodel.errors import QModelError
from qmodel.worlds import wire
from qmodel.worlds.keys import Keys
from qmodel.worlds.wire import Message, field

from .door import Door
from .render import render
from .stage import Stage

Op = Callable[[Message], Message]


class Server:
    """Answers requests whenever `serve` is called: Blender allows no threads."""

    def __init__(
        self, stage: Stage, address: str = wire.LOOPBACK, keys: Keys | None = None
    ) -> None:
        self.stage = stage
        self.ops: dict[str, Op] = {
            "hello": self._hello,
            "reset": self._reset,
            "step": self._step,
            "watch": self._watch,
            "picture": self._picture,
            "bye": self._bye,
        }
        """All that a request can reach. Each takes the request and gives the reply's fields."""
        self.client: str | None = None
        """The id of the client that is being served."""
        self._door = Door(address, keys)
        self.address = self._door.address
        self._run = secrets.token_hex(8)
        self._peer = b""
        self._number, self._reply = 0, b""

    def serve(self, wait: float | None = None) -> bool:
        """Answer one request, if it comes within `wait` seconds. Says whether one did."""
        frames = self._door.receive(wait)
        if frames:
            self._door.send([*frames[:-1], self._answer(frames[0], frames[-1])])
        return bool(frames)

    def close(self) -> None:
        self._door.close()

    def _answer(self, peer: bytes, frame: bytes) -> bytes:
        number = None
        try:
            request = wire.decode(frame)
            number = field(request, "n", int)
            self._admit(request, peer)
            if number < self._number:
                raise QModelError(f"Request {number} came late, after request {self._number}.")
        except QModelError as error:
            return self._encode(number, {"error": str(error)})
        if number > self._number:
            self._number, self._reply = number, self._carry_out(request)
        return self._reply

    def _admit(self, request: Message, peer: bytes) -> None:
        if request.get("protocol") != wire.PROTOCOL:
            raise QModelError(wire.other_protocol(request.get("protocol"), wire.PROTOCOL))
        client, op = field(request, "client", str), field(request, "op", str)
        if request["n"] < 1:
            raise QModelError("Requests are numbered from 1.")
        if op != "hello" and field(request, "run", str) != self._run:
            raise QModelError("Blender was restarted, and its world with it. Run again.")
        if client != self.client:
            if op != "hello":
                raise QModelError("Blender is no longer ours: another client took over. Run again.")
            # A client that died without a goodbye must not lock the next one out.
            if self.client is not None and self._door.send([self._peer, b"", self._encode(0, {})]):
                raise QModelError("Blender is serving another client. End that one first.")
            self.client, self._number = client, 0
        self._peer = peer

    def _carry_out(self, request: Message) -> bytes:
        try:
            if request["op"] not in self.ops:
                raise QModelError(f"There is no request {request['op']!r:.50}.")
            return self._encode(request["n"], self.ops[request["op"]](request))
        except wire.Finished as why:
            return self._encode(request["n"], {"error": str(why), "finished": True})
        except QModelError as error:
            reason = str(error)
        except Exception as error:  # Whatever went wrong, the client hears of it and we go on.
            reason = f"Blender could not {request['op']}: {type(error).__name__}: {error}"
        return self._encode(request["n"], {"error": reason[:500]})

    def _encode(self, number: int | None, fields: Message) -> bytes:
        return wire.encode({"protocol": wire.PROTOCOL, "run": self._run, "n": number, **fields})

    def _hello(self, request: Message) -> Message:
        self.stage.watch({})
        return {"actions": self.stage.actions, "attended": False}

    def _reset(self, request: Message) -> Message:
        noise, clumsy = field(request, "noise", float), field(request, "clumsy", float)
        if not (0 <= noise <= 1 and 0 <= clumsy <= 1):
            raise QModelError("Noise and clumsiness lie from 0 to 1.")
        return wire.pack_snapshot(self.stage.reset(field(request, "seed", int), noise, clumsy))

    def _step(self, request: Message) -> Message:
        return wire.pack_snapshot(self.stage.step(field(request, "actions", list)))

    def _watch(self, request: Message) -> Message:
        self.stage.watch(wire.unpack_senses(field(request, "senses", dict)))
        return {}

    def _picture(self, request: Message) -> Message:
        return {"picture": wire.pack_picture(render(self.stage.physics.scene))}

    def _bye(self, request: Message) -> Message:
        self.client = None
        return {}
