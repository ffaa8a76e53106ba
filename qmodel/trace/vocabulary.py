"""Variables and actions, as their names describe them. Each name is parsed once."""

from functools import cache

from msgspec import Struct


class Variable(Struct, frozen=True, omit_defaults=True):
    """`property`, `object.property`, or `object.relation.other`."""

    property: str
    object: str | None = None
    others: tuple[str, ...] = ()


class Action(Struct, frozen=True, omit_defaults=True):
    """A verb and the words after it. Another agent's ends in `by ACTOR`."""

    verb: str
    arguments: tuple[str, ...] = ()
    actor: str | None = None


@cache
def variable(name: str) -> Variable:
    if "." not in name.strip("."):
        return Variable(name)
    owner, property_, *others = name.split(".")
    return Variable(property_, owner or None, tuple(others))


@cache
def action(name: str) -> Action:
    verb, *words = name.split() or [name]
    if len(words) > 2 and words[-2] == "by" and not words[-1][0].isdigit():  # Not "raise it by 5".
        return Action(verb, tuple(words[:-2]), words[-1])
    return Action(verb, tuple(words))


def owner(name: str) -> str | None:
    return variable(name).object


def objects_of(name: str, is_action: bool = False) -> set[str]:
    """The objects that a variable or an action involves."""
    if is_action:
        return {owner(word) or word for word in action(name).arguments}
    return set(filter(None, [owner(name), *variable(name).others]))


def is_anothers(name: str) -> bool:
    return action(name).actor is not None
