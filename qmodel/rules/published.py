"""The parameters of the two methods of Słowiński and Guerin."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from qmodel.errors import QModelError


def _option(default: float, text: str) -> Any:
    return field(default=default, metadata={"help": text})


@dataclass(frozen=True)
class Parameters:
    """The published values, but for `support`, which the paper does not give. Each is an option."""

    deadline: float = _option(0.11, "ϑ: how soon an effect must follow, in the log's unit of time")
    gain: float = _option(0.05, "θ: the least rise in probability that earns a relation or a test")
    support: int = _option(20, "ω: the fewest rows on which a rule may rest")
    entries: int = _option(64, "the size of a distribution, and so a variable's most regions")
    compression: float = _option(0.05, "t: entries merge while their heights differ by less")
    landmark_gain: float = _option(0.2, "θE: how much likelier a bin must become to give landmarks")
    narrowing_gain: float = _option(0.25, "θG: the least gain, in bits, that narrows a test")

    def __post_init__(self) -> None:
        self._require("deadline", float, lambda time: 0 <= time < math.inf, "a time of 0 or more")
        self._require("support", int, lambda rows: rows >= 1, "a whole number of 1 or more")
        self._require("entries", int, lambda n: 3 <= n <= 1024, "a whole number from 3 to 1024")
        for name in ("gain", "compression", "landmark_gain", "narrowing_gain"):
            self._require(name, float, lambda share: 0 < share <= 1, "above 0 and at most 1")

    def _require(self, name: str, kind: type, valid: Callable[[Any], bool], what: str) -> None:
        value = getattr(self, name)
        if not (isinstance(value, (int, kind)) and valid(value)):
            raise QModelError(
                f"The parameter {name} must be {what}, not {value!r}. "
                f"Its default is {getattr(Parameters, name)}."
            )


PUBLISHED = Parameters()
