"""What the learner finds in generated worlds, scored on runs that it did not learn from.

    python -m benchmarks.learning [FIRST_KIND]

The score is the balanced one of benchmarks/score/measures.py, against the hidden value.
"""

import sys
from functools import partial

import numpy as np

import qmodel
from benchmarks import generated_worlds as worlds
from benchmarks.measure import table
from benchmarks.score.measures import balanced
from benchmarks.score.task import follow

KINDS = 6


def score(world, seed=0, **options):
    """Learn from one run. Give the largest system, and its balanced score in another."""
    runs = world(seed=seed), world(seed=seed + 1)
    model = qmodel.learn(runs[0][0], **options)
    system = max(model.systems, key=lambda system: len(system.states))
    return system, balanced(*((follow(model, log)[system.name], truth) for log, truth in runs))


def ideal_score(size, shows, fail, seed=0) -> float:
    """The same score for one who knows how a dial works."""
    runs = (worlds.dial(size, shows, run, fail=fail) for run in (seed, seed + 1))
    tracked = partial(worlds.ideal_dial_tracker, positions=size, shows=shows, fail=fail)
    return balanced(*((tracked(log), truth) for log, truth in runs))


def span(values, form="{}") -> str:
    low, high = form.format(min(values)), form.format(max(values))
    return low if low == high else f"{low} to {high}"


def hidden(first: int) -> str:
    kinds = range(first, first + KINDS)
    dials = [(size, shows) for size in (2, 3, 4) for shows in ("flash", "lamp", "odds", "back")]
    cases = {
        "tank, toggled valve": [partial(worlds.tank, kind) for kind in kinds],
        "tank, latched valve": [partial(worlds.tank, kind, latch=True) for kind in kinds],
        "tank, 5% of actions fail": [partial(worlds.tank, kind, fail=0.05) for kind in kinds],
        "dials of 2 to 4 positions": [partial(worlds.dial, *dial) for dial in dials],
        "a lamp lit by chance": [partial(worlds.dial, size, "chance") for size in (2, 3, 4)],
        "programmed machine, its step": [partial(worlds.programmed, kind) for kind in kinds],
        "washer and lift, their steps": [worlds.washer, worlds.lift],
    }
    rows = []
    for name, some in cases.items():
        systems, shares = zip(*(score(world, first) for world in some), strict=True)
        invented = f"{sum(bool(system.hidden) for system in systems)} of {len(some)}"
        states = span([len(system.states) for system in systems])
        rows.append([name, invented, states, span(shares, "{:.1%}"), f"{np.median(shares):.1%}"])
    system, share = score(cases["tank, toggled valve"][0], first, plain=True)
    rows.append(["the first tank with --plain", "0 of 1", len(system.states), f"{share:.1%}", ""])
    return table(["world", "hidden variable made", "states", "balanced", "median"], rows)


def clumsy(seed: int) -> str:
    rows = []
    for size, shows in [(size, shows) for size in (2, 3, 4) for shows in ("lamp", "click")]:
        world = partial(worlds.dial, size, shows, fail=0.05)
        (system, share), ideal = score(world, seed), ideal_score(size, shows, 0.05, seed)
        rows.append([f"{size}, {shows}", len(system.states), f"{share:.1%}", f"{ideal:.1%}"])
    return table(["dial, 5% of turns fail", "states", "balanced", "by the true model"], rows)


def workshops(first: int) -> str:
    rows = []
    for kind in range(first, first + KINDS):
        taught, (healthy, _) = worlds.workshop(kind)[0], worlds.workshop(kind, 1)
        model = qmodel.learn(taught)
        found = "; ".join(f"{', '.join(s.variables)} ({len(s.states)})" for s in model.systems)
        marked = qmodel.check(model, healthy).columns()["surprise"].sum()
        broken, _ = worlds.workshop(kind, 1, broken_at=10_000)
        surprises = qmodel.check(model, broken).surprises
        late = [s.alarm.row for s in surprises if s.alarm.row >= 10_000]
        # From when the dead pump is first left on for a whole filling, with room in the tank.
        filling = round(1 / worlds.workshop_constants(kind)[2])
        on = np.convolve(broken["pump"][10_000:], np.ones(filling), "valid") == filling
        began = 10_000 + np.argmax(on & (broken["level"][10_000:][: len(on)] < 70))
        delay = f"{max(late[0] - began, 0) / filling:.2f}" if late else "never"
        plain = len(qmodel.learn(taught, plain=True).systems[0].states)
        rows.append([kind, found, plain, marked, len(late), delay])
    header = ["workshop", "systems (states)", "--plain states", "healthy rows marked, of 20,000"]
    return table([*header, "reports of a dead pump", "delay, in fillings"], rows)


if __name__ == "__main__":
    first = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    for part in (hidden, clumsy, workshops):
        print(part(first), end="\n\n", flush=True)
