"""Following a log with a model: what each system's state is likely to be, from no later row.

A system is a hidden Markov chain. Its transitions give the next state, and a state's `readings`
give each variable's reading from the one before. Every chance is smoothed, so that nothing is
impossible and the tracker finds its place again after a surprise.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np

from qmodel.arrays import Floats, Ints, changes, examples, joint, previous, runs
from qmodel.errors import QModelError
from qmodel.model.model import Model, System
from qmodel.model.readings import alphabet, by_row, decode, encode, setting, settings
from qmodel.monitoring.motion import Motion, shows_in_flows
from qmodel.perception.space import Value
from qmodel.perception.triples import Perceiver, Sense
from qmodel.trace.trace import JOIN, Trace

Meaning = tuple[str | None, tuple[int, ...], tuple[int, ...]]
MOST_STATES = 5000
_STRIDE = 64
"""The rows of a quiet stretch that are followed in one array step."""
_MISREAD = 1e-3
"""The chance that a row's quantities all say nothing of the state. They go wrong together, as
in coarse rows or a fault, so however many they are they do not outvote a switch."""


@dataclass(frozen=True)
class Track:
    """For each system, by name: arrays with a value for each row."""

    states: dict[str, Ints]
    """The place in `system.states` of the likeliest state."""
    confidence: dict[str, Floats]
    """How likely that state is."""
    chances: dict[str, Floats]
    """The probability of the system's readings, given the earlier rows and this row's action."""
    beliefs: dict[str, Floats]
    """After the last row only: the probability of each state."""
    actions: dict[str, tuple[Ints, list[str | None]]]
    """What was done to it, as `by_row` gives it."""
    readings: dict[str, Ints]
    """By the name of each variable."""

    @property
    def probability(self) -> Floats:
        """Of each row's whole qualitative observation."""
        return np.asarray(np.prod(list(self.chances.values()), 0))


def track(model: Model, trace: Trace) -> Track:
    return Tracker(model).follow(trace)


def symbols(
    action: Ints, names: Sequence[str | None], earlier: Sequence[Ints], readings: Sequence[Ints]
) -> tuple[Ints, list[Meaning]]:
    """A number for each row, and what each stands for: an action, and the readings around it.

    The `earlier` readings are as `previous` gives them.
    """
    symbol = joint(action, *readings, *earlier)
    rows = examples(symbol)
    before = (np.array([each[rows] for each in earlier]).T - 1).tolist()
    now = np.array([each[rows] for each in readings]).T.tolist()
    done = [names[number] for number in action[rows].tolist()]
    return symbol, list(zip(done, map(tuple, before), map(tuple, now), strict=True))


class Tracker:
    """Follows a live world, a snapshot or a block of rows at a time, at a cost that is steady."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._perceivers = {name: Perceiver(sense) for name, sense in model.senses.items()}
        self._codes = {name: _codes(sense) for name, sense in model.senses.items()}
        self.chains = {system.name: Chain(model, system) for system in model.systems}
        self.beliefs = {name: chain.start for name, chain in self.chains.items()}
        """For each system, the probability of each of its states."""
        self._flows = {s.name: Motion(model, s) for s in model.systems if shows_in_flows(s)}
        self._last: dict[str, int] = {}
        self._done: dict[str, list[str | None]] = {name: [None] for name in self.chains}
        """The actions that each system has met, in an order that stays from block to block."""
        self._action = dict.fromkeys(self.chains, 0)

    def see(
        self, values: Mapping[str, Value], actions: Iterable[str] = (), first: bool = False
    ) -> dict[str, float]:
        """Take in a row, and give the probability that each system gave to it."""
        weights = {}
        if self._flows:
            numbers = {n: np.array([v], float) for n, v in values.items() if not isinstance(v, str)}
            row = Trace(np.zeros(1), numbers, np.array([first or not self._last]))
            weights = {name: motion.weights(row, None) for name, motion in self._flows.items()}
        return self._see(values, set(actions), first, weights)

    def _see(
        self, values: Mapping[str, Value], done: set[str], first: bool, weights: dict[str, Floats]
    ) -> dict[str, float]:
        last, now = {} if first else self._last, {}
        for name, perceiver in self._perceivers.items():
            region, trend, _ = perceiver.see(values.get(name, np.nan), not last)
            now[name] = self._codes[name][region][trend]
        self._last = now
        for name in self.model.controls if last else ():
            sense = self.model.senses[name]
            before, region = decode(sense, np.array([last[name], now[name]]))[0]
            if region not in (before, -1):
                done.add(setting(name, sense.space[region].name))
        chances = {}
        for name, chain in self.chains.items():
            action = JOIN.join(sorted(done & chain.actions)) or None if done else None
            belief, chances[name] = chain.step(
                self.beliefs[name],
                action,
                tuple([last.get(variable, -1) for variable in chain.system.variables]),
                tuple([now[variable] for variable in chain.system.variables]),
            )
            self.beliefs[name] = _shares(belief * weights[name][0]) if name in weights else belief
            self._action[name] = self._number(name, action)
        return chances

    def _number(self, system: str, action: str | None) -> int:
        if action not in (done := self._done[system]):
            done.append(action)
        return done.index(action)

    def follow(self, trace: Trace, wait: Floats | None = None) -> Track:
        """Take in the next rows. `wait` is the time before each, if it may not be the model's."""
        weights = {name: motion.weights(trace, wait) for name, motion in self._flows.items()}
        if len(trace) == 1:
            return self._follow_one(trace, weights)
        first, senses = trace.first.copy(), self.model.senses
        first[0] |= not self._last
        found, earlier, actions = Track({}, {}, {}, self.beliefs, {}, {}), {}, dict(trace.actions)
        for name, perceiver in self._perceivers.items():
            values = trace.variables.get(name, np.full(len(trace), np.nan))
            region, trend, _ = perceiver.scan(values, first, trace.categories.get(name, ()))
            found.readings[name] = reading = encode(senses[name], region, trend)
            earlier[name] = previous(reading, first)
            earlier[name][0] = 0 if first[0] else self._last[name] + 1
            self._last[name] = int(reading[-1])
            if name in self.model.controls:
                moved = region != decode(senses[name], earlier[name] - 1)[0]
                actions |= settings(name, senses[name], region, moved & ~first)
        for name, chain in self.chains.items():
            action, names = by_row(actions, chain.actions, len(trace))
            numbers = np.array([self._number(name, each) for each in names], np.int32)
            found.actions[name] = numbers[action], self._done[name]
            own = chain.system.variables
            seen = symbols(
                action, names, [earlier[n] for n in own], [found.readings[n] for n in own]
            )
            followed = chain.follow(self.beliefs[name], *seen, weights.get(name))
            found.states[name], found.confidence[name], found.chances[name] = followed[:3]
            self.beliefs[name] = followed[3]
        return found

    def _follow_one(self, row: Trace, weights: dict[str, Floats]) -> Track:
        values: dict[str, Value] = {n: v.item() for n, v in row.variables.items()}
        for name, texts in row.categories.items():
            values[name] = texts[int(code)] if (code := row.variables[name][0]) >= 0 else np.nan
        done = {action for action, rows in row.actions.items() if len(rows)}
        chances = self._see(values, done, bool(row.first[0]), weights)
        found = Track(
            {}, {}, {}, self.beliefs, {}, {n: np.array([r]) for n, r in self._last.items()}
        )
        for name, belief in self.beliefs.items():
            found.states[name] = state = belief.argmax(keepdims=True)
            found.confidence[name], found.chances[name] = belief[state], np.array([chances[name]])
            found.actions[name] = np.array([self._action[name]]), self._done[name]
        return found


def _codes(sense: Sense) -> list[list[int]]:
    """The reading of each region and trend, with -1 last."""
    region, trend = np.meshgrid([*range(len(sense.space)), -1], [0, 1, -1], indexing="ij")
    return list(encode(sense, region, trend).tolist())


class Chain:
    """One system's chances, from row to row."""

    def __init__(self, model: Model, system: System) -> None:
        if len(system.states) > MOST_STATES:
            raise QModelError(
                f"The system {system.name!r} has {len(system.states)} states, and at most "
                f"{MOST_STATES} can be followed. Learn it again without --plain."
            )
        self.system = system
        self.actions = system.single_actions
        states = system.states
        rows = np.array([state.rows for state in states], float)
        self._seen = rows > 0
        self.start = _shares(np.array([s.starts for s in states]) + _shares(rows))
        place = {state.id: number for number, state in enumerate(states)}
        self._counts: dict[str | None, list[tuple[int, int, float]]] = {None: []}
        for t in system.observed:
            self._counts.setdefault(t.action, []).append(
                (place[t.source], place[t.target], t.count)
            )
            rows[place[t.source]] -= t.count
        self._trust = _concentration([edges for a, edges in self._counts.items() if a])
        self._counts[None] += [(n, n, stays) for n, stays in enumerate(rows) if stays > 0]
        self._look = _numbered([state.look for state in states])
        turned = [hidden.name for hidden in system.hidden if hidden.actions]
        self._unseen = _numbered([tuple(s.hidden[name] for name in turned) for s in states])
        self._readings = [_Readings(system, name, model.senses[name]) for name in system.variables]
        self._lagging = np.array([model.senses[name].lags for name in system.variables], bool)
        room = max(2, 10_000_000 // len(states) ** 2)
        self.moves = lru_cache(room)(self._moves)
        self.emission = lru_cache(20_000)(self._emit)
        self._powers = lru_cache(500)(self._raise)

    def step(
        self, belief: Floats, action: str | None, before: Sequence[int], now: Sequence[int]
    ) -> tuple[Floats, float]:
        """The belief after a row, and the row's chance. An episode begins with -1 before it."""
        if before[0] < 0:
            belief = self.start
        elif len(belief) > 300:
            likely = np.flatnonzero(belief > 1e-6)
            belief = _shares(belief[likely]) @ self.moves(action)[likely]
        else:
            belief = belief @ self.moves(action)
        belief = belief * self.emission(before, now)
        chance = float(belief.sum())
        return belief / chance, chance

    def follow(
        self, belief: Floats, symbol: Ints, meanings: Sequence[Meaning], weights: Floats | None
    ) -> tuple[Ints, Floats, Floats, Floats]:
        """Each row's likeliest state, its probability and the row's chance; and the last belief.

        `weights` has further evidence for each row and state, which the chances leave out.
        """
        state, (sure, chance) = np.empty(len(symbol), np.int32), np.empty((2, len(symbol)))
        starts, lengths = runs(changes(symbol))
        for row, left, seen in zip(starts.tolist(), lengths.tolist(), symbol[starts], strict=True):
            meaning = meanings[seen]
            singly = weights is not None or len(belief) > 40 or meaning[1][0] < 0
            while left:
                if left == 1 or singly:
                    belief, chance[row] = self.step(belief, *meaning)
                    if weights is not None:
                        belief = _shares(belief * weights[row])
                    state[row] = best = belief.argmax()
                    sure[row], size = belief[best], 1
                else:
                    size = min(left, _STRIDE)
                    beliefs, chance[row : row + size] = self.stay(belief, size, *meaning)
                    state[row : row + size] = beliefs.argmax(1)
                    sure[row : row + size], belief = beliefs.max(1), beliefs[-1]
                row, left = row + size, left - size
        return state, sure, chance, belief

    def stay(
        self,
        belief: Floats,
        rows: int,
        action: str | None,
        before: Sequence[int],
        now: Sequence[int],
    ) -> tuple[Floats, Floats]:
        """`step`, for several rows that are all alike."""
        powers, scales = self._powers(action, before, now)
        beliefs = belief @ powers[:rows]
        totals = beliefs.sum(1)
        return beliefs / totals[:, None], totals / np.append(1, totals[:-1]) * scales[:rows]

    def _raise(
        self, action: str | None, before: Sequence[int], now: Sequence[int]
    ) -> tuple[Floats, Floats]:
        matrix = self.moves(action) * self.emission(before, now)
        powers, scales, power = [], [], np.eye(len(matrix))
        for _ in range(_STRIDE):
            power = power @ matrix
            scales.append(power.max())
            powers.append(power := power / scales[-1])
        return np.array(powers), np.array(scales)

    def _emit(self, before: Sequence[int], now: Sequence[int]) -> Floats:
        each = np.array(
            [r.chance(*pair) for r, *pair in zip(self._readings, before, now, strict=True)]
        )
        quantities, switches = each[self._lagging], each[~self._lagging]
        chance = quantities.prod(0)
        if len(switches):
            chance += _MISREAD * (quantities.mean(1).prod() - chance)
        return np.asarray(np.maximum(chance * switches.prod(0), 1e-200))

    def _moves(self, action: str | None) -> Floats:
        """The chance of each state in the next row, given this one's and the action."""
        if action is not None and action not in self._counts and JOIN in action:
            return reduce(np.matmul, map(self.moves, action.split(JOIN)))
        counts = np.zeros((len(self.start), len(self.start)))
        for source, target, count in self._counts.get(action, ()):
            counts[source, target] += count
        # Untried here, it does what it does in states that look alike, to the same hidden effect.
        anywhere = _shares(self._seen * 1.0)
        alike = _pooled(counts, self._look) / np.bincount(self._look)[self._look]
        prior = _shares(alike + (0.01 * alike.sum(1, keepdims=True) + 1) * anywhere)
        prior = _shares(prior * (_shares(_pooled(counts, self._unseen) + 1e-9) + 1e-3))
        return _shares(counts + (self._trust if action else 0.3) * prior)


class _Readings:
    """The chance of one variable's reading in each state, given the reading before."""

    def __init__(self, system: System, name: str, sense: Sense) -> None:
        self.states, self.size = len(system.states), alphabet(sense)
        self.missing = decode(sense, np.arange(self.size))[0] < 0
        listed = [
            (n, *seen) for n, s in enumerate(system.states) for seen in s.readings.get(name, ())
        ]
        self.state, self.before, self.now, self.count = np.array(listed, int).reshape(-1, 4).T

    def chance(self, before: int, now: int) -> Floats:
        def counted(mask: Ints | bool) -> Floats:
            return np.bincount(self.state, self.count * mask, self.states).astype(float)

        after, same = self.before == before, self.now == now
        anywhere = (self.count[after & same].sum() + 3 / self.size) / (self.count[after].sum() + 3)
        anywhere = 0.5 * anywhere + 0.5 / self.size
        usual = (counted(same) + 0.03 * anywhere) / (counted(True) + 0.03)
        chance = (counted(after & same) + usual) / (counted(after) + 1)
        if self.missing[now]:  # It is evidence for no state.
            chance[:] = np.average(chance, weights=counted(True) + 1)
        return np.asarray(chance)


def _shares(counts: Floats) -> Floats:
    return np.asarray(counts / counts.sum(-1, keepdims=True))


def _numbered(keys: Sequence[object]) -> Ints:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def _pooled(counts: Floats, kind: Ints) -> Floats:
    """For each pair of states, the count between all states of their two kinds."""
    pooled = np.zeros((kind.max() + 1, kind.max() + 1))
    sources, targets = np.nonzero(counts)
    np.add.at(pooled, (kind[sources], kind[targets]), counts[sources, targets])
    return np.asarray(pooled[np.ix_(kind, kind)])


def _concentration(tables: Sequence[Sequence[tuple[int, int, float]]]) -> float:
    """How many tries a new outcome is worth: Good and Turing's share of those seen only once."""
    once = tried = 0
    for edges in tables:
        sources, _, counts = np.array(edges, int).T
        repeated = np.bincount(sources, counts)[sources] > 1
        once += np.count_nonzero(repeated & (counts == 1))
        tried += len(np.unique(sources[repeated]))
    return (once + 0.5) / (tried + 2)
