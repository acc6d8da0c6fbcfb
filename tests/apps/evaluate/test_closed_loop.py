import json

import av
import pytest
from droid_eval.cli import main
from support.bundles import write_echo_bundle

BASIC = ["--env", "droid_sim:TabletopBasic-v0", "--episodes", "3", "--max-steps", "5"]


@pytest.fixture
def bundle(tmp_path):
    return write_echo_bundle(tmp_path / "bundle")


def test_a_report_and_a_video_and_no_earlier_one_is_replaced(bundle, capsys):
    assert main([str(bundle), *BASIC, "--video", "2", "--env-kwargs", "fixed_task=true", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["episodes"], report["success_rate"], report["mean_steps"], report["every"]) == (3, 0, 5, 5)
    assert report["success_interval"] == pytest.approx([0, 0.5615], abs=1e-4) and "went_for_named" in report["info"]
    trials = json.loads((bundle / "eval-1/report.json").read_text())["trials"]
    assert len({trial["seed"] for trial in trials}) == 3 and len({trial["task"] for trial in trials}) == 1
    with av.open(report["video"]) as video:
        assert sum(1 for _ in video.decode()) == 2 * (5 + 8)
    assert main([str(bundle), *BASIC, "--video", "0"]) == 0
    assert "95% interval" in (shown := capsys.readouterr().out) and "eval-2" in shown


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--env", "Table-v0"], "MODULE:NAME"),
        (["--env", "nowhere:Tabletop-v0"], "nowhere"),
        (["--env-kwargs", "colour=red"], "colour"),
        (["--env-kwargs", "action_kind=joint_position"], "robot executes action.joint_position"),
        (["--rename", "pixels=observation.image"], "environment lacks"),
        (["--every", "11"], "from 1 to 10"),
        (["--episodes", "0"], "start at 1"),
    ],
)
def test_a_mistake_gets_a_line_that_names_it(bundle, capsys, flags, cause):
    assert main([str(bundle), *BASIC, *flags]) == 2
    assert cause in capsys.readouterr().err and not list(bundle.glob("eval-*"))
