"""The compressible distribution, against a plain transcription of its description."""

import doctest
import math
import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qmodel.errors import QModelError
from qmodel.regions import compressible
from qmodel.regions.compressible import CompressibleDistribution


def cheapest_merge(entries):
    """The least difference of heights, and the entries after that merge."""
    heights = [count / (high - low or 1) for low, high, count in entries]
    merges = []
    for at, (left, right) in enumerate(pairwise(entries)):
        single = right[0] == right[1]
        if not single or at + 2 < len(entries):
            merged = [left[0], entries[at + 2][0] if single else right[1], left[2] + right[2]]
            score = abs(heights[at] - heights[at + 1])
            merges.append((score, [*entries[:at], merged, *entries[at + 2 :]]))
    return min(merges, key=lambda merge: merge[0], default=(math.inf, entries))


def plain_add(entries, value, size):
    for entry in entries:
        if value == entry[0] or entry[0] < value < entry[1]:
            entry[2] += 1
            return entries
    if len(entries) < size:
        return sorted([*entries, [value, value, 1]])
    return plain_add(cheapest_merge(entries)[1], value, size)


def listed(entries):
    return [[region.low, region.high, samples] for region, samples in entries]


@settings(max_examples=150)
@given(
    runs=st.lists(st.tuples(st.integers(-40, 40), st.integers(1, 6)), max_size=60),
    size=st.integers(3, 12),
    threshold=st.sampled_from([0.01, 0.05, 0.3]),
)
def test_it_adds_and_compresses_as_described(runs, size, threshold):
    values = [value / 4 for value, length in runs for _ in range(length)]
    at_once, one_by_one = CompressibleDistribution(size), CompressibleDistribution(size)
    at_once.extend(values)
    expected = []
    for value in values:
        expected = plain_add(expected, value, size)
        one_by_one.add(value)
        one_by_one.clusters()  # Looking must not disturb the stream.
    assert listed(at_once.entries) == listed(one_by_one.entries) == expected
    while values and (merge := cheapest_merge(expected))[0] / len(values) < threshold:
        expected = merge[1]
    assert listed(at_once.clusters(threshold)) == expected


def test_a_long_stream_is_counted_exactly_in_bounded_memory():
    values = np.random.default_rng(1).normal(size=100_000)
    seen, sizes = CompressibleDistribution(), []
    for chunk in np.split(values, 100):
        seen.extend(chunk)
        sizes.append(len(pickle.dumps(seen)))
    assert len(seen.entries) <= 64 and max(sizes) < 1.5 * sizes[0]
    assert sum(samples for _, samples in seen.entries) == len(values)
    assert all(region.holds(values).sum() == samples for region, samples in seen.entries)


def test_missing_values_are_passed_by():
    seen = CompressibleDistribution()
    seen.extend([math.nan, 2, math.inf, 2])
    seen.add(math.nan)
    assert listed(seen.clusters()) == [[2, 2, 2]]


def test_it_needs_room_to_merge():
    with pytest.raises(QModelError, match="at least 3"):
        CompressibleDistribution(2)


def test_its_example_runs():
    result = doctest.testmod(compressible)
    assert result.attempted and not result.failed


def test_two_common_values_of_one_height_can_be_kept_apart():
    seen = CompressibleDistribution()
    seen.extend([0] * 100 + [5] * 102 + [6, 7, 8] + [9] * 300)
    assert [0, 0, 100] not in listed(seen.clusters())
    kept = [[0, 0, 100], [5, 5, 102], [6, 9, 3], [9, 9, 300]]
    assert listed(seen.clusters(keep_points=True)) == kept
