"""Run trained policies on a robot."""

from droid_deploy.ensembler import TemporalEnsembler, ensemble_episode

__all__ = ["TemporalEnsembler", "ensemble_episode"]
