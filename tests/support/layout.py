"""A Spec written out in LeRobot's v3.0 or v2.x layout."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from support.media import encode_pngs, write_video

COUNTERS = ("timestamp", "frame_index", "episode_index", "index", "task_index")
_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
_TEMPLATES = {
    3: (
        "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    ),
    2: (
        "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
    ),
}


def write_root(root, spec):
    _write_json(root / "meta/info.json", _info(spec))
    for file, episodes in _files(spec, None).items():
        _write_rows(root / file, spec, episodes)
    for camera in _video_cameras(spec):
        for file, episodes in _files(spec, camera).items():
            write_video(root / file, spec, camera, episodes)
    if spec.version != "v2.1":
        _write_json(root / "meta/stats.json", _stats(spec, range(spec.num_episodes)))
    (_write_v3_meta if _major(spec) == 3 else _write_v2_meta)(root, spec)


def file_of(spec, episode, camera=None):
    """The data file, or a camera's video file, that holds an episode."""
    chunk, file = _numbers(spec, episode, camera)
    template = _TEMPLATES[_major(spec)][camera is not None]
    return template.format(
        chunk_index=chunk, file_index=file, episode_chunk=chunk, episode_index=episode, video_key=camera
    )


def _major(spec):
    return int(spec.version[1])


def _video_cameras(spec):
    return () if spec.codec == "png" else spec.cameras


def _numbers(spec, episode, camera):
    per_file = spec.episodes_per_video_file[spec.cameras.index(camera)] if camera else spec.episodes_per_data_file
    return divmod(episode // per_file if _major(spec) == 3 else episode, spec.files_per_chunk)


def _files(spec, camera):
    files = {}
    for episode in range(spec.num_episodes):
        files.setdefault(file_of(spec, episode, camera), []).append(episode)
    return files


def _place(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _write_json(path, *documents):
    _place(path).write_text("".join(json.dumps(document) + "\n" for document in documents))


def _info(spec):
    height, width = spec.size
    video = {"height": height, "width": width, "codec": spec.codec, "pix_fmt": "yuv420p", "is_depth_map": False}
    video = {f"video.{name}": value for name, value in (video | {"fps": spec.fps, "channels": 3}).items()}
    camera = {"dtype": "video", "shape": [height, width, 3], "info": video | {"has_audio": False}}
    if spec.codec == "png":
        camera = {"dtype": "image", "shape": [height, width, 3], "names": ["height", "width", "channels"]}
    features = dict.fromkeys(spec.cameras, camera)
    features |= {key: {"dtype": "float32", "shape": [size]} for key, size in spec.signals}
    features |= {key: {"dtype": str(spec.values(key, 0, 0).dtype), "shape": [1], "names": None} for key in COUNTERS}
    data_path, video_path = _TEMPLATES[_major(spec)]
    return {
        "codebase_version": spec.version,
        "robot_type": spec.robot_type,
        "total_episodes": spec.num_episodes,
        "total_frames": spec.num_frames,
        "total_tasks": len(spec.tasks),
        "chunks_size": spec.files_per_chunk,
        **({"data_files_size_in_mb": 100, "video_files_size_in_mb": 200} if _major(spec) == 3 else {}),
        "fps": spec.fps,
        "splits": {"train": f"0:{spec.num_episodes}"},
        "data_path": data_path,
        "video_path": video_path if _video_cameras(spec) else None,
        "features": features,
    }


def _columns(spec, episodes):
    episode, frame = np.array(spec.samples(episodes)).T
    return {key: spec.values(key, episode, frame) for key in (*dict(spec.signals), *COUNTERS)}


def _arrow(values):
    """Scalars for features of one number, variable-length lists for vectors."""
    if values.shape[1] == 1:
        return pa.array(values[:, 0])
    return pa.ListArray.from_arrays(np.arange(0, values.size + 1, values.shape[1], dtype=np.int32), values.ravel())


def _write_rows(path, spec, episodes):
    tables = []
    for group in [[episode] for episode in episodes] if spec.row_group_per_episode else [episodes]:
        columns = {key: _arrow(values) for key, values in _columns(spec, group).items()}
        for camera in spec.cameras if spec.codec == "png" else ():
            pngs = encode_pngs(np.concatenate([spec.images(camera, episode) for episode in group]))
            columns[camera] = pa.array([{"bytes": png, "path": f"frame-{n:06}.png"} for n, png in enumerate(pngs)])
        tables.append(pa.table(columns))
    with pq.ParquetWriter(_place(path), tables[0].schema) as writer:
        for table in tables:
            writer.write_table(table, row_group_size=len(table))


def _stats(spec, episodes):
    columns = _columns(spec, episodes)
    episode, frame = columns["episode_index"][:, 0], columns["frame_index"][:, 0]
    stats = {key: _summary(values.astype(np.float64), (-1,), len(frame)) for key, values in columns.items()}
    for camera in spec.cameras:
        pixels = spec.images(camera, episode, frame, size=(6, 6)).reshape(-1, 3) / 255
        stats[camera] = _summary(pixels, (3, 1, 1), len(frame))
    return stats


def _summary(values, shape, count):
    summary = {"min": values.min(0), "max": values.max(0), "mean": values.mean(0), "std": values.std(0)}
    summary |= dict(zip(_QUANTILES, np.quantile(values, list(_QUANTILES.values()), axis=0), strict=True))
    return {name: value.reshape(shape).tolist() for name, value in summary.items()} | {"count": [count]}


def _episode_entry(spec, episode):
    named = {"episode_id": spec.episode_id(episode)} if spec.episode_ids else {}
    return {"episode_index": episode, **named, "tasks": [spec.task(episode)], "length": spec.lengths[episode]}


def _write_v2_meta(root, spec):
    episodes = range(spec.num_episodes)
    _write_json(root / "meta/episodes.jsonl", *(_episode_entry(spec, episode) for episode in episodes))
    _write_json(root / "meta/tasks.jsonl", *({"task_index": n, "task": task} for n, task in enumerate(spec.tasks)))
    if spec.version == "v2.1":
        stats = ({"episode_index": episode, "stats": _stats(spec, [episode])} for episode in episodes)
        _write_json(root / "meta/episodes_stats.jsonl", *stats)


def _write_v3_meta(root, spec):
    rows = [_episode_entry(spec, episode) for episode in range(spec.num_episodes)]
    for episode, row in enumerate(rows):
        row["data/chunk_index"], row["data/file_index"] = _numbers(spec, episode, None)
        row["dataset_from_index"], row["dataset_to_index"] = spec.starts[episode : episode + 2].tolist()
    for camera in _video_cameras(spec):
        for episodes in _files(spec, camera).values():
            clock = 0.0
            for episode in episodes:
                row, stem = rows[episode], f"videos/{camera}"
                row[f"{stem}/chunk_index"], row[f"{stem}/file_index"] = _numbers(spec, episode, camera)
                # Rounding error as a recorder's sums gather it: truncating from_timestamp * fps lands a frame early.
                row[f"{stem}/from_timestamp"] = clock * (1 - 1e-14 * (episode % 2))
                row[f"{stem}/to_timestamp"] = clock = clock + spec.lengths[episode] / spec.fps
    for episode, row in enumerate(rows):
        for key, summary in _stats(spec, [episode]).items() if spec.episode_stats else ():
            row |= {f"stats/{key}/{name}": value for name, value in summary.items()}
        # Stale, as in the real dataset: a reader has to list the folder.
        row["meta/episodes/chunk_index"] = row["meta/episodes/file_index"] = 0
    for file, first in enumerate(range(0, len(rows), spec.episodes_per_meta_file)):
        table = pa.Table.from_pylist(rows[first : first + spec.episodes_per_meta_file])
        pq.write_table(table, _place(root / f"meta/episodes/chunk-000/file-{file:03}.parquet"))
    columns = [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": dtype, "metadata": None}
        for name, kind, dtype in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ]
    pandas = {"pandas": json.dumps({"index_columns": ["task"], "column_indexes": [], "columns": columns})}
    tasks = pa.table({"task_index": range(len(spec.tasks)), "task": spec.tasks}, metadata=pandas)
    pq.write_table(tasks, root / "meta/tasks.parquet")
