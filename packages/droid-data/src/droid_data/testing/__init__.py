"""A loopback stand-in for the Hub, for tests and benchmarks. The real huggingface_hub client talks to it."""

from droid_data.testing.conditions import Conditions
from droid_data.testing.hub import StandInHub
from droid_data.testing.process import HubProcess
from droid_data.testing.traffic import Request, Traffic

__all__ = ["Conditions", "HubProcess", "Request", "StandInHub", "Traffic"]
