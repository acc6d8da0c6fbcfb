"""A run or a bundle, as a policy or a classifier. A bundle loads with no torch."""

from pathlib import Path
from typing import Any

import droid_policy
from droid_deploy import load_bundle
from droid_deploy.bundle.manifest import CLASSIFIER, is_bundle, read_manifest
from droid_deploy.bundle.policy import load_policy_bundle
from droid_deploy.export.provenance import EvaluatedBundle


def load_policy(path: Path, device: str) -> Any:
    """For a bundle, `device` is the provider."""
    if is_bundle(path):
        return EvaluatedBundle(load_policy_bundle(path, device))
    return droid_policy.load_policy(path, device)


def load_classifier(path: Path, device: str) -> Any:
    if is_bundle(path):
        return EvaluatedBundle(load_bundle(path, device))
    return droid_policy.load_classifier(path, device)


def is_classifier(path: Path) -> bool:
    if is_bundle(path):
        return read_manifest(path.expanduser()).role == CLASSIFIER
    from droid_policy.success import classifier

    return classifier.is_classifier(path)
