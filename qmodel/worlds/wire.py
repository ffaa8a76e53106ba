"""The protocol between qmodel and its Blender add-on, as docs/protocol.md describes it.

The add-on bundles this file, so it uses only the standard library and pyzmq.
"""

import base64
import json
import math
import struct
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, TypeVar, cast

from qmodel.errors import QModelError
from qmodel.perception.space import Value
from qmodel.perception.triples import Sense, Triple
from qmodel.worlds.world import Snapshot

PROTOCOL = 1
MAX_MESSAGE = 4 << 20
"""Bytes in one message, either way."""
MAX_WINDOW = 100_000
"""Rows that a Sense may ask the add-on to remember."""
MAX_PIXELS = 16_000_000
"""In a graph for the panel."""
LOOPBACK = "tcp://127.0.0.1:*"
"""Any free port that only this machine can reach."""

Message = dict[str, Any]
T = TypeVar("T")

_to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Finished(QModelError):
    """The person at Blender has ended the run. Every snapshot before this is sound."""


def encode(message: Message) -> bytes:
    return _within_limit(_to_json(message).encode())


def decode(frame: bytes) -> Message:
    try:
        message = json.loads(_within_limit(frame))
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise QModelError("A message must be one JSON object.")
    return message


def _within_limit(frame: bytes) -> bytes:
    if len(frame) > MAX_MESSAGE:
        raise QModelError(f"A message of {len(frame):,} bytes is over the limit, {MAX_MESSAGE:,}.")
    return frame


def field(message: Message, name: str, kind: type[T]) -> T:
    """A field that the message must have. JSON has one kind of number, so 1 will do for 1.0."""
    value: Any = message.get(name)
    if type(value) is not kind and not (kind is float and type(value) is int):
        raise QModelError(f"The message needs {name!r}, of type {kind.__name__}.")
    return cast(T, value)


def other_protocol(client: object, server: object) -> str:
    return (
        f"qmodel speaks protocol {client!r:.20} and the add-on protocol {server!r:.20}. "
        "Install the add-on that `qmodel addon` builds."
    )


def pixels(png: bytes) -> int:
    """How many its header declares, which a few bytes can make more than memory holds."""
    if not png.startswith(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR") or len(png) < 24:
        raise QModelError("The graph must be a PNG.")
    return int(math.prod(struct.unpack_from(">II", png, 16)))


def pack_picture(picture: bytes) -> str:
    return base64.b64encode(picture).decode()


def unpack_picture(message: Message) -> bytes:
    try:
        return base64.b64decode(field(message, "picture", str), validate=True)
    except ValueError:
        raise QModelError("A picture must travel as base 64.") from None


def pack_snapshot(snapshot: Snapshot) -> Message:
    return {
        "time": snapshot.time,
        "values": _finite(snapshot.values),
        "actions": snapshot.actions,
        "truth": _finite(snapshot.truth),
        "triples": snapshot.triples,
        "ended": snapshot.ended,
        "truncated": snapshot.truncated,
    }


def unpack_snapshot(message: Message) -> Snapshot:
    triples = message["triples"]
    return Snapshot(
        float(message["time"]),
        _values(message["values"]),
        tuple(message["actions"]),
        _values(message["truth"]),
        None if triples is None else {name: Triple(*parts) for name, parts in triples.items()},
        bool(message["ended"]),
        truncated=bool(message.get("truncated")),
    )


def pack_senses(senses: Mapping[str, Sense]) -> Message:
    return {
        name: asdict(sense, dict_factory=lambda fields: _finite(dict(fields)))
        for name, sense in senses.items()
    }


def unpack_senses(message: Message) -> dict[str, Sense]:
    senses = {name: Sense.from_json(data) for name, data in message.items()}
    for sense in senses.values():
        if not (0 <= sense.window <= MAX_WINDOW and 1 <= sense.smoothing <= MAX_WINDOW):
            raise QModelError(f"A window is 0 to {MAX_WINDOW:,} rows, and smoothing at least 1.")
        if not (0 <= sense.tolerance < math.inf and 0 <= sense.margin < math.inf):
            raise QModelError("A tolerance or a margin must be a number, 0 or more.")
    return senses


def _finite(values: Mapping[str, Any]) -> Message:
    """JSON has no NaN or infinity: they travel as null."""
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in values.items()
    }


def _values(values: Message) -> dict[str, Value]:
    return {name: math.nan if value is None else value for name, value in values.items()}
