"""The table and the example rules of Słowiński and Guerin, beside those of our three methods.

python -m benchmarks.paper_table WALKING_LOG
"""

import sys
from dataclasses import replace

import numpy as np

from benchmarks.measure import table
from qmodel.perception.space import Condition, Interval
from qmodel.rules.cluster import cluster_rules
from qmodel.rules.counting import count, holds
from qmodel.rules.landmark import landmark_rules
from qmodel.rules.rule import Rule, RuleSet
from qmodel.rules.search import find_rules
from qmodel.trace.read import read_log
from qmodel.trace.trace import Trace

VARIABLES = ("in_forward", "in_back", "velocity", "acceleration")
METHODS = {"cluster": cluster_rules, "landmark": landmark_rules, "regions": find_rules}
# Rules with a probability over this: the published figures for cluster, and for landmark.
PUBLISHED = {
    -1: ("250, 0.67", "510, 0.55"),
    0.25: ("232, 0.71", "440, 0.61"),
    0.5: ("173, 0.82", "264, 0.77"),
    0.75: ("115, 0.92", "138, 0.90"),
}
TESTS = {
    f"{name} = {value}": Condition(name, Interval.point(value))
    for name in VARIABLES
    for value in (-320, 0, 1, 320)
} | {
    "0 < velocity < 320": Condition("velocity", Interval(0, 320)),
    "acceleration < 0": Condition("acceleration", Interval(high=0)),
}
EXAMPLES = [
    ("velocity = -320", "acceleration = 0", 0, 0.77),
    ("in_back = 1, acceleration = 0", "velocity = -320", 0, 0.86),
    ("in_forward = 1, velocity = 320", "acceleration = 0", 0.11, 0.92),
    ("in_forward = 0, in_back = 0, 0 < velocity < 320", "acceleration < 0", 0.11, 1.0),
    ("in_back = 1, 0 < velocity < 320", "acceleration < 0", 0.11, 1.0),
    ("velocity = 0", "acceleration = 0", 0.11, 1.0),
]


def summary(found: RuleSet, over: float) -> str:
    chosen = [rule.probability for rule in found.rules if rule.probability > over]
    return f"{len(chosen)}, {np.mean(chosen):.2f}" if chosen else "0"


def counterpart(trace: Trace, example: Rule, found: RuleSet) -> str:
    """The probability of the method's rule that is most like the example, if one is at all."""

    def likeness(rule: Rule) -> float:
        sides = [(rule.conditions, example.conditions), ([rule.outcome], [example.outcome])]
        rows = [(holds(trace, ours), holds(trace, theirs)) for ours, theirs in sides]
        return min((a & b).sum() / max(1, (a | b).sum()) for a, b in rows)

    alike = [rule for rule in found.rules if likeness(rule) >= 0.8]
    if not alike:
        return "none"
    rule = min(alike, key=lambda rule: (abs(rule.deadline - example.deadline), -likeness(rule)))
    same = rule.deadline == example.deadline
    return f"{rule.probability:.2f}" + ("" if same else f" within {rule.deadline:.2g} s")


def main(log: str) -> None:
    trace = read_log([log])
    variables = {name: trace.variables[name] for name in VARIABLES}
    trace = replace(trace, variables=variables, actions={})
    found = [method(trace) for method in METHODS.values()]

    rows = [
        [f"over {over}" if over > 0 else "all", *published, *(summary(f, over) for f in found)]
        for over, published in PUBLISHED.items()
    ]
    speeds = [[r.name for r in f.spaces["velocity"] if getattr(r, "dwell", 0)] for f in found]
    rows.append(["velocity's points", "", "", *map(", ".join, speeds)])
    print(table(["rules, mean P", "published cluster", "published landmark", *METHODS], rows))

    rows = []
    for tests, outcome, deadline, published in EXAMPLES:
        rule = count(trace, map(TESTS.get, tests.split(", ")), TESTS[outcome], deadline)
        text = f"{tests} ⇒ {outcome}" + (f" within {deadline} s" if deadline else "")
        ours = [counterpart(trace, rule, each) for each in found]
        rows.append([text, f"{published:.2f}", f"{rule.probability:.2f}", *ours])
    print()
    print(table(["example rule", "published", "counted here", *METHODS], rows))
    print("\nA method's rule stands for an example if each side shares 80% of its rows with it.")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
