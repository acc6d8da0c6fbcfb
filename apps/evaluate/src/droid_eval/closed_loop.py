"""Run the policy in an environment, and write what happened."""

import math
import time
from contextlib import ExitStack, closing
from typing import Any

from droid_data.commands.progress import counted_progress
from droid_deploy import ActionSpec, DeployError, Execution
from droid_deploy.options import parse_pairs, parse_values
from droid_deploy.robots.gym import GymRobot, make_env
from droid_deploy.spec import Policy
from droid_deploy.trials import Trial, run_trials, scene_seeds, summarise

from droid_eval.cli import Arguments
from droid_eval.film import Film
from droid_eval.loading import load_policy
from droid_eval.results import Results

VIDEO = "rollouts.mp4"


def run(arguments: Arguments) -> None:
    flags = arguments.closed_loop
    if arguments.data:
        raise DeployError("--data is for open loop and --env for closed loop; give one of them")
    if min(flags.episodes, flags.parallel, flags.max_steps) < 1 or min(flags.video, flags.latency) < 0:
        raise DeployError("--episodes, --parallel and --max-steps start at 1; --video and --latency at 0")
    options = parse_values("--env-kwargs", flags.env_kwargs)
    policy = load_policy(arguments.run, arguments.device)
    every, m = Execution(flags.every, arguments.m).resolve(policy.horizon)
    results = Results(arguments, (VIDEO,))
    film, started = Film(flags.video, policy.fps), time.monotonic()
    trials = _try(policy, arguments, options, film)
    figures: dict[str, Any] = {"env": flags.env, "env_kwargs": options, "seed": arguments.seed, "every": every}
    figures |= {"m": m if math.isfinite(m) else None, "latency": flags.latency}
    figures |= summarise(trials) | {"seconds": round(time.monotonic() - started, 2)}
    figures["video"] = str(results.folder / VIDEO) if film.write(results.folder / VIDEO, trials) else None
    scenes = [{name: getattr(each, name) for name in ("seed", "task", "success", "steps")} for each in trials]
    results.report(figures, _show, trials=scenes)


def _try(policy: Policy, arguments: Arguments, options: dict[str, Any], film: Film) -> list[Trial]:
    flags, spec = arguments.closed_loop, ActionSpec.of(policy)
    rename = parse_pairs("--rename", flags.rename)
    with ExitStack() as stack:
        robots = []
        for _ in range(min(flags.parallel, flags.episodes)):
            env = stack.enter_context(closing(make_env(str(flags.env), spec, **options)))
            robots.append(GymRobot(env, spec, rename=rename, task=flags.task))
        trials = run_trials(
            policy,
            robots,
            scene_seeds(arguments.seed, flags.episodes),
            execution=Execution(flags.every, arguments.m),
            latency=flags.latency,
            max_steps=flags.max_steps,
            watch=film.watch,
        )
        advance, finished = stack.enter_context(counted_progress("rolling out", flags.episodes)), []
        for trial in trials:
            finished.append(trial)
            advance(1)
        return sorted(finished, key=lambda trial: trial.number)


def _show(report: dict[str, Any]) -> None:
    blending = "no ensembling" if report["m"] is None else f"ensembling with m = {report['m']:g}"
    print(f"{report['env']}: {report['episodes']} episodes, a plan every {report['every']} ticks, {blending}")
    rows = {"success rate": _rate(report)} | {f"  {name}": _rate(each) for name, each in report["skills"].items()}
    rows |= {name: f"{share:.1%}" for name, share in report["info"].items()}
    rows |= {"mean steps": f"{report['mean_steps']:.1f}", "mean reward": f"{report['mean_reward']:.4g}"}
    for name, value in rows.items():
        print(f"{name:<{max(map(len, rows))}}  {value}")
    print(f"{f'{VIDEO} and report.json are' if report['video'] else 'report.json is'} in {report['out']}")


def _rate(result: dict[str, Any]) -> str:
    if result["success_rate"] is None:
        return "unknown: the environment's info has neither is_success nor success"
    low, high = result["success_interval"]
    return f"{result['success_rate']:.1%} of {result['episodes']} (95% interval {low:.1%} to {high:.1%})"
