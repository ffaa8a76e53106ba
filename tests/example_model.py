"""A small model written by hand, with a trace that follows it, for the tests of the views."""

import numpy as np

from qmodel.model.model import (
    Context,
    Duration,
    Hidden,
    Model,
    Quality,
    State,
    System,
    Transition,
)
from qmodel.perception.space import Categories, Condition, Interval
from qmodel.perception.triples import Sense
from qmodel.regions.naming import band, cover, point
from qmodel.rules.counting import count
from qmodel.trace.trace import ACTION, Trace

LEVELS = cover([point(0), band(9.5, 10.5, 10)])
EMPTY, PARTLY, FULL = LEVELS[1:4]
CYCLES = 5
"""The times that the tank fills and drains, in 40 rows each."""

HOSTILE = [
    '"]; evil [label="x',
    "</script><script>window.evil=1</script><!--",
    "<img src=x onerror=window.evil=1>",
    "<B>b</B> &amp; &#60; &nbsp;",
    "\\N \\G \\n \\l \\",
    "$x^{$ $script %s {0}",
    "a\nb\x1b[2J\x00\x9b\u202e",
    "=1+1",
    "a --> b; %%{init}%% `c` *d*",
    "direction LR",
    "水位 é",
]


def example(text=None):
    """The model, a trace and its states. `text` goes into every name that a user can choose."""

    def named(name):
        return name if text is None else f"{text}{name[0]}"

    level, lamp = named("water.level"), named("lamp")
    fill, drain = named("open tap"), named("pull plug")
    dark, lit = (Categories((value,), value) for value in (named("dark"), named("lit")))

    def state(id, label, values, rows=50, **more):
        stay = Duration(1.0, 0.5, 2.0)
        label = named(label)
        return State(id=id, label=label, values=values, rows=rows, visits=5, duration=stay, **more)

    def way(source, target, action=None, count=CYCLES, **more):
        wait = None if action else Duration(1.0, 0.9, 1.2)
        more |= {"action": action, "count": count, "anomaly": count == 1, "duration": wait}
        return Transition(source=source, target=target, **more)

    outflow = System(
        name=named("outflow"),
        variables=[level],
        states=[state("p1", "leaking", {level: Quality(PARTLY, -1)}), state("p0", "plugged", {})],
        transitions=[way("p0", "p1", drain)],
        influences={"p1": {level: -10.0}},
    )
    tank = System(
        name=named("tank"),
        variables=[level],
        context=Context((named("sink"),), (Condition(named("door"), Interval.point(0)),)),
        hidden=[Hidden(named("toggled by pull plug"), 2)],
        parts=[outflow],
        states=[
            state("s0", "empty", {level: Quality(EMPTY)}, starts=1),
            state("s1", "filling", {level: Quality(PARTLY, 1)}),
            state("s2", "full", {level: Quality(FULL)}, hidden={named("toggled by pull plug"): 1}),
            state("s3", "draining", {level: Quality(PARTLY, -1)}),
            state("s4", "brimming", {level: None}, rows=0, inferred=True),
        ],
        transitions=[
            way("s0", "s1", fill),
            way("s0", "s1", named("kick tap"), 2, when=(Condition(lamp, lit),)),
            way("s0", "s0", named("stare"), 7),
            way("s1", "s2", probability=5 / 6),
            way("s1", "s4", count=1, probability=1 / 6, inferred=True),
            way("s2", "s3", drain),
            way("s3", "s0", count=CYCLES - 1),
            way("s3", "s1", fill, 1),
        ],
    )
    light = System(
        name=named("light"),
        variables=[lamp],
        states=[
            state("s5", "dark", {lamp: Quality(dark)}),
            state("s6", "lit", {lamp: Quality(lit)}),
        ],
        transitions=[way("s5", "s6"), way("s6", "s5")],
    )

    rows = np.arange(40 * CYCLES)
    ramp = np.linspace(0.5, 9, 10)
    heights = np.tile(np.concatenate([np.zeros(10), ramp, np.full(10, 10), ramp[::-1]]), CYCLES)
    trace = Trace(
        time=rows / 10,
        variables={level: heights, lamp: rows // 25 % 2.0},
        first=rows == 0,
        categories={lamp: dark.values + lit.values},
        actions={fill: rows[10::40], drain: rows[30::40]},
    )
    spaces = {level: LEVELS, lamp: (dark, lit)}
    rules = [
        count(trace, [Condition(ACTION, Categories((fill,)))], Condition(level, FULL), 1.05),
        count(trace, [Condition(level, PARTLY)], Condition(level, EMPTY), 0.55),
        count(trace, [Condition(lamp, dark)], Condition(lamp, lit), 2.05),
    ]
    senses = {name: Sense(space) for name, space in spaces.items()}
    model = Model(spaces=spaces, rules=rules, systems=[tank, light], senses=senses, rows=len(rows))
    model.start = {tank.name: "s0"}
    return model, trace, {tank.name: rows // 10 % 4, light.name: rows // 25 % 2}
