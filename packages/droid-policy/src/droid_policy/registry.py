"""The policies that `--policy` can name."""

import importlib

from droid_data.errors import UnknownKeyError

from droid_policy.recipe import Recipe

# Each module defines RECIPE. Only the chosen one is imported.
POLICIES = {
    "mlp": "droid_policy.networks.mlp",
    "act": "droid_policy.networks.act",
    "vla": "droid_policy.networks.vla",
    "success": "droid_policy.success.recipe",
}


def find_recipe(name: str) -> Recipe:
    if name not in POLICIES:
        raise UnknownKeyError(f"unknown policy {name!r}", POLICIES)
    return importlib.import_module(POLICIES[name]).RECIPE
