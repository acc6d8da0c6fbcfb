"""Checkpoints, bundles and datasets that an earlier release stored open, and mean what they meant."""

import json
import shutil
from pathlib import Path

import pytest
from droid_data import DatasetWriter
from droid_deploy import ActionSpec, droid_action_spec, load_bundle
from support.recording import assert_recorded, record
from support.released import RECORDED_LENGTHS, answer, fill_checkpoint

HERE = Path(__file__).parent
each_release = pytest.mark.parametrize("release", sorted(HERE.glob("[0-9]*")), ids=lambda release: release.name)


@pytest.mark.parametrize("hollow", sorted(HERE.glob("*/*.hollow")), ids=lambda path: f"{path.parent.name} {path.stem}")
def test_a_checkpoint_answers_as_it_did(hollow, painted, tmp_path):
    expected = json.loads(hollow.with_name("answers.json").read_text())[hollow.stem]
    assert answer(fill_checkpoint(hollow, tmp_path / f"{hollow.stem}.pt"), painted) == pytest.approx(expected, abs=1e-4)


@each_release
def test_a_bundle_passes_its_check_and_keeps_its_meaning(release):
    assert ActionSpec.of(load_bundle(release / "bundle")) == droid_action_spec("joint_velocity")


@each_release
def test_a_recording_reads_and_resumes(release, tmp_path):
    folder = shutil.copytree(release / "dataset", tmp_path / "dataset")
    with DatasetWriter(folder, resume=True) as writer:
        record(writer, 4)
    assert_recorded(folder, [*RECORDED_LENGTHS, 4])
