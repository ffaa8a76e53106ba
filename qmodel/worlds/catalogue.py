"""From what a user calls a world to the world itself, and its teacher if it has one."""

import re
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from qmodel.bundled import bundled
from qmodel.errors import QModelError, suggest
from qmodel.worlds.world import World


class Scenario(NamedTuple):
    name: str
    open: Callable[[], World]
    teacher: Path | None = None


def scenario_names() -> list[str]:
    return sorted(path.parent.name for path in bundled("scenarios").glob("*/teacher.txt"))


def find_scenario(
    world: World | str | Path, noise: float = 0, clumsy: float = 0, keys: Path | None = None
) -> Scenario:
    """A bundled scenario's name, a scenario's folder, a .blend file, `gym:ID` or an address."""
    if isinstance(world, World):
        _refuse_flaws(noise, clumsy)
        return Scenario(type(world).__name__, lambda: world)
    text, path = str(world), Path(world)
    if text.startswith("gym:"):
        _refuse_flaws(noise, clumsy)
        name = text.removeprefix("gym:")
        return Scenario(re.sub(r"[^\w.-]", "-", name), partial(_gym, name))
    if "://" in text:
        return Scenario("blender", partial(_blender, text, noise, clumsy, keys))
    if isinstance(world, str) and world in scenario_names():
        path = bundled("scenarios") / world
    if path.is_file():
        return Scenario(path.stem, partial(_blender, path, noise, clumsy))
    if not path.is_dir():
        if path.suffix or len(path.parts) > 1:
            raise QModelError(f"There is no {path}. Give a .blend file or a scenario's folder.")
        raise QModelError(f"There is no scenario {text!r}. {suggest(text, scenario_names())}")
    name, teacher = path.resolve().name, path / "teacher.txt"
    scenes = [*path.glob("scene.py"), *sorted(path.glob("*.blend"))]
    if (path / "scenario.toml").is_file():
        _refuse_flaws(noise, clumsy)
        opener = partial(_game, path / "scenario.toml")
    elif scenes:
        opener = partial(_blender, scenes[0], noise, clumsy)
    else:
        raise QModelError(f"{path} is no scenario: it has no scene.py, .blend or scenario.toml.")
    return Scenario(name, opener, teacher if teacher.is_file() else None)


def _refuse_flaws(noise: float, clumsy: float) -> None:
    if noise or clumsy:
        raise QModelError("--noise and --clumsy are for Blender worlds. Leave them out.")


def _blender(scene: Path | str, noise: float, clumsy: float, keys: Path | None = None) -> World:
    from qmodel.worlds.blender import BlenderWorld
    from qmodel.worlds.keys import load_keys

    return BlenderWorld(scene, noise=noise, clumsy=clumsy, keys=load_keys(keys) if keys else None)


def _game(settings: Path) -> World:
    from qmodel.worlds.openarena import OpenArenaWorld

    try:
        options = tomllib.loads(settings.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise QModelError(f"Cannot read {settings}: {error}.") from None
    if options.pop("world", None) != "openarena":
        raise QModelError(f'{settings} names no known world. Write world = "openarena".')
    return OpenArenaWorld(**options)


def _gym(name: str) -> World:
    from qmodel.worlds.gym import GymWorld

    return GymWorld(name)
