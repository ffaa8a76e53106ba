"""A model or a set of rules, for a terminal."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from qmodel.model import words
from qmodel.model.model import Model, State, System, Transition
from qmodel.rules.rule import RuleSet
from qmodel.views.sketch import machines, readable, title

WIDTH = 100
MOST_WAYS_OUT = 8
MOST_FLOWS = 6
SHORT_LABEL = 40
"""A longer label is not repeated in each transition that leads to its state."""


def printable(text: str) -> str:
    """The text with every control character but the newline spelled out."""
    return _joined(text.split("\n"))


def model_text(model: Model) -> str:
    """Each system: what it is about, its states, and the transitions out of each."""
    lines = [words.summary_text(model)]
    reasons = defaultdict(list)
    for name, reason in model.left_out.items():
        reasons[reason].append(name)
    lines += (f"Left out ({why}): {words.listed(names, 12)}." for why, names in reasons.items())
    for system, whole in machines(model):
        lines += ["", *_system_lines(title(system, whole), system, model.time_unit)]
    return _joined(lines)


def rules_text(rules: RuleSet, time_unit: str = "s") -> str:
    """Each variable's regions, then the rules, best first and numbered from 1."""
    regions = words.region_rows(rules)
    lines = ["Regions", *_aligned(regions), ""] if regions else []
    lines.append("Rules, best first" if rules.rules else "No rule was found.")
    digits = len(str(len(rules.rules)))
    for place, rule in enumerate(rules.rules, 1):
        base = f"base rate {words.percent(rule.base_rate)}"
        lines.append(f"  {place:>{digits}}. {words.rule_text(rule, time_unit)}, {base}")
    return _joined(lines)


def _system_lines(heading: str, system: System, time_unit: str) -> Iterator[str]:
    states, note = readable(system)
    yield f"{heading} ({words.size_text(system)})"
    yield from _aligned(words.system_facts(system))
    if note:
        yield f"  {note}; model.json has them all."
    ways_out = defaultdict(list)
    for transition in sorted(system.transitions, key=lambda transition: -transition.count):
        ways_out[transition.source].append(transition)
    labels = {s.id: f"{s.id} {s.label}" for s in system.states if len(s.label) <= SHORT_LABEL}
    yield from _mode_lines(system, states, time_unit)
    yield ""
    for state in states:
        yield f"  {state.id}  {state.label}  [{_stay(state, time_unit)}]"
        indent = " " * (len(state.id) + 4)
        meaning = words.meaning(state) + words.influence_texts(system, state, time_unit)
        yield from _wrapped(indent, "; ".join(meaning))
        yield from (indent + line for line in _ways(ways_out[state.id], labels, time_unit))


def _mode_lines(system: System, states: Sequence[State], time_unit: str) -> Iterator[str]:
    """The flows of each mode that one of these states is in."""
    for place, mode in enumerate(mode for mode in system.modes if mode.flows):
        if members := [state.id for state in states if state.mode == mode.id]:
            flows = [words.flow_text(name, flow, time_unit) for name, flow in mode.flows.items()]
            yield from [""] * (place == 0)
            start = f"  {mode.id} ({words.listed(members, 4)})  "
            yield from _wrapped(start, words.listed(flows, MOST_FLOWS, "; "))


def _stay(state: State, time_unit: str) -> str:
    if state.inferred:
        return "inferred, never seen"
    if state.duration is None:
        return words.counted(state.rows, "row")
    visits = words.counted(state.visits, "visit")
    return f"{visits}, typically {words.duration_text(state.duration.typical, time_unit)}"


def _ways(transitions: list[Transition], labels: dict[str, str], time_unit: str) -> Iterator[str]:
    """One state's transitions. Actions that never did anything there share a line."""
    effective = {each.action for each in transitions if each.target != each.source} | {None}
    ways = [each for each in transitions if each.action in effective]
    for each in ways[:MOST_WAYS_OUT]:
        figures = [words.evidence_text(each)]
        if each.probability < 1:
            figures.append(words.percent(each.probability))
        if each.duration and each.duration.typical:
            figures.append(f"after {words.duration_text(each.duration.typical, time_unit)}")
        effect = "no change" if each.target == each.source else labels.get(each.target, each.target)
        effect += "".join(f", {words.reset_text(reset)}" for reset in each.resets)
        yield f"- {words.cause_text(each, time_unit)} -> {effect}  [{', '.join(figures)}]"
    if len(ways) > MOST_WAYS_OUT:
        yield f"- and {words.counted(len(ways) - MOST_WAYS_OUT, 'rarer transition')}"
    if idle := [
        words.cause_text(each, time_unit) for each in transitions if each.action not in effective
    ]:
        yield f"- no effect: {words.listed(idle, MOST_WAYS_OUT)}"


def _aligned(rows: list[tuple[str, str]]) -> Iterator[str]:
    width = min(max((len(heading) for heading, _ in rows), default=0), WIDTH // 3)
    for heading, text in rows:
        yield from _wrapped(f"  {heading:<{width}}  ", text) or [f"  {heading}"]


def _wrapped(start: str, text: str) -> list[str]:
    lines = words.wrapped(text, max(WIDTH - len(start), WIDTH // 2), r"(?<=[;|]) ")
    return [(" " * len(start) if place else start) + line for place, line in enumerate(lines)]


def _joined(lines: Iterable[str]) -> str:
    return "\n".join(map(words.one_line, lines))
