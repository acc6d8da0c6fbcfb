"""The functions on arrays, against closed forms and SciPy."""

import droid_analytics as da
import numpy as np
import pytest
import scipy.signal
import scipy.stats
from droid_analytics.separation import separate
from hypothesis import given, settings
from hypothesis import strategies as st

FPS = 15


def wander(frames, dimensions=3, seed=0):
    """Smooth random motion of about 0.02 a frame."""
    noise = np.random.default_rng(seed).normal(size=(frames + 20, dimensions))
    return scipy.signal.convolve(noise, np.hanning(21)[:, None], "valid").cumsum(axis=0) * 0.007


def test_a_circle_has_its_circumference_and_speed():
    angle = np.linspace(0, 2 * np.pi, 4 * FPS * 10 + 1)
    circle = 0.2 * np.stack([np.cos(angle), np.sin(angle)], axis=1)
    assert da.path_length(circle) == pytest.approx(0.4 * np.pi, rel=1e-4)
    np.testing.assert_allclose(da.speed(circle, FPS * 10), 0.1 * np.pi, rtol=1e-4)
    np.testing.assert_allclose(da.velocity(circle, FPS * 10)[1:-1, 1], 0.1 * np.pi * np.cos(angle[1:-1]), atol=1e-4)


def test_unwrap_touches_only_the_dimensions_named_and_survives_nan():
    turning = np.linspace(0, 20, 60)
    wrapped = np.stack([(turning + np.pi) % (2 * np.pi) - np.pi] * 2, axis=1)
    np.testing.assert_allclose(da.unwrap(wrapped, [1]), np.stack([wrapped[:, 0], turning], axis=1), atol=1e-12)
    np.testing.assert_allclose(da.unwrap([170, -170, np.nan, -160], period=360), [170, 190, np.nan, 200])


def test_angular_speed_ignores_a_wrap_of_roll():
    roll = (3.0 + 0.05 * np.arange(10) + np.pi) % (2 * np.pi) - np.pi
    np.testing.assert_allclose(da.angular_speed(np.stack([roll, 0 * roll + 0.3, 0 * roll], axis=1), FPS), 0.75)


def test_gripper_steps_merge_into_grasps_and_releases():
    position = [0, 0, 0.2, 0.4, 0.42, 0.6, 0.6, 0.6, 0.6, 0.6, 0.6, 0.9, 0.5, 0.1, 0.06]
    assert da.gripper_steps(position).tolist() == [2, 3, 5, 11, 12, 13]
    assert da.gripper_steps(position, 0.35).tolist() == [12, 13]
    events = [(each.kind, each.start, each.stop, round(each.change, 2)) for each in da.gripper_events(position)]
    assert events == [("grasp", 2, 6, 0.6), ("grasp", 11, 12, 0.3), ("release", 12, 14, -0.8)]
    assert [each.kind for each in da.gripper_events(position, closes_upward=False)] == ["release", "release", "grasp"]


@pytest.mark.parametrize(("frequency", "frames"), [(2.0, 150), (7.5, 150), (7.0, 75)])
def test_a_tone_reads_its_amplitude_and_frequency(frequency, frames):
    spectrum = da.amplitude_spectrum(5 + 0.3 * np.cos(2 * np.pi * frequency * np.arange(frames) / FPS), FPS)
    assert spectrum.values.max() == pytest.approx(0.3)
    assert spectrum.dominant_frequency() == pytest.approx(frequency)
    assert spectrum.frequencies[-1] <= FPS / 2


@pytest.mark.parametrize(("frames", "segment"), [(400, None), (400, 33), (41, None), (2, None)])
def test_power_density_is_scipys(frames, segment):
    values = wander(frames)
    frequencies, expected = scipy.signal.welch(values, FPS, nperseg=min(segment or 60, frames), axis=0)
    ours = da.power_density(values, FPS, segment)
    np.testing.assert_allclose(ours.frequencies, frequencies)
    np.testing.assert_allclose(ours.values, expected, rtol=1e-7, atol=1e-20)


def test_band_energy_is_a_tones_variance():
    times = np.arange(600) / FPS
    density = da.power_density(0.4 * np.sin(2 * np.pi * times) + 0.1 * np.sin(10 * np.pi * times), FPS)
    assert density.frequencies[-1] == 7.5
    assert (density.band_energy(0, 3), density.band_energy(3)) == pytest.approx((0.08, 0.005))


@pytest.mark.parametrize(("fps", "frequency"), [(15, 5), (15, 3.5), (15, 7), (30, 9), (50, 5)])
def test_a_burst_is_found_in_large_slow_motion(fps, frequency):
    times = np.arange(20 * fps) / fps
    values = np.stack([np.sin(2 * times), np.cos(3 * times)], axis=1)
    assert da.find_oscillations(values, fps, 0.01) == []
    values[:, 1] += 0.03 * np.sin(2 * np.pi * frequency * times) * ((times >= 8) & (times < 11))
    (found,) = da.find_oscillations(values, fps, 0.01)
    assert (found.dimension, found.frequency) == (1, pytest.approx(frequency, abs=0.15))
    assert found.amplitude == pytest.approx(0.03, rel=0.15)
    assert (found.start / fps, found.stop / fps) == pytest.approx((8, 11), abs=0.7)


def test_a_spike_or_a_step_is_no_oscillation():
    values = np.zeros((200, 2))
    values[90, 0], values[120:, 1] = 1, 1
    assert da.find_oscillations(values, FPS, 0.01) == []


def test_smoothness_has_its_published_values():
    assert da.spectral_arc_length(np.exp(-5 * np.arange(-1, 1, 0.01) ** 2), 100) == pytest.approx(-1.41403, abs=1e-5)
    t = np.linspace(0, 1, 3001)
    reach = 10 * t**3 - 15 * t**4 + 6 * t**5
    for size, fps in ((1, 3000), (0.2, 700)):
        assert da.log_dimensionless_jerk(size * reach, fps) == pytest.approx(-np.log(720 / 1.875**2), abs=0.01)
    np.testing.assert_allclose(da.jerk((np.arange(30) / FPS) ** 3, FPS), 6, rtol=1e-8)


def test_the_arc_ends_at_nyquist():
    profile = 1 + np.random.default_rng(0).normal(size=40)
    assert da.spectral_arc_length(profile, FPS) == da.spectral_arc_length(profile, FPS, cutoff_hz=7.5)
    assert da.spectral_arc_length(profile, FPS) < da.spectral_arc_length(profile, FPS, cutoff_hz=5)


@pytest.mark.parametrize("frames", [1, 2, 3, 50])
def test_still_and_tiny_episodes_give_nan_or_nothing(frames):
    still = np.ones((frames, 2))
    assert da.path_length(still) == 0
    assert not da.velocity(still, FPS).any()
    assert da.gripper_events(still[:, 0]) == da.find_oscillations(still, FPS, 0.01) == []
    figures = [da.log_dimensionless_jerk(still, FPS), da.spectral_arc_length(da.speed(still, FPS), FPS)]
    figures += [da.command_lag(still, still, FPS).frames, da.power_density(still, FPS).dominant_frequency()]
    assert np.isnan(figures).all()


@pytest.mark.parametrize("lag", [-7, 0, 2.5, 13])
def test_lag_is_found_to_a_fraction_of_a_frame(lag):
    path, frames = wander(400), np.arange(20, 380)
    state = np.stack([np.interp(frames - lag, np.arange(400), column) for column in path.T], axis=1)
    found = da.command_lag(path[frames], state + 0.1, FPS)
    assert (found.frames, found.seconds) == (pytest.approx(lag, abs=0.15), pytest.approx(lag / FPS, abs=0.01))
    assert found.correlation > 0.9
    asked = path[frames + 1] - path[frames]
    assert da.command_lag(asked, state, FPS, is_velocity=True).frames == pytest.approx(lag, abs=0.15)


def test_tracking_error_allows_for_lag_and_wrapping():
    command = wander(100, 2)
    state = np.roll(command, 3, axis=0) + np.array([0.1, 2 * np.pi - 0.2])
    np.testing.assert_allclose(da.tracking_error(command, state, 3, wraps=[1]), [0.1, 0.2])
    np.testing.assert_allclose(da.tracking_error(state, command, -3, wraps=[1]), [0.1, 0.2])


def test_auroc_is_mann_whitneys_and_its_error_the_bootstraps():
    rng = np.random.default_rng(0)
    bad, good = rng.normal(1, 1, 60).round(), rng.normal(0, 1, 200).round()
    area, error = da.auroc(bad, good)
    assert area == pytest.approx(scipy.stats.mannwhitneyu(bad, good).statistic / (60 * 200))
    assert error == pytest.approx(
        np.std([da.auroc(rng.choice(bad, 60), rng.choice(good, 200))[0] for _ in range(400)]), rel=0.15
    )


def test_a_measure_that_only_echoes_length_is_exposed():
    rng, failed = np.random.default_rng(0), np.arange(4000) < 1000
    length = rng.normal(300 - 60 * failed, 60)
    measures = {"length": length, "echo": length + rng.normal(0, 40, 4000), "real": rng.normal(1.0 * failed)}
    found = {each.measure: each for each in separate(measures, failed)}
    assert found["echo"].high < 0.35 < 0.42 < found["echo"].auroc_at_equal_length
    assert found["real"].auroc_at_equal_length == pytest.approx(scipy.stats.norm.cdf(2**-0.5), abs=0.03)


def _openpi_by_hand(command):
    """The published rule, a frame at a time."""
    idle = [at > 0 and abs(command[at] - command[at - 1]).max() < 1e-3 for at in range(len(command))]
    dropped = {at for start in range(len(idle)) if sum(idle[start : start + 7]) == 7 for at in range(start, start + 7)}
    ranges, start = [], 0
    for at in [*sorted(dropped), len(idle)]:
        ranges += [(start, at - 10)] if at - start >= 16 else []
        start = at + 1
    return ranges


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.integers(1, 25)), min_size=1, max_size=8), st.integers(0, 200))
def test_idle_ranges_are_openpis_and_never_drop_the_gripper(stretches, grasp):
    changes = np.concatenate([np.full(frames, 0.01 if moving else 0.0005) for moving, frames in stretches])
    command = changes.cumsum()[:, None] * [1, 0.5]
    expected = _openpi_by_hand(command)
    assert da.openpi_keep_ranges(command) == expected
    gripper = (np.arange(len(command)) > grasp) * 0.1
    moving = {grasp, grasp + 1} if grasp + 1 < len(command) else set()
    kept = da.openpi_keep_ranges(command, gripper)
    assert {at for each in kept for at in range(*each)} == {at for each in expected for at in range(*each)} | moving


def test_pauses_go_but_slow_motion_and_short_halts_stay():
    rate = np.repeat([0, 0.02, 0, 0.02, 0, 0.001, 0], [20, 10, 4, 10, 30, 40, 15])
    position = np.concatenate([[0], rate.cumsum()])
    kept = da.moving_ranges(position, FPS, 0.0005)
    assert kept == [(20, 45), (74, 115)]
    assert da.idle_ranges(kept, len(position)) == [(0, 20), (45, 74), (115, 130)]
    assert da.moving_ranges(position, FPS, 0.0055)[1] == (79, 110)
    assert (59, 61) in da.moving_ranges(position, FPS, 0.0005, gripper=np.arange(130) >= 60)
