"""Comparing a learned system with a scenario's true_model.toml, by structure.

A true state lists a word for each variable. A switch is "yes" or "no". A quantity is "rising",
"falling", at rest at its "low" or at a "high" landmark, or steady "between".
"""

import tomllib
from collections import Counter
from dataclasses import dataclass

from qmodel.bundled import bundled


@dataclass
class Comparison:
    states: list
    """For each learned state, the true states that it could be."""
    missing_states: set
    right: Counter
    wrong: Counter
    """The learned transitions between different states, with their counts."""
    missing: set


def word(quality, sense):
    if quality is None:
        return "unknown"
    if quality.trend:
        return "rising" if quality.trend > 0 else "falling"
    if not sense.window:
        return "yes" if 1 in quality.region else "no"
    rests = [region for region in sense.space if region.dwell]
    if quality.region not in rests:
        return "between"
    return "low" if quality.region == rests[0] else "high"


def compare(model, scenario, early=False):
    """Compare the system of the true model's first variable, with any hidden value either way.

    So `early`, a place where a quantity once stood cannot be told from its highest.
    """
    true = tomllib.loads((bundled("scenarios") / scenario / "true_model.toml").read_text())
    if early:
        for words in true["states"].values():
            words[0] = "between or high" if words[0] in ("between", "high") else words[0]
    (system,) = [system for system in model.systems if true["variables"][0] in system.variables]
    both = [_compare(model, system, true, hidden) for hidden in (["no", "yes"], ["yes", "no"])]
    return max(both, key=lambda comparison: comparison.right.total())


def _compare(model, system, true, hidden):
    def could_be(state, words):
        values = [(name, state.values[name]) for name in true["variables"] if name in state.values]
        seen = {name: word(quality, model.senses[name]) for name, quality in values}
        unseen = [name for name in true["variables"] if name not in seen]
        seen |= zip(unseen, (hidden[value] for value in state.hidden.values()), strict=False)
        pairs = zip(true["variables"], words, strict=True)
        return all(seen[name] in text.split(" or ") for name, text in pairs if name in seen)

    names = {
        state.id: {name for name, words in true["states"].items() if could_be(state, words)}
        for state in system.states
    }
    edges = set(map(tuple, true["transitions"]))
    right, wrong = Counter(), Counter()
    for t in system.transitions:
        action, sources, targets = t.action or "time passes", names[t.source], names[t.target]
        found = edges & {(source, action, target) for source in sources for target in targets}
        right.update(dict.fromkeys(found, t.count))
        if not found and not sources & targets and t.source != t.target:
            wrong[min(sources, default=t.source), action, min(targets, default=t.target)] += t.count
    met = set().union(*names.values())
    return Comparison(
        list(names.values()), true["states"].keys() - met, right, wrong, edges - set(right)
    )
