"""Where a plan begins: a belief, from comparisons, a state's id, a log or a live tracker."""

import math
from collections.abc import Mapping, Sequence
from operator import eq

from qmodel.arrays import Floats
from qmodel.errors import QModelError
from qmodel.monitoring.tracking import track
from qmodel.perception.space import Value
from qmodel.planning.goal import Comparison
from qmodel.planning.machine import Machine, Outcomes, combined
from qmodel.planning.scale import Scale
from qmodel.planning.task import Belief, Task, read_goal
from qmodel.trace.trace import Trace

UNLIKELY = 0.05
"""A state that is this much less likely than the likeliest is left out."""


def starting(task: Task, start: str | Trace | None) -> Belief:
    """By default, where the model's trace began. A goal that no plan can touch is refused."""
    state, told = read_goal(task.model, start) if isinstance(start, str) else (None, ())
    values: dict[str, Value] = {}
    if isinstance(start, Trace):
        start = task.model.extend(start)
        values = _last_values(start)
        belief = tracked(task, track(task.model, start).beliefs, values)
    else:
        belief = combined(_described(task, machine, state, told) for machine in task.machines)
    for test in task.aside:
        if not (test.accepts(values.get(test.variable, math.nan)) if values else test in told):
            reason = f"no action was seen to change {test.variable}"
            raise unreachable(task, f"{reason}. If it holds already, leave it out")
    return belief


def unreachable(task: Task, reason: str) -> QModelError:
    return QModelError(
        f"The goal {task.text!r} cannot be reached in this model: {reason}.\n"
        "Choose another goal, or learn from a trace that shows the way."
    )


def tracked(task: Task, beliefs: Mapping[str, Floats], values: Mapping[str, Value]) -> Belief:
    """From a tracker's beliefs, and the values just measured."""
    parts = []
    for machine in task.machines:
        chances, spots = beliefs[machine.system.name], Outcomes()
        likely = (chances >= UNLIKELY * chances.max()).nonzero()[0].tolist()
        for at in likely:
            known = {
                scale.variable: scale.place(machine.states[at], value)
                for scale in machine.scales
                if not _missing(value := values.get(scale.variable, math.nan))
            }
            weight = float(chances[at] / chances[likely].sum())
            spots |= {spot: weight * share for spot, share in machine.spots(at, known).items()}
        parts.append(spots)
    return combined(parts)


def _described(
    task: Task, machine: Machine, state: str | None, told: Sequence[Comparison]
) -> Outcomes:
    """The states that fit what is told. What is not told stays as it began, if it can."""
    system, states = machine.system, machine.states
    told = [test for test in told if test.variable in system.variables]
    began = machine.places.get(task.model.start.get(system.name, ""), 0)
    weights = {machine.places.get(state or "", began): 1.0}
    scales = [
        Scale(task.model, system, name, [test for test in told if test.variable == name])
        for name in dict.fromkeys(test.variable for test in told)
    ]
    if told:
        fitting = [at for at, s in enumerate(states) if all(scale.fits(s) for scale in scales)]
        if not (fitting := [at for at in fitting if not states[at].inferred]):
            raise QModelError(
                f"No state of {system.name!r} has {', '.join(map(str, told))}. "
                "Start from another; `qmodel show` lists them."
            )
        untold = [name for name in system.variables if all(t.variable != name for t in told)]
        rest = [[q and q.region for q in map(s.values.get, untold)] for s in states]
        best = max(fitting, key=lambda at: (sum(map(eq, rest[at], rest[began])), states[at].rows))
        weights = {at: states[at].rows + 1.0 for at in fitting if rest[at] == rest[best]}
    spots, total = Outcomes(), sum(weights.values())
    for at, weight in weights.items():
        known = {scale.variable: scale.fits(states[at])[0] for scale in scales}
        # A value that is in plain sight is no risk to plan for: take the likeliest.
        spread = machine.spots(at, known)
        spots[max(spread, key=spread.__getitem__)] = weight / total
    return spots


def _missing(value: Value) -> bool:
    return not isinstance(value, str) and math.isnan(value)


def _last_values(trace: Trace) -> dict[str, Value]:
    last = {name: float(values[-1]) for name, values in trace.variables.items()}
    return {
        name: trace.categories[name][int(value)] if name in trace.categories else value
        for name, value in last.items()
        if not math.isnan(value)
    }
