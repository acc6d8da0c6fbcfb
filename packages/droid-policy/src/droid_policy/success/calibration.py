"""Platt scaling for several judges at once."""

import torch
from torch import Tensor
from torch.nn import functional

_PULL = 0.5  # towards taking a judge at its word, which is all there is to go by with a few episodes


def fit_calibration(evidence: Tensor, succeeded: Tensor) -> tuple[Tensor, Tensor]:
    """Weights, none negative, and a bias for which sigmoid(evidence @ weights + bias) is the rate of success."""
    evidence, good, bad = evidence.double(), succeeded.sum(), (~succeeded).sum()
    # Platt's targets: so many episodes cannot show that anything is certain.
    targets = torch.where(succeeded, (good + 1) / (good + 2), 1 / (bad + 2)).double()
    logs = torch.zeros(evidence.shape[1], dtype=torch.float64, requires_grad=True)
    bias = torch.zeros((), dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([logs, bias], max_iter=200, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        errors = functional.binary_cross_entropy_with_logits(evidence @ logs.exp() + bias, targets, reduction="sum")
        loss = (errors + _PULL * logs.square().sum() / 2) / len(targets)
        loss.backward()
        return loss

    optimizer.step(objective)
    return logs.detach().exp().float(), bias.detach().float()
