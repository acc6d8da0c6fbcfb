"""An ONNX graph on the provider that was asked for, and on no other."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from droid_deploy.errors import DeployError, import_extra

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider", "tensorrt": "TensorrtExecutionProvider"}
# TF32 would move the actions by more than the bundle's check allows.
_PROVIDER_OPTIONS = {"cuda": {"use_tf32": 0}}
# Threads wait for each other at every layer. A small graph gains little by them, and stalls on a busy machine.
_LEAST_BYTES_FOR_THREADS = 10**7
# On the CPU these fusions take longer than the operators that they replace.
_UNFUSED = ["MatMulAddFusion", "SkipLayerNormFusion"]


def choose_provider(name: str) -> str:
    """The name "auto" is CUDA where this build of ONNX Runtime has it, else the CPU."""
    built_in = import_extra("onnxruntime", "cpu").get_available_providers()
    available = [short for short, full in PROVIDERS.items() if full in built_in]
    if name == "auto":
        return "cuda" if "cuda" in available else "cpu"
    if name not in available:
        raise DeployError(f"this ONNX Runtime has no provider {name!r}; choose from: auto, {', '.join(available)}")
    return name


class Session:
    def __init__(self, path: Path, provider: str = "cpu", threads: int | None = None) -> None:
        runtime = import_extra("onnxruntime", "cpu")
        if threads is not None and threads < 1:
            raise DeployError(f"--threads must be at least 1, not {threads}")
        options = runtime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = threads or _default_threads(path)
        # Between chunks the cores belong to the control loop and the cameras.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        chain = list(PROVIDERS)[list(PROVIDERS).index(provider) :: -1]
        providers = [(PROVIDERS[name], _PROVIDER_OPTIONS.get(name, {})) for name in chain]
        try:
            self._session = runtime.InferenceSession(str(path), options, providers, disabled_optimizers=_UNFUSED)
        except Exception as error:  # its errors share no base class
            raise DeployError(f"cannot load {path}: {str(error).splitlines()[0]}") from error
        # ONNX Runtime only warns when a provider fails to start, and carries on without it.
        if self._session.get_providers()[0] != PROVIDERS[provider]:
            raise DeployError(f"the {provider} provider did not start; mend its install, or pass --provider cpu")
        self._session.disable_fallback()
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._outputs = [each.name for each in self._session.get_outputs()]

    def run(self, feeds: Mapping[str, Any]) -> dict[str, np.ndarray]:
        values = self._session.run(self._outputs, {name: feeds[name] for name in self._inputs})
        return dict(zip(self._outputs, values, strict=True))


def _default_threads(path: Path) -> int:
    """0 is ONNX Runtime's own choice, which counts the machine's cores even where this process may not use them."""
    if not path.is_file() or path.stat().st_size < _LEAST_BYTES_FOR_THREADS:
        return 1
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return 0 if usable is None or usable == os.cpu_count() else usable
