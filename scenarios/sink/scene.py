"""A sink that fills, stands, overflows and drains."""

from scenarios.parts import kit
from scenarios.parts.sink import sink


def build() -> None:
    kit.physics(fps=10, substeps=12)  # The tap gives one sphere a frame.
    sink()


if __name__ == "__main__":
    kit.save(build)
