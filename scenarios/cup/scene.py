"""A cup that is filled, moved and tipped."""

from scenarios.parts import kit
from scenarios.parts.cup import cup
from scenarios.parts.room import room


def build() -> None:
    room(look_at=(0.7, 0, 1.05), distance=2)
    cup()


if __name__ == "__main__":
    kit.save(build)
