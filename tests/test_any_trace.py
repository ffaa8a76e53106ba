"""Small traces of every shape: no command crashes, and no model's own log surprises it."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import qmodel
from qmodel import QModelError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

WORDS = np.array(["idle", "run", "fault", "clean", "wait"])
ACTIONS = np.array(["push", "pull", "turn"])


def held(random, rows, values):
    """Whole numbers below `values`, each kept for a while."""
    return random.integers(values, size=rows + 1)[np.cumsum(random.random(rows) < 0.1)]


def tank(on):
    levels = [0.0]
    for filling in on[:-1]:
        levels.append(min(max(levels[-1] + (0.5 if filling else -0.25), 0), 5))
    return np.array(levels)


# Each takes a generator, the row numbers, a switch that the actions toggle, and each row's episode.
COLUMNS = {
    "constant": lambda random, row, on, episode: np.full(len(row), 2.5),
    "empty": lambda random, row, on, episode: np.full(len(row), np.nan),
    "switch": lambda random, row, on, episode: on,
    "late": lambda random, row, on, episode: np.roll(on, 2),
    "flicker": lambda random, row, on, episode: random.random(len(row)) < 0.5,
    "step": lambda random, row, on, episode: (row > random.integers(len(row))) * 5.0,
    "setting": lambda random, row, on, episode: random.integers(4, size=len(row))[episode],
    "gear": lambda random, row, on, episode: held(random, len(row), 4),
    "phase": lambda random, row, on, episode: WORDS[row // random.integers(1, 9) % 3],
    "word": lambda random, row, on, episode: WORDS[held(random, len(row), len(WORDS))],
    "level": lambda random, row, on, episode: tank(on),
    "gauge": lambda random, row, on, episode: tank(on) + random.normal(0, 0.05, len(row)),
    "ramp": lambda random, row, on, episode: row * 0.37,
    "saw": lambda random, row, on, episode: row % random.integers(2, 30) * 0.1,
    "wave": lambda random, row, on, episode: np.sin(row / random.uniform(1, 9)),
    "noise": lambda random, row, on, episode: random.normal(size=len(row)),
    "drift": lambda random, row, on, episode: random.normal(size=len(row)).cumsum(),
    "huge": lambda random, row, on, episode: tank(on) * 1e30,
    "tiny": lambda random, row, on, episode: 1 + tank(on) * 1e-12,
}
CLOCKS = {
    "even": lambda random, rows: np.arange(rows) / 10,
    "uneven": lambda random, rows: random.exponential(size=rows).cumsum(),
    "repeated": lambda random, rows: np.arange(rows) // 3 * 1.0,
    "stopped": lambda random, rows: np.zeros(rows),
    "gaps": lambda random, rows: np.where(random.random(rows) < 0.03, 500.0, 1).cumsum(),
}


@dataclass
class Shape:
    rows: int
    columns: list[str]
    clock: str | None = None
    starts: float = 0
    """The share of the rows that begin an episode."""
    acts: float = 0
    """The share of the rows with an action."""
    at_once: bool = False
    control: bool = False
    """Whether the first column is a control signal."""
    holes: float = 0
    """The share of the cells that are blank, NaN or infinite."""
    seed: int = 0

    def log(self):
        random, rows = np.random.default_rng(self.seed), self.rows
        episode = np.append(0, np.cumsum(random.random(rows - 1) < self.starts))
        done = np.where(random.random(rows) < self.acts, random.choice(ACTIONS, rows), "")
        pushed = done == "push" if self.acts else random.random(rows) < 0.05
        on = (np.cumsum(pushed) + random.integers(2, size=rows)[episode]) % 2
        log = {}
        for name in self.columns:
            values = COLUMNS[name](random, np.arange(rows), on, episode)
            if (hole := random.random(rows) < self.holes).any():
                blanks = [""] if values.dtype.kind == "U" else [np.nan, np.inf, -np.inf]
                values = np.where(hole, random.choice(blanks, rows), values)
            log[f"action.{name}" if self.control and not log else name] = values
        if self.clock:
            log["time"] = CLOCKS[self.clock](random, rows)
        if self.starts:
            log["episode"] = episode
        if self.acts:
            also = self.at_once & (done != "") & (random.random(rows) < 0.5)
            log["action"] = np.where(also, np.char.add(done, " & kick"), done)
        return log


SHAPES = st.builds(
    Shape,
    rows=st.sampled_from([1, 2, 3, 5, 12, 40, 100, 200, 400]),
    columns=st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=4, unique=True),
    clock=st.sampled_from([None, *CLOCKS]),
    starts=st.sampled_from([0, 0.01, 0.1, 0.5, 1]),
    acts=st.sampled_from([0, 0.05, 0.3, 1]),
    at_once=st.booleans(),
    control=st.booleans(),
    holes=st.sampled_from([0, 0, 0.03, 0.5]),
    seed=st.integers(0, 1 << 16),
)
LEARNERS = [{}] * 6 + [{"plain": True}, {"method": "cluster"}, {"method": "landmark"}]


def goals(model, log):
    """A state of each system, and the last value of each variable."""
    yield from (system.states[-1].id for system in model.systems)
    yield from (f"{name} = {log[name][-1]}" for name in model.spaces if name in log)


@settings(max_examples=150)
@given(shape=SHAPES, options=st.sampled_from(LEARNERS))
@example(
    shape=Shape(200, ["gauge", "late"], "even", control=True, holes=0.5, seed=945),
    options={"plain": True},
)
@example(
    shape=Shape(400, ["late", "constant"], "repeated", acts=0.3, holes=0.03, seed=21159), options={}
)
def test_every_command_copes_and_the_log_is_no_surprise(tmp_path_factory, shape, options):
    folder, log = tmp_path_factory.mktemp("any"), shape.log()
    try:
        trace = qmodel.read(log)
    except QModelError:
        return
    # What can be read can be learned from, and every model can be saved, shown and exported.
    qmodel.learn(trace, folder, **options)
    model = qmodel.load(folder)
    assert qmodel.show(model)
    qmodel.export(model, pddl=folder, mermaid=folder / "model.mmd")
    assert not qmodel.check(model, trace, folder / "rows.csv").surprises
    for goal in goals(model, log):
        for start in (None, trace):
            with suppress(QModelError):
                assert 0 <= qmodel.plan(model, goal, start).chance <= 1 + 1e-9
        with suppress(QModelError):
            qmodel.export(model, pddl=folder, goal=goal)


def test_episodes_may_differ_only_in_where_they_begin():
    """Nothing but the start is in doubt, so there is no hidden variable to look for."""
    log = {"episode": [], "action": [], "pump": []}
    for episode, on in enumerate(np.random.default_rng(0).integers(2, size=30)):
        log["episode"] += [episode] * 40
        log["action"] += ["switch" if row % 10 == 9 else "" for row in range(40)]
        log["pump"] += [(on + (row + 1) // 10) % 2 for row in range(40)]
    (system,) = qmodel.learn(log).systems
    assert len(system.states) == 2 and not system.hidden


@pytest.mark.parametrize("seed", range(5))
def test_a_log_that_is_cut_into_days_gives_the_same_machine(seed):
    pressed = np.random.default_rng(seed).random(200) < 0.05
    pump = np.cumsum(pressed) % 2
    log = {"action": np.where(pressed, "switch", ""), "pump": pump, "level": tank(pump)}
    days = log | {"episode": np.arange(len(pump)) // 20}
    (whole,), (cut,) = (qmodel.learn(one).systems for one in (log, days))
    assert len(cut.states) == len(whole.states) == 4
    assert {state.look for state in cut.states} == {state.look for state in whole.states}
