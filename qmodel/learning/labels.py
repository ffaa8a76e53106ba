"""Names for systems, and the few words that set each state apart."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from qmodel.model import words
from qmodel.model.flow import Flow
from qmodel.model.model import BY_FLOW, Quality, State, System
from qmodel.perception.space import Categories, Interval
from qmodel.perception.triples import Sense
from qmodel.trace.vocabulary import owner

_TRENDS = {1: "rising", -1: "falling"}
_TURNS = {1: "at its peak", -1: "at its lowest"}
_QUALITY = re.compile(
    r"([a-z]+([^e]ed|ing)|held|open|shut|inside|full|empty|lit|high|low|up|down)(?![a-z])"
)
"""The words that read well after "not". Any other switch is on or off."""
_ON = 1, 100
"""What a switch reads when it is on: plainly, or in per cent."""
_LONGEST = 40
"""The characters of an equation that a label has room for."""
_Topic = tuple[str, bool]
"""A variable, and whether the phrase also says where it is rising or falling."""


def system_name(variables: Sequence[str], lead: str, taken: Collection[str]) -> str:
    """The object of its lead variable, or the word that it shares with most others, or the lead."""
    parts = {name: set(re.findall(r"[^\W_]+", name)) for name in variables}
    most = max(len(variables) / 2, 2)
    common = [word for word in parts[lead] if sum(word in each for each in parts.values()) > most]
    shared = max(sorted(common), key=len, default="")
    names = [owner(lead) or "", shared if len(shared) > 1 else "", lead]
    names += [f"{lead} {number}" for number in range(2, len(taken) + 3)]
    return next(name for name in names if name and name not in taken)


def add_labels(
    system: System, senses: Mapping[str, Sense], lead: str | None = None, unit: str = "s"
) -> None:
    """Label each state by the lead variable, and then by what best tells it from the others."""
    order = sorted(system.variables, key=lambda name: name != lead)
    brief = len(order) > 2 and len(set(map(owner, order))) == 1
    states = {state.id: state for state in system.states}
    arrivals = {t.target: states[t.source] for t in system.transitions if states[t.target].inferred}
    said = [_phrases(s, arrivals.get(s.id), order, senses, brief) for s in system.states]
    for state, phrases in zip(system.states, said, strict=True):
        if (BY_FLOW, False) in phrases:
            phrases[BY_FLOW, False] = _flow_phrase(system, state, unit) or phrases[BY_FLOW, False]
    holders: dict[tuple[_Topic, str], set[int]] = defaultdict(set)
    for number, phrases in enumerate(said):
        for phrase in phrases.items():
            holders[phrase].add(number)
    for state, phrases in zip(system.states, said, strict=True):
        # The lead is always named, and so are the switches that are on, if they are few.
        on = [name for name in order if _is_switch(senses[name]) and _is_on(state.values.get(name))]
        named = [lead or "", *on * (len(on) <= 2)]
        if BY_FLOW in state.hidden and sum(s.look == state.look for s in system.states) > 1:
            named.append(BY_FLOW)
        chosen = [(name, False) for name in named if name and (name, False) in phrases]
        alike = set(range(len(said))).intersection(*(holders[t, phrases[t]] for t in chosen))
        while len(alike) > 1 or not chosen:
            left = {topic: len(alike & holders[topic, text]) for topic, text in phrases.items()}
            # A switch says more than a number, what is so more than what is not, and an
            # invented value comes last.
            ranks = {
                (name, where): (
                    name in state.hidden,
                    name in senses and not _is_switch(senses[name]),
                    count * (3 if re.search(r"\bnot | off$", phrases[name, where]) else 1),
                )
                for (name, where), count in left.items()
                if count < len(alike) or not chosen
            }
            if not ranks:
                break
            chosen.append(topic := min(ranks, key=ranks.__getitem__))
            alike &= holders[topic, phrases[topic]]
        kept = {topic[0]: text for topic, text in phrases.items() if topic in chosen}
        state.label = ", ".join(kept.values()) or "nothing known"


def _phrases(
    state: State,
    before: State | None,
    order: Sequence[str],
    senses: Mapping[str, Sense],
    brief: bool,
) -> dict[_Topic, str]:
    phrases = {}
    for name in order:
        if quality := state.values.get(name):
            thing, _, rest = name.partition(".") if owner(name) else ("", "", name)
            subject = ("" if brief else thing, rest.replace(".", " ") if thing else rest)
            was = before and before.values.get(name)
            text = _phrase(*subject, quality, senses[name], was.trend if was else 0).strip()
            phrases[name, False] = text
            if quality.trend and quality.region.name not in ("", "any"):
                link = "through " if quality.region.dwell else ""
                phrases[name, True] = (
                    f"{text} {link}{_short(quality.region.name).removeprefix('about ')}"
                )
    if state.after:
        phrases["", False] = f"after {state.after}"
    for letter, (name, value) in zip("ABCDEFGH", state.hidden.items(), strict=False):
        phrases[name, False] = f"hidden {letter + ' ' if len(state.hidden) > 1 else ''}= {value}"
    return phrases


def _flow_phrase(system: System, state: State, unit: str) -> str:
    """The first flow that sets a state's mode apart from all others, in words."""
    flows = {mode.id: mode.flows for mode in system.modes}
    for name, flow in flows.pop(state.mode, {}).items():
        others = [other[name] for other in flows.values()]
        if all(_same_level(flow, other) for other in others):
            return f"{name} varies by {words.rounded(flow.spread)}"
        text = words.flow_text(name, flow, unit)
        if len(text) <= _LONGEST and all(words.flow_text(name, o, unit) != text for o in others):
            return text
    return ""


def _same_level(one: Flow, other: Flow) -> bool:
    """Whether both are levels, and lie within each other's noise."""
    if any(flow.order or any(term.factors for term in flow.terms) for flow in (one, other)):
        return False
    apart = sum(term.weight for term in one.terms) - sum(term.weight for term in other.terms)
    return abs(apart) < min(one.spread, other.spread)


def _is_switch(sense: Sense) -> bool:
    points = [r.low for r in sense.space if isinstance(r, Interval) and r.low == r.high]
    return not sense.window and len(points) == 2 and points[0] == 0 and points[1] in _ON


def _is_on(quality: Quality | None) -> bool:
    return bool(quality and any(value in quality.region for value in _ON))


def _short(name: str) -> str:
    """A region's name with no more digits than a label needs."""

    def rounded(number: re.Match[str]) -> str:
        whole = len(number[0].partition(".")[0])
        return f"{float(number[0]):.{max(4, whole + 1)}g}"

    return re.sub(r"\d+\.\d{3,}(?![\de])", rounded, name)


def _phrase(thing: str, what: str, quality: Quality, sense: Sense, arrival: int) -> str:
    subject, place = f"{thing} {what}", _short(quality.region.name)
    if isinstance(quality.region, Categories):
        return f"{subject} = {' or '.join(quality.region.values)}"
    news = {0: "", 1: " (just up)", -1: " (just down)"}[quality.change]
    if quality.trend:
        return f"{subject} {_TRENDS[quality.trend]}{news}"
    if _is_switch(sense) and place in ("0", *map(str, _ON)):
        if _QUALITY.match(what):
            return f"{thing} {'not ' * (place == '0')}{what}{news}"
        switch = re.sub(r"(?i)[ _]on$", "", subject.strip())
        return f"{'' if switch.lower() == 'on' else switch} {'off' if place == '0' else 'on'}{news}"
    if quality.region.dwell and sense.window:
        return f"{subject} steady at {place}{news}"
    if not sense.window:
        return f"{subject} {'' if place[:1].isalpha() else '= '}{place}{news}"
    if arrival:
        return f"{subject} {_TURNS[arrival]}"
    return f"{subject} steady{'' if place == 'any' else ' ' + place}{news}"
