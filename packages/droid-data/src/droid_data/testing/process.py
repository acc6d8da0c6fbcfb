"""The stand-in Hub in a process of its own, where it shares no interpreter lock with what is being timed."""

import json
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from droid_data.testing.traffic import Traffic


class HubProcess:
    """Serves `root/<owner>/<name>`, whose files must not change. Keywords are fields of Conditions."""

    def __init__(self, root: str | Path, **conditions: Any) -> None:
        self._root, self._conditions = root, conditions

    def __enter__(self) -> Self:
        command = [sys.executable, "-m", "droid_data.testing", str(self._root), "--static", "--until-eof"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self._process.stdout is not None
        self.endpoint = self._process.stdout.readline().strip()
        self.set(**self._conditions)
        return self

    def __exit__(self, *_: object) -> None:
        self._process.terminate()
        self._process.communicate()

    @property
    def traffic(self) -> Traffic:
        return self._control({})

    def set(self, **conditions: Any) -> None:
        self._control({"set": conditions})

    def outage(self, seconds: float) -> None:
        self._control({"outage": seconds})

    def reset(self) -> None:
        self._control({"reset": True})

    def _control(self, order: dict[str, Any]) -> Traffic:
        connection = HTTPConnection(urlsplit(self.endpoint).netloc)
        try:
            connection.request("POST", "/_control", json.dumps(order))
            return Traffic(**json.load(connection.getresponse()))
        finally:
            connection.close()
