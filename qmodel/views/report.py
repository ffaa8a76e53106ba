"""report.html: one file that works offline. The page itself is in page/."""

import base64
import hashlib
from collections.abc import Mapping
from pathlib import Path
from string import Template

import numpy as np

from qmodel.arrays import Ints
from qmodel.model import words
from qmodel.model.model import Model
from qmodel.model.readings import actions_of
from qmodel.model.storage import to_json
from qmodel.monitoring.surprises import Check
from qmodel.perception.space import Space
from qmodel.rules.rule import Rule
from qmodel.trace.trace import Trace
from qmodel.views import surprises
from qmodel.views.details import Details
from qmodel.views.places import Places, part_track
from qmodel.views.sketch import fair_share, sketches
from qmodel.views.timeline import Json, Timeline

PAGE = Path(__file__).with_name("page")
LIBRARIES = ("vendor/uPlot.iife.min.js", "vendor/panzoom.min.js")
SCRIPTS = (
    *LIBRARIES,
    "dom.js",
    "graph.js",
    "details.js",
    "timeline.js",
    "rules.js",
    "surprises.js",
    "main.js",
)
STYLES = ("vendor/uPlot.min.css", "report.css")
LICENCES = ("vendor/uPlot.LICENSE", "vendor/panzoom.LICENSE")

# What all the machines of a page share, so that it stays a few megabytes.
STATES, TRANSITIONS, SPANS, RULES = 800, 3000, 20_000, 2000
SURPRISES = 500


def report(
    model: Model,
    trace: Trace | None = None,
    states: Mapping[str, Ints] | None = None,
    pictures: Mapping[str, bytes] = {},
    check: Check | None = None,
) -> str:
    """The page. `states` has each system's state in each row, and `pictures` JPEGs by state id."""
    drawn = sketches(model)
    most_states = fair_share([len(each.system.states) for each in drawn], STATES)
    most_transitions = fair_share([len(each.system.transitions) for each in drawn], TRANSITIONS)
    listed = [Details(sketch, most_states, most_transitions) for sketch in drawn]
    data: Json = {
        "summary": words.summary_text(model),
        "machines": [details.json(model.time_unit, pictures) for details in listed],
        "rules": [_rule(rule, model.time_unit) for rule in model.rules[:RULES]],
        "ruleCount": len(model.rules),
        "regions": [list(map(words.one_line, row)) for row in words.region_rows(model)],
    }
    if trace is not None:
        trace = trace if check else model.extend(trace)
        timeline = _add_timeline(data, model, trace, states or {}, listed)
        if check:
            data["check"] = _check(check, timeline)
    return _page(data)


def _add_timeline(
    data: Json, model: Model, trace: Trace, states: Mapping[str, Ints], listed: list[Details]
) -> Timeline:
    acted_on = sum(bool(details.sketch.system.actions) for details in listed)
    timeline = Timeline(trace, len(trace.variables) + len(listed) + acted_on)
    lanes = [timeline.variable(name, _space(model, name)) for name in trace.variables]
    data["timeline"] = timeline.axis() | {"variables": lanes}
    actions = actions_of(trace, {name: model.senses[name] for name in model.controls})
    items = sum(len(details.states) + len(details.transitions) for details in listed)
    most = max(SPANS // max(items, 1), 2)
    for details, machine in zip(listed, data["machines"], strict=True):
        system, whole = details.sketch.system, details.sketch.whole
        own = system.single_actions
        done = {action: actions[action] for action in sorted(own & actions.keys())}
        machine["actions"] = timeline.actions(done) if done else None
        if (track := states.get(whole.name)) is None:
            continue
        if system is not whole:
            track = part_track(whole, system, track)
        ids = {state.id for state in details.states}
        machine["track"] = timeline.states(track, [state.id in ids for state in system.states])
        places = Places(system, track, trace.first, done)
        found = [*map(places.visits, details.states), *map(places.made, details.transitions)]
        for item, spans in zip(machine["states"] + machine["transitions"], found, strict=True):
            item["where"] = timeline.spans(spans, most)
    return timeline


def _check(check: Check, timeline: Timeline) -> Json:
    """The surprises, each with its rows and its variables, and the rows with an alarm on."""
    rows, found = len(check.log), []
    for surprise in check.surprises[:SURPRISES]:
        alarms = surprise.alarm, *surprise.echoes
        span = min(a.began for a in alarms), max(a.ended or rows for a in alarms)
        found.append(
            {
                "lines": surprises.surprise_lines(surprise, check.model),
                "where": timeline.spans(np.array([span]), 1),
                "variables": list(dict.fromkeys(alarm.variable for alarm in alarms)),
            }
        )
    on = np.flatnonzero(np.diff(check.columns()["alarm"], prepend=0, append=0)).reshape(-1, 2)
    cut = f" The first {SURPRISES} are listed." * (len(check.surprises) > SURPRISES)
    return {
        "summary": surprises.count_text(len(check.surprises), rows) + cut,
        "surprises": found,
        "alarms": timeline.spans(on, SPANS),
        "changes": [words.one_line(surprises.change_text(c, check.model)) for c in check.changes],
        "unwatched": surprises.unwatched_lines(check.unwatched),
    }


def _space(model: Model, name: str) -> Space:
    """The regions that the states stand on, or else those of the rules."""
    return model.senses[name].space if name in model.senses else model.spaces.get(name, ())


def _rule(rule: Rule, time_unit: str) -> list[tuple[str, float | str]]:
    """A row of the table: each cell's text, and what it is sorted by."""
    conditions = words.one_line(words.conditions_text(rule.conditions) or "always")
    outcome = words.one_line(words.condition_text(rule.outcome))
    return [
        (conditions, conditions),
        (outcome, f"{rule.outcome.variable} {outcome}"),
        (words.deadline_text(rule.deadline, time_unit), rule.deadline),
        (words.percent(rule.probability), rule.probability),
        (words.percent(rule.base_rate), rule.base_rate),
        (f"{rule.support:,}", rule.support),
    ]


def _page(data: Json) -> str:
    script, style, licences = (
        "\n".join((PAGE / name).read_text("utf-8") for name in names)
        for names in (SCRIPTS, STYLES, LICENCES)
    )
    return Template((PAGE / "report.html").read_text("utf-8")).substitute(
        script=script,
        style=style,
        licences=licences,
        # The browser runs this one script and no other, whatever the data holds.
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # With no "<", no text can end the element that holds the data.
        data=to_json(data, indent=-1).replace("<", "\\u003c"),
    )
