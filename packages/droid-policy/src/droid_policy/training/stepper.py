"""One optimiser step: mixed precision, accumulation, clipping and the schedule, on one process or many."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from droid_policy.augment import Augmentation
from droid_policy.hardware import Hardware
from droid_policy.recipe import Batch, Model, Tensors
from droid_policy.settings import Settings

_WARM_UP = 0.1
_SHORTEST_CYCLE = 20  # OneCycleLR divides by zero when its warm-up is a single step


class _Losses(nn.Module):
    """DistributedDataParallel and torch.compile wrap `forward`, and the model's own is for inference."""

    def __init__(self, model: Model, augmentation: Augmentation) -> None:
        super().__init__()
        self.model, self.augmentation = model, augmentation

    def forward(self, tensors: Tensors) -> Tensors:
        return self.model.losses(tensors, self.augmentation)


class Stepper:
    def __init__(self, model: Model, settings: Settings, hardware: Hardware, seed: int, compiled: bool) -> None:
        self.model, self.settings, self.hardware, self._seed = model, settings, hardware, seed
        model.to(hardware.device)
        for convolution in (module for module in model.modules() if isinstance(module, nn.Conv2d)):
            convolution.weight.data = convolution.weight.data.to(memory_format=torch.channels_last)
        groups = _parameter_groups(model, settings)
        self._parameters = [parameter for group in groups for parameter in group["params"]]
        self.optimizer = torch.optim.AdamW(groups, fused=True)
        peaks, cycle = [group["lr"] for group in groups], max(settings.steps, _SHORTEST_CYCLE)
        self.schedule = torch.optim.lr_scheduler.OneCycleLR(
            self.optimizer, peaks, cycle, pct_start=_WARM_UP, cycle_momentum=False
        )
        self.scaler = torch.GradScaler(hardware.device.type, enabled=hardware.precision == "fp16")
        losses = _Losses(model, Augmentation(**{name: getattr(settings, name) for name in vars(Augmentation())}))
        self._parallel = DistributedDataParallel(losses) if hardware.world_size > 1 else None
        self._losses = torch.compile(self._parallel or losses) if compiled else self._parallel or losses

    def step(self, number: int, next_batch: Callable[[], Batch]) -> Tensors:
        """Returns the losses and the gradient's norm, left on the device so that the host need not wait for them."""
        # Seeding every step leaves no generator state for a checkpoint to carry.
        torch.manual_seed(int(np.random.SeedSequence([self._seed, self.hardware.rank, number]).generate_state(1)[0]))
        totals: dict[str, Any] = defaultdict(float)
        for remaining in reversed(range(self.settings.accumulate)):
            tensors = self.model.tensors(next_batch())
            with self._parallel.no_sync() if self._parallel and remaining else nullcontext():
                with self.hardware.autocast():
                    losses = self._losses(tensors)
                self.scaler.scale(losses["loss"] / self.settings.accumulate).backward()
            for name, value in losses.items():
                totals[name] += value.detach().float() / self.settings.accumulate
        self.scaler.unscale_(self.optimizer)
        norm = nn.utils.clip_grad_norm_(
            self._parameters, self.settings.clip, foreach=self.hardware.device.type != "mps"
        )
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        self.schedule.step()
        # The scaler finds its level by overflowing, and skips those steps itself.
        return {**totals, "gradient_norm": norm.nan_to_num(0, 0) if self.scaler.is_enabled() else norm}

    @torch.no_grad()
    def validate(self, batches: Iterable[Batch]) -> dict[str, float]:
        """Mean losses, with no augmentation or dropout."""
        self.model.eval()
        totals: dict[str, float] = defaultdict(float)
        samples = 0
        for tensors in map(self.model.tensors, batches):
            count = len(next(iter(tensors.values())))
            samples += count
            with self.hardware.autocast():
                for name, value in self.model.losses(tensors, Augmentation()).items():
                    totals[name] += count * value.item()
        self.model.train()
        return {name: total / samples for name, total in totals.items()}

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name).state_dict() for name in ("optimizer", "schedule", "scaler")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state["optimizer"])
        self.schedule.load_state_dict(state["schedule"])
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])


def _parameter_groups(model: Model, settings: Settings) -> list[dict[str, Any]]:
    """By learning rate, the highest first, and by whether they decay: biases and norms do not."""
    groups = defaultdict(list)
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            scale = model.learning_rate_scale(name) * (settings.vision_rate if ".cameras." in name else 1)
            groups[scale, parameter.ndim > 1].append(parameter)
    return [
        {"params": members, "lr": scale * settings.learning_rate, "weight_decay": settings.weight_decay * decays}
        for (scale, decays), members in sorted(groups.items(), reverse=True)
    ]
