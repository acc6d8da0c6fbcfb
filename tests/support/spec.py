"""What a generated dataset holds, in closed form. The defaults mirror Cosmos3-DROID in small."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from support.pixels import paint

EXTERIOR_1 = "observation.image.exterior_image_1_left"
EXTERIOR_2 = "observation.image.exterior_image_2_left"
WRIST = "observation.image.wrist_image_left"
CAMERAS = (EXTERIOR_1, EXTERIOR_2, WRIST)
SIGNALS = {
    "observation.state.joint_positions": 7,
    "observation.state.joint_velocities": 7,
    "observation.state.joint_torques_computed": 7,
    "observation.state.motor_torques_measured": 7,
    "observation.state.cartesian_position": 6,
    "observation.state.gripper_position": 1,
    "action.joint_position": 7,
    "action.joint_velocity": 7,
    "action.cartesian_position": 6,
    "action.cartesian_velocity": 6,
    "action.gripper_position": 1,
    "action.gripper_velocity": 1,
}
LABS = ("AUTOLab", "CLVR", "IRIS", "TRI")
UNANNOTATED = " |  | "
_LENGTHS = (37, 20, 45, 1, 33, 70, 12, 29, 41, 2, 64, 23, 31, 18, 55, 1, 27, 36, 9, 48, 25, 39, 14, 35)


@dataclass(frozen=True)
class Spec:
    lengths: tuple[int, ...] = _LENGTHS
    outcome: str = "success"
    cameras: tuple[str, ...] = CAMERAS
    signals: tuple[tuple[str, int], ...] = tuple(SIGNALS.items())
    robot_type: str = "panda"
    fps: float = 15
    """29.97 is stored as 30000/1001 in the video, as cameras do."""
    size: tuple[int, int] = (48, 72)
    version: str = "v3.0"
    """Or "v2.1" and "v2.0", with one file an episode."""
    codec: str = "av1"
    """Or "h264", "mpeg4", and "png" for images embedded in the data files."""
    gop: int = 2
    b_frames: int = 0
    keyframe_per_episode: bool = True
    moov_at_end: bool = False
    episodes_per_data_file: int = 6
    episodes_per_video_file: tuple[int, ...] = (5, 7, 11)
    """For each camera, so that each rolls over at a different episode."""
    episodes_per_meta_file: int = 16
    files_per_chunk: int = 3
    row_group_per_episode: bool = False
    episode_ids: bool = True
    episode_stats: bool = True

    @property
    def num_episodes(self):
        return len(self.lengths)

    @property
    def num_frames(self):
        return sum(self.lengths)

    @property
    def root_id(self):
        return int(self.outcome == "failure")

    @cached_property
    def starts(self):
        """The `index` of each episode's first frame, then the total."""
        return np.concatenate([[0], np.cumsum(self.lengths, dtype=np.int64)])

    @cached_property
    def tasks(self):
        """The distinct task strings, by task_index."""
        return list(dict.fromkeys(map(self.task, range(self.num_episodes))))

    def task(self, episode):
        if self.outcome == "failure" or episode % 8 == 7:
            return UNANNOTATED
        thing = ("marker", "cup", "towel", "block", "spoon")[episode % 5]
        return f"Put the {thing} in the bowl | Move the {thing} into the bowl | Drop the {thing} in the bowl"

    def lab(self, episode):
        return LABS[episode * len(LABS) // self.num_episodes]

    def day(self, episode):
        return f"2023-07-{episode // 3 % 28 + 1:02}"

    def episode_id(self, episode):
        clock = f"{episode // 3600 + 9:02}:{episode // 60 % 60:02}:{episode % 60:02}"
        clock = clock.replace(":", "_") if episode % 4 == 3 else clock
        return f"{self.lab(episode)}/{self.outcome}/{self.day(episode)}/Fri_Jul_{self.day(episode)[-2:]}_{clock}_2023"

    def samples(self, episodes=None):
        """Every (episode, frame), in order."""
        chosen = range(self.num_episodes) if episodes is None else episodes
        return [(episode, frame) for episode in chosen for frame in range(self.lengths[episode])]

    def values(self, key, episode, frame=None):
        """(..., size) values of a numeric feature, for episodes and frames that broadcast; by default all frames."""
        frame = np.arange(self.lengths[episode]) if frame is None else frame
        episode, frame = (part[..., None] for part in np.broadcast_arrays(episode, frame))
        match key:
            case "episode_index":
                return episode.astype(np.int64)
            case "frame_index":
                return frame.astype(np.int64)
            case "index":
                return self.starts[episode] + frame
            case "task_index":
                return self._task_indices[episode]
            case "timestamp":
                return (frame / self.fps).astype(np.float32)
        sizes = dict(self.signals)
        dimension, number = np.arange(sizes[key]), list(sizes).index(key)
        wave = np.sin((0.09 + 0.01 * dimension) * frame + 0.7 * episode + 1.3 * number + dimension + 0.4 * self.root_id)
        return (0.5 + 0.5 * wave if key.endswith("gripper_position") else wave).astype(np.float32)

    def images(self, camera, episode, frame=None, size=None):
        """The images before compression."""
        frame = np.arange(self.lengths[episode]) if frame is None else frame
        return paint(episode, frame, self.cameras.index(camera), self.root_id, size or self.size)

    @cached_property
    def _task_indices(self):
        return np.array([self.tasks.index(self.task(episode)) for episode in range(self.num_episodes)], np.int64)
