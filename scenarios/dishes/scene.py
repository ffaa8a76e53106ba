"""A dirty plate, and the sink that cleans it."""

from scenarios.parts import kit
from scenarios.parts.dishes import dishes
from scenarios.parts.room import room
from scenarios.parts.sink import sink


def build() -> None:
    room(look_at=(-0.15, 0, 0.9), distance=2)
    sink()
    dishes()


if __name__ == "__main__":
    kit.save(build)
