"""What a user chooses about a run. It imports nothing heavy, since the command line is built from it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class TrainConfig:
    """What to train. None leaves the choice to the robot profile or the policy, by dataset size and device."""

    policy: str = "mlp"
    """The kind of policy."""
    state: tuple[str, ...] | None = None
    """State features to read; with no key, none."""
    action: tuple[str, ...] | None = None
    """Action features to predict, in this order."""
    cameras: tuple[str, ...] | None = None
    """Cameras to look through; with no key, none. `exterior` is an exterior view drawn at random."""
    history: int | None = None
    """Frames of state in a sample (mlp: 2)."""
    horizon: int | None = None
    """Steps in an action chunk (mlp: 8)."""
    image_size: tuple[int, int] | None = None
    """Height and width that images are scaled to (mlp: 96 96)."""
    fit: Literal["stretch", "letterbox"] | None = None
    """How an image of another shape is fitted to that size (stretch)."""
    size: Literal["small", "base"] | None = None
    """For act and vla: base is ACT as published, and small learns on a CPU. By default base on a GPU."""
    backbone: str | None = None
    """For act and vla: a pretrained vision backbone's name or folder, or `none` (base: microsoft/resnet-18)."""
    text_encoder: str | None = None
    """For vla: a text encoder's name or folder (sentence-transformers/all-MiniLM-L6-v2)."""
    init: str | None = None
    """Fine-tune this run or checkpoint, keeping its inputs, outputs and statistics."""

    steps: int | None = None
    """Optimiser steps."""
    batch_size: int | None = None
    """Samples in one forward pass of one process."""
    accumulate: int | None = None
    """Batches whose gradients make one step."""
    learning_rate: float | None = None
    """The peak of the one-cycle schedule."""
    vision_rate: float | None = None
    """For mlp: the share of the learning rate that the image encoders get. It is low on few episodes."""
    weight_decay: float | None = None
    """AdamW's decay, on weight matrices only."""
    clip: float | None = None
    """The largest gradient norm."""

    crop: float | None = None
    """Augmentation: the largest random shift of an image, as a share of its side."""
    colour: float | None = None
    """Augmentation: the largest relative change of brightness and contrast."""
    state_dropout: float | None = None
    """Augmentation: the share of samples whose state is hidden."""
    state_noise: float | None = None
    """Augmentation: noise on where the arm is, in standard deviations. Its motion is left exact."""

    folds: int = 10
    """Hold out one part in this many of the episodes; 0 holds out nothing."""
    fold: int = 0
    """Which part to hold out."""
    seed: int = 0
    """Fixes the weights, the order of samples and the augmentation, but not the split."""

    @property
    def image_fit(self) -> Literal["stretch", "letterbox"]:
        return self.fit or "stretch"


@dataclass(frozen=True)
class Runtime:
    """How to run it. These may change when a run resumes."""

    device: str = "auto"
    """cuda, cuda:N, mps or cpu; auto takes the first that there is."""
    precision: Literal["auto", "bf16", "fp16", "fp32"] = "auto"
    """auto is bf16 where the hardware is fast at it, else fp16 on CUDA and fp32 elsewhere."""
    compile: bool = False
    """Compile the model with torch.compile, which pays on long runs."""
    tensorboard: bool = False
    """Also log to RUN/tensorboard."""
    memory_gb: float = 6.0
    """The stream's memory budget in each process."""
    validations: int = 10
    """How many times in the run to measure the held-out loss."""
    checkpoint_minutes: float = 2.0
    """The time between checkpoints."""
