"""Where a variable dwells, how noisy it is, and which columns measure anything."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import generated_logs as logs
from qmodel.perception.space import locate
from qmodel.regions.codes import codes
from qmodel.regions.dwell import dwell_space
from qmodel.regions.informative import accumulates, informative
from qmodel.regions.naming import band, cover, number, point
from qmodel.regions.noise import noise, quantum


def landmarks(trace, name):
    return [region for region in dwell_space(trace, name) if region.dwell]


@pytest.mark.parametrize("sigma", [0, 0.3, 1, 3])
def test_a_tank_dwells_at_its_two_limits(sigma):
    assert logs.pins(landmarks(logs.tank(1, noise=sigma), "level"), [0, 100])


@pytest.mark.parametrize("sigma", [0, 0.5, 2])
def test_a_machine_dwells_at_each_setpoint(sigma):
    assert logs.pins(landmarks(logs.machine(0, noise=sigma), "heat"), [20, 60, 75, 180])


def test_noise_widens_a_point_into_a_band_that_holds_its_rows():
    clean = logs.walk(3)
    assert [region.name for region in landmarks(clean, "velocity")] == ["-320", "0", "320"]
    rough = logs.noisy(clean, "velocity", 8)
    for speed, region in zip([-320, 0, 320], landmarks(rough, "velocity"), strict=True):
        rows = clean.variables["velocity"] == speed
        assert region.holds(rough.variables["velocity"][rows]).mean() > 0.97


@pytest.mark.parametrize(("other", "points"), [(0.12, [0.1, 0.12]), (0.101, [])])
def test_near_resting_values_stay_exact_unless_they_are_one_step_apart(other, points):
    height = []
    for top in np.random.default_rng(0).uniform(1, 3, 20):
        height += [*[other] * 90, *np.linspace(other, top, 40), *np.linspace(top, 0.1, 30)]
        height += [0.1] * 60
    found = landmarks(logs.log(height=np.round(height, 3)), "height")
    assert found and [region.low for region in found if region.low == region.high] == points


def test_a_sink_has_a_trickle_and_an_overflow_and_no_level_where_it_merely_stood():
    rng, count = np.random.default_rng(0), []
    for level in rng.integers(10, 50, 8):
        top = rng.integers(57, 62)
        count += [*[0] * 100, *rng.integers(2, 5, 60), *range(4, level), *[level] * 60]
        count += [*range(level, top), *[top] * 50, *[top + 1] * 30, *range(top, 0, -2)]
    trickle, overflow = landmarks(logs.log(count=count), "count")
    assert 0 in trickle and 4 in trickle and 8 not in trickle
    assert 57 in overflow and 62 in overflow and 50 not in overflow


@pytest.mark.parametrize("seed", range(20))
def test_a_brim_that_is_never_twice_the_same_is_one_landmark(seed):
    rng, count = np.random.default_rng(seed), []
    for level in rng.integers(5, 95, 50):
        top = min(level, round(rng.normal(59, 1.8)))
        count += [*[0] * 100, *range(top), *[top] * rng.integers(20, 100), *range(top, 0, -4)]
    *_, below, brim = landmarks(logs.log(count=count), "count")
    assert 58 in brim and 45 not in brim and below.high < 50


def test_spikes_do_not_blur_the_levels_under_them():
    rng = np.random.default_rng(0)
    levels = logs.settings(rng, 6000, [0, 9.81], 20, 200)
    spiked = np.where(rng.random(6000) < 0.02, rng.uniform(20, 2000, 6000), levels)
    assert [region.name for region in landmarks(logs.log(a=spiked), "a")] == ["0", "9.81"]


def test_noise_drift_and_a_swing_dwell_nowhere():
    trace = logs.noise(2)
    for name in ("white", "even", "slow", "quick", "smooth", "wander", "stroll"):
        assert not landmarks(trace, name), name
    assert not landmarks(logs.log(swing=np.sin(np.arange(5000) / 40)), "swing")


def test_noise_is_told_from_steps_and_curves():
    clean = logs.tank(0, noise=0)
    assert noise(clean.variables["level"], clean.first) == 0
    rough = logs.tank(0, noise=2)
    assert noise(rough.variables["level"], rough.first) == pytest.approx(2, rel=0.1)


def test_codes_leap_and_counts_do_not():
    leaps = logs.settings(np.random.default_rng(0), 3000, np.arange(12.0), 3, 9)
    climbs = np.abs(np.arange(3000.0) % 22 - 11)
    assert codes(leaps).tolist() == list(range(12))
    assert codes(climbs) is None
    assert quantum(climbs / 4) == 0.25


def test_ids_clocks_and_constants_measure_nothing():
    rng, rows = np.random.default_rng(0), np.arange(500)
    energy = np.cumsum(rng.random(500))
    trace = logs.log(
        id=rng.permutation(rows),
        clock=rows * 0.02,
        fixed=rows * 0,
        blank=rows * np.nan,
        energy=energy,
        level=rng.normal(size=500),
    )
    assert informative(trace) == ["energy", "level"]
    assert accumulates(energy) and not accumulates(trace.variables["level"])


def test_regions_get_readable_names():
    space = cover([point(0.0), band(96.8, 103.1, 99.97)], [41.99987], scale=100)
    assert [region.name for region in space] == [
        "below 0",
        "0",
        "between 0 and 42",
        "between 42 and 100",
        "about 100",
        "above 100",
    ]
    assert number(5_000_320.0) == "5000320"


@settings(max_examples=60)
@given(st.lists(st.tuples(st.floats(-1e6, 1e6), st.integers(1, 40)), min_size=1, max_size=40))
def test_each_value_lies_in_exactly_one_region(stays):
    values = np.repeat(*zip(*stays, strict=True))
    space = dwell_space(logs.log(x=values), "x")
    probes = np.array([*values, *(region.high for region in space[:-1]), -1e300, 1e300])
    assert (sum(region.holds(probes) for region in space) == 1).all()
    assert locate(space, np.array([np.nan])) == -1


def test_one_very_long_stay_does_not_hide_a_landmarks_others():
    swing = [*np.linspace(0, 9.7, 20), *[9.7] * 40, *np.linspace(9.7, 0, 20)]
    rests = [600, *[25] * 11]
    values = np.concatenate(
        [[*[0] * rest, *np.multiply(swing, (-1) ** n)] for n, rest in enumerate(rests)]
    )
    values = np.concatenate([values, [9.7] * 900, [-9.7] * 900])
    assert [mark.low for mark in landmarks(logs.log(x=values), "x")] == [-9.7, 0, 9.7]
