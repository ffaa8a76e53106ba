"""What the names of variables and actions say about objects."""

import re


def owner(variable: str) -> str | None:
    """The object of `object.property` or `object.relation.other`."""
    return variable.partition(".")[0] if "." in variable.strip(".") else None


def objects_of(name: str, is_action: bool = False) -> set[str]:
    """The objects that a variable or an action involves."""
    if is_action:
        return {word.partition(".")[0] for word in name.split()[1:]}
    return set(name.split(".")[::2]) if owner(name) else set()


def is_anothers(action: str) -> bool:
    """Whether another agent did it: "push lamp by cat", but not "raise by 5"."""
    return bool(re.search(r"\S \S+ by [^\W\d]\S*$", action))


def words(variable: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", variable))
