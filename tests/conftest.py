import functools
import os
from pathlib import Path

import pytest
from droid_data.testing import StandInHub
from support import make_cosmos, make_dataset

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def cosmos(tmp_path_factory):
    """Cosmos3-DROID in small: `.path`, `.success` and `.failure`. Shared, so damage only a `copy_to` of a root."""
    return make_cosmos(tmp_path_factory.mktemp("cosmos"))


@pytest.fixture(scope="session")
def painted(cosmos):
    return cosmos.success


@pytest.fixture(scope="session")
def variant(tmp_path_factory):
    """`variant(codec="h264", b_frames=2)`: a dataset with these fields of Spec, written once a session."""
    return functools.cache(lambda **options: make_dataset(tmp_path_factory.mktemp("variant"), **options))


@pytest.fixture
def hub(tmp_path_factory, monkeypatch):
    """An empty stand-in Hub that HF_ENDPOINT names, with a cold cache in HF_HOME and no token."""
    with StandInHub(tmp_path_factory.mktemp("hub"), reset_s=0) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.endpoint)
        monkeypatch.setenv("HF_HOME", str(tmp_path_factory.mktemp("hf-home")))
        for name in ("HF_TOKEN", "HF_TOKEN_PATH", "HF_HUB_OFFLINE", "HF_HUB_CACHE"):
            monkeypatch.delenv(name, raising=False)
        yield hub


@pytest.fixture
def served(hub, cosmos):
    """The SOURCE of `painted` on the stand-in Hub."""
    return hub.add("nvidia/Cosmos3-DROID", cosmos.path) + "/success"


def _named_path(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable]).absolute()


@pytest.fixture(scope="session")
def real_data():
    return _named_path("DROID_TEST_DATA")


@pytest.fixture(scope="session")
def peer_python():
    """The Python of an environment that holds lerobot."""
    return _named_path("DROID_PEER_PYTHON")


@pytest.fixture(scope="session")
def arm(tmp_path_factory):
    """The folder of a dataset that `droid-dataset check` finds nothing wrong with, but for one missing instruction."""
    from support.arm import make_arm

    return make_arm(tmp_path_factory.mktemp("arm"))
