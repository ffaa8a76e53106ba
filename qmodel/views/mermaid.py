"""A model as a Mermaid state diagram."""

import re

from qmodel.model import words
from qmodel.model.model import Model
from qmodel.views.sketch import sketches

# All that Mermaid, its Markdown or HTML might read as markup.
_MARKUP = re.compile(
    r"""[^\w ,.()=/+-] | ^\W
    | (?<![^\W_])_ | _(?![^\W_])  # Emphasis
    | (?<=\d)[.)](?=[ ])          # A numbered list
    | (?<=direction)[ ]           # "direction LR" is a command, anywhere in a line
    """,
    re.IGNORECASE | re.VERBOSE,
)


def to_mermaid(model: Model) -> str:
    """A composite state for each machine. Mermaid has no dashed arrow, so time is told in words."""
    lines = ["stateDiagram-v2"]
    for place, sketch in enumerate(sketches(model)):
        names = {state.id: f"m{place}s{i}" for i, state in enumerate(sketch.states)}
        lines.append(f'  state "{_text(". ".join([sketch.title, *sketch.notes]))}" as m{place} {{')
        for state in sketch.states:
            label = f"{state.id} {state.label}{' (inferred)' * state.inferred}"
            lines += [f'    state "{_text(label)}" as {names[state.id]}']
        if start := names.get(model.start.get(sketch.system.name, "")):
            lines.append(f"    [*] --> {start}")
        for arrow in sketch.arrows:
            label = ", ".join(arrow.label(model.time_unit))
            if arrow.timed:
                label = f"{'after' if label[:1].isdigit() else words.TIME_PASSES} {label}".strip()
            label += ", seen once" * arrow.rare
            ends = names[arrow.source], names[arrow.target]
            for source, target in [ends, ends[::-1]] if arrow.both_ways else [ends]:
                lines.append(f"    {source} --> {target}: {_text(label)}")
        lines.append("  }")
    return "\n".join(lines) + "\n"


def _text(text: str) -> str:
    return _MARKUP.sub(lambda found: f"#{ord(found[0])};", words.shortened(text, 200))
