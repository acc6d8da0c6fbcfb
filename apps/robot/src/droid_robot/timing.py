"""droid-robot time"""

import json as json_module
from pathlib import Path

import tyro
from droid_deploy import load_bundle
from droid_deploy.bundle.timing import time_bundle

from droid_robot.flags import DEFAULT_RUNTIME, Runtime


def time(
    bundle: Path,
    /,
    runs: int = 200,
    camera_size: tuple[int, int] | None = None,
    json: bool = False,
    runtime: tyro.conf.OmitArgPrefixes[Runtime] = DEFAULT_RUNTIME,
) -> None:
    """Measure the time from a raw observation to a chunk on this machine.

    Args:
        bundle: A folder that `export` wrote.
        runs: Chunks to time.
        camera_size: Height and width of the robot's images; by default those of the training data.
        json: Print the result as JSON.
    """
    result = time_bundle(load_bundle(bundle, runtime.provider, runtime.threads), runs, camera_size)
    if json:
        print(json_module.dumps(result))
        return
    sizes = ", ".join(f"{width}x{height}" for height, width in result["cameras"].values()) or "none"
    print(f"{result['precision']} on the {result['provider']} provider; cameras: {sizes}; {runs} runs")
    print(
        "p50 {p50_ms:.2f} ms, p99 {p99_ms:.2f} ms, worst {max_ms:.2f} ms; a tick is {tick_ms:.1f} ms".format(**result)
    )
