"""A cup that is filled, moved and tipped."""

from scenarios.parts import kit
from scenarios.parts.cup import cup
from scenarios.parts.room import room


def build() -> None:
    room(camera=(0.9, -1.2, 2.3), look_at=(0.72, 0, 1.08))
    cup()


if __name__ == "__main__":
    kit.save(build)
