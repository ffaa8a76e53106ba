"""Hybrid automata: their modes, clean and with noise, and playing them on from a few rows."""

from functools import partial

import numpy as np
import pandas as pd

import qmodel
from benchmarks.score import measures
from benchmarks.score.task import Task, joint_modes

ASIDE = {"dc_motor_position_PID", "oci", "lotkaVolterra", "three_state_ha"}
SCORED_EPISODES = 6
"""The first ones. The others are learned from."""
NOISE = 0.01
"""As a share of each variable's standard deviation."""
GIVEN_ROWS = 10
INPUT = "u"


def tasks(data):
    for kind, noise in {"clean": 0, "noisy": NOISE}.items():
        for path in sorted((data / "hybrid").glob("*.csv.gz")):
            name = path.name.removesuffix(".csv.gz")
            yield Task(f"hybrid/{kind}/{name}", partial(automaton, path, noise), name in ASIDE)


def automaton(path, noise, line):
    log = pd.read_csv(path)
    mode, scored = log.pop("mode").to_numpy(), log["episode"] < SCORED_EPISODES
    variables = [name for name in log if name not in ("time", "episode", INPUT)]
    errors = np.random.default_rng(0).normal(size=log[variables].shape)
    log[variables] += noise * log[variables].std().to_numpy() * errors
    simulated = not noise and INPUT not in log
    line.scores = dict.fromkeys(["one to one", *["simulate"] * simulated], np.nan)

    model = line.learn(log[~scored])
    training, later = joint_modes(model, log[~scored], log[scored])
    line.scores["one to one"] = measures.one_to_one(
        (training, mode[~scored]), (later, mode[scored])
    )
    line.notes.append(f"{len(set(mode))} true modes")
    if simulated:
        line.scores["simulate"] = simulation_error(model, log[scored], variables)


def simulation_error(model, log, variables):
    blank, start = (log.groupby("episode").cumcount() >= GIVEN_ROWS).to_numpy(), log.copy()
    start.loc[blank, variables] = np.nan
    played = qmodel.simulate(model, start)
    played = np.column_stack([played[name] for name in variables])
    return measures.simulation_error(played[blank], log[variables].to_numpy()[blank])
