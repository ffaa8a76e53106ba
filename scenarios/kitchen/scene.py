"""Every mechanism in one room, with a cat that does unrelated things."""

from scenarios.parts import kit
from scenarios.parts.ball import ball
from scenarios.parts.cat import cat
from scenarios.parts.cup import cup
from scenarios.parts.dishes import dishes
from scenarios.parts.oven import oven
from scenarios.parts.room import room
from scenarios.parts.sink import sink


def build() -> None:
    room()
    sink()
    dishes()
    oven()
    cup()
    ball(1.45, -0.45)["qmodel_measures"] = "height, direction, held"
    cat()


if __name__ == "__main__":
    kit.save(build)
