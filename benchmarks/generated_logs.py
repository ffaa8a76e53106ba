"""Logs with known structure, and checks that the structure was found."""

from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate

import numpy as np

from qmodel.perception.space import Interval
from qmodel.rules.counting import count, holds
from qmodel.rules.rule import Rule, RuleSet
from qmodel.trace.derived import sources
from qmodel.trace.trace import ACTION, Trace


def log(step=1.0, actions=None, **columns) -> Trace:
    rows = len(next(iter(columns.values())))
    variables = {name: np.asarray(values, float) for name, values in columns.items()}
    return Trace(np.arange(rows) * step, variables, np.arange(rows) == 0, actions=actions or {})


def altered(trace: Trace, name: str, change: Callable) -> Trace:
    return replace(trace, variables={**trace.variables, name: change(trace.variables[name])})


def settings(rng, rows, values, shortest, longest):
    """Values drawn at random, each held for a random number of rows."""
    lengths = rng.integers(shortest, longest, rows // shortest + 1)
    return np.repeat(rng.choice(values, len(lengths)), lengths)[:rows]


def drift(rng, rows, memory):
    """Autocorrelated noise of unit variance."""
    kernel = memory ** np.arange(int(8 / (1 - memory)) + 1)
    return np.convolve(rng.normal(size=rows + len(kernel) - 1), kernel, "valid") / np.linalg.norm(
        kernel
    )


def delayed(values, rows):
    return np.concatenate([np.zeros(rows), values[: len(values) - rows]])


def walk(seed, rows=3610) -> Trace:
    """Walking by Quake III's ground physics, with the velocity reported every fifth frame."""
    rng = np.random.default_rng(seed)
    keys = settings(rng, rows, [0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3], 15, 110)
    forward, back = keys & 1, keys >> 1
    speed, speeds = 0.0, []
    for wish in forward - back:
        speeds.append(speed)
        speed = np.sign(speed) * max(abs(speed) - max(abs(speed), 100) * 6 * 0.017, 0)
        speed += wish * min(10 * 0.017 * 320, max(320 - wish * speed, 0))
    velocity = np.repeat(np.round(speeds)[::5], 5)[:rows] + 0.0
    acceleration = (velocity - delayed(velocity, 5)) / 5
    return log(
        0.017, in_forward=forward, in_back=back, velocity=velocity, acceleration=acceleration
    )


def thermostat(seed, rows=6000, noise=0.0, lag=0) -> Trace:
    """A heater that goes on under 19 degrees and off over 22."""
    rng = np.random.default_rng(seed)
    outside, error = 8 + 2 * drift(rng, rows, 0.995), rng.normal(0, noise, rows)
    room, on, read, heater = 20.0, False, [], []
    for row in range(rows):
        read.append(room + error[row])
        was, on = on, read[-1] < 19 or (on and read[-1] <= 22)
        heater.append(was if lag else on)
        room += 0.004 * (outside[row] - room) + 0.11 * on
    return log(10.0, temperature=read, heater=heater, outside=outside)


def noise(seed, rows=3000) -> Trace:
    """Columns and an action that have nothing to do with each other."""
    rng = np.random.default_rng(seed)
    trace = log(
        actions={"poke": np.flatnonzero(rng.random(rows) < 0.02)},
        white=rng.normal(size=rows),
        even=rng.random(rows),
        coin=rng.random(rows) < 0.3,
        slow=drift(rng, rows, 0.99),
        quick=drift(rng, rows, 0.9),
        smooth=np.cumsum(drift(rng, rows, 0.95)),
        wander=np.cumsum(rng.normal(size=rows)),
        stroll=np.cumsum(rng.integers(-1, 2, rows)),
        switch=np.cumsum(rng.random(rows) < 0.01) % 2,
        dial=settings(rng, rows, [0, 1, 2, 3], 5, 300),
    )
    return replace(trace, controls=frozenset(["dial"]))


def _inputs(seed, rows, memory):
    rng = np.random.default_rng(seed)
    draw = (lambda: drift(rng, rows, memory)) if memory else (lambda: rng.uniform(-2, 2, rows))
    return rng, {name: draw() for name in ("a", "b", "c", "d")}


def planted(truth, seed, rows=5000, memory=0.0, lag=0, flips=0.0) -> Trace:
    """Four inputs, and an alarm that follows `truth` of them."""
    rng, inputs = _inputs(seed, rows, memory)
    return log(0.1, **inputs, alarm=delayed(truth(**inputs), lag) != (rng.random(rows) < flips))


SHAPES = {
    "threshold": lambda a, b, c, d: b > 0.73,
    "band": lambda a, b, c, d: (c > -0.4) & (c < 0.5),
    "box": lambda a, b, c, d: (a > -0.3) & (b < 0.4) & (d > -0.5),
    "linear relation": lambda a, b, c, d: a - 0.6 * c > 0.5,
    "nearness": lambda a, b, c, d: np.abs(a - b) < 0.5,
    "distance": lambda a, b, c, d: np.hypot(a - c, b - d) < 1.2,
    "disc": lambda a, b, c, d: np.hypot(a - 0.4, b + 0.3) < 0.9,
    "ball": lambda a, b, c, d: np.sqrt(a**2 + b**2 + c**2) < 1.3,
}


def agreement(found: RuleSet, trace: Trace, truth) -> float:
    """The best overlap (Jaccard's) of a rule for the alarm with the rows that `truth` picks."""
    rows, full = truth(*(trace.variables[name] for name in "abcd")), found.extend(trace)
    told = [holds(full, r.conditions) for r in about(found, "alarm") if 1 in r.outcome.region]
    return max(((rows & t).sum() / (rows | t).sum() for t in told), default=0.0)


def lamp(seed, delay, presses=25) -> Trace:
    """A lamp that lights for a while, `delay` rows after each press."""
    rng = np.random.default_rng(seed)
    at = np.cumsum(rng.integers(2 * delay + 20, 6 * delay + 80, presses))
    lit = np.zeros(at[-1] + 2 * delay + 20)
    for row in at:
        lit[row + delay : row + delay + rng.integers(3, 15)] = 1
    wave = {"wave": np.flatnonzero(rng.random(len(lit)) < presses / len(lit))}
    return log(actions={"press": at, **wave}, lamp=lit, other=drift(rng, len(lit), 0.9))


def about(found: RuleSet, name: str) -> list[Rule]:
    return [rule for rule in found.rules if rule.outcome.variable == name]


def cuts(found: RuleSet, name: str) -> list[float]:
    return [region.low for region in found.spaces[name][1:] if isinstance(region, Interval)]


def recounted(found: RuleSet, trace: Trace) -> list[Rule]:
    full = found.extend(trace)
    return [count(full, rule.conditions, rule.outcome, rule.deadline) for rule in found.rules]


def relating(found: RuleSet, trace: Trace) -> list[Rule]:
    """The rules that tie one of the log's columns to another."""
    full = found.extend(trace)

    def columns(rule):
        names = [test.variable for test in (*rule.conditions, rule.outcome)]
        return frozenset().union(*({n} if n == ACTION else sources(full, n) for n in names))

    return [rule for rule in found.rules if len(columns(rule)) > 1]


def plain(found: RuleSet) -> list[Rule]:
    """The rules that predict one of the log's own columns from others."""
    return [
        rule
        for rule in found.rules
        if rule.outcome.variable not in found.derived
        and all(c.variable not in {rule.outcome.variable, *found.derived} for c in rule.conditions)
    ]


def walking_topics(found: RuleSet) -> set[str]:
    """Which of forward, back and friction lead to their speed, or brake, by a plain rule."""
    topics = {"forward": ((1, 0), 320), "back": ((0, 1), -320), "friction": ((0, 0), 0)}
    covered = set()
    for rule in plain(found):
        keys = {test.variable: test.region for test in rule.conditions}
        for topic, (pressed, speed) in topics.items():
            asked = zip(("in_forward", "in_back"), pressed, strict=True)
            reaches = rule.outcome.variable == "velocity" and speed in rule.outcome.region
            if reaches and all(value in keys.get(key, ()) for key, value in asked):
                covered.add(topic)
        moving = keys.get("velocity", ())
        for speed, key, braking in ((100, "in_forward", -10), (-100, "in_back", 10)):
            released = speed in moving and 0 in keys.get(key, ()) and len(keys) == 2
            if (
                released
                and rule.outcome.variable == "acceleration"
                and braking in rule.outcome.region
            ):
                covered.add("friction")
    return covered


def tank(seed, rows=12_000, noise=1.0) -> Trace:
    """A level between 0 and 100 that a pump raises and a drain lowers, read with noise."""
    rng = np.random.default_rng(seed)
    pump, drain = (settings(rng, rows, [0, 1], 50, 600) for _ in range(2))
    flows = (0.5 * pump - 0.45 * drain).tolist()
    level = list(accumulate(flows, lambda level, flow: min(max(level + flow, 0), 100)))
    return log(0.1, pump=pump, drain=drain, level=level + rng.normal(0, noise, rows))


def machine(seed, setpoints=(20, 60, 75, 180), rows=12_000, noise=0.5) -> Trace:
    """An oven that approaches each setpoint of its programme in turn."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(200, 400, rows // 200)
    goals = np.repeat(np.resize(setpoints, len(lengths)), lengths)[:rows].tolist()
    heat = list(accumulate(goals, lambda heat, goal: heat + 0.05 * (goal - heat)))
    return log(heat=heat + rng.normal(0, noise, rows))


def dwells(found: RuleSet, name: str) -> list[Interval]:
    return [region for region in found.spaces[name] if region.dwell]


def pins(regions: list[Interval], values) -> bool:
    """Whether there is one region for each of the values, and no other."""
    return len(regions) == len(values) and all(map(Interval.__contains__, regions, values))


def noisy(trace: Trace, name: str, sigma: float, seed=0) -> Trace:
    return altered(trace, name, lambda v: v + np.random.default_rng(seed).normal(0, sigma, len(v)))


VARIANTS = {
    "as recorded": (1, 0, 0),
    "× 0.001": (0.001, 0, 0),
    "× 0.0254": (0.0254, 0, 0),
    "× 10,000": (10_000, 0, 0),
    "+ 1,000": (1, 1000, 0),
    "+ 5,000,000": (1, 5e6, 0),
    "σ = 0.5": (1, 0, 0.5),
    "σ = 2": (1, 0, 2),
    "σ = 8": (1, 0, 8),
    "σ = 8, × 0.001, − 3,000,000": (0.001, -3e6, 8),
}
"""A factor, an offset and noise for a walking log's velocity."""


def finds_speeds(method: Callable, trace: Trace, factor, offset, sigma) -> bool:
    """Whether each of the three speeds gets a narrow region, among at most nine."""
    trace = altered(noisy(trace, "velocity", sigma), "velocity", lambda v: v * factor + offset)
    space = method(trace).spaces["velocity"]
    narrow = [r for r in space if r.high - r.low <= (12 * sigma + 4) * factor]
    speeds = [speed * factor + offset for speed in (-320, 0, 320)]
    return len(space) <= 9 and all(any(speed in r for r in narrow) for speed in speeds)


def stream(trace: Trace):
    """The rows, as an online learner takes them."""
    done = [[] for _ in range(len(trace))]
    for action, rows in trace.actions.items():
        for row in rows:
            done[row].append(action)
    table = np.transpose(list(trace.variables.values())).tolist()
    values = (dict(zip(trace.variables, row, strict=True)) for row in table)
    return zip(trace.time.tolist(), values, done, trace.first.tolist(), strict=True)


def likeness(ours: RuleSet, theirs: RuleSet, trace: Trace) -> float:
    """The share of their rules for which we have one with about the same rows and outcome."""

    def sides(found):
        full = found.extend(trace)
        return [(holds(full, r.conditions), holds(full, [r.outcome])) for r in found.rules]

    def same(rule, other):
        return all((a & b).sum() >= 0.8 * (a | b).sum() for a, b in zip(rule, other, strict=True))

    known = sides(ours)
    return float(np.mean([any(same(rule, other) for other in known) for rule in sides(theirs)]))
