"""A run's folder: the checkpoint, metrics.jsonl and TensorBoard's events."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from droid_data.errors import UsageError
from filelock import FileLock, Timeout

from droid_policy.checkpoint import CHECKPOINT_NAME, Checkpoint
from droid_policy.training.loop import Record

METRICS_NAME = "metrics.jsonl"
METRICS_VERSION = 1
_LOCK_NAME = ".lock"
_BEFORE_A_CHECKPOINT = {_LOCK_NAME, METRICS_NAME, "tensorboard", "checkpoint.partial"}


class RunFolder:
    def __init__(self, path: Path, step: int, tensorboard: bool) -> None:
        """Records after `step` are of work that was lost with the process, and are dropped."""
        self.path = path
        self._board: Any = None
        if (metrics := path / METRICS_NAME).exists():
            lines = _whole_lines(metrics)
            with metrics.open("r+b") as file:
                file.truncate(sum(len(line) for line in lines if json.loads(line)["step"] <= step))
        self._tensorboard, self._first_step = tensorboard, step + 1

    def log(self, record: Record) -> None:
        with (self.path / METRICS_NAME).open("a", encoding="utf-8") as file:
            print(json.dumps({"version": METRICS_VERSION, **record}), file=file)
        if self._tensorboard and self._board is None:
            from torch.utils.tensorboard import SummaryWriter

            self._board = SummaryWriter(self.path / "tensorboard", purge_step=self._first_step)
        if self._board is not None:
            for name in record.keys() - {"step"}:
                self._board.add_scalar(name, record[name], record["step"])

    def save(self, checkpoint: Checkpoint) -> None:
        checkpoint.save(self.path / CHECKPOINT_NAME)

    def close(self) -> None:
        if self._board is not None:
            self._board.close()


def check_free(path: Path) -> None:
    """Refuse a place that holds anything but the traces of a run that never saved."""
    if (path / CHECKPOINT_NAME).exists():
        raise UsageError(f"{path} already holds a run: choose another --out, or continue it with --resume")
    names = {each.name for each in path.iterdir()} if path.is_dir() else set()
    if path.is_file() or (names and not {_LOCK_NAME} <= names <= _BEFORE_A_CHECKPOINT):
        raise UsageError(f"{path} exists and is neither empty nor a run: choose another --out")


@contextmanager
def open_run_folder(path: Path, step: int, tensorboard: bool) -> Iterator[RunFolder]:
    path.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(path / _LOCK_NAME, timeout=0))
        except Timeout:
            raise UsageError(f"another process is training in {path}") from None
        if step == 0:
            check_free(path)
        folder = RunFolder(path, step, tensorboard)
        stack.callback(folder.close)
        yield folder


def read_metrics(run: Path) -> list[Record]:
    return [json.loads(line) for line in _whole_lines(run / METRICS_NAME)]


def summarise_metrics(records: list[Record]) -> dict[str, float | None]:
    seconds, last = sum(record["seconds"] for record in records), records[-1]
    return {
        "steps": last["step"],
        "seconds": seconds,
        **{name: last.get(name) for name in ("loss", "held_out_loss", "data_seen", "kept_share")},
        "data_wait": sum(record["data_wait"] * record["seconds"] for record in records) / seconds,
    }


def _whole_lines(path: Path) -> list[bytes]:
    return [line for line in path.read_bytes().splitlines(keepends=True) if line.endswith(b"\n")]
