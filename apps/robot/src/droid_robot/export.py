"""droid-robot export"""

import json as json_module
import sys
from pathlib import Path

from droid_deploy.errors import import_extra


def export(
    run: Path,
    /,
    out: Path,
    int8: bool = False,
    data: str | None = None,
    profile: Path | None = None,
    max_error_growth: float = 0.02,
    overwrite: bool = False,
    json: bool = False,
) -> None:
    """Turn a checkpoint into an ONNX bundle, and check it against PyTorch on real frames.

    Args:
        run: A run folder, a .pt file or a lerobot ACT folder.
        out: The bundle's folder.
        int8: Quantise the large layers, calibrated on the training data.
        data: The dataset to check and calibrate on; by default the run's own.
        profile: For a lerobot folder, a JSON file that declares the robot's conventions.
        max_error_growth: With --int8, the share by which the held-out error may grow.
        overwrite: Replace a bundle in --out.
        json: Print the result as JSON.
    """
    result = import_extra("droid_deploy.export.exporter", "export").export_bundle(
        run,
        out,
        int8=int8,
        data=data,
        profile=profile,
        max_error_growth=max_error_growth,
        overwrite=overwrite,
        on_stage=lambda stage: print(f"{stage}...", file=sys.stderr),
    )
    if json:
        print(json_module.dumps(result))
        return
    print(f"Wrote {out}: a {result['role']} in {result['precision']}, {result['bytes'] / 1e6:.1f} MB.")
    print("As shares of each output's range:")
    print(f"  the fp32 graph is within {result['graph_difference']:.1e} of PyTorch")
    if "image_path_difference" in result:
        mean, worst = result["image_path_difference"], result["image_path_worst"]
        print(f"  scaling images as training did changes the output by {mean:.2%} on average, {worst:.2%} at worst")
    if int8:
        before, after = result["held_out_error_fp32"], result["held_out_error_int8"]
        print(f"  the held-out RMS error is {before:.2%} in fp32 and {after:.2%} in int8")
