"""StyleGAN's objective: the logistic loss, lazy R1 and path length, style mixing, ADA and an averaged generator."""

from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from hp_core.checkpoints import native
from hp_core.checkpoints.checkpoint import Checkpoint, TrainedWith
from hp_core.checkpoints.step import MODEL_FILE
from hp_core.training import losses
from hp_core.training.augment import Augment, AugmentSpec
from hp_core.training.examples import Examples
from hp_core.training.recipe import LoopSpec, Losses, Phase, Recipe, adam

Reals = tuple[Tensor, Tensor]
"""Images and labels."""

PATH_LENGTH_RATE = 0.01
W_AVG_SAMPLES = 10_000


class StyleGANSpec(LoopSpec):
    """The defaults are those with which the Householder paper fine-tunes StyleGAN2."""

    lr: PositiveFloat = 0.002
    r1_gamma: NonNegativeFloat | None = None
    """If absent: the checkpoint's own value, else 10. From scratch, 0.0002 x pixels / batch."""
    r1_interval: PositiveInt = 16
    path_weight: NonNegativeFloat = 2.0
    path_interval: PositiveInt = 4
    mixing: float = Field(default=0.9, ge=0, le=1)
    ema_kimg: PositiveFloat = 10.0
    """The average's half-life in thousands of images."""
    ema_ramp: PositiveFloat = 0.05
    """The half-life is at most this share of the images seen, so a short run's average forgets its start."""
    augment: AugmentSpec | None = AugmentSpec()
    mirror: bool = False


class StyleGANRecipe(Recipe[Reals]):
    mean_path_length: Tensor

    def __init__(self, spec: StyleGANSpec, start: Checkpoint, examples: Examples) -> None:
        super().__init__()
        assert start.discriminator is not None and start.trained_with.r1_gamma is not None
        self.spec, self.examples, self.gamma = spec, examples, start.trained_with.r1_gamma
        self.G, self.D = start.generator, start.discriminator
        self.G_ema = deepcopy(self.G).eval()
        self.augment = Augment(spec.augment, min(start.trained_with.augment_p, 1.0)) if spec.augment else None
        self.register_buffer("mean_path_length", torch.zeros([]))
        self.G.train()
        self.to(examples.device)
        self.pixels = self.G.spec.pixels
        self.optimisers = {
            "G": _lazy_adam(self.G, spec.lr, spec.path_interval if spec.path_weight else None),
            "D": _lazy_adam(self.D, spec.lr, spec.r1_interval if self.gamma else None),
        }
        self.phases = [Phase(("G",), self.generator_loss)]
        if spec.path_weight:
            self.phases.append(Phase(("G",), self.path_length_loss, spec.path_interval))
        self.phases.append(Phase(("D",), self.discriminator_loss))
        if self.gamma:
            self.phases.append(Phase(("D",), self.r1_loss, spec.r1_interval))

    def generator_loss(self, reals: Reals) -> Losses:
        ws, c = self._latents(len(reals[0]))
        return {"generator": losses.logistic(self._judge(self.G.synthesis(ws, "random"), c), real=True)}

    def path_length_loss(self, reals: Reals) -> Losses:
        ws, _ = self._latents(max(1, len(reals[0]) // 2))
        lengths = losses.path_lengths(self.G.synthesis(ws, "random"), ws)
        self.mean_path_length.lerp_(lengths.detach().mean(), PATH_LENGTH_RATE)
        return {"path length": self.spec.path_weight * (lengths - self.mean_path_length).square().mean()}

    def discriminator_loss(self, reals: Reals) -> Losses:
        images, labels = reals
        ws, c = self._latents(len(images))
        on_fakes = self._judge(self.G.synthesis(ws, "random"), c)
        on_reals = self._judge(images, self._one_hot(labels))
        if self.augment:
            self.augment.observe(on_reals)
        return {"discriminator": losses.logistic(on_fakes, real=False) + losses.logistic(on_reals, real=True)}

    def r1_loss(self, reals: Reals) -> Losses:
        images = reals[0].detach().requires_grad_()
        return {"R1": self.gamma * losses.r1(self._judge(images, self._one_hot(reals[1])), images)}

    def draw(self, positions: range) -> Reals:
        return self.examples.at(positions)

    def schedule(self, step: int) -> dict[str, Tensor]:
        if self.augment is None:
            return {}
        self.augment.adjust(step)
        return {"augmentation p": self.augment.p.clone()}

    def averages(self, step: int) -> Iterable[tuple[nn.Module, nn.Module, float]]:
        half_life = min(self.spec.ema_kimg * 1000, self.spec.ema_ramp * (step + 1) * self.spec.batch)
        return [(self.G_ema, self.G, 0.5 ** (self.spec.batch / half_life))]

    @torch.no_grad()
    def save(self, folder: Path) -> Path:
        torch.manual_seed(self.spec.seed)
        z, c = self._noise_and_labels(W_AVG_SAMPLES)
        self.G_ema.mapping.w_avg.copy_(self.G_ema.mapping.w(z, c).mean(dim=0))
        trained_with = TrainedWith(r1_gamma=self.gamma, augment_p=self.augment.p.item() if self.augment else 0.0)
        native.write(Checkpoint(self.G_ema, self.D, trained_with), folder / MODEL_FILE)
        return folder / MODEL_FILE

    def _latents(self, count: int) -> tuple[Tensor, Tensor | None]:
        """ws, each switching to a second w after a random layer with probability `mixing`, and their labels."""
        z, c = self._noise_and_labels(count)
        ws = self.G.mapping(z, c)
        if self.spec.mixing:
            switch = torch.randint(1, self.G.num_ws, [count, 1, 1], device=z.device)
            mixed = torch.rand(count, 1, 1, device=z.device) < self.spec.mixing
            later = torch.arange(self.G.num_ws, device=z.device)[:, None] >= switch
            ws = torch.where(mixed & later, self.G.mapping(torch.randn_like(z), c), ws)
        return ws, c

    def _noise_and_labels(self, count: int) -> tuple[Tensor, Tensor | None]:
        z = torch.randn(count, self.G.z_dim, device=self.G.device)
        return z, self._one_hot(self.examples.random_labels(count))

    def _one_hot(self, labels: Tensor) -> Tensor | None:
        return F.one_hot(labels, self.G.c_dim) if self.G.c_dim else None

    def _judge(self, images: Tensor, c: Tensor | None) -> Tensor:
        return self.D(self.augment(images) if self.augment else images, c)


def _lazy_adam(network: nn.Module, lr: float, interval: int | None) -> torch.optim.Optimizer:
    """Adam, corrected for the extra step that a lazy regulariser takes every `interval` (StyleGAN2, Appendix B)."""
    ratio = interval / (interval + 1) if interval else 1.0
    return adam(network, lr * ratio, (0.0, 0.99**ratio))
