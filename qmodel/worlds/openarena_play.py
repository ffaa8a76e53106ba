"""Play OpenArena with the mod, in a window: `python -m qmodel.worlds.openarena_play [MAP]`."""

import argparse
import os
from contextlib import closing

from qmodel.errors import QModelError
from qmodel.worlds.openarena_engine import engine_command, scratch_home
from qmodel.worlds.process import Child

_WINDOW = {"r_mode": 6, "com_maxfps": 60}  # 1024 × 768, at the paper's frame rate


def play(map_name: str) -> None:
    """Return when the player quits. Logs are written in the current folder."""
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise QModelError("There is no screen to play on. `qmodel run openarena` needs none.")
    with (
        scratch_home() as home,
        closing(Child("OpenArena", engine_command(home, map_name, _WINDOW))) as game,
    ):
        game.expect("entered the game", 60)
        print(
            "Shift+Esc opens and closes the game's console. There, \\statelog NAME begins "
            "NAME.csv in this folder, \\stopstatelog ends it, and \\quit leaves the game.",
            flush=True,
        )
        ending = os.waitid(os.P_PID, game.pid, os.WEXITED | os.WNOWAIT)
        if ending and ending.si_status:
            game.check()


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m qmodel.worlds.openarena_play")
    parser.add_argument("map", nargs="?", default="oa_thor", help="default: %(default)s")
    try:
        play(parser.parse_args().map)
    except QModelError as error:
        parser.exit(2, f"{error}\n")
    except KeyboardInterrupt:
        parser.exit(130)
