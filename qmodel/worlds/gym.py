"""A Gymnasium environment as a World."""

import math
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from itertools import compress, product
from pathlib import Path
from typing import Any

import numpy as np

from qmodel.arrays import Bools
from qmodel.errors import QModelError
from qmodel.worlds.world import Snapshot, World

MOST_ACTIONS = MOST_VARIABLES = 256


class GymWorld(World):
    """Its variables are `observation.0`, `observation.1`, ..., and its actions `action 0`, ...

    A step lasts one second and always has one action. Given none, the last is repeated if that is
    allowed, or else the first allowed is taken, and the snapshot says so. Rewards are ignored.
    """

    def __init__(self, name: str) -> None:
        try:
            import gymnasium
        except ImportError:
            raise QModelError("Gymnasium is not installed: pip install 'qmodel[gym]'") from None
        self.name = name
        self._folder = str(Path.cwd()) if ":" in name else None
        """Where the module of MODULE:ID may be."""
        with self._running(), warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self._env = gymnasium.make(name, disable_env_checker=True)
        try:
            self._choices = _choices(self._env.action_space)
            _require_vector(self._env.observation_space)
        except QModelError:
            self.close()
            raise
        self.actions = tuple(self._choices)
        self._now = Snapshot(0, {}, ended=True)

    def reset(self, seed: int = 0) -> Snapshot:
        with self._running():
            observation, info = self._env.reset(seed=int(seed))
            return self._arrive(0.0, observation, info)

    def _advance(self, actions: tuple[str, ...]) -> Snapshot:
        now = self._now
        if len(actions) > 1:
            raise QModelError(f"{self.name} takes one action a step. Do them one after another.")
        if now.ended:
            raise QModelError(f"No episode of {self.name} is under way. Reset it first.")
        done = actions or (next(filter(now.allows, (*now.actions, *self.actions))),)
        with self._running():
            observation, _, terminated, truncated, info = self._env.step(self._choices[done[0]])
            return self._arrive(now.time + 1, observation, info, done, terminated, truncated)

    def _arrive(
        self,
        time: float,
        observation: Any,
        info: Mapping[str, Any] | None,
        done: tuple[str, ...] = (),
        terminated: Any = False,
        truncated: Any = False,
    ) -> Snapshot:
        allowed = None
        if info and (mask := info.get("action_mask")) is not None:
            allowed = tuple(compress(self.actions, _unmasked(self._env.action_space, mask)))
        self._now = Snapshot(
            time,
            _values(observation),
            done,
            # Every step takes an action, so with none allowed the episode cannot go on.
            terminated=bool(terminated or (allowed == () and not truncated)),
            truncated=bool(truncated),
            allowed=allowed,
        )
        return self._now

    def close(self) -> None:
        self._env.close()

    @contextmanager
    def _running(self) -> Iterator[None]:
        """An environment is its author's code, and may raise anything.

        It may import from its folder. Only it may, or a file there could stand in for our imports.
        """
        if self._folder:
            sys.path.insert(0, self._folder)
        try:
            yield
        except Exception as error:
            said = " ".join(str(error).split()) or type(error).__name__
            raise QModelError(f"Gymnasium cannot run {self.name!r}: {said}") from error
        finally:
            if self._folder in sys.path:
                sys.path.remove(self._folder)


def _choices(space: Any) -> dict[str, Any]:
    """Each action's name, and what the environment takes for it."""
    from gymnasium import spaces

    if isinstance(space, spaces.MultiBinary):
        space = spaces.MultiDiscrete(np.full(space.shape, 2), np.int8)
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        raise QModelError(
            f"This environment's actions are a {type(space).__name__}, and qmodel needs discrete "
            "ones. Wrap it so that it has a few."
        )
    sizes = _sizes(space)
    if math.prod(sizes) > MOST_ACTIONS:
        raise QModelError(f"This environment has over {MOST_ACTIONS} actions. Give it fewer.")
    ranges = [range(low, low + n) for low, n in zip(np.ravel(space.start), sizes, strict=True)]
    return {
        "action " + " ".join(map(str, choice)): (
            np.array(choice, space.dtype).reshape(space.shape) if space.shape else choice[0]
        )
        for choice in product(*ranges)
    }


def _unmasked(space: Any, mask: Any) -> Bools:
    """Which of the `_choices` a mask allows. It is written as for the space's own `sample`."""
    from gymnasium import spaces

    flags = np.array(_numbers(tuple(mask) if isinstance(mask, list) else mask))
    if isinstance(space, spaces.MultiBinary):
        # A bit's entry is the value that it must have, or 2 for either.
        sizes, flags = [2] * math.prod(space.shape), np.ravel([flags != 1, flags != 0], "F")
    else:
        sizes = _sizes(space)
    if len(flags) != sum(sizes):
        raise ValueError(f"its action_mask does not fit {space}. Write it as `sample` takes it.")
    return np.ravel(reduce(np.logical_and.outer, np.split(flags != 0, np.cumsum(sizes)[:-1])))


def _sizes(space: Any) -> list[int]:
    """How many values each part of a Discrete or MultiDiscrete action has."""
    return list(map(int, np.ravel(space.nvec if hasattr(space, "nvec") else space.n)))


def _require_vector(space: Any) -> None:
    try:
        fits = space.is_np_flattenable and 0 < len(_numbers(space.sample())) <= MOST_VARIABLES
    except (ValueError, TypeError, NotImplementedError):
        fits = False
    if not fits:
        raise QModelError(
            f"This environment's observations are not a vector of up to {MOST_VARIABLES} numbers. "
            "Wrap it so that they are."
        )


def _values(observation: Any) -> dict[str, float]:
    return {f"observation.{place}": value for place, value in enumerate(_numbers(observation))}


def _numbers(observation: Any) -> list[float]:
    if isinstance(observation, Mapping):
        observation = tuple(observation[key] for key in sorted(observation))
    if isinstance(observation, tuple):
        return [number for part in observation for number in _numbers(part)]
    values = np.ravel(observation)
    # By way of text, a float32's 0.1 stays 0.1.
    return [float(str(value) if values.dtype == np.float32 else value) for value in values]
