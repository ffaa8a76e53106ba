"""Each variable over time, with its regions shaded."""

import io
import warnings
from typing import Literal

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qmodel.arrays import Floats
from qmodel.errors import QModelError
from qmodel.model import words
from qmodel.rules.rule import RuleSet
from qmodel.trace.trace import Trace
from qmodel.views.series import Band, Thinning, bands, extent, levels, time_axis

MOST_VARIABLES = 24
MOST_NAMES = 10
POINTS = 6000
WIDTH, PANEL, TOP, BOTTOM = 11.0, 1.45, 0.35, 0.55
"""In inches."""
# A dollar sign in a name is no formula, and an SVG keeps its text as text.
_STYLE = {"text.parse_math": False, "svg.fonttype": "none", "font.size": 8}


def plot_regions(trace: Trace, rules: RuleSet, format: Literal["svg", "png", "pdf"]) -> bytes:
    """A panel for each variable. Of too many, those of the best rules are drawn."""
    trace = rules.extend(trace)
    names = _variables(trace, rules)
    if not names:
        raise QModelError("The log has no variable to plot. Name some with --only.")
    time, title = time_axis(trace)
    thinning, shown = Thinning(len(trace), POINTS), names[:MOST_VARIABLES]
    if len(shown) < len(names):
        title += f"\n{len(shown)} of {len(names):,} variables, those of the best rules first"
    height, picture = TOP + PANEL * len(shown) + BOTTOM, io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((WIDTH, height))
        figure.subplots_adjust(0.1, BOTTOM / height, 0.83, 1 - TOP / height, hspace=0.35)
        panels = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
        for axes, name in zip(panels, shown, strict=True):
            values = thinning.of(trace.variables[name])
            _panel(axes, time[thinning.rows], values)
            if ticks := levels(values, trace.categories.get(name, ()), MOST_NAMES):
                axes.set_yticks(list(ticks), list(ticks.values()))
            else:
                _shade(axes, bands(rules.spaces.get(name, ()), values))
            unit = f" ({trace.units[name]})" if name in trace.units else ""
            axes.set_title(words.shortened(name + unit, 100), loc="left", pad=3, size=9)
        panels[-1].set_xlabel(title)
        figure.savefig(picture, format=format, dpi=130)
    return picture.getvalue()


def _variables(trace: Trace, rules: RuleSet) -> list[str]:
    tested = [test.variable for rule in rules.rules for test in (rule.outcome, *rule.conditions)]
    names = [name for name in dict.fromkeys([*rules.spaces, *tested]) if name in trace.variables]
    if len(names) > MOST_VARIABLES:
        names = [name for name in dict.fromkeys([*tested, *names]) if name in trace.variables]
    return names or list(trace.variables)


def _panel(axes: Axes, time: Floats, values: Floats) -> None:
    axes.plot(time, values, drawstyle="steps-post", color="#1f2933", linewidth=0.6)
    axes.set_ylim(extent(values))
    axes.margins(x=0)
    axes.locator_params("y", nbins=4)
    axes.spines[["top", "right"]].set_visible(False)


def _shade(axes: Axes, regions: list[Band]) -> None:
    """Each region is named on the right, where there is room; landmarks have first choice."""
    bottom, top = axes.get_ylim()
    for band in regions:
        axes.axhspan(band.low, band.high, color=band.colour, linewidth=2 * band.landmark, zorder=0)
    named: list[float] = []
    for band in reversed(regions):
        middle = (band.low + band.high) / 2
        if all(abs(middle - other) > (top - bottom) / MOST_NAMES for other in named):
            named.append(middle)
            axes.text(1.008, middle, band.name, va="center", transform=axes.get_yaxis_transform())
