"""Quick worlds to plan in, and the models that are learned from random play in them."""

import random
from dataclasses import replace
from functools import cache

import qmodel
from qmodel.worlds.world import Snapshot, World


class Simulated(World):
    """Ten rows a second. An action fails with the chance `clumsy`, and always if it is `dead`."""

    def __init__(self, clumsy=0.0, dead=()):
        self.clumsy, self.dead = clumsy, dead

    def reset(self, seed=0):
        self.random, self.row = random.Random(seed), 0
        self.begin()
        return Snapshot(0.0, self.values())

    def _advance(self, actions):
        self.row += 1
        self.tick(
            {a for a in actions if a not in self.dead and self.random.random() >= self.clumsy}
        )
        return Snapshot(round(self.row / 10, 1), self.values(), actions)

    def close(self):
        pass


class Basin(Simulated):
    """A tap whose water lands `delay` rows later, and a button that toggles a hidden plug."""

    actions = ("push tap", "push button")
    delay = 2

    def begin(self):
        self.on, self.open, self.level, self.falling = False, False, 0, [0] * self.delay

    def tick(self, done):
        self.on ^= "push tap" in done
        self.open ^= "push button" in done
        self.falling.append(int(self.on))
        self.level = min(max(self.level + self.falling.pop(0) - 3 * self.open, 0), 60)

    def values(self):
        return {"tap.on": float(self.on), "water.level": float(self.level)}


class Guarded(Basin):
    """The tap may not be pushed in the first `locked` rows, nor the button under water."""

    def __init__(self, locked):
        super().__init__()
        self.locked = locked

    def reset(self, seed=0):
        return self._masked(super().reset(seed))

    def _advance(self, actions):
        assert set(actions) <= set(self.allowed)
        return self._masked(super()._advance(actions))

    def _masked(self, snapshot):
        self.allowed = ("push tap",) * (self.row >= self.locked) + ("push button",) * (
            not self.level
        )
        return replace(snapshot, allowed=self.allowed)


class Scullery(Basin):
    """A basin, a plate that gets clean in its water, and an unrelated oven."""

    actions = (*Basin.actions, "dip plate", "lift plate", "soil plate", "push oven")

    def begin(self):
        super().begin()
        self.dipped, self.dirt, self.lit, self.heat = False, 20, False, 20.0

    def tick(self, done):
        super().tick(done)
        self.dipped = (self.dipped or "dip plate" in done) and "lift plate" not in done
        self.dirt = max(self.dirt - (self.dipped and self.level > 0), 0)
        if "soil plate" in done and not self.dipped:
            self.dirt = 20
        self.lit ^= "push oven" in done
        self.heat = min(max(self.heat + (3.5 if self.lit else -5.5), 20), 200)

    def values(self):
        plate = {"plate.dipped": float(self.dipped), "plate.dirt": self.dirt / 20}
        return super().values() | plate | {"oven.on": float(self.lit), "oven.heat": self.heat}


def play(world, rows, seed=0, pause=60):
    """Reset the world, and try each action about once in `pause` rows."""
    choices, snapshots = random.Random(seed), [world.reset(seed)]
    for _ in range(rows):
        acting = choices.random() < len(world.actions) / pause
        snapshots.append(world.step([choices.choice(world.actions)] if acting else []))
    return snapshots


def log_of(snapshots):
    log = {name: [row.values[name] for row in snapshots] for name in snapshots[0].values}
    done = [" & ".join(row.actions) for row in snapshots]
    return log | {"time": [row.time for row in snapshots], "action": done}


@cache
def model_of(kind, rows=12_000, pause=80):
    return qmodel.learn(log_of(play(kind(), rows, pause=pause)))


class Automaton(World):
    """`moves` gives, for a state and an action, the chance of each next state.

    A state is seen by its name up to any "/", so "hall/1" and "hall/2" look alike.
    """

    def __init__(self, moves, starts):
        self.moves, self.starts = moves, starts
        self.actions = sorted({action for _, action in moves})

    def reset(self, seed=0):
        self.random, self.row = random.Random(seed), 0
        self.state = self.random.choice(self.starts)
        return self._snapshot(())

    def _advance(self, actions):
        self.row += 1
        for action in actions:
            chances = self.moves.get((self.state, action), {self.state: 1})
            self.state = self.random.choices(list(chances), list(chances.values()))[0]
        return self._snapshot(actions)

    def _snapshot(self, actions):
        return Snapshot(float(self.row), {"place": self.state.partition("/")[0]}, actions)

    def close(self):
        pass

    def learned(self, episodes, length, **options):
        rows = [row for seed in range(episodes) for row in play(self, length, seed, pause=1)]
        episode = [seed for seed in range(episodes) for _ in range(length + 1)]
        return qmodel.learn(log_of(rows) | {"episode": episode}, **options)
