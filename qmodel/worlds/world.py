"""The contract between the learner and anything that it can watch and act on."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from qmodel.errors import QModelError
from qmodel.perception.space import Value
from qmodel.perception.triples import Sense, Triple


@dataclass(frozen=True, slots=True)
class Snapshot:
    """One row of a world. Every snapshot of a world has the same variables."""

    time: float
    """Seconds of the world's own time: 0 at a reset, and growing with every step."""
    values: Mapping[str, Value]
    actions: tuple[str, ...] = ()
    """What was tried just before this row, by anyone."""
    truth: Mapping[str, Value] = field(default_factory=dict)
    """The properties marked unobservable. They are for scoring; no learner reads them."""
    triples: Mapping[str, Triple] | None = None
    """The variables last handed to `watch`, from a world that perceives them itself."""
    ended: bool = False
    """The episode is over, and the world must be reset. Alone, it does not say why."""
    terminated: bool = False
    """It ended because of these values: a goal, a fall. Sets `ended`."""
    truncated: bool = False
    """It was cut short, as by a time limit, and could have gone on. Sets `ended`."""
    allowed: tuple[str, ...] | None = None
    """The actions that an agent may try next, if not all."""

    def __post_init__(self) -> None:
        if self.terminated or self.truncated:
            object.__setattr__(self, "ended", True)

    @property
    def ending(self) -> str:
        """As a trace records it. Empty while the episode goes on."""
        if self.terminated:
            return "terminated"
        return "truncated" if self.truncated else "ended" * bool(self.ended)

    def allows(self, action: str) -> bool:
        return self.allowed is None or action in self.allowed


class World(ABC):
    """A world in lock step: its time passes only in `step`.

    A world that dies or goes silent raises QModelError; it never hangs.
    """

    actions: Sequence[str]
    """All that may be tried, as "VERB OBJECT" or "VERB OBJECT to TARGET". Another agent's
    actions are not listed; they appear in snapshots, ending in "by ACTOR"."""

    @abstractmethod
    def reset(self, seed: int = 0) -> Snapshot:
        """Begin an episode. The same seed and the same actions give the same snapshots."""

    def step(self, actions: Sequence[str] = ()) -> Snapshot:
        """Try the actions, then let one step pass.

        A listed action that does not apply does nothing. One that is not listed is an error,
        and leaves the world as it was.
        """
        for action in actions:
            if action not in self.actions:
                raise QModelError(f"This world has no action {action!r}.")
        return self._advance(tuple(actions))

    @abstractmethod
    def _advance(self, actions: tuple[str, ...]) -> Snapshot:
        """`step`, given actions that are all listed."""

    def watch(self, senses: Mapping[str, Sense]) -> None:  # noqa: B027 - optional for a world
        """Perceive these variables from the next snapshot on. A world may leave that to us."""

    @abstractmethod
    def close(self) -> None:
        """End whatever the world started. Closing again does nothing."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
