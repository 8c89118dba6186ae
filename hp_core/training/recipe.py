"""What the loop needs to know about an objective."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Literal, TypeVar

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from hp_core.spec import Spec

Batch = TypeVar("Batch")
Losses = dict[str, Tensor]
"""Named, weighted means over a batch. The loop minimises their sum and records each."""


class LoopSpec(Spec):
    steps: NonNegativeInt
    batch: PositiveInt = 32
    micro_batch: PositiveInt | None = None
    """Images in one pass; gradients accumulate up to `batch`. If absent, what fits the device."""
    seed: NonNegativeInt = Field(default=0, lt=2**63)
    precision: Literal["float32", "bfloat16"] = "float32"
    save_seconds: NonNegativeFloat = Field(default=120, exclude=True)
    """The time between the checkpoints from which a stopped run resumes."""


@dataclass(frozen=True)
class Phase(Generic[Batch]):
    """One gradient step of some optimisers. A lazy phase runs every `interval` steps, with its losses scaled up."""

    optimisers: tuple[str, ...]
    losses: Callable[[Batch], Losses]
    interval: int = 1


class Recipe(nn.Module, ABC, Generic[Batch]):
    """Everything that changes during training must be a parameter or a buffer: that is what a resume restores.

    Random draws come from torch's global generator, which the loop seeds anew at every step.
    """

    optimisers: dict[str, torch.optim.Optimizer]
    phases: list[Phase[Batch]]
    pixels: int
    """Of one image, for choosing the micro-batch."""

    @abstractmethod
    def draw(self, positions: range) -> Batch:
        """The examples at these positions of the endless training order."""

    @abstractmethod
    def save(self, folder: Path) -> Path:
        """Write the trained network as users get it, and return the file."""

    def schedule(self, step: int) -> dict[str, Tensor]:
        """Set what depends on the step, before it runs. Returns values to record."""
        return {}

    def validate(self) -> dict[str, Tensor]:
        """Values to record once, after the last step."""
        return {}

    def averages(self, step: int) -> Iterable[tuple[nn.Module, nn.Module, float]]:
        """Each (average, network, decay) to update after the step."""
        return ()


def adam(
    network: nn.Module,
    lr: float,
    betas: tuple[float, float] = (0.9, 0.999),
    weight_decay: float = 0.0,
    fused: bool = False,
) -> torch.optim.Optimizer:
    """On CUDA it is always fused."""
    parameters = list(network.parameters())
    fused = fused or parameters[0].is_cuda
    return torch.optim.Adam(parameters, lr, betas, weight_decay=weight_decay, fused=fused, foreach=not fused)
