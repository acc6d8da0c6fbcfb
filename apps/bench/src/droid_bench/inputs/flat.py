"""A replica's joints under LeRobot's usual two names and without video: the form that other checkers can read."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq

from droid_bench.probes import STATE

_NAMES = {STATE: "observation.state", "action.joint_position": "action"}
_NAMES |= {name: name for name in ("timestamp", "frame_index", "episode_index", "index", "task_index")}


def write_flat(root: Path, replica: Path) -> None:
    shutil.copytree(replica, root, ignore=shutil.ignore_patterns("videos"))
    for path in (root / "data").rglob("*.parquet"):
        pq.write_table(pq.read_table(path, columns=list(_NAMES)).rename_columns(list(_NAMES.values())), path)
    for path in (root / "meta/episodes").rglob("*.parquet"):
        columns = [name for name in pq.read_schema(path).names if not name.startswith(("videos/", "stats/"))]
        pq.write_table(pq.read_table(path, columns=columns), path)
    info, stats = (json.loads((root / "meta" / name).read_text()) for name in ("info.json", "stats.json"))
    features = {new: {"names": None} | info["features"][old] for old, new in _NAMES.items()}
    (root / "meta/info.json").write_text(json.dumps(info | {"features": features, "video_path": None}))
    (root / "meta/stats.json").write_text(json.dumps({new: stats[old] for old, new in _NAMES.items() if old in stats}))
