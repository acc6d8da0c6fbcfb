"""Run trained policies on a robot."""

from droid_deploy.bundle.policy import Bundle, load_bundle
from droid_deploy.clock import Lockstep, RealTime
from droid_deploy.droid import droid_action_spec
from droid_deploy.ensembler import TemporalEnsembler, ensemble_episode
from droid_deploy.errors import DeployError, MismatchError, SafetyError
from droid_deploy.execution import Execution
from droid_deploy.history import History
from droid_deploy.loop import Report
from droid_deploy.robot import Robot
from droid_deploy.runner import rollout
from droid_deploy.safety.guard import Safety
from droid_deploy.safety.known_limits import FR3, FRANKA, PANDA, load_limits
from droid_deploy.safety.limits import Bounds, Limits
from droid_deploy.spec import Action, ActionSpec

__all__ = [
    "FR3",
    "FRANKA",
    "PANDA",
    "Action",
    "ActionSpec",
    "Bounds",
    "Bundle",
    "DeployError",
    "Execution",
    "History",
    "Limits",
    "Lockstep",
    "MismatchError",
    "RealTime",
    "Report",
    "Robot",
    "Safety",
    "SafetyError",
    "TemporalEnsembler",
    "droid_action_spec",
    "ensemble_episode",
    "load_bundle",
    "load_limits",
    "rollout",
]
