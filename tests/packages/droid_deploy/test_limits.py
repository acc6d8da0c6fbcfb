import json

import numpy as np
import pytest
from droid_deploy import FR3, FRANKA, PANDA, DeployError, Lockstep, Safety, droid_action_spec, load_limits, rollout
from droid_deploy.droid import ACTION_SPACES, JOINTS, POSE
from droid_deploy.franka import RESET_JOINTS
from droid_deploy.safety.limits import Limiter
from droid_deploy.spec import wrap
from support.robots import Arm, ScriptedPolicy


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("space", ACTION_SPACES)
def test_a_wild_policy_stays_within_every_limit(space, seed):
    random, arm = np.random.default_rng(seed), Arm(space, limits=FRANKA)
    size, drift = arm.action_spec.size, random.normal(0, 3, arm.action_spec.size)
    policy = ScriptedPolicy(lambda window: drift + random.normal(0, 2, (8, size)), space)
    report = rollout(policy, arm, ticks=150, safety=Safety(enable_motion=True), clock=Lockstep())
    bounds, states = FRANKA[JOINTS if "joint" in space else POSE], np.array(arm.states)
    moves = np.abs(wrap(np.diff(states, axis=0), [] if "joint" in space else [0] * 3 + [2 * np.pi] * 3))
    assert (states >= np.array(bounds.low) - 1e-9).all() and (states <= np.array(bounds.high) + 1e-9).all()
    assert (moves * 15 <= np.array(bounds.speed) + 1e-9).all() and (moves <= np.array(bounds.step) + 1e-9).all()
    assert all(0 <= action[-1] <= 1 for action in arm.actions)
    assert report.limited["velocity"] and report.limited["position" if "joint" in space else "workspace"]


def limit(space, action, state):
    return Limiter(droid_action_spec(space), FRANKA).apply(np.array(action), {JOINTS: state, POSE: state})


def test_an_allowed_action_is_untouched():
    action, acted = limit("joint_velocity", [0.3, -0.2, 0, 0, 0, 0.1, 0.6, 0.5], RESET_JOINTS)
    assert action == pytest.approx([0.3, -0.2, 0, 0, 0, 0.1, 0.6, 0.5]) and not acted


def test_slowing_down_keeps_the_direction():
    action, acted = limit("joint_velocity", [1, 0.5, 0, 0, 0, 0, -0.25, 1], RESET_JOINTS)
    assert action[:7] == pytest.approx(np.array([1, 0.5, 0, 0, 0, 0, -0.25]) * 2.075 / 15 / 0.2)
    assert acted == {"velocity"} and action[7] == 1


def test_roll_crosses_a_half_turn_the_short_way():
    action, acted = limit("cartesian_position", [0.4, 0, 0.4, -3.13, 0, 0, 0], [0.4, 0, 0.4, 3.13, 0, 0])
    assert action[3] == pytest.approx(-3.13) and not acted


def test_a_target_never_runs_away_from_a_blocked_arm():
    limiter = Limiter(droid_action_spec("joint_position"), FRANKA)
    for _ in range(10):
        action, acted = limiter.apply(np.r_[RESET_JOINTS + np.eye(7)[0], 0], {JOINTS: RESET_JOINTS})
    assert action[:7] - RESET_JOINTS == pytest.approx(0.2 * np.eye(7)[0]) and "step" in acted


def test_an_arm_outside_its_range_may_only_stay_or_return():
    joints = RESET_JOINTS + 2.7 * np.eye(7)[0]
    speeds = [limit("joint_velocity", [speed] + [0] * 7, joints)[0][0] for speed in (0.5, 0, -0.5)]
    assert speeds == pytest.approx([0, 0, -0.5])


def test_the_default_suits_both_arms():
    assert FRANKA[JOINTS].low == tuple(map(max, PANDA[JOINTS].low, FR3[JOINTS].low))
    assert (PANDA[JOINTS].low[5], FR3[JOINTS].low[5]) == pytest.approx((0.0825, 0.6445))


ENTRY = {"low": [-1, None], "high": [1, None], "speed": [1, 2], "step": [0.1, 0.2]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_limits_come_from_a_file(tmp_path, encoding):
    (path := tmp_path / "limits.json").write_text(json.dumps({"version": 1, "state": ENTRY}), encoding=encoding)
    assert load_limits(str(path))["state"].high == (1, np.inf)


@pytest.mark.parametrize(
    "change", [{"speed": [1]}, {"speed": [1, None]}, {"step": [0, 1]}, {"low": [2, 0]}, {"sped": [1, 1]}, {"low": 1}]
)
def test_a_mistake_in_the_file_is_refused(tmp_path, change):
    (path := tmp_path / "limits.json").write_text(json.dumps({"state": ENTRY | change}))
    with pytest.raises(DeployError, match="cannot read the limits"):
        load_limits(str(path))
