"""Digests that tell datasets apart, and are the same for a copy."""

import hashlib
import json
from typing import TYPE_CHECKING

import numpy as np

from droid_data.errors import CorruptDataError, MissingFileError
from droid_data.info import BOOKKEEPING

if TYPE_CHECKING:
    from droid_data.dataset import Dataset

_DIGITS = 16
_LARGEST_FEATURE = 256


def shape_digest(dataset: "Dataset") -> str:
    """Of the rate, the features, and the episodes' lengths and tasks. It needs only metadata."""
    features = sorted((key, feature.dtype, feature.shape) for key, feature in dataset.features.items())
    digest = hashlib.sha256(json.dumps([dataset.fps, features, dataset.episodes.tasks]).encode())
    digest.update(np.stack([dataset.episodes.index, dataset.episodes.length]).astype("<i8").tobytes())
    return digest.hexdigest()[:_DIGITS]


def values_digest(dataset: "Dataset") -> str:
    """Of the first and last episodes' numbers, where all episodes have one length and so the shape says little."""
    if len(np.unique(dataset.episodes.length)) != 1:
        return ""
    small = (key for key, each in dataset.features.items() if each.is_numeric and each.size <= _LARGEST_FEATURE)
    keys, digest = sorted(set(small).difference(BOOKKEEPING)), hashlib.sha256()
    try:
        for episode in dataset.scan(keys, dataset.episodes.index[[0, -1]].tolist()):
            for key in keys:
                digest.update(episode[key].astype("<f8").tobytes())
    except (CorruptDataError, MissingFileError):  # a damaged dataset can still be analysed
        return ""
    return digest.hexdigest()[:_DIGITS]
