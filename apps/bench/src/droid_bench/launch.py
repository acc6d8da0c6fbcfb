"""Run one probe: launch.py MODULE FUNCTION ARGUMENTS_JSON RESULT_FILE.

Run by path, so that it also works in the peer's environment, where this package is not installed.
"""

import importlib
import importlib.util
import json
import os
import sys
from pathlib import Path


def _register_package() -> None:
    # Putting the parent folder on the path would hand the peer all of our site-packages.
    spec = importlib.util.spec_from_file_location("droid_bench", Path(__file__).with_name("__init__.py"))
    assert spec is not None
    sys.modules.setdefault("droid_bench", importlib.util.module_from_spec(spec))


_register_package()

if __name__ == "__main__":
    module, function, arguments, result = sys.argv[1:]
    figures = getattr(importlib.import_module(module), function)(**json.loads(arguments))
    Path(result).write_text(json.dumps(figures))
    os._exit(0)  # A loader's teardown is no part of any figure, and the peer's can take long.
