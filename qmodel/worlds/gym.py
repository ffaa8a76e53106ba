"""A Gymnasium environment as a World."""

import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from typing import Any

import numpy as np

from qmodel.errors import QModelError
from qmodel.worlds.world import Snapshot, World

MOST_ACTIONS = MOST_VARIABLES = 256


class GymWorld(World):
    """Its variables are `observation.0`, `observation.1`, ..., and its actions `action 0`, ...

    A step lasts one second and always has one action. Given none, the last is repeated, or at
    first the first is taken, and the snapshot says so. Rewards are ignored.
    """

    def __init__(self, name: str) -> None:
        try:
            import gymnasium
        except ImportError:
            raise QModelError("Gymnasium is not installed: pip install 'qmodel[gym]'") from None
        self.name = name
        with self._blame(), warnings.catch_warnings(action="ignore", category=DeprecationWarning):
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
        with self._blame():
            self._now = Snapshot(0.0, _values(self._env.reset(seed=int(seed))[0]))
        return self._now

    def _advance(self, actions: tuple[str, ...]) -> Snapshot:
        if len(actions) > 1:
            raise QModelError(f"{self.name} takes one action a step. Do them one after another.")
        if self._now.ended:
            raise QModelError(f"No episode of {self.name} is under way. Reset it first.")
        done = actions or self._now.actions or (self.actions[0],)
        with self._blame():
            observation, _, terminated, truncated, _ = self._env.step(self._choices[done[0]])
            ended = bool(terminated or truncated)
            self._now = Snapshot(self._now.time + 1, _values(observation), done, ended=ended)
        return self._now

    def close(self) -> None:
        self._env.close()

    @contextmanager
    def _blame(self) -> Iterator[None]:
        """An environment is its author's code, and may raise anything."""
        try:
            yield
        except Exception as error:
            said = " ".join(str(error).split()) or type(error).__name__
            raise QModelError(f"Gymnasium cannot run {self.name!r}: {said}") from error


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
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    if math.prod(sizes) > MOST_ACTIONS:
        raise QModelError(f"This environment has over {MOST_ACTIONS} actions. Give it fewer.")
    ranges = [range(low, low + n) for low, n in zip(np.ravel(space.start), sizes, strict=True)]
    return {
        "action " + " ".join(map(str, choice)): (
            np.array(choice, space.dtype).reshape(space.shape) if space.shape else choice[0]
        )
        for choice in product(*ranges)
    }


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
