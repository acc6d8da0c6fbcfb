"""What a case works with: inputs, the stand-in Hub, and fresh processes on our side and the peer's."""

import contextlib
import dataclasses
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any, Self
from urllib.request import urlopen

from droid_data.testing import Conditions, HubProcess

from droid_bench.inputs.footage import Encoding
from droid_bench.inputs.replica import Layout, Replica
from droid_bench.inputs.shelf import Shelf
from droid_bench.process import Figures, Probe, run_probe
from droid_bench.scale import Scale

NETWORK = Conditions(latency_s=0.03, connection_mbps=12, total_mbps=125)


class Bench:
    def __init__(self, scale: Scale, work: Path, peer_python: Path | None = None, footage: Path | None = None) -> None:
        self.scale, self.work, self.peer_python = scale, work.absolute(), peer_python
        self.shelf = Shelf(self.work / "inputs", scale, footage)

    def __enter__(self) -> Self:
        self.work.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            self._scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="scratch-", dir=self.work))
            self.hub = stack.enter_context(HubProcess(self.shelf.hub_root))
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def replica(self, **changes: Any) -> Replica:
        """Cosmos3-DROID's success root at this scale, with these fields of Layout changed; made once and kept."""
        layout = Layout(self.scale.episodes, self.scale.episodes_per_data_file)
        replica = self.shelf.replica(dataclasses.replace(layout, **changes))
        # The stand-in hashes a repository when first asked, which is no part of anyone's start-up time.
        self.hub.set(**dataclasses.asdict(Conditions()))
        urlopen(f"{self.hub.endpoint}/api/datasets/{replica.repo_id}/refs").close()
        return replica

    def clip(self, encoding: Encoding | None = None) -> Path:
        """The 640x360 video that replicas repeat."""
        return self.shelf.clip(encoding or Encoding())

    def scratch(self) -> Path:
        """A new empty folder, removed when the run ends."""
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def kept_home(self, name: str, *, cold: bool = False) -> Path:
        """An HF_HOME that lasts from run to run, to spare steady measurements a slow first start."""
        home = self.work / "homes" / name
        if cold:
            shutil.rmtree(home, ignore_errors=True)
        return home

    def ours(self, probe: Probe, **arguments: Any) -> Figures:
        """Call a function of `droid_bench.probes` in a fresh process, with JSON arguments.

        Three keywords are not passed on. `home` is its HF_HOME, a cold one unless given. `network` holds changes to
        NETWORK. `limit_s` is when it is stopped as hung. The Hub's counts start at zero.
        """
        return self._run(sys.executable, probe, **arguments)

    def peer(self, probe: Probe, **arguments: Any) -> Figures:
        """The same in lerobot's environment. Empty without one, so that `.get(...)` leaves a Row with no peer."""
        return self._run(self.peer_python, probe, **arguments) if self.peer_python else {}

    def _run(
        self,
        python: str | Path,
        probe: Probe,
        /,
        home: Path | None = None,
        network: dict[str, Any] | None = None,
        limit_s: float = 600,
        **arguments: Any,
    ) -> Figures:
        self.hub.set(**dataclasses.asdict(NETWORK) | (network or {}))
        self.hub.reset()
        # The user's token, caches and offline switch have no place in a measurement.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # else each start would compile its imports again
        with tempfile.TemporaryDirectory(dir=self._scratch) as cold:
            environment |= {"HF_ENDPOINT": self.hub.endpoint, "HF_HOME": str(home or cold)}
            return run_probe(python, probe, arguments, environment | {"HF_HUB_DISABLE_TELEMETRY": "1"}, limit_s)
