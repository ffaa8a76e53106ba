"""Bringing a model of an earlier format up to the present one."""

from qmodel.model.model import FORMAT, Mode, Model


def migrate(model: Model) -> None:
    """Format 1 lacks modes and the typed names. It has no flows either, and is given none."""
    if model.format == 1:
        for system in model.systems:
            modes: dict[object, str] = {}
            for state in system.states:
                motion = [
                    quality and (quality.trend if model.senses[name].window else quality.region)
                    for name, quality in state.values.items()
                ]
                state.mode = modes.setdefault((*motion, *state.hidden.values()), f"m{state.id}")
            system.modes = [Mode(id=id_) for id_ in modes.values()]
        model.parse_names()
    model.format = FORMAT
