import gymnasium
import numpy as np
import pytest
from droid_deploy import franka
from droid_deploy.droid import EXTERIOR, WRIST
from droid_sim import actions, cameras, expert
from droid_sim.demonstrations import demonstrate
from droid_sim.env import TabletopEnv
from droid_sim.scene import COLOURS
from gymnasium.utils.env_checker import check_env

JOINTS, POSE = "observation.state.joint_positions", "observation.state.cartesian_position"


def follow_expert(env, task=None, steps=60):
    """Drive the environment through its own action space."""
    world = env.world
    for _ in range(steps):
        labels = actions.describe(world, *expert.act(world, task or world.scene.task))
        *_, terminated, _, info = env.step(np.concatenate([labels[key] for key in env.action_features]))
        if terminated:
            break
    return info


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize("name", ["TabletopBasic-v0", "Tabletop-v0"])
def test_gymnasium_accepts_the_environment(name):
    check_env(gymnasium.make(f"droid_sim:{name}", render_mode="rgb_array").unwrapped)


def test_the_simulated_arm_has_the_published_kinematics_and_droids_limits():
    env, rng = TabletopEnv("basic", action_kind="joint_position", image_size=16), np.random.default_rng(0)
    before, _ = env.reset(seed=0)
    target = np.array([2.89, -0.5, 0.5, -1.5, 1.0, 0.0, -2.89, 0])
    for _ in range(40):
        after, *_ = env.step(target + rng.normal(0, 0.01, 8))
        np.testing.assert_allclose(franka.frames(after[JOINTS])[-1, :3, 3], after[POSE][:3], atol=1e-5)
        np.testing.assert_allclose(
            franka.frames(after[JOINTS])[-1, :3, :3], franka.rotation_of(after[POSE][3:]), atol=1e-4
        )
        assert (abs(after[JOINTS] - before[JOINTS]) * env.fps <= franka.SPEED_CAPS).all()
        before = after
    np.testing.assert_allclose(after[JOINTS][[0, 5, 6]], [2.6437, 0.6445, -2.7973], atol=0.02)


@pytest.mark.parametrize("kind", actions.RANGES)
def test_the_expert_succeeds_through_each_action_space(kind):
    env = TabletopEnv("full", action_kind=kind, image_size=16)
    assert [(part.name, part.size) for part in env.action_spec.features] == list(env.action_features.items())
    for seed in range(8):
        env.reset(seed=seed)
        info = follow_expert(env)
        assert info["is_success"]
        assert info["went_for_named"]


def test_the_noisy_expert_nearly_always_succeeds():
    env = TabletopEnv("full", image_size=16)
    assert sum(demonstrate(env, seed).succeeded for seed in range(30)) >= 28


def test_a_grasp_holds_by_friction_alone():
    env = TabletopEnv("basic", image_size=16)
    env.reset(seed=0)
    friction = env.world.model.geom_friction
    usual = friction.copy()
    try:
        friction[:, 0] = 0.01
        info = follow_expert(env, steps=40)
    finally:
        friction[:] = usual
    assert info["went_for_named"]
    assert not info["is_success"]


def test_a_bar_that_lies_across_needs_the_wrist_to_turn():
    env = TabletopEnv("full", image_size=16)
    for seed in range(200):
        env.reset(seed=seed)
        item = env.world.scene.items[env.world.scene.task.moved]
        if item.shape == "bar" and abs(item.yaw - np.arctan2(item.y, item.x)) > 1.2:
            break
    result = demonstrate(env, seed, noise=0)
    assert result.succeeded
    assert max(abs(frame[JOINTS][6]) for frame in result.frames) > 0.9


def test_another_instruction_leaves_the_scene_as_it_is_and_is_judged_apart():
    usual, other = TabletopEnv("full"), TabletopEnv("full", other_object=True)
    for seed in range(4):
        (first, named), (second, renamed) = usual.reset(seed=seed), other.reset(seed=seed)
        assert all(np.array_equal(first[key], second[key]) for key in first if key != "task")
        assert named["named_object"] != renamed["named_object"]
        assert second["task"] == first["task"].replace(named["named_object"], renamed["named_object"])
        info = follow_expert(other, task=usual.world.scene.task, steps=45)
        assert (info["first_object"], info["went_for_named"], info["is_success"]) == (
            named["named_object"],
            False,
            False,
        )


def test_left_is_the_robots_left():
    env = TabletopEnv("full", image_size=16)
    sides = set()
    for seed in range(20):
        sentence, task = env.reset(seed=seed)[0]["task"], env.world.scene.task
        if task.skill == "place" and follow_expert(env)["is_success"]:
            sides.add(("left" in sentence, env.world.positions[task.moved, 1] > env.world.positions[task.reference, 1]))
    assert sides == {(True, True), (False, False)}


def test_the_named_object_shows_in_its_colour_at_the_start():
    env = TabletopEnv("basic")
    for seed in range(20):
        observation, info = env.reset(seed=seed)
        colour = np.array(COLOURS[info["named_object"].split()[0]])
        pixels = np.concatenate([observation[EXTERIOR], observation[WRIST]]).reshape(-1, 3).astype(float)
        assert (pixels @ colour > 0.995 * np.linalg.norm(pixels, axis=1) * np.linalg.norm(colour)).sum() >= 8


@pytest.mark.parametrize("size", [17, 64, 96])
def test_skipping_rays_changes_no_pixel(size, monkeypatch):
    env = TabletopEnv("full", image_size=size)
    quick = demonstrate(env, 1).frames
    monkeypatch.setattr(cameras, "_near_spheres", lambda *_: np.arange(size * size))
    for ours, whole in zip(quick, demonstrate(env, 1).frames, strict=True):
        for camera in (EXTERIOR, WRIST):
            np.testing.assert_array_equal(ours[camera], whole[camera])


@pytest.mark.parametrize("action", [np.zeros(7), np.full(8, np.nan)])
def test_a_wrong_action_is_refused(action):
    env = TabletopEnv("basic")
    env.reset(seed=0)
    with pytest.raises(ValueError, match=r"action.joint_velocity \(7\) and action.gripper_position \(1\)"):
        env.step(action)
