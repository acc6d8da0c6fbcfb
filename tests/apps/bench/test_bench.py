"""droid-bench measures what it says it does. No figure is judged here."""

import json

import av
import numpy as np
import pytest
from droid_bench.bench import Bench
from droid_bench.inputs.footage import Encoding
from droid_bench.main import main
from droid_bench.probes import ACTION, CAMERAS
from droid_bench.probes.peer_stream import peer_stream
from droid_bench.probes.stream import our_stream
from droid_bench.report import as_json, as_table
from droid_bench.rows import BenchError, Row
from droid_bench.scale import SCALES, Scale
from droid_bench.suites import SUITES, select
from droid_data import open_dataset
from rich.console import Console

TINY = Scale("quick", 6, 2, 20, 3000, samples=64, seconds=0.2, soak_seconds=1, outage_seconds=0.1)


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with Bench(TINY, tmp_path_factory.mktemp("bench")) as bench:
        yield bench


@pytest.mark.parametrize(
    ("row", "ratio", "met"),
    [
        (Row("", 500, "", 200, target_ratio=2), 2.5, True),
        (Row("", 5, "", 50, lower_is_better=True, target_ratio=20), 10, False),
        (Row("", 900, "", None, lower_is_better=True, target=1000, target_ratio=8), None, None),
        (Row("", 1100, "", None, lower_is_better=True, target=1000, target_ratio=8), None, False),
        (Row("", 0, "", 7, lower_is_better=True, target=0), None, True),
        (Row("", 3, "", 1), 3, None),
    ],
)
def test_verdicts(row, ratio, met):
    assert (row.ratio, row.met) == (ratio, met)


@pytest.mark.parametrize(("scale", "met"), [("full", False), ("quick", None)])
def test_targets_are_judged_at_full_scale_only(capsys, scale, met):
    results = {"suite.case": [Row("rate [bold]", 300, "", 200, target_ratio=2)]}
    assert as_json(results, {}, SCALES[scale])["rows"][0]["met"] is met
    Console(width=100).print(as_table(results, SCALES[scale]))
    shown = capsys.readouterr().out
    assert "rate [bold]" in shown and "1.5x" in shown and ("MISSED" in shown) == (met is False)


def test_selection():
    assert {name.partition(".")[0] for name in select([])} == set(SUITES)
    assert list(select(["stream.steady", "faults"])) == ["stream.steady", "faults.same_batches"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["steam"], "choose from: stream"),
        (["stream.fast"], "stream.steady"),
        (["--peer", "absent/python"], "not a program"),
        (["--alone", "--footage", __file__], "needs a video"),
        (["--out", __file__], "new file"),
    ],
)
def test_a_mistake_gives_one_line(tmp_path, capsys, arguments, said):
    assert main([*arguments, "--work", str(tmp_path)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert said in line


def test_generated_footage_is_as_heavy_as_the_real(bench):
    assert 7000 <= bench.clip().stat().st_size / TINY.clip_frames <= 13_000


@pytest.mark.parametrize(
    "layout", [{}, {"encoding": Encoding("h264", 10, 2), "video_per_episode": True, "thin": True}], ids=str
)
def test_a_replica_is_a_sound_dataset(bench, layout):
    replica = bench.replica(**layout)
    dataset, lengths = open_dataset(replica.path), replica.layout.lengths()
    assert [len(episode[ACTION]) for episode in dataset.scan([ACTION])] == lengths.tolist()
    with av.open(bench.clip(replica.layout.encoding)) as container:
        clip = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    last = lengths[-1] if replica.layout.video_per_episode else lengths.sum()
    (image,) = dataset.episode(5).frames(CAMERAS[0], [-1]).astype(np.int16)
    assert np.argmin([np.abs(image - each).mean() for each in clip]) == (last - 1) % len(clip)


def test_a_probe_starts_cold_and_its_failure_is_reported(bench):
    source = bench.replica().source
    first, second = (bench.ours(our_stream, source=source, history=0, seconds=0.3) for _ in range(2))
    assert first["meta_bytes"] == second["meta_bytes"] > 0 == first["video_bytes"]
    assert first["samples"] > 0 and first["peak_gb"] > 0.01
    assert bench.peer(peer_stream, source=source) == {}
    with pytest.raises(BenchError, match="bench/absent"):
        bench.ours(our_stream, source="bench/absent")


def test_the_command_writes_its_rows(bench, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(SCALES, "quick", TINY)
    out = tmp_path / "figures.json"
    assert main(["stream.one_image", "--alone", "--work", str(bench.work), "--out", str(out), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report == json.loads(out.read_text())
    assert [(row["unit"], row["ours"] > 0) for row in report["rows"]] == [("s", True), ("MB", True)]


@pytest.mark.peer
def test_the_peer_streams_a_replica(bench, peer_python):
    with Bench(TINY, bench.work, peer_python) as both:
        figures = both.peer(peer_stream, source=both.replica().source, seconds=0.5)
    assert figures["video_bytes"] > 0 and figures["samples"] > 0
