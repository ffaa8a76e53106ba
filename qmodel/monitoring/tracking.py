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
from qmodel.model.readings import actions_of, alphabet, by_row, decode, encode, read, setting
from qmodel.perception.space import Value
from qmodel.perception.triples import Observer, Sense
from qmodel.trace.trace import JOIN, Trace

MOST_STATES = 5000
_STRIDE = 64
"""The rows of a quiet stretch that are followed in one array step."""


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
    actions = actions_of(trace, {name: model.senses[name] for name in model.controls})
    found = Track({}, {}, {}, {}, {}, {})
    for system in model.systems:
        chain = Chain(model, system)
        action, names = found.actions[system.name] = by_row(actions, chain.actions, len(trace))
        readings = [read(trace, name, model.senses[name]) for name in system.variables]
        found.readings.update(zip(system.variables, readings, strict=True))
        symbol, meanings = symbols(trace, action, names, readings)
        state, (sure, chance) = np.empty(len(trace), np.int32), np.empty((2, len(trace)))
        belief = chain.start
        starts, lengths = runs(changes(symbol) | trace.first)
        for row, left, seen in zip(starts.tolist(), lengths.tolist(), symbol[starts], strict=True):
            while left:
                if left == 1 or len(belief) > 40:
                    belief, chance[row] = chain.step(belief, *meanings[seen])
                    state[row] = best = belief.argmax()
                    sure[row], size = belief[best], 1
                else:
                    size = min(left, _STRIDE)
                    beliefs, chance[row : row + size] = chain.stay(belief, size, *meanings[seen])
                    state[row : row + size] = beliefs.argmax(1)
                    sure[row : row + size], belief = beliefs.max(1), beliefs[-1]
                row, left = row + size, left - size
        found.states[system.name], found.confidence[system.name] = state, sure
        found.chances[system.name], found.beliefs[system.name] = chance, belief
    return found


def symbols(
    trace: Trace, action: Ints, names: Sequence[str | None], readings: Sequence[Ints]
) -> tuple[Ints, list[tuple[str | None, tuple[int, ...], tuple[int, ...]]]]:
    """A number for each row, and what each stands for: an action, and the readings around it."""
    earlier = [previous(reading, trace.first) for reading in readings]
    symbol = joint(trace.first, action, *readings, *earlier)
    meanings = [
        (
            names[action[row]],
            tuple(int(before[row]) - 1 for before in earlier),
            tuple(int(reading[row]) for reading in readings),
        )
        for row in examples(symbol)
    ]
    return symbol, meanings


class Tracker:
    """Follows a live world, one snapshot at a time, at a cost that does not grow."""

    def __init__(self, model: Model) -> None:
        self.model, self._observer = model, Observer(model.senses)
        self.chains = {system.name: Chain(model, system) for system in model.systems}
        self.beliefs = {name: chain.start for name, chain in self.chains.items()}
        """For each system, the probability of each of its states."""
        self._last: dict[str, int] = {}

    def see(
        self, values: Mapping[str, Value], actions: Iterable[str] = (), first: bool = False
    ) -> dict[str, float]:
        """Take in a row, and give the probability that each system gave to it."""
        senses, done = self.model.senses, set(actions)
        last = {} if first else self._last
        triples = self._observer.see(values, not last)
        self._last = now = {
            name: int(encode(senses[name], np.array(triple.region), np.array(triple.trend)))
            for name, triple in triples.items()
        }
        for name in self.model.controls:
            if last.get(name, now[name]) != now[name] and triples[name].region >= 0:
                done.add(setting(name, senses[name].space[triples[name].region].name))
        chances = {}
        for name, chain in self.chains.items():
            self.beliefs[name], chances[name] = chain.step(
                self.beliefs[name],
                JOIN.join(sorted(done & chain.actions)) or None,
                tuple(last.get(variable, -1) for variable in chain.system.variables),
                tuple(now[variable] for variable in chain.system.variables),
            )
        return chances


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
        chances = (r.chance(*pair) for r, *pair in zip(self._readings, before, now, strict=True))
        return np.maximum(reduce(np.multiply, chances), 1e-200)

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
