"""Scaling raw camera images inside the model, with the filter and the letterbox that the stream uses."""

import torch
from torch import Tensor


def scale_images(pixels: Tensor, size: tuple[int, int], fit: str) -> Tensor:
    """From (batch, any height, any width, 3) uint8 to (batch, 3, *size) in [0, 1].

    The antialiased triangle filter is two matrix products, which every ONNX provider runs at any input size. Resize
    with `antialias` is not one that they all have.
    """
    images = pixels.permute(0, 3, 1, 2).float()
    if not torch.compiler.is_exporting() and images.shape[2:] == size:
        return images / 255
    rows, columns = (torch.arange(side, device=pixels.device) for side in images.shape[2:])
    # As tensors, the sides stay variable in an exported graph.
    height, width = rows[-1] + 1, columns[-1] + 1
    down, across = (torch.full_like(height, side) for side in size)
    if fit == "letterbox":
        down, across = (height * size[1] // width).clamp(1, size[0]), (width * size[0] // height).clamp(1, size[1])
    return _filter(rows, down, size[0]) / 255 @ images @ _filter(columns, across, size[1]).T


def _filter(sources: Tensor, filled: Tensor, side: int) -> Tensor:
    """Weights, (side, len(sources)), that spread the sources over the middle `filled` pixels; the rest are black."""
    targets = torch.arange(side, device=sources.device)[:, None] - (side - filled) // 2
    step = (sources[-1] + 1).float() / filled.float()
    distance = ((sources.float() + 0.5) - (targets.float() + 0.5) * step).abs() / step.clamp(min=1)
    weights = (1 - distance).clamp(min=0) * ((targets >= 0) & (targets < filled)).float()
    return weights / weights.sum(dim=1, keepdim=True).clamp(min=1e-6)
