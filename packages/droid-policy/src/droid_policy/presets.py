"""Named sets of training flags."""

import dataclasses

from droid_data.errors import UnknownKeyError
from droid_data.known_profiles import DROID

from droid_policy.config import TrainConfig


def openpi() -> TrainConfig:
    """What an openpi DROID client can feed: one moment, two letterboxed cameras, and a reply of ten steps."""
    cameras = ("exterior", *DROID.default_cameras)
    return TrainConfig(state=DROID.default_state, cameras=cameras, history=1, horizon=10, fit="letterbox")


PRESETS = {"openpi": openpi}


def with_preset(config: TrainConfig, name: str) -> TrainConfig:
    """The preset, under whatever `config` has changed from the defaults."""
    if name not in PRESETS:
        raise UnknownKeyError(f"unknown preset {name!r}", PRESETS)
    unset = vars(TrainConfig())
    return dataclasses.replace(
        PRESETS[name](), **{key: each for key, each in vars(config).items() if each != unset[key]}
    )
