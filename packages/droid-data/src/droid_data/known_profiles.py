"""The DROID profile, the generic one, and the choice between them and a declared one."""

import dataclasses
from collections.abc import Iterable, Mapping

from droid_data.info import Feature
from droid_data.profile import Profile, Signal, check_profile

_JOINTS = "observation.state.joint_positions"
_POSE = "observation.state.cartesian_position"
_GRIPPER = "observation.state.gripper_position"
_POSE_UNITS = ("m", "m", "m", "rad", "rad", "rad")


def _velocity(kind: str, state: str, step: tuple[float, ...]) -> Signal:
    return Signal(kind, "normalised", rate_of=state, step=step, low=(-1.0,) * len(step), high=(1.0,) * len(step))


_OPENING = Signal("gripper_position", "fraction closed", gripper=(0,), low=(0.0,), high=(1.0,))
_DROID_STATES = {
    _JOINTS: Signal("joint_position", "rad"),
    _GRIPPER: _OPENING,
    _POSE: Signal("cartesian_position", _POSE_UNITS, wraps=(3, 4, 5)),
    "observation.state.joint_velocities": Signal("joint_velocity", "rad/s"),
    "observation.state.joint_torques_computed": Signal("joint_torque", "N m"),
    "observation.state.motor_torques_measured": Signal("joint_torque", "N m"),
}
_DROID_ACTIONS = {
    "action.joint_velocity": _velocity("joint_velocity", _JOINTS, (0.2,) * 7),
    "action.cartesian_velocity": _velocity("cartesian_velocity", _POSE, (0.075,) * 3 + (0.15,) * 3),
    "action.joint_position": Signal("joint_position", "rad", target_of=_JOINTS),
    "action.cartesian_position": Signal("cartesian_position", _POSE_UNITS, wraps=(3, 4, 5), target_of=_POSE),
    "action.gripper_position": dataclasses.replace(_OPENING, target_of=_GRIPPER),
    "action.gripper_velocity": Signal("gripper_velocity", "normalised", low=(-1.0,), high=(1.0,)),
}

DROID = Profile(
    name="droid",
    signals=_DROID_STATES | _DROID_ACTIONS,
    states=tuple(_DROID_STATES),
    actions=tuple(_DROID_ACTIONS),
    default_state=(_JOINTS, _GRIPPER, _POSE),
    default_action=("action.joint_velocity", "action.gripper_position"),
    default_cameras=("observation.image.wrist_image_left",),
    exterior_cameras=("observation.image.exterior_image_1_left", "observation.image.exterior_image_2_left"),
    gripper_open=0.0,
    gripper_closed=1.0,
    idle_signal="action.joint_velocity",
    paraphrase_separator="|",
)


def choose_profile(features: Mapping[str, Feature], robot_type: str | None, declared: Profile | None) -> Profile:
    """The declared profile, else DROID's where the features are DROID's, else the generic one."""
    if declared is not None:
        # A checkpoint's copy of DROID's profile must also serve a cut of DROID with fewer features.
        declared = _restricted(declared, features) if declared.name == DROID.name else declared
        check_profile(declared, features)
        return _with_defaults(declared, features)
    if _is_droid(features, robot_type):
        return _with_defaults(_restricted(DROID, features), features)
    return _with_defaults(Profile("generic"), features)


def _is_droid(features: Mapping[str, Feature], robot_type: str | None) -> bool:
    # Names alone would give a Franka's units to any arm whose dataset borrowed them.
    franka = any(name in (robot_type or "").lower() for name in ("panda", "franka", "fr3"))
    return (
        franka and _JOINTS in features and features[_JOINTS].size == 7 and not features.keys().isdisjoint(DROID.actions)
    )


def _restricted(profile: Profile, features: Mapping[str, Feature]) -> Profile:
    """Cuts of DROID keep only some of its features."""

    def present(keys: Iterable[str]) -> tuple[str, ...]:
        return tuple(key for key in keys if key in features)

    def linked(signal: Signal) -> Signal:
        absent = {name: None for name in ("target_of", "rate_of") if getattr(signal, name) not in features}
        return dataclasses.replace(signal, **absent)  # type: ignore[arg-type]

    whole_action = present(profile.default_action) == profile.default_action
    return dataclasses.replace(
        profile,
        signals={key: linked(profile.signals[key]) for key in present(profile.signals)},
        states=present(profile.states),
        actions=present(profile.actions),
        default_state=present(profile.default_state),
        default_action=profile.default_action if whole_action else (),
        default_cameras=present(profile.default_cameras),
        exterior_cameras=present(profile.exterior_cameras),
        idle_signal=profile.idle_signal if profile.idle_signal in features else None,
    )


def _with_defaults(profile: Profile, features: Mapping[str, Feature]) -> Profile:
    """Find by name whatever the profile leaves unsaid. A name never gives a feature a meaning."""
    numeric = [key for key, feature in features.items() if feature.is_numeric]

    def named(*stems: str) -> tuple[str, ...]:
        return tuple(key for key in numeric if any(key == stem or key.startswith(stem + ".") for stem in stems))

    states = profile.states or named(
        "observation.state", "observation.states", "state", "observation.environment_state"
    )
    actions = profile.actions or named("action", "actions")
    evident = actions if len(actions) == 1 else tuple(key for key in actions if key == "action")
    colour = tuple(key for key, feature in features.items() if feature.is_camera and not feature.is_depth)
    return dataclasses.replace(
        profile,
        signals={key: profile.signal(key) for key in (*states, *actions, *profile.signals)},
        states=states,
        actions=actions,
        default_state=profile.default_state or states,
        default_action=profile.default_action or evident,
        default_cameras=profile.default_cameras or colour,
    )
