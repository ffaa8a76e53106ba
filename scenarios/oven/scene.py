"""An oven with a door and a dial, that heats and cools slowly."""

from scenarios.parts import kit
from scenarios.parts.oven import oven
from scenarios.parts.room import room


def build() -> None:
    room(camera=(-0.6, -2.8, 1.9), look_at=(-1.25, -0.2, 0.45))
    oven()


if __name__ == "__main__":
    kit.save(build)
