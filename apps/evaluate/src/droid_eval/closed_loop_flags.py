"""The flags of `droid-eval --env`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ClosedLoop:
    """Closed loop, in a Gymnasium environment."""

    env: str | None = None
    """The environment's id, as MODULE:NAME; ours are droid_sim:Tabletop-v0 and droid_sim:TabletopBasic-v0."""
    env_kwargs: tuple[str, ...] = ()
    """Its keyword arguments, each NAME=VALUE."""
    rename: tuple[str, ...] = ()
    """Its observation keys that the policy knows by another name, each KEY=FEATURE."""
    task: str | None = None
    """The instruction, in place of the environment's."""
    episodes: int = 200
    """Scenes to try; --seed chooses them."""
    every: int | None = None
    """Ticks from one plan to the next. By default half a chunk with no ensembling, or 1 with --m."""
    latency: int = 0
    """Ticks from an observation to its chunk, as on a real robot."""
    max_steps: int = 1000
    """End an episode here, if the environment has not."""
    parallel: int = 32
    """Environments side by side, whose observations go to the policy as one batch."""
    video: int = 4
    """Episodes to show in rollouts.mp4."""
