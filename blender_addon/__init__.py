"""qmodel's end inside Blender: it steps the physics, acts, sees, and serves what it sees."""


def register() -> None:
    import bpy

    for kind in _classes():
        bpy.utils.register_class(kind)


def unregister() -> None:
    import bpy

    from . import session

    session.stop()
    for kind in reversed(_classes()):
        bpy.utils.unregister_class(kind)


def _classes() -> list[type]:
    # A Blender with no window has no use for these.
    from . import operators, panel

    return [*operators.CLASSES, *panel.CLASSES]
