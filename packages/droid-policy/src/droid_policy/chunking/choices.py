"""From flags and a dataset's profile to a policy's inputs and outputs."""

from collections.abc import Sequence

from droid_data import Dataset
from droid_data.errors import UnknownKeyError, UsageError
from droid_data.info import BOOKKEEPING

from droid_policy.chunking.network import Network
from droid_policy.chunking.spec import PolicySpec
from droid_policy.config import TrainConfig

EXTERIOR = "exterior"
_IMAGE_SIDES = (16, 2048)


def choose_spec(dataset: Dataset, config: TrainConfig, network: type[Network]) -> PolicySpec:
    profile, numeric = dataset.profile, numeric_features(dataset)
    if not (actions := config.action or profile.default_action):
        raise UnknownKeyError("say which features are the action, with --action", profile.actions or numeric)
    check_keys("action", actions, [key for key in numeric if key not in profile.states])
    states = profile.default_state if config.state is None else config.state
    # The action at offset 0 is the answer, so a policy that read it would only learn to copy.
    check_keys("state", states, [key for key in numeric if key not in (*actions, *profile.actions)])
    cameras = choose_cameras(dataset, profile.default_cameras if config.cameras is None else config.cameras)
    if not states and not cameras:
        raise UsageError("the policy would have no input: give --state or --cameras a key")
    image_size = checked_image_size(config.image_size or network.image_size)
    targets = filter(None, (profile.signal(key).target_of for key in actions))
    sizes = {key: dataset.features[key].size for key in (*states, *actions, *targets)}
    history, horizon = config.history or network.history, config.horizon or network.horizon
    fit = config.image_fit
    return PolicySpec(profile, dataset.fps, states, actions, sizes, cameras, history, horizon, image_size, fit)


def checked_image_size(size: tuple[int, int]) -> tuple[int, int]:
    if not all(_IMAGE_SIDES[0] <= side <= _IMAGE_SIDES[1] for side in size):
        raise UsageError(f"each side of --image-size must be from {_IMAGE_SIDES[0]} to {_IMAGE_SIDES[1]}")
    return size


def numeric_features(dataset: Dataset) -> list[str]:
    return [key for key, feature in dataset.features.items() if feature.is_numeric and key not in BOOKKEEPING]


def choose_cameras(dataset: Dataset, names: Sequence[str]) -> dict[str, tuple[str, ...]]:
    views: dict[str, tuple[str, ...]] = {key: (key,) for key in dataset.cameras if not dataset.features[key].is_depth}
    if dataset.profile.exterior_cameras:
        views.setdefault(EXTERIOR, dataset.profile.exterior_cameras)
    check_keys("cameras", names, list(views))
    check_keys("cameras", [view for name in names for view in views[name]], dataset.cameras)
    return {views[name][0]: views[name] for name in names}


def check_keys(option: str, keys: Sequence[str], choices: Sequence[str]) -> None:
    for key in keys:
        if key not in choices:
            raise UnknownKeyError(f"--{option} cannot be {key!r}", choices)
        if keys.count(key) > 1:
            raise UsageError(f"--{option} names {key} twice")
