"""Names for systems, and the few words that set each state apart."""

import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from qmodel.perception.space import Categories, Interval
from qmodel.perception.triples import Sense
from qmodel.systems.model import Quality, State, System
from qmodel.systems.names import owner

_TRENDS = {1: "rising", -1: "falling"}
_WHERE = "\0where"


def system_name(variables: Sequence[str], lead: str, taken: Collection[str]) -> str:
    """The object of its lead variable, or what its variables' names begin with, or the lead."""
    shared = os.path.commonprefix(list(variables)).rpartition("_")[0] if len(variables) > 1 else ""
    names = [owner(lead) or "", shared if len(shared) > 3 else "", lead]
    names += [f"{lead} {number}" for number in range(2, len(taken) + 3)]
    return next(name for name in names if name and name not in taken)


def add_labels(system: System, senses: Mapping[str, Sense], leads: Sequence[str] = ()) -> None:
    """Label each state by its lead variable, and then by what best tells it from the others."""
    owners = {owner(name) for name in system.variables}
    order = [*leads, *(name for name in system.variables if name not in leads)]
    said = [_phrases(state, order, senses, len(owners) == 1) for state in system.states]
    common = Counter(phrase for phrases in said for phrase in phrases.items())
    holders: dict[tuple[str, str], set[int]] = {phrase: set() for phrase in common}
    for number, phrases in enumerate(said):
        for phrase in phrases.items():
            holders[phrase].add(number)
    for number, (state, phrases) in enumerate(zip(system.states, said, strict=True)):
        chosen = [key for key in phrases if key in leads[:1]]
        alike = set.intersection(set(range(len(said))), *(holders[k, phrases[k]] for k in chosen))
        while len(alike) > 1 or not chosen:
            # What is so says more than what is not, and an invented value comes last.
            left = {key: len(alike & holders[key, text]) for key, text in phrases.items()}
            useful = [key for key in left if left[key] < len(alike) or not chosen]
            if not useful:
                break
            key = min(useful, key=lambda k: (k in state.hidden, "not " in phrases[k], left[k]))
            chosen.append(key)
            alike &= holders[key, phrases[key]]
        assert number in alike
        words = [phrases[key] for key in phrases if key in chosen]
        for key in chosen:  # "Rising" is said once, with where it rises if that matters.
            if key.endswith(_WHERE) and key.removesuffix(_WHERE) in chosen:
                words.remove(phrases[key.removesuffix(_WHERE)])
        state.label = ", ".join(words) or "unknown"


def _phrases(
    state: State, order: Sequence[str], senses: Mapping[str, Sense], one_object: bool
) -> dict[str, str]:
    phrases = {}
    for name in order:
        if quality := state.values.get(name):
            subject = name.partition(".")[2] if one_object and owner(name) else name
            subject = subject.replace(".", " ") if owner(name) else subject
            phrases[name] = _phrase(subject, quality, senses[name], state.inferred)
            if quality.trend and quality.region.name not in ("", "any"):
                where = quality.region.name.removeprefix("about ")
                link = "through " if _rests(quality) else ""
                phrases[name + _WHERE] = f"{phrases[name]} {link}{where}"
    for place, (name, value) in enumerate(state.hidden.items()):
        mark = f" {'ABCDEFGH'[place]}" if len(state.hidden) > 1 else ""
        phrases[name] = f"hidden{mark} = {value}"
    return phrases


def _rests(quality: Quality) -> bool:
    return isinstance(quality.region, Interval) and quality.region.dwell


def _phrase(subject: str, quality: Quality, sense: Sense, inferred: bool) -> str:
    region = quality.region
    if quality.trend:
        return f"{subject} {_TRENDS[quality.trend]}"
    if isinstance(region, Categories):
        return f"{subject} = {' or '.join(region.values)}"
    if quality.change:
        subject += " just up," if quality.change > 0 else " just down,"
    points = [r.low for r in sense.space if isinstance(r, Interval) and r.low == r.high]
    if not sense.window and points == [0, 1] and region.name in ("0", "1"):
        if region.name == "1":
            return subject
        thing, space, rest = subject.partition(" ")
        if rest == "on":
            return f"{thing} off"
        return f"{thing} not {rest}" if space and rest.islower() else f"not {subject}"
    if _rests(quality) or not sense.window:
        return f"{subject} {'' if region.name[:1].isalpha() else '= '}{region.name}"
    if inferred:
        return f"{subject} turning"
    return f"{subject} steady {'' if region.name == 'any' else region.name}".strip()
