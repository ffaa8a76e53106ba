"""A task, its line in the table, and all that it asks of the learner."""

import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

import qmodel
from benchmarks.score import measures

SEEDS = (600, 601, 602)
"""Of generated worlds. No test or other benchmark uses them."""


@dataclass
class Line:
    """What a task found. It is filled in as the task goes, so a crash loses only the rest."""

    name: str
    scores: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    systems: int = 0
    modes: int = 0
    states: int = 0
    seconds: float = 0
    """The CPU time of learning, which other work on the machine changes least."""
    crashed: bool = False

    def learn(self, log, **reading):
        start = time.process_time()
        model = qmodel.learn(log, **reading)
        self.seconds, self.systems = time.process_time() - start, len(model.systems)
        self.modes = sum(len(system.modes) for system in model.systems)
        self.states = sum(len(system.states) for system in model.systems)
        return model


@dataclass(frozen=True)
class Task:
    name: str
    work: Callable[[Line], None]
    aside: bool = False
    """Kept out of sight while the learner is worked on."""

    def run(self) -> Line:
        line = Line(self.name)
        try:
            self.work(line)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            line.notes.append(f"CRASHED at {Path(place.filename).name}:{place.lineno}, {cause}")
            line.crashed = True
        return line


def is_aside(number: int) -> bool:
    return number % 3 == 0


def split(log, share=2 / 3):
    """The training rows, and the later ones."""
    cut = round(share * len(log))
    return log[:cut], log[cut:]


def follow(model, log, what="state", **reading) -> dict[str, np.ndarray]:
    """For each system, the id of its state or its mode in each row; "" in a row of no visit."""
    visits = qmodel.check(model, log, **reading).visits()
    ids = np.asarray(visits[what]).astype(str)
    found = {s.name: np.full(len(pd.DataFrame(log)), "", ids.dtype) for s in model.systems}
    for system, id_, first, last in zip(
        visits["system"], ids, visits["first_row"], visits["last_row"], strict=True
    ):
        found[system][first - 1 : last] = id_
    return found


def joint_modes(model, *logs) -> list[np.ndarray]:
    """For each log, a number for each row's combination of all systems' modes."""
    found, lengths = [follow(model, log, "mode") for log in logs], [len(log) for log in logs]
    labels = [np.concatenate([one[system.name] for one in found]) for system in model.systems]
    return np.split(measures.combined(labels, sum(lengths)), np.cumsum(lengths)[:-1])


def best_balanced(model, states, truths, holding=()):
    """The system that tells the truth best in training, if any, and its balanced score later.

    `states` (from `follow`) and `truths` are each of the training rows and of the later ones. A row
    with a missing truth is left out. With `holding`, a system needs one of those variables.
    """

    def pairs(system):
        for found, true in zip(states, map(np.asarray, truths), strict=True):
            known = pd.notna(true)
            yield (found[system.name] if system else np.zeros(len(true)))[known], true[known]

    def in_training(system):
        training, _ = pairs(system)
        return measures.balanced(training, training)

    fit = [s for s in model.systems if not holding or {*holding} & {*map(str, s.variables)}]
    system = max(fit, key=in_training, default=None)
    return system, measures.balanced(*pairs(system))


def score_states(line, logs, truths, holding=None, **reading):
    """Learn from the first of two logs, and give the second a balanced score for each truth.

    `truths` has a pair of arrays for each name, and `holding` may have variables for it.
    """
    model = line.learn(logs[0], **reading)
    states = [follow(model, log, **reading) for log in logs]
    for name, pair in truths.items():
        system, score = best_balanced(model, states, pair, (holding or {}).get(name, ()))
        line.scores[name] = score
        if line.systems > 1 or not system:
            line.notes.append(f"{name}: {len(system.states) if system else 'no'} states")
