"""droid-dataset as users run it, timed from the launch of its process."""

import contextlib
import io
import json
from typing import Any

from droid_bench.probes import hub_control, since_start


def dataset_command(arguments: list[str]) -> dict[str, Any]:
    from droid_dataset.main import main

    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = main([*arguments, "--json"])
    figures = {"seconds": since_start(), "status": status, "output": json.loads(output.getvalue())}
    return figures | hub_control()
