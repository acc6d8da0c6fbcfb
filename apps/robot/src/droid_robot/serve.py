"""droid-robot serve"""

import os
from pathlib import Path
from typing import Literal

import tyro
from droid_deploy.bundle.policy import load_policy_bundle

from droid_robot.flags import DEFAULT_RUNTIME, Runtime


def serve(
    bundle: Path,
    /,
    actions: Literal["joint_velocity", "joint_position"],
    port: int = 8000,
    host: str = "127.0.0.1",
    runtime: tyro.conf.OmitArgPrefixes[Runtime] = DEFAULT_RUNTIME,
) -> None:
    """Answer openpi's DROID clients over a websocket.

    Args:
        bundle: A folder that `export` wrote, from a run with `droid-train --preset openpi`.
        actions: How the client executes a reply: openpi's robot client as velocities, sim-evals as positions.
        port: 0 takes any that is free.
        host: The address to listen on. Any but loopback needs a key in the variable DROID_API_KEY.
    """
    from droid_deploy.serving.server import open_server

    policy = load_policy_bundle(bundle, runtime.provider, runtime.threads)
    with open_server(policy, actions, host=host, port=port, api_key=os.environ.get("DROID_API_KEY")) as server:
        address, port = server.socket.getsockname()[:2]
        where = f"ws://{f'[{address}]' if ':' in address else address}:{port}"
        print(f"Serving {actions} actions at {where}, on the {policy.provider} provider", flush=True)
        server.serve_forever()
