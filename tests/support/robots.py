"""A policy, an arm and an environment simple enough that what the control loop should do has a closed form."""

from types import SimpleNamespace

import gymnasium
import numpy as np
from droid_data.known_profiles import DROID
from droid_deploy import droid_action_spec
from droid_deploy.droid import GRIPPER, JOINTS, POSE, WRIST
from droid_deploy.franka import RESET_JOINTS, forward_kinematics


class ScriptedPolicy:
    """`script(window)` gives the chunk for one sample."""

    fps, profile, reads_text, fit = 15.0, DROID, False, "stretch"

    def __init__(self, script, kind="joint_velocity", *, horizon=8, inputs=None):
        self.script, self.horizon, self.outputs = script, horizon, droid_action_spec(kind).features
        self.inputs = inputs or {JOINTS: [-1, 0], WRIST: [0]}
        self.cameras = [key for key in self.inputs if "image" in key]
        self.state_ranges = {JOINTS: (RESET_JOINTS - 1, RESET_JOINTS + 1)}
        self.camera_shapes = dict.fromkeys(self.cameras, (18, 32))
        self.batch_sizes = []

    def predict_batch(self, batch):
        self.batch_sizes.append(count := len(batch[next(iter(self.inputs))]))
        chunks = [self.script({key: values[at] for key, values in batch.items()}) for at in range(count)]
        return np.stack([np.broadcast_to(chunk, (self.horizon, np.shape(chunk)[-1])) for chunk in chunks])


class Arm:
    """A "real" robot that reaches each joint target within the tick. `fault(arm, observation)` spoils its view."""

    def __init__(self, kind="joint_velocity", *, limits=None, fault=None, clock=None):
        self.action_spec, self.limits, self.kind = droid_action_spec(kind), limits, kind
        self.joints, self.pose = RESET_JOINTS.copy(), forward_kinematics(RESET_JOINTS)
        self.fault, self.clock = fault, clock
        self.actions, self.states, self.times, self.stops = [], [], [], 0
        self._noise = np.random.default_rng(0)

    def observe(self):
        picture = self._noise.integers(0, 256, (18, 32, 3), dtype=np.uint8)
        observation = {JOINTS: self.joints, POSE: self.pose, GRIPPER: 0.0, WRIST: picture}
        if self.fault:
            self.fault(self, observation)
        return observation

    def act(self, action):
        name = "joints" if self.kind.startswith("joint") else "pose"
        state, step = getattr(self, name), self.action_spec.features[0].step
        self.actions.append(action)
        self.states.append(state)
        self.times.append(self.clock and self.clock.now())
        setattr(self, name, state + action[:-1] * step if step else action[:-1].copy())

    def stop(self):
        self.stops += 1


class Reach(gymnasium.Env):
    """A point on a plane that the action moves. It succeeds within `radius` of the origin, and knows no DROID name."""

    def __init__(self, radius=0.1):
        self.radius, self.action_space = radius, gymnasium.spaces.Box(-1, 1, (2,))
        self.observation_space = gymnasium.spaces.Dict({"agent": gymnasium.spaces.Box(-9, 9, (2,))})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-1, 1, 2)
        self.began_right = bool(self.place[0] > 0)
        return self._observe(), {}

    def step(self, action):
        self.place = self.place + 0.1 * action
        there = bool(np.linalg.norm(self.place) < self.radius)
        info = {"is_success": there, "began_right": self.began_right, "skill": ["left", "right"][self.began_right]}
        return self._observe(), float(there), there, False, info

    def _observe(self):
        return {"agent": {"place": self.place.astype(np.float32)}, "pixels": np.full((24, 32, 3), 200, np.uint8)}


def reach_policy(script):
    policy = ScriptedPolicy(script, inputs={"observation.state": [0]})
    policy.outputs = [SimpleNamespace(name="action", size=2, kind="unknown", unit="", periods=(0, 0), grippers=())]
    return policy


gymnasium.register("Reach-v0", Reach, max_episode_steps=30)
