import json
import subprocess
import sys

import pytest
from droid_dataset.main import main
from support import CAMERAS, WRIST


def test_each_root_on_the_hub_is_described_from_metadata_alone(hub, cosmos, capsys):
    assert main(["info", hub.add("nvidia/Cosmos3-DROID", cosmos.path), "--json"]) == 0
    roots = json.loads(capsys.readouterr().out)["roots"]
    for root, painted in zip(roots, (cosmos.failure, cosmos.success), strict=True):
        assert root["source"] == f"nvidia/Cosmos3-DROID/{painted.outcome}"
        assert (root["episodes"], root["frames"]) == (painted.num_episodes, painted.num_frames)
        assert root["tasks"] == len(painted.tasks)
        assert root["features"][WRIST] == {"dtype": "video", "shape": [48, 72, 3], "role": "camera"}
        for kind, folder in (("data", "data"), ("video", "videos"), ("metadata", "meta")):
            sizes = [path.stat().st_size for path in (painted.path / folder).rglob("*") if path.is_file()]
            assert root["files"][kind] == {"count": len(sizes), "bytes": sum(sizes)}
    assert hub.traffic.bytes == hub.traffic.meta_bytes


def test_the_table_shows_dataset_text_as_it_is(variant, capsys):
    painted = variant(lengths=(3, 2), codec="png", version="v2.1", robot_type="[/red] :smile: \x1b[2J")
    assert main(["info", str(painted.path)]) == 0
    shown = capsys.readouterr().out
    assert all(text in shown for text in ("[/red] :smile:", "v2.1", "5 at 15 fps", *CAMERAS))
    assert "\x1b" not in shown


def test_a_dataset_without_its_task_list_is_still_described(painted, tmp_path, capsys):
    copy = painted.copy_to(tmp_path / "copy")
    (copy.path / "meta/tasks.parquet").unlink()
    assert main(["info", str(copy.path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["roots"][0]["tasks"] == len(painted.tasks)


@pytest.mark.parametrize("source", ["./absent", "lab/absent", "not a source"])
def test_a_mistake_gives_one_line(hub, capsys, source):
    assert main(["info", source]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert source in line


def test_ctrl_c_gives_one_line(monkeypatch, capsys):
    def interrupt(source):
        raise KeyboardInterrupt

    monkeypatch.setattr("droid_data.find_roots", interrupt)
    assert main(["info", "."]) == 130
    assert capsys.readouterr().err == "droid-dataset: interrupted\n"


def test_help_loads_no_heavy_package():
    script = "import atexit, sys; from droid_dataset.main import main; "
    script += (
        "atexit.register(lambda: print({'torch', 'av', 'scipy', 'matplotlib'} & set(sys.modules))); main(['--help'])"
    )
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "info" in shown and shown.endswith("set()\n")


def test_real_datasets(real_data, capsys):
    assert main(["info", str(real_data), "--json"]) == 0
    roots = {
        root["source"].removeprefix(f"{real_data}/"): root for root in json.loads(capsys.readouterr().out)["roots"]
    }
    assert roots["droid-80/success"]["frames"] + roots["droid-80/failure"]["frames"] == 24_662
    assert (roots["cr5-v21"]["episodes"], roots["aborted-recording"]["episodes"]) == (5, 0)
