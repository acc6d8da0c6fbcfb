"""What must stop a start, and what must stop a run."""

import dataclasses
import itertools
import os
import signal
import threading
import time

import numpy as np
import pytest
from droid_data.known_profiles import DROID
from droid_deploy import FRANKA, Lockstep, MismatchError, Report, Safety, SafetyError, droid_action_spec, rollout
from droid_deploy.droid import ACTION_SPACES, EXTERIOR, JOINTS, WRIST
from droid_deploy.franka import RESET_JOINTS
from support.robots import Arm, ScriptedPolicy

MOVE = Safety(enable_motion=True)
CREEP = np.array([0.01] * 7 + [0.7])


def creeping(**options):
    return ScriptedPolicy(lambda window: CREEP, **options)


def run(arm, policy=None, safety=MOVE, **options):
    return rollout(policy or creeping(), arm, safety=safety, **{"ticks": 40, "clock": Lockstep(), **options})


def assert_stopped(arm):
    assert arm.stops >= 1 and len(arm.actions) < 40
    assert arm.actions[-1].tolist() == [0] * 7 + [0.7]


@pytest.mark.parametrize("space", ACTION_SPACES)
def test_the_robots_action_spaces_are_those_of_the_datasets_profile(space):
    for action in droid_action_spec(space).features:
        signal = DROID.signal(action.name)
        for name in ("kind", "unit", "target_of", "rate_of", "step", "low", "high"):
            assert getattr(action, name) == getattr(signal, name)
        assert (tuple(np.flatnonzero(action.periods)), action.grippers) == (signal.wraps, signal.gripper)


def test_a_real_robot_gets_a_dry_run_by_default():
    arm = Arm(limits=FRANKA)
    report = run(arm, safety=None)
    assert (report.ticks, report.moved, arm.actions, arm.stops) == (40, False, [], 0)


def changed(spec, at=0, **fields):
    features = list(spec.features)
    features[at] = dataclasses.replace(features[at], **fields)
    return dataclasses.replace(spec, features=tuple(features))


VELOCITY = droid_action_spec("joint_velocity")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (droid_action_spec("joint_position"), "robot executes action.joint_position"),
        (changed(VELOCITY, unit="deg/s"), "in deg/s"),
        (changed(VELOCITY, step=(0.1,) * 7), "one unit"),
        (dataclasses.replace(VELOCITY, features=VELOCITY.features[::-1]), "executes action.gripper_position"),
        (dataclasses.replace(VELOCITY, fps=30), "30 Hz"),
        (dataclasses.replace(VELOCITY, gripper_open=1, gripper_closed=0), "open, closed"),
    ],
)
def test_a_robot_that_means_something_else_is_sent_nothing(spec, message):
    arm = Arm(limits=FRANKA)
    arm.action_spec = spec
    with pytest.raises(MismatchError, match=message):
        run(arm)
    assert not arm.actions


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda seen: seen.update({JOINTS: np.degrees(RESET_JOINTS)}), "far outside the training range"),
        (lambda seen: seen.update({JOINTS: RESET_JOINTS[:6]}), "7 numbers"),
        (lambda seen: seen.pop(WRIST), f"lacks {WRIST}"),
        (lambda seen: seen.update({WRIST: seen[WRIST] / 255}), "uint8"),
        (lambda seen: seen.update({WRIST: seen[WRIST].transpose(2, 0, 1)}), "uint8 RGB of shape"),
        (lambda seen: seen.update({WRIST: np.rot90(seen[WRIST])}), "another shape"),
        (lambda seen: seen.update({WRIST: 0 * seen[WRIST]}), "frozen"),
        (lambda seen: seen.update(timestamps={WRIST: time.time()}), "time.monotonic"),
    ],
)
def test_a_wrong_first_observation_stops_the_start(spoil, message):
    arm = Arm(limits=FRANKA, fault=lambda arm, seen: spoil(seen))
    with pytest.raises((SafetyError, MismatchError), match=message):
        run(arm)
    assert not arm.actions


def test_one_camera_under_two_names_stops_the_start():
    arm = Arm(limits=FRANKA, fault=lambda arm, seen: seen.update({EXTERIOR: seen[WRIST]}))
    with pytest.raises(SafetyError, match="same picture"):
        run(arm, creeping(inputs={WRIST: [0], EXTERIOR: [0]}))


def test_motion_needs_limits_a_meaning_and_a_training_range():
    with pytest.raises(SafetyError, match="no limits"):
        run(Arm())
    arm, policy = Arm(limits=FRANKA), creeping()
    arm.action_spec = changed(VELOCITY, kind="unknown", rate_of=None, step=())
    policy.outputs = arm.action_spec.features
    with pytest.raises(SafetyError, match="must give a kind"):
        run(arm, policy)
    del (policy := creeping()).state_ranges
    with pytest.raises(SafetyError, match="only a bundle"):
        run(Arm(limits=FRANKA), policy)


def unplug(seen):
    raise ConnectionError("cable")


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda seen: seen.update({WRIST: 0 * seen[WRIST]}), SafetyError, "frozen"),
        (lambda seen: seen.update(timestamps={WRIST: 0.3}), SafetyError, "s old"),
        (lambda seen: seen.update({WRIST: seen[WRIST][:9]}), SafetyError, "changed its shape"),
        (lambda seen: seen.update({JOINTS: np.full(7, np.nan)}), SafetyError, "NaN"),
        (unplug, ConnectionError, "cable"),
        (lambda seen: os.kill(os.getpid(), signal.SIGINT), KeyboardInterrupt, None),
        (lambda seen: os.kill(os.getpid(), signal.SIGTERM), SystemExit, "143"),
    ],
)
def test_trouble_in_mid_run_ends_with_a_hold_and_a_stop(spoil, error, message):
    arm, report = Arm(limits=FRANKA, fault=lambda arm, seen: len(arm.actions) >= 5 and spoil(seen)), Report()
    handler = signal.getsignal(signal.SIGTERM)
    with pytest.raises(error, match=message):
        run(arm, report=report)
    assert_stopped(arm)
    assert report.ticks >= 5 and signal.getsignal(signal.SIGTERM) is handler


def test_a_second_ctrl_c_cannot_cut_the_stop_short():
    class Impatient(Arm):
        def stop(self):
            os.kill(os.getpid(), signal.SIGINT)
            super().stop()

    arm = Impatient(limits=FRANKA, fault=lambda arm, seen: arm.actions and os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        run(arm)
    assert_stopped(arm)


def test_a_non_finite_chunk_is_never_sent():
    arm = Arm(limits=FRANKA)
    with pytest.raises(SafetyError, match="NaN"):
        run(arm, ScriptedPolicy(lambda window: CREEP * (np.nan if arm.actions else 1)))
    assert_stopped(arm)
    assert np.isfinite(arm.actions).all()


def test_a_policy_that_stops_answering_stops_the_robot():
    arm, delays = Arm(limits=FRANKA), itertools.chain([0] * 3, itertools.repeat(99))
    with pytest.raises(SafetyError, match="no action for over"):
        run(arm, clock=Lockstep(lambda: next(delays)))
    assert_stopped(arm)


def test_an_action_for_a_moment_long_past_is_not_sent():
    clock = Lockstep()
    arm = Arm(limits=FRANKA, fault=lambda arm, seen: len(arm.actions) == 2 and clock.wait_until(clock.now() + 1))
    with pytest.raises(SafetyError, match="s late"):
        run(arm, clock=clock)
    assert len(arm.actions) == 3
    assert_stopped(arm)


def test_positions_hold_at_a_stop():
    arm, target = Arm("joint_position", limits=FRANKA), np.r_[RESET_JOINTS + 0.05, 0.7]
    run(arm, ScriptedPolicy(lambda window: target, "joint_position"), ticks=3)
    assert arm.actions[-1] == pytest.approx(target) and arm.stops == 1


def test_the_watchdog_stops_a_robot_whose_driver_hangs():
    stopped, during_the_hang = threading.Event(), []
    arm = Arm(limits=FRANKA, fault=lambda arm, seen: arm.actions and during_the_hang.append(stopped.wait(600)))
    arm.stop = stopped.set
    with pytest.raises(SafetyError):
        run(arm, safety=Safety(enable_motion=True, watchdog=0.2, max_camera_age=600), clock=None)
    assert during_the_hang == [True] and len(arm.actions) == 1


def test_inference_runs_beside_the_loop():
    arm, moved_on = Arm(limits=FRANKA), threading.Event()
    arm.fault = lambda arm, seen: len(arm.actions) == 7 and moved_on.set()
    # The second chunk is held back until three more actions have gone out.
    policy = ScriptedPolicy(lambda window: CREEP if not arm.actions or moved_on.wait(600) else None)
    report = run(arm, policy, Safety(enable_motion=True, watchdog=600, max_camera_age=600), ticks=9, clock=None)
    assert moved_on.is_set() or report.missed_deadlines
    moved_on.set()
