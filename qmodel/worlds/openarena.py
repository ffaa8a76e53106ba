"""The game OpenArena as a World: press and release keys, one frame a step."""

from typing import Annotated

import msgspec

from qmodel.errors import QModelError
from qmodel.worlds.openarena_engine import LockStep
from qmodel.worlds.world import Snapshot, World

KEYS = ("forward", "back", "left", "right", "jump", "crouch", "fire")
"""In the order of their bits in cg_statelog.c."""
_SETTLING_FRAMES = 90
_ENDLESS_FALL = -2400  # three seconds of free fall; outside a map, nothing would stop it
_Place = Annotated[float, msgspec.Meta(ge=-65536, le=65536)]  # the bounds of every map


class _Options(msgspec.Struct, forbid_unknown_fields=True):
    map: str = "oa_thor"
    start: tuple[_Place, _Place, _Place, _Place] = (2447, -512, -39, 0)
    """x, y, z and yaw. The game pushes the player about 115 units on from here."""


class OpenArenaWorld(World):
    """One player alone on `map`, beginning at rest near `start`.

    A snapshot is the start of a frame: it shows a key as soon as it is pressed, and the next one
    shows the motion. Nothing observed depends on the seed. The episode ends if the player dies
    or falls off the map.
    """

    actions = tuple(f"{verb} {key}" for key in KEYS for verb in ("press", "release"))

    def __init__(self, **options: object) -> None:
        try:
            self._options = msgspec.convert(options, _Options)
        except msgspec.ValidationError as error:
            raise QModelError(
                f"A bad option for OpenArena: {error}.\n"
                'It takes map = "NAME" and start = [x, y, z, yaw].'
            ) from None
        if self._options.map != _Options().map and "start" not in options:
            raise QModelError(
                f"Say where to begin on {self._options.map!r}: start = [x, y, z, yaw].\n"
                "The game's console command \\viewpos prints them for where you stand."
            )
        self._game: LockStep | None = None

    def reset(self, seed: int = 0) -> Snapshot:
        # Only a new game is sure to repeat: restarting the map keeps the clock that moves lifts.
        self.close()
        self._game = game = LockStep(self._options.map)
        self._variables = game.columns[1:]
        self._held = 0
        # Health begins over its limit and would tick down for 25 s; `give` sets it to the limit.
        game.frame(0, "setviewpos {:f} {:f} {:f} {:f}; give health".format(*self._options.start))
        for _ in range(_SETTLING_FRAMES):
            row = game.frame(0)
        self._began = float(row.partition(b",")[0])
        return self._snapshot(row, ())

    def _advance(self, actions: tuple[str, ...]) -> Snapshot:
        if self._game is None:
            raise QModelError("OpenArena is not running. Reset the world first.")
        for action in actions:
            verb, key = action.split()
            bit = 1 << KEYS.index(key)
            self._held = self._held | bit if verb == "press" else self._held & ~bit
        return self._snapshot(self._game.frame(self._held), actions)

    def _snapshot(self, row: bytes, actions: tuple[str, ...]) -> Snapshot:
        time, *numbers = map(float, row.split(b","))
        values = dict(zip(self._variables, numbers, strict=True))
        dead = values["health"] <= 0 or values["velocity_z"] < _ENDLESS_FALL
        return Snapshot(round(time - self._began, 3), values, actions, terminated=dead)

    def close(self) -> None:
        if self._game:
            self._game.close()
            self._game = None
