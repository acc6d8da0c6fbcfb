"""Inputs, made when first asked for and kept on disk under a name that says what they were made from."""

import hashlib
import shutil
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock

from droid_bench.inputs.footage import (
    Encoding,
    check_footage,
    encode_clip,
    footage_frames,
    generated_frames,
    repeat_clip,
)
from droid_bench.inputs.replica import Layout, Replica, write_replica
from droid_bench.scale import Scale

INPUTS_VERSION = 1


class Shelf:
    def __init__(self, folder: Path, scale: Scale, footage: Path | None) -> None:
        self._folder, self._scale, self._footage = folder, scale, footage
        self.hub_root = folder / "hub"
        # The folder is part of the recipe because links are absolute.
        self._recipe: list[object] = [INPUTS_VERSION, folder, scale.clip_frames, scale.video_frames]
        if footage:
            check_footage(footage)
            self._recipe += [footage.resolve(), footage.stat().st_size, footage.stat().st_mtime_ns]

    def clip(self, encoding: Encoding) -> Path:
        def encode(path: Path) -> None:
            frames = footage_frames(self._footage) if self._footage else generated_frames()
            # Under root, SVT-AV1 leaves the thread that opened it at real-time priority, which probes would inherit.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(encode_clip, path, frames, self._scale.clip_frames, encoding).result()

        return self.made(f"video/{self._name(encoding)}.mp4", encode)

    def video(self, encoding: Encoding, frames: int) -> Path:
        name = f"video/{self._name(encoding)}-{frames}.mp4"
        return self.made(name, lambda path: repeat_clip(path, self.clip(encoding), frames))

    def replica(self, layout: Layout) -> Replica:
        def write(path: Path) -> None:
            print(f"making a replica of {layout.episodes:,} episodes in {path.parent}", file=sys.stderr)
            write_replica(path / "success", layout, self._scale.video_frames, lambda n: self.video(layout.encoding, n))

        repo_id = f"bench/droid-{self._name(layout)}"
        return Replica(layout, repo_id, self.made(f"hub/{repo_id}", write) / "success")

    def made(self, name: str, write: Callable[[Path], object]) -> Path:
        """The file or folder `name`, which `write(path)` makes if it is absent. It appears whole or not at all."""
        path = self._folder / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{path}.lock"):
                if not path.exists():
                    partial = path.with_name(f"partial-{path.name}")
                    shutil.rmtree(partial, ignore_errors=True)
                    write(partial)
                    partial.rename(path)
        return path

    def _name(self, subject: object) -> str:
        return hashlib.sha256(repr([*self._recipe, subject]).encode()).hexdigest()[:10]
