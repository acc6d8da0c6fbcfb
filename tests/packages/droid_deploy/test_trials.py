import numpy as np
import pytest
from droid_deploy import ActionSpec, DeployError, Execution, MismatchError
from droid_deploy.options import parse_values
from droid_deploy.robots.gym import GymRobot, make_env
from droid_deploy.trials import run_trials, scene_seeds, summarise, wilson_interval
from scipy.stats import binomtest
from support.robots import ScriptedPolicy, reach_policy

RENAME = {"agent/place": "observation.state"}


def homing(window):
    return -2 * window["observation.state"][-1]


def trials(policy, parallel, count=20, rename=RENAME, **options):
    spec = ActionSpec.of(policy)
    robots = [GymRobot(make_env("Reach-v0", spec), spec, rename=rename) for _ in range(parallel)]
    return sorted(run_trials(policy, robots, scene_seeds(0, count), **options), key=lambda trial: trial.number)


@pytest.mark.parametrize("options", [{}, {"execution": Execution(m=0.1)}, {"latency": 2}])
def test_batching_changes_no_episode(options):
    alone, together = reach_policy(homing), reach_policy(homing)
    assert trials(alone, 1, **options) == trials(together, 7, **options)
    assert max(alone.batch_sizes) <= 2 and max(together.batch_sizes) >= 7


def test_the_summary_follows_the_environment():
    one_sided = reach_policy(lambda window: homing(window) * (window["observation.state"][0, 0] > 0))
    summary = summarise(trials(one_sided, 8, 40, execution=Execution(every=1)))
    starts = np.array([np.random.default_rng(seed).uniform(-1, 1, 2) for seed in scene_seeds(0, 40)])
    wins = (starts[:, 0] > 0) | (np.linalg.norm(starts, axis=1) < 0.1)
    assert summary["success_rate"] == wins.mean()
    assert summary["info"] == {"began_right": (starts[:, 0] > 0).mean()}
    assert summary["skills"]["right"]["success_rate"] == 1


@pytest.mark.parametrize(("wins", "count"), [(0, 10), (10, 10), (190, 200), (1, 3)])
def test_the_interval_is_wilsons(wins, count):
    assert wilson_interval(wins, count) == pytest.approx(
        binomtest(wins, count).proportion_ci(method="wilson"), abs=1e-6
    )


def test_more_scenes_extend_the_same_list():
    assert scene_seeds(3, 50)[:20] == scene_seeds(3, 20)
    assert not set(scene_seeds(3, 50)) & set(scene_seeds(4, 50))


def test_mistakes_name_the_choices():
    with pytest.raises(MismatchError, match=r"lacks observation\.state; it has"):
        trials(reach_policy(homing), 1, rename={})
    with pytest.raises(MismatchError, match="it has agent/place, pixels"):
        trials(reach_policy(homing), 1, rename={"place": "observation.state"})
    with pytest.raises(MismatchError, match="action space is Box"):
        trials(ScriptedPolicy(homing), 1)
    with pytest.raises(DeployError, match="unexpected keyword argument 'size'"):
        make_env("Reach-v0", ActionSpec.of(reach_policy(homing)), size=3)


def test_values_are_literals_or_text():
    pairs = ["a=1", "b=true", "c=False", "d=pixels_agent_pos", "e=a=b", "f=0.5", "g=007"]
    assert list(parse_values("--x", pairs).values()) == [1, True, False, "pixels_agent_pos", "a=b", 0.5, "007"]
    with pytest.raises(DeployError, match="NAME=VALUE"):
        parse_values("--x", ["a"])
