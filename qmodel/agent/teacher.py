"""Play a teacher's script in a world."""

import random
from collections.abc import Iterator
from itertools import chain, zip_longest

from qmodel.agent.script import Block, Command, Do, Reset, Script, Wait
from qmodel.errors import QModelError, suggest
from qmodel.planning.goal import met
from qmodel.worlds.world import Snapshot, World

__all__ = ["Script", "teach"]

Step = tuple[str, ...] | None
"""The actions of one step of the world; None resets it."""


def teach(world: World, script: Script, seed: int = 0) -> Iterator[Snapshot]:
    """Reset the world and play the script. A snapshot at time 0 begins an episode."""
    teacher = _Teacher(script, random.Random(seed), world.reset(seed))
    teacher.rehearse(world)
    yield teacher.snapshot
    for step in teacher.steps(script.body):
        if step is None or teacher.snapshot.ended:
            teacher.snapshot = world.reset(teacher.random.getrandbits(31))
            yield teacher.snapshot
        if step is not None:
            before, teacher.snapshot = teacher.snapshot.time, world.step(step)
            teacher.tick = teacher.snapshot.time - before
            teacher.clock += teacher.tick
            yield teacher.snapshot


class _Teacher:
    def __init__(self, script: Script, choices: random.Random, snapshot: Snapshot) -> None:
        self.script, self.random, self.snapshot = script, choices, snapshot
        self.clock = self.tick = 0.0

    def rehearse(self, world: World) -> None:
        """Find a mistyped name now, and not minutes into the run."""
        for command in self.script:
            if isinstance(command, Do):
                for action in command.actions:
                    if action not in world.actions:
                        cure = suggest(action, world.actions)
                        raise self.script.error(
                            command.line, f"There is no action {action!r}. {cure}"
                        )
            elif isinstance(command, Wait):
                try:
                    met(command.until, self.snapshot.values)
                except QModelError as error:
                    raise self.script.error(command.line, str(error)) from None

    def steps(self, command: Command) -> Iterator[Step]:
        match command:
            case Do():
                yield command.actions
            case Reset():
                yield None
            case Wait():
                yield from self._wait(command)
            case Block(order="together"):
                for steps in zip_longest(*map(self.steps, command.commands), fillvalue=()):
                    done = chain.from_iterable(step or () for step in steps)
                    yield None if None in steps else tuple(dict.fromkeys(done))
            case Block():
                size = 1 if command.order == "choose" else len(command.commands)
                for _ in range(command.times):
                    ordered = command.order == "in order"
                    for child in (
                        command.commands if ordered else self.random.sample(command.commands, size)
                    ):
                        yield from self.steps(child)

    def _wait(self, wait: Wait) -> Iterator[Step]:
        end = self.clock + self.random.uniform(wait.shortest, wait.longest)
        while not (wait.until and met(wait.until, self.snapshot.values)):
            # The nearest step, so that a recorded wait replays exactly despite rounding.
            if self.clock + self.tick / 2 >= end:
                if wait.required:
                    goal = ", ".join(map(str, wait.until))
                    raise self.script.error(
                        wait.line,
                        f"{goal} did not come in {wait.longest:g} s. "
                        "Add `within SECONDS` to wait longer, or to go on without it.",
                    )
                return
            yield ()
