"""A ball is lifted and dropped; it bounces and comes to rest."""

from scenarios.parts import kit
from scenarios.parts.ball import ball, floor


def build() -> None:
    kit.physics(fps=60, substeps=2)  # More substeps kill the bounce.
    floor()
    ball()


if __name__ == "__main__":
    kit.save(build)
