"""Hidden state that history reveals: visible states split by the way that they were reached.

An edge is a state, an input and the visible state that follows. The edges into one visible state
are clustered by what comes after them, and each cluster is a state. Those states make finer
edges, and so on. Since an edge may lead back to an earlier state, memory is not bounded.
"""

import numpy as np

from qmodel.arrays import Floats, Ints, examples, grouped, joint, latest, table, walk
from qmodel.learning.hidden.events import TIME, Events
from qmodel.learning.score import CONCENTRATION, entropy, rising, saving

_DEPTHS = 3, 12
"""The events after an edge that tell what state it reached: at least, and at most."""
_RECURS = 20
"""Futures are followed further only while each is seen so many times, on average."""
SAMPLE = 150_000
"""The events that are searched."""
_ROUNDS, _PATIENCE = 30, 4
"""The most rounds of refinement, and the most on end that gain nothing."""
_MOST_SPLITS = 200
"""Of one visible state."""


def split_saving(events: Events, state: Ints, price: float) -> float:
    """The bits that finer states save, less those for states and edges."""
    before, visible = events.before(state), events.state
    edges = examples(joint(before, events.input, visible))
    cost = len(edges) * (entropy(state[edges]) - entropy(visible[edges]))
    cost += price * (len(np.unique(state)) - len(np.unique(visible)))
    return saving(events.context, before, events.outcome) - cost


def find_split(events: Events, price: float) -> Ints:
    """The state after each event, by the split that saves most, at `price` bits for each state."""
    symbols, sample = joint(events.input, events.state), events[:SAMPLE]
    symbol, shown = symbols[:SAMPLE], events.state[examples(symbols)]
    futures, state, best, moves, idle = _Futures(sample), sample.state, 0.0, None, 0
    for _ in range(_ROUNDS if len(futures.at) else 0):
        before = sample.before(state)
        edge = joint(before, symbol)
        found = futures.cluster(edge, price)[edge]
        if moves is None and found.max() + 1 == len(np.unique(sample.state)):
            break
        # A new state moves on as did the old one that it most overlaps, which closes the machine.
        closed = _moves(before, symbol, found, sample, shown)[table(found, state).argmax(1) + 1]
        state = walk(closed, symbol, 0)
        saved = split_saving(sample, state, price)
        idle = 0 if saved > best + price else idle + 1
        if saved > best:
            best, moves = saved, closed
        if idle == _PATIENCE:
            break
    if moves is None:
        return events.state
    # That a change is overdue is no step of its own.
    stepped = latest((events.input != TIME) | ~events.unmoved)
    return joint(events.state, walk(moves, symbols, 0)[stepped])


def _moves(before: Ints, symbol: Ints, found: Ints, sample: Events, shown: Ints) -> Ints:
    """The state after each state and symbol. Line 0 is for the start, and n + 1 for state n."""
    # For an edge that was never seen, the state that is usual after its symbol.
    usual = table(sample.state, found).argmax(1)
    moves = np.tile(usual[np.minimum(shown, len(usual) - 1)], (before.max() + 2, 1))
    counts = table(symbol, found)
    seen = np.flatnonzero(counts.any(1))
    moves[:, seen] = counts.argmax(1)[seen]
    moves[before, symbol] = found
    starts = symbol[sample.first]
    moves[:, starts] = moves[0, starts]
    return moves


class _Futures:
    """What followed each event: at each depth a line, all that was known, and its outcome."""

    def __init__(self, events: Events) -> None:
        self.visible, (least, most) = events.state, _DEPTHS
        at, lines, cells = [], [], []
        alive, path = np.arange(len(events)), events.state
        for depth in range(1, most + 1):
            if depth > least and path.max(initial=0) > len(events) / _RECURS:
                break
            goes_on = ~np.append(events.first, np.ones(most, bool))[alive + depth]
            alive = alive[goes_on]
            line = joint(path[goes_on], events.input[alive + depth], events.given[alive + depth])
            path = joint(line, events.state[alive + depth])
            cell = joint(line, events.outcome[alive + depth])
            open_ = np.bincount(cell)[cell] < np.bincount(line)[line]  # The rest tell nothing.
            at.append(alive[open_])
            lines.append(line[open_] * most + depth - 1)
            cells.append(cell[open_] * most + depth - 1)
        self.at = np.concatenate(at)
        # Numbered by visible state first, so that each one's lines and cells lie together.
        line = joint(self.visible[self.at], np.concatenate(lines))
        self.cell = joint(line, np.concatenate(cells))
        self.line = line[examples(self.cell)]
        self.prior = CONCENTRATION * np.bincount(self.cell) / np.bincount(line)[self.line]

    def cluster(self, edge: Ints, price: float) -> Ints:
        """For each edge, the state that it leads to."""
        keys, counts = np.unique(edge[self.at] * len(self.line) + self.cell, return_counts=True)
        whose, cell = np.divmod(keys, len(self.line))
        sizes, into = np.bincount(edge), self.visible[examples(edge)]
        bounds = np.searchsorted(whose, np.arange(len(sizes) + 1))
        order = np.argsort(-sizes, kind="stable")
        kind = np.zeros(len(sizes), int)
        for edges in grouped(into[order], order):
            parts = [slice(bounds[one], bounds[one + 1]) for one in edges]
            if len(edges) > 1 and any(part.stop > part.start for part in parts):
                futures = [(cell[part], counts[part].astype(float)) for part in parts]
                kind[edges] = self._cluster(futures, sizes[edges], price)
        return joint(into, kind)

    def _cluster(self, futures: list[tuple[Ints, Floats]], sizes: Ints, price: float) -> list[int]:
        """Put each edge, the commonest first, with those that predict its future best."""
        low = min(cell[0] for cell, _ in futures if len(cell))
        high = max(cell[-1] for cell, _ in futures if len(cell)) + 1
        line = self.line[low:high] - self.line[low]
        most = min(len(futures), _MOST_SPLITS) + 1
        cells = np.tile(self.prior[low:high], (most, 1))
        lines = np.full((most, line[-1] + 1), CONCENTRATION)
        weights, kinds, used = np.zeros(most), [], 0
        for (cell, counts), size in zip(futures, sizes, strict=True):
            cell = cell - low
            totals = np.bincount(line[cell], counts).astype(float)
            at = np.flatnonzero(totals)
            bits = rising(cells[: used + 1, cell], counts).sum(1)
            bits -= rising(lines[: used + 1, at], totals[at]).sum(1)
            bits[:used] += np.log2(weights[:used] / weights.sum())
            bits[used] -= price if used < most - 1 else np.inf
            kind = int(bits.argmax())
            cells[kind, cell] += counts
            lines[kind, at] += totals[at]
            weights[kind] += np.sqrt(size)  # A rare edge leans towards the common states, mildly.
            used = max(used, kind + 1)
            kinds.append(kind)
        return kinds
