"""Run as a program: records into FOLDER/<n>, and is killed at the n-th change to the disk, for every n."""

import itertools
import os
import signal
import sys
from pathlib import Path

from droid_data.writer import DatasetWriter, FileLimits, VideoEncoder, episode_log

from support.recording import FEATURES, record

LENGTHS = (3, 2, 4)
OPTIONS = {
    "fps": 15,
    "features": FEATURES,
    "encoder": VideoEncoder("h264", preset="ultrafast", threads=1),
    "limits": FileLimits(data_files_size_in_mb=0.006, video_files_size_in_mb=0.008),
}


def record_until_killed(root, step):
    steps = itertools.count()

    def fatal(function):
        def counted(*args, **kwargs):
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*args, **kwargs)

        return counted

    # Between these, only the staging folder changes.
    os.replace, os.unlink, os.rmdir = map(fatal, (os.replace, os.unlink, os.rmdir))
    with DatasetWriter(root, **OPTIONS) as writer:
        for length in LENGTHS:
            record(writer, length)
            root.with_suffix(".saved").write_text(str(writer.num_episodes))


if __name__ == "__main__":
    episode_log.ROWS_PER_FILE = 2
    record_until_killed(Path(sys.argv[1], "warm-up"), None)
    for step in itertools.count():
        if (child := os.fork()) == 0:
            record_until_killed(Path(sys.argv[1], str(step)), step)
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            print(step)
            sys.exit(status)
