"""Write a bundle, and keep it only if it does what its checkpoint does."""

import dataclasses
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from droid_deploy.bundle.graphs import Graphs
from droid_deploy.bundle.manifest import FILES, MODEL, OUTPUT, POLICY, REFERENCE, is_bundle
from droid_deploy.errors import DeployError
from droid_deploy.export.material import Sample
from droid_deploy.export.provenance import write_provenance
from droid_deploy.export.quantise import quantise
from droid_deploy.export.subjects import TRUTH, Subject, load_subject
from droid_deploy.robot import TASK

GRAPH_TOLERANCE, IMAGE_PATH_TOLERANCE = 1e-4, 0.01
"""Shares of each output's range."""
_CHECKED, _CALIBRATION, _HELD_OUT = 16, 64, 256


def export_bundle(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    int8: bool = False,
    data: str | None = None,
    profile: Path | None = None,
    max_error_growth: float = 0.02,
    overwrite: bool = False,
    on_stage: Callable[[str], None] = lambda stage: None,
) -> dict[str, Any]:
    """Export a run folder, a .pt file or a lerobot ACT folder, and return what its checks measured."""
    out = Path(out).expanduser().absolute()
    _check_free(out, overwrite)
    if not max_error_growth >= 0:
        raise DeployError(f"--max-error-growth must be at least 0, not {max_error_growth}")
    on_stage("Reading the checkpoint and its data")
    subject = load_subject(Path(run).expanduser(), data, profile)
    samples = subject.samples(_CHECKED)
    manifest = subject.describe(samples[0])
    if int8 and manifest.role != POLICY:
        raise DeployError("--int8 is for policies: a classifier runs once an episode, so there is no time to gain")
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}-", dir=out.parent) as staging:
        (folder := Path(staging) / "new").mkdir()
        on_stage("Tracing")
        subject.write_graphs(folder, samples[0])
        on_stage("Checking against PyTorch")
        graphs = Graphs(folder, manifest, threads=1)
        figures = _compare(subject, graphs, samples)
        if int8:
            on_stage("Calibrating int8 and measuring its held-out error")
            graphs, errors = _to_int8(subject, graphs, max_error_growth)
            figures |= errors
        _finish(graphs, samples[0], subject)
        _check_free(out, overwrite)
        if out.exists():
            _replace_files(out, folder)
        else:
            folder.rename(out)
    size = sum((out / name).stat().st_size for name in FILES if (out / name).exists())
    return {"bundle": str(out), "role": manifest.role, "precision": graphs.manifest.precision, "bytes": size, **figures}


def _compare(subject: Subject, graphs: Graphs, samples: Sequence[Sample]) -> dict[str, float]:
    ours = np.stack([graphs.run(sample) for sample in samples])
    worst = float(graphs.difference(ours, np.stack([subject.answer(sample) for sample in samples])).max())
    if not worst <= GRAPH_TOLERANCE:
        raise DeployError(f"the graph is off from PyTorch by {worst:.2g} of the range; the most is {GRAPH_TOLERANCE:g}")
    figures = {"graph_difference": worst}
    if graphs.manifest.camera_shapes:
        trained = np.stack([subject.answer(sample) for sample in subject.samples(_CHECKED, scaled=True)])
        gaps = graphs.difference(ours, trained).reshape(-1, len(graphs.manifest.output_scale))
        figures |= {"image_path_difference": float(gaps.mean(axis=0).max()), "image_path_worst": float(gaps.max())}
        if not figures["image_path_difference"] <= IMAGE_PATH_TOLERANCE:
            raise DeployError(
                f"scaling images in the bundle, and not as in training, moves its output by"
                f" {figures['image_path_difference']:.1%} of the range; the most is {IMAGE_PATH_TOLERANCE:.0%}"
            )
    return figures


def _to_int8(subject: Subject, graphs: Graphs, max_growth: float) -> tuple[Graphs, dict[str, float]]:
    def error(candidate: Graphs) -> float:
        gaps = [candidate.difference(candidate.run(sample), sample[TRUTH]) for sample in held_out]
        return float(np.sqrt(np.mean(np.square(gaps))))

    held_out = subject.samples(_HELD_OUT, held_out=True, scaled=True)
    before = error(graphs)
    quantise(graphs.folder / MODEL, [graphs.feeds(sample) for sample in subject.samples(_CALIBRATION, scaled=True)])
    graphs = Graphs(graphs.folder, dataclasses.replace(graphs.manifest, precision="int8"), threads=1)
    after = error(graphs)
    if not after <= before * (1 + max_growth):
        raise DeployError(
            f"int8 raises the held-out error from {before:.4g} to {after:.4g} of the range, by more than"
            f" {max_growth:.1%}, so nothing was written. Export without --int8, or raise --max-error-growth"
        )
    return graphs, {"held_out_error_fp32": before, "held_out_error_int8": after}


def _finish(graphs: Graphs, sample: Sample, subject: Subject) -> None:
    manifest = graphs.manifest
    reference: dict[str, Any] = {key: sample[key] for key in (*manifest.inputs, *[TASK] * manifest.reads_text)}
    reference[OUTPUT] = graphs.run(sample)
    np.savez(graphs.folder / REFERENCE, **reference)
    write_provenance(graphs.folder, subject.sources, subject.model.describe().get("shortcuts"))
    manifest.save(graphs.folder)


def _check_free(out: Path, overwrite: bool) -> None:
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    if not is_bundle(out):
        raise DeployError(f"{out} exists and is not a bundle; choose a new or empty folder")
    if not overwrite:
        raise DeployError(f"{out} already holds a bundle; pass --overwrite to replace it")


def _replace_files(out: Path, new: Path) -> None:
    """Whatever else the folder holds stays. The manifest goes first and comes last, so no mixture ever loads."""
    for name in FILES:
        (out / name).unlink(missing_ok=True)
    for name in reversed(FILES):
        if (new / name).exists():
            shutil.move(new / name, out / name)
