"""show, check and analyze, as users run them."""

import html
import json
import re
import shutil
import subprocess

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
from droid_data import load_keep, open_dataset
from droid_dataset.main import main
from support import WRIST, read_ids
from support.arm import LAG, TARGET, make_arm
from support.damage import FPS, JOINTS, Copy

MARKUP = "</script><img src=x onerror=\"document.title='pwned'\"> [red]$x^$ \x1b[2J"


def run(capsys, *arguments):
    status = main([str(each) for each in arguments])
    return status, *capsys.readouterr()


@pytest.fixture(scope="module")
def both(arm, tmp_path_factory):
    """Successes and shorter failures. Success 2 has a spike, 3 a NaN, and 5 a task full of markup."""
    folder, source = tmp_path_factory.mktemp("both"), tmp_path_factory.mktemp("source")
    shutil.move(make_arm(source, "failure", (90, 94, 98)), folder)
    copy = Copy(arm, folder / "success")
    copy.episodes[2][JOINTS][30, 0] += 0.3
    copy.episodes[3][TARGET][30, 0] = np.nan
    copy.table[5]["tasks"] = [MARKUP]
    copy.save()
    return folder


@pytest.fixture(scope="module")
def analysed(both, tmp_path_factory):
    out = tmp_path_factory.mktemp("analysed")
    assert main(["analyze", str(both), "--out", str(out)]) == 0
    return out


def test_check_exits_with_one_on_an_error(capsys, arm, both):
    assert run(capsys, "check", arm)[0] == 0
    assert run(capsys, "check", arm, "--strict")[0] == 1
    status, out, _ = run(capsys, "check", both / "success")
    assert status == 1
    assert "episode 2, frames 29-31: joint 1 of" in out
    assert "\x1b" not in out
    report = json.loads(run(capsys, "check", both / "success", "--json")[1])
    assert (report["ok"], report["counts"]["error"]) == (False, 1)
    assert [report["findings"][0][key] for key in ("check", "episode", "frames")] == ["not_finite", 3, [30, 31]]
    assert json.loads(run(capsys, "check", arm, "--sample", 3, "--json")[1])["episodes"] == 3


def test_mistakes_give_one_line(capsys, arm, both, analysed, tmp_path):
    before = (analysed / "keep.json").read_bytes()
    for arguments, cause in (
        (["check", both], "holds 2 datasets"),
        (["check", tmp_path], "not a LeRobot dataset"),
        (["check", arm, "--sample", 0], "1 episode or more"),
        (["show", arm, "--episode", 99, "--out", tmp_path], "from 0 to 11"),
        (["show", arm, "--out", analysed], "--overwrite"),
        (["show", arm, "--out", tmp_path, "--gripper-threshold", -1], "0 or more"),
        (["analyze", arm, "--out", analysed], "--overwrite"),
        (["analyze", arm, "--out", analysed / "keep.json"], "is a file"),
    ):
        status, _, error = run(capsys, *arguments)
        assert (status, error.count("\n")) == (2, 1)
        assert cause in error
    assert (analysed / "keep.json").read_bytes() == before


def test_the_table_holds_true_measures(both, analysed):
    rows = {
        (row["outcome"], row["episode_index"]): row for row in pq.read_table(analysed / "episodes.parquet").to_pylist()
    }
    row, joints = rows["success", 0], open_dataset(both / "success").episode(0)[JOINTS]
    assert len(rows) == 15
    assert (row["length"], row["grasps"], row["releases"], row["gripper_steps"], row["lab"]) == (
        110,
        1,
        0,
        5,
        "AUTOLab",
    )
    assert row["joint_path"] == pytest.approx(np.linalg.norm(np.diff(joints, axis=0), axis=1).sum())
    assert row["lag_seconds"] == pytest.approx(LAG / FPS, abs=0.02)
    assert row["tracking_error"] == pytest.approx(0.001 * 7**0.5, rel=1e-3)
    assert row["idle_share"] == pytest.approx(1 - row["kept_frames"] / 110)
    assert set(sorted(rows, key=lambda key: -rows[key]["score"])[:2]) == {("success", 2), ("success", 3)}


def test_keep_leaves_out_errors_and_on_request_faults(capsys, both, analysed, tmp_path):
    dataset = open_dataset(both / "success")
    summary = json.loads(run(capsys, "analyze", both, "--out", tmp_path, "--drop-faulty", "--json")[1])
    for folder, dropped in ((analysed, {3}), (tmp_path, {2, 3})):
        keep = load_keep(folder / "keep.json", dataset)
        assert {episode for episode, ranges in keep.items() if not ranges} == dropped
    streamed = sum(len(batch["index"]) for batch in dataset.stream({JOINTS: [0]}, keep=keep))
    assert streamed == summary["datasets"][1]["kept_frames"] < dataset.num_frames
    assert {each["measure"]: each["auroc"] for each in summary["separation"]}["length"] == 0


def test_the_hub_serves_each_column_once_and_no_video(capsys, hub, served, painted, tmp_path):
    assert run(capsys, "analyze", served, "--out", tmp_path)[0] == 0
    ranges = [(each.file, each.range) for each in hub.log if each.sent and "/data/" in f"/{each.file}"]
    assert 0 < len(ranges) == len(set(ranges))
    assert json.loads(run(capsys, "check", served, "--json")[1])["frames"] == painted.num_frames
    assert hub.traffic.video_bytes == 0


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_works_offline_sorts_and_shows_markup_as_text(analysed, tmp_path):
    page = (analysed / "index.html").read_text()
    assert not re.search(r"""(src|href)=["'](?!data:)""", page)
    driver = """<script>
      const top3 = () => [...byId("ranking").tBodies[0].rows].slice(0, 3).map((row) => row.cells[3].textContent);
      const seen = { images: document.images.length, task: byId("ranking").textContent.includes("<img src=x") };
      for (const order of ["longest", "shortest"]) { columns[3].header.firstChild.click(); seen[order] = top3(); }
      byId("filter").value = "JUMPS"; byId("filter").oninput(); seen.jumps = top3();
      document.body.textContent = JSON.stringify(seen);
    </script>"""
    (path := tmp_path / "page.html").write_text(page.replace("</body>", driver + "</body>"))
    command = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    command += [f"--user-data-dir={tmp_path / 'browser'}", "--dump-dom", path.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))
    expected = {"longest": ["132", "130", "128"], "shortest": ["90", "94", "98"], "jumps": ["114"]}
    assert seen == {"images": 4, "task": True, **expected}


def test_show_writes_plots_and_a_clip_of_the_right_frames(capsys, both, tmp_path):
    status, out, _ = run(capsys, "show", both / "success", "--episode", 5, "--out", tmp_path, "--json")
    names = {"index.html", "joints.png", "gripper.png", "path.png", "spectrum.png", "clip.mp4"}
    assert (status, len(json.loads(out)["files"])) == (0, 7)
    assert {path.name for path in tmp_path.iterdir()} == names | {"filmstrip-1-wrist_image_left.png"}
    assert "&lt;/script&gt;&lt;img" in (tmp_path / "index.html").read_text()
    with av.open(tmp_path / "clip.mp4") as clip:
        stream = clip.streams.video[0]
        assert (stream.codec_context.name, stream.pix_fmt, stream.average_rate) == ("h264", "yuv420p", FPS)
        episodes, frames, *_ = read_ids(np.stack([each.to_ndarray(format="rgb24") for each in clip.decode(stream)]))
    assert (set(episodes.tolist()), frames.tolist()) == ({5}, list(range(120)))


def test_show_says_what_it_cannot_show(capsys, painted, tmp_path):
    copy = painted.copy_to(tmp_path / "copy")
    copy.video_file(3, WRIST).unlink()
    status, _, error = run(capsys, "show", copy.path, "--episode", 3, "--out", tmp_path / "out")  # it has one frame
    assert status == 0
    assert f"No pictures from {WRIST}" in error
    assert len(list((tmp_path / "out").glob("filmstrip-*"))) == 2
