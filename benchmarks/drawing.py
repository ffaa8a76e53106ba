"""How long the views take on machines that are hard to draw: python -m benchmarks.drawing"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.measure import QMODEL, run_capped, table
from qmodel.model.model import Duration, Model, Quality, State, System, Transition
from qmodel.model.storage import save_model
from qmodel.perception.triples import Sense
from qmodel.regions.naming import cover
from qmodel.trace.trace import Trace
from qmodel.views.graph import draw
from qmodel.views.report import report
from qmodel.views.text import model_text

ACTIONS = [None, "push button", "pull lever", "open door", "close door"]
CASES = [
    # Systems, states of each, ways out of a state, rows.
    (1, 12, 3, 1_000_000),
    (8, 12, 3, 1_000_000),
    (1, 32, 30, 100_000),
    (1, 200, 25, 1_000_000),
    (1, 2550, 8, 1_000_000),
    (12, 32, 8, 100_000),
    (100, 30, 5, 100_000),
]


def random_model(systems, states, ways, seed=0) -> Model:
    """Machines joined at random, which is the worst case for layout."""
    rng, space = np.random.default_rng(seed), cover([], range(1, states))
    made = []
    for name in (f"machine{number}" for number in range(systems)):
        level, ids = f"{name}.level", [f"{name}s{place}" for place in range(states)]
        nodes = [
            State(id=id, label=f"level {at.name}", values={level: Quality(at)}, rows=int(rows))
            for id, at, rows in zip(ids, space, rng.zipf(1.5, states) % 1000, strict=True)
        ]
        edges = []
        for source in ids:
            for target in rng.choice(states, ways, replace=False):
                action, count = ACTIONS[rng.integers(len(ACTIONS))], int(rng.integers(1, 50))
                edge = Transition(source=source, target=ids[target], action=action, count=count)
                edge.probability, edge.anomaly = count / 50, count == 1
                edge.duration = None if action else Duration(2.0, 1.0, 5.0)
                edges.append(edge)
        made.append(System(name=name, variables=[level], states=nodes, transitions=edges))
    spaces = {system.variables[0]: space for system in made}
    senses = {name: Sense(space) for name in spaces}
    return Model(spaces=spaces, rules=[], systems=made, senses=senses)


def random_trace(model, rows, seed=0):
    """A noisy trace that changes state every ten rows, and each system's state in each row."""
    rng = np.random.default_rng(seed)
    states = {
        system.name: rng.integers(len(system.states), size=rows // 10, dtype=np.int32).repeat(10)
        for system in model.systems
    }
    levels = {f"{name}.level": track + rng.random(rows) for name, track in states.items()}
    done = rng.integers(len(ACTIONS), size=rows // 10)
    actions = {name: 10 * np.flatnonzero(done == i) for i, name in enumerate(ACTIONS) if name}
    trace = Trace(np.arange(rows) / 10, levels, np.arange(rows) == 0)
    return replace(trace, actions=actions), states


def cpu(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def views():
    draw(random_model(1, 2, 1), "svg")  # Loads Graphviz and the fonts.
    for systems, states, ways, rows in CASES:
        model = random_model(systems, states, ways)
        page, seconds = cpu(report, model, *random_trace(model, rows))
        times = cpu(model_text, model)[1], cpu(draw, model, "svg")[1], seconds
        size = f"{systems} × {states}", f"{systems * states * ways:,}", f"{rows:,}"
        yield *size, *(f"{each:.2f}" for each in times), f"{len(page.encode()) / 1e6:.1f}"


def start_up(folder):
    """`show` on a small model, against importing only the libraries that it needs."""
    save_model(random_model(1, 8, 3), folder / "model.json")
    needs = {"": "", ".dot": ", graphviz", ".svg": ", graphviz, pygraphviz"}
    for ending, more in (needs | {".html": needs[".svg"]}).items():
        output = ["-o", folder / f"model{ending}"] if ending else []
        show = [QMODEL, "show", folder / "model.json", *output]
        bare = [sys.executable, "-c", f"import numpy, msgspec{more}"]
        pairs = [(run_capped(show), run_capped(bare)) for _ in range(5)]
        if failure := pairs[0][0].failure:
            raise RuntimeError(failure)
        ours, theirs = (min(run.cpu_seconds for run in runs) for runs in zip(*pairs, strict=True))
        yield f"show {ending or 'as text'}", f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}×"


if __name__ == "__main__":
    sizes = ["systems × states", "transitions", "rows"]
    print(table([*sizes, "text, CPU s", "SVG, CPU s", "report, CPU s", "report, MB"], views()))
    with tempfile.TemporaryDirectory() as folder:
        header = ["command", "CPU s", "its libraries' import", "ratio"]
        print("\n" + table(header, start_up(Path(folder))))
