"""Flows and relations that are off, by a two-sided CUSUM of their residuals.

E. S. Page, "Continuous inspection schemes", Biometrika 41, 1954. A rate's residuals add up to how
far the quantity has strayed, so the noise of its readings cancels.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from qmodel.arrays import Bools, Floats, Ints
from qmodel.model import words
from qmodel.model.flow import Factor, Flow
from qmodel.model.limits import Residual
from qmodel.model.model import Model
from qmodel.monitoring.alarms import Alarm, Kind, Rows
from qmodel.monitoring.tracking import Track

HIGHEST = 2
"""The order of the highest derivative that is watched."""
MOST_EVIDENCE = 6.0
"""The spreads that one row can add to a sum, so that a stray reading is no alarm."""
WINDOW = 16
"""Rows. An alarm ends once its sum has fallen by as much as so many normal rows take off it."""


def centred(values: Floats, waits: Floats, order: int) -> list[Floats]:
    """For an equation of this order, each derivative from 0 up, all at the same instant."""
    found = [values]
    for _ in range(order):
        top = (found[-1][:, 1:] - found[-1][:, :-1]) / waits[1:]
        found = [*((each[:, 1:] + each[:, :-1]) / 2 for each in found), top]
        waits = (waits[1:] + waits[:-1]) / 2
    return found


class Equations:
    """Many flows as one matrix, which turns a table of terms into their residuals."""

    def __init__(self, flows: Sequence[tuple[str, Flow]], lines: Mapping[str, int]) -> None:
        names = sorted({name for flow in flows for name in mentioned(*flow)})
        self._lines = np.array([lines[name] for name in names], int)
        self._orders = sorted({flow.order for _, flow in flows})
        cells = [(o, d, name) for o in self._orders for d in range(o + 1) for name in names]
        place = {cell: number for number, cell in enumerate(cells)}
        self._products: dict[tuple[tuple[int, int], ...], int] = {(): len(cells)}

        def column(order: int, factors: Sequence[Factor]) -> int:
            parts = tuple((place[order, f.derivative, f.variable], f.power) for f in factors)
            if len(parts) == 1 and parts[0][1] == 1:
                return parts[0][0]
            return self._products.setdefault(parts, len(cells) + len(self._products))

        self.left = [column(flow.order, [Factor(name, flow.order)]) for name, flow in flows]
        terms = [[(column(f.order, t.factors), t.weight) for t in f.terms] for _, f in flows]
        self._weights = np.zeros((len(flows), len(cells) + len(self._products)))
        for line, left, right in zip(self._weights, self.left, terms, strict=True):
            line[left] = 1
            for at, weight in right:
                line[at] -= weight
        self._source = np.array([lines[name] for _, _, name in cells], int)
        self._derivative = np.array([derivative for _, derivative, _ in cells])[:, None]
        self._past = np.full((len(names) + 1, HIGHEST), np.nan)

    def see(self, rows: Rows) -> tuple[Floats, Floats]:
        """Each flow's residual in each row, or NaN, and the table of terms."""
        both = np.empty((len(self._past), HIGHEST + len(rows)))
        both[:, :HIGHEST], both[:-1, HIGHEST:] = self._past, rows.values[self._lines]
        both[-1, HIGHEST:] = np.where(rows.wait > 0, rows.wait, np.nan)
        self._past = both[:, -HIGHEST:].copy()
        parts = []
        for order in self._orders:
            parts += centred(both[:-1, HIGHEST - order :], both[-1, HIGHEST - order :], order)
        table = np.concatenate([*parts, np.ones((len(self._products), len(rows)))])
        for factors, line in self._products.items():
            for source, power in factors:
                table[line] *= table[source] ** power
        if (known := np.isfinite(table)).all():
            return self._weights @ table, table
        residuals = self._weights @ np.where(known, table, 0)
        doubted = np.flatnonzero(~known.all(axis=0))
        lacking = np.abs(self._weights) @ ~known[:, doubted] > 0
        residuals[:, doubted] = np.where(lacking, np.nan, residuals[:, doubted])
        return residuals, table

    def blur(self, rounding: Floats, table: Floats, step: float) -> Floats:
        """The most that rounding can add to each residual."""
        units = np.zeros(table.shape)
        units[: len(self._source)] = rounding[self._source] / 2 * (2 / step) ** self._derivative
        for factors, line in self._products.items():
            sizes = [(np.abs(table[source]) + units[source]) ** power for source, power in factors]
            units[line] = np.abs(np.prod(sizes, axis=0) - np.abs(table[line]))
        return np.asarray(np.abs(self._weights) @ np.where(np.isfinite(units), units, 0))


def mentioned(name: str, flow: Flow) -> set[str]:
    return {name, *flow.variables}


class Residuals:
    def __init__(self, model: Model, residuals: Sequence[Residual], lines: Mapping[str, int]):
        self._model, self.watched = model, list[Residual]()
        self._flows: list[tuple[str, Flow]] = []
        owners = {name: system for system in model.systems for name in system.variables}
        self._systems = list[tuple[str, Ints, list[int]]]()
        """For each system, the mode of each state, and the residuals that depend on it."""
        self._levels: dict[int, Floats] = {}
        """For each residual of a level, that of each mode."""
        firsts, spreads, allowances = [], list[float](), list[float]()
        for residual in residuals:
            name = residual.variable
            flows = (
                [residual.flow] if residual.flow else [m.flows[name] for m in owners[name].modes]
            )
            if all(mentioned(name, flow) <= lines.keys() for flow in flows):
                if not any(flow.order or mentioned(name, flow) - {name} for flow in flows):
                    levels = [sum(term.weight for term in flow.terms) for flow in flows]
                    self._levels[len(self.watched)] = np.array(levels)
                self.watched.append(residual)
                firsts.append(len(self._flows))
                self._flows += [(name, flow) for flow in flows]
                spreads += residual.spreads
                allowances += residual.allowances
        for system in model.systems:
            ids = [mode.id for mode in system.modes]
            own = [n for n, r in enumerate(self.watched) if owners.get(r.variable) is system]
            if own := [n for n in own if not self.watched[n].flow]:
                modes = np.array([ids.index(state.mode) for state in system.states])
                self._systems.append((system.name, modes, own))
        self._equations, self._firsts = Equations(self._flows, lines), np.array(firsts)[:, None]
        self._spreads, self._allowances = np.array(spreads), np.array(allowances)
        self._most = np.array([np.inf if flow.order else 1 for _, flow in self._flows])
        self._limits = np.array([residual.limit for residual in self.watched] * 2)
        self._jumps = np.array([residual.jump for residual in self.watched])[:, None]
        self._sums, self._began = np.zeros((len(self._limits), 1)), np.zeros(len(self._limits), int)
        self._on: dict[int, Alarm] = {}
        self._modes = {name: -1 for name, _, _ in self._systems}

    def measure(self, rows: Rows, track: Track) -> tuple[Floats, Ints, Floats]:
        """For each variable and row, the residual and the flow that it is of; and the terms."""
        residuals, table = self._equations.see(rows)
        flow = self._firsts.repeat(len(rows), axis=1)
        switched = []
        for name, modes, own in self._systems:
            mode = modes[track.states[name]]
            flow[own] += mode
            # The row of a switch belongs to neither mode, and may hold a jump.
            at = np.flatnonzero(mode != np.concatenate([[self._modes[name]], mode[:-1]]))
            switched += [np.ix_(np.array(own), at)] if len(at) else []
            self._modes[name] = mode[-1]
        if len(residuals) > len(flow):
            residuals = residuals[flow, np.arange(len(rows))]
        for cells in switched:
            residuals[cells] = np.nan
        return residuals, flow, table

    def evidence(
        self, rows: Rows, residuals: Floats, flow: Ints, table: Floats
    ) -> tuple[Floats, Floats]:
        """What each row adds to the upper sums and then the lower; and its size by itself."""
        spread, allowance = self._spreads[flow], self._allowances[flow]
        size = residuals / spread
        size[np.isnan(size)] = 0
        if rows.rounding is not None:
            blur = self._equations.blur(rows.rounding, table, self._model.step)
            blur = blur[flow, np.arange(len(rows))] / spread
            size -= np.clip(size, -blur, blur)
        # A rate counts for as long as it held. A level is one reading, however long the wait.
        share = rows.wait / self._model.step
        weight = np.minimum(share, self._most[flow])
        added, allowance = size * weight, allowance * weight
        gains = np.concatenate([added - allowance, -added - allowance])
        return np.maximum(np.minimum(gains, MOST_EVIDENCE), -MOST_EVIDENCE), size * np.minimum(
            share, 1
        )

    def see(self, rows: Rows, track: Track) -> list[Alarm]:
        if not self.watched:
            return []
        residuals, flow, table = self.measure(rows, track)
        gains, size = self.evidence(rows, residuals, flow, table)
        if (jumps := np.abs(size) > self._jumps).any():
            self._nearest_level(residuals, flow, table, jumps)
            gains, size = self.evidence(rows, residuals, flow, table)
            jumps = np.abs(size) > self._jumps
            jumps = np.concatenate([jumps & (size > 0), jumps & (size < 0)])
            gains = np.where(jumps, 2 * self._limits[:, None], gains)
        sums, found = cusum(gains, self._sums), []
        ends, low = sums[:, -1:].copy(), sums <= 0
        last = rows.number[len(rows) - 1 - low[:, ::-1].argmax(axis=1)]
        began = np.where(low.any(axis=1), last + 1, self._began)
        for line in {*np.flatnonzero(sums.max(axis=1) > self._limits).tolist(), *self._on}:
            ends[line], began[line], raised = self._follow(line, gains[line], rows.number)
            for alarm, at in raised:
                place = line % len(flow), at
                which = int(flow[place])
                left = table[self._equations.left[which], at]
                self._describe(alarm, *self._flows[which], left, left - residuals[place])
                found.append((line, alarm))
        self._sums, self._began = ends, began
        return [alarm for _, alarm in sorted(found, key=lambda pair: pair[0])]

    def _nearest_level(self, residuals: Floats, flow: Ints, table: Floats, jumps: Bools) -> None:
        """A jump to near another mode's level is judged by that, since the tracker may be late."""
        for line, levels in self._levels.items():
            first, at = self._firsts[line, 0], np.flatnonzero(jumps[line])
            off = table[self._equations.left[first], at] - levels[:, None]
            nearest = np.abs(off).argmin(0)
            flow[line, at], residuals[line, at] = first + nearest, off[nearest, np.arange(len(at))]

    def _follow(
        self, line: int, gains: Floats, numbers: Ints
    ) -> tuple[float, int, list[tuple[Alarm, int]]]:
        """A sum that reaches its limit stays there, so that it soon falls once all is well."""
        total, began, limit = float(self._sums[line, 0]), int(self._began[line]), self._limits[line]
        limit, alarm, raised = float(limit), self._on.pop(line, None), []
        allowance = min(self.watched[line % len(self.watched)].allowances)
        normal = limit - max(WINDOW * allowance, MOST_EVIDENCE)
        for at, (gain, row) in enumerate(zip(gains.tolist(), numbers.tolist(), strict=True)):
            total += gain
            if total > limit:
                total = limit
                if not alarm:
                    began = row if gain > limit else began  # A jump owes nothing to earlier rows.
                    raised.append((alarm := Alarm("drifting", began, row, "", "", ""), at))
            elif total <= 0 or (alarm and total <= normal):
                if alarm:
                    alarm.ended, alarm = row, None
                total, began = 0, row + 1
        self._on |= {line: alarm} if alarm else {}
        return total, began, raised

    def _describe(self, alarm: Alarm, name: str, flow: Flow, seen: float, meant: float) -> None:
        unit = f"/{'s' if self._model.time_unit == 's' else 'step'}{'²' * (flow.order > 1)}"
        verb = ["is", "moves at", "accelerates at"][flow.order]
        kind: Kind = "too fast" if abs(seen) > abs(meant) else "too slow"
        alarm.kind, alarm.variable = kind if flow.order else "drifting", name
        seen_text, meant_text = (t + unit * bool(flow.order) for t in _apart(seen, meant))
        alarm.seen, alarm.expected = f"{name} {verb} {seen_text}", meant_text
        alarm.variables = frozenset(mentioned(name, flow))
        if others := sorted(alarm.variables - {name}):
            alarm.expected += f", from {words.listed(others, 6)}"
            if any(residual.flow is flow for residual in self.watched):
                alarm.kind = "broken relation"


def cusum(gains: Floats, start: Floats | float = 0.0) -> Floats:
    """Along the last axis, the running sum that never falls below 0."""
    sums = np.cumsum(gains, axis=-1)
    sums += start
    sums -= np.minimum(np.minimum.accumulate(sums, axis=-1), 0)
    return sums


def _apart(one: float, other: float) -> tuple[str, str]:
    """Two numbers, in digits enough to tell them apart."""
    digits = next((n for n in range(3, 12) if f"{one:.{n - 1}g}" != f"{other:.{n - 1}g}"), 12)
    texts = (f"{float(f'{number:.{digits}g}'):.12g}" for number in (one, other))
    return next(texts), next(texts)
