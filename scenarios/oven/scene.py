"""An oven with a door and a dial, that heats and cools slowly."""

from scenarios.parts import kit
from scenarios.parts.oven import oven
from scenarios.parts.room import room


def build() -> None:
    room(look_at=(-1.2, 0, 0.45), distance=3.2)
    oven()


if __name__ == "__main__":
    kit.save(build)
