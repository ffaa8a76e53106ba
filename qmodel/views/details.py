"""What the report says about one machine, and about each of its states and transitions."""

from collections.abc import Mapping

from qmodel.model import words
from qmodel.model.model import State, System, Transition
from qmodel.views.graph import sketch_svg
from qmodel.views.sketch import Sketch, commonest
from qmodel.views.timeline import Json

PARALLEL = 12
"""The most transitions that are listed for one arrow."""

Facts = list[tuple[str, str]]


class Details:
    """A sketch with the states and transitions that the page lists, which may be more."""

    def __init__(self, sketch: Sketch, most_states: int, most_transitions: int) -> None:
        self.sketch = sketch
        self.states, self._note = commonest(sketch.system, max(most_states, len(sketch.states)))
        self._index = {state.id: place for place, state in enumerate(self.states)}
        drawn = [each for arrow in sketch.arrows for each in arrow.transitions[:PARALLEL]]
        taken = set(map(id, drawn))
        others = [
            each
            for each in sketch.system.transitions
            if id(each) not in taken and each.source in self._index and each.target in self._index
        ]
        others.sort(key=lambda transition: -transition.count)
        self.transitions = drawn + others[: max(most_transitions - len(drawn), 0)]

    def json(self, time_unit: str, pictures: Mapping[str, bytes]) -> Json:
        sketch, system = self.sketch, self.sketch.system
        places = {id(transition): place for place, transition in enumerate(self.transitions)}
        return {
            "title": words.one_line(sketch.title),
            "size": words.size_text(system),
            "facts": _plain(words.system_facts(system) + self._cuts()),
            "variables": system.variables
            + [v for each in system.influences.values() for v in each],
            "svg": sketch_svg(sketch, time_unit),
            "notes": sketch.notes,
            "nodes": [self._index[state.id] for state in sketch.states],
            "arrows": [
                [places[id(each)] for each in arrow.transitions[:PARALLEL]]
                for arrow in sketch.arrows
            ],
            "states": [
                _state(system, state, time_unit) | {"picture": pictures.get(state.id)}
                for state in self.states
            ],
            "transitions": [self._transition(each, time_unit) for each in self.transitions],
        }

    def _cuts(self) -> Facts:
        notes = [self._note] if self._note else []
        if len(self.transitions) < len(self.sketch.system.transitions):
            notes.append(f"{len(self.transitions):,} of the commoner transitions")
        return [("listed here", "; ".join(notes))] if notes else []

    def _transition(self, transition: Transition, time_unit: str) -> Json:
        duration = transition.duration
        return {
            "source": self._index[transition.source],
            "target": self._index[transition.target],
            "cause": words.one_line(words.cause_text(transition, time_unit)),
            "count": transition.count,
            "evidence": words.evidence_text(transition),
            "chance": words.percent(transition.probability),
            "after": words.spread_text(duration, time_unit) if duration else "",
        }


def _state(system: System, state: State, time_unit: str) -> Json:
    counts = {"visits": state.visits, "rows": state.rows}
    facts = [(heading, f"{count:,}") for heading, count in counts.items() if count]
    if state.inferred:
        facts = [("inferred", "never seen, but it must lie between two snapshots")]
    if state.duration:
        facts.append(("lasts", words.spread_text(state.duration, time_unit)))
    if state.starts:
        facts.append(("begins", words.counted(state.starts, "episode")))
    facts += [("adds", text) for text in words.influence_texts(system, state, time_unit)]
    return {
        "id": words.one_line(state.id),
        "label": words.one_line(state.label),
        "meaning": list(map(words.one_line, words.meaning(state))),
        "facts": _plain(facts),
        "inferred": state.inferred,
    }


def _plain(facts: Facts) -> Facts:
    return [(heading, words.one_line(text)) for heading, text in facts]
