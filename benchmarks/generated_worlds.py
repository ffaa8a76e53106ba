"""Small worlds whose truth is known. `kind` picks a world's constants, and `seed` its run.

Each gives a log, as a dict of arrays, and the hidden value in each row.
"""

import math
import re
from pathlib import Path

import numpy as np


def _log(rows, names, tick=0.1):
    columns = {
        name: np.array(column) for name, column in zip(names, zip(*rows, strict=True), strict=True)
    }
    truth = columns.pop("truth", None)
    return {"time": np.arange(len(rows)) * tick, **columns}, truth


def _doings(random, actions, rows, gap):
    """An action now and then, at random."""
    return np.where(random.random(rows) < 1 / gap, random.choice(actions, rows), "").tolist()


def tank(kind=0, seed=0, rows=12_000, fail=0.0, noise=None, latch=False):
    """A pump fills it, and a hidden valve drains it."""
    constants, random = np.random.default_rng([kind, 1]), np.random.default_rng([kind, seed])
    top, fill = 10 ** constants.uniform(0, 3), constants.uniform(0.012, 0.03)
    drain = fill * constants.uniform(1.6, 3)
    noise = constants.choice([0, 0.004, 0.012]) if noise is None else noise
    valve_actions = ["open valve", "close valve"] if latch else ["press button"]
    level, pump, valve, log = 0.0, 0, 0, []
    for action in _doings(random, ["switch pump", *valve_actions], rows, 45):
        if action and random.random() >= fail:
            pump ^= action == "switch pump"
            valve = {"press button": 1 - valve, "open valve": 1, "close valve": 0}.get(
                action, valve
            )
        level = min(max(level + fill * pump - drain * valve, 0), 1)
        log.append((action, pump, top * (level + noise * random.normal()), valve))
    return _log(log, ["action", "pump.on", "tank.level", "truth"])


def dial(positions, shows, seed=0, rows=8000, fail=0.0):
    """A hidden dial that `turn` steps round. It `shows` as one of:

    flash: `press` flashes a lamp at position 0. lamp: it sets the lamp, on only at position 0.
    click: the lamp is lit while the dial is at 0. odds: `press` lights it by a chance that depends
    on the position. back: as lamp, and `turn back` steps the other way. chance: as odds, but the
    dial has no say, so that nothing is hidden.
    """
    random = np.random.default_rng([positions, seed])
    actions = ["turn dial", "press button", *(["turn back"] if shows == "back" else [])]
    position, lamp, log = 0, 0, []
    for action in _doings(random, actions, rows, 4):
        if action.startswith("turn") and random.random() >= fail:
            position = (position + (1 if action == "turn dial" else -1)) % positions
        if shows == "click":
            lamp = position == 0
        elif action == "press button":
            odds = {"odds": 0.9 - 0.8 * position / (positions - 1), "chance": 0.5}
            lamp = random.random() < odds.get(shows, position == 0)
        elif shows == "flash":
            lamp = 0
        log.append((action, int(lamp), position))
    return _log(log, ["action", "lamp", "truth"])


def ideal_dial_tracker(log, positions, shows, fail):
    """The likeliest position in each row, to one who knows how a lamp or a click dial works."""
    belief, at_zero, found = np.eye(positions)[0], np.arange(positions) == 0, []
    for action, lamp in zip(log["action"], log["lamp"], strict=True):
        if action == "turn dial":
            belief = fail * belief + (1 - fail) * np.roll(belief, 1)
        if shows == "click" or action == "press button":
            belief = belief * (at_zero == lamp)
        belief = belief / belief.sum()
        found.append(belief.argmax())
    return np.array(found)


def workshop_constants(kind):
    """The noise, the light's period, the paces of fill, drain and heat, and the actions' gap."""
    constants = np.random.default_rng([kind, 2])
    noise, period = constants.uniform(0.003, 0.02), constants.integers(3, 40)
    return noise, period, *constants.uniform(0.008, 0.03, 3), constants.uniform(40, 120)


def workshop(kind=0, seed=0, rows=20_000, broken_at=math.inf):
    """Two unrelated noisy machines beside a blinking light, a drifting sensor and a clock."""
    random = np.random.default_rng([kind, seed, 2])
    noise, period, fill, drain, ease, gap = workshop_constants(kind)
    level, warmth, pump, heater, drift, log = 0.0, 0.0, 0, 0, 0.0, []
    for row, action in enumerate(_doings(random, ["switch pump", "switch heater"], rows, gap)):
        pump ^= action == "switch pump"
        heater ^= action == "switch heater"
        level = min(max(level + (fill * (row < broken_at) if pump else -drain), 0), 1)
        warmth += 2 * ease * (heater - warmth)
        drift += random.normal()
        errors = noise * random.normal(size=2)
        measured = 80 * (level + errors[0]), 20 + 150 * (warmth + errors[1])
        log.append((action, pump, heater, *measured, row // period % 2, drift, row // 10 % 60))
    names = ["action", "pump", "heater", "level", "temperature", "light", "drift", "seconds"]
    return _log(log, names)


def ball(seed=0, every=1, drops=40):
    """Lifted, held, dropped, bouncing and at rest; seen in `every`th of 60 frames a second."""
    random, frames = np.random.default_rng([seed, 3]), []
    for _ in range(drops):
        top = random.uniform(2, 4)
        frames += [("", 0, 0.0, 0.0)] * random.integers(60, 120)
        frames += [("" if n else "lift ball", 1, 2 * n / 60, 2.0) for n in range(int(top * 30))]
        frames += [("", 1, top, 0.0)] * random.integers(60, 120)
        height, speed, action = top, 0.0, "drop ball"
        while height or speed:
            speed -= 9.81 / 60
            height += speed / 60
            if height <= 0:
                height, speed = (0.0, 0.0) if speed > -2 else (1e-3, -0.65 * speed)
            frames.append((action, 0, height, speed))
            action = ""
    log = [
        (
            " & ".join(filter(None, (frame[0] for frame in frames[at - every : at]))),
            *frames[at - 1][1:],
        )
        for at in range(every, len(frames), every)
    ]
    return _log(log, ["action", "ball.held", "ball.height", "ball.velocity"], every / 60)


def thermostat(seed=0, rows=15_000, noise=0.03):
    """No actions: a heater that switches itself at 19 and 22 degrees."""
    random, warmth, heater, log = np.random.default_rng([seed, 4]), 20.0, 0, []
    for _ in range(rows):
        heater = 1 if warmth < 19 else 0 if warmth > 22 else heater
        warmth += 0.004 * (heater * 25 + 10 - warmth) + 0.005 * random.normal()
        log.append((heater, warmth + noise * random.normal(), random.normal()))
    return _log(log, ["heater", "temperature", "static"], 1)


def slow_and_fast(seed=0, rows=200_000):
    """A lamp that follows its switch in 10 rows, and a reservoir that takes 10,000 to fill."""
    random = np.random.default_rng([seed, 5])
    actions = _doings(random, ["flip switch"], rows, 40)
    for row in np.cumsum(random.integers(13_000, 20_000, rows // 20_000)):
        actions[row] = "move sluice"
    switch, sluice, glow, water, log = 0, 0, 0.0, 0.0, []
    for action, error in zip(actions, random.normal(size=rows), strict=True):
        switch ^= action == "flip switch"
        sluice ^= action == "move sluice"
        glow = min(max(glow + (0.1 if switch else -0.1), 0), 1)
        water = min(max(water + (1e-4 if sluice else -1e-4), 0), 1)
        log.append((action, switch, round(glow, 3), sluice, water + 0.005 * error))
    return _log(log, ["action", "switch", "glow", "sluice", "water"])


def programmed(kind=0, seed=0, rows=30_000):
    """A controller that runs through its steps: twelve outputs, and eight noisy quantities."""
    constants, random = np.random.default_rng([kind, 6]), np.random.default_rng([kind, seed, 6])
    steps = int(constants.integers(7, 15))
    outputs = constants.random((steps, 12)) < 0.25
    outputs[constants.integers(steps, size=12), np.arange(12)] = True
    outputs[0] = False
    lengths, wobble = constants.integers(15, 120, steps), constants.choice([0, 0.1, 0.3], steps)
    step = np.concatenate(
        [
            np.repeat(
                np.arange(steps),
                (lengths * (1 + wobble * random.uniform(-1, 1, steps))).astype(int),
            )
            for _ in range(rows // lengths.sum() + 9)
        ]
    )[:rows]
    digital = outputs[step]
    log = {"time": np.arange(rows) * 0.5} | {f"Q{n}": digital[:, n] * 1 for n in range(12)}
    for n in range(8):
        pace, value, values = constants.uniform(0.01, 0.08), 0.0, []
        for on, out in digital[:, [n, n + 4]].tolist():
            if n % 4 == 0:  # a level, between a feed and a drain
                value = min(max(value + pace / 2 * (on - 1.5 * out), 0), 1)
            else:  # a flow at once, or a speed or a temperature by degrees
                value += (1 if n % 4 == 1 else pace) * (on - value)
            values.append(value)
        errors = constants.uniform(0.002, 0.02) * random.normal(size=rows)
        log[f"AI{n}"] = 10 ** constants.uniform(0, 3) * (values + errors)
    return log, step


def washer(seed=0, cycles=30):
    """It tumbles and drains twice a cycle. Only what it was filled with says what follows."""
    random, log = np.random.default_rng([seed, 8]), []
    for _ in range(cycles):
        program = [("idle", "", 30), ("fill", "soap", 25)]
        program += [("wash", way, 10) for way in ["left", "right"] * random.integers(3, 7)]
        program += [("drain", "pump", 15), ("refill", "softener", 25)]
        program += [("rinse", way, 10) for way in ["left", "right"] * random.integers(2, 5)]
        program += [("drain again", "pump", 15), ("spin", "fast", 40)]
        for step, output, rows in program:
            log += [(output or "none", step)] * round(rows * random.uniform(0.8, 1.2))
    return _log(log, ["output", "truth"])


def lift(seed=0, trips=150):
    """A car and its door, which take turns."""
    random, height, log = np.random.default_rng([seed, 9]), 0, []
    for floor in random.integers(3, size=trips) * 20:
        way = int(np.sign(floor - height))
        program = [("idle", random.integers(5, 30)), ("travel", abs(floor - height))]
        for step, rows in [*program, ("opening", 6), ("open", 12), ("closing", 6)]:
            for _ in range(rows):
                height += way * (step == "travel")
                car = [step == "travel" and way == one for one in (1, -1)]
                car += [height == level for level in (0, 20, 40)]
                door = [step == one for one in ("opening", "open", "closing")]
                log.append((*car, height, *door, step))
    car = [f"car.{name}" for name in ("up", "down", "at0", "at1", "at2", "height")]
    return _log(log, [*car, "door.opening", "door.open", "door.closing", "truth"])


class Machine:
    """A Markov decision process with an output for each state."""

    def __init__(self, outputs, moves, start):
        """`moves[state][input]` lists the next states, each with its chance."""
        self.outputs, self.moves, self.start = outputs, moves, start

    @classmethod
    def read(cls, path):
        """From a DOT file of AALpy's."""
        text, moves = Path(path).read_text(), {}
        outputs = dict(re.findall(r'^(\w+) \[label="([^"]+)"', text, re.MULTILINE))
        for source, target, input_, chance in re.findall(
            r'(\w+) -> (\w+) +\[label="(.+):(.+)"', text
        ):
            moves.setdefault(source, {}).setdefault(input_, []).append((target, float(chance)))
        return cls(outputs, moves, re.search(r"__start0 -> (\w+)", text)[1])

    @classmethod
    def random(cls, states, outputs, inputs, kind=0):
        random = np.random.default_rng([kind, states])
        shown = {state: f"o{state % outputs}" for state in range(states)}
        moves = {state: {} for state in shown}
        for state in shown:
            for input_ in range(inputs):
                one = (state + 1) % states if input_ == 0 else int(random.integers(states))
                other, chance = int(random.integers(states)), random.choice([1, 0.9, 0.7])
                sure = chance == 1 or shown[one] == shown[other]
                moves[state][f"i{input_}"] = (
                    [(one, 1)] if sure else [(one, chance), (other, 1 - chance)]
                )
        return cls(shown, moves, 0)

    def walk(self, steps, episode=None, seed=0):
        """A log of random inputs, and the bits that the true machine needs for each row."""
        random, rows, state = np.random.default_rng([seed, 7]), [], self.start
        inputs = sorted(self.moves[self.start])
        for step, (input_, luck) in enumerate(
            zip(random.choice(inputs, steps), random.random(steps), strict=True)
        ):
            if step % (episode or steps) == 0:
                state = self.start
                rows.append((step // (episode or steps), "", self.outputs[state], 0.0))
            for state, chance in self.moves[state][input_]:  # noqa: B007, B020
                if (luck := luck - chance) < 0:
                    break
            rows.append((rows[-1][0], input_, self.outputs[state], -math.log2(chance)))
        log, bits = _log(rows, ["episode", "action", "output", "truth"])
        del log["time"]
        return log, bits
