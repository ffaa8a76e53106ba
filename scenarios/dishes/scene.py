"""A dirty plate, and the sink that cleans it."""

from scenarios.parts import kit
from scenarios.parts.dishes import dishes
from scenarios.parts.room import room


def build() -> None:
    room(camera=(0, -1, 2.2), look_at=(-0.2, 0, 0.9), with_sink=True)
    dishes()


if __name__ == "__main__":
    kit.save(build)
