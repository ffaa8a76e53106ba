"""Learn how a world works by watching it.

Each command is one function here. They load on first use, so that `import qmodel` is instant.
"""

from importlib import import_module

from qmodel.errors import QModelError

TYPE_CHECKING = False  # Importing typing would delay the command's hold on Ctrl-C.
if TYPE_CHECKING:
    from typing import Any

    from qmodel.api import (
        build_addon,
        check,
        export,
        find_rules,
        learn,
        load,
        plan,
        read,
        run,
        show,
        simulate,
        to_networkx,
    )
    from qmodel.monitoring.monitor import Monitor
    from qmodel.monitoring.tracking import Tracker
    from qmodel.rules.online import OnlineRules

__all__ = [
    "Monitor",
    "OnlineRules",
    "QModelError",
    "Tracker",
    "build_addon",
    "check",
    "export",
    "find_rules",
    "learn",
    "load",
    "plan",
    "read",
    "run",
    "show",
    "simulate",
    "to_networkx",
]
_HOMES = {
    "Monitor": "qmodel.monitoring.monitor",
    "OnlineRules": "qmodel.rules.online",
    "Tracker": "qmodel.monitoring.tracking",
}


def __getattr__(name: str) -> "Any":
    if name in __all__:
        return getattr(import_module(_HOMES.get(name, "qmodel.api")), name)
    raise AttributeError(f"module 'qmodel' has no attribute {name!r}")
