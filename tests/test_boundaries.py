"""Each member imports only what it declares, and never what the design keeps from it."""

import ast
import functools
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MEMBERS = sorted([*ROOT.glob("packages/*"), *ROOT.glob("apps/*")])
NEVER = {
    "droid-data": {"droid_analytics", "droid_policy", "droid_deploy", "lerobot"},
    "droid-analytics": {"torch", "droid_policy"},
    "droid-policy": {"droid_deploy", "lerobot"},
    "droid-deploy": {"torch", "pyarrow", "av", "droid_data", "droid_policy"},
}


_providers = functools.cache(packages_distributions)


def imports(files):
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names


def canonical(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


@pytest.mark.parametrize("package", NEVER)
def test_packages_keep_their_distance(package):
    files = [file for file in (ROOT / "packages" / package).rglob("*.py") if file.parent.name != "export"]
    assert not imports(files) & NEVER[package]


@pytest.mark.parametrize("member", MEMBERS, ids=lambda member: member.name)
def test_every_import_is_declared(member):
    project = tomllib.loads((member / "pyproject.toml").read_text())["project"]
    extras = [each for extra in project.get("optional-dependencies", {}).values() for each in extra]
    declared = set(map(canonical, [project["name"], *project["dependencies"], *extras]))
    # The benchmark's probes also run in the peers' environments, on the peers' packages.
    used = imports(file for file in member.rglob("*.py") if file.parent.name != "probes")
    providers = _providers()
    assert not {name for name in used if declared.isdisjoint(map(canonical, providers.get(name, [name])))}
