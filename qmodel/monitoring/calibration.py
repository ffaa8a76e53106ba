"""Setting the limits, when a model is learned.

The detectors are run over the log, and each limit is put well beyond the most that they saw. Ranges
and relations are also tried on parts of the log that their fit did not see.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from qmodel.arrays import Floats, Ints, changes, grouped, runs
from qmodel.model.limits import Limits, Residual, Sensor, Stay
from qmodel.model.model import Model, State, System
from qmodel.model.readings import cleaned
from qmodel.monitoring.alarms import Rows, is_settled
from qmodel.monitoring.changes import Visits, habits, visits_of
from qmodel.monitoring.conditions import MARGIN, RECORD, Guards, Misfits, Rules, guarded, settling
from qmodel.monitoring.intake import MOST_DECIMALS, Intake, is_rounded
from qmodel.monitoring.monitor import intake_for
from qmodel.monitoring.motion import shows_in_flows
from qmodel.monitoring.relations import FOLDS, crossings, relations, wanders
from qmodel.monitoring.residuals import HIGHEST, MOST_EVIDENCE, WINDOW, Residuals, cusum
from qmodel.monitoring.steps import Steps
from qmodel.monitoring.tracking import MOST_STATES, Track, Tracker
from qmodel.regions.informative import is_id
from qmodel.trace.sample import excerpt
from qmodel.trace.timing import GAP, is_steady
from qmodel.trace.trace import ELAPSED, Trace

_MOST_ROWS, _MOST_CELLS = 500_000, 1_000_000
"""Of the sample that the detectors are run on."""
_MOST_SLOW_ROWS = 20_000
"""The same, where the tracker must take the rows one by one."""
_FEWEST_ROWS = 10
"""A sensor may always be still, or empty, for so long."""
_FEWEST = 30
"""The moves, or visits, that show what a sensor or a state usually does."""
_ALWAYS = 1e12
"""Rows."""
_FEWEST_VISITS = 8
_LASTING = 3.5
"""The allowance, in standard deviations of a window's mean. For white noise: 0.9 spreads."""
_LEAST_ALLOWANCE = 0.2
"""In spreads, so that a sum always falls again."""
_LEAST_SUM = 10.0
"""Spreads. With that allowance, white noise sums to this once in a hundred million rows."""
_ODDS = 20
"""Against a log of the same length beating a sum's limit, if its peaks have an exponential tail."""
_APART = 8
"""The spreads of a range for each of its levels, under which the levels run together."""
_LEAST_RELATION = 0.003
"""A relation may always be off by this share of the range: a good sensor's accuracy."""
_LEAST_LEVEL, _LEAST_RATE = 0.01, 0.05
"""A level may always be off by this share of the range, and a rate by that share of itself."""


def calibrate(model: Model, trace: Trace) -> None:
    """Give the model its limits."""
    with np.errstate(all="ignore"):
        model.limits = limits = _clock(model, trace)
        clean = cleaned(trace, model.senses)
        for name, values in clean.variables.items():
            if name not in model.derived:
                limits.sensors[name] = _sensor(model, name, clean, values[np.isfinite(values)])
        sizes = [len(system.states) for system in model.systems]
        if max(sizes, default=0) > MOST_STATES:
            return
        slow = max(sizes, default=0) > 40 or any(map(shows_in_flows, model.systems))
        most = min(_MOST_SLOW_ROWS if slow else _MOST_ROWS, _MOST_CELLS // len(trace.variables))
        intake = intake_for(model, trace.variables)
        rows = intake.thinned(intake.take(excerpt(trace, max(most, _MOST_SLOW_ROWS // 4)))[0])
        track = Tracker(model).follow(rows.trace, rows.wait)
        for system in model.systems:
            _stays(model, system, intake, rows, track)
        broken = {alarm.rule for alarm in Rules(model, intake).see(rows)}
        limits.doubted = sorted(rule for rule in broken if rule is not None)
        limits.residuals = _residuals(model, intake, rows, track)


def _clock(model: Model, trace: Trace) -> Limits:
    """A few long waits are outages, which lengthen no limit. More of them are the log's habit."""
    waits = np.diff(trace.time, prepend=trace.time[0]) * ~trace.first
    if model.time_unit == "steps" or not waits.any() or not is_steady(trace):
        return Limits()
    long = np.flatnonzero(waits > 1.5 * GAP * model.step)
    outages = long[np.argsort(-waits[long])][: min(max(len(trace) // 500, 3), 20)]
    return Limits(
        even=bool(np.quantile(waits[waits > 0], 0.02) > 0.9 * model.step),
        silence=float(max(GAP * model.step, RECORD * np.delete(waits, outages).max())),
        outages=[(float(trace.time[row]), float(waits[row])) for row in outages],
    )


def _sensor(model: Model, name: str, trace: Trace, values: Floats) -> Sensor:
    """`values` are the known ones."""
    if not len(values):
        return Sensor(closed=name not in model.senses and name not in model.controls)
    blank = np.isnan(trace.variables[name])
    starts, lengths = runs(changes(blank))
    sensor = Sensor(empty=RECORD * int(lengths[blank[starts]].max(initial=0)) + _FEWEST_ROWS)
    if name in trace.categories:
        rows = np.bincount(values.astype(int))
        sensor.categories = trace.categories[name]
        singles = np.count_nonzero(rows == 1)
        sensor.closed = is_settled(singles, len(values)) and not is_id(trace, name)
        return sensor
    sensor.seen = low, high = float(values.min()), float(values.max())
    starts, lengths = runs(changes(values))
    held = values[starts]
    moves, some = np.diff(held), held[:: len(held) // 2000 + 1]
    places = (n for n in range(MOST_DECIMALS) if is_rounded(some, n).all())
    sensor.decimals = next(places, MOST_DECIMALS)
    if low == high:
        sensor.margin = abs(low) * 1e-6  # As much as single precision changes it.
        return sensor
    sensor.pace = float(np.median(np.abs(moves[:: len(moves) // 2000 + 1])))
    counts = len(moves) > 2 and max(np.mean(moves > 0), np.mean(moves < 0)) > 0.995
    if not counts and not (name in model.senses and model.senses[name].turn):
        sensor.margin = _margin(values, float(np.abs(moves).min()))
    longest = {rest: lengths[held == rest].max(initial=0) for rest in (low, high, 0.0)}
    live = lengths[~np.isin(held, list(longest))]
    if len(live) >= _FEWEST and not (counts or _is_held(model, name, trace)):
        sensor.frozen = RECORD * int(live.max()) + _FEWEST_ROWS
        sensor.rests = tuple(rest for rest, most in longest.items() if most > max(live.max(), 2))
    return sensor


def _margin(values: Floats, least_move: float) -> float:
    """How far new values may pass the known ones. A range that was seldom crossed says little."""
    span, parts = float(np.ptp(values)), np.array_split(values, min(FOLDS, len(values)))
    ends = np.sort([[part.max(), -part.min()] for part in parts], axis=0)
    # How far a part of the log passes all the others, or the extremes pass the last hundredth.
    low, high = np.quantile(values[:: len(values) // 20_000 + 1], [0.01, 0.99])
    unforeseen = float(max(*(ends[-1] - ends[-2]), values.max() - high, low - values.min()))
    switch = least_move == span and values.min() == 0
    slack = span * (0.1 + (4 / max(crossings(values), 1)) ** 2) + min(2 * unforeseen, span)
    return span / 10 if switch else slack + least_move


def _is_held(model: Model, name: str, trace: Trace) -> bool:
    """Whether someone's actions may keep it at any value, for as long as they like."""
    return name in trace.controls or any(
        quality and not quality.trend and not quality.region.dwell and not model.senses[name].margin
        for system in model.systems
        if system.actions and name in system.variables
        for quality in (state.values[name] for state in system.states)
    )


def _stays(model: Model, system: System, intake: Intake, rows: Rows, track: Track) -> None:
    state, stays = track.states[system.name], [Stay() for _ in system.states]
    by_id = {each.id: stay for each, stay in zip(system.states, stays, strict=True)}
    model.limits.stays |= by_id

    misfits = Misfits(model, system, intake)
    misfits.see(rows, track)
    line, last, length = misfits.timer.runs
    for run in np.flatnonzero(length > misfits.limits[line, state[last]]):
        strays, name = stays[state[last[run]]].strays, system.variables[line[run]]
        strays[name] = max(strays.get(name, 0), float(length[run]))

    for name in (name for name in system.variables if _drifts(system, name, rows)):
        for stay in stays:
            stay.strays[name] = _ALWAYS

    for move in guarded(system):
        by_id[move.source].overdue[move.target] = _ALWAYS
    guards = Guards(model, system, intake)
    guards.see(rows, track)
    line, _, length = guards.timer.runs
    for number, move in enumerate(guards.moves):
        by_id[move.source].overdue[move.target] = float(length[line == number].max(initial=0))

    for alarm in Steps(model, system, intake).see(rows, track):
        if alarm.state and alarm.target and alarm.target.id not in by_id[alarm.state.id].leaps:
            by_id[alarm.state.id].leaps.append(alarm.target.id)

    visits = visits_of(rows.trace, state)
    settled = visits.whole & (visits.stop - visits.start > settling(model, system))
    timed = settled & (track.actions[system.name][0][visits.stop] == 0)
    every, own = (
        grouped(visits.state[some], visits.lasted[some], len(stays))
        for some in (slice(None), timed)
    )
    usual = habits(system, rows.trace, state)
    for number, (each, stay) in enumerate(zip(system.states, stays, strict=True)):
        stay.longest = float(every[number].max(initial=0))
        stay.never = _too_short(system, each, own[number], model.step)
        sampled = rows.number[-1] + 1 < model.rows
        if sampled and stay.never and each.duration and each.duration.shortest < stay.never[1]:
            stay.never = None  # The rest of the log has short visits that the sample may lack.
        stay.habits = usual[number] if usual[number].duration else None
    _ends(system, stays, visits, rows)


def _drifts(system: System, name: str, rows: Rows) -> bool:
    """Whether the variable's levels are only where a slow drift happened to be."""
    flows, values = [mode.flows.get(name) for mode in system.modes], rows.trace.variables[name]
    if not all(flow and not flow.order for flow in flows) or not np.isfinite(values).any():
        return False
    spread = float(np.median([flow.spread for flow in flows if flow]))
    span = float(np.nanmax(values) - np.nanmin(values))
    return span < _APART * spread * len(flows) and wanders(values)


def _too_short(
    system: System, state: State, durations: Floats, step: float
) -> tuple[float, float] | None:
    """The band under the usual visits. Mere blips, where learning had some, lie below it."""
    timer = any(
        c.variable == ELAPSED for t in system.observed if t.source == state.id for c in t.when
    )
    if len(durations) < _FEWEST_VISITS or (system.actions and not timer):
        return None  # An action may have left less to do.
    durations = np.sort(durations)
    typical = float(np.median(durations))
    lower = np.append(0, durations[: len(durations) // 2])
    # The more the visits differ, the further the next may fall below the shortest.
    lows, highs = (
        MARGIN * lower[:-1],
        lower[1:] * np.minimum(lower[1:] / (typical or 1), 0.7) - 2 * step,
    )
    best = int((highs - lows).argmax())
    return (float(lows[best]), float(highs[best])) if highs[best] > 1.5 * lows[best] else None


def _ends(system: System, stays: Sequence[Stay], visits: Visits, rows: Rows) -> None:
    """Where episodes begin and end, if there were enough to show it."""
    looks = [state.look for state in system.states]
    opening = rows.begins[visits.start]
    counts = Counter(looks[state] for state in visits.state.tolist())
    for end, chosen in (("begins", opening), ("ends", np.append(opening[1:], True))):
        seen = Counter(looks[state] for state in visits.state[chosen].tolist())
        if seen.total() >= _FEWEST and is_settled(list(seen.values()).count(1), seen.total()):
            for look, stay in zip(looks, stays, strict=True):
                setattr(stay, end, look in seen or (end == "ends" and counts[look] < _FEWEST))
            # What came before may say more: a common state is judged by its own visits.
            own = np.bincount(visits.state[chosen], minlength=len(stays))
            common = np.bincount(visits.state, minlength=len(stays)) >= 10 * _FEWEST
            for place in np.flatnonzero(common & (own == 0)) if end == "ends" else ():
                stays[place].ends = False


def _residuals(model: Model, intake: Intake, rows: Rows, track: Track) -> list[Residual]:
    sensors, found = model.limits.sensors, list[Residual]()
    if np.count_nonzero(rows.wait) < _FEWEST:
        return []
    for system in model.systems:
        # A flow of single steps has terms that actions switch, which a residual lacks.
        for name in (name for name, flow in system.modes[0].flows.items() if not flow.within):
            if all(mode.flows[name].order <= HIGHEST for mode in system.modes) and not _drifts(
                system, name, rows
            ):
                ones = (1.0,) * len(system.modes)
                found.append(Residual(variable=name, spreads=ones, allowances=ones))
    names = [name for name, sensor in sensors.items() if sensor.pace and name in intake.lines]
    names = [name for name in names if np.isfinite(rows.trace.variables[name]).sum() >= _FEWEST]
    placed = {name for system in model.systems for name in system.variables}
    alone = [name for name in names if name not in placed and name not in model.controls]
    held_out: dict[int, Floats] = {}
    for fit in relations(rows, intake.lines, names, alone) if names else ():
        held_out[len(found)] = fit.held_out
        found.append(Residual(variable=fit.variable, flow=fit.flow, spreads=(1,), allowances=(1,)))
    if not found or len((detector := Residuals(model, found, intake.lines)).watched) < len(found):
        return []

    fitted, flow, table = detector.measure(rows, track)
    tried = fitted.copy()
    for line, residuals in held_out.items():
        tried[line] = residuals
    first = 0
    for line, residual in enumerate(found):
        _scale(model, residual, rows, tried[line], flow[line] - first)
        first += len(residual.spreads)
    detector, peaks, records = Residuals(model, found, intake.lines), [], []
    for residuals in (fitted, tried) if held_out else (fitted,):
        gains, size = detector.evidence(rows, residuals, flow, table)
        peaks += list(cusum(gains).max(axis=1).reshape(2, -1))
        records.append(np.abs(size).max(axis=1))
    most = np.max(peaks, 0), np.max(records, 0)
    for residual, values, peak, record in zip(found, tried, *most, strict=True):
        # The greatest of n such peaks grows as log n.
        margin = 1 + math.log(_ODDS) / math.log(max(crossings(values), _ODDS))
        residual.limit = float(f"{max(margin * peak, _LEAST_SUM):.3g}")
        residual.jump = float(f"{max(RECORD * record, 2 * _LEAST_SUM):.3g}")
    return [residual for residual in found if math.isfinite(residual.limit + residual.jump)]


def _scale(model: Model, residual: Residual, rows: Rows, values: Floats, mode: Ints) -> None:
    """Give the residual its spread and its allowance in each mode."""
    name, step = residual.variable, model.step
    owner = next((system for system in model.systems if name in system.variables), None)
    flows = (
        [residual.flow] if residual.flow else [m.flows[name] for m in owner.modes] if owner else []
    )
    measured, known = rows.trace.variables[name], np.isfinite(values)
    span = float(np.nanmax(measured) - np.nanmin(measured))
    sensor = model.limits.sensors.get(name)
    unit = 0.1**sensor.decimals if sensor else 0.0
    spreads, allowances = [], []
    for number, flow in enumerate(flows):
        own = np.flatnonzero(known & (mode == number) & (rows.wait > 0))
        share = rows.wait[own] / step
        errors = values[own] * (share if flow.order else 1)
        related = any(term.factors for term in flow.terms)
        least = (_LEAST_RELATION if related else _LEAST_LEVEL) * span
        if flow.order:
            moved = np.nan_to_num(np.diff(measured, flow.order, prepend=[np.nan] * flow.order))
            pace = abs(moved[own].mean()) if len(own) else 0
            least = (_LEAST_RATE * pace + _LEAST_LEVEL * np.abs(moved).mean()) / step**flow.order
        rounding = unit / math.sqrt(12) / step**flow.order
        spread = max(_spread(errors), least / _LASTING, rounding, 1e-300)
        lasting = spread
        if len(own) >= 4 * WINDOW:
            sums = np.cumsum(np.clip(errors, -MOST_EVIDENCE * spread, MOST_EVIDENCE * spread))
            lasting = _spread(sums[WINDOW:] - sums[:-WINDOW]) / WINDOW
        elif not residual.flow:
            lasting = spread = max(spread, flow.spread)
        least_lasting = _LASTING * lasting
        if (
            not flow.order
            and np.count_nonzero(moves := np.abs(np.diff(errors))) > len(own) / WINDOW
        ):
            # A gauge rounds by up to half its step, and may do so for long.
            least_lasting = max(least_lasting, float(np.median(moves[moves > 0][:5000])) / 2)
        spreads.append(float(f"{spread:.4g}"))
        allowances.append(
            float(f"{max(least_lasting / spread, least / spread, _LEAST_ALLOWANCE):.3g}")
        )
    residual.spreads, residual.allowances = tuple(spreads), tuple(allowances)
    if residual.flow:
        residual.flow = replace(residual.flow, spread=spreads[0])


def _spread(errors: Floats) -> float:
    """The root mean square, with the greatest fiftieth cut down to the rest."""
    if not len(errors):
        return 0.0
    size = np.abs(errors)
    top = np.quantile(size[:: len(size) // 5000 + 1], 0.98)
    return float(top and top * np.sqrt(np.mean(np.minimum(size / top, 1) ** 2)))
