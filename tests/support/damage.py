"""Damage done to a copy of a v3.0 dataset, with PyArrow and PyAV alone."""

import json
import shutil
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FPS = 15
JOINTS, POSE = "observation.state.joint_positions", "observation.state.cartesian_position"


class Copy:
    """`episodes[n][key]` is a (frames, size) array to edit, and `table[n]` that episode's metadata; then `save`."""

    def __init__(self, source, path):
        self.path = Path(shutil.copytree(source, path, copy_function=shutil.copyfile))
        for folder in [self.path, *(each for each in self.path.rglob("*") if each.is_dir())]:
            folder.chmod(0o755)
        self.info = json.loads((self.path / "meta/info.json").read_text())
        table = pq.read_table(self.path / "meta/episodes", partitioning=None)
        self.table = table.select([name for name in table.column_names if not name.startswith("stats/")]).to_pylist()
        rows = pq.read_table(self.path / "data", partitioning=None)
        columns = {key: _array(rows[key].combine_chunks()) for key in rows.column_names}
        owners = columns["episode_index"][:, 0]
        self.episodes = [{key: values[owners == n] for key, values in columns.items()} for n in range(len(self.table))]

    def drop_rows(self, episode, start, count, *, renumber=False):
        """The episode table follows. With `renumber` so do the clock and the video's span, and only motion tells."""
        rows, entry = self.episodes[episode], self.table[episode]
        for key, values in rows.items():
            clock = renumber and key in ("timestamp", "frame_index")
            rows[key] = values[:-count] if clock else np.delete(values, range(start, start + count), axis=0)
        for name in entry if renumber else ():
            if name.endswith("/to_timestamp"):
                entry[name] -= count / FPS
        entry["length"], total = entry["length"] - count, 0
        for rows, entry in zip(self.episodes, self.table, strict=True):
            rows["index"] = total + np.arange(entry["length"])[:, None]
            entry["dataset_from_index"], entry["dataset_to_index"] = total, (total := total + entry["length"])
        self.info["total_frames"] = total

    def repaint(self, camera, changes):
        """Encode a camera again, with `changes[episode](pictures)` applied in place to those episodes' frames."""
        prefix, files = f"videos/{camera}", {}
        for episode in changes:
            entry = self.table[episode]
            place = {name: entry[f"{prefix}/{name}"] for name in ("chunk_index", "file_index")}
            files.setdefault(self.path / self.info["video_path"].format(video_key=camera, **place), []).append(episode)
        for path, episodes in files.items():
            with av.open(path) as source:
                scaler = av.video.reformatter.VideoReformatter()
                pictures = np.stack(
                    [scaler.reformat(each, format="yuv420p").to_ndarray() for each in source.decode(video=0)]
                )
            for episode in episodes:
                start = round(self.table[episode][f"{prefix}/from_timestamp"] * FPS)
                changes[episode](pictures[start : start + self.table[episode]["length"]])
            _encode(path, pictures)
        self.info["features"][camera]["info"]["video.codec"] = "h264"

    def save(self):
        files = {}
        for rows, entry in zip(self.episodes, self.table, strict=True):
            place = {name: entry[f"data/{name}"] for name in ("chunk_index", "file_index")}
            files.setdefault(self.info["data_path"].format(**place), []).append(rows)
        for name, episodes in files.items():
            columns = {key: _column(np.concatenate([rows[key] for rows in episodes])) for key in episodes[0]}
            pq.write_table(pa.table(columns), self.path / name)
        shutil.rmtree(self.path / "meta/episodes")
        (self.path / "meta/episodes/chunk-000").mkdir(parents=True)
        pq.write_table(pa.Table.from_pylist(self.table), self.path / "meta/episodes/chunk-000/file-000.parquet")
        (self.path / "meta/info.json").write_text(json.dumps(self.info))
        return self.path


def black(pictures):
    """For `repaint`, whose pictures are planar YUV."""
    luma = pictures.shape[1] * 2 // 3
    pictures[:, :luma], pictures[:, luma:] = 16, 128


def freeze(pictures):
    pictures[:] = pictures[0]


def _array(column):
    values = column.flatten() if hasattr(column, "flatten") else column
    return values.to_numpy(zero_copy_only=False).reshape(len(column), -1)


def _column(values):
    return values[:, 0] if values.shape[1] == 1 else pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])


def _encode(path, pictures):
    options = {"g": "2", "crf": "23", "preset": "ultrafast", "threads": "1"}
    with av.open(path, "w") as sink:
        stream = sink.add_stream("libx264", FPS, options, width=pictures.shape[2], height=pictures.shape[1] * 2 // 3)
        for picture in pictures:
            sink.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="yuv420p")))
        sink.mux(stream.encode())
