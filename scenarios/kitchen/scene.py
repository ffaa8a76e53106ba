"""Every mechanism in one room, with a cat that does unrelated things."""

from scenarios.parts import kit
from scenarios.parts.ball import ball
from scenarios.parts.cat import cat
from scenarios.parts.cup import cup
from scenarios.parts.dishes import dishes
from scenarios.parts.oven import oven
from scenarios.parts.room import CROCKERY, LOOSE, room


def build() -> None:
    room(camera=(0.85, -4.4, 3.6), look_at=(-0.05, 0, 0.82), with_sink=True)
    dishes()
    oven()
    cup()
    toy = ball(1.45, -0.45)
    toy["qmodel_measures"] = "height, direction, held"
    toy.rigid_body.collision_collections = kit.layers(LOOSE, CROCKERY)
    cat()


if __name__ == "__main__":
    kit.save(build)
