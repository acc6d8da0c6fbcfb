import json

import pytest
from droid_data import open_dataset
from droid_eval.cli import main
from droid_policy import TrainConfig, load_checkpoint, train

CONFIG = TrainConfig(cameras=(), action=("action.cartesian_position",), steps=60, batch_size=32, state_noise=0)


@pytest.fixture(scope="module")
def run(painted, tmp_path_factory):
    train([open_dataset(painted.path)], out := tmp_path_factory.mktemp("run"), CONFIG)
    return out


@pytest.fixture
def report(run, capsys, monkeypatch):
    monkeypatch.setattr("droid_eval.open_loop.plot_open_loop", lambda *_: None)

    def evaluate(*flags):
        assert main([str(run), "--json", *map(str, flags)]) == 0
        return json.loads(capsys.readouterr().out)

    return evaluate


def test_tables_plots_and_report_cover_the_held_out_episodes(run, painted, tmp_path, capsys):
    held_out = load_checkpoint(run).sources[0].held_out
    assert main([str(run), "--out", str(tmp_path)]) == 0
    text = capsys.readouterr().out
    assert all(word in text for word in ("hold still", "ridge", "ensembled", "roll (rad)", "step 7", "shuffled"))
    assert {"chunk-error.png", f"episode-{held_out[0]}.png"} <= {each.name for each in tmp_path.iterdir()}
    [source] = json.loads((tmp_path / "report.json").read_text())["sources"]
    assert source["frames"] == sum(painted.lengths[each] for each in held_out)
    errors = {method: each["action.cartesian_position xyz"]["rms"] for method, each in source["chunks"].items()}
    assert errors["policy"] < 0.6 * errors["hold_still"]
    assert main([str(run), "--out", str(tmp_path)]) == 2


def test_m_selects_the_ensembling_and_no_evaluation_replaces_another(report):
    default, newest = report(), report("--m=-inf")
    assert default["m"] == 0.1
    assert default["out"] != newest["out"]
    assert default["sources"][0]["actions"]["ensembled"] != default["sources"][0]["actions"]["policy"]
    actions = newest["sources"][0]["actions"]
    assert actions["ensembled"]["mse"] == pytest.approx(actions["policy"]["mse"])


def test_other_data_says_how_much_of_it_was_trained_on(report, run, cosmos):
    same, other = report("--data", cosmos.success.path, cosmos.failure.path)["sources"]
    assert same["episodes_seen_in_training"] == len(load_checkpoint(run).sources[0].training)
    assert (other["episodes_seen_in_training"], other["frames"]) == (0, cosmos.failure.num_frames)
    assert report("--data", cosmos.failure.path, "--max-episodes", 3)["sources"][0]["episodes"] == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [({"fps": 30}, "runs at 30 fps"), ({"signals": (("action", 2),)}, "the policy needs observation.state")],
)
def test_data_that_does_not_fit_the_policy_is_refused(run, variant, capsys, options, message):
    assert main([str(run), "--data", str(variant(cameras=(), lengths=(9,), **options).path)]) == 2
    assert message in capsys.readouterr().err


def test_a_run_without_held_out_episodes_asks_for_data(painted, tmp_path, capsys):
    train([open_dataset(painted.path)], tmp_path, TrainConfig(cameras=(), steps=1, folds=0))
    assert main([str(tmp_path)]) == 2
    assert "--data" in capsys.readouterr().err
    assert main([str(tmp_path / "absent")]) == 2
